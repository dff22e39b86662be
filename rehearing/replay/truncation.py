"""Noticing that a server's context was too small where it does not say so, as when Ollama drops old messages."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from evidence_schema.messages import Message, RawMessage
from rehearing.conversation.markup import spoken
from rehearing.judge.codes import Code
from rehearing.protocols.chat_form import Json, token_limit
from rehearing.replay.faults import Fault
from rehearing.replay.replies import MORE_CONTEXT, Reply

BYTES_PER_TOKEN = 4.5
_SMALLEST_CONTEXT = 2048
_PER_MESSAGE = 4
_LEAST_SHARE = 0.7  # of the estimate: what the thriftiest tokeniser counts
_USUAL_SHARE = 0.9
_SLACK = 20  # tokens with which a template opens the reply, and which it leaves out of the history
_ROOM_TO_ANSWER = 1024  # tokens. A reply that fills more than this has run on


def estimated_tokens(text: str) -> int:
    """On the low side, for any tokeniser: by its bytes, and at least one token a word."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return max(round(size / BYTES_PER_TOKEN), min(text.count(" "), size // 2) - text.count("  ") * 2)


def message_tokens(message: Message) -> int:
    """The estimate for a message, without its reasoning."""
    return _size(message).tokens


class _Size(NamedTuple):
    tokens: int
    reasoning: int  # on the high side. Templates drop it once the user has spoken again
    raw: RawMessage  # kept, so that no other message gets its `id`


def _size(message: Message) -> _Size:
    raw, whole = message.raw, estimated_tokens(message.text)
    if message.role != "assistant":
        return _Size(_PER_MESSAGE + whole, 0, raw)
    said = estimated_tokens(spoken(message.text))
    arguments = sum(estimated_tokens(call.arguments) for call in message.calls)
    return _Size(_PER_MESSAGE + said + arguments, 2 * (estimated_tokens(message.reasoning or "") + whole - said), raw)


class _Expectation(NamedTuple):
    estimate: int  # for the messages alone
    likely: int  # the server's count, going by its earlier counts
    least: float


class TruncationDetector:
    """Compares a server's token counts with what one session's requests hold. `context` tells its size, if known."""

    def __init__(self, context: Callable[[], int | None]) -> None:
        self._context = context
        self._sizes: dict[int, _Size] = {}  # by a message's `id`
        self._counts: dict[tuple[int, int, int], int] = {}  # by a request's tools, messages and estimate

    def check(self, request: Json, reply: Reply) -> None:
        """Raises `Fault` if the server dropped part of the history, or cut the reply for lack of room."""
        counted = reply.input_tokens
        if counted is None:
            return
        tools = len(request.get("tools") or ())
        expected = self._expectation(request["messages"], tools)
        if _is_suspect(counted, expected) and _was_truncated(counted, expected, context := self._context()):
            within = f", and its context is {context:,}" if context else ""
            raise Fault(
                Code.CONTEXT_TOO_SMALL,
                f"the history was probably truncated: about {expected.likely:,} tokens were sent, "
                f"the server counted {counted:,}{within}. {MORE_CONTEXT}",
            )
        written = reply.output_tokens or 0
        if reply.defect == "cut" and _had_no_room(counted, written, token_limit(request), self._context()):
            raise Fault(
                Code.CONTEXT_TOO_SMALL,
                f"the reply was cut off, since a history of {counted:,} tokens left it no room. {MORE_CONTEXT}",
            )
        self._counts[tools, len(request["messages"]), expected.estimate] = counted

    def _expectation(self, messages: Sequence[RawMessage], tools: int) -> _Expectation:
        estimate = reasoning = dropped = 0
        # Earlier requests that this one extends: their count, which includes the tools and the chat template,
        # their estimate, and their reasoning.
        starts = [(0, 0, 0)]
        for length, raw in enumerate(messages, 1):
            size = self._sizes.get(id(raw)) or self._sizes.setdefault(id(raw), _size(Message(raw)))
            estimate, reasoning = estimate + size.tokens, reasoning + size.reasoning
            if raw["role"] == "user":
                dropped = reasoning
            if count := self._counts.get((tools, length, estimate)):
                starts.append((count, estimate, reasoning))
        parts = [(count - min(thought, dropped), estimate - earlier) for count, earlier, thought in starts]
        return _Expectation(
            estimate,
            likely=max(known + added for known, added in parts),
            least=max(known + _LEAST_SHARE * added for known, added in parts) - _SLACK,
        )


def _is_suspect(counted: int, expected: _Expectation) -> bool:
    """Whether the count is low, for a history that is long enough to overflow some context."""
    is_low = counted < max(expected.least, _USUAL_SHARE * expected.likely)
    return is_low and expected.likely > _LEAST_SHARE * _SMALLEST_CONTEXT


def _was_truncated(counted: int, expected: _Expectation, context: int | None) -> bool:
    if not context:  # then only a count that is real and far too low will do
        return _SMALLEST_CONTEXT / 2 < counted < 0.6 * expected.estimate
    is_too_low_for_any_tokeniser = counted < expected.least
    return expected.likely > (_LEAST_SHARE * context if is_too_low_for_any_tokeniser else context)


def _had_no_room(counted: int, written: int, limit: Any, context: int | None) -> bool:
    """Whether a cut reply met the end of the context, before its own limit and before it had run on."""
    has_limit = isinstance(limit, int) and limit > 0
    if written >= _ROOM_TO_ANSWER or (has_limit and written >= _USUAL_SHARE * limit):
        return False
    if context:
        return counted + written >= _USUAL_SHARE * context
    return has_limit and written > 0 and counted + written >= _USUAL_SHARE * _SMALLEST_CONTEXT
