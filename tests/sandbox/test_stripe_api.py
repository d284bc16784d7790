"""Stripe's own SDK drives the stub."""

import re

import pytest
import stripe

from sandbox import Refusal, Totals

EXPAND = {"expand": ["latest_charge"]}


def charge(sdk, method, **params):
    basics = {"amount": 1000, "currency": "usd", "confirm": True, "off_session": True}
    return sdk.payment_intents.create(basics | method | params)


def refusal(call, *args, **params):
    with pytest.raises(stripe.StripeError) as raised:
        call(*args, **params)
    return raised.value.http_status, raised.value.code


@pytest.mark.parametrize(
    ("outcome", "status", "capturable", "received"),
    [
        ("captured", "succeeded", 0, 1000),
        ("authorized", "requires_capture", 1000, 0),
        ("processing", "processing", 0, 0),
        ("failed", "requires_payment_method", 0, 0),
        ("open", "requires_payment_method", 0, 0),
    ],
)
def test_read_shows_each_outcome(m, sdk, outcome, status, capturable, received):
    intent = sdk.payment_intents.retrieve(m.pay(1000, reference="A1", outcome=outcome), EXPAND)
    assert (intent.status, intent.amount_capturable, intent.amount_received) == (status, capturable, received)
    assert intent.metadata.to_dict() == {"order_id": "A1"}
    assert (intent.latest_charge is None) == (outcome == "open")
    assert (intent.last_payment_error is not None) == (outcome == "failed")


@pytest.mark.parametrize(
    ("currency", "minor", "wire"),
    [("JPY", 9899, 9899), ("KWD", 1500, 1500), ("ISK", 500, 50000), ("UGX", 7, 700), ("MGA", 300, 3)],
)
def test_books_are_in_iso_units_and_the_wire_in_stripes(m, sdk, currency, minor, wire):
    refund = sdk.refunds.create({"payment_intent": m.pay(2 * minor, currency), "amount": wire})
    assert (refund.amount, refund.currency) == (wire, currency.lower())
    assert m.moved("refund") == [minor]


@pytest.mark.parametrize(("currency", "wire"), [("ISK", 150), ("KWD", 1505), ("USD", 0), ("USD", "ten")])
def test_amount_that_the_currency_cannot_have_is_refused(m, sdk, currency, wire):
    params = {"payment_intent": m.pay(5000, currency), "amount": wire}
    assert refusal(sdk.refunds.create, params) == (400, "parameter_invalid_integer")
    assert m.moved("refund") == []


def test_second_try_has_a_new_charge_and_the_bank_can_take_it_back(m, sdk):
    pid = m.pay(1000, outcome="failed")
    first = sdk.payment_intents.retrieve(pid).latest_charge
    m.advance(pid, "processing")
    m.advance(pid, "captured")
    second = sdk.payment_intents.retrieve(pid).latest_charge
    assert [sdk.charges.retrieve(cid).amount_captured for cid in (first, second)] == [0, 1000]

    m.advance(pid, "failed")
    intent = sdk.payment_intents.retrieve(pid, EXPAND)
    assert (intent.status, intent.amount_received) == ("requires_payment_method", 0)
    assert (intent.latest_charge.id, intent.latest_charge.status) == (second, "failed")


def test_final_capture_releases_the_rest(m, sdk):
    pid = m.pay(1000, outcome="authorized")
    capture = sdk.payment_intents.capture
    assert refusal(capture, pid, {"amount_to_capture": 1001}) == (400, "amount_too_large")
    assert refusal(capture, pid, {"amount_to_capture": 600, "final_capture": False}) == (400, None)
    assert capture(pid, {"amount_to_capture": 600}).status == "succeeded"
    assert refusal(capture, pid) == (400, "payment_intent_unexpected_state")
    assert refusal(sdk.payment_intents.cancel, pid) == (400, "payment_intent_unexpected_state")
    assert m.totals(pid) == Totals(0, 600, 0, 0, 0, 0)


