"""A payment's events come in a burst, and one read answers them all. Lists are off, so each read is counted."""

import asyncio
import time

from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import Stub

_KINDS = ("requires_action", "processing", "amount_capturable_updated", "succeeded")
_FLOOD, _TRICKLE = "reads/payment, 64 senders", "reads/payment, 20 payments a second"
_TRICKLE_PAYMENTS, _TRICKLE_RATE = 100, 20


async def _tillwatch(run: Run) -> Figures:
    flood, trickle = range(run.size), range(run.size, run.size + _TRICKLE_PAYMENTS)
    stub = await Stub.start(run, trickle.stop, lists=False)
    tenant = await (await Tillwatch.start(run)).add_tenant("shop", stub)

    async def bursts(numbers: range) -> list[tuple[bytes, ...]]:
        await tenant.register(numbers)
        await stub.reset()
        return list(zip(*(tenant.webhooks(numbers, kind) for kind in _KINDS), strict=True))

    async def reads_each(numbers: range) -> float:
        await tenant.until_idle()
        return (await stub.stats()).requests.total() / len(numbers)

    await tenant.client.send_all(webhook for burst in await bursts(flood) for webhook in burst)
    figures = {_FLOOD: await reads_each(flood)}
    waiting, started = await bursts(trickle), time.monotonic()
    for position, burst in enumerate(waiting):
        await asyncio.sleep(started + position / _TRICKLE_RATE - time.monotonic())
        for webhook in burst:
            await tenant.client.send(webhook)
    figures[_TRICKLE] = await reads_each(trickle)
    await run.expect_count(trickle.stop * len(_KINDS), "SELECT count(*) FROM events")
    return figures


BENCHMARK = Benchmark(
    summary="Gateway reads for four events of each payment, sent one after another.",
    size=5_000,
    subjects={"tillwatch": _tillwatch},
    targets=[Target(measure=_FLOOD, at_most=1.2), Target(measure=_TRICKLE, at_most=1.2)],
)
