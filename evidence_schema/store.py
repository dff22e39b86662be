"""Opening the store, which creates and migrates itself, and its transactions."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evidence_schema.errors import ConnectionLost, StoreError

REVISION = "0002"
MIGRATIONS = Path(__file__).parent / "migrations"
_WRITERS_LOCK = 0x5245_4845  # any number, as long as every writer takes the same
_LOCK_WAIT_SECONDS = 30
OUTAGE_SECONDS = 30  # how long a run waits for Postgres to come back
_PAUSE_SECONDS = 0.5

Connection = sa.Connection  # for those who pass one on, and write no SQL


class Store:
    """A SQLite or Postgres database. The functions that query it take it as their first argument."""

    _waiting_for_server = False
    _away_since: float | None = None

    def __init__(self, url: str, *, durable: bool = False) -> None:
        """If `durable`, a commit to a SQLite file outlasts a power cut, as one to Postgres always does."""
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = url if self.is_sqlite else self.url.set(query={}).render_as_string(hide_password=True)
        # SQLite's own wait for its write lock is a slow poll, so threads queue here instead.
        self._queue: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()
        with self._explained():
            self.engine = _sqlite(self.url, durable) if self.is_sqlite else _postgres(self.url)
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A connection for queries."""
        with self._explained(), self._connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. Writers take turns, so each may rely on what it has just read."""
        with self._queue, self._explained(), self._connect() as connection, connection.begin():
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITERS_LOCK)))
            yield connection

    @contextmanager
    def riding_out_outages(self) -> Iterator[None]:
        """Within this block, every thread waits up to OUTAGE_SECONDS for a Postgres server that has gone away."""
        before, self._waiting_for_server = self._waiting_for_server, not self.is_sqlite
        try:
            yield
        finally:
            self._waiting_for_server = before

    def close(self) -> None:
        """Close the idle connections."""
        self.engine.dispose()

    def _connect(self) -> sa.Connection:
        while True:
            try:
                connection = self.engine.connect()
            except sa.exc.OperationalError:
                # All callers share one deadline, so that those who come later do not each wait anew.
                since = self._away_since = self._away_since or time.monotonic()
                if not self._waiting_for_server or time.monotonic() - since > OUTAGE_SECONDS:
                    raise
                time.sleep(_PAUSE_SECONDS)
            else:
                self._away_since = None
                return connection

    def _migrate(self) -> None:
        with self.reading() as connection:
            revision = self._revision(connection)
        if revision == REVISION:
            return
        from alembic import command, config, script  # slow to import, and seldom needed

        settings = config.Config()
        settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        known = {step.revision for step in script.ScriptDirectory.from_config(settings).walk_revisions()}
        if revision is not None and revision not in known:
            raise StoreError(
                f"The store {self.name} has schema {revision}, which is newer than this release knows "
                f"({REVISION}). Upgrade Rehearing to open it."
            )
        with self.writing() as connection:
            settings.attributes["connection"] = connection
            command.upgrade(settings, "head")

    def _revision(self, connection: sa.Connection) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        if "rehearing_version" in tables:
            return connection.exec_driver_sql("SELECT version_num FROM rehearing_version").scalar()
        if taken := {"request_session", "task_scene", "content"}.intersection(tables):
            raise StoreError(
                f"{self.name} has a table {min(taken)} that Rehearing did not make. "
                "Set `database` to a new database, and bring evidence in with `rehearing import`."
            )
        return None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, OSError) as error:
            if isinstance(error, BrokenPipeError | sa.exc.IntegrityError):
                raise
            cause = _cause(error)
            kind = ConnectionLost if _is_connection_lost(error) else StoreError
            raise kind(f"The store {self.name} cannot be used: {cause}. {_cure(cause)}") from None


def retrying[**P, T](step: Callable[P, T]) -> Callable[P, T]:
    """Call the function again when it loses its connection, for about OUTAGE_SECONDS. It must be safe to repeat."""

    @wraps(step)
    def retried(*args: P.args, **kwargs: P.kwargs) -> T:
        pauses_left = OUTAGE_SECONDS / _PAUSE_SECONDS
        while True:
            try:
                return step(*args, **kwargs)
            except ConnectionLost as error:
                if pauses_left <= 0:
                    raise StoreError(str(error)) from None
            pauses_left -= 1
            time.sleep(_PAUSE_SECONDS)

    return retried


def batches[T](items: Sequence[T], size: int = 5000) -> Iterator[Sequence[T]]:
    """Pieces small enough for one `IN (...)`."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _parse(url: str) -> sa.URL:
    if url.startswith("sqlite:///") and (path := url.removeprefix("sqlite:///")) not in ("", ":memory:"):
        if re.search(r"\?\w+=[^/]*$", path):
            raise StoreError("`database` takes no options after a SQLite file's name. Remove them, from the `?` on.")
        return sa.URL.create("sqlite", database=path)  # not parsed, since a folder's name may hold ?, # or %
    try:
        parsed = sa.make_url(url)
    except sa.exc.ArgumentError, ValueError:
        parsed = None
    if parsed and parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        if "@" in f"{parsed.host}{parsed.database}":  # the rest of the password, which messages would show
            raise StoreError("The password in `database` or REHEARING_DATABASE_URL has an @. Write it as %40.")
        return parsed.set(drivername="postgresql")
    raise StoreError("`database` must be like sqlite:///evidence.db or postgresql://user:password@host/name.")


