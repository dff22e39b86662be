"""The steps that the weekly and the upgrade flow share."""

from typing import Any

from prefect.futures import as_completed
from prefect.runtime import flow_run
from prefect.states import Completed, State
from prefect.task_runners import ThreadPoolTaskRunner

from rehearing.run.plan import Request
from rehearing.run.rounds import rounds
from tasks import workspace
from tasks.judge import judge
from tasks.notify import notify
from tasks.publish import publish
from tasks.replay import replay
from tasks.sample import sample_sessions

# A task only waits for its sessions, which queue for the version's slots. A few keep that queue full.
RUNNER: Any = ThreadPoolTaskRunner(max_workers=4)


def run_id_of(flow_run_id: object) -> str:
    """A retried flow run keeps its id, and so resumes."""
    return str(flow_run_id).replace("-", "")[-12:]


def regress(config: str, request: Request, resume: str | None) -> State[Any]:
    run_id = resume or run_id_of(flow_run.get_id())
    try:
        sample_sessions(config, run_id, request)
        for batch in rounds(workspace.job(config, run_id)):
            for future in as_completed([replay.submit(config, run_id, work) for work in batch]):
                future.result()
        outcomes = judge(config, run_id)
        publish(config, run_id)
        notify(config, run_id)
    finally:
        workspace.close(run_id)
    outcome, headline = min(outcomes, key=lambda pair: ("regressed", "inconclusive", "ok").index(pair[0]))
    # A regression is a result, not a crash. The state's name tells them apart in the list of runs.
    return Completed(name=outcome.capitalize() if outcome != "ok" else "Completed", message=headline)
