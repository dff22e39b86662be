"""Replaying a chunk of sessions against one version."""

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

from rehearing.report.wording import plural
from rehearing.run.rounds import Work, doing
from rehearing.run.stages import do_work
from tasks import workspace
from tasks.discretion import discreet


def _name() -> str:
    work: Work = task_run.get_parameters()["work"]
    return f"{doing(work.stage)} {work.version}: {plural(len(work.sessions), 'session')}"


# No retries here: requests are retried one by one, and a resumed run skips what is logged.
@task(name="replay", task_run_name=_name, cache_policy=NO_CACHE)
@discreet
def replay(config: str, run_id: str, work: Work) -> None:
    with workspace.borrowed(config, run_id) as job:
        do_work(job, work)
