"""Adding sessions to the store. Evidence is only ever added to."""

import json
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa

from evidence_schema.browsing import indexing
from evidence_schema.codec import unquoted
from evidence_schema.inserting import insert_rows
from evidence_schema.messages import Message
from evidence_schema.records import Session
from evidence_schema.sessions.loading import bodies
from evidence_schema.sessions.to_rows import Row, Rows, to_rows
from evidence_schema.store import Store, batches
from evidence_schema.tables import content, decision_snapshot, request_session, session_link, tool_call_log

# `extended`: the store had the start of this conversation, or an incomplete copy. `conflict`: it has another one.
Saved = Literal["added", "known", "extended", "conflict"]

# Built once, since building a statement takes longer than running it for one session.
_KEYS: sa.BindParameter[str] = sa.bindparam("keys", expanding=True)
_HEAD = ("session_id", "content_hashes", "message_count", "status", "model_name", "request_time", "metadata")
_HEADS = sa.select(*request_session.c[_HEAD]).where(request_session.c.session_id.in_(_KEYS))
_HASHES = sa.select(content.c.hash).where(content.c.hash.in_(_KEYS))


def save_sessions(store: Store, sessions: Sequence[Session]) -> list[Saved]:
    """Store them as they are, neither vetted nor masked."""
    return save_together(store, [to_rows(session) for session in sessions])


def save_together(store: Store, sessions: Sequence[Rows], *, replace: bool = False) -> list[Saved]:
    """Store them in one transaction, and say what became of each. With `replace`, those of the same ids go first."""
    with store.writing() as connection:
        delete_sessions(connection, [rows.session["session_id"] for rows in sessions] if replace else [])
        return save_rows(connection, sessions)


def save_rows(connection: sa.Connection, sessions: Sequence[Rows]) -> list[Saved]:
    """The same, within the caller's transaction."""
    held: dict[str, Row] = {}
    for ids in batches([rows.session["session_id"] for rows in sessions]):
        held |= {row["session_id"]: dict(row) for row in connection.execute(_HEADS, {"keys": ids}).mappings()}
    stored = set(held)
    outcomes: list[Saved] = []
    new: dict[str, Rows] = {}
    for rows in sessions:
        key = rows.session["session_id"]
        outcome = _relation(connection, rows, held[key]) if key in held else "added"
        if outcome in ("added", "extended"):
            new[key], held[key] = rows, rows.session
        outcomes.append(outcome)
    delete_sessions(connection, sorted(stored.intersection(new)))
    _insert(connection, list(new.values()))
    return outcomes


def stored_ids(connection: sa.Connection, ids: Sequence[str]) -> list[str]:
    """Those of the ids that name a stored session."""
    return [key for batch in batches(ids) for key in connection.scalars(_HEADS, {"keys": batch})]


def delete_sessions(connection: sa.Connection, ids: Sequence[str]) -> None:
    """Delete their rows. Their content stays until it is pruned."""
    for batch in batches(ids):
        indexing.remove(connection, batch)
        for table in (session_link, tool_call_log, decision_snapshot, request_session):
            connection.execute(table.delete().where(table.c.session_id.in_(batch)))


def _relation(connection: sa.Connection, rows: Rows, stored: Row) -> Saved:
    given = rows.session
    old, new = (row["content_hashes"][: row["message_count"]] for row in (stored, given))
    was_incomplete, is_incomplete = (row["status"] == "incomplete" for row in (stored, given))
    is_mended = was_incomplete and not is_incomplete
    if _start_alike(connection, rows, old, new):
        is_fuller = is_mended or (given["model_name"] and not stored["model_name"])
        return "extended" if len(new) > len(old) or (len(new) == len(old) and is_fuller) else "known"
    if (was_incomplete or is_incomplete) and _is_fetched_again(stored, given):
        return "extended" if is_mended or (was_incomplete and len(new) > len(old)) else "known"
    return "conflict"


def _start_alike(connection: sa.Connection, rows: Rows, old: list[str], new: list[str]) -> bool:
    """A message hashes otherwise when it is spelt otherwise, as by another logger or an earlier release."""
    differing = [(a, b) for a, b in zip(old, new, strict=False) if a != b]
    kept = bodies(connection, [a for a, _ in differing])
    return all(a in kept and _meaning(kept[a]) == _meaning(rows.content[b]) for a, b in differing)


def _meaning(body: str | bytes) -> tuple[object, ...]:
    message = Message(json.loads(body))
    calls = [(call.name, unquoted(call.arguments)) for call in message.calls]
    return message.role, message.raw["content"] if message.attachments else unquoted(message.text), calls


def _is_fetched_again(stored: Row, given: Row) -> bool:
    """Whether both stem from one recording, of which one copy lacks its content."""
    old, new = ((row["metadata"] or {}).get("trace_id") for row in (stored, given))
    return bool(old and old == new) or bool(stored["request_time"] == given["request_time"])


def _insert(connection: sa.Connection, sessions: list[Rows]) -> None:
    contents = {key: body for rows in sessions for key, body in rows.content.items()}
    for keys in batches(list(contents)):
        for key in connection.scalars(_HASHES, {"keys": keys}).all():
            del contents[key]
    for table, new in (
        (content, [{"hash": key, "body": body.decode()} for key, body in sorted(contents.items())]),
        (request_session, [rows.session for rows in sessions]),
        (decision_snapshot, [row for rows in sessions for row in rows.decisions]),
        (tool_call_log, [row for rows in sessions for row in rows.calls]),
    ):
        insert_rows(connection, table, new)
    indexing.add(connection, [indexing.Entry(rows.session, rows.calls, rows.words) for rows in sessions if rows.words])
