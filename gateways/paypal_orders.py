"""What a PayPal order and its disputes say about money."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from gateways.common import DecimalText, decimal_text, first_tag, minor_units
from ledger.money import display
from ledger.names import GATEWAY_ID_PATTERN, usable_reference
from ledger.snapshots import Movement, MovementState, PaymentStatus, Snapshot, total
from verify.paypal import parent

_WHOLE_UNITS_ONLY = ("HUF", "TWD")  # ISO 4217 gives them two decimals.
_ORDER_STATUSES = ("CREATED", "SAVED", "PAYER_ACTION_REQUIRED", "APPROVED", "VOIDED", "COMPLETED")
_HOLDING = ("CREATED", "PARTIALLY_CAPTURED")
_AUTHORIZATION_STATUSES = (*_HOLDING, "PENDING", "CAPTURED", "VOIDED", "EXPIRED", "DENIED")
_CAPTURE_STATES: dict[str, MovementState] = {
    "PENDING": "pending",
    "COMPLETED": "succeeded",
    "PARTIALLY_REFUNDED": "succeeded",
    "REFUNDED": "succeeded",
    "DECLINED": "failed",
    "FAILED": "failed",
}
_REFUND_STATES: dict[str, MovementState] = {"COMPLETED": "succeeded", "FAILED": "failed", "CANCELLED": "failed"}
_DISPUTE_OUTCOMES: dict[str, MovementState] = {
    "RESOLVED_SELLER_FAVOUR": "won",
    "RESOLVED_WITH_PAYOUT": "won",  # PayPal paid, out of its own pocket.
    "CANCELED_BY_BUYER": "won",
    "DENIED": "won",
    "NONE": "won",  # Closed with no decision, because another dispute took its place.
    "RESOLVED_BUYER_FAVOUR": "lost",
    "ACCEPTED": "lost",
}

_Id = Annotated[str, Meta(pattern=GATEWAY_ID_PATTERN)]
_Time = Annotated[datetime, Meta(tz=True)]


class _Money(Struct):
    currency_code: str
    value: DecimalText

    def counted_in(self, currency: str) -> int:
        return minor_units(self.value, self.currency_code, currency)


class _Part(Struct):
    """An authorization, capture or refund."""

    id: _Id
    status: str
    amount: _Money
    custom_id: str | None = None
    invoice_id: str | None = None
    final_capture: bool = False
    create_time: _Time | None = None
    links: list[Any] = []


class _Payments(Struct):
    authorizations: list[_Part] = []
    captures: list[_Part] = []
    refunds: list[_Part] = []


class _Unit(Struct):
    amount: _Money
    custom_id: str | None = None
    invoice_id: str | None = None
    payments: _Payments = field(default_factory=_Payments)


class Order(Struct):
    id: str
    status: str
    purchase_units: Annotated[list[_Unit], Meta(min_length=1)]
    create_time: _Time | None = None


class _Verdict(Struct):
    outcome_code: str = ""
    amount_refunded: _Money | None = None


class Dispute(Struct):
    dispute_id: _Id
    status: str
    dispute_amount: _Money
    dispute_life_cycle_stage: str | None = None
    dispute_outcome: _Verdict = field(default_factory=_Verdict)
    create_time: _Time | None = None


def snapshot(order: Order, reference_field: str) -> Snapshot:
    units = order.purchase_units
    currency = units[0].amount.currency_code
    tag = first_tag(*(unit.invoice_id for unit in units))
    captures = tuple(
        # A capture inherits its order's invoice_id, and that tag is the charge's.
        _movement(each, currency, _CAPTURE_STATES, None if each.invoice_id == tag else each.invoice_id)
        for unit in units
        for each in unit.payments.captures
    )
    refunds = [each for unit in units for each in unit.payments.refunds]
    holds = dict(hold for unit in units if (hold := _hold(unit.payments, currency)))
    references = {unit.custom_id if tag else getattr(unit, reference_field) for unit in units}
    status = _status(order, bool(holds), captures)
    handles = _left_to_refund(captures, refunds, currency) | ({"authorizations": " ".join(holds)} if holds else {})
    return Snapshot(
        status=status,
        gateway_status=order.status,
        amount=sum(unit.amount.counted_in(currency) for unit in units),
        currency=currency,
        held=sum(holds.values()) if status == "authorized" else 0,
        captures=() if order.status not in _ORDER_STATUSES else captures,
        refunds=tuple(_movement(each, currency, _REFUND_STATES, each.custom_id) for each in refunds),
        reference=usable_reference(references.pop()) if len(references) == 1 else None,
        tag=tag,
        multi_capture=status == "authorized",
        created_at=order.create_time,
        handles=handles or None,
    )


def _movement(part: _Part, currency: str, states: dict[str, MovementState], tag: str | None) -> Movement:
    """A state that we do not know counts as still running, so it frees no money and settles nothing."""
    state = states.get(part.status, "pending")
    return Movement(part.id, part.amount.counted_in(currency), state, first_tag(tag), part.create_time)


def _hold(payments: _Payments, currency: str) -> tuple[str, int] | None:
    """A reauthorization takes the place of the one before it, so only the newest counts."""
    granted = [each for each in payments.authorizations if each.status not in ("DENIED", "PENDING")]
    granted.sort(key=lambda each: each.create_time.timestamp() if each.create_time else 0)
    taken = [each for each in payments.captures if _CAPTURE_STATES.get(each.status) != "failed"]
    if not granted or granted[-1].status not in _HOLDING or any(each.final_capture for each in taken):
        return None
    left = granted[-1].amount.counted_in(currency) - sum(each.amount.counted_in(currency) for each in taken)
    return (granted[-1].id, left) if left > 0 else None


def _status(order: Order, holds: bool, captures: tuple[Movement, ...]) -> PaymentStatus:
    """An order's own COMPLETED proves nothing, so its parts decide."""
    granted = {each.status for unit in order.purchase_units for each in unit.payments.authorizations}
    taken = {each.status for unit in order.purchase_units for each in unit.payments.captures}
    if order.status not in _ORDER_STATUSES or granted.difference(_AUTHORIZATION_STATUSES) or taken - {*_CAPTURE_STATES}:
        return "unknown"
    if holds:
        return "authorized"
    if "PENDING" in granted | taken:
        return "processing"
    if total(captures, "succeeded"):
        return "captured"
    if "CAPTURED" in granted and not taken:
        return "processing"  # Its capture is not listed yet.
    if order.status == "VOIDED" or granted & {"VOIDED", "EXPIRED"}:
        return "voided"
    if granted or taken:
        return "failed"
    return "processing" if order.status == "COMPLETED" else "open"


