"""The records of a file of JSON or JSON Lines, one at a time, however large it is. A broken one costs only itself."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

from evidence_schema.codec import DEEPEST, too_deep
from rehearing.ingest.importers.json_events import NOT_UTF8, Event, EventReader, Unreadable

LONGEST_RECORD = 128 * 2**20
_CHUNK = 2**20  # a longer line is read in pieces, and a longer document of records is given in parts
_EXCERPT = 1000
_PADDING = " \t\r\n,\ufeff\x1e\x1a\0"  # a BOM may be anywhere once files are joined
_TOO_DEEP = f"it is nested over {DEEPEST} levels deep; flatten it"
TOO_LARGE = "it holds more values than fit in memory; split it"


@dataclass(frozen=True, slots=True)
class Broken:
    """What stands in place of a record that could not be read."""

    cause: str
    excerpt: str = ""  # the start and the end of its first line


class Part(list[Any]):
    """Some elements of a list that is too long to hold. `start` is the index of the first."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self.start = start


class Shapes(NamedTuple):
    """What the reader must know of the formats, to tell where a file may be cut."""

    is_message: Callable[[Any], bool]  # an array that starts with one is a single record
    is_collection: Callable[[Any], bool]  # a document that only gathers records
    collection_keys: frozenset[str]  # the keys of the lists in which such a document holds them


class _Piece(NamedTuple):
    """A line, or part of a long one."""

    text: str
    line: int
    starts_line: bool
    ends_line: bool

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip(" \t"))


