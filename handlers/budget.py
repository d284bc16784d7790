"""Each account's request budget and backoff, shared by all workers through the database."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta

from gateways.contract import Fault
from handlers.applying import REREAD_PACE
from handlers.windows import Windows
from ledger.errors import Unavailable
from operations.context import Context
from operations.journal import LeaseLost
from runtime import metrics
from runtime.batching import Batcher
from runtime.http import Line, NotSent, Reply
from runtime.wakeups import AccountKey
from store import reads
from tenants.accounts import Account

_BACKOFF_MAX = timedelta(seconds=60)
_WORKING_SECONDS = 1.0
# By status, then by its first digit.
_RESULTS = {401: "credentials", 403: "credentials", 429: "rate_limited", 2: "ok", 4: "refused"}


class _MeteredLine(Line):
    __slots__ = ("account", "windows")
    account: Account
    windows: Windows

    async def request(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None) -> Reply:
        began, result = time.perf_counter(), "no_answer"
        try:
            reply = await super().request(method, url, headers, body)
            result = _RESULTS.get(reply.status) or _RESULTS.get(reply.status // 100, "server_error")
            return reply
        except (NotSent, Unavailable, LeaseLost):
            result = "not_sent"
            raise
        finally:
            gateway, seconds = self.account.row.gateway, time.perf_counter() - began
            metrics.GATEWAY_REQUESTS.add(gateway, result)
            metrics.GATEWAY_SECONDS.observe(seconds, gateway)
            if result != "not_sent":
                self.windows.note(self.account.key, seconds, answered=result != "no_answer")


class Budgets:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._loans = Batcher(self._borrow, limit=1000)
        self._faults = Batcher(self._back_off, limit=1000)
        self._worked_at: dict[AccountKey, float] = {}
        self.failing: set[AccountKey] = set()
        self.windows = Windows(min(context.timing.call_timeout, context.timing.lease).total_seconds())

    def line(
        self,
        account: Account,
        *,
        prepaid: int = 0,
        lease_until: float | None = None,
        keep_alive: Callable[[], Awaitable[None]] | None = None,
    ) -> Line:
        async def pay() -> None:
            if (wait := await self._loans.submit((account.key, account.row.requests_per_second))) > 0:
                await asyncio.sleep(wait)

        timeout = self._context.timing.call_timeout.total_seconds()
        line = _MeteredLine(
            self._context.sessions, timeout, pay, prepaid=prepaid, lease_until=lease_until, keep_alive=keep_alive
        )
        line.account, line.windows = account, self.windows
        return line

    async def worked(self, key: AccountKey) -> None:
        self._worked_at[key] = time.monotonic()
        if key in self.failing:
            self.failing.discard(key)
            await self._context.database.run(reads.recover, tenant=key[0], account=key[1])

    async def failed(self, key: AccountKey, fault: Fault) -> None:
        # A server error among reads that work is that payment's, not the account's.
        working = time.monotonic() - self._worked_at.get(key, -_WORKING_SECONDS) < _WORKING_SECONDS
        if fault.kind != "unreadable" and not (fault.kind == "server_error" and working):
            await self._faults.submit((key, fault))

    async def _borrow(self, loans: list[tuple[AccountKey, float]]) -> list[float]:
        left = Counter(key for key, _ in loans)
        accounts = [{"tenant_id": key[0], "account_id": key[1], "room": count} for key, count in left.items()]
        debts = await self._context.database.run(reads.borrow, accounts=accounts)
        paid_off = {(debt.tenant_id, debt.account_id): debt.seconds for debt in debts}
        waits = []
        for key, rate in loans:
            left[key] -= 1
            waits.append(paid_off[key] - left[key] / rate)
        return waits

    async def _back_off(self, faults: list[tuple[AccountKey, Fault]]) -> list[None]:
        jitter = random.uniform(0.75, 1.0)
        for (tenant_id, account_id), fault in dict(faults).items():
            await self._context.database.run(
                reads.back_off,
                tenant=tenant_id,
                account=account_id,
                fault=fault.kind,
                detail=fault.detail,
                first=self._context.timing.retry_base * REREAD_PACE * jitter,
                ceiling=min(_BACKOFF_MAX, self._context.timing.retry_base * 12) * jitter,
            )
        return [None] * len(faults)
