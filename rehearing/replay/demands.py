"""What one server demands of a request beyond its API: known from its address, or learnt from its refusals."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from evidence_schema.codec import hash_of
from evidence_schema.messages import RawCall, RawMessage
from rehearing.protocols.chat_form import (
    NATIVE,
    NATIVE_KEYS,
    THOUGHTS,
    TOKEN_LIMITS,
    Json,
    image_url,
    member,
    native_items,
    objects,
    only,
    text_part,
    token_limit,
    without,
)

_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_STANDARD = frozenset({"role", "content", "tool_calls", "tool_call_id", "is_error", "phase", *NATIVE_KEYS, *_REASONING})
_STANDARD_IN_CALLS = ("id", "type", "function", "extra_content")
_NO_REASONING = " "  # an empty text counts as none
# Gemini's stand-in for the signature of a call that it did not make itself.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass(frozen=True, kw_only=True, slots=True)
class Demands:
    """The form in which one server takes a request. The defaults suit a server of which nothing is known."""

    takes_developer: bool = False  # many chat templates drop that role without a word, and all know `system`
    reasoning: Literal["as recorded", "required", "refused"] = "as recorded"  # on earlier replies
    needs_signatures: bool = False  # Gemini's, on earlier calls. No other server gets them
    takes_reasoning_details: bool = False  # OpenRouter's. No other server gets them
    takes_foreign_seals: bool = True  # thoughts and signatures that another model or account sealed
    takes_unknown_members: bool = True
    takes_images_in_results: bool = True
    thinks_in_foreign_turns: bool = True  # Anthropic may think only in a turn that it has begun by thinking
    limit_name: Literal["max_tokens", "max_completion_tokens"] | None = None
    streams: bool = False
    refused_settings: frozenset[str] = frozenset()
    own_seals: set[str] = field(default_factory=set)  # the hash of each that it has given

    def met_by(self, request: Json) -> Json:
        """The request in chat form, changed as far as this server needs."""
        messages = [self._message(message) for message in request["messages"]]
        met = without(request, self.refused_settings)
        met["messages"] = messages if self.takes_images_in_results else list(_with_images_apart(messages))
        if self.limit_name and (limit := token_limit(met)):
            met = without(met, TOKEN_LIMITS) | {self.limit_name: limit}
        return met

    def after_refusal(self, words: str) -> Iterator[Demands]:
        """What the server may be demanding with those words, the likeliest first."""
        for pattern, change in _REFUSALS:
            if re.search(pattern, words, re.IGNORECASE | re.DOTALL):
                yield replace(self, **change)
        for setting in _SAMPLING:
            if re.search(_SAMPLING_REFUSAL.format(name=setting), words, re.IGNORECASE):
                yield replace(self, refused_settings=self.refused_settings | {setting})
        # Many servers do not say what they refuse, so plainer forms are tried.
        yield replace(self, refused_settings=self.refused_settings | {"n"})
        yield replace(self, refused_settings=self.refused_settings | {"logprobs", "top_logprobs"})
        plain = replace(self, takes_unknown_members=False)
        yield plain if self.reasoning == "required" else replace(plain, reasoning="refused")

    def after_reply(self, message: RawMessage) -> Demands:
        """A server that seals its thoughts in a reply wants them back."""
        details = message.get("reasoning_details")
        signatures = [call["extra_content"] for call in message.get("tool_calls") or () if call.get("extra_content")]
        self.own_seals.update(map(hash_of, filter(None, [details, *signatures, *_thought_items(message)])))
        if details and not self.takes_reasoning_details:
            return replace(self, takes_reasoning_details=True)
        if signatures and not self.needs_signatures:
            return replace(self, needs_signatures=True)
        return self

    def _takes(self, seal: Any) -> bool:
        return self.takes_foreign_seals or hash_of(seal) in self.own_seals

    def _message(self, message: RawMessage) -> RawMessage:
        if message["role"] == "developer" and not self.takes_developer:
            message = message | {"role": "system"}
        if not self.takes_unknown_members:
            message = {key: value for key, value in message.items() if key in _STANDARD}
        if message["role"] != "assistant":
            return message
        if calls := message.get("tool_calls"):
            message = message | {"tool_calls": self._calls(calls)}
        return self._thoughts(message)

    def _calls(self, calls: list[RawCall]) -> list[RawCall]:
        if not self.takes_unknown_members:
            calls = [only(call, _STANDARD_IN_CALLS) for call in calls]
        if not (self.needs_signatures and self._takes(calls[0].get("extra_content"))):
            calls = [without(call, ("extra_content",)) if "extra_content" in call else call for call in calls]
        if self.needs_signatures and not calls[0].get("extra_content"):  # of parallel calls, only the first has one
            calls = [calls[0] | {"extra_content": _NO_SIGNATURE}, *calls[1:]]
        return calls

    def _thoughts(self, message: RawMessage) -> RawMessage:
        details = message.get("reasoning_details")
        if details is not None and not (self.takes_reasoning_details and self._takes(details)):
            message = without(message, ("reasoning_details",))
        if not self.takes_foreign_seals and not all(map(self._takes, _thought_items(message))):
            items = native_items(message)
            kept = {api: [item for item in some if item.get("type") not in THOUGHTS] for api, some in items.items()}
            message = without(message, NATIVE_KEYS) | {NATIVE: kept}
        if self.reasoning == "refused":
            return without(message, _REASONING)
        if self.reasoning == "required":
            thought = message.get("reasoning_content") or message.get("reasoning") or _NO_REASONING
            return without(message, ("reasoning",)) | {"reasoning_content": thought}
        return message


_OPENAI = Demands(
    takes_developer=True, reasoning="refused", takes_images_in_results=False, limit_name="max_completion_tokens"
)
_STRICT = Demands(reasoning="refused", takes_unknown_members=False)
_BY_DOMAIN = {
    "openai.com": _OPENAI,
    "openai.azure.com": replace(_OPENAI, takes_developer=False, limit_name=None),  # its older routes know neither
    "generativelanguage.googleapis.com": replace(_STRICT, needs_signatures=True),
    "deepseek.com": Demands(reasoning="required", limit_name="max_tokens"),
    "openrouter.ai": Demands(takes_reasoning_details=True),
    "cerebras.ai": _STRICT,
    "groq.com": _STRICT,
    "mistral.ai": replace(_STRICT, limit_name="max_tokens"),
}

# The words of a refusal, and what they ask for. docs/apis.md names the services that say each.
_REFUSALS: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"reasoning.details.{0,40}preserved", {"takes_reasoning_details": True}),
    (r"missing.{0,20}thought.?signature|thought.?signature.{0,40}(missing|required)", {"needs_signatures": True}),
    (r"signature|encrypted.content|blocks .{0,60}cannot be modified", {"takes_foreign_seals": False}),
    (r"must start with a thinking block|expected .thinking. or", {"thinks_in_foreign_turns": False}),
    (r"reasoning_content.{0,60}(passed back|missing|required)|missing .{0,3}reasoning_c", {"reasoning": "required"}),
    (r"reasoning", {"reasoning": "refused"}),
    (r"reasoning_content", {"reasoning": "required"}),
    (r"use .{0,2}max_completion_tokens|max_tokens.{0,30}not supported", {"limit_name": "max_completion_tokens"}),
    (r"max_completion_tokens", {"limit_name": "max_tokens"}),
    (r"developer", {"takes_developer": False}),
    (r"image", {"takes_images_in_results": False}),
    (r"non-?stream|only supports? stream|stream(ing)?\W{0,3}(=|is required|must be|mode)", {"streams": True}),
)
# Settings that some models do not have. Any other that is refused is an error, since leaving it out is a choice.
_SAMPLING = ("top_p", "temperature", "top_k", "frequency_penalty", "presence_penalty")
_SAMPLING_REFUSAL = (
    r"unsupported (parameter|value): .{name}"
    r"|{name}.? (is deprecated|cannot both be specified|[^;]* when thinking is enabled)"
)


def known_demands(host: str) -> Demands:
    """The demands of the service at that host, as far as they are known before it is asked."""
    known = next((each for domain, each in _BY_DOMAIN.items() if f".{host}".endswith(f".{domain}")), Demands())
    return replace(known, own_seals=set())


def is_foreign_turn(messages: list[RawMessage], api: str) -> bool:
    """Whether the history ends inside a turn of calls that did not begin with this API's sealed thoughts."""
    spoken = next((at for at in reversed(range(len(messages))) if messages[at]["role"] == "user"), 0)
    first = next((message for message in messages[spoken:] if message["role"] == "assistant"), None)
    if first is None:
        return False
    return not any(item.get("type") in THOUGHTS for item in native_items(first).get(api, ()))


def _thought_items(message: RawMessage) -> list[Json]:
    return [item for items in native_items(message).values() for item in items if item.get("type") in THOUGHTS]


def _with_images_apart(messages: list[RawMessage]) -> Iterator[RawMessage]:
    """The images in results follow those results, as a message of the user."""
    images: list[Json] = []
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        parts = objects(message.get("content")) if message["role"] == "tool" else []
        if found := [part for part in parts if image_url(part)]:
            images += found
            rest = [part for part in parts if not image_url(part)]
            message = message | {"content": [*rest, text_part("The image follows.")]}
        yield message
        if images and member(following, "role") != "tool":
            yield {"role": "user", "content": images}
            images = []
