"""The one way to change orders: lock the tenants, load, decide, save, commit. Concurrent changes share all five."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from ledger.errors import Refusal, Unavailable
from ledger.payments import PaymentKey
from ledger.timing import Timing
from operations.books import Books, Writes, open_books
from runtime.batching import Batcher, Later
from runtime.wakeups import AccountKey
from store import books as store
from store.books import AuditRow
from store.database import Connection, Database
from tenants.access import Caller, no_such_tenant

Result = TypeVar("Result")

_BATCH_ROWS = 1000
_PATIENCE_SECONDS = 15


class LeaseLost(Exception):
    """Another worker may have read the payment since, so this read is thrown away."""


class Change(Struct, Generic[Result], kw_only=True):
    """`apply` is pure, and may be run again if its batch is. The other fields say what it needs loaded."""

    tenant_id: str
    apply: Callable[[Books], Result]
    orders: Sequence[str] = ()
    references: Sequence[str] = ()
    payments: Sequence[PaymentKey] = ()  # With the orders that they belong to or name.
    tags: Sequence[str] = ()  # The orders of these charges.
    vacant: Sequence[str] = ()  # The unmatched payments that carry these references.
    lease: tuple[str, str, int] | None = None  # The account, subject and token of a read that this change ends.
    submitted: float = field(default_factory=time.monotonic)


class _Spoiled(Exception):
    """A change was refused after it had begun to write, so its batch must be undone."""


class Journal:
    def __init__(self, database: Database, timing: Timing, wake: Callable[[Iterable[AccountKey]], object]) -> None:
        self.wake = wake
        self._database = database
        self._timing = timing
        self._batcher: Batcher[Change[Any], Any] = Batcher(
            self._commit, limit=_BATCH_ROWS, weigh=lambda change: len(change.orders) or 1
        )

    def submit(self, change: Change[Result]) -> asyncio.Future[Result]:
        """Done once the change is committed."""
        return self._batcher.submit(change)

    @asynccontextmanager
    async def locked(self, tenant_id: str) -> AsyncIterator[Connection]:
        """A transaction under the tenant's lock, for changes to anything but its orders."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        async with self._database.transaction() as connection:
            while not (await store.lock_tenants(connection, tenants=[tenant_id]))[0].tenants:
                if time.monotonic() > deadline:
                    raise _busy()
            yield connection

    async def _commit(self, changes: list[Change[Any]]) -> list[Any]:
        writes = Writes()
        try:
            async with self._database.transaction() as connection:
                results = await self._run(connection, changes, writes)
        except _Spoiled as spoiled:
            if len(changes) > 1:
                raise
            return [spoiled.__cause__]
        self.wake({(owed.tenant_id, owed.account_id) for owed in writes.owed})
        return results

    async def _run(self, connection: Connection, changes: list[Change[Any]], writes: Writes) -> list[Any]:
        [lock] = await store.lock_tenants(connection, tenants=list(dict.fromkeys(each.tenant_id for each in changes)))
        locked = set(lock.tenants)
        ready = [each for each in changes if each.tenant_id in locked]
        [loaded] = await store.load(
            connection,
            tenants=lock.tenants,
            orders=[(each.tenant_id, name) for each in ready for name in each.orders],
            references=[(each.tenant_id, name) for each in ready for name in each.references],
            vacant=[(each.tenant_id, name) for each in ready for name in each.vacant],
            tags=[(each.tenant_id, name) for each in ready for name in each.tags],
            payments=[(each.tenant_id, *key) for each in ready for key in each.payments],
            leases=[(each.tenant_id, *each.lease) for each in ready if each.lease],
        )
        books, released = open_books(loaded, self._timing, writes), set(loaded.released)
        results: list[Any] = []
        for change in changes:
            if change.tenant_id not in locked:
                results.append(Later() if time.monotonic() < change.submitted + _PATIENCE_SECONDS else _busy())
            elif change.tenant_id not in books:
                results.append(no_such_tenant())
            elif change.lease and (change.tenant_id, *change.lease) not in released:
                results.append(LeaseLost())
            else:
                results.append(_apply(change, books[change.tenant_id], writes))
        if writes.count:
            await _save(connection, writes)
        return results


def _apply(change: Change[Any], books: Books, writes: Writes) -> Any:
    before = writes.count
    try:
        return change.apply(books)
    except Refusal as refusal:
        if writes.count != before or change.lease:
            raise _Spoiled from refusal
        return refusal


async def _save(connection: Connection, writes: Writes) -> None:
    await store.save(
        connection,
        new_orders=[row for key, row in writes.orders.items() if key in writes.new],
        orders=[row for key, row in writes.orders.items() if key not in writes.new],
        new_payments=[row for key, row in writes.payments.items() if key in writes.new],
        payments=[row for key, row in writes.payments.items() if key not in writes.new],
        intents=list(writes.intents.values()),
        attempts=list(writes.attempts.values()),
        owed=writes.owed,
        audit=writes.audit,
    )
    for statement, rows in writes.extra.items():
        await statement(connection, rows=rows)


async def audit(
    connection: Connection, caller: Caller, tenant_id: str, action: str, reason: str | None = None, **detail: Any
) -> None:
    """An audit row that concerns no one order. The connection comes from `Journal.locked`."""
    writes = Writes()
    writes.audit.append(AuditRow(tenant_id=tenant_id, actor=caller.actor, action=action, reason=reason, detail=detail))
    await _save(connection, writes)


def _busy() -> Unavailable:
    return Unavailable("tenant_busy", "The tenant's orders are locked by another process. Try again.")
