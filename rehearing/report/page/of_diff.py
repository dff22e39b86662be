"""The page of a diff: two sessions, or two recorded versions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from evidence_schema.runs.trends import call_counts
from evidence_schema.sessions import candidates
from evidence_schema.store import Store
from rehearing.config.settings import Config
from rehearing.judge.codes import Code, Level
from rehearing.judge.findings import RANK, Finding, clipped
from rehearing.judge.outcome import causes_of
from rehearing.judge.results import Result
from rehearing.report import wording
from rehearing.report.page.document import document, size_of
from rehearing.report.page.pool import Pool
from rehearing.report.page.selection import FULL, add_comparisons
from rehearing.report.page.views import Habits, KindRow, Page, SessionRow, Target, cause_rows, worst_first
from rehearing.run.diffing import Diff

_MOST_TOOLS = 12
_RARE = 0.02
# A cause's title takes its tool for granted. These are for a reader who has not met the agent.
_IN_PLAIN_WORDS = {
    Code.WRITE_ADDED: "It takes an action that the baseline did not",
    Code.WRITE_DROPPED: "It leaves out an action that the baseline took",
    Code.WRONG_ARGUMENTS: "It takes the same action with other values",
    Code.WRONG_TOOL: "It takes another action in place of the baseline's",
    Code.UNPARSED_CALL: "It writes a tool call as text, so nothing runs",
    Code.INVENTED_VALUE: "It makes up values that nobody gave it",
    Code.ARGUMENT_WORDING: "It words an argument differently",
    Code.LOOKUP_SKIPPED: "It answers without looking anything up",
    Code.SCHEMA_VIOLATION: "It calls tools with arguments against their schema",
    Code.WRITE_REFUSED: "It tries actions that the tool refuses",
    Code.READ_ADDED: "It makes extra look-ups or hand-offs",
    Code.READ_DROPPED: "It skips look-ups or hand-offs",
    Code.READ_CHANGED: "It makes a look-up or hand-off with other values",
    Code.READ_REPLACED: "It uses another tool for a look-up or hand-off",
    Code.PERHAPS_FIXED: "It acts otherwise where the baseline went wrong",
}


def diff_page(config: Config, store: Store, diff: Diff, files: Sequence[str] = ()) -> str:
    """The HTML of a diff's page. `files` are the two that were compared, if its sessions are in no lasting store."""
    results, pool = worst_first(diff.results), Pool()
    causes, counts = causes_of(results), Counter(result.verdict for result in results)
    rows = []
    for result in results:
        sides = files or (result.reference_id or "", result.session_id)
        rows.append(SessionRow.of(result, ["rehearing", "diff", *sides], against=result.reference_id))
    scope = [wording.NOT_DRAWN_AGAIN]
    if not diff.target.is_session:
        scope.append("Each session is compared with the closest of the baseline's in its scene.")
    if diff.unpaired:
        scope.append(wording.unpaired_line(diff.unpaired))
    models = next(((c.baseline, c.target) for c in diff.changes if c.what == "model"), None)
    baseline, name = models if models and files else (diff.baseline.name, diff.target.name)
    target = Target(
        name=name,
        baseline=baseline,
        outcome="fail" if counts["fail"] else "warning" if counts["warning"] else "pass",
        why=f"{counts['fail']:,} of {wording.plural(len(results), 'session')} fail",
        matchup=f"{diff.target.name} against {diff.baseline.name}",
        changes=diff.changes,
        counts={verdict: counts[verdict] for verdict in ("fail", "warning", "pass", "error")},
        kinds=None if diff.target.is_session else _kinds(results),
        habits=None if diff.target.is_session else _habits(store, diff),
        causes=cause_rows(name, causes, results),
        cause_count=len(causes),
        scope=scope,
        sessions=rows,
    )
    add_comparisons(config, store, None, results, rows, pool, replace(FULL, size=FULL.size - size_of(target)))
    stamp = f"Diff of recordings · {config.policy} policy"
    return document(Page(stamp, [target], pool.messages, pool.links))


def _kinds(results: Sequence[Result]) -> list[KindRow]:
    """Findings merged across tools: what the target does, before where it does it."""
    groups: dict[tuple[Code, Level], list[tuple[int, Finding]]] = defaultdict(list)
    for place, result in enumerate(results):
        for found in result.findings:
            if found.level != "note":
                groups[found.code, found.level].append((place, found))
    kinds = [
        KindRow(
            id=f"{code}-{level}",
            level=level,
            title=_IN_PLAIN_WORDS.get(code) or code.heading.format(tool="a tool", argument="an argument").capitalize(),
            sessions=list(dict.fromkeys(place for place, _ in members)),
            mostly=Counter(filter(None, (_gist(found) for _, found in members))).most_common(2),
        )
        for (code, level), members in groups.items()
    ]
    # A failure in one session of hundreds says less about a model than a warning in half of them.
    rare = _RARE * len(results)
    return sorted(kinds, key=lambda kind: (len(kind.sessions) < rare, -RANK[kind.level], -len(kind.sessions)))


def _gist(found: Finding) -> str | None:
    if found.code in (Code.WRONG_TOOL, Code.READ_REPLACED) and found.target:
        return found.target.partition("(")[0]
    if found.code == Code.INVENTED_VALUE:
        return clipped(f"{found.argument} = {found.target}", 60)
    return found.tool and clipped(found.tool, 60)


def _habits(store: Store, diff: Diff) -> Habits:
    """Over all of each side's sessions in the compared scenes, not only those chosen as references."""
    scenes = {result.scene for result in diff.results}
    figures, tools = [], []
    for side in (diff.baseline, diff.target):
        heads = candidates.heads(store, side.ids, "scene_name", "success", "decision_count")
        ids = [key for key, head in heads.items() if head.scene_name in scenes and head.decision_count] or side.ids
        calls, by_tool = call_counts(store, ids), Counter[str]()
        for (_, tool, _), count in calls.items():
            by_tool[tool] += count
        labels = [heads[key].success for key in ids if heads[key].success is not None]
        failed = sum(count for (_, _, status), count in calls.items() if status in ("error", "timeout"))
        tools.append({tool: count / len(ids) for tool, count in by_tool.items()})
        figures.append(
            {
                "Sessions": f"{len(ids):,}",
                "Labelled a success": _share(sum(labels), len(labels)),
                "Calls that end in an error": _share(failed, calls.total()),
                "Sessions with no call": _share(len(ids) - len({key for key, _, _ in calls}), len(ids)),
                "Calls a session": f"{calls.total() / len(ids):.1f}",
                "Decisions a session": f"{sum(heads[key].decision_count for key in ids) / len(ids):.1f}",
            }
        )
    rates = [(tool, tools[0].get(tool, 0), tools[1].get(tool, 0)) for tool in tools[0] | tools[1]]
    rates.sort(key=lambda rate: -abs(rate[1] - rate[2]))
    return Habits([(label, value, figures[1][label]) for label, value in figures[0].items()], rates[:_MOST_TOOLS])


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if whole else "unknown"
