"""Logs with one message a record. A session id gathers them; without one, a system message opens a session."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from evidence_schema.messages import PROMPT_ROLES
from evidence_schema.records import Session
from rehearing.ingest.importers import conversations, transcripts
from rehearing.ingest.importers.dialects.messages import is_message
from rehearing.ingest.importers.grouping import grouped
from rehearing.ingest.importers.json_records import Broken
from rehearing.ingest.importers.records import (
    SESSION_KEYS,
    TIME_KEYS,
    Complain,
    Ids,
    Records,
    first_of,
    reported,
    session_key,
)
from rehearing.ingest.unread import possible_calls
from rehearing.protocols.chat_form import Json, only, without

NAME = "one message a line, as in the transcripts of Claude Code, Cursor, Codex and pi"
_OF_THE_SESSION = (*SESSION_KEYS, *TIME_KEYS, "model", "prompt_version", "agent", "scene", "tools")
_NAMED = re.compile(rf'"(?:{"|".join(SESSION_KEYS)})"\s*:\s*(?:"([^"\\]+)"|(\d+))\s*[,}}]')


class Gap(NamedTuple):
    """What stands for a record that could not be read, and may have been a message."""

    was_message: bool
    session: str | None


class _Row(NamedTuple):
    position: int
    place: str
    message: Json


def recognises(record: object) -> bool:
    """A list counts only if its messages name their sessions: else it is one conversation."""
    if isinstance(record, list):
        return bool(record) and all(is_message(each) and session_key(each) for each in record)
    return is_message(record) or (transcripts.is_row(record) and not conversations.recognises(record))


def gap(record: Any) -> Gap:
    """What an unreadable record tells of the message that it may have held."""
    if isinstance(record, Broken):
        named = _NAMED.search(record.excerpt)
        was_message = record.excerpt.startswith("{") or '":' in record.excerpt
        return Gap(was_message, named and (named[1] or named[2]))
    if not isinstance(record, dict):
        return Gap(False, None)
    told = without(record, _OF_THE_SESSION)
    return Gap(bool(first_of(told, ("content", "tool_calls")) or possible_calls(told)), session_key(record))


def read(records: Records, now: datetime, complain: Complain) -> Iterator[tuple[str, Session]]:
    """The sessions, once all the records are in."""
    ids, gaps = Ids(), _Gaps()
    for number, (_, rows) in enumerate(grouped(_keyed(records, gaps, complain))):
        with reported(rows[0].place, complain):
            session = _session(rows, gaps, now + timedelta(microseconds=number))
            session.id = session.id or ids.of([row.message for row in rows])
            yield rows[0].place, session


def _session(rows: list[_Row], gaps: _Gaps, now: datetime) -> Session:
    first = rows[0].message
    line = {key: value for row in reversed(rows) for key, value in only(row.message, _OF_THE_SESSION).items()}
    key = session_key(first)
    lost = gaps.first_in(key, rows[0].position, rows[-1].position, first.get("role") in PROMPT_ROLES)
    if lost and key:  # the store lets a session grow but not change, so only thus can the mended file be added
        rows = [row for row in rows if row.position < lost[0]]
    messages = [without(message, _OF_THE_SESSION) for message in transcripts.tidied([row.message for row in rows])]
    session = conversations.session_from(line | {"id": key, "messages": messages}, now)
    if lost:
        session.status = "incomplete"
        session.note = f"line {lost[1].rpartition(':')[2]} of its log is broken; mend it and import again"
    elif not any(message.role in ("user", *PROMPT_ROLES) for message in session.messages):
        session.status, session.note = "incomplete", "its log holds neither a prompt nor a question"
    return session


class _Gaps:
    """Where messages were lost, each as the number of rows before it and its place."""

    def __init__(self) -> None:
        self._named: dict[str, tuple[int, str]] = {}
        self._nameless: list[tuple[int, str]] = []

    def add(self, gap: Gap, position: int, place: str) -> None:
        if gap.was_message and gap.session:
            self._named.setdefault(gap.session, (position, place))
        elif gap.was_message:
            self._nameless.append((position, place))

    def first_in(self, key: str | None, first: int, last: int, has_opening: bool) -> tuple[int, str] | None:
        """A gap that names no session counts against each one that spans it or touches it."""
        index = bisect_left(self._nameless, (first + has_opening, ""))
        found = [each for each in self._nameless[index : index + 1] if each[0] <= last + 1]
        return min([*found, self._named[key]] if key in self._named else found, default=None)


def _keyed(records: Records, gaps: _Gaps, complain: Complain) -> Iterator[tuple[str, _Row]]:
    transcript = transcripts.Transcript()
    opened, position, previous = 0, 0, None
    for place, record in records:
        if isinstance(record, Gap):
            gaps.add(record, position, place)
            if record.session and (key := transcript.last_key) and key.startswith(record.session):
                gaps.add(record._replace(session=key), position, place)  # a sub-agent's rows name its parent
            continue
        with reported(place, complain):
            for each in record if isinstance(record, list) else [record]:
                if message := transcript.message(each) if transcripts.is_row(each) else each:
                    role = message.get("role") or message.get("type")
                    opened += role == "system" and previous not in PROMPT_ROLES
                    previous, key = role, session_key(message)
                    yield f"named {key}" if key else str(opened), _Row(position, place, message)
                    position += 1
