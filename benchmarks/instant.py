"""A model server in its own process that answers marked sessions as recorded, without parsing a request.

A request's mark names the session, and its number of assistant messages the decision.
"""

import asyncio
import json
import multiprocessing
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.loopback import completion

MARK = re.compile(rb"\[ref ([\w-]+)\]")
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


@dataclass
class Traffic:
    requests: int = 0
    first: float = 0
    last: float = 0

    @property
    def seconds(self) -> float:
        """From the first request to the last reply."""
        return self.last - self.first


@dataclass
class Instant:
    url: str
    _pipe: Connection

    def traffic(self) -> Traffic:
        """What was answered since the last call."""
        self._pipe.send(None)
        traffic: Traffic = self._pipe.recv()
        return traffic


@contextmanager
def answering(sessions: Path, latency: float = 0) -> Iterator[Instant]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_main, args=(sessions, latency, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield Instant(f"http://127.0.0.1:{ours.recv()}/v1", ours)
    finally:
        process.terminate()
        process.join()


def _response(status: str, body: object) -> bytes:
    data = json.dumps(body).encode()
    return f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data


def _main(sessions: Path, latency: float, pipe: Connection) -> None:
    with sessions.open("rb") as file:
        replies = {
            line["id"].encode(): [
                _response("200 OK", completion(message))
                for message in line["messages"]
                if message["role"] == "assistant"
            ]
            for line in map(json.loads, file)
        }
    asyncio.run(_serve(replies, latency, pipe))


async def _serve(replies: dict[bytes, list[bytes]], latency: float, pipe: Connection) -> None:
    traffic, unknown = Traffic(), _response("404 Not Found", {})

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
                body = await reader.readexactly(int(length[1])) if length else b""
                if not (found := MARK.search(body)):
                    writer.write(unknown)
                    continue
                traffic.first = traffic.first or time.perf_counter()
                if latency:
                    await asyncio.sleep(latency)
                recorded = replies[found[1]]
                writer.write(recorded[min(body.count(b'"assistant"'), len(recorded) - 1)])
                traffic.requests += 1
                traffic.last = time.perf_counter()
        writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=256, limit=2**20)
    pipe.send(server.sockets[0].getsockname()[1])
    while True:
        await asyncio.to_thread(pipe.recv)
        pipe.send(traffic)
        traffic = Traffic()
