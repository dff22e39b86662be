"""Noticing that a server dropped part of the history without saying so, as Ollama does."""

from collections.abc import Callable, Sequence

from evidence_schema.messages import Message, arguments_of, calls_of, text_of
from rehearing.replay.replies import truncation

_SMALLEST_CONTEXT = 2048
_PER_MESSAGE = 4


def estimated_tokens(text: str) -> int:
    """On the low side, for any tokeniser: 4.5 bytes a token, and at least one a word."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return max(round(size / 4.5), min(text.count(" "), size // 2) - text.count("  ") * 2)


def history_tokens(messages: Sequence[Message]) -> int:
    return sum(map(_message_tokens, messages))


def _message_tokens(message: Message) -> int:
    calls = calls_of(message) if message["role"] == "assistant" else ()
    return _PER_MESSAGE + estimated_tokens(text_of(message)) + sum(estimated_tokens(arguments_of(c)) for c in calls)


class Gauge:
    """Compares the server's token counts with what one session's requests hold."""

    def __init__(self, context: Callable[[], int | None]) -> None:
        self._context = context
        self._sizes: dict[int, tuple[int, Message]] = {}
        self._first: tuple[int, int] | None = None  # estimated and counted, for the shortest request
        self._last = (0, 0)

    def check(self, messages: Sequence[Message], counted: int | None) -> None:
        if counted is None:
            return
        for message in messages:
            if id(message) not in self._sizes:
                self._sizes[id(message)] = _message_tokens(message), message
        sent = sum(self._sizes[id(message)][0] for message in messages)
        if self._first is None or sent < self._first[0]:
            self._first = sent, counted
        # The first count includes the tools and the chat template, which the estimate leaves out.
        expected = max(sent, self._first[1] + sent - self._first[0])
        shrank = sent > self._last[0] + 50 and counted < self._last[1] - 50
        if expected > _SMALLEST_CONTEXT * 0.7 and (shrank or counted < 0.9 * expected):
            context = self._context()
            # With no context to go by, only a count that is real and far too low will do.
            if expected > 0.7 * context if context else 1024 < counted < 0.6 * sent:
                raise truncation(expected, counted, context)
        self._last = sent, counted
