"""The steps that the weekly and the upgrade flow share."""

from typing import Any

from prefect import get_run_logger
from prefect.runtime import flow_run
from prefect.states import Completed, State
from prefect.task_runners import ThreadPoolTaskRunner

from flows.hooks import tell_the_chat
from rehearing.run import progress
from rehearing.run.job import Job
from rehearing.run.ledger import FIRST, REFERENCE
from rehearing.run.plan import Request
from rehearing.run.rounds import doing, rounds
from tasks import workspace
from tasks.cluster import Submit, replaying
from tasks.discretion import discreet
from tasks.judge import judge
from tasks.notify import notify
from tasks.progress import Progress
from tasks.publish import publish
from tasks.sample import sample_sessions

OPTIONS: dict[str, Any] = {
    # A task only waits for its sessions, which queue for the version's slots. A few keep that queue full.
    "task_runner": ThreadPoolTaskRunner(max_workers=4),
    "on_failure": [tell_the_chat],
    "on_crashed": [tell_the_chat],
    "on_cancellation": [tell_the_chat],
}


def run_id_of(flow_run_id: object) -> str:
    """A retried flow run keeps its id, and so resumes."""
    return str(flow_run_id).replace("-", "")[-12:]


@discreet
def regress(config: str, request: Request, resume: str | None) -> State[Any]:
    run_id = resume or run_id_of(flow_run.get_id())
    try:
        with replaying(workspace.hold(config, run_id), run_id) as submit:
            sample_sessions(config, run_id, request, must_exist=resume is not None)
            _replay_all(workspace.job(config, run_id), submit)
        outcomes = judge(config, run_id)
        # The results are stored by now. Neither of these steps may cost them, or stop the other.
        problems = [_problem_of(step(config, run_id, return_state=True)) for step in (publish, notify)]
    finally:
        workspace.close(run_id)
    outcome, headline = min(outcomes, key=lambda pair: ("regressed", "inconclusive", "ok").index(pair[0]))
    # A regression is a result, not a crash. The state's name tells them apart in the list of runs.
    name = outcome.capitalize() if outcome != "ok" else "Completed"
    return Completed(name=name, message=" ".join([headline, *filter(None, problems)]))


def _replay_all(job: Job, submit: Submit) -> None:
    shown = Progress()
    for batch in rounds(job):
        done, total = 0, sum(len(work.sessions) for work in batch)
        for work, future in [(work, submit(work)) for work in batch]:
            future.result()
            done += len(work.sessions)
            shown.show(f"{doing(work.stage)} {work.version}", done, total)
            if job.config.dask:  # its workers cannot move this terminal's bar
                decisions = sum(job.plans[work.regression_id].sessions[key] for key in work.sessions)
                progress.watcher.advance(decisions if work.stage in (REFERENCE, FIRST) else len(work.sessions))
    shown.finish()


def _problem_of(state: State[Any]) -> str | None:
    if state.is_completed():
        return None
    problem = str(state.result(raise_on_failure=False))
    get_run_logger().error("%s", problem)
    progress.watcher.warn(problem)
    return problem
