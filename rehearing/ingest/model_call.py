"""One model call, from the bytes of its request and reply to evidence. The recorder and the proxy both use it."""

import json
import time
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property

from evidence_schema.codec import json_object, to_text
from rehearing.conversation.credentials import scrubbed
from rehearing.conversation.events import Exchange
from rehearing.conversation.masking import Masker
from rehearing.errors import UserError
from rehearing.ingest.safety import warn_once
from rehearing.protocols.chat_form import Json
from rehearing.protocols.protocol import Protocol
from rehearing.protocols.registry import PROTOCOLS, protocol_at
from rehearing.protocols.streams import Stream

MAX_BODY_BYTES = 64 * 2**20
_READABLE_ENCODINGS = ("gzip", "deflate", "identity")
_LONGEST_ERROR = 500


def protocol_for(method: str, path: str, masker: Masker) -> Protocol | None:
    """The API of a request that is recorded. Of any other POST the user is told, once for each route."""
    if method != "POST":
        return None
    if (protocol := protocol_at(path)) is None:
        routes = ", ".join(known.route for known in PROTOCOLS.values())
        warn_once(
            f"route {path.rstrip('/').rpartition('/')[2]}",
            f"POST {masker.value(path)[:200]} is not recorded. If the agent decides there, use a route that is "
            f"({routes}), or log the calls and bring them in with `rehearing import`.",
        )
    return protocol


def readable_encodings(offer: str) -> str:
    """An Accept-Encoding with only what can be unpacked here, or a reply in Brotli would go unrecorded."""
    kept = [part for part in offer.split(",") if part.strip().lower().startswith(_READABLE_ENCODINGS)]
    return ",".join(kept).strip() or "identity"


class ModelCall:
    """A request, and its reply as far as it has come.

    `encoding` is the request's Content-Encoding. `credentials` gives those of the request, which an error may quote.
    `agent` is the name of the agent that asks.
    """

    def __init__(
        self,
        protocol: Protocol,
        body: bytes,
        *,
        encoding: str | None,
        credentials: Callable[[], set[str]],
        agent: str | None,
    ) -> None:
        self._protocol, self._body, self._encoding, self._credentials = protocol, body, encoding, credentials
        self._agent, self._time = agent, datetime.now(UTC)
        self._began = self._last_heard = time.perf_counter()
        self.has_begun = False  # some of the reply's body has come
        self._status: int | None = None
        self._unpacker = _Unpacker(None)
        self._stream: Stream | None = None
        self._document = bytearray()
        self._is_read_out = False
        self._fault: str | None = None

    @property
    def is_streamed(self) -> bool:
        """Whether the reply comes as events, and not as one document."""
        return self._stream is not None

    @property
    def is_over(self) -> bool:
        """Whether there is no more to record, though the connection may stay open."""
        return bool(self._is_read_out or self._fault or (self._stream and self._stream.over))

    @property
    def is_whole(self) -> bool:
        """Whether the model's message is all there. A client may leave once it has a stream's finish reason."""
        return self._stream.finished or self._stream.over if self._stream else self._is_read_out

    def answer(self, status: int, content_type: str | None, encoding: str | None) -> None:
        """Take the reply's status, Content-Type and Content-Encoding."""
        self._status, self._unpacker, self._last_heard = status, _Unpacker(encoding), time.perf_counter()
        kind = (content_type or "").lower()
        if status < 300 and ("event-stream" in kind or ("application/json" not in kind and self._asks_for_stream())):
            self._stream = self._protocol.stream()

    def feed(self, data: bytes, *, is_last: bool = False) -> None:
        """Take the next bytes of the reply's body."""
        self.has_begun, self._is_read_out, self._last_heard = True, is_last, time.perf_counter()
        if self._fault:
            return
        try:
            plain = self._unpacker.feed(data)
            if self._stream:
                self._stream.feed(plain)
            else:
                self._document += plain
        except Exception as fault:
            self._fault = f"the reply could not be read ({type(fault).__name__})"

    def exchange(self, *, error: str | None = None, cut: str = "the reply was not read to its end") -> Exchange:
        """The call as it stands. `error` is what broke it, and `cut` the defect of a reply that stops early.

        Raises `UserError` if the request is none of this API.
        """
        if self._request is None:
            raise UserError("a request's body is no JSON object")
        reply, defect = self._reply(), self._fault
        if self._status is not None and self._status >= 300:
            reply, error = None, f"HTTP {self._status}: {self._document.decode(errors='replace')}"
        elif reply and reply.get("error"):
            error = to_text(reply["error"])
        elif self.is_whole:
            error = None
        elif self._stream or not error:  # a request that simply failed may be tried again, and then lacks nothing
            defect = defect or ("the stream ended before the reply was finished" if self._is_read_out else cut)
        ended = self._last_heard if self._status else time.perf_counter()
        latency_ms = round(1000 * (ended - self._began))
        exchange = self._protocol.exchange(
            self._request, reply, agent=self._agent, time=self._time, latency_ms=latency_ms, error=error, defect=defect
        )
        if exchange.error:
            exchange.error = scrubbed(exchange.error, self._credentials())[:_LONGEST_ERROR]
        return exchange

    @cached_property
    def _request(self) -> Json | None:
        try:
            request = json.loads(_Unpacker(self._encoding).feed(self._body) if self._encoding else self._body)
        except ValueError, RecursionError, zlib.error:
            return None
        return request if isinstance(request, dict) else None

    def _asks_for_stream(self) -> bool:
        return self._request is not None and self._protocol.is_streamed(self._request)

    def _reply(self) -> Json | None:
        return self._stream.reply() if self._stream else json_object(self._document.decode("utf-8-sig", "replace"))


class _Unpacker:
    """Undoes a body's Content-Encoding, piece by piece."""

    def __init__(self, encoding: str | None) -> None:
        is_packed = (encoding or "identity").lower() != "identity"
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32) if is_packed else None  # 32: gzip or deflate
        self._room = MAX_BODY_BYTES

    def feed(self, data: bytes) -> bytes:
        plain = self._zlib.decompress(data, self._room + 1) if self._zlib else data
        self._room -= len(plain)
        if self._room < 0:
            raise ValueError("the body is too large to record")
        return plain
