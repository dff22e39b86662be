"""The one entrance to the store: each session is vetted, masked and made into rows by itself, so none harms another."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, get_args

from evidence_schema.codec import storable, to_bytes, to_text
from evidence_schema.records import Session, SessionStatus, Tier
from evidence_schema.sessions.to_rows import Rows, to_rows
from rehearing.conversation.masking import Masker
from rehearing.errors import UserError
from rehearing.ingest.unread import unread

LABELS = ("model", "prompt_version", "agent", "agent_version", "scene")
LONGEST_LABEL = 500  # bytes; labels are indexed
_LARGEST_COUNT = 2**31 - 1  # of an integer column in Postgres
_EARLIEST, _LATEST = datetime(1971, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)


def admit(session: Session, masker: Masker) -> Rows:
    """The session's rows, which either database takes. The session itself is vetted and masked in place.

    A wrong label or shape raises `UserError` with the cause. A measure that cannot be true is left out.
    A recording that holds something unread is kept as incomplete, so that no target is judged against it.
    """
    with refusing_odd_shapes():
        _vet(session)
        if session.kind == "recording" and session.status != "incomplete" and (cause := unread(session)):
            session.status, session.note = "incomplete", cause
        session.id = masker.value(session.id)
        rows = to_rows(masker.session(session))
        # These become JSON only as they are inserted, where a fault would fail the whole batch.
        to_bytes([session.metadata, *(decision.params for decision in session.decisions)])
    for row in rows.decisions:
        if row["temperature"] is not None and not abs(row["temperature"]) <= _LARGEST_COUNT:
            row["temperature"] = None
    return rows


@contextmanager
def refusing_odd_shapes() -> Iterator[None]:
    """Turns the faults of reading a record that has another shape than it should into a `UserError`."""
    try:
        yield
    except RecursionError:
        raise UserError("it is nested too deeply") from None
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        # The error's own text may quote the record, which is not masked yet.
        raise UserError(f"a part of it does not have the shape of a conversation ({type(error).__name__})") from None


def label(values: dict[str, Any], key: str, longest: int | None = LONGEST_LABEL) -> str | None:
    """The value under the key as text that a column takes. A number counts as text."""
    value = values.get(key)
    if value is None:
        return None
    if type(value) not in (str, int, float):
        raise UserError(f"`{key}` must be text, not {to_text(value)[:40]}")
    if longest and len(str(value).encode(errors="replace")) > longest:
        raise UserError(f"`{key}` is longer than {longest} bytes; shorten it")
    return storable(str(value)).strip() or None


def is_plausible(time: datetime) -> bool:
    """Whether a model can have been called then."""
    return _EARLIEST < time < _LATEST


def _vet(session: Session) -> None:
    _vet_texts(session, "id", *LABELS)
    _vet_texts(session, "note", "description", longest=None)
    if not session.id:
        raise UserError("it has no id")
    _check_choice("tier", session.tier, (*get_args(Tier), None))
    _check_choice("status", session.status, get_args(SessionStatus))
    _check_choice("success", session.success, (True, False, None))
    session.time, session.ended = _time(session.time) or datetime.now(UTC), _time(session.ended)
    for decision in session.decisions:
        _vet_texts(decision, "model", "agent", "finish_reason")
        decision.time, decision.latency_ms = _time(decision.time), _count(decision.latency_ms)
        decision.input_tokens, decision.output_tokens = _count(decision.input_tokens), _count(decision.output_tokens)
        for call in decision.calls:
            call.time, call.latency_ms = _time(call.time), _count(call.latency_ms)
            call.writes = None if call.writes is None else bool(call.writes)


def _vet_texts(record: object, *names: str, longest: int | None = LONGEST_LABEL) -> None:
    for name in names:
        if (value := getattr(record, name)) is not None:
            setattr(record, name, label({name: value}, name, longest))


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise UserError(f"`{name}` must be one of {', '.join(map(to_text, choices))}")


def _time(time: datetime | None) -> datetime | None:
    if time and not time.tzinfo:
        time = time.replace(tzinfo=UTC)
    return time if time and is_plausible(time) else None


def _count(value: int | None) -> int | None:
    return value if type(value) is int and 0 <= value <= _LARGEST_COUNT else None
