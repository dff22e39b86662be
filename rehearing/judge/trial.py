"""One session's trial: its first pass and fresh draws, and the result that they add up to."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rehearing.judge.branch import Suspect
from rehearing.judge.confirmation import FAILURE_ALPHA, FIXED_PAIRS, WARNING_ODDS, Tally
from rehearing.judge.expectations import Usage
from rehearing.judge.findings import Finding, Verdict, verdict_of, worst_first
from rehearing.judge.scores import Scores


@dataclass(frozen=True, slots=True)
class Coverage:
    decisions: int = 0
    decisions_compared: int = 0
    writes: int = 0
    writes_compared: int = 0


@dataclass(frozen=True, slots=True)
class Stretch:
    """One branch of a first pass: the points at which it was in step, and what it showed."""

    origins: tuple[int, ...]
    base: int  # the recorded decision whose history it began with
    length: int
    shown: tuple[Suspect, ...] = ()


@dataclass(frozen=True, slots=True)
class Draw:
    suspects: tuple[str, ...]  # the names of those that it was drawn for
    shown: tuple[Suspect, ...] = ()
    length: int = 0


@dataclass(kw_only=True, slots=True)
class Round:
    """What one version did for one session in one stage of a run."""

    reference: str | None = None  # the baseline's replay that it was judged against
    replay_id: str | None = None
    stretches: list[Stretch] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)
    faulted: bool = False

    def draws_of(self, suspect: Suspect, at_any_level: bool = False) -> list[Suspect | None]:
        return [
            suspect.among(draw.shown, at_any_level=at_any_level) for draw in self.draws if suspect.name in draw.suspects
        ]

    def control_for(self, suspect: Suspect) -> list[Suspect | None]:
        """To a later run, this one's first pass is a draw too: nothing selected it."""
        passes = [s for s in self.stretches if suspect.start in s.origins and suspect.reach is not None]
        return [suspect.among(stretch.shown) for stretch in passes] + self.draws_of(suspect)


@dataclass(kw_only=True, slots=True)
class FirstRound(Round):
    suspects: list[Suspect] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # those that need no draws
    scores: Scores = field(default_factory=Scores)
    coverage: Coverage = field(default_factory=Coverage)
    usage: Usage = field(default_factory=Usage)
    baseline_usage: Usage = field(default_factory=Usage)
    scene: str | None = None
    ran_freely: bool = False  # the user's agent, or a scene file: one conversation, with no rejoining
    own: tuple[str, ...] = ()  # which of "baseline" and "target" made the reference, at an earlier time
    stored: dict[str, list[Suspect | None]] = field(default_factory=dict)  # the baseline's earlier draws


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    session_id: str
    verdict: Verdict
    findings: tuple[Finding, ...]
    replay_id: str | None = None
    reference_id: str | None = None
    scene: str | None = None
    scores: Scores = field(default_factory=Scores)
    coverage: Coverage = field(default_factory=Coverage)
    usage: Usage = field(default_factory=Usage)
    baseline_usage: Usage = field(default_factory=Usage)
    ran_freely: bool = False
    excess: int = 0  # see `Tally.early_excess`
    unsettled_write: bool = False  # a suspected failure that turned out to be drift

    @property
    def breaks(self) -> bool:
        return self.verdict == "fail" or self.unsettled_write


@dataclass(slots=True)
class Trial:
    session_id: str
    first: FirstRound
    can_ask_baseline: bool
    failures: int  # suspected in the whole run, among which the chance of a false alarm is shared
    target: list[Round] = field(default_factory=list)
    baseline: list[Round] = field(default_factory=list)

    def tallies(self) -> list[Tally]:
        """Suspected failures first, so that they are the last to go without when requests run out."""
        live = self.can_ask_baseline and not any(done.faulted for done in self.baseline)
        maker = "baseline" if live else "target"
        suspects = sorted(self.first.suspects, key=lambda suspect: suspect.level != "fail")
        # With no control, what matters is whether the recorded write is ever made, not how it is missed.
        is_alone = not live and "target" in self.first.own
        warnings = sum(suspect.level == "warning" for suspect in suspects)
        return [
            Tally(
                suspect,
                _draws(
                    suspect,
                    [self.first, *self.target],
                    is_alone and suspect.level == "fail" and not self._has_control(suspect),
                ),
                _draws(suspect, self.baseline) + ([] if live else self.first.stored.get(suspect.name, [])),
                bar=max(self.failures, 1) / FAILURE_ALPHA if suspect.level == "fail" else WARNING_ODDS * warnings,
                live=live,
                drifter=maker if maker in self.first.own else None,
            )
            for suspect in suspects
        ]

    def _has_control(self, suspect: Suspect) -> bool:
        """Enough stored draws to confirm it by. The target's must then be counted just as those were."""
        return len(self.first.stored.get(suspect.name, ())) > FIXED_PAIRS

    def result(self) -> Result:
        first, tallies = self.first, self.tallies()
        # After a rejoin the same write may be suspected twice. It is reported once, at its worst.
        distinct: dict[tuple[object, ...], Finding] = {}
        for found in worst_first([*first.findings, *(f for tally in tallies for f in tally.findings())]):
            distinct.setdefault((found.code, found.step, found.tool, found.argument, found.baseline), found)
        return Result(
            session_id=self.session_id,
            verdict=verdict_of(distinct.values()),
            findings=tuple(distinct.values()),
            replay_id=first.replay_id,
            reference_id=first.reference,
            scene=first.scene,
            ran_freely=first.ran_freely,
            scores=first.scores,
            coverage=first.coverage,
            usage=first.usage,
            baseline_usage=first.baseline_usage,
            excess=sum(tally.early_excess() for tally in tallies),
            unsettled_write=any(t.suspect.level == "fail" and t.standing() == "drift" for t in tallies),
        )


def _draws(suspect: Suspect, rounds: Iterable[Round], at_any_level: bool = False) -> list[Suspect | None]:
    return [draw for done in rounds for draw in done.draws_of(suspect, at_any_level)]
