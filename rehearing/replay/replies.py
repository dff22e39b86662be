"""Reading what an endpoint sends back, and telling the model's own faults from the server's."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from evidence_schema.codec import json_object, to_text
from evidence_schema.messages import Message
from rehearing.conversation.building import message_problem
from rehearing.conversation.events import token_count
from rehearing.errors import UserError
from rehearing.judge.codes import Code
from rehearing.judge.findings import clipped
from rehearing.protocols.chat_form import Json, member, objects, without
from rehearing.protocols.protocol import Protocol
from rehearing.replay.faults import Fault, Overload, PassingFault, QuotaSpent, Refusal

MORE_CONTEXT = "Give the server a larger context (Ollama: OLLAMA_CONTEXT_LENGTH; vLLM: --max-model-len; llama.cpp: -c)."


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# In an error's words.
_INVALID_CALL = _any_of(
    "error parsing tool call|tool call parsing failed|XML syntax error",  # Ollama
    "failed to parse input at pos|output that does not match the expected",  # llama.cpp
)
_FAILED_GENERATION = _any_of(r"code\W+(?:tool_use|output_parse)_failed|failed_generation\W+:")  # Groq, Cerebras
_QUOTA = _any_of(r"(?:code|type)\W+insufficient_quota|credit balance is too low")
_CONTEXT = _any_of("context[ _](?:length|size|window)|maximum context|prompt is too long|max_model_len")
_UNFIT_HISTORY = _any_of(
    "failed to parse (?:tool call arguments|messages|tools)", "jinja|roles must alternate|chat template",
    "input is not supported",
)  # fmt: skip
_NO_TOOLS = _any_of("does not support tools|--enable-auto-tool-choice|--tool-call-parser|--jinja")
_RATE_LIMITED = _any_of("rate.?limit|overloaded|resource_exhausted")
_SERVER_FAILED = _any_of("server_error|api_error|internal|unavailable|time.?out|upstream|provider|unexpectedly")
# In a finish reason.
_INVALID_FINISH = _any_of("malformed_function_call|unexpected_tool_call|schema_enforcement_failed")
_CONTEXT_FINISH = _any_of("context_window|context_length|model_length")
_CUT_FINISH = _any_of("^length$|^max_(?:output_)?tokens$")
_FILTERED_FINISH = _any_of("content_filter|refusal|safety|prohibited|blocklist|recitation|sensitive|pause_turn")
_BROKEN_FINISH = _any_of("error|abort|resource|time.?out|overload|cancel|interrupt|fail|^(?:un)?load$")
_SOUND_FINISHES = (None, "", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "completed")


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model answered to one request.

    With a `defect` it is no usable answer, by the model's own doing: it wrote a call that the server could not take,
    or ran on to the token limit. `message` then holds what came, and `server_words` what the server said of it.
    """

    message: Message
    input_tokens: int | None = None
    output_tokens: int | None = None
    finish_reason: str | None = None
    latency_ms: int | None = None
    request_bytes: int = 0
    defect: Literal["invalid_call", "cut"] | None = None
    server_words: str = ""
    left_out: tuple[str, ...] = ()  # recorded settings that this API or model does not take
    first_token: Mapping[str, float] = field(default_factory=dict)  # the likeliest, with their log probabilities


