"""A caller of the API. It repeats a request, at either server, until the answer is definite."""

import asyncio
import random
from collections.abc import AsyncIterator
from dataclasses import dataclass

import aiohttp
import msgspec

from chaos.run import Json, Run

PAGE_SIZE = 1000
# Longer than any freeze, so that an abandoned request cannot wake up and undo a later one.
_TIMEOUT = aiohttp.ClientTimeout(60)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: Json
    unsure: bool  # An earlier try may have taken effect.


@dataclass(slots=True)
class Client:
    run: Run
    session: aiohttp.ClientSession
    urls: list[str]
    token: str
    prefix: str = ""

    async def call(self, method: str, path: str, body: Json | None = None, **query: str | int) -> Reply:
        tries = 0
        while True:
            token = self.token
            status, answer = await self._try(method, self.prefix + path, body, query)
            if status < 500 and not (status == 401 and token != self.token):
                return Reply(status, msgspec.json.decode(answer or b"{}"), unsure=tries > 0)
            tries += 1
            await back_off(tries)

    async def ok(self, method: str, path: str, body: Json | None = None, **query: str | int) -> Json:
        reply = await self.call(method, path, body, **query)
        if reply.status >= 300:
            raise RuntimeError(f"{method} {self.prefix}{path} was refused: {reply.body}")
        return reply.body

    async def items(self, path: str, **query: str | int) -> AsyncIterator[Json]:
        while True:
            page = await self.ok("GET", path, None, limit=PAGE_SIZE, **query)
            for item in page["items"]:
                yield item
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    async def _try(self, method: str, path: str, body: Json | None, query: dict[str, str | int]) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self.token}"}
        return await self.send(method, path, headers=headers, json=body, params=query, timeout=_TIMEOUT)

    async def send(self, method: str, path: str, **options: object) -> tuple[int, bytes]:
        """One request to one of the servers. No answer counts as a 503."""
        url = random.choice(self.urls) + path
        try:
            async with self.session.request(method, url, **options) as response:  # type: ignore[arg-type]
                status, answer = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError):
            return 503, b""
        if status >= 500 and status != 503:
            self.run.record("error", what=f"{method} {path} was answered with {status}")
        return status, answer


async def back_off(tries: int) -> None:
    await asyncio.sleep(min(0.05 * 2 ** min(tries, 6), 2) * random.uniform(0.5, 1))
