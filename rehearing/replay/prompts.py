"""Filling in a version's prompt file for one session."""

import re
from collections.abc import Mapping
from typing import Any

from evidence_schema.codec import to_text

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}|\$?\{([^\W\d]\w*)\}")


class Unfilled(Exception):
    """A placeholder has no value. The argument is its name."""


def has_placeholders(template: str, recorded: str) -> bool:
    return any(match[0] not in recorded for match in _PLACEHOLDER.finditer(template))


def values_in(recorded: str, template: str) -> dict[str, str] | None:
    """What a recorded prompt has in the template's placeholders, or None if it was not made from it."""
    recorded, template = (text.replace("\r\n", "\n").strip() for text in (recorded, template))
    slots = [match for match in _PLACEHOLDER.finditer(template) if match[0] not in recorded]
    if not slots:
        return {} if recorded == template else None
    head, tail = template[: slots[0].start()], template[slots[-1].end() :]
    position, end = len(head), len(recorded) - len(tail)
    if not recorded.startswith(head) or not recorded.endswith(tail) or end < position:
        return None
    values: dict[str, str] = {}
    for slot, following in zip(slots, [*slots[1:], None], strict=True):
        between = template[slot.end() : following.start()] if following else ""
        stop = recorded.find(between, position, end) if following else end
        if stop < 0:
            return None
        values.setdefault(slot[1] or slot[2], recorded[position:stop])
        position = stop + len(between)
    return values


def filled(template: str, recorded: str, metadata: Mapping[str, Any], baseline_template: str | None) -> str:
    own = values_in(recorded, template)
    if own is not None:
        return recorded
    inner = metadata.get("metadata")
    values = {
        **(values_in(recorded, baseline_template) or {} if baseline_template else {}),
        **(inner if isinstance(inner, dict) else {}),
        **metadata,
    }

    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if match[0] in recorded:
            return match[0]
        if name in values:
            return values[name] if isinstance(values[name], str) else to_text(values[name])
        if match[1] or match[0] in (baseline_template or ""):
            raise Unfilled(name)
        return match[0]  # single braces are often plain text, as in "reply with {answer}"

    return _PLACEHOLDER.sub(value, template)
