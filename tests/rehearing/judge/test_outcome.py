"""What a run's sessions add up to."""

import pytest

from tests.chat import call, does, line, says, user


@pytest.mark.parametrize(("misled", "recovers", "reasons"), [(1, False, []), (2, False, ["lookups"]), (2, True, [])])
def test_a_look_up_that_is_lost_in_a_tenth_of_the_sessions_is_not_ok(project, misled, recovers, reasons):
    project.add(
        *(line(f"s{n}", user(f"Price of K{n}?"), *does("price", "5", sku=f"K{n}"), says("5.")) for n in range(20))
    )

    def model(request):
        _, asked, *steps = request["messages"]
        sku = asked["content"].removeprefix("Price of ").rstrip("?")
        if int(sku[1:]) >= misled:
            return None
        then = [call("price", sku=sku), says("5.")] if recovers else [says("I cannot tell.")]
        return [call("stock", sku=sku), *then][len(steps) // 2]

    project.models["new"] = model
    summary = project.run().summary
    assert (summary.counts["warning"], summary.reasons) == (misled, reasons)
