import pytest
import razorpay

from gateways.razorpay import Razorpay
from ledger.snapshots import Alias, Claim, merge
from sandbox import Refusal
from tests.gateways.support import CannedLine, Rig, delivery, shared_bytes, shared_json
from verify import razorpay as scheme


@pytest.fixture
def m(stub):
    return stub.merchant("razorpay")


@pytest.fixture
def rig(m):
    return Rig(Razorpay, m)


@pytest.fixture
def sdk(m):
    return razorpay.Client(auth=tuple(m.api_key.split(":")), base_url=m.base_url)


def charge(sdk, method, order_id):
    fields = {"amount": 700, "currency": "INR", "order_id": order_id, "recurring": True}
    made = sdk.payment.createRecurring(fields | {"customer_id": method["customer"], "token": method["token"]})
    return made["razorpay_payment_id"]


def new_order(sdk, receipt, **fields):
    return sdk.order.create({"amount": 700, "currency": "INR", "receipt": receipt, **fields})["id"]


def test_the_published_signature_verifies():
    vector = shared_json("samples/razorpay/payment_authorized.vector.json")
    body = shared_bytes("samples/razorpay/payment_authorized.body.json")
    [event] = scheme.verify(delivery(body, {"X-Razorpay-Signature": vector["signature"]}), [vector["secret"]])
    assert (event.subject, event.claim, event.merchant) == ("pay_6koWN7bvxujzxM", Claim("authorized"), None)


def test_the_official_sdk_accepts_the_stubs_signature(m, sdk):
    m.pay(100)
    headers, body = m.request_for(m.events[0])
    assert sdk.utility.verify_webhook_signature(body.decode(), headers["X-Razorpay-Signature"], m.webhook_secrets[0])


def test_the_official_sdk_drives_the_stub(m, sdk):
    pid = charge(sdk, m.saved_method(), new_order(sdk, "7", payment_capture=False))
    with pytest.raises(razorpay.errors.BadRequestError, match="must be equal"):
        sdk.payment.capture(pid, 600, {"currency": "INR"})
    assert sdk.payment.capture(pid, 700, {"currency": "INR"})["captured"]
    refund = sdk.payment.refund(pid, {"amount": 200})
    assert sdk.payment.fetch_multiple_refund(pid)["items"] == [refund]
    assert sdk.dispute.fetch(m.dispute(pid))["status"] == "open"


def test_the_unsigned_event_id_neither_hides_an_event_nor_renews_one(m):
    def fence(event, header_id):
        headers, body = m.request_for(event)
        return scheme.verify(delivery(body, headers | {"X-Razorpay-Event-Id": header_id}), m.webhook_secrets)[0].id

    m.pay(100)
    first, second = m.events
    assert fence(first, "a") == fence(first, "b") != fence(second, "a")


def test_another_accounts_event_is_ignored(m):
    m.pay(100)
    unprefixed = m.credentials() | {"account_id": m.account_id.removeprefix("acc_")}
    rig = Rig(Razorpay, m, credentials=unprefixed)
    m.events[1].payload["account_id"] = "acc_other"
    assert [rig.receive(event)[0].ignored for event in m.events] == [None, "other_merchant"]


def test_a_failed_payment_can_still_be_paid(rig, m):
    pid = m.pay(500, outcome="failed")
    known = rig.read(pid)
    m.advance(pid, "captured")
    merged, _ = merge(known, rig.read(pid, known=known))
    assert (known.status, merged.status, merged.captured) == ("failed", "captured", 500)


def test_the_reference_falls_back_to_the_orders_receipt(rig, m, sdk):
    order_id = new_order(sdk, "INV/7")
    assert rig.read(order_id) == Alias(None, final=False)
    pid = charge(sdk, m.saved_method(), order_id)
    assert rig.read(order_id) == Alias(pid)
    assert rig.read(pid).reference == "INV/7"


def test_the_applications_charge_is_found_by_its_orders_receipt(rig, m, sdk):
    intent = rig.intent("charge", None, 700, "INR")
    charge(sdk, m.saved_method(), new_order(sdk, intent.tag + "-other"))
    assert rig.find_charge(intent) is None
    order_id = new_order(sdk, intent.tag)
    charge(sdk, m.saved_method(declines=True), order_id)
    pid = charge(sdk, m.saved_method(), order_id)
    assert rig.find_charge(intent) == pid
    assert (rig.read(pid).tag, rig.read(pid).reference) == (intent.tag, None)


def test_the_receipt_stops_a_second_refund_once_the_key_is_forgotten(rig, m):
    intent = rig.intent("refund", m.pay(1000), 400)
    rig.send(intent)
    m.forget_keys()
    assert rig.send(intent).outcome == "unknown"
    assert m.moved("refund") == [400]


def test_refunds_are_read_past_the_first_page(rig, m):
    pid = m.pay(1000)
    made = [m.refund(pid, 1) for _ in range(101)]
    assert [each.id for each in rig.read(pid).refunds] == made


@pytest.mark.parametrize(
    ("code", "description", "outcome"),
    [
        ("BAD_REQUEST_ERROR", "The api key provided is invalid", "unavailable"),
        ("BAD_REQUEST_ERROR", "Request failed because another payment operation is in progress", "busy"),
        ("BAD_REQUEST_ERROR", "The payment has been fully refunded already.", "declined"),
        ("GATEWAY_ERROR", "The bank did not answer.", "unknown"),
        ("GATEWAY_ERROR", "Authentication failed at the bank.", "unknown"),
    ],
)
def test_a_400_is_judged_by_its_description(rig, code, description, outcome):
    line = CannedLine((400, {"error": {"code": code, "description": description}}))
    assert rig.send(rig.intent("refund", "pay_1", 100), line=line).outcome == outcome


@pytest.mark.parametrize(
    ("kind", "amount", "currency", "cause"),
    [("refund", 99, "INR", "INR 1.00"), ("refund", 1505, "KWD", "end in 0"), ("capture", 100, "INR", "key")],
)
def test_a_call_that_cannot_be_sent_is_refused(rig, kind, amount, currency, cause):
    with pytest.raises(ValueError, match=cause):
        rig.client.prepare(rig.intent(kind, "pay_1", amount, currency), None, "")


def test_a_test_key_is_refused_for_a_live_account(m):
    with pytest.raises(ValueError, match=r"credentials\.key_id"):
        Rig(Razorpay, m, mode="live")


def test_the_stub_neither_voids_nor_captures_a_part(m):
    pid = m.pay(500, outcome="authorized")
    for move in (lambda: m.void(pid), lambda: m.capture(pid, 100)):
        with pytest.raises(Refusal):
            move()
    assert m.totals(pid).held == 500
