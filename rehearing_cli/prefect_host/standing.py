"""What `schedule` keeps running: a worker, the team's server and, unless one is configured, Prefect's."""

import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx2
from filelock import FileLock
from prefect.settings import get_current_settings

from rehearing.config.secrets import masked
from rehearing.config.settings import Config
from rehearing.errors import UserError
from rehearing.report.links import URL_VARIABLE, server_url
from rehearing.run.claims import turn
from rehearing_cli.output import remark
from rehearing_cli.prefect_host import lapses
from rehearing_cli.prefect_host.embedded import HOST, changed_settings, proxy_exemption
from rehearing_cli.prefect_host.embedded_child import MIGRATION_LOCK
from rehearing_cli.prefect_host.password import team_password
from rehearing_cli.prefect_host.processes import Family, Processes, Stopped

_SECONDS_BETWEEN_LOOKS = 15


@contextmanager
def own_server_settings(port: int) -> Iterator[str]:
    """Lead Prefect's clients to the server that `start_server` starts. Gives where its password is kept."""
    get_current_settings().home.mkdir(parents=True, exist_ok=True)
    password, place = team_password()
    address = f"http://{HOST}:{port}"
    variables = {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_UI_URL": os.environ.get("PREFECT_UI_URL") or address,
        **proxy_exemption(),
    }
    with changed_settings(variables):
        yield place


@contextmanager
def supervising(config: Config) -> Iterator[Processes]:
    """Be the one `schedule` of this config. Whatever is started in the block ends with it, even after a kill."""
    with (
        turn(config, "schedule", wait=False) as is_alone,
        tempfile.TemporaryDirectory(prefix="rehearing-schedule-") as folder,
    ):
        if not is_alone:
            raise UserError(f"`rehearing schedule` is already running for {config.path}. Stop that one first.")
        processes = Processes(str(config.path), Path(folder))
        processes.stop_on_signals()
        Family(str(config.path)).end()  # what an earlier one left, if its guard was killed too or is still at work
        try:
            processes.start_guard()
            yield processes
        except Stopped:
            remark("Stopped. Nothing runs until `rehearing schedule` is started again.")
        finally:
            processes.family.end()


def start_server(processes: Processes, port: int) -> None:
    """Start the server with its UI and scheduler, on loopback and behind a password, and wait until it answers."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port, "
            "or set PREFECT_API_URL to use a Prefect server that is already there."
        ) from None
    home, api = get_current_settings().home.absolute(), os.environ["PREFECT_API_URL"]
    with FileLock(home / MIGRATION_LOCK):
        processes.start_prefect(
            *("server", "start", "--host", HOST, "--port", str(port)),
            PREFECT_SERVER_API_AUTH_STRING=os.environ["PREFECT_API_AUTH_STRING"],
            PREFECT_SERVER_API_BASE_PATH="/api",
            PREFECT_SERVER_UI_API_URL=api,
            # By default the UI is unpacked into site-packages, which may be read-only.
            PREFECT_SERVER_UI_STATIC_DIRECTORY=str(home / "rehearing-ui"),
            PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        )
        _wait_for(processes, f"{api}/health")


def start_team_server(processes: Processes, port: int, *, is_chosen: bool) -> str | None:
    """Start `rehearing serve`, lead the runs' links to it, and give its address.

    A port that the user did not choose may be another program's, which must not keep the runs from starting.
    """
    try:
        socket.create_server((HOST, port)).close()
    except OSError, OverflowError:
        problem = f"Cannot listen on port {port} for the team's server. Choose another with --serve-port."
        if is_chosen:
            raise UserError(problem) from None
        remark(problem)
        return None
    processes.start_team_server("--port", str(port), "--config", processes.family.config)
    _wait_for(processes, f"http://{HOST}:{port}/_rehearing/health")
    os.environ[URL_VARIABLE] = server_url() or f"http://{HOST}:{port}"
    return os.environ[URL_VARIABLE]


def work(processes: Processes, pool: str, health_port: int | None) -> None:
    """Close the runs that a hard stop left, and keep a worker running until a signal comes or a process dies."""
    dead, started = lapses.dead_runs(), datetime.now(UTC)
    processes.start_prefect(
        *("worker", "start", "--pool", pool, "--type", "process", "--install-policy", "never"),
        *(["--with-healthcheck"] if health_port else []),
        PREFECT_WORKER_WEBSERVER_HOST=HOST,
        PREFECT_WORKER_WEBSERVER_PORT=str(health_port or 0),
    )
    next_look = 0.0
    try:
        while True:
            processes.check()
            if time.monotonic() >= next_look:
                with _best_effort(processes.family.config):  # the server may be restarting
                    while dead:
                        lapses.close(dead[-1])
                        dead.pop()
                    lapses.announce_unstarted(started)
                next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
            time.sleep(0.3)
    except Exception as ending:
        shut_down(processes.family, is_unexpected=not isinstance(ending, Stopped))
        raise


def shut_down(family: Family, *, is_unexpected: bool) -> None:
    """End the worker and its runs, record and announce that while the server is still up, and end the rest."""
    family.kill("worker")
    with _best_effort(family.config):
        for run in lapses.dead_runs():
            lapses.close(run)
    if is_unexpected:
        with _best_effort(family.config):
            lapses.tell(family.config, "schedule_died")
    family.end()


@contextmanager
def _best_effort(config: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        remark(masked(f"Runs without a result could not be announced yet: {type(error).__name__}: {error}", config))


def _wait_for(processes: Processes, health_url: str) -> None:
    while not _answers(health_url):
        processes.check()
        time.sleep(0.2)


def _answers(url: str) -> bool:
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.TransportError:
        return False
