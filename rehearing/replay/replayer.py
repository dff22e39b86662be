"""Replaying one session against one version: branch by branch, rejoining after each divergence."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evidence_schema.messages import Message
from rehearing.judge.branch import Branch, Suspect
from rehearing.judge.reference import Reference
from rehearing.replay.contender import Contender
from rehearing.replay.replies import Reply
from rehearing.replay.transcript import Transcript
from rehearing.replay.truncation import Gauge
from rehearing.replay.wire import to_wire

Ask = Callable[[dict[str, Any]], Reply]


class Replayer:
    def __init__(self, reference: Reference, contender: Contender, ask: Ask, gauge: Gauge) -> None:
        self.reference = reference
        self.contender = contender
        self.transcript = Transcript()
        self.asking = 0  # the point of the last request, for placing a fault
        self._ask = ask
        self._gauge = gauge
        decisions = reference.recording.decisions
        self.own = [i for i, point in enumerate(reference.points) if contender.owns(decisions[point.base])]

    def walk(self, points: Sequence[int], draw: int = 0, *, twice: bool = False) -> Iterator[Branch]:
        """Branches that cover the points, each from the first that is not yet compared.

        With `twice`, a branch that fails is drawn again and the second is kept, so that a fluke seldom is.
        """
        rejoin, turn, unanswered = 0, 0, 0
        for point in points:
            if point >= rejoin and self.reference.can_ask(point):
                now = self.reference.steps[point].turn
                mark, unanswered = self.transcript.mark(), unanswered if now == turn else 0
                branch = self.branch(point, draw, unanswered=unanswered)
                if twice and any(suspect.level == "fail" for suspect in branch.suspects.values()):
                    self.transcript.rewind(mark)
                    branch = self.branch(point, draw + 1, unanswered=unanswered)
                rejoin, turn, unanswered = branch.rejoin or 0, now, branch.unanswered
                yield branch

    def branch(self, start: int, draw: int, *, until: Sequence[Suspect] = (), unanswered: int = 0) -> Branch:
        """Ask from a point to the branch's end, or until it is plain whether it shows those suspects."""
        recording, self.asking = self.reference.recording, start
        decision = recording.decisions[self.reference.points[start].base]
        branch = Branch(self.reference, start, self.contender.tools_for(decision), unanswered)
        settings = self.contender.settings(decision, draw)
        style = self.contender.version.call_ids
        branch.history = to_wire(self.contender.with_prompt(branch.history, recording), style)
        while True:
            request = {**settings, "messages": branch.history}
            self.asking = branch.front
            reply = self._ask(request)
            self._gauge.check(branch.history, reply.input_tokens)
            step = branch.take(reply.message)
            results = [(call.result or _NO_RESULT) | {"tool_call_id": None} for call in step.calls]
            history = to_wire([*branch.history, reply.message, *results], style)
            message, *given = history[len(branch.history) :]
            answered = [result for result, call in zip(given, step.calls, strict=True) if call.result]
            self.transcript.add(request, reply, step, [message, *answered], decision.agent)
            branch.history = history
            if branch.rejoin is not None or (until and all(map(branch.is_plain, until))):
                return branch


_NO_RESULT: Message = {"role": "tool", "content": ""}
