"""The backlog after an outage, at a budget that a real gateway would allow. The events arrive in no order."""

import random
from functools import partial

from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import Stub

_BUDGET = 20
_RATE = "payments/s"
_SINGLE_SHARE = 50
"""Read one by one, the whole backlog would take minutes at a rate that is plain after seconds."""


async def _tillwatch(run: Run, *, lists: bool) -> Figures:
    numbers = range(run.size if lists else max(1, run.size // _SINGLE_SHARE))
    stub = await Stub.start(run, numbers.stop, lists=lists, latency_seconds=0.1)
    service = await Tillwatch.start(run, worker=False)
    tenant = await service.add_tenant("shop", stub, requests_per_second=_BUDGET)
    await tenant.register(numbers)
    await tenant.client.send_all(tenant.webhooks(random.Random(1).sample(numbers, len(numbers))))
    async with run.timed("backlog") as clock:
        service.start_worker()
        await tenant.until_idle()
    await tenant.expect_orders(numbers.stop, "paid")
    stats = await stub.stats()
    seconds = clock.started + clock.seconds - stats.first_request_at
    return {_RATE: len(numbers) / seconds, "seconds": seconds, "gateway requests": stats.requests.total()}


BENCHMARK = Benchmark(
    summary="A backlog drained at 20 gateway requests a second, each answered in 100 ms.",
    size=10_000,
    subjects={"tillwatch": partial(_tillwatch, lists=True), "one-read-each": partial(_tillwatch, lists=False)},
    targets=[Target(measure=_RATE, versus="one-read-each", at_least=25)],
)
