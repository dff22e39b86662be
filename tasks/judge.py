"""Judging each target's results as a whole."""

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from rehearing.judge.outcome import Outcome
from rehearing.report import wording
from rehearing.run.summary import finish
from tasks import workspace
from tasks.discretion import discreet


@task(name="judge", task_run_name="judge the results", cache_policy=NO_CACHE)
@discreet
def judge(config: str, run_id: str) -> list[tuple[Outcome, str]]:
    """Each target's outcome, with its headline."""
    job = workspace.job(config, run_id)
    outcomes = []
    for plan in job.plans.values():
        summary = finish(job.config, job.store, plan).summary
        outcomes.append((summary.outcome, wording.headline(plan, summary)))
        get_run_logger().info("%s %s", outcomes[-1][1], wording.counts_line(summary))
    return outcomes
