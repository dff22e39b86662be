"""One suspect's fresh draws: what they show, and whether it needs more."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

from rehearing.judge.codes import Code, Level, Trait
from rehearing.judge.confirmation.logs import Side
from rehearing.judge.confirmation.statistics import e_value, evidence, is_steady
from rehearing.judge.findings import RANK, Count, Finding, Standing
from rehearing.judge.suspects import Suspect

# The chance that two equal versions are called `regressed`: by one session's failure, and by a pooled one.
FAILURE_ALPHA = 0.015
POOL_ALPHA = 0.005
WARNING_ODDS = 20
OPENING_DRAWS = 2  # of the target for every suspect, and of the baseline for every suspected failure
FEWEST_DRAWS = 3  # before a version is taken not to show a failure
MOST_DRAWS = 30
_PAIRS_FOR_A_HABIT = 6
_CEILINGS: dict[Standing, Level] = {
    "confirmed": "fail",
    "unconfirmed": "fail",
    "wavering": "warning",
    "drift": "warning",
    "noise": "note",
    "unsteady": "note",
}

Shown = Sequence[Suspect | None]  # what each draw showed of a suspect
# Rows of a table: where the condition holds, that is the standing. The first row that holds decides. None is "open".
_Cases = Iterator[tuple[bool, Standing | None]]


@dataclass(frozen=True, slots=True)
class _Effort:
    """How hard a suspect is tested."""

    fewest: int  # draws that must miss it before it is dismissed
    most: int
    steady_odds: float


_FOR_FAILURES = _Effort(fewest=FEWEST_DRAWS, most=MOST_DRAWS, steady_odds=150)  # eight in a row
_FOR_WARNINGS = _Effort(fewest=2, most=12, steady_odds=WARNING_ODDS)


class _Draws:
    """What each of one version's draws showed of a suspect."""

    def __init__(self, shown: Shown, effort: _Effort) -> None:
        self.hits = [draw is not None for draw in shown]
        self.showing = [draw for draw in shown if draw]
        self.drawn, self.shown = len(self.hits), len(self.showing)
        self.steady = is_steady(self.hits, effort.steady_odds)  # None while that is open
        self.rate = self.shown / max(self.drawn, 1)
        self.always = self.shown == self.drawn

    def usual(self) -> tuple[Suspect, float]:
        """The most frequent way in which it showed, and that way's share."""
        ways = [_way(draw) for draw in self.showing]
        way, count = Counter(ways).most_common(1)[0]
        return self.showing[ways.index(way)], count / self.shown


