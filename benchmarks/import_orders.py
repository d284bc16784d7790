"""`tillwatch orders import` of a CSV file of new orders, each with a reference. The time includes starting up."""

from functools import partial

from benchmarks.harness.command import PEAK, timed_command
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target

_RATE = "orders/s"


async def _import(run: Run, *, dry_run: bool) -> Figures:
    service = await Tillwatch.start(run, worker=False)
    await service.client.json(service.admin_request("POST", "/v1/tenants", {"id": "shop"}))
    path = run.directory / "orders.csv"
    with path.open("w") as file:
        file.write("id,currency,amount,reference\n")
        file.writelines(f"#{n},USD,{1 + n % 500}.{n % 100:02},web-{n}\n" for n in range(run.size))
    options = ["--tenant", "shop", *(["--dry-run"] if dry_run else [])]
    seconds, peak = await timed_command(run, service.environment, "orders", "import", path, *options)
    for rows in ("orders", "audit WHERE order_id IS NOT NULL"):
        await run.expect_count(0 if dry_run else run.size, f"SELECT count(*) FROM {rows}")
    return {_RATE: run.size / seconds, PEAK: peak}


BENCHMARK = Benchmark(
    summary="Orders imported a second from CSV, each with its audit row, and the command's peak memory.",
    size=500_000,
    subjects={"tillwatch": partial(_import, dry_run=False), "dry-run": partial(_import, dry_run=True)},
    targets=[
        Target(measure=_RATE, at_least=20_000),
        Target(measure=PEAK, at_most=200),
        Target(measure=PEAK, subject="dry-run", at_most=200),
    ],
)
