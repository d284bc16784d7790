"""Stripe's objects and events, rendered from the books."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sandbox.books import Change
from sandbox.payments import Entry, Payment
from sandbox.wire import Json

API_VERSION = "2026-12-16.endive"
CARD_DECLINED = {"type": "card_error", "code": "card_declined", "decline_code": "generic_decline"}
_COLLECTIONS = {
    "payment_intent": "/v1/payment_intents",
    "charge": "/v1/charges",
    "refund": "/v1/refunds",
    "dispute": "/v1/disputes",
    "checkout.session": "/v1/checkout/sessions",
}

_INTENT_STATUSES = {
    "open": "requires_payment_method",
    "failed": "requires_payment_method",
    "processing": "processing",
    "authorized": "requires_capture",
    "captured": "succeeded",
    "voided": "canceled",
}
_INTENT_EVENTS = {
    "open": "payment_intent.created",
    "failed": "payment_intent.payment_failed",
    "processing": "payment_intent.processing",
    "authorized": "payment_intent.amount_capturable_updated",
    "captured": "payment_intent.succeeded",
    "voided": "payment_intent.canceled",
}
_DISPUTE_STATUSES = {"pending": "needs_response", "succeeded": "lost", "failed": "won"}
_DISPUTE_EVENTS = {
    "pending": ("funds_withdrawn", "created"),
    "succeeded": ("closed",),
    "failed": ("funds_reinstated", "closed"),
}
_CARD = {"last4": "4242", "exp_month": 12, "exp_year": 2040}
_UNCONTESTED: Json = {
    "balance_transactions": [],
    "evidence": {},
    "evidence_details": {"has_evidence": False, "past_due": False, "submission_count": 0},
    "is_charge_refundable": False,
}
_SESSION_SECONDS = 24 * 3600


@dataclass(slots=True)
class Session:
    id: str
    amount: int
    currency: str
    reference: str | None
    created: int
    status: str = "open"
    payment: Payment | None = None


def wire_scale(currency: str) -> tuple[int, int]:
    """So many of Stripe's units make so many ISO 4217 minor units."""
    return {"ISK": (100, 1), "UGX": (100, 1), "MGA": (1, 100)}.get(currency, (1, 1))


def to_wire(amount: int, currency: str) -> int:
    wire_units, minor_units = wire_scale(currency)
    return amount * wire_units // minor_units


def intent_object(payment: Payment, *, tags: bool, expand: bool = False) -> Json:
    charge, method, state = payment.charge, payment.method, payment.state
    void = payment.of("void", "succeeded")[-1] if state == "voided" else None
    status = "requires_confirmation" if state == "open" and method else _INTENT_STATUSES[state]
    return {
        **_common("payment_intent", payment, payment),
        "amount_capturable": to_wire(payment.held, payment.currency),
        "amount_received": to_wire(payment.captured, payment.currency),
        "canceled_at": int(void.created) if void else None,
        "cancellation_reason": _cancellation_reason(void) if void else None,
        "capture_method": "manual" if payment.manual_capture else "automatic",
        "confirmation_method": "automatic",
        "customer": method.customer if method else None,
        "last_payment_error": {**CARD_DECLINED, "charge": charge.id} if charge and state == "failed" else None,
        "latest_charge": charge and (charge_object(payment, charge, tags=tags) if expand else charge.id),
        "metadata": intent_metadata(payment, tags=tags),
        "payment_method": method.id if method and state != "failed" else None,
        "payment_method_types": ["card"],
        "status": payment.raw_status or status,
    }


def intent_metadata(payment: Payment, *, tags: bool) -> dict[str, str]:
    metadata = _first_metadata(payment, tags=tags)
    if tags:
        for capture in payment.of("capture"):
            metadata |= capture.tags
    # An empty value unsets its key.
    return {key: value for key, value in metadata.items() if value}


def charge_object(payment: Payment, charge: Entry, *, tags: bool) -> Json:
    paid = charge.state == "succeeded"
    captured = payment.captured if paid else 0
    refunded = payment.total("refund", "pending", "succeeded") if paid else 0
    multicapture = {"status": "available" if payment.multicapture else "unavailable"}
    return {
        **_common("charge", payment, charge),
        "amount_captured": to_wire(captured, payment.currency),
        "amount_refunded": to_wire(refunded, payment.currency),
        "billing_details": {},
        "captured": captured > 0,
        "customer": payment.method.customer if payment.method else None,
        "disputed": paid and bool(payment.of("dispute")),
        "failure_code": "card_declined" if charge.state == "failed" else None,
        "metadata": _first_metadata(payment, tags=tags),
        "paid": paid,
        "payment_intent": payment.id,
        "payment_method_details": {"type": "card", "card": {**_CARD, "multicapture": multicapture}},
        "refunded": 0 < captured <= refunded,
        "status": charge.state,
    }


