"""Importing files into the store, in batches, with what went wrong on the way."""

import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from evidence_schema.errors import StoreError
from evidence_schema.records import Session
from evidence_schema.sessions.foreign_files import MAGIC, OtherDatabase, OwnStore
from evidence_schema.sessions.saving import save_together
from evidence_schema.sessions.to_rows import Rows
from evidence_schema.store import Store
from evidence_schema.upkeep.store_file import sessions_in_store
from rehearing.conversation.masking import Masker, Privacy
from rehearing.errors import UserError
from rehearing.ingest.admit import admit
from rehearing.ingest.importers import summary_tables
from rehearing.ingest.importers.formats import KNOWN, UnknownFormat, evidence_in
from rehearing.ingest.importers.json_records import TOO_LARGE
from rehearing.ingest.importers.records import reported
from rehearing.ingest.importers.sources import STANDARD_INPUT, Source, files_in, opened
from rehearing.ingest.importers.traces.sessions import Traces
from rehearing.ingest.importers.traces.spans import Span

_BATCH_BYTES = 6_000_000
_BATCH_SESSIONS = 1000
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


@dataclass(slots=True)
class Imported:
    """What an import came to."""

    sessions: int = 0
    calls: int = 0
    decisions: int = 0
    known: int = 0
    extended: int = 0
    without_model: int = 0
    incomplete: int = 0
    problems: int = 0
    passed_over: list[Path] = field(default_factory=list)  # a folder's files that are not evidence


@dataclass(slots=True)
class Importer:
    """The way from files into one store. `model` is that of sessions that name none."""

    store: Store
    complain: Callable[[str], None]
    model: str | None = None
    id_prefix: str = ""
    masker: Masker = field(default_factory=lambda: Masker(Privacy()))
    counts: Imported = field(default_factory=Imported)

    def add_file(self, *paths: Path) -> None:
        """Files, folders, or `-` for standard input. The spans of one trace may lie in several of them."""
        self._add(self._sessions(paths))

    def _sessions(self, paths: Iterable[Path]) -> Iterator[tuple[str, Session]]:
        traces = Traces()
        for path, was_named in self._files(paths):
            for place, found in self._read(path, was_named):
                if isinstance(found, Span):
                    traces.add(str(path), place, found)
                else:
                    yield place, found
        yield from traces.sessions(datetime.now(UTC), self._problem)

    def _files(self, paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
        """Each file, and whether it was named or only found in a folder."""
        for path in paths:
            if path == STANDARD_INPUT or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir may raise)
                yield path, True
                continue
            files = list(files_in(path, lambda error: self._unreadable(error.filename, error)))
            before = len(self.counts.passed_over)
            yield from ((file, False) for file in files)
            if len(self.counts.passed_over) - before == len(files):
                self._problem(str(path), f"it holds no file in a known format. Known: {KNOWN}")

    def _read(self, path: Path, was_named: bool) -> Iterator[tuple[str, Session | Span]]:
        name, now = "standard input" if path == STANDARD_INPUT else str(path), datetime.now(UTC)
        try:
            with opened(path) as (source, is_on_disk):
                try:
                    if source.head.startswith(MAGIC):
                        yield from self._database(path if is_on_disk else source, name, now)
                    else:
                        yield from evidence_in(io.BufferedReader(source), name, now, self._problem)
                except UnknownFormat as error:
                    if not was_named and not (error.fault and _JSON_SUFFIXES.intersection(path.suffixes)):
                        self.counts.passed_over.append(path)
                    elif not source.fault:
                        self._problem(name, str(error))
                if source.fault:
                    self._problem(name, source.fault)
                elif was_named and not source.size:
                    self._problem(name, "it is empty; export it again")
        except (StoreError, UserError) as error:
            self._problem(name, str(error))
        except OSError as error:
            self._unreadable(name, error)
        except MemoryError:
            self._problem(name, TOO_LARGE)

    def _database(self, file: Path | Source, name: str, now: datetime) -> Iterator[tuple[str, Session]]:
        with TemporaryDirectory() as folder:
            path = file if isinstance(file, Path) else Path(folder, "copy.db")
            if isinstance(file, Source):  # SQLite reads only from a file
                with path.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
            try:
                yield from summary_tables.sessions(path, name, now, self._problem)
            except OwnStore:
                yield from ((f"{name}[{session.id}]", session) for session in sessions_in_store(path))
            except OtherDatabase:
                raise UnknownFormat from None

    def _add(self, sessions: Iterable[tuple[str, Session]]) -> None:
        batch: list[tuple[str, Rows]] = []
        size = 0
        for place, session in sessions:
            if session.model is None and self.model:
                session.model = self.model
                for decision in session.decisions:
                    decision.model = decision.model or self.model
            session.id = self.id_prefix + session.id
            with reported(place, self._problem):
                rows = admit(session, self.masker)
                batch.append((place, rows))
                size += sum(300 + len(body) for body in rows.content.values())
            if size >= _BATCH_BYTES or len(batch) == _BATCH_SESSIONS:
                self._save(batch)
                batch, size = [], 0
        self._save(batch)

    def _save(self, batch: list[tuple[str, Rows]]) -> None:
        counts = self.counts
        for (place, rows), saved in zip(batch, save_together(self.store, [rows for _, rows in batch]), strict=True):
            if saved == "conflict":
                id = rows.session["session_id"]
                self._problem(place, f"the id {id!r} already names another conversation; give it its own")
            elif saved == "added":
                counts.sessions += 1
                counts.calls += len(rows.calls)
                counts.decisions += len(rows.decisions)
                counts.without_model += rows.session["model_name"] is None
                counts.incomplete += rows.session["status"] == "incomplete"
            else:
                counts.known += saved == "known"
                counts.extended += saved == "extended"

    def _unreadable(self, name: str, error: OSError) -> None:
        self._problem(name, f"it cannot be read: {error.strerror}")

    def _problem(self, place: str, cause: str) -> None:
        self.counts.problems += 1
        self.complain(f"{place}: {cause.removesuffix('.')}.")
