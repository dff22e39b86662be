"""Asking one version's server: in its API, in the form that it demands, and again after a passing fault."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from rehearing.config.settings import Version
from rehearing.judge.codes import Code
from rehearing.protocols.chat_form import Json
from rehearing.protocols.registry import PROTOCOLS
from rehearing.replay.demands import Demands, known_demands
from rehearing.replay.encoding import Encoded, encoded
from rehearing.replay.faults import Fault, Overload, PassingFault, QuotaSpent, Refusal, Stall
from rehearing.replay.replies import Reply, Response
from rehearing.replay.throttle import Throttle
from rehearing.replay.transport import Transport

PAUSES = (0.5, 1.0, 2.0)  # seconds before each retry
_RETRIES_WHEN_OVERLOADED = 8  # the first pause doubles each time, which makes over two minutes
_LONGEST_WAIT = 120  # seconds. A server that asks for more is not waited for
_LOSSES_WHEN_DOWN = 3  # requests lost in a row
_MOST_FORMS = 8  # in which one request is tried

Spend = Callable[[], None]


class Endpoint:
    """The server of one version. It takes requests in chat form, from any number of threads."""

    def __init__(self, version: Version, concurrency: int = 1) -> None:
        self.version = version
        self.stopping = threading.Event()
        self._protocol = PROTOCOLS[version.api]
        self._transport = Transport(version, self._protocol)
        self._throttle = Throttle(concurrency)
        self._demands = replace(known_demands(self._transport.host), streams=version.stream)
        self._losses = 0
        self._hopeless: Fault | None = None  # which each further request gets at once, unasked

    @property
    def name(self) -> str:
        """The server's address, without credentials."""
        return self._transport.name

    def ask(self, request: Json, spend: Spend = lambda: None) -> Reply:
        """The model's reply, or a `Fault`. `spend` is called before each try, and may raise.

        With `logprobs` and `top_logprobs` in the request, the reply has a `first_token` where the server tells it.
        """
        return self.ask_several(request, 1, spend)[0]

    def ask_several(self, request: Json, count: int, spend: Spend = lambda: None) -> list[Reply]:
        """From one to `count` draws in one request, as many as the server gives."""
        known = self._demands
        if known.limit_name is None and "max_completion_tokens" in request and self._is_ollama:  # it would ignore that
            known = replace(known, limit_name="max_tokens")
        replies, demands = self._negotiate(request | {"n": count} if count > 1 else request, known, spend)
        demands = demands.after_reply(replies[0].message.raw)
        if demands is not known:
            self._demands = demands
        return replies[:count]

    def get(self, path: str, *, root: bool = False) -> Json:
        """A JSON object from the same server, or {} if it has none there. `root` leaves out the `/v1`."""
        return self._transport.get(path, root=root)

    def close(self) -> None:
        """Requests in flight end with `InterruptedError`."""
        self.stopping.set()
        self._transport.close()

    @cached_property
    def _is_ollama(self) -> bool:
        return bool(self.get("/api/tags", root=True).get("models"))

    def _negotiate(self, request: Json, demands: Demands, spend: Spend) -> tuple[list[Reply], Demands]:
        """The replies, and the demands that had to be met for them. A refused request is tried in other forms."""
        form = encoded(request, self.version, demands)
        tried: set[bytes] = set()
        while True:
            try:
                return self._with_retries(form, spend), demands
            except Refusal as refusal:
                tried.add(form.body)
                others = ((each, encoded(request, self.version, each)) for each in demands.after_refusal(refusal.words))
                untried = next((other for other in others if other[1].body not in tried), None)
                if untried is None or len(tried) == _MOST_FORMS:
                    raise
                demands, form = untried

    def _with_retries(self, form: Encoded, spend: Spend) -> list[Reply]:
        retries = 0
        while True:
            if hopeless := self._hopeless:
                raise Fault(hopeless.code, str(hopeless))
            if self.stopping.is_set():
                raise InterruptedError
            spend()
            try:
                replies = self._post(form)
            except Fault as fault:
                if self.stopping.is_set():  # we cut it off ourselves, and a resumed run asks again
                    raise InterruptedError from None
                # Once it is down, each request gets one try, so that a run ends soon but notices a recovery.
                pause = _pause(fault, retries) if self._losses < _LOSSES_WHEN_DOWN else None
                if pause is None:
                    self._give_up(fault)
                    raise
                retries += 1
                self.stopping.wait(pause)
            else:
                self._losses, self._hopeless = 0, None
                return replies

    def _give_up(self, fault: Fault) -> None:
        if isinstance(fault, PassingFault):
            self._losses += 1
        if isinstance(fault, QuotaSpent) or (isinstance(fault, Stall) and self._losses >= _LOSSES_WHEN_DOWN):
            self._hopeless = fault

    def _post(self, form: Encoded) -> list[Reply]:
        with self._throttle.slot():
            started = time.monotonic()
            sent = self._transport.post(form.body)
        text = sent.content.decode("utf-8-sig", errors="replace")
        response = Response(
            protocol=self._protocol,
            status=sent.status_code,
            headers=sent.headers,
            text=text,
            latency_ms=round((time.monotonic() - started) * 1000),
            request_bytes=len(form.body),
            settings=form.settings,
            left_out=form.left_out,
            without_secrets=self._transport.without_secrets,
        )
        try:
            replies = response.replies()
        except Overload:
            self._throttle.overloaded(started)
            raise
        self._throttle.answered()
        return replies


Connect = Callable[[Version, int], Endpoint]


def _pause(fault: Fault, retries: int) -> float | None:
    """The seconds to wait before the next try, or None to give up."""
    if isinstance(fault, Overload):
        if retries == _RETRIES_WHEN_OVERLOADED or fault.wait > _LONGEST_WAIT:
            return None
        return max(fault.wait, PAUSES[0] * 2.0**retries * random.uniform(1, 1.25))
    most = 1 if fault.code == Code.TIMEOUT else len(PAUSES)
    return PAUSES[retries] * random.uniform(0.75, 1) if isinstance(fault, PassingFault) and retries < most else None
