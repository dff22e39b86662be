"""`rehearing proxy`."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from rehearing_cli import options
from rehearing_cli.options import ConfigFile

if TYPE_CHECKING:
    from rehearing.config.settings import Config

_FLUSH_SECONDS = 6  # with the server's grace, inside the 10 that Docker allows


def proxy(
    upstream: Annotated[str, typer.Option(help="The model server, with or without /v1.", metavar="URL")],
    port: Annotated[int, typer.Option(help="0 takes a free port.", min=0, max=65535, metavar="N")] = 8787,
    host: Annotated[str, typer.Option(help="Any address but loopback needs REHEARING_PROXY_TOKEN.")] = "127.0.0.1",
    session: Annotated[str | None, typer.Option(help="Put all calls into this one session.", metavar="ID")] = None,
    scene: Annotated[str | None, typer.Option(help="The scene of the sessions.", metavar="NAME")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent's name.", metavar="NAME")] = None,
    prompt_version: Annotated[str | None, typer.Option(help="If not the system prompt's hash.", metavar="NAME")] = None,
    config: ConfigFile = None,
) -> None:
    """Record an agent in any language: give it this proxy's address as its base URL.

    The headers X-Rehearing-Session, -Scene, -Agent and -Prompt-Version override the options for one request.
    """
    from rehearing.ingest.loader import Loader
    from rehearing.ingest.proxy.access import TOKEN_VARIABLE
    from rehearing.ingest.proxy.recording import Recording
    from rehearing.ingest.proxy.server import listen, serve
    from rehearing.ingest.proxy.upstream import Upstream
    from rehearing.ingest.spool import Spool, masker_of
    from rehearing_cli.output import remark, say

    settings = options.config_at(config)
    target = Upstream(upstream, os.environ.get("REHEARING_UPSTREAM_KEY", "").strip())
    labels = {"session": session, "scene": scene, "agent": agent, "prompt_version": prompt_version}
    spool, loader = Spool(settings.path, masker_of(settings.path)), Loader(settings.path)
    recording = Recording(spool, loader, {name: value for name, value in labels.items() if value})
    listener, access = listen(host, port, os.environ.get(TOKEN_VARIABLE, "").strip())

    def ready(url: str) -> None:
        _check_storage(settings)
        loader.keep_running()
        say(f"Recording at {url} for {target}")
        sys.stdout.flush()

    with listener:
        serve(listener, access, target, recording, ready)
    if not loader.close(_FLUSH_SECONDS):
        remark("Some calls are not in the store yet. They are kept on disk, and the next command loads them.")


def _check_storage(config: Config) -> None:
    """Refuse to start where no call could reach the store. A database server that is only down may come back."""
    from contextlib import closing

    from evidence_schema.errors import StoreError
    from evidence_schema.store import Store
    from rehearing.ingest.spool import writable_folder
    from rehearing_cli.output import remark

    folder = writable_folder(config.path)
    try:
        with closing(Store(config.database_url)) as store, store.writing():
            pass
    except StoreError as error:
        if not config.database_url.startswith("postgres"):
            raise
        remark(f"{error} Until then, calls wait in {folder}.")
