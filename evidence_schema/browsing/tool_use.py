"""Calls, errors and latency by tool, version and week, counted as sessions are stored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from math import log2
from typing import NamedTuple

import sqlalchemy as sa

from evidence_schema.browsing.words import FAULTS, Row
from evidence_schema.codec import hash_of
from evidence_schema.store import Store
from evidence_schema.tables import tool_week

_BANDS_PER_DOUBLING = 4
_COUNTS = ("calls", "errors", "total_ms")
_ADD = sa.text(
    f"INSERT INTO tool_week ({', '.join(tool_week.c.keys())}) VALUES (:{', :'.join(tool_week.c.keys())}) "
    f"ON CONFLICT (week, key) DO UPDATE SET {', '.join(f'{n} = tool_week.{n} + excluded.{n}' for n in _COUNTS)}"
)
t = tool_week.c
_DROP_EMPTY = tool_week.delete().where(t.week == sa.bindparam("in_week"), t.key == sa.bindparam("of"), t.calls <= 0)


class Version(NamedTuple):
    """A version as recordings know it."""

    model: str | None
    prompt: str | None


class Cell(NamedTuple):
    """One tool under one version in one week."""

    tool: str
    version: Version
    week: date


@dataclass(slots=True)
class Use:
    """The calls of some cells together."""

    calls: int = 0
    errors: int = 0
    bands: dict[int, tuple[int, int]] = field(default_factory=dict)  # of latency: how many calls, and their total

    def add(self, other: Use) -> None:
        """Count those calls too."""
        self.calls += other.calls
        self.errors += other.errors
        for band, (calls, total) in other.bands.items():
            known = self.bands.get(band, (0, 0))
            self.bands[band] = known[0] + calls, known[1] + total

    def latency_ms(self, share: float) -> float | None:
        """The latency that this share of the timed calls stay within, to about a fifth. None if none was timed."""
        left = share * sum(calls for calls, _ in self.bands.values())
        for _, (calls, total) in sorted(self.bands.items()):
            if (left := left - calls) <= 0:
                return total / calls
        return None


def week_of(time: datetime) -> date:
    """The Monday of that time's week, in UTC."""
    day = time.astimezone(UTC).date()
    return day - timedelta(days=day.weekday())


def count_calls(connection: sa.Connection, sessions: Iterable[tuple[Row, Sequence[Row]]], sign: int = 1) -> None:
    """Add the calls of those sessions to the counts, or with a `sign` of -1 take them away."""
    counts: dict[tuple[object, ...], list[int]] = defaultdict(lambda: [0, 0, 0])
    for head, calls in sessions:
        when = week_of(head["request_time"]).isoformat(), head["model_name"], head["prompt_version"]
        for call in calls:
            latency = call["latency_ms"]
            band = None if latency is None else round(_BANDS_PER_DOUBLING * log2(max(latency, 0) + 1))
            counted = counts[*when, call["tool_name"] or "", band]
            counted[0] += sign
            counted[1] += sign * (call["status"] in FAULTS)
            counted[2] += sign * (latency or 0)
    names = ("week", "model_name", "prompt_version", "tool_name", "band", *_COUNTS)
    rows = [dict(zip(names, (*key, *counted), strict=True), key=hash_of(key)) for key, counted in counts.items()]
    if rows:
        connection.execute(_ADD, rows)
    if rows and sign < 0:
        connection.execute(_DROP_EMPTY, [{"in_week": row["week"], "of": row["key"]} for row in rows])


def newest_week(store: Store, until: date) -> date | None:
    """The last week with a call, up to that day."""
    with store.reading() as connection:
        week = connection.scalar(sa.select(sa.func.max(t.week)).where(t.week <= until.isoformat()))
    return date.fromisoformat(week) if week else None


def tool_use(store: Store, first: date, last: date) -> dict[Cell, Use]:
    """Each cell of those weeks that has a call."""
    columns = t["tool_name", "model_name", "prompt_version", "week", "band", *_COUNTS]
    query = sa.select(*columns).where(t.week.between(first.isoformat(), last.isoformat()))
    cells: dict[tuple[str, str | None, str | None, str], Use] = defaultdict(Use)
    with store.reading() as connection:
        for tool, model, prompt, week, band, calls, errors, total in connection.execute(query):
            use = cells[tool, model, prompt, week]
            use.calls += calls
            use.errors += errors
            if band is not None:
                use.bands[band] = calls, total
    return {Cell(tool, Version(*named), date.fromisoformat(week)): use for (tool, *named, week), use in cells.items()}


def tool_names(store: Store, since: date) -> list[str]:
    """The tools that were called from that week on."""
    with store.reading() as connection:
        return sorted(connection.scalars(sa.select(t.tool_name).distinct().where(t.week >= since.isoformat())))
