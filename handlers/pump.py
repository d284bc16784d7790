"""Claims due reads in batches and keeps them flowing. Each is written as it ends, so a slow one holds up no other."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterable

import structlog

from handlers.budget import Budgets
from handlers.claiming import HORIZON, Claimer, Errand
from handlers.syncing import Syncer
from ledger.errors import Unavailable
from operations.context import Context
from runtime.wakeups import AccountKey
from store import reads

SWEEP_SECONDS = 1.0

_CLAIM_MAX = 1000
_SHARE_MIN = 8  # Each account in a claim has a cost of its own.
_ROOM_PER_ACCOUNT_MIN, _ROOM_PER_ACCOUNT_MAX = 3, 32
_IN_FLIGHT_MAX = 5000
_IN_FLIGHT_PER_TENANT = 2000
# The pause after a claim lets the next one gather a batch. It grows with the load, so an idle worker answers at once.
_GAP_SECONDS_MIN, _GAP_SECONDS_PER_READ, _GAP_SECONDS_MAX = 0.005, 0.0005, 0.04
# Reads by list cost so little that the claims themselves count, so those gather for longer.
_GAP_SECONDS_PER_LIST, _GAP_SECONDS_FOR_LISTS_MAX = 0.01, 0.04
_GAP_SECONDS_BLOCKED = 0.05

log = structlog.get_logger()


def _gap_after(errands: list[Errand]) -> float:
    subjects, lists = sum(len(each.batch) for each in errands), sum(each.by_list for each in errands)
    gap = min(_GAP_SECONDS_MIN + subjects * _GAP_SECONDS_PER_READ, _GAP_SECONDS_MAX)
    return gap + min(lists * _GAP_SECONDS_PER_LIST, _GAP_SECONDS_FOR_LISTS_MAX)


def _room_per_account(errands: list[Errand], accounts: int) -> int:
    """Twice what each has just filled. A claim far over its size would open thousands of connections at once."""
    filled = sum(len(each.batch) for each in errands) // accounts
    return min(max(2 * filled, _ROOM_PER_ACCOUNT_MIN), _ROOM_PER_ACCOUNT_MAX)


class Pump:
    def __init__(self, context: Context) -> None:
        budgets = Budgets(context)
        self._claimer = Claimer(context, budgets)
        self._syncer = Syncer(context, budgets, self._claimer.stop_listing)
        self._leased = 0
        self._room_per_account = _ROOM_PER_ACCOUNT_MAX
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
        for due in await self._context.database.run(reads.sweep, horizon=HORIZON):
            self.wake([(due.tenant_id, due.account_id)], due.seconds)

    async def stop(self) -> None:
        """Claims no more, and lets every read and call that is under way finish."""
        self.stopping = self._syncer.renewals.stopped = True
        self._stirred.set()
        if self._draining:
            await self._draining

    async def _drain(self) -> None:
        while self._in_flight or (self._due and not self.stopping):
            self._stirred.clear()
            if not self.stopping and (wanted := self._share_out()):
                errands = await self._claim(wanted)
                self._room_per_account = _room_per_account(errands, len(wanted))
                await asyncio.sleep(_gap_after(errands))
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
        left = min(_CLAIM_MAX, _IN_FLIGHT_MAX - self._leased)
        ready = ready[: max(math.ceil(left / self._room_per_account), 0)]
        taken: Counter[str] = Counter()
        wanted = {}
        for key in ready:
            room = min(
                max(left // len(ready), _SHARE_MIN), _IN_FLIGHT_PER_TENANT - self._per_tenant[key[0]] - taken[key[0]]
            )
            if room > 0:
                wanted[key] = room
                taken[key[0]] += room
                del self._due[key]
        return wanted

    async def _claim(self, wanted: dict[AccountKey, int]) -> list[Errand]:
        try:
            errands, later = await self._claimer.claim(wanted, self._per_account)
        except Unavailable:
            return []
        except Exception:
            log.exception("claim failed")
            return []
        for errand in errands:
            self._start(errand)
        served = {errand.account for errand in errands}
        for due in later:
            key = (due.tenant_id, due.account_id)
            self.wake([key], due.seconds if due.seconds or key in served else _GAP_SECONDS_BLOCKED)
        return errands

    def _start(self, errand: Errand) -> None:
        key, size = errand.account, len(errand.batch)
        task = asyncio.create_task(self._syncer.run(errand))
        self._in_flight.add(task)
        self._leased += size
        self._per_tenant[key[0]] += size
        self._per_account[key] += 1

        def finished(_: asyncio.Task[None]) -> None:
            self._in_flight.discard(task)
            self._leased -= size
            self._per_tenant[key[0]] -= size
            self._per_account[key] -= 1
            self._stirred.set()

        task.add_done_callback(finished)