def test_several_captures_merge_their_metadata_and_a_cancel_keeps_them(m, sdk):
    pid = m.pay(1000, reference="A1", outcome="authorized", multicapture=True)
    m.capture(pid, 200, final=False, tag="one")
    params = {"amount_to_capture": 300, "final_capture": False, "metadata": {"two": "300"}}
    intent = sdk.payment_intents.capture(pid, params | EXPAND)
    assert (intent.status, intent.amount_capturable) == ("requires_capture", 500)
    assert intent.metadata.to_dict() == {"order_id": "A1", "one": "200", "two": "300"}
    assert intent.latest_charge.payment_method_details.card.multicapture.status == "available"

    intent = sdk.payment_intents.cancel(pid)
    assert (intent.status, intent.amount_received) == ("succeeded", 500)
    assert (m.moved("capture"), m.moved("void")) == ([300], [500])


def test_cancel_and_expiry_end_an_authorization(m, sdk):
    canceled, lapsed = m.pay(1000, outcome="authorized"), m.pay(1000, outcome="authorized")
    assert refusal(sdk.payment_intents.cancel, canceled, {"metadata": {"a": "b"}}) == (400, "parameter_unknown")
    assert sdk.payment_intents.cancel(canceled).status == "canceled"
    m.expire(lapsed)
    assert sdk.payment_intents.retrieve(lapsed).cancellation_reason == "expired"
    with pytest.raises(Refusal, match="voided"):
        m.capture(lapsed)


def test_pending_refund_reserves_its_amount_until_it_fails(m, sdk):
    pid = m.pay(1000)
    m.pending_refunds = True
    refund = sdk.refunds.create({"payment_intent": pid, "amount": 600})
    assert refund.status == "pending"
    assert refusal(sdk.refunds.create, {"payment_intent": pid, "amount": 600}) == (400, "amount_too_large")
    m.refund(pid)
    assert m.totals(pid) == Totals(0, 1000, 400, 600, 0, 0)
    assert refusal(sdk.refunds.create, {"payment_intent": pid}) == (400, "charge_already_refunded")

    m.settle(refund.id)
    m.settle(refund.id, succeeded=False)
    assert sdk.refunds.retrieve(refund.id).status == "failed"
    assert sdk.payment_intents.retrieve(pid, EXPAND).latest_charge.amount_refunded == 400
    assert m.moved("refund") == []


@pytest.mark.parametrize(("won", "status", "charged_back"), [(True, "won", 0), (False, "lost", 700)])
def test_dispute_blocks_refunds_and_ends_either_way(m, sdk, won, status, charged_back):
    pid = m.pay(1000)
    did = m.dispute(pid, 700)
    assert sdk.payment_intents.retrieve(pid, EXPAND).latest_charge.disputed
    assert [(d.id, d.status) for d in sdk.disputes.list({"payment_intent": pid})] == [(did, "needs_response")]
    assert refusal(sdk.refunds.create, {"payment_intent": pid}) == (400, "charge_disputed")
    m.close_dispute(did, won=won)
    assert sdk.disputes.retrieve(did).status == status
    assert m.totals(pid) == Totals(0, 1000, 0, 0, 0, charged_back)


def test_charge_of_a_saved_method(m, sdk):
    assert charge(sdk, m.saved_method(), metadata={"order_id": "A1"}).metadata["order_id"] == "A1"
    assert charge(sdk, m.saved_method(), capture_method="manual").status == "requires_capture"
    assert charge(sdk, m.saved_method(slow=True)).status == "processing"
    assert refusal(charge, sdk, m.saved_method(), payment_method="pm_unknown") == (400, "resource_missing")
    assert refusal(charge, sdk, m.saved_method(), metadata={"k" * 41: "v"}) == (400, None)
    with pytest.raises(stripe.CardError) as declined:
        charge(sdk, m.saved_method(declines=True))
    assert declined.value.error.payment_intent.status == "requires_payment_method"
    assert (m.moved("charge"), m.moved("capture")) == ([1000] * 3, [])


def test_lists_page_newest_first_and_filter(m, sdk):
    method = m.saved_method()
    pids = []
    for _ in range(5):
        m.move_clock(100)
        pids.append(m.pay(1000))
    charged = charge(sdk, method)
    refunds = [m.refund(pids[0], 100) for _ in range(3)]
    m.refund(pids[1])

    def ids(service, **params):
        return [row.id for row in service.list({"limit": 2, **params}).auto_paging_iter()]

    assert ids(sdk.payment_intents) == [charged.id, *pids[::-1]]
    assert ids(sdk.payment_intents, customer=method["customer"]) == [charged.id]
    low, high = (sdk.payment_intents.retrieve(pids[n]).created for n in (1, 3))
    assert ids(sdk.payment_intents, created={"gte": low, "lte": high}) == pids[3:0:-1]
    assert ids(sdk.refunds, payment_intent=pids[0]) == refunds[::-1]
    assert ids(sdk.events, types=["charge.refunded"]) == [e.id for e in m.events[::-1] if e.type == "charge.refunded"]
    assert sdk.payment_intents.list({"expand": ["data.latest_charge"]}).data[0].latest_charge.amount_captured == 1000
    assert refusal(sdk.payment_intents.list, {"limit": 101})[0] == 400


