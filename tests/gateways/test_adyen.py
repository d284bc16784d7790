import json
from contextlib import suppress
from copy import deepcopy
from itertools import permutations

import Adyen as sdk
import pytest
from Adyen.util import generate_notification_sig, is_valid_hmac_notification

from gateways.adyen import Adyen
from gateways.contract import Fault
from ledger.snapshots import total
from runtime.http import NoAnswer
from sandbox import Refusal
from tests.gateways.support import CannedLine, Rig, assert_fits, delivery, shared_json
from verify import adyen as scheme
from verify.events import NotAuthentic

KEY = "AB" * 32
TAG = "tw_" + "a" * 22
CHECKOUT_SPEC = "adyen-checkout-v72-subset.json"


@pytest.fixture
def m(stub):
    return stub.merchant("adyen")


@pytest.fixture
def rig(m):
    return Rig(Adyen, m)


def signed(code="AUTHORISATION", own="PAY", value=1000, currency="EUR", success="true", **fields):
    item = {"eventCode": code, "pspReference": own, "merchantAccountCode": "Shop", "merchantReference": "order"}
    item |= {"amount": {"value": value, "currency": currency}, "success": success}
    item |= ({} if own == "PAY" else {"originalReference": "PAY"}) | fields
    return item | {"additionalData": {"hmacSignature": generate_notification_sig(item, KEY).decode()}}


def verified(*items, secrets=(KEY,), merchant="Shop", live="false"):
    body = {"live": live, "notificationItems": [{"NotificationRequestItem": item} for item in items]}
    return scheme.verify(delivery(json.dumps(body).encode(), {}), secrets, merchant, "test")


def fold(rig, *items, baseline=None):
    """The snapshot, which must be the same in every order of arrival."""
    facts = [event.facts for event in verified(*items)] if items else []
    facts += [{"baseline": {"currency": "EUR", "amount": 1000, **baseline}}] if baseline else []
    (snapshot,) = {rig.read("PAY", facts=order) for order in permutations(facts)}
    return snapshot


def shown(rig, pid):
    events = [each for event in rig.merchant.events for each in rig.receive(event)]
    return rig.read(pid, facts=[event.facts for event in events if event.subject == pid])


@pytest.mark.parametrize("name", ["backslash", "colon", "forwardslash", "mixed"])
def test_published_signatures_verify(name):
    item = shared_json(f"samples/adyen/{name}_notification.json")
    key = "74F490DD33F7327BAECC88B2947C011FC02D014A473AAA33A8EC93E4DC069174"
    (event,) = verified(item, secrets=[KEY, key], merchant=item["merchantAccountCode"])
    assert event.subject == item["pspReference"]
    with pytest.raises(NotAuthentic):
        verified(item)


def test_published_examples_lead_to_their_payments():
    for name, subject in {
        **dict.fromkeys(("AUTHORISATION", "EXPIRE", "SECOND_CHARGEBACK"), "QFQTPCQ8HXSKGK82"),
        **dict.fromkeys(("CAPTURE", "CAPTURE_FAILED", "REFUND", "CHARGEBACK", "CANCELLATION"), "9913140798220028"),
        "REPORT_AVAILABLE": None,
    }.items():
        item = deepcopy(shared_json(f"samples/adyen/spec_{name}.json")["notificationItems"][0])
        item = item["NotificationRequestItem"]
        item["additionalData"] = {"hmacSignature": generate_notification_sig(item, KEY).decode()}
        (event,) = verified(item, merchant="YOUR_MERCHANT_ACCOUNT")
        assert (event.type, event.subject) == (name, subject)


def test_every_item_of_a_delivery_must_be_authentic():
    assert len(verified(signed(), signed("CAPTURE", "C"))) == 2
    with pytest.raises(NotAuthentic, match="No signature matches"):
        verified(signed(), signed("CAPTURE", "C", success="false") | {"success": "true"})


def test_text_cannot_move_between_signed_fields():
    moved = signed(merchantReference="a:b") | {"merchantAccountCode": "Shop:a", "merchantReference": "b"}
    assert is_valid_hmac_notification(moved, KEY)
    with pytest.raises(NotAuthentic, match="colon"):
        verified(moved)


def test_duplicates_are_told_by_their_signed_values():
    first, later, refused = verified(signed(), signed(eventDate="2027-01-01T00:00:00Z"), signed(success="false"))
    assert first.id == later.id != refused.id


def test_another_merchants_item_or_a_flipped_mode_changes_and_fences_nothing():
    (foreign,), (flipped,), (real,) = (
        verified(signed(), merchant="B"),
        verified(signed(), live="true"),
        verified(signed()),
    )
    assert (foreign.ignored, foreign.facts) == ("other_merchant", None)
    assert (flipped.mode, flipped.facts) == ("live", None)
    assert flipped.id != real.id


