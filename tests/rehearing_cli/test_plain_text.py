"""Whatever a session holds, every command shows it as text."""

import json
import re
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from typer.testing import CliRunner

from rehearing.report.escaping import for_json, for_markdown
from rehearing_cli.main import app
from tests.chat import call, does, line, says, user

NASTY = (
    "::error::[/x][red]<script>a()</script>\x1b[2J\x9b1m\x07\x7f\u202e\r\n::stop::##[group]*b*|`c`![i](http://x.test)"
)
ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\u2028]|^\s*::\w|##\[", re.MULTILINE)


def session(id, value):
    tool = f"cancel{NASTY}"
    return line(id, user(NASTY), *does(tool, NASTY, **{NASTY: value}), says(NASTY), scene=NASTY, tier="P0")


def printed(project, *command):
    if command[0] == "check":  # it changes the import path
        return project.cli(*command).stdout
    return CliRunner().invoke(app, [*map(str, command), "--config", str(project.config.path)]).stdout


def test_markup_and_escapes_stay_text_in_every_command(project, prefect_api):
    good, bad = f"{NASTY}good", f"{NASTY}bad"
    project.add(session(good, f"1{NASTY}"), line(f"{NASTY}unfit", user("Hi"), call(NASTY), says("Done")))
    project.models["new"] = lambda r: len(r["messages"]) == 2 and call(f"cancel{NASTY}", **{NASTY: f"2{NASTY}"})
    ran = project.cli("run", "--target", "new", "--all", "--junit", "out.xml", "--markdown", "out.md", "--json")
    assert ran.returncode == 1, ran.stderr
    run = json.loads(ran.stdout)
    assert run["results"][0]["session_id"] == good
    project.add(session(bad, "3"))
    project.sql("UPDATE regression_run SET target_version = (SELECT max(scene_name) FROM request_session)")
    commands = [("show", good), ("show", good, "--full"), ("show", run["regression_id"]), ("runs",), ("check",)]
    commands += [("diff", good, bad), ("scenes",), ("review",)]
    shown = {"run": ran.stderr, "run --json": ran.stdout, "ambiguous": project.cli("show", "::").stderr}
    for command in [
        *commands,
        *((*c, "--json") for c in commands if "--full" not in c),
        ("show", good, "--request", 2),
    ]:
        shown[command] = printed(project, *command)
    xml, markdown = ((project.folder / name).read_bytes().decode() for name in ("out.xml", "out.md"))
    shown["junit"] = ElementTree.fromstring(xml).find(".//failure").get("message")
    assert [key for key, text in shown.items() if "[/x][red]<script>a()</script>" not in text] == []
    assert [key for key, text in (shown | {"xml": xml, "markdown": markdown}).items() if ACTIVE.search(text)] == []
    page = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    assert "[/x][red]&lt;script&gt;a()" in page
    assert not {"script", "a", "img", "em"} & set(re.findall(r"<(\w+)", page))
    assert page.count("<code>") == 1  # the summary's own hint


def test_escaped_json_is_the_same_value():
    value = {NASTY: [NASTY, "\u2028\ud83d 好 \\##[", "##", []]}
    assert (json.loads(for_json(value)), ACTIVE.search(for_json(value))) == (value, None)


def test_markdown_mentions_and_references_nothing():
    assert not re.search(r"(?i)@|#1|GH-1|:smile:|www\.", for_markdown("@team #12 GH-12 :smile: WWW.x.test"))
