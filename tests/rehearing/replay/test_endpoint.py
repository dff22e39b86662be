"""Asking an endpoint: whose fault a bad reply is, waiting, credentials, and more than one answer."""

import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import trustme

from benchmarks.loopback import Raw, Server, completion, serving
from evidence_schema.messages import Message
from rehearing.config.settings import Version
from rehearing.errors import UserError
from rehearing.protocols.registry import PROTOCOLS
from rehearing.replay.endpoint import Endpoint
from rehearing.replay.faults import Fault
from rehearing.replay.replies import Reply
from rehearing.replay.truncation import TruncationDetector
from tests.chat import call, says, user

HI = {"model": "m", "messages": [user("Hi")]}


class Pauses(threading.Event):
    """Notes each pause of an endpoint, and does not take it."""

    def __init__(self):
        super().__init__()
        self.taken = []

    def wait(self, timeout=None):
        self.taken.append(timeout)


@pytest.fixture
def connect(model_server):
    with ExitStack() as stack:

        def connected(reply=None, **settings):
            if reply:
                model_server.answer = lambda request: reply
            endpoint = Endpoint(Version(**{"model": "m", "base_url": model_server.url, **settings}))
            endpoint.stopping = Pauses()
            return stack.enter_context(closing(endpoint))

        yield connected


def finishing(reason, text="", **rest):
    return Raw({"choices": [{"message": says(text), "finish_reason": reason, **rest}]})


def events(*sent):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in sent).encode()
    return Raw(body, headers={"Content-Type": "text/event-stream"})


GROQ = {"message": "tool call validation failed", "code": "tool_use_failed", "failed_generation": "<function=f>"}
AT_LIMIT = {"status": "completed", "output": [says("So")], "max_output_tokens": 3, "usage": {"output_tokens": 3}}
NAMELESS = {"choices": [{"message": {"content": "I", "tool_calls": [{"function": {}}]}, "finish_reason": "length"}]}


@pytest.mark.parametrize(
    ("api", "sent", "defect", "text", "words"),
    [
        (
            "chat",
            Raw({"error": {"message": "error parsing tool call: raw='context size'"}}, 500),
            "invalid_call",
            "",
            "raw",
        ),
        ("ollama", Raw({"error": "XML syntax error on line 3"}, 500), "invalid_call", "", "line 3"),
        ("chat", Raw({"error": GROQ}, 400), "invalid_call", "<function=f>", "validation failed"),
        ("chat", events({"error": GROQ}), "invalid_call", "<function=f>", "validation failed"),
        ("chat", finishing("error", native_finish_reason="MALFORMED_FUNCTION_CALL"), "invalid_call", "", "MALFORMED"),
        ("anthropic", Raw({"content": [], "stop_reason": "schema_enforcement_failed"}), "invalid_call", "", "schema"),
        ("chat", finishing("length", "And so on"), "cut", "And so on", "length"),
        ("chat", Raw(NAMELESS), "cut", "I", "length"),
        ("responses", Raw({"output": [], "incomplete_details": {"reason": "max_output_tokens"}}), "cut", "", "length"),
        ("anthropic", Raw({"content": [{"type": "text", "text": "So"}], "stop_reason": "max_tokens"}), "cut", "So", ""),
        ("responses", Raw(AT_LIMIT), "cut", "So", "length"),
        ("ollama", Raw({"message": says("So"), "done": True, "done_reason": "length"}), "cut", "So", "length"),
    ],
)
def test_the_model_s_own_defect_is_a_reply_that_says_so(connect, model_server, api, sent, defect, text, words):
    reply = connect(sent, api=api).ask(HI)
    assert (reply.defect, reply.message.text, reply.message.calls, len(model_server.requests)) == (defect, text, (), 1)
    assert words in reply.server_words


