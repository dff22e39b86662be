"""The proxy as an ASGI app: it passes every request to the upstream, and the reply back as it comes."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
from yarl import URL

from rehearing.ingest.model_call import MAX_BODY_BYTES, readable_encodings
from rehearing.ingest.proxy.access import Access, Refusal
from rehearing.ingest.proxy.recording import Recording, Watch
from rehearing.ingest.proxy.upstream import Headers, Upstream, end_to_end, texts

Json = dict[str, Any]
Receive = Callable[[], Awaitable[Json]]
Send = Callable[[Json], Awaitable[None]]

HEALTH_PATH = "/_rehearing/health"


def upstream_client() -> aiohttp.ClientSession:
    """A client that adds, keeps and changes nothing, and waits as long as the agent does.

    It is aiohttp's, since httpx2 takes more than twice the CPU time for a request, on every call of the agent.
    """
    return aiohttp.ClientSession(
        # Model servers drop a connection after 5 idle seconds, and a request sent just then would be lost.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_field_size=2**16,
    )


class Proxy:
    """The ASGI app."""

    def __init__(self, upstream: Upstream, client: aiohttp.ClientSession, access: Access, recording: Recording) -> None:
        self._upstream, self._client, self._access, self._recording = upstream, client, access, recording

    async def __call__(self, scope: Json, receive: Receive, send: Send) -> None:
        try:
            self._access.check_site(scope["headers"])
            if scope["path"] == HEALTH_PATH:
                await _answer(send, 200, {"status": "not recording" if self._recording.is_failing else "ok"})
            else:
                await self._pass_on(scope, receive, send)
        except Refusal as refusal:
            kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
            error = {"message": str(refusal), "type": kind, "param": None, "code": refusal.code}
            await _answer(send, refusal.status, {"error": error})

    async def _pass_on(self, scope: Json, receive: Receive, send: Send) -> None:
        received = self._access.check_token(scope["headers"])
        if not scope["raw_path"].startswith(b"/"):
            raise Refusal(400, "invalid_path", "Give the proxy's address as the client's base URL, not as HTTP_PROXY.")
        body = await _body(received, receive)
        if body is None:
            return
        url = self._upstream.url(scope["raw_path"].decode(), scope["query_string"].decode())
        sent = self._upstream.headers(received)
        headers = texts(sent)
        if watch := self._recording.watch(scope["method"], url, body, received=received, sent=sent):
            headers = [(name, readable_encodings(it) if name == "accept-encoding" else it) for name, it in headers]
        relay = asyncio.create_task(self._relay(scope["method"], url, headers, body, watch, send))
        # With the body read, the next message says that the client has left or that the reply is complete.
        leaving = asyncio.ensure_future(receive())
        cause = "the proxy was stopped"
        try:
            await asyncio.wait((relay, leaving), return_when=asyncio.FIRST_COMPLETED)
            cause = "the client left"
            if relay.done():
                relay.result()
        finally:
            relay.cancel()
            leaving.cancel()
            if watch:
                watch.end(cut=f"{cause} before the reply was finished")

    async def _relay(
        self, method: str, url: URL, headers: list[tuple[str, str]], body: bytes, watch: Watch | None, send: Send
    ) -> None:
        try:
            reply = await self._client.request(method, url, headers=headers, data=body or None, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as fault:
            # The fault's own text may hold the query string.
            message = f"No reply from {self._upstream} ({type(fault).__name__}). Check that the model server runs."
            if watch:
                watch.end(error=f"HTTP 502: {message}")
            raise Refusal(502, "upstream_unreachable", message) from None
        async with reply:
            try:
                await _stream(reply, watch, send)
            except aiohttp.ClientError, OSError:
                # The reply is left unfinished, so that uvicorn drops the connection and the client sees the break too.
                if watch:
                    watch.end(cut="the upstream broke off before the reply was finished")


async def _stream(reply: aiohttp.ClientResponse, watch: Watch | None, send: Send) -> None:
    headers = end_to_end(reply.raw_headers)
    if watch:
        watch.answer(reply.status, headers)
    held, more = b"", True

    async def piece() -> Json:
        nonlocal held, more
        data = await reply.content.readany()
        more = not reply.content.at_eof()
        if watch:
            watch.feed(data, is_last=not more)
        # The client must not have a whole reply before the spool has it.
        data, held = held + data, b""
        if watch and watch.awaits_end:
            data, held = data[:-1], data[-1:]
        return {"type": "http.response.body", "body": data, "more_body": more}

    # A reply that is already whole is recorded first, so that the client is woken once and not twice.
    whole = await piece() if reply.content.is_eof() else None
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    if whole:
        await send(whole)
    while more:
        await send(await piece())


async def _body(headers: Headers, receive: Receive) -> bytes | None:
    """None if the client left first."""
    announced, body = int(dict(headers).get(b"content-length", 0)), bytearray()
    more = True
    while max(announced, len(body)) <= MAX_BODY_BYTES:
        if not more:
            return bytes(body)
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        body += message["body"]
        more = message["more_body"]
    limit = f"The proxy takes requests of up to {MAX_BODY_BYTES // 2**20} MiB. Send this one to the server directly."
    raise Refusal(413, "request_too_large", limit)


async def _answer(send: Send, status: int, value: Json) -> None:
    body = json.dumps(value).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
