"""Finishes the closing of tenants."""

import contextlib

from ledger.errors import Unavailable
from operations import closing
from operations.context import Context
from store import closing as store


async def run(context: Context) -> None:
    for tenant in await context.database.run(store.leaving):
        with contextlib.suppress(Unavailable):  # One busy tenant does not hold up the next.
            await closing.advance(context, tenant)
