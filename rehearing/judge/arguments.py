"""Comparing the arguments of two calls in grades: keys, then types, then values."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from rapidfuzz import fuzz

from evidence_schema.codec import to_text
from rehearing.judge.facts import facts_in
from rehearing.judge.rules import ArgumentRule, Tolerance
from rehearing.judge.steps import Call
from rehearing.judge.toolbox import Toolbox

# Only `key` and `value` make it another call. `type` is 4 against "4"; `wording` is free text,
# or the case or order of a write's values.
Grade = Literal["key", "value", "type", "wording"]

_FREE_TEXT_NAME = re.compile(
    r"(?:^|_)(?:notes?|reason|summary|comments?|description|message|text|body|thoughts?|explanation|remarks?"
    r"|subject|title|feedback|details|rationale|justification|memo|question|answer|content)$"
)
_EXACT_NAME = re.compile(r"address|street|name|path|sql|command|cmd|code|url|location|expression|password")
_CODE = re.compile(r"[={}<>|\\`]|\((?<=\w\()")
_SQL = re.compile(r"(?:select|insert|update|delete|drop)\s.*\b(?:from|into|set|table)\b", re.IGNORECASE)
_HAN = re.compile("[\u3400-\u9fff]")
_PLACE_SUFFIX = re.compile(r"(?<=[\u3400-\u9fff]{2})[市省]$")
_WORDS = re.compile(r"\w+").findall
_FIGURES = re.compile(r"(?<![a-z])[a-z]*\d[a-z0-9]*")
_SIMILAR_TEXT = 60


class _Absent:
    def __repr__(self) -> str:
        return "(absent)"


ABSENT = _Absent()


class Difference(NamedTuple):
    path: str
    grade: Grade
    baseline: Any
    target: Any


def differences(expected: Call, call: Call, toolbox: Toolbox) -> list[Difference]:
    """How two calls of one tool differ, once defaults and the user's rules are applied."""
    if expected.raw == call.raw:
        return []
    if expected.arguments is None or call.arguments is None:
        return [Difference("arguments", "value", expected.raw, call.raw)]
    comparer = _Comparer(toolbox.argument_rules(call.name), call.writes)
    return list(comparer.compare(expected.arguments, call.arguments, "", toolbox.schema(call.name), None))


def are_slight(found: list[Difference]) -> bool:
    return all(difference.grade in ("type", "wording") for difference in found)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif value is not ABSENT:
        yield path, value


def rule_name(path: str) -> str:
    """`items[0].sku` is ruled, and grouped, as `items.sku`."""
    return re.sub(r"\[\d+\]", "", path) if "[" in path else path


