import json
from datetime import UTC, datetime, timedelta

import pytest
import square
from square.core.api_error import ApiError
from square.utils.webhooks_helper import verify_signature

from gateways.square import Square
from ledger.snapshots import Claim
from tests.gateways.support import WEBHOOK_URL, CannedLine, Rig, assert_fits, delivery, shared_bytes, shared_json
from verify import square as scheme
from verify.events import NotAuthentic

SPEC = "square-subset.json"
HEADER = "x-square-hmacsha256-signature"


@pytest.fixture
def m(stub):
    return stub.merchant("square")


@pytest.fixture
def rig(m):
    return Rig(Square, m)


def verify_vector(name):
    vector = shared_json(f"samples/square/vector_{name}.json")
    return scheme.verify(
        delivery(vector["body"].encode(), {HEADER: vector["signature"]}, vector["url"]), [vector["key"]]
    )


@pytest.mark.parametrize("name", ["valid", "escaped"])
def test_published_signatures_verify_and_name_no_payment(name):
    assert [event.subject for event in verify_vector(name)] == [None]


@pytest.mark.parametrize("name", ["wrong_url", "wrong_key", "wrong_signature"])
def test_published_forgeries_are_refused(name):
    with pytest.raises(NotAuthentic):
        verify_vector(name)


@pytest.mark.parametrize(
    ("name", "subject", "shows"),
    [
        ("payment.created", "hYy9pRFVxpDsO1FB05SunFWUe9JZY", "authorized"),
        ("payment.updated", "hYy9pRFVxpDsO1FB05SunFWUe9JZY", "captured"),
        ("refund.created", "KkAkhdMsgzn59SM8A89WgKwekxLZY", "refund"),
        ("refund.updated", "KkAkhdMsgzn59SM8A89WgKwekxLZY", "refund_ended"),
        ("dispute.created", "fbmsaEOpoARDKxiSGH1fqPuqoqFZY", "dispute"),
        ("dispute.state.updated", "fbmsaEOpoARDKxiSGH1fqPuqoqFZY", "dispute_ended"),
    ],
)
def test_published_events_are_understood(name, subject, shows):
    event = scheme.parse(shared_bytes(f"samples/square/{name}.json"))
    assert (event.subject, event.claim.shows) == (subject, shows)


def test_the_official_sdk_accepts_the_stubs_signature(rig, m):
    m.pay(100)
    headers, body = m.request_for(m.events[0])
    key, signature = m.webhook_secrets[0], headers[HEADER]
    assert verify_signature(
        request_body=body.decode(), signature_header=signature, signature_key=key, notification_url=WEBHOOK_URL
    )


def test_the_official_sdk_drives_the_stub(m):
    sdk, method = square.Square(token=m.api_key, base_url=m.base_url), m.saved_method()
    money = {"amount": 900, "currency": "USD"}
    card = {"source_id": method["card"], "customer_id": method["customer"]}
    pid = sdk.payments.create(**card, idempotency_key="a", amount_money=money, autocomplete=False).payment.id
    assert sdk.payments.complete(pid).payment.status == "COMPLETED"
    refund = sdk.refunds.refund_payment(idempotency_key="b", payment_id=pid, amount_money=money).refund
    with pytest.raises(ApiError, match="IDEMPOTENCY_KEY_REUSED"):
        sdk.refunds.refund_payment(idempotency_key="b", payment_id=pid, amount_money=money | {"amount": 1})
    assert sdk.payments.get(pid).payment.refund_ids == [refund.id]


def test_requests_answers_and_events_fit_the_spec(rig, m):
    pid = rig.send(rig.intent("charge", None, 900, method=m.saved_method())).gateway_id
    refund = rig.send(rig.intent("refund", pid, 100, key="back")).gateway_id
    dispute = m.dispute(pid)
    rig.event_pages(datetime.now(UTC))
    requests = {"charge": "CreatePaymentRequest", "refund": "RefundPaymentRequest", "events": "SearchEventsRequest"}
    for operation, schema in requests.items():
        assert_fits(json.loads(m.calls(operation)[0].body), SPEC, schema)
    answers = {
        f"payments/{pid}": "GetPaymentResponse",
        f"refunds/{refund}": "GetPaymentRefundResponse",
        f"disputes/{dispute}": "RetrieveDisputeResponse",
        "payments": "ListPaymentsResponse",
    }
    for path, schema in answers.items():
        assert_fits(rig.run(lambda line, path=path: rig.client._get(line, path, object)), SPEC, schema)
    for event in m.events:
        assert_fits(event.payload, SPEC, event.type.title().replace(".", "") + "Event")


