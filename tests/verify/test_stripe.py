"""Our check of Stripe's signature, with Stripe's SDK as the judge."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest
import stripe
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.snapshots import Claim
from verify.events import Delivery, NotAuthentic
from verify.stripe import parse, verify

NOW = 1_800_000_000
SECRET, OTHER = "whsec_current", "whsec_former"
BODY = '{"id": "evt_1", "type": "ping"}'
SAMPLES = Path(__file__).parents[3] / "shared/gateways/samples/stripe"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="Stripe's sample files are absent")
sign = stripe.WebhookSignature.generate_signature_header


def refusal(body, header, secrets=(SECRET,), now=NOW):
    try:
        verify(Delivery(body.encode(), {"stripe-signature": header}, "", now), secrets)
    except NotAuthentic as error:
        return error.code
    return None


def sdk_accepts(body, header, secret=SECRET, now=NOW):
    with patch("stripe._webhook.time") as clock:
        clock.time.return_value = now
        try:
            return stripe.WebhookSignature.verify_header(body, header, secret, stripe.Webhook.DEFAULT_TOLERANCE)
        except stripe.SignatureVerificationError:
            return False


@seeded
@given(
    body=st.text(),
    age=st.sampled_from([0, 299, 300, 301, -3600, 86400]),
    signers=st.lists(st.sampled_from([SECRET, OTHER, "whsec_stranger"]), min_size=1, max_size=3),
    active=st.sampled_from([[SECRET], [SECRET, OTHER], [OTHER, SECRET]]),
    extras=st.lists(st.sampled_from(["v0=00", "v1=00", "v1=", "v2=é", "junk", "", "t=1"]), max_size=2),
    tampering=st.sampled_from(["", "", "", "\n"]),
    data=st.data(),
)
def test_we_accept_exactly_what_the_sdk_accepts(body, age, signers, active, extras, tampering, data):
    signatures = [sign(body, signer, NOW - age).split(",")[1] for signer in signers]
    header = ",".join(data.draw(st.permutations([f"t={NOW - age}", *signatures, *extras])))
    body += tampering
    assert (refusal(body, header, active) is None) == any(sdk_accepts(body, header, each) for each in active)


@seeded
@given(start=st.integers(0, 80), cut=st.integers(0, 2), filler=st.text("t=,v10 +_a\u0663", max_size=2))
def test_a_damaged_header_never_passes_us_unless_it_passes_the_sdk(start, cut, filler):
    header = sign(BODY, SECRET, NOW)
    header = header[:start] + filler + header[start + cut :]
    assert refusal(BODY, header) or sdk_accepts(BODY, header)


@pytest.mark.parametrize(
    ("header", "code"),
    [
        (sign(BODY, SECRET, NOW - 300), None),
        (sign(BODY, SECRET, NOW - 301), "signature_expired"),
        (sign(BODY, OTHER, NOW), "signature_mismatch"),
        (sign(BODY, "", NOW), "signature_mismatch"),
        (sign(BODY, SECRET, NOW).replace("v1", "v0"), "signature_mismatch"),
        ("t=soon,v1=00", "signature_malformed"),
        ("t=" + "9" * 5000, "signature_malformed"),
        ("", "signature_missing"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_refusal_names_its_cause(header, code):
    assert refusal(BODY, header, [SECRET, ""]) == code
    assert sdk_accepts(BODY, header) == (code is None)


def event_about(kind, about):
    return parse(json.dumps({"id": "evt_1", "type": kind, "data": {"object": about}}).encode())


@pytest.mark.parametrize(
    ("kind", "about", "subject", "claim"),
    [
        ("payment_intent.succeeded", {"id": "pi_1", "amount_received": 60}, "pi_1", Claim("captured", amount=60)),
        ("refund.failed", {"id": "re_1", "payment_intent": {"id": "pi_1"}}, "pi_1", Claim("refund_failed", "re_1")),
        ("charge.refunded", {"id": "ch_1", "amount_refunded": 500, "currency": "isk"}, "ch_1", Claim("refund")),
        ("checkout.session.completed", {"id": "cs_1", "payment_intent": "pi_1"}, "cs_1", None),
        ("payment_intent.processing", {"id": "../refunds"}, None, None),
        ("customer.created", {"id": "cus_1"}, None, None),
    ],
)
def test_an_event_gives_what_to_read_and_what_it_claims(kind, about, subject, claim):
    event = event_about(kind, about)
    assert (event.subject, event.claim) == (subject, claim)


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"id": 1, "type": "ping"}', b'{"id": "\xff", "type": "ping"}'])
def test_a_body_that_cannot_be_parsed_is_still_an_event(body):
    event = parse(body)
    assert event.ignored == "unreadable" and event.id.startswith("sha256:")


@needs_samples
@pytest.mark.parametrize(("age", "code"), [(0, None), (300, None), (301, "signature_expired")])
def test_stripes_published_signature_is_valid_while_fresh(age, code):
    body = (SAMPLES / "event_test_signature.json").read_bytes().decode()
    header = "t=1533204620,v1=2220f87ef101a04665f11cdf770523143f875572008577fa0f20882ddb9cc3c7"
    assert refusal(body, header, ["webhook_secret"], 1533204620 + age) == code
    assert sdk_accepts(body, header, "webhook_secret", 1533204620 + age) == (code is None)


@needs_samples
@pytest.mark.parametrize("name", ["pre_2017-05-25", "unknown_object", "test_signature"])
def test_sample_events_are_parsed_as_the_sdk_parses_them(name):
    body = (SAMPLES / f"event_{name}.json").read_bytes()
    theirs, ours = stripe.Webhook.construct_event(body, sign(body.decode(), SECRET), SECRET), parse(body)
    assert (ours.id, ours.type, ours.mode, ours.subject) == (theirs.id, theirs.type, "test", None)


@needs_samples
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("payment_intent", "payment_intent.succeeded"),
        ("charge", "charge.captured"),
        ("refund", "refund.updated"),
        ("dispute", "charge.dispute.created"),
        ("checkout.session", "checkout.session.completed"),
    ],
)
def test_a_sample_object_leads_to_a_read_of_itself(name, kind):
    about = json.loads((SAMPLES / f"object_{name}.json").read_bytes())
    assert event_about(kind, about).subject == about["id"]
