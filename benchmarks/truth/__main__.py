"""Each version's true success at the shop's tasks, beside what `rehearing run` says of it with default settings.

It takes hours on a CPU. All that is done is kept, so the same command goes on where it stopped. The plays depend on the
models alone, and those in plays/ are used unless --plays names another folder.
"""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import tomlkit
from openai import OpenAI

from benchmarks.truth.tasks import PARAMS, Json, is_done, play, tasks, tools_of
from benchmarks.truth.versions import BASELINE, READER, TARGETS, Version
from benchmarks.workload import REHEARING, environment, write_lines

_BASELINE = "baseline"
_COLUMNS = ("Version", "Success", "True change", "Rehearing", "Sessions that fail", "Requests", "Strict policy")
_T = 2.07  # Student's, for 95% and 24 tasks. With more tasks it errs on the wide side


class Study:
    """Each version's plays, and a folder with a project whose evidence is the baseline's first plays."""

    def __init__(self, folder: Path, plays: Path, url: str) -> None:
        self._folder, self._plays, self._url = folder, plays, url
        self._client = OpenAI(base_url=url, api_key="unused")
        for each in (folder, plays):
            each.mkdir(parents=True, exist_ok=True)

    def plays(self, name: str, version: Version, repeats: int) -> dict[str, list[Json]]:
        """Each task's plays. Those that are lacking are played now."""
        path = self._plays / f"{name}.jsonl"
        path.touch()
        by_task = defaultdict(list)
        for played in map(json.loads, path.read_bytes().splitlines()):
            by_task[played["task"]].append(played)
        for task in tasks():
            while len(by_task[task.id]) < repeats:  # one task's in a row, for the server's prefix cache
                by_task[task.id].append({"task": task.id, "messages": play(task, version, self._client)})
                with path.open("a", encoding="utf-8") as file:
                    print(json.dumps(by_task[task.id][-1], ensure_ascii=False), file=file)
        return by_task

    def set_up(self, baseline: dict[str, list[Json]]) -> None:
        """Write the project. Its sessions do not tell whether they succeeded, as a user's would not."""
        versions = {name: self._settings(name, each) for name, each in {_BASELINE: BASELINE, **TARGETS}.items()}
        versions["reader"] = {"base_url": self._url, "model": READER}
        config = {"baseline": _BASELINE, "reader": {"version": "reader"}, "versions": versions}
        (self._folder / "rehearing.toml").write_text(tomlkit.dumps(config), encoding="utf-8")
        common = {"model": BASELINE.model, "tools": tools_of(BASELINE), **PARAMS}
        lines = ({"id": key, "messages": plays[0]["messages"], **common} for key, plays in baseline.items())
        self._command("import", write_lines(self._folder / "sessions.jsonl", lines).name)

    def run(self, name: str) -> Json:
        """What `rehearing run --json` prints for that target."""
        path = self._folder / f"{name}.run.json"
        if not path.exists():
            path.write_bytes(self._command("run", "--target", name, "--json"))
        return dict(json.loads(path.read_bytes()))

    def _settings(self, name: str, version: Version) -> dict[str, Any]:
        files = {"prompt_file": f"{name}.md", "tools_file": f"{name}.tools.json"}
        (self._folder / files["prompt_file"]).write_text(version.prompt, encoding="utf-8")
        (self._folder / files["tools_file"]).write_text(json.dumps(tools_of(version)), encoding="utf-8")
        return {"base_url": self._url, "model": version.model, "params": PARAMS, **files}

    def _command(self, *arguments: str) -> bytes:
        done = subprocess.run([REHEARING, *arguments], cwd=self._folder, env=environment(), stdout=subprocess.PIPE)
        if done.returncode not in (0, 1, 3):
            raise SystemExit(f"`rehearing {' '.join(arguments)}` ended with status {done.returncode}.")
        return done.stdout


def success_rates(plays: dict[str, list[Json]]) -> dict[str, float]:
    """By task, in percent."""
    return {task.id: 100 * fmean(is_done(task, played["messages"]) for played in plays[task.id]) for task in tasks()}


def true_change(changes: dict[str, float]) -> str:
    """The mean of each task's change, in points, with its 95% interval."""
    mean, margin = fmean(changes.values()), _T * stdev(changes.values()) / len(changes) ** 0.5
    return f"{mean:+.0f} ({mean - margin:+.0f} to {mean + margin:+.0f})"


def verdict_cells(run: Json, changes: dict[str, float]) -> list[str]:
    """Our outcome, the truth about the sessions that it fails, its cost, and the strict policy on its first pass."""
    failed = [changes[result["session_id"]] for result in run["results"] if result["verdict"] == "fail"]
    worse, better = sum(change < 0 for change in failed), sum(change > 0 for change in failed)
    other_tools = sum(result["tool_sequence_same"] is False for result in run["results"])
    return [
        run["outcome"],
        f"{len(failed)}: {worse} worse, {better} better" if failed else "0",
        f"{run['requests']} + {run['reader']['requests']}",
        f"regressed, {other_tools} fail" if other_tools else "ok",
    ]


def main() -> None:
    """Print the table, a row at a time."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the base URL of a server that has the models of versions.py")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=1, help="the fewest plays of each task by each version")
    parser.add_argument("--plays", type=Path, default=Path(__file__).with_name("plays"), metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    arguments = parser.parse_args()
    study = Study(arguments.folder, arguments.plays, arguments.url)
    plays = study.plays(_BASELINE, BASELINE, arguments.repeats)
    study.set_up(plays)
    baseline = success_rates(plays)
    print(f"The baseline does {fmean(baseline.values()):.0f}% of {len(baseline)} tasks right.\n")
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|")
    for name in arguments.only:
        rates = success_rates(study.plays(name, TARGETS[name], arguments.repeats))
        changes = {task: rate - baseline[task] for task, rate in rates.items()}
        truth = [TARGETS[name].change, f"{fmean(rates.values()):.0f}%", true_change(changes)]
        print(f"| {' | '.join([*truth, *verdict_cells(study.run(name), changes)])} |", flush=True)


if __name__ == "__main__":
    main()
