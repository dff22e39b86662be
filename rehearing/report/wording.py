"""The sentences of a summary, which the terminal, the chat and the reports share. They are plain text."""

from collections.abc import Iterator
from dataclasses import asdict
from math import ceil

from rehearing.judge.outcome import ABOUT_WARNINGS, Cause, Reason
from rehearing.report.costs import PHRASES as COST_PHRASES
from rehearing.report.costs import amount, cost_lines
from rehearing.run.plan import Change, Plan, ReadingDone, Summary

_MOST_MOVES = 5
MEANING_NOT_READ = "The meaning of answers was not read."
READER_CURES = (
    "Name a stronger reader that can be asked, with `version` under [reader], "
    "or set `enabled = false` there to judge calls and figures alone."
)
REASONS: dict[Reason, str] = {
    "failed": "{fail} of {sessions} sessions fail",
    "less_steady": "the target is less steady than the baseline, over {sessions} sessions",
    "unconfirmed": "a failure could not be confirmed against the baseline",
    "drift": "a version steadily differs from its own recording on a write (drift)",
    "nothing_sampled": "no session was sampled",
    "errors": "{error} of {sessions} sessions could not be judged",
    "unread": "changed answers or other texts went unread, {unread} in all",
    "few_writes": "only {writes_compared} of {writes} writes could be compared",
    "new_weights": "the model's weights changed, and nothing stored can be compared with them",
    "nothing_compared": "nothing was compared, since this run only made the references for later ones",
    "left_out": "the evidence gate left out more sessions than it let through",
    "few_decisions": "only {decisions_compared} of {decisions} decisions could be compared",
    "no_calls": "tools ran in these sessions, but no call was compared",
    "warnings": "{warned} of {sessions} sessions have a warning that could be harm",
    "lookups": "in a tenth of the sessions or more, another tool is called in place of a look-up",
}
NOT_DRAWN_AGAIN = "Nothing was drawn again, so nothing here is confirmed against the baseline's own noise."


def unpaired_line(count: int) -> str:
    """Of the sessions that a diff left out."""
    return f"Not compared, being empty or in no scene of the baseline's: {count:,}."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def figures(summary: Summary) -> dict[str, int]:
    """The values that a reason's words may hold."""
    totals = {"sessions": summary.sessions, "warned": summary.warned, "unread": summary.reading.unread}
    return {**summary.counts, **asdict(summary.coverage), **totals}


def why(summary: Summary) -> str:
    """The reason for the outcome."""
    return REASONS[summary.reasons[0] if summary.reasons else "failed"].format_map(figures(summary))


def matchup(plan: Plan) -> str:
    against = "its own recordings" if plan.is_self_check else plan.baseline_name
    return f"{plan.target.name} against {against}"


def headline(plan: Plan, summary: Summary) -> str:
    caveat = f" {MEANING_NOT_READ}" if plan.reads_meaning is False else ""
    return f"{summary.outcome.capitalize()}: {why(summary)} ({matchup(plan)}).{caveat}"


def change_line(change: Change) -> str:
    return f"{change.what} {change.baseline} → {change.target}"


def changes_line(plan: Plan) -> str:
    listed = "; ".join(map(change_line, plan.changes))
    return f"Changed: {listed}." if listed else "Changed: nothing; the model, prompt and tools are the same."


def counts_line(summary: Summary) -> str:
    counts = summary.counts
    parts = ((summary.better, "better"), (summary.within_noise, "within noise"))
    among = ", ".join(f"{count} {name}" for count, name in parts if count)
    passed = f"{counts['pass']} pass ({among})" if among else f"{counts['pass']} pass"
    return f"{counts['fail']} fail, {counts['warning']} warning, {passed}, {counts['error']} error."


def draws(cause: Cause) -> str:
    target, baseline = cause.target_draws, cause.baseline_draws
    parts = [f"target {target.shown} of {target.draws} draws"] * bool(target.draws)
    return ", ".join(parts + [f"baseline {baseline.shown} of {baseline.draws}"] * bool(baseline.draws))


def cause_line(cause: Cause) -> str:
    return "; ".join(filter(None, (f"{cause.title}, in {plural(len(cause.sessions), 'session')}", draws(cause))))


