"""Stripe's client and stub, against Stripe's own spec and SDK."""

import re
from urllib.parse import parse_qsl

import jsonschema
import pytest
import requests
from stripe import params as sdk_params

from gateways.contract import Fault
from gateways.stripe import Stripe
from tests.gateways.support import CannedLine, Rig, shared_json

SPEC = "specs/stripe-2023-subset.json"
# The spec is older than the API version that we pin. The SDK's types vouch for what it lacks.
SDK_PARAMS = {
    "capture": sdk_params.PaymentIntentCaptureParams,
    "refund": sdk_params.RefundCreateParams,
    "void": sdk_params.PaymentIntentCancelParams,
    "charge": sdk_params.PaymentIntentCreateParams,
}


@pytest.fixture
def m(stub):
    return stub.merchant("stripe")


@pytest.fixture
def rig(m):
    return Rig(Stripe, m)


def nullable(schema):
    """OpenAPI's `nullable` in JSON Schema's terms."""
    if isinstance(schema, list):
        return [nullable(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {name: nullable(each) for name, each in schema.items()}
    return {"anyOf": [{"type": "null"}, plain]} if schema.get("nullable") is True else plain


@pytest.fixture(scope="module")
def faults_in():
    components = nullable(shared_json(SPEC)["components"])

    def faults(document, schema):
        validator = jsonschema.Draft4Validator({"components": components, **nullable(schema)})
        return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(document)]

    return faults


def operation_of(request):
    for template, methods in shared_json(SPEC)["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), request.path):
            return methods.get(request.method.lower())
    return None


def fields_of(text):
    fields = {}
    for name, value in parse_qsl(text):
        head, _, inner = name.partition("[")
        if inner == "]":
            fields.setdefault(head, []).append(value)
        elif inner:
            fields.setdefault(head, {})[inner[:-1]] = value
        else:
            fields[name] = int(value) if value.isdecimal() else {"true": True, "false": False}.get(value, value)
    return fields


def exercise(rig, m):
    held, released = (m.pay(1000, outcome="authorized", multicapture=True) for _ in range(2))
    intents = [
        rig.intent("capture", held, 600, key="first", final=False),
        rig.intent("capture", held, 400, key="second"),
        rig.intent("refund", held, 300, key="refund"),
        rig.intent("void", released, 1000, key="void"),
        rig.intent("charge", None, 500, key="charge", method=m.saved_method(), final=False),
    ]
    assert {rig.send(each).outcome for each in intents} == {"accepted"}
    m.dispute(held, 100)
    for subject in (held, released, m.books(held)[0].id, m.books(held)[3].id, m.open_session(500)):
        rig.read(subject)


def test_our_requests_fit_the_spec_and_the_sdks_types(rig, m, faults_in):
    exercise(rig, m)
    fitted = set()
    for request in m.requests:
        fields, operation = fields_of(request.body.decode() or request.query), operation_of(request)
        if request.method == "POST":
            assert fields.keys() <= SDK_PARAMS[request.operation].__annotations__.keys()
            fields.pop("final_capture", None)
        if operation and request.method == "POST":
            schema = operation["requestBody"]["content"]["application/x-www-form-urlencoded"]["schema"]
        elif operation:
            named = {each["name"]: each["schema"] for each in operation["parameters"] if each["in"] == "query"}
            schema = {"properties": named, "additionalProperties": False}
        else:
            continue
        assert faults_in(fields, schema) == []
        fitted.add(operation["operationId"])
    assert len(fitted) == 9, fitted


def test_the_stubs_answers_and_events_fit_the_spec(rig, m, faults_in):
    exercise(rig, m)
    m.complete_session(m.open_session(500, reference="7"))
    m.pay(500, outcome="failed")
    headers = {"Authorization": f"Bearer {m.api_key}"}
    documents = [each.payload for each in m.events] + [each.payload["data"]["object"] for each in m.events]
    for request in m.calls("read"):
        answer = requests.get(f"{m.base_url}{request.path}?{request.query}", headers=headers, timeout=10).json()
        documents += answer["data"] if answer["object"] == "list" else [answer]

    faults = {
        fault for each in documents for fault in faults_in(each, {"$ref": f"#/components/schemas/{each['object']}"})
    }

    assert faults == set()
    kinds = {"event", "payment_intent", "charge", "refund", "dispute", "checkout.session"}
    assert {each["object"] for each in documents} == kinds
    refused = requests.get(f"{m.base_url}/v1/refunds/re_none", headers=headers, timeout=10)
    assert faults_in(refused.json(), {"$ref": "#/components/schemas/error"}) == []


def error(**fields):
    return {"error": {"type": "invalid_request_error", **fields}}


@pytest.mark.parametrize(
    ("status", "body", "outcome", "code"),
    [
        (402, error(code="card_declined", decline_code="stolen_card"), "declined", "stolen_card"),
        (404, error(code="resource_missing"), "declined", "resource_missing"),
        (400, error(code="rate_limit"), "busy", "rate_limit"),
        (429, b"", "busy", "http_429"),
        (403, error(code="account_invalid"), "unavailable", "credentials"),
        (400, error(type="idempotency_error"), "unknown", "idempotency_error"),
        (409, error(code="idempotency_key_in_use"), "unknown", "idempotency_key_in_use"),
        (400, error(code="idempotency_key_in_use"), "unknown", "idempotency_key_in_use"),
        (500, error(type="api_error"), "unknown", "api_error"),
        (400, b"<html>", "unknown", "http_400"),
        (200, b'{"id": ', "unknown", "http_200"),
    ],
)
def test_only_a_documented_refusal_is_definite(rig, status, body, outcome, code):
    answer = rig.send(rig.intent("refund", "pi_1", 400), line=CannedLine((status, body)))

    assert (answer.outcome, answer.code) == (outcome, code)


def test_a_refusal_that_stripe_says_to_retry_is_not_final(rig):
    line = CannedLine((400, error(code="lock_timeout"), {"Stripe-Should-Retry": "true"}))
    assert rig.send(rig.intent("refund", "pi_1", 400), line=line).outcome == "busy"


@pytest.mark.parametrize("old_version", [False, True])
def test_letting_go_of_a_hold_is_no_refund(rig, m, old_version):
    m.refunds_releases = old_version
    voided, part = (m.pay(1000, outcome="authorized") for _ in range(2))
    m.void(voided)
    m.capture(part, 600)
    assert (rig.read(voided).refunds, rig.read(part).refundable) == ((), 600)
    as_large_as_the_rest = m.refund(part, 400)
    assert [each.id for each in rig.read(part).refunds] == [as_large_as_the_rest]


def test_a_key_that_may_not_read_disputes_does_not_halt_the_account(rig):
    payment = {"id": "pi_1", "status": "succeeded", "amount": 5, "currency": "usd"}
    payment["latest_charge"] = {"id": "ch_1", "disputed": True}
    with pytest.raises(Fault, match="may not read disputes") as caught:
        rig.read("pi_1", CannedLine((200, payment), (403, error())))
    assert caught.value.kind == "unreadable"


def test_a_charge_that_names_no_customer_is_never_proved_absent(rig):
    with pytest.raises(Fault) as caught:
        rig.find_charge(rig.intent("charge", None, 500, sent_by="application"))
    assert caught.value.kind == "not_found"
