"""Outbound HTTP that tells "nothing was sent" from "no answer came"."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
from msgspec import Struct
from yarl import URL


class NotSent(Exception):
    """No byte of the request left."""


class LeaseLapsed(NotSent):
    pass


class NoAnswer(Exception):
    """The request may have been carried out."""


class Reply(Struct):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Sessions(Struct):
    plain: aiohttp.ClientSession
    leased: aiohttp.ClientSession  # Checks the caller's lease at the last moment, which costs a little.


def check_lease(send_by: float) -> None:
    if time.monotonic() >= send_by:
        raise LeaseLapsed("the lease ran out before the request was written")


async def _before_writing(_session: aiohttp.ClientSession, context: SimpleNamespace, _params: object) -> None:
    check_lease(context.trace_request_ctx["send_by"])


@asynccontextmanager
async def open_sessions() -> AsyncIterator[Sessions]:
    trace = aiohttp.TraceConfig()
    # aiohttp calls this with the connection made, and nothing written yet.
    trace.on_request_headers_sent.append(_before_writing)
    async with aiohttp.TCPConnector(limit=0, ttl_dns_cache=60) as connector:

        def session(*traces: aiohttp.TraceConfig) -> aiohttp.ClientSession:
            return aiohttp.ClientSession(
                connector=connector,
                connector_owner=False,
                cookie_jar=aiohttp.DummyCookieJar(),  # A jar would carry one tenant's cookies into another's calls.
                headers={"User-Agent": "Tillwatch"},
                trace_configs=list(traces),
            )

        async with session() as plain, session(trace) as leased:
            yield Sessions(plain, leased)


class Line:
    """The way to a gateway for one piece of work. Each request is paid for from the account's budget."""

    __slots__ = ("_lease_until", "_pay", "_prepaid", "_sessions", "_timeout")

    def __init__(
        self,
        sessions: Sessions,
        timeout: float,
        pay: Callable[[], Awaitable[None]] | None = None,
        *,
        prepaid: int = 0,
        lease_until: float | None = None,
    ) -> None:
        self._sessions = sessions
        self._timeout = timeout
        self._pay = pay
        self._prepaid = prepaid
        self._lease_until = lease_until

    async def request(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None) -> Reply:
        """`url` is already percent-encoded. Redirects are not followed, since they would carry the credentials."""
        if self._prepaid:
            self._prepaid -= 1
        elif self._pay:
            await self._pay()
        session, timeout, context = self._sessions.plain, self._timeout, None
        if self._lease_until is not None:
            # The last part of the lease is left for the request to arrive and its answer to be recorded.
            left = max(self._lease_until - time.monotonic(), 0.001)
            session, timeout = self._sessions.leased, min(timeout, left * 0.9)
            context = {"send_by": self._lease_until - left * 0.25}
        try:
            async with session.request(
                method,
                URL(url, encoded=True),
                headers=headers,
                data=body,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, connect=timeout / 2, ceil_threshold=timeout + 1),
                trace_request_ctx=context,
            ) as response:
                return Reply(response.status, response.headers, await response.read())
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSent(f"could not connect ({type(error).__name__})") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text can hold the request's headers.
            raise NoAnswer(f"no answer ({type(error).__name__})") from None
