"""JSON as the store keeps it: lossless, in the order given, and safe in any text column."""

import json
from hashlib import blake2b
from typing import Any

DEEPEST = 200  # levels of nesting that every recursive reader of evidence can take

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def to_bytes(value: Any) -> bytes:
    # `backslashreplace` writes a lone surrogate as \ud83d, which is also its JSON escape.
    return _compact(value).encode("utf-8", "backslashreplace")


def to_text(value: Any) -> str:
    return to_bytes(value).decode()


def json_object(text: str) -> dict[str, Any] | None:
    """The JSON object that the text spells, or None. Some servers send "" for a call with no arguments."""
    try:
        value = json.loads(text or "{}")
    except ValueError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def unquoted(value: Any) -> Any:
    """The object or list that a text spells as JSON, even if encoded more than once. Else the value as it is."""
    inner = value
    while isinstance(inner, str) and inner.lstrip()[:1] in ("{", "[", '"'):
        text = inner
        try:
            inner = json.loads(text)
        except ValueError, RecursionError:
            break
        if isinstance(inner, dict | list) and not too_deep(inner, text):
            return inner
    return value


def too_deep(value: Any, text: str) -> bool:
    """Whether the value, which that text spells, is nested over `DEEPEST` levels."""
    if text.count("{") + text.count("[") <= DEEPEST:
        return False
    level = [value]
    for _ in range(DEEPEST):
        inner = (each for outer in level for each in (outer.values() if type(outer) is dict else outer))
        if not (level := [each for each in inner if type(each) is dict or type(each) is list]):
            return False
    return True


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def hash_of(value: Any) -> str:
    return digest(to_bytes(value))


def sorted_hash(value: Any) -> str:
    """A hash to which the order of an object's keys makes no difference."""
    return digest(json.dumps(value, sort_keys=True, default=str).encode())


def storable(text: str) -> str:
    """The text with what Postgres refuses (NUL, lone surrogates) spelt as escapes."""
    text = text.replace("\0", "\\u0000")
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
