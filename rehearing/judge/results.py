"""What the judge concludes of one session."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from evidence_schema.records import Decision
from rehearing.judge.codes import Code
from rehearing.judge.findings import Finding, Verdict, verdict_of
from rehearing.judge.scores import Scores


class Usage(NamedTuple):
    """Totals over a session's decisions. None is unknown."""

    tokens: int | None = None
    latency_ms: int | None = None
    output_tokens: int | None = None  # among the tokens

    @classmethod
    def of(cls, decisions: Sequence[Decision]) -> Usage:
        """A total is known only if every decision has its part."""

        def total(values: list[int | None]) -> int | None:
            return None if not values or None in values else sum(filter(None, values))

        tokens = [d.input_tokens and d.input_tokens + (d.output_tokens or 0) for d in decisions]
        return cls(total(tokens), total([d.latency_ms for d in decisions]), total([d.output_tokens for d in decisions]))


@dataclass(frozen=True, slots=True)
class Coverage:
    """How much of the reference a replay was compared with."""

    decisions: int = 0
    decisions_compared: int = 0
    writes: int = 0
    writes_compared: int = 0
    tool_runs: int = 0  # with those that no decision is known to have asked for
    calls_compared: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    """One session's verdict, with the findings and measures behind it."""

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
    failed_at_first: bool = False  # the first pass showed a failure, whatever later draws made of it
    unsettled_write: bool = False  # a suspected failure that turned out to be drift

    @property
    def breaks(self) -> bool:
        """Whether it fails, or drifts on a write."""
        return self.verdict == "fail" or self.unsettled_write

    @property
    def is_better(self) -> bool:
        """Whether it passes, and without a fault that its reference has."""
        return self.verdict == "pass" and self.has(Code.BETTER)

    @property
    def is_confirmed(self) -> bool:
        """Whether it has a failure that the draws have confirmed."""
        return any(found.level == "fail" and found.standing == "confirmed" for found in self.findings)

    @property
    def shows_no_failure(self) -> bool:
        """Whether it was judged, and no draw showed what would fail if it were steady."""
        drawn_for = (found for found in self.findings if found.standing is not None)
        is_clean = not any(found.code.level == "fail" or found.code == Code.WAVERING for found in drawn_for)
        return is_clean and not self.breaks and self.verdict != "error" and not self.has(Code.UNREAD)

    def with_only_what_is_confirmed(self) -> Result:
        """The result without the suspects that are still open, for a run that has not drawn for them all."""
        findings = tuple(found for found in self.findings if found.standing == "confirmed" and not found.awaits_reader)
        return replace(self, verdict=verdict_of(findings), findings=findings, unsettled_write=False)

    def has(self, code: Code) -> bool:
        """Whether one of its findings is of that kind."""
        return any(found.code == code for found in self.findings)
