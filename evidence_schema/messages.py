"""Reading the parts of a message in OpenAI chat form, which is how all evidence is kept."""

from collections.abc import Sequence
from typing import Any

from evidence_schema.codec import to_text

Message = dict[str, Any]
Tool = dict[str, Any]

PROMPT_ROLES = ("system", "developer")
RESULT_ROLES = ("tool", "function")


def text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    if content is None:
        return str(message.get("refusal") or "")
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        return "\n".join(str(part["text"]) for part in content if "text" in part)
    return to_text(content)


def reasoning_of(message: Message) -> str | None:
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return reasoning if isinstance(reasoning, str) else None


def calls_of(message: Message) -> list[dict[str, Any]]:
    """The message's tool calls; one in the older `function_call` form is given in today's."""
    if older := message.get("function_call"):
        return message.get("tool_calls") or [{"type": "function", "function": older}]
    return message.get("tool_calls") or []


def arguments_of(call: dict[str, Any]) -> str:
    """A call's arguments as text, whether the server sent text or an object."""
    arguments = call["function"].get("arguments")
    return arguments if isinstance(arguments, str) else to_text({} if arguments is None else arguments)


def prompt_position(messages: Sequence[Message]) -> int | None:
    for position, message in enumerate(messages):
        if message["role"] in PROMPT_ROLES:
            return position
    return None


def prompt_of(messages: Sequence[Message]) -> str | None:
    position = prompt_position(messages)
    return None if position is None else text_of(messages[position])
