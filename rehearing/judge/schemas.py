"""Reading a JSON Schema: what it says of one place in a value, and whether a value breaks it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from evidence_schema.codec import to_text

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

Json = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Schema:
    """The parts of a schema that apply at one place, once `$ref`, `allOf`, `anyOf` and `oneOf` are followed."""

    root: Json
    parts: tuple[Json, ...]

    @classmethod
    def of(cls, root: Json) -> Schema:
        """The schema of a whole value."""
        return cls(root, _expanded([root], root))

    def member(self, key: str) -> Schema:
        """The schema of one key of the object here."""
        if not self.parts:
            return self
        tables = (part.get("properties") for part in self.parts)
        return Schema(self.root, _expanded([table.get(key) for table in tables if isinstance(table, dict)], self.root))

    def item(self) -> Schema:
        """The schema of each item of the list here."""
        return Schema(self.root, _expanded([part.get("items") for part in self.parts], self.root))

    @property
    def default(self) -> Any:
        """The value that holds when none is given. None if there is none, or if the parts disagree."""
        defaults = [part["default"] for part in self.parts if "default" in part]
        return defaults[0] if defaults and all(default == defaults[0] for default in defaults) else None

    @property
    def is_enum(self) -> bool:
        """Whether the value is one of a fixed few."""
        return any("enum" in part or "const" in part for part in self.parts)


def _expanded(waiting: list[Any], root: Json) -> tuple[Json, ...]:
    parts: dict[int, Json] = {}
    while waiting:
        part = waiting.pop()
        if not part or not isinstance(part, dict) or id(part) in parts:
            continue
        parts[id(part)] = part
        if isinstance(reference := part.get("$ref"), str):
            waiting.append(_referred(reference, root))
        for keyword in ("allOf", "anyOf", "oneOf"):
            if isinstance(branches := part.get(keyword), list):
                waiting.extend(branches)
    return tuple(parts.values())


def _referred(reference: str, root: Json) -> Any:
    """What a reference into the same schema points at. No other is followed."""
    start, *keys = unquote(reference).split("/")
    found: Any = root if start == "#" else None
    for key in keys:
        found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def violation(schema: Json, value: Any) -> str | None:
    """The first way in which a value breaks a schema. A schema that is itself broken cannot be broken."""
    from referencing.exceptions import Unresolvable

    try:
        validator = _validator(to_text(schema))
        error = next(validator.iter_errors(value), None) if validator else None
    except Unresolvable, RecursionError:
        return None
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place}: {error.message}" if place else error.message


@lru_cache(maxsize=1024)
def _validator(text: str) -> Validator | None:
    import jsonschema  # slow to import, and most comparisons have no schema
    from referencing import Registry

    schema = json.loads(text)
    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError:
        return None
    # With its default registry, jsonschema would fetch a remote `$ref`.
    return kind(schema, registry=Registry())
