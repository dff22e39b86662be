"""A loopback model server that answers from replies recorded off a live one, and records them."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from rehearing.errors import UserError

Json = dict[str, Any]
Answer = tuple[int, Json]

_UPSTREAM_TIMEOUT_SECONDS = 600


@contextmanager
def serve(replies: Path, upstream: str | None = None, *, keep: bool = False) -> Iterator[str]:
    """Yield the base URL of a server that answers chat completions from the file `replies`.

    The replies to one request are served in order, then from the start again. With `upstream`, the
    base URL of a live server, every request goes there instead, and its replies replace the file
    when the block ends without an exception. With `keep`, it is asked only for what the file lacks,
    and the file gains each reply at once, so that a recording can be made in several goes.
    """
    kept = _load(replies) if keep or not upstream else {}
    model = _Model(kept, upstream, partial(_save, replies) if keep else lambda recordings: None)
    with _Server(model) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
            thread.join()
    # A live server that was down must not erase a good recording.
    if upstream and (used := model.used()):
        _save(replies, used)


def _load(path: Path) -> dict[str, Json]:
    try:
        lines = path.read_bytes().splitlines()
        return {row["key"]: row for row in map(json.loads, filter(bytes.strip, lines))}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"Cannot read the recorded replies in {path}: {error}. Record them again with examples/shop/record.py."
        ) from error


def _save(path: Path, recordings: dict[str, Json]) -> None:
    lines = (json.dumps(recordings[key], separators=(",", ":")) + "\n" for key in sorted(recordings))
    path.write_text("".join(lines), encoding="utf-8")


def _key(request: Json) -> str:
    """Hash what the model sees. Call ids and settings are left out: they differ from draw to draw."""
    messages = [
        [message["role"], message.get("content") or "", [_call(c) for c in message.get("tool_calls") or []]]
        for message in request["messages"]
    ]
    text = json.dumps([request["model"], request.get("tools") or [], messages], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _call(call: Json) -> list[Any]:
    arguments = call["function"].get("arguments")
    # Arguments that are not JSON text count as they stand.
    with suppress(TypeError, ValueError):
        arguments = json.loads(arguments)
    return [call["function"]["name"], arguments]


def _error(status: int, code: str, message: str) -> Answer:
    return status, {"error": {"code": code, "message": message}}


class _Model:
    """The recorded replies, and how far each request has got through its own."""

    def __init__(
        self, recordings: dict[str, Json], upstream: str | None, on_record: Callable[[dict[str, Json]], None]
    ) -> None:
        self.recordings = recordings
        self._on_record = on_record
        self._upstream = upstream
        self._served: Counter[str] = Counter()
        self._lock = threading.RLock()

    def used(self) -> dict[str, Json]:
        """The recordings with only those replies that were served."""
        rows = ((key, self.recordings[key], count) for key, count in self._served.items())
        return {key: row | {"replies": row["replies"][:count]} for key, row, count in rows}

    def list_models(self) -> Answer:
        if self._upstream:
            return self._forward("models")
        names = sorted({row["model"] for row in self.recordings.values()})
        models = [{"id": name, "object": "model", "created": 0, "owned_by": "recording"} for name in names]
        return 200, {"object": "list", "data": models}

    def complete(self, body: bytes) -> Answer:
        try:
            request = json.loads(body)
            key = _key(request)
        except ValueError, KeyError, TypeError, AttributeError:
            return _error(400, "bad_request", "Send a JSON object with `model` and `messages` in chat form.")
        if request.get("stream"):
            return _error(400, "bad_request", "Recorded replies are not streamed. Leave `stream` out.")
        if not self._upstream:
            return self._recall(key, request["model"])
        with self._lock:
            is_kept = key in self.recordings and self._served[key] < len(self.recordings[key]["replies"])
            return self._recall(key, request["model"]) if is_kept else self._record(key, request["model"], body)

    def _recall(self, key: str, model: str) -> Answer:
        if key not in self.recordings:
            return _error(
                404,
                "not_recorded",
                f"No reply of {model} was recorded for this prompt, tool set and history (key {key}). "
                "To try your own changes, use a live model server.",
            )
        replies = self.recordings[key]["replies"]
        with self._lock:
            served = self._served[key]
            self._served[key] += 1
        reply = replies[served % len(replies)]
        choice = {"index": 0, **{name: value for name, value in reply.items() if name != "usage"}}
        return 200, {
            "id": f"recorded-{key}-{served}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [choice],
            "usage": reply["usage"],
        }

    def _record(self, key: str, model: str, body: bytes) -> Answer:
        status, completion = self._forward("chat/completions", body)
        if status == 200 and completion.get("choices"):
            choice = completion["choices"][0]
            reply = {
                "message": choice["message"],
                "finish_reason": choice.get("finish_reason"),
                "usage": completion.get("usage"),
            }
            if choice.get("logprobs"):  # a reader's answer is taken from them
                reply["logprobs"] = choice["logprobs"]
            self.recordings.setdefault(key, {"key": key, "model": model, "replies": []})["replies"].append(reply)
            self._served[key] += 1
            self._on_record(self.recordings)
        return status, completion

    def _forward(self, path: str, body: bytes | None = None) -> Answer:
        url = f"{str(self._upstream).rstrip('/')}/{path}"
        # The live server is named outright, so a proxy from the environment has no part in it.
        opener = build_opener(ProxyHandler({}))
        try:
            request = Request(url, body, {"Content-Type": "application/json"})
            with opener.open(request, timeout=_UPSTREAM_TIMEOUT_SECONDS) as response:
                return 200, json.load(response)
        except HTTPError as refusal:
            with refusal:
                return _error(refusal.code, "upstream_error", refusal.read().decode(errors="replace"))
        except (OSError, ValueError) as error:
            return _error(502, "upstream_error", f"No usable answer from {url}: {error}")


class _Server(ThreadingHTTPServer):
    # The stock backlog of 5 stalls a client that opens all its connections at once.
    request_queue_size = 128

    def __init__(self, model: _Model) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    # Headers and body are written apart; with Nagle's algorithm the body waits for a delayed ACK.
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._send(self.server.model.list_models() if self.path == "/v1/models" else self._no_route())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        known = self.path == "/v1/chat/completions"
        self._send(self.server.model.complete(body) if known else self._no_route())

    def log_message(self, format: str, *args: Any) -> None:
        """Keep request lines out of the command's output."""

    def _no_route(self) -> Answer:
        return _error(404, "no_route", "This server has only POST /v1/chat/completions and GET /v1/models.")

    def _send(self, answer: Answer) -> None:
        status, payload = answer
        body = json.dumps(payload).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
