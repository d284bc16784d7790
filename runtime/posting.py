"""Posting to URLs that tenants choose. It shares no connection, thread or cache with the calls to gateways."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from runtime.addresses import Network, may_reach

_ANSWER_BYTES_MAX = 16 << 10
_RESOLVER_THREADS = 64
_ERRORS = (
    (aiohttp.InvalidURL, "invalid_url"),
    (TimeoutError, "timeout"),
    (aiohttp.ClientConnectorDNSError, "name_not_found"),
    (aiohttp.ClientSSLError, "tls_failed"),
    (aiohttp.ClientConnectorError, "connection_failed"),
)


class AddressRefused(OSError):
    """An OSError, so that aiohttp goes on to the name's other addresses."""


class _Resolver(AbstractResolver):
    """The event loop has four threads for look-ups, which four names that hang would take from everyone."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_RESOLVER_THREADS)

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        found = await asyncio.get_running_loop().run_in_executor(
            self._threads, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM
        )
        return [
            ResolveResult(hostname=host, host=str(at[0]), port=port, family=kind, proto=proto, flags=0)
            for kind, _, proto, _, at in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


@asynccontextmanager
async def open_guarded_session(allowed: Sequence[Network]) -> AsyncIterator[aiohttp.ClientSession]:
    def open_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        # This is the very address that is about to be dialled, so a name cannot pass the check and then change.
        family, kind, protocol, _, address = target
        with suppress(ValueError):
            if may_reach(address[0], allowed):
                return socket.socket(family, kind, protocol)
        raise AddressRefused

    resolver = _Resolver()
    connector = aiohttp.TCPConnector(
        limit=0, resolver=resolver, socket_factory=open_socket, ttl_dns_cache=60, happy_eyeballs_delay=None
    )
    try:
        async with aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "Tillwatch", "Content-Type": "application/json"},
            auto_decompress=False,
        ) as session:
            yield session
    finally:
        await resolver.close()


async def post(
    session: aiohttp.ClientSession, url: str, headers: Mapping[str, str], body: bytes, timeout: float
) -> tuple[int | None, str | None]:
    """The answer's status, if any, and what went wrong, unless it was a 2xx. Nothing of the answer's body is kept."""
    status = None
    limits = aiohttp.ClientTimeout(total=timeout, ceil_threshold=timeout + 1)
    try:
        target = URL(url, encoded=True)  # As it was given: a token in it may be compared byte for byte.
        async with session.post(target, data=body, headers=headers, allow_redirects=False, timeout=limits) as response:
            status = response.status
            # A short answer is read only so that its connection can be used again.
            left = _ANSWER_BYTES_MAX
            while left > 0 and (chunk := await response.content.read(left)):
                left -= len(chunk)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        if status is None:
            return None, _code_of(error)
    return status, {2: None, 3: "redirected"}.get(status // 100, "rejected")


def _code_of(error: Exception) -> str:
    if isinstance(error.__cause__, AddressRefused):
        return "address_not_allowed"
    return next((code for kind, code in _ERRORS if isinstance(error, kind)), "no_answer")
