import json

import pytest
from mollie import ClientSDK, models
from mollie.utils.webhooks import SignatureValidator

from gateways.contract import Fault
from gateways.mollie import Mollie
from ledger.snapshots import Alias, merge
from runtime.http import NoAnswer
from tests.gateways.support import WEBHOOK_URL, CannedLine, Rig, delivery
from verify import mollie as scheme
from verify.events import NotAuthentic


@pytest.fixture
def m(stub):
    return stub.merchant("mollie")


@pytest.fixture
def rig(m):
    return Rig(Mollie, m)


def receive(rig, headers, body):
    return rig.run(lambda line: rig.client.receive(delivery(body, headers), rig.merchant.webhook_secrets, line))


def eur(value):
    return {"currency": "EUR", "value": value}


def canned(*more, **fields):
    return CannedLine((200, {"id": "tr_1", "status": "paid", "amount": eur("10.00")} | fields), *more)


@pytest.mark.parametrize("header", ["{}", "sha256={}", "sha256=00, sha256={}", "sha256={},sha256=00"])
def test_signature_made_by_mollies_sdk_is_accepted(header):
    body = '{"id": "event_1", "type": "payment.paid", "entityId": "tr_1", "note": "€"}'
    headers = {"X-Mollie-Signature": header.format(SignatureValidator.create_signature(body, "sécret"))}
    assert scheme.verify(delivery(body.encode(), headers), ["old", "sécret"])[0].subject == "tr_1"
    with pytest.raises(NotAuthentic, match="No signature matches"):
        scheme.verify(delivery(body.encode() + b" ", headers), ["sécret"])


def test_signed_account_never_takes_a_delivery_for_classic(rig):
    with pytest.raises(NotAuthentic, match="no X-Mollie-Signature"):
        receive(rig, {}, b"id=tr_1")


def test_each_classic_delivery_asks_for_a_read(m):
    m.webhooks = "classic"
    rig, pid = Rig(Mollie, m), m.pay(100)
    m.refund(pid)
    assert not rig.client.signs_webhooks
    assert [(each.id, each.subject) for event in m.events for each in rig.receive(event)] == [(None, pid)] * 2
    assert [(each.subject, each.body) for each in receive(rig, {}, b"id=ord_1&x=y")] == [(None, b"id=ord_1")]
    for body in (b"", b"\xff", b"id=../refunds", b'{"id": "tr_1"}'):
        with pytest.raises(NotAuthentic, match="classic"):
            receive(rig, {}, body)
    rig.send(rig.intent("charge", None, 100, method=m.saved_method()))
    assert json.loads(m.calls("charge")[0].body)["webhookUrl"] == WEBHOOK_URL


def test_odd_payloads_name_no_payment():
    for body in (b"", b"\xff", b"[]", b'{"id": 1}', b"[" * 100_000):
        assert scheme.parse(body).ignored == "unreadable"
    for odd in (None, [], "../x", {"entity": {"mode": [], "paymentId": 1}}):
        event = scheme.parse(
            json.dumps({"id": "e", "type": "payment.paid", "entityId": odd, "_embedded": odd}).encode()
        )
        assert (event.id, event.subject, event.mode) == ("e", None, None)


def test_every_event_leads_to_its_payment_whose_read_meets_its_claim(rig, m):
    pid = m.pay(1000, outcome="authorized", multicapture=True)
    m.capture(pid, 600, final=False)
    m.void(pid)
    m.settle(m.refund(pid, 100, pending=True), succeeded=False)
    m.refund(pid, 200)
    m.close_dispute(m.dispute(pid, 50))
    m.dispute(pid, 300)
    read, events = rig.read(pid), [rig.receive(event)[0] for event in m.events]
    assert [(each.subject, each.mode or "test", each.claim.is_met_by(read)) for each in events] == [
        (pid, "test", True)
    ] * 9
    assert (read.status, read.held, read.captured, read.refundable) == ("captured", 0, 600, 100)
    assert len(m.requests) == 1


