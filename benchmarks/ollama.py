"""What the order of requests is worth on a real Ollama, and how often a run with findings switches models.

python -m benchmarks.ollama gpt-4o-airline.json --base-url http://localhost:11434/v1 --model NAME

The first pass of a run goes through a relay that keeps its requests. The same requests are then sent with
the sessions taking turns. Sessions share their system prompt and tools, and that prefix stays cached in either
order; the gain is in each session's own history, so it grows with --decisions and --characters. The default size
has the server read about 7,000 tokens. Switches are counted on a loopback server that poses as Ollama.
"""

import argparse
import json
import secrets
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path

import httpx2

from benchmarks import simulation as sim
from benchmarks.instant import MARK
from benchmarks.loopback import Json, Raw, Server, serving
from benchmarks.tau_bench import Line, sessions
from benchmarks.workload import TARGET, Project, cut, decisions, marked, with_tools, write_lines
from evidence_schema.messages import text_of
from rehearing.replay.truncation import estimated_tokens

CONTEXT = 4096
MAX_TOKENS = 4
_SYSTEM_CHARACTERS = 400
_ANY_OUTCOME = (0, 1, 2, 3)  # replies cut this short make a run inconclusive


@dataclass
class Upstream:
    client: httpx2.Client
    url: str
    seconds: list[float] = field(default_factory=list)

    def ask(self, request: Json) -> Raw:
        started = time.perf_counter()
        response = self.client.post(f"{self.url}/chat/completions", json=request)
        self.seconds.append(time.perf_counter() - started)
        return Raw(response.content, response.status_code)

    def require(self, request: Json) -> None:
        if (reply := self.ask(request)).status != 200:
            raise SystemExit(f"{self.url} answered with status {reply.status}: {reply.body!r}")

    def prime(self, model: str, line: Line) -> None:
        """Load the model and the shared prefix, so that both orders start alike."""
        messages = [line["messages"][0], {"role": "user", "content": "Hello."}]
        self.require({"model": model, "messages": messages, "tools": line["tools"], "max_tokens": 1})
        self.seconds.clear()

    def pages(self) -> dict[str, Json]:
        paths = ("/v1/models", "/api/tags", "/api/ps")
        responses = {path: self.client.get(self.url.removesuffix("/v1") + path) for path in paths}
        return {path: response.json() for path, response in responses.items() if response.is_success}


def long_sessions(lines: list[Line], count: int, length: int, characters: int) -> list[Line]:
    """Those with the most user turns in that many decisions, with each message shortened."""
    chosen = [cut(line, length) for line in lines if len(decisions(line)) >= length]
    chosen.sort(key=lambda line: -sum(message["role"] == "user" for message in line["messages"]))
    if len(chosen) < count:
        raise SystemExit(f"Only {len(chosen)} sessions have {length} decisions. Lower --decisions or --sessions.")
    for line in chosen[:count]:
        line["messages"] = [
            each | {"content": text_of(each)[: _SYSTEM_CHARACTERS if each["role"] == "system" else characters]}
            for each in line["messages"]
        ]
    chosen = with_tools(chosen[:count])
    if max(estimated_tokens(json.dumps(line)) for line in chosen) > 0.7 * CONTEXT:
        raise SystemExit(f"A session may not fit {CONTEXT} tokens. Lower --decisions or --characters.")
    return chosen


def interleaved(requests: list[Json]) -> list[Json]:
    """Under new marks of the same length, so that a server that keeps many prefixes has seen none of them."""
    by_session = defaultdict(list)
    for request in requests:
        body = json.dumps(request).encode()
        key = MARK.findall(body)[0]
        by_session[key].append(json.loads(body.replace(key, b"b" + key[1:])))
    return [request for turn in zip_longest(*by_session.values()) for request in turn if request]


def order_table(lines: list[Line], upstream: Upstream, model: str, folder: Path) -> None:
    fresh = secrets.token_hex(2)
    lines = [marked(line, f"a{number}-{fresh}") for number, line in enumerate(lines)]
    first_pass = sum(len(decisions(line)) for line in lines)
    upstream.prime(model, lines[0])
    with serving(Server(upstream.ask, upstream.pages())) as relay:
        project, file = Project(folder), write_lines(folder / "sessions.jsonl", lines)
        short = f"params.max_tokens = {MAX_TOKENS}"  # so every reply is cut, and would be drawn again without a cap
        project.fill(file, relay.url, model=model, settings=short, control=False, max_requests=first_pass)
        cost = project.run(_ANY_OUTCOME)
    count, ours = len(relay.requests), sum(upstream.seconds)
    if count < first_pass / 2:
        raise SystemExit(f"The run made only {count} requests:\n{cost.output}")
    upstream.prime(model, lines[0])
    for request in interleaved(relay.requests):
        upstream.require(request)
    theirs = sum(upstream.seconds)
    print("| Order | Requests | Time | Interleaved ÷ this |\n|---|---|---|---|")
    for what, seconds in (
        ("Rehearing, waiting for the server", ours),
        ("Rehearing, the whole command", cost.seconds),
        ("Interleaved across sessions", theirs),
    ):
        print(f"| {what} | {count} | {seconds:.1f} s | {theirs / seconds:.2f} |", flush=True)


def switches_table(lines: list[Line], folder: Path) -> None:
    lines = [marked(line, line["id"]) for line in lines]
    script = sim.Script(lines)
    writes = {place[0]: place for place, message in script.outputs.items() if sim.is_write(message)}
    planted: dict[sim.Place, tuple[float, sim.Change]] = dict.fromkeys(writes.values(), (1.0, sim.other_argument))
    agent = sim.Agent(script, seed=0, planted={TARGET: planted})
    tags = {"models": [{"name": name, "digest": name} for name in ("gpt-4o", TARGET)]}
    with serving(Server(agent.answer, {"/api/tags": tags})) as server:
        project = Project(folder)
        project.fill(write_lines(folder / "sessions.jsonl", lines), server.url)
        project.run(allowed=(1,))
    models = [request["model"] for request in server.requests]
    switches = sum(a != b for a, b in pairwise(models))
    print(
        "| Sessions | With a planted wrong write | Requests | To the baseline | Model switches |\n" + "|---" * 5 + "|"
    )
    print(f"| {len(lines)} | {len(planted)} | {len(models)} | {len(models) - models.count(TARGET)} | {switches} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path, help="tau-bench's gpt-4o-airline.json")
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--sessions", type=int, default=2)
    parser.add_argument("--decisions", type=int, default=10, help="in each session")
    parser.add_argument("--characters", type=int, default=80, help="kept of each message")
    given = parser.parse_args()
    if given.sessions < 2 or given.decisions < 2:
        parser.error("--sessions and --decisions must be at least 2")
    lines = sessions(given.path)
    chosen = long_sessions(lines, given.sessions, given.decisions, given.characters)
    with tempfile.TemporaryDirectory() as scratch, closing(httpx2.Client(trust_env=False, timeout=600)) as client:
        order, switches = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
        # Switches come first, so that the timed run is not the one that creates Prefect's database.
        switches_table(lines[:20], switches)
        print()
        order_table(chosen, Upstream(client, given.base_url.rstrip("/")), given.model, order)


if __name__ == "__main__":
    main()
