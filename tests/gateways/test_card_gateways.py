"""What the clients of Checkout.com, Square and Razorpay do alike."""

import json
from dataclasses import replace as with_fields

import pytest
from msgspec.structs import replace

from gateways.checkout import Checkout
from gateways.contract import Fault
from gateways.razorpay import Razorpay
from gateways.square import Square
from ledger.snapshots import merge
from runtime.http import NoAnswer
from tests.gateways.support import CannedLine, Rig, delivery
from verify.events import NotAuthentic

ODD_VALUES = (None, 7, True, "", "a/../b", "\0", [], [{}], {}, {"id": {}})


@pytest.fixture(params=[Checkout, Square, Razorpay], ids=lambda client: client.spec.name)
def rig(request, stub):
    return Rig(request.param, stub.merchant(request.param.spec.name))


def states(movements):
    return [(each.amount, each.state) for each in movements]


def odd_copies(document):
    yield from ODD_VALUES
    if isinstance(document, dict):
        for name, value in document.items():
            yield from ({**document, name: odd} for odd in odd_copies(value))


def test_a_paid_payment_costs_one_request(rig):
    pid = rig.merchant.pay(1999, reference="INV/7")
    snapshot = rig.read(pid, claims=rig.claims())
    assert (snapshot.status, snapshot.amount, snapshot.held, snapshot.reference) == ("captured", 1999, 0, "INV/7")
    assert states(snapshot.captures) == [(1999, "succeeded")]
    assert len(rig.merchant.requests) == 1


@pytest.mark.parametrize("outcome", ["processing", "authorized", "failed"])
def test_an_unpaid_payment_shows_no_capture(rig, outcome):
    snapshot = rig.read(rig.merchant.pay(500, outcome=outcome))
    assert (snapshot.status, snapshot.captured, snapshot.held) == (outcome, 0, 500 * (outcome == "authorized"))


def test_a_lapsed_hold_is_voided_and_not_refunded(rig):
    pid = rig.merchant.pay(500, outcome="authorized")
    rig.merchant.expire(pid)
    snapshot = rig.read(pid, claims=rig.claims())
    assert (snapshot.status, snapshot.held, snapshot.refunds) == ("voided", 0, ())
    assert all(claim.is_met_by(snapshot) for claim in rig.claims())


def test_a_new_status_is_not_taken_for_paid(rig):
    pid = rig.merchant.pay(500)
    rig.merchant.show_status(pid, "Frozen")
    snapshot = rig.read(pid)
    assert (snapshot.status, snapshot.gateway_status, snapshot.captured) == ("unknown", "Frozen", 0)


def test_reads_follow_the_books_and_meet_every_events_claim(rig):
    m, pid = rig.merchant, rig.merchant.pay(1000)
    steps = [
        lambda: m.refund(pid, 200),
        lambda: m.refund(pid, 300, pending=True),
        lambda: m.settle(m.books(pid)[-1].id, succeeded=False),
        lambda: m.dispute(pid, 400),
        lambda: m.close_dispute(m.books(pid)[-1].id, won=False),
    ]
    known = rig.read(pid)
    for step in steps:
        m.events.clear()
        step()
        known, lagged = merge(known, rig.read(pid, known=known, claims=rig.claims()))
        assert not lagged
        assert all(claim.is_met_by(known) for claim in rig.claims())
        assert (known.captured, known.refundable) == (1000, m.totals(pid).refundable - m.totals(pid).disputed)
    assert states(known.refunds) == [(200, "succeeded"), (300, "failed")]
    assert states(known.disputes) == [(400, "lost")]


@pytest.mark.parametrize(("amount", "currency"), [(9899, "JPY"), (1500, "KWD"), (500, "ISK"), (990, "CLP")])
def test_a_repeated_refund_moves_the_right_amount_once(rig, amount, currency):
    pid = rig.merchant.pay(amount * 2, currency)
    intent = rig.intent("refund", pid, amount, currency)
    first, again = rig.send(intent), rig.send(intent)
    [refund] = rig.read(pid, has_refund_intents=True).refunds
    assert first == again
    assert (first.outcome, first.gateway_id, intent.tag, amount) == ("accepted", refund.id, refund.tag, refund.amount)
    assert rig.merchant.moved("refund") == [amount]


