"""inspect-ai asks for each decision once and scores its calls. Arguments: sessions, model, concurrency."""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from inspect_ai import Task, eval  # type: ignore[import-not-found]
from inspect_ai.dataset import Sample  # type: ignore[import-not-found]
from inspect_ai.model import get_model, messages_from_openai  # type: ignore[import-not-found]
from inspect_ai.scorer import Score, accuracy, scorer  # type: ignore[import-not-found]
from inspect_ai.solver import solver  # type: ignore[import-not-found]
from inspect_ai.tool import ToolInfo  # type: ignore[import-not-found]


def calls(message: Any) -> str:
    return json.dumps([(call.function, call.arguments) for call in message.tool_calls or ()], sort_keys=True)


async def samples(lines: list[dict[str, Any]]) -> list[Any]:
    # The conversion would merge a call that has no content with the reply after it, and so lose a decision.
    given = ([message | {"content": message["content"] or ""} for message in line["messages"]] for line in lines)
    histories = [await messages_from_openai(messages) for messages in given]
    return [
        Sample(input=history[:position], target=calls(message))
        for history in histories
        for position, message in enumerate(history)
        if message.role == "assistant"
    ]


def ask(tools: list[Any]) -> Any:
    async def solve(state: Any, generate: Any) -> Any:
        state.output = await get_model().generate(state.messages, tools=tools)
        return state

    return solve


def same_calls() -> Any:
    async def score(state: Any, target: Any) -> Any:
        return Score(value=float(calls(state.output.message) == target.text))

    return score


def main(sessions: str, model: str, concurrency: str) -> None:
    lines = [json.loads(line) for line in Path(sessions).read_bytes().splitlines()]
    tools = [ToolInfo(description=tool["function"]["name"], **tool["function"]) for tool in lines[0]["tools"]]
    task = Task(
        dataset=asyncio.run(samples(lines)), solver=solver(ask)(tools), scorer=scorer([accuracy()])(same_calls)()
    )
    (log,) = eval(
        task,
        model=f"openai-api/openai/{model}",
        model_base_url=os.environ["OPENAI_BASE_URL"],
        max_connections=int(concurrency),
        display="none",
        log_realtime=False,
    )
    if log.status != "success" or log.results.scores[0].metrics["accuracy"].value < 1:
        raise SystemExit(f"The replies were not scored as the recorded ones: {log.error or log.results}")


if __name__ == "__main__":
    main(*sys.argv[1:])
