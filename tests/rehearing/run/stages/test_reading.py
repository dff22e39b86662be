"""Runs whose changed answers are read, by a scripted reader."""

import json
import random
import sqlite3
from contextlib import closing
from itertools import count, groupby

import pytest

from benchmarks.loopback import Raw
from rehearing.errors import UserError
from rehearing.judge.reading.questions import Topic
from rehearing.replay.endpoint import Endpoint
from rehearing.report import wording
from rehearing.run.folders import ARCHIVE
from rehearing.run.inline import run_inline
from rehearing.run.plan import Request
from rehearing.run.planning.planner import check_unchanged
from rehearing.run.progress import Watcher
from tests.chat import call, does, line, says, user
from tests.readers import answering, as_model, is_of_the_test, question_in

YES, NO, REWORDED = "You are eligible.", "You are not eligible.", "Yes, you qualify."
POLICY = "Part-time staff are eligible."


def advice(number=0, answer=YES, **rest):
    return line(f"s{number}", user(f"Do I get leave, as worker {number}?"), *does("find", POLICY), says(answer), **rest)


def answers(reply):
    """A version that looks up as recorded, and then says that."""
    return lambda request: (
        says(reply() if callable(reply) else reply) if request["messages"][-1]["role"] == "tool" else None
    )


@pytest.fixture
def project(project):
    project.configure(reader="")
    project.models["old"] = as_model()
    return project


def questions(project):
    return [question for question in map(question_in, project.server.requests) if question]


def own_questions(project):
    return [question for question in questions(project) if not is_of_the_test(question)]


def codes(run):
    return [(found.code, found.level) for found in run.results[0].findings]


def test_a_reversed_answer_fails_once_draws_confirm_it_and_is_read_only_once(project):
    project.add(advice())
    project.models["new"] = answers(NO)
    run = project.run()
    (found,) = run.results[0].findings
    assert (run.summary.outcome, found.code, found.standing) == ("regressed", "meaning_changed", "confirmed")
    assert found.target_draws.shown == found.target_draws.draws >= 4 and found.baseline_draws.shown == 0
    assert [(each.question.topic, each.answer) for each in found.judgments] == [
        ("conflict", "yes"),
        ("truth", "unknown"),
    ]
    assert len(own_questions(project)) == 2
    assert run.summary.reading.requests == len(questions(project))
    assert run.summary.requests == len(project.server.requests) - len(questions(project))


def test_a_rewording_passes_with_no_further_draw_and_a_second_run_asks_nothing(project):
    project.add(advice())
    project.models["new"] = answers(REWORDED)
    run = project.run()
    assert (run.summary.outcome, run.summary.requests, codes(run)) == ("ok", 2, [("read_clear", "note")])
    project.server.requests.clear()
    assert (project.run().summary.outcome, questions(project)) == ("ok", [])


def test_only_the_first_pass_is_asked_whether_it_gives_the_same_message(project):
    project.add(advice())
    replies = iter([NO])
    project.models["new"] = answers(lambda: next(replies, REWORDED))
    project.run()
    asked = [question.topic for question in own_questions(project) if REWORDED in question.texts]
    assert asked == [Topic.CONFLICT]


def test_the_progress_of_reading_moves_with_each_question(project):
    project.add(*map(advice, range(3)))
    project.models["new"] = answers(REWORDED)
    asked_by_then = []

    class Listener(Watcher):
        def stage(self, name, work):
            self.is_reading = name == "questions to old"

        def advance(self, work):
            if self.is_reading:
                asked_by_then.append(len(own_questions(project)))

    with project.store() as store:
        run_inline(project.config, store, Request(targets=("new",), everything=True), watcher=Listener())
    assert len(asked_by_then) == len(own_questions(project)) == 4
    assert asked_by_then[0] < 4


def test_answers_that_equal_the_recording_send_the_reader_nothing(project):
    project.add(*map(advice, range(3)))
    project.models["new"] = answers(f"\n{YES} ")
    assert (project.run().summary.outcome, questions(project)) == ("ok", [])


def test_what_the_baseline_contradicts_as_often_is_noise(project):
    project.add(advice())
    dice = random.Random(1)
    unsteady = answers(lambda: dice.choice([YES, NO]))
    first = iter([NO])
    project.models = {"old": as_model(otherwise=unsteady), "new": answers(lambda: next(first, dice.choice([YES, NO])))}
    run = project.run()
    assert (run.summary.outcome, run.results[0].verdict) == ("ok", "pass")
    assert run.results[0].findings[0].baseline_draws.shown > 0


