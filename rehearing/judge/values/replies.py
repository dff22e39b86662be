"""Replies that are data: finding their JSON, and holding it to the format that was asked for."""

import json
import re
from typing import Any

from evidence_schema.codec import unquoted
from rehearing.conversation.markup import spoken
from rehearing.judge.schemas import violation

_FENCED = re.compile(r"(```|~~~)[ \t]*+(?:json[c5]?)?(.*)\1", re.IGNORECASE | re.DOTALL)


def json_in(text: str) -> dict[str, Any] | list[Any] | None:
    """The JSON object or list that is the whole reply, bare or fenced."""
    reply = spoken(text)
    if fenced := _FENCED.fullmatch(reply):
        reply = fenced[2].strip()
    value = unquoted(reply)
    return value if isinstance(value, dict | list) else None


def response_schema(response_format: Any) -> dict[str, Any] | None:
    """The schema that a request's `response_format` asks for. None if it does not ask for JSON."""
    if not isinstance(response_format, dict) or response_format.get("type") not in ("json_object", "json_schema"):
        return None
    holder = response_format.get("json_schema")
    schema = (holder if isinstance(holder, dict) else response_format).get("schema")
    return schema if isinstance(schema, dict) else {"type": "object"}


def format_violation(text: str, response_format: Any) -> str | None:
    """How a reply breaks the `response_format` of its request, if it does."""
    schema = response_schema(response_format)
    if schema is None:
        return None
    value = json_in(text)
    if value is not None:
        return violation(schema, value)
    try:
        return violation(schema, json.loads(spoken(text)))  # a schema may ask for one text or number
    except ValueError, RecursionError:
        return "it is not JSON"
