"""Stripe's objects, and the snapshot that they add up to."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateways import common
from ledger import money
from ledger.intents import is_tag
from ledger.names import usable_reference
from ledger.snapshots import Movement, MovementState, PaymentStatus, Snapshot, total

_STATUSES: dict[str, PaymentStatus] = {
    "requires_payment_method": "open",
    "requires_confirmation": "open",
    "requires_action": "open",
    "processing": "processing",
    "requires_capture": "authorized",
    "succeeded": "captured",
    "canceled": "voided",
}
# A state that is in neither table counts as still running, so it frees no money and settles nothing.
_REFUND_STATES: dict[str, MovementState] = {"succeeded": "succeeded", "failed": "failed", "canceled": "failed"}
_DISPUTE_STATES: dict[str, MovementState] = {
    "warning_needs_response": "inquiry",
    "warning_under_review": "inquiry",
    "warning_closed": "won",
    "prevented": "won",
    "won": "won",
    "lost": "lost",
}
_DECIMALS = {"ISK": 2, "UGX": 2, "MGA": 0}  # Where Stripe differs from ISO 4217.


class Identified(Struct):
    id: str


class Charge(Identified):
    status: str = ""
    created: int | None = None
    amount_refunded: int = 0
    disputed: bool = False
    payment_method_details: msgspec.Raw = msgspec.Raw(b"null")


class PaymentIntent(Identified):
    status: str
    amount: int
    currency: str
    amount_capturable: int = 0
    amount_received: int = 0
    created: int | None = None
    livemode: bool | None = None
    metadata: dict[str, Any] | None = None
    latest_charge: Charge | str | None = None
    last_payment_error: dict[str, Any] | None = None


class Child(Identified):
    """A refund, dispute, charge or Checkout Session."""

    status: str | None = None
    amount: int = 0
    created: int | None = None
    metadata: dict[str, Any] | None = None
    payment_intent: str | None = None
    client_reference_id: str | None = None
    balance_transaction: dict[str, Any] | str | None = None


def _from_stripe(amount: int, currency: str) -> int:
    return money.rescale(amount, _DECIMALS[currency], money.decimals(currency)) if currency in _DECIMALS else amount


def to_stripe(amount: int, currency: str) -> int:
    common.require_round_thousandths("Stripe", amount, currency)
    return money.rescale(amount, money.decimals(currency), _DECIMALS[currency]) if currency in _DECIMALS else amount


@lru_cache  # The payments on a page share a few seconds.
def _time(seconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def tag_in(metadata: dict[str, Any] | None) -> str | None:
    return common.first_tag(*(metadata or {}).values())


def possible_releases(payment: PaymentIntent, refunds: list[Child], known: Snapshot | None) -> list[Child]:
    """Under API versions before 2025-03-31, letting a hold go makes a refund of the part that was never captured."""
    counted = {each.id for each in known.refunds} if known else set()
    new = [each for each in refunds if each.id not in counted and not tag_in(each.metadata)]
    received = payment.amount_received
    return [each for each in new if not received or each.amount == payment.amount - received]


def is_release(refund: Child) -> bool:
    """Of a refund whose balance transaction is expanded."""
    entry = refund.balance_transaction
    return isinstance(entry, dict) and entry.get("reporting_category") == "partial_capture_reversal"


def refunds_of(rows: list[Child], currency: str) -> tuple[Movement, ...]:
    return _movements(rows, currency, _REFUND_STATES, "pending")


def disputes_of(rows: list[Child], currency: str) -> tuple[Movement, ...]:
    return _movements(rows, currency, _DISPUTE_STATES, "open")


def _movements(
    rows: list[Child], currency: str, states: dict[str, MovementState], otherwise: MovementState
) -> tuple[Movement, ...]:
    return tuple(
        Movement(
            row.id,
            _from_stripe(row.amount, currency),
            states.get(row.status or "", otherwise),
            tag_in(row.metadata),
            _time(row.created),
        )
        for row in reversed(rows)
    )


def snapshot_of(payment: PaymentIntent, charge: Charge, known: Snapshot | None, reference_key: str) -> Snapshot:
    currency = payment.currency.upper()
    status = _STATUSES.get(payment.status, "unknown")
    if payment.status == "requires_payment_method" and (payment.last_payment_error or charge.status == "failed"):
        status = "failed"
    held = _from_stripe(payment.amount_capturable, currency) if status == "authorized" else 0
    return Snapshot(
        status=status,
        gateway_status=payment.status,
        amount=_from_stripe(payment.amount, currency),
        currency=currency,
        held=held,
        captures=() if status == "unknown" else _captures(payment, charge, known),
        mode=None if payment.livemode is None else "live" if payment.livemode else "test",
        reference=usable_reference((payment.metadata or {}).get(reference_key)),
        tag=tag_in(payment.metadata),
        multi_capture=held > 0 and _allows_several_captures(charge),
        created_at=_time(payment.created),
    )


def _allows_several_captures(charge: Charge) -> bool:
    details = msgspec.json.decode(charge.payment_method_details) or {}
    return ((details.get("card") or {}).get("multicapture") or {}).get("status") == "available"


def _captures(payment: PaymentIntent, charge: Charge, last: Snapshot | None) -> tuple[Movement, ...]:
    """Stripe shows only a running total, so each rise is one capture: ours by its metadata, or someone else's."""
    known, at = last.captures if last else (), common.capture_time(last, _time(charge.created))
    if charge.status == "failed":
        return tuple(replace(each, state="failed") for each in known if each.id.partition(":")[0] == charge.id)
    currency = payment.currency.upper()
    received = _from_stripe(payment.amount_received, currency)
    rise = received - total(known, "succeeded")
    if rise < 0:
        return ()
    captures = list(known)
    for name, value in (payment.metadata or {}).items():
        if is_tag(name) and str(value).isdecimal() and all(each.tag != name for each in known):
            amount = _from_stripe(int(value), currency)
            if 0 < amount <= rise:
                captures.append(Movement(f"{charge.id}:{name}", amount, "succeeded", name, at))
                rise -= amount
    if rise:
        first = all(each.id.partition(":")[0] != charge.id for each in captures)
        captures.append(Movement(charge.id if first else f"{charge.id}:{received}", rise, "succeeded", at=at))
    return tuple(captures)
