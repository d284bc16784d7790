import asyncio
import base64
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from msgspec.structs import replace
from paypalrestsdk import WebhookEvent
from paypalserversdk import configuration
from paypalserversdk.exceptions.error_exception import ErrorException
from paypalserversdk.http.auth.o_auth_2 import ClientCredentialsAuthCredentials
from paypalserversdk.models.capture_request import CaptureRequest
from paypalserversdk.models.money import Money
from paypalserversdk.models.order_request import OrderRequest
from paypalserversdk.paypal_serversdk_client import PaypalServersdkClient

from gateways.contract import Ask, Fault
from gateways.paypal import PayPal
from ledger.errors import Unavailable
from ledger.intents import Attempt
from ledger.snapshots import Alias, Claim
from runtime.http import NoAnswer, NotSent
from sandbox.paypal import certificate, signing_key
from sandbox.paypal_objects import View
from tests.gateways.support import CannedLine, Rig, assert_fits, delivery
from verify import paypal as scheme
from verify.events import NotAuthentic

PAYMENTS = "paypal-payments-payment-v2.json"
TOKEN = 200, {"access_token": "token", "expires_in": 100}


@pytest.fixture
def m(stub):
    return stub.merchant("paypal")


@pytest.fixture
def rig(m):
    return Rig(PayPal, m)


def receive(rig, headers, body, line=None, **changes):
    sent = replace(delivery(body, headers), **changes)
    return rig.run(lambda line: rig.client.receive(sent, rig.merchant.webhook_secrets, line), line)


def signed_event(m):
    m.pay(100)
    return m.request_for(m.events[0])


def order_document(m, pid):
    return View(m.snapshot(pid), m.base_url, tags=True).order()


def usd(value):
    return {"currency_code": "USD", "value": value}


def read_canned(rig, **payments):
    parts = {
        kind: [{"id": f"{kind}{n}", "status": status, "amount": usd("10.00")} for n, status in enumerate(statuses)]
        for kind, statuses in payments.items()
    }
    order = {"id": "O", "status": "COMPLETED", "purchase_units": [{"amount": usd("10.00"), "payments": parts}]}
    return rig.read("O", CannedLine(TOKEN, (200, order), (200, {})))


def test_signature_is_over_the_text_that_paypals_sdk_builds(rig, m):
    headers, _ = signed_event(m)
    body = '{"id": "WH-1", "event_type": "OTHER", "summary": "10 €"}'
    sent = headers["PAYPAL-TRANSMISSION-ID"], headers["PAYPAL-TRANSMISSION-TIME"]
    text = WebhookEvent._get_expected_sig(*sent, m.webhook_secrets[0], body)
    headers["PAYPAL-TRANSMISSION-SIG"] = base64.b64encode(
        signing_key().sign(text.encode(), PKCS1v15(), SHA256())
    ).decode()
    assert [(each.id, each.subject) for each in receive(rig, headers, body.encode())] == [("WH-1", None)]


def test_any_active_webhook_id_verifies_with_one_certificate_fetch(rig, m):
    pid = m.pay(100)
    for ids in (["other", *m.webhook_secrets], [*m.webhook_secrets, "other"]):
        assert rig.receive(m.events[0], ids)[0].subject == pid
    with pytest.raises(NotAuthentic, match="no active webhook id"):
        rig.receive(m.events[0], ["other"])
    assert len(m.requests) == 1
    with pytest.raises(ValueError, match="simulator"):
        rig.client.check_secret("WEBHOOK_ID")


@pytest.mark.parametrize(
    ("change", "tail", "code"),
    [
        ({}, b" ", "signature_mismatch"),
        ({"PAYPAL-TRANSMISSION-ID": "\udcff"}, b"", "signature_mismatch"),
        ({"PAYPAL-TRANSMISSION-SIG": ""}, b"", "signature_missing"),
        ({"PAYPAL-TRANSMISSION-SIG": "é"}, b"", "signature_malformed"),
        ({"PAYPAL-AUTH-ALGO": "SHA1withRSA"}, b"", "signature_malformed"),
    ],
)
def test_changed_delivery_is_refused(rig, m, change, tail, code):
    headers, body = signed_event(m)
    with pytest.raises(NotAuthentic) as refused:
        receive(rig, headers | change, body + tail)
    assert refused.value.code == code


