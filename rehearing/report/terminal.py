"""A run's summary for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from rehearing.judge.findings import clipped
from rehearing.judge.outcome import Cause
from rehearing.report import wording
from rehearing.report.escaping import one_line
from rehearing.run.summary import Finished

STYLES = {
    **dict.fromkeys(("fail", "regressed"), "bold red"),
    **dict.fromkeys(("warning", "inconclusive"), "bold yellow"),
    **dict.fromkeys(("pass", "ok"), "bold green"),
    "error": "bold magenta",
    "note": "dim",
}
_MOST_CAUSES = 6
_MOST_DIFF_LINES = 6


def line(text: str, style: str = "", indent: int = 0) -> RenderableType:
    """Recorded text is never read as markup or as a terminal's escapes."""
    shown = Text(one_line(text), style=style)
    return Padding(shown, (0, 0, 0, indent), expand=False) if indent else shown


def labelled(label: str, text: str) -> Text:
    return Text.assemble((f"{label:<8}", STYLES.get(label, "")), one_line(text))


def summary_lines(run: Finished) -> Iterator[RenderableType]:
    plan, summary = run.plan, run.summary
    yield line(wording.headline(plan, summary), STYLES[summary.outcome])
    yield line(wording.changes_line(plan))
    for change in plan.changes:
        for entry in change.diff[:_MOST_DIFF_LINES]:
            yield line(clipped(f"{entry[0]} {entry[1:]}", 400), {"+": "green", "-": "red"}.get(entry[0], ""), 2)
    yield line(wording.counts_line(summary), "bold")
    yield from cause_lines(summary.causes)
    if summary.unsteady:
        yield Text()
        yield line("Passed, but the version in use is itself unsteady here, which is a risk in production:")
        yield from (line(wording.cause_line(cause), indent=2) for cause in summary.unsteady[:_MOST_CAUSES])
    yield Text()
    yield from (line(text, "dim") for text in wording.scope_lines(plan, summary))


def cause_lines(causes: Sequence[Cause], most: int = _MOST_CAUSES) -> Iterator[RenderableType]:
    for cause in causes[:most]:
        yield Text()
        yield labelled(cause.level, wording.cause_line(cause))
        yield line(f"{cause.sessions[0]}: {cause.example.message}", indent=8)
        if others := cause.sessions[1:]:
            yield line("Also: " + ", ".join(others[:5]) + ", …" * (len(others) > 5), "dim", 8)
    if len(causes) > most:
        yield Text()
        yield line(f"{wording.plural(len(causes) - most, 'more cause')} in the report.")
