"""The model call or tool run that one span describes, by whichever convention its attributes follow."""

import math
from typing import Any

from evidence_schema.codec import unquoted
from evidence_schema.messages import PROMPT_ROLES, RESULT_ROLES, RawMessage, RawTool
from rehearing.conversation.building import message_problem
from rehearing.conversation.events import Exchange, ToolRun
from rehearing.ingest.importers.dialects import printed
from rehearing.ingest.importers.dialects.bodies import (
    exchange_of,
    finish_reason_in,
    have_names_only,
    is_request,
    renamed_settings,
    reply_messages,
    tokens_in,
    tools_in,
    with_prompt,
)
from rehearing.ingest.importers.dialects.messages import logged_messages
from rehearing.ingest.importers.dialects.parts import result_content
from rehearing.ingest.importers.records import first_of, object_in, objects_in, plain_text
from rehearing.ingest.importers.traces.spans import Span, SpanEvent, whole_number
from rehearing.ingest.unread import REDACTED, lists_calls, possible_calls
from rehearing.protocols.chat import NUMERIC_SETTINGS, SETTINGS
from rehearing.protocols.chat_form import Json, forced_call, given, member, only, without
from rehearing.protocols.protocol import Histories

_REQUEST = ("input.value", "gcp.vertex.agent.llm_request", "gen_ai.prompt", "langfuse.observation.input")
_REPLY = ("output.value", "gcp.vertex.agent.llm_response", "gen_ai.completion", "langfuse.observation.output")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "traceloop.entity.input", *_REQUEST),
)
_RESULT = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "tool_response"),
    *("gcp.vertex.agent.tool_response", "traceloop.entity.output", *_REPLY),
)
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
# What Langfuse's wrapper of the OpenAI client logs for each setting that the agent left out.
_LANGFUSE_DEFAULTS = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}


def told_by(events: list[SpanEvent]) -> Json:
    """Content and exceptions that were recorded as events, under the names of attributes."""
    events = sorted(events, key=lambda event: event.time)
    choices = [event for event in events if event.name == "gen_ai.choice"]
    if len(choices) > 1 and choices[0] == choices[1]:  # the log records were sent twice
        events = list({repr(event): event for event in events}.values())
    found: Json = {}
    for _, name, members in events:
        body = object_in(members.get("gen_ai.event.content")) or members
        if name in _MESSAGE_EVENTS:
            message = {"role": _MESSAGE_EVENTS[name], "tool_call_id": body.get("id"), **body}
            found.setdefault("gen_ai.input.messages", []).append(message)
        elif name == "gen_ai.choice":
            said = body["message"] if isinstance(body.get("message"), dict) else {"content": body.get("message")}
            found.setdefault("gen_ai.output.messages", [{"role": "assistant", **without(body, ["message"]), **said}])
        else:
            found |= members
    return found


def to_exchange(span: Span, histories: Histories) -> Exchange:
    """The model call. Its `defect` says what the span lacks."""
    body, reply = object_in(span.first(*_REQUEST)), object_in(span.first(*_REPLY))
    sent = exchange_of(body, reply or None, histories) if _is_readable(body) else None
    is_wire = sent is not None and "model" in body  # else a framework's own idea of the request
    messages, input_defect = _input(span, sent, is_wire)
    output, finish, output_defect = _output(span, reply)
    # LangChain's Langfuse callback appends the definitions to the messages.
    appended = [tool for message in filter(_is_definition, messages) for tool in tools_in(message["content"])]
    tools, has_gap = _tools(span, sent, reply)
    defects = (
        _dropped(span),
        input_defect,
        "has a gap in the indexes of its tool definitions" if has_gap else None,
        None if span.error else output_defect,
    )
    settings = _settings(span)
    named = span.first("gen_ai.request.model") or body.get("model") or _invocation(span).get("model")
    model = named or span.first("llm.model_name", "langfuse.observation.model.name", "gen_ai.response.model")
    defect = next((f"the span {span.name[:80]!r} {cause}" for cause in defects if cause), None)
    return Exchange(
        messages=[message for message in messages if not _is_definition(message)],
        output=output,
        tools=None if have_names_only(tools) else tools or appended or ([] if is_wire else None),
        model=str(model) if model else None,
        api=sent.api if sent and is_wire else None,
        params=sent.params if sent and is_wire else (only(sent.params, SETTINGS) if sent else {}) | settings,
        input_tokens=tokens_in(reply)[0] or _tokens(span, "input", "prompt"),
        output_tokens=tokens_in(reply)[1] or _tokens(span, "output", "completion"),
        latency_ms=span.latency_ms,
        time=span.time,
        finish_reason=finish,
        error=span.error,
        defect=defect or (sent.defect if sent and is_wire else None),
    )


def _is_readable(body: Json) -> bool:
    listed = unquoted(first_of(body, ("messages", "contents", "input")))
    is_printed = isinstance(listed, list) and any(isinstance(each, str) for each in listed)
    return is_request(body) and isinstance(listed, list | str) and not is_printed


