"""What happened, newest first: to a tenant, to an order, or to some intents."""

from collections.abc import Sequence
from datetime import datetime
from itertools import zip_longest

from typing_extensions import TypedDict

from operations import history, paging
from operations.context import Context
from operations.history import AuditView, EventView, audit_view
from operations.paging import Page
from operations.views import IntentView
from store import trail
from tenants.access import Caller

_LAST = 2**63 - 1
_PER_INTENT_MAX = 10


class Moment(TypedDict):
    """An event that came, or a change that was made."""

    at: datetime
    event: EventView | None
    change: AuditView | None
    new_status: str | None


async def of_tenant(
    context: Context, caller: Caller, tenant_id: str, limit: int, cursor: str | None = None
) -> Page[AuditView]:
    await context.admit(caller, "read", tenant_id)
    before = paging.place_of(cursor, int, _LAST)
    rows = await context.database.run(trail.of_tenant, tenant=tenant_id, before=before, limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.seq)
    return {"items": [audit_view(row) for row in shown], "next_cursor": next_cursor}


async def of_order(
    context: Context, caller: Caller, tenant_id: str, order_id: str, limit: int, cursor: str | None = None
) -> Page[Moment]:
    """A page of the order's changes, with the events that came in the same stretch of time."""
    await context.admit(caller, "read", tenant_id)
    before, until = paging.place_of(cursor, tuple[int, float], (_LAST, float("inf")))
    rows = await context.database.run(trail.of_order, tenant=tenant_id, order=order_id, before=before, limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: (row.seq, row.at.timestamp()))
    statuses = [row.state["status"] if row.state else None for row in rows]
    moments: list[Moment] = [
        {"at": row.at, "event": None, "change": audit_view(row), "new_status": status if status != earlier else None}
        for row, (status, earlier) in zip(shown, zip_longest(statuses, statuses[1:]), strict=False)
    ]
    since = shown[-1].at.timestamp() if next_cursor else 0
    events = await history.event_page(context, caller, tenant_id, order=order_id, limit=paging.LIMIT_MAX)
    moments += [
        {"at": event["received_at"], "event": event, "change": None, "new_status": None}
        for event in events["items"]
        if since <= event["received_at"].timestamp() < until
    ]
    return {"items": sorted(moments, key=lambda moment: moment["at"], reverse=True), "next_cursor": next_cursor}


async def of_intents(
    context: Context, caller: Caller, tenant_id: str, intents: Sequence[IntentView]
) -> dict[tuple[str | None, str | None], list[AuditView]]:
    """By order and key: the latest changes to each intent, other than its attempts, oldest first."""
    await context.admit(caller, "read", tenant_id)
    wanted = [(intent["order"], intent["key"]) for intent in intents]
    changes: dict[tuple[str | None, str | None], list[AuditView]] = {key: [] for key in wanted}
    for row in await context.database.run(trail.of_intents, tenant=tenant_id, intents=wanted, limit=_PER_INTENT_MAX):
        changes[row.order_id, row.intent_key].append(audit_view(row))
    return changes
