"""Publishing a run's report: its folder, and artifacts for the Prefect UI."""

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from rehearing.report.folder import write_folder
from rehearing.report.markdown import summary_markdown
from rehearing.run.summary import finished_run
from tasks import workspace


@task(name="publish", task_run_name="publish the report", cache_policy=NO_CACHE)
def publish(config: str, run_id: str) -> None:
    settings, store = workspace.opened(config, run_id)
    runs = finished_run(store, run_id)
    write_folder(settings, runs)
    create_markdown_artifact("\n".join(map(summary_markdown, runs)), key="rehearing-summary")
