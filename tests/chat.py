"""Short ways to write conversations."""

import json

SYSTEM = {"role": "system", "content": "You run a shop."}
READS = ["stock", "price", "poll", "weather", "find"]


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(*made):
    """One message of calls. Each is a name and its arguments, as a dict or as raw text."""
    functions = [{"name": n, "arguments": a if isinstance(a, str) else json.dumps(a)} for n, a in made]
    tool_calls = [{"id": f"c{i}", "type": "function", "function": f} for i, f in enumerate(functions)]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def call(name, /, **arguments):
    return calls((name, arguments))


def result(content, id="c0"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def does(name, returns="ok", /, **arguments):
    return [call(name, **arguments), result(returns)]


def tool(name, required=(), **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def line(id, *messages, **rest):
    return {"id": id, "model": "old", "messages": [SYSTEM, *messages], **rest}


def cancellation(number, **rest):
    """A session of three decisions: a read, a write and a reply."""
    order = f"A{100 + number}"
    steps = [*does("find", "open, 30 dollars", order=order), *does("cancel", order=order)]
    return line(f"s{number}", user(f"Cancel order {order}."), *steps, says("Cancelled; 30 dollars go back."), **rest)