@pytest.mark.parametrize("body", [b"", b"a=b", b"[]", b'{"notificationItems": [1]}', b"[" * 5000, b"\xff"])
def test_a_body_without_signed_items_is_refused(body):
    with pytest.raises(NotAuthentic):
        scheme.verify(delivery(body, {}), [KEY], "Shop", "test")


def test_odd_fields_are_refused_or_kept_as_storable_text():
    kept = []
    for odd in (None, [], {}, 1.5, True, -1, "", "\0", "9" * 5000, "0001-01-01T00:00:00+14:00"):
        for name in [*signed(), "eventDate", "reason"]:
            with suppress(NotAuthentic):
                kept += verified(signed() | {name: odd})
        for name in ("value", "currency", "merchantReference", "code", "own"):
            with suppress(NotAuthentic):
                kept += verified(signed(**{name: odd}))
    assert "unreadable" in {event.ignored for event in kept}
    assert "u0000" not in json.dumps([(event.id, event.type, event.subject, event.facts) for event in kept])


def test_an_authorisation_is_paid_only_under_automatic_capture(m, rig):
    automatic = Rig(Adyen, m, options={"capture_mode": "automatic"})
    assert (fold(rig, signed()).status, fold(rig, signed()).held) == ("authorized", 1000)
    assert fold(automatic, signed()).captured == fold(automatic, signed(), signed("CAPTURE", "C")).captured == 1000
    assert fold(automatic, signed(), signed("CANCELLATION", "V")).status == "voided"
    assert fold(automatic, signed(), signed("CAPTURE_FAILED", "C")).status == "failed"
    assert fold(automatic, signed(), signed("CAPTURE_FAILED", "C"), signed("CAPTURE", "D")).captured == 1000
    assert fold(automatic, signed(), signed("CANCEL_OR_REFUND", "R")).refundable == 0


def test_nothing_is_known_before_the_authorisation(rig):
    with pytest.raises(Fault) as caught:
        fold(rig, signed("REFUND", "R"))
    assert caught.value.kind == "not_found"
    assert fold(rig, signed("PENDING")).status == "processing"
    assert fold(rig, signed("PENDING"), signed(success="false")).status == "failed"
    assert fold(rig, signed(success="false"), signed()).status == "authorized"


@pytest.mark.parametrize("failure", ["C", "OTHER"])
def test_a_failed_capture_is_flagged_frees_no_hold_and_is_paid_by_adyens_retry(rig, failure):
    history = signed(), signed("CAPTURE", "C"), signed("CAPTURE_FAILED", failure)
    failed = fold(rig, *history)
    assert (failed.status, failed.held, [each.reversed for each in failed.captures]) == ("failed", 0, [True])
    assert fold(rig, *history, signed("CAPTURE", "D")).captured == 1000


def test_a_retry_under_the_same_reference_is_not_taken_for_a_duplicate(rig):
    first, again = signed("CAPTURE", "C"), signed("CAPTURE", "C", reason="Transaction Recaptured")
    assert len({event.id for event in verified(first, again)}) == 2
    (capture,) = fold(rig, signed(), first, signed("CAPTURE_FAILED", "C"), again).captures
    assert (capture.state, capture.reversed) == ("succeeded", True)


def test_a_refund_is_undone_only_by_a_failure_that_names_it(rig):
    history = signed(), signed("CAPTURE", "C"), signed("REFUND", "R", 400, merchantReference=TAG)
    assert fold(rig, *history, signed("REFUND_FAILED", "R", 400)).refundable == 1000
    assert fold(rig, *history, signed("REFUNDED_REVERSED", "X", 400, merchantReference=TAG)).refundable == 1000
    stray = fold(rig, *history, signed("REFUND_FAILED", "X", 400))
    assert (stray.refundable, [each.id for each in stray.refunds if each.reversed]) == (600, ["X"])


def test_a_dispute_is_at_its_furthest_stage(rig):
    stages = [signed("NOTIFICATION_OF_CHARGEBACK", "D"), signed("CHARGEBACK", "D"), signed("CHARGEBACK_REVERSED")]
    stages.append(signed("SECOND_CHARGEBACK"))
    for count, state in enumerate(("open", "lost", "won", "lost"), 1):
        disputes = fold(rig, signed(), *stages[:count]).disputes
        assert [(each.id, each.amount, each.state) for each in disputes] == [("D", 1000, state)]


def test_adjustments_expiry_and_other_currencies(rig):
    assert fold(rig, signed(), signed("AUTHORISATION_ADJUSTMENT", "A", 1500)).held == 1500
    assert fold(rig, signed(), signed("EXPIRE")).status == "voided"
    assert fold(rig, signed(), signed("CAPTURE", "C", currency="USD")).status == "unknown"
    with pytest.raises(Fault, match="decimals"):
        fold(rig, signed(value=1050, currency="ISK"))


