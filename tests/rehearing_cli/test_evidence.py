"""`import`, `export`, `check`, `init` and `doctor`, through the real command."""

import json
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from evidence_schema.sessions.saving import save_sessions
from evidence_schema.store import Store
from rehearing.conversation.assembly import assemble
from rehearing.protocols.registry import PROTOCOLS
from tests.chat import call, cancellation, line, says, user


def jsonl(*lines):
    return "".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in lines)


def test_import_keeps_good_lines_names_bad_ones_and_adds_nothing_twice(project, database_url):
    project.configure(f'database = "{database_url}"')
    anonymous = {"messages": [user("Hi"), says("Hello")], "mine": {"b": 1}}
    good = [cancellation(1), anonymous, anonymous]
    bad = ['{"messages": [', {"messages": [{"role": "robot"}]}, line("s1", user("Other"))]
    project.write("my logs.jsonl", jsonl(*good, "", *bad))
    first, second = (project.cli("import", "my logs.jsonl", "--model", "m") for _ in "12")
    assert (first.returncode, second.returncode) == (2, 2)
    assert "3 sessions, with 2 calls and 5 decisions" in first.stdout
    assert "0 sessions" in second.stdout
    for number, cause in ((5, "not valid JSON"), (6, "'robot'"), (7, "another conversation")):
        assert any(f"my logs.jsonl:{number}" in text and cause in text for text in first.stderr.splitlines())
    exported = [json.loads(text) for text in project.cli("export").stdout.splitlines()]
    assert [each["messages"] for each in exported] == [each["messages"] for each in good]
    assert (exported[1]["model"], exported[1]["mine"]) == ("m", {"b": 1})


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it stands for a full disk")
def test_an_export_to_a_full_disk_names_the_file_and_the_cause(project):
    project.add(cancellation(1))
    done = project.cli("export", "-o", "/dev/full")
    assert (done.returncode, done.stderr) == (2, "/dev/full cannot be written: No space left on device.\n")


def test_check_lists_offenders_and_says_so_in_its_status(project):
    project.add(cancellation(1), line("broken", user("Hi"), call("f"), says("Done")))
    checked = project.cli("check")
    assert checked.returncode == 2
    assert checked.stdout.splitlines()[0].startswith("broken: 1 call(s) have no result")


def test_init_fills_in_the_evidence_and_doctor_tests_the_endpoint(project):
    project.add(cancellation(1))
    assert project.cli("init").returncode == 2
    (project.folder / "rehearing.toml").unlink()
    assert project.cli("init", "--base-url", project.server.url).returncode == 0
    config = project.config
    assert (config.version("current").model, config.tools.reads, config.tools.writes) == ("old", (), ())

    def doctor(listed, reply):
        project.server.pages["/v1/models"] = {"data": [{"id": listed}]}
        project.models["old"] = lambda request: reply
        done = project.cli("doctor")
        return done.returncode, done.stdout

    assert doctor("old", call("get_weather", city="Paris"))[0] == 0
    status, told = doctor("old", says("<tool_call>{}</tool_call>"))
    assert (status, "tool parser" in told) == (2, True)
    status, told = doctor("other", None)
    assert (status, "no model old" in told) == (2, True)


def test_help_and_the_package_load_nothing_heavy():
    code = "import sys, rehearing, rehearing_cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sqlalchemy", "pydantic", "prefect", "openai", "great_expectations", "rich"}.intersection(loaded)


def test_init_writes_the_api_that_the_evidence_was_recorded_with(project):
    (project.folder / "rehearing.toml").unlink()
    exchange = PROTOCOLS["ollama"].exchange({"model": "old", "messages": [user("Hi")]}, {"message": says("Hello")})
    with closing(Store(f"sqlite:///{project.folder}/.rehearing/evidence.db")) as store:
        save_sessions(store, [assemble([exchange], id="s", time=datetime.now(UTC))])
    assert project.cli("init", "--base-url", project.server.url).returncode == 0
    version = project.config.version("current")
    assert (version.api, version.base_url) == ("ollama", project.server.url.removesuffix("/v1"))
