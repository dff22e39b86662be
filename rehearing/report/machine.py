"""A run's results for programs: JSON and JUnit XML."""

from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from rehearing.judge.trial import Result
from rehearing.plain import to_plain
from rehearing.report import wording
from rehearing.report.escaping import one_line, printable
from rehearing.run.summary import Finished


def run_json(run: Finished) -> dict[str, Any]:
    plan, summary = run.plan, run.summary
    return {
        "regression_id": plan.regression_id,
        "target": plan.target.name,
        "baseline": plan.baseline and plan.baseline.name,
        "outcome": summary.outcome,
        "summary": wording.headline(plan, summary),
        "reasons": summary.reasons,
        "requests": summary.requests,
        "counts": summary.counts,
        "left_out": plan.left_out,
        "seed": plan.seed,
        "changes": [to_plain(change) for change in plan.changes],
        "coverage": to_plain(summary.coverage),
        "notes": wording.scope_lines(plan, summary),
        "causes": [
            {"code": c.code, "level": c.level, "title": c.title, "sessions": c.sessions} for c in summary.causes
        ],
        "results": [result_json(result) for result in run.results],
    }


def result_json(result: Result) -> dict[str, Any]:
    return {
        "session_id": result.session_id,
        "verdict": result.verdict,
        **to_plain(result.scores),
        "findings": [to_plain(found) for found in result.findings],
    }


def junit(runs: Sequence[Finished], failing: Sequence[str] = ("fail",)) -> str:
    """One suite a target and one test case a session."""
    root = ElementTree.Element("testsuites", name="rehearing")
    for run in runs:
        name = one_line(run.plan.target.name)
        suite = ElementTree.SubElement(root, "testsuite", name=name, id=run.plan.regression_id)
        for result in run.results:
            group = one_line(".".join(filter(None, (name, result.scene))))
            case = ElementTree.SubElement(suite, "testcase", classname=group, name=one_line(result.session_id))
            case.set("time", f"{(result.usage.latency_ms or 0) / 1000:.3f}")
            if not result.findings:
                continue
            tag = "error" if result.verdict == "error" else "failure" if result.verdict in failing else "system-out"
            detail = ElementTree.SubElement(case, tag)
            detail.text = printable("\n".join(f"{f.level} {f.code}: {f.message}" for f in result.findings))
            if tag != "system-out":
                detail.attrib.update(message=one_line(result.findings[0].message), type=result.findings[0].code)
    for element in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(attribute, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
