"""Stripe's signature, and the ids in its snapshot and thin events."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from ledger.snapshots import Claim
from verify.events import Delivery, Event, NotAuthentic, gateway_id, hex_hmacs, require_match, unreadable

TOLERANCE_SECONDS = 300

# The events that we act on, with what each says has happened.
_SHOWS: dict[str, Any] = {
    "payment_intent.amount_capturable_updated": "authorized",
    "payment_intent.succeeded": "captured",
    "payment_intent.canceled": "voided",
    "payment_intent.payment_failed": "ended",
    "payment_intent.processing": None,
    "payment_intent.requires_action": None,
    "charge.succeeded": "authorized",
    "charge.captured": "captured",
    "charge.refunded": "refund",
    "charge.expired": "voided",
    "charge.failed": "ended",
    "charge.refund.updated": "refund",
    "refund.created": "refund",
    "refund.updated": "refund",
    "refund.failed": "refund_failed",
    "charge.dispute.created": "dispute",
    "charge.dispute.updated": "dispute",
    "charge.dispute.closed": "dispute_ended",
    "charge.dispute.funds_withdrawn": "dispute",
    "charge.dispute.funds_reinstated": "dispute",
    "checkout.session.completed": None,
    "checkout.session.async_payment_succeeded": "captured",
    "checkout.session.async_payment_failed": "ended",
    "checkout.session.expired": None,
}
EVENT_TYPES = tuple(_SHOWS)


class _Object(Struct):
    """Its shape follows the account's API version, so nothing here is required or trusted to have a type."""

    id: Any = None
    payment_intent: Any = None
    created: Any = None
    amount_refunded: Any = None
    amount_received: Any = None
    currency: Any = None


class _Data(Struct):
    object: _Object | None = None


class _Envelope(Struct):
    id: str
    type: str
    livemode: Any = None
    account: Any = None
    context: Any = None
    data: _Data | None = None
    related_object: _Object | None = None


_decode = msgspec.json.Decoder(_Envelope).decode


def verify(delivery: Delivery, secrets: Sequence[str]) -> list[Event]:
    header = delivery.headers.get("stripe-signature")
    if not header:
        raise NotAuthentic("signature_missing", "There is no Stripe-Signature header.")
    fields: dict[str, list[str]] = {}
    for part in header.split(","):
        name, _, value = part.partition("=")
        fields.setdefault(name, []).append(value)
    stamp = fields.get("t", [""])[0]
    if not (stamp.isascii() and stamp.isdigit() and len(stamp) < 20):
        raise NotAuthentic("signature_malformed", "The Stripe-Signature header has no timestamp.")
    signed = b"%d.%b" % (int(stamp), delivery.body)
    require_match(hex_hmacs(secrets, signed), fields.get("v1", ()))
    # Like Stripe's own SDK, this lets a time in the future pass: only Stripe can have signed it.
    if int(stamp) < delivery.now - TOLERANCE_SECONDS:
        raise NotAuthentic("signature_expired", f"The signature is more than {TOLERANCE_SECONDS} seconds old.")
    return [parse(delivery.body)]


def parse(body: bytes) -> Event:
    try:
        envelope = _decode(body)
    except (ValueError, RecursionError):
        return unreadable(body)
    if not gateway_id(envelope.id):
        return unreadable(body)
    event = Event(
        id=envelope.id,
        type=envelope.type if envelope.type.isprintable() and len(envelope.type) < 256 else "unreadable",
        mode=("live" if envelope.livemode else "test") if isinstance(envelope.livemode, bool) else None,
        merchant=gateway_id(envelope.account) or gateway_id(envelope.context),
    )
    name = envelope.type.removeprefix("v1.")
    about = envelope.related_object or (envelope.data and envelope.data.object)
    if name in _SHOWS and about:
        _point_at(event, name, about)
    return event


def _point_at(event: Event, name: str, about: _Object) -> None:
    own_id = gateway_id(about.id)
    parent = about.payment_intent.get("id") if isinstance(about.payment_intent, dict) else about.payment_intent
    # A session is read itself, because only it carries the order's reference.
    event.subject = own_id if name.startswith(("payment_intent.", "checkout.")) else gateway_id(parent) or own_id
    if name.startswith("payment_intent.") and type(about.created) is int and 0 < about.created < 2**33:
        event.made_at = about.created
    if shows := _SHOWS[name]:
        names_a_movement = "refund." in name or "dispute." in name
        event.claim = Claim(shows, own_id if names_a_movement else None, _claimed_total(name, about))


def _claimed_total(name: str, about: _Object) -> int:
    """A second refund or capture looks like the first, but for the running total."""
    amount = {"charge.refunded": about.amount_refunded, "payment_intent.succeeded": about.amount_received}.get(name)
    # Stripe counts these two in hundredths, which ISO 4217 does not.
    return amount if type(amount) is int and 0 < amount < 2**53 and about.currency not in ("isk", "ugx") else 0
