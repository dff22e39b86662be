"""Watching a function that the agent offers as a tool."""

import inspect
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import wraps
from typing import Any

from rehearing.conversation.events import ToolRun
from rehearing.ingest.recorder.open_sessions import OpenSession, OpenSessions
from rehearing.ingest.recorder.readable import error_text, readable, readable_text
from rehearing.ingest.safety import in_turn, safely

_inside: ContextVar[_WatchedRun | None] = ContextVar("rehearing_tool", default=None)


def watched(
    function: Callable[..., Any], sessions: OpenSessions, name: str | None, writes: bool | None
) -> Callable[..., Any]:
    """The function, with each of its runs recorded."""
    label, signature, is_async = described(function, name)

    def running(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _WatchedRun:
        arguments = safely(named_arguments, signature, args, kwargs)
        return _WatchedRun(sessions, ToolRun(name=label, arguments=arguments, writes=writes, time=datetime.now(UTC)))

    @wraps(function)
    def tool(*args: Any, **kwargs: Any) -> Any:
        with running(args, kwargs) as run:
            run.result = function(*args, **kwargs)
        return run.result

    @wraps(function)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        with running(args, kwargs) as run:
            run.result = await function(*args, **kwargs)
        return run.result

    return async_tool if is_async else tool


def described(function: Callable[..., Any], name: str | None) -> tuple[str, inspect.Signature | None, bool]:
    """A tool's name, its signature, and whether it is async."""
    inner = getattr(function, "func", function)  # a `partial` has no name of its own
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return name or str(getattr(inner, "__name__", type(inner).__name__)), safely(inspect.signature, function), is_async


def note_failure(run: ToolRun, error: BaseException | str) -> None:
    """Give the run the error's message, and its code if it has one."""
    if not isinstance(error, BaseException):
        run.error_message = readable_text(error)
        return
    codes = (safely(getattr, error, name, None) for name in ("code", "error_code", "status_code"))
    code = next((code for code in codes if isinstance(code, str | int) and code), type(error).__name__)
    run.error_code, run.error_message = readable_text(code), error_text(error)


class _WatchedRun:
    """The block around one run of a tool."""

    def __init__(self, sessions: OpenSessions, run: ToolRun) -> None:
        self.result: Any = None
        self._sessions, self._run = sessions, run
        self._session: OpenSession | None = None

    def __enter__(self) -> _WatchedRun:
        self._outer = _inside.get()
        in_turn(self._claim, self._sessions.scopes.current())
        _inside.set(self)
        self._began = time.perf_counter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._run.latency_ms = round((time.perf_counter() - self._began) * 1000)
        _inside.set(self._outer)
        if self._session is None:
            return
        if error is None:
            self._run.result = safely(readable_text, self.result)
        else:
            safely(note_failure, self._run, error)
        in_turn(self._sessions.add_run, self._session, self._run)

    def _claim(self, session: OpenSession | None) -> None:
        nested = self._outer is not None and session in (None, self._outer._session)
        self._session = self._sessions.claim(self._run, session, nested=nested)


def named_arguments(signature: inspect.Signature | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments by name, copied before the tool can change them."""
    try:
        bound = signature.bind(*args, **kwargs).arguments if signature else None
    except TypeError:  # the call itself is about to raise this
        bound = None
    if signature is None or bound is None:
        named = {"args": args, **kwargs} if args else kwargs
    else:
        named = {}
        for position, (name, value) in enumerate(bound.items()):
            if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                named.update(value)
            elif position or name not in ("self", "cls"):
                named[name] = value
    # An object among them is the agent's own, such as a connection, and may hold a credential.
    return readable(named, attributes=False)
