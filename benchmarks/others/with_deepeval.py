"""deepeval scores the calls of each decision. Arguments: sessions, model, concurrency.

It leaves asking to its user. That is done here the cheap way, with threads and openai's untyped `post`.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from deepeval import evaluate  # type: ignore[import-not-found]
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig  # type: ignore[import-not-found]
from deepeval.metrics import ToolCorrectnessMetric  # type: ignore[import-not-found]
from deepeval.test_case import LLMTestCase, ToolCall, ToolCallParams  # type: ignore[import-not-found]
from openai import OpenAI


def calls(message: dict[str, Any]) -> list[Any]:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return [ToolCall(name=each["name"], input_parameters=json.loads(each["arguments"])) for each in functions]


def main(sessions: str, model: str, concurrency: str) -> None:
    client = OpenAI()

    def case(place: tuple[dict[str, Any], int]) -> Any:
        line, position = place
        body = {"model": model, "tools": line["tools"], "messages": line["messages"][:position]}
        reply: Any = client.post("/chat/completions", body=body, cast_to=object)
        message = reply["choices"][0]["message"]
        return LLMTestCase(
            input=line["messages"][position - 1]["content"],
            actual_output=message["content"] or "",
            tools_called=calls(message),
            expected_tools=calls(line["messages"][position]),
        )

    lines = map(json.loads, Path(sessions).read_bytes().splitlines())
    places = [(line, n) for line in lines for n, each in enumerate(line["messages"]) if each["role"] == "assistant"]
    with ThreadPoolExecutor(int(concurrency)) as pool:
        cases = list(pool.map(case, places))
    result = evaluate(
        cases,
        [ToolCorrectnessMetric(evaluation_params=[ToolCallParams.INPUT_PARAMETERS])],
        async_config=AsyncConfig(max_concurrent=int(concurrency)),
        cache_config=CacheConfig(write_cache=False, use_cache=False),
        display_config=DisplayConfig(show_indicator=False, print_results=False),
    )
    if sum(test.success for test in result.test_results) != len(cases):
        raise SystemExit("The replies were not scored as the recorded ones.")


if __name__ == "__main__":
    main(*sys.argv[1:])
