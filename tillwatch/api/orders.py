"""Orders and their status."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from ledger.orders import Status
from operations import orders, registering
from operations.inputs import Attachment, Dismissal, Lookup, MaybeExplained, Name, NewOrders, OrderTerms
from operations.paging import LIMIT_DEFAULT, Page
from operations.views import OrderView
from tillwatch.api.common import TENANT, Limit, NameInPath, Wait, also, created_or_same, json, who

router = APIRouter(prefix=f"{TENANT}/orders", tags=["orders"])


@router.get("/{order}", response_model=OrderView)
async def get_order(
    request: Request,
    tenant: str,
    order: NameInPath,
    after_version: Annotated[int | None, Query(ge=0)] = None,
    wait: Wait = 0,
) -> Response:
    """With `wait`, answers as soon as the order's version is past `after_version`, or when the time is up."""
    return json(await orders.get(*who(request), tenant, order, after_version, wait))


@router.put("/{order}", response_model=OrderView, responses=also(201, OrderView))
async def register_order(request: Request, tenant: str, order: NameInPath, terms: OrderTerms) -> Response:
    """Safe to repeat. The terms may change while the order has no money."""
    return created_or_same(await registering.register(*who(request), tenant, order, terms))


@router.put("", response_model=Page[registering.Registration])
async def register_orders(request: Request, tenant: str, body: NewOrders) -> Response:
    """A result for each order, in the order given."""
    return json({"items": await registering.register_many(*who(request), tenant, body.orders), "next_cursor": None})


@router.get("", response_model=Page[OrderView])
async def list_orders(
    request: Request,
    tenant: str,
    status: Status | None = None,
    attention: bool = False,
    reference: Name | None = None,
    limit: Limit = LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Response:
    """Newest first."""
    return json(
        await orders.page(
            *who(request), tenant, status=status, attention=attention, reference=reference, limit=limit, cursor=cursor
        )
    )


@router.post("/lookup", response_model=orders.Found)
async def look_up_orders(request: Request, tenant: str, body: Lookup) -> Response:
    return json(await orders.lookup(*who(request), tenant, body.ids))


@router.post("/{order}/payments", response_model=OrderView)
async def attach_payment(request: Request, tenant: str, order: NameInPath, payment: Attachment) -> Response:
    """Takes a payment's id, or its checkout session's."""
    return json(await registering.attach(*who(request), tenant, order, payment))


@router.post("/{order}/sync", response_model=OrderView, responses=also(202, OrderView))
async def sync_order(request: Request, tenant: str, order: NameInPath, wait: Wait = 0) -> Response:
    """Reads the order's payments now: 200 with the result, or 202 if a read was still owed when the wait ended."""
    view, fresh = await orders.sync(*who(request), tenant, order, wait)
    return json(view, 200 if fresh else 202)


@router.post("/{order}/cancel", response_model=OrderView)
async def cancel_order(
    request: Request, tenant: str, order: NameInPath, body: MaybeExplained | None = None
) -> Response:
    """Moves no money: void or refund what was paid."""
    return json(await orders.cancel(*who(request), tenant, order, body.reason if body else None))


@router.post("/{order}/dismiss", response_model=OrderView)
async def dismiss_flag(request: Request, tenant: str, order: NameInPath, dismissal: Dismissal) -> Response:
    """Takes one flag out of `attention`, until it has a new cause."""
    return json(await orders.dismiss(*who(request), tenant, order, dismissal))
