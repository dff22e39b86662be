"""Comparing two finished conversations, whose turns need not line up."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import get_args

from evidence_schema.messages import Message, RawMessage, RawTool, tools_by_name
from evidence_schema.records import Decision
from rehearing.conversation.building import checked_tools, decisions_in, typed_messages
from rehearing.errors import UserError
from rehearing.judge import answers, calls, faults
from rehearing.judge.codes import Code
from rehearing.judge.findings import Finding, Verdict, verdict_of, worst_first
from rehearing.judge.matching import CallMatcher
from rehearing.judge.reading.inquiry import Inquiry
from rehearing.judge.reading.questions import Reader
from rehearing.judge.reading.settling import all_settled
from rehearing.judge.rules import Policy, Rules
from rehearing.judge.scores import Scores, score, strict_findings
from rehearing.judge.steps import Action, Step, calls_in, last_reply, to_steps, turn_calls, written_tools
from rehearing.judge.toolbox import Toolbox


@dataclass(frozen=True, kw_only=True, slots=True)
class Comparison(Scores):
    """The verdict on two conversations, with its findings and the three scores."""

    verdict: Verdict
    findings: tuple[Finding, ...]


@dataclass(frozen=True, slots=True)
class Conversation:
    """One finished conversation, with its steps."""

    messages: Sequence[Message]
    toolbox: Toolbox
    steps: list[Step]


def conversations(
    *sides: tuple[Sequence[Message], Sequence[Decision], Toolbox],
) -> list[Conversation]:
    """Each side's conversation. Where the first writes its calls as text, so may the others."""
    written = written_tools(sides[0][1], sides[0][2].tools)
    return [
        Conversation(messages, toolbox, to_steps(messages, decisions, toolbox, written))
        for messages, decisions, toolbox in sides
    ]


def compare(
    baseline_messages: Sequence[RawMessage],
    target_messages: Sequence[RawMessage],
    tools: Sequence[RawTool] | None = None,
    reads: Sequence[str] = (),
    writes: Sequence[str] = (),
    policy: Policy = "default",
    *,
    rules: Rules | None = None,
    reader: Reader | None = None,
) -> Comparison:
    """Judge the target's conversation against the baseline's. Both are OpenAI chat messages.

    `reads` and `writes` name tools, or patterns such as `get_*`; other tools are guessed.
    `rules` takes their place where arguments or refusals need rules too.
    With a `reader`, such as a `ChatReader`, the meaning of what changed is read as well.
    """
    if policy not in get_args(Policy):
        raise UserError(f"The policy {policy!r} is unknown; use 'default' or 'strict'.")
    rules = rules or Rules(reads=_names(reads), writes=_names(writes))
    toolbox = Toolbox(rules, checked_tools(list(tools)) if tools else None)
    sides = []
    for given in (baseline_messages, target_messages):
        # An agent's history often holds the SDK's own message objects.
        messages = typed_messages([m.model_dump(exclude_none=True) if hasattr(m, "model_dump") else m for m in given])
        sides.append((messages, decisions_in(messages), toolbox))
    baseline, target = conversations(*sides)
    return compare_conversations(baseline, target, policy, reader=reader)


def compare_conversations(
    baseline: Conversation, target: Conversation, policy: Policy, went_wrong: bool = False, reader: Reader | None = None
) -> Comparison:
    """With `went_wrong`, the baseline's conversation is known to have failed at its task."""
    scores = score(baseline.steps, target.steps, target.toolbox)
    if policy == "strict":
        findings = strict_findings(baseline.steps, target.steps, scores)
    else:
        inquiry = Inquiry(is_on=reader is not None)
        findings = [*_call_findings(baseline, target, went_wrong, inquiry), *_reply_findings(baseline, target, inquiry)]
        findings = all_settled(findings, reader) if reader else findings
    return Comparison(
        verdict=verdict_of(findings),
        findings=worst_first(findings),
        tool_sequence_same=scores.tool_sequence_same,
        param_match_ratio=scores.param_match_ratio,
        final_answer_bleu=scores.final_answer_bleu,
    )


