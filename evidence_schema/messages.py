"""Messages, calls and tool definitions, each read from OpenAI's chat form, in which all evidence is kept whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from evidence_schema.codec import to_text

RawMessage = dict[str, Any]
RawCall = dict[str, Any]
RawTool = dict[str, Any]

PROMPT_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")


@dataclass(init=False, slots=True)
class Call:
    """A model's request to run a tool. `arguments` is the text that the model wrote, which need not be JSON."""

    name: str
    arguments: str
    id: str | None
    raw: RawCall

    def __init__(self, raw: RawCall) -> None:
        self.name = raw["function"]["name"]
        self.arguments = arguments_of(raw)
        self.id = str(raw["id"]) if raw.get("id") else None
        self.raw = raw


@dataclass(init=False, slots=True)
class Message:
    """One message of a conversation. `raw` is what is stored and sent, with all that the other fields leave out."""

    role: str
    text: str
    calls: tuple[Call, ...]
    raw: RawMessage

    def __init__(self, raw: RawMessage) -> None:
        self.role = raw["role"]
        self.text = text_of(raw)
        self.calls = tuple(map(Call, calls_of(raw))) if self.role == "assistant" else ()
        self.raw = raw

    @classmethod
    def of(cls, role: str, text: str) -> Message:
        """A message that holds only that text."""
        return cls({"role": role, "content": text})

    @property
    def reasoning(self) -> str | None:
        """What the model thought, where the server gave it apart from the text."""
        reasoning = self.raw.get("reasoning_content") or self.raw.get("reasoning")
        return reasoning if isinstance(reasoning, str) else None

    @property
    def attachments(self) -> list[str]:
        """The type of each part that has no text, such as `image_url`."""
        content = self.raw.get("content")
        parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
        return [str(part["type"]) for part in parts if "type" in part and "text" not in part]


@dataclass(init=False, slots=True)
class Tool:
    """The definition of a function that a model may call."""

    name: str
    description: str
    parameters: dict[str, Any]
    raw: RawTool

    def __init__(self, raw: RawTool) -> None:
        function = raw["function"]
        self.name = function["name"]
        self.description = str(function.get("description") or "")
        self.parameters = function["parameters"] if isinstance(function.get("parameters"), dict) else {}
        self.raw = raw


def tools_by_name(tools: Iterable[RawTool] | None) -> dict[str, Tool]:
    """The functions among those definitions. A provider's built-in tools are none."""
    functions = (Tool(raw) for raw in tools or () if "function" in raw)
    return {tool.name: tool for tool in functions}


def text_of(message: RawMessage) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    if content is None:
        return str(message.get("refusal") or "")
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(str(part["text"]) for part in content if "text" in part)
    return to_text(content)


def calls_of(message: RawMessage) -> list[RawCall]:
    """The message's tool calls; one in the older `function_call` form is given in today's."""
    if older := message.get("function_call"):
        return message.get("tool_calls") or [{"type": "function", "function": older}]
    return message.get("tool_calls") or []


def arguments_of(call: RawCall) -> str:
    """A call's arguments as text, whether the server sent text or an object."""
    arguments = call["function"].get("arguments")
    return arguments if isinstance(arguments, str) else to_text({} if arguments is None else arguments)


def prompt_position(messages: Sequence[Message]) -> int | None:
    """Where the first system or developer message stands."""
    return next((position for position, message in enumerate(messages) if message.role in PROMPT_ROLES), None)


def prompt_of(messages: Sequence[Message]) -> str | None:
    """The text of the first system or developer message."""
    position = prompt_position(messages)
    return None if position is None else messages[position].text
