"""Asking the models no more than a verdict needs."""

from itertools import cycle, takewhile

import pytest

from benchmarks.loopback import Raw, completion
from rehearing.judge.reading.questions import Topic
from rehearing.run.inline import run_inline
from rehearing.run.plan import Request
from rehearing.run.progress import Watcher
from tests.chat import call, cancellation, does, line, says, user
from tests.readers import answering, as_model

OLLAMA = {"/api/tags": {"models": [{"name": "old", "digest": "a"}, {"name": "new", "digest": "b"}]}}


def wrong_write(request):
    return len(request["messages"]) == 4 and call("cancel", order="Z9")


def giving_n(project):
    def answer(request):
        message = project.models.get(request["model"], lambda _: None)(request) or project.script.answer(request)
        choices = [completion(message)["choices"][0] | {"index": index} for index in range(request.get("n", 1))]
        return Raw(completion(message) | {"choices": choices})

    project.server.answer = answer


def asked(project, model):
    return [request for request in project.server.requests if request["model"] == model]


def test_several_draws_come_in_one_request_where_the_server_gives_them(project):
    project.add(cancellation(1))
    project.models["new"] = wrong_write
    singly = project.run()
    giving_n(project)
    together = project.run()
    assert together.summary.outcome == singly.summary.outcome == "regressed"
    assert together.summary.requests - 3 <= (singly.summary.requests - 3) / 2


def test_no_request_at_temperature_0_asks_for_several_draws(project):
    project.add(cancellation(1, temperature=0))
    project.models["new"] = wrong_write
    assert project.run().summary.outcome == "regressed"
    assert not any("n" in request for request in project.server.requests)


def test_a_server_that_refuses_several_draws_is_asked_for_one(project):
    project.add(cancellation(1))
    project.models["new"] = wrong_write
    refusal = Raw({"error": {"message": "'n' : number must be at most 1"}}, 400)
    project.server.refuse = lambda body: refusal if "n" in body else None
    assert project.run().summary.outcome == "regressed"
    assert sum("n" in request for request in project.server.requests) == 2  # once for each version


def test_the_sessions_that_failed_before_come_first_then_one_for_each_tool_and_then_those_that_write(project):
    project.add(line("long", user("Stock?"), *does("stock"), *does("price"), *does("poll"), says("Two.")))
    project.add(line("longer", user("More?"), *does("stock"), *does("price"), *does("poll"), says("No.")))
    project.add(cancellation(1), cancellation(2), cancellation(3))
    project.configure(new="concurrency = 1")
    project.models["new"] = lambda request: "A102" in str(request) and wrong_write(request)
    project.run()
    project.server.requests.clear()
    project.run()
    order = dict.fromkeys(request["messages"][1]["content"] for request in project.server.requests)
    assert list(order) == ["Cancel order A102.", "Cancel order A101.", "Stock?", "Cancel order A103.", "More?"]


def test_on_a_slow_server_the_first_failure_is_told_within_the_first_third(project):
    project.server.pages = OLLAMA
    project.add(*map(cancellation, range(20)))
    project.models["new"] = wrong_write
    told = []

    class Listener(Watcher):
        def confirmed(self, plan, result):
            told.append((len(project.server.requests), result.session_id))

    with project.store() as store:
        (run,) = run_inline(project.config, store, Request(targets=("new",), everything=True), watcher=Listener())
    assert told[0][0] <= run.summary.requests / 3
    assert {session for _, session in told} == {result.session_id for result in run.results if result.breaks}
    assert run.summary.counts["fail"] == 20


def test_failing_fast_stops_at_a_confirmed_failure_and_counts_what_it_left(project):
    project.add(*map(cancellation, range(40)))
    project.models["new"] = wrong_write
    run = project.run(fail_fast=True)
    assert (run.summary.outcome, run.summary.counts["fail"], run.summary.not_judged) == ("regressed", 1, 39)
    assert run.summary.requests < 40 * 3 / 2


def test_failing_fast_goes_on_past_what_the_baseline_does_too(project):
    project.add(*map(cancellation, range(20)))
    project.models["old"] = project.models["new"] = lambda request: "A100" in str(request) and wrong_write(request)
    run = project.run(fail_fast=True)
    assert (run.summary.sessions, run.summary.not_judged, run.summary.counts["fail"]) == (20, 0, 0)


@pytest.mark.parametrize(("begun", "regresses"), [("I would rather not, because", True), ("<think>So,", False)])
def test_a_draw_for_a_call_is_bounded_and_the_bound_is_never_held_against_the_model(project, begun, regresses):
    """The first pass talks instead of writing. A draw that only thinks too long for the bound is asked again."""
    project.add(cancellation(1))
    refusals = iter([says("No.")] * 2)

    def answer(request):
        if len(request["messages"]) < 4 or request["messages"][-1]["content"] == "ok":
            return None
        if "max_tokens" in request:
            choice = {"index": 0, "message": says(begun), "finish_reason": "length"}
            return Raw(completion(says(begun)) | {"choices": [choice]})
        return next(refusals, None)

    project.models["new"] = answer
    run = project.run()
    assert "max_tokens" not in project.server.requests[0]
    assert any("max_tokens" in request for request in asked(project, "new"))
    assert (run.summary.outcome == "regressed") == regresses
    assert not run.results[0].has("endless_reply")


