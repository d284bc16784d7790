"""Tenants and their API keys."""

import secrets
from datetime import datetime

from typing_extensions import TypedDict

from ledger.errors import Conflict, NotFound
from operations import paging
from operations.context import Context
from operations.inputs import NewKey, NewTenant
from operations.journal import audit
from operations.paging import Page
from store import directory as store
from store.database import Connection
from tenants import access
from tenants.access import Caller


class TenantView(TypedDict):
    id: str
    name: str
    state: store.Standing
    created_at: datetime


class KeyView(TypedDict):
    id: str
    name: str
    role: store.KeyRole
    created_at: datetime


class NewKeyView(KeyView):
    key: str


def _tenant_view(row: store.TenantRow) -> TenantView:
    return {"id": row.id, "name": row.name, "state": row.state, "created_at": row.created_at}


def _key_view(row: store.KeyRow) -> KeyView:
    return {"id": row.id, "name": row.name, "role": row.role, "created_at": row.created_at}


def tenant_closed() -> Conflict:
    return Conflict("tenant_closed", "The tenant is closed. Its records can be read, but nothing can be added.")


async def refuse_if_closed(connection: Connection, tenant_id: str) -> None:
    """The connection comes from `Journal.locked`, so the tenant cannot close before it commits."""
    [row] = await store.tenant(connection, tenant=tenant_id)
    if row.state == "closed":
        raise tenant_closed()


async def create_tenant(context: Context, caller: Caller, new: NewTenant) -> TenantView:
    caller.require("owner", None)
    async with context.journal.locked(new.id) as connection:
        rows = await store.add_tenant(connection, id=new.id, name=new.name or new.id)
        if not rows:
            raise Conflict("tenant_exists", f"There is already a tenant {new.id}.")
        await audit(connection, caller, new.id, "tenant.created", name=rows[0].name)
    return _tenant_view(rows[0])


async def get_tenant(context: Context, caller: Caller, tenant_id: str) -> TenantView:
    await context.admit(caller, "read", tenant_id)
    [row] = await context.database.run(store.tenant, tenant=tenant_id)
    return _tenant_view(row)


async def tenant_page(
    context: Context, caller: Caller, limit: int = paging.LIMIT_DEFAULT, cursor: str | None = None
) -> Page[TenantView]:
    caller.require("read", None)
    rows = await context.database.run(store.tenants, after=paging.place_of(cursor, str, ""), limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.id)
    return {"items": [_tenant_view(row) for row in shown], "next_cursor": next_cursor}


async def create_key(context: Context, caller: Caller, tenant_id: str, new: NewKey) -> NewKeyView:
    await context.admit(caller, "admin", tenant_id)
    key = access.new_key(tenant_id)
    async with context.journal.locked(tenant_id) as connection:
        [row] = await store.add_key(
            connection,
            tenant=tenant_id,
            id=secrets.token_hex(6),
            name=new.name,
            role=new.role,
            digest=access.digest(key),
        )
        await audit(connection, caller, tenant_id, "key.created", key=row.id, name=row.name, role=row.role)
    return {**_key_view(row), "key": key}


async def key_page(
    context: Context, caller: Caller, tenant_id: str, limit: int = paging.LIMIT_DEFAULT, cursor: str | None = None
) -> Page[KeyView]:
    await context.admit(caller, "admin", tenant_id)
    after = paging.place_of(cursor, str, "")
    rows = await context.database.run(store.keys, tenant=tenant_id, after=after, limit=limit + 1)
    shown, next_cursor = paging.cut(rows, limit, lambda row: row.id)
    return {"items": [_key_view(row) for row in shown], "next_cursor": next_cursor}


async def revoke_key(context: Context, caller: Caller, tenant_id: str, key_id: str) -> None:
    await context.admit(caller, "admin", tenant_id)
    async with context.journal.locked(tenant_id) as connection:
        if not await store.revoke_key(connection, tenant=tenant_id, id=key_id):
            raise NotFound("key_not_found", "There is no such key.")
        await audit(connection, caller, tenant_id, "key.revoked", key=key_id)
    context.directory.distrust()