def test_an_imported_payment_goes_on_from_its_baseline(rig):
    paid = {"held": 0, "captured": 1000, "refunded": 100}
    assert fold(rig, signed("REFUND", "R", 200), baseline=paid).refundable == 700
    assert fold(rig, signed(), signed("CAPTURE", "C"), baseline=paid).captured == 1000
    held = {"held": 1000, "captured": 0, "refunded": 0}
    assert fold(rig, baseline=held).held == 1000
    assert fold(rig, signed("CAPTURE", "C", 600), baseline=held).captured == 600


def test_the_fold_and_the_sdk_agree_with_the_stub(m):
    m.multiple_captures = True
    rig, pid = Rig(Adyen, m), m.pay(1000, "EUR", "#1", outcome="authorized")
    m.capture(pid, 300, final=False)
    assert (shown(rig, pid).held, shown(rig, pid).multi_capture) == (700, True)
    m.capture(pid, 400)
    m.settle(m.refund(pid, 50), succeeded=False)
    m.settle(m.refund(pid, 100, pending=True))
    m.close_dispute(m.dispute(pid, 200), won=False)
    snapshot = shown(rig, pid)
    assert (snapshot.reference, snapshot.held, snapshot.captured, snapshot.refundable) == ("#1", 0, 700, 400)
    assert m.totals(pid).refundable == 400
    assert all(is_valid_hmac_notification(json.loads(m.request_for(e)[1]), m.webhook_secrets[0]) for e in m.events)
    assert [rig.receive(event)[0].id for event in m.events] == [event.id for event in m.events]


@pytest.mark.parametrize(
    ("currency", "amount", "wire"),
    [
        ("JPY", 9899, 9899),
        ("KWD", 1501, 1501),
        ("ISK", 500, 50000),
        ("CLP", 7, 700),
        ("IDR", 1200, 12),
        ("CVE", 300, 3),
    ],
)
def test_amounts_are_in_adyens_units(m, rig, currency, amount, wire):
    pid = m.pay(amount, currency)
    assert rig.send(rig.intent("refund", pid, amount, currency)).outcome == "accepted"
    assert json.loads(m.calls("refund")[0].body)["amount"]["value"] == wire
    assert m.moved("refund") == [total(shown(rig, pid).refunds, "succeeded")] == [amount]


def test_a_fraction_of_a_rupiah_is_refused(rig):
    with pytest.raises(ValueError, match="decimals"):
        rig.client.prepare(rig.intent("refund", "PAY", 150, "IDR"), None, "order")


def test_a_lost_answer_is_recovered_by_its_key(m, rig):
    pid = m.pay(1000, outcome="authorized")
    intent = rig.intent("capture", pid, 600)
    m.faults.lose_answer("capture")
    with pytest.raises(NoAnswer):
        rig.send(intent)
    answer, (capture,) = rig.send(intent), shown(rig, pid).captures
    assert (capture.id, capture.tag, m.moved("capture")) == (answer.gateway_id, intent.tag, [600])


def test_too_large_a_refund_is_accepted_and_then_fails(m, rig):
    pid = m.pay(1000)
    answer = rig.send(rig.intent("refund", pid, 2000))
    assert [(each.id, each.state) for each in shown(rig, pid).refunds] == [(answer.gateway_id, "failed")]


@pytest.mark.parametrize("mode", ["automatic", "manual"])
@pytest.mark.parametrize(("final", "reference", "kept"), [(True, "A-1", "A-1"), (False, "x" * 60, None)])
def test_a_charge_captures_or_holds_whatever_the_accounts_mode(m, mode, final, reference, kept):
    m.capture_mode = mode
    rig = Rig(Adyen, m)
    intent = rig.intent("charge", None, 900, final=final, method=m.saved_method())
    pid = rig.send(intent, reference=reference).gateway_id
    snapshot, books = shown(rig, pid), m.totals(pid)
    assert (snapshot.tag, snapshot.reference) == (intent.tag, kept)
    assert (snapshot.captured, snapshot.held) == (books.captured, books.held) == ((900, 0) if final else (0, 900))


