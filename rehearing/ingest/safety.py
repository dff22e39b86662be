"""Keeping the work of recording from harming the agent: no exception, no deadlock, little noise."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from evidence_schema.errors import StoreError
from rehearing.errors import UserError

_LONGEST_WAIT = 2.0
_MOST_WARNINGS = 200
_lock = threading.RLock()
_jobs: deque[tuple[Callable[..., Any], tuple[Any, ...]]] = deque()
_working = False
_warned: set[str] = set()


def warn_once(kind: str, message: str) -> None:
    """Log each kind of trouble once, since it tends to come back with every call."""
    if kind not in _warned and len(_warned) < _MOST_WARNINGS:
        _warned.add(kind)
        logging.getLogger("rehearing").warning("Rehearing: %s", message)


def cause_of(error: Exception) -> str:
    """What may be said of an error. The text of most may quote the conversation, which is not masked yet."""
    return str(error) if isinstance(error, OSError | UserError | StoreError) else type(error).__name__


def safely[T](job: Callable[..., T], *arguments: Any) -> T | None:
    """The job's result, or None and a warning if it raises."""
    try:
        return job(*arguments)
    except Exception as error:
        warn_once(type(error).__name__, f"something was not recorded ({cause_of(error)}). The agent is not affected.")
        return None


def in_turn(job: Callable[..., Any], *arguments: Any) -> None:
    """Run the job safely, and alone. It has run on return, unless it interrupted another job.

    That happens when garbage collection closes a stream, or a signal handler calls a tool.
    """
    global _working
    _jobs.append((job, arguments))
    if not _lock.acquire(timeout=_LONGEST_WAIT):
        return
    try:
        if not _working:
            _working = True
            try:
                while _jobs:
                    job, arguments = _jobs.popleft()
                    safely(job, *arguments)
            finally:
                _working = False
    finally:
        _lock.release()


def _after_fork() -> None:
    _jobs.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