@pytest.mark.parametrize(
    "url",
    [
        "{other}/v1/notifications/certs/C",
        "{own}/v1/notifications/certs/../../oauth2/token",
        "{own}/v1/notifications/certs/C?x=1",
        "{own}/v1/other/v1/notifications/certs/C",
    ],
)
def test_certificate_outside_the_gateways_folder_is_not_fetched(stub, rig, m, url):
    headers, body = signed_event(m)
    line = CannedLine()
    headers["PAYPAL-CERT-URL"] = url.format(own=m.base_url, other=stub.merchant("stripe").base_url)
    with pytest.raises(NotAuthentic, match="not PayPal's own"):
        receive(rig, headers, body, line)
    assert line.urls == []


def test_failed_certificate_fetch_is_passing_and_a_wrong_certificate_is_not(rig, m):
    headers, body = signed_event(m)
    for answer in ((302, b""), (404, b""), (200, b"no certificate")):
        with pytest.raises(Unavailable):
            receive(rig, headers, body, CannedLine(answer))
    with pytest.raises(NotAuthentic, match="not the one"):
        receive(rig, headers, body, CannedLine((200, certificate("other.example"))))
    assert receive(rig, headers, body)[0].id == m.events[0].id
    with pytest.raises(NotAuthentic, match="expired"):
        receive(rig, headers, body, now=2**33)


def test_made_up_certificate_names_cause_few_fetches_and_do_not_stop_a_known_one(rig, m):
    headers, body = signed_event(m)
    receive(rig, headers, body)
    line = CannedLine(*[(404, b"")] * 30)
    for number in range(30):
        with pytest.raises(Unavailable):
            receive(rig, headers | {"PAYPAL-CERT-URL": f"{m.base_url}/v1/notifications/certs/C{number}"}, body, line)
    assert len(line.urls) == 9
    assert receive(rig, headers, body)[0].id == m.events[0].id


def test_odd_payloads_name_no_payment():
    for body in (b"", b"\xff", b"[]", b'{"id": 1}', b"[" * 100_000):
        assert scheme.parse(body).ignored == "unreadable"
    for name in scheme.EVENT_TYPES:
        for resource in (None, [], {"id": "../x", "links": [1, {"href": 2}], "disputed_transactions": [None]}):
            assert (
                scheme.parse(json.dumps({"id": "WH", "event_type": name, "resource": resource}).encode()).subject
                is None
            )


def test_every_event_leads_to_its_order_whose_read_meets_its_claim(rig, m):
    pid = m.pay(1000, outcome="authorized")
    m.capture(pid, 600, final=False)
    m.void(pid)
    m.settle(m.refund(pid, 100, pending=True), succeeded=False)
    refund = m.refund(pid, 200)
    m.close_dispute(m.dispute(pid, 300), won=False)
    for event in m.events:
        (parsed,) = receive(rig, *m.request_for(event, thin=True))
        assert parsed.subject == pid or rig.read(parsed.subject) == Alias(pid)
    assert rig.read(f"refund:{refund}") == Alias(pid)
    claims = rig.claims()
    read = rig.read(pid, claims=claims)
    assert len(claims) == 8
    assert all(claim.is_met_by(read) for claim in claims)
    assert (read.status, read.held, read.captured, read.refundable) == ("captured", 0, 600, 100)


@pytest.mark.parametrize("outcome", ["open", "processing", "authorized", "captured", "failed"])
def test_new_payment_is_read_in_one_request(rig, m, outcome):
    pid = m.pay(1999, reference="#1001", outcome=outcome)
    read, books = rig.read(pid), m.totals(pid)
    assert (read.status, read.reference, read.held, read.captured) == (outcome, "#1001", books.held, books.captured)
    assert len(m.calls("read")) == 1


@pytest.mark.parametrize(
    ("payments", "status", "held"),
    [
        ({}, "processing", 0),
        ({"captures": ["NEW"]}, "unknown", 0),
        ({"authorizations": ["NEW"]}, "unknown", 0),
        ({"authorizations": ["EXPIRED"]}, "voided", 0),
        ({"authorizations": ["CAPTURED"]}, "processing", 0),
        ({"authorizations": ["CREATED", "CREATED"]}, "authorized", 1000),
    ],
)
def test_completed_order_is_judged_by_its_parts(rig, payments, status, held):
    read = read_canned(rig, **payments)
    assert (read.status, read.held, read.captured) == (status, held, 0)


def test_reference_can_be_the_invoice_id(m):
    pid = m.pay(100, reference="INV/7", reference_key="invoice_id")
    assert Rig(PayPal, m, options={"reference_field": "invoice_id"}).read(pid).reference == "INV/7"


