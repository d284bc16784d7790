"""From sending a webhook until an application that is waiting on the order is told `paid`."""

import asyncio
import statistics
import time

from benchmarks.harness.load import warm_up_and_timed
from benchmarks.harness.product import Tenant, Tillwatch
from benchmarks.harness.run import PATIENCE_SECONDS, Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stripe_objects import order_id
from benchmarks.harness.stub import Stub

_IDLE_MEDIAN, _LOADED_MEDIAN, _LOADED_P99 = "ms idle, median", "ms at 500/s, median", "ms at 500/s, p99"
_LOADED_RATE = 500
_IDLE_EVENTS = 30
_IDLE_RATE = 3.7
"""Not a round number, so that the events do not keep step with a polling loop."""
_HEAD_START_SECONDS = 0.05
"""The application is already waiting when the webhook is sent."""


async def _tillwatch(run: Run) -> Figures:
    warm_up, loaded = warm_up_and_timed(max(2, run.size))
    idle = range(loaded.stop, loaded.stop + _IDLE_EVENTS)
    tenant = await (await Tillwatch.start(run)).add_tenant("shop", await Stub.start(run, idle.stop))
    await tenant.pay(warm_up)
    idle_ms = await latencies_ms(tenant, "idle", idle, _IDLE_RATE)
    loaded_ms = await latencies_ms(tenant, "loaded", loaded, _LOADED_RATE)
    await tenant.expect_orders(idle.stop, "paid")
    return {
        _IDLE_MEDIAN: statistics.median(idle_ms),
        _LOADED_MEDIAN: statistics.median(loaded_ms),
        _LOADED_P99: p99(loaded_ms),
    }


def p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[98]


async def latencies_ms(tenant: Tenant, phase: str, numbers: range, rate: float) -> list[float]:
    """Events leave on a fixed schedule and are timed from it, so a stall counts against every event that it holds."""
    await tenant.register(numbers)
    version = (await tenant.client.json(tenant.request("GET", f"/orders/{order_id(numbers[0])}")))["version"]
    webhooks = tenant.webhooks(numbers)

    async def deliver(webhook: bytes, at: float) -> None:
        await asyncio.sleep(at - time.monotonic())
        await tenant.client.send(webhook)

    async def time_one(number: int, webhook: bytes, at: float) -> float:
        paid_at, _ = await asyncio.gather(_time_paid(tenant, number, version), deliver(webhook, at))
        return (paid_at - at) * 1000

    async with tenant.run.timed(phase) as clock, asyncio.timeout(PATIENCE_SECONDS):
        timings = []
        for position, (number, webhook) in enumerate(zip(numbers, webhooks, strict=True)):
            begin = clock.started + position / rate
            await asyncio.sleep(begin - time.monotonic())
            timings.append(asyncio.create_task(time_one(number, webhook, begin + _HEAD_START_SECONDS)))
        return await asyncio.gather(*timings)


async def _time_paid(tenant: Tenant, number: int, version: int) -> float:
    while True:
        path = f"/orders/{order_id(number)}?after_version={version}&wait=20"
        order = await tenant.client.json(tenant.request("GET", path))
        if order["status"] == "paid":
            return time.monotonic()
        version = order["version"]


BENCHMARK = Benchmark(
    summary="Webhook to visible status, when idle and at 500 events a second.",
    size=5_000,
    subjects={"tillwatch": _tillwatch},
    targets=[Target(measure=_IDLE_MEDIAN, at_most=100), Target(measure=_LOADED_P99, at_most=250)],
)
