"""Asking after orders, and the few things that a caller can do to one."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import get_args

from msgspec.structs import replace
from typing_extensions import TypedDict

from ledger import orders
from ledger.errors import Conflict
from ledger.orders import Status
from operations import paging
from operations.books import Books
from operations.context import Context
from operations.inputs import Dismissal
from operations.journal import Change
from operations.paging import Page
from operations.tenancy import tenant_closed
from operations.views import OrderView, order_view
from store import listings
from store.reads import URGENT
from tenants.access import Caller

NEWEST = (datetime(9000, 1, 1, tzinfo=UTC), "")


class Found(TypedDict):
    items: list[OrderView]
    missing: list[str]
    next_cursor: None


async def get(
    context: Context, caller: Caller, tenant_id: str, order_id: str, after_version: int | None = None, wait: float = 0
) -> OrderView:
    """With `wait` alone, waits for the next change."""
    await context.admit(caller, "read", tenant_id)

    def has_moved(books: Books) -> bool:
        nonlocal after_version
        version = books.dossier(order_id).order.version
        after_version = version if after_version is None else after_version
        return version > after_version

    return order_view(await context.viewer.until(tenant_id, order_id, has_moved, wait), order_id)


async def lookup(context: Context, caller: Caller, tenant_id: str, order_ids: Sequence[str]) -> Found:
    await context.admit(caller, "read", tenant_id)
    books, wanted = await context.viewer.books(tenant_id, order_ids), dict.fromkeys(order_ids)
    return {
        "items": [order_view(books, each) for each in wanted if each in books.dossiers],
        "missing": [each for each in wanted if each not in books.dossiers],
        "next_cursor": None,
    }


async def page(
    context: Context,
    caller: Caller,
    tenant_id: str,
    *,
    status: Status | None = None,
    attention: bool = False,
    reference: str | None = None,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[OrderView]:
    """Newest first."""
    await context.admit(caller, "read", tenant_id)
    at, tie = paging.place_of(cursor, tuple[datetime, str], NEWEST)
    statement = listings.orders_for_attention if attention else listings.orders
    rows = await context.database.run(
        listings.order_by_reference if reference else statement,
        tenant=tenant_id,
        among=[status] if status else get_args(Status),
        reference=reference,
        at=at,
        tie=tie,
        limit=limit + 1,
    )
    shown, next_cursor = paging.cut(rows, limit, lambda row: (row.created_at, row.id))
    books = await context.viewer.books(tenant_id, [row.id for row in shown])
    views = (order_view(books, row.id) for row in shown)
    return {"items": [each for each in views if each["attention"] or not attention], "next_cursor": next_cursor}


async def sync(
    context: Context, caller: Caller, tenant_id: str, order_id: str, wait: float = 0
) -> tuple[OrderView, bool]:
    """Reads the order's payments now. Also says whether every read was in by the end of the wait."""
    await context.admit(caller, "app", tenant_id)

    def apply(books: Books) -> datetime:
        if books.tenant.state == "closed":
            raise tenant_closed()
        dossier = books.dossier(order_id)
        charging = {(each.account_id, each.subject) for each in dossier.intents.values() if each.may_have_moved}
        for key in charging.union(key for key, payment in dossier.payments.items() if not payment.alias_of):
            books.owe(*key, URGENT)
        return books.now

    asked_at = await context.journal.submit(Change(tenant_id=tenant_id, apply=apply, orders=[order_id]))

    def is_fresh(books: Books) -> bool:
        payments = books.dossier(order_id).payments.values()
        return all(each.alias_of or (each.checked_at and each.checked_at >= asked_at) for each in payments)

    books = await context.viewer.until(tenant_id, order_id, is_fresh, wait)
    return order_view(books, order_id), is_fresh(books)


async def cancel(
    context: Context, caller: Caller, tenant_id: str, order_id: str, reason: str | None = None
) -> OrderView:
    await context.admit(caller, "app", tenant_id)

    def apply(books: Books) -> OrderView:
        order = books.dossier(order_id).order
        if order.status != "canceled":
            books.put_order(replace(order, status="canceled"), "order.canceled")
            books.post(caller.actor, reason)
        return order_view(books, order_id)

    return await context.journal.submit(Change(tenant_id=tenant_id, apply=apply, orders=[order_id]))


async def dismiss(context: Context, caller: Caller, tenant_id: str, order_id: str, dismissal: Dismissal) -> OrderView:
    await context.admit(caller, "operator", tenant_id)
    if dismissal.flag == "needs_review":
        raise Conflict("resolve_instead", "An intent needs review until it is forced, canceled or resolved.")

    def apply(books: Books) -> OrderView:
        dossier = books.dossier(order_id)
        order = dossier.order
        causes = {each for each in orders.causes(order, dossier) if orders.flag_of(each) == dismissal.flag}
        if not causes:
            raise Conflict("not_flagged", f"The order is not flagged {dismissal.flag}.")
        if dismissal.flag in order.attention:
            dismissed = tuple(sorted(causes.union(order.dismissed)))
            books.put_order(replace(order, dismissed=dismissed), "order.dismissed", flag=dismissal.flag)
            books.post(caller.actor, dismissal.reason)
        return order_view(books, order_id)

    return await context.journal.submit(Change(tenant_id=tenant_id, apply=apply, orders=[order_id]))
