"""Events, and the courier that posts them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp

from sandbox.wire import Json

WebhookRequest = tuple[dict[str, str], bytes]

_TIMEOUT_SECONDS = 30
_PAUSES_SECONDS = (0, 0.1, 0.2, 0.5, 1, 2, 4, 8)


@dataclass(slots=True)
class Event:
    id: str
    type: str
    payment: str | None
    payload: Json = field(repr=False)  # As of the change, however late it is sent.
    delivered: bool = False  # An endpoint has answered 2xx.


class Courier:
    """Made and closed on the server's loop; `post` and `post_soon` are for any other thread."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        # A connection per delivery: a kept one would fail the first delivery to a restarted endpoint.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True), timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS)
        )

    def post(self, event: Event, url: str, request: WebhookRequest) -> int:
        return asyncio.run_coroutine_threadsafe(self._post(event, url, request), self._loop).result()

    def post_soon(self, event: Event, prepare: Callable[[], tuple[str | None, WebhookRequest]]) -> None:
        """Post in the background, preparing each try afresh, until it is accepted or the tries run out."""
        asyncio.run_coroutine_threadsafe(self._post_until_accepted(event, prepare), self._loop)

    async def close(self) -> None:
        await self._session.close()

    async def _post(self, event: Event, url: str, request: WebhookRequest) -> int:
        headers, body = request
        try:
            async with self._session.post(url, headers=headers, data=body, allow_redirects=False) as response:
                event.delivered |= 200 <= response.status < 300
                return response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ConnectionError(f"The event {event.id} got no answer: {error!r}") from error

    async def _post_until_accepted(
        self, event: Event, prepare: Callable[[], tuple[str | None, WebhookRequest]]
    ) -> None:
        for pause in _PAUSES_SECONDS:
            await asyncio.sleep(pause)
            if event.delivered:
                return
            url, request = prepare()
            if url is not None:
                with suppress(ConnectionError):
                    await self._post(event, url, request)
