"""The spool: files that what is recorded is appended to, so that nothing waits for the store or dies with a process.

Each writer has a file of its own. A line is one entry, as a JSON object. Messages and tool sets are its `pieces`: each
is written once to a file, and then named by a key. Release 0.1 wrote the same entries, in a file for each session.
"""

import heapq
import json
import marshal
import os
import re
import tempfile
import time
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evidence_schema.codec import digest, hash_of, to_bytes
from rehearing.conversation.events import Continuation, Event, Exchange, ToolRun
from rehearing.conversation.masking import Masker, Privacy
from rehearing.errors import UserError
from rehearing.files import read_text

OPEN = ".jsonl"
TAKEN = ".taken"  # it is ready to be loaded, and its writer starts a new file
SET_ASIDE = ".unreadable"
_LARGEST_FILE = 4_000_000
_MOST_MASKED_BYTES = 32_000_000
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
_NAMED_FIRST = re.compile(rb'\{"session":("(?:[^"\\]|\\.)*")')
_NAMED_LAST = (b'{"head"', b'{"Exchange"', b'{"ToolRun"')  # as release 0.1 began its lines

Json = dict[str, Any]


def spool_folders(config_path: Path) -> list[Path]:
    """The folders that hold a config's spool, of those that this user may write to."""
    return [folder for folder, is_shared in _places(config_path) if _is_usable(folder, is_shared)]


def writable_folder(config_path: Path) -> Path:
    """The first of the spool's places that can be written to. It is made if need be."""
    tried = []
    for folder, is_shared in _places(config_path):
        with suppress(OSError):
            folder.parent.mkdir(mode=0o700, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
        if _is_usable(folder, is_shared):
            return folder
        tried.append(str(folder))
    raise UserError(f"None of these folders can be written to: {', '.join(tried)}. Set TMPDIR to one that can.")


def _places(config_path: Path) -> Iterator[tuple[Path, bool]]:
    """Each place, and whether it lies in a folder of all users. A read-only container still has /dev/shm."""
    yield config_path.parent / ".rehearing" / "spool", False
    name = f"rehearing-{hash_of([os.path.realpath(config_path.parent), _user()])[:16]}"
    with suppress(FileNotFoundError):
        yield Path(tempfile.gettempdir(), name), True
    if Path("/dev/shm").is_dir():
        yield Path("/dev/shm", name), True


def _is_usable(folder: Path, is_shared: bool) -> bool:
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):  # noqa: PTH112 (Path.is_dir may raise)
        return False
    # Whoever else made it first could read the recordings, or plant some.
    return not is_shared or (folder.lstat().st_uid == _user() and not folder.is_symlink())


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


def waiting(folder: Path) -> list[Path]:
    """The folder's files that are not loaded yet."""
    return [path for path in folder.glob("*") if path.suffix in (OPEN, TAKEN)]


def take(path: Path) -> None:
    """Close a file to its writer, if it is still there."""
    with suppress(FileNotFoundError, PermissionError):  # Windows renames no open file
        path.rename(path.with_suffix(f".{time.time_ns()}{TAKEN}"))


def masker_of(config_path: Path) -> Masker:
    """The config's privacy rules alone, read without the libraries that check a whole config."""
    settings = tomllib.loads(read_text(config_path)) if config_path.exists() else {}
    return Masker(Privacy(**settings.get("privacy", {})))


