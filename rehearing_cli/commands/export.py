"""`rehearing export`."""

import sys
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from rehearing_cli.options import ConfigFile, opened


def export(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file, in place of standard output.", metavar="FILE")
    ] = None,
    scene: Annotated[str | None, typer.Option(help="Only this scene.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    config: ConfigFile = None,
) -> None:
    """Write the recorded sessions as JSON Lines, oldest first."""
    from evidence_schema.codec import to_bytes
    from evidence_schema.sessions.candidates import recorded_ids
    from evidence_schema.sessions.loading import load_sessions
    from rehearing.files import writing
    from rehearing.ingest.importers.session_lines import to_line

    with opened(config) as (_, store), writing(output) if output else nullcontext(sys.stdout.buffer) as file:
        ids = (key for key, _ in recorded_ids(store, scene_name=scene, agent=agent))
        while batch := list(islice(ids, 1000)):
            file.writelines(to_bytes(to_line(session)) + b"\n" for session in load_sessions(store, batch))
