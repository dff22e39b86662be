"""Matching a target's calls with the reference's. Replay, `compare` and `diff` all match them here."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rehearing.judge.language.context import Context
from rehearing.judge.steps import Action
from rehearing.judge.toolbox import Toolbox
from rehearing.judge.values import ABSENT, Difference, are_slight, differences, is_request_id


class Match(NamedTuple):
    """The reference's call that a call is, with any slight differences between them."""

    expected: Action
    differences: list[Difference]
    overtaken_by: Action | None = None  # a write of another tool that came after it, and is now made first


class CallMatcher:
    """The reference's calls, each of which one of the target's can match or stand in for."""

    def __init__(self, expected: Iterable[Action], toolbox: Toolbox) -> None:
        self.pending = dict.fromkeys(expected)  # not yet matched, in order
        self.replaced: set[Action] = set()  # pending, though another call has stood in for it
        self._toolbox = toolbox
        self._writes: list[Action] = []  # those that were matched and took effect

    def find(self, call: Action) -> Match | None:
        """The pending call that this one is."""
        candidates = [other for other in self.pending if _end_alike(call, other)]
        # A read may stand before and after a write: prefer the one that saw what this one would.
        if latest := max((write.step for write in self._writes), default=0):
            candidates.sort(key=lambda other: other.step < latest)
        match = same_call(call, candidates, self._toolbox)
        if match and match.expected.takes_effect and latest > match.expected.step:
            later = (write for write in self._writes if write.step > match.expected.step and write.name != call.name)
            return match._replace(overtaken_by=next(later, None))
        return match

    def take(self, match: Match) -> None:
        """Count that call as made."""
        del self.pending[match.expected]
        if match.expected.takes_effect:
            self._writes.append(match.expected)

    def take_all(self, calls: Sequence[Action]) -> tuple[dict[Action, Match], list[Action]]:
        """Those of a whole conversation that match, and the others, in the order in which to find counterparts."""
        matches = {}
        for call in calls:
            if match := self.find(call):
                self.take(match)
                matches[call] = match
        # Calls of the same tool pair up first, so that another tool cannot take their counterpart.
        names = {call.name for call in self.pending}
        return matches, sorted((call for call in calls if call not in matches), key=lambda call: call.name not in names)

    def counterpart(self, call: Action, is_due: Callable[[Action], bool] = lambda _: True) -> Action | None:
        """The pending call that an unmatched one stands in for: the closest call of its tool, else one of its kind."""
        free = [other for other in self.left_out() if is_due(other) and _end_alike(call, other)]
        # One tool may both read and write, as a shell does. A malformed call could be either.
        free = [other for other in free if other.writes == call.writes or call.arguments is None]
        if same_tool := [other for other in free if other.name == call.name]:
            return min(same_tool, key=lambda other: (len(call_differences(other, call, self._toolbox)), other.refused))
        return next((other for other in free if other.writes == call.writes and not other.refused), None)

    def left_out(self) -> list[Action]:
        """The calls that were neither made nor replaced."""
        return [call for call in self.pending if call not in self.replaced]


def same_call(call: Action, candidates: Iterable[Action], toolbox: Toolbox) -> Match | None:
    """The first candidate that is this very call, else the first that differs only slightly."""
    slight = None
    for candidate in candidates:
        if candidate.name != call.name:
            continue
        found = call_differences(candidate, call, toolbox)
        if not found:
            return Match(candidate, found)
        # A read in other words may have another answer, unless the tool gives none.
        reworded = any(difference.grade == "wording" for difference in found)
        if slight is None and are_slight(found) and (call.writes or not reworded or candidate.gives_nothing):
            slight = Match(candidate, found)
    return slight


def call_differences(expected: Action, call: Action, toolbox: Toolbox) -> list[Difference]:
    """How two calls of one tool differ, leaving out a request id that the model makes up afresh."""
    found = differences(expected, call, toolbox)
    return [
        each
        for each in found
        if not (
            is_request_id(each.path, each.baseline, each.target) and is_ungrounded(each, expected.context, call.context)
        )
    ]


def is_ungrounded(difference: Difference, baseline: Context, target: Context) -> bool:
    """Whether both are single values that nobody gave to the model."""
    sides = ((difference.baseline, baseline), (difference.target, target))
    return all(value is ABSENT or not (isinstance(value, dict | list) or saw.was_given(value)) for value, saw in sides)


def _end_alike(call: Action, expected: Action) -> bool:
    """A write that was refused on one side and worked on the other is not the same write."""
    return not (expected.writes and call.has_ended) or call.refused == expected.refused
