"""One row of facts per session, for the evidence gate. They are counted from the rows that are there."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from evidence_schema.store import Store, batches
from evidence_schema.tables import content, decision_snapshot, request_session, tool_call_log

Within = Callable[[sa.ColumnElement[str]], sa.ColumnElement[bool]]
_PAGE = 50_000
_RECENT = 2000

s, c, d = request_session.c, tool_call_log.c, decision_snapshot.c


def session_facts(store: Store, ids: Sequence[str] | None = None) -> Iterator[Sequence[sa.Row[Any]]]:
    """Pages of facts about those sessions, or about every recorded one."""
    with store.reading() as connection:
        for within in _pages(connection) if ids is None else map(_among, batches(ids, 2000)):
            if rows := connection.execute(_facts(within, store.is_sqlite)).all():
                yield rows


def recent_prompts(store: Store, agent: str | None, label: str) -> list[tuple[str | None, int, str]]:
    """The prompts of the newest sessions under a label: each one's hash, its sessions, and one of them."""
    newest = (
        sa.select(s.prompt_hash, s.session_id)
        .where(s.prompt_version == label, s.agent.is_not_distinct_from(agent), s.replay_of.is_(None))
        .order_by(s.request_time.desc())
        .limit(_RECENT)
        .subquery()
    )
    query = sa.select(newest.c.prompt_hash, sa.func.count(), sa.func.min(newest.c.session_id))
    with store.reading() as connection:
        return [(key, n, one) for key, n, one in connection.execute(query.group_by(newest.c.prompt_hash))]


def _among(ids: Sequence[str]) -> Within:
    return lambda column: column.in_(ids)


def _between(after: str, last: str | None) -> Within:
    return lambda column: column > after if last is None else (column > after) & (column <= last)


def _pages(connection: sa.Connection) -> Iterator[Within]:
    after: str | None = ""
    while after is not None:
        query = sa.select(s.session_id).where(s.session_id > after).order_by(s.session_id)
        last = connection.scalar(query.offset(_PAGE).limit(1))
        yield _between(after, last)
        after = last


def _facts(within: Within, is_sqlite: bool) -> sa.Select[Any]:
    def count(condition: sa.ColumnElement[bool]) -> sa.ColumnElement[int]:
        return sa.func.count(sa.case((condition, 1)))

    caused = (d.session_id == c.session_id) & (d.step_no == c.step_no) & within(d.session_id)
    calls = (
        sa.select(
            c.session_id,
            sa.func.count().label("found"),
            sa.func.max(c.call_order).label("last"),
            sa.func.count(c.result_position).label("answered"),
            count(c.output_summary.is_(None) & c.status.is_distinct_from("pending")).label("unanswered"),
            count(d.step_no.is_(None)).label("undecided"),
        )
        .select_from(tool_call_log.outerjoin(decision_snapshot, caused))
        .where(within(c.session_id))
        .group_by(c.session_id)
        .subquery()
    )
    decisions = (
        sa.select(d.session_id, sa.func.count().label("found"), sa.func.max(d.step_no).label("last"))
        .where(within(d.session_id))
        .group_by(d.session_id)
        .subquery()
    )
    listed = (
        sa.func.json_each(s.content_hashes)
        if is_sqlite
        else sa.func.json_array_elements_text(sa.cast(s.content_hashes, sa.JSON))
    ).table_valued("value")

    def is_lost(key: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
        return ~sa.exists().where(content.c.hash == key).correlate_except(content)

    def number(column: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
        return sa.func.coalesce(column, 0)

    def gaps(expected: sa.ColumnElement[int], rows: sa.Subquery) -> sa.ColumnElement[int]:
        return sa.func.abs(expected - number(rows.c.found)) + number(rows.c.last - rows.c.found)

    lost = sa.select(sa.func.count()).select_from(listed).where(is_lost(listed.c.value)).scalar_subquery()
    lost_tools = sa.case((s.tools_hash.is_not(None) & is_lost(s.tools_hash), 1), else_=0)
    return (
        sa.select(
            *s["session_id", "status", "remarks", "agent", "model_name", "prompt_version", "tools_version"],
            s.prompt_hash,
            number(decisions.c.found).label("decisions"),
            number(calls.c.unanswered).label("calls_without_result"),
            number(calls.c.undecided).label("calls_without_decision"),
            (s.result_count - number(calls.c.answered)).label("results_without_call"),
            gaps(s.call_count, calls).label("call_gaps"),
            gaps(s.decision_count, decisions).label("decision_gaps"),
            (lost + lost_tools).label("content_lost"),
        )
        .outerjoin(calls, calls.c.session_id == s.session_id)
        .outerjoin(decisions, decisions.c.session_id == s.session_id)
        # Not `replay_of IS NULL`, for which SQLite would walk that index in place of the key.
        .where(within(s.session_id), sa.func.coalesce(s.replay_of, "") == "")
    )
