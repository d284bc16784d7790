"""Waiting for a feed to grow. However many wait, a process asks the database once a tick."""

import asyncio
import functools
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from ledger.errors import Unavailable
from operations.viewing import WAITERS_PER_TENANT_MAX, Viewer
from runtime.batching import Batcher
from store import changes as store
from store.database import Database

_TICK_SECONDS = 0.1


class Watcher:
    def __init__(self, database: Database, viewer: Viewer) -> None:
        self._database = database
        self._viewer = viewer
        self._waiting: Counter[str | None] = Counter()
        self._heads = Batcher(self._load_heads, limit=100_000)
        self._listings = Batcher(self._list_spans, limit=100_000)

    def last_span(self) -> asyncio.Future[store.Span | None]:
        """First adds to the platform's feed whatever has been committed."""
        return self._listings.submit(None)

    async def until_tenant_passes(self, tenant_id: str, seq: int, seconds: float) -> None:
        async def passed() -> bool:
            return await self._heads.submit(tenant_id) > seq

        await self._until(tenant_id, passed, seconds)

    async def until_platform_passes(self, position: int, seconds: float) -> None:
        async def passed() -> bool:
            span = await self.last_span()
            return span is not None and span.position > position

        await self._until(None, passed, seconds)

    async def _until(self, tenant_id: str | None, done: Callable[[], Awaitable[bool]], seconds: float) -> None:
        if self._waiting[tenant_id] >= WAITERS_PER_TENANT_MAX:
            raise Unavailable("too_many_waiting", f"{WAITERS_PER_TENANT_MAX} requests are waiting on this feed.")
        deadline = time.monotonic() + seconds
        self._waiting[tenant_id] += 1
        try:
            while not await done():
                if (now := time.monotonic()) >= deadline or self._viewer.closing:
                    return
                # All waiters wake on the same tick, and so share a batch.
                await asyncio.sleep(min(_TICK_SECONDS - now % _TICK_SECONDS + 0.002, deadline - now))
        finally:
            self._waiting[tenant_id] -= 1

    async def _load_heads(self, tenant_ids: list[str]) -> list[int]:
        heads = {row.tenant_id: row.seq for row in await self._database.run(store.heads, tenants=set(tenant_ids))}
        return [heads.get(tenant_id, 0) for tenant_id in tenant_ids]

    async def _list_spans(self, waiting: list[None]) -> list[store.Span | None]:
        async with self._database.transaction() as connection:
            await store.lock_spans(connection)
            await store.add_spans(connection)
            spans = await store.last_span(connection)
        return [next(iter(spans), None)] * len(waiting)


watcher_of = functools.cache(Watcher)
