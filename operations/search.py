"""Finding an order, reference, payment or event by its id."""

import unicodedata

from operations.context import Context
from store import search as store
from store.search import Hit
from tenants.access import Caller

HITS_MAX = 50


async def admit_to(context: Context, caller: Caller, tenant_id: str | None) -> None:
    """For reading one tenant or, with None, all of them."""
    if tenant_id is None:
        caller.require("read", None)
    else:
        await context.admit(caller, "read", tenant_id)


def tidy(text: str) -> str:
    """As ids are stored."""
    return unicodedata.normalize("NFC", text.strip())


async def find(context: Context, caller: Caller, tenant_id: str | None, text: str) -> list[Hit]:
    """Whole ids first. Then, in one tenant, the orders whose id begins so; in all, the tenants named so."""
    await admit_to(context, caller, tenant_id)
    text = tidy(text)
    if not text:
        return []
    hits = await context.database.run(store.exact, text=text, limit=HITS_MAX, **store.among(tenant_id))
    near = store.orders_beginning if tenant_id else store.tenants_named
    return hits + await context.database.run(near, tenant=tenant_id, text=text, limit=HITS_MAX - len(hits))
