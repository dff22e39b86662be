"""Long-running commands as processes on loopback."""

import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def service(command, log, **options):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        process.log = log
        try:
            yield process
        finally:
            process.terminate()


def until(condition, *processes):
    """The condition's first true value. Fails with the processes' logs if one ends first."""
    for _ in range(480):
        if value := condition():
            return value
        if any(process.poll() is not None for process in processes):
            break
        time.sleep(0.5)
    pytest.fail("\n".join(process.log.read_text() for process in processes))
