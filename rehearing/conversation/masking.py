"""Masking secrets in content before it is stored. A value always gets the same stand-in, so replay still matches."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from typing import Any, ClassVar

from evidence_schema.codec import to_text
from evidence_schema.messages import Message
from evidence_schema.records import Session
from rehearing.conversation import secret_search
from rehearing.conversation.secret_search import Found
from rehearing.errors import UserError

STAND_IN_START = "masked-"
_STAND_IN = r"masked-(?:key|email|phone|value)-[0-9a-f]{12}"
_KINDS = {
    "key": ("key or password", "keys or passwords"),
    "email": ("e-mail address", "e-mail addresses"),
    "phone": ("phone number", "phone numbers"),
    "value": ("match of privacy.patterns", "matches of privacy.patterns"),
}
# What no rule may touch: a stand-in, so that masking twice changes nothing, and the bytes of a file.
_UNTOUCHED = re.compile(rf"({_STAND_IN}|data:[\w/+.;=-]{{0,200}};base64,[A-Za-z0-9+/=]*)")
_CHECKED_BY_SERVERS = frozenset(("tool_call_id", "signature", "thought_signature", "encrypted_content"))
_JSON_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_MOST_PASSES = 4
_DEEPEST_STRING = 6  # JSON in a string in JSON, and so on
_EMAIL = re.compile(r"(?:(?<![\w.+\\-])|(?<=\\[nrt]))[\w.+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+", re.ASCII)
_PHONE = re.compile(
    r"(?<![\w.+-])(?:\+\d{1,3}[ .-]?\(?\d{1,4}\)?(?:[ .-]?\d){6,10}|1[3-9]\d[ -]?\d{4}[ -]?\d{4}"
    r"|\(\d{3}\) ?\d{3}[ .-]\d{4}|\d{3}[ .-]\d{3}[ .-]\d{4})(?![\w-]|\.\d)",
    re.ASCII,
)


@dataclass(frozen=True, kw_only=True)
class Privacy:
    """The config's `[privacy]`. Keys, tokens and passwords are always masked; this adds to them and takes away."""

    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}

    patterns: tuple[str, ...] = ()  # regular expressions; with a group, only the first group is masked
    emails: bool = False
    phones: bool = False
    allow: tuple[str, ...] = ()  # values, or the names that they stand under, as they are or as regular expressions


@dataclass(slots=True)
class Tally:
    """The different stand-ins that some sessions hold."""

    stand_ins: set[str] = field(default_factory=set)
    sessions: int = 0

    def add(self, stand_ins: Collection[str]) -> None:
        """Count one session with those stand-ins."""
        self.stand_ins.update(stand_ins)
        self.sessions += bool(stand_ins)

    def sentence(self) -> str:
        """What was masked, by kind. Empty if nothing was."""
        if not self.stand_ins:
            return ""
        sessions = "1 session" if self.sessions == 1 else f"{self.sessions:,} sessions"
        cure = "`allow` in [privacy] keeps whole what is no secret."
        return f"Masked in {sessions}: {by_kind(self.stand_ins)}. {cure}"


def by_kind(stand_ins: Collection[str]) -> str:
    """Such as `2 keys or passwords, 1 phone number`."""
    counts = Counter(stand_in.split("-")[1] for stand_in in stand_ins)
    return ", ".join(
        f"{counts[kind]:,} {one if counts[kind] == 1 else many}" for kind, (one, many) in _KINDS.items() if counts[kind]
    )


def stand_ins_in(text: str) -> set[str]:
    """The stand-ins that a text holds."""
    return set(re.findall(_STAND_IN, text))


def content_of(session: Session) -> str:
    """All of a session that masking may change, but for its id, as one text."""
    return to_text(list(_parts(session).values()))


