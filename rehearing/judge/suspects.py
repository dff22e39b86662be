"""Suspects: findings that await fresh draws, and letting through those that a person has accepted."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from evidence_schema.codec import hash_of
from rehearing.judge.codes import Code, Level, Trait
from rehearing.judge.findings import RANK, Finding, worst_first


class CauseKey(NamedTuple):
    """What findings in different sessions share if they are of one cause."""

    code: Code
    level: Level
    tool: str | None
    argument: str | None

    @classmethod
    def of(cls, found: Finding) -> CauseKey:
        """The cause that the finding is of."""
        return cls(found.code, found.level, found.tool, found.argument)


@dataclass(frozen=True, slots=True)
class Suspect:
    """Findings about one subject, such as one write. Two draws show the same suspect if they name the same subject."""

    subject: str
    start: int  # the last point at which the branch was in step: fresh draws start there
    reach: int | None  # a draw that gets past this point has not shown it. None: it takes the whole turn
    findings: tuple[Finding, ...]

    @property
    def level(self) -> Level:
        """That of its worst finding."""
        return max((found.level for found in self.findings), key=RANK.__getitem__)

    @property
    def cause(self) -> CauseKey:
        """That of its first finding."""
        return CauseKey.of(self.findings[0])

    @property
    def name(self) -> str:
        """Tells it from the session's other suspects."""
        return f"{self.start}/{self.subject}/{self.level}"

    @property
    def is_expectation(self) -> bool:
        """Whether it breaks what a scene expects, which holds whatever the baseline does."""
        return self.reach is None

    @property
    def awaits_reader(self) -> bool:
        """Whether the reader may yet change its level."""
        return any(found.awaits_reader for found in self.findings)

    def among(self, shown: Iterable[Suspect], *, at_any_level: bool = False) -> Suspect | None:
        """The same suspect, if a draw has shown it."""
        alike = (other for other in shown if other.subject == self.subject and other.level != "note")
        return next((other for other in alike if at_any_level or other.level == self.level), None)


def signature(found: Finding) -> str:
    """What a review keeps of a finding: the same for the same behaviour at the same step, in any run."""
    return hash_of([found.code, found.step, found.tool, found.argument, found.baseline, found.behaviour])[:16]


def with_accepted(findings: Iterable[Finding], accepted: Collection[str]) -> list[Finding]:
    """The findings, with those whose signature a person has accepted turned into notes."""
    return [
        replace(found, level="note", sentence=f"{found.sentence} (accepted in review)")
        if accepted and found.level in ("warning", "fail") and signature(found) in accepted
        else found
        for found in findings
    ]


def after_review(suspects: Iterable[Suspect], accepted: Collection[str]) -> list[Suspect]:
    """A suspect with an accepted finding keeps its other findings, but not those that only add to that one."""
    if not accepted:
        return list(suspects)
    kept = []
    for suspect in suspects:
        findings = with_accepted(suspect.findings, accepted)
        if all(found.level == "note" or Trait.ADDS in found.code.traits for found in findings):
            findings = [found for found in findings if found.level == "note"]
        kept.append(replace(suspect, findings=worst_first(findings)))
    return kept
