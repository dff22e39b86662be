"""The evidence gate, as a task."""

from collections.abc import Sequence

from prefect import task
from prefect.cache_policies import NO_CACHE

from tasks import workspace
from tasks.discretion import discreet


@task(name="check evidence", task_run_name="check evidence", cache_policy=NO_CACHE)
@discreet
def check_evidence(config: str, run_id: str, ids: Sequence[str]) -> dict[str, list[str]]:
    from checks.gate import check  # Great Expectations is slow to import, and a resumed run needs none

    return check(workspace.opened(config, run_id)[1], ids).offenders
