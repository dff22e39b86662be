"""The regression that a person starts for a new model, prompt or tool set."""

from typing import Any

from prefect import flow
from prefect.states import State

from evidence_schema.records import Tier
from flows.regression import RUNNER, regress
from rehearing.run.plan import Request


@flow(name="rehearing-upgrade", task_runner=RUNNER)
def upgrade(
    config: str,
    targets: list[str] | None = None,
    model: str | None = None,
    tier: Tier = "P2",
    everything: bool = False,
    sessions: list[str] | None = None,
    seed: int | None = None,
    resume: str | None = None,
) -> State[Any]:
    """Replay a sample against configured versions, or against a new model on a configured endpoint."""
    request = Request(
        targets=tuple(targets or ()),
        model=model,
        tier=tier,
        everything=everything,
        sessions=tuple(sessions or ()),
        seed=seed,
    )
    return regress(config, request, resume)
