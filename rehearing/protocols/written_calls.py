"""Calls that stand in a reply's text: those that an agent parses itself, and those that a server failed to."""

import ast
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from evidence_schema.codec import to_text
from rehearing.conversation.markup import FENCE, leading_thoughts, spoken, without_code

_NAME = r"[^\W\d][\w.-]{0,99}"
_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "tool_input", "action_input", "input")
_OTHER_KEYS = ("id", "call_id", "tool_call_id", "type", "index", "thought", "thoughts", "reasoning")
_WRAPPER_KEYS = ("tool_calls", "tool_call", "function_call", "function")
_NO_ACTION = ("final answer", "final_answer", "finish", "none", "n/a")
_DATA_FENCES = ("", "json", "xml", "yaml", "text")
_CALL_FENCES = ("tool_code", "tool_call", "tool_calls", "tool", "tool_use")
_LONGEST_PYTHON = 100_000  # characters
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings

# Hermes, Qwen and Granite; SmolLM; Llama; Mistral.
_OPENING = re.compile(
    r"<\|?(?:tool_calls?|function_calls?|toolcall|tools|tool_use|python_tag|tool_call_start)\|?>|\[TOOL_CALLS\]", re.I
)
_NAMED_ELEMENT = re.compile(rf"<function=({_NAME})>|<[^<>\s]{{0,20}}invoke name=\"({_NAME})\">")
_ELEMENT_END = re.compile(r"</[^<>\s]{0,20}(?:function|invoke)>")
_PARAMETER = re.compile(r"<[^<>\s/]{0,20}parameter(?:=| name=\")([\w.-]+)[^<>]*>")
_PARAMETER_END = re.compile(r"</[^<>\s]{0,20}parameter>")
_NAME_THEN_JSON = re.compile(rf"\s*({_NAME})(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?=\{{)")
_ACTION = re.compile(r"^[ \t*]*Action(?: \d+)?\**[ \t]?[:：][ \t*]*", re.MULTILINE)
_ACTION_INPUT = re.compile(r"^[ \t*]*Action(?: \d+)? Input(?: \d+)?\**[ \t]?[:：]\**", re.MULTILINE)
_OBSERVATION = re.compile(r"^[ \t*]*(?:Observation|Thought|Final Answer|PAUSE)\b", re.MULTILINE)

# A mark that only a chat template's call has, and after it something that can begin a call.
_PLAIN_MARK = re.compile(
    r"(<[^<>\s/]{0,20}(?:tool[_▁]?call|function_call|python_tag)[^<>\s]{0,20}>|\[TOOL_CALLS\])"
    r"\s*(?:[\[{<]|[\w.:-]+\s*[\[{<(]|\Z)",
    re.IGNORECASE,
)
_OPENS_A_JSON_CALL = re.compile(rf'\{{\s*"name":\s*"({_NAME})",\s*"(?:arguments|parameters)":\s*\{{')
# What stands between a tool's name and its arguments, in any markup: tags, punctuation and a few fixed words.
_GLUE = r"(?:<[^<>]{1,40}>|[^\w<{.]|\d|(?i:json|arguments|parameters|params|args|input|with)){0,30}"
_ARGUMENTS = r"""\{\s*(?:\\?["'][^"'\n]{1,60}["']|\w+)\s*:|<[^<>\s/]{0,20}(?:param|arg)"""
_AFTER_NAME = re.compile(rf"{_GLUE}(?:{_ARGUMENTS})|[\"']?,?\s+[\"']?(?:arguments|parameters|args)[\"']?:")
_AS_ELEMENT = re.compile(r">\s*<\w+>|\s+\w+=\"[^\"]*\"[^<>]*/>")
_KEYWORD_CALL = re.compile(r"\(\s*\w+\s*[=:][^\n]*\)\]?\s*(?:<[^<>]+>\s*)*\Z")
_CLOSES_WITH_A_CALL = re.compile(r"</[^<>\s]{0,20}(?:tool_calls?|function)>\s*\Z")


@dataclass(frozen=True, slots=True)
class WrittenCall:
    """A call read from text. `arguments` is JSON text, as a native call has it; broken JSON stays as written."""

    name: str
    arguments: str


def written_calls(text: str, tools: Collection[str] = ()) -> list[WrittenCall]:
    """The calls that a reply makes in a form that agents parse. `tools` are the names known to be tools."""
    text = spoken(text)
    fence = FENCE.match(text)
    if fence and fence.end() == len(text) and fence["language"] not in _CALL_FENCES:
        text = fence["code"].strip()
    return (
        list(_react_calls(text, tools))
        or list(_element_calls(text))
        or list(_tagged_calls(text))
        or _bare_calls(text, tools)
        or list(_fenced_calls(text, tools))
    )


