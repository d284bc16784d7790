"""Bringing a restored database back in step with the gateways, before it sends anything."""

from datetime import UTC, datetime, timedelta

from typing_extensions import TypedDict

from ledger.errors import Invalid
from operations import changes, recovery
from operations.context import Context
from operations.journal import audit
from store import listings, monitoring
from store import recovery as known
from store import restoring as store
from tenants.access import Caller

# A backup shows the moment at which it began, webhooks come late, and clocks differ.
_MARGIN = timedelta(hours=1)
_CHUNK = 5000


class Limit(TypedDict):
    tenant: str
    account: str
    note: str


class Begun(TypedDict):
    tenants: int
    accounts: int
    unsettled_intents: int
    limits: list[Limit]


class Waiting(TypedDict):
    tenant: str
    resyncs: int
    reads: int


class Resumed(TypedDict):
    resumed: list[str]
    waiting: list[Waiting]


async def begin(context: Context, caller: Caller, taken_at: datetime, reread: timedelta) -> Begun:
    """Safe to repeat. It only records what is owed; workers do the reading."""
    caller.require("owner", None)
    if taken_at > datetime.now(UTC):
        raise Invalid("invalid_request", "The backup's time is in the future. Is its time zone right?")
    tenants = [row.id for row in await context.database.run(store.open_tenants)]
    begun: Begun = {"tenants": len(tenants), "accounts": 0, "unsettled_intents": 0, "limits": []}
    # Every tenant is paused before anything is done that needs the master key, and so might fail.
    for tenant_id in tenants:
        begun["unsettled_intents"] += await _pause(context, caller, tenant_id, taken_at)
    await changes.start_new_epoch(context, caller)
    await context.database.run(monitoring.forget_processes)
    resync = recovery.Resync(since=taken_at - _MARGIN, reason=store.HOLD_REASON)
    for tenant_id in tenants:
        for account_id in await context.directory.accounts_of(tenant_id):
            await _queue_payments(context, tenant_id, account_id, taken_at - reread)
            progress = await recovery.resync(context, caller, tenant_id, account_id, resync)
            begun["accounts"] += 1
            if progress["note"]:
                begun["limits"].append({"tenant": tenant_id, "account": account_id, "note": progress["note"]})
    return begun


async def _pause(context: Context, caller: Caller, tenant_id: str, taken_at: datetime) -> int:
    async with context.journal.locked(tenant_id) as connection:
        await store.hold(connection, tenant=tenant_id)
        [queued] = await store.queue_unsettled(connection, tenant=tenant_id)
        await audit(connection, caller, tenant_id, "database.restored", backup_taken_at=taken_at)
        await audit(connection, caller, tenant_id, "intents.paused", store.HOLD_REASON, kind=None, account=None)
    return queued.count


async def _queue_payments(context: Context, tenant_id: str, account_id: str, changed_since: datetime) -> None:
    after: str | None = ""
    while after is not None:
        [step] = await context.database.run(
            known.queue_known,
            tenant=tenant_id,
            account=account_id,
            after=after,
            limit=_CHUNK,
            changed_since=changed_since,
        )
        after = step.last


async def resume(context: Context, caller: Caller, *, force: bool = False) -> Resumed:
    """Lifts the restore's pause from each tenant that has caught up. Operators' own pauses stay."""
    caller.require("owner", None)
    result: Resumed = {"resumed": [], "waiting": []}
    for tenant in await context.database.run(store.held_tenants):
        [left] = await context.database.run(store.unfinished, tenant=tenant.id)
        behind = bool(left.resyncs or left.reads)
        if behind and not force:
            result["waiting"].append({"tenant": tenant.id, "resyncs": left.resyncs, "reads": left.reads})
        else:
            await _release(context, caller, tenant.id, "Forced before catching up." if behind else "Caught up.")
            result["resumed"].append(tenant.id)
    return result


async def _release(context: Context, caller: Caller, tenant_id: str, how: str) -> None:
    async with context.journal.locked(tenant_id) as connection:
        if not await store.release(connection, tenant=tenant_id):
            return
        woken = await listings.requeue(connection, tenant=tenant_id, kind=None, account=None)
        reason = f"{store.HOLD_REASON} {how}"
        await audit(connection, caller, tenant_id, "intents.resumed", reason, kind=None, account=None)
    context.journal.wake((tenant_id, row.account_id) for row in woken)
