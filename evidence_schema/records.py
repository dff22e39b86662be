"""The typed records of one session, as they go into the store and come out of it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from evidence_schema.messages import Message, Tool

Tier = Literal["P0", "P1", "P2"]
# `failed` is about the agent, and is good evidence. `incomplete` is about the recording.
SessionStatus = Literal["complete", "failed", "incomplete"]
# With no result, a call is `pending` if the session ends there, and else its result is `missing`.
CallStatus = Literal["success", "error", "timeout", "pending", "missing"]


@dataclass(kw_only=True, slots=True)
class Decision:
    """One model call. Its output is `Session.messages[position]`."""

    position: int
    context: list[Message] | None = None  # None: the messages before `position`
    tools: list[Tool] | None = None  # None: not recorded
    model: str | None = None
    agent: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: int | None = None
    time: datetime | None = None
    finish_reason: str | None = None


@dataclass(kw_only=True, slots=True)
class ToolCall:
    """Call number `slot` of decision number `step`. Its result is `Session.messages[result]`."""

    step: int
    slot: int
    result: int | None = None
    status: CallStatus = "pending"
    raised: bool = False  # the tool is known to have failed, whatever its result says
    error_code: str | None = None
    error_message: str | None = None
    latency_ms: int | None = None
    time: datetime | None = None
    writes: bool | None = None  # as the tool itself declared


@dataclass(kw_only=True, slots=True)
class Session:
    id: str
    time: datetime
    messages: list[Message]
    decisions: list[Decision]
    calls: list[ToolCall]
    model: str | None = None
    prompt_version: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    scene: str | None = None
    description: str | None = None
    tier: Tier | None = None
    success: bool | None = None
    status: SessionStatus = "complete"
    note: str | None = None  # why it failed or is incomplete
    ended: datetime | None = None
    tools: list[Tool] | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    replay_of: str | None = None

    def context(self, step: int) -> list[Message]:
        """What the model saw at that decision."""
        decision = self.decisions[step]
        return self.messages[: decision.position] if decision.context is None else decision.context
