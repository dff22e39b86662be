"""Logs with one message a record. A session id gathers them; without one, a system message opens a session."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from evidence_schema.messages import PROMPT_ROLES
from evidence_schema.records import Session
from rehearing.importers import conversations
from rehearing.importers.conversations import is_message, session_from
from rehearing.importers.grouping import grouped
from rehearing.importers.records import SESSION_KEYS, TIME_KEYS, Complain, Ids, Records, first_of, reported, session_key

NAME = "one message a line"
_OF_THE_SESSION = (*SESSION_KEYS, *TIME_KEYS, "model", "prompt_version", "agent", "scene", "tools")


def recognises(record: object) -> bool:
    """A list counts only if its messages name their sessions: else it is one conversation."""
    if isinstance(record, list):
        return bool(record) and all(is_message(each) and session_key(each) for each in record)
    return is_message(record) or (is_message(first_of(record, ["message"])) and not conversations.recognises(record))


def sessions(records: Records, now: datetime, complain: Complain) -> Iterator[tuple[str, Session]]:
    ids = Ids()
    for number, (_, group) in enumerate(grouped(_keyed(records))):
        place, rows = group[0][0], [row for _, row in group]
        with reported(place, complain):
            line = {key: row[key] for row in reversed(rows) for key in _OF_THE_SESSION if row.get(key) is not None}
            messages = [{k: v for k, v in row.items() if k not in _OF_THE_SESSION} for row in rows]
            line |= {"id": session_key(rows[0]), "messages": messages}
            session = session_from(line, now + timedelta(microseconds=number))
            session.id = session.id or ids.of(rows)
            yield place, session


def _keyed(records: Records) -> Iterator[tuple[str, tuple[str, dict[str, Any]]]]:
    opened, previous = 0, None
    for place, record in records:
        for row in record if isinstance(record, list) else [record]:
            if not is_message(row):
                row = {key: row[key] for key in _OF_THE_SESSION if key in row} | row["message"]
            opened += row.get("role") == "system" and previous not in PROMPT_ROLES
            previous, key = row.get("role"), session_key(row)
            yield f"named {key}" if key else str(opened), (place, row)
