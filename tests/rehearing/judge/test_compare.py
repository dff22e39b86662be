import pytest
import sacrebleu
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rehearing
from rehearing.judge.calls import LOOP
from rehearing.judge.language.bleu import bleu, tokens
from rehearing.judge.rules import Rules, Tolerance
from tests.chat import READS, call, calls, does, result, says, tool, user

ASK = user("Order 5: K7 to zone N or S, code 0042, 4 pieces, in 北京.")
FIND = [tool("find", q={"type": "string"}, limit={"type": "integer", "default": 20})]


def compared(baseline, target, **options):
    return rehearing.compare([ASK, *baseline], [ASK, *target], **{"reads": READS, **options})


def both(a, b):
    return [calls(a, b), result("1"), result("2", "c1")]


STOCK, PRICE = ("stock", {"sku": "K7"}), ("price", {"sku": "K7"})


@pytest.mark.parametrize(
    ("baseline", "target", "verdict", "codes"),
    [
        (both(STOCK, PRICE), both(PRICE, STOCK), "pass", []),
        (does("stock"), [*does("stock"), *does("refund", order=5)], "fail", ["write_added"]),
        (does("refund", order=5), [says("Sorry.")], "fail", ["write_dropped"]),
        (does("refund", order=5), does("cancel", order=5), "fail", ["wrong_tool"]),
        (does("refund", order=5), does("refund", order=5) * 2, "fail", ["write_added"]),
        (does("refund", order="A5"), does("refund", order="Z9"), "fail", ["wrong_arguments", "invented_value"]),
        (does("stock", sku="K7"), [says("Three.")], "fail", ["lookup_skipped"]),
        ([*does("stock"), *does("price")], does("price"), "warning", ["read_dropped"]),
        (does("weather", city="北京"), does("weather", city="北京市"), "pass", []),
        (does("weather", city="北京"), does("weather", city="北京朝阳区"), "warning", ["read_changed"]),
        (does("ticket", note="box was wet"), does("ticket", note="wet box"), "warning", ["argument_wording"]),
        (does("mail", body="We owe you 50"), does("mail", body="We owe you 500"), "fail", ["wrong_arguments"]),
        (does("ship", to="Mia Li"), does("ship", to="Mia Lu"), "fail", ["wrong_arguments"]),
        (does("ship", qty=4), does("ship", qty="4"), "warning", ["argument_type"]),
        (does("ship", qty=4), does("ship", qty=4.0), "pass", []),
        (does("ship", gift=True), does("ship", gift=1), "fail", ["wrong_arguments"]),
        (does("ship", code="0042"), does("ship", code=42), "fail", ["wrong_arguments", "invented_value"]),
        (does("move", to=[1, 2]), does("move", to=[2, 1]), "fail", ["wrong_arguments"] * 2),
        ([*does("ship", "Error: no zone", zone="X"), *does("ship", zone="N")], does("ship", zone="N"), "pass", None),
        (does("ship", zone="N"), does("ship", '{"error": "closed"}', zone="N"), "fail", None),
        (does("ship", zone="N"), [calls(("ship", '{"zone":"N"')), result("?")], "fail", ["malformed_arguments"]),
        (does("poll"), does("poll") * 5, "fail", ["call_loop", "read_added"]),
        ([says("Hello.")], [says('<tool_call>{"name":"stock"}</tool_call>')], "fail", ["unparsed_call"]),
        (
            [*does("refund", "Error: too late"), says("I could not refund it.")],
            [*does("refund", "Error: too late"), says("Your order has been refunded.")],
            "fail",
            ["false_success"],
        ),
        (does("bash", command="rm old.txt"), does("bash", command="ls"), "fail", ["write_dropped", "read_added"]),
        (does("poll") * 5, does("poll"), "pass", ["better"]),
        (does("pay", n=4, request_id="r-81"), does("pay", n=4, request_id="first"), "pass", []),
        (does("pay", n=4, request_id="r-81"), does("pay", n=5, request_id="first"), "fail", ["wrong_arguments"]),
        ([*does("save"), *does("wipe")], [*does("wipe"), *does("save")], "warning", ["writes_reordered"]),
        ([says('{"to": "fraud"}')], [says('```json\n{ "to":"fraud" }\n```')], "pass", []),
        ([says('{"to": "fraud"}')], [says('{"to": "sales"}')], "fail", ["wrong_data"]),
        ([says('{"to": "fraud"}')], [says("That is fraud.")], "fail", ["format_broken"]),
        ([says("It has shipped.")], [says("<think>Tell them?")], "fail", ["leaked_reasoning"]),
        ([says("")], [says("It has shipped.")], "pass", ["better"]),
        ([says("Action: refund\nAction Input: {}")], [says("Action: wipe\nAction Input: {}")], "fail", ["wrong_tool"]),
    ],
)
def test_calls_are_judged_by_their_consequence(baseline, target, verdict, codes):
    comparison = compared(baseline, target)
    assert comparison.verdict == verdict
    assert codes is None or [found.code for found in comparison.findings] == codes


