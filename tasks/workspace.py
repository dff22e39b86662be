"""What a task needs from the ids that it is given. Each process opens a run's store and endpoints once."""

import threading

from filelock import FileLock

from evidence_schema.store import Store
from rehearing.config import Config, load_config
from rehearing.evidence import open_store
from rehearing.run.claims import claim
from rehearing.run.job import Job

_lock = threading.RLock()
_opened: dict[str, tuple[Config, Store]] = {}
_jobs: dict[str, Job] = {}
_claims: dict[str, FileLock] = {}


def opened(config: str, run_id: str) -> tuple[Config, Store]:
    with _lock:
        if run_id not in _opened:
            settings = load_config(config)
            _opened[run_id] = settings, open_store(settings)
        return _opened[run_id]


def job(config: str, run_id: str) -> Job:
    with _lock:
        if run_id not in _jobs:
            _jobs[run_id] = Job(*opened(config, run_id), run_id)
        return _jobs[run_id]


def hold(config: str, run_id: str) -> None:
    """Keep any other process from resuming the run, until `close`."""
    with _lock:
        _claims[run_id] = claim(opened(config, run_id)[0], run_id)


def close(run_id: str) -> None:
    with _lock:
        if run_id in _jobs:
            _jobs.pop(run_id).close()
        if run_id in _claims:
            _claims.pop(run_id).release()
        if run_id in _opened:
            _opened.pop(run_id)[1].close()
