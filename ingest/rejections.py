"""Counting refused deliveries for an account's health. A flood of forgeries costs one write a moment."""

import asyncio
import contextlib
from collections import Counter

from ledger.errors import Unavailable
from store import directory
from store.database import Database

_GAP_SECONDS = 0.5


class Rejections:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._details: dict[str, str] = {}
        self._writing: asyncio.Task[None] | None = None

    def count(self, account: tuple[str, str], code: str, detail: str) -> None:
        self._counts[(*account, code)] += 1
        self._details[code] = detail
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write())

    async def _write(self) -> None:
        while self._counts:
            counts, self._counts = self._counts, Counter()
            rows = [(*key, self._details[key[2]], count) for key, count in counts.items()]
            with contextlib.suppress(Unavailable):
                await self._database.run(directory.count_rejections, rejections=rows)
            await asyncio.sleep(_GAP_SECONDS)
