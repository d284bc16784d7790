"""Concurrent callers share one round trip."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from ledger.errors import Unavailable
from runtime.pacing import Pace

Item = TypeVar("Item")
Result = TypeVar("Result")


class Later(Exception):
    """Returned for an item that should go into a later batch."""


class Batcher(Generic[Item, Result]):
    """Runs one batch at a time. Whatever arrives meanwhile makes up the next, so a lone caller never waits.

    `work` gives a result or an exception for each item. If it raises, the batch is halved until the item at fault
    fails alone. With a `pace`, a crowd of callers may be halved, or given a moment to gather.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]],
        *,
        limit: int,
        weigh: Callable[[Item], int] = lambda _: 1,
        pace: Pace | None = None,
    ) -> None:
        self._work = work
        self._limit = limit
        self._weigh = weigh
        self._pace = pace
        self._waiting: deque[tuple[Item, asyncio.Future[Result]]] = deque()
        self._running: asyncio.Task[None] | None = None

    def submit(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((item, future))
        if self._running is None:
            self._running = loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        batch: list[tuple[Item, asyncio.Future[Result]]] = []
        try:
            while self._waiting:
                batch = self._take(answered=len(batch))
                try:
                    await self._run(batch)
                except BaseException:
                    for _, future in batch:
                        future.cancel()
                    raise
                # Lets the callers just answered go on, and join the next batch.
                await asyncio.sleep(self._pace.pause(len(batch)) if self._pace else 0)
        finally:
            self._running = None

    def _take(self, answered: int) -> list[tuple[Item, asyncio.Future[Result]]]:
        most = self._pace.size(len(self._waiting), answered) if self._pace else len(self._waiting)
        batch, weight = [], 0
        while most and weight < self._limit:
            batch.append(self._waiting.popleft())
            most, weight = most - 1, weight + self._weigh(batch[-1][0])
        return batch

    async def _run(self, batch: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        results: Sequence[Result | Exception]
        try:
            results = await self._work([item for item, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, Unavailable):
                await self._run(batch[: len(batch) // 2])
                await self._run(batch[len(batch) // 2 :])
                return
            results = [error] * len(batch)
        for entry, result in zip(batch, results, strict=True):
            future = entry[1]
            if future.cancelled():
                continue
            if not isinstance(result, Exception):
                future.set_result(result)
            elif isinstance(result, Later):
                self._waiting.append(entry)
            else:
                future.set_exception(result)
