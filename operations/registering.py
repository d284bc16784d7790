"""Registering orders, and attaching payments to them."""

from collections.abc import Callable, Sequence
from typing import Any, NotRequired

from msgspec.structs import replace
from typing_extensions import TypedDict

from ledger.errors import Conflict, Invalid, NotFound, Refusal
from ledger.orders import Dossier, Order, Status
from operations import matching
from operations.books import Books
from operations.context import Context
from operations.inputs import Attachment, NewOrder, OrderTerms, parse
from operations.journal import Change, Result
from operations.tenancy import tenant_closed
from operations.views import OrderView, order_view
from store.reads import BACKGROUND, URGENT
from tenants.access import Caller


class Registration(TypedDict):
    id: str | None
    result: str  # created, updated, unchanged or refused
    status: NotRequired[Status]
    version: NotRequired[int]
    code: NotRequired[str]
    detail: NotRequired[str]


async def register(
    context: Context, caller: Caller, tenant_id: str, order_id: str, terms: OrderTerms
) -> tuple[OrderView, bool]:
    """The order, and whether it is new."""
    await context.admit(caller, "app", tenant_id)
    await check_accounts(context, tenant_id, terms.payments)

    def apply(books: Books) -> tuple[OrderView, bool]:
        created = order_id not in books.dossiers
        enter(books, caller, order_id, terms, URGENT)
        return order_view(books, order_id), created

    return await context.journal.submit(change_for(tenant_id, [(order_id, terms)], apply))


async def register_many(context: Context, caller: Caller, tenant_id: str, given: Sequence[Any]) -> list[Registration]:
    """Each order stands or falls alone. Their payments are read behind live work."""
    await context.admit(caller, "app", tenant_id)
    refused: dict[int, Registration] = {}
    orders: dict[int, NewOrder] = {}
    for place, item in enumerate(given):
        try:
            order = parse(NewOrder, item)
            if order.payments:
                await check_accounts(context, tenant_id, order.payments)
            orders[place] = order
        except Invalid as refusal:
            named = item.get("id") if isinstance(item, dict) else None
            refused[place] = _refused(named if isinstance(named, str) and named.isprintable() else None, refusal)

    def apply(books: Books) -> dict[int, Registration]:
        return {place: _registration(books, caller, order) for place, order in orders.items()}

    results = refused | await context.journal.submit(
        change_for(tenant_id, [(each.id, each) for each in orders.values()], apply)
    )
    return [results[place] for place in range(len(given))]


async def attach(context: Context, caller: Caller, tenant_id: str, order_id: str, payment: Attachment) -> OrderView:
    await context.admit(caller, "app", tenant_id)
    await check_accounts(context, tenant_id, [payment])
    key = (payment.account, payment.id)

    def apply(books: Books) -> OrderView:
        books.dossier(order_id)
        matching.check_free(books, key, order_id)
        matching.attach(books, order_id, key, payment.amount, URGENT)
        books.post(caller.actor)
        return order_view(books, order_id)

    return await context.journal.submit(Change(tenant_id=tenant_id, apply=apply, orders=[order_id], payments=[key]))


async def check_accounts(context: Context, tenant_id: str, payments: Sequence[Attachment]) -> None:
    for payment in payments:
        try:
            await context.directory.account(tenant_id, payment.account)
        except NotFound:
            raise Invalid("account_not_found", f"The tenant has no account {payment.account}.") from None


def change_for(
    tenant_id: str, orders: Sequence[tuple[str, OrderTerms]], apply: Callable[[Books], Result]
) -> Change[Result]:
    references = [terms.reference or order_id for order_id, terms in orders]
    return Change(
        tenant_id=tenant_id,
        apply=apply,
        orders=[order_id for order_id, _ in orders],
        references=references,
        vacant=references,
        payments=[(each.account, each.id) for _, terms in orders for each in terms.payments],
    )


def _registration(books: Books, caller: Caller, new: NewOrder) -> Registration:
    before = books.dossiers[new.id].order.version if new.id in books.dossiers else None
    try:
        order = enter(books, caller, new.id, new, BACKGROUND).order
    except Refusal as refusal:
        return _refused(new.id, refusal)
    result = "created" if before is None else "unchanged" if before == order.version else "updated"
    return {"id": order.id, "result": result, "status": order.status, "version": order.version}


def _refused(order_id: str | None, refusal: Refusal) -> Registration:
    return {"id": order_id, "result": "refused", "code": refusal.code, "detail": refusal.detail}


def enter(books: Books, caller: Caller, order_id: str, terms: OrderTerms, priority: int) -> Dossier:
    """Refuses before it writes anything, which is what lets the rest of a bulk request go on."""
    if books.tenant.state == "closed":
        raise tenant_closed()
    dossier = books.dossiers.get(order_id)
    reference = terms.reference or (dossier.order.reference if dossier else order_id)
    holder = books.by_reference.get(reference)
    if holder and holder is not dossier:
        raise Conflict("reference_taken", f"The order {holder.order.id!r} has the reference {reference!r}.")
    for payment in terms.payments:
        matching.check_free(books, (payment.account, payment.id), order_id)
    if dossier is None:
        order = Order(
            tenant_id=books.tenant.id,
            id=order_id,
            reference=reference,
            amount=terms.amount,
            currency=terms.currency,
            mode=terms.mode,
            created_at=books.now,
            updated_at=books.now,
        )
        dossier = books.put_order(order, "order.registered", reference=reference)
    else:
        _amend(books, dossier, terms, reference)
    for payment in terms.payments:
        matching.attach(books, order_id, (payment.account, payment.id), payment.amount, priority)
    matching.adopt_unmatched(books, dossier)
    books.post(caller.actor)
    return dossier


def _amend(books: Books, dossier: Dossier, terms: OrderTerms, reference: str) -> None:
    before = dossier.order
    order = replace(
        before, amount=terms.amount, currency=terms.currency, reference=reference, mode=terms.mode or before.mode
    )
    if order == before:
        return
    if dossier.holds_money or before.captured:
        raise Conflict("order_has_money", "Money has been paid, held or asked for, so the order's terms cannot change.")
    books.put_order(order, "order.amended", reference=reference)
    for payment in list(dossier.payments.values()):
        books.put_payment(payment)
