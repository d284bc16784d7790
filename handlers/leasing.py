"""Claiming rows under a lease and working each in a task of its own, so that a slow one holds up no other."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from ledger.errors import Unavailable
from operations.context import Context
from store.database import Statement

Row = TypeVar("Row")

log = structlog.get_logger()


async def work_leases(
    context: Context,
    claim: Statement[Row],
    work: Callable[[Row], Awaitable[None]],
    *,
    at_once: int,
    poll_seconds: float,
    drain_seconds: float,
) -> None:
    """Runs until it is cancelled, and then gives the work under way `drain_seconds` to end."""
    tasks: set[asyncio.Task[None]] = set()
    finished = asyncio.Event()

    async def attempt(row: Row) -> None:
        try:
            await work(row)
        except Unavailable as error:
            log.warning("work left to the next lease", why=error.code)
        except Exception:
            log.exception("leased work failed")
        finished.set()

    try:
        while True:
            finished.clear()
            began, room = time.monotonic(), at_once - len(tasks)
            with contextlib.suppress(Unavailable):
                lease = secrets.randbits(62)
                for row in await context.database.run(claim, lease=lease, length=context.timing.lease, limit=room):
                    tasks.add(task := asyncio.create_task(attempt(row)))
                    task.add_done_callback(tasks.discard)
            # However many rows there are to look through, claiming takes a fifth of the time at most.
            await asyncio.sleep(min((time.monotonic() - began) * 4, poll_seconds))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(poll_seconds):
                    await finished.wait()
    finally:
        if tasks:
            await asyncio.wait(tasks, timeout=drain_seconds)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
