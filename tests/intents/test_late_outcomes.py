"""Outcomes that come after the answer, after the last attempt or after a person's verdict, and calls made by others."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
import requests

from tests.intents.lab import DAY, HOUR, KINDS, MINUTE, outcomes, standing
from tests.support.shop import Api, order_path, refusal
from tests.support.waiting import until


def learn(shop, by):
    if by == "webhook":
        shop.gateway.deliver_new()
        shop.rest()
    elif by == "catch-up":
        shop.service.sql("UPDATE catch_ups SET due_at = now() WHERE tenant_id = %s", shop.id)
        until(
            lambda: shop.service.sql("SELECT 1 FROM catch_ups WHERE tenant_id = %s AND finished_at <= now()", shop.id)
        )
        shop.rest()
    else:
        shop.pass_time(7 * HOUR)


def given_up(shop, kind, how):
    """An order whose intent made one unanswered attempt, and will make no other."""
    order = shop.in_doubt(kind, acted=False, max_attempts=1)
    shop.pass_time(2 * MINUTE)
    assert standing(shop.intent(order, kind)) == ("pending", True, "out_of_attempts")
    if how == "canceled":
        shop.steer(order, kind, "cancel")
    elif how == "failed":
        shop.steer(order, kind, "resolve", outcome="failed")
    assert shop.at_rest(order, kind)["state"] == how
    return order


def refund_as_the_application(shop, intent):
    fields = {"payment_intent": intent["payment"], "amount": intent["amount"], "metadata[tillwatch]": intent["tag"]}
    headers = {
        "Authorization": f"Bearer {shop.gateway.api_key}",
        "Content-Type": "application/x-www-form-urlencoded",
        "Idempotency-Key": intent["idempotency_key"],
    }
    return requests.post(f"{shop.gateway.base_url}/v1/refunds", urlencode(fields), headers=headers).json()["id"]


@pytest.mark.parametrize("succeeded", [True, False])
def test_a_pending_refund_is_reserved_never_retried_and_settled_by_polling(shop, succeeded):
    shop.gateway.pending_refunds = True
    order = shop.begin("refund")

    shop.pass_time(5 * DAY)
    intent = shop.intent(order, "refund")
    assert (standing(intent), shop.order(order)["refund_pending"]) == (("pending", False, None), 400)
    assert refusal(shop.ask(order, "more", "refund", amount=601)) == (409, "exceeds_refundable")

    shop.gateway.settle(intent["gateway_id"], succeeded)
    learn(shop, "poll")

    shown = shop.order(order)
    assert shown["intents"][0]["state"] == ("succeeded" if succeeded else "failed")
    assert (shown["refunded"], shown["refund_pending"]) == (400 if succeeded else 0, 0)
    assert len(shop.gateway.calls("refund")) == 1


@pytest.mark.parametrize(("outcome", "state"), [("captured", "succeeded"), ("failed", "failed")])
def test_a_slow_charge_is_settled_by_polling(shop, outcome, state):
    order = shop.begin("charge", method=shop.gateway.saved_method(slow=True))
    pending = shop.at_rest(order, "charge")
    assert pending["state"] == "pending"

    shop.gateway.advance(pending["payment"], outcome)
    learn(shop, "poll")

    assert (shop.intent(order, "charge")["state"], len(shop.gateway.calls("charge"))) == (state, 1)


@pytest.mark.parametrize("how", ["pending", "canceled", "failed"])
@pytest.mark.parametrize(
    ("kind", "by"), [("refund", "webhook"), ("refund", "poll"), ("charge", "webhook"), ("charge", "poll")]
)
def test_a_late_call_settles_an_intent_that_was_given_up(shop, kind, how, by):
    order = given_up(shop, kind, how)

    shop.arrive_late(kind)
    learn(shop, by)

    assert standing(shop.intent(order, kind)) == ("succeeded", False, None)
    assert (len(shop.gateway.moved(kind)), shop.order(order)["attention"]) == (1, [])


@pytest.mark.parametrize("by", ["webhook", "catch-up"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_event_settles_an_intent_after_polling_has_ended(shop, kind, by):
    order = given_up(shop, kind, "failed")
    shop.pass_time(200 * DAY)
    assert shop.service.sql("SELECT subject FROM reads WHERE tenant_id = %s", shop.id) == []

    shop.arrive_late(kind)
    learn(shop, by)

    assert shop.intent(order, kind)["state"] == "succeeded"


def test_a_refund_that_fails_after_succeeding_fails_its_intent(shop):
    order = shop.begin("refund")

    shop.gateway.settle(shop.at_rest(order, "refund")["gateway_id"], succeeded=False)
    learn(shop, "webhook")

    assert standing(shop.intent(order, "refund")) == ("failed", False, "reversed")
    assert (shop.order(order)["status"], len(shop.gateway.calls("refund"))) == ("paid", 1)
    assert "reversed" in shop.order(order)["attention"]


def test_a_sync_that_races_the_webhook_makes_one_change(shop):
    order = shop.in_doubt("capture", acted=False)
    shop.arrive_late("capture")
    version = shop.order(order)["version"]

    with ThreadPoolExecutor() as pool:
        synced = pool.submit(Api(shop.base, shop.token).post, order_path(order) + "/sync", wait=30)
        shop.gateway.deliver_new()
    shop.rest()

    assert synced.result().json()["status"] == "paid"
    changes = [each["action"] for each in shop.items("/audit", order=order) if each["version"] > version]
    assert changes == ["payment.synced", "intent.succeeded"]


@pytest.mark.parametrize(("gateway", "by"), [("stripe", "webhook"), ("stripe", "poll"), ("no_keys", "poll")])
def test_a_call_that_the_application_makes_is_reserved_watched_and_settled(new_shop, gateway, by):
    shop = new_shop(gateway)
    order = shop.begin("refund", sent_by="application")
    intent = shop.at_rest(order, "refund")
    assert (intent["state"], outcomes(intent), intent["next_attempt_at"]) == ("pending", ["unknown"], None)
    assert refusal(shop.ask(order, "more", "refund", amount=601, sent_by="application")) == (409, "exceeds_refundable")

    made = refund_as_the_application(shop, intent)
    learn(shop, by)

    intent = shop.intent(order, "refund")
    assert (intent["state"], intent["gateway_id"], len(shop.gateway.calls("refund"))) == ("succeeded", made, 1)


@pytest.mark.parametrize("gateway", ["stripe", "no_keys"])
def test_a_call_that_the_application_never_makes_is_flagged_and_never_sent(new_shop, gateway):
    shop = new_shop(gateway)
    order = shop.begin("refund", sent_by="application")

    shop.pass_time(30 * MINUTE)
    assert not shop.intent(order, "refund")["needs_review"]
    shop.pass_time(31 * MINUTE)
    assert shop.steer(order, "refund", "force").ok

    assert standing(shop.at_rest(order, "refund")) == ("pending", True, "not_seen")
    assert shop.steer(order, "refund", "resolve", outcome="failed").json()["state"] == "failed"
    assert (shop.order(order)["refund_pending"], shop.gateway.calls("refund")) == (0, [])
