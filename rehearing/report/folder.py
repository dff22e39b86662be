"""The dated folder that each run leaves beside the config."""

from pathlib import Path

from evidence_schema.codec import to_text
from rehearing.config import Config
from rehearing.files import write_text
from rehearing.report.machine import run_json
from rehearing.report.markdown import summary_markdown
from rehearing.run.plan import Plan
from rehearing.run.summary import Finished


def folder_of(config: Config, plan: Plan) -> Path:
    return config.home / "runs" / f"{plan.started:%Y-%m-%d-%H%M%S}-{plan.run_id}"


def write_folder(config: Config, runs: list[Finished]) -> Path:
    folder = folder_of(config, runs[0].plan)
    write_text(folder / "summary.md", "\n".join(map(summary_markdown, runs)))
    write_text(folder / "results.jsonl", "".join(to_text(run_json(run)) + "\n" for run in runs))
    return folder
