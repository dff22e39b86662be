"""Holding a chunk of work to its share of the cap on requests."""

import threading
from typing import Any

from rehearing.replay.endpoint import Endpoint
from rehearing.replay.faults import Fault
from rehearing.replay.replies import Reply


class Allowance:
    """`reserved` requests are for passes through sessions, and fresh draws may not use them up."""

    def __init__(self, requests: int, reserved: int) -> None:
        self._left = requests
        self._reserved = reserved
        self._lock = threading.Lock()

    def spend(self, is_draw: bool) -> None:
        with self._lock:
            if self._left <= (self._reserved if is_draw else 0):
                raise Fault("request_cap", "the cap on requests was reached. Raise `max_requests`.")
            self._left -= 1

    def release(self, requests: int) -> None:
        with self._lock:
            self._reserved -= requests


class Meter:
    """Asks for one session, and counts every try."""

    def __init__(self, endpoint: Endpoint, allowance: Allowance) -> None:
        self.requests = 0
        self.drawing = False
        self._endpoint = endpoint
        self._allowance = allowance

    def ask(self, request: dict[str, Any]) -> Reply:
        return self._endpoint.ask(request, self._spend)

    def _spend(self) -> None:
        self._allowance.spend(self.drawing)
        self.requests += 1
