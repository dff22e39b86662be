"""The recorder: evidence from inside a Python agent."""

import atexit
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args, overload
from uuid import uuid4

from evidence_schema.records import Tier
from rehearing.ingest.loader import Loader
from rehearing.ingest.recorder.open_sessions import OpenSessions
from rehearing.ingest.recorder.readable import readable_text
from rehearing.ingest.recorder.session_handle import SessionHandle
from rehearing.ingest.recorder.stand_ins import GATEWAY, stand_in
from rehearing.ingest.recorder.tool_hook import watched
from rehearing.ingest.recorder.transport import attach
from rehearing.ingest.safety import in_turn, safely, warn_once
from rehearing.ingest.spool import Spool, masker_of

_WAIT_AT_EXIT = 3.0
# One for each config, so that a recorder made per request does not cost a process.
_loaders: dict[Path, Loader] = {}


class Recorder:
    """Records model calls and tool runs. It never raises into the agent, and never waits for the database.

    `config` is the path of `rehearing.toml`; by default the one in the working folder, which need not exist.
    Without `agent`, each decision gets its agent's name from the OpenAI Agents SDK or LangGraph.
    """

    def __init__(
        self,
        *,
        prompt_version: str | None = None,
        agent: str | None = None,
        agent_version: str | None = None,
        config: str | os.PathLike[str] | None = None,
    ) -> None:
        labels = _texts(prompt_version=prompt_version, agent=agent, agent_version=agent_version)
        # None if the config cannot be read: without its privacy rules, nothing may be written.
        self._sessions = None if _is_in_a_run() else safely(_open_sessions, config, labels)

    def wrap[Client](self, client: Client) -> Client:
        """Record the model calls of a client and its copies, and return it.

        It is a client of `openai`, `anthropic` or `ollama`, or a LangChain chat model that uses one.
        """
        if self._sessions:
            safely(attach, client, self._sessions)
            in_turn(self._sessions.loader.keep_running)
        return client

    @overload
    def tool[Function: Callable[..., Any]](
        self, function: Function, /, *, writes: bool | None = None, name: str | None = None
    ) -> Function: ...
    @overload
    def tool[Function: Callable[..., Any]](
        self, /, *, writes: bool | None = None, name: str | None = None
    ) -> Callable[[Function], Function]: ...
    def tool(self, function: Any = None, /, *, writes: bool | None = None, name: str | None = None) -> Any:
        """Record a tool's runs. `writes` says whether it changes anything; `name` is what the model calls it."""
        if function is None:
            return partial(self.tool, writes=writes, name=name)
        if _is_in_a_run():
            return stand_in(function, name, writes)
        return watched(function, self._sessions, name, writes) if self._sessions else function

    def session(
        self,
        scene: str | None = None,
        *,
        id: str | None = None,
        tier: Tier | None = None,
        description: str | None = None,
        **metadata: Any,
    ) -> SessionHandle:
        """One conversation, for `with` or `async with`. An exception marks it failed, and passes on."""
        if tier is not None and tier not in get_args(Tier):
            warn_once("tier", f"the tier {tier!r} was left out; use one of {', '.join(get_args(Tier))}.")
            tier = None
        id = uuid4().hex if id is None or id == "" else readable_text(id)
        return SessionHandle(self._sessions, id, _texts(scene=scene, tier=tier, description=description), metadata)

    def flush(self, timeout: float = 30.0) -> bool:
        """Load what is recorded into the store now. False: it could not be, and stays on disk for later."""
        if not self._sessions:
            return False
        in_turn(self._sessions.settle, lambda call, _: call.is_whole)
        return bool(safely(self._sessions.loader.flush, timeout))


def _open_sessions(config: str | os.PathLike[str] | None, labels: dict[str, str]) -> OpenSessions:
    path = Path(config or "rehearing.toml").absolute()
    spool = Spool(path, masker_of(path))
    if config and not path.exists():
        warn_once("config", f"{path} does not exist, so the default store and privacy rules apply.")
    return OpenSessions(spool, _loaders.setdefault(path, Loader(path)), labels)


def _is_in_a_run() -> bool:
    """Rehearing has started this agent to test it. It then records nothing, and its tools are answered for it."""
    return GATEWAY in os.environ


def _texts(**values: Any) -> dict[str, str]:
    return {name: readable_text(value) for name, value in values.items() if value is not None}


@atexit.register
def close_all() -> None:
    """Record the calls that are still open, wait a little for the store, and let the loaders end."""
    for sessions in list(OpenSessions.alive):
        in_turn(sessions.settle, lambda call, _: True)
    while _loaders:
        safely(_loaders.popitem()[1].close, _WAIT_AT_EXIT)
