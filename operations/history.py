"""A tenant's events and audit trail."""

from datetime import datetime
from typing import Any

from typing_extensions import TypedDict

from ledger.errors import NotFound
from operations import paging
from operations.context import Context
from operations.paging import Page
from store import events, listings
from tenants.access import Caller

_LAST = 2**63 - 1


class EventView(TypedDict):
    id: str
    account: str
    type: str
    outcome: events.Outcome
    detail: str | None
    payment: str | None
    order: str | None
    received_at: datetime


class AuditView(TypedDict):
    id: int
    at: datetime
    actor: str
    action: str
    reason: str | None
    order: str | None
    version: int | None
    intent: str | None
    state: dict[str, Any] | None
    detail: dict[str, Any]


async def event_page(
    context: Context,
    caller: Caller,
    tenant_id: str,
    *,
    outcome: events.Outcome | None = None,
    account: str | None = None,
    order: str | None = None,
    event_id: str | None = None,
    event_type: str | None = None,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[EventView]:
    """Newest first."""
    await context.admit(caller, "read", tenant_id)
    narrowest = {"unmatched": events.of_unmatched, "waiting": events.of_queued, "set_aside": events.of_queued}
    rows = await context.database.run(
        events.by_id if event_id else events.of_order if order else narrowest.get(outcome or "", events.newest),
        tenant=tenant_id,
        outcome=outcome,
        account=account,
        order=order,
        id=event_id,
        type=event_type,
        before=paging.place_of(cursor, int, _LAST),
        limit=limit + 1,
    )
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.seq)
    items: list[EventView] = [
        {
            "id": row.id,
            "account": row.account,
            "type": row.type,
            "outcome": row.outcome,
            "detail": row.detail,
            "payment": row.payment,
            "order": row.order,
            "received_at": row.received_at,
        }
        for row in shown
    ]
    return {"items": items, "next_cursor": next_cursor}


async def event_body(context: Context, caller: Caller, tenant_id: str, account_id: str, event_id: str) -> bytes:
    """Bodies hold personal data, so they are for operators."""
    await context.admit(caller, "operator", tenant_id)
    rows = await context.database.run(events.body, tenant=tenant_id, account=account_id, id=event_id)
    if not rows or rows[0].sealed_body is None:
        raise NotFound("event_not_found", "There is no such event, or its body is no longer kept.")
    return context.sealer.open(rows[0].sealed_body, "event", tenant_id, account_id)


async def audit_page(
    context: Context,
    caller: Caller,
    tenant_id: str,
    *,
    order: str | None = None,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[AuditView]:
    """Oldest first."""
    await context.admit(caller, "read", tenant_id)
    rows = await context.database.run(
        listings.audit_of_order if order else listings.audit,
        tenant=tenant_id,
        order=order,
        after=paging.place_of(cursor, int, 0),
        limit=limit + 1,
    )
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.seq)
    return {"items": [audit_view(row) for row in shown], "next_cursor": next_cursor}


def audit_view(row: listings.AuditEntry) -> AuditView:
    return {
        "id": row.seq,
        "at": row.at,
        "actor": row.actor,
        "action": row.action,
        "reason": row.reason,
        "order": row.order_id,
        "version": row.version,
        "intent": row.intent_key,
        "state": row.state,
        "detail": row.detail,
    }
