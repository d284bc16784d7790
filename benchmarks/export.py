"""`tillwatch movements export` of one month. The payments are written by SQL, each with an order and one capture."""

from benchmarks.harness.command import PEAK, timed_command
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import BenchmarkError, Run
from benchmarks.harness.spec import Benchmark, Figures, Target

_ORDERS = """
    INSERT INTO orders (tenant_id, id, reference, amount, currency, status, authorized, captured, refunded,
                        refund_pending, disputed, charged_back, attention, dismissed, version, created_at, updated_at)
    SELECT 'shop', '#' || n, '#' || n, 1999, 'USD', 'paid', 0, 1999, 0, 0, 0, 0, '{}', '{}', 2, now(), now()
    FROM generate_series(1, %s) AS n"""
_PAYMENTS = """
    INSERT INTO payments (tenant_id, account_id, id, order_id, reference, mode, closed, changed_at, snapshot)
    SELECT 'shop', 'stripe', 'pi_' || md5(n::text), '#' || n, '#' || n, 'test', false, now(), json_build_object(
        'status', 'captured', 'gateway_status', 'succeeded', 'amount', 1999, 'currency', 'USD', 'mode', 'test',
        'reference', '#' || n, 'created_at', at, 'captures', json_build_array(
            json_build_object('id', 'ch_' || md5(n::text), 'amount', 1999, 'state', 'succeeded', 'at', at)))
    FROM generate_series(1, %(size)s) AS n,
         LATERAL (SELECT timestamptz '2026-01-01Z' + interval '30 days' * (n::float / %(size)s) AS at) AS spread"""


async def _export(run: Run) -> Figures:
    service = await Tillwatch.start(run, worker=False)
    await service.client.json(service.admin_request("POST", "/v1/tenants", {"id": "shop"}))
    await run.database.execute(_ORDERS, [run.size])
    await run.database.execute(_PAYMENTS, {"size": run.size})
    path = run.directory / "january.csv"
    options = ["--tenant", "shop", "--from", "2026-01-01", "--to", "2026-02-01", "--output", path]
    seconds, peak = await timed_command(run, service.environment, "movements", "export", *options)
    with path.open("rb") as file:
        if (rows := sum(1 for _ in file) - 1) != run.size:
            raise BenchmarkError(f"Expected {run.size} movements, found {rows}.")
    return {"movements/s": run.size / seconds, PEAK: peak}


BENCHMARK = Benchmark(
    summary="Movements exported a second as CSV, and the command's peak memory.",
    size=1_000_000,
    subjects={"tillwatch": _export},
    targets=[Target(measure=PEAK, at_most=200)],
)