def entry_object(payment: Payment, entry: Entry, *, tags: bool) -> Json:
    """A charge, a refund or a dispute."""
    if entry.kind == "charge":
        return charge_object(payment, entry, tags=tags)
    place = payment.entries.index(entry) if entry in payment.entries else None
    charges = [earlier for earlier in payment.entries[:place] if earlier.kind == "charge"]
    shared = {
        **_common(entry.kind, payment, entry),
        "charge": charges[-1].id,
        "metadata": dict(entry.tags) if tags else {},
        "payment_intent": payment.id,
    }
    if entry.kind == "dispute":
        return shared | _UNCONTESTED | {"reason": "fraudulent", "status": _DISPUTE_STATUSES[entry.state]}
    del shared["livemode"]  # A refund is the one object without it.
    return shared | {"status": entry.state} | ({"failure_reason": "declined"} if entry.state == "failed" else {})


def release_refunds(payment: Payment) -> list[Entry]:
    """What a call under an API version before 2025-03-31 leaves when it lets go of a hold, or of the rest of one."""
    charge, rest = payment.charge, payment.amount - payment.captured
    if charge is None or not rest or payment.state not in ("captured", "voided") or charge.state != "succeeded":
        return []
    name = payment.id.replace("pi_", "re_", 1)
    return [replace(charge, kind="refund", id=name, amount=rest, key=None, tags={})]


def session_object(session: Session) -> Json:
    payment = session.payment
    return {
        "id": session.id,
        "object": "checkout.session",
        "amount_total": to_wire(session.amount, session.currency),
        "automatic_tax": {"enabled": False},
        "client_reference_id": session.reference,
        "created": session.created,
        "currency": session.currency.lower(),
        "custom_fields": [],
        "custom_text": {},
        "expires_at": session.created + _SESSION_SECONDS,
        "livemode": False,
        "metadata": {},
        "mode": "payment",
        "payment_intent": payment.id if payment else None,
        "payment_method_types": ["card"],
        "payment_status": "paid" if payment and payment.captured else "unpaid",
        "shipping_options": [],
        "status": session.status,
    }


def events_of(change: Change, *, tags: bool) -> list[tuple[str, Json]]:
    """The type and the object of each event that a change causes. The most telling one comes last."""
    payment, entry, charge = change.payment, change.entry, change.payment.charge
    if entry is not None and entry.kind == "dispute":
        dispute = entry_object(payment, entry, tags=tags)
        return [(f"charge.dispute.{name}", dispute) for name in _DISPUTE_EVENTS[entry.state]]
    if entry is not None and entry.kind == "refund" and charge is not None:
        refund = entry_object(payment, entry, tags=tags)
        if change.was is None:
            return [("refund.created", refund), ("charge.refunded", charge_object(payment, charge, tags=tags))]
        failed = [("refund.failed", refund)] if entry.state == "failed" else []
        return [("charge.refund.updated", refund), ("refund.updated", refund), *failed]
    intent = (_INTENT_EVENTS[payment.state], intent_object(payment, tags=tags))
    charge_event = _charge_event(entry) if entry else None
    return [(charge_event, charge_object(payment, charge, tags=tags)), intent] if charge_event and charge else [intent]


def thin_twin(snapshot: Json) -> Json:
    related = snapshot["data"]["object"]
    return {
        "id": snapshot["id"].replace("evt_", "evt_thin_", 1),
        "object": "v2.core.event",
        "type": f"v1.{snapshot['type']}",
        "created": datetime.fromtimestamp(snapshot["created"], UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z"),
        "livemode": snapshot["livemode"],
        "context": snapshot.get("context"),
        "related_object": {
            "id": related["id"],
            "type": related["object"],
            "url": f"{_COLLECTIONS[related['object']]}/{related['id']}",
        },
    }


def _charge_event(entry: Entry) -> str | None:
    if entry.kind == "charge" and entry.state != "pending":
        return f"charge.{entry.state}"
    if entry.kind == "capture" and entry.state == "succeeded":
        return "charge.captured"
    return "charge.expired" if entry.kind == "void" and entry.by == "gateway" else None


def _cancellation_reason(void: Entry) -> str | None:
    return "expired" if void.by == "gateway" else void.tags.get("cancellation_reason")


def _first_metadata(payment: Payment, *, tags: bool) -> dict[str, str]:
    reference = {} if payment.reference is None else {payment.reference_key: payment.reference}
    return reference | payment.tags if tags else reference


def _common(name: str, payment: Payment, item: Payment | Entry) -> Json:
    return {
        "id": item.id,
        "object": name,
        "amount": to_wire(item.amount, item.currency),
        "created": int(item.created),
        "currency": item.currency.lower(),
        "livemode": payment.live,
    }