def test_another_sellers_event_is_ignored(rig, m):
    m.pay(100)
    m.events[0].payload["merchant_id"] = "MLOTHER"
    assert rig.receive(m.events[0])[0].ignored == "other_merchant"


def test_a_partial_capture_leaves_the_payments_amount(rig, m):
    pid = m.pay(100, outcome="authorized")
    m.capture(pid, 60)
    snapshot = rig.read(pid)
    assert (snapshot.status, snapshot.amount, snapshot.captured, snapshot.held) == ("captured", 100, 60, 0)


def test_a_tip_is_captured_but_is_no_part_of_the_amount(rig):
    amounts = {"amount_money": 100, "tip_money": 15, "approved_money": 115}
    payment = {name: {"amount": amount, "currency": "USD"} for name, amount in amounts.items()}
    snapshot = rig.read("P", CannedLine((200, {"payment": payment | {"id": "P", "status": "COMPLETED"}})))
    assert (snapshot.amount, snapshot.captured) == (100, 115)


def test_a_claim_cannot_bring_in_another_payments_movements(rig, m):
    mine, other = m.pay(500), m.pay(500)
    claims = [Claim("refund", m.refund(other, 100)), Claim("dispute", m.dispute(other)), Claim("dispute", "unseen")]
    snapshot = rig.read(mine, claims=claims)
    assert (snapshot.refunds, snapshot.disputes) == ((), ())


@pytest.mark.parametrize(("reference", "shown"), [("#1001", "#1001"), ("é" * 21, None)])
def test_a_charge_is_made_once_and_found_on_a_later_page(rig, m, reference, shown):
    intent = rig.intent("charge", None, 700, method=m.saved_method())
    assert rig.find_charge(intent) is None
    [pid] = {rig.send(intent, reference=reference).gateway_id for _ in range(2)}
    for _ in range(120):
        m.pay(700)
    assert rig.find_charge(intent) == pid
    assert (rig.read(pid).tag, rig.read(pid).reference, m.moved("charge")) == (intent.tag, shown, [700])


def test_a_declined_charge_names_the_cause(rig, m):
    answer = rig.send(rig.intent("charge", None, 700, method=m.saved_method(declines=True)))
    assert (answer.outcome, answer.code) == ("declined", "GENERIC_DECLINE")


@pytest.mark.parametrize(
    ("category", "code", "outcome"),
    [
        ("PAYMENT_METHOD_ERROR", "TEMPORARY_ERROR", "unknown"),
        ("INVALID_REQUEST_ERROR", "IDEMPOTENCY_KEY_REUSED", "unknown"),
        ("API_ERROR", "NEW_CODE", "unknown"),
        ("REFUND_ERROR", "REFUND_ALREADY_PENDING", "busy"),
        ("REFUND_ERROR", "REFUND_DECLINED", "declined"),
    ],
)
def test_not_every_400_is_final(rig, category, code, outcome):
    line = CannedLine((400, {"errors": [{"category": category, "code": code}]}))
    assert rig.send(rig.intent("refund", "P", 100), line=line).outcome == outcome


@pytest.mark.parametrize("kind", ["capture", "void"])
def test_a_call_without_a_key_is_never_prepared(rig, kind):
    with pytest.raises(ValueError, match="no idempotency key"):
        rig.client.prepare(rig.intent(kind, "P", 100), None, "")


def test_events_are_listed_across_pages_only_when_the_search_is_on(rig, m):
    m.move_clock(-7200)
    m.pay(100)
    m.move_clock(7200)
    recent, since = {m.pay(100) for _ in range(101)}, datetime.now(UTC) - timedelta(hours=1)
    assert (Rig(Square, m, options={}).client.lists_events, rig.client.lists_events) == (False, True)
    events = [event for page in rig.event_pages(since) for event in page]
    assert {event.subject for event in events} == recent
    assert scheme.parse(events[0].body).id == events[0].id
