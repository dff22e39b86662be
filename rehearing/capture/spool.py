"""Appending what is recorded to one file per session: nothing waits for the database or dies with the process."""

import os
import threading
import tomllib
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evidence_schema.codec import digest, to_bytes
from rehearing.events import Event, Exchange
from rehearing.files import read_text
from rehearing.privacy import Masker, Privacy

SUFFIX = ".jsonl"
TAKEN = ".taken"  # the collector has the file, and writers start a new one
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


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
        self._end = (0, 0)  # the file and its size, as this log left them
        self._lock, self._pid = threading.Lock(), os.getpid()

    def head(self, **session_fields: Any) -> None:
        self._append({"head": self._spool.masker.value(_plain(session_fields))}, {})

    def add(self, event: Event) -> None:
        values = _plain({field.name: getattr(event, field.name) for field in fields(event)})
        pieces: dict[str, Any] = {}

        def named(value: Any) -> str:
            pieces[key := digest(to_bytes(value))[:16]] = value
            return key

        if isinstance(event, Exchange):
            values["messages"] = [named(message) for message in event.messages]
            values |= {key: named(values[key]) for key in ("output", "tools") if key in values}
        self._append({type(event).__name__: self._spool.masker.value(values)}, pieces)

    def _append(self, entry: dict[str, Any], pieces: dict[str, Any]) -> None:
        if self._pid != os.getpid():  # a fork may have copied the lock while it was held
            self._lock, self._pid = threading.Lock(), os.getpid()
        entry |= {"session": self.id, "at": datetime.now(UTC).isoformat(), "nonce": os.urandom(6).hex()}
        with self._lock:
            while not self._write(entry, pieces):
                pass

    def _write(self, entry: dict[str, Any], pieces: dict[str, Any]) -> bool:
        """False if the collector took the file meanwhile. It drops what it thus gets twice."""
        try:
            descriptor = os.open(self._path, _FLAGS, 0o600)
        except FileNotFoundError:
            for folder in (self._spool.folder.parent, self._spool.folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            return False
        with os.fdopen(descriptor, "wb") as file:
            before = os.fstat(descriptor)
            if (before.st_ino, before.st_size) != self._end:
                self._written.clear()
            new = {key: self._spool.masker.value(value) for key, value in pieces.items() if key not in self._written}
            # The first line end keeps this entry apart from one that a crash cut short.
            line = b"\n" + to_bytes({**entry, "pieces": new}) + b"\n"
            file.write(line)
            file.flush()
            self._written.update(new)
            self._end = before.st_ino, before.st_size + len(line)
            try:
                return os.stat(self._path).st_ino == before.st_ino  # noqa: PTH116
            except FileNotFoundError:
                return False


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {k: v.isoformat() if isinstance(v, datetime) else v for k, v in values.items() if v is not None}
