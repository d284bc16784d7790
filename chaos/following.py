"""A reader of a feed of changes, which keeps its cursor through every fault."""

import asyncio
from collections.abc import Mapping

from chaos.client import PAGE_SIZE, Client
from chaos.shop import Shop

PLATFORM = "platform"


class Follower:
    """`feed` is a tenant's id or PLATFORM. The `shops` are told of each change."""

    def __init__(self, client: Client, feed: str, shops: Mapping[str, Shop] = {}) -> None:
        self._client = client
        self._feed = feed
        self._shops = shops
        self._place: dict[str, str] = {}
        self._reading = asyncio.Lock()

    async def follow(self, pause: float) -> None:
        while True:
            await self.catch_up()
            await asyncio.sleep(pause)

    async def catch_up(self) -> None:
        async with self._reading:
            while await self._read_page() == PAGE_SIZE:
                pass

    async def _read_page(self) -> int:
        page = await self._client.ok("GET", "/changes", None, limit=PAGE_SIZE, **self._place)
        self._place = {"cursor": page["next_cursor"]}
        for change in page["items"]:
            self._client.run.record("change", feed=self._feed, **change)
            if shop := self._shops.get(change["tenant"]):
                shop.seen[change["order"]].update(change)
        return len(page["items"])
