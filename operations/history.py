"""A tenant's events and audit trail."""

from datetime import datetime
from typing import Any

from typing_extensions import TypedDict

from ledger.errors import NotFound
from operations import paging
from operations.context import Context
from operations.paging import Page
from operations.recording import open_body
from store import events, listings
from tenants.access import Caller

_LAST = 2**63 - 1
_WALK_EVENTS_MAX = 3000  # Of each account, in one request.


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
    payment: str | None = None,
    event_id: str | None = None,
    event_type: str | None = None,
    limit: int = paging.LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Page[EventView]:
    """Newest first. A filter that few events pass can give a short or empty page, with a cursor to go on from."""
    await context.admit(caller, "read", tenant_id)
    before = paging.place_of(cursor, int, _LAST)
    place = {"tenant": tenant_id, "account": account, "outcome": outcome, "before": before}
    narrowing = ((event_id, events.by_id), (payment, events.of_payment), (order, events.of_order))
    statement, floor = next((each for given, each in narrowing if given), events.newest), 0
    if statement is events.newest and (outcome or event_type):
        [reach] = await context.database.run(events.reach, steps=_WALK_EVENTS_MAX, **place)
        if reach.few:
            statement = events.of_unmatched if outcome == "unmatched" else events.of_queued
        else:
            floor = reach.floor
    rows = await context.database.run(
        statement, order=order, payment=payment, id=event_id, type=event_type, floor=floor, limit=limit + 1, **place
    )
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.seq)
    return {
        "items": [_event_view(row) for row in shown],
        "next_cursor": next_cursor or (paging.cursor_of(floor) if floor else None),
    }


def _event_view(row: events.EventRow) -> EventView:
    return {
        "id": row.id,
        "account": row.account,
        "type": row.type,
        "outcome": row.outcome,
        "detail": row.detail,
        "payment": row.payment,
        "order": row.order,
        "received_at": row.received_at,
    }


async def event_body(context: Context, caller: Caller, tenant_id: str, account_id: str, event_id: str) -> bytes:
    """Bodies hold personal data, so they are for operators."""
    await context.admit(caller, "operator", tenant_id)
    rows = await context.database.run(events.body, tenant=tenant_id, account=account_id, id=event_id)
    if not rows or rows[0].sealed_body is None:
        raise NotFound("event_not_found", "There is no such event, or its body is no longer kept.")
    return open_body(context, rows[0].sealed_body, tenant_id, account_id)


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
