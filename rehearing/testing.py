"""Running scenes as pytest tests, with no Prefect."""

import json
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from evidence_schema.records import Tier
from evidence_schema.sessions import candidates
from rehearing.config.settings import Config, load_config
from rehearing.ingest.opening import open_store
from rehearing.judge.outcome import ABOUT_WARNINGS
from rehearing.report import wording
from rehearing.report.escaping import one_line
from rehearing.run.inline import run_inline
from rehearing.run.plan import Request
from rehearing.run.scenes.sessions import written_sessions
from rehearing.run.tiers import sessions_in


def scene_tests(
    tier: Tier = "P0", *, target: str | None = None, config: str | Path | None = None
) -> Callable[..., None]:
    """A test function with one case for each scene of that tier and above: `test_scene = scene_tests()`."""
    settings = load_config(config)
    with closing(open_store(settings)) as store:
        ids = written_sessions(store, settings, tier, None) + sessions_in(store, settings, tier)
        heads = candidates.heads(store, ids, "scene_name")
    scenes: dict[str, list[str]] = {}
    for key in filter(heads.__contains__, ids):
        scenes.setdefault(heads[key].scene_name or key, []).append(key)

    @pytest.mark.parametrize("sessions", scenes.values() or [[]], ids=list(scenes) or ["none"])
    def test_scene(sessions: list[str]) -> None:
        if not sessions:
            pytest.fail(f"{settings.path} has no scene of tier {tier}. Give one `tier: {tier}`.", pytrace=False)
        request = Request(targets=(target,) if target else (), sessions=tuple(sessions))
        with closing(open_store(settings)) as store:
            runs = run_inline(settings, store, request, partial(_gate, settings))
        for run in runs:
            told = [
                f"{r.session_id}: {f.code}: {f.message}" for r in run.results for f in r.findings if f.level != "note"
            ]
            told += [f"{key} is unfit to replay: {reason}" for key, reason in run.plan.left_out_reasons.items()]
            text = "\n".join(map(one_line, [wording.headline(run.plan, run.summary), *told]))
            # One scene is too few sessions to go by the share of them that has a warning.
            if set(run.summary.reasons) - ABOUT_WARNINGS or run.summary.counts["error"]:
                pytest.fail(text, pytrace=False)
            if told:
                warnings.warn(text, stacklevel=1)

    return test_scene


def _gate(config: Config, ids: Sequence[str]) -> dict[str, list[str]]:
    """In a process of its own, since the gate's package has a name that the tests' project may use too."""
    command = [sys.executable, "-P", "-m", "rehearing_cli", "check", "--json", "--config", str(config.path)]
    done = subprocess.run([*command, *(f"--session={key}" for key in ids)], capture_output=True, encoding="utf-8")
    if done.returncode and not done.stdout:
        raise RuntimeError(done.stderr)
    return {line["session_id"]: line["reasons"] for line in map(json.loads, done.stdout.splitlines())}
