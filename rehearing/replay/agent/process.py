"""One agent process, and the loopback gateway through which all it does arrives as a queue of calls."""

import json
import os
import queue
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from evidence_schema.codec import to_bytes, to_text
from rehearing.config.settings import VARIABLE, Config, Version, expanded
from rehearing.errors import UserError
from rehearing.protocols.registry import PROTOCOLS
from rehearing.replay.agent import host

_LARGEST_BODY = 64 * 2**20
_TO_START = 30  # seconds at least, for its imports
_ERRORS_KEPT = 16 * 2**10  # bytes
# With `runpy`, the folder of host.py is not on the agent's import path.
_START = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


@dataclass(slots=True)
class Incoming:
    """One request of the agent to the gateway. The agent waits until it is answered."""

    route: str
    body: Any
    _answer: queue.Queue[tuple[int, str, bytes]] = field(default_factory=queue.Queue)

    def answer(self, body: Any, status: int = 200) -> None:
        """Answer with JSON."""
        self.send(to_bytes(body), "application/json", status)

    def send(self, data: bytes, content_type: str, status: int = 200) -> None:
        """Answer with those bytes."""
        self._answer.put((status, content_type, data))

    def wait(self) -> tuple[int, str, bytes]:
        """The answer's status, content type and body, once there is one."""
        return self._answer.get()


class Running:
    """An agent's process, with its requests to the gateway and the `seconds` of its own time that it may use."""

    def __init__(self, process: subprocess.Popen[bytes], requests: queue.Queue[Incoming], seconds: float) -> None:
        self.process = process
        self._requests = requests
        self._seconds = seconds
        self._left = max(seconds, _TO_START)
        self._errors = b""  # the end of its standard error
        self._reader = threading.Thread(target=self._read_errors, daemon=True)
        self._reader.start()

    def start_clock(self) -> None:
        """Its imports are done, and the session begins."""
        self._left = self._seconds

    def next(self, stopping: threading.Event) -> Incoming | None:
        """Its next request, or None if it has ended or used up its time. Only the time spent here is its own."""
        while self._left > 0 and self.process.poll() is None:
            if stopping.is_set():
                raise InterruptedError
            started = time.monotonic()
            try:
                return self._requests.get(timeout=0.05)
            except queue.Empty:
                continue
            finally:
                self._left -= time.monotonic() - started
        return None

    def stop(self) -> str:
        """End it with all that it started, and give the last of what it wrote to standard error."""
        _kill_group(self.process.pid)
        self.process.wait()
        self._reader.join(2)
        return self._errors.decode(errors="replace").strip()

    def _read_errors(self) -> None:
        with suppress(OSError, ValueError):
            while self.process.stderr and (block := self.process.stderr.read(_ERRORS_KEPT)):
                self._errors = (self._errors + block)[-_ERRORS_KEPT:]


def interpreter(config: Config, version: Version) -> str:
    """The Python that the version's agent runs in."""
    if version.python is None:
        return sys.executable
    # Not resolved: a virtual environment's interpreter is a link, and must be started by that name.
    found = shutil.which(config.folder / version.python) or shutil.which(version.python)
    if found is None:
        raise UserError(f"{config.path}: there is no interpreter {version.python}. Check `python`.")
    return found


@contextmanager
def running(config: Config, version: Version) -> Iterator[Running]:
    """Start the version's agent in an empty folder, behind a gateway of its own. All of it ends with the block."""
    requests: queue.Queue[Incoming] = queue.Queue()
    with ExitStack() as stack:
        url = stack.enter_context(_gateway(requests))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rehearing-", ignore_cleanup_errors=True))
        lifeline, held = os.pipe()
        stack.callback(os.close, held)
        arguments = [host.__file__, str(config.folder), str(version.callable), str(lifeline)]
        try:
            process = subprocess.Popen(
                [interpreter(config, version), "-uc", _START, *arguments],
                cwd=folder,
                env=_environment(config, url),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                bufsize=0,
                pass_fds=(lifeline,),
                start_new_session=True,
            )
        finally:
            os.close(lifeline)
        stack.enter_context(process)
        stack.callback(_kill_group, process.pid)
        yield Running(process, requests, version.session_timeout)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _environment(config: Config, gateway: str) -> dict[str, str]:
    """Ours, with the gateway as every API's address and with no model's key."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "REHEARING_", "OPENAI_"))}
    keys = {name for protocol in PROTOCOLS.values() for name in protocol.key_variables}
    endpoints = []
    for version in config.versions.values():
        keys.update(filter(None, [version.api_key_env]), *map(VARIABLE.findall, version.headers.values()))
        with suppress(UserError):
            endpoints += [expanded(version.base_url)] if version.base_url else []
    addresses = (variable for protocol in PROTOCOLS.values() for variable in protocol.address_variables.items())
    return {
        **kept,
        **dict.fromkeys(keys, "unused"),
        **{name: gateway + path for name, path in addresses},
        "no_proxy": ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"))),
        host.ENDPOINTS: to_text(endpoints),
        host.GATEWAY: gateway,
    }


@contextmanager
def _gateway(requests: queue.Queue[Incoming]) -> Iterator[str]:
    """Serve on loopback, under a path that only the agent is told, and give that address."""
    secret = f"/{secrets.token_hex(12)}/"
    waiting: list[Incoming] = []

    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            size = int(self.headers.get("Content-Length") or 0)
            if not self.path.startswith(secret) or size > _LARGEST_BODY:
                return self.send_error(404 if size <= _LARGEST_BODY else 413)
            incoming = Incoming(
                self.path.removeprefix(secret).partition("?")[0], json.loads(self.rfile.read(size) or "{}")
            )
            waiting.append(incoming)
            requests.put(incoming)
            status, kind, body = incoming.wait()
            waiting.remove(incoming)
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return None

        do_GET = do_POST

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, request: Any, client_address: Any) -> None:
            """The agent is ended while it waits for an answer."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{secret[:-1]}"
        finally:
            server.shutdown()
            for incoming in list(waiting):
                incoming.answer({}, 503)
