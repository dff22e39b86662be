"""Confirm before you accuse: how many fresh draws a suspect needs, and what they show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rehearing.judge.branch import Suspect
from rehearing.judge.findings import RANK, Count, Finding, Level, Standing, conduct
from rehearing.judge.statistics import e_value, evidence, is_steady

# The chance that two equal versions are called `regressed`: by one failure, and by being less steady overall.
FAILURE_ALPHA = 0.015
OVERALL_ALPHA = 0.005
WARNING_ODDS = 20
# Every suspected failure gets this many draws of both versions, whatever they show, for the overall test.
FIXED_PAIRS = 3
MOST_DRAWS = 30
_MOST_WARNING_DRAWS = 12
_STEADY_FAILURE_ODDS = 150  # eight in a row
_BORNE_OUT: dict[Standing, tuple[Level, str]] = {
    "confirmed": ("fail", ""),
    "unconfirmed": ("fail", "unconfirmed: "),
    "wavering": ("warning", ""),
    "drift": ("warning", ""),
    "noise": ("note", "within noise: "),
    "unsteady": ("note", "within noise: "),
}


@dataclass(frozen=True, slots=True)
class Tally:
    """A suspect with its fresh draws: what each showed of it, or None."""

    suspect: Suspect
    target: Sequence[Suspect | None]
    baseline: Sequence[Suspect | None]  # earlier runs' draws, where the baseline cannot be asked
    bar: float  # the e-value that confirms it
    live: bool  # the baseline can be asked for more
    drifter: str | None  # which of "baseline" and "target" made the reference itself

    def wants_target(self, limit: int) -> bool:
        drawn, paired = len(self.target), len(self.baseline)
        if drawn >= min(limit, self._most) or self.standing():
            return False
        if not self.live or drawn <= paired or drawn < self._fewest or limit == MOST_DRAWS:
            return not self._is_rare()
        # Ahead of the baseline, go on only until its draws would settle it if they stay as they are.
        expected = drawn * sum(self._hits(self.baseline)) / paired if paired else 0
        enough = e_value(sum(self._hits(self.target)), expected, drawn) >= self.bar
        return not self._is_rare() and (not enough or (self._is_absolute and self._steady(self.target) is None))

    def wants_baseline(self) -> bool:
        drawn = len(self.baseline)
        if not self.live or drawn >= self._most:
            return False
        if self._is_failure and drawn < min(FIXED_PAIRS, len(self.target)):
            return True
        return not self.standing() and (drawn < len(self.target) or self._may_be_drift())

    def standing(self) -> Standing | None:
        """What the draws show, or None while that is not clear."""
        target, baseline = self._hits(self.target), self._hits(self.baseline)
        if evidence(target, baseline) >= self.bar or (self._is_absolute and self._steady(self.target)):
            return "confirmed"
        if self._is_rare():
            return self._noise()
        if not self.live:
            return self._standing_alone()
        pairs = min(len(target), len(baseline))
        if self._is_absolute and self._steady(self.target) is None and len(target) < self._most:
            return None
        if self._is_absolute and self._steady(self.baseline):
            return "wavering"
        if self._steady(self.baseline):
            return "drift" if self.drifter and self._agree(self.baseline) else self._noise()
        gap = sum(target[:pairs]) - sum(baseline[:pairs])
        if gap <= pairs / 4 - 1 and not self._may_be_drift() and not all(target):
            return self._noise()
        return self._last_word() if pairs >= self._most else None

    def findings(self) -> list[Finding]:
        """The suspect's findings at the level that the draws bear out, with both counts."""
        standing = self.standing() or self._unsettled()
        hits = [draw for draw in self.target if draw]
        # The draw that raised the suspicion may have been a fluke on the same subject.
        usual = Counter(map(_variant, hits)).most_common(1)[0][0] if hits else None
        shown = next((draw for draw in hits if _variant(draw) == usual), self.suspect)
        target = Count(len(hits), len(self.target))
        baseline = Count(sum(self._hits(self.baseline)), len(self.baseline))
        counts = f"target {target.shown} of {target.draws} draws"
        counts += f", baseline {baseline.shown} of {baseline.draws}" if baseline.draws else ""
        counts += ", no control" if standing == "unconfirmed" and not baseline.draws else ""
        findings = list((self.suspect if standing in ("noise", "unsteady") else shown).findings)
        first = findings[0]
        drifts = standing == "drift" or (standing == "confirmed" and self.drifter == "target")
        if drifts and not self._is_absolute:
            lead = f"drift, as the {self.drifter} steadily differs from its own recording:"
            findings.insert(standing != "drift", _recast(first, "drift", lead))
        if standing == "wavering":
            findings.insert(0, _recast(first, "wavering", "the target wavers; sometimes"))
        ceiling, remark = _BORNE_OUT[standing]
        return [
            replace(
                found,
                level=min(ceiling, found.level, key=RANK.__getitem__),
                message=f"{found.message} ({remark}{counts})",
                standing=standing,
                target_draws=target,
                baseline_draws=baseline,
            )
            for found in findings
        ]

    def early_excess(self) -> int:
        """How many more of the first draws show a suspected failure for the target than for the baseline."""
        pairs = zip(self._hits(self.target[:FIXED_PAIRS]), self._hits(self.baseline), strict=False)
        return sum(t - b for t, b in pairs) if self._is_failure and self.live else 0

    def _standing_alone(self) -> Standing | None:
        """With no baseline to ask, the target's own repeats say whether the change is steady."""
        target, control = self._hits(self.target), self._hits(self.baseline)
        steady = self._steady(self.target)
        best = e_value(sum(target) + len(control) - len(target), sum(control), len(control)) if control else 0
        could_confirm = len(target) < min(len(control), self._most) and best >= self.bar
        if could_confirm or (steady is None and len(target) < self._most):
            return None
        if self._is_absolute:
            return "wavering"
        if steady is not False and self.drifter == "target":
            return "drift" if self._agree(self.target) else self._noise()
        return "unconfirmed" if steady is not False else self._last_word()

    def _last_word(self) -> Standing:
        target, baseline = self._hits(self.target), self._hits(self.baseline)
        if evidence(target, baseline) >= WARNING_ODDS and self._is_failure:
            return "unconfirmed" if self._steady(self.target) else "wavering"
        unknown_baseline = len(baseline) < FIXED_PAIRS and self.drifter != "target"
        return "wavering" if unknown_baseline and self._is_failure else self._noise()

    def _unsettled(self) -> Standing:
        """The draws ran out, for the cap on requests or an endpoint's fault."""
        target, baseline = self._hits(self.target), self._hits(self.baseline)
        if all(target) and not (baseline and all(baseline)):
            return "unconfirmed"
        return self._last_word() if len(baseline) >= FIXED_PAIRS and not all(target) else "wavering"

    def _noise(self) -> Standing:
        in_use = self.target if self.drifter == "target" else self.baseline
        return "unsteady" if self._is_failure and any(in_use) else "noise"

    def _is_rare(self) -> bool:
        """The target itself seldom repeats it: 0 of 3, 1 of 6 and so on; for a warning, 0 of 2, 1 of 4."""
        return sum(self._hits(self.target)) <= len(self.target) / self._fewest - 1

    def _may_be_drift(self) -> bool:
        hits = self._hits(self.baseline)
        return bool(hits) and 2 * sum(hits) > len(hits) and self._steady(self.baseline) is None

    def _steady(self, draws: Sequence[Suspect | None]) -> bool | None:
        return is_steady(self._hits(draws), _STEADY_FAILURE_ODDS if self._is_failure else WARNING_ODDS)

    def _agree(self, draws: Sequence[Suspect | None]) -> bool:
        """Missing a write is one finding however it is missed. Other differences must be the same one."""
        variants = Counter(_variant(draw) for draw in draws if draw)
        return self._is_failure or max(variants.values()) >= 0.8 * variants.total()

    @staticmethod
    def _hits(draws: Sequence[Suspect | None]) -> list[bool]:
        return [draw is not None for draw in draws]

    @property
    def _is_failure(self) -> bool:
        return self.suspect.level == "fail"

    @property
    def _is_absolute(self) -> bool:
        """An expectation holds whatever the baseline does."""
        return self.suspect.reach is None

    @property
    def _fewest(self) -> int:
        return FIXED_PAIRS if self._is_failure else 2

    @property
    def _most(self) -> int:
        return MOST_DRAWS if self._is_failure else _MOST_WARNING_DRAWS


def _variant(suspect: Suspect) -> tuple[str, str | None]:
    first = suspect.findings[0]
    return first.code, conduct(first) or first.baseline


def _recast(found: Finding, code: str, lead: str) -> Finding:
    place, _, sentence = found.message.partition(": ")
    return replace(found, code=code, level="warning", message=f"{place}: {lead} {sentence}")