class Spool:
    """Masks entries and appends them to this process's file. Threads must take turns at it."""

    def __init__(self, config_path: Path, masker: Masker) -> None:
        self.config_path, self.masker = config_path, masker
        self._path: Path | None = None
        self._pid = os.getpid()
        self._size = 0  # of the file, as this spool left it
        self._written: set[str] = set()  # the keys of that file's pieces
        # Each request repeats the history before it, and masking it again would take longer than all else.
        self._masked: dict[bytes, tuple[str, bytes]] = {}  # a piece as given, to its key and its masked JSON
        self._masked_bytes = 0

    def add(
        self,
        session: str | None,
        event: Event | None = None,
        *,
        head: Json | None = None,
        labels: Json | None = None,
        after: str | None = None,
    ) -> str:
        """Append one entry, and give its nonce. The arguments are the fields of `Entry`."""
        nonce = os.urandom(10).hex()
        entry: Json = {"session": session, "head": head and _plain(head), "labels": labels}
        values = _plain({each.name: getattr(event, each.name) for each in fields(event)}) if event else {}
        pieces: dict[str, bytes] = {}
        # These hold no secret, and the word "token" in a name would cost a search for one.
        unmasked: Json = {name: values.pop(name) for name in ("input_tokens", "output_tokens") if name in values}
        if isinstance(event, Exchange):
            unmasked["messages"] = [self._piece(message, pieces) for message in values.pop("messages")]
            unmasked |= {name: self._piece(values.pop(name), pieces) for name in ("tools", "output") if name in values}
            if "continuation" in values:
                unmasked["continuation"] = asdict(values.pop("continuation"))
        entry, values = self.masker.value([entry, values])
        entry |= {"at": datetime.now(UTC).isoformat(), "nonce": nonce, "after": after}
        if event:
            entry[type(event).__name__] = values | unmasked
        while not self._append(to_bytes(entry), pieces):
            pass
        return nonce

    def _piece(self, value: Any, pieces: dict[str, bytes]) -> str:
        # `marshal` takes a third of JSON's time, and its version 2 spells equal values alike.
        spelt = marshal.dumps(value, 2)
        if (known := self._masked.get(spelt)) is None:
            if self._masked_bytes > _MOST_MASKED_BYTES:
                self._masked, self._masked_bytes = {}, 0
            # The key is random, since a hash would confirm a guess of a secret in the piece.
            known = self._masked[spelt] = os.urandom(8).hex(), to_bytes(self.masker.value(value))
            self._masked_bytes += len(spelt) + len(known[1])
        key, masked = known
        pieces[key] = masked
        return key

    def _append(self, entry: bytes, pieces: dict[str, bytes]) -> bool:
        """False if the file was taken meanwhile. An entry that is thus written twice is loaded once."""
        if self._path is None or self._pid != os.getpid():
            self._path, self._pid = writable_folder(self.config_path) / f"{os.urandom(8).hex()}{OPEN}", os.getpid()
        try:
            descriptor = os.open(self._path, _FLAGS, 0o600)
        except FileNotFoundError, NotADirectoryError:  # its folder was moved away
            self._path = None
            return False
        try:
            file = os.fstat(descriptor)
            if not file.st_size or file.st_size != self._size:
                self._written.clear()
            new = b",".join(
                b'"%s":%s' % (key.encode(), data) for key, data in pieces.items() if key not in self._written
            )
            # The first line end keeps this entry apart from one that was cut short.
            line = rest = b'\n%s,"pieces":{%s}}\n' % (entry[:-1], new)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            self._size = file.st_size + len(line)
            self._written.update(pieces)
            if self._path.stat().st_ino != file.st_ino:
                return False
        except FileNotFoundError:
            return False
        finally:
            os.close(descriptor)
        if self._size > _LARGEST_FILE:
            take(self._path)
        return True


def _plain(values: Json) -> Json:
    return {k: v.isoformat() if isinstance(v, datetime) else v for k, v in values.items() if v is not None}


@dataclass(kw_only=True, slots=True)
class Entry:
    """One line of the spool."""

    session: str | None  # None: its session is found at loading, by its history or by `after`
    at: datetime
    nonce: str
    event: Event | None = None
    head: Json = field(default_factory=dict)  # fields of the session, which replace earlier ones
    labels: Json = field(default_factory=dict)  # fields that hold only if the session has none yet
    after: str | None = None  # for a tool run outside any session, the nonce of the model call that asked for it
    fault: str | None = None  # why it cannot be loaded
    line: Json  # as it was written, with every piece that it names


def read(paths: Iterable[Path]) -> list[Entry]:
    """The files' entries in the order in which they were written, each once."""
    merged = heapq.merge(*map(_entries, paths), key=lambda entry: entry.at)
    once: dict[str, Entry] = {}
    for entry in merged:
        once.setdefault(entry.nonce, entry)
    return list(once.values())