def test_thin_event_of_a_refund_needs_the_access_token(rig, m):
    pid = m.pay(100)
    m.refund(pid)
    thin = m.request_for(m.events[-1], thin=True)
    (event,) = receive(rig, *thin)
    assert rig.read(event.subject) == Alias(pid)
    assert receive(Rig(Mollie, m, credentials={"api_key": m.api_key}), *thin)[0].ignored == "needs_access_token"
    with pytest.raises(Fault, match="access_token") as fault:
        Rig(Mollie, m, credentials={"api_key": m.api_key, "access_token": "wrong"}).read(event.subject)
    assert fault.value.kind == "unreadable"


@pytest.mark.parametrize("outcome", ["open", "processing", "authorized", "captured", "failed"])
def test_payment_is_read_in_one_request(rig, m, outcome):
    pid = m.pay(1999, reference="#1001", outcome=outcome)
    read, books = rig.read(pid), m.totals(pid)
    assert (read.status, read.reference, read.held, read.captured) == (outcome, "#1001", books.held, books.captured)
    assert len(m.requests) == 1


def test_unknown_status_is_not_paid_and_a_lapsed_hold_is_voided(rig, m):
    paid, held = m.pay(100), m.pay(100, outcome="authorized")
    m.show_status(paid, "new")
    m.expire(held)
    assert [(each.status, each.captured) for each in map(rig.read, (paid, held))] == [("unknown", 0), ("voided", 0)]


def test_pending_capture_of_a_card_is_processing_until_it_ends(rig, m):
    pid = m.pay(1000, outcome="authorized")
    capture = m.capture(pid, 600, pending=True)
    before = rig.read(pid)
    m.settle(capture)
    reads = before, rig.read(pid, known=before)
    assert [(each.status, each.held, each.captured) for each in reads] == [("processing", 0, 0), ("captured", 0, 600)]


def test_capture_that_is_listed_late_is_counted_once(rig):
    listed = {"_embedded": {"captures": [{"id": "cpt_1", "status": "succeeded", "amount": eur("10.00")}]}}
    known = rig.read("tr_1", canned())
    assert merge(known, rig.read("tr_1", canned(**listed), known=known))[0].captured == 1000
    early = rig.read("tr_1", canned((200, {}), captureMode="manual", amountCaptured=eur("10.00")))
    assert (early.status, early.captures) == ("processing", ())


@pytest.mark.parametrize(("metadata", "reference"), [({"order_id": 7}, "7"), ("text", None), ([1], None)])
def test_metadata_may_be_any_json(rig, metadata, reference):
    assert rig.read("tr_1", canned(metadata=metadata)).reference == reference


@pytest.mark.parametrize("value", ["NaN", "-1.00", "1.001", "1e999999", 10])
def test_amount_that_is_no_money_is_unreadable(rig, value):
    with pytest.raises(Fault) as fault:
        rig.read("tr_1", canned(amount=eur(value)))
    assert fault.value.kind == "unreadable"


def test_refunds_beyond_the_embedded_ones_are_paged(rig, m):
    pid = m.pay(1000)
    made = [m.refund(pid, 1) for _ in range(260)]
    assert [each.id for each in rig.read(pid).refunds] == made


@pytest.mark.parametrize(("currency", "value"), [("EUR", "5.00"), ("JPY", "500"), ("ISK", "500"), ("KWD", "0.500")])
def test_amounts_have_their_currencys_decimals(rig, m, currency, value):
    pid = m.pay(500, currency)
    rig.send(rig.intent("refund", pid, 500, currency))
    assert json.loads(m.calls("refund")[0].body)["amount"] == {"currency": currency, "value": value}
    assert [each.amount for each in rig.read(pid).refunds] == m.moved("refund") == [500]


@pytest.mark.parametrize(
    ("kind", "outcome"), [("capture", "authorized"), ("void", "authorized"), ("refund", "captured")]
)
def test_lost_call_is_replayed_and_moves_money_once(rig, m, kind, outcome):
    intent = rig.intent(kind, m.pay(500, outcome=outcome), 500)
    m.faults.lose_answer(kind)
    with pytest.raises(NoAnswer):
        rig.send(intent)
    answer, read = rig.send(intent), rig.read(intent.payment_id)
    assert (answer.outcome, m.moved(kind), read.held) == ("accepted", [500], 0)
    tagged = [each.id for each in read.captures + read.refunds if each.tag == intent.tag]
    assert tagged == ([] if kind == "void" else [answer.gateway_id])


