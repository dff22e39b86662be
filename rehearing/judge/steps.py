"""A conversation as the judge sees it: steps, each with its calls and their results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from evidence_schema.messages import Message, arguments_of, calls_of, text_of
from evidence_schema.records import ToolCall
from rehearing.judge.findings import clipped
from rehearing.judge.toolbox import Toolbox


@dataclass(slots=True, eq=False)
class Call:
    name: str
    raw: str
    arguments: dict[str, Any] | None  # None: not a JSON object
    writes: bool
    turn: int
    step: int
    slot: int
    result: Message | None = None
    refused: bool = False
    raised: str | None = None  # what the tool raised, if it did

    @property
    def takes_effect(self) -> bool:
        """A write whose result is unknown is taken to have worked."""
        return self.writes and not self.refused

    def __str__(self) -> str:
        return f"{clipped(self.name, 80)}({clipped(self.raw.strip())})"


@dataclass(slots=True, eq=False)
class Step:
    """One decision. `turn` and `number` are its place in the recording, from 1."""

    turn: int
    number: int
    position: int
    message: Message
    calls: list[Call] = field(default_factory=list)

    @property
    def text(self) -> str:
        return text_of(self.message)


def to_step(message: Message, toolbox: Toolbox, *, turn: int, number: int, position: int = 0) -> Step:
    step = Step(turn, number, position, message)
    for slot, call in enumerate(calls_of(message)):
        name, raw = call["function"]["name"], arguments_of(call)
        arguments = parsed(raw)
        step.calls.append(Call(name, raw, arguments, toolbox.writes(name, arguments), turn, number, slot))
    return step


def to_steps(messages: Sequence[Message], calls: Sequence[ToolCall], toolbox: Toolbox) -> list[Step]:
    steps: list[Step] = []
    turn, spoken = 0, False
    for position, message in enumerate(messages):
        if message["role"] == "user":
            spoken = True
        elif message["role"] == "assistant":
            turn, spoken = max(turn + spoken, 1), False
            steps.append(to_step(message, toolbox, turn=turn, number=len(steps) + 1, position=position))
    for record in calls:
        call = steps[record.step].calls[record.slot]
        if record.result is not None:
            call.result = messages[record.result]
        call.raised = (record.error_message or record.error_code) if record.raised else None
        call.refused = record.raised or (call.result is not None and toolbox.refuses(call.name, text_of(call.result)))
    return steps


def parsed(raw: str) -> dict[str, Any] | None:
    try:
        value = json.loads(raw or "{}")  # some servers send "" for a tool that takes no arguments
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def calls_in(steps: Sequence[Step]) -> list[Call]:
    return [call for step in steps for call in step.calls]


def last_reply(steps: Sequence[Step]) -> Step | None:
    return next((step for step in reversed(steps) if not step.calls), None)
