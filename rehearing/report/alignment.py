"""Lining up the steps of two conversations, for showing them side by side."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rapidfuzz.distance import Levenshtein

from rehearing.judge.steps import Step


def aligned(baseline: Sequence[Step], target: Sequence[Step]) -> Iterator[tuple[Step | None, Step | None]]:
    """Steps that call the same tools stand opposite each other, as do replies."""
    was, now = ([",".join(call.name for call in step.calls) + "." for step in side] for side in (baseline, target))
    for block in Levenshtein.opcodes(was, now):
        yield from zip_longest(baseline[block.src_start : block.src_end], target[block.dest_start : block.dest_end])
