"""The shop's tasks, and playing one freely: the agent talks to a real shop, and code checks how it ends."""

import json
import re
import sys
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openai import OpenAI

from benchmarks.truth.versions import Version
from evidence_schema.messages import Message

SHOP = Path(__file__).parents[2] / "examples" / "shop"
sys.path.insert(0, str(SHOP))  # the example is a user's project, and no package

from agent import TEMPERATURE, Agent  # noqa: E402
from shop import TOOLS, Shop  # noqa: E402

Json = dict[str, Any]
PARAMS = {"temperature": TEMPERATURE}


@dataclass(frozen=True)
class Task:
    """Each turn has what the `user` writes, and patterns that the reply `says` and `never_says`."""

    id: str
    turns: list[Json]
    changes: dict[str, Json]  # by order, the fields that differ at the end


def tasks() -> list[Task]:
    """All of the shop's."""
    return [Task(**json.loads(line)) for line in (SHOP / "tasks.jsonl").read_text(encoding="utf-8").splitlines()]


def tools_of(version: Version) -> list[Any]:
    """The shop's tools as that version describes them."""
    tools = deepcopy(TOOLS)
    for function in (tool["function"] for tool in tools):
        function["description"] = version.descriptions.get(function["name"], function["description"])
    return tools


def play(task: Task, version: Version, client: OpenAI) -> list[Json]:
    """The conversation in which that version tries the task."""
    agent = Agent(client, model=version.model, prompt=version.prompt, tools=tools_of(version))
    for turn in task.turns:
        agent(turn["user"])
    return agent.messages


def is_done(task: Task, messages: list[Json]) -> bool:
    """Whether the conversation's calls leave a shop as the task wants it, and each turn ends in the right reply."""
    shop, replies = Shop(), []
    for message in map(Message, messages):
        if message.role == "user":
            replies.append("")
        elif message.role == "assistant":
            replies[-1] = message.text
            for call in message.calls:
                shop.call(call.name, call.arguments)
    wanted = {key: order | task.changes.get(key, {}) for key, order in Shop().orders.items()}
    return shop.orders == wanted and all(map(_is_right, replies, task.turns, strict=True))


def _is_right(reply: str, turn: Json) -> bool:
    def holds(pattern: str) -> bool:
        return re.search(pattern, reply, re.IGNORECASE) is not None

    return all(map(holds, turn.get("says", ()))) and not any(map(holds, turn.get("never_says", ())))
