"""Which open session the running code is in.

A context variable answers that for threads and tasks. Generators have no context of their own: several may take
turns in one, or each step may run in another. While a generator holds a session, the call stack is asked first.
"""

import sys
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FrameType

_GENERATOR = CO_GENERATOR | CO_ASYNC_GENERATOR
_ASYNC = CO_COROUTINE | CO_ASYNC_GENERATOR
_ENTERING = frozenset({"__enter__", "__aenter__", "enter_context", "enter_async_context"})


@dataclass(eq=False, slots=True)
class Scope[T]:
    """One `with` block of a session."""

    value: T
    frame: FrameType | None  # None: it has ended
    outer: Scope[T] | None


class Scopes[T]:
    """The blocks that are open."""

    def __init__(self) -> None:
        self._innermost: ContextVar[Scope[T] | None] = ContextVar("rehearing_session", default=None)
        self._by_frame: dict[FrameType, list[Scope[T]]] = {}
        self._in_generators: set[Scope[T]] = set()

    def enter(self, value: T, frame: FrameType) -> Scope[T]:
        """Open a block. `frame` is that of the call to `__enter__`."""
        frame = _holder(frame)
        scope = Scope(value, frame, self._by_context())
        self._by_frame.setdefault(frame, []).append(scope)
        if frame.f_code.co_flags & _GENERATOR:
            self._in_generators.add(scope)
        self._innermost.set(scope)
        return scope

    def leave(self, scope: Scope[T]) -> None:
        """Close a block, in whichever context."""
        frame, scope.frame = scope.frame, None
        if frame is not None:
            self._by_frame[frame].remove(scope)
            if not self._by_frame[frame]:
                del self._by_frame[frame]
        self._in_generators.discard(scope)
        # Not `reset`, which raises when a generator ends in another context than it began in.
        self._innermost.set(self._by_context())

    def current(self) -> T | None:
        """The value of the innermost block around the running code."""
        scope = (self._by_stack() if self._in_generators else None) or self._by_context()
        return None if scope is None else scope.value

    def _by_context(self) -> Scope[T] | None:
        scope = self._innermost.get()
        while scope is not None and scope.frame is None:
            scope = scope.outer
        return scope

    def _by_stack(self) -> Scope[T] | None:
        frame: FrameType | None = sys._getframe()
        in_task = False
        while frame is not None:
            flags = frame.f_code.co_flags
            if in_task and not flags & (_ASYNC | _GENERATOR):
                break  # the event loop, whose callers are not this task's
            if scopes := self._by_frame.get(frame):
                return scopes[-1]
            in_task = in_task or bool(flags & _ASYNC)
            frame = frame.f_back
        return None


def _holder(frame: FrameType) -> FrameType:
    """The frame with the `with` statement, past any context managers that wrap the session."""
    while (caller := frame.f_back) is not None:
        wrapper = frame.f_code.co_flags & _GENERATOR and caller.f_code.co_name in _ENTERING
        if not wrapper and frame.f_code.co_name not in _ENTERING:
            break
        frame = caller
    return frame