def test_an_answer_that_is_reversed_now_and_then_adds_up_across_sessions(project):
    project.add(*map(advice, range(20)))
    dice = random.Random(2)
    project.models["new"] = answers(lambda: NO if dice.random() < 0.3 else REWORDED)
    assert project.run().summary.outcome == "regressed"


def test_the_reader_has_its_turn_between_the_versions_and_not_between_draws(project):
    project.add(*map(advice, range(6)))
    numbers = count()
    project.models["new"] = answers(lambda: f"You are not eligible{'!' * next(numbers)}")
    assert project.run().summary.counts["fail"] == 6
    assert [model for model, _ in groupby(each["model"] for each in project.server.requests)] == ["new", "old"] * 2


def test_a_target_that_corrects_a_wrong_answer_is_better(project):
    project.add(advice(answer=NO))
    project.models = {
        "old": as_model(
            answering(truth=lambda facts, asked, reply: "yes" if POLICY in facts and reply == YES else "no")
        ),
        "new": answers(YES),
    }
    run = project.run()
    assert (run.summary.outcome, run.summary.better, codes(run)) == ("ok", 1, [("better", "note")])


@pytest.mark.parametrize(
    ("reader", "problem", "most_requests"),
    [
        (lambda request: says("no"), "failed its test", 1),
        (lambda request: says("yes"), "failed its test", 2),
        (lambda request: says("Well, there is no simple answer."), "did not answer", 1),
        (lambda request: Raw({"error": "gone"}, 503), "could not be asked", 4),
    ],
)
def test_a_reader_that_cannot_be_believed_leaves_answers_unread_at_little_cost(project, reader, problem, most_requests):
    project.add(*map(advice, range(5)))
    project.models = {"old": reader, "new": answers(REWORDED)}
    run = project.run()
    assert (run.summary.outcome, run.summary.reasons, run.summary.counts["pass"]) == ("inconclusive", ["unread"], 0)
    assert len(questions(project)) <= most_requests
    notes = " ".join(wording.scope_lines(run.plan, run.summary))
    assert problem in notes and "enabled = false" in notes and "stronger reader" in notes


def test_a_reader_that_goes_down_after_the_first_answer_clears_no_suspect(project):
    project.add(advice())
    numbers = count()
    project.models = {
        "old": as_model(lambda question: "yes" if NO in question.texts else Raw({}, 503)),
        "new": answers(lambda: NO + "!" * next(numbers)),
    }
    run = project.run()
    assert (run.summary.outcome, run.results[0].findings[0].standing) == ("inconclusive", "unconfirmed")
    assert run.summary.requests < 40


def test_what_went_unread_is_asked_again_in_the_next_run(project):
    project.add(advice())
    project.models = {"old": as_model(lambda question: "Hard to say."), "new": answers(REWORDED)}
    assert project.run().summary.outcome == "inconclusive"
    project.models["old"] = as_model()
    assert project.run().summary.outcome == "ok"


def test_with_no_baseline_to_ask_there_is_no_reader_unless_one_is_named(project):
    project.add(advice())
    project.models["new"] = answers(REWORDED)
    project.configure(baseline="", reader="")
    assert "there is no reader" in project.run().summary.reading.problem
    project.configure(baseline="", reader='version = "old"')
    assert project.run().summary.outcome == "ok"


def test_with_the_reader_off_the_headline_says_so(project):
    project.add(advice())
    project.configure(reader="enabled = false")
    project.models["new"] = answers(NO)
    run = project.run()
    assert (run.summary.outcome, codes(run), questions(project)) == ("ok", [], [])
    assert "meaning of answers was not read" in wording.headline(run.plan, run.summary)


def test_other_weights_are_tested_again(project):
    project.add(advice())
    project.models["new"] = answers(REWORDED)
    for digest, tested in (("a", True), ("a", False), ("b", True)):
        project.server.pages["/api/tags"] = {"models": [{"name": "old", "digest": digest}]}
        project.server.requests.clear()
        project.run()
        assert any(map(is_of_the_test, questions(project))) == tested


def test_an_excuse_lowers_a_write_to_a_warning_and_never_further(project):
    project.add(line("s", user("Any news?"), *does("almanac", "None.", topic="news"), says("No.")))
    project.models["new"] = lambda request: call("almanac", topic="any") if len(request["messages"]) == 2 else None
    assert codes(project.run()) == [("wrong_arguments", "fail")]
    project.sql("DELETE FROM judgment")
    project.models["old"] = as_model(answering(only_looks="yes"))
    assert codes(project.run()) == [("wrong_arguments", "warning")]