def test_later_read_finds_a_dispute_with_no_event_and_keeps_it_without_permission(rig, m):
    pid = m.pay(1000)
    known = rig.read(pid)
    dispute = m.dispute(pid)
    known = rig.read(pid, known=known)
    assert [(each.id, each.state) for each in known.disputes] == [(dispute, "open")]
    order = order_document(m, pid)
    assert rig.read(pid, CannedLine((200, order), (403, {})), known=known) == known
    m.close_dispute(dispute)
    assert Claim("dispute_ended", dispute).is_met_by(rig.read(pid, known=known))


@pytest.mark.parametrize(
    ("currency", "amount", "value"), [("USD", 5, "0.05"), ("JPY", 9899, "9899"), ("HUF", 500, "5")]
)
def test_amounts_follow_paypals_decimals(rig, m, currency, amount, value):
    pid = m.pay(amount, currency)
    rig.send(rig.intent("refund", pid, amount, currency), rig.read(pid))
    assert json.loads(m.calls("refund")[0].body)["amount"] == {"currency_code": currency, "value": value}
    assert [each.amount for each in rig.read(pid).refunds] == m.moved("refund") == [amount]


def test_fraction_of_a_forint_is_refused_unsent(rig):
    with pytest.raises(ValueError, match="whole units"):
        rig.client.prepare(rig.intent("refund", "O", 550, "HUF"), None, "order")


def test_lost_calls_move_money_once_and_show_their_tags(rig, m):
    pid = m.pay(1000, outcome="authorized")
    intents = [
        rig.intent("capture", pid, 600, key="a", final=False),
        rig.intent("void", pid, 400, key="b"),
        rig.intent("refund", pid, 100, key="c"),
    ]
    answers = []
    for intent in intents:
        before = rig.read(pid)
        m.faults.lose_answer(intent.kind)
        with pytest.raises(NoAnswer):
            rig.send(intent, before)
        answers.append(rig.send(intent, before))
        assert (answers[-1].outcome, m.moved(intent.kind)) == ("accepted", [intent.amount])
    read = rig.read(pid)
    shown = [(each.id, each.tag) for each in read.captures + read.refunds]
    assert shown == [(answers[n].gateway_id, intents[n].tag) for n in (0, 2)]


def test_refund_draws_on_one_capture_that_has_enough_left(rig, m):
    pid = m.pay(1000, outcome="authorized")
    small, large = m.capture(pid, 400, final=False), m.capture(pid, 600)
    with pytest.raises(ValueError, match=r"largest has 6\.00 USD left"):
        rig.send(rig.intent("refund", pid, 700), rig.read(pid))
    for key in "ab":
        rig.send(rig.intent("refund", pid, 300, key=key), rig.read(pid))
    assert [call.path.split("/")[4] for call in m.calls("refund")] == [small, large]


@pytest.mark.parametrize(
    ("declines", "final", "status"), [(0, True, "captured"), (0, False, "authorized"), (1, True, "failed")]
)
def test_charge_is_found_by_its_tag(rig, m, declines, final, status):
    intent = rig.intent("charge", None, 500, method=m.saved_method(declines), final=final)
    assert rig.find_charge(intent) is None
    pid = rig.send(intent, reference="#7").gateway_id
    read = rig.read(pid)
    assert (rig.find_charge(intent), read.status, read.tag, read.reference) == (pid, status, intent.tag, "#7")


def test_old_charge_whose_key_is_forgotten_is_neither_repeated_nor_failed(rig, m):
    intent = rig.intent("charge", None, 500, method=m.saved_method())
    m.move_clock(-86400)
    pid = rig.send(intent, reference="x" * 200).gateway_id
    m.forget_keys()
    answer = rig.send(intent)
    assert (answer.outcome, m.moved("charge")) == ("unknown", [500])
    attempt = Attempt(
        number=1, started_at=intent.due_at, lease_until=intent.due_at, outcome="unknown", code=answer.code
    )
    assert rig.find_charge(replace(intent, attempts=(attempt,))) == pid


@pytest.mark.parametrize(
    ("outcome", "statuses"),
    [("declined", (400, 404, 422)), ("busy", (429,)), ("unavailable", (401, 403)), ("unknown", (408, 409, 500, 503))],
)
def test_only_documented_refusals_are_definite(rig, m, outcome, statuses):
    intent = rig.intent("charge", None, 500, method=m.saved_method())
    for status in statuses:
        m.faults.answer("charge", status, times=None)
        assert rig.send(intent).outcome == outcome
        m.faults.clear()
    assert Rig(PayPal, m).send(intent, line=CannedLine(TOKEN, (400, b"<html>"))).outcome == "unknown"
    assert m.moved("charge") == []