@dataclass(frozen=True, slots=True, kw_only=True)
class Response:
    """What came back for one request, with what is needed to read it."""

    protocol: Protocol
    status: int
    headers: Mapping[str, str]
    text: str
    latency_ms: int
    request_bytes: int
    settings: tuple[str, ...]  # the request's, which a refusal may name
    left_out: tuple[str, ...]
    without_secrets: Callable[[str], str]

    def replies(self) -> list[Reply]:
        """A reply for each choice. Raises `Fault` where the server has failed."""
        if self.status >= 300:
            return [self._failure(self.status, self.text)]
        body, is_whole = self._body()
        try:
            with self.protocol.decoding("reply"):
                completion = self.protocol.decode_reply(body)
        except UserError as problem:
            raise Fault(Code.BAD_REPLY, f"{problem}: {self._excerpt(self.text)}. Check `api`.") from None
        choices = objects(completion.get("choices"))
        if error := completion.get("error") or next((each["error"] for each in choices if each.get("error")), None):
            return [self._failure(_status_of(error), to_text({"error": error}))]
        if not is_whole:
            raise PassingFault(Code.BAD_REPLY, "the reply's stream ended before the reply was finished.")
        if not choices:
            raise self._no_message(self.text)
        return [self._reply(choice, completion.get("usage"), len(choices)) for choice in choices]

    def _body(self) -> tuple[Json, bool]:
        """The reply as one body, and whether it came to its end. Some servers stream unasked, and some never do."""
        if (body := json_object(self.text)) is not None:
            return body, True
        stream = self.protocol.stream()
        stream.feed(self.text.encode(errors="replace") + b"\n")
        if stream.finished or re.search("event-stream|ndjson", self.headers.get("content-type", "")):
            return stream.reply(), stream.finished or stream.over
        if self.text.lstrip()[:1] in ("{", ""):
            raise PassingFault(
                Code.BAD_REPLY, f"the reply is not JSON: {self._excerpt(self.text)}. It may have been cut off."
            )
        raise Fault(Code.BAD_REPLY, f"the reply is not JSON: {self._excerpt(self.text)}. {self._address_cure()}")

    def _reply(self, choice: Json, usage: Any, choices: int) -> Reply:
        finish = choice.get("finish_reason") if isinstance(choice.get("finish_reason"), str) else None
        defect, words = _defect(finish, choice.get("native_finish_reason"))
        if not isinstance(choice.get("message"), dict) and not defect:
            raise self._no_message(self.text)
        raw = {"role": "assistant", **(choice.get("message") or {"content": ""})} | {"role": "assistant"}
        if problem := message_problem(raw):
            if not defect:
                raise Fault(Code.BAD_REPLY, f"the reply's message {problem}: {self._excerpt(self.text)}.")
            raw = without(raw, ("tool_calls", "function_call"))
        if kind := self.protocol.unread(raw):
            raise Fault(Code.BAD_REPLY, f"the reply holds `{kind}`, which is not understood.", of_reply=True)
        message = Message(raw)
        if not (defect or message.calls or message.text.strip() or finish in _SOUND_FINISHES):
            raise PassingFault(Code.SERVER_ERROR, f"the server sent nothing, with the finish reason {finish}.")
        written = token_count(usage, "completion_tokens")
        return Reply(
            message,
            input_tokens=token_count(usage, "prompt_tokens"),
            output_tokens=written and round(written / choices),  # the server counts all choices together
            finish_reason=finish,
            latency_ms=self.latency_ms,
            request_bytes=self.request_bytes,
            defect=defect,
            server_words=words,
            left_out=self.left_out,
            first_token=_first_token(choice),
        )

    def _failure(self, status: int, text: str) -> Reply:
        """An error is a reply only where it reports the model's own invalid call. Any other is raised."""
        words = text[:8000]
        is_invalid_call = _FAILED_GENERATION.search(words) or (not 300 <= status < 500 and _INVALID_CALL.search(words))
        if not is_invalid_call:
            raise self._fault(status, words)
        body = json_object(text)
        written = member(body, "error", "failed_generation") or member(body, "failed_generation")
        said = member(body, "error", "message") or member(body, "error") or words
        return Reply(
            Message.of("assistant", written if isinstance(written, str) else ""),
            latency_ms=self.latency_ms,
            request_bytes=self.request_bytes,
            defect="invalid_call",
            server_words=self._excerpt(str(said)),
            left_out=self.left_out,
        )

    def _fault(self, status: int, words: str) -> Fault:
        said = f"status {self.status}: {self._excerpt(words)}."
        if status == 402 or _QUOTA.search(words):
            return QuotaSpent(Code.SERVER_ERROR, f"the account's quota is spent; {said} Waiting does not cure it.")
        wait = _retry_after(self.headers, words)
        if status in (429, 529) or (wait is not None and status >= 500):
            return Overload(f"the endpoint answers with {said} A lower `concurrency` may help.", wait or 0)
        if _CONTEXT.search(words):
            return Fault(Code.CONTEXT_TOO_SMALL, f"the history does not fit the context; {said} {MORE_CONTEXT}")
        if status == 200:
            return self._no_message(words)
        if status == 408 or (status >= 500 and not _UNFIT_HISTORY.search(words)):
            kind = Fault if status == 501 else PassingFault
            return kind(Code.SERVER_ERROR, f"the endpoint answers with {said}")
        sentence = f"the endpoint refuses the request with {said} {self._cure(status, words)}"
        is_about_form = status >= 400 and status not in (401, 403, 404)
        return Refusal(sentence, words) if is_about_form else Fault(Code.REQUEST_REFUSED, sentence)

    def _cure(self, status: int, words: str) -> str:
        if status in (401, 403):
            return "Set `api_key_env` to the name of a variable that holds a valid key, or send it in `headers`."
        if "v1/responses" in words and self.protocol.name != "responses":
            return 'Set api = "responses".'
        if status == 404 or status < 400:
            return f"Check `model` and `api`. {self._address_cure()} `rehearing doctor` tests all three."
        if _NO_TOOLS.search(words):
            return "Use a model whose template has tools, and start the server with tool calls turned on."
        if setting := next((name for name in self.settings if re.search(rf"\b{re.escape(name)}\b", words)), None):
            return f'Change `{setting}` in the version\'s `params`, or leave it out with omit = ["{setting}"].'
        if re.search(r"call[ _]?id", words, re.IGNORECASE):
            return 'If it needs its own style of call ids, set `call_ids` to "mistral" or "kimi".'
        if re.search(r"\bstream", words, re.IGNORECASE):
            return "If the model only streams, set stream = true."
        return "It does not take this recorded history or these tools."

    def _address_cure(self) -> str:
        path = self.protocol.base_path
        return f"Check `base_url`; it mostly ends in {path}." if path else "Check `base_url`; it mostly has no path."

    def _no_message(self, text: str) -> Fault:
        return Fault(Code.BAD_REPLY, f"the reply has status 200 but no message: {self._excerpt(text)}.")

    def _excerpt(self, text: str) -> str:
        return clipped(" ".join(self.without_secrets(text[:8000]).split()), 300) or "(nothing)"


