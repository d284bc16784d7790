"""Checkout.com's signature, and the ids in its events."""

from collections.abc import Sequence
from typing import Any

from ledger.intents import is_tag
from ledger.snapshots import Claim
from verify.events import Delivery, Event, dig, gateway_id, json_or_none, require_hex_hmac, unreadable

# The events that we act on, with what each says has happened.
_SHOWS: dict[str, Any] = {
    "payment_approved": "authorized",
    "payment_pending": None,
    "payment_declined": "ended",
    "payment_expired": "ended",
    "payment_canceled": "ended",
    "payment_returned": None,
    "payment_captured": "captured",
    "payment_capture_pending": None,
    "payment_capture_declined": "captured",
    "payment_refunded": "refund_ended",
    "payment_refund_pending": None,  # The action may not be listed until it has ended.
    "payment_refund_declined": "refund_failed",
    "payment_voided": "voided",
    "payment_void_declined": None,
    "dispute_received": "dispute",
    "dispute_evidence_required": "dispute",
    "dispute_won": "dispute_ended",
    "dispute_lost": "dispute_ended",
    "dispute_accepted": "dispute_ended",
    "dispute_canceled": "dispute_ended",
    "dispute_expired": "dispute_ended",
    "dispute_resolved": "dispute_ended",
    "dispute_arbitration_won": "dispute_ended",
    "dispute_arbitration_lost": "dispute_ended",
}
EVENT_TYPES = tuple(_SHOWS)


def verify(delivery: Delivery, secrets: Sequence[str]) -> list[Event]:
    require_hex_hmac(delivery, "Cko-Signature", secrets)
    return [parse(delivery.body)]


def parse(body: bytes) -> Event:
    envelope = json_or_none(body)
    event_id, name = gateway_id(dig(envelope, "id")), gateway_id(dig(envelope, "type"))
    if not (event_id and name):
        return unreadable(body)
    event, data = Event(id=event_id, type=name), dig(envelope, "data")
    if name in _SHOWS:
        event.subject = gateway_id(dig(data, "payment_id" if name.startswith("dispute_") else "id"))
        event.claim = _claim(name, data)
    return event


def _claim(name: str, data: Any) -> Claim | None:
    shows = _SHOWS[name]
    if shows is None:
        return None
    if name.startswith("dispute_"):
        return Claim(shows, gateway_id(dig(data, "id")))
    if shows in ("authorized", "ended", "voided") or (name == "payment_captured" and _is_plain_capture(data)):
        return Claim(shows)
    return Claim(shows, gateway_id(dig(data, "action_id")))


def _is_plain_capture(data: Any) -> bool:
    """Naming the action costs a request for the list of actions, which a whole, untagged capture can do without."""
    authorized = dig(data, "balances", "total_authorized")
    return authorized in (None, dig(data, "amount")) and not is_tag(str(dig(data, "reference")))
