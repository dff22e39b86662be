"""The order of a run's work. All of one model is asked before the next, since a switch reloads weights."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from evidence_schema.runs.logs import (
    Logged,
    logs_of,
    put_results,
)
from rehearing.judge.confirmation.logs import Side
from rehearing.judge.confirmation.pool import MOST_ROUNDS, Pool
from rehearing.judge.confirmation.session import SessionDraws
from rehearing.judge.confirmation.tally import MOST_DRAWS
from rehearing.judge.results import Result
from rehearing.judge.suspects import CauseKey
from rehearing.run.job import Job
from rehearing.run.ledger import EARLY, FIRST, REFERENCE, add_logs, result_row
from rehearing.run.plan import Plan
from rehearing.run.stages.early import in_waves, is_worth_waves
from rehearing.run.stages.reading import Reading
from rehearing.run.stages.references import add_earlier_draws
from rehearing.run.stages.work import Work, batch, reading_batch, wanting

# The target draws and the baseline catches up, so many times: the draws that a suspect may have by the end of each,
# and the rounds across sessions. Only in the last does the target draw more than is likely to settle a suspect.
_CYCLES = ((8, 0), (18, 2), (24, MOST_ROUNDS), (MOST_DRAWS, MOST_ROUNDS))


def rounds(job: Job) -> Iterator[list[Work]]:
    """Batches of work. Each must be finished before the next is asked for. What is logged is not done again."""
    plans = [job.plans[key] for key in sorted(job.plans)]
    for plan in plans:
        if plan.can_ask_baseline and not plan.fail_fast:
            yield from batch(job, plan, REFERENCE, plan.older)
    going_on = []
    for plan in plans:
        if not is_worth_waves(plan):
            yield from batch(job, plan, FIRST, list(plan.sessions))
        elif (yield from in_waves(job, plan)):
            continue
        going_on.append(plan)
    confirmations = [_Confirmation(job, plan) for plan in going_on]
    for cycle, (most_draws, most_rounds) in enumerate(_CYCLES, 1):
        side: Side
        for side in ("target", "baseline"):
            for confirmation in confirmations:
                yield from confirmation.own_draws(side, cycle, most_draws)
                yield from confirmation.rounds(side, most_rounds)
            # Once after each version's turn. The baseline is the usual reader, and then this costs no further switch.
            for confirmation in confirmations:
                yield from confirmation.reading()
            confirmations = [confirmation for confirmation in confirmations if not confirmation.has_failed_fast()]
    for confirmation in confirmations:
        confirmation.store_results(is_over=True)


class _Confirmation:
    """One target's stages after its first pass. It reads each from the logs, so a resumed run takes the same way."""

    def __init__(self, job: Job, plan: Plan) -> None:
        self._job, self._plan = job, plan
        self._sessions: dict[str, SessionDraws] = {}  # as they are logged
        self._reading = Reading(job, plan)
        self._read: dict[str, SessionDraws] = {}  # the same, as far as the reader has read them
        self._questioned: set[str] = set()  # those with an open question
        self._heard: set[CauseKey] = set()  # the causes that the baseline has had its turn for
        self._stored: dict[str, Result] = {}
        self._rounds: Counter[Side] = Counter()
        logs = logs_of(job.store, list(plan.sessions), regression_id=plan.regression_id)
        add_logs(self._sessions, plan, (logged for logged in logs if logged.stage == FIRST))
        add_logs(self._sessions, plan, (logged for logged in logs if EARLY in logged.stage))
        self._sessions = dict(sorted(self._sessions.items()))
        self._open = {key: session for key, session in self._sessions.items() if session.first.suspects}
        # A round needs the control at every session, where the baseline cannot give it.
        needing = self._open if plan.can_ask_baseline or not self._open else self._sessions
        add_earlier_draws(job, plan, list(needing.values()))
        self._take_stock(self._sessions)

    def own_draws(self, side: Side, cycle: int, most_draws: int) -> Iterator[list[Work]]:
        """A stage of draws for the suspects that want them."""
        # Until the baseline has been heard, a common cause gets no more than would confirm it across sessions.
        enough = frozenset((cause, draws) for cause, draws in self._pooled.enough if cause not in self._heard)
        pooled = replace(self._pooled, enough=enough)
        ids = [key for key in self._open if wanting(self._read[key], side, most_draws, pooled)]
        if side == "target":
            self._heard.update(suspect.cause for key in self._open for suspect in self._read[key].first.suspects)
        yield from self._stage(f"{side}-{cycle}", ids, most_draws=most_draws, pooled=pooled)

    def rounds(self, side: Side, most_rounds: int) -> Iterator[list[Work]]:
        """Rounds across sessions, in search of a rare failure. A run that has regressed already is spared them."""
        for _ in range(MOST_ROUNDS if most_rounds else 0):
            points = self._pool.wanted(side, most_rounds)
            if not points or self._has_regressed():
                return
            self._rounds[side] += 1
            self._open |= {key: self._sessions[key] for key in points}
            yield from self._stage(f"{side}-round-{self._rounds[side]}", list(points), points=points)

    def reading(self) -> Iterator[list[Work]]:
        """A stage for all open questions."""
        ids = sorted(self._questioned)
        for work in reading_batch(self._job, self._plan, ids):
            yield work
            self._take_stock(ids)

    def has_failed_fast(self) -> bool:
        """Whether the run is to stop here, with the results that are clear."""
        return self._plan.fail_fast and self._has_regressed()

    def store_results(self, is_over: bool = False) -> None:
        """Store the results that are clear and new."""
        if self._questioned:  # what is only presumed of some draws bears on all sessions
            if is_over:
                raise RuntimeError(f"The reader's stage has left questions open in {len(self._questioned)} sessions.")
            return
        new = []
        for key in self._open:
            session = self._read[key]
            sides: tuple[Side, ...] = () if is_over else ("target", "baseline")
            if not any(wanting(session, side, MOST_DRAWS, replace(self._pooled, enough=frozenset())) for side in sides):
                result = session.result(self._pooled)
                if self._stored.get(key) != result:
                    self._stored[key] = result
                    new.append(result)
        put_results(self._job.store, self._plan.regression_id, [result_row(self._plan, result) for result in new])
        for result in new:
            if result.is_confirmed:
                self._job.watcher.confirmed(self._plan, result)

    def _stage(self, stage: str, ids: list[str], **settings: Any) -> Iterator[list[Work]]:
        yield from batch(self._job, self._plan, stage, ids, **settings)
        if logs := self._logs(stage, list(self._open)):
            add_logs(self._sessions, self._plan, logs)
            self._take_stock({logged.session_id for logged in logs})

    def _logs(self, stage: str, ids: list[str]) -> list[Logged]:
        return logs_of(self._job.store, ids, regression_id=self._plan.regression_id, stage=stage)

    def _take_stock(self, changed: Iterable[str]) -> None:
        for key in changed:
            self._read[key], questions = self._reading.read(self._sessions[key])
            self._questioned.discard(key)
            if questions:
                self._questioned.add(key)
        self._pool = Pool(list(self._read.values()), self._plan.can_ask_baseline)
        pooled = self._pool.findings()
        tallies = (tally for key in self._open for tally in self._read[key].tallies(pooled))
        has_regressed = any(tally.suspect.level == "fail" and tally.standing == "confirmed" for tally in tallies)
        self._pooled = replace(pooled, has_regressed=has_regressed)
        self.store_results()

    def _has_regressed(self) -> bool:
        return any(result.is_confirmed for result in self._stored.values())