def _tokens(span: Span, side: str, older: str) -> int | None:
    counted = span.first(f"gen_ai.usage.{side}_tokens", f"gen_ai.usage.{older}_tokens", f"llm.token_count.{older}")
    usage = object_in(span.first("langfuse.observation.usage_details"))
    return whole_number(counted or first_of(usage, (side, f"{older}_tokens")))


def _dropped(span: Span) -> str | None:
    if span.dropped_events and any(event.name in _MESSAGE_EVENTS for event in span.events):
        return f"dropped {span.dropped_events} events; raise OTEL_SPAN_EVENT_COUNT_LIMIT"
    return f"dropped {span.dropped} attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" if span.dropped else None


def _is_definition(message: RawMessage) -> bool:
    if message["role"] != "tool" or message.get("tool_call_id"):
        return False
    content = object_in(message.get("content"))
    return (content.get("type") == "function" and "function" in content) or "input_schema" in content


def _indexed(span: Span, prefixes: tuple[str, str], role: str) -> tuple[list[Json], bool]:
    """The messages that are flattened into attributes, and whether an index is skipped."""
    for prefix in prefixes:
        items, has_gap = span.indexed(prefix)
        if items:
            return [{"role": role, **(object_in(item.get("message")) or item)} for item in items], has_gap
    return [], False


def _input(span: Span, sent: Exchange | None, is_wire: bool) -> tuple[list[RawMessage], str | None]:
    """What the model saw, and what is wrong with the record of it."""
    items, has_gap = _indexed(span, ("llm.input_messages", "gen_ai.prompt"), "user")
    messages = logged_messages(objects_in(span.first("gen_ai.input.messages", "ai.prompt.messages")) or items)
    is_hidden = any(message.get("content") == REDACTED for message in messages)
    if not is_hidden and (is_wire or has_gap or not messages):  # the request as a whole says more
        whole = sent.messages if sent else _loose_input(span.first(*_REQUEST))
        if whole and not any(map(message_problem, whole)):
            messages, has_gap = whole, False
    if not messages:
        return [], "has no readable input messages" + _cure(span)
    if messages[0]["role"] not in PROMPT_ROLES:
        instructions = span.first("gen_ai.system_instructions")
        parts = objects_in(instructions)
        messages = with_prompt(messages, {"system": parts if parts and "type" in parts[0] else instructions})
    said = [message for message in messages if message["role"] not in PROMPT_ROLES and not _is_definition(message)]
    if said and said[0]["role"] in RESULT_ROLES:
        return messages, "starts with a tool's result, so the history before it was left with the server"
    if any(message.get("content") is None for message in messages if message["role"] != "assistant"):
        return messages, "has messages without content"
    return messages, "has a gap in its message indexes" if has_gap else None


def _cure(span: Span) -> str:
    if span.first(*_REQUEST, "gen_ai.input.messages") == REDACTED:
        return f", which are hidden as {REDACTED}"
    return "; fetch it with its content (in Langfuse, `fields=core,basic,io,model`)" if span.is_downloaded else ""


def _loose_input(value: Any) -> list[RawMessage]:
    """A request that is logged as its messages alone, or as text."""
    listed = object_in(value).get("messages", unquoted(value))
    if isinstance(listed, list) and listed and all(isinstance(each, str) for each in listed):
        return logged_messages([printed.fields_of(each) for each in listed])
    if not isinstance(listed, str):
        return logged_messages(listed)
    is_cut_short = listed.startswith(('{"', '[{"'))
    return [] if is_cut_short or listed == REDACTED else printed.messages_in(listed)


def _output(span: Span, reply: Json) -> tuple[RawMessage | None, str | None, str | None]:
    """The model's message, its finish reason, and what is wrong with the record of it."""
    items, has_gap = _indexed(span, ("llm.output_messages", "gen_ai.completion"), "assistant")
    items = objects_in(span.first("gen_ai.output.messages")) or items or _ai_sdk_output(span)
    said, logged = logged_messages([{"role": "assistant"} | item for item in items[:1]]), span.first(*_REPLY)
    is_hidden = any(message.get("content") == REDACTED for message in said)
    is_body = "choices" in reply or "generations" in reply or reply.get("object") == "response"
    if not is_hidden and (is_body or has_gap or not said) and (whole := reply_messages(logged)):
        said, has_gap = whole, False
    elif not said and logged is not None and not possible_calls({"answer": logged}):
        said = [{"role": "assistant", "content": result_content(logged)}]  # an answer that is data
    output = next((message for message in reversed(said) if message["role"] == "assistant"), None)
    reasons = unquoted(span.first("gen_ai.response.finish_reasons", "llm.finish_reason", "ai.response.finishReason"))
    told = [{"finish_reason": reason} for reason in (reasons if isinstance(reasons, list) else [reasons])]
    finish = finish_reason_in(reply, *items[:1], *told)
    if output is None:
        return None, finish, "has no output" if logged is None else "has an output that is not understood"
    if not output.get("tool_calls") and (key := _calls_beside(span, items)):
        return output, finish, f"has `{key[:60]}`, which may hold a call and is not understood"
    return output, finish, "has a gap in the indexes of its output" if has_gap else None


