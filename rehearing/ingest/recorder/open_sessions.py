"""The sessions that one recorder is writing, and which of them a model call or a tool run belongs to."""

import os
import sys
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar
from weakref import WeakSet

from evidence_schema import RELEASE
from evidence_schema.codec import json_object
from evidence_schema.messages import Call, Message, RawMessage
from rehearing.conversation.building import message_problem
from rehearing.conversation.events import Event, Exchange, ToolRun
from rehearing.conversation.joining import fingerprint
from rehearing.ingest.loader import Loader
from rehearing.ingest.model_call import ModelCall
from rehearing.ingest.recorder.scopes import Scopes
from rehearing.ingest.safety import warn_once
from rehearing.ingest.spool import Spool

_MOST_LOOSE = 256
_PACKAGES = {
    "openai": "openai",
    "agents": "openai-agents",
    "anthropic": "anthropic",
    "autogen_core": "autogen-core",
    "crewai": "crewai",
    "langchain_anthropic": "langchain-anthropic",
    "langchain_core": "langchain-core",
    "langchain_ollama": "langchain-ollama",
    "langchain_openai": "langchain-openai",
    "langgraph": "langgraph",
    "litellm": "litellm",
    "llama_index.core": "llama-index-core",
    "ollama": "ollama",
    "pydantic_ai": "pydantic-ai-slim",
    "smolagents": "smolagents",
}


@dataclass(eq=False, kw_only=True, slots=True)
class OpenSession:
    """One session being written. A model call outside any session has one to itself, with no id."""

    id: str | None = None
    after: str | None = None  # the nonce of its last model call in the spool
    output: str | None = None  # the fingerprint of that call's output
    awaited: list[Call] = field(default_factory=list)  # the output's calls that no tool has taken up
    observed: bool = False  # a wrapped client has made a call in it
    on_run: Callable[[ToolRun], None] | None = None  # takes the tool runs of a session told by explicit calls
    ending: dict[str, Any] | None = None  # how it ended, while that waits for a stream

    def call_for(self, run: ToolRun, *, exact: bool) -> Call | None:
        """The awaited call with the run's name and arguments, or, unless `exact`, with its name."""
        named = [call for call in self.awaited if call.name == run.name]
        same = (call for call in named if _agree(call, run.arguments))
        return next(same, named[0] if named and not exact else None)

    def take_up(self, run: ToolRun) -> Call | None:
        """The call that the run answers, which is no longer awaited."""
        if call := self.call_for(run, exact=False):
            self.awaited.remove(call)
        return call


