"""The rules of confirmation, case by case."""

import pytest

from rehearing.judge.codes import Code
from rehearing.judge.confirmation.tally import MOST_DRAWS, Tally
from rehearing.judge.findings import finding
from rehearing.judge.suspects import Suspect

WRITE, LEAK, READ = Code.WRONG_ARGUMENTS, Code.LEAKED_PROMPT, Code.READ_DROPPED


def tally(code, target, baseline, reach=0, live=True, author="baseline", **rest):
    """Each draw is `x` where it shows the suspect, and `.` where it does not."""
    suspect = Suspect("subject", 0, reach, (finding(code, "it differs."),))
    target, baseline = ([suspect if sign == "x" else None for sign in draws] for draws in (target, baseline))
    return Tally(suspect, target, baseline, bar=67 if code.level == "fail" else 20, live=live, author=author, **rest)


@pytest.mark.parametrize(
    ("code", "target", "baseline", "settings", "standing"),
    [
        (WRITE, "xx", "..", {}, None),
        (WRITE, "xxxx", "....", {}, "confirmed"),
        (WRITE, "xx", "..", {"is_pooled": True}, "confirmed"),
        (WRITE, "xx", "xx", {"is_pooled": True}, None),
        (WRITE, "...", "...", {}, "wavering"),
        (WRITE, "...", "...", {"baseline_rounds": ["shown"]}, "unsteady"),
        (WRITE, "...", ".x.", {}, "unsteady"),
        (LEAK, "...", "...", {}, "noise"),
        (READ, "..", "", {}, "noise"),
        (WRITE, "x" * 8, "x" * 8, {}, "drift"),
        (WRITE, "x" * 8, "x" * 8, {"author": None}, "unsteady"),
        (WRITE, "x" * 7, "", {"live": False, "author": None}, None),
        (WRITE, "x" * 8, "", {"live": False, "author": None}, "unconfirmed"),
        (WRITE, "x" * 8, "", {"live": False, "author": "target"}, "drift"),
        (Code.EXPECTATION_BROKEN, "x" * 8, "x" * 8, {"reach": None}, "confirmed"),
    ],
)
def test_what_the_draws_show(code, target, baseline, settings, standing):
    assert tally(code, target, baseline, **settings).standing == standing


def test_the_target_stops_where_a_clean_baseline_would_settle_it_and_the_baseline_catches_up():
    assert tally(WRITE, "xxx", "").wants_target(8)
    assert not tally(WRITE, "xxxx", "").wants_target(8)
    assert tally(WRITE, "xxxx", "...").wants_baseline()
    settled = tally(WRITE, "xxxx", "....")
    assert not settled.wants_baseline()
    assert not settled.wants_target(MOST_DRAWS)


def test_a_failure_whose_draws_ran_out_is_never_let_through():
    assert [(found.level, found.standing) for found in tally(WRITE, "xx", "").findings()] == [("fail", "unconfirmed")]


def test_other_sessions_confirm_only_the_cause_that_they_share():
    suspect, other = (Suspect("write", 0, 0, (finding(code, "it differs."),)) for code in (Code.UNPARSED_CALL, WRITE))
    (found,) = Tally(suspect, [other, None], [None] * 2, bar=67, live=True, author=None, is_pooled=True).findings()
    assert (found.code, found.pooled) == (Code.UNPARSED_CALL, True)
