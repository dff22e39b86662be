"""The credentials that a config names, so that messages can be shown without them."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rehearing.config.settings import expanded
from rehearing.conversation.credentials import credentials_of, scrubbed
from rehearing.errors import UserError
from rehearing.files import read_text

_VARIABLES = ("PGPASSWORD", "PREFECT_API_KEY", "PREFECT_API_AUTH_STRING", "REHEARING_MASK_KEY")
_SHORTEST_TOKEN = 10  # of the parts of a chat URL, which also holds words such as "webhook"


def as_written(config: str | Path) -> dict[str, Any]:
    """The config's keys, unchecked: a run that fails on a mistake in one still has its secrets and its chat."""
    try:
        return tomllib.loads(read_text(Path(config)))
    except UserError, tomllib.TOMLDecodeError:
        return {}


def masked(text: str, config: str | Path) -> str:
    """The text without any credential that the config at that path names."""
    return scrubbed(text, _credentials(as_written(config)))


def _credentials(data: dict[str, Any]) -> Iterator[str | None]:
    yield from map(os.environ.get, _VARIABLES)
    yield from credentials_of(os.environ.get("REHEARING_DATABASE_URL", ""))
    for keys, value in _strings(data):
        with suppress(UserError):
            value = expanded(value)
        if keys[-1] == "api_key_env":
            yield os.environ.get(value)
        elif keys[-1] in ("database", "base_url"):
            yield from credentials_of(value)
        elif keys[0] == "versions" and keys[2:3] == ("headers",):
            yield from (value, value.rpartition(" ")[2])  # whatever it is called, and also without its scheme
        elif keys[0] == "versions" and keys[2:3] == ("params",):
            yield from credentials_of(headers=[(keys[-1], value)])
        elif keys[0] == "notify" and "://" in value:
            yield value
            yield from credentials_of(value)
            yield from (part for part in re.split(r"[/:@?&=#]", value) if len(part) >= _SHORTEST_TOKEN)


def _strings(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings(inner, (*keys, key))
