"""What operators do to intents, one at a time or across a tenant."""

import contextlib
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from typing_extensions import TypedDict

from ledger import steering
from ledger.abilities import Kind
from ledger.errors import Conflict, Invalid
from ledger.intents import Intent, is_paused
from ledger.steering import Action
from operations import intents, matching
from operations.books import Books
from operations.context import Context
from operations.inputs import Resolution, Selection
from operations.journal import Change, audit
from operations.views import IntentView, intent_view
from store import listings
from store.reads import URGENT
from tenants.access import Caller

_CHUNK = 500
_DONE = {"pause": "paused", "resume": "resumed", "force": "forced", "cancel": "cancel_requested"}


class HoldView(TypedDict):
    kind: str | None
    account: str | None
    reason: str
    since: datetime


class Steered(TypedDict):
    count: int
    pauses: list[HoldView]


async def steer(
    context: Context, caller: Caller, tenant_id: str, order_id: str, key: str, action: Action, reason: str
) -> IntentView:
    def decide(books: Books, intent: Intent) -> Intent:
        steered = steering.steer(intent, action, books.now)
        if action == "resume" and steered == intent and is_paused(intent, books.tenant.holds):
            raise Conflict("tenant_paused", "A tenant-wide pause holds it. Resume the tenant, or force this intent.")
        return steered

    return await _change_one(context, caller, tenant_id, order_id, key, decide, _DONE[action], reason)


async def resolve(
    context: Context, caller: Caller, tenant_id: str, order_id: str, key: str, resolution: Resolution
) -> IntentView:
    await context.admit(caller, "operator", tenant_id)
    named = resolution.gateway_id
    account_id = intents.intent_in(await context.viewer.books(tenant_id, [order_id]), order_id, key).account_id

    def decide(books: Books, intent: Intent) -> Intent:
        resolved = steering.resolve(intent, books.dossier(order_id), resolution.outcome, named, books.now)
        if named and intent.payment_id is None and resolved.payment_id == named:
            matching.check_free(books, (account_id, named), order_id)
            matching.attach(books, order_id, (account_id, named), intent.amount, URGENT)
        return resolved

    payments = [(account_id, named)] if named else []
    return await _change_one(context, caller, tenant_id, order_id, key, decide, "resolved", resolution.reason, payments)


async def _change_one(
    context: Context,
    caller: Caller,
    tenant_id: str,
    order_id: str,
    key: str,
    decide: Callable[[Books, Intent], Intent],
    done: str,
    reason: str,
    payments: Sequence[tuple[str, str]] = (),
) -> IntentView:
    await context.admit(caller, "operator", tenant_id)

    def apply(books: Books) -> IntentView:
        before = intents.intent_in(books, order_id, key)
        _put(books, before, decide(books, before), done)
        books.post(caller.actor, reason)
        return intent_view(books, intents.intent_in(books, order_id, key))

    return await context.journal.submit(Change(tenant_id=tenant_id, apply=apply, orders=[order_id], payments=payments))


def _put(books: Books, before: Intent, intent: Intent, done: str) -> bool:
    if intent == before:
        return False
    books.put_intent(intent, f"intent.{done}" if intent.state != "canceled" else "intent.canceled")
    # The read also lets go whatever was waiting its turn behind this intent.
    if not intent.paused or intent.cancel_requested:
        books.owe(intent.account_id, intent.subject, URGENT)
    return True


async def count_unsettled(
    context: Context, caller: Caller, tenant_id: str, kind: Kind | None = None, account: str | None = None
) -> int:
    """How many intents a tenant-wide action would reach."""
    await context.admit(caller, "read", tenant_id)
    [row] = await context.database.run(listings.count_unsettled, tenant=tenant_id, kind=kind, account=account)
    return row.count


async def pauses(context: Context, caller: Caller, tenant_id: str) -> list[HoldView]:
    await context.admit(caller, "read", tenant_id)
    return [
        {"kind": row.kind or None, "account": row.account_id or None, "reason": row.reason, "since": row.created_at}
        for row in await context.database.run(listings.holds, tenant=tenant_id)
    ]


async def steer_tenant(
    context: Context, caller: Caller, tenant_id: str, action: Action, selection: Selection
) -> Steered:
    await context.admit(caller, "operator", tenant_id)
    if action == "cancel" and selection.kind is None:
        raise Invalid("invalid_request", "kind: required, so that one slip cannot cancel refunds along with captures")
    if selection.account:
        await context.directory.account(tenant_id, selection.account)
    if action in ("pause", "resume"):
        await _hold_or_release(context, caller, tenant_id, action, selection)
        count = await count_unsettled(context, caller, tenant_id, selection.kind, selection.account)
    else:
        count = await _steer_each(context, caller, tenant_id, action, selection)
    return {"count": count, "pauses": await pauses(context, caller, tenant_id)}


async def _hold_or_release(
    context: Context, caller: Caller, tenant_id: str, action: Action, selection: Selection
) -> None:
    scope = {"kind": selection.kind, "account": selection.account}
    woken = []
    async with context.journal.locked(tenant_id) as connection:
        if action == "pause":
            await listings.add_hold(connection, tenant=tenant_id, reason=selection.reason, **scope)
        elif await listings.drop_holds(connection, tenant=tenant_id, **scope):
            woken = await listings.requeue(connection, tenant=tenant_id, **scope)
        elif any(_covers(hold, selection) for hold in await listings.holds(connection, tenant=tenant_id)):
            raise Conflict("tenant_paused", "A wider pause is in force. Resume that one, then pause what should stay.")
        else:
            return
        await audit(connection, caller, tenant_id, f"intents.{_DONE[action]}", selection.reason, **scope)
    context.journal.wake((tenant_id, row.account_id) for row in woken)


def _covers(hold: listings.HoldRow, selection: Selection) -> bool:
    return hold.kind in ("", selection.kind) and hold.account_id in ("", selection.account)


async def _steer_each(context: Context, caller: Caller, tenant_id: str, action: Action, selection: Selection) -> int:
    def apply(rows: Sequence[listings.IntentPlace], books: Books) -> int:
        changed = 0
        for row in rows:
            intent = intents.intent_in(books, row.order_id, row.key)
            if action == "force" and steering.is_set_apart(intent, books.now):
                continue
            with contextlib.suppress(Conflict):
                changed += _put(books, intent, steering.steer(intent, action, books.now), _DONE[action])
        books.post(caller.actor, selection.reason)
        return changed

    count, cursor = 0, None
    while True:
        rows, cursor = await intents.places(
            context,
            tenant_id,
            ("scheduled", "sending", "pending"),
            kind=selection.kind,
            account=selection.account,
            limit=_CHUNK,
            cursor=cursor,
        )
        orders = [row.order_id for row in rows]
        count += await context.journal.submit(Change(tenant_id=tenant_id, apply=partial(apply, rows), orders=orders))
        if cursor is None:
            return count
