"""Lining up the steps of two conversations, for showing them side by side."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rapidfuzz.distance import Levenshtein

from rehearing.judge.matching import CallMatcher
from rehearing.judge.steps import Action, Step, calls_in
from rehearing.judge.toolbox import Toolbox


def aligned(baseline: Sequence[Step], target: Sequence[Step]) -> Iterator[tuple[Step | None, Step | None]]:
    """Steps that call the same tools stand opposite each other, as do replies."""
    was, now = ([",".join(call.name for call in step.calls) + "." for step in side] for side in (baseline, target))
    for block in Levenshtein.opcodes(was, now):
        yield from zip_longest(baseline[block.src_start : block.src_end], target[block.dest_start : block.dest_end])


def counterparts(baseline: Sequence[Step], target: Sequence[Step], toolbox: Toolbox) -> dict[Action, Action]:
    """For each call of either side, the other side's call that the judge holds it against, at whatever step."""
    matcher = CallMatcher(calls_in(baseline), toolbox)
    matches, extra = matcher.take_all(calls_in(target))
    pairs = {call: match.expected for call, match in matches.items()}
    for call in extra:
        if not (call.writes and call.refused) and (expected := matcher.counterpart(call)):
            matcher.replaced.add(expected)
            pairs[call] = expected
    return pairs | {expected: call for call, expected in pairs.items()}
