"""A run's outcome, and its findings grouped into causes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rehearing.judge.codes import Code, Level, Trait
from rehearing.judge.findings import RANK, Count, Finding, clipped
from rehearing.judge.results import Coverage, Result
from rehearing.judge.suspects import CauseKey

Outcome = Literal["ok", "regressed", "inconclusive"]
Reason = Literal[
    "failed",
    "less_steady",  # only in runs of format 1
    "unconfirmed",
    "drift",
    "nothing_sampled",
    "errors",
    "unread",
    "new_weights",
    "nothing_compared",
    "left_out",
    "few_writes",
    "few_decisions",
    "no_calls",
    "warnings",
    "lookups",
]
ABOUT_WARNINGS: frozenset[Reason] = frozenset({"warnings", "lookups"})  # those that go by the share of warned sessions
MOST_ERRORS = 0.10  # of the sessions
MOST_WARNED = 0.25
MANY_LOST_LOOKUPS = 0.10  # in real use, a task whose look-up is lost fails
FEWEST_COMPARED = 0.80  # of the decisions, and of the writes


@dataclass(frozen=True, slots=True)
class Cause:
    """One kind of finding, about one tool and argument, across sessions."""

    code: Code
    level: Level
    tool: str | None
    argument: str | None
    sessions: tuple[str, ...]
    target_draws: Count
    baseline_draws: Count
    example: Finding

    @property
    def key(self) -> CauseKey:
        """What its findings share."""
        return CauseKey(self.code, self.level, self.tool, self.argument)

    @property
    def title(self) -> str:
        """The cause in a few words."""
        tool, argument = clipped(self.tool or "a tool", 60), clipped(self.argument or "value", 60)
        return self.code.heading.format(tool=tool, argument=argument)


def outcome_of(results: Sequence[Result], left_out: int, has_new_weights: bool) -> tuple[Outcome, list[Reason]]:
    """`ok` only where no harm was seen, and enough was judged to have seen it. `left_out` is by the gate."""
    failures = [found for result in results for found in result.findings if found.level == "fail"]
    judged = [result for result in results if result.verdict != "error"]
    references = sum(result.has(Code.REFERENCE_MADE) for result in results)
    covered = coverage_of(judged)
    lost_lookups = sum(map(loses_lookup, results))
    holds: dict[Reason, bool] = {
        "failed": any(found.standing != "unconfirmed" for found in failures),
        "unconfirmed": any(found.standing == "unconfirmed" for found in failures),
        "drift": any(result.unsettled_write for result in results),
        "nothing_sampled": not results,
        "errors": len(results) - len(judged) > MOST_ERRORS * len(results),
        "unread": bool(unread(results)),
        "new_weights": has_new_weights and references > 0,
        "nothing_compared": references > 0 and not covered.decisions_compared,
        "left_out": left_out > len(results) > 0,
        "few_writes": covered.writes_compared < FEWEST_COMPARED * covered.writes,
        "few_decisions": covered.decisions_compared < FEWEST_COMPARED * covered.decisions,
        "no_calls": covered.tool_runs > 0 and not covered.calls_compared,
        "warnings": warned(results) > MOST_WARNED * len(results),
        "lookups": lost_lookups > 1 and lost_lookups / len(results) >= MANY_LOST_LOOKUPS,
    }
    reasons = [reason for reason, is_so in holds.items() if is_so]
    if holds["failed"]:  # much goes uncompared after a failure, which would only bury it
        return "regressed", [reason for reason in reasons if reason in ("failed", "unconfirmed", "drift", "errors")]
    return "inconclusive" if reasons else "ok", reasons


def warned(results: Sequence[Result]) -> int:
    """How many sessions have a warning that could be harm."""
    return sum(any(found.could_be_harm for found in result.findings) for result in results)


def loses_lookup(result: Result) -> bool:
    """Whether draws confirm that the target calls another tool in place of a read, and never gets to that read."""
    return any((f.code, f.level, f.standing) == (Code.READ_REPLACED, "warning", "confirmed") for f in result.findings)


def unread(results: Sequence[Result]) -> list[Finding]:
    """The texts that neither the reader nor a person has read."""
    every = (found for result in results for found in result.findings)
    return [found for found in every if found.code == Code.UNREAD and found.level != "note"]


def coverage_of(results: Sequence[Result]) -> Coverage:
    """The sum of their coverage."""
    return Coverage(*(sum(getattr(r.coverage, name) for r in results) for name in Coverage.__dataclass_fields__))


def causes_of(results: Sequence[Result]) -> list[Cause]:
    """Worst first, then the most widespread."""
    return _grouped([(r.session_id, found) for r in results for found in leading(r.findings)])


def unsteady_writes(results: Sequence[Result]) -> list[Cause]:
    """Writes that the version in use does not always make the same way: a risk already in production."""
    found = [(r.session_id, f) for r in results for f in r.findings if f.standing == "unsteady"]
    return _grouped([(session, f) for session, f in found if f.code.level == "fail"])


def leading(findings: Sequence[Finding]) -> Iterator[Finding]:
    """The findings that need a look, without those that only add to another one."""
    for found in findings:
        restated = found.standing in ("drift", "wavering") and found.code != found.standing
        adds = Trait.ADDS in found.code.traits or (found.code == Code.DRIFT and found.standing == "confirmed")
        if found.level != "note" and not restated and not adds:
            yield found


def _grouped(found: Sequence[tuple[str, Finding]]) -> list[Cause]:
    groups: dict[CauseKey, list[tuple[str, Finding]]] = defaultdict(list)
    for session, each in found:
        groups[CauseKey.of(each)].append((session, each))
    causes = [
        Cause(
            *key,
            sessions=tuple(dict.fromkeys(session for session, _ in members)),
            target_draws=_total([each.target_draws for _, each in members]),
            baseline_draws=_total([each.baseline_draws for _, each in members]),
            example=members[0][1],
        )
        for key, members in groups.items()
    ]
    return sorted(causes, key=lambda cause: (-RANK[cause.level], -len(cause.sessions)))


def _total(counts: list[Count | None]) -> Count:
    return Count(sum(count.shown for count in counts if count), sum(count.draws for count in counts if count))
