"""The worker process: arq's jobs, and the sweep that stands in when a job is lost."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import structlog
from arq import ArqRedis, Worker, func
from redis.exceptions import RedisError

from handlers.pump import SWEEP_SECONDS, Pump
from ledger.errors import Unavailable
from operations.context import Context
from runtime.discovery import exports
from runtime.wakeups import QUEUE, SYNC_JOB

_JOB_SECONDS = 60
_POLL_SECONDS = 0.02
_END_SECONDS = 3
_DRAIN_SECONDS = 12  # A cancelled chore may take ten seconds to finish its requests.

log = structlog.get_logger()


async def sync_payments(ctx: dict[Any, Any], *accounts: Any, **_: Any) -> None:
    """Works these accounts' due reads, or hands them to the job that is already at it."""
    pump: Pump = ctx["pump"]
    if draining := pump.wake((tenant_id, account_id) for tenant_id, account_id in accounts):
        # Unlike a plain await, this leaves calls in flight alone when the job must end first.
        await asyncio.wait([draining, ctx["ended"]], timeout=_JOB_SECONDS, return_when=asyncio.FIRST_COMPLETED)


async def run(context: Context, stop: asyncio.Event) -> None:
    pump = Pump(context)
    context.journal.wake = pump.wake
    own = [asyncio.create_task(_run_jobs(context.redis, pump)), asyncio.create_task(every(SWEEP_SECONDS, pump.sweep))]
    chores = [asyncio.create_task(every(1, partial(chore, context))) for chore in exports("handlers.chores", "run")]
    log.info("worker started")
    await stop.wait()
    log.info("worker stopping")
    await asyncio.gather(
        pump.stop(), *(_end(task, _END_SECONDS) for task in own), *(_end(task, _DRAIN_SECONDS) for task in chores)
    )
    log.info("worker stopped")


async def _end(task: asyncio.Task[None], patience: float) -> None:
    """Cancels until it takes: the drivers' `wait_for` can swallow a cancellation that comes with an answer."""
    while task.cancel():
        await asyncio.wait([task], timeout=patience)


async def every(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    while True:
        try:
            with contextlib.suppress(Unavailable):
                await chore()
        except Exception:
            log.exception("chore failed")
        await asyncio.sleep(seconds)


async def _run_jobs(redis: ArqRedis, pump: Pump) -> None:
    """A lost connection ends arq's worker, so another is started."""
    while True:
        ended: asyncio.Future[None] = asyncio.Future()  # Jobs are not cancelled: arq would log each as a failure.
        worker = Worker(
            [func(sync_payments, name=SYNC_JOB, timeout=_JOB_SECONDS * 2)],
            queue_name=QUEUE,
            redis_pool=redis,
            ctx={"pump": pump, "ended": ended},
            handle_signals=False,
            keep_result=0,
            retry_jobs=False,
            max_jobs=50,
            poll_delay=_POLL_SECONDS,
            health_check_interval=5,
            job_serializer=partial(msgspec.json.encode, enc_hook=repr),  # An expired job's result is an exception.
            job_deserializer=msgspec.json.decode,
        )
        try:
            await worker.async_run()
        except (RedisError, OSError) as error:
            log.warning("Redis unavailable; working from the sweep alone", error=type(error).__name__)
        except Exception:
            log.exception("jobs failed")
        finally:
            ended.set_result(None)
            await asyncio.gather(*worker.tasks.values(), return_exceptions=True)
        await asyncio.sleep(1)
