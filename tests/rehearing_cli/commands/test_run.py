"""`run` and `demo`, through the real command and a real Prefect server."""

import json
import socket
from xml.etree import ElementTree

import pytest
from prefect.client.orchestration import get_client
from prefect.client.schemas.sorting import FlowRunSort

from tests.chat import call, cancellation, line, says, user

pytestmark = pytest.mark.usefixtures("prefect_api")


def test_a_regression_reaches_the_terminal_the_store_prefect_and_the_chat(project, chat, postgres_url):
    project.configure(f'database = "{postgres_url}"', tail=f'[notify]\nteam = "{chat.apprise}"')
    project.add(*map(cancellation, range(12)), line("unfit", user("Hi"), call("f"), says("Done")))
    wrong = call("cancel", order="Z9")
    project.models["new"] = lambda r: len(r["messages"]) == 4 and "A103" in r["messages"][1]["content"] and wrong
    done = project.cli("run", "--target", "new", "--target", "old", "--all", "--json", "--junit", "out.xml")
    assert done.returncode == 1, done.stderr
    new, old = map(json.loads, done.stdout.splitlines())
    assert (new["target"], new["outcome"], new["left_out"], old["outcome"]) == ("new", "regressed", 1, "ok")
    assert new["requests"] + old["requests"] == len(project.server.requests)
    assert [(r["session_id"], r["findings"][0]["code"]) for r in new["results"] if r["verdict"] != "pass"] == [
        ("s3", "wrong_arguments")
    ]
    assert 'cancel gets order "Z9" instead of "A103"' in done.stderr
    assert project.sql("SELECT scene_id, fail_type FROM result_regression WHERE judge_result = 'fail'") == [
        ("s3", "wrong_arguments")
    ]
    suites = ElementTree.parse(project.folder / "out.xml").getroot()
    assert (suites.get("tests"), suites.get("failures")) == ("24", "1")
    assert "cancel gets another order" in chat.requests[0]["message"]
    assert "Z9" not in str(chat.requests)
    assert "Regressed" in next(project.folder.glob(".rehearing/runs/*/summary.md")).read_text(encoding="utf-8")
    with get_client(sync_client=True) as client:
        (flow_run,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
        assert flow_run.state_name == "Regressed"
        assert any("Regressed" in str(a.data) for a in client.read_artifacts() if a.flow_run_id == flow_run.id)


def test_a_server_that_is_down_is_inconclusive(project):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.configure(old=f'base_url = "http://127.0.0.1:{closed.getsockname()[1]}/v1"')
        project.add(*map(cancellation, range(30)))
        done = project.cli("run")
    assert done.returncode == 3, done.stderr
    assert "20 of 20 sessions could not be judged" in done.stdout


def test_wrong_use_is_status_2_and_no_traceback(project):
    done = project.cli("run", "--target", "neww")
    assert (done.returncode, done.stderr.strip().endswith("Did you mean `new`?")) == (2, True)


def test_the_demo_finds_its_regression_beside_a_users_own_tasks_and_flows(project):
    project.write("tasks.py", "raise SystemExit('mine')")
    (project.folder / "flows").mkdir()
    project.write("flows/__init__.py", "raise SystemExit('mine')")
    done = project.cli("demo")
    assert done.returncode == 0, done.stderr
    assert "Regressed" in done.stdout
    assert "cancel_order is called where it was not" in done.stdout
    assert " 0 error" in done.stdout
    assert "Blame: the prompt's new sentence “If a customer does not want an order" in done.stdout
    assert 'conflicts with the reference\'s: "Yes, it is in stock." instead of' in done.stdout
    assert "Blame: the prompt's new sentence “Report a count of 0" in done.stdout
    assert "warning the reader doubts that a text still says the same" in done.stdout
    assert done.stdout.count("Blame:") == 3 and "not read" not in done.stdout
