"""Idempotency keys and injected faults, judged by the books."""

import pytest
import stripe

from sandbox import Sandbox


@pytest.fixture
def pid(m):
    return m.pay(1000)


def refund(sdk, pid, amount=100, key="k"):
    return sdk.refunds.create({"payment_intent": pid, "amount": amount}, {"idempotency_key": key})


def failure(call, *args, **params):
    """The status of a call that fails; None when it gets no answer."""
    with pytest.raises(stripe.StripeError) as raised:
        call(*args, **params)
    return raised.value.http_status


@pytest.mark.parametrize(("level", "moved"), [("full", [100]), ("no_lookup", [100]), ("no_keys", [100, 100])])
def test_repeat_moves_money_again_only_without_keys(stub, sdk_for, level, moved):
    m = stub.merchant("stripe", level)
    sdk, pid = sdk_for(m).v1, m.pay(1000)
    assert len({refund(sdk, pid).id, refund(sdk, pid).id}) == len(moved)
    assert m.moved("refund") == moved


def test_key_is_bound_to_its_request_until_it_is_forgotten(m, sdk, pid):
    refund(sdk, pid)
    assert refund(sdk, pid).last_response.headers["Idempotent-Replayed"] == "true"
    with pytest.raises(stripe.IdempotencyError):
        refund(sdk, pid, 200)
    m.forget_keys()
    refund(sdk, pid)
    assert [(entry.amount, entry.key) for entry in m.books(pid) if entry.by == "api"] == [(100, "k")] * 2


def test_refusal_is_replayed_but_a_validation_error_is_not_stored(m, sdk):
    pid = m.pay(1000, outcome="authorized")
    assert failure(refund, sdk, pid) == 400
    m.capture(pid)
    assert failure(refund, sdk, pid) == 400
    assert failure(refund, sdk, pid, "ten", key="other") == 400
    refund(sdk, pid, key="other")
    assert m.moved("refund") == [100]


@pytest.mark.parametrize("status", [401, 409, 429, 500, 503])
def test_injected_status_does_nothing_and_stores_nothing(m, sdk, pid, status):
    m.faults.answer("refund", status, times=2)
    assert [failure(refund, sdk, pid) for _ in range(2)] == [status] * 2
    assert m.moved("refund") == []
    refund(sdk, pid)
    assert [(request.status, request.key) for request in m.calls("refund")] == [(status, "k")] * 2 + [(200, "k")]


def test_fault_can_be_kept_to_one_payment_until_cleared(m, sdk, pid):
    m.faults.answer("*", 503, times=None, payment=pid)
    assert [failure(sdk.payment_intents.retrieve, pid), failure(refund, sdk, pid)] == [503, 503]
    refund(sdk, m.pay(500), key="other")
    m.faults.clear()
    refund(sdk, pid)
    assert m.moved("refund") == [100, 100]


def test_decline_is_final_for_each_money_call(m, sdk, pid):
    held = m.pay(1000, outcome="authorized")
    m.faults.decline("*", times=4)
    charge = {"amount": 100, "currency": "usd", "confirm": True, **m.saved_method()}
    assert failure(sdk.payment_intents.create, charge) == 402
    assert failure(sdk.payment_intents.capture, held) == 402
    assert failure(sdk.payment_intents.cancel, held) == 400
    assert [failure(refund, sdk, pid) for _ in range(2)] == [400, 400]
    assert [m.moved(kind) for kind in ("charge", "capture", "void", "refund")] == [[]] * 4


@pytest.mark.parametrize(("how", "status"), [("reset", None), ("timeout", None), ("502", 502)])
def test_lost_answer_has_moved_the_money_and_can_be_replayed(m, sdk, sdk_for, pid, how, status):
    m.faults.lose_answer("refund", how)
    assert failure(refund, sdk_for(m, timeout=0.5 if how == "timeout" else 10).v1, pid) == status
    assert m.moved("refund") == [100]
    assert refund(sdk, pid).id == m.books(pid)[-1].id
    assert m.moved("refund") == [100]


def test_faults_meet_requests_in_the_order_they_were_set(m, sdk, pid):
    m.faults.drop_request("refund")
    m.faults.answer("refund", 429)
    assert [failure(refund, sdk, pid) for _ in range(2)] == [None, 429]
    assert m.moved("refund") == []
    assert refund(sdk, pid).status == "succeeded"


@pytest.mark.parametrize(("acted", "moved"), [(False, []), (True, [100])])
def test_stored_error_is_replayed(m, sdk, pid, acted, moved):
    m.faults.store_error("refund", acted=acted)
    assert [failure(refund, sdk, pid) for _ in range(2)] == [500, 500]
    assert m.moved("refund") == moved


@pytest.mark.parametrize(("when", "meanwhile"), [("before", []), ("after", [100])])
def test_parked_request_holds_its_key(m, sdk, background, pid, when, meanwhile):
    gate = m.faults.hold("refund", when)
    parked = background(refund, sdk, pid)
    gate.wait()
    assert failure(refund, sdk, pid) == 409
    assert m.moved("refund") == meanwhile
    gate.release()
    assert parked.result().id == refund(sdk, pid).id
    assert m.moved("refund") == [100]


def test_parked_request_acts_after_its_caller_has_gone(m, sdk_for, endpoint, pid):
    m.webhook_url, m.auto_deliver = endpoint.url, True
    gate = m.faults.hold("refund")
    assert failure(refund, sdk_for(m, timeout=0.1).v1, pid) is None
    gate.wait()
    gate.release()
    endpoint.received.get(timeout=10)
    assert m.moved("refund") == [100]


def test_overlapping_reads_are_counted(m, sdk, background, pid):
    gate = m.faults.hold("read")
    parked = background(sdk.payment_intents.retrieve, pid)
    gate.wait()
    sdk.refunds.list({"payment_intent": pid})
    assert m.most_at_once(pid) == 1
    sdk.payment_intents.retrieve(pid)
    m.faults.clear()
    parked.result()
    assert m.most_at_once(pid) == 2


def test_stale_reads_and_their_lists_show_the_past(m, sdk, pid):
    def read():
        intent = sdk.payment_intents.retrieve(pid, {"expand": ["latest_charge"]})
        return intent.latest_charge.amount_refunded, len(sdk.refunds.list({"payment_intent": pid}))

    m.faults.stale(pid, times=2)
    m.refund(pid, 300)
    assert [read() for _ in range(3)] == [(0, 0), (0, 0), (300, 1)]


def test_missing_payment_comes_back(m, sdk, pid):
    m.faults.missing(pid)
    assert failure(sdk.payment_intents.retrieve, pid) == 404
    assert sdk.payment_intents.retrieve(pid).id == pid


def test_delay_outlasts_a_caller_and_holds_nobody_else(m, sdk, sdk_for, pid):
    m.faults.delay("read", 600)
    assert failure(sdk_for(m, timeout=0.1).v1.payment_intents.retrieve, pid) is None
    assert refund(sdk, pid).status == "succeeded"


def test_misspelt_fault_is_refused(m):
    with pytest.raises(ValueError, match="'refunds' is not one of"):
        m.faults.answer("refunds", 500)


def test_stop_abandons_a_parked_request(sdk_for, background):
    with Sandbox() as own:
        m = own.merchant("stripe")
        gate = m.faults.hold("refund")
        parked = background(failure, refund, sdk_for(m).v1, m.pay(1000))
        gate.wait()
    gate.release()
    assert parked.result() is None
    assert m.moved("refund") == []
