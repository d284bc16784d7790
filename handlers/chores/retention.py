"""Erases old event bodies, fences and deliveries, in transactions small enough that nothing waits long for them."""

from datetime import timedelta
from typing import Any

from operations.context import Context
from store import deliveries
from store import retention as store
from store.database import Connection
from store.retention import Turn

BODIES_KEPT = timedelta(days=30)
FENCES_KEPT = timedelta(days=90)  # Far longer than any gateway goes on redelivering.
DELIVERIES_KEPT = timedelta(days=30)
_REST = timedelta(hours=1)
_BATCH_ROWS = 500
_BATCHES_A_RUN = 20


async def run(context: Context) -> None:
    await _trim_events(context)
    for _ in range(_BATCHES_A_RUN):
        [trimmed] = await context.database.run(deliveries.trim, age=DELIVERIES_KEPT, limit=_BATCH_ROWS)
        if trimmed.count < _BATCH_ROWS:
            return


async def _trim_events(context: Context) -> None:
    for _ in range(_BATCHES_A_RUN):
        async with context.database.transaction() as connection:
            turns = await store.claim(connection)
            if not turns:
                return
            await _work(connection, turns[0])


async def _work(connection: Connection, turn: Turn) -> None:
    where: dict[str, Any] = {"tenant": turn.tenant_id, "account": turn.account_id, "limit": _BATCH_ROWS}
    age = timedelta(0) if turn.closed else BODIES_KEPT
    [bodies] = await store.erase_bodies(connection, after=turn.bodies_to, age=age, **where)
    if bodies.missed:
        return  # The account stays due, and this batch is taken again.
    [fences] = await store.drop_fences(connection, after=turn.fences_to, age=FENCES_KEPT, **where)
    reads = await store.drop_reads(connection, **where) if turn.closed else []
    await store.advance(
        connection,
        bodies_to=bodies.last or turn.bodies_to,
        fences_to=fences.last or turn.fences_to,
        first_owed=fences.first_owed,
        **where,
    )
    if all(step.count < _BATCH_ROWS for step in (bodies, fences, *reads)):
        await store.finish(connection, rest=_REST, **where)
