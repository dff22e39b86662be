"""What `rehearing proxy` adds to a model call: each request goes directly and through the proxy, in turn."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from benchmarks.loopback import Json, Server, serving

MESSAGES = 30
LIMIT_MS = 3
_COMMAND = [sys.executable, "-m", "rehearing_cli"]
_PARAMETERS = {"type": "object", "properties": {"order": {"type": "string", "description": "The order's number. " * 5}}}
_TOOLS = [{"type": "function", "function": {"name": f"find_{n}", "parameters": _PARAMETERS}} for n in range(10)]


@contextmanager
def proxying(folder: Path, upstream: str, *options: str, **popen: Any) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """The real command on a free port: its base URL and its process."""
    command = [*_COMMAND, "proxy", "--upstream", upstream, "--port", "0", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().split()[2], process
        finally:
            process.terminate()


def conversation(number: int) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": "Follow the shop's policy on orders and refunds. " * 120}]
    for turn in range(8):
        order = f"A{number}-{turn}"
        function = {"name": "find_0", "arguments": json.dumps({"order": order})}
        rows = [{"order": order, "item": item, "state": "shipped", "price": 30 + item} for item in range(20)]
        messages += [
            {"role": "user", "content": f"Where is my order {order}? I placed it last week."},
            {"role": "assistant", "tool_calls": [{"id": order, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": order, "content": json.dumps(rows)},
            {"role": "assistant", "content": f"Order {order} has left our warehouse and is on its way. " * 4},
        ]
    return messages[: MESSAGES + 1]


def _milliseconds(connection: HTTPConnection, body: bytes) -> float:
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    reply.read()
    if reply.status != 200:
        raise SystemExit(f"The reply's status was {reply.status}.")
    return 1000 * (time.perf_counter() - start)


def _pairs(server: Server, url: str, numbers: range, first: int) -> list[tuple[float, float]]:
    """Direct and proxied times of each conversation's last call. `first` is the length of its first request."""
    pairs = []
    direct, proxied = (HTTPConnection(urlsplit(address).netloc) for address in (server.url, url))
    with closing(direct), closing(proxied):
        for number in numbers:
            messages = conversation(number)
            for length in range(first, MESSAGES + 1, 2):
                server.answer = lambda _, output=messages[length]: output  # type: ignore[misc]
                body = json.dumps({"model": "m", "messages": messages[:length], "tools": _TOOLS}).encode()
                taken = {way: _milliseconds(way, body) for way in (direct, proxied)[:: 1 if number % 2 else -1]}
            pairs.append((taken[direct], taken[proxied]))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=150)
    count = parser.parse_args().conversations
    with tempfile.TemporaryDirectory() as folder, serving(Server(lambda _: {}, keep=False)) as server:
        with proxying(Path(folder), server.url) as (url, _):
            grown = _pairs(server, url, range(count), 2)
            unseen = _pairs(server, url, range(count, 2 * count), MESSAGES)
        stored = subprocess.run([*_COMMAND, "export"], cwd=folder, capture_output=True, check=True).stdout.splitlines()
    print(f"A request of {MESSAGES} messages and {len(_TOOLS)} tools; {len(stored)} of {2 * count} sessions stored.\n")
    print(
        "| History | Direct, ms | Proxied, ms | Ratio | Added, median ms | Added, 95th percentile |\n"
        + "|---" * 6
        + "|"
    )
    medians = []
    for name, pairs in (("grown call by call", grown), ("all new to the proxy", unseen)):
        direct, proxied = map(statistics.median, zip(*pairs, strict=True))
        added = [after - before for before, after in pairs]
        medians.append(statistics.median(added))
        figures = (direct, proxied, proxied / direct, medians[-1], statistics.quantiles(added, n=20)[-1])
        print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |")
    if medians[0] > LIMIT_MS or len(stored) != 2 * count:
        raise SystemExit(f"The proxy must add at most {LIMIT_MS} ms to a growing conversation, and store each once.")


if __name__ == "__main__":
    main()
