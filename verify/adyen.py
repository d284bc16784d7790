"""Adyen's standard webhook: a signature inside each item, over eight of its fields."""

import base64
import hmac
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from ledger.money import AMOUNT_MAX
from ledger.names import usable_reference
from ledger.snapshots import Mode, MovementState
from verify.events import Delivery, Event, NotAuthentic, body_id, dig, gateway_id, json_or_none, require_match

# In the order in which a dispute can pass through them, so the furthest stage is its state.
DISPUTE_STAGES: dict[str, MovementState] = {
    "REQUEST_FOR_INFORMATION": "inquiry",
    "NOTIFICATION_OF_CHARGEBACK": "open",
    "CHARGEBACK": "lost",
    "CHARGEBACK_REVERSED": "won",
    "ISSUER_RESPONSE_TIMEFRAME_EXPIRED": "won",
    "PREARBITRATION_OPEN": "open",
    "SCHEME_ARBITRATION": "open",
    "PREARBITRATION_ISSUER_WITHDRAWN": "won",
    "PREARBITRATION_WON": "won",
    "PREARBITRATION_ACCEPTED": "lost",
    "PREARBITRATION_LOST": "lost",
    "SECOND_CHARGEBACK": "lost",
    "SCHEME_ARBITRATION_WON": "won",
    "SCHEME_ARBITRATION_LOST": "lost",
}
EVENT_TYPES = (
    *("AUTHORISATION", "AUTHORISATION_ADJUSTMENT", "PENDING", "OFFER_CLOSED"),
    *("CAPTURE", "CAPTURE_FAILED", "REFUND", "REFUND_FAILED", "REFUNDED_REVERSED"),
    *("CANCELLATION", "TECHNICAL_CANCEL", "CANCEL_OR_REFUND", "EXPIRE"),
    *DISPUTE_STAGES,
)

is_key = re.compile(r"(?:[0-9A-Fa-f]{2})+").fullmatch
_is_currency = re.compile(r"[A-Z]{3}").fullmatch
_MODES: dict[str, Mode] = {"true": "live", "false": "test"}
_RECAPTURED = ("Transaction Recaptured", "Transaction Auto-recaptured")


class Item(Struct, frozen=True, omit_defaults=True):
    """What is kept of a notification. All but the last two fields are signed."""

    code: str
    id: str
    success: bool
    amount: int  # In Adyen's minor units.
    currency: str
    reference: str | None = None
    at: int = 0  # In Unix seconds.
    recaptured: bool = False


class _Batch(Struct, rename="camel"):
    live: Any = None
    notification_items: list[msgspec.Raw] = []  # Parsed one at a time, so that a large batch takes little memory.


def verify(delivery: Delivery, secrets: Sequence[str], merchant: str, mode: Mode) -> list[Event]:
    batch = json_or_none(delivery.body, _Batch) or _Batch()
    live, wrappers = batch.live, batch.notification_items
    if not wrappers:
        raise NotAuthentic("signature_missing", "The body has no notificationItems. Set the webhook's method to JSON.")
    keys = [bytes.fromhex(secret) for secret in secrets if is_key(secret)]
    claimed = _MODES.get(live) if isinstance(live, str) else None
    events = []
    for wrapper in wrappers:
        item = dig(json_or_none(wrapper), "NotificationRequestItem")
        event = _parse(item, _authenticate(item, keys))
        event.mode = claimed
        if event.merchant != merchant:
            event = Event(id=event.id, type=event.type, merchant=event.merchant, ignored="other_merchant")
        elif claimed not in (None, mode):
            # `live` is unsigned, so a copy with it flipped must not fence out the real item.
            event = Event(id=f"{event.id}:{claimed}", type=event.type, mode=claimed, merchant=merchant)
        if len(wrappers) > 1:
            # Each event keeps a body, and the whole batch for each would grow as its square.
            event.body = msgspec.json.encode({"live": live if claimed else None, "notificationItems": [wrapper]})
        events.append(event)
    return events


def _authenticate(item: Any, keys: list[bytes]) -> list[str]:
    """The eight signed values."""
    offered = dig(item, "additionalData", "hmacSignature")
    if not offered or not isinstance(offered, str):
        raise NotAuthentic("signature_missing", "An item has no additionalData.hmacSignature.")
    before = [_text(item.get(name)) for name in ("pspReference", "originalReference", "merchantAccountCode")]
    after = [_text(dig(item, "amount", name)) for name in ("value", "currency")]
    after += [_text(item.get(name)) for name in ("eventCode", "success")]
    # Adyen does not escape the separator, so only one field may hold it: otherwise text could move between fields.
    if ":" in "".join(before + after):
        raise NotAuthentic("signature_malformed", "A signed field other than merchantReference holds a colon.")
    values = [*before, _text(item.get("merchantReference")), *after]
    signed = ":".join(values).encode()
    require_match((base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys), [offered])
    return values


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str) or type(value) is int:
        return str(value)
    raise NotAuthentic("signature_malformed", "A signed field is neither text nor a whole number.")


def _parse(item: dict[str, Any], values: list[str]) -> Event:
    own_id, original, merchant, reference, amount, currency, code, success = values
    event = Event(id=body_id(":".join(values).encode()), type=gateway_id(code) or "unreadable")
    event.merchant = gateway_id(merchant)
    if code not in EVENT_TYPES:
        return event
    subject = gateway_id(original or own_id)
    is_amount = amount.isdecimal() and len(amount) < 20 and int(amount) <= AMOUNT_MAX
    if not (subject and gateway_id(own_id) and is_amount and _is_currency(currency) and success in ("true", "false")):
        event.ignored = "unreadable"
        return event
    # Adyen's own retry of a failed capture can repeat all eight values of the first.
    recaptured = code == "CAPTURE" and item.get("reason") in _RECAPTURED
    at = _seconds(item.get("eventDate"))
    kept = Item(code, own_id, success == "true", int(amount), currency, usable_reference(reference), at, recaptured)
    event.id = f"{event.id}:recaptured" if recaptured else event.id
    event.subject, event.facts = subject, msgspec.to_builtins(kept)
    return event


def _seconds(date: Any) -> int:
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(date)
        if moment.tzinfo and 0 < moment.timestamp() < 2**33:
            return int(moment.timestamp())
    return 0
