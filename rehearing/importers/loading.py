"""Importing files into the store, in batches, with what went wrong on the way."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evidence_schema.codec import hash_of
from evidence_schema.records import Session
from evidence_schema.saving import save_sessions
from evidence_schema.store import Store
from rehearing.errors import UserError
from rehearing.importers.session_lines import from_line

_BATCH_BYTES = 4_000_000
_BATCH_SESSIONS = 1000


@dataclass(slots=True)
class Imported:
    sessions: int = 0
    calls: int = 0
    decisions: int = 0
    known: int = 0
    extended: int = 0
    without_model: int = 0
    problems: int = 0


@dataclass(slots=True)
class Importer:
    store: Store
    complain: Callable[[str], None]
    model: str | None = None
    id_prefix: str = ""
    counts: Imported = field(default_factory=Imported)

    def add_file(self, path: Path) -> None:
        try:
            self._add(self._read(path))
        except OSError as error:
            self._problem(str(path), f"it cannot be read: {error.strerror}")

    def _read(self, path: Path) -> Iterator[tuple[str, Session, int]]:
        now = datetime.now(UTC)
        twins: Counter[str] = Counter()
        with path.open("rb") as file:
            for number, raw in enumerate(file, 1):
                place = f"{path}:{number}"
                try:
                    if not raw.strip():
                        continue
                    line = json.loads(raw)
                    if not isinstance(line, dict):
                        raise UserError("it is not a JSON object")
                    session = from_line(
                        {**line, "model": line.get("model") or self.model}, now + timedelta(microseconds=number)
                    )
                except (ValueError, RecursionError) as error:
                    self._problem(place, f"it is not valid JSON: {error}")
                except UserError as error:
                    self._problem(place, str(error))
                else:
                    if not session.id:
                        key = hash_of(line)[:16]
                        twins[key] += 1
                        session.id = key if twins[key] == 1 else f"{key}-{twins[key]}"
                    session.id = self.id_prefix + session.id
                    yield place, session, len(raw)

    def _add(self, sessions: Iterable[tuple[str, Session, int]]) -> None:
        batch: list[tuple[str, Session]] = []
        size = 0
        for place, session, length in sessions:
            batch.append((place, session))
            size += length
            if size >= _BATCH_BYTES or len(batch) == _BATCH_SESSIONS:
                self._save(batch)
                batch, size = [], 0
        self._save(batch)

    def _save(self, batch: list[tuple[str, Session]]) -> None:
        counts = self.counts
        for (place, session), saved in zip(batch, save_sessions(self.store, [s for _, s in batch]), strict=True):
            if saved == "conflict":
                self._problem(place, f"the id {session.id!r} already names another conversation; give it its own")
            elif saved == "added":
                counts.sessions += 1
                counts.calls += len(session.calls)
                counts.decisions += len(session.decisions)
                counts.without_model += session.model is None
            else:
                counts.known += saved == "known"
                counts.extended += saved == "extended"

    def _problem(self, place: str, cause: str) -> None:
        self.counts.problems += 1
        self.complain(f"{place}: {cause}.")