def test_a_refused_card_is_declined_despite_its_200(m, rig):
    answer = rig.send(rig.intent("charge", None, 900, method=m.saved_method(declines=True)))
    assert (answer.outcome, m.requests[0].status, shown(rig, answer.gateway_id).status) == ("declined", 200, "failed")


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (422, {"errorCode": "137"}, "declined"),
        (400, {"errorCode": "702"}, "declined"),
        (422, {"errorCode": "704"}, "unknown"),
        (409, {"errorCode": "704"}, "unknown"),
        (503, {"errorCode": "703"}, "unknown"),
        (500, {"errorCode": "905", "pspReference": "X"}, "unknown"),
        (400, b"<html>", "unknown"),
        (200, {"resultCode": "RedirectShopper"}, "unknown"),
        (200, {"resultCode": "Received", "pspReference": "X"}, "accepted"),
        (429, b"", "busy"),
        (401, b"", "unavailable"),
        (403, {"errorCode": "901"}, "unavailable"),
    ],
)
def test_only_a_documented_refusal_is_definite(rig, status, body, outcome):
    assert rig.send(rig.intent("refund", "PAY", 1), line=CannedLine((status, body))).outcome == outcome


def test_requests_and_notifications_fit_the_specs(m, rig):
    pid = m.pay(1000, reference="1", outcome="authorized")
    for kind, payment, schema in [
        ("capture", pid, "PaymentCaptureRequest"),
        ("refund", pid, "PaymentRefundRequest"),
        ("void", m.pay(5, outcome="authorized"), "PaymentCancelRequest"),
        ("charge", None, "PaymentRequest"),
    ]:
        assert rig.send(rig.intent(kind, payment, 500, key=kind, method=m.saved_method())).outcome == "accepted"
        assert_fits(json.loads(m.requests[-1].body), CHECKOUT_SPEC, schema)
    for event in m.events:
        schema = f"{event.type.title()}NotificationRequest"
        assert_fits(json.loads(m.request_for(event)[1]), "adyen-webhooks-v1.json", schema)


def test_the_sdk_drives_the_stub(m):
    checkout = sdk.Adyen(xapikey=m.api_key, platform="test", http_force="requests").checkout
    modifications = checkout.modifications_api
    modifications.baseUrl = checkout.payments_api.baseUrl = m.base_url + "/v72"
    method, account = m.saved_method(), {"merchantAccount": m.account_id}
    request = {**account, "amount": {"value": 700, "currency": "EUR"}, "reference": "1"}
    charge = {"returnUrl": "https://shop.example", "shopperReference": method["shopper_reference"]}
    charge["paymentMethod"] = {"type": "scheme", "storedPaymentMethodId": method["stored_payment_method_id"]}
    answers = {"Payment": checkout.payments_api.payments(request | charge)}
    pid = answers["Payment"].psp or answers["Payment"].message["pspReference"]
    answers["PaymentCapture"] = modifications.capture_authorised_payment(request, pid)
    for _ in range(2):
        answers["PaymentRefund"] = modifications.refund_captured_payment(request, pid, idempotency_key="once")
    answers["PaymentCancel"] = modifications.cancel_authorised_payment_by_psp_reference(account, pid)
    assert [(entry.kind, entry.state) for entry in m.books(pid)[1:]] == [
        ("capture", "succeeded"),
        ("refund", "succeeded"),
        ("void", "failed"),
    ]
    for name, answer in answers.items():
        assert_fits(answer.message, CHECKOUT_SPEC, f"{name}Response")


def test_settings_are_checked(m, rig):
    rig.run(rig.client.check)
    wrong = Rig(Adyen, m, credentials=m.credentials() | {"merchant_account": "Other"})
    with pytest.raises(Fault) as caught:
        wrong.run(wrong.client.check)
    assert caught.value.kind == "credentials"
    for prefix in ({}, {"live_prefix": "shop.example/"}):
        with pytest.raises(ValueError, match="live_prefix"):
            Rig(Adyen, m, mode="live", credentials=m.credentials() | prefix)
    with pytest.raises(ValueError, match="hexadecimal"):
        rig.client.check_secret("whsec_1")
    with pytest.raises(Refusal):
        m.pay(1, multicapture=True)


def test_a_success_whose_newest_version_is_a_refusal_is_flagged_and_frees_nothing(rig):
    def versions(*what, first="true", then="false"):
        early = signed(*what, success=first, eventDate="2027-01-01T10:00:00Z")
        return early, signed(*what, success=then, eventDate="2027-01-01T11:00:00Z")

    automatic = Rig(Adyen, rig.merchant, options={"capture_mode": "automatic"})
    unpaid = fold(automatic, *versions())
    assert (unpaid.status, unpaid.captured) == ("unknown", 0)
    assert fold(automatic, *versions(first="false", then="true")).captured == 1000
    untaken = fold(rig, signed(), *versions("CAPTURE", "C"))
    assert (untaken.captured, untaken.held, untaken.captures[0].reversed) == (0, 0, True)
    unreturned = fold(automatic, signed(), *versions("REFUND", "R", 400))
    assert (unreturned.refundable, unreturned.refunds[0].reversed) == (600, True)