def scope_lines(plan: Plan, summary: Summary) -> list[str]:
    """What the run covered, what it can rule out, and what it had to assume."""
    covered = summary.coverage
    lines = [
        f"Compared {covered.decisions_compared:,} of {plural(covered.decisions, 'decision')} and "
        f"{covered.writes_compared:,} of {plural(covered.writes, 'write')}, in {plural(summary.requests, 'request')}."
    ]
    lines += [*_reading_lines(plan, summary.reading), *cost_lines(summary, COST_PHRASES)]
    if summary.not_judged:
        lines.append(
            f"It stopped at the first confirmed failure, with {plural(summary.not_judged, 'session')} not judged."
        )
    if summary.bound is not None and summary.outcome == "ok":
        lines.append(_bound_line(summary, summary.bound))
    if ABOUT_WARNINGS.intersection(summary.reasons):
        lines.append("`rehearing review` goes through the warnings. What you accept there is not raised again.")
    if summary.newly_broken or summary.fixed:
        lines.append(f"Newly broken with this target: {len(summary.newly_broken)}. Fixed: {len(summary.fixed)}.")
    lines += [
        f"The {move.kind} {move.name} is {'promoted' if move.tier < move.was else 'demoted'} to {move.tier}: "
        f"it {move.reason}."
        for move in summary.moves[:_MOST_MOVES]
    ]
    if len(summary.moves) > _MOST_MOVES:
        lines.append(f"{len(summary.moves) - _MOST_MOVES} more tiers moved; `rehearing scenes` lists them.")
    if plan.is_scratch:
        lines.append("This was a scratch run: it moves no tier, tells no chat and is no part of the trend.")
    if not summary.sessions:
        lines.append("Bring evidence in with `rehearing import`, or choose a lower --tier.")
    if plan.left_out:
        lines.append(f"The gate left out {plural(plan.left_out, 'session')}; `rehearing check` says why.")
    if summary.references_made:
        lines.append(
            f"{plural(summary.references_made, 'session')} had been recorded by another version than the baseline. "
            "Nothing was compared there yet: this run made the reference for later ones."
        )
    elif plan.older:
        how = "its own replay is the reference" if plan.baseline and plan.baseline.askable else "it cannot be asked"
        lines.append(
            f"{plural(len(plan.older), 'session')} had been recorded by another version than the baseline; {how}."
        )
    if plan.inferred:
        lines.append("Some recordings have no tool definitions, so those were inferred from the calls.")
    for kind in ("write", "read"):
        if names := [name for name, guess in plan.guessed.items() if guess == kind]:
            more = f" and {len(names) - 12} more" if len(names) > 12 else ""
            lines.append(f"Guessed to be {kind}s (declare them under [tools]): {', '.join(names[:12])}{more}.")
    return lines


def _reading_lines(plan: Plan, reading: ReadingDone) -> Iterator[str]:
    if plan.reader and (reading.requests or reading.read):
        yield (
            f"The reader, {plan.reader.name} ({plan.reader.model}), settled {plural(reading.read, 'finding')} "
            f"in {plural(reading.requests, 'further request')}."
        )
    if reading.unread:
        cure = READER_CURES if plan.reads_meaning else "A `rubric` needs a reader."
        listed = "The report lists them, and `rehearing review` lets a person accept them."
        yield f"{plural(reading.unread, 'text')} went unread: {reading.problem}. {cure} {listed}"


def _bound_line(summary: Summary, bound: float) -> str:
    """It speaks of one pass through each session, since only that is drawn for all of them alike."""
    seen = f"{summary.failed_at_first or 0:,} of {plural(summary.judged, 'session')}"
    cleared = ", which further draws did not confirm" if summary.failed_at_first else ""
    return (
        f"One pass showed a failure in {seen}{cleared}: under {ceil(100 * bound)}% of passes through such sessions "
        "show one (95% confidence). A rarer fault, or one in a task that was never recorded, is not ruled out."
    )


def estimate(plan: Plan) -> str:
    """What a run will take, before it has asked anything."""
    (fewest, most), usual, price = plan.request_range, plan.expected_requests, plan.target.price
    money = f", which cost {amount(price.of(plan.tokens, plan.output_tokens))}" if price else ""
    return (
        f"{matchup(plan)}: {plural(len(plan.sessions), 'session')}, {fewest:,} to {most:,} requests, "
        f"{plan.target.concurrency} at a time. With nothing to confirm, about {plural(usual, 'request')} "
        f"and {plan.tokens:,} input tokens{money}. The cap is {plural(plan.cap, 'request')}."
    )
