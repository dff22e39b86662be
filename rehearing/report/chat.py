"""Telling the team's chat, through Apprise. A message holds no user text and no argument value."""

import logging

from rehearing.config import Config, expanded
from rehearing.errors import UserError
from rehearing.report import wording
from rehearing.report.escaping import for_chat
from rehearing.run.summary import Finished

_MOST_CAUSES = 3
_TYPES = {"ok": "success", "regressed": "failure", "inconclusive": "warning"}


def announce(config: Config, run: Finished, link: str | None = None) -> dict[str, str]:
    """Send the summary to every target. Gives the reason for each that did not get it."""
    plan, summary = run.plan, run.summary
    lines = [
        wording.headline(plan, summary),
        wording.changes_line(plan),
        wording.counts_line(summary),
        *(f"{cause.level}: {wording.cause_line(cause)}" for cause in summary.causes[:_MOST_CAUSES]),
        link or f"Run {plan.regression_id}",
    ]
    body = "\n".join(map(for_chat, lines))
    problems = {
        name: send(url, f"Rehearing: {summary.outcome}", body, _TYPES[summary.outcome])
        for name, url in config.notify.items()
    }
    return {name: problem for name, problem in problems.items() if problem}


def send(url: str, title: str, body: str, kind: str) -> str | None:
    import apprise

    logging.getLogger("apprise").disabled = True  # it prints tokens
    target = apprise.Apprise()
    try:
        if not target.add(expanded(url)):
            return "it is not an Apprise URL"
    except UserError as error:
        return str(error)
    return None if target.notify(title=title, body=body, notify_type=kind) else "the service did not take the message"


def announce_crash(config: Config, cause: str, link: str | None = None) -> dict[str, str]:
    """Say that a run ended without a result."""
    body = "\n".join(filter(None, ("The run crashed, so nothing was tested.", link)))
    problems = {name: send(url, "Rehearing: crashed", body, "failure") for name, url in config.notify.items()}
    return {name: problem for name, problem in problems.items() if problem}
