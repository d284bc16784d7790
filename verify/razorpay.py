"""Razorpay's signature, and the ids in its events."""

from collections.abc import Sequence
from typing import Any

from ledger.snapshots import Claim
from verify.events import Delivery, Event, body_id, dig, gateway_id, json_or_none, require_hex_hmac, unreadable

# The events that we act on, with what each says has happened.
_SHOWS: dict[str, Any] = {
    "payment.authorized": "authorized",
    "payment.captured": "captured",
    "payment.failed": "ended",
    "order.paid": "captured",
    "refund.created": "refund",
    "refund.processed": "refund_ended",
    "refund.failed": "refund_failed",
    "payment.dispute.created": "dispute",
    "payment.dispute.under_review": "dispute",
    "payment.dispute.action_required": "dispute",
    "payment.dispute.won": "dispute_ended",
    "payment.dispute.lost": "dispute_ended",
    "payment.dispute.closed": "dispute_ended",
}
EVENT_TYPES = tuple(_SHOWS)


def verify(delivery: Delivery, secrets: Sequence[str]) -> list[Event]:
    require_hex_hmac(delivery, "X-Razorpay-Signature", secrets)
    return [parse(delivery.body)]


def parse(body: bytes) -> Event:
    envelope = json_or_none(body)
    name = gateway_id(dig(envelope, "event"))
    if not name:
        return unreadable(body)
    # Razorpay's own event id is an unsigned header, which a replay could use to fence off an event yet to come.
    event = Event(id=body_id(body), type=name, merchant=gateway_id(dig(envelope, "account_id")))
    if shows := _SHOWS.get(name):
        kind = shows.partition("_")[0]
        payment, movement = (dig(envelope, "payload", each, "entity") for each in ("payment", kind))
        event.subject = gateway_id(dig(payment, "id")) or gateway_id(dig(movement, "payment_id"))
        lapsed = kind == "refund" and dig(payment, "captured") is False and dig(payment, "status") == "refunded"
        event.claim = Claim("voided") if lapsed else Claim(shows, gateway_id(dig(movement, "id")))
    return event
