"""Whose money is stuck and why, in one tenant or across all."""

import asyncio

from typing_extensions import TypedDict

from operations import accounts
from operations.accounts import AccountView
from operations.context import Context
from operations.search import admit_to
from store import overview as store
from store.overview import Backlog, Stuck, Trouble
from store.search import among
from tenants.access import Caller

COUNT_MAX = store.COUNT_MAX
_STUCK_MAX, _TENANTS_MAX, _ACCOUNTS_MAX = 8, 20, 10


class Overview(TypedDict):
    review: int
    retrying: int
    flagged: int
    tenants: list[Trouble]  # The worst.
    tenant_count: int
    stuck: list[Stuck]


class Failing(TypedDict):
    accounts: list[tuple[str, AccountView]]
    count: int


async def get(context: Context, caller: Caller, tenant_id: str | None) -> Overview:
    await admit_to(context, caller, tenant_id)
    troubled = await context.database.run(store.trouble, **among(tenant_id))
    worst = troubled[:_TENANTS_MAX]
    return {
        "review": sum(each.review for each in troubled),
        "retrying": sum(each.retrying for each in troubled),
        "flagged": sum(each.flagged for each in troubled),
        "tenants": worst,
        "tenant_count": len(troubled),
        "stuck": await context.database.run(store.stuck, tenants=[each.tenant for each in worst], limit=_STUCK_MAX),
    }


async def backlog(context: Context, caller: Caller, tenant_id: str) -> Backlog:
    await context.admit(caller, "read", tenant_id)
    [row] = await context.database.run(store.backlog, tenant=tenant_id)
    return row


async def failing_accounts(context: Context, caller: Caller) -> Failing:
    """Across all tenants: the first few, each with its tenant, and how many there are."""
    caller.require("read", None)
    suspects = await context.database.run(store.suspect_accounts)
    first = suspects[:_ACCOUNTS_MAX]
    views = await asyncio.gather(*(accounts.get(context, caller, each.tenant_id, each.account_id) for each in first))
    failing = [
        (each.tenant_id, view) for each, view in zip(first, views, strict=True) if view["health"]["status"] == "failing"
    ]
    return {"accounts": failing, "count": len(suspects) - len(first) + len(failing)}
