"""Two prompts side by side, sentence by sentence, and the prompts that lie between them."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise

from rapidfuzz.distance import Indel

from rehearing.replay.prompts import values_in
from rehearing.run.explain.blame import Edit

LAYOUT = Edit("prompt", "layout")
_BULLET = r"(?:[-*+•>][ \t]+|\d{1,3}[.)][ \t]+|\d{1,3}[、）][ \t]*|\d{1,3}\.(?=[^\x00-\x7f]))?"
_OPENING = re.compile(rf"\s*{_BULLET}")
# What stands between two sentences. A bullet belongs to it, so that a renumbered list has the same sentences.
_GAP = re.compile(
    rf"(?<![^\S\n])[^\S\n]*\n\s*{_BULLET}"
    r"""|(?:(?<=[.!?؟।])|(?<=[.!?][*"'”’)\]])|(?<=[.!?]\*\*))[^\S\n]+"""
    r"|(?:(?<=[。！？])|(?<=[。！？][”’」』）]))(?![。！？”’」』）*])[^\S\n]*"
)
_ABBREVIATION = re.compile(r"(?:\b(?:[A-Za-z]\.[A-Za-z]|[DM]rs?|Ms|[Nn]r|vs|approx|incl)|^#+ \d+)\.$")
_GOES_ON = re.compile(r"[a-z][\w']*+(?!:)")
_SHORTEST_WRAPPED = 40  # characters in a line that an editor has broken
_WORD = re.compile(r"[⺀-鿿]|[^\W⺀-鿿]+")
_REWORDED = 0.6  # the share of words that two sentences have in common, in order


@dataclass(frozen=True, slots=True)
class _Text:
    """A prompt as its sentences, each after its gap. The last gap ends the text."""

    sentences: list[str]
    gaps: list[str]

    @classmethod
    def of(cls, text: str) -> _Text:
        end = len(text.rstrip())
        opening = _OPENING.match(text, 0, end)
        start = opening.end() if opening else 0
        sentences, gaps = [], [text[:start]]
        for gap in _GAP.finditer(text, start, end):
            if start < gap.start() and gap.end() < end and _ends_sentence(text[start : gap.start()], gap):
                sentences.append(text[start : gap.start()])
                gaps.append(gap[0])
                start = gap.end()
        return cls([*sentences, text[start:end]], [*gaps, text[end:]]) if start < end else cls([], [text])

    def gap(self, before: int, after: int) -> str:
        """What parts those two sentences once those between them are gone. -1 is the text's start."""
        gaps = self.gaps[before + 1 : after + 1]
        breaks = [gap for gap in gaps if "\n" in gap]
        if before < 0:
            return breaks[-1].rpartition("\n")[2] if breaks and after else gaps[0]
        if not breaks:
            return gaps[-1]
        widest = max(breaks, key=lambda gap: gap.count("\n"))
        return widest.rpartition("\n")[0] + "\n" + breaks[-1].rpartition("\n")[2]


def _ends_sentence(sentence: str, gap: re.Match[str]) -> bool:
    if "\n" not in gap[0]:
        return not _ABBREVIATION.search(sentence, max(len(sentence) - 12, 0))
    if gap[0].count("\n") > 1 or gap[0].strip():
        return True
    is_full_line = gap.start() - gap.string.rfind("\n", 0, gap.start()) > _SHORTEST_WRAPPED
    is_wrapped = is_full_line and (sentence[-1].isalnum() or sentence[-1] == ",")
    return not (sentence[-1] in "，、" or (is_wrapped and _GOES_ON.match(gap.string, gap.end())))


@dataclass(frozen=True, slots=True)
class _Row:
    """A sentence's place in the old prompt, the new one or both, with the edit that it takes from one to the other."""

    old: int | None
    new: int | None
    edit: Edit | None


class PromptDiff:
    """The edits between two prompts as they are sent. Each is named as its prompt file words it, placeholders too."""

    def __init__(self, old: str, new: str, old_file: str | None = None, new_file: str | None = None) -> None:
        self._old, self._new = _Text.of(old), _Text.of(new)
        self._rows = list(_rows(self._old.sentences, self._new.sentences, old_file, new_file))
        self.edits = list(dict.fromkeys(row.edit for row in self._rows if row.edit))
        if self.mixed(set(self.edits)).strip() != new.strip():
            self.edits.append(LAYOUT)

    def mixed(self, edits: Collection[Edit]) -> str:
        """The old prompt with those edits. Each sentence keeps the line and the bullet that it has in its own text."""
        prefers_new = LAYOUT in edits
        kept: list[tuple[_Row, str]] = []
        for row in self._rows:
            is_new = row.edit in edits if row.edit else prefers_new
            text, place = (self._new, row.new) if is_new else (self._old, row.old)
            if place is not None:
                kept.append((row, text.sentences[place]))
        rows = [_Row(-1, -1, None), *(row for row, _ in kept)]
        gaps = (self._gap(before, after, prefers_new) for before, after in pairwise(rows))
        ending = (self._new if prefers_new else self._old).gaps[-1]
        return "".join(gap + sentence for gap, (_, sentence) in zip(gaps, kept, strict=True)) + ending

    def _gap(self, before: _Row, after: _Row, prefers_new: bool) -> str:
        sides = [(self._old, before.old, after.old), (self._new, before.new, after.new)]
        if prefers_new:
            sides.reverse()
        shared = [(text, a, b) for text, a, b in sides if a is not None and b is not None]
        if shared:
            text, first, second = min(shared, key=lambda side: side[2] - side[1] > 1)  # neighbours, if they are
            return text.gap(first, second)
        text, place = next((text, b) for text, _, b in sides if b is not None)
        return text.gaps[place] if place else "\n" + text.gaps[0]


@lru_cache(maxsize=64)
def prompt_diff(old: str, new: str, old_file: str | None, new_file: str | None) -> PromptDiff:
    """The diff, made once for the many draws that need it."""
    return PromptDiff(old, new, old_file, new_file)


def _rows(old: Sequence[str], new: Sequence[str], old_file: str | None, new_file: str | None) -> Iterator[_Row]:
    was, now = ([" ".join(sentence.split()) for sentence in side] for side in (old, new))
    opcodes = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
    changed = [(range(a, b), range(c, d)) for tag, a, b, c, d in opcodes if tag != "equal"]
    old_names, new_names = _Names(old_file), _Names(new_file)
    gone = {was[i] for places, _ in changed for i in places}
    moved = {now[j]: new_names[new[j]] for _, places in changed for j in places if now[j] in gone}

    def edit(i: int | None, j: int | None) -> Edit:
        before, after = "" if i is None else was[i], "" if j is None else now[j]
        if name := moved.get(before or after):
            return Edit("prompt", "moved", name)
        old_name, new_name = "" if i is None else old_names[old[i]], "" if j is None else new_names[new[j]]
        if before and after:
            return Edit("prompt", "changed", new_name, old_name)
        return Edit("prompt", "removed", old_name) if before else Edit("prompt", "added", new_name)

    for tag, a, b, c, d in opcodes:
        if tag == "equal":
            yield from (_Row(i, j, None) for i, j in zip(range(a, b), range(c, d), strict=True))
        else:
            olds = {i: [] if was[i] in moved else _WORD.findall(was[i].lower()) for i in range(a, b)}
            news = {j: [] if now[j] in moved else _WORD.findall(now[j].lower()) for j in range(c, d)}
            yield from (_Row(i, j, edit(i, j)) for i, j in _paired(olds, news))


def _paired(old: dict[int, list[str]], new: dict[int, list[str]]) -> Iterator[tuple[int | None, int | None]]:
    """The places of a changed stretch in their order, with each reworded sentence beside what it was."""
    scored = ((Indel.normalized_similarity(a, b), i, j) for i, a in old.items() if a for j, b in new.items() if b)
    pairs: list[tuple[int, int]] = []
    for _, i, j in sorted((each for each in scored if each[0] >= _REWORDED), key=lambda each: -each[0]):
        if all((i - k) * (j - m) > 0 for k, m in pairs):  # it shares no sentence with another pair, and crosses none
            pairs.append((i, j))
    partners, waiting = dict(pairs), deque(new)
    for i in old:
        while i in partners and (j := waiting.popleft()) != partners[i]:
            yield None, j
        yield i, partners.get(i)
    yield from ((None, j) for j in waiting)


class _Names:
    """Finds the sentence of a prompt file that a sent one was filled in from, which is the same in every session."""

    def __init__(self, file: str | None) -> None:
        self._own = set(_Text.of(file or "").sentences)
        self._templates = sorted((each for each in self._own if "{" in each), key=lambda each: (-len(each), each))

    def __getitem__(self, sentence: str) -> str:
        if sentence in self._own:
            return sentence
        return next((each for each in self._templates if values_in(sentence, each) is not None), sentence)