@pytest.mark.parametrize(
    ("declines", "final", "status"), [(0, True, "captured"), (0, False, "authorized"), (1, True, "failed")]
)
def test_charge_is_found_by_its_tag(rig, m, declines, final, status):
    intent = rig.intent("charge", None, 500, method=m.saved_method(declines), final=final)
    assert rig.find_charge(intent) is None
    pid = rig.send(intent, reference="#7").gateway_id
    rig.send(rig.intent("charge", None, 500, method=intent.method, key="other"), reference="😀" * 255)
    read = rig.read(pid)
    assert (rig.find_charge(intent), read.status, read.tag, read.reference) == (pid, status, intent.tag, "#7")
    assert len(m.books()) == 2


def test_charge_of_no_customer_is_refused(rig):
    intent = rig.intent("charge", None, 500, method={"customer": "cst_none"})
    assert (rig.find_charge(intent), rig.send(intent).outcome) == (None, "declined")
    with pytest.raises(ValueError, match=r"method\.customer"):
        rig.send(rig.intent("charge", None, 500, method={"customer": "../payments"}))


@pytest.mark.parametrize(
    ("outcome", "statuses"),
    [("declined", (404, 422)), ("busy", (429,)), ("unavailable", (401, 403)), ("unknown", (400, 409, 500, 503))],
)
def test_only_documented_refusals_are_definite(rig, m, outcome, statuses):
    intent = rig.intent("refund", m.pay(500), 500)
    for status in statuses:
        m.faults.answer("refund", status)
        assert rig.send(intent).outcome == outcome
    assert rig.send(intent, line=CannedLine((404, b"<html>"))).outcome == "unknown"


def test_second_refund_of_one_amount_is_put_off_and_not_failed(rig, m):
    m.refuses_twin_refunds = True
    pid = m.pay(500)
    m.refund(pid, 100)
    assert rig.send(rig.intent("refund", pid, 100)).outcome == "busy"
    m.move_clock(3601)
    assert (rig.send(rig.intent("refund", pid, 100)).outcome, m.moved("refund")) == ("accepted", [100])


def test_key_must_be_of_the_accounts_mode_and_still_valid(rig, m):
    with pytest.raises(ValueError, match=r"credentials\.api_key.*live_"):
        Rig(Mollie, m, mode="live")
    rig.run(rig.client.check)
    m.rotate_key()
    with pytest.raises(Fault, match="401"):
        rig.run(rig.client.check)


def test_mollies_sdk_drives_the_stub_with_our_requests(rig, m):
    def ours(kind, model, pid, amount, **fields):
        body = json.loads(rig.client.prepare(rig.intent(kind, pid, amount, "EUR", **fields), None, "#1").body)
        request = model.model_validate(body)
        assert request.model_dump(by_alias=True, exclude_unset=True, mode="json") == body
        return request

    with ClientSDK(security=models.Security(api_key=m.api_key), server_url=m.base_url, retry_config=None) as sdk:
        charge = ours("charge", models.PaymentRequest, None, 1000, method=m.saved_method(), final=False)
        pid = sdk.payments.create(payment_request=charge).id
        sdk.captures.create(payment_id=pid, entity_capture=ours("capture", models.EntityCapture, pid, 600))
        for _ in range(2):
            refund = ours("refund", models.RefundRequest, pid, 100)
            sdk.refunds.create(payment_id=pid, refund_request=refund, idempotency_key="once")
        sdk.payments.release_authorization(payment_id=m.pay(300, outcome="authorized"))
        m.dispute(pid, 200)
        assert sdk.payments.get(payment_id=pid).amount_remaining.value == "3.00"
        assert sdk.chargebacks.list(payment_id=pid).result.embedded.chargebacks[0].amount.value == "2.00"
    assert [m.moved(kind) for kind in ("capture", "refund", "void")] == [[600], [100], [300]]
    headers, body = m.request_for(m.events[0])
    assert SignatureValidator(m.webhook_secrets).validate_payload(body.decode(), headers["X-Mollie-Signature"])
    assert models.EntityWebhookEvent.model_validate_json(body).entity_id == pid


def test_a_charge_that_names_no_customer_is_left_to_its_webhook(rig, m):
    assert (rig.find_charge(rig.intent("charge", None, 500, sent_by="application")), m.requests) == (None, [])
