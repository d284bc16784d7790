"""Renewing a read's lease between its requests. One that needs longer than a lease would else start over for ever."""

import asyncio
from collections.abc import Awaitable, Callable

from operations.context import Context
from operations.journal import LeaseLost
from store import reads
from store.reads import Leased

READING_SHARE = 0.8  # Of a lease. The rest is for writing what was read.
_RENEW_AFTER_SHARE = 0.125
_LEASES_MAX = 10


class Renewals:
    def __init__(self, context: Context) -> None:
        self.stopped = False
        self._database = context.database
        self._length = context.timing.lease
        self._seconds = self._length.total_seconds()

    def of(self, leased: Leased, limit: asyncio.Timeout) -> Callable[[], Awaitable[None]]:
        """What to await before each further request. It moves the read's time limit along with its lease."""
        loop, reader = asyncio.get_running_loop(), asyncio.current_task()
        began = renewed = loop.time()

        async def renew() -> None:
            nonlocal renewed
            now = loop.time()
            is_due = renewed + self._seconds * _RENEW_AFTER_SHARE < now < began + self._seconds * (_LEASES_MAX - 1)
            # A token is fetched by a task of its own, for every read that waits for it.
            if is_due and not self.stopped and asyncio.current_task() is reader:
                await self._extend(leased)
                renewed = now
                limit.reschedule(now + self._seconds * READING_SHARE)

        return renew

    async def _extend(self, leased: Leased) -> None:
        held = {"tenant": leased.tenant_id, "account": leased.account_id, "subject": leased.subject}
        if not await self._database.run(reads.renew, **held, lease=leased.lease, length=self._length):
            raise LeaseLost
