"""The workload of `events`, before and after the database gains a thousand tenants and ten million events."""

from benchmarks.harness.product import Tenant, Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import Stub

_TENANTS = 1000
_STORED_PER_TIMED = 500
_CROWDED = "crowded / empty, one busy tenant"
_SPREAD = "crowded / empty, all tenants busy, single reads"

# Ids that sort among the timed ones. Their bodies are gone, as they are after thirty days.
_STORE_EVENTS = """
    INSERT INTO events (tenant_id, account_id, id, type, subject)
    SELECT tenant_id, id, 'evt_' || n || md5(tenant_id || n), 'payment_intent.succeeded', 'pi_' || n || md5(tenant_id)
    FROM accounts, generate_series(1, %s) AS n ORDER BY 1, 3"""
# The console's charts would have counted them long ago.
_COUNT_AS_SEEN = """
    INSERT INTO activity_cursors SELECT tenant_id, id, (SELECT max(seq) FROM events) FROM accounts
    ON CONFLICT (tenant_id, account_id) DO UPDATE SET seq = excluded.seq"""


async def _tillwatch(run: Run) -> Figures:
    warm_up, empty, crowded, spread = (range(run.size * part, run.size * (part + 1)) for part in range(4))
    service = await Tillwatch.start(run)
    listing, single = await Stub.start(run, spread.stop), await Stub.start(run, spread.stop, lists=False)
    busy, plain = await service.add_tenant("shop", listing), await service.add_tenant("plain", single)
    await busy.pay(warm_up)
    alone, alone_single = await busy.apply_rate("empty", empty), await plain.apply_rate("empty, single", empty)
    others = [await service.add_tenant(f"shop-{number}", single) for number in range(_TENANTS - 2)]
    async with run.database.transaction():
        await run.database.execute(_STORE_EVENTS, [run.size * _STORED_PER_TIMED // _TENANTS])
        await run.database.execute(_COUNT_AS_SEEN)
    await run.database.execute("VACUUM events")
    among_many, everyone = await busy.apply_rate("crowded", crowded), await _spread_rate(run, others, spread)
    await run.expect_count(0, "SELECT count(*) FROM orders WHERE status <> 'paid'")
    return {
        "events/s, one busy tenant": among_many,
        "events/s, all tenants busy": everyone,
        _CROWDED: among_many / alone,
        _SPREAD: everyone / alone_single,
    }


async def _spread_rate(run: Run, tenants: list[Tenant], numbers: range) -> float:
    for place, tenant in enumerate(tenants):
        await tenant.register(numbers[place :: len(tenants)])
    webhooks = [tenants[place % len(tenants)].webhooks([number])[0] for place, number in enumerate(numbers)]
    async with run.timed("spread") as clock:
        await tenants[0].client.send_all(webhooks)
        await tenants[0].until_idle()
    return len(numbers) / clock.seconds


BENCHMARK = Benchmark(
    summary="Events applied a second with 1,000 tenants and 500 stored events for each timed one.",
    size=20_000,
    subjects={"tillwatch": _tillwatch},
    targets=[Target(measure=_CROWDED, at_least=0.8), Target(measure=_SPREAD, at_least=0.8)],
)
