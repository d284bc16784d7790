"""The workload of `events` in an installation of a thousand tenants and ten million events, beside an empty one."""

from collections.abc import Awaitable, Callable
from functools import partial
from statistics import harmonic_mean

from benchmarks.harness.product import Tenant, Tillwatch
from benchmarks.harness.run import Run, fresh_run, private_servers
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import Stub

_TENANTS = 1000
_STORED_PER_TIMED = 500
_CROWDED = "crowded / empty, one busy tenant"
_SPREAD = "crowded / empty, all tenants busy, single reads"

_Rate = Callable[[range], Awaitable[float]]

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
    warm_up, *parts = (range(run.size * part, run.size * (part + 1)) for part in range(3))
    servers = run.cleanup.enter_context(private_servers())
    twin = await run.cleanup.enter_async_context(fresh_run(servers, run.size, verbose=run.verbose))
    twin.notes = run.notes
    busy, others = await _installation(run, _TENANTS, parts[-1].stop)
    await _store_events(run)
    alone, [plain] = await _installation(twin, 2, parts[-1].stop)
    for tenant in (busy, alone):
        await tenant.pay(warm_up)
    by_list = await _in_turn(partial(busy.apply_rate, "crowded"), partial(alone.apply_rate, "empty"), parts)
    singly = await _in_turn(partial(_spread_rate, run, others), partial(plain.apply_rate, "empty, single"), parts)
    for each in (run, twin):
        await each.expect_count(0, "SELECT count(*) FROM orders WHERE status <> 'paid'")
    return {
        "events/s, one busy tenant": by_list[0],
        "events/s, all tenants busy": singly[0],
        _CROWDED: by_list[0] / by_list[1],
        _SPREAD: singly[0] / singly[1],
    }


async def _installation(run: Run, tenants: int, payments: int) -> tuple[Tenant, list[Tenant]]:
    """One tenant whose gateway has a list, and the others."""
    service = await Tillwatch.start(run)
    listing, single = await Stub.start(run, payments), await Stub.start(run, payments, lists=False)
    busy = await service.add_tenant("shop", listing)
    return busy, [await service.add_tenant(f"shop-{number}", single) for number in range(tenants - 1)]


async def _store_events(run: Run) -> None:
    async with run.database.transaction():
        await run.database.execute(_STORE_EVENTS, [run.size * _STORED_PER_TIMED // _TENANTS])
        await run.database.execute(_COUNT_AS_SEEN)
    await run.database.execute("VACUUM events")


async def _in_turn(crowded: _Rate, empty: _Rate, parts: list[range]) -> tuple[float, float]:
    """Each goes first once, so that a drift in the machine's speed favours neither."""
    first, second = parts
    rates = [await crowded(first), await empty(first), await empty(second), await crowded(second)]
    return harmonic_mean((rates[0], rates[3])), harmonic_mean(rates[1:3])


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
