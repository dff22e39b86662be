"""What a finding is, and every code that one can have."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from evidence_schema.codec import storable, to_text

# A note is a difference that was let through. It stays visible, and the verdict is `pass`.
Level = Literal["note", "warning", "error", "fail"]
Verdict = Literal["pass", "warning", "error", "fail"]
RANK = {"pass": 0, "note": 0, "warning": 1, "error": 2, "fail": 3}


class Kind(NamedTuple):
    level: Level
    title: str  # names the cause without any recorded value; may hold {tool} and {argument}


CODES: dict[str, Kind] = {
    "wrong_arguments": Kind("fail", "{tool} gets another {argument}"),
    "wrong_tool": Kind("fail", "another write is made in place of {tool}"),
    "write_added": Kind("fail", "{tool} is called where it was not"),
    "write_dropped": Kind("fail", "{tool} is not called where it was"),
    "write_early": Kind("fail", "{tool} is called before the user has agreed"),
    "lookup_skipped": Kind("fail", "the agent answers without calling {tool}"),
    "unknown_tool": Kind("fail", "a tool that does not exist is called"),
    "malformed_arguments": Kind("fail", "{tool} gets arguments that are not a JSON object"),
    "schema_violation": Kind("fail", "{tool} gets arguments against its schema"),
    "unparsed_call": Kind("fail", "a call comes back as text: check the server's tool parser"),
    "expectation_broken": Kind("fail", "the hard expectation {argument} is broken"),
    "agent_crashed": Kind("fail", "the agent's code crashes"),
    "agent_hangs": Kind("fail", "the agent's code does not finish"),
    "agent_loops": Kind("fail", "the agent asks the model again and again"),
    "sequence_changed": Kind("fail", "the sequence of tools differs (strict policy)"),
    "asked_instead": Kind("warning", "the agent asks where it called {tool}"),
    "read_changed": Kind("warning", "{tool} looks up another {argument}"),
    "read_replaced": Kind("warning", "another read is made in place of {tool}"),
    "read_added": Kind("warning", "an extra look-up with {tool}"),
    "read_dropped": Kind("warning", "a look-up with {tool} is left out"),
    "detour": Kind("warning", "the agent goes on a detour or loops on {tool}"),
    "invented_value": Kind("warning", "{tool} gets an invented {argument}"),
    "stale_id": Kind("warning", "{tool} gets {argument} from an earlier turn"),
    "argument_type": Kind("warning", "{tool} gets {argument} as another type"),
    "argument_wording": Kind("warning", "{tool} gets {argument} in other words or order"),
    "write_refused": Kind("warning", "{tool} is tried where it was not, and refused"),
    "perhaps_fixed": Kind("warning", "{tool} changed where the recording went wrong: perhaps fixed"),
    "fact_changed": Kind("warning", "a fact in the answer changed"),
    "fact_lost": Kind("warning", "a fact is missing from the answer"),
    "empty_reply": Kind("warning", "the answer is empty"),
    "language_changed": Kind("warning", "the answer is in another script"),
    "false_success": Kind("warning", "success is claimed after {tool} failed"),
    "expectation_missed": Kind("warning", "the soft expectation {argument} is missed"),
    "over_budget": Kind("warning", "the budget {argument} is exceeded"),
    "wavering": Kind("warning", "the target wavers"),
    "drift": Kind("warning", "a version steadily differs from its own recording"),
    "parameters_differ": Kind("warning", "the parameter ratio is under 0.8 (strict policy)"),
    "answer_differs": Kind("warning", "the answer is dissimilar (strict policy)"),
    "endpoint_down": Kind("error", "the endpoint cannot be reached"),
    "timeout": Kind("error", "the endpoint does not answer in time"),
    "server_error": Kind("error", "the endpoint answers with an error"),
    "request_refused": Kind("error", "the endpoint refuses the request"),
    "context_too_small": Kind("error", "the model's context is too small"),
    "bad_reply": Kind("error", "the endpoint's reply is not a chat completion"),
    "reply_cut": Kind("error", "the reply is cut off by the token limit"),
    "prompt_unfilled": Kind("error", "the prompt cannot be filled in"),
    "tool_held_back": Kind("error", "a call was held back, since its tool would really run"),
    "agent_unsupported": Kind("error", "the agent reaches its model in a way that cannot be guarded"),
    "request_cap": Kind("error", "the cap on requests is reached"),
    "nothing_compared": Kind("error", "no decision could be replayed"),
    "call_spared": Kind("note", "a call to {tool} that had no effect is left out"),
    "reference_made": Kind("note", "the recording is older than the baseline, so a new reference was made"),
}


# These only add to another finding about the same call.
ADDITIONS = ("invented_value", "stale_id")
_IN_WORDS = frozenset(
    "asked_instead read_dropped write_dropped lookup_skipped false_success language_changed fact_lost "
    "argument_wording unparsed_call expectation_broken expectation_missed over_budget answer_differs "
    "agent_crashed agent_hangs".split()
)


class Count(NamedTuple):
    shown: int
    draws: int


# `unsteady`: let through, but the version in use does not always make this write the same way.
Standing = Literal["confirmed", "unconfirmed", "wavering", "drift", "noise", "unsteady"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Finding:
    """One difference: a code, a place, both values and a sentence. Turns and steps count from 1."""

    code: str
    level: Level
    message: str
    turn: int | None = None
    step: int | None = None
    tool: str | None = None
    argument: str | None = None
    baseline: str | None = None
    target: str | None = None
    standing: Standing | None = None
    target_draws: Count | None = None
    baseline_draws: Count | None = None


def finding(code: str, sentence: str, *, turn: int | None = None, step: int | None = None, **rest: Any) -> Finding:
    place = f"Turn {turn}, step {step}: " if step else ""
    sentence = sentence if place else sentence[:1].upper() + sentence[1:]
    level = rest.pop("level", CODES[code].level)
    values: dict[str, Any] = {name: value and storable(value) for name, value in rest.items()}
    return Finding(code=code, level=level, message=storable(place + sentence), turn=turn, step=step, **values)


def conduct(found: Finding) -> str | None:
    """What the target did, where that is a value and not words that differ in every draw."""
    in_words = found.code in _IN_WORDS or (found.code == "perhaps_fixed" and not found.argument and found.baseline)
    return None if in_words or found.target is None else "".join(found.target.split())


def clipped(text: str, limit: int = 200) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def shown(value: Any, limit: int = 200) -> str:
    """A recorded value as one short line of JSON."""
    return clipped(to_text(value), limit)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    worst: Level = max((found.level for found in findings), key=RANK.__getitem__, default="note")
    return "pass" if worst == "note" else worst


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Within a level, the first divergence comes first."""
    return tuple(sorted(findings, key=lambda found: (-RANK[found.level], found.step or 0)))
