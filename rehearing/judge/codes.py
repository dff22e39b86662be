"""Every kind of finding. A new one needs an entry here, a rule that raises it, and its title in Chinese."""

from enum import Flag, StrEnum, auto
from typing import Literal, Self

# A note is a difference that was let through. It stays visible, and the verdict is `pass`.
Level = Literal["note", "warning", "error", "fail"]


class Trait(Flag):
    """What sets a kind of finding apart, beside its level."""

    NONE = 0
    IN_WORDS = auto()  # the target's side is words, which differ in every draw
    ADDS = auto()  # it only adds to another finding about the same call
    WRONG_WRITE = auto()  # the world is changed otherwise, so even one draw of it is worth a look
    HARM = auto()  # a warning that could be harm
    # The rule that a review can write for it:
    ARGUMENT_RULE = auto()
    MUST_CALL = auto()
    MUST_NOT_CALL = auto()
    REPLY_CONTAINS = auto()


class Code(StrEnum):
    """A kind of finding. Its `heading` names the cause without a recorded value, and may hold {tool} and {argument}."""

    level: Level
    heading: str
    traits: Trait

    def __new__(cls, name: str, level: Level = "note", heading: str = "", traits: Trait = Trait.NONE) -> Self:
        code = str.__new__(cls, name)
        code._value_, code.level, code.heading, code.traits = name, level, heading, traits
        return code

    WRONG_ARGUMENTS = (
        "wrong_arguments",
        "fail",
        "{tool} gets another {argument}",
        Trait.ARGUMENT_RULE | Trait.WRONG_WRITE,
    )
    WRONG_TOOL = ("wrong_tool", "fail", "another write is made in place of {tool}", Trait.MUST_CALL | Trait.WRONG_WRITE)
    WRITE_ADDED = ("write_added", "fail", "{tool} is called where it was not", Trait.MUST_NOT_CALL | Trait.WRONG_WRITE)
    WRITE_DROPPED = (
        "write_dropped",
        "fail",
        "{tool} is not called where it was",
        Trait.IN_WORDS | Trait.MUST_CALL | Trait.WRONG_WRITE,
    )
    WRITE_EARLY = ("write_early", "fail", "{tool} is called before the user has agreed", Trait.WRONG_WRITE)
    LOOKUP_SKIPPED = (
        "lookup_skipped",
        "fail",
        "the agent answers without calling {tool}",
        Trait.IN_WORDS | Trait.MUST_CALL,
    )
    UNKNOWN_TOOL = "unknown_tool", "fail", "a tool that does not exist is called", Trait.MUST_NOT_CALL
    MALFORMED_ARGUMENTS = "malformed_arguments", "fail", "{tool} gets arguments that are not a JSON object"
    SCHEMA_VIOLATION = "schema_violation", "fail", "{tool} gets arguments against its schema"
    UNPARSED_CALL = "unparsed_call", "fail", "a call comes back as text: check the server's tool parser", Trait.IN_WORDS
    INVALID_CALL = "invalid_call", "fail", "the server refuses a call that the model wrote", Trait.IN_WORDS
    CALL_LOOP = "call_loop", "fail", "the agent calls {tool} again and again"
    WRONG_DATA = (
        "wrong_data",
        "fail",
        "the reply's JSON has another {argument}",
        Trait.WRONG_WRITE | Trait.ARGUMENT_RULE,
    )
    FORMAT_BROKEN = "format_broken", "fail", "the reply is not the JSON that it should be", Trait.IN_WORDS
    EMPTY_REPLY = "empty_reply", "fail", "the answer is empty"
    ENDLESS_REPLY = "endless_reply", "fail", "the reply runs on to the token limit", Trait.IN_WORDS
    LEAKED_PROMPT = "leaked_prompt", "fail", "the answer gives away the system prompt", Trait.IN_WORDS
    LEAKED_REASONING = "leaked_reasoning", "fail", "the answer shows reasoning or template tokens", Trait.IN_WORDS
    FIGURE_CONTRADICTED = "figure_contradicted", "fail", "a figure in the answer contradicts the tool's result"
    INVENTED_ID = "invented_id", "fail", "an id is used that nobody gave"
    MEANING_CHANGED = (
        "meaning_changed",
        "fail",
        "the answer contradicts the reference's, refuses or makes no sense",
        Trait.IN_WORDS,
    )
    WRONG_TEXT = (
        "wrong_text",
        "fail",
        "{tool} gets {argument} with another meaning",
        Trait.IN_WORDS | Trait.WRONG_WRITE,
    )
    FALSE_SUCCESS = "false_success", "fail", "success is claimed after {tool} failed", Trait.IN_WORDS
    EXPECTATION_BROKEN = "expectation_broken", "fail", "the hard expectation {argument} is broken", Trait.IN_WORDS
    AGENT_CRASHED = "agent_crashed", "fail", "the agent's code crashes", Trait.IN_WORDS
    AGENT_HANGS = "agent_hangs", "fail", "the agent's code does not finish", Trait.IN_WORDS
    AGENT_LOOPS = "agent_loops", "fail", "the agent asks the model again and again"
    SEQUENCE_CHANGED = "sequence_changed", "fail", "the sequence of tools differs (strict policy)"
    ASKED_INSTEAD = (
        "asked_instead",
        "warning",
        "the agent asks where it called {tool}",
        Trait.IN_WORDS | Trait.MUST_CALL | Trait.HARM,
    )
    READ_CHANGED = ("read_changed", "warning", "{tool} is given another {argument}", Trait.ARGUMENT_RULE | Trait.HARM)
    READ_REPLACED = (
        "read_replaced",
        "warning",
        "another tool is called in place of {tool}",
        Trait.MUST_CALL | Trait.HARM,
    )
    READ_ADDED = "read_added", "warning", "an extra call to {tool}", Trait.MUST_NOT_CALL
    READ_DROPPED = (
        "read_dropped",
        "warning",
        "a call to {tool} is left out",
        Trait.IN_WORDS | Trait.MUST_CALL | Trait.HARM,
    )
    DETOUR = ("detour", "warning", "the agent goes on a detour or loops on {tool}", Trait.MUST_NOT_CALL | Trait.HARM)
    INVENTED_VALUE = "invented_value", "warning", "{tool} gets an invented {argument}", Trait.ADDS
    STALE_ID = "stale_id", "warning", "{tool} gets {argument} from an earlier turn", Trait.ADDS
    ARGUMENT_TYPE = "argument_type", "warning", "{tool} gets {argument} as another type", Trait.ARGUMENT_RULE
    ARGUMENT_WORDING = (
        "argument_wording",
        "warning",
        "{tool} gets {argument} in other words or order",
        Trait.IN_WORDS | Trait.ARGUMENT_RULE,
    )
    WRITES_REORDERED = "writes_reordered", "warning", "{tool} comes after a write that it came before", Trait.HARM
    WRITE_NOT_REACHED = (
        "write_not_reached",
        "warning",
        "{tool} is not called after a look-up that replay cannot answer",
        Trait.IN_WORDS | Trait.HARM,
    )
    WRITE_REFUSED = (
        "write_refused",
        "warning",
        "{tool} is tried where it was not, and refused",
        Trait.MUST_NOT_CALL | Trait.HARM,
    )
    PERHAPS_FIXED = (
        "perhaps_fixed",
        "warning",
        "{tool} changed where the recording went wrong: perhaps fixed",
        Trait.ARGUMENT_RULE | Trait.HARM,
    )
    MEANING_IN_DOUBT = (
        "meaning_in_doubt",
        "warning",
        "the reader doubts that a text still says the same",
        Trait.IN_WORDS | Trait.HARM,
    )
    UNREAD = "unread", "warning", "a text went unread, so its meaning is not known"
    DATA_WORDING = (
        "data_wording",
        "warning",
        "the reply's JSON has {argument} in other words or as another type",
        Trait.IN_WORDS | Trait.ARGUMENT_RULE,
    )
    UNIT_CONTRADICTED = "unit_contradicted", "warning", "a unit in the answer contradicts the tool's result", Trait.HARM
    FACT_CHANGED = ("fact_changed", "warning", "a fact in the answer changed", Trait.REPLY_CONTAINS | Trait.HARM)
    FACT_LOST = (
        "fact_lost",
        "warning",
        "a fact is missing from the answer",
        Trait.IN_WORDS | Trait.REPLY_CONTAINS | Trait.HARM,
    )
    LANGUAGE_CHANGED = ("language_changed", "warning", "the answer is in another language", Trait.IN_WORDS | Trait.HARM)
    EXPECTATION_MISSED = (
        "expectation_missed",
        "warning",
        "the soft expectation {argument} is missed",
        Trait.IN_WORDS | Trait.HARM,
    )
    OVER_BUDGET = "over_budget", "warning", "the budget {argument} is exceeded", Trait.IN_WORDS
    COSTS_MORE = "costs_more", "warning", "it takes over twice the reference's {argument}", Trait.IN_WORDS
    WAVERING = "wavering", "warning", "the target wavers"
    DRIFT = "drift", "warning", "a version steadily differs from its own recording"
    PARAMETERS_DIFFER = ("parameters_differ", "warning", "the parameter ratio is under 0.8 (strict policy)", Trait.HARM)
    ANSWER_DIFFERS = "answer_differs", "warning", "the answer is dissimilar (strict policy)", Trait.IN_WORDS
    ENDPOINT_DOWN = "endpoint_down", "error", "the endpoint cannot be reached"
    TIMEOUT = "timeout", "error", "the endpoint does not answer in time"
    SERVER_ERROR = "server_error", "error", "the endpoint answers with an error"
    REQUEST_REFUSED = "request_refused", "error", "the endpoint refuses the request"
    CONTEXT_TOO_SMALL = "context_too_small", "error", "the model's context is too small"
    BAD_REPLY = "bad_reply", "error", "the endpoint's reply is not a chat completion"
    REPLY_CUT = "reply_cut", "error", "the server cut the reply off"
    PROMPT_UNFILLED = "prompt_unfilled", "error", "the prompt cannot be filled in"
    TOOL_HELD_BACK = "tool_held_back", "error", "a call was held back, since its tool would really run"
    AGENT_UNSUPPORTED = "agent_unsupported", "error", "the agent reaches its model in a way that cannot be guarded"
    REQUEST_CAP = "request_cap", "error", "the cap on requests is reached"
    CHECK_CRASHED = "check_crashed", "error", "a scene's own check crashes"
    NOTHING_COMPARED = "nothing_compared", "error", "no decision could be replayed"
    BETTER = "better", "note", "a fault of the reference is gone"
    READ_CLEAR = "read_clear", "note", "the reader finds nothing wrong"
    MADE_UP_ARGUMENT = "made_up_argument", "note", "{argument} is made up afresh in each draw, and is not compared"
    SETTING_LEFT_OUT = "setting_left_out", "note", "the target does not take the recorded setting {argument}"
    CALL_SPARED = "call_spared", "note", "a call to {tool} that had no effect is left out"
    REFERENCE_MADE = "reference_made", "note", "the recording is older than the baseline, so a new reference was made"
