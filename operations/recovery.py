"""Asking a gateway again: a resync of an account, and the replay of stored events."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import StringConstraints, model_validator
from typing_extensions import TypedDict

from ledger.errors import Conflict, Invalid, NotFound
from operations import history, paging
from operations.context import Context
from operations.history import EventView
from operations.inputs import MaybeExplained, Moment, Name, Slug
from operations.journal import audit
from operations.tenancy import refuse_if_closed
from store import recovery as store
from store.events import Outcome
from store.reads import BACKGROUND, PROMPT
from tenants.access import Caller
from tenants.accounts import Account


class Resync(MaybeExplained):
    since: Moment


class EventFilter(MaybeExplained):
    account: Slug | None = None
    outcome: Outcome | None = None
    type: Name | None = None
    order: Name | None = None
    since: Moment | None = None
    until: Moment | None = None
    cursor: Annotated[str, StringConstraints(max_length=200)] | None = None

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        if not (self.account or self.outcome or self.type or self.order or self.since or self.until):
            raise ValueError("give at least one of account, outcome, type, order, since and until")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("since must be before until")
        return self


class CatchUpView(TypedDict):
    state: Literal["waiting", "running", "retrying", "done"]
    since: datetime
    error: str | None
    finished_at: datetime | None


class RecoveryView(TypedDict):
    resync: CatchUpView | None
    catch_up: CatchUpView | None
    note: str | None


class Replayed(TypedDict):
    replayed: int
    next_cursor: str | None


async def resync(context: Context, caller: Caller, tenant_id: str, account_id: str, asked: Resync) -> RecoveryView:
    """Only records the request. A worker carries it out."""
    await context.admit(caller, "operator", tenant_id)
    await context.directory.account(tenant_id, account_id)
    async with context.journal.locked(tenant_id) as connection:
        if not await store.request_resync(connection, tenant=tenant_id, account=account_id, since=asked.since):
            raise Invalid("invalid_request", "since: must not be in the future")
        await audit(
            connection, caller, tenant_id, "account.resync", asked.reason, account=account_id, since=asked.since
        )
    return await progress(context, caller, tenant_id, account_id)


async def progress(context: Context, caller: Caller, tenant_id: str, account_id: str) -> RecoveryView:
    await context.admit(caller, "read", tenant_id)
    account = await context.directory.account(tenant_id, account_id)
    rows = await context.database.run(store.of_account, tenant=tenant_id, account=account_id)
    views = {row.kind: _catch_up_view(row) for row in rows}
    periodic = views.get("periodic") if account.client.lists_events else None
    return {"resync": views.get("resync"), "catch_up": periodic, "note": _limits(account)}


def _catch_up_view(row: store.CatchUp) -> CatchUpView:
    return {
        "state": "done" if not row.due_at else "running" if row.lease else "retrying" if row.failures else "waiting",
        "since": row.since,
        "error": row.error,
        "finished_at": row.finished_at,
    }


def _limits(account: Account) -> str | None:
    spec = account.client.spec
    if not spec.readable:
        return f"{spec.title} cannot be read, so a resync learns nothing new: resend the webhooks from its dashboard."
    if not account.client.lists_events:
        return f"{spec.title} lists no events for this account, so a resync reads only payments that are known already."
    return None


async def replay_event(
    context: Context, caller: Caller, tenant_id: str, account_id: str, event_id: str, reason: str | None = None
) -> Replayed:
    await context.admit(caller, "operator", tenant_id)
    found = (await history.event_page(context, caller, tenant_id, account=account_id, event_id=event_id))["items"]
    if not found:
        raise NotFound("event_not_found", "There is no such event.")
    if not await _replay(context, caller, tenant_id, found, PROMPT, reason, {"account": account_id, "event": event_id}):
        raise Conflict("event_ignored", f"The event asks for no read ({found[0]['detail']}).")
    return {"replayed": 1, "next_cursor": None}


async def replay_events(context: Context, caller: Caller, tenant_id: str, wanted: EventFilter) -> Replayed:
    """Looks at a thousand events, newest first. While there is a cursor, ask again with it."""
    await context.admit(caller, "operator", tenant_id)
    if wanted.account:
        await context.directory.account(tenant_id, wanted.account)
    page = await history.event_page(
        context,
        caller,
        tenant_id,
        outcome=wanted.outcome,
        account=wanted.account,
        order=wanted.order,
        event_type=wanted.type,
        limit=paging.LIMIT_MAX,
        cursor=wanted.cursor,
    )
    recent = [each for each in page["items"] if not wanted.since or each["received_at"] >= wanted.since]
    chosen = [each for each in recent if not wanted.until or each["received_at"] < wanted.until]
    terms = wanted.model_dump(mode="json", exclude_none=True, exclude={"reason", "cursor"})
    count = await _replay(context, caller, tenant_id, chosen, BACKGROUND, wanted.reason, terms)
    next_cursor = None if page["items"] and not recent else page["next_cursor"]
    if wanted.outcome == "set_aside" and terms.keys() <= {"outcome", "account"} and not next_cursor:
        count += await _free_other_reads(context, caller, tenant_id, wanted)
    return {"replayed": count, "next_cursor": next_cursor}


async def _replay(
    context: Context,
    caller: Caller,
    tenant_id: str,
    events: Sequence[EventView],
    priority: int,
    reason: str | None,
    terms: dict[str, str],
) -> int:
    named = [(each["account"], each["id"], each["payment"]) for each in events]
    async with context.journal.locked(tenant_id) as connection:
        await refuse_if_closed(connection, tenant_id)
        [replayed] = await store.replay(connection, tenant=tenant_id, events=named, priority=priority)
        if replayed.count:
            await audit(connection, caller, tenant_id, "events.replayed", reason, count=replayed.count, **terms)
    context.journal.wake({(tenant_id, each["account"]) for each in events})
    return replayed.count


async def _free_other_reads(context: Context, caller: Caller, tenant_id: str, wanted: EventFilter) -> int:
    async with context.journal.locked(tenant_id) as connection:
        [freed] = await store.free_set_aside(connection, tenant=tenant_id, account=wanted.account)
        if freed.count:
            await audit(connection, caller, tenant_id, "reads.freed", wanted.reason, count=freed.count)
    return freed.count
