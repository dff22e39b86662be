"""`rehearing diff`."""

from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from rehearing.errors import UserError
from rehearing_cli.options import AsJson, ConfigFile, Done, Exit, config_at

if TYPE_CHECKING:
    from evidence_schema.store import Store
    from rehearing.config.settings import Config
    from rehearing.run.diffing import Selection

_SIDE = "A session id, a model, a prompt version, MODEL@PROMPT, a configured version, or a file of sessions."


def diff(
    baseline: Annotated[str, typer.Argument(help=_SIDE)],
    target: Annotated[str, typer.Argument(help="The same, for the other side.")],
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(help="Write the report here, not to .rehearing/diff.html.", metavar="FILE")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Compare two sessions step by step, or two recorded versions scene by scene. Only the reader is asked."""
    from evidence_schema.sessions.loading import load_sessions
    from evidence_schema.store import Store
    from rehearing.files import write_text
    from rehearing.ingest.opening import open_store
    from rehearing.report import machine
    from rehearing.report.page.of_diff import diff_page
    from rehearing.report.terminal.of_diff import session_lines, version_lines
    from rehearing.run import diffing
    from rehearing.run.folders import diff_report_of
    from rehearing.run.readers import configured_reader
    from rehearing_cli.output import emit, remark, say, show

    settings = config_at(config)
    with ExitStack() as stack:
        files = (baseline, target) if Path(baseline).is_file() and Path(target).is_file() else ()
        if files:  # files are compared without being kept
            folder = stack.enter_context(TemporaryDirectory())
            store = stack.enter_context(closing(Store(f"sqlite:///{folder}/diff.db")))
            sides = [_from_file(store, settings, Path(name), mark) for name, mark in ((baseline, "a/"), (target, ""))]
        else:
            store = stack.enter_context(closing(open_store(settings)))
            sides = [diffing.select(store, settings, name) for name in (baseline, target)]
        with configured_reader(settings, store) as reader:
            found = diffing.diff(store, settings, sides[0], sides[1], reader)
        if not found.results:
            raise UserError(f"{baseline} and {target} share no scene and no opening message, so nothing pairs up.")
        if as_json:
            for result in found.results:
                emit(machine.result_json(result) | {"baseline_id": result.reference_id, "scene": result.scene})
        elif found.target.is_session:
            was, now = (next(load_sessions(store, side.ids)) for side in sides)
            show(session_lines(settings, found, was, now))
        else:
            show(version_lines(found))
        page = html or diff_report_of(settings)
        write_text(page, diff_page(settings, store, found, files))
        (remark if as_json else say)(f"Report: {page}")
    if any(result.verdict == "fail" for result in found.results):
        raise Done(Exit.REGRESSED)


def _from_file(store: Store, config: Config, path: Path, mark: str) -> Selection:
    """`mark` keeps the two files' sessions apart where they have the same ids."""
    from evidence_schema.sessions.candidates import recorded_ids
    from rehearing.conversation.masking import Masker
    from rehearing.ingest.importers.loading import Importer
    from rehearing.run.diffing import Selection
    from rehearing_cli.output import remark

    before = set(recorded_ids(store))
    importer = Importer(store, remark, id_prefix=mark, masker=Masker(config.privacy))
    importer.add_file(path)
    if importer.counts.problems:
        raise Done(Exit.BAD_INPUT)
    return Selection(path.name, [row[0] for row in recorded_ids(store) if row not in before])
