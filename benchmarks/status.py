"""Single reads of paid orders. Each order is read once, in a shuffled order, so no cache can answer."""

import random
from functools import partial

from benchmarks.harness.load import request, warm_up_and_timed
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, BestOf, Figures, Target
from benchmarks.harness.stripe_objects import AMOUNT, order_id
from benchmarks.harness.stub import Stub
from benchmarks.peers import asgi

_RATE = "reads/s"
_PLAIN_ORDERS = f"""
    CREATE TABLE orders AS
    SELECT 'shop' AS tenant_id, id, 'paid' AS status, {AMOUNT} AS amount, 'USD' AS currency, 0 AS authorized,
           {AMOUNT} AS captured, 0 AS refunded, 0 AS disputed, 2 AS version, now() AS checked_at
    FROM unnest(%s::text[]) AS id"""


def _paths(numbers: range) -> list[str]:
    return [f"/orders/{order_id(number)}" for number in random.Random(0).sample(numbers, len(numbers))]


async def _tillwatch(run: Run) -> Figures:
    orders = range(warm_up_and_timed(run.size)[1].stop)
    tenant = await (await Tillwatch.start(run)).add_tenant("shop", await Stub.start(run, len(orders)))
    await tenant.pay(orders)

    def reads(numbers: range) -> list[bytes]:
        return [tenant.request("GET", path) for path in _paths(numbers)]

    return {_RATE: await tenant.client.rate("status", reads)}


async def _plain_fastapi(run: Run, *, pool: int) -> Figures:
    orders = range(warm_up_and_timed(run.size)[1].stop)
    await run.database.execute(_PLAIN_ORDERS, [[order_id(number) for number in orders]])
    await run.database.execute("ALTER TABLE orders ADD PRIMARY KEY (tenant_id, id)")
    client = await asgi.start(run, "plain_fastapi", {**run.libpq_environment, "POOL": str(pool)})

    def reads(numbers: range) -> list[bytes]:
        return [request("GET", f"/v1/tenants/shop{path}") for path in _paths(numbers)]

    return {_RATE: await client.rate("status", reads)}


BENCHMARK = Benchmark(
    summary="Single status reads a second, from 64 connections, by one server process.",
    size=20_000,
    subjects={
        "tillwatch": _tillwatch,
        "plain-fastapi": BestOf({f"pool={pool}": partial(_plain_fastapi, pool=pool) for pool in (10, 5, 64)}),
    },
    targets=[Target(measure=_RATE, versus="plain-fastapi", at_least=2)],
)
