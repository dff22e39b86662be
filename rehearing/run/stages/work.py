"""A stage's work: whom it asks about which sessions, in chunks that share the cap on requests."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from evidence_schema.runs.logs import (
    logged_sessions,
    requests_made,
)
from rehearing.judge.confirmation.logs import Side
from rehearing.judge.confirmation.session import Pooled, SessionDraws
from rehearing.judge.confirmation.tally import OPENING_DRAWS, Tally
from rehearing.judge.suspects import Suspect
from rehearing.run.job import Job
from rehearing.run.ledger import FIRST, READ, REFERENCE, side_of
from rehearing.run.plan import Plan, PlannedVersion

_MOST_CHUNKS = 16
_FEWEST_SESSIONS = 5


@dataclass(frozen=True, slots=True)
class Work:
    """One version and a chunk of sessions."""

    regression_id: str
    stage: str
    version: str
    sessions: tuple[str, ...]
    allowance: int  # its share of the cap on requests
    most_draws: int = OPENING_DRAWS  # of the target, that a suspect may have by the stage's end
    pooled: Pooled = field(default_factory=Pooled)
    points: tuple[tuple[int, ...], ...] = ()  # for a round across sessions, those of each session
    only_for: str | None = None  # the name of the one suspect to draw for, as long as its draws are all one way


def version_in(plan: Plan, stage: str) -> PlannedVersion:
    """The version that the stage asks."""
    if stage == READ and plan.reader:
        return plan.reader
    return plan.baseline if plan.baseline and side_of(stage) == "baseline" else plan.target


def doing(stage: str) -> str:
    """What the stage does, in words that a version's name completes."""
    return {FIRST: "replay on", REFERENCE: "make references on", READ: "read with"}.get(stage, "confirm on")


def wanting(
    session: SessionDraws, side: Side, most_draws: int, pooled: Pooled, only_for: str | None = None
) -> list[Suspect]:
    """The suspects that want another draw of that version. `only_for` is as in `Work`."""
    enough = dict(pooled.enough)

    def wants(tally: Tally) -> bool:
        if only_for and not (tally.suspect.name == only_for and tally.is_one_way()):
            return False
        if side == "baseline":
            return tally.wants_baseline()
        return tally.wants_target(min(most_draws, enough.get(tally.suspect.cause, most_draws)))

    return [tally.suspect for tally in session.tallies(pooled) if wants(tally)]


def in_order(plan: Plan, ids: Iterable[str]) -> list[str]:
    """The likeliest to fail first. Then the longest, so that no slot is left with one when the others are idle."""
    return sorted(ids, key=lambda key: (-plan.risks.get(key, 0), -plan.sessions[key], key))


def batch(
    job: Job,
    plan: Plan,
    stage: str,
    ids: Sequence[str],
    points: Mapping[str, tuple[int, ...]] | None = None,
    kept: int = 0,
    **settings: Any,
) -> Iterator[list[Work]]:
    """The chunks of a stage that are not logged yet, if any. `kept` requests stay for first passes that come later."""
    logged = logged_sessions(job.store, plan.regression_id, stage) if ids else set()
    todo = in_order(plan, (key for key in ids if key not in logged))
    left = plan.cap - requests_made(job.store, plan.regression_id) if todo else 0
    is_pass = stage in (REFERENCE, FIRST)
    if not todo or (left <= kept and not is_pass):
        return
    planned = version_in(plan, stage)
    weights = {key: plan.sessions[key] if is_pass else len(points[key]) if points else 1 for key in todo}
    total = max(sum(weights.values()), 1)
    left = max(left - kept, min(left, total) if is_pass else 0)
    if stage == REFERENCE or (side_of(stage) == "target" and plan.can_ask_baseline):
        needed = total if stage == FIRST else 0
        left = min(left, (left + needed) // 2)  # the other version needs as many
    size = max(_FEWEST_SESSIONS, planned.concurrency, ceil(len(todo) / _MOST_CHUNKS))
    chunks = [tuple(todo[start : start + size]) for start in range(0, len(todo), size)]
    whole = sum(plan.sessions.values()) if stage == FIRST else total if is_pass else len(todo)
    job.watcher.stage(f"{doing(stage)} {planned.name}", whole)
    if stage == FIRST and (done := whole - total - kept) > 0:  # in earlier waves, or before the run was resumed
        job.watcher.advance(done)
    yield [
        Work(
            plan.regression_id,
            stage,
            planned.name,
            chunk,
            left * sum(map(weights.__getitem__, chunk)) // total,
            points=tuple(points[key] for key in chunk) if points else (),
            **settings,
        )
        for chunk in chunks
    ]


def reading_batch(job: Job, plan: Plan, ids: Sequence[str]) -> Iterator[list[Work]]:
    """The reader's turn for those sessions. It is one chunk, so that each question is asked once, topic by topic."""
    if ids and plan.reader:
        job.watcher.stage(f"{doing(READ)} {plan.reader.name}", len(ids))
        yield [Work(plan.regression_id, READ, plan.reader.name, tuple(ids), allowance=0)]
