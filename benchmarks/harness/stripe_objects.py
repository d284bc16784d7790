"""Stripe's objects as byte templates. Payments are numbered, and everything about one follows from its number."""

import json
from functools import cache, lru_cache
from typing import Any

AMOUNT = 1999
API_VERSION = "2025-03-31.basil"
PAYMENTS_PER_SECOND = 100
"""How densely the payments were created, which decides what a list's bounds select."""

_NO_ADDRESS = dict.fromkeys(["city", "country", "line1", "line2", "postal_code", "state"])


def payment_id(number: int) -> str:
    return f"pi_{number:024d}"


def order_id(number: int) -> str:
    return f"order-{number:024d}"


def payment_intent(number: int, first_created: int, status: str, *, expand: bool = False, tags: bytes = b"") -> bytes:
    """`tags` are further members of `metadata`, each as JSON with a leading comma."""
    return _fill(_intent_template(status, expand, tags), number, first_created)


def event(number: int, first_created: int, kind: str, status: str, now: int) -> bytes:
    return _fill(_event_template(kind, status, now), number, first_created)


def _fill(template: bytes, number: int, first_created: int) -> bytes:
    return (b"%024d" % number).join(_around_numbers(template, first_created + number // PAYMENTS_PER_SECOND))


@lru_cache
def _around_numbers(template: bytes, created: int) -> list[bytes]:
    return template.replace(b'"<created>"', b"%d" % created).split(b"<number>")


def _intent_template(status: str, expand: bool, tags: bytes) -> bytes:
    template = _untagged_template(status, expand)
    if not tags:
        return template
    before, order, after = template.rpartition(b'"order-<number>"')  # The last is the payment's, not its charge's.
    return before + order + tags + after


@cache
def _untagged_template(status: str, expand: bool) -> bytes:
    intent = _intent(status)
    if expand:
        intent["latest_charge"] = _charge(captured=status == "succeeded")
    return json.dumps(intent).encode()


@cache
def _event_template(kind: str, status: str, now: int) -> bytes:
    envelope = {
        "id": f"evt_{kind.replace('_', '')}<number>",
        "object": "event",
        "api_version": API_VERSION,
        "created": now,
        "data": {"object": _intent(status)},
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": "req_<number>", "idempotency_key": "checkout-<number>"},
        "type": f"payment_intent.{kind}",
    }
    return json.dumps(envelope, indent=2).encode()


def _intent(status: str) -> dict[str, Any]:
    # No customer or payment method: dj-stripe would fetch each, and every subject should need one read.
    unset = (
        "application application_fee_amount canceled_at cancellation_reason customer last_payment_error next_action"
        " on_behalf_of payment_method payment_method_configuration_details processing review setup_future_usage"
        " shipping source statement_descriptor statement_descriptor_suffix transfer_data transfer_group"
    )
    card_options = {"installments": None, "mandate_options": None, "request_three_d_secure": "automatic"}
    return {
        "id": "pi_<number>",
        "object": "payment_intent",
        "amount": AMOUNT,
        "amount_capturable": AMOUNT if status == "requires_capture" else 0,
        "amount_details": {"tip": {}},
        "amount_received": AMOUNT if status == "succeeded" else 0,
        "automatic_payment_methods": {"allow_redirects": "always", "enabled": True},
        "capture_method": "manual" if status == "requires_capture" else "automatic",
        "client_secret": "pi_<number>_secret_<number>",
        "confirmation_method": "automatic",
        "created": "<created>",
        "currency": "usd",
        "description": "Two bags of coffee beans",
        "latest_charge": "ch_<number>",
        "livemode": False,
        "metadata": {"order_id": "order-<number>"},
        "payment_method_options": {"card": card_options},
        "payment_method_types": ["card"],
        "receipt_email": "buyer@example.com",
        "status": status,
        **dict.fromkeys(unset.split()),
    }


def _charge(*, captured: bool) -> dict[str, Any]:
    unset = (
        "application application_fee application_fee_amount customer failure_balance_transaction failure_code"
        " failure_message on_behalf_of receipt_number review shipping source_transfer statement_descriptor"
        " statement_descriptor_suffix transfer_data transfer_group"
    )
    card = {"brand": "visa", "country": "US", "exp_month": 8, "exp_year": 2035, "funding": "credit", "last4": "4242"}
    return {
        "id": "ch_<number>",
        "object": "charge",
        "amount": AMOUNT,
        "amount_captured": AMOUNT if captured else 0,
        "amount_refunded": 0,
        "balance_transaction": "txn_<number>" if captured else None,
        "billing_details": {"address": _NO_ADDRESS, "email": "buyer@example.com", "name": None, "phone": None},
        "captured": captured,
        "created": "<created>",
        "currency": "usd",
        "disputed": False,
        "livemode": False,
        "metadata": {"order_id": "order-<number>"},
        "outcome": {"network_status": "approved_by_network", "risk_level": "normal", "type": "authorized"},
        "paid": True,
        "payment_intent": "pi_<number>",
        "payment_method": "pm_<number>",
        "payment_method_details": {"card": card, "type": "card"},
        "refunded": False,
        "status": "succeeded",
        **dict.fromkeys(unset.split()),
    }
