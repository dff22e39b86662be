"""Gathering the scattered parts of each session on disk, so that a log of any size fits in memory."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator

from rehearing.errors import UserError


class Groups[Part]:
    """Parts under keys, in a temporary SQLite file. It is nameless and private, so only our own pickles are read."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE parts (key BLOB, part BLOB); CREATE INDEX by_key ON parts (key)"
        )

    def add(self, key: str, part: Part) -> None:
        """Keep a part under that key."""
        row = key.encode(errors="surrogatepass"), pickle.dumps(part)
        try:
            self._database.execute("INSERT INTO parts VALUES (?, ?)", row)
        except sqlite3.Error as error:
            raise UserError(
                f"it cannot be sorted in the temporary folder ({error}); set TMPDIR to a larger one"
            ) from None

    def drain(self) -> Iterator[tuple[str, list[Part]]]:
        """Each key with its parts, both in order of first appearance. The file is then deleted."""
        try:
            for (key,) in self._database.execute("SELECT key FROM parts GROUP BY key ORDER BY min(rowid)"):
                rows = self._database.execute("SELECT part FROM parts WHERE key = ? ORDER BY rowid", (key,))
                yield key.decode(errors="surrogatepass"), [pickle.loads(part) for (part,) in rows]
        finally:
            self._database.close()


def grouped[Part](parts: Iterable[tuple[str, Part]]) -> Iterator[tuple[str, list[Part]]]:
    """Each key with its parts, in order of first appearance."""
    groups: Groups[Part] = Groups()
    for key, part in parts:
        groups.add(key, part)
    return groups.drain()
