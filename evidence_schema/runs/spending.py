"""What a run has asked of its models."""

from dataclasses import dataclass

import sqlalchemy as sa

from evidence_schema.store import Store, retrying
from evidence_schema.tables import judgment, replay_log


@dataclass(frozen=True, slots=True)
class Spent:
    """Some requests, with their tokens and the time that their replies took."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    latency_ms: int = 0

    def __add__(self, other: Spent) -> Spent:
        """Both together."""
        return Spent(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.latency_ms + other.latency_ms,
        )

    @property
    def tokens(self) -> int:
        """Sent and received."""
        return self.input_tokens + self.output_tokens


@retrying
def spent_by_stage(store: Store, regression_id: str) -> dict[str, Spent]:
    """What each of that run's stages has logged."""
    log = replay_log.c
    query = sa.select(log.stage, *_sums(replay_log)).where(log.regression_id == regression_id).group_by(log.stage)
    with store.reading() as connection:
        return {stage: Spent(*map(int, sums)) for stage, *sums in connection.execute(query)}


@retrying
def spent_on_reading(store: Store, regression_id: str) -> Spent:
    """What that run has asked of its reader."""
    query = sa.select(*_sums(judgment)).where(judgment.c.regression_id == regression_id)
    with store.reading() as connection:
        return Spent(*map(int, connection.execute(query).one()))


def _sums(table: sa.Table) -> list[sa.ColumnElement[int]]:
    return [sa.func.coalesce(sa.func.sum(table.c[name]), 0) for name in Spent.__dataclass_fields__]
