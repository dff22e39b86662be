"""Reading a time as logs spell it."""

import re
import warnings
from datetime import UTC, datetime
from typing import Any

from dateutil import parser

from rehearing.errors import UserError
from rehearing.ingest.admit import is_plausible


def to_time(value: Any) -> datetime:
    """A time with no zone is UTC. A number counts seconds, or thousandths of them and so on, from 1970."""
    text = str(value).strip()[:100]
    try:
        time = _parsed(text)
        time = time if time.tzinfo else time.replace(tzinfo=UTC)
        if is_plausible(time):
            return time
    except ValueError, OverflowError, parser.UnknownTimezoneWarning:
        pass
    raise UserError(f"the time {text!r} is unclear; write it like 2026-12-28T09:14:00+08:00")


def _parsed(text: str) -> datetime:
    if re.fullmatch(r"\d{9,}(?:\.\d+)?(?:e\+?\d+)?", text) and not (text.isdecimal() and len(text) in (12, 14)):
        seconds = float(text)
        while 1e11 < seconds < 1e21:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = re.sub(r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3 ", text)
        text = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", text)  # dateutil reads GMT+8 as eight hours behind
    year_first = bool(re.match(r"\d{4}", text))
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        # Read both ways round and with two defaults: a date that comes out otherwise is ambiguous or partial.
        one = parser.parse(text, default=datetime(2001, 1, 1))
        other = parser.parse(text, default=datetime(2002, 2, 2), dayfirst=not year_first)
    if one != other:
        raise ValueError(text)
    return one