def unparsed_call(text: str, tools: Collection[str], reasoning: str = "") -> str | None:
    """The tool that a reply with no native call tried to call, or else the mark of a call whose tool is unknown.

    A model may weigh a call in its reasoning and then answer, so a call there counts if nothing came after it.
    """
    answer, thoughts = spoken(text), reasoning or leading_thoughts(text)
    if found := _attempted_call(answer, tools):
        return found
    if not answer or _CLOSES_WITH_A_CALL.search(thoughts[-200:]):
        return _attempted_call(thoughts, tools)
    return None


def _attempted_call(text: str, tools: Collection[str]) -> str | None:
    if calls := written_calls(text, tools):
        return calls[0].name
    prose = without_code(text)
    mark = _PLAIN_MARK.search(prose) if "<" in prose or "[" in prose else None
    named = [name for name in tools if name and name in text]
    if named:
        outside_source = FENCE.sub(_unless_source_code, text) if not mark else text
        for name in named:
            if _has_arguments(name, outside_source) or _is_called_in_prose(name, prose):
                return name
    opening = _OPENS_A_JSON_CALL.search(prose)
    if opening and not _is_schema(prose[opening.end() - 1 : opening.end() + 60]):
        return opening[1]
    return mark[1] if mark else None


def _unless_source_code(fence: re.Match[str]) -> str:
    is_json_or_xml = fence["code"].lstrip().startswith(("{", "[", "<"))
    language = fence["language"] or ""
    return fence[0] if language in (*_CALL_FENCES, "yaml") or (language in _DATA_FENCES and is_json_or_xml) else "\n"


def _places(name: str, text: str) -> Iterator[re.Match[str]]:
    return re.finditer(rf"(?<![A-Za-z0-9_-]){re.escape(name)}(?![A-Za-z0-9_-])", text)


def _has_arguments(name: str, text: str) -> bool:
    """Whether the name stands in markup, with arguments after it."""
    for place in _places(name, text):
        before = text[max(place.start() - 40, 0) : place.start()]
        if before.endswith("<") and _AS_ELEMENT.match(text, place.end()):
            return True
        is_key = before.endswith(('"', "'")) and text[place.end() + 1 : place.end() + 2] == ":"
        if is_key and not (place.start() < 10 and before.strip("{[\"' \n") == ""):
            continue  # data that has a field of that name
        arguments = _AFTER_NAME.match(text, place.end())
        if arguments and not _is_schema(text[arguments.start() : arguments.end() + 60]):
            return True
    return False


def _is_schema(text: str) -> bool:
    return bool(re.search(r'\{\s*"type":\s*"object"', text))


def _is_called_in_prose(name: str, prose: str) -> bool:
    """Whether the reply ends on a call such as `cancel(order=5)`, or has one on a line of its own."""
    last = [*_places(name, prose)][-1:]
    if any(_KEYWORD_CALL.match(prose, place.end()) for place in last):
        return True
    lines = (line for line in prose.splitlines() if line.startswith((f"{name}(", f"[{name}(")))
    return any(line.rstrip().endswith((")", ")]")) for line in lines)


def _react_calls(text: str, tools: Collection[str]) -> Iterator[WrittenCall]:
    """ReAct: `Action:` and a tool's name, a Python call, `name[input]` or a JSON call; then any `Action Input:`."""
    if "Action" not in text or not _ACTION.search(without_code(text)):
        return
    has_thought = "Thought" in text
    for part in _ACTION.split(text)[1:]:
        action, *given = _ACTION_INPUT.split(_OBSERVATION.split(part, maxsplit=1)[0], maxsplit=1)
        action = _unfenced(action)
        line = action.partition("\n")[0].strip(" \r`*\"'")
        name = re.split(r"[\[(:]", line, maxsplit=1)[0].strip()
        if action.startswith(("{", "[")):
            yield from _json_calls(_leading_json(action))
        elif name.lower() in _NO_ACTION or not name:
            continue
        elif given and len(name.split()) <= 4:
            yield WrittenCall(name, _input_as_arguments(_unfenced(given[0])))
        elif re.fullmatch(_NAME, name) and (name in tools or has_thought or "_" in name):
            rest = line.removeprefix(name).strip(" :[]") or action.partition("\n")[2].strip()
            yield from _python_calls(line) or [WrittenCall(name, _input_as_arguments(rest))]


def _unfenced(text: str) -> str:
    fence = FENCE.match(text.strip())
    return (fence["code"] if fence else text).strip()


def _input_as_arguments(text: str) -> str:
    if not text.startswith("{"):
        return to_text({"input": text.strip('"')} if text else {})
    value = _leading_json(text)
    return text if value is None else to_text(value)


def _element_calls(text: str) -> Iterator[WrittenCall]:
    """`<function=name>` (Llama, Qwen) or `<invoke name="name">`, holding JSON or an element for each parameter."""
    if "<" not in text or not _NAMED_ELEMENT.search(without_code(text)):
        return
    parts = _NAMED_ELEMENT.split(text)
    for function, invoke, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        body = _ELEMENT_END.split(rest, maxsplit=1)[0].strip()
        if body.startswith("{"):
            yield WrittenCall(function or invoke, _input_as_arguments(body))
            continue
        fields = _PARAMETER.split(body)
        values = (_PARAMETER_END.split(field, maxsplit=1)[0].strip() for field in fields[2::2])
        yield WrittenCall(function or invoke, to_text(dict(zip(fields[1::2], map(_typed, values), strict=True))))


