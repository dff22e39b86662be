"""Turning Pydantic's complaints about a user's file into messages that name the place and the cure."""

import dataclasses
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ValidationError

from rehearing.errors import UserError


def validated[Model: BaseModel](model: type[Model], data: Any, source: str) -> Model:
    """The data as that model. Its mistakes raise one `UserError`, a line for each, naming `source`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines: dict[str, None] = {}
        # Values are never shown: a misplaced one may be a secret.
        for problem in error.errors(include_input=False):
            path = [str(part) for part in problem["loc"]]
            text = problem["msg"].removeprefix("Value error, ") + "."
            if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
                text = f"there is no such key. {suggestion(path[-1], _keys(model, path[:-1]))}"
            elif problem["type"] == "tuple_type":
                text = 'write a list, as in ["a", "b"].'
            place = ".".join(part for part in path if "[" not in part)
            lines[f"{source}: {place}: {text}" if place else f"{source}: {text}"] = None
        raise UserError("\n".join(list(lines)[:10])) from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or all of them."""
    known = sorted(choices)
    close = get_close_matches(word, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The choices are: {', '.join(known)}."


def _keys(model: Any, path: list[str]) -> list[str]:
    """The keys of the section at that path. Parts of the path that are the user's own names are passed over."""
    fields = _fields(model)
    for part in path:
        if part in fields and (inner := next(_sections(fields[part]), None)):
            fields = _fields(inner)
    return [name for name in fields if name not in ("path", "canned", "__pydantic_config__")]


def _fields(section: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(section):
        return get_type_hints(section)
    return {field.alias or name: field.annotation for name, field in section.model_fields.items()}


def _sections(annotation: Any) -> Iterator[Any]:
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "model_fields"):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)
