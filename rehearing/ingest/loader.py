"""The loader: a process beside the agent that loads the spool into the store twice a second.

Inside the agent it would compete for the interpreter, a fork could copy its connections in mid-use, and it would die
with the agent. It ends when the agent has, after one last load. Of the loaders of one folder, one works at a time.
"""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from rehearing.ingest import spool
from rehearing.ingest.safety import cause_of, warn_once

if TYPE_CHECKING:
    from evidence_schema.store import Store

_PERIOD = 0.5
_TICK = 0.05
_PAUSE_AFTER_FAULT = 2.0
_PATIENCE = 5.0  # for a history that another machine has yet to load
_PROBLEM = "problem.txt"  # in the spool's folder, while loads fail


class Loader:
    """The agent's side of its loader. A forked child shares its parent's."""

    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        self._process: subprocess.Popen[bytes] | None = None
        self._pid, self._started, self._checked = os.getpid(), time.time(), -math.inf

    def keep_running(self) -> None:
        """Start the loader unless it runs, and pass on what it has reported. It is cheap to call often."""
        if time.monotonic() - self._checked < _PAUSE_AFTER_FAULT:
            return
        self._checked = time.monotonic()
        folder = spool.writable_folder(self._config_path)
        if self._process is None or (self._pid == os.getpid() and self._process.poll() is not None):
            command = [sys.executable, "-P", "-m", __name__, str(self._config_path), str(folder)]
            quiet = subprocess.DEVNULL
            # In a session of its own, a signal to the agent's process group does not reach it while it starts.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )
            self._pid = os.getpid()
        _has_failed(folder, since=self._started)

    def flush(self, timeout: float) -> bool:
        """Wait until all that is recorded is loaded, and say whether it was. If not, it stays in the spool."""
        since, deadline = time.time(), time.monotonic() + timeout
        for folder in spool.spool_folders(self._config_path):
            for path in folder.glob(f"*{spool.OPEN}"):
                spool.take(path)
            files = list(folder.glob(f"*{spool.TAKEN}"))
            while files := [path for path in files if path.exists()]:
                self.keep_running()
                if _has_failed(folder, since) or time.monotonic() > deadline:
                    return False
                time.sleep(_TICK / 5)
        return True

    def close(self, timeout: float) -> bool:
        """Flush, and let the loader end."""
        is_loaded = self._process is None or self.flush(timeout)
        if (process := self._process) and process.stdin and self._pid == os.getpid():
            self._process, self._checked = None, -math.inf
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):  # it goes on for any forked child, or finishes by itself
                process.wait(_PERIOD)
        return is_loaded


def _has_failed(folder: Path, since: float) -> bool:
    """Whether a load has failed since then. If so, the user is told."""
    with suppress(FileNotFoundError):
        if (folder / _PROBLEM).stat().st_mtime >= since and (problem := (folder / _PROBLEM).read_text("utf-8")):
            warn_once("loader", f"recorded calls are not reaching the store, and wait in {folder}. {problem}")
            return True
    return False


def _load(config_path: Path, folder: Path, patience: float) -> bool:
    """Load once, by the config as it is now, and say whether that worked."""
    from rehearing.config.settings import Config, load_config
    from rehearing.ingest.collect import collect

    try:
        config = load_config(config_path) if config_path.exists() else Config(path=config_path)
        store = _store(config.database_url)
        collect(config, store, patience=patience)
        if store.is_sqlite:  # its file may be moved or deleted before the next load
            store.close()
            _store.cache_clear()
        (folder / _PROBLEM).unlink(missing_ok=True)
    except Exception as error:
        _store.cache_clear()
        with suppress(OSError):
            (folder / _PROBLEM).write_text(cause_of(error), "utf-8")
        return False
    return True


@lru_cache(maxsize=1)
def _store(url: str) -> Store:
    from evidence_schema.store import Store

    return Store(url)


def _serve(config_path: Path, folder: Path) -> None:
    from filelock import FileLock, Timeout

    agent_ended = threading.Event()

    def watch_agent() -> None:
        os.read(sys.stdin.fileno(), 1)  # nothing comes, until the agent and all its forks have closed the pipe
        agent_ended.set()

    threading.Thread(target=watch_agent, daemon=True).start()
    turn = FileLock(folder / "loader.lock", mode=0o600)
    while not agent_ended.is_set() and not turn.is_locked:
        with suppress(Timeout):
            turn.acquire(timeout=_PERIOD)
    if agent_ended.is_set() and not spool.waiting(folder):
        return
    has_worked, last = _load(config_path, folder, _PATIENCE), time.monotonic()  # ready before the first call ends
    while not agent_ended.wait(_TICK if has_worked else _PAUSE_AFTER_FAULT):
        files = [path for each in spool.spool_folders(config_path) for path in spool.waiting(each)]
        if files and (time.monotonic() - last > _PERIOD or any(path.suffix == spool.TAKEN for path in files)):
            last = time.monotonic()
            has_worked = _load(config_path, folder, _PATIENCE)
    if spool.waiting(folder):
        _load(config_path, folder, patience=0)


if __name__ == "__main__":
    # A service manager signals every process at once, and the agent may still record while it shuts down.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _serve(Path(sys.argv[1]), Path(sys.argv[2]))
