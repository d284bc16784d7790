"""Finds what no webhook brought: periodically from the gateway's list of events, and further back on request."""

import asyncio
import contextlib
import time
from datetime import datetime, timedelta

import structlog

from gateways.contract import Fault
from handlers.budget import Budgets
from handlers.leasing import work_leases
from ledger.errors import NotFound
from operations.context import Context
from operations.journal import LeaseLost
from operations.recording import Recorder
from runtime.http import NoAnswer, NotSent
from store import recovery as store
from store.recovery import CatchUp
from tenants.accounts import Account

_PERIOD = timedelta(minutes=15)
_OVERLAP = timedelta(minutes=10)  # An event can be listed late, and the gateway's clock is not ours.
_LISTS_REACH = timedelta(days=28)  # The shortest time for which a gateway lists its events.
_LATE_CHANGES = timedelta(days=180)  # How long after its last change a payment is still refunded or disputed.
_PAYMENTS_PER_STEP = 1000
_TRIES_PER_PAGE = 8

log = structlog.get_logger()


async def run(context: Context) -> None:
    budgets, recorder = Budgets(context), Recorder(context, listed=True)
    await work_leases(
        context,
        store.claim,
        lambda job: _Search(context, budgets, recorder, job).run(),
        at_once=50,
        poll_seconds=1,
        drain_seconds=0,
    )


class _Search:
    def __init__(self, context: Context, budgets: Budgets, recorder: Recorder, job: CatchUp) -> None:
        self._context = context
        self._budgets = budgets
        self._recorder = recorder
        self._job = job
        self._page = job.next_page
        self._names = {"tenant": job.tenant_id, "account": job.account_id}
        self._held = self._names | {"kind": job.kind, "lease": job.lease}

    async def run(self) -> None:
        job = self._job
        with contextlib.suppress(LeaseLost):
            try:
                await self._search(await self._context.directory.account(job.tenant_id, job.account_id))
            except NotFound:
                await self._finish(job.since, again=None)  # Its tenant was closed.
            except (NotSent, NoAnswer) as error:
                await self._postpone(str(error))
            except Fault as fault:
                # Any other fault may be the list's alone, such as a key that may not list, and must not stop reads.
                if fault.kind == "rate_limited":
                    await self._budgets.failed((job.tenant_id, job.account_id), fault)
                if fault.kind in ("unreadable", "not_found"):
                    self._page = None  # The cursor may have expired.
                await self._postpone(fault.detail)

    async def _search(self, account: Account) -> None:
        job = self._job
        if job.kind == "periodic":
            await self._list_events(account)
            # The position moves only after a whole listing, and only to when that began.
            await self._finish(job.began_at or job.now, again=_PERIOD)
            return
        if job.after_payment is not None or not await self._list_events(account) or job.since < job.now - _LISTS_REACH:
            await self._queue_known_payments(account)
        await self._finish(job.since, again=None)

    async def _list_events(self, account: Account) -> bool:
        """False if the account has no list. Events that did come by webhook stop at the fence, and cost no read."""
        if not account.client.lists_events:
            return False
        line, since = self._budgets.line(account), self._job.since - _OVERLAP
        while True:
            await self._give_way()
            page = await account.client.list_events(line, since, self._page)
            await self._recorder.record(account, page.events, b"")
            if page.cursor and page.cursor == self._page:
                raise Fault("unreadable", "the gateway's list does not move on")
            self._page = page.cursor
            if self._page is None:
                return True

    async def _queue_known_payments(self, account: Account) -> None:
        after: str | None = self._job.after_payment or ""
        while after is not None:
            await self._renew(after)
            [step] = await self._context.database.run(
                store.queue_known,
                **self._names,
                after=after,
                changed_since=self._job.since - _LATE_CHANGES,
                limit=_PAYMENTS_PER_STEP,
            )
            self._context.journal.wake([account.key])
            after = step.last

    async def _give_way(self) -> None:
        """Waits for the account's live reads, but not for ever: a busy account needs its catch-up too."""
        deadline = time.monotonic() + self._context.timing.lease.total_seconds() / 4
        while (await self._context.database.run(store.live_work, **self._names))[0].count:
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.2)
        await self._renew()

    async def _renew(self, after_payment: str | None = None) -> None:
        length = self._context.timing.lease * 2  # Room for a page and the wait after it.
        place = {"page": self._page, "after": after_payment}
        if not await self._context.database.run(store.renew, **self._held, **place, length=length):
            raise LeaseLost

    async def _finish(self, since: datetime, again: timedelta | None) -> None:
        await self._context.database.run(store.finish, **self._held, since=since, again=again)

    async def _postpone(self, error: str) -> None:
        log.warning("catch-up postponed", **self._names, kind=self._job.kind, why=error)
        # A long list meets passing faults on its way. Only those with no progress between them lengthen the wait.
        failures = self._job.failures + 1 if self._page in (None, self._job.next_page) else 1
        page = self._page if failures < _TRIES_PER_PAGE else None  # Newer events must not wait behind it for ever.
        wait = self._context.timing.backoff(failures)
        await self._context.database.run(
            store.postpone, **self._held, page=page, failures=failures, wait=wait, error=error[:300]
        )
