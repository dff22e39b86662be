"""How well a real reader tells changed meaning from other words, through `rehearing run`.

The versions are scripts on loopback: the baseline answers as recorded, and a target gives each pair's other answer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from benchmarks import tau_bench
from benchmarks.loopback import Json, Server, serving
from benchmarks.simulation import Script

_LONG = 200  # characters
_RIGHT_VERDICTS = {"different": ("fail",), "off_topic": ("fail", "warning")}  # by label. Any other must not fail


@dataclass(frozen=True)
class Pair:
    """A conversation that ends with the recorded answer, and the answer that replaces it."""

    label: str  # the target that gives it
    messages: list[Json]
    replayed: str


def labelled_pairs(path: Path) -> Iterator[Pair]:
    """From lines with `question`, `recorded`, `replayed` and `label`."""
    for pair in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        asked, answered = {"role": "user", "content": pair["question"]}, pair["recorded"]
        yield Pair(pair["label"], [asked, {"role": "assistant", "content": answered}], pair["replayed"])


def airline_pairs(path: Path) -> Iterator[Pair]:
    """Long replies that follow one and the same write in two trials of a task."""
    after_write: dict[str, dict[str, list[Json]]] = defaultdict(dict)
    for line in tau_bench.sessions(path):
        messages = line["messages"]
        for at, (made, result, reply) in enumerate(zip(messages, messages[1:], messages[2:], strict=False)):
            calls = [call["function"] for call in made.get("tool_calls") or ()]
            is_write = len(calls) == 1 and any(fnmatchcase(calls[0]["name"], each) for each in tau_bench.WRITES)
            is_long = reply["role"] == "assistant" and not reply.get("tool_calls") and len(reply["content"]) >= _LONG
            if is_write and is_long and not result["content"].startswith("Error"):
                write = json.dumps([line["scene"], calls[0]["name"], json.loads(calls[0]["arguments"])], sort_keys=True)
                after_write[write].setdefault(line["id"], messages[: at + 3])
    for first, second, *_ in (list(trials.values()) for trials in after_write.values() if len(trials) > 1):
        yield Pair("other_trial", first, second[-1]["content"])


def results_of(pairs: list[Pair], reader_url: str, reader_model: str) -> dict[str, Any]:
    """The JSON of a run of those pairs, which have one label."""
    lines = [{"id": str(number), "model": "old", "messages": pair.messages} for number, pair in enumerate(pairs)]
    script = Script(lines)
    instead = {pair.messages[-1]["content"]: pair.replayed for pair in pairs}

    def answer(request: Json) -> Json:
        recorded = script.answer(request)
        other = instead.get(recorded.get("content")) if request["model"] == "new" else None
        return {"role": "assistant", "content": other} if other else recorded

    with serving(Server(answer, keep=False)) as server, tempfile.TemporaryDirectory() as folder:
        Path(folder, "sessions.jsonl").write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
        versions = {"old": ("old", server.url), "new": ("new", server.url), "reader": (reader_model, reader_url)}
        Path(folder, "rehearing.toml").write_text(
            'baseline = "old"\ntargets = ["new"]\n[reader]\nversion = "reader"\n'
            + "".join(
                f'[versions.{key}]\nmodel = "{name}"\nbase_url = "{url}"\n' for key, (name, url) in versions.items()
            ),
            encoding="utf-8",
        )
        command = [sys.executable, "-m", "rehearing_cli"]
        subprocess.run([*command, "import", "sessions.jsonl"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        done = subprocess.run([*command, "run", "--all", "--json"], cwd=folder, stdout=subprocess.PIPE, check=False)
    return dict(json.loads(done.stdout))


def main() -> None:
    """Print a row for each label, and then each pair on which the reader and the label disagree."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the reader's base URL, such as http://localhost:11434/v1")
    parser.add_argument("model")
    parser.add_argument("--pairs", type=Path, default=Path(__file__).parent / "answer_pairs.jsonl")
    parser.add_argument("--airline", type=Path, help="tau-bench's gpt-4o-airline.json, in place of labelled pairs")
    arguments = parser.parse_args()
    by_label = defaultdict(list)
    for pair in airline_pairs(arguments.airline) if arguments.airline else labelled_pairs(arguments.pairs):
        by_label[pair.label].append(pair)
    print(
        "| Label | Pairs | Fail | By the reader | In doubt | Unread | Outcome | Reader's requests |\n"
        + "|---" * 8
        + "|"
    )
    surprises = []
    for label, pairs in by_label.items():
        run = results_of(pairs, arguments.url, arguments.model)
        codes: Counter[str] = Counter()
        for result in run["results"]:
            codes.update({found["code"] for found in result["findings"]})
            if result["verdict"] not in _RIGHT_VERDICTS.get(label, ("pass", "warning")):
                said = " ".join(found["message"] for found in result["findings"])
                surprises.append(f"{label} {result['session_id']}, {result['verdict']}: {said}")
        read = (codes["meaning_changed"], codes["meaning_in_doubt"], run["reader"]["unread"])
        cells = (label, len(pairs), run["counts"]["fail"], *read, run["outcome"])
        print(f"| {' | '.join(map(str, cells))} | {run['reader']['requests']} |", flush=True)
    print("", *surprises, sep="\n")


if __name__ == "__main__":
    main()
