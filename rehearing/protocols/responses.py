"""OpenAI's Responses API."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from evidence_schema.codec import to_bytes, to_text
from evidence_schema.messages import Call, Message, RawCall, RawMessage, RawTool
from rehearing.conversation.events import Continuation, Exchange, token_count
from rehearing.errors import UserError
from rehearing.protocols.chat_form import (
    NATIVE,
    Json,
    completion,
    content_of,
    forced_call,
    free_text,
    free_text_tool,
    function_call,
    function_tool,
    given,
    image_part,
    image_url,
    member,
    native,
    native_items,
    objects,
    only,
    own_items,
    own_part,
    own_tool,
    parsed_arguments,
    parts_of,
    text_part,
    token_limit,
    without,
)
from rehearing.protocols.protocol import Answer, Histories, Protocol, named_events
from rehearing.protocols.streams import Stream

_API = "responses"
_SAME_SETTINGS = ("temperature", "top_p", "parallel_tool_calls", "top_logprobs")
_TRANSLATED = "max_tokens max_completion_tokens tool_choice response_format reasoning_effort verbosity logprobs".split()
_OWN_SETTINGS = ("max_tool_calls", "truncation", "context_management")
_FUNCTION_KEYS = ("type", "name", "description", "parameters", "strict")
# Built-in tools that the agent runs itself, each with the member of its call that holds the arguments.
_AGENT_TOOLS = {"shell": "action", "local_shell": "action", "apply_patch": "operation", "computer": "action"}
_CALLS = ("function_call", "custom_tool_call", *(f"{tool}_call" for tool in _AGENT_TOOLS))
_RESULTS = tuple(f"{call}_output" for call in _CALLS)
_PROVIDER_ITEMS = frozenset(
    "web_search_call file_search_call code_interpreter_call image_generation_call mcp_call mcp_list_tools compaction "
    "tool_search_call tool_search_output additional_tools shell_call shell_call_output program program_output".split()
)
_FINISHES = {"max_output_tokens": "length", "reasoning_deadline_exceeded": "length"}


class Responses(Protocol):
    """The API at `/v1/responses`. Replay sends each history whole, and asks the server to store nothing."""

    name = _API
    route = "/responses"
    own_settings = _OWN_SETTINGS
    settings = frozenset({*_SAME_SETTINGS, *_TRANSLATED})

    def recognises(self, request: Json, reply: Json | None) -> bool:
        return "messages" not in request

    def decode_request(self, body: Json) -> Json:
        messages = to_messages(body.get("input") or [], body.get("instructions"))
        tools = [tool for definition in objects(body.get("tools")) for tool in _decoded_tools(definition)]
        return {"model": body.get("model"), "messages": messages, "tools": tools, **_decoded_settings(body)}

    def decode_reply(self, body: Json) -> Json:
        items = body.get("output") or []
        message = next((each for each in to_messages(items) if each["role"] == "assistant"), None)
        if reason := member(body, "incomplete_details", "reason"):
            message, finish = message or {"role": "assistant", "content": ""}, _FINISHES.get(reason, reason)
        elif body.get("status") in ("failed", "cancelled"):
            finish = "error"
        elif body.get("status") == "incomplete" or (message and "tool_calls" not in message and _is_at_limit(body)):
            finish = "length"
        else:
            finish = "tool_calls" if member(message, "tool_calls") else "stop"
        parts = (part for item in objects(items) for part in objects(item.get("content")))
        logprobs = next((part["logprobs"] for part in parts if part.get("logprobs")), None)
        tokens = member(body, "usage", "input_tokens"), member(body, "usage", "output_tokens")
        return completion(body, message, finish, tokens, logprobs)

    def encode_request(self, request: Json) -> Json:
        tools = request.get("tools") or ()
        body = {"model": request["model"], "input": list(_items(request["messages"], tools)), "store": False}
        if tools:
            # Left out, `strict` is on here and off in chat, and would make every optional argument required.
            default = None if member(request, NATIVE, _API, "strict_by_default") else False
            body["tools"] = _encoded_tools(tools, default)
        return body | _encoded_settings(request)

    def encode_reply(self, answer: Answer) -> Json:
        message, forms = answer.message, _forms(answer.tools)
        items = list(native_items(message.raw).get(_API, ()))
        if message.text or not message.calls:
            part = {"type": "output_text", "text": message.text, "annotations": [], "logprobs": []}
            said = {"type": "message", "role": "assistant", "content": [part], "status": "completed"}
            items.append(said | only(message.raw, ("phase",)))
        items += [_call_item(call, forms.get(call.name, {})) | {"status": "completed"} for call in message.calls]
        return {
            "id": answer.id,
            "object": "response",
            "created_at": 0,
            "model": answer.model,
            "status": "incomplete" if answer.is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if answer.is_cut else None,
            "output": [{"id": f"{answer.id}-{index}"} | item for index, item in enumerate(items)],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": answer.input_tokens,
                "output_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def encode_stream(self, body: Json) -> bytes:
        events: list[Json] = [{"type": "response.created", "response": body | {"status": "in_progress", "output": []}}]
        for index, item in enumerate(body["output"]):
            events += [event | {"output_index": index} for event in _item_events(item)]
        events.append({"type": f"response.{body['status']}", "response": body})
        return named_events([event | {"sequence_number": number} for number, event in enumerate(events)])

    def stream(self) -> Stream:
        return ResponsesStream()

    def is_provider_item(self, item: Json) -> bool:
        return str(item.get("type")) in _PROVIDER_ITEMS and item.get("execution") != "client"

    def exchange(
        self, request: Json, reply: Json | None, histories: Histories | None = None, **fields: Any
    ) -> Exchange:
        """A request may leave its history with the server, and name it. `histories` puts it back in."""
        exchange = super().exchange(request, reply, **fields)
        conversation = member(request, "conversation", "id") or request.get("conversation")
        previous = request.get("previous_response_id") or conversation
        continuation = Continuation(
            previous=str(previous) if previous else None,
            kept_as=[str(id) for id in (member(reply, "id"), conversation) if id and exchange.output is not None],
            own_prompts=1 if request.get("instructions") else 0,
            defect=self._missing_history(request, exchange),
        )
        defect = exchange.defect or self._hidden_context(request, exchange) or continuation.defect
        exchange = replace(exchange, defect=defect, continuation=continuation)
        return histories.completed(exchange) if histories else exchange

    def _hidden_context(self, request: Json, exchange: Exchange) -> str | None:
        """Why the model saw more than the request shows."""
        if member(request, "prompt", "id"):
            return "it uses a stored `prompt`, whose text the request does not show"
        if kind := next(filter(None, map(self.unread, exchange.messages)), None):
            return f"its input holds `{kind}`, whose content is not known"
        return None

    def _missing_history(self, request: Json, exchange: Exchange) -> str | None:
        """What the request lacks by itself."""
        if request.get("previous_response_id"):
            return "it continues a response that was not recorded"
        # A conversation's id does not tell whether it is new. The count of tokens does: few are under 3 bytes.
        if request.get("conversation") and (exchange.input_tokens or 0) > len(to_bytes(request)) / 3:
            return "it continues a `conversation` whose start was not recorded"
        return None


PROTOCOL = Responses()


# Decoding


def to_messages(items: Any, instructions: str | None = None) -> list[RawMessage]:
    """Items in chat form. Reasoning, words and calls that follow each other are one assistant message."""
    messages: list[RawMessage] = [{"role": "system", "content": instructions}] if instructions else []
    if isinstance(items, str):
        return [*messages, {"role": "user", "content": items}]
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise UserError("Responses items must be a list of objects")
    in_container = [item.get("call_id") for item in items if member(item, "environment", "type") not in (None, "local")]
    for item in items:
        kind = item.get("type") or ("item_reference" if item.keys() == {"id"} else "message")
        is_agents = item.get("call_id") not in in_container
        if kind in _RESULTS and is_agents:
            messages.append(_result(item))
        elif kind == "message" and item.get("role") != "assistant":
            messages.append({"role": item.get("role"), "content": _content(item.get("content"))})
        else:
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            if kind in _CALLS and is_agents:
                messages[-1].setdefault("tool_calls", []).append(_call(item))
            else:
                _add_output(messages[-1], kind, item)
    return messages


def _is_at_limit(body: Json) -> bool:
    """Ollama calls a response completed also where the token limit has cut it."""
    limit = token_count(body, "max_output_tokens")
    return limit is not None and (token_count(body.get("usage"), "output_tokens") or 0) >= limit


def _add_output(message: RawMessage, kind: str, item: Json) -> None:
    if kind == "message":
        text = _content(item.get("content"))
        message["content"] = f"{message['content']}\n{text}" if message["content"] else text
        message |= only(item, ("phase",))  # models that give it do worse without it
        return
    if kind == "reasoning" and (thought := _content(item.get("content") or item.get("summary") or "")):
        message["reasoning"] = "\n".join(filter(None, (message.get("reasoning"), str(thought))))
    # Reasoning that is not sealed in its item lies with the server, which a replay cannot ask for it.
    if kind != "reasoning" or item.get("encrypted_content"):
        message.setdefault(NATIVE, {_API: []})[_API].append(given(item) | {"type": kind})


def _call(item: Json) -> RawCall:
    kind = item["type"].removesuffix("_call")
    if kind in _AGENT_TOOLS:
        return function_call(item.get("call_id"), kind, item.get(_AGENT_TOOLS[kind]) or only(item, ("actions",)))
    arguments = item.get("arguments") if kind == "function" else to_text({"input": item.get("input")})
    return function_call(item.get("call_id"), _full_name(item.get("namespace"), item.get("name")), arguments)


def _full_name(namespace: str | None, name: Any) -> Any:
    return f"{namespace}__{name}" if namespace else name


def _result(item: Json) -> RawMessage:
    output = item.get("output")
    if item["type"] == "shell_call_output":
        output = to_text(output)
    elif item["type"] == "computer_call_output":
        output = [output]
    result = {"role": "tool", "tool_call_id": item.get("call_id") or item.get("id"), "content": _content(output)}
    return result | {"is_error": True} if item.get("status") == "failed" else result


def _content(content: Any) -> Any:
    if not isinstance(content, list) or not all(isinstance(part, dict) for part in content):
        return content
    return content_of([_part(part) for part in content])


def _part(part: Json) -> Json:
    kind = part.get("type")
    if isinstance(text := part.get("text", part.get("refusal")), str):
        return text_part(text)
    if kind in ("input_image", "computer_screenshot") and part.get("image_url"):
        return image_part(part["image_url"], part.get("detail"))
    if kind == "input_file" and not part.get("file_url"):
        return {"type": "file", "file": only(part, ("filename", "file_data", "file_id"))}
    return part if kind in ("image_url", "input_audio") else {"type": kind} | native(_API, part)


def _decoded_tools(definition: Json, namespace: Json | None = None) -> list[RawTool]:
    kind, name = definition.get("type"), _full_name(member(namespace, "name"), definition.get("name"))
    kept = native(_API, namespace | {"tools": [definition]} if namespace else definition)
    if kind == "namespace":
        head = without(definition, ("tools",))
        return [tool for inner in objects(definition.get("tools")) for tool in _decoded_tools(inner, head)]
    if kind == "custom":
        return [free_text_tool(name, definition) | kept]
    if kind == "function":
        if "function" in definition:  # some servers take chat's form here too
            return [definition]
        if not namespace and not without(given(definition), _FUNCTION_KEYS):
            return [function_tool(name, definition)]
        return [function_tool(name, {"parameters": {"type": "object"}} | given(definition)) | kept]
    if (built_in := str(kind).removesuffix("_use_preview")) in _AGENT_TOOLS:
        return [function_tool(built_in, {}) | kept]
    return [{"type": kind} | kept]


def _decoded_settings(body: Json) -> Json:
    choice, form = body.get("tool_choice"), member(body, "text", "format")
    own = only(body, _OWN_SETTINGS)
    if member(choice, "type") == "function":
        choice = forced_call(member(choice, "name"))
    if member(form, "type") == "json_schema":
        form = {"type": "json_schema", "json_schema": without(form, ("type",))}
    if isinstance(body.get("reasoning"), dict) and (rest := without(given(body["reasoning"]), ("effort",))):
        own["reasoning"] = rest
    if any(tool.get("type") == "function" and tool.get("strict") is None for tool in objects(body.get("tools"))):
        own["strict_by_default"] = True
    translated = {
        "tool_choice": choice,
        "max_tokens": body.get("max_output_tokens"),
        "reasoning_effort": member(body, "reasoning", "effort"),
        "verbosity": member(body, "text", "verbosity"),
        "response_format": None if member(form, "type") == "text" else form,
    }
    return only(body, _SAME_SETTINGS) | given(translated) | native(_API, own)


# Encoding


def _forms(tools: Iterable[RawTool]) -> dict[str, Json]:
    """The native definitions of those tools that are more than a function, by name."""
    return {
        tool["function"]["name"]: own for tool in tools if "function" in tool if (own := member(tool, NATIVE, _API))
    }


def _items(messages: list[RawMessage], tools: Iterable[RawTool]) -> Iterator[Json]:
    forms = _forms(tools)
    kinds: dict[str | None, str] = {}  # of the calls so far, by id
    for message in map(Message, messages):
        if message.role == "assistant":
            yield from own_items(message.raw, _API)
            if message.text or not message.calls:
                yield {"role": "assistant", "content": message.text} | only(message.raw, ("phase",))
            for call in message.calls:
                item = _call_item(call, forms.get(call.name, {}))
                kinds[call.id] = item["type"]
                yield item
        elif message.role == "tool":
            yield _result_item(message, kinds.get(message.raw.get("tool_call_id"), "function_call"))
        else:
            yield {"role": message.role, "content": _encoded_content(message)}


def _call_item(call: Call, form: Json) -> Json:
    item: Json = {"call_id": call.id, "name": call.name}
    if form.get("type") == "namespace":
        item |= {"namespace": form["name"], "name": form["tools"][0]["name"]}
        form = form["tools"][0]
    if form.get("type", "function") == "function":
        return {"type": "function_call", **item, "arguments": call.arguments}
    if form["type"] == "custom":
        return {"type": "custom_tool_call", **item, "input": free_text(call)}
    arguments = parsed_arguments(call, _API)
    item = {"type": f"{call.name}_call", "call_id": call.id, "status": "completed"}
    if call.name in ("local_shell", "computer"):
        item["id"] = call.id
    if call.name == "computer":
        item["pending_safety_checks"] = []
    return item | (arguments if "actions" in arguments else {_AGENT_TOOLS[call.name]: arguments})


def _result_item(result: Message, kind: str) -> Json:
    item = {"type": f"{kind}_output", "call_id": result.raw.get("tool_call_id"), "output": _encoded_content(result)}
    if kind == "shell_call":
        item["output"] = _shell_output(result.text)
    elif kind == "local_shell_call":
        item["id"] = item.pop("call_id")
    elif kind == "apply_patch_call":
        item["status"] = "failed" if result.raw.get("is_error") else "completed"
    elif kind == "computer_call":
        url = next(filter(None, map(image_url, parts_of(result.raw.get("content")))), None)
        item["output"] = given({"type": "computer_screenshot", "image_url": url})
    return item


def _shell_output(text: str) -> list[Json]:
    """The recorded outputs of a shell's commands. Any other text is replay's own, and says that there are none."""
    try:
        outputs = objects(json.loads(text))
    except ValueError, RecursionError:
        outputs = []
    return outputs or [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]


def _encoded_content(message: Message) -> str | list[Json]:
    return [_encoded_part(part) for part in message.raw["content"]] if message.attachments else message.text


def _encoded_part(part: Json) -> Json:
    if "text" in part:
        return {"type": "input_text", "text": part["text"]}
    if url := image_url(part):
        return {"type": "input_image", "image_url": url, "detail": member(part, "image_url", "detail") or "auto"}
    if part["type"] == "file" and isinstance(part.get("file"), dict):
        return {"type": "input_file", **part["file"]}
    return own_part(part, _API)


def _encoded_tools(tools: Iterable[RawTool], strict: bool | None) -> list[Json]:
    encoded: list[Json] = []
    namespaces: dict[str, Json] = {}
    for tool in tools:
        own = own_tool(tool, _API)
        if own is None:
            defaults = {"type": "function", "parameters": {"type": "object", "properties": {}}, "strict": strict}
            encoded.append(defaults | only(tool["function"], _FUNCTION_KEYS))
        elif own.get("type") != "namespace":
            encoded.append(own)
        elif first := namespaces.get(own["name"]):
            first["tools"] = first["tools"] + own["tools"]
        else:
            encoded.append(namespaces.setdefault(own["name"], own))
    return encoded


def _encoded_settings(request: Json) -> Json:
    own = member(request, NATIVE, _API) or {}
    choice, form = request.get("tool_choice"), request.get("response_format")
    if name := member(choice, "function", "name"):
        choice = {"type": "function", "name": name}
    if member(form, "type") == "json_schema":
        form = {"type": "json_schema", "name": "reply", **(member(form, "json_schema") or {})}
    translated = {
        "tool_choice": choice,
        "max_output_tokens": token_limit(request),
        "reasoning": own.get("reasoning", {}) | given({"effort": request.get("reasoning_effort")}) or None,
        "text": given({"format": form, "verbosity": request.get("verbosity")}) or None,
        "include": ["message.output_text.logprobs"] if request.get("logprobs") else None,
    }
    return only(request, _SAME_SETTINGS) | only(own, _OWN_SETTINGS) | given(translated)


def _item_events(item: Json) -> Iterator[Json]:
    """An item as a stream sends it: empty at first, then its text, then whole."""
    at = {"item_id": item["id"]}
    if item["type"] == "message":
        (part,) = item["content"]
        at["content_index"] = 0
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        yield {"type": "response.content_part.added", "part": part | {"text": ""}, **at}
        yield {"type": "response.output_text.delta", "delta": part["text"], "logprobs": [], **at}
        yield {"type": "response.output_text.done", "text": part["text"], "logprobs": [], **at}
        yield {"type": "response.content_part.done", "part": part, **at}
    elif item["type"] == "function_call":
        yield {"type": "response.output_item.added", "item": item | {"arguments": ""}}
        yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"], **at}
        yield {"type": "response.function_call_arguments.done", **only(item, ("name", "arguments")), **at}
    else:
        yield {"type": "response.output_item.added", "item": item}
    yield {"type": "response.output_item.done", "item": item}


class ResponsesStream(Stream):
    """A streamed response. Its last event holds it whole, so the deltas count only if it breaks off."""

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: dict[str, Json] = {}
        self._deltas: dict[str, list[str]] = {}

    def recognises(self, event: Json) -> bool:
        return str(event.get("type")).startswith("response.")

    def add(self, event: Json) -> None:
        kind, index = str(event.get("type")), str(event.get("output_index"))
        if isinstance(event.get("response"), dict):
            self._response = event["response"]
            self.finished = kind in ("response.completed", "response.incomplete", "response.failed")
        elif kind == "error":
            self._response = self._response | {"error": event.get("error") or without(event, ("type",))}
        elif isinstance(event.get("item"), dict):
            self._items[index] = event["item"]
            self._deltas.pop(index, None)
        elif kind.endswith(".delta") and isinstance(event.get("delta"), str):
            self._deltas.setdefault(index, []).append(event["delta"])

    def reply(self) -> Json:
        if self.finished and self._response.get("output"):
            return self._response
        items = []
        for index in self._items | self._deltas:
            item = self._items.get(index, {"type": "message", "role": "assistant"})
            key = "arguments" if item.get("type") == "function_call" else "content"
            items.append(item | {key: "".join(self._deltas[index])} if index in self._deltas else item)
        return self._response | {"output": items}
