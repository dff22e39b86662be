"""A diff for the terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from evidence_schema.records import Session
from rehearing.config.settings import Config
from rehearing.judge.findings import clipped
from rehearing.judge.outcome import causes_of
from rehearing.judge.steps import Step
from rehearing.report import wording
from rehearing.report.alignment import aligned
from rehearing.report.escaping import one_line
from rehearing.report.terminal.of_run import cause_lines
from rehearing.report.terminal.parts import STYLES, labelled, line, table
from rehearing.run.diffing import Diff, scene_counts

_MOST_SCENES = 20


def session_lines(config: Config, diff: Diff, baseline: Session, target: Session) -> Iterator[RenderableType]:
    """Two sessions step by step, then the findings and the verdict."""
    (result,) = diff.results
    steps = Table(*(Column(Text(one_line(head))) for head in ("", baseline.id, "ms", target.id, "ms")), box=None)
    for was, now in aligned(config.judge.conversation(baseline).steps, config.judge.conversation(target).steps):
        mark = _mark(was, now)
        cells = [*_cells(was, baseline), *_cells(now, target)]
        steps.add_row(mark, *map(Text, cells), style="dim" if mark == " " else "")
    yield from (line(wording.change_line(change)) for change in diff.changes)
    yield steps
    yield Text()
    yield from (labelled(found.level, found.message) for found in result.findings)
    scores = result.scores
    ratio, bleu = ("n/a" if v is None else f"{v:.2f}" for v in (scores.param_match_ratio, scores.final_answer_bleu))
    sequence = "same" if scores.tool_sequence_same else "different"
    yield line(
        f"Verdict: {result.verdict}. Sequence {sequence}, parameters {ratio}, BLEU {bleu}.", STYLES[result.verdict]
    )


def version_lines(diff: Diff) -> Iterator[RenderableType]:
    """Two recorded versions: the counts, the causes, and a row for each scene."""
    verdicts = Counter(result.verdict for result in diff.results)
    yield line(
        f"{diff.target.name} against {diff.baseline.name}: of {wording.plural(len(diff.results), 'session')}, "
        f"{verdicts['fail']} fail, {verdicts['warning']} warning, {verdicts['pass']} pass.",
        "bold",
    )
    yield from (line(wording.change_line(change)) for change in diff.changes)
    yield from cause_lines(causes_of(diff.results))
    scenes = scene_counts(diff.results)
    heads = ("scene", "fail", "warning", "pass")
    rows = [(scene, *(counts[verdict] for verdict in heads[1:])) for scene, counts in scenes.items()]
    yield from (Text(), table(heads, rows[:_MOST_SCENES]))
    if len(scenes) > _MOST_SCENES:
        yield line(f"And {wording.plural(len(scenes) - _MOST_SCENES, 'more scene')}; --json lists every session.")
    if diff.unpaired:
        yield line(wording.unpaired_line(diff.unpaired))
    yield line(wording.NOT_DRAWN_AGAIN, "dim")


def _mark(was: Step | None, now: Step | None) -> str:
    if was is None or now is None:
        return "+" if was is None else "-"
    made = [[(call.name, call.arguments or call.raw) for call in step.calls] for step in (was, now)]
    return " " if made[0] == made[1] and (was.calls or was.text == now.text) else "~"


def _cells(step: Step | None, session: Session) -> tuple[str, str]:
    if step is None:
        return "", ""
    decision = session.decisions[step.number - 1]
    times = [decision.latency_ms, *(call.latency_ms for call in decision.calls)]
    did = ", ".join(map(str, step.calls)) or f"“{clipped(step.text, 70)}”"
    return one_line(f"{step.number}. {did}"), "+".join(str(time) for time in times if time is not None)
