"""The figures in a reply or a tool's result, each with its unit and the words that say what it is."""

import json
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rehearing.judge.language.facts import Mention, mentions_in
from rehearing.judge.language.units import KEY_WORD, Unit, unit_in_key, units_around, units_named

_MAGNITUDES = {
    1e3: "k thousand tausend тыс 千",
    1e4: "万 萬 만",
    1e6: "m mn million millions millionen mio millones milhões milioni млн 百万",
    1e8: "亿 億",
    1e9: "b bn billion milliarden mrd milliards млрд",
    1e12: "trillion 万亿",
}
_MAGNITUDE_OF = {word: size for size, words in _MAGNITUDES.items() for word in words.split()}
_MAGNITUDE = re.compile(rf"\s?({'|'.join(sorted(_MAGNITUDE_OF, key=len, reverse=True))})(?![a-zà-ÿа-я克米])")
_NEXT_WORD = re.compile(r"[*\s]{0,3}([\u3400-\u9fff]|[^\W\d_]{4,})")
_LABEL = re.compile(r"([^\W\d]{3,})[\"'*]{0,2}\s?[:：=][\s\"'*$€£¥]{0,4}$")
_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_NO_FIGURE = re.compile(r"\D*|[A-Za-z][A-Za-z0-9_]*|\d+[-:][\d:TZ.+-]*")  # words, an id, or a date or time
_UNIT_FIELDS = ("currency", "currency_code", "unit", "units")
_LONGEST_NUMBER = 18  # digits


@dataclass(frozen=True, slots=True)
class Figure:
    """A quantity. `readings` has its value first, and then what else it may mean, as `1.234` or `5m` may."""

    readings: tuple[float, ...]
    step: float  # the worth of its last written digit, in the first reading
    number: str
    unit: str = ""
    units: frozenset[Unit] = frozenset()
    labels: frozenset[str] = frozenset()  # the words of its key, or the word that names it
    mention: Mention | None = None  # None: a field of JSON

    @property
    def value(self) -> float:
        return self.readings[0]

    @property
    def dimensions(self) -> set[str]:
        return {unit.dimension for unit in self.units}

    def __str__(self) -> str:
        return f"{self.number} {self.unit}".strip()


@dataclass(frozen=True, slots=True)
class Result:
    """The figures of a tool's result, and the lengths of its lists."""

    figures: tuple[Figure, ...]
    counts: frozenset[int]


def figures_in(text: str) -> list[Figure]:
    """The figures of a text in words, with those that are spelt out."""
    numbers = (m for m in mentions_in(text) if m.kind == "number" and len(m.value) <= _LONGEST_NUMBER)
    return [_written_figure(mention) for mention in numbers]


def read_result(text: str) -> Result:
    """A result in JSON has units in its keys too."""
    counts = {text.count("\n") + 1, text.count("), (") + 1}
    try:
        figures = tuple(_fields(json.loads(text), "", "", counts))
    except ValueError, RecursionError, OverflowError:
        figures = tuple(figures_in(text))
        counts |= {text.count(",") + 1, len(text.split())}
    return Result(figures, frozenset(counts))


def _written_figure(mention: Mention) -> Figure:
    value, after = abs(float(mention.value)), mention.after
    number = mention.text.rstrip(string.ascii_letters) or mention.text
    last_digits = re.search(r"[.,](\d+)$", number)
    has_fraction = last_digits and (len(last_digits[1]) != 3 or not value.is_integer())
    step = 10.0 ** -len(last_digits[1]) if last_digits and has_fraction else 1.0
    readings = [value]
    if _AMBIGUOUS.fullmatch(number):
        readings.append(value / 1000 if value >= 1000 else value * 1000)
    if magnitude := _MAGNITUDE.match(after.lower()):
        size = _MAGNITUDE_OF[magnitude[1]]
        readings, step, after = [value * size, *readings], step * size, after[magnitude.end() :]
    unit, units = units_around(mention.before, after)
    label, following = _LABEL.search(mention.before[-30:]), _NEXT_WORD.match(after)
    words = _key_words(label[1]) if label else []
    if not units and (unit := unit_in_key(words)):
        units = units_named(unit)
    labels = frozenset([*words, following[1].lower()] if following and not units else words)
    return Figure(tuple(readings), step, number, unit, units, labels, mention)


def _fields(value: Any, key: str, stated_unit: str, counts: set[int]) -> Iterator[Figure]:
    if isinstance(value, dict):
        counts.add(len(value))
        named = (value[field] for field in _UNIT_FIELDS if isinstance(value.get(field), str))
        stated_unit = next(named, stated_unit)
        for name, item in value.items():
            yield from _fields(item, name, stated_unit, counts)
    elif isinstance(value, list):
        counts.add(len(value))
        for item in value:
            yield from _fields(item, key, stated_unit, counts)
    elif isinstance(value, str) and not re.fullmatch(r"-?\d{1,15}(?:\.\d+)?", value):
        if not _NO_FIGURE.fullmatch(value):
            yield from figures_in(f"{key}: {value}" if key.isidentifier() else value)
    elif value is not None and not isinstance(value, bool):
        words = _key_words(key)
        unit = unit_in_key(words) or (stated_unit if units_named(stated_unit) else "")
        yield Figure((abs(float(value)),), 0, str(value), unit, units_named(unit), frozenset(words))


@lru_cache(maxsize=1024)
def _key_words(key: str) -> list[str]:
    return [word.lower() for word in KEY_WORD.findall(key)]