class OpenSessions:
    """All that one recorder has open. Use it through `in_turn`."""

    alive: ClassVar[WeakSet[OpenSessions]] = WeakSet()

    def __init__(self, spool: Spool, loader: Loader, labels: dict[str, Any]) -> None:
        self.spool, self.loader, self._labels = spool, loader, labels
        self.agent: str | None = labels.get("agent")  # the user's name for it, which holds over a framework's
        self.scopes: Scopes[OpenSession] = Scopes()
        self._open: set[OpenSession] = set()
        self._loose: deque[OpenSession] = deque(maxlen=_MOST_LOOSE)  # calls outside any session that asked for tools
        self._own_loose: ContextVar[OpenSession | None] = ContextVar("rehearing_loose", default=None)
        self._calls: dict[ModelCall, tuple[OpenSession | None, int]] = {}  # not recorded yet; with their process
        self.alive.add(self)

    def open(self, session: OpenSession, fields: dict[str, Any], metadata: dict[str, Any]) -> None:
        """Begin a session. It is incomplete until it is closed."""
        self._open.add(session)
        self.write(session, head=self._labels | fields | {"status": "incomplete", "metadata": with_packages(metadata)})

    def close(self, session: OpenSession, ending: dict[str, Any]) -> None:
        """End a session. A stream that nobody has read yet may have been handed on, so the end waits for it."""
        self._open.discard(session)
        self.settle(lambda call, owner: owner is session and call.has_begun)
        session.ending = ending
        self._end_if_quiet(session)

    def begin_call(self, call: ModelCall, session: OpenSession | None) -> None:
        """Note a model call that is about to be sent."""
        # An agent may stop reading at the finish reason, and leave the stream open.
        self.settle(lambda earlier, owner: owner is session and earlier.is_whole)
        self._calls[call] = session, os.getpid()

    def end_call(self, call: ModelCall, error: str | None = None) -> None:
        """Record the call as it stands, unless that is done."""
        session, pid = self._calls.pop(call, (None, None))
        if pid != os.getpid():  # a forked child inherits open streams, which are its parent's to record
            return
        try:
            self._add_exchange(session, call.exchange(error=error))
        finally:
            if session:
                self._end_if_quiet(session)

    def settle(self, chosen: Callable[[ModelCall, OpenSession | None], bool]) -> None:
        """Record as they stand the open calls that are chosen, by themselves and their session."""
        for call, (session, _) in list(self._calls.items()):
            if chosen(call, session):
                self.end_call(call)

    def claim(self, run: ToolRun, session: OpenSession | None, *, nested: bool) -> OpenSession | None:
        """The session of a tool that is about to run. One that another tool calls counts only if a model asked."""
        self.settle(lambda call, owner: owner is session and call.is_whole)
        session = session or self._asking_for(run)
        if session is None or session.on_run:
            return None if nested else session
        return session if session.take_up(run) or not nested else None

    def add_run(self, session: OpenSession, run: ToolRun) -> None:
        """Record a tool's run."""
        if session.on_run:
            session.on_run(run)
        else:
            self.write(session, run)

    def write(self, session: OpenSession, event: Event | None = None, **parts: Any) -> None:
        """Append an entry of the session to the spool. `parts` are those of `Spool.add`."""
        is_loose_run = session.id is None and isinstance(event, ToolRun)
        nonce = self.spool.add(session.id, event, after=session.after if is_loose_run else None, **parts)
        if isinstance(event, Exchange):
            output = _read(event.output)
            session.after, session.awaited = nonce, list(output.calls) if output else []
            session.output = fingerprint(output) if output else None
        self.loader.keep_running()

    def _add_exchange(self, session: OpenSession | None, exchange: Exchange) -> None:
        if session:
            session.observed = True
            self.write(session, exchange)
            return
        self._drop_continued(exchange)
        loose = OpenSession(observed=True)
        self.write(loose, exchange, labels=self._labels | {"metadata": with_packages({})})
        self._own_loose.set(loose)
        if loose.awaited:
            self._loose.append(loose)

    def _drop_continued(self, exchange: Exchange) -> None:
        """The call before this one awaits no tool any more, even if the agent ran none."""
        outputs = (each for each in map(_read, reversed(exchange.messages)) if each and each.role == "assistant")
        if self._loose and (last := next(outputs, None)):
            mark = fingerprint(last)
            if alike := [loose for loose in self._loose if loose.output == mark]:
                self._loose.remove(min(alike, key=lambda loose: len(loose.awaited)))

    def _asking_for(self, run: ToolRun) -> OpenSession | None:
        """The session whose model asked for a tool that runs outside any."""
        own = self._own_loose.get()
        if own and own.call_for(run, exact=True):
            return own
        self.settle(lambda call, _: call.is_whole)
        for exact in (True, False):
            for sessions in (self._open, self._loose):
                asking = [session for session in sessions if session.call_for(run, exact=exact)]
                if own in asking:
                    return own
                if len(asking) == 1:
                    return asking[0]
                if asking:
                    # A guess could give one user's result to another. The next request still shows the result.
                    cure = "start the thread's work with contextvars.copy_context().run"
                    warn_once("ambiguous", f"several sessions asked for `{run.name}`, so its run was left out; {cure}.")
                    return None
        return next(iter(self._open)) if len(self._open) == 1 and own is None else None

    def _end_if_quiet(self, session: OpenSession) -> None:
        if session.ending and all(owner is not session for owner, _ in self._calls.values()):
            ending, session.ending = session.ending, None
            self.write(session, head=ending)


def with_packages(metadata: dict[str, Any]) -> dict[str, Any]:
    """The metadata with the versions of Python, Rehearing and each loaded SDK or framework."""
    packages = {name: _version(name) for module, name in _PACKAGES.items() if module in sys.modules}
    return {"packages": {"python": sys.version.split()[0], "rehearing": RELEASE, **packages}, **metadata}


def _read(raw: RawMessage | None) -> Message | None:
    return None if raw is None or message_problem(raw) else Message(raw)


def _agree(call: Call, given: Any) -> bool:
    """Whether the tool got what the model asked for. The agent may have added arguments of its own."""
    asked = json_object(call.arguments or "{}")
    return asked is not None and isinstance(given, dict) and all(given.get(k) == v for k, v in asked.items())


@cache
def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
