"""What spans all tenants: platform keys, and the orders that a person must see."""

import asyncio
import secrets
from datetime import UTC, datetime

from ledger.errors import NotFound
from operations import paging
from operations.context import Context
from operations.inputs import NewKey
from operations.paging import Page
from operations.tenancy import KeyView
from operations.views import OrderView, order_view
from store import changes, platform_keys
from tenants import access
from tenants.access import Caller


class PlatformKeyView(KeyView):
    created_by: str


class NewPlatformKeyView(PlatformKeyView):
    key: str


class FlaggedView(OrderView):
    tenant: str


def _key_view(row: platform_keys.PlatformKeyRow) -> PlatformKeyView:
    return {
        "id": row.id,
        "name": row.name,
        "role": row.role,
        "created_at": row.created_at,
        "created_by": row.created_by,
    }


async def create_key(context: Context, caller: Caller, new: NewKey) -> NewPlatformKeyView:
    caller.require("owner", None)
    key = access.new_platform_key()
    [row] = await context.database.run(
        platform_keys.add,
        id=secrets.token_hex(6),
        name=new.name,
        role=new.role,
        digest=access.digest(key),
        actor=caller.actor,
    )
    return {**_key_view(row), "key": key}


async def key_page(
    context: Context, caller: Caller, limit: int = paging.LIMIT_DEFAULT, cursor: str | None = None
) -> Page[PlatformKeyView]:
    caller.require("owner", None)
    rows = await context.database.run(platform_keys.active, after=paging.place_of(cursor, str, ""), limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.id)
    return {"items": [_key_view(row) for row in shown], "next_cursor": next_cursor}


async def revoke_key(context: Context, caller: Caller, key_id: str) -> None:
    caller.require("owner", None)
    if not await context.database.run(platform_keys.revoke, id=key_id, actor=caller.actor):
        raise NotFound("key_not_found", "There is no such platform key.")
    context.directory.distrust()


async def attention_page(
    context: Context, caller: Caller, limit: int = paging.LIMIT_DEFAULT, cursor: str | None = None
) -> Page[FlaggedView]:
    """Tenant by tenant, oldest first."""
    caller.require("read", None)
    tenant_id, at, order_id = paging.place_of(cursor, tuple[str, datetime, str], ("", datetime.now(UTC), ""))
    rows = await context.database.run(changes.flagged, tenant=tenant_id, at=at, id=order_id, limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: (row.tenant_id, row.created_at, row.id))
    loaded = await asyncio.gather(*(context.viewer.books(row.tenant_id, [row.id]) for row in shown))
    items: list[FlaggedView] = [
        {"tenant": row.tenant_id, **order_view(books, row.id)} for row, books in zip(shown, loaded, strict=True)
    ]
    return {"items": items, "next_cursor": next_cursor}