def _sqlite(url: sa.URL, durable: bool) -> sa.Engine:
    path = Path(str(url.database))
    if not path.exists():
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its journal files the database's mode.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except ValueError:
            raise StoreError(f"{path} is not a file name in this locale. Use a UTF-8 locale, or rename it.") from None
    engine = sa.create_engine(
        url, connect_args={"timeout": _LOCK_WAIT_SECONDS, "isolation_level": None}, max_overflow=-1
    )

    @sa.event.listens_for(engine, "connect")
    def tune(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}; PRAGMA cache_size=-32000")

    @sa.event.listens_for(engine, "first_connect")
    def use_write_ahead_log(connection: sqlite3.Connection, _: object) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            from filelock import FileLock

            # This pragma does not wait for other processes, as statements do.
            with FileLock(f"{path}.lock", mode=0o600):
                connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; PRAGMA journal_mode=WAL")

    return engine


def _postgres(url: sa.URL) -> sa.Engine:
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        # No prepared statements: behind a transaction pooler, the next transaction gets another server connection.
        connect_args={"connect_timeout": 10, "client_encoding": "utf8", "prepare_threshold": None},
        pool_pre_ping=True,
        pool_timeout=600,
        hide_parameters=True,
    )


def _cause(error: sa.exc.DBAPIError | OSError) -> str:
    """The driver's own words, unless they may quote a stored value."""
    original = error.orig if isinstance(error, sa.exc.DBAPIError) else error
    if isinstance(error, sa.exc.DataError):
        return f"it refused a value ({type(original).__name__})"
    return str(original).strip().partition("\n")[0].partition(" with text '")[0]  # so SQLite quotes a bad value


def _is_connection_lost(error: sa.exc.DBAPIError | OSError) -> bool:
    return isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated


def _cure(cause: str) -> str:
    cures = {
        "locked": "Another program holds it; close that one and try again.",
        "full": "Free some disk space and try again.",
        "space": "Free some disk space and try again.",
        "I/O error": "Check that its disk works and has room, within any quota, and try again.",
        "readonly": "Check that you may write to the file and its folder.",
        "unable to open": "Check that it is a file, and that you may write to it and its folder.",
        "malformed": "Restore it from a backup, or move it away and import again.",
        "not a database": "Restore it from a backup, or set `database` to another file.",
        "password": "Check the user and password in `database` or REHEARING_DATABASE_URL.",
        "does not exist": "Create it, or check `database` and REHEARING_DATABASE_URL.",
        "connection": "Check that Postgres is running, and that `database` has its address.",
    }
    return next((cure for sign, cure in cures.items() if sign in cause), "Check `database` in the config.")