@lru_cache(maxsize=4096)
def last_name(path: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", rule_name(path).rpartition(".")[2]).lower()


def is_free_text(path: str, value: str) -> bool:
    words, han = len(value.split(maxsplit=7)), 0 if value.isascii() else len(_HAN.findall(value))
    if words < 2 and han < 2:
        return False
    name = last_name(path)
    is_prose = words >= 7 or han >= 15 or bool(_FREE_TEXT_NAME.search(name))
    return is_prose and not _EXACT_NAME.search(name) and not (_CODE.search(value[:2000]) or _SQL.match(value[:2000]))


class _Comparer(NamedTuple):
    rules: Mapping[str, ArgumentRule]
    writes: bool

    def compare(self, a: Any, b: Any, path: str, schema: Any, rule: ArgumentRule | None) -> Iterator[Difference]:
        if type(a) is str and a == b:
            return
        schema = schema if isinstance(schema, dict) else {}
        if self.rules and path:
            name = rule_name(path)
            matching = (given for pattern, given in self.rules.items() if fnmatchcase(name, pattern))
            rule = self.rules.get(name) or next(matching, rule)
        if rule == "ignore":
            return
        if a is ABSENT or b is ABSENT:
            default = schema.get("default")
            given = b if a is ABSENT else a
            if given != default or isinstance(given, bool) != isinstance(default, bool):
                is_remark = isinstance(given, str) and (rule == "text" or (not rule and is_free_text(path, given)))
                yield Difference(path, "wording" if is_remark else "key", a, b)
        elif isinstance(a, dict) and isinstance(b, dict):
            properties = schema.get("properties")
            for key in a | b:
                inner = properties.get(key) if isinstance(properties, dict) else None
                place = f"{path}.{key}" if path else key
                yield from self.compare(a.get(key, ABSENT), b.get(key, ABSENT), place, inner, rule)
        elif isinstance(a, list) and isinstance(b, list):
            yield from self._lists(a, b, path, schema, rule)
        elif grade := self._scalars(a, b, path, "exact" if "enum" in schema else rule):
            yield Difference(path, grade, a, b)

    def _lists(
        self, a: list[Any], b: list[Any], path: str, schema: dict[str, Any], rule: ArgumentRule | None
    ) -> list[Difference]:
        def in_order(a: list[Any], b: list[Any]) -> list[Difference]:
            return [
                difference
                for index, (x, y) in enumerate(zip(a, b, strict=True))
                for difference in self.compare(x, y, f"{path}[{index}]", schema.get("items"), rule)
            ]

        if len(a) != len(b):
            return [Difference(path, "value", a, b)]
        found = in_order(a, b)
        if are_slight(found) or rule == "exact":
            return found
        unordered = in_order(sorted(a, key=_sort_key), sorted(b, key=_sort_key))
        if rule == "unordered":
            return unordered
        # Numbers in another order are other coordinates or another range, not the same items.
        reordered = not unordered and not any(isinstance(item, int | float) for item in a)
        return [Difference(path, "wording", a, b)] if reordered else found

    def _scalars(self, a: Any, b: Any, path: str, rule: ArgumentRule | None) -> Grade | None:
        if isinstance(a, bool) == isinstance(b, bool) and (a == b or (a != a and b != b)):  # NaN is not NaN
            return None
        if rule == "exact":
            return "value"
        if isinstance(a, str) and isinstance(b, str):
            return self._texts(a, b, path, rule)
        if isinstance(rule, Tolerance) and type(a) in (int, float) and type(b) in (int, float):
            return None if abs(a - b) <= rule.tolerance * (1 + 1e-9) else "value"
        text, other = (a, b) if isinstance(a, str) else (b, a)
        if not isinstance(text, str):
            return "value"
        spellings = {to_text(other)}
        if type(other) in (int, float) and abs(other) < 1e15:
            spellings.update(f"{other:.{n}f}" for n in range(3) if round(other, n) == other)
        return "type" if text.lower() in spellings or text in spellings else "value"

    def _texts(self, a: str, b: str, path: str, rule: ArgumentRule | None) -> Grade | None:
        if rule == "text" or is_free_text(path, a) or is_free_text(path, b):
            return _free_texts(a, b, rule == "text")
        if _PLACE_SUFFIX.sub("", a) == _PLACE_SUFFIX.sub("", b):
            return None
        is_id = re.search(r"\d", a) or re.search("(?:^|_)(?:id|key|token|path|password)s?$", last_name(path))
        if not is_id and a.casefold().split() == b.casefold().split():
            return "wording" if self.writes else None
        return "value"


def _free_texts(a: str, b: str, is_lenient: bool) -> Grade | None:
    # The same sentence with another figure in it says something else.
    if _WORDS(_FIGURES.sub("", a.casefold())) == _WORDS(_FIGURES.sub("", b.casefold())):
        if _hard_facts(a) == _hard_facts(b):
            return None
        return "wording" if is_lenient else "value"
    if not is_lenient or _hard_facts(a) != _hard_facts(b):
        return "wording"
    words_a, words_b = (" ".join(_WORDS(text[:2000].casefold())) for text in (a, b))
    return (
        None
        if max(fuzz.token_set_ratio(words_a, words_b), fuzz.ratio(words_a, words_b)) >= _SIMILAR_TEXT
        else "wording"
    )


def _hard_facts(text: str) -> set[str]:
    return {key for key, fact in facts_in(text).items() if not fact.soft}


def _sort_key(value: Any) -> str:
    return to_text(sorted((path, to_text(leaf)) for path, leaf in leaves(value)))
