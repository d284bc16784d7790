"""Orders and intents as callers see them."""

from datetime import datetime

from typing_extensions import TypedDict

from ledger import guards
from ledger.abilities import Kind
from ledger.intents import Attempt, Intent, Outcome, SentBy, State, is_paused
from ledger.orders import Dossier, Status
from ledger.payments import Payment, Problem
from ledger.snapshots import Mode, Movement, MovementState, PaymentStatus, Snapshot, total
from operations.books import Books

_UNREAD = Snapshot("open", "", 0, "")


class MovementView(TypedDict):
    id: str
    amount: int
    state: MovementState
    at: datetime | None


class PaymentView(TypedDict):
    account: str
    id: str
    status: PaymentStatus | None
    gateway_status: str | None
    amount: int | None
    currency: str | None
    counts: bool
    problem: Problem | None
    authorized: int
    captured: int
    refunded: int
    refundable: int
    captures: list[MovementView]
    refunds: list[MovementView]
    disputes: list[MovementView]
    checked_at: datetime | None


class AttemptView(TypedDict):
    number: int
    outcome: Outcome
    code: str | None
    detail: str | None
    started_at: datetime
    finished_at: datetime | None


class IntentView(TypedDict):
    order: str
    key: str
    kind: Kind
    state: State
    paused: bool
    needs_review: bool
    cancel_requested: bool
    account: str
    payment: str | None
    amount: int
    currency: str
    final: bool
    sent_by: SentBy
    idempotency_key: str
    tag: str
    gateway_id: str | None
    code: str | None
    detail: str | None
    attempts: list[AttemptView]
    next_attempt_at: datetime | None
    retry_until: datetime
    created_at: datetime
    updated_at: datetime


class OrderView(TypedDict):
    id: str
    reference: str
    status: Status
    amount: int
    currency: str
    mode: Mode | None
    authorized: int
    captured: int
    refunded: int
    refund_pending: int
    disputed: int
    charged_back: int
    attention: tuple[str, ...]
    version: int
    checked_at: datetime | None
    created_at: datetime
    updated_at: datetime
    payments: list[PaymentView]
    intents: list[IntentView]


def order_view(books: Books, order_id: str) -> OrderView:
    dossier = books.dossier(order_id)
    order = dossier.order
    payments = [each for _, each in sorted(dossier.payments.items()) if each.problem or not each.alias_of]
    return {
        "id": order.id,
        "reference": order.reference,
        "status": order.status,
        "amount": order.amount,
        "currency": order.currency,
        "mode": order.mode,
        "authorized": order.authorized,
        "captured": order.captured,
        "refunded": order.refunded,
        "refund_pending": order.refund_pending,
        "disputed": order.disputed,
        "charged_back": order.charged_back,
        "attention": order.attention,
        "version": order.version,
        "checked_at": max((each.checked_at for each in payments if each.checked_at), default=None),
        "created_at": order.created_at,
        "updated_at": order.updated_at,
        "payments": [_payment_view(dossier, each) for each in payments],
        "intents": [intent_view(books, each) for each in dossier.intents.values()],
    }


def _payment_view(dossier: Dossier, payment: Payment) -> PaymentView:
    snapshot = payment.snapshot or _UNREAD
    return {
        "account": payment.account_id,
        "id": payment.id,
        "status": snapshot.status if payment.snapshot else None,
        "gateway_status": snapshot.gateway_status or None,
        "amount": snapshot.amount if payment.snapshot else None,
        "currency": snapshot.currency or None,
        "counts": payment.counted is not None,
        "problem": payment.problem,
        "authorized": snapshot.held,
        "captured": snapshot.captured,
        "refunded": total(snapshot.refunds, "succeeded"),
        "refundable": guards.available(dossier, "refund", payment),
        "captures": _movement_views(snapshot.captures),
        "refunds": _movement_views(snapshot.refunds),
        "disputes": _movement_views(snapshot.disputes),
        "checked_at": payment.checked_at,
    }


def _movement_views(movements: tuple[Movement, ...]) -> list[MovementView]:
    return [{"id": each.id, "amount": each.amount, "state": each.state, "at": each.at} for each in movements]


def intent_view(books: Books, intent: Intent) -> IntentView:
    paused = intent.unsettled and is_paused(intent, books.tenant.holds)
    stopped = paused or intent.cancel_requested or intent.acknowledged or (intent.needs_review and not intent.forced_at)
    will_try = intent.state in ("scheduled", "pending") and intent.sent_by == "tillwatch" and not stopped
    return {
        "order": intent.order_id,
        "key": intent.key,
        "kind": intent.kind,
        "state": intent.state,
        "paused": paused,
        "needs_review": intent.needs_review,
        "cancel_requested": intent.cancel_requested,
        "account": intent.account_id,
        "payment": intent.payment_id,
        "amount": intent.amount,
        "currency": intent.currency,
        "final": intent.final,
        "sent_by": intent.sent_by,
        "idempotency_key": intent.idempotency_key,
        "tag": intent.tag,
        "gateway_id": intent.gateway_id,
        "code": intent.code,
        "detail": intent.detail,
        "attempts": [_attempt_view(each) for each in intent.attempts],
        "next_attempt_at": max(intent.due_at, intent.in_doubt_until or intent.due_at) if will_try else None,
        "retry_until": intent.retry_until,
        "created_at": intent.created_at,
        "updated_at": intent.updated_at,
    }


def _attempt_view(attempt: Attempt) -> AttemptView:
    return {
        "number": attempt.number,
        "outcome": attempt.outcome,
        "code": attempt.code,
        "detail": attempt.detail,
        "started_at": attempt.started_at,
        "finished_at": attempt.finished_at,
    }