def test_token_is_shared_and_replaced_when_revoked(rig, m):
    asks = [Ask(subject=m.pay(100)) for _ in range(5)]
    for fetched in (1, 2):
        reads = rig.run(lambda line: asyncio.gather(*(rig.client.read(line, ask) for ask in asks)))
        assert (sum(each.captured for each in reads), len(m.calls("other"))) == (500, fetched)
        m.revoke_tokens()


def test_nothing_is_sent_without_a_token(rig, m):
    intent = rig.intent("charge", None, 500, method=m.saved_method())
    m.faults.drop_request("other")
    with pytest.raises(NotSent):
        rig.send(intent)
    m.rotate_key()
    assert (rig.send(intent).outcome, m.calls("charge")) == ("unavailable", [])
    with pytest.raises(Fault, match="401"):
        rig.run(rig.client.check)


def test_events_are_listed_across_pages(rig, m):
    paid = {m.pay(100) for _ in range(120)}

    pages = rig.event_pages(datetime.now(UTC) - timedelta(minutes=1))
    assert (len(pages), {event.subject for page in pages for event in page}) == (2, paid)


def test_requests_and_answers_fit_paypals_specs(rig, m):
    pid = m.pay(1000, reference="#1", outcome="authorized")
    for kind in ("capture", "refund"):
        rig.send(rig.intent(kind, pid, 500, key=kind), rig.read(pid))
        assert_fits(json.loads(m.calls(kind)[0].body), PAYMENTS, f"{kind}_request")
    m.close_dispute(m.dispute(pid))
    assert_fits(order_document(m, pid), "paypal-checkout-orders-v2-subset.json", "order")
    schemas = [(PAYMENTS, "authorization-2"), (PAYMENTS, "capture-2"), (PAYMENTS, "refund")]
    schemas += [("paypal-customer-disputes-v1-subset.json", "dispute")] * 2
    for event, schema in zip(m.events, schemas, strict=True):
        assert_fits(event.payload, "paypal-notifications-webhooks-v1.json", "event")
        assert_fits(event.payload["resource"], *schema)


def test_paypals_sdk_drives_the_stub_with_our_charge(rig, m, monkeypatch):
    hosts = configuration.Configuration.environments[configuration.Environment.SANDBOX]
    monkeypatch.setitem(hosts, configuration.Server.DEFAULT, m.base_url)
    login = ClientCredentialsAuthCredentials(*m.credentials().values())
    sdk = PaypalServersdkClient(
        client_credentials_auth_credentials=login, environment=configuration.Environment.SANDBOX
    )
    wire = rig.client.prepare(rig.intent("charge", None, 1000, method=m.saved_method(), final=False), None, "#1")
    request = OrderRequest.from_dictionary(json.loads(wire.body))
    pid = sdk.orders.create_order({"body": request, "paypal_request_id": "charge"}).body.id
    assert json.loads(m.calls("charge")[0].body) == json.loads(wire.body)
    held = {"authorization_id": sdk.orders.get_order({"id": pid}).body.purchase_units[0].payments.authorizations[0].id}
    capture = held | {"body": CaptureRequest(amount=Money("USD", "6.00")), "paypal_request_id": "capture"}
    sdk.payments.refund_captured_payment({"capture_id": sdk.payments.capture_authorized_payment(capture).body.id})
    assert sdk.payments.capture_authorized_payment(capture).body.status == "REFUNDED"
    sdk.payments.void_payment(held)
    with pytest.raises(ErrorException) as refused:
        sdk.payments.void_payment(held)
    assert refused.value.details[0].issue == "PREVIOUSLY_VOIDED"
    assert [m.moved(kind) for kind in ("capture", "refund", "void")] == [[600], [600], [400]]


def test_a_capture_that_went_back_with_no_refund_listed_is_flagged(rig):
    assert read_canned(rig, captures=["REFUNDED"]).status == "unknown"
    read = read_canned(Rig(PayPal, rig.merchant), captures=["REFUNDED"], refunds=["COMPLETED"])
    assert (read.status, read.refundable) == ("captured", 0)


@pytest.mark.parametrize("subject", ["O", "capture:C"])
def test_one_payment_that_may_not_be_read_does_not_halt_the_account(rig, subject):
    denied = 403, {"name": "NOT_AUTHORIZED", "details": [{"issue": "PERMISSION_DENIED"}]}
    with pytest.raises(Fault) as caught:
        rig.read(subject, CannedLine(TOKEN, denied))
    assert caught.value.kind == "unreadable"
