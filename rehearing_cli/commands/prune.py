"""`rehearing prune`."""

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from rehearing.errors import UserError
from rehearing_cli.options import ConfigFile, opened
from rehearing_cli.upkeep import Yes, agreed, say_what_stays

if TYPE_CHECKING:
    from evidence_schema.store import Store
    from rehearing.config.settings import Config

_DAYS = {"": 1, "d": 1, "w": 7, "y": 365}


def prune(
    older_than: Annotated[
        str | None, typer.Option(help="An age such as 30d, 8w or 1y. [default: 90d]", metavar="AGE")
    ] = None,
    keep_runs: Annotated[int, typer.Option(min=0, max=10**9, help="So many newest runs stay at any age.")] = 10,
    session: Annotated[
        str | None, typer.Option(help="Erase only this session, for good, whatever needs it.", metavar="ID")
    ] = None,
    yes: Yes = False,
    config: ConfigFile = None,
) -> None:
    """Remove old sessions, runs and unused content, or erase one session. Shows what would go, then asks."""
    if session is not None and older_than is not None:
        raise UserError("Give --session or --older-than, not both.")
    age = re.fullmatch(r"(\d{1,5}) ?([dwy]?)", "90d" if older_than is None else older_than.strip().lower())
    if not age or (days := int(age[1]) * _DAYS[age[2]]) > 100 * _DAYS["y"]:
        raise UserError(f"--older-than {older_than!r} is not an age of up to 100 years. Write it like 30d, 8w or 1y.")
    with opened(config) as (settings, store):
        if session is None:
            _prune(settings, store, datetime.now(UTC) - timedelta(days=days), keep_runs, yes)
        else:
            _erase(settings, store, session, yes)


def _prune(config: Config, store: Store, before: datetime, keep_runs: int, yes: bool) -> None:
    from rehearing.run.upkeep import retention
    from rehearing_cli.output import say

    would = retention.prune(config, store, before, keep_runs, act=False)
    say(f"From {store.name}, older than {before:%Y-%m-%d %H:%M} UTC, this would remove:")
    say(f"Sessions: {would.sessions:,} ({would.needed:,} more stay for a tier, a review, a failure or a run)")
    say(f"Runs, with their replays: {would.runs:,} (folders: {would.folders:,})")
    say(f"Unused pieces of content: {would.content:,}, and all that only those sessions and runs use")
    if not (yes or would.sessions or would.runs or would.content):
        say("There is nothing to remove.")
    elif agreed(yes, "removed"):
        done = retention.prune(config, store, before, keep_runs, act=True)
        say(f"Removed. Sessions: {done.sessions:,}; runs: {done.runs:,}; pieces of content: {done.content:,}.")


def _erase(config: Config, store: Store, session: str, yes: bool) -> None:
    from rehearing.conversation.masking import Masker
    from rehearing.report.folder import write_summaries
    from rehearing.run.upkeep import retention
    from rehearing_cli.output import say

    traces = retention.traces_of(config, store, session)
    if not traces and (masked := Masker(config.privacy).value(session)) != session:  # such as an e-mail address
        session, traces = masked, retention.traces_of(config, store, masked)
    if not traces:
        if yes:  # an erasure that was cut short may have removed the rows and left their bytes
            retention.erase(config, store, session, write_summaries)
        raise UserError(f"There is no trace of a session {session!r}. Give its whole id; `rehearing export` has them.")
    say(f"This would erase {session} from {store.name} for good, with its replays, results and reviews.")
    say(f"Runs: {len(traces.runs)}; run folders: {len(traces.folders)}; spool files: {len(traces.spooled)}")
    if agreed(yes, "removed"):
        retention.erase(config, store, session, write_summaries)
        say(f"Erased {session}.")
        say_what_stays(reports_deleted=bool(traces.folders), is_sqlite=store.is_sqlite)