@pytest.mark.parametrize(
    ("api", "sent", "code", "tries"),
    [
        ("chat", finishing("insufficient_system_resource"), "server_error", 4),
        ("chat", finishing("stop", "Half", native_finish_reason="network_error"), "server_error", 4),
        ("chat", finishing("stop", "Half", error={"code": 502, "message": "gone"}), "server_error", 4),
        ("chat", finishing("tool_calls"), "server_error", 4),
        ("chat", finishing("content_filter"), "server_error", 1),
        ("chat", finishing("model_context_window_exceeded"), "context_too_small", 1),
        ("chat", Raw({"error": {"code": 429, "message": "busy"}}), "server_error", 9),
        ("chat", events({"choices": [{"delta": {"content": "Half"}}]}), "bad_reply", 4),
        ("responses", Raw({"status": "failed", "error": {"code": "server_error"}, "output": []}), "server_error", 4),
        ("responses", Raw(completion(says("Hi"))), "bad_reply", 1),
        ("responses", Raw({"output": [{"type": "future_call"}]}), "bad_reply", 1),
        ("anthropic", events({"type": "error", "error": {"type": "overloaded_error"}}), "server_error", 9),
        ("anthropic", Raw({"content": [{"type": "tool_use"}]}), "bad_reply", 1),
        ("ollama", Raw({"message": says("Half"), "done": False}), "server_error", 4),
    ],
)
def test_a_server_s_fault_inside_status_200_is_never_the_model_s(connect, model_server, api, sent, code, tries):
    with pytest.raises(Fault) as raised:
        connect(sent, api=api).ask(HI)
    assert (raised.value.code, len(model_server.requests)) == (code, tries)


@pytest.mark.parametrize(
    ("history", "written", "limit", "context", "is_the_context"),
    [
        (3900, 196, None, 4096, True),
        (3900, 196, 2000, None, True),
        (3900, 100, 100, 4096, False),
        (300, 3796, None, 4096, False),
        (300, 20, None, None, False),
    ],
)
def test_a_reply_that_a_full_context_cut_is_a_fault(history, written, limit, context, is_the_context):
    detector, faults = TruncationDetector(lambda: context), []
    try:
        detector.check(HI | {"max_tokens": limit}, Reply(Message(says("So")), history, written, defect="cut"))
    except Fault as fault:
        faults.append(fault.code)
    assert faults == ["context_too_small"] * is_the_context


@pytest.mark.parametrize("api", PROTOCOLS)
@pytest.mark.parametrize("stream", [False, True])
def test_each_api_is_asked_at_its_own_route(connect, model_server, api, stream):
    reply = connect(call("find", order="A1"), api=api, stream=stream).ask(HI)
    assert [(each.name, each.arguments) for each in reply.message.calls] == [("find", '{"order": "A1"}')]
    assert model_server.paths == [PROTOCOLS[api].base_path + PROTOCOLS[api].route]
    assert PROTOCOLS[api].is_streamed(model_server.requests[0]) == stream
    assert not {"authorization", "x-api-key"} & model_server.headers[0].keys()


def test_a_rate_limit_with_no_header_is_waited_out_for_two_minutes_in_growing_pauses(connect):
    endpoint = connect(Raw({"error": "slow down"}, 429))
    with pytest.raises(Fault, match="429"):
        endpoint.ask(HI)
    pauses = endpoint.stopping.taken
    assert pauses == sorted(pauses)
    assert pauses[0] < 1 and 120 < sum(pauses) < 180


@pytest.mark.parametrize(
    "sent",
    [
        Raw({}, 429, {"Retry-After": "13"}),
        Raw({}, 429, {"retry-after-ms": "13000"}),
        Raw(b'[{"error": {"message": "You exceeded your current quota", "details": [{"retryDelay": "13s"}]}}]', 429),
    ],
)
def test_the_pause_that_a_server_asks_for_is_taken(connect, model_server, sent):
    model_server.refuse = lambda body: sent if len(model_server.requests) == 1 else None
    endpoint = connect()
    assert (endpoint.ask(HI).message.text, endpoint.stopping.taken) == ("Hello.", [13])


@pytest.mark.parametrize("sent", [Raw({"error": {"code": "insufficient_quota"}}, 429), Raw({"error": "pay"}, 402)])
def test_a_spent_quota_stops_every_request_at_once(connect, model_server, sent):
    endpoint = connect(sent)
    for _ in range(3):
        with pytest.raises(Fault, match="quota"):
            endpoint.ask(HI)
    assert (len(model_server.requests), endpoint.stopping.taken) == (1, [])


def test_no_header_s_value_is_in_an_error(connect, monkeypatch):
    monkeypatch.setenv("TENANT", "tenant-1234")
    sent = Raw({"error": "x" * 275 + " unknown tenant-1234, or Token abcdef99"}, 403)
    endpoint = connect(sent, headers={"X-Tenant": "${TENANT}", "Authorization": "Token abcdef99"})
    with pytest.raises(Fault, match=r"unknown \*\*\*") as raised:
        endpoint.ask(HI)
    assert "tenant-" not in str(raised.value) + repr(endpoint.version)


