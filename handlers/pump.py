"""Claims due reads in batches and keeps them flowing. Each is written as it ends, so a slow one holds up no other."""

import asyncio
import contextlib
import secrets
import time
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta

import structlog

from handlers import syncing
from handlers.budget import Budgets
from ledger.errors import Unavailable
from operations.context import Context
from runtime.wakeups import AccountKey
from store import reads

SWEEP_SECONDS = 1.0

_CLAIM_MAX = 400
_IN_FLIGHT_MAX = 4000
_IN_FLIGHT_PER_TENANT = 800
# The pause after a claim lets the next one gather a batch. It grows with the load, so an idle worker answers at once.
_GAP_SECONDS_MIN, _GAP_SECONDS_PER_READ, _GAP_SECONDS_MAX = 0.005, 0.0005, 0.04
_GAP_SECONDS_BLOCKED = 0.05
_HORIZON = timedelta(seconds=SWEEP_SECONDS * 2)

log = structlog.get_logger()


class Pump:
    def __init__(self, context: Context) -> None:
        self.budgets = Budgets(context)
        self.stopping = False
        self._context = context
        self._due: dict[AccountKey, float] = {}  # When to claim for each account next.
        self._per_tenant: Counter[str] = Counter()
        self._per_account: Counter[AccountKey] = Counter()
        self._in_flight: set[asyncio.Task[None]] = set()
        self._stirred = asyncio.Event()
        self._draining: asyncio.Task[None] | None = None

    def wake(self, accounts: Iterable[AccountKey], seconds: float = 0) -> asyncio.Task[None] | None:
        """Returns the task that works until nothing is due, if this call started it."""
        at = time.monotonic() + seconds
        for account in accounts:
            self._due[account] = min(at, self._due.get(account, at))
        self._stirred.set()
        if self._due and not self.stopping and (self._draining is None or self._draining.done()):
            self._draining = asyncio.create_task(self._drain())
            return self._draining
        return None

    async def sweep(self) -> None:
        for due in await self._context.database.run(reads.sweep, horizon=_HORIZON):
            self.wake([(due.tenant_id, due.account_id)], due.seconds)

    async def stop(self) -> None:
        """Claims no more, and lets every read and call that is under way finish."""
        self.stopping = True
        self._stirred.set()
        if self._draining:
            await self._draining

    async def _drain(self) -> None:
        while self._in_flight or (self._due and not self.stopping):
            self._stirred.clear()
            if not self.stopping and (wanted := self._share_out()):
                claimed = await self._claim(wanted)
                await asyncio.sleep(min(_GAP_SECONDS_MIN + claimed * _GAP_SECONDS_PER_READ, _GAP_SECONDS_MAX))
                continue
            now = time.monotonic()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min((at - now for at in self._due.values() if at > now), default=0.1)):
                    await self._stirred.wait()

    def _share_out(self) -> dict[AccountKey, int]:
        """The longest-waiting accounts go first, with equal shares, and no tenant past its cap."""
        now = time.monotonic()
        ready = sorted((key for key, at in self._due.items() if at <= now), key=self._due.__getitem__)
        ready = [key for key in ready if self._per_tenant[key[0]] < _IN_FLIGHT_PER_TENANT]
        left = min(_CLAIM_MAX, _IN_FLIGHT_MAX - len(self._in_flight))
        ready = ready[: max(left, 0)]
        taken: Counter[str] = Counter()
        wanted = {}
        for key in ready:
            room = min(left // len(ready), _IN_FLIGHT_PER_TENANT - self._per_tenant[key[0]] - taken[key[0]])
            if room > 0:
                wanted[key] = room
                taken[key[0]] += room
                del self._due[key]
        return wanted

    async def _claim(self, wanted: dict[AccountKey, int]) -> int:
        accounts = [{"tenant_id": key[0], "account_id": key[1], "room": room} for key, room in wanted.items()]
        try:
            async with self._context.database.transaction() as connection:
                allowed = await reads.lock_budgets(connection, accounts=accounts)
                for allowance in allowed:
                    key = (allowance.tenant_id, allowance.account_id)
                    # A gateway that hangs must not soak up the whole worker, a few seconds' budget at a time.
                    allowance.room = max(0, min(allowance.room, allowance.concurrency - self._per_account[key]))
                    if allowance.failures:
                        self.budgets.failing.add(key)
                batch = await reads.lease(
                    connection,
                    accounts=allowed,
                    lease=secrets.randbits(52) | 1 << 52,
                    length=self._context.timing.lease,
                )
                later = await reads.next_due(connection, accounts=accounts, horizon=_HORIZON)
        except Unavailable:
            return 0
        except Exception:
            log.exception("claim failed")
            return 0
        for leased in batch:
            self._start(leased)
        served = {(leased.tenant_id, leased.account_id) for leased in batch}
        for due in later:
            key = (due.tenant_id, due.account_id)
            self.wake([key], due.seconds if key in served else max(due.seconds, _GAP_SECONDS_BLOCKED))
        return len(batch)

    def _start(self, leased: reads.Leased) -> None:
        key = (leased.tenant_id, leased.account_id)
        task = asyncio.create_task(syncing.sync(self._context, self.budgets, leased))
        self._in_flight.add(task)
        self._per_tenant[key[0]] += 1
        self._per_account[key] += 1

        def finished(_: asyncio.Task[None]) -> None:
            self._in_flight.discard(task)
            self._per_tenant[key[0]] -= 1
            self._per_account[key] -= 1
            self._stirred.set()

        task.add_done_callback(finished)