def _left_to_refund(captures: tuple[Movement, ...], refunds: list[_Part], currency: str) -> dict[str, str]:
    left = {each.id: each.amount for each in captures if each.state == "succeeded"}
    for refund in refunds:
        source = parent({"links": refund.links}, "captures")
        if source in left and _REFUND_STATES.get(refund.status) != "failed":
            left[source] -= refund.amount.counted_in(currency)
    return {f"left:{capture}": str(amount) for capture, amount in left.items()}


def hides_a_refund(order: Order, shown: Snapshot) -> bool:
    """A capture says that all of it went back, and no listed refund or dispute accounts for that."""
    captures = [each for unit in order.purchase_units for each in unit.payments.captures]
    gone = sum(each.amount.counted_in(shown.currency) for each in captures if each.status == "REFUNDED")
    return gone > total(shown.refunds, "succeeded", "pending") + total(shown.disputes, "open", "lost")


def dispute(row: Dispute, capture: Movement, currency: str) -> Movement:
    state: MovementState = "inquiry" if row.dispute_life_cycle_stage == "INQUIRY" else "open"
    if row.status == "RESOLVED":
        state = _DISPUTE_OUTCOMES.get(row.dispute_outcome.outcome_code, "open")
    money = (state == "lost" and row.dispute_outcome.amount_refunded) or row.dispute_amount
    # A sum in the buyer's own currency cannot be compared, so the whole capture counts as disputed.
    amount = money.counted_in(currency) if money.currency_code == currency else capture.amount
    return Movement(row.dispute_id, amount, state, at=row.create_time)


def to_paypal(amount: int, currency: str) -> dict[str, str]:
    if currency not in _WHOLE_UNITS_ONLY:
        return {"currency_code": currency, "value": decimal_text(amount, currency)}
    if amount % 100:
        raise ValueError(f"PayPal takes {currency} only in whole units")
    return {"currency_code": currency, "value": str(amount // 100)}


def open_authorization(payment: Snapshot | None) -> str:
    held = _handles(payment).get("authorizations", "").split()
    if len(held) != 1:
        raise ValueError(f"the PayPal order must have one open authorization, and has {len(held)}")
    return held[0]


def capture_to_refund(payment: Snapshot | None, amount: int) -> str:
    """The tightest fit, which leaves the most room for later refunds."""
    left = [(int(value), name[5:]) for name, value in _handles(payment).items() if name.startswith("left:")]
    if fitting := [each for each in left if each[0] >= amount]:
        return min(fitting)[1]
    most = display(max(left)[0], payment.currency) if payment and left else "nothing"
    raise ValueError(f"PayPal refunds one capture at a time, and the largest has {most} left; ask for it in parts")


def _handles(payment: Snapshot | None) -> dict[str, str]:
    return (payment and payment.handles) or {}
