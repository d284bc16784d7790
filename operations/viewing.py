"""Reading orders without a lock, and waiting for them to change. Concurrent readers share one statement."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence

from ledger.errors import Unavailable
from ledger.timing import Timing
from operations.books import Books, Writes, open_books
from runtime.batching import Batcher
from store import books as store
from store.database import Database
from tenants.access import no_such_tenant

WAIT_SECONDS_MAX = 60
WAITERS_PER_TENANT_MAX = 2000
_POLL_SECONDS = 0.01

OrderKey = tuple[str, str]


class Viewer:
    def __init__(self, database: Database, timing: Timing) -> None:
        self._database = database
        self._timing = timing
        self._loads: Batcher[tuple[str, Sequence[str]], Books] = Batcher(
            self._load, limit=1000, weigh=lambda wanted: len(wanted[1]) or 1
        )
        self._waiters: dict[OrderKey, set[asyncio.Event]] = {}
        self._waiting: Counter[str] = Counter()
        self._watching: asyncio.Task[None] | None = None
        self._closing = False

    @property
    def closing(self) -> bool:
        return self._closing

    def books(self, tenant_id: str, order_ids: Sequence[str]) -> asyncio.Future[Books]:
        """Shared with other readers, so not to be changed."""
        return self._loads.submit((tenant_id, order_ids))

    async def until(self, tenant_id: str, order_id: str, done: Callable[[Books], bool], seconds: float) -> Books:
        """The books once `done` holds or, failing that, as they are when the time is up."""
        books = await self.books(tenant_id, [order_id])
        if done(books) or seconds <= 0:
            return books
        if self._waiting[tenant_id] >= WAITERS_PER_TENANT_MAX:
            raise Unavailable("too_many_waiting", f"{WAITERS_PER_TENANT_MAX} requests of this tenant are waiting.")
        key, moved = (tenant_id, order_id), asyncio.Event()
        self._waiters.setdefault(key, set()).add(moved)
        self._waiting[tenant_id] += 1
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    # The order may have moved between the first look and joining the waiters.
                    while not done(books := await self.books(tenant_id, [order_id])) and not self._closing:
                        await moved.wait()
                        moved.clear()
            return books
        finally:
            self._waiting[tenant_id] -= 1
            self._waiters[key].discard(moved)
            if not self._waiters[key]:
                del self._waiters[key]

    def release_waiters(self) -> None:
        """Answers them with what there is, so that a shutdown need not wait."""
        self._closing = True
        for key in self._waiters:
            self._stir(key)

    def _stir(self, key: OrderKey) -> None:
        for moved in self._waiters.get(key, ()):
            moved.set()

    async def _watch(self) -> None:
        """Polls PostgreSQL, which works through any pooler and with Redis gone. It rests between polls."""
        seen: dict[OrderKey, store.Progress] = {}
        while self._waiters:
            began = time.monotonic()
            try:
                rows = await self._database.run(store.progress, orders=list(self._waiters))
            except Unavailable:
                await asyncio.sleep(1)
                continue
            before, seen = seen, {(row.tenant_id, row.id): row for row in rows}
            for key, row in seen.items():
                if before.get(key) != row:
                    self._stir(key)
            await asyncio.sleep(min(max(_POLL_SECONDS, (time.monotonic() - began) * 4), 0.25))

    async def _load(self, wanted: list[tuple[str, Sequence[str]]]) -> list[Books | Exception]:
        [loaded] = await self._database.run(
            store.view,
            tenants={tenant_id for tenant_id, _ in wanted},
            orders={(tenant_id, order_id) for tenant_id, order_ids in wanted for order_id in order_ids},
        )
        books = open_books(loaded, self._timing, Writes())
        return [books.get(tenant_id) or no_such_tenant() for tenant_id, _ in wanted]
