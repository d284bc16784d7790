"""A quiet tenant's time from webhook to status, while one tenant floods us and another's gateway hangs."""

import asyncio
import contextlib
import itertools
import statistics
import time

from benchmarks.harness.load import Client
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import BenchmarkError, Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import Stub
from benchmarks.latency import latencies_ms, p99

_P99 = "ms, p99"
_QUIET_RATE = 19.3
_FLOOD_PER_QUIET = 300
_HANGING_PAYMENTS = 5000
_FORGERS = 32


async def _tillwatch(run: Run) -> Figures:
    quiet_numbers, flood_numbers = range(max(2, run.size)), range(run.size * _FLOOD_PER_QUIET)
    service = await Tillwatch.start(run)
    quiet = await service.add_tenant("quiet", await Stub.start(run, quiet_numbers.stop))
    loud = await service.add_tenant("loud", await Stub.start(run, flood_numbers.stop, lists=False))
    stuck = await service.add_tenant("stuck", await Stub.start(run, _HANGING_PAYMENTS, latency_seconds=600))
    await loud.register(flood_numbers)
    await stuck.client.send_all(stuck.webhooks(range(_HANGING_PAYMENTS)))
    authentic = loud.webhooks(flood_numbers)
    forged = authentic[0].replace(b",v1=", b",v1=0")
    flooder, refused = Client(run, service.port), itertools.count()

    async def forge() -> None:
        while True:
            with contextlib.suppress(BenchmarkError):
                await flooder.send(forged)
                raise AssertionError("A forged webhook was accepted.")
            next(refused)

    started = time.monotonic()
    noise = [asyncio.create_task(flooder.send_all(itertools.cycle(authentic)))]
    noise += [asyncio.create_task(forge()) for _ in range(_FORGERS)]
    try:
        latencies = await latencies_ms(quiet, "quiet", quiet_numbers, _QUIET_RATE)
        for task in noise:
            if task.done():
                task.result()
    finally:
        for task in noise:
            task.cancel()
    seconds = time.monotonic() - started
    stored = await run.scalar("SELECT count(*) FROM events WHERE tenant_id = 'loud'")
    return {
        _P99: p99(latencies),
        "ms, median": statistics.median(latencies),
        "flood stored/s": stored / seconds,
        "forgeries refused/s": next(refused) / seconds,
    }


BENCHMARK = Benchmark(
    summary="Webhook to visible status for a quiet tenant, beside a flood, forgeries and a gateway that hangs.",
    size=300,
    subjects={"tillwatch": _tillwatch},
    targets=[Target(measure=_P99, at_most=1000)],
)