def _entries(path: Path) -> Iterator[Entry]:
    data = path.read_bytes()
    if data and not data.endswith(b"\n"):  # its writer may be in the middle of this line
        time.sleep(0.2)
        data = path.read_bytes()
    pieces: Json = {}
    session, at = None, datetime.fromtimestamp(path.stat().st_mtime, UTC)
    for line in filter(None, data.split(b"\n")):
        try:
            entry = _entry(json.loads(line), pieces)
            session, at = entry.session, entry.at
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            text = line.decode(errors="replace")
            fault = "an entry cannot be read, as when a crash or a full disk cuts it short"
            entry = Entry(
                session=_session_of(line, session), at=at, nonce=digest(line), fault=fault, line={"text": text}
            )
        yield entry


def _session_of(broken_line: bytes, of_line_before: str | None) -> str | None:
    with suppress(ValueError):
        if named := _NAMED_FIRST.match(broken_line):
            return str(json.loads(named[1]))
    return of_line_before if broken_line.startswith(_NAMED_LAST) else None


def _entry(line: Json, pieces: Json) -> Entry:
    pieces |= line["pieces"]
    event: Event | None = None
    if "Exchange" in line:
        values = _with_times(line["Exchange"])
        single = {name: values[name] for name in ("tools", "output") if name in values}
        line["pieces"] = {key: pieces[key] for key in (*values["messages"], *single.values())}
        values |= {name: pieces[key] for name, key in single.items()}
        values["messages"] = [pieces[key] for key in values["messages"]]
        if "continuation" in values:
            values["continuation"] = Continuation(**values["continuation"])
        event = Exchange(**values)
    elif "ToolRun" in line:
        event = ToolRun(**_with_times(line["ToolRun"]))
    return Entry(
        session=None if line["session"] is None else str(line["session"]),
        at=datetime.fromisoformat(line["at"]).astimezone(UTC),
        nonce=str(line["nonce"]),
        event=event,
        head=_with_times(line.get("head") or {}),
        labels=dict(line.get("labels") or {}),
        after=line.get("after"),
        line=line,
    )


def _with_times(values: Json) -> Json:
    return values | {name: datetime.fromisoformat(values[name]) for name in ("time", "ended") if name in values}


def put_back(folder: Path, entries: list[Entry]) -> Path:
    """Write entries that cannot be loaded yet to a new file that counts as taken, and give its path."""
    path = folder / f"{os.urandom(8).hex()}.part"
    _append_lines(path, [entry.line for entry in entries])
    return path.rename(path.with_suffix(TAKEN))


def set_aside(folder: Path, entry: Entry) -> Path:
    """Keep an entry that has a fault where no load reads it, in a file named after its session."""
    path = folder / f"{hash_of(entry.session)}{SET_ASIDE}"
    _append_lines(path, [{"cause": entry.fault} | entry.line])
    return path


def _append_lines(path: Path, lines: list[Json]) -> None:
    with os.fdopen(os.open(path, _FLAGS, 0o600), "ab") as file:
        file.writelines(to_bytes(line) + b"\n" for line in lines)


def set_aside_files(config_path: Path) -> list[Path]:
    """The files of entries that were set aside."""
    return [path for folder in spool_folders(config_path) for path in sorted(folder.glob(f"*{SET_ASIDE}"))]


def set_aside_notes(config_path: Path) -> Iterator[str]:
    """A sentence for each of those files, with its causes."""
    for path in set_aside_files(config_path):
        with path.open("rb") as file:
            causes = [_cause(line) for line in file if line.strip()]
        count = "1 record was" if len(causes) == 1 else f"{len(causes):,} records were"
        listed = "; ".join(list(dict.fromkeys(causes))[:3])
        yield f"{count} set aside and not stored: {listed}. Mend the cause, and delete {path}"


def _cause(line: bytes) -> str:
    try:
        return str(json.loads(line)["cause"])
    except ValueError, LookupError, TypeError:
        return "an earlier release could not read it"
