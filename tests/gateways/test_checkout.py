import json
import subprocess

import pytest
from checkout_sdk.checkout_sdk import CheckoutSdk
from checkout_sdk.environment import Environment
from checkout_sdk.exception import CheckoutApiException
from msgspec.structs import replace

from gateways.checkout import Checkout
from gateways.contract import Fault
from ledger.intents import Attempt
from ledger.snapshots import Claim, merge
from tests.gateways.support import CannedLine, Rig, assert_fits, delivery, shared_bytes
from verify import checkout as scheme

SPEC = "checkout-2021-subset.json"


@pytest.fixture
def m(stub):
    return stub.merchant("checkout")


@pytest.fixture
def rig(m):
    return Rig(Checkout, m)


def test_a_signature_made_by_openssl_verifies():
    body = '{"id": "evt_1", "type": "payment_captured", "data": {"id": "pay_1", "reference": "é"}}'.encode()
    signed = subprocess.run(["openssl", "dgst", "-sha256", "-hmac", "k", "-r"], input=body, capture_output=True)
    [event] = scheme.verify(delivery(body, {"Cko-Signature": signed.stdout.split()[0].decode()}), ["k"])
    assert (event.id, event.subject) == ("evt_1", "pay_1")


@pytest.mark.parametrize(
    ("name", "event_id", "subject"),
    [
        ("payment_captured_ngkx3e", "evt_c2qelfixai2u3es3ksovngkx3e", "pay_xskg4u47uabenhpxfvpmqduume"),
        ("payment_approved_4deu2u", "evt_pwhgncrvd3julmuutcoz4deu2u", "pay_uqw2tkfecmnebhtt23fv6nbxka"),
    ],
)
def test_published_events_are_understood(name, event_id, subject):
    event = scheme.parse(shared_bytes(f"samples/checkout/{name}.json"))
    assert (event.id, event.subject) == (event_id, subject)


@pytest.mark.parametrize("body", [b"", b"{'a'}", b"\xff", b"[" * 100_000], ids=len)
def test_a_body_that_is_not_json_is_kept(body):
    assert scheme.parse(body).ignored == "unreadable"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_official_sdk_drives_the_stub(m):
    environment = Environment(*[m.base_url + "/"] * 7, is_sandbox=True)
    sdk = CheckoutSdk.builder().secret_key(m.api_key).environment(environment).use_legacy_domain().build().payments
    source = {"type": "id", "id": m.saved_method()["source"]}
    pid = sdk.request_payment({"source": source, "amount": 1000, "currency": "EUR", "capture": False}).id
    captures = {sdk.capture_payment(pid, {"amount": 600}, "key").action_id for _ in range(2)}
    sdk.refund_payment(pid, {"amount": 100})
    with pytest.raises(CheckoutApiException):
        sdk.void_payment(pid)
    assert len(captures) == 1
    assert sdk.get_payment_details(pid).balances.available_to_refund == 500


def test_requests_and_answers_fit_the_spec(rig, m):
    pid = m.pay(1000, outcome="authorized")
    for kind in ("capture", "refund", "void"):
        assert rig.send(rig.intent(kind, pid, 300, key=kind, final=False)).outcome == "accepted"
        assert_fits(json.loads(m.calls(kind)[0].body), SPEC, f"{kind.title()}Request")
    m.dispute(pid)
    paths = {
        f"payments/{pid}": "PaymentDetails",
        f"payments/{pid}/actions": "PaymentActionsResponse",
        f"disputes?payment_id={pid}": "DisputePaged",
    }
    for path, schema in paths.items():
        document = rig.run(lambda line, path=path: rig.client._get(line, path, object))
        if "balances" in document:
            document["balances"]["id"] = "unused"  # The spec requires this field, by mistake: it defines none.
        assert_fits(document, SPEC, schema)


def test_captures_in_parts_keep_their_tags_and_the_rest_is_voided(rig, m):
    pid = m.pay(1000, outcome="authorized")
    parts = [rig.intent("capture", pid, amount, key=str(amount), final=False) for amount in (300, 200)]
    ids = [rig.send(each).gateway_id for each in parts]
    snapshot = rig.read(pid)
    assert [(each.id, each.tag) for each in snapshot.captures] == [(ids[0], parts[0].tag), (ids[1], parts[1].tag)]
    assert (snapshot.status, snapshot.held, snapshot.multi_capture) == ("authorized", 500, True)
    rig.send(rig.intent("void", pid, 500))
    snapshot = rig.read(pid)
    assert (snapshot.status, snapshot.held, snapshot.captured) == ("captured", 0, 500)


def test_a_capture_that_is_accepted_and_then_declined_shows_as_failed(rig, m):
    pid = m.pay(1000, outcome="authorized")
    m.faults.decline("capture")
    answer = rig.send(rig.intent("capture", pid, 1000))
    snapshot = rig.read(pid)
    assert [(each.id, each.state) for each in snapshot.captures] == [(answer.gateway_id, "failed")]
    assert (snapshot.status, snapshot.held) == ("authorized", 1000)


