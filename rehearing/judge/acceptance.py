"""Letting through what a person has accepted, and nothing else."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from evidence_schema.codec import hash_of
from rehearing.judge.branch import Suspect
from rehearing.judge.findings import ADDITIONS, Finding, conduct, worst_first


def signature(found: Finding) -> str:
    """The same for the same behaviour at the same step, in any run."""
    return hash_of([found.code, found.step, found.tool, found.argument, found.baseline, conduct(found)])[:16]


def with_accepted(findings: Iterable[Finding], accepted: Collection[str]) -> list[Finding]:
    return [
        replace(found, level="note", message=f"{found.message} (accepted in review)")
        if found.level in ("warning", "fail") and signature(found) in accepted
        else found
        for found in findings
    ]


def excused(suspects: Iterable[Suspect], accepted: Collection[str]) -> list[Suspect]:
    """A suspect keeps its other findings, but not those that only add to an accepted one."""
    if not accepted:
        return list(suspects)
    kept = []
    for suspect in suspects:
        findings = with_accepted(suspect.findings, accepted)
        if all(found.level == "note" or found.code in ADDITIONS for found in findings):
            findings = [found for found in findings if found.level == "note"]
        kept.append(replace(suspect, findings=worst_first(findings)))
    return kept
