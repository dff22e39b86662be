"""The embedded Prefect server's process: print the API's address, then serve until standard input closes.

This is Prefect's own app over Prefect's own database, without the start-up work that recording a run
does not need (block types, the job queue, automations). It leans on `prefect.server`, which is
semi-internal: that is why pyproject.toml holds Prefect to one minor version.
"""

import asyncio
import gc
import os
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from fastapi import FastAPI

MIGRATION_LOCK = "rehearing-migration.lock"  # in PREFECT_HOME; `schedule` migrates the same database
_MEMORY = "prefect.server.utilities.messaging.memory"
_SETTINGS = {
    "PREFECT_SERVER_API_BASE_PATH": "/api",
    "PREFECT_SERVER_EVENTS_MESSAGING_BROKER": _MEMORY,
    "PREFECT_SERVER_EVENTS_MESSAGING_CACHE": _MEMORY,
}
_EVENT_BATCH = 500
_STOP_SECONDS = 30


class _Lifetime:
    """Ends this process when the parent closes the pipe or dies."""

    def __init__(self) -> None:
        self.migrating = threading.Lock()
        self.serving = threading.Event()
        self.over = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self.over.set()
        if self.serving.is_set():
            time.sleep(_STOP_SECONDS)
        # Half a migration could leave the user's database unusable.
        with self.migrating:
            os._exit(1)


async def _migrate(lifetime: _Lifetime) -> None:
    from filelock import FileLock
    from prefect.server.database import provide_database_interface
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    if settings.server.database.migrate_on_start:
        with FileLock(settings.home / MIGRATION_LOCK), lifetime.migrating:
            await provide_database_interface().create_db()


@asynccontextmanager
async def _recording_events() -> AsyncIterator[None]:
    """Store events and the task states in them. Prefect's own services drop their backlog when stopped."""
    from prefect.server.events.services import event_persister
    from prefect.server.orchestration.instrumentation_policies import drain_pending_flow_run_state_events
    from prefect.server.services import task_run_recorder
    from prefect.server.utilities import messaging

    async with (
        event_persister.create_handler(batch_size=_EVENT_BATCH) as store_event,
        task_run_recorder.consumer(write_batch_size=_EVENT_BATCH, flush_every=1) as store_task_state,
    ):

        async def store(message: messaging.Message) -> None:
            if "last" in message.attributes:
                raise messaging.StopConsumer(ack=True)
            await store_task_state(message)
            await store_event(message)

        consuming = asyncio.create_task(messaging.create_consumer("events", concurrency=1).run(store))
        yield
        await drain_pending_flow_run_state_events()
        async with messaging.create_publisher("events") as publisher:
            await publisher.publish_data(b"", {"last": "true"})
        await consuming


async def _warm_app() -> FastAPI:
    """Prefect's app, after the first requests, which are slow. The parent is still busy with its own imports."""
    import httpx2
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True)
    user, _, password = os.environ["PREFECT_SERVER_API_AUTH_STRING"].partition(":")
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), auth=(user, password)) as client:
        await client.get("http://localhost/api/hello")  # builds the routes
        await client.get("http://localhost/api/flows/name/none")  # builds the database's mappers
    return app


async def _serve(host: str, parent: TextIO, lifetime: _Lifetime) -> None:
    import uvicorn
    from prefect.server.database import provide_database_interface

    await _migrate(lifetime)
    config = uvicorn.Config(await _warm_app(), lifespan="off", log_config=None, access_log=False)
    server = uvicorn.Server(config)
    # asyncio turns Nagle's delay off only on sockets that name their protocol.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind((host, 0))
    listener.listen()
    async with _recording_events():
        serving = asyncio.create_task(server.serve([listener]))
        gc.freeze()
        gc.enable()
        lifetime.serving.set()
        print(f"http://{host}:{listener.getsockname()[1]}/api", file=parent, flush=True)
        await asyncio.to_thread(lifetime.over.wait)
        server.should_exit = True
        await serving
    await (await provide_database_interface().engine()).dispose()


def main(host: str) -> None:
    """Serve on a free port of that host, unless Prefect's settings name a server."""
    gc.disable()  # Start-up makes many objects and hardly any garbage.
    lifetime = _Lifetime()
    parent, sys.stdout = sys.stdout, sys.stderr
    os.environ.update(_SETTINGS)
    from prefect.settings import get_current_settings

    if not get_current_settings().api.url:
        asyncio.run(_serve(host, parent, lifetime))
    os._exit(0)  # All is stored, and the parent would wait while the interpreter took itself apart.


if __name__ == "__main__":
    main(sys.argv[1])
