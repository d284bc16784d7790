"""Committing verified events behind their fence. Concurrent deliveries share one commit."""

import uuid
from collections import Counter
from collections.abc import Sequence

import lz4.block

from ledger.errors import Unavailable
from operations.context import Context
from runtime.batching import Batcher
from runtime.pacing import Pace
from store import events
from store.events import NewEvent
from tenants.accounts import Account
from verify.events import Event

_BATCH_BYTES = 4 << 20
_EVENTS_AT_ONCE = 500  # Of one delivery, so that a large one holds up no other for long.
_BACKLOG_BYTES_PER_TENANT = 16 << 20
_BACKLOG_BYTES = 64 << 20
_ROW_BYTES = 4096  # What an event costs in memory beside its body.

Sealed = list[tuple[NewEvent, bytes]]


def _weight(sealed: Sealed) -> int:
    return sum(_ROW_BYTES + len(body) for _, body in sealed)


def _kept(event: Event, delivery: bytes) -> bytes:
    return delivery if event.body is None else event.body


def open_body(context: Context, sealed: bytes, tenant_id: str, account_id: str) -> bytes:
    return bytes(lz4.block.decompress(context.sealer.open(sealed, "event", tenant_id, account_id)))


class Recorder:
    def __init__(self, context: Context, *, listed: bool = False) -> None:
        """`listed`: its events come from a gateway's list, not by webhook."""
        self._context = context
        self._listed = listed
        self._commits: Batcher[Sealed, None] = Batcher(self._commit, limit=_BATCH_BYTES, weigh=_weight, pace=Pace())
        self._backlog: Counter[str] = Counter()
        self._backlog_total = 0

    async def record(self, account: Account, verified: Sequence[Event], body: bytes) -> None:
        """Returns once the events are on disk, or were already."""
        tenant_id = account.row.tenant_id
        if self._backlog[tenant_id] > _BACKLOG_BYTES_PER_TENANT or self._backlog_total > _BACKLOG_BYTES:
            raise Unavailable("backlog_full", "Too many events are waiting to be stored. Try again.")
        weight = len(body) + sum(_ROW_BYTES + len(_kept(event, body)) for event in verified)
        self._backlog[tenant_id] += weight
        self._backlog_total += weight
        try:
            for start in range(0, len(verified), _EVENTS_AT_ONCE):
                part = verified[start : start + _EVENTS_AT_ONCE]
                await self._commits.submit([self._sealed(account, event, body) for event in part])
        finally:
            self._backlog[tenant_id] -= weight
            self._backlog_total -= weight

    def _sealed(self, account: Account, event: Event, body: bytes) -> tuple[NewEvent, bytes]:
        row = account.row
        ignored = event.ignored or ("other_mode" if event.mode not in (None, row.mode) else None)
        new = NewEvent(
            tenant_id=row.tenant_id,
            account_id=row.id,
            id=event.id or f"delivery:{uuid.uuid4()}",
            type=event.type,
            subject=event.subject,
            ignored=ignored or (None if event.subject else "unused"),
            facts=event.facts,
            claim=event.claim,
            made_at=event.made_at,
            listed=self._listed,
        )
        # Bodies are most of what the database writes, and it cannot compress them once they are sealed.
        packed = lz4.block.compress(_kept(event, body))
        return new, self._context.sealer.seal(packed, "event", row.tenant_id, row.id)

    async def _commit(self, deliveries: list[Sealed]) -> list[None]:
        rows, bodies, start = [], [], 0
        for delivery in deliveries:
            for row, body in delivery:
                row.start, row.size = start, len(body)
                start += row.size
                rows.append(row)
                bodies.append(body)
        fresh = await self._context.database.run(events.record, events=rows, bodies=b"".join(bodies))
        self._context.journal.wake((each.tenant_id, each.account_id) for each in fresh)
        return [None] * len(deliveries)
