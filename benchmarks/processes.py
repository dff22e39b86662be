"""What a command costs, with all the processes that it starts."""

import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.1
_LONGEST_SECONDS = 1800


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float  # of the command and every descendant that was waited for
    megabytes: float  # the highest sampled sum of resident memory, which counts shared pages in each process
    output: str


def measure(command: Sequence[str], folder: Path, variables: Mapping[str, str], allowed: Sequence[int] = (0,)) -> Cost:
    """A command that ends with another status stops the benchmark, since its time would mean nothing."""
    ended, sizes = threading.Event(), [0]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        cpu, started = _children_cpu(), time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def watch() -> None:
            while not ended.wait(_SAMPLE_SECONDS):
                sizes.append(_resident(process.pid))
                if time.perf_counter() - started > _LONGEST_SECONDS:
                    process.kill()

        threading.Thread(target=watch, daemon=True).start()
        status = process.wait()  # with a time-out it would poll, and add up to 50 ms
        seconds = time.perf_counter() - started
        ended.set()
        log.seek(0)
        output = log.read()
    if status not in allowed:
        raise SystemExit(f"`{' '.join(command)}` ended with status {status}:\n{output[-3000:]}")
    return Cost(seconds, _children_cpu() - cpu, max(sizes) / 1e6, output)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _resident(pid: int) -> int:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        return sum(process.memory_info().rss for process in (root, *root.children(recursive=True)))
    return 0
