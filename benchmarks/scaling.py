"""Each command on a usual input and on one ten times its size, to find what grows faster than its job.

python -m benchmarks.scaling
"""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.loopback import Server, serving
from benchmarks.tau_bench import Line
from evidence_schema.messages import RawMessage


def session(key: str, turns: int, result_bytes: int = 300) -> Line:
    """Two decisions a turn: a write, and a reply."""
    messages: list[RawMessage] = [{"role": "system", "content": "You run a warehouse."}]
    for turn in range(turns):
        function = {"name": "ship", "arguments": json.dumps({"parcel": f"P{turn}"})}
        rows = " ".join(f"row {turn}-{n:06} ok;" for n in range(result_bytes // 18))
        messages += [
            {"role": "user", "content": f"Ship parcel P{turn} for {key}."},
            {"role": "assistant", "tool_calls": [{"id": f"c{turn}", "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{turn}", "content": rows},
            {"role": "assistant", "content": f"P{turn} is on its way."},
        ]
    return {"id": key, "model": "old", "scene": key, "messages": messages}


SHAPES: dict[str, Callable[[int], list[Line]]] = {
    "100 → 1,000 sessions": lambda scale: [session(f"s{n}", 3) for n in range(100 * scale)],
    "50 → 500 decisions": lambda scale: [session("s0", 25 * scale)],
    "0.5 → 5 MB result": lambda scale: [session("s0", 1, 500_000 * scale)],
}
COMMANDS = (
    "import sessions.jsonl",
    "import messages.json --model old",
    "import pairs.jsonl",
    "export",
    "check",
    "run --all --target new",
    "explain",
    "sessions --search parcel",
    "doctor",
    "show s0",
    "runs",
    "diff sessions.jsonl sessions.jsonl",
    "report",
    "review --list",
    "run --failed --target new",  # after `report`, which takes the newest run
    "scenes",
    "mask --yes",
    "move sqlite:///moved.db",
    "prune --older-than 0 --yes",
)


def _answer(request: dict[str, Any]) -> RawMessage:
    """As recorded, but that the target ships a wrong parcel in the first turn of one session."""
    turn = sum(message["role"] == "user" for message in request["messages"]) - 1
    if request["messages"][-1]["role"] == "tool":
        return {"role": "assistant", "content": f"P{turn} is on its way."}
    is_wrong = request["model"] == "new" and request["messages"][-1]["content"] == "Ship parcel P0 for s0."
    function = {"name": "ship", "arguments": json.dumps({"parcel": "X9" if is_wrong else f"P{turn}"})}
    return {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}


def _pair(line: Line) -> Line:
    """The last call alone, since a log of every call grows with the square of a session's length by itself."""
    *history, reply = line["messages"]
    return {"request": {"model": "old", "messages": history}, "response": {"choices": [{"message": reply}]}}


def _seconds(folder: Path, command: str) -> float:
    """CPU time, with the processes that it starts."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-m", "rehearing_cli", *command.split()], cwd=folder, capture_output=True)
    if done.returncode > 1:
        raise SystemExit(f"{command} ended with {done.returncode}: {done.stderr.decode()}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _column(lines: list[Line], url: str) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        versions = "".join(f'[versions.{v}]\nmodel = "{v}"\nbase_url = "{url}"\n' for v in ("old", "new"))
        (folder / "rehearing.toml").write_text(f'baseline = "old"\n{versions}[reader]\nenabled = false')
        (folder / "other.toml").write_text('database = "sqlite:///other.db"')
        (folder / "sessions.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        (folder / "messages.json").write_text(json.dumps([line["messages"] for line in lines], indent=1))
        (folder / "pairs.jsonl").write_text("".join(json.dumps(_pair(line)) + "\n" for line in lines))
        aside = dict.fromkeys(COMMANDS[1:3], " --config other.toml")
        return [_seconds(folder, command + aside.get(command, "")) for command in COMMANDS]


def main() -> None:
    with serving(Server(_answer, keep=False)) as server:
        columns = [[_column(shape(scale), server.url) for scale in (1, 10)] for shape in SHAPES.values()]
    print(f"| CPU seconds | {' | '.join(SHAPES)} |\n" + "|---" * (1 + len(SHAPES)) + "|")
    for row, command in enumerate(COMMANDS):
        print(
            f"| `{command}` | " + " | ".join(f"{small[row]:.1f} → {large[row]:.1f}" for small, large in columns) + " |"
        )


if __name__ == "__main__":
    main()
