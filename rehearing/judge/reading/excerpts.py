"""Cutting long texts to what a question needs, so that it fits a small context and costs little time."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, zip_longest
from math import sqrt

from rehearing.conversation.markup import sentences

# Sizes are in bytes of UTF-8, which follow tokens far better than characters do.
_GIST = 400  # of a reply. In a longer one a small reader sees only whether it is the same on the whole
PART = 2400  # of one text in one question. With the examples, two fit Ollama's smallest context of 4,096 tokens
LONGEST_QUESTION = 3 * PART
_FEW_SENTENCES = 2
_MOST_CHANGED = 400  # sentences, of both texts
_DISTANCE_WEIGHT = 0.25  # against likeness, both from 0 to 1. A rewording mostly keeps the order
_LEAST_LIKENESS = 0.2
_PASSAGE = 300  # characters
_WORD = re.compile(r"\w+")
_MARKUP = re.compile(r"\*\*|\s")


def size(text: str) -> int:
    """The text's bytes."""
    return len(text.encode(errors="replace"))


def start_of(text: str, limit: int) -> str:
    """As much of its start as fits."""
    return text if size(text) <= limit else text.encode(errors="replace")[:limit].decode(errors="ignore") + "…"


def ends_of(text: str, limit: int) -> str:
    """The text, without its middle if it is too long: a request mostly stands first or last."""
    if size(text) <= limit:
        return text
    return start_of(text, limit // 2) + text.encode(errors="replace")[-limit // 2 :].decode(errors="ignore")


def gists(a: str, b: str) -> tuple[str, str]:
    """Both texts if they are short. Otherwise a stretch of each, from the sentence before the first that differs."""
    if max(size(a), size(b)) <= _GIST:
        return a, b
    ours, theirs = _passages(a), _passages(b)
    parting = next((at for at, (one, other) in enumerate(zip_longest(ours, theirs)) if one != other), 0)
    start = max(parting - 1, 0)
    return _stretch(ours[start:]), _stretch(theirs[start:])


def statements(a: str, b: str) -> list[tuple[str, str]] | None:
    """Each sentence that only one text has, beside the other's that it would contradict. None if they are too many.

    A small reader overlooks one reversed sentence among three that agree. Fewer than that are read by their gists.
    """
    ours, theirs = _passages(a), _passages(b)
    if max(len(ours), len(theirs)) <= _FEW_SENTENCES and gists(a, b) == (a, b):
        return []
    only_ours, only_theirs = _not_among(ours, theirs), _not_among(theirs, ours)
    if len(only_ours) + len(only_theirs) > _MOST_CHANGED:
        return None
    links = {*_likest(only_ours, ours, theirs), *((here, there) for there, here in _likest(only_theirs, theirs, ours))}
    return list(dict.fromkeys((ours[here], theirs[there]) for here, there in sorted(links)))


def has_every_word(text: str, of: str) -> bool:
    """Whether the text only adds to the other's words, or puts them in another order."""
    return set(_WORD.findall(of.casefold())) <= set(_WORD.findall(text.casefold()))


def have_little_in_common(a: str, b: str) -> bool:
    """Whether hardly any of their words are alike, as with two languages or two subjects."""
    return _likeness(_shingles(a), _shingles(b)) < _LEAST_LIKENESS


def bearing_on(source: str, about: str, limit: int) -> str:
    """The passages of the source that have most in common with `about`, in their order, up to that size."""
    if size(source) <= limit:
        return source
    passages, wanted = _passages(source), _shingles(about)
    ranked = sorted(range(len(passages)), key=lambda at: -len(wanted & _shingles(passages[at])))
    totals = accumulate(size(passages[at]) + 1 for at in ranked)
    return _joined(passages, {at for at, total in zip(ranked, totals, strict=True) if total <= limit})


def _passages(text: str) -> list[str]:
    """Its sentences, with one that never ends, such as a line of JSON, in pieces."""
    return [each[at : at + _PASSAGE] for each in sentences(text) for at in range(0, len(each), _PASSAGE)] or [text]


def _stretch(passages: Sequence[str]) -> str:
    """The first two, and as many more as fit."""
    fitting = sum(total <= _GIST for total in accumulate(size(passage) + 1 for passage in passages))
    return " ".join(passages[: max(fitting, 2)])


def _not_among(passages: Sequence[str], others: Sequence[str]) -> list[int]:
    """The places of those that the other text does not have, whatever the emphasis and spacing."""
    known = {_MARKUP.sub("", other) for other in others} | {""}
    return [at for at, passage in enumerate(passages) if _MARKUP.sub("", passage) not in known]


def _likest(places: Sequence[int], passages: Sequence[str], others: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Each of those places, with that of the other text's passage which is likest to its own."""
    rivals = [_shingles(other) for other in others] if places else []
    for at in places:
        own, position = _shingles(passages[at]), (at + 0.5) / len(passages)
        scores = [
            _likeness(own, rival) - _DISTANCE_WEIGHT * abs(position - (there + 0.5) / len(others))
            for there, rival in enumerate(rivals)
        ]
        yield at, scores.index(max(scores))


def _likeness(ours: set[str], theirs: set[str]) -> float:
    return len(ours & theirs) / sqrt(len(ours) * len(theirs) or 1)


def _joined(passages: Sequence[str], places: set[int]) -> str:
    return " ".join(passages[at] for at in sorted(places))


def _shingles(text: str) -> set[str]:
    """Runs of three characters, which need no knowledge of where a language's words end."""
    folded = text.casefold()
    return {folded[at : at + 3] for at in range(len(folded) - 2)}
