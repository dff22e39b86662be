"""What the commands share: options, exit statuses, and opening the config and the store."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from evidence_schema.store import Store
    from rehearing.config.settings import Config


class Exit(IntEnum):
    """The exit statuses."""

    OK = 0
    REGRESSED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    CRASH = 4
    INTERRUPTED = 130
    PIPE_CLOSED = 141


class Done(Exception):
    """Ends a command that has already said why."""

    def __init__(self, status: Exit) -> None:
        self.status = status


ConfigFile = Annotated[
    Path | None, typer.Option("--config", help="The config, if not ./rehearing.toml.", metavar="FILE")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines for programs.")]

chosen_config: Path | None = None  # given before the command's name


def config_at(path: Path | None) -> Config:
    """The config that the command names, or the one named before the command, or the default."""
    from rehearing.config.settings import load_config

    return load_config(path or chosen_config)


@contextmanager
def opened(path: Path | None) -> Iterator[tuple[Config, Store]]:
    """The config and its store, with the spool loaded."""
    from rehearing.ingest.opening import open_store

    config = config_at(path)
    with closing(open_store(config)) as store:
        yield config, store
