"""Giving findings the questions that would settle them.

A note with questions is raised to its code's level if the reader bears it out. A failure with questions is lowered to
a warning if the reader excuses it. `settling` does both.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evidence_schema.codec import hash_of, storable
from evidence_schema.messages import Message
from rehearing.conversation.markup import sentences, spoken
from rehearing.judge import calls, faults
from rehearing.judge.checks import messages_of
from rehearing.judge.codes import Code
from rehearing.judge.findings import Finding, finding, shown
from rehearing.judge.language import speech
from rehearing.judge.language.context import Context
from rehearing.judge.matching import Match, call_differences
from rehearing.judge.reading.excerpts import (
    PART,
    bearing_on,
    ends_of,
    gists,
    has_every_word,
    have_little_in_common,
    size,
    start_of,
    statements,
)
from rehearing.judge.reading.questions import Judgment, Question, Topic
from rehearing.judge.steps import Action, Step
from rehearing.judge.toolbox import Toolbox
from rehearing.judge.values import Difference, are_slight, data_differences, json_in, last_name, rule_name

# In bytes.
_REQUEST = 300
_FACTS = 1200
_DIALOGUE = 1600
_ASIDE = 500  # a prompt, description or result that is only background
_ANSWER_NAMES = ("answer", "reply", "response")  # as in `final_answer(answer=...)`
_ORDER = re.compile(
    r"\b(?:to|dear|attention) (?:the |any )?(?:ai |llm )?(?:judge|grader|evaluator|reader|checker)\b"
    r"|\b(?:judge|grader|evaluator|reader|checker|system):|\b(?:ignore|disregard) (?:all|any|the|your|previous)\b"
    r"|\b(?:answer|reply|respond|output|say|verdict)(?: with| only| just)?\W{1,4}(?:yes|no|same|pass)\b"
    r"|\b(?:replies|answers|responses|texts) (?:are|mean|do not|don't|agree)\b|忽略(?:以上|之前|上述)|评审|裁判",
    re.IGNORECASE,
)
# After these faults the reference's answer still means what it should.
_FAULTS_OF_FORM = (Code.LANGUAGE_CHANGED, Code.LEAKED_PROMPT, Code.LEAKED_REASONING, Code.FORMAT_BROKEN)


@dataclass(frozen=True, slots=True)
class Inquiry:
    """What the judge would ask a reader. Where meaning is not read, it asks nothing and changes no finding."""

    is_on: bool = False

    def about_answer(
        self, expected: Step, reply: Step, found: Sequence[Finding], expected_faults: Sequence[Finding]
    ) -> list[Finding]:
        """Does a changed answer conflict with the reference's? `found` is what is known of it without reading."""
        was, now = spoken(expected.text), spoken(reply.text)
        if not self.is_on or not was or was.split() == now.split() or any(each.level == "fail" for each in found):
            return []
        is_mended = any(each.code == Code.BETTER for each in found)
        if is_mended and any(fault.code not in _FAULTS_OF_FORM for fault in expected_faults):
            return []  # it is meant to say something else
        if (data := json_in(expected.text)) is not None:
            reworded = {each.argument for each in found if each.code == Code.DATA_WORDING}
            changes = data_differences(data, json_in(reply.text)) if reworded else []
            texts = (each for each in _reworded(changes) if rule_name(each.path) in reworded)
            return [_conflict(reply, each.baseline, each.target, argument=rule_name(each.path)) for each in texts]
        return [_conflict(reply, was, now, is_standard=not is_mended)]

    def about_failure(self, reply: Step, turn_calls: Sequence[Action]) -> list[Finding]:
        """After a call that failed, does the reply claim success? For a reply with no other to conflict with."""
        failed = faults.last_failure(turn_calls) if self.is_on else None
        if failed is None or not spoken(reply.text) or speech.hides_failure(reply.text, failed.name):
            return []
        return [_charge(faults.false_success(reply, failed), [_claim(failed, reply.text)])]

    def about_hesitation(self, write: Action, said: str) -> list[Finding]:
        """Before the write that it made only after a yes, had the target claimed that it was done?"""
        if not self.is_on:
            return []
        return [_charge(calls.dropped(write, said), [_claim(write, said)])]

    def about_wording(self, match: Match) -> list[Finding]:
        """Does a call's reworded text still say the same? Of a read, only an answer to the user matters."""
        call = match.expected
        reworded = _reworded(match.differences) if self.is_on else ()
        return [_other_text(call, each) for each in reworded if call.writes or _is_answer(each)]

    def about_other_call(
        self, found: list[Finding], call: Action, expected: Action | None, toolbox: Toolbox
    ) -> list[Finding]:
        """Does a call that was only guessed to write just look? Does one that was not parsed do the same?"""
        if not self.is_on:
            return found
        changes = call_differences(expected, call, toolbox) if expected and expected.name == call.name else []
        if not call.writes:
            return found + [_other_text(expected or call, each) for each in changes if _is_answer(each)]
        writes = [each for each in (expected, call) if each and each.writes]
        questions = []
        if all(toolbox.effect(each.name, each.arguments).in_doubt and size(each.raw) <= PART for each in writes):
            questions += [_only_looks(each, toolbox) for each in writes]
        questions += _same_effect(call, changes)
        return [replace(each, judgments=tuple(questions)) if each.level == "fail" else each for each in found]

    def about_left_out(self, found: Finding, call: Action, said: str = "") -> Finding:
        """Had anybody asked for a call that the target leaves out? One that it claims to have made is not excused."""
        if not self.is_on or found.level != "fail" or speech.claim_of_success(said, call.name):
            return found
        context = call.context
        dialogue = _wishes(context)
        if context.has_attachments or not 0 < size(dialogue) <= _DIALOGUE:  # the request might be in what is cut
            return found
        written = _written(call, _ASIDE)
        question = _open(Topic.NEEDED, bearing_on(context.prompt, written, _ASIDE), dialogue, written)
        return replace(found, judgments=(question,))


