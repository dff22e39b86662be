"""Putting a streamed reply together again. Junk in a stream is passed over, and never raises."""

import codecs
import json
import re
from abc import ABC, abstractmethod

from rehearing.protocols.chat_form import Json

_LINE_END = re.compile(rb"\r\n|\r|\n")
_LONGEST_SPLIT_EVENT = 100_000  # bytes. It is parsed again with each line


class EventParser:
    """The JSON objects in a stream of server-sent events or of JSON lines, however its bytes are cut."""

    def __init__(self) -> None:
        self.done = False  # `[DONE]` has come
        self._open_line: list[bytes] = []
        self._open_event = b""

    def feed(self, data: bytes) -> list[Json]:
        """The events that these bytes complete."""
        *lines, rest = _LINE_END.split(data)
        if lines:
            lines[0], self._open_line = b"".join([*self._open_line, lines[0]]), []
        self._open_line.append(rest)
        return [event for line in lines if (event := self._event(line.removeprefix(codecs.BOM_UTF8))) is not None]

    def _event(self, line: bytes) -> Json | None:
        if not line.startswith(b"data:"):
            return _object_in(line)
        data = line[5:].strip()
        if data == b"[DONE]":
            self.done = True
            return None
        # Data may span lines, and some servers leave out the blank line between events.
        event, joined = _object_in(data), self._open_event + data
        if event is None and self._open_event:
            event = _object_in(joined)
        is_open = event is None and joined.startswith(b"{") and len(joined) < _LONGEST_SPLIT_EVENT
        self._open_event = joined if is_open else b""
        return event


class Stream(ABC):
    """A streamed reply of one API, as far as it has come."""

    def __init__(self) -> None:
        self.finished = False  # the model's message is whole
        self._parser = EventParser()

    @property
    def over(self) -> bool:
        """Whether the stream has said its last word, though its connection may stay open."""
        return self.finished

    def feed(self, data: bytes) -> None:
        """Take the next bytes."""
        for event in self._parser.feed(data):
            self.add(event)

    @abstractmethod
    def recognises(self, event: Json) -> bool:
        """Whether the event is one of this API's."""

    @abstractmethod
    def add(self, event: Json) -> None:
        """Take the next event."""

    @abstractmethod
    def reply(self) -> Json:
        """The body that the server would have sent for what has come, had it not streamed."""


def _object_in(text: bytes) -> Json | None:
    if not text.startswith(b"{"):
        return None
    try:
        return dict(json.loads(text))
    except ValueError, RecursionError:
        return None
