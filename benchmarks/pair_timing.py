"""Prints the seconds that one tool takes to compare pairs of histories. Arguments: the tool, a JSON file.

It runs in that tool's environment. Only the last pair is seen before the clock starts, to finish lazy imports.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Compare = Callable[[Any, Any], object]


def comparer(tool: str, rules: dict[str, Any]) -> Compare:
    if tool == "rehearing":
        from rehearing import compare

        return lambda a, b: compare(a, b, **rules)
    from agentevals.trajectory.match import create_trajectory_match_evaluator  # type: ignore[import-not-found]

    evaluator = create_trajectory_match_evaluator(trajectory_match_mode="strict")
    return lambda a, b: evaluator(reference_outputs=a, outputs=b)


def main(tool: str, file: str) -> None:
    given = json.loads(Path(file).read_bytes())
    compare = comparer(tool, given["rules"])
    compare(*given["pairs"].pop())
    started = time.perf_counter()
    for a, b in given["pairs"]:
        compare(a, b)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
