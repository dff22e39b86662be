"""Messages that a logger wrote as text for people, and not as JSON."""

import ast
import re

from evidence_schema.messages import RawMessage
from rehearing.protocols.chat_form import Json

_ROLE_LINE = re.compile(r"^(system|developer|user|assistant|tool): ", re.MULTILINE)
_STRING_OR_FIELD = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?<!,) (\w+)=""")


def messages_in(text: str) -> list[RawMessage]:
    """The `role: content` lines into which OpenLIT joins a request. Any other text is one message of the user."""
    before, *pieces = _ROLE_LINE.split(text)
    if before:
        return [{"role": "user", "content": text}]
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return [{"role": speaker, "content": said.removesuffix("\n")} for speaker, said in pairs]


def fields_of(text: str) -> Json:
    """The members of a message as Pydantic prints it: `role='user' content='Hello'`. Empty if it cannot be read."""
    text = " " + text
    marks = [mark for mark in _STRING_OR_FIELD.finditer(text) if mark[1]]
    fields = {}
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
        if mark[1] in ("role", "content", "tool_call_id", "tool_calls"):
            try:
                fields[mark[1]] = ast.literal_eval(text[mark.end() : end])
            except ValueError, SyntaxError, TypeError:
                return {}
    return fields
