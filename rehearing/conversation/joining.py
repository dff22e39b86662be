"""Telling by their shared history which model calls belong to one session."""

import json
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

from evidence_schema.messages import PROMPT_ROLES, RESULT_ROLES, Message
from rehearing.conversation.events import Exchange

_MOST_SESSIONS = 20_000
_ENOUGH_ALIKE = 3  # so many messages in a row identify a session, whatever stands before them
_MOST_GAPS = 10
_LONGEST_DELAY = 3600  # seconds between a failed request and its retry, or a late call and the one after it


def fingerprint(message: Message) -> str:
    """A hash that is the same for a message and for an agent's echo of it, which may drop or respell members."""
    if message.calls:  # some agents drop the words beside a call
        return _hash(f"{call.name}\0{_canonical(call.arguments)}" for call in message.calls)
    return _hash((message.role, message.text.strip()))


@dataclass(kw_only=True, slots=True)
class End:
    """Where a session stands after its last model call, in fingerprints. It is plain JSON, so it can be stored."""

    tail: list[str]  # the last request and its output, without prompts
    seen: list[str]  # every message so far
    call_ids: list[str]  # of the output
    prompt: str
    failed: bool  # the last request got no output
    time: float  # of that request, as a timestamp; 0 if it is not known
    gaps: dict[str, float]  # outputs seen only in a later request: the key of each one's history, and when it was seen

    def lookup_keys(self) -> list[str]:
        """The keys under which a later call looks for this session."""
        if self.failed:
            return [_key("failed", self.tail), *self.gaps]
        by_id = [_key("call", [id]) for id in self.call_ids]
        return [_key("history", self.tail), _key("output", self.tail[-1:]), *by_id, *self.gaps]


# Gives the next few sessions under a key from outside the joiner, by their ids, after skipping so many.
Recall = Callable[[str, int], dict[str, End]]


class _Request:
    """A model call as the joiner compares it."""

    def __init__(self, exchange: Exchange) -> None:
        messages = list(map(Message, exchange.messages))
        self.spoken = [message for message in messages if message.role not in PROMPT_ROLES]
        self.marks = list(map(fingerprint, self.spoken))
        self.prompt = next((fingerprint(message) for message in messages if message.role in PROMPT_ROLES), "")
        self.earlier_outputs = [place for place, message in enumerate(self.spoken) if message.role == "assistant"]
        self.output = None if exchange.output is None else Message(exchange.output)
        self.tail = [*self.marks, fingerprint(self.output)] if self.output else self.marks
        self.time = exchange.time.timestamp() if exchange.time else 0.0


