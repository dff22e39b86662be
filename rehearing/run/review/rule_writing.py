"""Turning a cause into a rule in the config, whose comments and layout stay as they are."""

import json
import re
from collections.abc import Iterator
from typing import Any

import tomlkit

from rehearing.config.settings import Config, parse_config
from rehearing.errors import UserError
from rehearing.files import read_text, write_text
from rehearing.judge.codes import Code, Trait
from rehearing.judge.findings import Finding
from rehearing.run.review.queue import Case, Item

ARGUMENT_RULES = "ignore, exact, text, unordered, or a tolerance such as 0.01"


def is_about_argument(item: Item) -> bool:
    return bool(item.cause.argument) and Trait.ARGUMENT_RULE in _difference(item.cases[0]).code.traits


def write_rule(config: Config, item: Item, rule: str | None) -> str:
    """An argument gets the rule named. For anything else, what the baseline did becomes a hard expectation."""
    document = tomlkit.parse(read_text(config.path))
    written = []
    for path, value in _argument_rule(item, rule) if is_about_argument(item) else _expectations(item):
        table: Any = document
        for key in path[:-1]:
            table = table.setdefault(
                key, tomlkit.inline_table() if _is_inline(table) else tomlkit.table(key != path[-2])
            )
        if isinstance(value, list):
            value = list(dict.fromkeys([*table.get(path[-1], ()), *value]))
        table[path[-1]] = value
        written.append(f"{'.'.join(path)} = {json.dumps(value, ensure_ascii=False)}")
    text = tomlkit.dumps(document)
    parse_config(text, config.path)
    write_text(config.path, text)
    return f"Wrote to {config.path.name}: {'; '.join(dict.fromkeys(written))}."


def _is_inline(table: Any) -> bool:
    return isinstance(table, tomlkit.items.InlineTable)


def _difference(case: Case) -> Finding:
    return next((found for found in case.findings if found.code not in (Code.DRIFT, Code.WAVERING)), case.findings[0])


def _argument_rule(item: Item, rule: str | None) -> Iterator[tuple[tuple[str, ...], Any]]:
    value: Any = rule
    if rule and re.fullmatch(r"\d*\.?\d+", rule):
        value = tomlkit.inline_table()
        value["tolerance"] = float(rule)
    elif rule not in ("ignore", "exact", "text", "unordered"):
        raise UserError(f"Say which rule {item.cause.argument} should have, with --rule: {ARGUMENT_RULES}.")
    yield ("tools", "arguments", str(item.cause.tool), str(item.cause.argument)), value


def _expectations(item: Item) -> Iterator[tuple[tuple[str, ...], Any]]:
    for case in item.cases:
        found, scene = _difference(case), case.result.scene
        if scene is None:
            raise UserError(
                f"An expectation belongs to a scene, and {case.result.session_id} has none. "
                f"`rehearing scenes {case.result.session_id} --write FILE` makes a scene of it."
            )
        if found.tool and Trait.MUST_CALL in found.code.traits:
            yield ("scenes", scene, "hard", "must_call"), [found.tool]
        elif found.tool and Trait.MUST_NOT_CALL in found.code.traits:
            yield ("scenes", scene, "hard", "must_not_call"), [found.tool]
        elif found.baseline and Trait.REPLY_CONTAINS in found.code.traits:
            yield ("scenes", scene, "hard", "reply_contains"), found.baseline.split(", ")
        else:
            raise UserError(f"No rule follows from `{found.code}`. Accept it, or call it a regression.")
