"""Every route, console page and command, on the largest tenant of a small installation and of a large one."""

import json
import secrets
from functools import partial

from benchmarks.harness import history
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import Stub
from benchmarks.tours import commands, pages, routes
from benchmarks.tours.tour import Tour
from sandbox import Sandbox

_ROUNDS = 3
# The worker would change the history, so it is started last.
_TOURS = {"page": pages.visit, "route": routes.visit, "command": commands.visit, "start-up": commands.start_up}


async def _prepare(run: Run, service: Tillwatch, stub: Stub) -> Tour:
    async def call(method: str, path: str, body: object = None) -> dict:
        return await service.client.json(service.admin_request(method, path, body))

    tour = Tour(run, service, stub, run.cleanup.enter_context(Sandbox()), await history.landmarks(run))
    await call("PUT", "/v1/tenants/t0/accounts/adyen", tour.sandbox.merchant("adyen").account())
    [webhook] = stub.webhooks("/webhooks/t0/stripe", [0])
    await service.client.send_all([webhook])
    key = {"name": "timing", "role": "read"}
    tour.names |= {
        "stub": stub.url,
        "fresh_event": json.loads(webhook.partition(b"\r\n\r\n")[2])["id"],
        "delivery": (await call("GET", "/v1/tenants/t0/subscriptions/shop/deliveries"))["items"][0]["id"],
        "tenant_key": (await call("POST", "/v1/tenants/t0/keys", key))["id"],
        "platform_key": (await call("POST", "/v1/keys", key))["id"],
    }
    return tour


async def measure(run: Run, service: Tillwatch, stub: Stub) -> Figures:
    tour, figures = await _prepare(run, service, stub), {}
    async with run.timed("tours"):
        for kind, visit in _TOURS.items():
            for _ in range(_ROUNDS):
                tour.names["new"] = f"n{secrets.token_hex(6)}"
                await visit(tour)
            medians = tour.take_medians()
            figures[f"ms, slowest {kind}"] = max(medians.values())
            figures |= {f"ms, {kind} {step}": each for step, each in medians.items()}
    return figures


async def _installation(run: Run, *, tenants: int, share: int) -> Figures:
    service, stub = await Tillwatch.start(run, worker=False), await Stub.start(run, 1)
    await history.write(run, service, stub, tenants, max(run.size // share, 5000))
    return await measure(run, service, stub)


BENCHMARK = Benchmark(
    summary=f"Median of {_ROUNDS} rounds. The large has this many orders in 1,000 tenants, and twice as many events.",
    size=5_000_000,
    subjects={
        "small": partial(_installation, tenants=1, share=1000),
        "large": partial(_installation, tenants=1000, share=1),
    },
    targets=[Target(measure="ms, slowest page", subject="large", at_most=200)],
)
