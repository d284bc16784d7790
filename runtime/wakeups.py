"""Waking a worker through arq. PostgreSQL holds what is owed, so a lost wake-up only costs time until the sweep."""

import asyncio
import time
from collections.abc import Iterable

import msgspec
import structlog
from arq import ArqRedis
from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError

SYNC_JOB = "sync_payments"
QUEUE = "tillwatch:jobs"

# Under a steady stream the workers are awake already, so jobs are enqueued less and less often.
_GAP_SECONDS_MIN, _GAP_SECONDS_MAX, _GAP_GROWTH = 0.01, 0.15, 1.2
_GAP_AFTER_FAILURE_SECONDS = 1.0
_JOB_EXPIRY_SECONDS = 60

log = structlog.get_logger()

AccountKey = tuple[str, str]  # The tenant and the account.


def connect(url: str) -> ArqRedis:
    pool: ConnectionPool = ConnectionPool.from_url(url, socket_connect_timeout=2, socket_timeout=2)
    return ArqRedis(
        pool, job_serializer=msgspec.json.encode, job_deserializer=msgspec.json.decode, default_queue_name=QUEUE
    )


class Waker:
    """Enqueues in the background, one job for all the accounts named since the last."""

    def __init__(self, redis: ArqRedis) -> None:
        self._redis = redis
        self._dropped_at = 0.0
        self._accounts: set[AccountKey] = set()
        self._running: asyncio.Task[None] | None = None

    def wake(self, accounts: Iterable[AccountKey]) -> None:
        self._accounts.update(accounts)
        if self._accounts and self._running is None:
            self._running = asyncio.create_task(self._enqueue())

    async def flush(self) -> None:
        if self._running:
            await asyncio.wait([self._running], timeout=_GAP_AFTER_FAILURE_SECONDS)

    async def _drop_expired(self) -> None:
        """arq leaves an expired job's id in its queue, which would grow for as long as no worker runs."""
        if (now := time.time()) > self._dropped_at + _JOB_EXPIRY_SECONDS:
            self._dropped_at = now
            await self._redis.zremrangebyscore(QUEUE, "-inf", (now - _JOB_EXPIRY_SECONDS) * 1000)

    async def _enqueue(self) -> None:
        gap = _GAP_SECONDS_MIN
        try:
            while self._accounts:
                accounts, self._accounts = list(self._accounts), set()
                try:
                    # No job id of ours: arq drops a job whose id is already running, and that wake-up would be lost.
                    await self._redis.enqueue_job(SYNC_JOB, *accounts, _expires=_JOB_EXPIRY_SECONDS)
                    await self._drop_expired()
                except (RedisError, OSError) as error:
                    log.warning("wake-up not sent; the sweep will find the work", error=type(error).__name__)
                    await asyncio.sleep(_GAP_AFTER_FAILURE_SECONDS)
                await asyncio.sleep(gap)
                gap = min(gap * _GAP_GROWTH, _GAP_SECONDS_MAX)
        finally:
            self._running = None
