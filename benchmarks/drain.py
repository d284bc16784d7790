"""A great backlog is taken in with no worker, and then drained, while each process's memory is watched."""

import time

from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stripe_objects import order_id
from benchmarks.harness.stub import Stub

_PARTS = 50
_EARLY = _PARTS // 5
_PEAKS = ("server MB, peak", "worker MB, peak")
_GROWTH = "MB, greatest growth after the first fifth"


async def _tillwatch(run: Run) -> Figures:
    step = max(1, run.size // _PARTS)
    parts = [range(step * part, step * (part + 1)) for part in range(_PARTS)]
    service = await Tillwatch.start(run, worker=False)
    tenant = await service.add_tenant("shop", await Stub.start(run, parts[-1].stop))
    server, worker = [], []
    for part in parts:
        await tenant.register(part)
        await tenant.client.send_all(tenant.webhooks(part))
        server.append(run.watched["serve"].memory_info().rss / 1e6)
    service.start_worker()
    started = time.monotonic()
    for part in parts:
        query = "SELECT status = 'paid' FROM orders WHERE tenant_id = 'shop' AND id = %s"
        await run.until("the backlog", lambda last=part[-1], query=query: run.scalar(query, order_id(last)))
        worker.append(run.watched["worker"].memory_info().rss / 1e6)
    await tenant.until_idle()
    rate = parts[-1].stop / (time.monotonic() - started)
    await tenant.expect_orders(parts[-1].stop, "paid")
    growth = max(max(sizes) - max(sizes[:_EARLY]) for sizes in (server, worker))
    return {"events/s drained": rate, _PEAKS[0]: max(server), _PEAKS[1]: max(worker), _GROWTH: growth}


BENCHMARK = Benchmark(
    summary="Memory while a backlog of events is stored and drained.",
    size=1_000_000,
    subjects={"tillwatch": _tillwatch},
    targets=[*(Target(measure=peak, at_most=200) for peak in _PEAKS), Target(measure=_GROWTH, at_most=20)],
)
