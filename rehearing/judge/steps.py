"""A conversation as the judge sees it: each decision at its place, and each call with its effect."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from evidence_schema.codec import json_object
from evidence_schema.messages import Call, Message, RawTool, tools_by_name
from evidence_schema.records import Decision
from rehearing.judge.findings import clipped
from rehearing.judge.language.context import Context
from rehearing.judge.toolbox import Toolbox
from rehearing.protocols.written_calls import WrittenCall, written_calls


@dataclass(kw_only=True, slots=True, eq=False)
class Action:
    """A call with its effect: whether it writes, and whether the tool refused it."""

    name: str
    raw: str  # the arguments as the model wrote them
    arguments: dict[str, Any] | None  # None: not a JSON object
    writes: bool
    turn: int
    step: int
    slot: int  # its place among the step's calls
    context: Context
    result: Message | None = None
    refused: bool = False
    raised: str | None = None  # what the tool raised, if it did
    has_ended: bool = False  # it is from a finished conversation, so that `refused` is known

    @property
    def takes_effect(self) -> bool:
        """A write whose result is unknown is taken to have worked."""
        return self.writes and not self.refused

    @property
    def gives_nothing(self) -> bool:
        """Whether its result is empty, as that of a tool for thinking aloud."""
        return self.result is not None and not self.result.text.strip()

    def __str__(self) -> str:
        return f"{clipped(self.name, 80)}({clipped(self.raw.strip())})"


@dataclass(kw_only=True, slots=True, eq=False)
class Step:
    """A decision at its place in the recording. `turn` and `number` count from 1."""

    turn: int
    number: int
    position: int  # among its session's messages
    message: Message
    context: Context
    response_format: Any = None  # what its request asked for
    is_cut: bool = False  # by the token limit
    calls: list[Action] = field(default_factory=list)

    @property
    def text(self) -> str:
        """What the model said."""
        return self.message.text

    @property
    def has_written_calls(self) -> bool:
        """Whether its calls were read from its text."""
        return bool(self.calls) and not self.message.calls

    def read_calls(self, toolbox: Toolbox, written_tools: Collection[str] | None = None) -> Step:
        """Fill in the calls. With `written_tools`, the agent is one that parses calls of those out of the text."""
        made: Sequence[Call | WrittenCall] = self.message.calls
        if not made and written_tools is not None:
            made = written_calls(self.text, written_tools)
        for slot, call in enumerate(made):
            arguments = json_object(call.arguments)
            self.calls.append(
                Action(
                    name=call.name,
                    raw=call.arguments,
                    arguments=arguments,
                    writes=toolbox.writes(call.name, arguments),
                    turn=self.turn,
                    step=self.number,
                    slot=slot,
                    context=self.context,
                )
            )
        return self


def written_tools(decisions: Sequence[Decision], tools: Sequence[RawTool] | None) -> frozenset[str] | None:
    """The tools of an agent that writes its calls as text. None for any other agent."""
    if any(decision.calls for decision in decisions):
        return None
    offered = tools_by_name(tools)
    called = {call.name for decision in decisions for call in written_calls(decision.output.text, offered)}
    return frozenset((*called, *offered)) if called else None


def to_steps(
    messages: Sequence[Message], decisions: Sequence[Decision], toolbox: Toolbox, written: Collection[str] | None = None
) -> list[Step]:
    """The steps of a finished conversation. A turn begins where the user has spoken."""
    steps: list[Step] = []
    turn = start = 0
    for decision in decisions:
        position = decision.position
        turn = max(turn + any(message.role == "user" for message in messages[start:position]), 1)
        saw = decision.context
        step = Step(
            turn=turn,
            number=decision.step,
            position=position,
            message=decision.output,
            context=Context(messages, toolbox.tools, position) if saw is None else Context(saw, toolbox.tools),
            response_format=decision.params.get("response_format"),
            is_cut=decision.finish_reason == "length",
        ).read_calls(toolbox, written)
        start = position + 1
        if step.has_written_calls and start < len(messages) and messages[start].role != "assistant":
            for call in step.calls:  # such an agent gives the results as the next message, often in the user's role
                call.result = messages[start]
            start += 1
        for call, record in zip(step.calls, decision.calls, strict=False):
            call.result, call.refused = record.result, record.raised
            call.raised = (record.error_message or record.error_code) if record.raised else None
        for call in step.calls:
            call.has_ended = True
            call.refused |= call.result is not None and toolbox.refuses(call.name, call.result.text, call.arguments)
        steps.append(step)
    return steps


def calls_in(steps: Sequence[Step]) -> list[Action]:
    """Every call of those steps, in order."""
    return [call for step in steps for call in step.calls]


def last_reply(steps: Sequence[Step]) -> Step | None:
    """The last step that makes no call."""
    return next((step for step in reversed(steps) if not step.calls), None)


def turn_calls(steps: Sequence[Step], reply: Step) -> list[Action]:
    """The calls that led to that reply within its turn."""
    return [call for step in steps if step.turn == reply.turn and step.number < reply.number for call in step.calls]
