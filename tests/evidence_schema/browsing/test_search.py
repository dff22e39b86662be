"""Finding sessions, and the counts by tool, on both databases."""

import json
import random
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

from evidence_schema.browsing import indexing, search
from evidence_schema.browsing.search import END, Filter, find_sessions
from evidence_schema.browsing.tool_use import Cell, Version, tool_use
from evidence_schema.sessions.saving import delete_sessions, save_sessions, save_together
from evidence_schema.sessions.to_rows import to_rows
from evidence_schema.store import Store
from evidence_schema.upkeep.copying import copy_store
from rehearing.ingest.importers.session_lines import from_line
from rehearing.report.folder import write_folder
from tests.chat import cancellation, does, line, says, user

NOW = datetime(2027, 1, 1, tzinfo=UTC)
MONDAY = date(2026, 12, 28)


def session(given, days_ago=0, error=False, latency=None):
    made = from_line(given, NOW - timedelta(days=days_ago))
    for call in made.calls:
        call.latency_ms = latency
    if error:
        made.calls[-1].status = "error"
    return made


def found(store, text=None, **wanted):
    return [each.id for each in find_sessions(store, Filter(text=text, **wanted), 1000).sessions]


def test_a_search_finds_words_wherever_they_stand_and_takes_signs_as_text(store):
    result = json.dumps({"note": "已经退款了\nStraße", "mail": "jo@example.com"})
    talks = {
        "a": [user("It's 100% broken."), *does("issue_refund", result, order="A105"), says("Refunded, Émile.")],
        "b": [user("100 of example com, jo. Broken it's"), says('Привет \x00\ud83d "x" NEAR(')],
    }
    save_sessions(store, [session(line(key, *talk)) for key, talk in talks.items()])
    for text in (
        "REFUND",
        "a10",
        "退款",
        "了",
        "经退款",
        "straße",
        "émile",
        "jo@example.com",
        "100%",
        "%",
        '"100% broken"',
    ):
        assert found(store, text) == ["a"], text
    assert found(store, "привет") == found(store, "NEAR(") == found(store, "\x00") == ["b"]
    assert found(store, "broken it's") == ["b", "a"]
    for text in ("shop", "退了", "a105 привет", "'; --", "a:*|b", "x" * 5000):
        assert found(store, text) == [], text


def test_any_filters_and_pages_give_what_a_plain_scan_gives(store, monkeypatch):
    monkeypatch.setattr(search, "_NEAR", 5)
    monkeypatch.setattr(indexing, "_PER_MILLISECOND", 4)
    rng, kept = random.Random(1), {}
    for _ in range(8):
        batch = {}
        for number in rng.sample(range(60), 12):
            steps = does(rng.choice(["find", "cancel"]), rng.choice(["red lamp", "blue lamp", "desk"]))
            given = line(f"s{number}", user("Hi."), *steps, model=rng.choice("mn"), scene=rng.choice(["x", None]))
            batch[given["id"]] = session(given, rng.randrange(3), error=rng.random() < 0.3)
        save_together(store, [to_rows(session) for session in batch.values()], replace=True)
        gone = rng.sample(sorted(kept := kept | batch), 3)
        with store.writing() as connection:
            delete_sessions(connection, gone)
        kept = {key: each for key, each in kept.items() if key not in gone}
    for _ in range(40):
        choices = {"text": ["lamp", "blue lam"], "tool": ["find"], "failed": [True], "model": ["m"], "scene": ["x"]}
        choices |= {"since": [NOW - timedelta(days=1)], "before": [NOW]}
        wanted = Filter(**{name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.3})
        expected = [
            each.id
            for each in kept.values()
            if (wanted.text or "") in each.calls[0].result.text
            and wanted.tool in (None, each.calls[0].call.name)
            and (each.calls[0].status == "error" or not wanted.failed)
            and wanted.model in (None, each.model)
            and wanted.scene in (None, each.scene)
            and (wanted.since or each.time) <= each.time < (wanted.before or NOW + timedelta(1))
        ]
        listed, start = [], END
        while start is not None:
            page = find_sessions(store, wanted, 7, start, most_read=9)
            listed, start = listed + page.sessions, page.older
        assert sorted(each.id for each in listed) == sorted(expected)
        assert [each.time for each in listed] == sorted((each.time for each in listed), reverse=True)
    uses = tool_use(store, MONDAY, MONDAY).values()
    assert sum(use.calls for use in uses) == len(kept)
    assert sum(use.errors for use in uses) == sum(each.calls[0].status == "error" for each in kept.values())


def test_calls_are_counted_by_tool_version_and_week_and_move_with_the_store(store, tmp_path):
    recent = [session(cancellation(n, prompt_version="v1"), error=n < 2, latency=2000 if n else 40) for n in range(5)]
    save_sessions(store, [*recent, session(cancellation(9), days_ago=7)])
    with closing(Store(f"sqlite:///{tmp_path / 'copy.db'}")) as copy:
        copy_store(store, copy)
        assert found(copy, "a109") == ["s9"]
        assert found(copy, tool="cancel", failed=True) == ["s1", "s0"]
        assert found(copy, tool="find", failed=True) == []
        use = tool_use(copy, MONDAY, MONDAY)[Cell("cancel", Version("old", "v1"), MONDAY)]
    assert (use.calls, use.errors, use.latency_ms(0.1), use.latency_ms(0.5)) == (5, 2, 40, 2000)


def test_sessions_that_were_stored_without_an_index_get_one_even_if_damaged(store, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(indexing, "add", lambda *_: None)
        save_sessions(store, [session(cancellation(number)) for number in range(3)])
    with store.writing() as connection:
        connection.exec_driver_sql("UPDATE content SET body = '{' WHERE body LIKE '%%Cancel order A101%%'")
        indexing.add_missing(connection)
        indexing.add_missing(connection)
    assert found(store, "dollars") == ["s2", "s1", "s0"]
    assert sum(use.calls for use in tool_use(store, MONDAY, MONDAY).values()) == 6


def test_the_command_lists_recordings_and_erasing_one_leaves_no_word_of_it(project):
    project.add(cancellation(1), line("odd", user("Zebrafish \x1b[31m"), *does("quagga_tool"), says("No.")))
    folder = write_folder(project.config, [project.run()])
    assert [json.loads(each)["id"] for each in project.cli("sessions", "--json").stdout.splitlines()] == ["odd", "s1"]
    listed = project.cli("sessions", "--search", "zebra", "--config", folder / "rehearing.toml").stdout
    assert "Zebrafish \\x1b[31m" in listed
    assert "s1" not in listed
    assert project.cli("prune", "--session", "odd", "--yes").returncode == 0
    for path in project.folder.rglob("evidence.db*"):
        assert b"ebrafish" not in path.read_bytes()
    assert [row[0] for row in project.sql("SELECT tool_name FROM tool_week ORDER BY 1")] == ["cancel", "find"]
