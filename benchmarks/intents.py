"""Captures of authorized payments: how fast they are accepted and settled, and how soon one leaves when idle."""

import asyncio
import statistics
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from benchmarks.harness.load import warm_up_and_timed
from benchmarks.harness.product import Tenant, Tillwatch
from benchmarks.harness.run import BenchmarkError, Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stripe_objects import order_id
from benchmarks.harness.stub import Stub

_ACCEPTED, _SETTLED, _DEPARTURE = "accepted/s", "settled/s", "ms to the gateway when idle, median"
_IDLE_INTENTS = 15
_IDLE_GAP_SECONDS = 0.27
_CROWD_PER_INTENT = 20
"""At the default size, 100,000 intents that are not due: half paused, half waiting."""
_SUCCEEDED = "SELECT count(*) FROM intents WHERE tenant_id = %s AND state = 'succeeded'"


async def _tillwatch(run: Run, *, crowded: bool = False) -> Figures:
    warm_up, timed = warm_up_and_timed(run.size)
    idle = range(timed.stop, timed.stop + _IDLE_INTENTS)
    waiting = range(idle.stop, idle.stop + (run.size * _CROWD_PER_INTENT // 2 if crowded else 0))
    service = await Tillwatch.start(run)
    tenant = await _authorized_tenant(run, service, "shop", waiting.stop)
    paused = await _add_crowd(service, tenant, waiting) if crowded else None
    await tenant.client.send_all(_captures(tenant, warm_up))
    await _until_settled(tenant, warm_up.stop)

    service.stop_worker()
    captures = _captures(tenant, timed)
    async with run.timed("accept") as accepting:
        await tenant.client.send_all(captures)
    figures = {_ACCEPTED: len(timed) / accepting.seconds, _SETTLED: await _settle(service, tenant, timed)}
    figures[_DEPARTURE] = statistics.median([await _departure_ms(tenant, number) for number in idle])

    await tenant.expect_orders(idle.stop, "paid")
    await _expect_captures(tenant, len(timed) + len(idle))
    if paused:
        await _expect_captures(paused, 0)
    return figures


async def _authorized_tenant(run: Run, service: Tillwatch, name: str, orders: int) -> Tenant:
    tenant = await service.add_tenant(name, await Stub.start(run, orders, status="requires_capture"))
    await tenant.register(range(orders))
    await tenant.client.send_all(tenant.webhooks(range(orders), "amount_capturable_updated", "requires_capture"))
    await tenant.until_applied()
    return tenant


async def _add_crowd(service: Tillwatch, tenant: Tenant, waiting: range) -> Tenant:
    """Give this tenant intents that are due tomorrow, and a second one, which is returned, as many under a pause."""
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    await tenant.client.send_all(_captures(tenant, waiting, not_before=tomorrow))
    paused = await _authorized_tenant(tenant.run, service, "paused", len(waiting))
    await service.client.json(service.admin_request("POST", "/v1/tenants/paused/intents/pause", {"reason": "Crowd"}))
    await paused.client.send_all(_captures(paused, range(len(waiting))))
    return paused


def _captures(tenant: Tenant, numbers: range, **fields: str) -> list[bytes]:
    body = {"kind": "capture", **fields}
    return [tenant.request("PUT", f"/orders/{order_id(number)}/intents/capture", body) for number in numbers]


async def _settle(service: Tillwatch, tenant: Tenant, timed: range) -> float:
    await tenant.stub.reset()
    async with tenant.run.timed("settle") as clock:
        service.start_worker()
        await _until_captured(tenant, len(timed))
        await _until_settled(tenant, timed.stop)
    stats = await tenant.stub.stats()
    tenant.run.notes.append(f"gateway requests: {dict(stats.requests)}")
    # From the first request, which leaves out the worker's start-up.
    return len(timed) / (clock.started + clock.seconds - stats.first_request_at)


async def _departure_ms(tenant: Tenant, number: int) -> float:
    await asyncio.sleep(_IDLE_GAP_SECONDS)
    captured = (await tenant.stub.stats()).requests["capture"]
    sent_at = time.monotonic()
    await tenant.client.json(_captures(tenant, range(number, number + 1))[0])
    await _until_captured(tenant, captured + 1)
    await _until_settled(tenant, number + 1)
    return ((await tenant.stub.stats()).last_capture_at - sent_at) * 1000


async def _until_captured(tenant: Tenant, count: int) -> None:
    """Asking the stub is far cheaper than counting intents, so the database is asked only at the very end."""

    async def captured() -> bool:
        return (await tenant.stub.stats()).requests["capture"] >= count

    await tenant.run.until("the captures to reach the gateway", captured)


async def _until_settled(tenant: Tenant, count: int) -> None:
    await tenant.run.until(
        "the intents to succeed", lambda: tenant.run.scalar(f"SELECT ({_SUCCEEDED}) >= %s", tenant.id, count)
    )


async def _expect_captures(tenant: Tenant, count: int) -> None:
    requests = (await tenant.stub.stats()).requests
    if requests["capture"] != count or requests["double capture"]:
        raise BenchmarkError(f"Expected {count} captures for {tenant.id}, each once; the gateway saw {dict(requests)}.")


BENCHMARK = Benchmark(
    summary=f"Captures from 64 connections; `crowded` adds {_CROWD_PER_INTENT} times as many that wait or are paused.",
    size=5_000,
    subjects={"tillwatch": _tillwatch, "tillwatch-crowded": partial(_tillwatch, crowded=True)},
    targets=[
        Target(measure=_ACCEPTED, at_least=1000),
        Target(measure=_SETTLED, at_least=500),
        Target(measure=_DEPARTURE, at_most=100),
        Target(measure=_ACCEPTED, subject="tillwatch-crowded", versus="tillwatch", at_least=0.9),
        Target(measure=_SETTLED, subject="tillwatch-crowded", versus="tillwatch", at_least=0.9),
    ],
)