class Joiner:
    """Gives each model call its session.

    A session is continued once from each output, so two users who open alike stay apart. Calls may come out of
    order, as those of several machines do. `recall` finds the sessions that this joiner has not seen.
    """

    def __init__(self, recall: Recall | None = None) -> None:
        self.ends: OrderedDict[str, End] = OrderedDict()
        self._by_key: dict[str, dict[str, None]] = defaultdict(dict)
        self._recall = recall
        self._recalled: dict[str, int] = {}

    def session_of(self, exchange: Exchange, new_id: Callable[[], str]) -> str:
        """The id of the session that the call belongs to, or a new one. Its messages must have been checked."""
        request = _Request(exchange)
        if session := self._filled(request):
            return session
        unseen: list[int] = []
        if not (session := self._retried(request) or self._awaiting(request) or self._continued(request)):
            session, unseen = self._skipped_ahead(request)
        session = session or new_id()
        self._advance(session, request, unseen)
        return session

    def _retried(self, request: _Request) -> str | None:
        """The session in which this very request failed."""
        failed = self._under(_key("failed", request.marks))
        return next((id for id in failed if abs(request.time - self.ends[id].time) <= _LONGEST_DELAY), None)

    def _awaiting(self, request: _Request) -> str | None:
        """The session that made the call, where an agent sends a tool's result without the message that made it."""
        spoken = request.spoken
        said = [place for place, message in enumerate(spoken) if message.role not in RESULT_ROLES]
        if not said or said[-1] == len(spoken) - 1 or spoken[said[-1]].calls:
            return None
        marks = {request.marks[place] for place in said}
        asking = self._under(_key("call", [str(spoken[-1].raw.get("tool_call_id"))]))
        return next((id for id in asking if marks.issubset(self.ends[id].seen)), None)

    def _continued(self, request: _Request) -> str | None:
        """The session whose last output is the last that the request holds, and whose history is most like it."""
        if not request.earlier_outputs:
            return None
        length = request.earlier_outputs[-1] + 1
        history, call_ids = request.marks[:length], _call_ids(request.spoken[length - 1])
        # An agent may shorten old tool results, but not what was said.
        said = {mark for place, mark in enumerate(history) if request.spoken[place].role not in RESULT_ROLES}
        keys = [_key("history", history), _key("output", history[-1:]), *(_key("call", [id]) for id in call_ids[:1])]
        best, best_score = None, (False, 0, False)
        for id in (id for key in keys for id in self._under(key)):
            end = self.ends[id]
            alike = _common_ending(history, end.tail)
            is_rewritten = alike >= _ENOUGH_ALIKE and len(end.tail) > length
            score = (any(call in end.call_ids for call in call_ids), alike, request.prompt == end.prompt)
            if alike and score > best_score and (is_rewritten or said.issubset(end.seen)):
                best, best_score = id, score
                if score == (bool(call_ids), length, True):
                    break
        return best

    def _filled(self, request: _Request) -> str | None:
        """The session that a later call has begun or continued without this one. It no longer lacks it."""
        gap = _key("gap", request.tail)
        for id in self._under(gap) if request.output and request.time else ():
            if 0 <= self.ends[id].gaps[gap] - request.time <= _LONGEST_DELAY:
                end = self._forget(id)
                del end.gaps[gap]
                self._remember(id, end)
                return id
        return None

    def _skipped_ahead(self, request: _Request) -> tuple[str | None, list[int]]:
        """The session that holds the start of this history, if any, and the places of the outputs that it lacks."""
        outputs = request.earlier_outputs[-_MOST_GAPS - 1 :]
        for number in reversed(range(len(outputs) - 1)):
            for id in self._under(_key("history", request.marks[: outputs[number] + 1])):
                if self.ends[id].prompt == request.prompt:
                    return id, outputs[number + 1 :]
        return None, outputs

    def _advance(self, id: str, request: _Request, unseen: list[int]) -> None:
        if not request.tail:
            return
        before = self._forget(id) if id in self.ends else None
        gaps = {_key("gap", request.marks[: place + 1]): request.time for place in unseen if request.time}
        end = End(
            tail=request.tail,
            seen=list(dict.fromkeys([*(before.seen if before else ()), *request.tail])),
            call_ids=_call_ids(request.output) if request.output else [],
            prompt=request.prompt,
            failed=request.output is None,
            time=request.time,
            gaps=(before.gaps if before else {}) | gaps,
        )
        self._remember(id, end)
        if len(self.ends) > _MOST_SESSIONS:
            self._forget(next(iter(self.ends)))

    def _under(self, key: str) -> Iterable[str]:
        """The sessions under the key. More are recalled when it is first asked for, and whenever none is left."""
        while self._recall and (key not in self._recalled or key not in self._by_key):
            recalled = self._recall(key, self._recalled.setdefault(key, 0))
            if not recalled:
                break
            self._recalled[key] += len(recalled)
            for id, end in recalled.items():
                if id not in self.ends:
                    self._remember(id, end)
        return self._by_key.get(key, ())

    def _remember(self, id: str, end: End) -> None:
        self.ends[id] = end
        for key in end.lookup_keys():
            self._by_key[key][id] = None

    def _forget(self, id: str) -> End:
        end = self.ends.pop(id)
        for key in set(end.lookup_keys()):
            del self._by_key[key][id]
            if not self._by_key[key]:
                del self._by_key[key]
        return end


def _common_ending(one: list[str], other: list[str]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))


def _call_ids(message: Message) -> list[str]:
    return [call.id for call in message.calls if call.id]


def _key(kind: str, parts: Iterable[str]) -> str:
    return f"{kind}:{_hash(parts)}"


def _hash(parts: Iterable[str]) -> str:
    return blake2b("\0".join(parts).encode(errors="replace"), digest_size=8).hexdigest()


@lru_cache(maxsize=4096)
def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments or "{}"), sort_keys=True)
    except ValueError, RecursionError:
        return arguments
