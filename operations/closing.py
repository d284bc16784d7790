"""Closing a tenant: refuse new intents, let the old ones settle, then erase its secrets and bodies."""

from datetime import datetime

import msgspec
from typing_extensions import TypedDict

from operations import tenancy
from operations.context import Context
from operations.journal import audit
from store import closing as store
from store import directory
from store.closing import Outstanding
from store.database import Connection
from store.directory import Standing, TenantRow
from tenants.access import Caller

_WORKER = Caller("worker", "owner", None)
_EXPLANATIONS = {
    "unsettled_intents": "Intents are not settled. Wait for them, or resume, force, cancel or resolve them.",
    "waiting_events": "Events are waiting for their read. A running worker clears them.",
    "waiting_notifications": "Changes are still being posted to a subscriber. Wait, or delete the subscription.",
    "undelivered_notifications": "A subscriber is failing, or has refused changes. They will be only in the feed.",
    "unreadable_events": "Events cannot be read, as the account is failing or they were set aside. They will never be.",
    "orders_in_motion": "Orders are processing, authorized or disputed. What becomes of them will not be recorded.",
}


class Obstacle(TypedDict):
    code: str
    count: int
    detail: str


class UnsettledView(TypedDict):
    order: str
    key: str
    kind: str
    state: str
    paused: bool
    needs_review: bool


class ClosingView(TypedDict):
    tenant: str
    state: Standing
    closed_at: datetime | None
    erased_at: datetime | None
    blockers: list[Obstacle]
    warnings: list[Obstacle]
    unsettled_intents: list[UnsettledView]


def _obstacles(**counts: int) -> list[Obstacle]:
    return [{"code": code, "count": count, "detail": _EXPLANATIONS[code]} for code, count in counts.items() if count]


def _blockers(left: Outstanding) -> list[Obstacle]:
    return _obstacles(
        unsettled_intents=left.intents, waiting_events=left.events, waiting_notifications=left.notifications
    )


def _left_behind(left: Outstanding) -> dict[str, int]:
    return {
        "unreadable_events": left.stuck_events,
        "undelivered_notifications": left.stuck_notifications,
        "orders_in_motion": left.orders_in_motion,
    }


async def status(context: Context, caller: Caller, tenant_id: str) -> ClosingView:
    """For an open tenant, what would stand in the way."""
    await context.admit(caller, "read", tenant_id)
    [tenant] = await context.database.run(directory.tenant, tenant=tenant_id)
    left = Outstanding()
    if tenant.state != "closed":
        [left] = await context.database.run(store.outstanding, tenant=tenant_id)
    return {
        "tenant": tenant_id,
        "state": tenant.state,
        "closed_at": tenant.closed_at,
        "erased_at": tenant.erased_at,
        "blockers": _blockers(left),
        "warnings": _obstacles(**_left_behind(left)),
        "unsettled_intents": [msgspec.to_builtins(each) for each in left.first_intents],
    }


async def close(context: Context, caller: Caller, tenant_id: str, reason: str) -> ClosingView:
    """Closes it now if nothing blocks that. Otherwise a worker does, once nothing does."""
    await context.admit(caller, "owner", tenant_id)
    async with context.journal.locked(tenant_id) as connection:
        if await _state(connection, tenant_id) == "open":
            await store.set_state(connection, tenant=tenant_id, state="closing")
            await audit(connection, caller, tenant_id, "tenant.closing", reason)
        await _close_if_settled(connection, caller, tenant_id)
    context.directory.distrust()
    return await status(context, caller, tenant_id)


async def reopen(context: Context, caller: Caller, tenant_id: str, reason: str) -> ClosingView:
    await context.admit(caller, "owner", tenant_id)
    async with context.journal.locked(tenant_id) as connection:
        await tenancy.refuse_if_closed(connection, tenant_id)
        if await _state(connection, tenant_id) == "closing":
            await store.set_state(connection, tenant=tenant_id, state="open")
            await audit(connection, caller, tenant_id, "tenant.reopened", reason)
    return await status(context, caller, tenant_id)


async def advance(context: Context, tenant: TenantRow) -> None:
    """A worker's step for a tenant that is leaving. A tenant that is still blocked is not locked."""
    if tenant.state == "closing" and _blockers(*await context.database.run(store.outstanding, tenant=tenant.id)):
        return
    async with context.journal.locked(tenant.id) as connection:
        await _close_if_settled(connection, _WORKER, tenant.id)
        if await store.mark_erased(connection, tenant=tenant.id):
            await audit(connection, _WORKER, tenant.id, "tenant.erased")


async def _state(connection: Connection, tenant_id: str) -> Standing:
    [tenant] = await directory.tenant(connection, tenant=tenant_id)
    return tenant.state


async def _close_if_settled(connection: Connection, caller: Caller, tenant_id: str) -> None:
    if await _state(connection, tenant_id) != "closing":
        return
    [left] = await store.outstanding(connection, tenant=tenant_id)
    if not _blockers(left):
        await store.close(connection, tenant=tenant_id)
        await audit(connection, caller, tenant_id, "tenant.closed", None, **_left_behind(left))