class _Lines:
    """A file's lines. Those that a broken record swallowed can be put back."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._put_back: deque[_Piece] = deque()
        self._last = _Piece("", 0, True, True)

    def read(self, size: int) -> _Piece | None:
        if self._put_back:
            return self._put_back.popleft()
        text, is_new = self._file.readline(size), self._last.ends_line
        if is_new and not text:
            return None
        self._last = _Piece(text, self._last.line + is_new, is_new, len(text) < size or text.endswith("\n"))
        return self._last

    def put_back(self, pieces: list[_Piece]) -> None:
        self._put_back.extendleft(reversed(pieces))

    def skip(self, first: _Piece, with_indented: bool) -> int:
        """Pass the rest of that line, and perhaps the lines that continue it. Gives the last line passed."""
        last = first.line
        while piece := self.read(_CHUNK):
            opening = piece.text.lstrip(" \t")[:1]
            closes = opening in '"}' or (opening == "]" and piece.indent == first.indent)
            if piece.starts_line and not (with_indented and (piece.indent > first.indent or closes)):
                self.put_back([piece])
                break
            last = piece.line
        return last


def records_in(file: TextIO, name: str, shapes: Shapes) -> Iterator[tuple[str, Any]]:
    """Each record with its place. A top-level array gives its elements."""
    lines, is_one_a_line = _Lines(file), False
    while piece := lines.read(_CHUNK):
        if not (text := piece.text.strip(_PADDING)):
            continue
        value = _line_value(text) if piece.ends_line else None
        if value is None:
            lines.put_back([piece])
            yield from _Document(lines, name, shapes, is_one_a_line).records()
        elif isinstance(value, list) and not (value and shapes.is_message(value[0])):
            yield from ((f"{name}:{piece.line}[{index}]", _element(each)) for index, each in enumerate(value))
        else:
            yield f"{name}:{piece.line}", value
        is_one_a_line = is_one_a_line or value is not None


def _line_value(text: str) -> Any:
    """The object or list on a sound line of JSON Lines, or None."""
    try:
        value = json.loads(text)
    except ValueError, RecursionError, MemoryError:
        return None
    is_utf8 = text.isascii() or not NOT_UTF8.search(text)
    return value if isinstance(value, dict | list) and is_utf8 and not too_deep(value, text) else None


def _element(value: Any) -> Any:
    return value if isinstance(value, dict | list) else Broken("it is not a JSON object")


class _Document:
    """JSON that is spread over lines, too long to read at once, or broken, built from a parser's events."""

    def __init__(self, lines: _Lines, name: str, shapes: Shapes, is_one_a_line: bool) -> None:
        self._lines, self._name, self._shapes, self._is_one_a_line = lines, name, shapes, is_one_a_line
        self._array_start = _Piece("", 0, True, True)  # kept in case the array turns out to be one conversation
        self._index: int | None = None  # of the next element, while in a top-level array of records
        self._restart()

    def _restart(self) -> None:
        self._reader = EventReader(in_array=self._index is not None)
        self._open: list[Any] = []  # the record that is being built, then each open container inside it
        self._keys: list[str | None] = []  # the key under which each of those stands
        self._key = ""
        self._pieces: list[_Piece] = []  # from where the record, or its present part, began
        self._size = self._next_cut = 0
        self._first = _Piece("", 0, True, True)
        self._has_own_line = True
        self._fault: str | None = None  # why the record will be refused when it ends

    def records(self) -> Iterator[tuple[str, Any]]:
        is_fresh, line = True, 0
        # Pieces grow within a long text, since the parser reads it from its start for each.
        while piece := self._lines.read(max(_CHUNK, min(self._reader.waiting, LONGEST_RECORD - self._size))):
            line, text = piece.line, piece.text.lstrip(_PADDING) if is_fresh else piece.text
            try:
                yield from self._take(piece, text)
                is_fresh = is_fresh and not text
            except Unreadable as error:
                yield from self._recover(piece, str(error), is_fresh)
                is_fresh = True
            if piece.ends_line and not self._open and self._index is None:
                return
        if self._open:
            is_last = self._pieces[-1].line == self._first.line
            yield from self._recover(self._pieces[-1], "it is not valid JSON: it stops short", is_fresh=True)
            if not is_last and self._index is not None:
                yield from self.records()
        elif self._index is not None:
            yield f"{self._name}:{line}", Broken("the file ends before its array does; it may be cut short")

    def _take(self, piece: _Piece, text: str) -> Iterator[tuple[str, Any]]:
        if not self._open:
            self._first, self._has_own_line, self._pieces, self._size = piece, piece.starts_line, [], 0
        self._pieces.append(piece)
        if self._size > LONGEST_RECORD:
            raise Unreadable(f"it is longer than {LONGEST_RECORD >> 20} MiB; split it")
        self._size += len(text)
        events = self._reader.feed(text, piece.ends_line)
        try:
            for event in events:
                if found := self._add(event, piece):
                    yield found
        except MemoryError:
            for container in self._open:  # reporting it takes memory too
                container.clear()
            raise Unreadable(TOO_LARGE) from None

    def _add(self, event: Event, piece: _Piece) -> tuple[str, Any] | None:
        """Build on. Gives a record, or a part of one, that the event completes."""
        kind, value = event
        if kind == "map_key":
            self._key = value
        elif kind in ("end_map", "end_array"):
            return self._close(piece)
        elif kind == "fault":
            self._fault = value
        else:
            return self._start({} if kind == "start_map" else [] if kind == "start_array" else value, piece)
        return None

    def _start(self, value: Any, piece: _Piece) -> tuple[str, Any] | None:
        is_container = type(value) in (dict, list)
        if not self._open and not is_container:
            if self._index is None:
                raise Unreadable("it is not a JSON object")
            return self._finish(_element(value), piece)
        if is_container and self._index is None and self._open == [[]]:  # an array of records, or else of messages
            self._array_start, self._index, self._open, self._keys = self._first, 0, [], []
            self._first, self._has_own_line = piece, piece is not self._first
            self._pieces = [piece]
        key = None
        if self._open and type(self._open[-1]) is dict:
            key = self._key
            self._open[-1][key] = value
        elif self._open:
            self._open[-1].append(value)
        if is_container:
            self._open.append(value)
            self._keys.append(key)
            if len(self._open) > DEEPEST:
                if piece.line > self._first.line:  # lines that only open would each be read to the file's end
                    raise Unreadable(_TOO_DEEP)
                self._fault = _TOO_DEEP
        return None

    def _close(self, piece: _Piece) -> tuple[str, Any] | None:
        if not self._open:
            self._index = None
            return None
        value = self._open.pop()
        self._keys.pop()
        if not self._open:
            if self._index == 0 and self._shapes.is_message(value):
                self._index, self._first, self._open, self._keys = None, self._array_start, [[value]], [None]
                return None
            return self._finish(value, piece)
        if self._size > self._next_cut + _CHUNK and self._keys[-1] in self._shapes.collection_keys:
            return self._cut(piece)
        return None

    def _finish(self, value: Any, piece: _Piece) -> tuple[str, Any]:
        found = self._place(), Broken(self._fault, _excerpt(self._first.text)) if self._fault else value
        self._is_one_a_line = piece.line == self._first.line
        self._first, self._has_own_line, self._pieces, self._size = piece, False, [piece], 0
        self._fault, self._next_cut = None, 0
        if self._index is not None:
            self._index += 1
        return found

    def _cut(self, piece: _Piece) -> tuple[str, Any] | None:
        """Give what a collection holds so far, and go on with its lists emptied."""
        keys, record = self._shapes.collection_keys, self._open[0]
        in_lists = all(key in keys for key, each in zip(self._keys, self._open, strict=True) if isinstance(each, list))
        if not (in_lists and isinstance(self._open[-1], list)):
            return None
        if self._fault or not self._shapes.is_collection(record):
            self._next_cut = 2 * self._size
            return None
        emptied: list[Any] = []
        for key, each in zip(self._keys, self._open, strict=True):
            if isinstance(each, list):
                rest: Any = Part(getattr(each, "start", 0) + len(each))
            else:
                rest = {name: value for name, value in each.items() if not (name in keys and isinstance(value, list))}
            if emptied and key is None:
                emptied[-1].append(rest)
            elif emptied:
                emptied[-1][key] = rest
            emptied.append(rest)
        self._open, self._pieces, self._size, self._next_cut = emptied, [piece], 0, 0
        return self._place(), record

    def _recover(self, piece: _Piece, cause: str, is_fresh: bool) -> Iterator[tuple[str, Any]]:
        """Report the record that cannot be read, and go on after its lines."""
        first, place, pieces = self._first, self._place(), self._pieces
        has_stray_comma = self._index is None and piece.ends_line and piece.text.rstrip().endswith(("},", "],"))
        if not self._open and self._has_own_line and not is_fresh:  # an array has a comma too few or too many
            self._lines.put_back([piece])
        elif self._open or self._has_own_line or not has_stray_comma:
            self._lines.put_back([each for each in pieces if each.line > first.line or each is not pieces[0]])
            is_spread = not self._is_one_a_line and first.text.lstrip(_PADDING).startswith(("{", "["))
            if piece.line > first.line:
                cause += f" (seen in line {piece.line})"
            last = self._lines.skip(first, is_spread)
            if self._index is not None and not self._has_own_line:
                cause, self._index = f"{cause}; the rest of that line is not read", None
            elif self._index is not None:
                self._index += 1
            if last > first.line:
                cause += f"; lines {first.line} to {last} are skipped"
            self._restart()
            yield place, Broken(cause, _excerpt(first.text))
        self._restart()

    def _place(self) -> str:
        return f"{self._name}:{self._first.line}" + ("" if self._index is None else f"[{self._index}]")


def _excerpt(line: str) -> str:
    line = line.strip()
    return line if len(line) <= 2 * _EXCERPT else line[:_EXCERPT] + line[-_EXCERPT:]
