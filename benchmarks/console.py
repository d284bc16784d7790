"""Each console page's time, for the admin token, on the tenant that holds half of all orders."""

import asyncio
import re
import statistics
import time
from pathlib import Path

import aiohttp

from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import BenchmarkError, Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from store import activity
from store.database import Database

_TENANTS = 1000
_LOADS = 9
_SLOWEST = "ms, slowest page"
_LARGE = "/t/t0"


async def _add_tenants(service: Tillwatch) -> None:
    def account(number: int) -> bytes:
        secrets = {"credentials": {"api_key": f"sk_test_{number}"}, "webhook_secrets": ["whsec_benchmark"]}
        # No worker runs, so this address is never called.
        settings = {"gateway": "stripe", "mode": "test", "base_url": "http://127.0.0.1:9", **secrets}
        return service.admin_request("PUT", f"/v1/tenants/t{number}/accounts/stripe", settings)

    numbers = range(_TENANTS)
    await service.client.send_all((service.admin_request("POST", "/v1/tenants", {"id": f"t{n}"}) for n in numbers), 4)
    await service.client.send_all(map(account, numbers), 4)
    subscription = {"url": "https://shop.example/tillwatch"}
    await service.client.json(service.admin_request("PUT", "/v1/tenants/t0/subscriptions/shop", subscription))


async def _seed(run: Run) -> None:
    for name, value in (("orders", run.size), ("tenants", _TENANTS)):
        await run.scalar("SELECT set_config(%s, %s, false)", f"benchmark.{name}", str(value))
    await run.database.execute(await asyncio.to_thread(Path(__file__).with_suffix(".sql").read_bytes))
    await run.expect_count(run.size, "SELECT count(*) FROM orders")
    database = Database(run.database_url)
    counted = "SELECT sum(seq) FROM activity_cursors"
    before = None
    while before != (before := await run.scalar(counted)):
        await database.run(activity.fold_events)
        await database.run(activity.fold_audit)
    await database.engine.dispose()


async def _pages(run: Run) -> dict[str, str]:
    order = await run.scalar("SELECT max(order_id) FROM intents WHERE tenant_id = 't0' AND state = 'pending'")
    payment = await run.scalar("SELECT id FROM payments WHERE tenant_id = 't0' AND order_id = %s", order)
    event = await run.scalar("SELECT id FROM events WHERE tenant_id = 't0' AND subject = %s", payment)
    across = [
        "/",
        "/?span=day",
        "/flagged",
        "/tenants",
        "/settings",
        "/new-tenant",
        "/search?q=t99",
        f"/search?q={event}",
    ]
    within = [
        *("", "?span=day", "/search?q=order-", f"/search?q={payment}", "/audit", "/settings", "/accounts/stripe"),
        *("/orders", "/orders?status=open", "/orders?attention=on", f"/orders/{order}"),
        *(f"/queue?view={view}" for view in ("unsettled", "needs_review", "failed", "all")),
        *("/queue?view=all&kind=void", "/queue/force", f"/orders/{order}/intents/capture/force"),
        *(f"/events?outcome={outcome}" for outcome in ("", "waiting", "unmatched", "ignored", "not_found")),
        f"/event?account=stripe&id={event}",
        *(f"/notifications?state={state}" for state in ("", "failed", "pending")),
        *("/subscriptions/shop/redeliver", "/new-account"),
    ]
    paths = [*across, *(_LARGE + path for path in within)]
    return {path.replace(event, "EVENT").replace(payment, "PAYMENT").replace(order, "ORDER"): path for path in paths}


async def _load(browser: aiohttp.ClientSession, address: str) -> float:
    began = time.monotonic()
    async with browser.get(address) as answer:
        if "Sign out" not in await answer.text() or answer.status != 200:
            raise BenchmarkError(f"{address} was answered {answer.status}, or not as to someone signed in.")
    return (time.monotonic() - began) * 1000


async def _tillwatch(run: Run) -> Figures:
    service = await Tillwatch.start(run, worker=False)
    await _add_tenants(service)
    await _seed(run)
    pages, console = await _pages(run), f"{service.environment['TILLWATCH_PUBLIC_URL']}/console"
    # aiohttp keeps cookies of a bare IP address only when told to.
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser, run.timed("pages"):
        [token] = re.findall(r'name="csrf" value="(\w+)"', await (await browser.get(f"{console}/sign-in")).text())
        fields = {"csrf": token, "key": service.environment["TILLWATCH_ADMIN_TOKEN"]}
        await (await browser.post(f"{console}/sign-in", data=fields)).read()
        times = {
            f"ms, {name}": statistics.median([await _load(browser, console + path) for _ in range(_LOADS)])
            for name, path in pages.items()
        }
    return {_SLOWEST: max(times.values()), **times}


BENCHMARK = Benchmark(
    summary=f"Median of {_LOADS} loads of each console page, with this many orders in {_TENANTS:,} tenants.",
    size=1_000_000,
    subjects={"tillwatch": _tillwatch},
    targets=[Target(measure=_SLOWEST, at_most=200)],
)
