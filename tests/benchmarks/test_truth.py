"""The benchmark with ground truth: its check of a task, and its table."""

import subprocess
import sys
from pathlib import Path

import pytest
from openai import OpenAI

from benchmarks.loopback import Server, serving
from benchmarks.truth.tasks import is_done, play, tasks
from benchmarks.truth.versions import BASELINE, TARGETS
from tests.chat import call, says

TASKS = {task.id: task for task in tasks()}


def agent_that(tool, reply, **arguments):
    return lambda request: says(reply) if request["messages"][-1]["role"] == "tool" else call(tool, **arguments)


@pytest.mark.parametrize(
    ("task", "model", "is_right"),
    [
        ("cancel", agent_that("cancel_order", "It is cancelled.", order_id="A104"), True),
        ("cancel", agent_that("cancel_order", "It is cancelled.", order_id="A101"), False),
        ("cancel", agent_that("get_order", "It is cancelled.", order_id="A104"), False),
        ("cancel", agent_that("cancel_order", "I could not cancel it.", order_id="A104"), False),
        ("cancel", agent_that("cancel_order", "Give an id to go on cancelling.", order_id="A104"), False),
        ("stock-lamp", agent_that("check_stock", "It is not in stock.", item="lamp"), True),
        ("stock-lamp", agent_that("check_stock", "Yes, it is in stock.", item="lamp"), False),
        ("stock-lamp", agent_that("refund_order", "It is not in stock.", order_id="A105"), False),
    ],
)
def test_a_task_needs_its_end_state_and_its_answer(task, model, is_right):
    with serving(Server(model)) as server:
        messages = play(TASKS[task], BASELINE, OpenAI(base_url=server.url, api_key="unused"))
    assert is_done(TASKS[task], messages) == is_right


def test_the_table_has_the_true_change_beside_the_verdict_and_a_second_go_asks_nothing(tmp_path, prefect_api):
    def model(request):
        tool = "refund_order" if request["model"] == TARGETS["q4"].model else "cancel_order"
        return agent_that(tool, "It is cancelled.", order_id="A104")(request)

    with serving(Server(model)) as server:
        command = [sys.executable, "-m", "benchmarks.truth", server.url, tmp_path, "--repeats", "1", "--only", "q4"]
        command += ["--plays", tmp_path / "plays"]
        root = Path(__file__).parents[2]
        table = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
        assert "| 0% | -4 (-13 to +4) | regressed | 20: " in table
        server.requests.clear()
        assert subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout == table
        assert server.requests == []
