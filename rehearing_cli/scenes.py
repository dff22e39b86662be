"""`rehearing scenes`."""

from enum import StrEnum
from typing import Annotated

import typer

from rehearing.errors import UserError
from rehearing_cli.options import AsJson, ConfigFile, opened


class Choice(StrEnum):
    P0 = "P0"
    P1 = "P1"
    P2 = "P2"
    AUTO = "auto"


def scenes(
    name: Annotated[str | None, typer.Argument(help="A scene or a session. [default: all]")] = None,
    tier: Annotated[
        Choice | None, typer.Option(case_sensitive=False, help="Set its tier for good; `auto` lets results move it.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List scenes with their expectations, their tiers and the reason for each; or set a tier."""
    from dataclasses import asdict

    from rehearing import scene_list
    from rehearing.report.tables import table
    from rehearing.tiers import TIERS, place
    from rehearing_cli.output import emit, say, show

    if tier and not name:
        raise UserError("--tier needs the name of a scene or a session.")
    with opened(config) as (settings, store):
        subject = scene_list.subject_named(store, settings, name) if name else None
        if subject and tier:
            if subject[0] == "scene" and subject[1] in settings.scenes and settings.scenes[subject[1]].tier:
                raise UserError(f"The tier of {name} is set in the config or its scene file; change it there.")
            chosen = next((known for known in TIERS if known == tier.value), None)
            place(store, settings, subject, chosen, "set by a person" if chosen else "left to move with results")
        entries = scene_list.entries(store, settings, subject)
    if as_json:
        for entry in entries:
            emit(asdict(entry))
    elif entries:
        rows = [(e.tier, e.kind, e.name, e.sessions, e.reason, ", ".join(e.expectations)) for e in entries]
        show([table(("tier", "kind", "name", "sessions", "why this tier", "expects"), rows)])
    else:
        say("There are no scenes, and every session is P2. Give sessions a `scene` when you record them.")
