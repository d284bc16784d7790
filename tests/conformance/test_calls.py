"""Every money call at every gateway, judged by the stub's books."""

from datetime import timedelta

import psycopg
import requests
from msgspec.structs import replace

from gateways.registry import GATEWAYS
from tests.conformance.cases import AMOUNT, EACH_CALL, EACH_GATEWAY, KEY, SAFE_CALLS, across
from tests.gateways.support import Rig
from tests.support.shop import order_path, refusal
from tests.support.waiting import until

STATUS_AFTER = {"capture": "paid", "charge": "paid", "refund": "partially_refunded", "void": "open"}


def assert_done_once(till, order):
    intent = till.until_call(order, state="succeeded", needs_review=False)
    till.until_order(order, status=STATUS_AFTER[till.case.kind], authorized=0, refund_pending=0, attention=[])
    assert till.moved == [till.amount]
    assert {(each.key, each.body) for each in till.sent} == {(intent["idempotency_key"], till.sent[0].body)}


def assert_left_to_a_person(till, order):
    till.until_call(order, state="pending", needs_review=True, code="key_expired")
    assert till.order(order)["attention"] == ["needs_review"]


def age_attempts(till, by):
    with psycopg.connect(till.service.database_url) as connection:
        # Under the tenant's lock, or a worker that has loaded the attempts could write the old times back.
        connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [till.id])
        connection.execute("UPDATE attempts SET started_at = started_at - %s WHERE tenant_id = %s", [by, till.id])


@across(SAFE_CALLS)
def test_a_call_that_is_asked_for_again_is_made_once(till):
    order, _, request = till.ready_for_call()
    till.call(order, **request)
    assert_done_once(till, order)

    again = till.ask(order, KEY, till.case.kind, **request)

    assert (again.status_code, again.json()["state"], till.moved) == (200, "succeeded", [till.amount])


@across(SAFE_CALLS, values=("reset", "502"))
def test_a_call_whose_answer_is_lost_is_found(till):
    order, _, request = till.ready_for_call()
    till.gateway.faults.lose_answer(till.case.kind, till.case.value)

    till.call(order, **request)

    assert_done_once(till, order)


@across(SAFE_CALLS)
def test_a_dropped_request_is_resent_only_where_that_is_safe(till):
    order, _, request = till.ready_for_call()
    till.gateway.faults.drop_request(till.case.kind)

    till.call(order, **request)

    if till.case.can_resend:
        assert_done_once(till, order)
    else:
        assert_left_to_a_person(till, order)
        assert (len(till.sent), till.moved) == (1, [])


@across(SAFE_CALLS)
def test_a_call_that_is_still_running_is_neither_failed_nor_doubled(till):
    order, _, request = till.ready_for_call()
    gate = till.gateway.faults.hold(till.case.kind)

    till.call(order, **request)
    if till.case.can_resend:
        till.watch(order, lambda seen: any(each["finished_at"] for each in seen["intents"][0]["attempts"][1:]))
    else:
        assert_left_to_a_person(till, order)
    assert till.intent(order, KEY)["state"] in ("pending", "sending")
    gate.release()

    assert_done_once(till, order)


@across(SAFE_CALLS, lambda case: case.ability.replay_window)
def test_an_expired_key_is_never_replayed_blindly(till):
    order, _, request = till.ready_for_call()
    till.gateway.faults.drop_request(till.case.kind, times=None)
    till.call(order, **request)
    until(lambda: till.sent)
    assert till.steer(order, KEY, "pause").ok
    till.until_call(order, state="pending", paused=True)
    age_attempts(till, till.case.ability.key_retention)
    till.gateway.forget_keys()
    till.gateway.faults.clear()

    assert till.steer(order, KEY, "resume").ok

    if till.case.ability.lookup == "current":
        assert_done_once(till, order)
    else:
        assert_left_to_a_person(till, order)
        assert till.moved == []


@across(SAFE_CALLS)
def test_a_rate_limited_call_is_retried(till):
    order, _, request = till.ready_for_call()
    till.gateway.faults.answer(till.case.kind, 429)

    till.call(order, **request)

    assert_done_once(till, order)


@across(SAFE_CALLS)
def test_a_declined_call_moves_nothing_and_is_not_retried(till):
    order, _, request = till.ready_for_call()
    till.gateway.faults.decline(till.case.kind)

    till.call(order, **request)

    if till.case.stub.final_declines:
        assert till.until_call(order, state="failed", needs_review=False)["code"]
    else:
        assert_left_to_a_person(till, order)
    assert (len(till.sent), till.moved) == (1, [])


