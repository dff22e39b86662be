"""Rehearing's own JSON Lines form, both ways: one session a line."""

from dataclasses import fields
from datetime import datetime
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter

from evidence_schema.codec import to_text
from evidence_schema.records import Decision, Session, SessionStatus, Tier, ToolCall
from rehearing.conversation.building import checked_tools, to_session, typed_messages
from rehearing.errors import UserError
from rehearing.ingest.admit import LABELS, label
from rehearing.ingest.importers.times import to_time
from rehearing.protocols.chat import SETTINGS
from rehearing.protocols.chat_form import Json, only

DETAIL = "rehearing"  # what a recording knows beyond its messages
_OWN = {"id", "time", "messages", "tools", "tier", "success", DETAIL, *LABELS}
_FROM_MESSAGES = ("step", "output", "position", "calls", "call", "result", "result_position")
_TRUTHS = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(("false", "no", "0", "0.0"), False)


def from_line(line: Json, now: datetime) -> Session:
    """The line's session, whose id is empty if the line has none. Its settings are kept as metadata too."""
    if "messages" not in line:
        raise UserError("it has no `messages`")
    tier = (label(line, "tier") or "").upper() or None
    if tier not in (None, *get_args(Tier)):
        raise UserError(f"`tier` is {tier!r}; use P0, P1 or P2")
    success = line.get("success")
    if success not in (None, "") and str(success).lower() not in _TRUTHS:
        raise UserError(f"`success` is {to_text(success)[:40]}; use true or false")
    session = to_session(
        line["messages"],
        id=label(line, "id") or "",
        time=now if line.get("time") in (None, "") else to_time(line["time"]),
        tools=None if line.get("tools") is None else checked_tools(line["tools"]),
        params=only(line, SETTINGS),
        tier=tier,
        success=_TRUTHS.get(str(success).lower()),
        metadata={key: value for key, value in line.items() if key not in _OWN},
        **{key: label(line, key) for key in LABELS},
    )
    if line.get(DETAIL):
        try:
            _add_detail(session, line[DETAIL])
        except ValueError, TypeError, LookupError, AttributeError:
            raise UserError(f"`{DETAIL}` is not as `rehearing export` writes it; remove that key") from None
    return session


def to_line(session: Session) -> Json:
    """The line from which `from_line` makes the session again."""
    labels = {key: getattr(session, key) for key in (*LABELS, "tier", "success")}
    line = {"id": session.id, "time": session.time.isoformat(), **labels, "tools": session.tools}
    line = {key: value for key, value in line.items() if value is not None}
    line |= {key: value for key, value in session.metadata.items() if key not in _OWN}
    line["messages"] = session.raw_messages
    plain = from_line(line, session.time)
    detail = _differing(session, plain, ("status", "note", "description", "ended"))
    for name in ("decisions", "calls"):
        pairs = enumerate(zip(getattr(session, name), getattr(plain, name), strict=False))
        if changed := {str(i): found for i, (a, b) in pairs if (found := _differing(a, b, _measures(a)))}:
            detail[name] = changed
    return line | {DETAIL: detail} if detail else line


def _differing(record: Any, plain: Any, names: Any) -> Json:
    values = {name: getattr(record, name) for name in names if getattr(record, name) != getattr(plain, name)}
    if values.get("context"):
        values["context"] = [message.raw for message in values["context"]]
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in values.items()}


def _add_detail(session: Session, detail: Json) -> None:
    session.status = _adapter(SessionStatus).validate_python(detail.get("status", "complete"))
    session.note, session.description = (label(detail, key, None) for key in ("note", "description"))
    session.ended = to_time(detail["ended"]) if detail.get("ended") else None
    for index, values in detail.get("decisions", {}).items():
        decision, context = session.decisions[int(index)], values.get("context")
        _set_measures(decision, {name: value for name, value in values.items() if name != "context"})
        decision.context = None if context is None else typed_messages(context)
    calls = session.calls
    for index, values in detail.get("calls", {}).items():
        _set_measures(calls[int(index)], values)


def _measures(record: Decision | ToolCall) -> Json:
    """The type of each field that the messages alone do not give."""
    return {field.name: field.type for field in fields(record) if field.name not in _FROM_MESSAGES}


def _set_measures(record: Decision | ToolCall, values: Json) -> None:
    for name, kind in _measures(record).items():
        if name in values:
            setattr(record, name, _adapter(kind).validate_python(values[name]))


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
