"""Telling the team's chat."""

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from rehearing.report.chat import announce
from rehearing.run import progress
from rehearing.run.summary import finished_run
from tasks import workspace


@task(name="notify", task_run_name="tell the chat", cache_policy=NO_CACHE)
def notify(config: str, run_id: str) -> None:
    settings, store = workspace.opened(config, run_id)
    for run in finished_run(store, run_id) if settings.notify else ():
        for name, problem in announce(settings, run).items():
            message = f"The chat target `{name}` did not get the summary: {problem}"
            get_run_logger().error("%s", message)
            progress.watcher.warn(message)
