"""A run's results as JUnit XML: one suite a target, and one test case a session."""

from collections.abc import Sequence
from xml.etree import ElementTree

from rehearing.judge.codes import Code
from rehearing.judge.outcome import Reason, loses_lookup
from rehearing.judge.results import Result
from rehearing.report import wording
from rehearing.report.escaping import one_line, printable
from rehearing.run.summary import Finished


def junit(runs: Sequence[Finished], failing: Sequence[str] = ("fail",)) -> str:
    """The XML document. `failing` are the verdicts that count as failures."""
    root = ElementTree.Element("testsuites", name="rehearing")
    root.extend([_suite(run, failing) for run in runs])
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(list(element.iter(tag)))))
        element.set("time", f"{sum(float(case.get('time', 0)) for case in element.iter('testcase')):.3f}")
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _suite(run: Finished, failing: Sequence[str]) -> ElementTree.Element:
    name = one_line(run.plan.target.name)
    suite = ElementTree.Element("testsuite", name=name, id=run.plan.regression_id)
    tag = "failure" if run.summary.outcome == "regressed" else "error"
    for result in run.results:
        group = one_line(".".join(filter(None, (name, result.scene))))
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=one_line(result.session_id))
        case.set("time", f"{(result.usage.latency_ms or 0) / 1000:.3f}")
        details = "\n".join(one_line(f"{f.level} {f.code}: {f.message}") for f in result.findings)
        if result.verdict == "error" or result.verdict in failing:
            worst = result.findings[0]
            _mark(case, "error" if result.verdict == "error" else "failure", worst.code, worst.message, details)
        elif reason := _part_in_outcome(run, result):
            why = wording.REASONS[reason]
            message = f"{run.summary.outcome.capitalize()}: {why.format_map(wording.figures(run.summary))}."
            _mark(case, tag, reason, " ".join([message, *(f.message for f in result.findings[:1])]), details)
        elif details:
            ElementTree.SubElement(case, "system-out").text = printable(details)
    if run.summary.outcome != "ok" and suite.find("*/failure") is None and suite.find("*/error") is None:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name="the run as a whole", time="0.000")
        scope = "\n".join(map(one_line, wording.scope_lines(run.plan, run.summary)))
        _mark(case, tag, run.summary.reasons[0], wording.headline(run.plan, run.summary), scope)
    return suite


def _part_in_outcome(run: Finished, result: Result) -> Reason | None:
    """The reason for a bad outcome to which a session adds, though its own verdict is not a failure."""
    adds = {
        "drift": result.unsettled_write,
        "few_writes": result.coverage.writes_compared < result.coverage.writes,
        "new_weights": result.has(Code.REFERENCE_MADE),
        "nothing_compared": result.has(Code.REFERENCE_MADE),
        "few_decisions": result.coverage.decisions_compared < result.coverage.decisions,
        "unread": result.has(Code.UNREAD),
        "warnings": any(found.could_be_harm for found in result.findings),
        "lookups": loses_lookup(result),
    }
    # Where sessions fail, those are what broke, and the rest would only bury them.
    reasons = () if "failed" in run.summary.reasons else run.summary.reasons
    return next((reason for reason in reasons if adds.get(reason)), None)


def _mark(case: ElementTree.Element, tag: str, kind: str, message: str, details: str) -> None:
    ElementTree.SubElement(case, tag, message=one_line(message), type=kind).text = printable(details)
