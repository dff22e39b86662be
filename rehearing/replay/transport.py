"""Carrying the SDK's requests, with a bound on each reply's size and time."""

import http.client
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

import httpx2

LARGEST_REPLY = 16 * 2**20


class TooLarge(httpx2.TransportError):
    """A reply is over `LARGEST_REPLY` bytes."""


def _bounded(chunks: Iterable[bytes], deadline: float) -> Iterator[bytes]:
    """A socket's time-out starts again with each byte, so it never stops a server that trickles."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > LARGEST_REPLY:
            raise TooLarge("too large")
        if time.monotonic() > deadline:
            raise httpx2.ReadTimeout("timed out")
        yield chunk


class _BoundedStream(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        return _bounded(self._stream, self._deadline)

    def close(self) -> None:
        self._stream.close()


def bound(response: httpx2.Response) -> None:
    """A response hook, for the SDK's own transport."""
    if isinstance(response.stream, httpx2.SyncByteStream):
        deadline = time.monotonic() + response.request.extensions["timeout"]["read"]
        response.stream = _BoundedStream(response.stream, deadline)


class PlainTransport(httpx2.BaseTransport):
    """For one plain-HTTP server, reached with no proxy. Each thread keeps its own connection.

    `http.client` takes a third less of our CPU for each request than the SDK's own transport.
    """

    def __init__(self) -> None:
        self._own = threading.local()
        self._all: list[http.client.HTTPConnection] = []

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if not hasattr(self._own, "connection"):
            self._own.connection = http.client.HTTPConnection(request.url.host, request.url.port)
            self._all.append(self._own.connection)
        connection: http.client.HTTPConnection = self._own.connection
        limits, was_open = request.extensions["timeout"], connection.sock is not None
        try:
            if connection.sock is None:
                connection.timeout = limits["connect"]
                connection.connect()
            if connection.sock.gettimeout() != limits["read"]:  # each system call hands the interpreter on
                connection.sock.settimeout(limits["read"])
            deadline = time.monotonic() + limits["read"]
            connection.request(request.method, request.url.raw_path.decode(), request.content, request.headers)
            with connection.getresponse() as response:
                was_open = False  # it has answered, so a reset is no idle connection's
                body = b"".join(_bounded(iter(lambda: response.read1(2**16), b""), deadline))
                if response.length:
                    raise http.client.IncompleteRead(body, response.length)
            return httpx2.Response(response.status, headers=response.getheaders(), content=body)
        except httpx2.TransportError:
            connection.close()
            raise
        except (OSError, http.client.HTTPException) as error:
            is_connected = connection.sock is not None
            connection.close()
            if isinstance(error, TimeoutError):
                raise (httpx2.ReadTimeout if is_connected else httpx2.ConnectTimeout)("timed out") from None
            if was_open and self._all and isinstance(error, ConnectionError):  # the server closed it while idle
                return self.handle_request(request)
            raise httpx2.NetworkError(str(error) or type(error).__name__) from None

    def close(self) -> None:
        """Also wakes the threads that are waiting for a reply."""
        while self._all:
            connection = self._all.pop()
            with suppress(OSError, AttributeError):
                connection.sock.shutdown(socket.SHUT_RDWR)
                connection.sock.close()
