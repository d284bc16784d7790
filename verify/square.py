"""Square's signature, which covers the webhook's URL, and the ids in its events."""

import base64
import hmac
from collections.abc import Sequence
from typing import Any

from ledger.snapshots import Claim
from verify.events import Delivery, Event, dig, gateway_id, json_or_none, require_match, signature_header, unreadable

EVENT_TYPES = (
    "payment.created",
    "payment.updated",
    "refund.created",
    "refund.updated",
    "dispute.created",
    "dispute.state.updated",
)
_PAYMENT_ID_PATHS = {"payment": ("id",), "refund": ("payment_id",), "dispute": ("disputed_payment", "payment_id")}
# An event's type says little. The status of its object says what has happened.
_SHOWS: dict[tuple[str, str | None], Any] = {
    ("payment", "APPROVED"): "authorized",
    ("payment", "COMPLETED"): "captured",
    ("payment", "CANCELED"): "voided",
    ("payment", "FAILED"): "ended",
    ("refund", "COMPLETED"): "refund_ended",
    ("refund", "REJECTED"): "refund_failed",
    ("refund", "FAILED"): "refund_failed",
    ("dispute", "WON"): "dispute_ended",
    ("dispute", "LOST"): "dispute_ended",
    ("dispute", "ACCEPTED"): "dispute_ended",
    ("dispute", "INQUIRY_CLOSED"): "dispute_ended",
}


def verify(delivery: Delivery, secrets: Sequence[str]) -> list[Event]:
    signed = delivery.url.encode() + delivery.body
    require_match(
        (base64.b64encode(hmac.digest(secret.encode(), signed, "sha256")).decode() for secret in secrets if secret),
        [signature_header(delivery, "x-square-hmacsha256-signature")],
    )
    return [parse(delivery.body)]


def parse(body: bytes) -> Event:
    envelope = json_or_none(body)
    event_id, name = gateway_id(dig(envelope, "event_id")), gateway_id(dig(envelope, "type"))
    if not (event_id and name):
        return unreadable(body)
    event = Event(id=event_id, type=name, merchant=gateway_id(dig(envelope, "merchant_id")))
    if name in EVENT_TYPES or name == "dispute.state.changed":
        kind: Any = name.partition(".")[0]
        about = dig(envelope, "data", "object", kind)
        event.subject = gateway_id(dig(about, *_PAYMENT_ID_PATHS[kind]))
        shows = _SHOWS.get((kind, gateway_id(dig(about, "state" if kind == "dispute" else "status"))))
        if kind != "payment":
            event.claim = Claim(shows or kind, gateway_id(dig(about, "id")) or gateway_id(dig(envelope, "data", "id")))
        elif shows:
            event.claim = Claim(shows)
    return event
