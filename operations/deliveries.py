"""A subscription's delivery log, and sending again."""

import re
from datetime import datetime

from typing_extensions import TypedDict

from ledger.errors import NotFound
from operations import paging, subscriptions
from operations.changes import change_id
from operations.context import Context
from operations.journal import audit
from operations.paging import Page
from store import deliveries as store
from store.deliveries import DeliveryAttempt, DeliveryState
from store.subscriptions import unpause
from tenants.access import Caller

_CHANGE_ID = re.compile(r"chg_([0-9]{1,18})_[0-9a-f]+")


class DeliveryView(TypedDict):
    id: str
    order: str
    version: int
    action: str
    at: datetime
    state: DeliveryState
    attempts: list[DeliveryAttempt]
    next_attempt_at: datetime | None


class Requeued(TypedDict):
    queued: int


def _view(row: store.Logged) -> DeliveryView:
    return {
        "id": change_id(row),
        "order": row.order_id,
        "version": row.version,
        "action": row.action,
        "at": row.at,
        "state": row.delivery_state,
        "attempts": row.attempts,
        "next_attempt_at": row.due_at,
    }


async def page(
    context: Context,
    caller: Caller,
    tenant_id: str,
    name: str,
    *,
    state: DeliveryState | None = None,
    order: str | None = None,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[DeliveryView]:
    """Newest first."""
    await context.admit(caller, "operator", tenant_id)
    statement = store.of_order if order else store.newest if state in (None, "delivered") else store.undelivered
    async with context.database.connect() as connection:
        rows = await statement(
            connection,
            tenant=tenant_id,
            subscription=(await subscriptions.find(connection, tenant_id, name)).id,
            state=state,
            order=order,
            before=paging.place_of(cursor, int, 2**63 - 1),
            limit=limit + 1,
        )
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.seq)
    return {"items": [_view(row) for row in shown], "next_cursor": next_cursor}


async def count_undelivered(context: Context, caller: Caller, tenant_id: str, name: str) -> int:
    await context.admit(caller, "operator", tenant_id)
    async with context.database.connect() as connection:
        subscription = await subscriptions.find(connection, tenant_id, name)
        return (await store.count_undelivered(connection, tenant=tenant_id, subscription=subscription.id))[0].count


async def redeliver(
    context: Context,
    caller: Caller,
    tenant_id: str,
    name: str,
    delivery_id: str | None = None,
    reason: str | None = None,
) -> Requeued:
    """That delivery, whatever its state, or all that are failed or pending. Each gets its full attempts again."""
    await context.admit(caller, "operator", tenant_id)
    async with context.journal.locked(tenant_id) as connection:
        ours = {"tenant": tenant_id, "subscription": (await subscriptions.find(connection, tenant_id, name)).id}
        # The subscription's row before its deliveries, as a worker takes them.
        await unpause(connection, tenant=tenant_id, name=name)
        if delivery_id is None:
            [queued] = await store.requeue_undelivered(connection, **ours)
        else:
            parts = _CHANGE_ID.fullmatch(delivery_id)
            seq = int(parts[1]) if parts else 0
            logged = await store.newest(connection, **ours, state=None, before=seq + 1, limit=1)
            if [change_id(row) for row in logged] != [delivery_id]:
                raise NotFound("delivery_not_found", "There is no such delivery, or it is no longer in the log.")
            [queued] = await store.requeue_one(connection, **ours, seq=seq)
        detail = {"subscription": name, "delivery": delivery_id, "count": queued.count}
        await audit(connection, caller, tenant_id, "subscription.redelivered", reason, **detail)
    return {"queued": queued.count}
