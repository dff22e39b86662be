"""Publishing a run's report: its folder, and artifacts for the Prefect UI."""

from collections.abc import Iterator

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from rehearing.report.escaping import for_markdown
from rehearing.report.folder import write_folder
from rehearing.report.markdown import summary_markdown, worst_sessions
from rehearing.run.summary import Finished, finished_run
from tasks import workspace
from tasks.discretion import discreet

_MOST_FINDINGS = 5


@task(name="publish", task_run_name="publish the report", cache_policy=NO_CACHE)
@discreet
def publish(config: str, run_id: str) -> None:
    settings, store = workspace.opened(config, run_id)
    runs = finished_run(store, run_id)
    try:
        write_folder(settings, runs)
    finally:
        _show(runs)


def _show(runs: list[Finished]) -> None:
    create_markdown_artifact("\n".join(map(summary_markdown, runs)), key="rehearing-summary")
    if worst := [line for run in runs for line in _worst(run)]:
        create_markdown_artifact("\n".join(worst), key="rehearing-worst-sessions")


def _worst(run: Finished) -> Iterator[str]:
    for result in worst_sessions(run.results):
        yield f"### {for_markdown(result.session_id)}: {result.verdict} on {for_markdown(run.plan.target.name)}\n"
        yield from (f"- **{found.level}** {for_markdown(found.message)}" for found in result.findings[:_MOST_FINDINGS])
        yield ""
