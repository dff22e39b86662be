"""HTTP to one version's server: its address and credentials, and a bound on each reply's size and time."""

import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

import httpx2
import openai

from rehearing.config.addresses import is_loopback
from rehearing.config.settings import Version, expanded
from rehearing.conversation.credentials import credentials_of, scrubbed
from rehearing.errors import UserError
from rehearing.judge.codes import Code
from rehearing.protocols.protocol import Protocol
from rehearing.replay.faults import Fault, PassingFault, Stall

LARGEST_REPLY = 16 * 2**20
_CONNECT_SECONDS = 5
_PROBE_SECONDS = 5
_LONGEST_WAIT = 1_000_000  # seconds. A socket overflows on a timeout that is meant as never
_HEADERS = {
    "accept": "application/json",
    "content-type": "application/json",
    "user-agent": "rehearing",
    "accept-encoding": "identity",  # the limit on a reply counts the bytes that arrive
}


class Transport:
    """The one HTTP client of replay. It sends what the version's config names, and nothing from OPENAI_* variables."""

    def __init__(self, version: Version, protocol: Protocol) -> None:
        url = expanded(version.base_url or "")
        parts = urlsplit(url)
        self.host = parts.hostname or ""
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        base = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}".removesuffix(protocol.route)
        self._root = base.removesuffix("/v1")
        self._v1 = base if protocol.base_path else f"{self._root}/v1"
        self._query = f"?{parts.query}" if parts.query else ""
        self._route = (base if protocol.base_path else self._root) + protocol.route + self._query
        self._timeout = min(version.timeout, _LONGEST_WAIT)

        key, own = _key(version), _own_headers(version)
        headers = _HEADERS | {name.lower(): value for name, value in protocol.headers(key).items()} | own
        self._headers: dict[str, str | openai.Omit] = {"Authorization": headers.pop("authorization", openai.omit)}
        self._headers |= headers
        bare = (value.rpartition(" ")[2] for value in own.values())  # without a scheme such as `Bearer`
        self._secrets = {key, *credentials_of(url), *own.values(), *bare}

        self._sockets: WeakSet[socket.socket] = WeakSet()
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        verify = parts.scheme == "https"  # loading certificates is slow, and plain HTTP has none
        http = httpx2.Client(
            # With a transport given, no proxy is used, which would carry a request for this machine off it.
            transport=httpx2.HTTPTransport(verify=verify, limits=limits) if is_loopback(self.host) else None,
            verify=verify,
            limits=limits,
            event_hooks={"request": [self._watch], "response": [_bound]},
        )
        timeout = httpx2.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS))
        self._client = _Client(base_url=base, api_key="unused", max_retries=0, timeout=timeout, http_client=http)

    def post(self, body: bytes) -> httpx2.Response:
        """The server's response to a model call, of any status."""
        try:
            return self._client.post(
                self._route, cast_to=httpx2.Response, content=body, options={"headers": self._headers}
            )
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            raise self._lost(error.__cause__ or error) from None
        except httpx2.HTTPError as error:
            raise self._lost(error) from None

    def get(self, path: str, *, root: bool = False) -> dict[str, Any]:
        """A JSON object from the same server, or {} if it has none there. `root` leaves out the `/v1`."""
        url = (self._root if root else self._v1) + path + self._query
        options: openai.RequestOptions = {"headers": self._headers, "timeout": _PROBE_SECONDS}
        try:
            body = self._client.get(url, cast_to=httpx2.Response, options=options).json()
        except openai.OpenAIError, httpx2.HTTPError, ValueError:
            return {}
        return body if isinstance(body, dict) else {}

    def without_secrets(self, text: str) -> str:
        """The text without the key, the headers' values and the URL's credentials, which servers quote."""
        return scrubbed(text, self._secrets)

    def close(self) -> None:
        """Also wakes the threads that are waiting for a reply, which closing their sockets would not."""
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._client.close()

    def _watch(self, request: httpx2.Request) -> None:
        request.extensions["trace"] = self._note_socket

    def _note_socket(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._sockets.add(info["return_value"].get_extra_info("socket"))

    def _lost(self, cause: BaseException) -> Fault:
        if isinstance(cause, _TooLarge):
            cure = "Check `base_url`, or set `max_tokens`."
            return Fault(Code.BAD_REPLY, f"the reply is over {LARGEST_REPLY >> 20} MiB. {cure}")
        if isinstance(cause, httpx2.ReadTimeout | httpx2.WriteTimeout):
            cure = "If it is only slow, raise `timeout`."
            return Stall(Code.TIMEOUT, f"{self.name} did not answer in {self._timeout:g} s. {cure}")
        why = self.without_secrets(str(cause)) or type(cause).__name__
        if "CERTIFICATE_VERIFY_FAILED" in why:
            cure = "Set SSL_CERT_FILE to the certificate of the authority that signed it."
            return Fault(Code.ENDPOINT_DOWN, f"{self.name} has a certificate that is not trusted ({why}). {cure}")
        kind = Stall if isinstance(cause, httpx2.ConnectTimeout) else PassingFault
        return kind(Code.ENDPOINT_DOWN, f"{self.name} cannot be reached ({why}). Is the server running?")


def _key(version: Version) -> str | None:
    if version.api_key_env is None:
        return None
    if key := os.environ.get(version.api_key_env, "").strip():
        return _header_value(key, f"The key in {version.api_key_env}")
    raise UserError(f"The environment variable {version.api_key_env} is not set; `api_key_env` names it.")


def _own_headers(version: Version) -> dict[str, str]:
    given = version.headers.items()
    return {name.lower(): _header_value(expanded(value).strip(), f"The header {name}") for name, value in given}


def _header_value(value: str, what: str) -> str:
    if not re.fullmatch(r"[ -~]*", value):
        raise UserError(f"{what} has a line break or a character outside ASCII, which HTTP cannot carry.")
    return value


class _Client(openai.OpenAI):
    """The SDK would add an organisation, a project and custom headers from OPENAI_* variables."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {}


class _TooLarge(httpx2.TransportError):
    """A reply is over `LARGEST_REPLY` bytes."""


class _BoundedStream(httpx2.SyncByteStream):
    """A reply's body. A socket's time-out starts again with each byte, so it never stops a server that trickles."""

    def __init__(self, stream: httpx2.SyncByteStream, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            size += len(chunk)
            if size > LARGEST_REPLY:
                raise _TooLarge("too large")
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("timed out")
            yield chunk

    def close(self) -> None:
        self._stream.close()


def _bound(response: httpx2.Response) -> None:
    if isinstance(response.stream, httpx2.SyncByteStream):
        deadline = time.monotonic() + response.request.extensions["timeout"]["read"]
        response.stream = _BoundedStream(response.stream, deadline)
