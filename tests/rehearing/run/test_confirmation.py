"""Confirm before you accuse."""

from itertools import cycle

import pytest

from benchmarks.loopback import Raw
from tests.chat import call, cancellation, says


def at_the_write(*pattern):
    """A model that cancels the wrong order in that pattern of draws."""
    draws = cycle(pattern)
    return lambda request: len(request["messages"]) == 4 and next(draws) and call("cancel", order="Z9")


@pytest.fixture(autouse=True)
def one_session(project):
    project.add(cancellation(1, seed=5))


def worst(run):
    return run.results[0].findings[0]


def test_a_steady_wrong_write_is_confirmed_with_both_counts_and_its_draws_are_evidence(project):
    project.models["new"] = at_the_write(True)
    run = project.run()
    assert (run.summary.outcome, worst(run).standing) == ("regressed", "confirmed")
    assert worst(run).target_draws.shown == worst(run).target_draws.draws >= 4
    assert worst(run).baseline_draws.shown == 0
    assert "baseline 0 of" in worst(run).message
    replies = "SELECT count(*) FROM decision_snapshot JOIN request_session USING (session_id) WHERE replay_of = 's1'"
    assert project.sql(replies) == [(run.summary.requests,)] == [(len(project.server.requests),)]
    seeds = [r["seed"] for r in project.server.requests if r["model"] == "new" and len(r["messages"]) == 4]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(
    ("target", "baseline", "outcome", "verdict", "standing"),
    [
        ((1, 0, 0, 0, 0, 0), (0,), "ok", "pass", "noise"),
        ((1, 1, 0), (1, 0, 1), "ok", "pass", "unsteady"),
        ((1,), (1, 0, 0), "regressed", "fail", "confirmed"),
        ((1, 1, 0), (0,), "regressed", "fail", "confirmed"),
        ((1,), (1,), "inconclusive", "warning", "drift"),
    ],
)
def test_the_verdict_weighs_the_target_against_the_baseline(project, target, baseline, outcome, verdict, standing):
    project.models.update(new=at_the_write(*target), old=at_the_write(*baseline))
    run = project.run()
    assert (run.summary.outcome, run.results[0].verdict, worst(run).standing) == (outcome, verdict, standing)
    assert bool(run.summary.unsteady) == (standing == "unsteady")


def test_missing_one_write_in_ever_other_ways_is_one_finding(project):
    ways = cycle([call("cancel", order="Z1"), says("Done."), call("refund", order="A101"), call("cancel")])
    project.models["new"] = lambda request: len(request["messages"]) == 4 and next(ways)
    assert project.run().summary.outcome == "regressed"


def test_a_target_that_slips_a_little_in_many_sessions_is_less_steady_overall(project):
    project.add(*map(cancellation, range(2, 12)))
    models = {line["messages"][1]["content"]: at_the_write(1, 1, *[0] * 30) for line in project.lines}
    project.models["new"] = lambda request: models[request["messages"][1]["content"]](request)
    summary = project.run().summary
    assert (summary.outcome, summary.reasons, summary.counts["fail"]) == ("regressed", ["less_steady"], 0)


def test_with_no_baseline_to_ask_a_steady_failure_is_unconfirmed(project):
    project.models.update(new=at_the_write(True), old=lambda request: Raw({"error": "no model"}, 404))
    run = project.run()
    assert (run.summary.outcome, run.results[0].verdict) == ("inconclusive", "fail")
    assert "unconfirmed" in worst(run).message


def test_the_cap_on_requests_holds_and_leaves_the_failure_unconfirmed(project):
    project.configure("max_requests = 7")
    project.models["new"] = at_the_write(True)
    assert project.run().summary.reasons == ["unconfirmed"]
    assert len(project.server.requests) <= 7


@pytest.mark.parametrize(("pattern", "outcome"), [((1,), "inconclusive"), ((1, 0), "ok")])
def test_a_weekly_run_tells_drift_from_scatter(project, pattern, outcome):
    project.models["old"] = at_the_write(*pattern)
    run = project.run(None)
    assert run.summary.outcome == outcome
    assert (worst(run).code == "drift") == (outcome != "ok")


@pytest.mark.parametrize(("digest", "outcome"), [("aa11", "regressed"), ("bb22", "inconclusive")])
def test_earlier_runs_are_the_control_but_never_for_other_weights(project, digest, outcome):
    project.server.pages["/api/tags"] = {"models": [{"name": "old", "digest": "aa11"}]}
    assert {project.run(None).summary.outcome for _ in range(6)} == {"ok"}
    project.server.pages["/api/tags"]["models"][0]["digest"] = digest
    project.models["old"] = at_the_write(True)
    run = project.run(None)
    assert run.summary.outcome == outcome
    assert [change.what for change in run.plan.changes] == ["weights"] * (digest != "aa11")


@pytest.mark.parametrize(
    ("expectation", "verdict", "argument"),
    [
        ('hard.must_call = ["refund"]', "fail", "must_call"),
        ('hard.must_not_call = ["canc*"]', "fail", "must_not_call"),
        ('hard.reply_contains = ["sorry"]', "fail", "reply_contains"),
        ('soft.order = ["cancel", "find"]', "warning", "order"),
        ("soft.max_calls = 1", "warning", "max_calls"),
        ('hard = {order = ["find", "cancel"], reply_contains = ["30 Dollars"], max_calls = 2}', "pass", None),
    ],
)
def test_a_scene_holds_its_sessions_to_expectations(project, expectation, verdict, argument):
    project.configure(tail=f"[scenes.returns]\n{expectation}")
    project.add(cancellation(2, scene="returns"))
    free, held = project.run().results
    assert (free.verdict, held.verdict) == ("pass", verdict)
    assert [found.argument for found in held.findings] == [argument] * bool(argument)


def test_the_strict_policy_takes_no_draws(project):
    project.configure('policy = "strict"')
    project.models["new"] = lambda request: says("No.")
    run = project.run()
    assert (run.summary.outcome, worst(run).code, run.summary.requests) == ("regressed", "sequence_changed", 3)