class Masker:
    """Replaces secrets by stand-ins, by the rules of one `[privacy]`.

    The secrets behind the `known` stand-ins are masked wherever they stand. `tally` counts what its sessions hold.
    """

    def __init__(self, privacy: Privacy | None = None, known: Collection[str] | None = None) -> None:
        self._privacy = privacy = privacy or Privacy()
        self._known = known
        self._allowed = _compiled(privacy.allow, "allow")
        self._patterns = [("value", pattern) for pattern in _compiled(privacy.patterns, "patterns")]
        if privacy.emails:
            self._patterns.append(("email", _EMAIL))
        if privacy.phones:
            self._patterns.append(("phone", _PHONE))
        # Without a key, whoever has the store can test a guess, which matters for a phone number.
        self._key = blake2b(os.environ.get("REHEARING_MASK_KEY", "").encode()).digest()
        self.tally = Tally()

    def beside(self, recording: Session) -> Masker:
        """A masker for live replies: it also masks what the recording has masked, whichever release did that."""
        return Masker(self._privacy, stand_ins_in(content_of(recording)))

    def value[T](self, value: T) -> T:
        """Any JSON value with its secrets masked. What has none is given back as it is."""
        if self._known is None:
            return self._by_rules(value, to_text(value))
        return self._throughout(value)[0]

    def session(self, session: Session) -> Session:
        """Masks all but its id, in place. A secret that is known by its name in one message is masked in the others."""
        parts = _parts(session)
        originals = list(parts.values())
        masked, stand_ins = self._throughout(originals)
        self.tally.add(stand_ins | stand_ins_in(session.id))
        if masked is originals:
            return session
        changed = {key: new for (key, old), new in zip(parts.items(), masked, strict=True) if new is not old}
        typed = {key: Message(changed[key]) for key in {id(m.raw) for m in _messages(session)} & changed.keys()}
        session.change_messages(lambda message: typed.get(id(message.raw), message))
        for record, name in _fields(session):
            setattr(record, name, changed.get(id(getattr(record, name)), getattr(record, name)))
        return session

    def _throughout[T](self, value: T) -> tuple[T, set[str]]:
        """The value masked as one whole, and its stand-ins."""
        # Known secrets come first, since the rules of their day may have ended them elsewhere.
        value = self._wherever_known(value, self._known or ())
        text = to_text(value)
        masked = self._by_rules(value, text)
        stand_ins = stand_ins_in(text if masked is value else to_text(masked))
        return self._wherever_known(masked, stand_ins), stand_ins

    def _by_rules[T](self, value: T, serialised: str) -> T:
        if not self._patterns and not secret_search.may_hold_secret(serialised):
            return value
        masked: T = _mapped(value, self._text)
        return masked

    def _text(self, text: str, name: str) -> str:
        if name and self._is_allowed(name):
            return text
        for _ in range(_MOST_PASSES):  # a stand-in changes what its neighbours look like
            before, text = text, self._without_secrets(text, name)
            for kind, pattern in self._patterns:
                text = _between_untouched(text, partial(self._without_matches, kind, pattern))
            if text == before:
                break
        return text

    def _without_secrets(self, text: str, name: str = "", depth: int = 0) -> str:
        found = list(secret_search.under_name(name, text)) if name else []
        rewritten: list[tuple[Found, str]] = []
        if secret_search.may_hold_secret(text):
            found += secret_search.secrets_in(text)
            if "\\" in text and depth < _DEEPEST_STRING:
                found, rewritten = self._within_strings(text, found, depth)
        if not found and not rewritten:
            return text
        untouched = [Found(*match.span()) for match in _UNTOUCHED.finditer(text)]
        allowed = [each for each in found if self._is_allowed(text[each.start : each.end], each.name)]
        found = secret_search.apart_from(found, untouched + allowed)
        rewritten += [(each, self._hide("key", text[each.start : each.end])) for each in found]
        return _replaced(text, rewritten)

    def _within_strings(self, text: str, found: list[Found], depth: int) -> tuple[list[Found], list[tuple[Found, str]]]:
        """Mask JSON strings that have escapes as the text that they spell, so that a secret has one stand-in.

        Gives what was found outside them, and those that changed.
        """
        names = {(each.start, each.end): each.name for each in found}
        strings, rewritten = [], []
        for match in _JSON_STRING.finditer(text):
            try:
                spelt = json.loads(match[0]) if "\\" in match[0] else None
            except ValueError:
                continue
            if spelt is not None:
                place = Found(match.start() + 1, match.end() - 1)
                strings.append(place)
                masked = self._without_secrets(spelt, names.get(place[:2], ""), depth + 1)
                if masked != spelt:
                    rewritten.append((place, json.dumps(masked, ensure_ascii=match[0].isascii())[1:-1]))
        return secret_search.apart_from(found, strings), rewritten

    def _without_matches(self, kind: str, pattern: re.Pattern[str], text: str) -> str:
        places = (Found(*match.span(match.lastindex or 0)) for match in pattern.finditer(text))
        values = ((place, text[place.start : place.end]) for place in places)
        hidden = [(place, self._hide(kind, it)) for place, it in values if it and not self._is_allowed(it)]
        return _replaced(text, hidden)

    def _wherever_known[T](self, value: T, stand_ins: Collection[str]) -> T:
        """Only stand-ins are known, not secrets, so each piece that could be one is hashed to see if it is."""
        if not any(stand_in.startswith("masked-key-") for stand_in in stand_ins):
            return value

        def without_known(text: str) -> str:
            pieces = ((place, text[place.start : place.end]) for place in secret_search.candidates_in(text))
            known = [(place, piece) for place, piece in pieces if self._stand_in("key", piece) in stand_ins]
            return _replaced(text, [(place, self._hide("key", it)) for place, it in known if not self._is_allowed(it)])

        masked: T = _mapped(value, lambda text, _: _between_untouched(text, without_known))
        return masked

    def _is_allowed(self, *texts: str) -> bool:
        return any(rule.pattern == text or rule.fullmatch(text) for rule in self._allowed for text in texts if text)

    def _hide(self, kind: str, secret: str) -> str:
        return self._stand_in(kind, secret)

    def _stand_in(self, kind: str, secret: str) -> str:
        same = re.sub(r"\D", "", secret) if kind == "phone" else secret.lower() if kind == "email" else secret
        return f"masked-{kind}-{blake2b(same.encode(errors='replace'), key=self._key, digest_size=6).hexdigest()}"


