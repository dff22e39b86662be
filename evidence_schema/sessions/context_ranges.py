"""Spelling what each decision saw as a few ranges of its session's list of hashes."""

from collections.abc import Callable
from operator import is_

from evidence_schema.messages import RawMessage


class ContextRanges:
    """Adds to `hashes` what they lack."""

    def __init__(self, hashes: list[str | None], keep: Callable[[RawMessage], str | None]) -> None:
        self._hashes, self._keep = hashes, keep
        self._places = {key: place for place, key in reversed(list(enumerate(hashes)))}
        self._seen: set[str | None] = set()
        self._longest = 0
        self._last: list[RawMessage] = []
        self._last_spans: list[list[int]] = []

    def of(self, context: list[RawMessage]) -> list[list[int]]:
        """The context as ranges, each a start and an end. Contexts must come in the order of their decisions."""
        hashes, last = self._hashes, self._last
        goes_on = len(last) <= len(context) and all(map(is_, last, context, strict=False))
        spans = [span.copy() for span in self._last_spans] if goes_on else []
        for index in range(len(last) if goes_on else 0, len(context)):
            key = self._keep(context[index])
            end = spans[-1][1] if spans else None
            # A replay's history alternates between its own messages and the recording's. Listing one of its own
            # again keeps the range whole; else the ranges would grow with the square of the session's length.
            if end == len(hashes) and (key not in self._seen or index >= self._longest):
                self._append(key)
            self._seen.add(key)
            if end is not None and end < len(hashes) and hashes[end] == key:
                spans[-1][1] += 1
                continue
            if key not in self._places:
                self._append(key)
            spans.append([self._places[key], self._places[key] + 1])
        self._last, self._last_spans, self._longest = context, spans, max(self._longest, len(context))
        return spans

    def _append(self, key: str | None) -> None:
        self._places[key] = len(self._hashes)
        self._hashes.append(key)
