"""`rehearing sessions`."""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from rehearing_cli.options import AsJson, ConfigFile, opened

if TYPE_CHECKING:
    from evidence_schema.browsing.search import Listed

_HEADS = ("session", "time", "scene", "model", "status", "tools", "text")
_TIMES = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]
_LIMIT = 50
_PAGE = 1000


def sessions(
    search: Annotated[
        str | None, typer.Option(help="Words, or the starts of words, in any message, call or result.", metavar="TEXT")
    ] = None,
    tool: Annotated[str | None, typer.Option(help="Only those that call this tool.", metavar="NAME")] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only those in which the task, the agent or a call (of --tool) failed.")
    ] = False,
    model: Annotated[str | None, typer.Option(help="Only this model's.", metavar="NAME")] = None,
    prompt: Annotated[str | None, typer.Option(help="Only this prompt version's.", metavar="NAME")] = None,
    scene: Annotated[str | None, typer.Option(help="Only this scene's.", metavar="NAME")] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=_TIMES, help="From this local day or time on.", metavar="TIME")
    ] = None,
    before: Annotated[datetime | None, typer.Option(formats=_TIMES, help="Before this one.", metavar="TIME")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=10**9, help=f"How many. [default: {_LIMIT}; with --json, all]", metavar="N")
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """List or search the recorded sessions, newest first."""
    from evidence_schema.browsing.search import END, Filter, find_sessions
    from rehearing.judge.findings import clipped
    from rehearing.report.terminal.parts import local_time, table
    from rehearing_cli.output import emit, remark, say, show

    since, before = (time and time.astimezone() for time in (since, before))
    wanted = Filter(
        text=search, tool=tool, failed=failed, model=model, prompt=prompt, scene=scene, since=since, before=before
    )
    with opened(config) as (_, store):
        if as_json and limit is None:
            start: int | None = END
            while start is not None:
                page = find_sessions(store, wanted, _PAGE, start)
                start = page.older
                for each in page.sessions:
                    emit(_as_json(each))
            return
        page = find_sessions(store, wanted, limit or _LIMIT)
    if as_json:
        for each in page.sessions:
            emit(_as_json(each))
    elif page.sessions:
        rows = [
            (
                each.id,
                local_time(each.time),
                each.scene or "",
                each.model or "",
                "failed" if each.failed else each.status,
                ", ".join(name + " (failed)" * (name in each.failed_tools) for name in each.tools),
                "".join(each.excerpt) if each.excerpt else clipped(each.opening, 80),
            )
            for each in page.sessions
        ]
        show([table(_HEADS, rows)])
    else:
        is_filtered = wanted != Filter()
        say("No session matches." if is_filtered else "No session is recorded yet. `rehearing import` brings some in.")
    if page.older is not None:
        remark(f"These are the newest {len(page.sessions):,}; --limit lists more.")


def _as_json(session: Listed) -> dict[str, object]:
    return asdict(session) | {"time": session.time.isoformat(), "excerpt": session.excerpt and "".join(session.excerpt)}
