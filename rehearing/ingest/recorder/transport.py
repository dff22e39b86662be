"""Recording an SDK's model calls where it sends them: at its HTTP client, of `httpx2` or `httpx`.

The SDK's client gets a stand-in for its HTTP client. That leaves all else to the original, with its pool, proxies and
certificates, and does not change it, as other clients may share it. Only `send` and a response's `stream` are watched.
"""

import re
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import cache, wraps
from types import ModuleType
from typing import Any

from rehearing.conversation.credentials import credentials_of
from rehearing.ingest.agent_names import running_agent
from rehearing.ingest.model_call import ModelCall, protocol_for, readable_encodings
from rehearing.ingest.recorder.open_sessions import OpenSessions
from rehearing.ingest.recorder.readable import error_text
from rehearing.ingest.safety import in_turn, safely, warn_once

_LIBRARIES = ("httpx2", "httpx")
# The fields in which LangChain's bindings, fallbacks and sequences hold other runnables.
_INNER_RUNNABLES = ("bound", "runnable", "fallbacks", "first", "middle", "last")
# Where models keep their SDK's clients: LangChain's for OpenAI and Azure, then for Anthropic and Ollama.
# The last pair is private, as is each SDK's attribute for its HTTP client. These libraries take a client publicly only
# when they are built, so nothing public can hook an object in place.
_INNER_CLIENTS = ("root_client", "root_async_client", "_client", "_async_client")
_EVENT = re.compile(rb"[^\n]*\n[\r\n]*|[^\n]+")


def attach(client: Any, sessions: OpenSessions) -> None:
    """Record the model calls of a client, or of each chat model in a runnable, or tell the user that they cannot be."""
    for each in list(_chat_models(client)) or [client]:
        inner = [getattr(each, name, None) for name in _INNER_CLIENTS] if _is_chat_model(each) else [each]
        attached = [_attach_to_sdk(sdk_client, sessions) for sdk_client in inner]
        if not any(attached):
            name = type(each).__name__
            warn_once(
                f"client {name}",
                f"this {name} is not recorded, since `wrap` found no HTTP client in it. Wrap the `openai`, `anthropic` "
                "or `ollama` client or the LangChain chat model that it uses, or give it the address of "
                "`rehearing proxy` as its base URL.",
            )


def _is_chat_model(value: Any) -> bool:
    models = sys.modules.get("langchain_core.language_models")
    return models is not None and isinstance(value, models.BaseChatModel)


def _chat_models(runnable: Any) -> Iterator[Any]:
    if _is_chat_model(runnable):
        yield runnable
    elif isinstance(runnable, list | tuple):
        for each in runnable:
            yield from _chat_models(each)
    elif fields := getattr(runnable, "__dict__", None):
        yield from _chat_models([fields.get(name) for name in _INNER_RUNNABLES])


def _attach_to_sdk(client: Any, sessions: OpenSessions) -> bool:
    is_attached = False
    for name, value in list(getattr(client, "__dict__", {}).items()):
        for library in filter(None, map(sys.modules.get, _LIBRARIES)):
            if isinstance(value, library.Client | library.AsyncClient):
                original = value.original if isinstance(value, _StandIn) else value  # wrapped twice, it records once
                kind = _SyncStandIn if isinstance(value, library.Client) else _AsyncStandIn
                setattr(client, name, _joined(kind, getattr(library, kind.base))(original, library, sessions))
                is_attached = True
    if is_attached and hasattr(type(client), "with_options"):
        client.copy = client.with_options = _copying(type(client).with_options.__get__(client), sessions)
    return is_attached


def _copying(copy: Callable[..., Any], sessions: OpenSessions) -> Callable[..., Any]:
    """A copy shares the stand-in, unless it is given an HTTP client of its own."""

    @wraps(copy)
    def recorded_copy(**options: Any) -> Any:
        copied = copy(**options)
        safely(_attach_to_sdk, copied, sessions)
        return copied

    return recorded_copy


@cache
def _joined(ours: type, theirs: type) -> Any:
    """Our class as a subclass of the library's, which SDKs check for. Which library it is shows only at `wrap`."""
    return type(f"Recorded{theirs.__name__}", (ours, theirs), {})


