"""Reading tau-bench's published airline trajectories (sierra-research/tau-bench, MIT)."""

import json
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from typing import Any

Line = dict[str, Any]

# The tools that change the benchmark's database, and the others.
WRITES = ("book_*", "cancel_*", "update_*", "send_*")
READS = ("get_*", "search_*", "list_*", "calculate", "think", "transfer_*")


def sessions(path: Path) -> list[Line]:
    """Each trial as one line of Rehearing's JSON Lines form."""
    return [
        {
            "id": f"{trial['task_id']}-{trial['trial']}",
            "model": "gpt-4o",
            "scene": f"task-{trial['task_id']}",
            "success": trial["reward"] == 1,
            "messages": trial["traj"],
        }
        for trial in json.loads(path.read_bytes())
    ]


def labelled_pairs(lines: list[Line]) -> list[tuple[Line, Line]]:
    """Ordered pairs of trials of one task, whose first succeeded."""
    by_task = defaultdict(list)
    for line in lines:
        by_task[line["scene"]].append(line)
    return [(a, b) for trials in by_task.values() for a, b in permutations(trials, 2) if a["success"]]
