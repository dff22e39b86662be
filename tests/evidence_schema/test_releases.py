"""What a release has stored opens, whole, in every later one. The files under releases/ are never changed."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from benchmarks.simulation import Script
from checks.gate import check
from evidence_schema.browsing.search import Filter, find_sessions
from evidence_schema.runs.logs import find_runs
from evidence_schema.sessions.candidates import recorded_ids
from evidence_schema.sessions.loading import load_sessions
from evidence_schema.upkeep.store_file import sessions_in_store
from rehearing.ingest.importers.session_lines import to_line
from rehearing.judge.confirmation.session import Pooled
from rehearing.run import stored
from rehearing.run.inline import run_inline
from rehearing.run.ledger import draws_in
from rehearing.run.plan import Request
from rehearing.run.review.queue import queue
from rehearing.run.summary import finished
from rehearing.run.tiers import placings
from tests.chat import call, cancellation

FOLDER = Path(__file__).parent / "releases"
RELEASES = sorted(FOLDER.glob("*/"))
SHORT_LIVED = {"received_trace", "received_span"}  # opening a store forgets the joined spans of earlier days


def unpack(packed, project):
    path = project.folder / "released.db"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    return path


def lines_of(release):
    return [json.loads(text) for text in (release / "sessions.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_store_opens_whole(project, release):
    with closing(sqlite3.connect(unpack(release / "evidence.db.gz", project))) as raw:
        listed = [name for (name,) in raw.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = set(listed) - SHORT_LIVED
        sizes = {name: raw.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}
    assert len(sizes) == {"0.1.0": 10, "0.2.0": 18}[release.name]
    assert min(sizes.values()) > 0
    lines = lines_of(release)
    project.configure('database = "sqlite:///released.db"')
    with project.store() as store:
        with store.reading() as connection:
            assert {name: connection.scalar(sa.text(f"SELECT count(*) FROM {name}")) for name in sizes} == sizes
            ids = list(connection.scalars(sa.text("SELECT session_id FROM request_session")))
        sessions = {session.id: session for session in load_sessions(store, ids)}
        assert len(sessions) == sizes["request_session"]
        assert [to_line(sessions[line["id"]]) for line in lines] == lines
        assert check(store).offenders == {}
        assert {each.id for each in find_sessions(store, Filter(), 100).sessions} == {line["id"] for line in lines}
        assert "s1" in [each.id for each in find_sessions(store, Filter(text="a101", tool="cancel"), 100).sessions]
        runs = [finished(store, run) for run in find_runs(store)]
        assert [run.summary.outcome for run in runs] == ["regressed", "regressed"]
        assert [result.verdict for result in runs[1].results] == ["pass", "fail", "warning"]
        trial = draws_in(store, runs[0].plan, ["s1"])["s1"]
        assert trial.result(Pooled(failures=1)).findings[0].code == "wrong_arguments"
        replay = sessions[trial.first.replay_id]
        assert replay.context(replay.decisions[1])[1] == sessions["s1"].messages[1]
        assert placings(store, project.config)["scene", "returns"].tier == "P1"
        assert [item.cause.code for item in queue(store)] == ["wrong_arguments"]
    assert project.cli("report").returncode == 0


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_store_s_file_is_imported_and_not_changed(tmp_path, release):
    stored = gzip.decompress((release / "evidence.db.gz").read_bytes())
    (tmp_path / "released.db").write_bytes(stored)
    lines = lines_of(release)
    found = {session.id: to_line(session) for session in sessions_in_store(tmp_path / "released.db")}
    assert [found[line["id"]] for line in lines] == lines
    assert (tmp_path / "released.db").read_bytes() == stored


def test_the_readings_blames_and_costs_of_release_0_2_are_read(project):
    unpack(FOLDER / "0.2.0" / "evidence.db.gz", project)
    project.configure('database = "sqlite:///released.db"')
    with project.store() as store:
        run = finished(store, find_runs(store)[-1])
    (blame,) = run.summary.blames
    assert [edit.part for culprit in blame.culprits for edit in culprit.edits] == ["model"]
    assert [judgment.answer for found in run.results[2].findings for judgment in found.judgments][:1] == ["no"]
    assert run.summary.run_costs.target.money > 0


def test_the_spool_of_release_0_2_loads_whole(project):
    shutil.copytree(FOLDER / "0.2.0" / "spool", project.folder / ".rehearing" / "spool")
    with project.store() as store:
        found = {each.id: each for each in load_sessions(store, [key for key, _ in recorded_ids(store)])}
    closed, killed, joined = found.pop("closed"), found.pop("killed"), *found.values()
    assert [message.text for message in closed.messages[1:]] == ["Cancel A1.", "", '{"cancelled": "A1"}', "Done."]
    assert (closed.scene, closed.success, closed.metadata["shop"], closed.calls[0].writes) == ("refund", True, 7, True)
    assert (killed.status, killed.calls[0].call.name) == ("incomplete", "cancel")
    assert [message.text for message in joined.messages[1:]] == ["Hello.", "Done.", "Bye.", "Done."]


@pytest.fixture
def cut_short(project, monkeypatch):
    """A store of 0.1.0 with a reference, an accepted wrong write in s1, and a run that has replayed s1 and s2."""
    unpack(FOLDER / "0.1.0-cut-short.db.gz", project)
    monkeypatch.setenv("MODEL_URL", project.server.url)
    version = 'base_url = "${MODEL_URL}"\nparams = { temperature = 0.2, seed = 1 }'
    project.configure('database = "sqlite:///released.db"', old=version, new=version)
    project.script = Script(map(cancellation, range(1, 5)))
    wrong = {"Cancel order A101.": call("cancel", order="Z1"), "Cancel order A102.": call("cancel", order="Z2")}
    project.models["new"] = lambda r: len(r["messages"]) == 4 and wrong.get(r["messages"][1]["content"])
    return project


def test_a_run_that_a_release_left_unfinished_is_finished_without_asking_again(cut_short):
    with cut_short.store() as store:
        (run,) = run_inline(cut_short.config, store, Request(), run_id="cut5hort0001")
    assert [result.verdict for result in run.results] == ["pass", "fail", "pass", "pass"]
    assert run.summary.outcome == "regressed"
    opened = {r["messages"][1]["content"] for r in cut_short.server.requests if len(r["messages"]) == 2}
    assert opened == {"Cancel order A103.", "Cancel order A104."}


def test_a_releases_references_and_reviews_still_hold(cut_short):
    assert cut_short.run(None).summary.references_made == 0
    assert [result.verdict for result in cut_short.run().results] == ["pass", "fail", "pass", "pass"]


def test_a_finding_of_a_release_keeps_its_message(cut_short):
    details = [json.loads(detail) for (detail,) in cut_short.sql("SELECT diff_detail FROM regression_result")]
    messages = [found["message"] for detail in details for found in detail["findings"]]
    assert any("baseline 0 of" in message for message in messages)
    assert [found.message for detail in details for found in stored.RESULT.read(detail).findings] == messages