def _defect(*reasons: Any) -> tuple[Literal["invalid_call", "cut"] | None, str]:
    """The model's defect that the finish reasons tell of, and the reason. Raises `Fault` for one of the server's."""

    def matching(pattern: re.Pattern[str]) -> str | None:
        return next((clipped(each, 80) for each in reasons if isinstance(each, str) and pattern.search(each)), None)

    if reason := matching(_INVALID_FINISH):
        return "invalid_call", reason
    if reason := matching(_CONTEXT_FINISH):
        raise Fault(Code.CONTEXT_TOO_SMALL, f"the reply does not fit the context ({reason}). {MORE_CONTEXT}")
    if reason := matching(_FILTERED_FINISH):
        raise Fault(Code.SERVER_ERROR, f"the server stopped the reply ({reason}).", of_reply=True)
    if reason := matching(_BROKEN_FINISH):
        raise PassingFault(Code.SERVER_ERROR, f"the server broke off its reply ({reason}).")
    if reason := matching(_CUT_FINISH):
        return "cut", reason
    return None, ""


def _status_of(error: Any) -> int:
    """The status that an error would have had, had it not come inside a reply with status 200."""
    code = str(member(error, "code") or member(error, "status"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if _RATE_LIMITED.search(to_text(error)):
        return 429
    if member(error, "type") == "invalid_request_error":
        return 400
    return 500 if _SERVER_FAILED.search(to_text(error)) else 200


def _retry_after(headers: Mapping[str, str], words: str) -> float | None:
    """The pause that the server asks for, in seconds. Azure may give milliseconds, and Gemini puts it in the body."""
    number = r"\d{1,9}(?:\.\d+)?"
    if re.fullmatch(number, milliseconds := headers.get("retry-after-ms", "").strip()):
        return float(milliseconds) / 1000
    if re.fullmatch(number, value := headers.get("retry-after", "").strip()):
        return float(value)
    if delay := re.search(rf'"retryDelay":\s*"({number})s"', words):
        return float(delay[1])
    try:
        return max(0.0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    except ValueError, TypeError:
        return None


def _first_token(choice: Json) -> dict[str, float]:
    first = next(iter(objects(member(choice, "logprobs", "content"))), {})
    candidates = [first, *objects(first.get("top_logprobs"))]
    return {str(each.get("token")): each["logprob"] for each in candidates if type(each.get("logprob")) in (int, float)}
