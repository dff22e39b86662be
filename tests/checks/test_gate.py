import pytest

from checks.gate import check
from tests.chat import call, calls, cancellation, does, line, result, says, user
from tests.evidence_schema.test_store import save


def prompted(id, prompt, **rest):
    messages = [{"role": "system", "content": prompt}, user("Hi"), says("Hello")]
    return {"id": id, "model": "m", "prompt_version": "v1", "messages": messages, **rest}


def test_every_unfit_session_is_named_with_its_reason_and_failed_ones_are_fit(store):
    unfit = {
        "no result": (line("", user("Hi"), call("f"), says("Done")), "have no result"),
        "orphan": (line("", user("Hi"), result("3"), says("Done")), "answer no call"),
        "empty": (line(""), "no decision"),
        "no model": (line("", user("Hi"), says("Hello"), model=None), "--model"),
        "one label": (line("", user("Hi"), says("Hello"), prompt_version="old"), "are both"),
        "cut": (line("", user("Hi"), says("Hel"), rehearing={"status": "incomplete"}), "cut off"),
    }
    fit = [
        line("failed", user("Hi"), *does("f", "Error: no"), says("Sorry"), success=False),
        line("ends on a call", user("Hi"), calls(("f", {}), ("g", {})), result("1")),
        line("ends on the user", user("Hi"), says("Hello"), user("Bye")),
        {"id": "no prompt", "model": "m", "messages": [user("Hi"), says("Hello")]},
    ]
    save(store, *fit, *(given | {"id": key} for key, (given, _) in unfit.items()))
    checked = check(store)
    assert checked.sessions == 10
    assert checked.offenders.keys() == unfit.keys()
    assert [key for key, (_, reason) in unfit.items() if reason not in checked.offenders[key][0]] == []


def test_rows_that_were_lost_from_the_store_are_noticed(store):
    save(store, *map(cancellation, range(30)))
    with store.writing() as connection:
        connection.exec_driver_sql("DELETE FROM tool_call_log WHERE session_id = 's1' AND call_order = 1")
        connection.exec_driver_sql("DELETE FROM decision_snapshot WHERE session_id = 's2' AND step_no = 2")
        connection.exec_driver_sql(
            """DELETE FROM content WHERE body = '{"role":"user","content":"Cancel order A103."}'"""
        )
    reasons = {key: " ".join(found) for key, found in check(store).offenders.items()}
    assert list(reasons) == ["s1", "s2", "s3"]
    assert "calls has gaps" in reasons["s1"]
    assert "no decision that made them" in reasons["s2"]
    assert "not whole" in reasons["s3"]
    with store.writing() as connection:
        connection.exec_driver_sql("UPDATE request_session SET model_name = NULL")
    assert len(check(store).offenders) == 30
    assert list(check(store, ["s7"]).offenders) == ["s7"]


@pytest.mark.parametrize(
    ("prompts", "offenders"),
    [
        (["Today is 2026-12-01. Help Alice Wong.", "Today is 2026-12-02. Help Bob."], []),
        (["Today is Monday, January 4. Be brief.", "Today is Friday, February 12. Be brief."], []),
        (["今天是12月1日，用户是张三。请简短回答。", "今天是12月2日，用户是李四。请简短回答。"], []),
        ([f"Answer from these notes. {' '.join([w] * 9)}. Be brief." for w in "ab cd ef gh ij kl".split()], []),
        (["If unsure, ask the user."] * 2 + ["If unsure, decide alone."], ["s2"]),
        (["如果用户意图不明确，请向用户确认", "如果用户意图不明确，请自行判断"], ["s0", "s1"]),
        (["Refund up to 100 dollars."] * 2 + ["Refund up to 500 dollars."], ["s2"]),
        ([f"It is 2026-12-0{i}. {'Never' if i == 5 else 'Always'} ask first." for i in range(1, 7)], ["s4"]),
    ],
)
def test_a_label_may_stand_for_a_template_but_not_for_two_prompts(project, prompts, offenders):
    project.add(*(prompted(f"s{i}", prompt) for i, prompt in enumerate(prompts)))
    project.add(prompted("another agent's", "Something else altogether.", agent="other"))
    with project.store() as store:
        assert list(check(store).offenders) == offenders
