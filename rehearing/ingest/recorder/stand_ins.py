"""What `@recorder.tool` does inside a run: it asks the gateway, and runs the real tool only if that says so."""

import ast
import inspect
import json
import os
from collections.abc import Callable
from contextlib import closing
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from rehearing.ingest.recorder.tool_hook import described, named_arguments

GATEWAY = "REHEARING_GATEWAY"  # its address, in the environment of an agent that a run has started


class RecordedToolError(RuntimeError):
    """The tool failed when it was recorded, or the scene says that it fails."""


def stand_in(function: Callable[..., Any], name: str | None, writes: bool | None) -> Callable[..., Any]:
    """A function like the tool, which gives the recorded result of the same call."""
    label, signature, is_async = described(function, name)
    gives_text = signature is not None and signature.return_annotation in (str, "str")
    _ask_gateway("declare", {"name": label, "writes": writes})

    def answer(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        told = _ask_gateway("tool", {"name": label, "arguments": named_arguments(signature, args, kwargs)})
        if told.get("live"):
            return function(*args, **kwargs)
        if told.get("raises"):
            raise RecordedToolError(told["text"])
        return told["text"] if gives_text else _value(told["text"])

    @wraps(function)
    def tool(*args: Any, **kwargs: Any) -> Any:
        return answer(args, kwargs)

    @wraps(function)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        result = answer(args, kwargs)
        return await result if inspect.isawaitable(result) else result

    return async_tool if is_async else tool


def _ask_gateway(route: str, body: Any) -> Any:
    from http.client import HTTPConnection  # slow to import, and not needed outside a run

    url = urlsplit(os.environ[GATEWAY])
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request("POST", f"{url.path}/{route}", json.dumps(body, default=str))
        return json.load(connection.getresponse())


def _value(text: str) -> Any:
    """The recording has the text that the agent made of the result, mostly by `json.dumps` or `str`."""
    for read in (json.loads, ast.literal_eval):
        try:
            return read(text)
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            continue
    return text
