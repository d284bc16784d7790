"""Answers that are lost, refused or unclear, at gateways that can and cannot tell what became of a call."""

import pytest

from tests.intents.lab import DAY, HOUR, KINDS, MINUTE, outcomes, standing
from tests.support.shop import refusal
from tests.support.waiting import until

AMOUNTS = {"capture": 1000, "refund": 400, "void": 1000, "charge": 1000}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", ["reset", "502"])
def test_a_call_whose_answer_is_lost_is_found_by_a_read(shop, kind, how):
    shop.gateway.faults.lose_answer(kind, how)

    intent = shop.at_rest(shop.begin(kind), kind)

    assert (intent["state"], outcomes(intent)) == ("succeeded", ["unknown"])
    assert (shop.gateway.moved(kind), len(shop.gateway.calls(kind))) == ([AMOUNTS[kind]], 1)


def test_a_call_that_times_out_is_found_by_a_read(new_shop, unmanned):
    unmanned.work(GATEWAY_TIMEOUT_SECONDS=1.5, RETRY_BASE_SECONDS=0.2)
    shop = new_shop(on=unmanned)
    shop.gateway.faults.lose_answer("refund", "timeout")

    intent = shop.until_intent(shop.begin("refund"), "refund", state="succeeded")

    assert outcomes(intent) == ["unknown"]
    assert (shop.gateway.moved("refund"), len(shop.gateway.calls("refund"))) == ([400], 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_call_that_never_arrived_is_sent_again_only_after_its_lease(shop, kind):
    order = shop.in_doubt(kind, acted=False)
    assert shop.steer(order, kind, "force").ok
    assert (shop.at_rest(order, kind)["state"], len(shop.gateway.calls(kind))) == ("pending", 1)

    shop.pass_time(2 * MINUTE)

    first, second = shop.gateway.calls(kind)
    assert (first.key, first.body) == (second.key, second.body)
    assert (shop.intent(order, kind)["state"], shop.gateway.moved(kind)) == ("succeeded", [AMOUNTS[kind]])


@pytest.mark.parametrize("kind", ["refund", "charge"])
def test_with_no_lookup_the_key_is_replayed_inside_its_retention(new_shop, kind):
    shop = new_shop("no_lookup")
    order = shop.in_doubt(kind, acted=True)
    assert shop.intent(order, kind)["state"] == "pending"

    shop.pass_time(23 * HOUR)

    intent = shop.intent(order, kind)
    assert (intent["state"], outcomes(intent)) == ("succeeded", ["unknown", "accepted"])
    assert shop.gateway.moved(kind) == [AMOUNTS[kind]]


def test_with_no_lookup_a_capture_is_judged_by_its_amount(new_shop):
    shop = new_shop("no_lookup")

    order = shop.in_doubt("capture", acted=True)

    assert (shop.intent(order, "capture")["state"], len(shop.gateway.calls("capture"))) == ("succeeded", 1)


@pytest.mark.parametrize("kind", KINDS)
def test_with_no_keys_we_refuse_to_send(new_shop, kind):
    shop = new_shop("no_keys")
    order, request = shop.ready_for(kind)

    assert refusal(shop.ask(order, kind, **request)) == (409, "operation_not_safe")
    assert (shop.items("/intents"), shop.gateway.calls(kind)) == ([], [])


def test_after_the_key_is_forgotten_a_lookup_clears_the_way(shop):
    order = shop.in_doubt("refund", acted=False)
    shop.gateway.forget_keys()

    shop.pass_time(2 * DAY)

    assert (shop.intent(order, "refund")["state"], shop.gateway.moved("refund")) == ("succeeded", [400])


@pytest.mark.parametrize("kind", ["refund", "charge"])
def test_after_the_key_is_forgotten_with_no_lookup_not_even_force_sends(new_shop, kind):
    shop = new_shop("no_lookup")
    order = shop.in_doubt(kind, acted=True)
    shop.gateway.forget_keys()

    shop.pass_time(DAY)
    assert shop.steer(order, kind, "force").ok

    assert standing(shop.at_rest(order, kind)) == ("pending", True, "key_expired")
    assert "needs_review" in shop.order(order)["attention"]
    assert len(shop.gateway.calls(kind)) == 1


def test_a_key_that_is_still_running_is_unknown_and_is_used_again_later(new_shop, unmanned):
    worker = unmanned.work()
    shop = new_shop("no_lookup", on=unmanned)
    gate = shop.gateway.faults.hold("refund")
    order = shop.begin("refund")
    gate.wait()
    worker.crash()
    shop.age(2 * MINUTE)
    unmanned.work()

    running = shop.at_rest(order, "refund")
    gate.release()
    shop.pass_time(10 * MINUTE)

    assert (running["state"], running["attempts"][1]["code"]) == ("pending", "idempotency_key_in_use")
    assert outcomes(shop.intent(order, "refund")) == ["unknown", "unknown", "accepted"]
    assert {each.key for each in shop.gateway.calls("refund")} == {running["idempotency_key"]}
    assert shop.gateway.moved("refund") == [400]


def test_a_stored_500_after_acting_is_settled_by_the_read(shop):
    shop.gateway.faults.store_error("refund", acted=True)

    intent = shop.at_rest(shop.begin("refund"), "refund")

    assert (intent["state"], outcomes(intent), shop.gateway.moved("refund")) == ("succeeded", ["unknown"], [400])


def test_a_stored_500_never_earns_a_new_key_and_never_counts_as_failure(shop):
    shop.gateway.faults.store_error("refund")
    order = shop.begin("refund", max_attempts=3)

    shop.pass_time(HOUR, HOUR, HOUR)

    intent = shop.intent(order, "refund")
    assert standing(intent) == ("pending", True, "out_of_attempts")
    assert [(each.key, each.status) for each in shop.gateway.calls("refund")] == [(intent["idempotency_key"], 500)] * 3
    assert shop.gateway.moved("refund") == []


def test_a_second_attempt_refused_as_already_done_is_a_success(shop):
    order = shop.in_doubt("capture", acted=False)
    shop.gateway.faults.stale(shop.payment(order))
    shop.arrive_late("capture")
    shop.gateway.forget_keys()

    shop.pass_time(2 * MINUTE)

    intent = shop.intent(order, "capture")
    assert (intent["state"], outcomes(intent)) == ("succeeded", ["unknown", "declined"])
    assert "intent.failed" not in shop.actions(order)
    assert shop.gateway.moved("capture") == [1000]


def test_a_dashboard_refund_of_the_same_amount_is_not_taken_for_ours(shop):
    order = shop.in_doubt("refund", acted=False)
    theirs = shop.gateway.refund(shop.payment(order), 400)
    shop.gateway.deliver_new()
    assert shop.at_rest(order, "refund")["state"] == "pending"

    shop.pass_time(2 * MINUTE)

    assert shop.intent(order, "refund")["gateway_id"] not in (None, theirs)
    assert (shop.gateway.moved("refund"), shop.order(order)["refunded"]) == ([400], 800)


def test_another_orders_charge_of_the_same_card_is_not_taken_for_ours(shop):
    method = shop.gateway.saved_method()
    order = shop.in_doubt("charge", acted=False, method=method)
    other = shop.at_rest(shop.begin("charge", method=method), "charge")

    shop.pass_time(2 * MINUTE)

    ours = shop.intent(order, "charge")
    assert (ours["state"], outcomes(ours)) == ("succeeded", ["unknown", "accepted"])
    assert ours["payment"] != other["payment"]
    assert shop.gateway.moved("charge") == [1000, 1000]


def test_our_tag_on_another_amount_goes_to_a_person(shop):
    order = shop.in_doubt("refund", acted=False)
    shop.gateway.refund(shop.payment(order), 300, tag=shop.intent(order, "refund")["tag"])

    shop.pass_time(HOUR)

    assert standing(shop.intent(order, "refund")) == ("pending", True, "tag_conflict")
    assert shop.gateway.moved("refund") == []


def test_a_404_for_the_payment_proves_nothing(shop):
    order = shop.in_doubt("refund", acted=False)
    shop.gateway.faults.missing(shop.payment(order), times=None)

    shop.pass_time(HOUR)
    assert (shop.intent(order, "refund")["state"], len(shop.gateway.calls("refund"))) == ("pending", 1)

    shop.gateway.faults.clear()
    shop.pass_time(2 * HOUR)
    assert (shop.intent(order, "refund")["state"], shop.gateway.moved("refund")) == ("succeeded", [400])


def test_an_unknown_charge_is_not_sent_to_another_merchant(shop, sandbox):
    order = shop.in_doubt("charge", acted=False)
    other = sandbox.merchant("stripe")
    shop.configure(**other.account())

    def worker_has_the_new_credentials():
        shop.steer(order, "charge", "pause")
        shop.steer(order, "charge", "resume")
        shop.rest()
        return other.calls("list")

    until(worker_has_the_new_credentials)
    shop.pass_time(2 * MINUTE)
    assert shop.steer(order, "charge", "force").ok

    assert standing(shop.at_rest(order, "charge")) == ("pending", True, "account_changed")
    assert (other.calls("charge"), len(shop.gateway.calls("charge"))) == ([], 1)


@pytest.mark.parametrize("status", [503, 401])
def test_captures_complete_by_themselves_after_six_hours_of_outage(shop, status):
    orders = [shop.ready_for("capture")[0] for _ in range(3)]
    shop.gateway.faults.answer("*", status, times=None)
    for order in orders:
        assert shop.ask(order, "capture", "capture", max_attempts=1).status_code == 201

    shop.pass_time(*[HOUR] * 6)
    assert [(each["state"], each["attempts"]) for each in shop.items("/intents")] == [("scheduled", [])] * 3
    shop.gateway.faults.clear()
    shop.pass_time(15 * MINUTE)

    assert [shop.until_order(order, status="paid")["attention"] for order in orders] == [[]] * 3
    assert shop.gateway.moved("capture") == [1000] * 3


@pytest.mark.parametrize("kind", ["capture", "refund", "charge"])
def test_a_final_refusal_fails_the_intent_for_good(shop, kind):
    shop.gateway.faults.decline(kind)
    order = shop.begin(kind)

    shop.pass_time(DAY)

    intent = shop.intent(order, kind)
    assert (intent["state"], outcomes(intent), shop.gateway.moved(kind)) == ("failed", ["declined"], [])
    assert intent["code"] == intent["attempts"][0]["code"]


@pytest.mark.parametrize(
    ("wait", "code", "calls"), [(HOUR, "out_of_attempts", 2), (4 * DAY, "out_of_time", 1)], ids=["attempts", "time"]
)
def test_passing_refusals_are_retried_within_bounds(shop, wait, code, calls):
    shop.gateway.faults.answer("capture", 429, times=None)
    order = shop.begin("capture", max_attempts=2)

    shop.pass_time(wait, HOUR, HOUR, HOUR)

    assert standing(shop.intent(order, "capture")) == ("failed", False, code)
    assert (len(shop.gateway.calls("capture")), shop.order(order)["attention"]) == (calls, ["intent_failed"])
