"""Giving searches the draws that they wait for: all that one model can give, before the other is asked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evidence_schema.codec import to_text
from rehearing.config.settings import Version
from rehearing.judge.codes import Code
from rehearing.judge.confirmation.logs import StageLog
from rehearing.judge.findings import Finding
from rehearing.judge.reading.questions import Judgment, Question, nobody
from rehearing.judge.reading.settling import settled
from rehearing.judge.suspects import CauseKey, with_accepted
from rehearing.replay import passes
from rehearing.replay.endpoint import Endpoint
from rehearing.replay.faults import Fault
from rehearing.replay.replayer import Replayer
from rehearing.replay.replies import Reply
from rehearing.run.explain.blame import MODEL, Doubt, Mix
from rehearing.run.explain.search import Searching, Trials, Want
from rehearing.run.explain.sites import Site
from rehearing.run.job import Connection, Job
from rehearing.run.plan import Plan, PlannedVersion
from rehearing.run.readers import Memory, StoringReader
from rehearing.run.stages.allowance import Allowance, Budget
from rehearing.run.stages.asking import replayer_for
from rehearing.run.stages.meter import Meter

_MOST_FAULTS = 2  # in the draws of one mix at one site. The endpoint has tried each request several times


@dataclass(frozen=True, slots=True)
class _Drawn:
    """One draw: its findings about each cause that it was drawn for, or why there is none."""

    requests: int
    findings: Sequence[tuple[CauseKey, Finding]] = ()
    stop: Doubt | None = None
    problem: str | None = None


class Drawer:
    """Draws mixes of one target and its baseline, within a cap on requests. It stores no replay."""

    def __init__(self, job: Job, plan: Plan, baseline: PlannedVersion, sites: dict[Trials, Site], cap: int) -> None:
        self.requests = 0
        self.problems: list[str] = []  # of the endpoints, each once
        self._job, self._plan, self._baseline, self._sites = job, plan, baseline, sites
        self._allowance = Allowance(cap, 0, Budget(job.config))
        self._has_new_model = False  # which model was asked last. A run ends with the baseline's
        self._faults: Counter[tuple[Trials, Mix]] = Counter()
        self._endpoints: dict[str, Endpoint] = {}
        self._reader: StoringReader | None = None

    def serve[T](self, search: Searching[T]) -> T:
        """Draw until the search has its result."""
        while True:
            try:
                wants = next(search)
            except StopIteration as done:
                result: T = done.value
                return result
            if all((MODEL in want.mix) != self._has_new_model for want in wants):
                self._has_new_model = not self._has_new_model
            self._draw_all([want for want in wants if (MODEL in want.mix) == self._has_new_model])

    def close(self) -> None:
        """Close the endpoints that the job does not know."""
        for endpoint in self._endpoints.values():
            endpoint.close()

    def _draw_all(self, wants: list[Want]) -> None:
        most: dict[tuple[Trials, Mix], int] = {}
        for trials, mix, draws in wants:
            most[trials, mix] = max(most.get((trials, mix), 0), draws)
        futures = []
        for (trials, mix), draws in most.items():  # the draws of one mix in a row, for the server's prefix cache
            site = self._sites[trials]
            connection = self._connection(site, mix)
            for number in range(len(trials.shown[mix]), draws):
                futures.append((site, mix, connection.slots.submit(self._draw, site, connection, number)))
        # The reader may be another model, so it has its turn once all are in.
        for site, mix, drawn in [(site, mix, future.result()) for site, mix, future in futures]:
            self._keep(site, mix, drawn)

    def _connection(self, site: Site, mix: Mix) -> Connection:
        """That of the mix's model. An endpoint holds its version's settings, so other settings need their own."""
        own = self._job.connection(self._plan, self._plan.target if MODEL in mix else self._baseline)
        mixed = site.mixer.version(mix)
        key = _endpoint_key(mixed.settings)
        if key == _endpoint_key(own.resolved.settings):
            return replace(own, resolved=mixed)
        if key not in self._endpoints:
            planned = self._plan.target if MODEL in mix else self._baseline
            self._endpoints[key] = self._job.connect(mixed.settings, planned.concurrency)
        return replace(own, resolved=mixed, endpoint=self._endpoints[key])

    def _draw(self, site: Site, connection: Connection, number: int) -> _Drawn:
        meter = Meter(connection, self._allowance, site.masker)
        faults: list[Fault] = []

        def ask(request: dict[str, Any]) -> Reply:
            try:
                return meter.ask(request)
            except Fault as fault:
                faults.append(fault)
                raise

        findings = self._findings(site, replayer_for(self._job, self._plan, site.reference, connection, ask), number)
        if findings is not None:
            return _Drawn(meter.spent.requests, findings)
        if any(fault.code == Code.REQUEST_CAP for fault in faults):
            return _Drawn(meter.spent.requests, stop="cap")
        return _Drawn(meter.spent.requests, stop="fault", problem=str(faults[-1]) if faults else None)

    def _findings(self, site: Site, replayer: Replayer, number: int) -> list[tuple[CauseKey, Finding]] | None:
        """What one draw shows that may be one of the site's causes. None if it could not be drawn."""
        config = self._job.config
        scene = config.judge.scene_of(site.reference.recording)
        suspects = list(filter(None, site.suspects.values()))
        if not suspects:
            whole = passes.one_pass(replayer, scene, config.policy, draw=number)
            found = [*whole.findings, *(each for suspect in whole.suspects for each in suspect.findings)]
            return None if whole.faulted else [(c, each) for c in site.suspects for each in _about(c, found)]
        log = StageLog()
        passes.draw_while(replayer, lambda: [] if log.draws else suspects, log, number, scene)
        if not log.draws:
            return None
        return [
            (cause, found)
            for cause, suspect in site.suspects.items()
            for shown in log.draws[0].shown
            if suspect and shown.subject == suspect.subject
            for found in _about(cause, shown.findings)
        ]

    def _keep(self, site: Site, mix: Mix, drawn: _Drawn) -> None:
        self.requests += drawn.requests
        self._job.watcher.advance(drawn.requests)
        read = [(cause, self._read(site, found)) for cause, found in drawn.findings]
        if unread := next((found for _, found in read if found.code == Code.UNREAD), None):
            drawn = replace(drawn, stop="fault", problem=f"The reader failed: {unread.judgments[0].problem}.")
        if drawn.stop is None:
            site.trials.shown[mix].append(frozenset(cause for cause, found in read if CauseKey.of(found) == cause))
            return
        self._faults[site.trials, mix] += 1
        if drawn.stop == "cap" or self._faults[site.trials, mix] >= _MOST_FAULTS:
            site.trials.stopped[mix] = drawn.stop
        if drawn.problem and drawn.problem not in self.problems:
            self.problems.append(drawn.problem)

    def _read(self, site: Site, found: Finding) -> Finding:
        """The finding as the run's reader leaves it."""
        if not found.awaits_reader:
            return found
        job, plan, session_id = self._job, self._plan, site.reference.recording.id
        if plan.reader and self._reader is None:
            memory = Memory(job.store, plan.regression_id, plan.reader.key)
            self._reader = StoringReader(memory, job.connection(plan, plan.reader).endpoint, self._allowance.budget)

        def reader(question: Question) -> Judgment:
            return self._reader.read(question, session_id) if self._reader else nobody("there is none")(question)

        return with_accepted([settled(found, reader)], site.reference.accepted)[0]


def _about(cause: CauseKey, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Those of the cause, at any level, since the reader may yet change that."""
    return (found for found in findings if CauseKey.of(found)._replace(level=cause.level) == cause)


def _endpoint_key(version: Version) -> str:
    return to_text(version.model_dump(mode="json", exclude={"prompt_file", "prompt_version", "tools_file"}))
