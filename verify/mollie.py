"""Mollie's two webhook systems: the classic one, which is unsigned, and signed events."""

import hmac
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs

from ledger.snapshots import Claim
from verify.events import (
    Delivery,
    Event,
    NotAuthentic,
    dig,
    gateway_id,
    json_or_none,
    require_match,
    signature_header,
    unreadable,
)

_is_payment = re.compile(r"tr_[A-Za-z0-9]{1,200}").fullmatch

# The events that we act on, with what each says has happened.
_SHOWS: dict[str, Any] = {
    "payment.pending": None,
    "payment.authorized": "authorized",
    "payment.paid": "captured",
    "payment.failed": "ended",
    "payment.expired": "ended",
    "payment.canceled": "voided",
    "capture.succeeded": "captured",
    "capture.failed": "captured",  # The claim is met by a capture that has ended either way.
    "refund.queued": "refund",
    "refund.pending": "refund",
    "refund.processing": "refund",
    "refund.refunded": "refund_ended",
    "refund.failed": "refund_failed",
    "refund.canceled": "refund_failed",
    "chargeback.received": "dispute",
    "chargeback.reversed": "dispute_ended",
}
EVENT_TYPES = tuple(_SHOWS)


def parse_classic(body: bytes) -> list[Event]:
    """Every change to a payment has the same body, so there is no event id: each delivery asks for a read."""
    changed = gateway_id(parse_qs(body.decode(errors="replace")).get("id", [None])[0])
    if changed is None:
        raise NotAuthentic("body_malformed", "This account takes Mollie's classic webhook, a form with an id.")
    subject = changed if _is_payment(changed) else None
    # Anyone who knows the URL can post, so nothing is kept but the id.
    return [Event(id=None, type="changed", subject=subject, body=f"id={changed}".encode())]


def verify(delivery: Delivery, secrets: Sequence[str]) -> list[Event]:
    offered = signature_header(delivery, "X-Mollie-Signature").split(",")
    require_match(
        (hmac.digest(secret.encode(), delivery.body, "sha256").hex() for secret in secrets if secret),
        (each.strip().removeprefix("sha256=") for each in offered),
    )
    return [parse(delivery.body)]


def parse(body: bytes) -> Event:
    document = json_or_none(body)
    event_id, name = gateway_id(dig(document, "id")), gateway_id(dig(document, "type"))
    if not (event_id and name):
        return unreadable(body)
    mode = dig(document, "_embedded", "entity", "mode")
    event = Event(id=event_id, type=name, mode=mode if mode in ("live", "test") else None)
    if name in _SHOWS:
        of_payment = name.startswith("payment.")
        # Without its entity, the event of a refund, capture or chargeback must be fetched to learn the payment.
        event.subject = payment_of(document) or (None if of_payment else gateway_id(f"event:{event_id}"))
        if _SHOWS[name] and event.subject:
            event.claim = Claim(_SHOWS[name], None if of_payment else gateway_id(document.get("entityId")))
    return event


def payment_of(event: Any) -> str | None:
    candidates = (dig(event, "entityId"), dig(event, "_embedded", "entity", "paymentId"))
    return next((each for each in candidates if isinstance(each, str) and _is_payment(each)), None)
