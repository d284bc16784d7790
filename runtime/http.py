"""Outbound HTTP that tells "nothing was sent" from "no answer came"."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from types import SimpleNamespace

import aiohttp
from msgspec import Struct
from yarl import URL

REPLY_BYTES_MAX = 16 << 20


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
    # A money call on a connection that the gateway has just closed has an unknown outcome, so few are kept idle.
    async with _session(idle_seconds=15) as plain, _session(trace, idle_seconds=2) as leased:
        yield Sessions(plain, leased)


def _session(*traces: aiohttp.TraceConfig, idle_seconds: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=60, keepalive_timeout=idle_seconds),
        cookie_jar=aiohttp.DummyCookieJar(),  # A jar would carry one tenant's cookies into another's calls.
        headers={"User-Agent": "Tillwatch"},
        trace_configs=list(traces),
    )


async def _bounded_body(response: aiohttp.ClientResponse) -> bytes:
    chunks = [await response.content.readany()]
    while not response.content.at_eof():
        chunks.append(await response.content.readany())
        if response.content.total_bytes > REPLY_BYTES_MAX:
            raise NoAnswer(f"the answer is over {REPLY_BYTES_MAX >> 20} MiB")
    return b"".join(chunks)


@lru_cache(maxsize=16)
def _limits(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, connect=seconds / 2, ceil_threshold=seconds + 1)


class Line:
    """The way to a gateway for one piece of work. Each request is paid for from the account's budget."""

    __slots__ = ("_keep_alive", "_lease_until", "_pay", "_prepaid", "_send_by", "_sessions", "_timeout", "last_status")

    def __init__(
        self,
        sessions: Sessions,
        timeout: float,
        pay: Callable[[], Awaitable[None]] | None = None,
        *,
        prepaid: int = 0,
        lease_until: float | None = None,
        keep_alive: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._sessions = sessions
        self._timeout = timeout
        self._pay = pay
        self._keep_alive = keep_alive
        self._prepaid = prepaid
        self._lease_until = lease_until
        # The lease's second half is left for the request to arrive, and its answer to be recorded.
        self._send_by = (time.monotonic() + lease_until) / 2 if lease_until is not None else 0.0
        self.last_status: int | None = None

    async def keep_alive(self) -> None:
        """Renews the work's lease if that is due. Work that waits for another's request calls it first."""
        if self._keep_alive:
            await self._keep_alive()

    async def request(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None) -> Reply:
        """`url` is already percent-encoded. Redirects are not followed, since they would carry the credentials."""
        if self._prepaid:
            self._prepaid -= 1
        elif self._pay:
            await self.keep_alive()
            await self._pay()
        session, timeout, context = self._sessions.plain, self._timeout, None
        if self._lease_until is not None:
            if (now := time.monotonic()) >= self._send_by:
                raise LeaseLapsed("the lease ran out while the request waited its turn")
            session, timeout = self._sessions.leased, min(timeout, (self._lease_until - now) * 0.9)
            context = {"send_by": self._send_by}
        try:
            async with session.request(
                method,
                URL(url, encoded=True),
                headers=headers,
                data=body,
                allow_redirects=False,
                timeout=_limits(timeout),
                trace_request_ctx=context,
            ) as response:
                self.last_status = response.status
                return Reply(response.status, response.headers, await _bounded_body(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSent(f"could not connect ({type(error).__name__})") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text can hold the request's headers.
            raise NoAnswer(f"no answer ({type(error).__name__})") from None