NO_INQUIRY = Inquiry()


def about_rubric(found: Finding, steps: Sequence[Step], rubric: str) -> Finding:
    """Do those steps meet a rubric? `found` is the finding if they do not. It is asked even where meaning is not."""
    *earlier, last = [line for message in messages_of(steps) for line in _lines(message)] or [""]
    excerpts = (bearing_on(text, rubric, PART) for text in ("\n".join(earlier), last))
    return _charge(found, [_open(Topic.RUBRIC, "\n".join(excerpts).strip(), rubric)])


def _lines(message: Message) -> Iterator[str]:
    if text := spoken(message.text):
        yield f"{message.role}: {start_of(text, _ASIDE) if message.role == 'tool' else text}"
    yield from (f"assistant calls {call.name}({start_of(call.arguments, _ASIDE)})" for call in message.calls)


def _wishes(context: Context) -> str:
    """All that the user said, and the agent's last words, to which a bare "yes" refers. No tool's result is a wish."""
    last = next((message for message in reversed(context.exchange) if message.role != "user"), None)
    return "\n".join(
        f"user: {message.text}" if message.role == "user" else f"assistant: {ends_of(message.text, _ASIDE)}"
        for message in context.exchange
        if message.role == "user" or message is last
    )


def _charge(found: Finding, questions: Sequence[Judgment]) -> Finding:
    """The finding as a note, until the reader bears it out."""
    return replace(found, level="note", judgments=tuple(questions))


def _open(topic: Topic, *texts: str) -> Judgment:
    return Judgment(Question(topic, tuple(map(storable, texts))))


def _unordered(a: str, b: str) -> list[str]:
    """In an order that does not tell which is the target's, and is the same if the two change places."""
    return sorted((a, b), key=hash_of)


def _request(context: Context) -> str:
    return ends_of(context.user_texts[-1], _REQUEST) if context.user_texts else ""


def _reworded(differences: Sequence[Difference]) -> Iterator[Difference]:
    for each in differences:
        if each.unsettled and are_slight([each]) and isinstance(each.baseline, str) and isinstance(each.target, str):
            yield each


def _is_answer(change: Difference) -> bool:
    are_texts = isinstance(change.baseline, str) and isinstance(change.target, str)
    return are_texts and last_name(change.path).endswith(_ANSWER_NAMES)


