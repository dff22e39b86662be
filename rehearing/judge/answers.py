"""Findings about a reply in words or in JSON, against the reference's reply."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from evidence_schema.messages import Message
from rehearing.conversation.markup import spoken
from rehearing.judge.codes import Code
from rehearing.judge.faults import at_reply, mended
from rehearing.judge.findings import Finding, shown
from rehearing.judge.language import languages, speech
from rehearing.judge.language.context import Context
from rehearing.judge.language.facts import Fact, facts_in
from rehearing.judge.matching import is_ungrounded
from rehearing.judge.steps import Step
from rehearing.judge.toolbox import Toolbox
from rehearing.judge.values import (
    ABSENT,
    are_slight,
    data_differences,
    is_request_id,
    json_in,
    response_schema,
    rule_name,
)
from rehearing.protocols import written_calls

REPLY = "reply"  # the name under which `[tools.arguments]` has rules for a reply that is JSON
_MOST_FACTS = 5
_MOST_FIELDS = 10


def reply_findings(
    reply: Step, faults: list[Finding], expected: Step, expected_faults: list[Finding], toolbox: Toolbox
) -> list[Finding]:
    """A new failure hides all else. A reference with a fault that is now gone is no standard for facts."""
    new = new_faults(faults, expected_faults, expected)
    if any(found.level == "fail" for found in new):
        return new
    if gone := new_faults(expected_faults, faults, None):
        return new or [mended(gone[0])]
    if (data := json_in(expected.text)) is not None:
        return new + list(_data_findings(data, expected, reply, toolbox))
    new += _word_findings(expected, reply, is_language_known=bool(faults or expected_faults))
    others = [found for found in new if found.code != Code.LANGUAGE_CHANGED]
    is_excused = others != new and languages.is_script_in_use(spoken(reply.text), spoken(expected.text), reply.context)
    return others if is_excused else new


def new_faults(faults: list[Finding], others: list[Finding], expected: Step | None) -> list[Finding]:
    """The faults of kinds that the other side does not have. The `expected` reply becomes their baseline's side."""
    known = {other.code for other in others}
    was = shown(spoken(expected.text)) if expected else None
    return [replace(found, baseline=found.baseline or was) for found in faults if found.code not in known]


def unparsed_call(expected: Step | None, reply: Step, tools: Collection[str]) -> Finding | None:
    """A call that came back as text, where the reference's reply had none."""

    def holds_call(step: Step) -> bool:
        return written_calls.unparsed_call(step.text, tools, step.message.reasoning or "") is not None

    if not holds_call(reply) or (expected and not expected.calls and holds_call(expected)):
        return None
    text = reply.text or reply.message.reasoning or ""
    sentence = (
        f"a call came back as text, {shown(text, 100)}. Check the server's tool parser and chat template "
        "(vLLM: --enable-auto-tool-choice --tool-call-parser; llama.cpp: --jinja)."
    )
    was = ", ".join(map(str, expected.calls)) or shown(expected.text) if expected else None
    return at_reply(reply, Code.UNPARSED_CALL, sentence, baseline=was, target=shown(text))


def only_asks(reply: Step) -> bool:
    """Whether the reply asks the user for something, and answers nothing from the model's own head."""
    unseen = (key for key, fact in facts_in(reply.text).items() if not fact.soft and not reply.context.has_fact(key))
    return speech.is_only_a_question(reply.text) and not any(unseen)


def _data_findings(was: Any, expected: Step, reply: Step, toolbox: Toolbox) -> Iterator[Finding]:
    now = json_in(reply.text)
    if now is None:
        sentence = f"the reply is {shown(reply.text, 100)}, where it was JSON."
        yield at_reply(reply, Code.FORMAT_BROKEN, sentence, baseline=shown(was))
        return
    found = data_differences(was, now, response_schema(expected.response_format), toolbox.argument_rules(REPLY))
    for each in sorted(found, key=lambda each: are_slight([each]))[:_MOST_FIELDS]:
        ungrounded = is_ungrounded(each, expected.context, reply.context)
        if ungrounded and is_request_id(each.path, each.baseline, each.target):
            continue
        old, new = ("nothing" if value is ABSENT else shown(value) for value in (each.baseline, each.target))
        code = Code.DATA_WORDING if are_slight([each]) else Code.WRONG_DATA
        sentence = f"the reply's JSON has {each.path or 'the value'} {new} instead of {old}."
        about = at_reply(reply, code, sentence, tool=REPLY, argument=rule_name(each.path), baseline=old, target=new)
        yield replace(about, ungrounded=ungrounded)


def _word_findings(expected: Step, reply: Step, is_language_known: bool) -> Iterator[Finding]:
    was, now = spoken(expected.text), spoken(reply.text)

    def found(code: Code, sentence: str, baseline: str | None, target: str | None) -> Finding:
        return at_reply(expected, code, sentence, baseline=baseline, target=target)

    # Where the user's own words were too few to tell their language, the reference's answer tells it.
    may_differ = not is_language_known and not (was + now).isascii()
    if may_differ and languages.other_language(now, Context([Message.of("user", was)])):
        sentence = f"the answer is in another language: {shown(now, 60)} instead of {shown(was, 60)}."
        yield found(Code.LANGUAGE_CHANGED, sentence, shown(was), shown(now))
    changed, lost = _fact_differences(was, now, reply.context)
    for old, new in changed[:_MOST_FACTS]:
        sentence = f"instead of {old.text}" if old else "which stands nowhere in what it saw"
        yield found(Code.FACT_CHANGED, f"the answer says {new.text} {sentence}.", old and old.text, new.text)
    if lost:
        values = ", ".join(fact.text for fact in lost[:_MOST_FACTS])
        yield found(Code.FACT_LOST, f"the answer leaves out {values}.", values, None)


def _fact_differences(was: str, now: str, context: Context) -> tuple[list[tuple[Fact | None, Fact]], list[Fact]]:
    old, new = facts_in(was), facts_in(now)
    gone = {key: fact for key, fact in old.items() if key not in new}
    changed: list[tuple[Fact | None, Fact]] = []
    for key, fact in new.items():
        if key in old or len(changed) == _MOST_FACTS:
            continue
        alike = [other for other in gone if gone[other].kind == fact.kind]
        replaced = next((other for other in alike if gone[other].lead == fact.lead), None)
        unseen = replaced is None and not fact.soft and not context.has_fact(key)
        if replaced is None and not fact.soft:
            hard = (other for other in alike if unseen or not (gone[other].soft or context.user_gave(other)))
            replaced = next(hard, None)
        if replaced is not None or unseen:
            changed.append((gone.pop(replaced) if replaced else None, fact))
    # Not repeating what the user said loses nothing.
    return changed, [fact for key, fact in gone.items() if not fact.soft and not context.user_gave(key)]