def _ai_sdk_output(span: Span) -> list[Json]:
    names = {"content": "text", "tool_calls": "toolCalls", "reasoning": "reasoning"}
    said = given({ours: span.first(f"ai.response.{theirs}", f"ai.result.{theirs}") for ours, theirs in names.items()})
    said = said or given({"content": span.first("ai.response.object")})
    return [said] if said else []


def _calls_beside(span: Span, items: list[Json]) -> str | None:
    """An attribute that says that the model made a call, where its message shows none."""
    for key, value in span.attributes.items():
        words = key.split(".")
        if not {"response", "output", "completion"}.isdisjoint(words) and lists_calls({words[-1]: value}):
            return key
    return "a further output message" if lists_calls(items[1:]) else None


def _tools(span: Span, sent: Exchange | None, reply: Json) -> tuple[list[RawTool], bool]:
    """The definitions that the model was given, and whether an index is skipped."""
    if sent and sent.tools and "function" in sent.tools[0]:
        return sent.tools, False
    schemas, has_gap = span.indexed("llm.tools")
    functions, has_older_gap = span.indexed("llm.request.functions")
    pydantic_ai = object_in(span.first("model_request_parameters"))
    sources = (
        (sent and sent.tools, False),
        (span.first("gen_ai.tool.definitions", "ai.prompt.tools", "langfuse.observation.metadata.tools"), False),
        ([member(item, "tool", "json_schema") for item in schemas], has_gap),
        (functions, has_older_gap),
        (_invocation(span).get("tools") or reply.get("tools"), False),
        (objects_in(pydantic_ai.get("function_tools")) + objects_in(pydantic_ai.get("output_tools")), False),
    )
    found = [(tools, skips) for source, skips in sources if (tools := tools_in(source))]
    return min(found, key=lambda each: have_names_only(each[0]), default=([], False))


def _invocation(span: Span) -> Json:
    logged = object_in(span.first("langfuse.observation.model.parameters"))
    if logged.keys() >= _LANGFUSE_DEFAULTS.keys():
        defaults = [key for key, value in _LANGFUSE_DEFAULTS.items() if _number(logged[key]) == value]
        logged = without(logged, defaults)
    return logged | object_in(span.first("llm.invocation_parameters"))


def _settings(span: Span) -> Json:
    """Outside a request's body, settings are mixed with a framework's options and its stand-ins for "not set"."""
    told = renamed_settings(span.under("ai.settings.") | _invocation(span) | span.under("gen_ai.request."))
    told = given({"reasoning_effort": told.get("reasoning_level"), "tool_choice": _ai_sdk_choice(span)}) | told
    settings = {}
    for key, value in only(told, SETTINGS).items():
        value = _number(value) if key in NUMERIC_SETTINGS else unquoted(value)
        is_no_limit = key.startswith("max_") and (value or 0) <= 0
        if value not in (None, "", [], {"arrayValue": {}}) and not is_no_limit:
            settings[key] = value
    return settings


def _ai_sdk_choice(span: Span) -> Any:
    choice = object_in(span.first("ai.prompt.toolChoice"))
    return forced_call(choice["toolName"]) if "toolName" in choice else choice.get("type")


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    if not math.isfinite(number):
        return None
    return value if type(value) is int else int(number) if number.is_integer() else number


def to_tool_run(span: Span) -> ToolRun:
    """The run of a tool."""
    # Strands writes both as events.
    asked, answered = (
        next(iter(objects_in(span.first(f"gen_ai.{side}.messages"))), {}) for side in ("input", "output")
    )
    arguments = unquoted(span.first(*_ARGUMENTS) or asked.get("content"))
    result = plain_text(span.first(*_RESULT))
    result = unquoted(answered.get("content")) if result is None else result
    wrapper = object_in(result)
    if wrapper.get("type") in ("tool", "constructor"):
        wrapper = object_in(first_of(wrapper, ("data", "kwargs"))) or wrapper
    # A LangChain tool message or an MCP result, around what the model is shown.
    if "content" in wrapper and ("tool_call_id" in wrapper or wrapper.keys() <= {"content", "isError"}):
        result = wrapper["content"]
    name = span.text("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
    shown = result_content(result)
    return ToolRun(
        name=name or span.name.removeprefix("execute_tool ").removeprefix("ai.toolCall "),
        arguments=arguments if isinstance(arguments, dict | str) else None,
        result=shown if isinstance(shown, str) and result not in (None, REDACTED) else None,
        call_id=span.text("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id")
        or wrapper.get("tool_call_id"),
        time=span.time,
        latency_ms=span.latency_ms,
        error_code=span.text("error.type", "exception.type") if span.error else None,
        error_message=span.error,
    )
