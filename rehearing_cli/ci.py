"""What a run leaves for a CI system: its files and its exit status."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from rehearing.errors import UserError
from rehearing_cli.options import Exit

if TYPE_CHECKING:
    from rehearing.run.summary import Finished


class FailOn(StrEnum):
    """The mildest verdict that makes the exit status 1."""

    WARNING = "warning"
    FAIL = "fail"
    NEVER = "never"


@dataclass(frozen=True, slots=True)
class CiOutput:
    """The files and the exit status that a CI system asked for."""

    junit: Path | None
    markdown: Path | None
    fail_on: FailOn

    def check(self) -> None:
        """Refuse a path that cannot be written: that should not wait for the end of a long run."""
        if self.junit and self.markdown and self.junit.resolve() == self.markdown.resolve():
            raise UserError(f"--junit and --markdown both name {self.junit}. Give each its own file.")
        for path in filter(None, (self.junit, self.markdown)):
            nearest = next(each for each in (path, *path.absolute().parents) if os.access(each, os.F_OK))
            if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
                raise UserError(f"{path} cannot be written. Name a file in a folder that you may write to.")

    def write(self, runs: Sequence[Finished]) -> None:
        """Write the JUnit and the Markdown file."""
        from rehearing.files import write_text
        from rehearing.report.junit import junit
        from rehearing.report.markdown import summary_markdown

        if self.junit:
            write_text(self.junit, junit(runs, ("fail", "warning") if self.fail_on == "warning" else ("fail",)))
        if self.markdown:
            text = "\n".join(map(summary_markdown, runs))
            step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
            if step_summary and Path(step_summary).resolve() == self.markdown.resolve():
                _append(self.markdown, text)
            else:
                write_text(self.markdown, text)

    def status(self, runs: Sequence[Finished], by_outcome: Exit) -> Exit:
        """The exit status, after --fail-on."""
        from rehearing_cli.output import remark

        is_warned = self.fail_on == "warning" and any(run.summary.counts["warning"] for run in runs)
        status = Exit.OK if self.fail_on == "never" else Exit.REGRESSED if is_warned else by_outcome
        if status != by_outcome:
            remark(f"The exit status is {status.value}, not {by_outcome.value}, because of --fail-on {self.fail_on}.")
        return status


def _append(path: Path, text: str) -> None:
    """The step's other commands write to the same file."""
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(f"\n{text}\n")
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None