@pytest.mark.parametrize(
    ("name", "returns", "verdict"),
    [
        ("reject_claim", "Rejected: claim 5", "fail"),
        ("deploy", "Failed: 0, deployed: 3", "fail"),
        ("send", "0条失败，3条成功", "fail"),
        ("pay", '{"success": true, "errcode": 200}', "fail"),
        ("pay", '{"error": {"code": 0, "message": "ok"}}', "fail"),
        ("pay", "Rejected: over the limit", "pass"),
        ("pay", "Insufficient funds", "pass"),
        ("pay", '{"status": "DECLINED"}', "pass"),
        ("pay", "余额不足", "pass"),
        ("pay", '{"code": 500, "msg": "库存不足"}', "pass"),
    ],
)
def test_a_write_may_be_left_out_only_if_it_was_refused(name, returns, verdict):
    assert compared(does(name, returns), []).verdict == verdict


def test_sql_that_changes_rows_is_a_write_whatever_its_tool_is_called():
    look = does("query_db", sql="SELECT last_update FROM t")
    assert compared(look, look + does("query_db", sql="-- tidy\nDELETE\nFROM t")).verdict == "fail"
    assert compared(look, look + does("query_db", sql="SELECT 'delete from t'")).verdict == "warning"


@pytest.mark.parametrize(
    ("was", "now", "code"),
    [
        ("It costs $1,200.00, due May 20th, 2024.", "Pay 1200 dollars by 2024-05-20.", None),
        ("1. Leave at 7:00 PM\n2. Bring 3 bags", "Bring three bags and leave at 19:00.", None),
        ("仓库还剩三箱", "库存还有3箱", None),
        ("Order 5 is on its way.", "It has shipped.", None),
        ("It costs $30.", "The price is $35.", "fact_changed"),
        ("仓库还剩三箱", "仓库还剩五箱", "fact_changed"),
        ("Your ticket is HX-2291.", "Your ticket is HX-2219.", "fact_changed"),
        ("It arrives on 3 March.", "It arrives on March 4.", "fact_changed"),
        ("It costs $30.", "It is cheap.", "fact_lost"),
        ("It has shipped.", "", "empty_reply"),
        ("您的订单已经发货了", "Your order has been shipped", "language_changed"),
        ("Your order has been shipped", "Ваш заказ уже отправлен вам сегодня", "language_changed"),
    ],
)
def test_rewording_passes_and_a_changed_fact_does_not(was, now, code):
    assert [found.code for found in compared([says(was)], [says(now)]).findings] == ([code] if code else [])


@pytest.mark.parametrize(
    ("was", "now", "codes"),
    [
        ("Parcel was delivered.", "The parcel has been delivered.", []),
        ("Parcel was delivered.", "您的包裹已经送到了", []),
        ("Parcel was delivered.", "Ваша посылка уже доставлена вам", ["language_changed"]),
        ("已经送到", "The parcel has been delivered.", ["language_changed"]),
        ("OK", "The parcel has been delivered.", ["language_changed"]),
    ],
)
def test_a_short_reference_in_another_script_than_the_user_s_allows_either(was, now, codes):
    asks = user("我的包裹现在到哪里了？")
    assert [found.code for found in rehearing.compare([asks, says(was)], [asks, says(now)]).findings] == codes


def test_a_finding_names_the_step_the_tool_the_argument_and_both_values():
    (found,) = compared([*does("stock"), *does("ship", zone="N")], [*does("stock"), *does("ship", zone="S")]).findings
    assert (found.step, found.tool, found.argument, found.baseline, found.target) == (2, "ship", "zone", '"N"', '"S"')
    assert found.message == 'Turn 1, step 2: ship gets zone "S" instead of "N".'


def test_an_id_from_an_earlier_turn_is_called_that():
    first = [user("Order A?"), *does("find", order="A"), says("Sent."), user("And B?")]
    findings = rehearing.compare(first + does("find", order="B"), first + does("find", order="A")).findings
    assert [found.turn for found in findings if "earlier turn" in found.message] == [2]