def _typed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def _tagged_calls(text: str) -> Iterator[WrittenCall]:
    """JSON, a name and JSON, or Python calls after an opening mark such as `<tool_call>`."""
    if not _OPENING.search(without_code(text)):
        return
    for part in _OPENING.split(text)[1:]:
        body = _unfenced(part) if part.lstrip().startswith("```") else part.strip()
        if named := _NAME_THEN_JSON.match(body):
            yield WrittenCall(named[1], _input_as_arguments(body[named.end() :]))
        else:
            yield from _json_calls(_leading_json(body)) or _python_calls(re.split(r"</|<\|", body, maxsplit=1)[0])


def _bare_calls(text: str, tools: Collection[str]) -> list[WrittenCall]:
    """A text that is nothing but JSON calls, or nothing but Python calls of known tools."""
    if calls := _only_json_calls(text):
        return calls
    if not text.endswith((")", "]")) or not any(f"{name}(" in text for name in tools):
        return []
    calls = _python_calls(text)
    return calls if all(call.name in tools for call in calls) else []


def _fenced_calls(text: str, tools: Collection[str]) -> Iterator[WrittenCall]:
    """Beside prose, a fence is a call if it is labelled as one, or holds a JSON call of a known tool."""
    for fence in FENCE.finditer(text):
        code, language = fence["code"].strip(), fence["language"] or ""
        if language in _CALL_FENCES:
            yield from _only_json_calls(code) or _python_calls(code)
        elif language in _DATA_FENCES:
            is_react = '"action_input"' in code
            yield from (call for call in _only_json_calls(code) if is_react or call.name in tools)


def _only_json_calls(text: str) -> list[WrittenCall]:
    """Llama puts `;` between its calls, and others a line break."""
    calls: list[WrittenCall] = []
    position = 0
    while position < len(text):
        if text[position] in "; \r\n":
            position += 1
            continue
        try:
            value, position = _DECODER.raw_decode(text, position)
        except ValueError, RecursionError:
            return []
        if not (found := _json_calls(value)):
            return []
        calls += found
    return calls


def _leading_json(text: str) -> Any:
    try:
        return _DECODER.raw_decode(text)[0]
    except ValueError, RecursionError:
        return None


def _json_calls(value: Any) -> list[WrittenCall]:
    """The calls that a JSON value is, if it is nothing else."""
    if isinstance(value, list):
        each = [_json_calls(item) if isinstance(item, dict) else [] for item in value]
        return [call for calls in each for call in calls] if all(each) else []
    if not isinstance(value, dict):
        return []
    fields = {key: item for key, item in value.items() if key not in _OTHER_KEYS}
    if len(fields) == 1:
        [(key, inner)] = fields.items()
        return _json_calls(inner) if key in _WRAPPER_KEYS else []
    name_key = next((key for key in _NAME_KEYS if key in fields), None)
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in fields), None)
    if len(fields) != 2 or name_key is None or arguments_key is None:
        return []
    name, arguments = fields[name_key], fields[arguments_key]
    if not isinstance(name, str) or not re.fullmatch(_NAME, name) or name.lower() in _NO_ACTION:
        return []
    if isinstance(arguments, dict) and not (arguments.get("type") == "object" and "properties" in arguments):
        return [WrittenCall(name, to_text(arguments))]
    if isinstance(arguments, str) and (arguments.startswith("{") or arguments_key in ("action_input", "tool_input")):
        return [WrittenCall(name, _input_as_arguments(arguments))]
    return []


def _python_calls(text: str) -> list[WrittenCall]:
    """Calls with literal arguments, bare or in a list, if the text is nothing else. It is parsed, never run."""
    if "(" not in text or len(text) > _LONGEST_PYTHON:
        return []
    try:
        calls: list[WrittenCall] = []
        for statement in ast.parse(text.strip()).body:
            if not isinstance(statement, ast.Expr):
                return []
            nodes = statement.value.elts if isinstance(statement.value, ast.List) else [statement.value]
            calls += map(_python_call, nodes)
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        return []
    return calls


def _python_call(node: ast.expr) -> WrittenCall:
    if not isinstance(node, ast.Call):
        raise ValueError("not a call")
    name = ast.unparse(node.func).removesuffix(".call").rpartition(".")[2]
    if name == "print" and len(node.args) == 1:  # as Gemini wraps its calls
        return _python_call(node.args[0])
    arguments = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
    unnamed = [ast.literal_eval(argument) for argument in node.args]
    if len(unnamed) == 1 and isinstance(unnamed[0], dict):
        arguments |= unnamed[0]
    elif unnamed:
        arguments["input"] = unnamed[0] if len(unnamed) == 1 else unnamed
    return WrittenCall(name, to_text(arguments))
