"""`rehearing show`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rehearing.errors import UserError
from rehearing_cli.options import AsJson, ConfigFile, opened

if TYPE_CHECKING:
    from evidence_schema.records import Session
    from evidence_schema.store import Store
    from rehearing.config.settings import Config


def show(
    id: Annotated[str, typer.Argument(help="A session, a replay or a run. The start of the id is enough.")],
    request: Annotated[
        int | None, typer.Option(help="Print the request of this decision as JSON, ready to send.", metavar="N")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Clip no text, and list every verdict.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Print one session's chain of evidence with its verdicts and reviews, or one run's summary."""
    from evidence_schema.sessions.loading import load_sessions
    from rehearing.report.chain import chain_of
    from rehearing.report.machine import chain_json
    from rehearing.report.terminal.of_session import chain_lines
    from rehearing.run.lookup import session_or_run
    from rehearing_cli import output

    with opened(config) as (settings, store):
        kind, key = session_or_run(store, id)
        if kind == "run":
            if request is not None:
                raise UserError(f"{key} is a run, and --request needs a session or a replay.")
            return _run(store, key, as_json)
        (session,) = load_sessions(store, [key])
        if request is not None:
            return _request(settings, session, request)
        chain = chain_of(store, settings, session)
    return output.emit(chain_json(chain)) if as_json else output.show(chain_lines(chain, full))


def _request(config: Config, session: Session, number: int) -> None:
    from rehearing.report.chain import request_of
    from rehearing_cli.output import emit, remark

    body = request_of(config, session, number)
    if "model" not in body:
        remark("The model was not recorded; add `model` before you send this.")
    if session.calls and session.decisions[number - 1].tools is None:
        remark("The tool definitions were not recorded, so this has none. A replay's request has inferred ones.")
    emit(body)


def _run(store: Store, run_id: str, as_json: bool) -> None:
    from evidence_schema.runs.logs import details_of, find_runs
    from rehearing.report import machine
    from rehearing.report.terminal.of_run import summary_lines
    from rehearing.report.terminal.parts import line
    from rehearing.run import stored
    from rehearing.run.summary import Finished, finished
    from rehearing_cli import output

    for run in find_runs(store, run_id=run_id):
        if run.outcome is None:
            judged, sessions = len(details_of(store, run.regression_id)), len(run.plan["sessions"])
            if as_json:
                about = {"regression_id": run.regression_id, "target": run.target_version, "outcome": None}
                output.emit(about | {"judged": judged, "sessions": sessions})
            else:
                output.say(
                    f"Run {run.regression_id} of {run.target_version} is unfinished: {judged:,} of {sessions:,} "
                    "sessions are judged. If it was cut short, `rehearing run --resume` does the rest."
                )
        elif as_json:
            output.emit(machine.run_json(finished(store, run)))
        else:
            # The summary needs no results, and a large run has many.
            brief = Finished(stored.PLAN.read(run.plan), stored.SUMMARY.read(run.summary), [])
            output.show([line(f"Run {run.regression_id}", "dim"), *summary_lines(brief), ""])