class RememberingMasker(Masker):
    """A masker that keeps each secret with its stand-in, so that quotations of it can be found."""

    def __init__(self, privacy: Privacy, known: Collection[str] | None = None) -> None:
        super().__init__(privacy, known)
        self.hidden: dict[str, str] = {}

    def _hide(self, kind: str, secret: str) -> str:
        return self.hidden.setdefault(secret, self._stand_in(kind, secret))


def _compiled(patterns: tuple[str, ...], key: str) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise UserError(f"privacy.{key}: {error.pattern!r} is not a regular expression: {error}.") from None


def _messages(session: Session) -> Iterator[Message]:
    yield from session.messages
    for decision in session.decisions:
        yield from decision.context or ()


def _fields(session: Session) -> Iterator[tuple[Any, str]]:
    """Each record and field that holds content, messages aside."""
    for name in ("tools", "metadata", "note", "description"):
        yield session, name
    for decision in session.decisions:
        yield decision, "tools"
        yield decision, "params"
        for call in decision.calls:
            yield call, "error_message"


def _parts(session: Session) -> dict[int, Any]:
    """A session's content by object identity, since contexts share their messages and decisions their tools."""
    parts: dict[int, Any] = {id(message.raw): message.raw for message in _messages(session)}
    for record, name in _fields(session):
        if part := getattr(record, name):
            parts[id(part)] = part
    return parts


def _mapped(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """The JSON value with each text changed, given the key that it stands under. What stays is the same object."""
    if isinstance(value, str):
        text = change(value, name)
        return value if text == value else text
    if isinstance(value, list):
        items = [_mapped(item, change, name) for item in value]
        return value if items == value else items
    if isinstance(value, dict):
        entries = dict(_mapped_entry(value, key, change) for key in value)
        return value if entries == value else entries
    return value


def _mapped_entry(holder: dict[Any, Any], key: Any, change: Callable[[str, str], str]) -> tuple[Any, Any]:
    item = holder[key]
    is_protocol_id = key == "id" and ("function" in holder or "type" in holder) and "@" not in str(item)
    if isinstance(item, str) and (key in _CHECKED_BY_SERVERS or is_protocol_id):
        return key, item
    name = holder.get("name") or holder.get("key") or key if key == "value" else key  # as in a list of headers
    return _mapped(key, change), _mapped(item, change, str(name))


def _between_untouched(text: str, change: Callable[[str], str]) -> str:
    pieces = _UNTOUCHED.split(text)
    pieces[::2] = map(change, pieces[::2])
    return "".join(pieces)


def _replaced(text: str, replacements: list[tuple[Found, str]]) -> str:
    """Where places overlap, the first wins, and of those the longest."""
    pieces, end = [], 0
    for place, replacement in sorted(replacements, key=lambda each: (each[0].start, -each[0].end)):
        if place.start >= end:
            pieces += [text[end : place.start], replacement]
            end = place.end
    return "".join([*pieces, text[end:]])
