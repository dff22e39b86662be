"""Recording the model calls that pass through the proxy. No fault here reaches the traffic."""

import logging
from urllib.parse import unquote

from yarl import URL

from rehearing.conversation.credentials import credentials_of
from rehearing.ingest.loader import Loader
from rehearing.ingest.model_call import ModelCall, protocol_for
from rehearing.ingest.proxy.upstream import Headers, header, texts
from rehearing.ingest.safety import cause_of, safely, warn_once
from rehearing.ingest.spool import Spool

_LABEL_HEADERS = {
    "session": b"x-rehearing-session",
    "scene": b"x-rehearing-scene",
    "agent": b"x-rehearing-agent",
    "prompt_version": b"x-rehearing-prompt-version",
}


class Recording:
    """Where the proxy's calls go. `labels` hold where a request's headers do not say otherwise."""

    def __init__(self, spool: Spool, loader: Loader, labels: dict[str, str]) -> None:
        self._spool, self._loader, self._labels = spool, loader, labels
        self.is_failing = False  # the last call could not be written

    def watch(self, method: str, url: URL, body: bytes, *, received: Headers, sent: Headers) -> Watch | None:
        """A watch for the request, if it is a model call."""
        if (header(received, b"upgrade") or "").lower() == "websocket":
            warn_once("websocket", "a WebSocket is neither passed on nor recorded. Have the client use HTTP.")
        if (protocol := protocol_for(method, url.path, self._spool.masker)) is None:
            return None
        # Many clients can put only ASCII into a header, so a label may be percent-encoded.
        named = {name: unquote(value) for name, key in _LABEL_HEADERS.items() if (value := header(received, key))}
        call = ModelCall(
            protocol,
            body,
            encoding=header(received, b"content-encoding"),
            credentials=lambda: credentials_of(str(url), texts(sent)),
            agent=(self._labels | named).get("agent"),
        )
        return Watch(call, self, named)

    def add(self, call: ModelCall, named: dict[str, str], **ending: str) -> None:
        """Append the call to the spool, or tell the user why not.

        `named` has the labels from its headers, and `ending` is for `ModelCall.exchange`.
        """
        labels = self._labels | named
        # A later request's header replaces a scene or a version, but a hand-over keeps the first agent.
        head: dict[str, str] = {name: named[name] for name in ("scene", "prompt_version") if name in named}
        exchange = None
        try:
            exchange = call.exchange(**ending)
            self._spool.add(labels.pop("session", None), exchange, head=head, labels=labels)
            self.is_failing = False
        except Exception as fault:
            self.is_failing = self.is_failing or exchange is not None  # else the request was at fault
            logging.getLogger("rehearing").warning("A model call was passed on but not recorded: %s", cause_of(fault))
        safely(self._loader.keep_running)


class Watch:
    """Follows one model call through the proxy, and records it once."""

    def __init__(self, call: ModelCall, recording: Recording, named: dict[str, str]) -> None:
        self._call, self._recording, self._named = call, recording, named
        self._is_open = True

    @property
    def awaits_end(self) -> bool:
        """Whether the reply is one document, of which any piece may be the last."""
        return self._is_open and not self._call.is_streamed

    def answer(self, status: int, headers: Headers) -> None:
        """Take the reply's status and headers."""
        self._call.answer(status, header(headers, b"content-type"), header(headers, b"content-encoding"))

    def feed(self, data: bytes, *, is_last: bool) -> None:
        """Take the reply's next bytes. The call is recorded as soon as there is no more to it."""
        if self._is_open:
            self._call.feed(data, is_last=is_last)
            if self._call.is_over:
                self.end()

    def end(self, **ending: str) -> None:
        """Record the call as it stands, unless that is done."""
        if self._is_open:
            self._is_open = False
            self._recording.add(self._call, self._named, **ending)