def test_a_pending_capture_is_processing(rig, m):
    pid = m.pay(1000, outcome="authorized")
    m.capture(pid, pending=True)
    snapshot = rig.read(pid)
    assert (snapshot.status, snapshot.held, snapshot.captured) == ("processing", 0, 0)


def test_actions_that_trail_the_payment_do_not_look_like_a_void(rig):
    balances = {"total_captured": 600, "available_to_capture": 0}
    payment = {"id": "pay_1", "status": "Partially Captured", "amount": 1000, "currency": "USD", "balances": balances}
    assert rig.read("pay_1", CannedLine((200, payment), (200, []))).status == "processing"


def test_a_capture_first_seen_without_its_action_is_counted_once_and_gains_its_tag(rig, m):
    intent = rig.intent("capture", m.pay(1000, outcome="authorized"), 1000)
    rig.send(intent)
    known = rig.read(intent.payment_id)
    merged, _ = merge(known, rig.read(intent.payment_id, known=known))
    assert [(each.amount, each.tag) for each in merged.captures] == [(1000, intent.tag)]


def test_a_returned_payment_is_no_longer_paid(rig, m):
    pid = m.pay(1000)
    known = rig.read(pid)
    m.advance(pid, "failed")
    merged, _ = merge(known, rig.read(pid, known=known))
    assert (merged.status, merged.captured, merged.captures[0].reversed) == ("failed", 0, True)


def test_a_resync_finds_a_dispute_whose_event_never_came(rig, m):
    pid = m.pay(1000)
    known, dispute = rig.read(pid), m.dispute(pid)
    assert [each.id for each in rig.read(pid, known=known).disputes] == [dispute]


def test_a_key_without_the_disputes_scope_does_not_halt_the_account(rig):
    payment = {"id": "pay_1", "status": "Declined", "amount": 1000, "currency": "USD"}
    with pytest.raises(Fault) as caught:
        rig.read("pay_1", CannedLine((200, payment), (200, []), (403, b"")), claims=[Claim("dispute", "dsp_1")])
    assert caught.value.kind == "unreadable"


@pytest.mark.parametrize("reference", ["#1001 & co", "x" * 200])
def test_a_charge_is_made_once_and_found_by_its_tag(rig, m, reference):
    m.pay(700, reference=reference)
    intent = rig.intent("charge", None, 700, method=m.saved_method())
    intent = replace(intent, wire=rig.client.prepare(intent, None, reference))
    assert rig.find_charge(intent) is None
    [pid] = {rig.send(intent, reference=reference).gateway_id for _ in range(2)}
    snapshot = rig.read(rig.find_charge(intent))
    assert (snapshot.tag, snapshot.reference, snapshot.captured) == (intent.tag, reference, 700)
    assert m.moved("charge", pid) == m.moved("charge") == [700]


def test_a_declined_charge_is_a_201(rig, m):
    answer = rig.send(rig.intent("charge", None, 700, method=m.saved_method(declines=True)))
    assert (m.requests[-1].status, answer.outcome, answer.code) == (201, "declined", "20005")


def test_an_error_is_not_kept_under_the_key_but_the_success_after_it_is(rig, m):
    intent = rig.intent("refund", m.pay(1000), 100)
    m.faults.store_error("refund")
    assert [rig.send(intent).outcome for _ in range(3)] == ["unknown", "accepted", "accepted"]
    assert m.moved("refund") == [100]


def test_pesos_are_sent_in_hundredths(rig):
    assert json.loads(rig.client.prepare(rig.intent("refund", "pay_1", 990, "CLP"), None, "").body)["amount"] == 99000


@pytest.mark.parametrize(("amount", "currency", "cause"), [(1505, "KWD", "end in 0"), (10**7, "CLP", "9 digits")])
def test_an_amount_that_cannot_be_sent_is_refused(rig, amount, currency, cause):
    with pytest.raises(ValueError, match=cause):
        rig.client.prepare(rig.intent("refund", "pay_1", amount, currency), None, "")


@pytest.mark.parametrize(("name", "value"), [("api_key", "pk_sbox_a"), ("api_key", "sk_a"), ("prefix", "a.example/")])
def test_wrong_credentials_are_refused_by_name(m, name, value):
    with pytest.raises(ValueError, match=f"credentials.{name}"):
        Rig(Checkout, m, credentials=m.credentials() | {name: value})


def test_a_call_that_met_a_server_error_is_not_sent_again(rig, m):
    intent = rig.intent("refund", m.pay(1000), 100)
    m.faults.store_error("refund", acted=True)
    answer, now = rig.send(intent), intent.created_at
    attempt = Attempt(number=1, started_at=now, lease_until=now, outcome=answer.outcome, code=answer.code)
    intent = replace(intent, attempts=(attempt,))
    assert (rig.send(intent).code, intent.may_have_moved, m.moved("refund")) == ("not_resent", True, [100])
