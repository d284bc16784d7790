"""An order's status, amounts and flags, all derived from its payments and intents."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ledger.intents import Intent
from ledger.payments import Payment, PaymentKey, Problem
from ledger.snapshots import Mode, Snapshot, total

Status = Literal[
    "open",
    "processing",
    "authorized",
    "partially_paid",
    "paid",
    "partially_refunded",
    "refunded",
    "disputed",
    "charged_back",
    "canceled",
]


class Order(Struct, frozen=True, kw_only=True, omit_defaults=True):
    tenant_id: str
    id: str
    reference: str
    amount: int
    currency: str
    mode: Mode | None = None
    status: Status = "open"
    authorized: int = 0
    captured: int = 0
    refunded: int = 0
    refund_pending: int = 0
    disputed: int = 0
    charged_back: int = 0
    attention: tuple[str, ...] = ()
    dismissed: tuple[str, ...] = ()  # Causes, as "flag:id", so that a new cause raises its flag again.
    version: int = 0
    created_at: datetime
    updated_at: datetime


@dataclass(slots=True)
class Dossier:
    """An order with all of its payments and intents: everything that a rule may need."""

    order: Order
    payments: dict[PaymentKey, Payment] = field(default_factory=dict)
    intents: dict[str, Intent] = field(default_factory=dict)

    def counted(self) -> list[Snapshot]:
        return [snapshot for payment in self.payments.values() if (snapshot := payment.counted)]

    def payment_of(self, intent: Intent) -> Payment | None:
        return self.payments.get((intent.account_id, intent.subject))

    @property
    def holds_money(self) -> bool:
        charging = any(each.kind == "charge" and (each.reserves or each.unsettled) for each in self.intents.values())
        return charging or any(snapshot.holds_money for snapshot in self.counted())


def has_paid(payment: Payment | None, order: Order) -> bool:
    """Its money already counts toward the order. A test payment like that is not undone by the tenant's going live."""
    snapshot = payment.counted if payment and payment.order_id == order.id else None
    return snapshot is not None and (snapshot.holds_money or snapshot.captured > 0)


def mismatch(order: Order, payment: Payment, *, tenant_is_live: bool) -> Problem | None:
    """Why a payment that was read cannot count toward its order."""
    snapshot = payment.snapshot
    if snapshot is None:
        return payment.problem
    # Once a tenant takes real money, a test card must not pay for an order that did not ask for it.
    expected_mode = order.mode or ("live" if tenant_is_live else payment.mode)
    if payment.mode != expected_mode or snapshot.mode not in (None, payment.mode):
        return "mode_mismatch"
    if snapshot.currency != order.currency:
        return "currency_mismatch"
    return None if snapshot.amount == (payment.part or order.amount) else "amount_mismatch"


def derive(dossier: Dossier) -> Order:
    held = captured = refunded = refund_pending = disputed = charged_back = 0
    processing = False
    for snapshot in dossier.counted():
        held += snapshot.held
        captured += snapshot.captured
        processing = processing or snapshot.status == "processing" or total(snapshot.captures, "pending") > 0
        if snapshot.refunds or snapshot.disputes:
            refunded += total(snapshot.refunds, "succeeded")
            refund_pending += total(snapshot.refunds, "pending")
            disputed += total(snapshot.disputes, "open")
            charged_back += total(snapshot.disputes, "lost")
    for intent in dossier.intents.values():
        if intent.kind == "refund" and intent.reserves and (payment := dossier.payment_of(intent)) and payment.counted:
            refund_pending += intent.amount
    order = replace(
        dossier.order,
        authorized=held,
        captured=captured,
        refunded=refunded,
        refund_pending=refund_pending,
        disputed=disputed,
        charged_back=charged_back,
    )
    found = set(causes(order, dossier))
    if not found:
        return replace(order, status=_status(order, processing), attention=(), dismissed=())
    dismissed = tuple(cause for cause in order.dismissed if cause in found)
    attention = tuple(sorted({flag_of(cause) for cause in found.difference(dismissed)}))
    return replace(order, status=_status(order, processing), attention=attention, dismissed=dismissed)


def _kept(order: Order) -> int:
    return order.captured - order.refunded - order.charged_back


def _status(order: Order, processing: bool) -> Status:
    if order.status == "canceled":
        return "canceled"
    if order.disputed:
        return "disputed"
    if _kept(order) >= order.amount:
        return "paid"
    if order.charged_back:
        return "charged_back"
    if _kept(order) > 0:
        return "partially_refunded" if order.refunded else "partially_paid"
    if order.authorized:
        return "authorized"
    if processing:
        return "processing"
    return "refunded" if order.refunded else "open"


def flag_of(cause: str) -> str:
    return cause.partition(":")[0]


def causes(order: Order, dossier: Dossier) -> Iterator[str]:
    """All that a person should see, each as "flag:what raised it"."""
    if _kept(order) > order.amount:
        yield f"overpaid:{order.captured}"
    if order.status == "canceled" and (_kept(order) > 0 or order.authorized):
        yield f"paid_after_cancel:{order.captured + order.authorized}"
    for payment in dossier.payments.values():
        snapshot = payment.snapshot
        if payment.problem and (snapshot is None or snapshot.holds_money):
            yield f"{payment.problem}:{payment.id}"
        if snapshot:
            if snapshot.status == "unknown":
                yield f"unknown_status:{payment.id}"
            yield from (f"reversed:{each.id}" for each in snapshot.captures + snapshot.refunds if each.reversed)
    for intent in dossier.intents.values():
        if intent.needs_review:
            yield f"needs_review:{intent.key}"
        elif intent.state == "failed" and intent.kind != "charge" and not _tried_again(intent, dossier):
            yield f"intent_failed:{intent.key}"


def _tried_again(failed: Intent, dossier: Dossier) -> bool:
    payment = dossier.payment_of(failed)
    status = payment.snapshot.status if payment and payment.snapshot else None
    if (failed.kind, status) in (("capture", "captured"), ("void", "voided")):
        return True
    return any(
        later.number > failed.number and (later.kind, later.subject) == (failed.kind, failed.subject)
        for later in dossier.intents.values()
        if later.unsettled or later.state == "succeeded"
    )
