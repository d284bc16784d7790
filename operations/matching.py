"""Giving a payment to its order, whichever of the two came first."""

from msgspec.structs import replace

from ledger.errors import Conflict
from ledger.orders import Dossier
from ledger.payments import Payment, PaymentKey, next_poll
from operations.books import Books
from store.reads import BACKGROUND


def known_or_new(books: Books, key: PaymentKey) -> Payment:
    return books.payments.get(key) or Payment(
        tenant_id=books.tenant.id, account_id=key[0], id=key[1], changed_at=books.now
    )


def with_order(books: Books, payment: Payment) -> Payment:
    """In order of trust: the order that it has, our own charge's tag, an attached session, then its reference."""
    snapshot = payment.snapshot
    if snapshot and snapshot.tag in books.charges:
        charge = next(each for each in books.charges[snapshot.tag].intents.values() if each.tag == snapshot.tag)
        if charge.account_id == payment.account_id and payment.order_id in (None, charge.order_id):
            return replace(payment, order_id=charge.order_id, part=charge.amount)
    if payment.order_id is not None:
        return payment
    session = (
        books.payments.get((payment.account_id, snapshot.session_id)) if snapshot and snapshot.session_id else None
    )
    if session and session.order_id:
        return replace(payment, order_id=session.order_id, part=session.part)
    dossier = books.by_reference.get(payment.reference or "") or books.by_reference.get(payment.short_reference or "")
    return replace(payment, order_id=dossier.order.id) if dossier else payment


def adopt_unmatched(books: Books, dossier: Dossier) -> None:
    """What was read before the order existed counts at once, with no redelivery."""
    for payment in books.unmatched(dossier.order.reference):
        payment = books.put_payment(replace(payment, order_id=dossier.order.id))
        books.note(dossier.order.id, "payment.matched", describe(payment))
        # It was not polled while it had no order.
        if next_poll(payment, payment.changed_at, books.timing):
            books.owe(payment.account_id, payment.id, BACKGROUND)


def check_free(books: Books, key: PaymentKey, order_id: str) -> None:
    payment = books.payments.get(key)
    if payment and payment.order_id not in (None, order_id):
        raise Conflict("payment_of_another_order", f"Payment {payment.id} belongs to the order {payment.order_id!r}.")


def attach(books: Books, order_id: str, key: PaymentKey, part: int | None, priority: int) -> None:
    before = known_or_new(books, key)
    payment = replace(before, order_id=order_id, part=part or before.part)
    if payment != before:
        payment = books.put_payment(replace(payment, changed_at=books.now))
        books.note(order_id, "payment.attached", describe(payment))
        books.owe(*key, priority)


def describe(payment: Payment) -> dict[str, object]:
    """A payment, for the audit trail."""
    detail: dict[str, object] = {"account": payment.account_id, "payment": payment.id}
    if payment.snapshot:
        detail["payment_status"] = payment.snapshot.status
    if payment.problem:
        detail["problem"] = payment.problem
    return detail