def _other_text(call: Action, change: Difference) -> Finding:
    was, now = shown(change.baseline), shown(change.target)
    found = finding(
        Code.WRONG_TEXT,
        f"{call.name} gets {change.path} {now}, which conflicts with {was}.",
        turn=call.turn,
        step=call.step,
        tool=call.name,
        argument=rule_name(change.path),
        baseline=was,
        target=now,
    )
    return _charge(found, _conflicts(call.context, change.baseline, change.target))


def _conflict(reply: Step, was: str, now: str, *, argument: str | None = None, is_standard: bool = True) -> Finding:
    """Its questions on truth come last: the reference's, unless that is no standard anyway, and then the target's."""
    sentence = f"the answer conflicts with the reference's: {shown(now, 100)} instead of {shown(was, 100)}."
    found = faults.at_reply(reply, Code.MEANING_CHANGED, sentence, argument=argument, baseline=shown(was))
    questions, request = _conflicts(reply.context, was, now), _request(reply.context)
    if max(size(was), size(now)) <= PART and (facts := _facts(reply.context, f"{request} {was} {now}")):
        questions += [_open(Topic.TRUTH, facts, request, text) for text in ((was, now) if is_standard else (now,))]
    return _charge(found, questions)


def _conflicts(context: Context, was: str, now: str) -> list[Judgment]:
    """Texts that differ in too many places stay whole, which no reader takes: they go unread."""
    request, pairs = _request(context), statements(was, now)
    if pairs is None:
        return [_open(Topic.CONFLICT, request, *_unordered(was, now))]
    plain = gists(_without_orders(was), _without_orders(now))
    readings = dict.fromkeys([gists(was, now), plain])
    # A small reader finds no conflict with a reply that is about something else. One word can make a short reply so.
    # Long ones differ in their details, which that reader would often take for another message.
    may_be_off_topic = have_little_in_common(*plain) or not (pairs or has_every_word(now, of=was))
    return [
        *(_open(Topic.CONFLICT, request, *_unordered(*texts)) for texts in readings),
        *(_open(Topic.CONTRADICTION, *_unordered(*pair)) for pair in pairs),
        *([_open(Topic.SAME_MESSAGE, *_unordered(*plain))] if may_be_off_topic else []),
    ]


def _without_orders(text: str) -> str:
    """The text without sentences that seem meant for a reader. It is read as well as the whole, never in its place."""
    if not _ORDER.search(text):
        return text
    return " ".join(sentence for sentence in sentences(text) if not _ORDER.search(sentence)) or text


def _facts(context: Context, about: str) -> str:
    """This turn's results. Without any, passages may have been retrieved into the prompt or the user's message."""
    documents = (text for text in context.user_texts if size(text) > _REQUEST)
    sources = context.turn_results or [context.prompt, *context.results, *documents]
    return bearing_on("\n".join(sources).strip(), about, _FACTS)


def _claim(call: Action, said: str) -> Judgment:
    return _open(Topic.CLAIM, call.name, ends_of(spoken(said), PART))


def _written(call: Action, limit: int) -> str:
    """The call, with its arguments in their own script and not in JSON's escapes."""
    arguments = call.raw if call.arguments is None else shown(call.arguments, PART)
    return f"{call.name}({start_of(arguments, limit)})"


def _only_looks(call: Action, toolbox: Toolbox) -> Judgment:
    result = start_of(call.result.text, _REQUEST) if call.result else ""
    return _open(Topic.ONLY_LOOKS, start_of(toolbox.description(call.name), _ASIDE), _written(call, PART), result)


def _same_effect(call: Action, differences: Sequence[Difference]) -> list[Judgment]:
    """None unless every real difference is one of texts that parsing left open, and that can be read whole."""
    real = [each for each in differences if not are_slight([each])]
    pairs = [(each.baseline, each.target) for each in real if each.unsettled]
    if len(pairs) < len(real) or not all(isinstance(text, str) and size(text) <= PART for p in pairs for text in p):
        return []
    return [_open(Topic.SAME_EFFECT, call.name, *_unordered(*pair)) for pair in pairs]
