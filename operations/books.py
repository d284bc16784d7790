"""One tenant's orders, in memory while its lock is held. Every change to an order goes through here."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec.structs import asdict, replace

from ledger import orders, sending
from ledger.errors import NotFound
from ledger.intents import Intent
from ledger.orders import Dossier, Order
from ledger.payments import Payment, PaymentKey
from ledger.timing import Timing
from store.books import AuditRow, Loaded, TenantState
from store.database import Statement
from store.reads import URGENT, Owed

_STATE_FIELDS = (
    "status", "amount", "currency", "authorized", "captured", "refunded", "refund_pending", "disputed",
    "charged_back", "attention",
)  # fmt: skip

Note = tuple[str, str | None, dict[str, Any]]  # An audit row's action, intent key and detail.


class Writes:
    """What a batch has changed, each row in its last form."""

    def __init__(self) -> None:
        self.orders: dict[tuple[str, str], Order] = {}
        self.payments: dict[tuple[str, str, str], Payment] = {}
        self.new: set[tuple[str, ...]] = set()  # The keys of those two that have no row yet.
        self.intents: dict[tuple[str, str, str], Intent] = {}
        self.attempts: dict[tuple[str, str, str, int], dict[str, Any]] = {}
        self.owed: list[Owed] = []
        self.audit: list[AuditRow] = []
        self.extra: dict[Statement[Any], list[object]] = {}
        self.count = 0


class Books:
    def __init__(self, tenant: TenantState, now: datetime, timing: Timing, writes: Writes) -> None:
        self.tenant = tenant
        self.now = now
        self.timing = timing
        self.dossiers: dict[str, Dossier] = {}
        self.by_reference: dict[str, Dossier] = {}
        self.payments: dict[PaymentKey, Payment] = {}
        self.charges: dict[str, Dossier] = {}  # By the charge's tag.
        self._unmatched: dict[str | None, set[PaymentKey]] = {}
        self._notes: dict[str, list[Note]] = {}
        self._writes = writes

    def dossier(self, order_id: str) -> Dossier:
        if order_id not in self.dossiers:
            raise NotFound("order_not_found", "There is no such order.")
        return self.dossiers[order_id]

    def unmatched(self, reference: str) -> list[Payment]:
        payments = (self.payments[key] for key in sorted(self._unmatched.get(reference, ())))
        return [each for each in payments if each.order_id is None]

    def hold_order(self, order: Order) -> Dossier:
        dossier = self.dossiers.setdefault(order.id, Dossier(order))
        self.by_reference.pop(dossier.order.reference, None)
        self.by_reference[order.reference] = dossier
        dossier.order = order
        return dossier

    def hold_payment(self, payment: Payment) -> None:
        self.payments[payment.key] = payment
        if payment.order_id is not None:
            self.dossiers[payment.order_id].payments[payment.key] = payment
            return
        for reference in (payment.reference, payment.short_reference):
            self._unmatched.setdefault(reference, set()).add(payment.key)

    def hold_intent(self, intent: Intent) -> None:
        dossier = self.dossiers[intent.order_id]
        dossier.intents[intent.key] = intent
        if intent.kind == "charge":
            self.charges[intent.tag] = dossier

    def put_order(self, order: Order, action: str, **detail: Any) -> Dossier:
        if order.id not in self.dossiers:
            self._writes.new.add((order.tenant_id, order.id))
        self.note(order.id, action, detail)
        return self.hold_order(order)

    def put_payment(self, payment: Payment) -> Payment:
        before, key = self.payments.get(payment.key), (payment.tenant_id, payment.account_id, payment.id)
        if before is None:
            self._writes.new.add(key)
        if payment.order_id is not None:
            order = self.dossiers[payment.order_id].order
            live = self.tenant.live and not orders.has_paid(before, order)
            problem = orders.mismatch(order, payment, tenant_is_live=live)
            if problem != payment.problem:
                payment = replace(payment, problem=problem)
        self.hold_payment(payment)
        self._writes.payments[key] = payment
        self._writes.count += 1
        return payment

    def put_intent(self, intent: Intent, action: str | None = None) -> Intent:
        """Does nothing if the intent is as it was. By default the audit row is named for what changed."""
        before = self.dossiers[intent.order_id].intents.get(intent.key)
        if intent == before:
            return intent
        intent = replace(intent, updated_at=self.now)
        self.hold_intent(intent)
        key = (intent.tenant_id, intent.order_id, intent.key)
        self._writes.intents[key] = intent
        detail = {"kind": intent.kind, "amount": intent.amount, "state": intent.state, "code": intent.code}
        detail |= {"from": before.state if before else None, "needs_review": intent.needs_review}
        attempts = [each for each in intent.attempts[-2:] if before is None or each not in before.attempts[-2:]]
        for attempt in attempts:
            owner = {"tenant_id": intent.tenant_id, "order_id": intent.order_id, "intent_key": intent.key}
            self._writes.attempts[(*key, attempt.number)] = owner | asdict(attempt)
            about = {"attempt": attempt.number, "outcome": attempt.outcome, "answer": attempt.code}
            self.note(intent.order_id, f"attempt.{attempt.outcome}", detail | about, intent.key)
        flagged = intent.needs_review and not (before and before.needs_review)
        if action or flagged or not attempts or not intent.unsettled:
            name = action or ("intent.needs_review" if flagged else f"intent.{intent.state}")
            self.note(intent.order_id, name, detail, intent.key)
        return intent

    def note(self, order_id: str, action: str, detail: dict[str, Any], intent_key: str | None = None) -> None:
        self._notes.setdefault(order_id, []).append((action, intent_key, detail))
        self._writes.count += 1

    def post(self, actor: str, reason: str | None = None) -> None:
        """Derives each order that was noted, and gives each note its audit row and its version of the order."""
        for order_id, notes in self._notes.items():
            dossier = self.dossiers[order_id]
            order = orders.derive(dossier)
            state = {name: getattr(order, name) for name in _STATE_FIELDS}
            for version, (action, intent_key, detail) in enumerate(notes, order.version + 1):
                self._writes.audit.append(
                    AuditRow(
                        tenant_id=order.tenant_id,
                        at=self.now,
                        actor=actor,
                        action=action,
                        reason=reason,
                        order_id=order_id,
                        version=version,
                        intent_key=intent_key,
                        state=state,
                        detail=detail,
                    )
                )
            dossier.order = replace(order, version=order.version + len(notes), updated_at=self.now)
            self._writes.orders[order.tenant_id, order_id] = dossier.order
        self._notes.clear()

    def owe(self, account_id: str, subject: str, priority: int, due_at: datetime | None = None, **more: Any) -> None:
        self._writes.owed.append(
            Owed(
                tenant_id=self.tenant.id,
                account_id=account_id,
                subject=subject,
                priority=priority,
                due_at=due_at or self.now,
                **more,
            )
        )
        self._writes.count += 1

    def also(self, statement: Statement[Any], row: object) -> None:
        """Writes a row of some other table in the same transaction. The statement takes the batch's as `rows`."""
        self._writes.extra.setdefault(statement, []).append(row)
        self._writes.count += 1

    def next_look(self, intents: Iterable[Intent]) -> datetime | None:
        times = (sending.next_look(intent, self.tenant.holds, self.now, self.timing) for intent in intents)
        return min((each for each in times if each), default=None)

    def owe_look(self, intent: Intent) -> None:
        if due_at := self.next_look([intent]):
            self.owe(intent.account_id, intent.subject, URGENT, due_at)


def open_books(loaded: Loaded, timing: Timing, writes: Writes) -> dict[str, Books]:
    books = {tenant.id: Books(tenant, loaded.now, timing, writes) for tenant in loaded.tenants}
    for order in loaded.orders:
        books[order.tenant_id].hold_order(order)
    for payment in loaded.payments:
        books[payment.tenant_id].hold_payment(payment)
    for intent in sorted(loaded.intents, key=lambda each: each.number):
        books[intent.tenant_id].hold_intent(intent)
    return books