def _names(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _call_findings(
    baseline: Conversation, target: Conversation, went_wrong: bool, inquiry: Inquiry
) -> Iterator[Finding]:
    toolbox = target.toolbox
    now, matcher = calls_in(target.steps), CallMatcher(calls_in(baseline.steps), toolbox)
    matches, extra = matcher.take_all(now)
    for call, match in matches.items():
        broken = calls.invalid(call, match.expected, toolbox, baseline.toolbox)
        yield from [broken] if broken else [*calls.slight_findings(match), *inquiry.about_wording(match)]
    was, seen = calls_in(baseline.steps), set()
    for call in extra:
        expected = matcher.counterpart(call)
        is_repeat = (call.name, call.raw) in seen
        seen.add((call.name, call.raw))
        if broken := calls.invalid(call, expected, toolbox, baseline.toolbox):
            yield broken
        elif call.writes and call.refused:
            expected = None
            yield calls.tried_in_vain(call)
        elif call.writes or not is_repeat:
            found = calls.unmatched(call, expected, toolbox, went_wrong=went_wrong)
            yield from inquiry.about_other_call(found, call, expected, toolbox)
        if expected:
            matcher.replaced.add(expected)
    if (looping := _first_loop(extra, now)) and not _first_loop(was, was):
        yield calls.loop(looping)
    said = last.text if (last := last_reply(target.steps)) else ""
    yield from _left_out(matcher.left_out(), baseline, not now, went_wrong, partial(inquiry.about_left_out, said=said))


def _in_turn(call: Action, made: list[Action]) -> list[Action]:
    return [other for other in made if other.turn == call.turn]


def _first_loop(candidates: list[Action], made: list[Action]) -> Action | None:
    times = Counter((call.turn, call.name, call.raw) for call in made)
    often = (call for call in candidates if times[call.turn, call.name, call.raw] >= calls.LOOP)
    return next((call for call in often if calls.is_loop(call, _in_turn(call, made))), None)


def _left_out(
    left: list[Action],
    baseline: Conversation,
    no_tool_used: bool,
    went_wrong: bool,
    inquire: Callable[[Finding, Action], Finding],
) -> Iterator[Finding]:
    was, mended = calls_in(baseline.steps), set()
    for call in left:
        if call.takes_effect:
            yield inquire(calls.dropped(call, went_wrong=went_wrong), call)
        elif no_tool_used and not call.writes and not call.gives_nothing:
            no_tool_used = False
            yield inquire(calls.left_out(Code.LOOKUP_SKIPPED, call), call)
        elif fault := calls.own_fault(call, _in_turn(call, was), baseline.toolbox):
            if (fault.code, fault.target) not in mended:  # a loop is one fault, however many calls it took
                mended.add((fault.code, fault.target))
                yield faults.mended(fault)
        else:
            spared = call.refused or call.gives_nothing
            yield calls.left_out(Code.CALL_SPARED if spared else Code.READ_DROPPED, call)


def _reply_findings(baseline: Conversation, target: Conversation, inquiry: Inquiry) -> Iterator[Finding]:
    """Replies are paired turn by turn where the user said the same things, else only the last ones."""
    asked = [[m.text for m in side.messages if m.role == "user"] for side in (baseline, target)]
    replies = [step for step in baseline.steps if not step.calls]
    by_turn = {step.turn: step for step in replies} if asked[0] == asked[1] else {}
    said = {step.text for step in replies}
    last = last_reply(target.steps)
    tools = {*tools_by_name(target.toolbox.tools), *(call.name for call in calls_in(baseline.steps))}

    @cache
    def baseline_faults(*steps: Step) -> list[Finding]:
        return [fault for step in steps for fault in faults.reply_faults(step, turn_calls(baseline.steps, step))]

    for step in target.steps:
        expected = by_turn.get(step.turn) or (last_reply(replies) if step is last and not by_turn else None)
        if step.calls or (step.text == expected.text if expected else step.text in said):
            continue
        if unparsed := answers.unparsed_call(expected, step, tools):
            yield unparsed
            continue
        own = faults.reply_faults(step, turn_calls(target.steps, step))
        ends_turn = step is last or target.steps[step.number].turn != step.turn
        if own and not by_turn:  # with no turn to hold it to, a fault is new if the baseline has it nowhere
            known = {fault.code for fault in baseline_faults(*replies)}
            expected, own = (None, [f for f in own if f.code not in known]) if known else (expected, own)
        if expected and ends_turn:
            found = answers.reply_findings(step, own, expected, baseline_faults(expected), target.toolbox)
            yield from (*found, *inquiry.about_answer(expected, step, found, baseline_faults(expected)))
        elif own:
            yield from answers.new_faults(own, baseline_faults(expected) if expected else [], expected)
