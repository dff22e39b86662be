"""What model servers send and refuse."""

import re
import threading
import time

import pytest

from benchmarks.loopback import Raw, completion
from tests.chat import call, calls, cancellation, does, line, result, says, tool, user


def with_ids(message, *ids):
    return message | {"tool_calls": [c | {"id": i} for c, i in zip(message["tool_calls"], ids, strict=True)]}


def test_a_request_is_the_recorded_history_and_adds_no_setting(project, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: secret")
    picture = user([{"type": "text", "text": "This?"}, {"type": "image_url", "image_url": {"url": "data:,x"}}])
    thought = says("A mug \ud83d.") | {"reasoning_content": "Round.", "signature": {"b": 1, "a": 2}}
    recorded = line("s", picture, thought, user("Sure?"), says("Yes."), tools=[tool("find")], temperature=0.3)
    project.add(recorded)
    assert project.run().summary.outcome == "ok"
    expected = {"model": "new", "tools": [tool("find")], "temperature": 0.3, "messages": recorded["messages"][:4]}
    assert project.server.requests[-1] == expected
    assert "secret" not in str(project.server.headers)


def test_calls_get_text_arguments_and_ids_that_pair_them(project):
    twins = with_ids(calls(("stock", {"sku": "A"}), ("stock", {"sku": "B"})), "", "")
    twins["tool_calls"][0]["function"]["arguments"] = {"sku": "A"}
    project.add(
        line("s", user("Both?"), twins, result("3", ""), result("0", ""), says("3, 0"), user("Ok"), says("Bye"))
    )
    project.models["new"] = lambda request: {2: twins, 5: says("3, 0"), 7: says("Bye")}[len(request["messages"])]
    assert project.run().results[0].findings == ()
    for request in project.server.requests[1:]:
        made, answers = request["messages"][2]["tool_calls"], request["messages"][3:5]
        assert [(a["tool_call_id"], a["content"]) for a in answers] == [(made[0]["id"], "3"), (made[1]["id"], "0")]
        assert made[0]["id"] != made[1]["id"]
        assert made[0]["function"]["arguments"] == '{"sku":"A"}'


@pytest.mark.parametrize(("style", "form"), [("mistral", r"[a-zA-Z0-9]{9}"), ("kimi", r"functions\.\w+:\d")])
def test_ids_are_rewritten_in_the_request_only(project, style, form):
    project.configure(new=f'call_ids = "{style}"')
    project.add(cancellation(1))
    assert project.run().summary.outcome == "ok"
    ids = [m["tool_call_id"] for m in project.server.requests[-1]["messages"] if m["role"] == "tool"]
    assert len({key for key in ids if re.fullmatch(form, key)}) == 2
    assert '"c0"' in project.cli("export").stdout


def test_missing_tools_are_inferred_from_all_calls_and_make_no_call_invalid(project):
    project.add(cancellation(1), line("other", user("Hi"), *does("find", order="A1", limit=3)))
    run = project.run(everything=False, sessions=("s1",))
    find = {"type": "object", "properties": {"order": {"type": "string"}, "limit": {"type": "integer"}}}
    assert project.server.requests[0]["tools"][1]["function"]["parameters"] == find | {"required": ["order"]}
    assert run.plan.inferred


CUT = completion(says("Half an ans"))
CUT["choices"][0]["finish_reason"] = "length"


@pytest.mark.parametrize(
    ("reply", "code", "told", "tries"),
    [
        (Raw({"error": "no such route"}), "bad_reply", "no such route", 1),
        (Raw(b"<html>Welcome</html>"), "bad_reply", "base_url", 1),
        (Raw(b'{"choices": [{"mess'), "bad_reply", "cut off", 4),
        (Raw(completion({"tool_calls": [{"function": {}}]})), "bad_reply", "without a name", 1),
        (Raw(CUT), "reply_cut", "max_tokens", 1),
        (Raw(None), "endpoint_down", "cannot be reached", 4),
        (Raw({"error": "busy"}, 503), "server_error", "503", 4),
        (Raw({"error": "seed is not supported"}, 400), "request_refused", 'omit = ["seed"]', 1),
        (Raw({"error": "invalid tool call arguments"}, 400), "request_refused", "history", 1),
        (Raw({"error": "wrong key hunter2"}, 401), "request_refused", "wrong key ***", 1),
        (Raw({"error": {"type": "exceed_context_size_error"}}, 400), "context_too_small", "larger context", 1),
        (Raw(completion(says("Hi"), usage={"prompt_tokens": 3900})), "context_too_small", "3,900", 1),
    ],
)
def test_a_fault_of_the_environment_is_an_error_with_its_cure(project, monkeypatch, reply, code, told, tries):
    monkeypatch.setenv("MY_KEY", "hunter2")
    project.configure(new='api_key_env = "MY_KEY"')
    project.add(line("s", user("word " * 9000), says("Hi"), seed=1))
    project.models["new"] = lambda request: reply
    run = project.run()
    (found,) = run.results[0].findings
    assert (run.summary.outcome, run.results[0].verdict, found.code) == ("inconclusive", "error", code)
    assert told in found.message
    assert len(project.server.requests) == run.summary.requests == tries
    assert project.server.headers[0]["authorization"] == "Bearer hunter2"


def test_a_stall_is_a_time_out(project):
    project.configure(new="timeout = 0.1")
    project.add(cancellation(1))
    project.models["new"] = lambda request: threading.Event().wait(1)
    assert project.run().results[0].findings[0].code == "timeout"


def test_retry_after_is_honoured(project):
    project.add(line("s", user("Hi"), says("Hello")))
    open_at = time.monotonic() + 0.7
    project.models["new"] = lambda request: time.monotonic() < open_at and Raw({}, 429, {"Retry-After": "1"})
    assert project.run().results[0].verdict == "pass"
    assert len(project.server.requests) <= 2


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_no_usage_is_unknown_and_not_zero(project, usage):
    project.add(line("s", user("word " * 9000), says("Hi")))
    project.models["new"] = lambda request: Raw(completion(says("Hi"), usage=usage))
    assert project.run().results[0].verdict == "pass"
    assert project.sql("SELECT DISTINCT input_tokens FROM decision_snapshot") == [(None,)]


def test_ollama_gets_one_session_at_a_time_and_all_of_one_model_before_the_next(project):
    project.server.pages["/api/tags"] = {"models": [{"name": "new", "digest": "aa11"}]}
    project.add(*map(cancellation, range(8)))
    project.models["new"] = lambda request: len(request["messages"]) == 4 and call("cancel", order="Z9")
    assert project.run().summary.counts["fail"] == 8
    asked = [(request["model"], request["messages"][1]["content"]) for request in project.server.requests]
    stretches = [now for was, now in zip([None, *asked], asked, strict=False) if was != now]
    assert [model for model, _ in stretches] == ["new"] * 8 + ["old"] * 8