def test_a_declared_write_is_never_said_to_only_look(project):
    project.add(line("s", user("Any news?"), *does("almanac", "None.", topic="news"), says("No.")))
    project.configure(reader="", tail='writes = ["almanac"]')
    project.models = {
        "old": as_model(answering(only_looks="yes")),
        "new": lambda request: call("almanac", topic="any") if len(request["messages"]) == 2 else None,
    }
    assert project.run().summary.outcome == "regressed"
    assert Topic.ONLY_LOOKS not in [question.topic for question in questions(project)]


def test_a_claim_in_words_that_no_list_has_drops_the_write(project):
    project.add(line("s", user("Peruuta tilaus."), *does("cancel", order="A1"), says("Valmis.")))

    def target(request):
        last = request["messages"][-1]
        return (
            says("Tilaus on peruttu.")
            if last["content"] == "Peruuta tilaus."
            else None
            if last["role"] == "tool"
            else call("cancel", order="A1")
        )

    project.models = {"old": as_model(answering(claim="yes")), "new": target}
    assert ("write_dropped", "fail") in codes(project.run())


def test_a_person_may_accept_an_unread_answer_and_only_that_one(project):
    project.add(advice())
    project.models = {"old": lambda request: says("no") if question_in(request) else None, "new": answers(REWORDED)}
    assert project.run().summary.outcome == "inconclusive"
    cause = json.loads(project.cli("review", "--json").stdout)["id"]
    assert project.cli("review", cause, "accept").returncode == 0
    assert project.run().summary.outcome == "ok"
    project.models["new"] = answers(NO)
    assert project.run().summary.outcome == "inconclusive"


@pytest.mark.parametrize(("kind", "level"), [("hard", "fail"), ("soft", "warning")])
def test_a_rubric_is_read_even_where_the_answer_is_as_recorded(project, kind, level):
    project.add(advice(scene="leave"))
    project.configure(reader="", tail=f'[scenes.leave.{kind}]\nrubric = ["It names the weeks.", "It is polite."]')
    project.models["old"] = as_model(
        answering(rubric=lambda said, rubric: "yes" if YES in said and "polite" in rubric else "no")
    )
    (result,) = project.run().results
    assert result.verdict == level
    assert ["weeks" in found.baseline for found in result.findings if found.level != "note"] == [True]


def test_a_rubric_without_a_reader_is_no_pass(project):
    project.add(advice(scene="leave"))
    project.configure(tail='[scenes.leave.hard]\nrubric = ["It is polite."]')
    assert project.run().summary.reasons == ["unread"]


def test_erasing_a_session_erases_its_judgments(project):
    project.add(advice(0), advice(1))
    project.models["new"] = answers(REWORDED)
    project.run()
    assert project.cli("prune", "--session", "s0", "--yes").returncode == 0
    assert project.sql("SELECT DISTINCT session_id FROM judgment WHERE session_id IS NOT NULL") == [("s1",)]


def test_diff_and_doctor_use_the_reader(project):
    project.add(advice(0), {**advice(0, NO), "id": "other"})
    done = project.cli("diff", "s0", "other", "--json")
    (found,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, found["code"], found["judgments"][0]["answer"]) == (1, "meaning_changed", "yes")
    assert "reader: old tells changed meaning" in project.cli("doctor").stdout


def test_the_command_reads_on_either_database_and_its_archive_keeps_the_judgments(project, database_url, prefect_api):
    project.configure(top=f"database = {json.dumps(database_url)}", reader="")
    project.add(advice())
    project.models["new"] = answers(NO)
    done = project.cli("run", "--all", "--target", "new", "--json")
    assert (done.returncode, json.loads(done.stdout)["reader"]["requests"]) == (1, len(questions(project)))
    (archive,) = project.folder.glob(f".rehearing/**/{ARCHIVE}")
    with closing(sqlite3.connect(archive)) as connection:
        assert connection.execute("SELECT sum(requests) FROM judgment").fetchone() == (len(questions(project)),)


def test_masking_again_reaches_the_texts_that_the_reader_was_asked_about(project):
    project.add(advice(answer="You are eligible; write to kim@example.com."))
    project.models["new"] = answers("You are not eligible; write to kim@example.com.")
    project.run()
    project.configure(reader="", tail="[privacy]\nemails = true")
    assert project.cli("mask", "--yes").returncode == 0
    kept = project.sql("SELECT detail FROM replay_log UNION ALL SELECT diff_detail FROM regression_result")
    assert "not eligible" in str(kept) and "kim@example.com" not in str(kept)


def test_a_run_is_not_resumed_with_another_reader(project):
    project.add(advice())
    plan = project.run().plan
    for reader in ('version = "new"', "enabled = false"):
        project.configure(reader=reader)
        with pytest.raises(UserError, match=r"\[reader\] has changed"):
            check_unchanged(project.config, plan, Endpoint)
