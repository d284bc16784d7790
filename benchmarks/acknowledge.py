"""What it costs to commit an event before answering, against an endpoint that stores nothing."""

from functools import partial

from benchmarks.harness.load import warm_up_and_timed
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import WEBHOOK_SECRET, Stub
from benchmarks.peers import asgi

_RATE = "acknowledgements/s"


async def _tillwatch(run: Run) -> Figures:
    _, timed = warm_up_and_timed(run.size)
    tenant = await (await Tillwatch.start(run, worker=False)).add_tenant("shop", await Stub.start(run, timed.stop))
    rate = await tenant.client.rate("acknowledge", tenant.webhooks)
    await run.expect_count(timed.stop, "SELECT count(*) FROM events")
    return {_RATE: rate}


async def _bare_starlette(run: Run) -> Figures:
    stub = await Stub.start(run, run.size)
    client = await asgi.start(run, "bare_starlette", {"WEBHOOK_SECRET": WEBHOOK_SECRET})
    return {_RATE: await client.rate("acknowledge", partial(stub.webhooks, "/webhooks"))}


BENCHMARK = Benchmark(
    summary="Durable acknowledgements a second, from 64 connections, by one server process with no worker.",
    size=40_000,
    subjects={"tillwatch": _tillwatch, "bare-starlette": _bare_starlette},
    targets=[Target(measure=_RATE, versus="bare-starlette", at_least=0.6)],
)
