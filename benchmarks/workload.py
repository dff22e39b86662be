"""The sessions that the speed benchmarks replay, and a project that holds them."""

import json
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from benchmarks.processes import Cost, measure
from benchmarks.tau_bench import READS, WRITES, Line
from evidence_schema.messages import RawMessage, RawTool, calls_of
from rehearing.replay.inference import inferred_tools

REHEARING = str(Path(sys.executable).with_name("rehearing"))
CONCURRENCY = 32
TARGET = "candidate"


def decisions(line: Line) -> list[int]:
    """The positions of the assistant's messages."""
    return [position for position, message in enumerate(line["messages"]) if message["role"] == "assistant"]


def cut(line: Line, most: int) -> Line:
    """The session up to that many decisions, with the results of the last."""
    messages = line["messages"]
    last = decisions(line)[:most][-1]
    return line | {"messages": messages[: last + 1 + len(calls_of(messages[last]))]}


def mark(key: str) -> str:
    return f"[ref {key}]"


def marked(line: Line, key: str) -> Line:
    """The session under a new id that opens its first user message, so that a request tells whose it is."""
    messages = list(line["messages"])
    first = next(position for position, message in enumerate(messages) if message["role"] == "user")
    messages[first] = messages[first] | {"content": f"{mark(key)} {messages[first]['content']}"}
    return line | {"id": key, "messages": messages}


def with_tools(lines: list[Line]) -> list[Line]:
    """tau-bench's file has no tool definitions, so every tool under test is given these."""
    calls = [call["function"] for line in lines for message in line["messages"] for call in calls_of(message)]
    tools: list[RawTool] = inferred_tools((call["name"], call["arguments"], True) for call in calls)
    return [line | {"tools": tools} for line in lines]


def of_size(lines: list[Line], requests: int) -> list[Line]:
    """Sessions with exactly that many decisions. Past the file's end they repeat, with other prose."""
    made: list[Line] = []
    for number in count():
        if requests == 0:
            break
        copy, index = divmod(number, len(lines))
        line = cut(lines[index], requests)
        line["messages"] = [_varied(message, copy) for message in line["messages"]]
        made.append(marked(line, f"{line['id']}-{copy}"))
        requests -= len(decisions(line))
    return made


def _varied(message: RawMessage, copy: int) -> RawMessage:
    is_prose = message["role"] in ("user", "assistant") and message.get("content")
    return message | {"content": message["content"] + " Thanks." * copy} if is_prose else message


def write_lines(path: Path, lines: Iterable[Line]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path


def environment(**added: str) -> dict[str, str]:
    """Without the settings that would lead a run to another server, store or account."""
    own = ("PREFECT_", "REHEARING_", "OPENAI_", "CONFIDENT_", "LANGSMITH_", "LANGCHAIN_", "INSPECT_", "EVALSHIFT_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)} | added


@dataclass
class Project:
    """Projects in one parent folder share Prefect's history, so only the first run there creates it."""

    folder: Path

    def fill(
        self,
        sessions: Path,
        url: str,
        *,
        model: str = TARGET,
        settings: str = "",
        control: bool = True,
        max_requests: int | None = None,
    ) -> None:
        """`settings` are the target's. With `control`, the baseline can be asked too."""
        endpoint = f'base_url = "{url}"\n'
        cap = f"max_requests = {max_requests}\n" if max_requests else ""
        (self.folder / "rehearing.toml").write_text(
            f'{cap}baseline = "old"\ntargets = ["new"]\n[versions.old]\nmodel = "gpt-4o"\n{endpoint if control else ""}'
            f"[versions.new]\nmodel = {json.dumps(model)}\n{endpoint}{settings}\n"
            f"[reader]\nenabled = false\n[tools]\nreads = {json.dumps(READS)}\nwrites = {json.dumps(WRITES)}\n",
            encoding="utf-8",
        )
        measure([REHEARING, "import", str(sessions)], self.folder, environment())

    def run(self, allowed: tuple[int, ...] = (0,)) -> Cost:
        variables = environment(PREFECT_HOME=str(self.folder.parent / "prefect"))
        return measure([REHEARING, "run", "--all"], self.folder, variables, allowed)