class Tally:
    """A suspect with both versions' fresh draws.

    `bar` is the e-value that confirms it, and infinite for one that has no test of its own.
    Where the baseline is not `live`, its draws are those of earlier runs.
    `author` is the version that made the reference itself, if either did. The draws of rounds across sessions are
    counted, but are no part of its own test. `is_pooled` says that its cause is confirmed across sessions.
    A warning that `is_spared`, in a run that has regressed anyway, gets only the opening draws of each version.
    """

    def __init__(
        self,
        suspect: Suspect,
        target: Shown,
        baseline: Shown,
        *,
        bar: float,
        live: bool,
        author: Side | None,
        target_rounds: Shown = (),
        baseline_rounds: Shown = (),
        is_pooled: bool = False,
        is_spared: bool = False,
    ) -> None:
        self.suspect = suspect
        self._is_failure = suspect.level == "fail"
        self._effort = _FOR_FAILURES if self._is_failure else _FOR_WARNINGS
        self.target, self.baseline = _Draws(target, self._effort), _Draws(baseline, self._effort)
        self._all_target = _Draws([*target, *target_rounds], self._effort)
        self._all_baseline = _Draws([*baseline, *baseline_rounds], self._effort)
        self._is_pooled = is_pooled and self._all_target.rate > self._all_baseline.rate
        self._bar, self._live, self._author = bar, live, author
        self._most = OPENING_DRAWS if is_spared else self._effort.most
        self._is_spared = is_spared
        self._evidence = evidence(self.target.hits, self.baseline.hits)
        self.standing = next(standing for holds, standing in self._cases() if holds)

    def is_one_way(self, draws: int = 0) -> bool:
        """Whether the target has shown it in every draw and the baseline in none, with at least so many of each."""
        return self.target.always and not self.baseline.shown and min(self.target.drawn, self.baseline.drawn) >= draws

    def wants_target(self, limit: int) -> bool:
        """Whether the target should give another draw, in a stage that allows so many."""
        target, baseline = self.target, self.baseline
        if self.standing or target.drawn >= min(limit, self._most):
            return False
        is_ahead = self._live and baseline.drawn < target.drawn >= self._effort.fewest
        if not is_ahead or limit == MOST_DRAWS:
            return True
        # Ahead of the baseline, go on only until its draws would settle it if they stay as they are.
        expected = target.drawn * baseline.shown / baseline.drawn if baseline.drawn else 0
        return e_value(target.shown, expected, target.drawn) < self._bar or self._is_open_expectation()

    def wants_baseline(self) -> bool:
        """Whether the baseline should give another draw."""
        drawn = self.baseline.drawn
        if not self._live or drawn >= self._most:
            return False
        # A wrong write is let through only if the baseline makes it too, so that gets a fair chance to show.
        least = FEWEST_DRAWS if self.standing == "wavering" else OPENING_DRAWS
        if self._is_failure and drawn < min(least, self.target.drawn):
            return True
        return not self.standing and (drawn < self.target.drawn or self._may_be_drift())

    def findings(self) -> list[Finding]:
        """The suspect's findings at the level that the draws bear out, with both counts."""
        standing = self.standing or self._when_draws_ran_out()
        # The draw that raised the suspicion may have been a fluke on the same subject.
        target, baseline = self._all_target, self._all_baseline
        is_borne_out = target.shown and standing not in ("noise", "unsteady")
        usual = target.usual()[0] if is_borne_out else self.suspect
        is_by_others = standing == "confirmed" and self._is_pooled and self._evidence < self._bar
        # Other sessions have confirmed this suspect's cause, and not another that one of its draws happens to have.
        findings = list((self.suspect if is_by_others and usual.cause != self.suspect.cause else usual).findings)
        drift = f"drift, as the {self._author} steadily differs from its own recording:"
        if standing == "wavering":
            findings.insert(0, _restated(findings[0], Code.WAVERING, "the target wavers; sometimes"))
        elif standing == "drift":
            findings.insert(0, _restated(findings[0], Code.DRIFT, drift))
        elif standing == "confirmed" and self._author == "target" and not self.suspect.is_expectation:
            findings.insert(1, _restated(findings[0], Code.DRIFT, drift))
        return [
            replace(
                found,
                level=min(_CEILINGS[standing], found.level, key=RANK.__getitem__),
                standing=standing,
                target_draws=Count(target.shown, target.drawn),
                baseline_draws=Count(baseline.shown, baseline.drawn),
                pooled=is_by_others,
            )
            for found in findings
        ]

    def _cases(self) -> _Cases:
        yield self._evidence >= self._bar, "confirmed"
        yield self.suspect.is_expectation and bool(self.target.steady), "confirmed"
        yield self._is_pooled and (self._all_baseline.drawn > 0 or not self._live), "confirmed"
        yield self._bar == inf or self._is_rare(), self._noise()
        yield from self._cases_against_the_baseline() if self._live else self._cases_alone()

    def _cases_against_the_baseline(self) -> _Cases:
        target, baseline = self.target, self.baseline
        pairs = min(target.drawn, baseline.drawn)
        lead = sum(target.hits[:pairs]) - sum(baseline.hits[:pairs])
        yield self._is_open_expectation() and target.drawn < self._effort.most, None
        yield bool(baseline.steady) and self.suspect.is_expectation, "wavering"
        yield bool(baseline.steady and self._author) and self._agree(baseline), "drift"
        yield bool(baseline.steady), self._noise()
        yield self._is_spared and pairs >= OPENING_DRAWS and not self.is_one_way(), self._noise()
        # Against a habit of the baseline's, only a target that never misses has a fair chance to be confirmed.
        yield pairs >= _PAIRS_FOR_A_HABIT and self._is_baseline_habit() and not target.always, self._noise()
        yield lead <= pairs / 4 - 1 and not self._may_be_drift() and not target.always, self._noise()
        yield pairs >= self._effort.most, self._last_word()
        yield True, None

    def _cases_alone(self) -> _Cases:
        """With no baseline to ask, the target's own repeats say whether the change is steady."""
        target = self.target
        may_be_steady = target.steady is not False
        yield self._control_could_confirm(), None
        yield target.steady is None and target.drawn < self._effort.most, None
        yield self.suspect.is_expectation, "wavering"
        yield may_be_steady and self._author == "target" and self._agree(target), "drift"
        yield may_be_steady and self._author == "target", self._noise()
        yield may_be_steady, "unconfirmed"
        yield True, self._last_word()

    def _last_word(self) -> Standing:
        """No more draws would help."""
        if self._is_failure and self._evidence >= WARNING_ODDS:
            return "unconfirmed" if self.target.steady else "wavering"
        is_baseline_unknown = self.baseline.drawn < FEWEST_DRAWS and self._author != "target"
        return "wavering" if self._is_failure and is_baseline_unknown else self._noise()

    def _when_draws_ran_out(self) -> Standing:
        """For the cap on requests, or an endpoint's fault."""
        target, baseline = self.target, self.baseline
        if target.always:
            return "wavering" if baseline.drawn and baseline.always else "unconfirmed"
        return self._last_word() if baseline.drawn >= FEWEST_DRAWS else "wavering"

    def _noise(self) -> Standing:
        """The standing of what the draws do not hold against the target."""
        if not self._is_failure:
            return "noise"
        if self._all_baseline.shown:
            return "unsteady"
        if Trait.WRONG_WRITE in self.suspect.cause.code.traits:  # it is never the noise of one who has not made it
            return "wavering"
        return "unsteady" if self._author == "target" and self.target.shown else "noise"

    def _is_rare(self) -> bool:
        """The target itself seldom repeats it: 0 of 3, 1 of 6 and so on; for a warning, 0 of 2, 1 of 4."""
        return self.target.shown <= self.target.drawn / self._effort.fewest - 1

    def _is_baseline_habit(self) -> bool:
        """The baseline itself shows it in half of its draws or more, though not steadily."""
        return self.baseline.rate >= 0.5 and self.baseline.steady is False

    def _is_open_expectation(self) -> bool:
        return self.suspect.is_expectation and self.target.steady is None

    def _may_be_drift(self) -> bool:
        return 2 * self.baseline.shown > self.baseline.drawn and self.baseline.steady is None

    def _control_could_confirm(self) -> bool:
        """Whether the stored draws that are still unpaired would confirm it, if the target showed it in each."""
        target, control = self.target, self.baseline
        if target.drawn >= min(control.drawn, self._effort.most):
            return False
        return e_value(target.shown + control.drawn - target.drawn, control.shown, control.drawn) >= self._bar

    def _agree(self, draws: _Draws) -> bool:
        """Missing a write is one finding however it is missed. Other differences must be the same one."""
        return self._is_failure or draws.usual()[1] >= 0.8


def _way(suspect: Suspect) -> tuple[Code, str | None]:
    first = suspect.findings[0]
    return first.code, first.behaviour or first.baseline


def _restated(found: Finding, code: Code, lead: str) -> Finding:
    return replace(found, code=code, level="warning", sentence=f"{lead} {found.sentence}")
