"""Running the suites, and naming every offending session with its reasons."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from checks import completeness, versions
from evidence_schema.facts import session_facts
from evidence_schema.store import Store
from rehearing.labels import label_conflicts

_TEXTS = ["status", "remarks", "model_name", "prompt_version", "tools_version"]
_FORMAT = {
    "result_format": "COMPLETE",
    "unexpected_index_column_names": ["row"],
    "return_unexpected_index_query": False,
    "partial_unexpected_count": 0,
}
# Threads that share a batch definition silently validate each other's data.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, slots=True)
class Checked:
    sessions: int
    offenders: dict[str, list[str]]


def check(store: Store, ids: Sequence[str] | None = None) -> Checked:
    """Check those sessions, or every recorded one."""
    sessions = 0
    offenders: dict[str, list[str]] = defaultdict(list)
    for rows in session_facts(store, ids):
        sessions += len(rows)
        frame = _frame(store, rows)
        for reason, places in _validate(frame):
            for facts in frame.iloc[places].to_dict("records"):
                offenders[facts["session_id"]].append(reason.format_map(facts))
    return Checked(sessions, dict(sorted(offenders.items())))


def _frame(store: Store, rows: Sequence[Any]) -> pd.DataFrame:
    frame = pd.DataFrame(list(map(tuple, rows)), columns=rows[0]._fields)
    labelled = [(row.agent, row.prompt_version, row.prompt_hash) for row in rows]
    conflicts = label_conflicts(store, zip(frame["session_id"].tolist(), labelled, strict=True))
    for name in _TEXTS:
        frame[name] = frame[name].fillna("").astype(str).str.strip()
    return frame.assign(
        row=range(len(frame)),
        remarks=frame["remarks"].replace("", "it was cut off"),
        shared_label=frame["model_name"].where(frame["model_name"] == frame["prompt_version"], ""),
        label_conflict=[
            conflicts.get(key, "") if row.decisions else "" for key, row in zip(labelled, rows, strict=True)
        ],
    )


def _validate(frame: pd.DataFrame) -> list[tuple[str, list[int]]]:
    broken = []
    with _one_at_a_time:
        definition, suites = _validator()
        batch = definition.get_batch({"dataframe": frame})
        for suite in suites:
            for outcome in batch.validate(suite, result_format=_FORMAT).results:
                if outcome.success:
                    continue
                # A fault inside an expectation comes back as a failure with no rows.
                if not (listed := outcome.result.get("unexpected_index_list")):
                    raise RuntimeError(f"The suite {suite.name!r} could not be run: {outcome.exception_info}")
                broken.append((outcome.expectation_config.meta["reason"], [entry["row"] for entry in listed]))
    return broken


@cache
def _validator() -> tuple[Any, list[gx.ExpectationSuite]]:
    settings = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=settings, mode="ephemeral")
    asset = context.data_sources.add_pandas("evidence").add_dataframe_asset("facts")
    return asset.add_batch_definition_whole_dataframe("sessions"), [completeness.suite(), versions.suite()]
