"""Carrying the SDK's requests over `http.client`, which takes a third less of our CPU for each than its default."""

import http.client
import socket
import threading
from contextlib import suppress

import httpx2


class PlainTransport(httpx2.BaseTransport):
    """For one plain-HTTP server, reached with no proxy. Each thread keeps its own connection."""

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
            connection.sock.settimeout(limits["read"])
            connection.request(request.method, request.url.raw_path.decode(), request.content, request.headers)
            response = connection.getresponse()
            return httpx2.Response(response.status, headers=response.getheaders(), content=response.read())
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