def test_one_kind_of_failure_adds_up_across_tools(project):
    names = ["cancel", "refund", "book", "move", "close", "renew", "ship", "pay"]
    project.add(*(line(name, user(f"{name} A1."), *does(name, order="A1"), says("Done.")) for name in names))
    project.models["new"] = lambda r: len(r["messages"]) == 2 and call(r["messages"][1]["content"][:-4], order="Z9")
    run = project.run()
    assert (len(run.summary.failing), run.summary.requests) == (8, 8 * (2 + 4))


def test_steady_failures_of_different_kinds_add_up_and_one_that_the_baseline_shares_stays_out(project):
    wrong = {
        "A100": call("cancel", order="Z9"),
        "A101": call("refund", order="A101"),
        "A102": says("It is cancelled."),
        "A103": says("It has been cancelled."),
        "A104": call("refund", order="A104"),
    }

    def erring_at(*orders):
        return lambda r: len(r["messages"]) == 4 and next((wrong[o] for o in orders if o in str(r)), None)

    project.add(*map(cancellation, range(4)))
    project.models["new"] = erring_at(*wrong)
    run = project.run()
    assert [(r.verdict, r.findings[0].target_draws) for r in run.results] == [("fail", (3, 3))] * 4
    project.add(line("shared", user("Stock of A104?"), *does("stock"), says("Two.")))
    project.models["old"] = erring_at("A104")
    assert {r.session_id for r in project.run().results if r.verdict == "fail"} == {"s0", "s1", "s2", "s3"}


def test_a_failure_that_wavers_costs_no_switch_of_model_before_the_first_pass_is_done(project):
    project.server.pages = OLLAMA
    project.add(*map(cancellation, range(12)))
    first_three = iter([call("cancel", order="Z9")] * 3)
    project.models["new"] = lambda r: "A100" in str(r) and len(r["messages"]) == 4 and next(first_three, None)
    project.run()
    before_the_baseline = takewhile(lambda request: request["model"] == "new", project.server.requests)
    assert len({request["messages"][1]["content"] for request in before_the_baseline}) == 12


def test_a_failure_that_takes_a_third_cycle_is_not_drawn_to_the_limit(project):
    """The baseline errs twice at first, so that the target's lead takes long to tell."""
    project.add(cancellation(1))
    slips = iter([None, call("cancel", order="Z9")] + [None] * 5 + [call("cancel", order="Z9")] * 2)
    project.models["new"] = wrong_write
    project.models["old"] = lambda request: len(request["messages"]) == 4 and next(slips, None)
    (result,) = project.run().results
    assert result.verdict == "fail"
    assert result.findings[0].target_draws.draws < 30


def test_a_run_that_has_regressed_spends_two_draws_of_each_version_on_a_warning(project):
    project.server.pages = OLLAMA
    project.add(*map(cancellation, range(12)))

    def model(request):
        return wrong_write(request) if "A100" in str(request) else len(request["messages"]) == 6 and says("Cancelled.")

    project.models["new"] = model
    found = {result.session_id: result.findings[0] for result in project.run().results}
    assert (found["s2"].level, found["s2"].target_draws, found["s2"].baseline_draws) == ("warning", (2, 2), (0, 2))
    assert found["s0"].level == "fail"


@pytest.mark.parametrize(("needed", "stops"), [("yes", True), ("no", False)])
def test_a_failure_that_the_reader_might_excuse_is_read_before_it_is_told(project, needed, stops):
    project.configure(reader="enabled = true")
    project.add(*(line(f"s{n}", user(f"Stock of {n}?"), *does("stock", "two"), says("Some.")) for n in range(9)))
    project.models["old"] = as_model(
        lambda question: needed if question.topic == Topic.NEEDED else answering()(question)
    )
    project.models["new"] = lambda request: says("Some.")
    summary = project.run(fail_fast=True).summary
    assert (summary.counts["fail"], summary.not_judged) == ((1, 8) if stops else (0, 0))


@pytest.mark.parametrize(("pattern", "verdict"), [([1] * 8 + [0], "pass"), ([1], "fail")])
def test_against_a_habit_of_the_baseline_only_a_target_that_never_misses_is_drawn_on(project, pattern, verdict):
    def silent_where(pattern):
        slips = cycle(pattern)
        return lambda request: len(request["messages"]) == 6 and next(slips) and says("")

    project.add(cancellation(1))
    project.models = {"old": silent_where([1, 0]), "new": silent_where(pattern)}
    (result,) = project.run().results
    assert result.verdict == verdict
    assert verdict == "fail" or result.findings[0].baseline_draws.draws <= 12
