"""One signed `payment_intent.processing` event for each payment. The gateway says `succeeded`, so a subject must read
it, and the clock stops when the database shows every payment."""

from collections.abc import Sequence
from functools import partial

from benchmarks.harness.load import Client, warm_up_and_timed
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, BestOf, Figures, Target
from benchmarks.harness.stub import Stub
from benchmarks.peers import dj_stripe, sync_engine

RATE = "events/s"
_DJ_STRIPE_SHARE = 40
"""dj-stripe gets one event in this many, so that its run lasts about as long as the others'."""


async def tillwatch(run: Run, *, lists: bool = True, latency_seconds: float = 0) -> Figures:
    warm_up, timed = warm_up_and_timed(run.size)
    stub = await Stub.start(run, timed.stop, lists=lists, latency_seconds=latency_seconds)
    tenant = await (await Tillwatch.start(run)).add_tenant("shop", stub)
    await tenant.pay(warm_up)
    rate = await tenant.apply_rate("events", timed)
    await tenant.expect_orders(timed.stop, "paid")
    return await _figures(run, stub, len(timed), len(timed) / rate)


def best_sync_engine(settings: Sequence[tuple[int, int]], latency_seconds: float = 0) -> BestOf:
    """`settings` are pairs of processes and the size of each one's pool."""

    async def subject(processes: int, pool: int, run: Run) -> Figures:
        warm_up, timed = warm_up_and_timed(run.size)
        stub = await Stub.start(run, timed.stop, latency_seconds=latency_seconds)
        port = await sync_engine.start(run, stub, processes=processes, pool=pool)
        return await _drive_peer(run, stub, port, sync_engine.WEBHOOK_PATH, sync_engine.COUNT_SUCCEEDED, warm_up, timed)

    return BestOf({f"processes={count} pool={pool}": partial(subject, count, pool) for count, pool in settings})


async def _dj_stripe(run: Run, *, workers: int) -> Figures:
    warm_up, timed = warm_up_and_timed(max(1, run.size // _DJ_STRIPE_SHARE))
    stub = await Stub.start(run, timed.stop)
    port = await dj_stripe.start(run, stub, workers=workers)
    return await _drive_peer(run, stub, port, dj_stripe.WEBHOOK_PATH, dj_stripe.COUNT_SUCCEEDED, warm_up, timed)


async def _drive_peer(
    run: Run, stub: Stub, port: int, path: str, count_succeeded: str, warm_up: range, timed: range
) -> Figures:
    client = Client(run, port)
    await client.send_all(stub.webhooks(path, warm_up))
    webhooks = stub.webhooks(path, timed)
    await stub.reset()
    # Both peers answer only after they have stored the payment, so the last answer ends the work.
    async with run.timed("events") as clock:
        await client.send_all(webhooks)
    await run.expect_count(timed.stop, count_succeeded)
    return await _figures(run, stub, len(timed), clock.seconds)


async def _figures(run: Run, stub: Stub, events: int, seconds: float) -> Figures:
    requests = (await stub.stats()).requests
    run.notes.append(f"gateway requests: {dict(requests)}")
    return {RATE: events / seconds, "gateway requests/event": requests.total() / events}


BENCHMARK = Benchmark(
    summary="Events applied a second, from 64 connections, with a gateway that answers at once.",
    size=40_000,
    subjects={
        "tillwatch": tillwatch,
        "tillwatch-no-list": partial(tillwatch, lists=False),
        "sync-engine": best_sync_engine([(1, 20), (1, 5), (1, 10), (1, 40), (2, 10)]),
        "dj-stripe": BestOf({f"workers={count}": partial(_dj_stripe, workers=count) for count in (3, 2, 5)}),
    },
    targets=[
        Target(measure=RATE, versus="sync-engine", at_least=2),
        Target(measure=RATE, subject="tillwatch-no-list", versus="sync-engine", at_least=2),
        Target(measure=RATE, versus="dj-stripe"),
    ],
)
