"""The work on leased subjects: read them, write what was read, and send what that has made due."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import structlog

from gateways.contract import Ask, Fault
from handlers import applying, calling
from handlers.budget import Budgets
from handlers.claiming import Errand
from handlers.renewing import READING_SHARE, Renewals
from ledger.errors import NotFound, Unavailable
from ledger.intents import Intent
from ledger.snapshots import Alias, Snapshot
from operations.context import Context
from operations.journal import LeaseLost
from runtime.http import Line, NoAnswer, NotSent
from runtime.wakeups import AccountKey
from store import reads
from store.reads import Leased
from tenants.accounts import Account

# A list is given up once its pages, the first aside, bring fewer of our payments than this on average.
_FOUND_PER_PAGE_MIN = 3

log = structlog.get_logger()


class Syncer:
    def __init__(self, context: Context, budgets: Budgets, stop_listing: Callable[[AccountKey], None]) -> None:
        self.renewals = Renewals(context)
        self._context = context
        self._budgets = budgets
        self._stop_listing = stop_listing
        self._lease_seconds = context.timing.lease.total_seconds()
        self._read_seconds = self._lease_seconds * READING_SHARE

    async def run(self, errand: Errand) -> None:
        """Never raises: whatever is left undone comes back when the lease runs out."""
        if errand.by_list:
            await self._sync_window(errand)
        else:
            await self._guarded(errand.batch[0], self._sync_one(errand.batch[0]))

    async def _guarded(self, leased: Leased, work: Awaitable[object]) -> None:
        try:
            try:
                await work
            except Fault as fault:
                await self._budgets.failed((leased.tenant_id, leased.account_id), fault)
                await self._context.journal.submit(applying.put_back(leased, fault))
            except (LeaseLost, Unavailable, NotFound):
                raise
            except Exception as error:
                log.exception("read not applied", tenant=leased.tenant_id, subject=leased.subject)
                broken = Fault("unreadable", f"the read could not be applied ({type(error).__name__})")
                await self._context.journal.submit(applying.put_back(leased, broken))
        except (LeaseLost, Unavailable, NotFound) as error:
            log.warning("read left to the next lease", tenant=leased.tenant_id, subject=leased.subject, why=repr(error))

    async def _sync_one(self, leased: Leased) -> None:
        account = await self._context.directory.account(leased.tenant_id, leased.account_id)
        result: Snapshot | Alias | None = None
        try:
            async with asyncio.timeout(self._read_seconds) as limit:
                renew = self.renewals.of(leased, limit)
                result = await self._read(account, leased, self._budgets.line(account, prepaid=1, keep_alive=renew))
        except NotSent as error:
            raise Fault("unreachable", str(error)) from None
        except (NoAnswer, TimeoutError) as error:
            raise Fault("server_error", str(error) or "no answer within the lease") from None
        except Fault as fault:
            if fault.kind != "not_found":
                raise
        await self._budgets.worked(account.key)
        await self._send(account, *self._write(account, leased, result))

    def _write(
        self, account: Account, leased: Leased, result: Snapshot | Alias | None
    ) -> tuple[asyncio.Future[list[Intent]], float]:
        # Taken before the database starts a send's lease, so our view of that lease ends first.
        lease_until = time.monotonic() + self._lease_seconds
        return self._context.journal.submit(applying.Reading(leased, account, result).change()), lease_until

    async def _send(self, account: Account, written: asyncio.Future[list[Intent]], lease_until: float) -> None:
        for intent in await written:
            await calling.send(self._context, self._budgets, account, intent, lease_until)

    async def _read(self, account: Account, leased: Leased, line: Line) -> Snapshot | Alias:
        client = account.client
        if leased.charge:
            can_look = account.ability("charge").lookup != "none" and leased.charge.payment_id is None
            return Alias(await client.find_charge(line, leased.charge) if can_look else None)
        ask = _ask(leased)
        if not client.spec.readable:
            rows = await self._context.database.run(
                reads.facts_of, tenant=leased.tenant_id, account=leased.account_id, subject=leased.subject
            )
            ask.facts = [row.facts for row in rows]
        return await client.read(line, ask)

    async def _sync_window(self, errand: Errand) -> None:
        """What the list does not show whole goes back in the queue, to be read singly."""
        left = {leased.subject: leased for leased in errand.batch}
        writes: list[tuple[Leased, asyncio.Future[list[Intent]], float]] = []
        listed = False
        try:
            account = await self._context.directory.account(*errand.account)
            async with asyncio.timeout(self._read_seconds):
                async for found in self._pages(account, errand.batch):
                    for subject, snapshot in found.items():
                        if leased := left.pop(subject, None):
                            writes.append((leased, *self._write(account, leased, snapshot)))
            listed = True
            await self._budgets.worked(account.key)
        except Exception as error:
            # Single reads will meet the fault too if it is the account's, and they know what to do about it.
            log.warning("list not read", tenant=errand.account[0], account=errand.account[1], why=type(error).__name__)
        if len(writes) < max(_FOUND_PER_PAGE_MIN, len(errand.batch) // 10):
            self._stop_listing(errand.account)
        chores = [
            self._guarded(each, self._context.journal.submit(applying.put_back(each, listable=not listed)))
            for each in left.values()
        ]
        for leased, written, lease_until in writes:
            if not written.done():  # They end together, so one wait covers most.
                await asyncio.wait([written])
            if written.exception() or written.result():
                chores.append(self._guarded(leased, self._send(account, written, lease_until)))
        await asyncio.gather(*chores)

    async def _pages(self, account: Account, batch: list[Leased]) -> AsyncIterator[dict[str, Snapshot]]:
        seconds = [cause.made_at for leased in batch for cause in leased.causes if cause.made_at]
        asks = {leased.subject: _ask(leased) for leased in batch}
        line = self._budgets.line(account, prepaid=1)
        pages = found = 0
        async for page in account.client.list_payments(line, asks, min(seconds), max(seconds)):
            yield page
            pages, found = pages + 1, found + len(page)
            if found >= len(batch) or found < (pages - 1) * _FOUND_PER_PAGE_MIN:
                return


def _ask(leased: Leased) -> Ask:
    return Ask(
        subject=leased.subject,
        known=leased.known,
        claims=[cause.claim for cause in leased.causes if cause.claim],
        has_order=leased.has_order,
        has_refund_intents=leased.has_refund_intents,
    )
