"""What applications ask for: repeats, races and refusals."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.intents.lab import DAY, HOUR, KINDS, MINUTE
from tests.support.shop import Api, order_path, refusal


def at_once(shop, order, *requests):
    """Each request is a key and a body, and has a caller of its own."""
    with ThreadPoolExecutor(len(requests)) as pool:
        asked = [pool.submit(Api(shop.base, shop.token).put, order_path(order, key), body) for key, body in requests]
    shop.rest()
    return [each.result() for each in asked]


def statuses(responses):
    return sorted(each.status_code for each in responses)


def assert_refused(shop, order, expected, key="refused", **request):
    def stored():
        shop.rest()
        calls = [each for each in shop.gateway.requests if each.method == "POST"]
        return shop.items("/intents"), shop.items("/audit"), calls

    before = stored()
    response = shop.ask(order, key, **request)
    assert refusal(response) == expected, response.text
    assert response.json()["detail"]
    assert stored() == before


def test_accepting_needs_neither_a_worker_nor_the_gateway(new_shop, unmanned):
    shop = new_shop(on=unmanned)

    intent = shop.ask(shop.register(), "charge", "charge", method=shop.gateway.saved_method(), wait=0.1).json()

    assert (intent["state"], intent["attempts"], shop.gateway.requests) == ("scheduled", [], [])


@pytest.mark.parametrize("kind", KINDS)
def test_asking_again_months_later_gives_the_first_intent(shop, kind):
    order, request = shop.ready_for(kind)
    first = shop.ask(order, kind, **request, wait=30).json()
    shop.gateway.forget_keys()
    shop.pass_time(200 * DAY)

    again = shop.ask(order, kind, **request)
    shop.rest()

    assert (again.status_code, again.json()["state"], again.json()["tag"]) == (200, "succeeded", first["tag"])
    assert len(shop.gateway.calls(kind)) == 1


def test_an_intent_waits_for_its_time(shop):
    order = shop.begin("capture", not_before=(datetime.now(UTC) + timedelta(days=1)).isoformat())

    shop.pass_time(23 * HOUR)
    assert shop.gateway.calls("capture") == []

    shop.pass_time(HOUR)
    assert (shop.order(order)["status"], shop.gateway.moved("capture")) == ("paid", [1000])


@pytest.mark.parametrize(("second_key", "status"), [("charge:1", 200), ("charge:2", 409)])
def test_two_callers_charging_at_once_make_one_charge(shop, second_key, status):
    order, request = shop.ready_for("charge")

    responses = at_once(shop, order, ("charge:1", request), (second_key, request))

    assert statuses(responses) == sorted([201, status])
    assert all(each.ok or each.json()["code"] == "payment_in_progress" for each in responses)
    assert (shop.gateway.moved("charge"), len(shop.items("/intents"))) == ([1000], 1)


def test_of_two_refunds_that_exceed_the_capture_one_is_refused(shop):
    order, _ = shop.paid_order(100)

    responses = at_once(shop, order, *((key, {"kind": "refund", "amount": 60}) for key in "ab"))

    assert [refusal(each) for each in responses if not each.ok] == [(409, "exceeds_refundable")]
    assert (shop.gateway.moved("refund"), len(shop.gateway.calls("refund"))) == ([60], 1)


def test_three_callers_of_one_refund_make_one(shop):
    order, request = shop.ready_for("refund")

    assert statuses(at_once(shop, order, *[("refund", request)] * 3)) == [200, 200, 201]
    assert shop.gateway.moved("refund") == [400]


@pytest.mark.parametrize("fault", ["lose_answer", "drop_request"])
def test_the_interrupted_refund_that_undoes_a_charge_is_made_once(shop, fault):
    order = shop.begin("charge")
    shop.rest()
    getattr(shop.gateway.faults, fault)("refund")

    for status in (201, 200):
        assert shop.ask(order, "undo", "refund").status_code == status
        shop.pass_time(2 * MINUTE)

    assert (shop.order(order)["status"], shop.gateway.moved("refund")) == ("refunded", [1000])


def test_two_parcels_each_asked_for_twice_are_two_captures(shop):
    order, _ = shop.paid_order(outcome="authorized", multicapture=True)
    parcels = [(f"parcel:{number}", {"kind": "capture", "amount": 300, "final": False}) for number in (1, 2)]

    assert statuses(at_once(shop, order, *parcels * 2)) == [200, 200, 201, 201]
    assert shop.gateway.moved("capture") == [300, 300]

    assert shop.ask(order, "rest", "void", wait=30).json()["state"] == "succeeded"
    assert (shop.gateway.moved("void"), shop.order(order)["captured"]) == ([400], 600)


def test_a_final_partial_capture_releases_the_rest(shop):
    order = shop.begin("capture", amount=600)
    shop.rest()

    shown = shop.order(order)
    assert (shown["status"], shown["authorized"], shop.gateway.moved("capture")) == ("partially_paid", 0, [600])


@pytest.mark.parametrize("kinds", [("void", "capture"), ("capture", "void")])
def test_when_a_void_races_a_capture_the_loser_is_told_which_won(shop, kinds):
    order, _ = shop.ready_for("capture")

    responses = at_once(shop, order, *((kind, {"kind": kind}) for kind in kinds))

    [winner] = [each.json()["kind"] for each in responses if each.ok]
    [code] = [each.json()["code"] for each in responses if each.status_code == 409]
    assert code in (f"{winner}_in_progress", {"capture": "already_captured", "void": "already_voided"}[winner])
    assert [each.kind for each in shop.gateway.books() if each.by == "api"] == [winner]


def test_a_second_card_is_refused_until_the_first_is_known_to_have_failed(shop):
    order = shop.in_doubt("charge", acted=False, method=shop.gateway.saved_method(declines=True))
    second = {"kind": "charge", "method": shop.gateway.saved_method()}
    assert_refused(shop, order, (409, "payment_in_progress"), **second)

    shop.pass_time(2 * MINUTE)

    assert shop.intent(order, "charge")["state"] == "failed"
    assert shop.ask(order, "charge:2", **second, wait=30).json()["state"] == "succeeded"
    assert shop.gateway.moved("charge") == [1000]


def test_the_guards_look_again_before_the_send(shop):
    order, payment = shop.paid_order()
    shop.gateway.refund(payment, 700)

    intent = shop.ask(order, "refund", "refund", amount=400, wait=30).json()

    assert (intent["state"], intent["code"], shop.gateway.calls("refund")) == ("failed", "exceeds_refundable", [])


@pytest.mark.parametrize("change", [{"amount": 401}, {"kind": "capture"}, {"sent_by": "application"}], ids=str)
def test_a_key_with_another_request_is_refused(shop, change):
    order = shop.begin("refund")

    assert_refused(shop, order, (409, "key_reused"), "refund", **{"kind": "refund", "amount": 400} | change)


def test_a_payment_of_another_order_or_tenant_is_refused(shop, new_shop):
    order, _ = shop.paid_order()
    stranger = new_shop()

    for _, payment in (shop.paid_order(), stranger.paid_order()):
        assert_refused(shop, order, (409, "payment_not_of_order"), kind="refund", payment=payment)
    assert stranger.gateway.calls("refund") == []


def test_what_the_money_does_not_allow_is_refused(shop):
    method = shop.gateway.saved_method()
    unpaid, (held, _), (paid, _) = shop.register(), shop.paid_order(outcome="authorized"), shop.paid_order()
    voided, (canceled, _), (twice, _) = shop.begin("void"), shop.paid_order(outcome="authorized"), shop.paid_order()
    shop.ok("POST", order_path(canceled) + "/cancel", {})
    shop.gateway.pay(1000, reference=twice)
    shop.gateway.deliver_new()

    for order, code, request in [
        (unpaid, "no_payment", {"kind": "refund"}),
        (unpaid, "exceeds_order_amount", {"kind": "charge", "method": method, "amount": 1001}),
        (held, "exceeds_authorized", {"kind": "capture", "amount": 1001}),
        (held, "single_capture_only", {"kind": "capture", "amount": 300, "final": False}),
        (held, "exceeds_refundable", {"kind": "refund"}),
        (held, "payment_in_progress", {"kind": "charge", "method": method, "amount": 1}),
        (paid, "already_captured", {"kind": "void"}),
        (paid, "currency_mismatch", {"kind": "refund", "currency": "EUR"}),
        (voided, "already_voided", {"kind": "capture"}),
        (canceled, "order_canceled", {"kind": "capture"}),
        (twice, "payment_ambiguous", {"kind": "refund"}),
    ]:
        assert_refused(shop, order, (409, code), **request)
    assert_refused(shop, "nowhere", (404, "order_not_found"), kind="refund")
    assert_refused(shop, unpaid, (422, "account_not_found"), kind="charge", method=method, account="other")


def test_a_malformed_request_is_refused(shop):
    order, _ = shop.paid_order()
    unpaid, invalid = shop.register(), (422, "invalid_request")

    for request in [
        {"kind": "transfer"},
        *({"kind": "refund", "amount": amount} for amount in (0, -1, 1.5, "400", True, 10**30)),
        {"kind": "refund", "ammount": 400},
        {"kind": "void", "amount": 400},
        {"kind": "refund", "retry_until": "2020-01-01T00:00:00Z"},
        {"kind": "refund", "not_before": "2100-01-01T00:00:00"},
    ]:
        assert_refused(shop, order, invalid, **request)
    for method in (None, {"customer": "cus_1"}, {"customer": "cus_1", "payment_method": "4242 4242 4242 4242"}):
        assert_refused(shop, unpaid, invalid, kind="charge", method=method)
    for key in ("refund ", "re\u200bfund"):
        assert_refused(shop, order, invalid, key, kind="refund")