class _StandIn:
    """An HTTP client with no state of its own: what it does not define, it reads from the original."""

    def __init__(self, original: Any, library: ModuleType, sessions: OpenSessions) -> None:
        self.original, self._library, self._sessions = original, library, sessions

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "original"), name)

    def build_request(self, *arguments: Any, **options: Any) -> Any:
        return self.original.build_request(*arguments, **options)

    @contextmanager
    def _watching(self, request: Any, options: dict[str, Any]) -> Iterator[_Watch | None]:
        watch = safely(self._watch, request, options.get("stream", False))
        try:
            yield watch
        except BaseException as error:
            if watch:
                watch.end(error)
            raise

    def _watch(self, request: Any, is_read_later: bool) -> _Watch | None:
        if (protocol := protocol_for(request.method, request.url.path, self._sessions.spool.masker)) is None:
            return None
        if is_read_later and (offer := request.headers.get("accept-encoding")):
            request.headers["accept-encoding"] = readable_encodings(offer)
        call = ModelCall(
            protocol,
            request.content,
            encoding=request.headers.get("content-encoding"),
            credentials=lambda: credentials_of(str(request.url), request.headers.items()),
            agent=self._sessions.agent or safely(running_agent),
        )
        in_turn(self._sessions.begin_call, call, self._sessions.scopes.current())
        return _Watch(call, self._sessions)


class _SyncStandIn(_StandIn):
    base = "Client"

    def send(self, request: Any, **options: Any) -> Any:
        with self._watching(request, options) as watch:
            response = self.original.send(request, **options)
        if watch:
            safely(watch.answer, response, _joined(_SyncBody, self._library.SyncByteStream))
        return response

    def close(self) -> None:
        self.original.close()


class _AsyncStandIn(_StandIn):
    base = "AsyncClient"

    async def send(self, request: Any, **options: Any) -> Any:
        with self._watching(request, options) as watch:
            response = await self.original.send(request, **options)
        if watch:
            safely(watch.answer, response, _joined(_AsyncBody, self._library.AsyncByteStream))
        return response

    async def aclose(self) -> None:
        await self.original.aclose()


class _Watch:
    """Follows one model call to the last byte of its reply that the agent reads."""

    def __init__(self, call: ModelCall, sessions: OpenSessions) -> None:
        self._call, self._sessions = call, sessions

    def answer(self, response: Any, body_class: Any) -> None:
        is_read = response.is_closed  # and then unpacked too
        encoding = None if is_read else response.headers.get("content-encoding")
        self._call.answer(response.status_code, response.headers.get("content-type"), encoding)
        if is_read:
            self._call.feed(response.content, is_last=True)
            self.end()
        else:
            response.stream = body_class(response.stream, self)
            weakref.finalize(response, self.end).atexit = False

    def pieces(self, data: bytes) -> Iterator[bytes]:
        """One event at a time: what arrived in one packet may be more than the agent goes on to read."""
        for piece in _EVENT.findall(data) if self._call.is_streamed else [data]:
            self._call.feed(piece)
            yield piece

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.end(error if isinstance(error, Exception) else None)
            raise
        self._call.feed(b"", is_last=True)
        self.end()

    def end(self, error: BaseException | None = None) -> None:
        in_turn(self._sessions.end_call, self._call, None if error is None else error_text(error))


class _Body:
    """A response's body, copied as the agent reads it."""

    def __init__(self, original: Any, watch: _Watch) -> None:
        self._original, self._watch = original, watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class _SyncBody(_Body):
    def __iter__(self) -> Iterator[bytes]:
        with self._watch.reading():
            for data in self._original:
                yield from self._watch.pieces(data)

    def close(self) -> None:
        self._watch.end()
        self._original.close()


class _AsyncBody(_Body):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._watch.reading():
            async with aclosing(aiter(self._original)) as packets:
                async for data in packets:
                    for piece in self._watch.pieces(data):
                        yield piece

    async def aclose(self) -> None:
        self._watch.end()
        await self._original.aclose()
