"""Shadow mode: the old system still makes the calls, and we say what we would have done."""

import pytest

from tests.intents.lab import DAY, HOUR, KINDS, MINUTE
from tests.support.shop import refusal


@pytest.fixture
def shop(new_shop):
    return new_shop(shadow=True)


def findings(shop, **params):
    lines = shop.items("/shadow", **params)
    return {each["intent"]["order"]: (each["would"], each["finding"], each["gateway_shows"]) for each in lines}


def test_shadowed_intents_are_never_sent_even_after_the_cut_over(shop):
    orders = {kind: shop.begin(kind) for kind in KINDS}
    assert shop.order(orders["refund"])["refund_pending"] == 0

    shop.configure(shadow=False)
    assert shop.ok("POST", "/intents/force", {"reason": "the cut-over"})["count"] == 0
    assert refusal(shop.steer(orders["capture"], "capture", "force")) == (409, "intent_settled")
    assert shop.ask(orders["capture"], "capture", "capture").json()["state"] == "shadowed"
    shop.pass_time(HOUR, DAY)

    assert [each for each in shop.gateway.requests if each.method == "POST"] == []
    assert shop.ask(orders["refund"], "refund:2", "refund", amount=1000, wait=30).json()["state"] == "succeeded"


def test_the_report_shows_where_the_old_system_acted_differently(shop):
    expected = {}
    for amount, old_system, line in [
        (400, [400], ("send", "same", [400])),
        (400, [], ("send", "missing", [])),
        (400, [300], ("send", "other_amount", [300])),
        (400, [400, 400], ("send", "repeated", [400, 400])),
        (1001, [], ("refuse", "same", [])),
    ]:
        order = shop.begin("refund", amount=amount)
        expected[order] = line
        for each in old_system:
            shop.gateway.refund(shop.payment(order), each)
    canceled, payment = shop.paid_order(outcome="authorized")
    shop.ok("POST", f"/orders/{canceled}/cancel", {})
    assert shop.ask(canceled, "capture", "capture").json()["code"] == "order_canceled"
    shop.gateway.capture(payment)
    expected[canceled] = ("refuse", "done_despite_refusal", [1000])

    shop.gateway.deliver_new()
    shop.rest()

    assert findings(shop) == expected
    differences = {order: line for order, line in expected.items() if line[1] != "same"}
    assert findings(shop, differences="true", limit=2) == differences


def test_the_report_learns_of_a_slow_old_system_with_no_webhook(shop):
    order = shop.begin("refund")
    shop.pass_time(15 * MINUTE)
    assert findings(shop)[order] == ("send", "missing", [])

    shop.gateway.refund(shop.payment(order), 400)
    shop.pass_time(13 * HOUR)

    assert findings(shop)[order] == ("send", "same", [400])