def test_a_header_that_http_cannot_carry_is_refused_without_its_value(connect):
    with pytest.raises(UserError, match="X-Key has a line break") as raised:
        connect(headers={"X-Key": "one\nsecret"})
    assert "secret" not in str(raised.value)


def test_a_private_authority_is_trusted_on_loopback_only_through_ssl_cert_file(connect, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with serving(Server(lambda request: says("Hello.")), tls) as server:
        with pytest.raises(Fault, match="SSL_CERT_FILE"):
            connect(base_url=server.url).ask(HI)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert connect(base_url=server.url).ask(HI).message.text == "Hello."


def test_no_proxy_carries_a_request_for_this_machine(connect, model_server, monkeypatch):
    with serving(Server(lambda request: says("The proxy."))) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert connect().ask(HI).message.text == "Hello."


def test_closing_ends_a_request_that_is_waiting(connect, model_server):
    asked, released = threading.Event(), threading.Event()
    model_server.answer = lambda request: asked.set() or released.wait()
    endpoint = connect()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(endpoint.ask, HI)
        asked.wait()
        endpoint.close()
        try:
            assert isinstance(waiting.exception(timeout=30), InterruptedError)
        finally:
            released.set()


@pytest.mark.parametrize("seconds", [1e9, 1e12, float("inf")])
def test_a_timeout_that_is_meant_as_never_just_waits(connect, seconds):
    assert connect(says("Hello"), timeout=seconds).ask(HI).message.text == "Hello"


def choices(request):
    made = [{"message": says(f"Draw {number}")} for number in range(request.get("n", 1))]
    return Raw({"choices": made, "usage": {"prompt_tokens": 50, "completion_tokens": 2 * len(made)}})


def test_several_draws_come_in_one_request(connect, model_server):
    model_server.answer = choices
    replies = connect().ask_several(HI, 3)
    assert [(r.message.text, r.input_tokens, r.output_tokens) for r in replies] == [
        (f"Draw {n}", 50, 2) for n in range(3)
    ]


def test_a_server_that_refuses_several_draws_gives_one_and_is_not_asked_for_more_again(connect, model_server):
    model_server.refuse = lambda body: Raw({"error": "at most 1"}, 400) if "n" in body else None
    endpoint = connect()
    assert [len(endpoint.ask_several(HI, 3)) for _ in range(2)] == [1, 1]
    assert ["n" in body for body in model_server.requests] == [True, False, False]


LIKELIEST = [{"token": "yes", "logprob": -0.1, "top_logprobs": [{"token": "no", "logprob": -2.4}]}]
PART = {"type": "output_text", "text": "yes", "logprobs": LIKELIEST}


@pytest.mark.parametrize(
    ("api", "sent"),
    [
        ("chat", finishing("stop", "yes", logprobs={"content": LIKELIEST})),
        ("responses", Raw({"output": [{"type": "message", "role": "assistant", "content": [PART]}]})),
        ("ollama", Raw({"message": says("yes"), "done": True, "logprobs": LIKELIEST})),
    ],
)
def test_a_reply_tells_how_likely_its_first_token_was(connect, model_server, api, sent):
    reply = connect(sent, api=api).ask(HI | {"logprobs": True, "top_logprobs": 2})
    assert (reply.first_token, model_server.requests[0]["top_logprobs"]) == ({"yes": -0.1, "no": -2.4}, 2)


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_a_server_without_probabilities_still_answers(connect, model_server, api):
    model_server.refuse = lambda body: Raw({"error": "logprobs is not supported"}, 400) if "logprobs" in body else None
    reply = connect(api=api).ask(HI | {"logprobs": True, "top_logprobs": 2})
    assert (reply.message.text, reply.first_token, reply.left_out) == ("Hello.", {}, ())


def test_recorded_words_that_a_refusal_quotes_are_not_taken_for_the_server_s(connect):
    sent = Raw({"detail": [{"msg": "Field required", "input": "Why tool_use_failed, or insufficient_quota?"}]}, 422)
    with pytest.raises(Fault) as raised:
        connect(sent).ask(HI)
    assert raised.value.code == "request_refused"
