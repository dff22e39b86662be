"""The weekly regression."""

from typing import Any

from prefect import flow
from prefect.states import State

from evidence_schema.records import Tier
from flows.regression import RUNNER, regress
from rehearing.run.plan import Request


@flow(name="rehearing-weekly", task_runner=RUNNER)
def weekly(
    config: str,
    tier: Tier = "P2",
    everything: bool = False,
    sessions: list[str] | None = None,
    seed: int | None = None,
    resume: str | None = None,
) -> State[Any]:
    """Replay a sample against the config's targets, or else against the baseline itself."""
    return regress(config, Request(tier=tier, everything=everything, sessions=tuple(sessions or ()), seed=seed), resume)
