"""Putting a question to a chat model, and taking its one word for the answer."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from evidence_schema.codec import sorted_hash
from rehearing.config.settings import Version
from rehearing.conversation.markup import spoken
from rehearing.judge.reading.excerpts import LONGEST_QUESTION, size
from rehearing.judge.reading.questions import Answer, Judgment, Question, Topic
from rehearing.protocols.chat_form import Json, without
from rehearing.replay.endpoint import Endpoint
from rehearing.replay.faults import Fault, Refusal
from rehearing.replay.reader.prompts import PROMPTS_KEY, answers_to, messages_for
from rehearing.replay.replies import Reply

_ONE_WORD = 16  # tokens: the least that OpenAI's Responses API takes
_AFTER_THINKING = 4096
# A version's settings for its agent, which would keep it from giving one plain word.
_NOT_FOR_READING = (
    "tool_choice", "parallel_tool_calls", "response_format", "stop", "logit_bias", "max_tokens",
    "max_completion_tokens", "temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty",
)  # fmt: skip
_WORD = re.compile(r"[\W_]*(?:answer\W*)?(yes|no|unknown)(?=\s*$|[^\w /]| [-–—(])", re.IGNORECASE)
# The probability that each answer needs. One that raises a finding needs about half, since fresh draws then test it.
# One that lowers a finding needs much, since nothing does.
_ENOUGH: dict[Topic, tuple[Answer, float]] = {
    Topic.CONFLICT: ("yes", 0.55),
    Topic.CONTRADICTION: ("yes", 0.85),  # a reply has many sentences, and any one of them raises the finding
    Topic.SAME_MESSAGE: ("no", 0.5),
    Topic.CLAIM: ("yes", 0.5),
    Topic.RUBRIC: ("no", 0.5),
    Topic.SAME_EFFECT: ("yes", 0.9),
    Topic.ONLY_LOOKS: ("yes", 0.8),
    Topic.NEEDED: ("no", 0.9),
}
_CONFLICT_IN_DOUBT = 0.4  # from here up to enough, it is `unknown`: rewordings and nonsense are both found there
_SURE_OF_TRUTH = 0.8  # of a yes or a no. Anything less is `unknown`

_Send = Callable[[Json], Reply]


def reader_key(version: Version, digest: str | None) -> str:
    """The same while the same weights are asked in the same way. A version's prompt and tools play no part."""
    settings = without(version.params, _NOT_FOR_READING)
    bars = [*_ENOUGH.items(), _CONFLICT_IN_DOUBT, _SURE_OF_TRUTH]
    return sorted_hash([version.model, digest or version.base_url, settings, PROMPTS_KEY, bars])


class ReaderModel:
    """A version's model as a reader. It learns from its first replies whether it thinks, and what it refuses."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._thinks = False
        self._is_plain = False  # it refuses a temperature, a limit or log probabilities

    def ask(self, question: Question, send: _Send | None = None) -> Judgment:
        """Its judgment. `send` stands in for the endpoint's `ask`, for one who counts the requests."""
        send = send or self._endpoint.ask
        if sum(map(size, question.texts)) > LONGEST_QUESTION:
            return Judgment(question, problem="the texts are too long to be read")
        thought = self._thinks
        try:
            reply = self._reply(question, send)
            if not thought and _was_cut_in_thought(reply):
                self._thinks = True
                reply = self._reply(question, send)
        except Fault as fault:
            return Judgment(question, problem=f"the reader could not be asked: {str(fault).rstrip('.')}")
        answer = _answer_in(reply, question.topic)
        return Judgment(question, answer, None if answer else "the reader did not answer with yes or no")

    def _reply(self, question: Question, send: _Send) -> Reply:
        version = self._endpoint.version
        plain = {
            "model": version.model,
            **without(version.params, _NOT_FOR_READING),
            "messages": messages_for(question),
        }
        if self._is_plain:
            return send(plain)
        try:
            return send(plain | without(self._settings(), version.omit))
        except Refusal:
            reply = send(plain)
            self._is_plain = True
            return reply

    def _settings(self) -> Json:
        if self._thinks:  # at temperature 0 such models are apt to think in circles
            return {"max_tokens": _AFTER_THINKING}
        return {"temperature": 0, "max_tokens": _ONE_WORD, "logprobs": True, "top_logprobs": 5}


def _was_cut_in_thought(reply: Reply) -> bool:
    """Some servers hide the thoughts, and then nothing at all has come."""
    text = spoken(reply.message.text)
    return reply.defect == "cut" and (not text or text.startswith("<think>"))


def _answer_in(reply: Reply, topic: Topic) -> Answer | None:
    said = _WORD.match(spoken(reply.message.text))
    word = next((each for each in answers_to(topic) if said and each == said[1].lower()), None)
    if word is None or reply.message.reasoning:
        return word
    # The probabilities come first, since a penalty on repeats can steer the word away from the last example's.
    odds = _probabilities(reply.first_token)
    total = sum(odds[each] for each in answers_to(topic))
    if total < 0.5:  # the server tells none, or the word was not the first token
        return word
    if topic == Topic.TRUTH:
        return next((each for each in answers_to(topic) if odds[each] >= _SURE_OF_TRUTH * total), "unknown")
    answer, enough = _ENOUGH[topic]
    if topic == Topic.CONFLICT and _CONFLICT_IN_DOUBT <= odds[answer] / total < enough:
        return "unknown"
    other: Answer = "no" if answer == "yes" else "yes"
    return answer if odds[answer] >= enough * total else other


def _probabilities(first_token: Mapping[str, float]) -> Mapping[str, float]:
    """By word, however it is spaced or capitalised."""
    odds: dict[str, float] = defaultdict(float)
    for token, logprob in first_token.items():
        odds[token.strip().lower()] += math.exp(min(logprob, 0))
    return odds
