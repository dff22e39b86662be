"""The first pass in waves, so that a failure is confirmed and told before all sessions have been replayed."""

from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any

from evidence_schema.runs.logs import logs_of, put_results
from rehearing.judge.confirmation.logs import Side
from rehearing.judge.confirmation.session import Pooled, SessionDraws
from rehearing.judge.confirmation.tally import OPENING_DRAWS
from rehearing.run.job import Job
from rehearing.run.ledger import EARLY, FIRST, REFERENCE, add_logs, result_row
from rehearing.run.plan import Plan
from rehearing.run.stages.reading import Reading
from rehearing.run.stages.references import add_earlier_draws
from rehearing.run.stages.work import Work, batch, in_order, reading_batch, wanting

_FIRST_WAVE = 3  # sessions, or as many as the server takes at once. Each further wave is a third larger
_MOST_DRAWS = 14
_MOST_TRIES = 3  # after each wave
_SLOW_SERVERS = ("ollama", "llama.cpp")


def is_worth_waves(plan: Plan) -> bool:
    """Confirming early costs some draws and two switches of model, which only a long wait is worth."""
    return plan.fail_fast or (plan.target.server in _SLOW_SERVERS and len(plan.sessions) > 3 * _FIRST_WAVE)


def in_waves(job: Job, plan: Plan) -> Generator[list[Work], None, bool]:
    """The first pass. Gives whether the run stops there, as one that fails fast does at a confirmed failure."""
    waiting, size, wave = in_order(plan, plan.sessions), max(_FIRST_WAVE, plan.target.concurrency), 0
    while waiting:
        ids, waiting, size, wave = waiting[:size], waiting[size:], size + size // 3, wave + 1
        kept = sum(plan.sessions[key] for key in waiting)
        if plan.can_ask_baseline:
            yield from batch(job, plan, REFERENCE, [key for key in ids if key in plan.older], kept=kept)
        yield from batch(job, plan, FIRST, ids, kept=kept)
        if waiting and (yield from _confirm_one(job, plan, ids, wave, kept)):
            if plan.fail_fast:
                return True
            break
    yield from batch(job, plan, FIRST, waiting)
    return False


def _before_all_is_known(plan: Plan) -> Pooled:
    """As if a failure were suspected at every decision, so that what is confirmed now stays so."""
    return Pooled(failures=sum(plan.sessions.values()))


def _steady_failures(job: Job, plan: Plan, ids: list[str]) -> Iterator[tuple[SessionDraws, str]]:
    """Sessions, each with the name of a suspected failure that every opening draw has shown."""
    sessions: dict[str, SessionDraws] = {}
    add_logs(sessions, plan, logs_of(job.store, ids, regression_id=plan.regression_id, stage=FIRST))
    for session in (sessions[key] for key in ids if key in sessions):
        for tally in session.tallies(_before_all_is_known(plan)):
            if tally.suspect.level == "fail" and tally.target.always and tally.target.drawn >= OPENING_DRAWS:
                yield session, tally.suspect.name
                break


def _confirm_one(job: Job, plan: Plan, ids: list[str], wave: int, kept: int) -> Generator[list[Work], None, bool]:
    """Try the wave's steady failures until one is confirmed. One that wavers is left at once, for the later stages."""
    for session, name in islice(_steady_failures(job, plan, ids), _MOST_TRIES):
        if (yield from _confirm(job, plan, session, name, wave, kept)):
            return True
    return False


def _confirm(
    job: Job, plan: Plan, session: SessionDraws, name: str, wave: int, kept: int
) -> Generator[list[Work], None, bool]:
    """Draw for that one suspect, and tell of it if that confirms it."""
    key, pooled, reading = session.session_id, _before_all_is_known(plan), Reading(job, plan)
    add_earlier_draws(job, plan, [session])
    settings: dict[str, Any] = {"most_draws": _MOST_DRAWS, "pooled": pooled, "only_for": name}
    side: Side
    for side in ("target", "baseline"):
        stage = f"{side}-{EARLY}-{wave}"
        if wanting(reading.while_drawing(session), side, _MOST_DRAWS, pooled, name):
            yield from batch(job, plan, stage, [key], kept=kept, **settings)
            add_logs({key: session}, plan, logs_of(job.store, [key], regression_id=plan.regression_id, stage=stage))
    tallies = reading.read(session)[0].tallies(pooled)
    if any(tally.standing == "confirmed" and tally.suspect.awaits_reader for tally in tallies):  # it may be excused
        yield from reading_batch(job, plan, [key])
    result = reading.read(session)[0].result(pooled).with_only_what_is_confirmed()
    if result.verdict != "fail":
        return False
    if plan.fail_fast:
        put_results(job.store, plan.regression_id, [result_row(plan, result)])
    job.watcher.confirmed(plan, result)
    return True