def test_a_refund_whose_answer_is_lost_is_found_by_its_tag(rig):
    intent = rig.intent("refund", rig.merchant.pay(1000), 400)
    rig.merchant.faults.lose_answer("refund")
    with pytest.raises(NoAnswer):
        rig.send(intent)
    assert [each.tag for each in rig.read(intent.payment_id, has_refund_intents=True).refunds] == [intent.tag]


def test_a_key_used_for_another_amount_moves_nothing_more_and_is_no_failure(rig):
    intent = rig.intent("refund", rig.merchant.pay(1000), 400)
    rig.send(intent)
    assert rig.send(replace(intent, amount=500)).outcome in ("unknown", "accepted")
    assert rig.merchant.moved("refund") == [400]


def test_too_large_a_refund_is_declined(rig):
    assert rig.send(rig.intent("refund", rig.merchant.pay(1000), 1100)).outcome == "declined"
    assert rig.merchant.moved("refund") == []


@pytest.mark.parametrize(
    ("status", "outcome"),
    [(401, "unavailable"), (404, "declined"), (429, "busy"), *((each, "unknown") for each in (408, 409, 500, 503))],
)
def test_only_a_documented_refusal_is_definite(rig, status, outcome):
    rig.merchant.faults.answer("refund", status)
    assert rig.send(rig.intent("refund", rig.merchant.pay(1000), 400)).outcome == outcome


@pytest.mark.parametrize("canned", [(200, b""), (200, {}), (202, []), (302, b""), (400, b"<html>"), (422, b"\xff")])
def test_an_answer_that_is_not_the_gateways_is_unknown(rig, canned):
    assert rig.send(rig.intent("refund", "pay_1", 400), line=CannedLine(canned)).outcome == "unknown"


def test_another_merchants_payment_is_not_found(rig, stub):
    with pytest.raises(Fault) as caught:
        rig.read(stub.merchant(rig.merchant.gateway).pay(100))
    assert caught.value.kind == "not_found"


def test_the_check_tells_a_revoked_key(rig):
    rig.run(rig.client.check)
    rig.merchant.rotate_key()
    with pytest.raises(Fault) as caught:
        rig.run(rig.client.check)
    assert caught.value.kind == "credentials"


def test_only_an_active_secret_verifies(rig):
    pid = rig.merchant.pay(100)
    event = rig.merchant.events[0]
    assert [each.subject for each in rig.receive(event, ["old", *rig.merchant.webhook_secrets])] == [pid]
    good, body = rig.merchant.request_for(event)
    forgeries = [
        (good, body + b" ", "signature_mismatch"),
        (dict.fromkeys(good, "é"), body, "signature_mismatch"),
        (rig.merchant.request_for(event, [""])[0], body, "signature_mismatch"),
        (rig.merchant.request_for(event, [])[0], body, "signature_missing"),
    ]
    for headers, sent, code in forgeries:
        with pytest.raises(NotAuthentic) as caught:
            receiving(rig, delivery(sent, headers), ["", *rig.merchant.webhook_secrets])
        assert caught.value.code == code


def receiving(rig, delivered, secrets):
    """These schemes never wait, so the coroutine ends at its first step, with no event loop to pay for."""
    with pytest.raises(StopIteration) as ended:
        rig.client.receive(delivered, secrets, None).send(None)
    return ended.value.value


def test_an_authentic_event_of_any_shape_is_kept_and_yields_only_safe_ids(rig):
    pid = rig.merchant.pay(1000)
    rig.merchant.refund(pid, 100)
    rig.merchant.dispute(pid)
    for event in rig.merchant.events:
        for payload in odd_copies(json.loads(json.dumps(event.payload))):
            headers, body = rig.merchant.request_for(with_fields(event, payload=payload))
            [parsed] = receiving(rig, delivery(body, headers), rig.merchant.webhook_secrets)
            assert parsed.id
            assert parsed.subject in (pid, None)