@across(SAFE_CALLS, lambda case: case.kind in case.stub.pending, values=("succeeded", "failed"))
def test_a_late_outcome_settles_its_intent(till):
    order, payment, request = till.ready_for_call()
    till.gateway.pending_captures = till.gateway.pending_refunds = True
    till.call(order, **request if payment else {"method": till.gateway.saved_method(slow=True)})
    till.watch(order, lambda seen: any(each["finished_at"] for each in seen["intents"][0]["attempts"]))
    assert till.intent(order, KEY)["state"] == "pending"
    entry, succeeded = till.gateway.books()[-1], till.case.value == "succeeded"

    if payment:
        till.gateway.settle(entry.id, succeeded)
    else:
        till.gateway.advance(entry.payment, "captured" if succeeded else "failed")

    if not succeeded and till.case.kind in till.case.stub.fails_unseen:
        age_attempts(till, timedelta(days=1))
        till.ok("POST", f"{order_path(order)}/sync")
        till.until_call(order, state="pending", needs_review=True, code="not_seen")
    else:
        till.until_call(order, state=till.case.value, needs_review=False)
    assert (len(till.sent), till.moved) == (1, [till.amount] if succeeded else [])


@across(EACH_CALL)
def test_a_call_that_the_application_sends_is_watched_and_settled(till):
    order, payment, request = till.ready_for_call()
    intent = till.call(order, sent_by="application", **request)
    assert (intent["state"], till.sent) == ("pending", [])

    tag = intent["tag"] if till.case.ability.tagged else None
    match till.case.kind:
        case "charge":
            charge_as_the_application(till, intent, request["method"])
        case "void":
            till.gateway.void(payment)
        case kind:
            getattr(till.gateway, kind)(payment, till.amount, tag=tag)

    till.until_call(order, state="succeeded", needs_review=False)
    till.until_order(order, status=STATUS_AFTER[till.case.kind], attention=[])
    assert len(till.sent) == (till.case.kind == "charge")


def charge_as_the_application(till, intent, method):
    if till.case.gateway == "razorpay":
        return charge_at_razorpay(till.gateway, intent["tag"], method)
    url = till.gateway.webhook_url
    rig = Rig(GATEWAYS[till.case.gateway], till.gateway)
    till.gateway.webhook_url = url
    own = rig.intent("charge", None, AMOUNT, method=method)
    return rig.send(replace(own, tag=intent["tag"], idempotency_key=intent["idempotency_key"]), None, intent["order"])


def charge_at_razorpay(merchant, tag, method):
    credentials = merchant.credentials()

    def post(path, **body):
        login = credentials["key_id"], credentials["key_secret"]
        body |= {"amount": AMOUNT, "currency": "USD"}
        return requests.post(f"{merchant.base_url}/v1/{path}", json=body, auth=login, timeout=30).json()

    card = {"customer_id": method["customer"], "token": method["token"]}
    post("payments/create/recurring", order_id=post("orders", receipt=tag)["id"], notes={"tillwatch": tag}, **card)


@across(EACH_CALL, lambda case: case.ability.why_unsafe)
def test_a_call_that_cannot_be_made_safe_is_refused_with_the_reason(till):
    order, _, request = till.ready_for_call()

    response = till.ask(order, KEY, till.case.kind, **request)

    assert refusal(response) == (409, "operation_not_safe")
    assert till.case.ability.why_unsafe in response.json()["detail"]
    assert (till.order(order)["intents"], till.sent) == ([], [])


@across(EACH_GATEWAY, lambda case: "void" not in case.spec.abilities)
def test_a_call_that_the_gateway_lacks_is_refused(till):
    order, _ = till.paid_order(outcome="authorized")

    assert refusal(till.ask(order, KEY, "void", sent_by="application")) == (409, "operation_not_supported")


@across(SAFE_CALLS, lambda case: (case.gateway, case.kind) == ("adyen", "capture"))
def test_a_capture_that_fails_late_and_is_retried_by_the_gateway_is_not_sent_again(till):
    order, _, _ = till.ready_for_call()
    till.call(order)
    capture = till.until_call(order, state="succeeded")["gateway_id"]

    till.gateway.settle(capture, succeeded=False)
    assert "reversed" in till.until_order(order, captured=0)["attention"]
    assert till.put(order_path(order, "capture:2"), {"kind": "capture"}).status_code == 409
    till.gateway.recapture(capture)

    till.until_order(order, status="paid", captured=AMOUNT)
    assert (till.intent(order, KEY)["state"], len(till.sent)) == ("succeeded", 1)
