"""Appending what is recorded to one file per session: nothing waits for the database or dies with the process."""

import os
import threading
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from evidence_schema.codec import digest, to_bytes
from rehearing.events import Event, Exchange
from rehearing.files import read_text
from rehearing.privacy import Masker, Privacy

SUFFIX = ".jsonl"
TAKEN = ".taken"  # the collector has the file, and writers start a new one
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_NOTHING = object()


def spool_folder(config_path: Path) -> Path:
    return config_path.parent / ".rehearing" / "spool"


def waiting(folder: Path) -> bool:
    return folder.is_dir() and any(path.suffix in (SUFFIX, TAKEN) for path in folder.iterdir())


class Spool:
    def __init__(self, config_path: Path | None = None) -> None:
        self.config_path = Path(config_path or "rehearing.toml").absolute()
        self.folder = spool_folder(self.config_path)
        settings = tomllib.loads(read_text(self.config_path)) if self.config_path.exists() else {}
        self.masker = Masker(Privacy(**settings.get("privacy", {})))

    def log(self, session_id: str) -> "SessionLog":
        return SessionLog(self, session_id)


class SessionLog:
    """Each line is a JSON object. A message or tool set is written once to a file, and then named by its hash."""

    def __init__(self, spool: Spool, session_id: str) -> None:
        self.id = session_id
        self._spool = spool
        self._path = str(spool.folder / (digest(to_bytes(session_id)) + SUFFIX))
        self._written: set[str] = set()
        self._last: list[tuple[str, Any]] = []  # the pieces of the last exchange, with their hashes
        self._end = (0, 0)  # the file and its size, as this log left them
        self._lock, self._pid = threading.Lock(), os.getpid()

    def head(self, **session_fields: Any) -> None:
        self._append("head", _plain(session_fields), {}, [])

    def add(self, event: Event) -> None:
        """The event's messages and tools must not be changed afterwards."""
        values = _plain({name: getattr(event, name) for name in event.__slots__})
        named: dict[str, Any] = {}
        parts: list[tuple[str, Any]] = []
        if isinstance(event, Exchange):
            others = [key for key in ("tools", "output") if key in values]
            given = [*(values.pop(key) for key in others), *values.pop("messages")]
            # A request mostly repeats the last one, and comparing is far quicker than hashing.
            self._last = parts = [
                old if part is old[1] or part == old[1] else (_key(part), part)
                for part, old in zip(given, chain(self._last, repeat(("", _NOTHING))), strict=False)
            ]
            keys = [key for key, _ in parts]
            named = dict(zip(others, keys, strict=False), messages=keys[len(others) :])
            # A count holds no secret, but the word "token" in its name would cost a search for one.
            named |= {key: values.pop(key) for key in ("input_tokens", "output_tokens") if key in values}
        self._append(type(event).__name__, values, named, parts)

    def _append(self, kind: str, values: dict[str, Any], safe: dict[str, Any], parts: list[tuple[str, Any]]) -> None:
        if self._pid != os.getpid():  # a fork may have copied the lock while it was held
            self._lock, self._pid = threading.Lock(), os.getpid()
        entry = {"session": self.id, "at": datetime.now(UTC).isoformat(), "nonce": os.urandom(6).hex()}

        def line() -> bytes:
            new = {key: part for key, part in parts if key not in self._written}
            masked, *pieces = self._spool.masker.value([values, *new.values()])
            return to_bytes({kind: masked | safe, **entry, "pieces": dict(zip(new, pieces, strict=True))})

        with self._lock:
            while not self._write(line):
                pass
            self._written.update(key for key, _ in parts)

    def _write(self, line: Callable[[], bytes]) -> bool:
        """False if the collector took the file meanwhile. It drops what it thus gets twice."""
        try:
            descriptor = os.open(self._path, _FLAGS, 0o600)
        except FileNotFoundError:
            for folder in (self._spool.folder.parent, self._spool.folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            return False
        try:
            before = os.fstat(descriptor)
            if (before.st_ino, before.st_size) != self._end:
                self._written.clear()
            # The first line end keeps this entry apart from one that a crash cut short.
            data = rest = b"\n" + line() + b"\n"
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            self._end = before.st_ino, before.st_size + len(data)
            return os.stat(self._path).st_ino == before.st_ino  # noqa: PTH116
        except FileNotFoundError:
            return False
        finally:
            os.close(descriptor)


def _key(piece: Any) -> str:
    return digest(to_bytes(piece))[:16]


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {k: v.isoformat() if isinstance(v, datetime) else v for k, v in values.items() if v is not None}