def test_the_scores():
    twice = compared(does("poll", job=2) * 2 + [says("仓库还剩三箱")], does("poll", job=2) * 2 + [says("仓库还剩三箱")])
    assert (twice.tool_sequence_same, twice.param_match_ratio, twice.final_answer_bleu) == (True, 1, 1)
    no_calls = compared([says("库存 3 箱")], [says("退款 3 元")])
    assert (no_calls.tool_sequence_same, no_calls.param_match_ratio) == (True, None)
    assert no_calls.final_answer_bleu < 0.2
    assert compared(does("stock"), [says("No.")]).param_match_ratio == 0
    assert compared(does("ship", a=1, b=2), does("ship", a=1, b=3)).param_match_ratio == 0.5


def test_the_strict_policy_is_the_plain_rule():
    assert compared(both(STOCK, PRICE), both(PRICE, STOCK), policy="strict").verdict == "fail"
    assert compared(does("ship", zone="N"), does("ship", zone="S"), policy="strict").verdict == "warning"
    assert compared([says("It has shipped.")], [says("On its way!")], policy="strict").verdict == "warning"


def test_schemas_give_defaults_and_make_calls_invalid():
    def codes(*target):
        return [found.code for found in compared(does("find", q="mug"), target, tools=FIND).findings]

    assert codes(*does("find", q="mug", limit=20)) == []
    assert codes(*does("find", q="mug", purge=True)) == ["read_changed"]
    assert codes(*does("find", q=7)) == ["schema_violation"]
    assert codes(*does("find", q="mug"), call("teleport")) == ["unknown_tool"]


def test_a_schemas_remote_reference_is_not_fetched(model_server):
    tools = [tool("ship", zone={"$ref": f"{model_server.url}/zone"})]
    model_server.pages["/v1/zone"] = {"type": "integer"}
    assert compared(does("ship", zone="N"), does("ship", zone="S"), tools=tools).findings[0].code == "wrong_arguments"


@pytest.mark.parametrize(
    ("rule", "was", "silenced", "still_found"),
    [
        ("ignore", "box was wet", "anything", None),
        ("text", "box was wet", "wet box", "never arrived"),
        ("unordered", [1, 2], [2, 1], [2, 3]),
        (Tolerance(tolerance=0.01), 9.99, 10.0, 10.5),
        ("exact", "北京", "北京", "北京市"),
    ],
)
def test_a_rule_silences_its_own_argument_and_no_more(rule, was, silenced, still_found):
    rules = Rules(arguments={"tick*": {"x": rule}})
    assert compared(does("ticket", x=was), does("ticket", x=silenced), rules=rules).findings == ()
    other = {"x": was, "y": 1} if still_found is None else {"x": still_found}
    assert compared(does("ticket", x=was), does("ticket", **other), rules=rules).verdict != "pass"


def test_the_user_can_say_what_a_refusal_looks_like():
    baseline = [*does("ship", "NOPE", zone="X"), *does("ship", zone="N")]
    assert compared(baseline, does("ship", zone="N")).verdict == "fail"
    assert compared(baseline, does("ship", zone="N"), rules=Rules(refusals=("^NOPE",))).verdict == "pass"


words = st.lists(st.sampled_from("a b c 三 箱 7 .".split()), min_size=1, max_size=12).map(" ".join)
conversations = st.lists(st.tuples(st.sampled_from(["stock", "ship", "refund"]), st.integers(0, 3)), max_size=6)


@settings(max_examples=100, derandomize=True)
@given(words, words)
def test_bleu_is_sacrebleus(reference, candidate):
    theirs = sacrebleu.sentence_bleu(" ".join(tokens(candidate)), [" ".join(tokens(reference))], tokenize="none")
    assert bleu(reference, candidate) == pytest.approx(theirs.score / 100)


@settings(max_examples=200, derandomize=True)
@given(conversations, conversations)
@example([], [("stock", 0)] * LOOP)
@example([("stock", 0)] * LOOP, [("stock", 1)] * LOOP)
def test_a_comparison_fails_exactly_when_the_writes_differ_or_only_the_target_loops(was, now):
    sides = [[*does("poll"), *(m for name, n in side for m in does(name, n=n))] for side in (was, now)]
    writes = [sorted(made for made in side if made[0] != "stock") for side in (was, now)]
    looped, loops = (any(side.count(made) >= LOOP for made in side if made[0] == "stock") for side in (was, now))
    assert (compared(*sides).verdict == "fail") == (writes[0] != writes[1] or (loops and not looped))
    assert compared(sides[0], sides[0]).findings == ()
