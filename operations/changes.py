"""The feeds of changes: one tenant's, and all tenants'."""

from datetime import UTC, datetime, timedelta
from typing import Any, cast

from typing_extensions import TypedDict

from ledger.abilities import Kind
from ledger.errors import Refusal
from ledger.intents import State
from ledger.orders import Status
from operations import paging
from operations.context import Context
from operations.watching import watcher_of
from store import changes as store
from tenants.access import Caller

NOW = "now"  # As a cursor: start after everything that has happened.
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)


class Gone(Refusal):
    status = 410


class ChangedIntent(TypedDict):
    key: str
    kind: Kind | None
    state: State | None
    amount: int | None
    code: str | None
    needs_review: bool | None


class ChangeView(TypedDict):
    id: str
    epoch: str
    tenant: str
    order: str
    version: int
    action: str
    at: datetime
    intent: ChangedIntent | None
    status: Status
    amount: int
    currency: str
    authorized: int
    captured: int
    refunded: int
    refund_pending: int
    disputed: int
    charged_back: int
    attention: list[str]


class Feed(TypedDict):
    items: list[ChangeView]
    next_cursor: str


def change_view(row: store.ChangeRow, epoch: str) -> ChangeView:
    intent: dict[str, Any] | None = None
    if row.intent_key is not None:
        intent = {name: row.detail.get(name) for name in ChangedIntent.__annotations__} | {"key": row.intent_key}
    head = {"id": change_id(row), "epoch": epoch, "tenant": row.tenant_id, "order": row.order_id}
    what = {"version": row.version, "action": row.action, "at": row.at, "intent": intent}
    return cast(ChangeView, head | what | row.state)


def change_id(row: store.ChangeRow) -> str:
    """A restored database draws the same numbers again, so the time is part of the id."""
    return f"chg_{row.seq}_{_stamp(row.at):x}"


async def tenant_feed(
    context: Context,
    caller: Caller,
    tenant_id: str,
    *,
    cursor: str | None = None,
    limit: int = paging.LIMIT_DEFAULT,
    wait: float = 0,
) -> Feed:
    await context.admit(caller, "read", tenant_id)
    run = context.database.run
    epoch, seq, stamp = paging.place_of(None if cursor == NOW else cursor, tuple[str, int, int], ("", 0, 0))
    [mark] = await run(store.tenant_mark, tenant=tenant_id, seq=seq)
    _check_place(mark, epoch, stamp)
    if cursor == NOW and (rows := await run(store.last_of_tenant, tenant=tenant_id)):
        seq, stamp = rows[0].seq, _stamp(rows[0].at)
    if wait:
        await watcher_of(context.database, context.viewer).until_tenant_passes(tenant_id, seq, wait)
    if rows := await run(store.of_tenant, tenant=tenant_id, seq=seq, limit=limit):
        seq, stamp = rows[-1].seq, _stamp(rows[-1].at)
    items = [change_view(row, mark.epoch) for row in rows]
    return {"items": items, "next_cursor": paging.cursor_of((mark.epoch, seq, stamp))}


async def platform_feed(
    context: Context, caller: Caller, *, cursor: str | None = None, limit: int = paging.LIMIT_DEFAULT, wait: float = 0
) -> Feed:
    caller.require("read", None)
    run, watcher = context.database.run, watcher_of(context.database, context.viewer)
    place = paging.place_of(None if cursor == NOW else cursor, tuple[str, int, int, int], ("", 0, 0, 0))
    epoch, position, seq, stamp = place
    [mark] = await run(store.platform_mark, position=position)
    _check_place(mark, epoch, stamp)
    if (span := await watcher.last_span()) and cursor == NOW:
        position, seq, stamp = span.position, span.last_seq, _stamp(span.listed_at)
    if wait and (span is None or (span.position, span.last_seq) == (position, seq)):
        await watcher.until_platform_passes(position, wait)
    if rows := await run(store.of_platform, position=position, seq=seq, limit=limit):
        position, seq, stamp = rows[-1].position, rows[-1].seq, _stamp(rows[-1].listed_at)
    items = [change_view(row, mark.epoch) for row in rows]
    return {"items": items, "next_cursor": paging.cursor_of((mark.epoch, position, seq, stamp))}


async def start_new_epoch(context: Context, caller: Caller) -> str:
    """For a restored database: every cursor given out so far is refused from now on."""
    caller.require("owner", None)
    [mark] = await context.database.run(store.new_epoch)
    return mark.epoch


def _check_place(mark: store.Mark, epoch: str, stamp: int) -> None:
    """The stamp catches a database that was set back with no new epoch, where the cursor would skip new changes."""
    if epoch not in ("", mark.epoch) or stamp != (_stamp(mark.at) if mark.at else 0):
        raise Gone(
            "cursor_expired",
            "The cursor is from before the database was restored, or from another feed. "
            "Read the feed again from its start, or take cursor=now and then read the orders afresh.",
        )


def _stamp(at: datetime) -> int:
    return (at - _UNIX_EPOCH) // timedelta(microseconds=1)
