"""A run's Prefect server, seen from a process of its own as the command would be."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from subprocess import PIPE

import httpx2
import pytest
from prefect import get_client

RUN = """
import os, sys, time
from rehearing.errors import UserError
from rehearing_cli.prefect_host.embedded import prefect_api

with prefect_api() as ready:
    from prefect import flow, get_run_logger, task
    from prefect.artifacts import create_markdown_artifact

    @task
    def step(number):
        get_run_logger().info("step %d", number)

    @flow
    def steps():
        step.map(range(20)).result()
        create_markdown_artifact("all done", key="summary")
        if "wait" in sys.argv:
            print(os.environ["PREFECT_API_URL"], flush=True)
            for _ in range(1800):  # one long wait would miss a signal that comes just before it begins
                time.sleep(0.1)

    try:
        ready()
    except UserError as error:
        sys.exit(str(error))
    steps()
"""


def start(folder, home, *arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API_")}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", RUN, *arguments],
        cwd=folder,
        env={**inherited, "PREFECT_HOME": str(home), **variables},
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process):
    output, errors = process.communicate(timeout=180)
    return process.returncode, output, errors


def stored(home, query):
    with closing(sqlite3.connect(home / "prefect.db")) as connection:
        return connection.execute(query).fetchall()


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def used_home(tmp_path, prefect_api):
    """A home with a migrated database and no runs, which spares a test the slow first start."""
    with (
        closing(sqlite3.connect(Path(os.environ["PREFECT_HOME"], "prefect.db"))) as source,
        closing(sqlite3.connect(tmp_path / "prefect.db")) as copy,
    ):
        source.backup(copy)
        copy.executescript("DELETE FROM flow_run; DELETE FROM task_run")
    return tmp_path


def test_two_first_runs_at_once_record_everything_in_silence_whatever_surrounds_them(tmp_path, dead_url):
    for name in ("tasks", "flows", "uvicorn"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user\\'s module was imported')")
    home = tmp_path / "home"
    runs = [start(tmp_path, home), start(tmp_path, home, http_proxy=dead_url, no_proxy="")]

    assert [finish(run) for run in runs] == [(0, "", "")] * 2
    assert stored(home, "SELECT state_type FROM flow_run") == [("COMPLETED",)] * 2
    assert stored(home, "SELECT state_type FROM task_run") == [("COMPLETED",)] * 40
    assert stored(home, "SELECT count(*) FROM log WHERE message LIKE 'step %'") == [(40,)]
    assert stored(home, "SELECT key FROM artifact") == [("summary",)] * 2


def test_ctrl_c_leaves_the_server_time_to_record_the_end(used_home):
    run = start(used_home, used_home, "wait")
    assert run.stdout.readline()
    os.killpg(run.pid, signal.SIGINT)
    run.wait(timeout=60)

    assert stored(used_home, "SELECT state_type FROM flow_run") == [("CRASHED",)]
    assert stored(used_home, "SELECT state_type FROM task_run") == [("COMPLETED",)] * 20
    finish(run)


def test_the_server_dies_with_a_killed_parent(used_home):
    with start(used_home, used_home, "wait") as run:
        port = httpx2.URL(run.stdout.readline().strip()).port
        run.kill()
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.1)
    pytest.fail("The server still listens")


def test_a_failed_start_shows_the_cause_and_the_cure(tmp_path):
    (tmp_path / "prefect.db").write_text("These are my notes. " * 100)
    status, _, errors = finish(start(tmp_path, tmp_path))

    assert status == 1
    assert "file is not a database" in errors
    assert "set PREFECT_HOME" in errors


def test_a_configured_server_that_is_down_is_named_and_not_replaced(tmp_path, dead_url):
    (tmp_path / "prefect.toml").write_text(f'api.url = "{dead_url.replace("//", "//me:secret@")}/api"')
    status, _, errors = finish(start(tmp_path, tmp_path))

    assert status == 1
    assert errors.startswith(f"The Prefect server at {dead_url}/api/ cannot be used")
    assert not (tmp_path / "prefect.db").exists()


def test_a_configured_server_gets_the_run(tmp_path, prefect_api):
    password = os.environ["PREFECT_API_AUTH_STRING"]
    run = start(tmp_path, tmp_path, PREFECT_API_URL=prefect_api, PREFECT_API_AUTH_STRING=password)

    assert finish(run) == (0, "", "")
    assert not (tmp_path / "prefect.db").exists()
    with get_client(sync_client=True) as client:
        assert client.read_flow_by_name("steps")


def test_the_embedded_server_refuses_a_client_without_its_password(prefect_api):
    assert httpx2.post(f"{prefect_api}/flows/count", trust_env=False).status_code == 401