def test_session_gets_its_intent_only_when_completed(m, sdk):
    sessions = sdk.checkout.sessions
    sid, abandoned = m.open_session(1000, reference="A1"), m.open_session(1000)
    assert (sessions.retrieve(sid).status, sessions.retrieve(sid).payment_intent) == ("open", None)
    pid = m.complete_session(sid, "processing")
    assert (sessions.retrieve(sid).status, sessions.retrieve(sid).payment_status) == ("complete", "unpaid")
    m.advance(pid, "captured")
    m.expire_session(abandoned)

    assert [(s.client_reference_id, s.payment_status) for s in sessions.list({"payment_intent": pid})] == [
        ("A1", "paid")
    ]
    assert sessions.list({"payment_intent": m.pay(5)}).data == []
    assert sdk.payment_intents.retrieve(pid).metadata.to_dict() == {}
    assert [event.type for event in m.events if event.type.startswith("checkout")] == [
        f"checkout.session.{name}" for name in ("completed", "async_payment_succeeded", "expired")
    ]


def test_keys_tell_merchants_apart_and_rotate(stub, m, sdk, sdk_for):
    pid, first, second = m.pay(1000), m.api_key, m.new_key()
    assert re.fullmatch(f"sk_test_5{m.account_id[5:]}[A-Za-z0-9]{{80}}", first)
    assert re.fullmatch("acct_1[A-Za-z0-9]{15}", m.account_id)
    assert sdk_for(m, second).v1.payment_intents.retrieve(pid).id == pid
    assert refusal(sdk_for(stub.merchant("stripe")).v1.payment_intents.retrieve, pid) == (404, "resource_missing")
    assert refusal(sdk_for(m, "sk_test_wrong").v1.payment_intents.retrieve, pid)[0] == 401

    new = m.rotate_key()
    assert refusal(sdk.payment_intents.retrieve, pid)[0] == 401
    assert sdk_for(m, m.account()["credentials"]["api_key"]).v1.payment_intents.retrieve(pid).id == pid
    assert [(r.credential, r.status) for r in m.calls("read")] == [(second, 200), (first, 401), (new, 200)]


def test_connected_account_needs_its_platforms_key_and_the_header(stub, m, sdk, sdk_for):
    connected = m.connect()
    pid, header = connected.pay(1000), {"stripe_account": connected.account_id}
    assert sdk.payment_intents.retrieve(pid, options=header).id == pid
    assert refusal(sdk.payment_intents.retrieve, pid)[0] == 404
    assert refusal(sdk_for(stub.merchant("stripe")).v1.payment_intents.retrieve, pid, options=header)[0] == 403


@pytest.mark.parametrize(("level", "shown"), [("full", True), ("no_lookup", False), ("no_keys", False)])
def test_only_the_full_level_lets_a_call_be_looked_up(stub, sdk_for, level, shown):
    m = stub.merchant("stripe", level)
    sdk, tag = sdk_for(m).v1, {"metadata": {"tillwatch": "our-tag"}}
    pid = m.pay(1000, reference="A1", outcome="authorized")
    sdk.payment_intents.capture(pid, tag)
    sdk.refunds.create({"payment_intent": pid, **tag}, {"idempotency_key": "our-tag"})
    charged = charge(sdk, m.saved_method(), **tag)

    intents = [sdk.payment_intents.retrieve(name, EXPAND) for name in (pid, charged.id)]
    views = [*intents, sdk.refunds.list({"payment_intent": pid}), sdk.events.list()]
    assert ["our-tag" in str(view) for view in views] == [shown] * 4
    assert intents[0].metadata["order_id"] == "A1"
    if not shown:
        assert refusal(sdk.payment_intents.list)[0] == 400


def test_raw_status_can_be_shown(m, sdk):
    pid = m.pay(1000)
    m.show_status(pid, "something_new")
    assert sdk.payment_intents.retrieve(pid).status == "something_new"
