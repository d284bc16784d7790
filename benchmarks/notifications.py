"""Orders are registered while no worker runs, and each owes one signed notification. The clock runs from the first
post to the moment when the delivery log shows them all. The subscriber is in this process, and answers at once."""

import asyncio
import time
from functools import partial
from typing import Any

import httptools

from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import BenchmarkError, Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from benchmarks.harness.stub import Stub

RATE = "notifications/s"
_CAUGHT_UP = (
    "SELECT after_seq = (SELECT max(seq) FROM audit WHERE tenant_id = 'shop') FROM subscriptions WHERE name = 'live'"
)


class _Endpoint(asyncio.Protocol):
    """Notes when each message id first came. One that is not `alive` takes requests and never answers."""

    def __init__(self, arrivals: dict[bytes, float], *, alive: bool) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._arrivals = arrivals
        self._alive = alive

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name == b"webhook-id":
            self._arrivals.setdefault(value, time.monotonic())

    def on_message_complete(self) -> None:
        if self._alive:
            self._transport.write(b"HTTP/1.1 204 No Content\r\n\r\n")


async def _subscribe(run: Run, service: Tillwatch, name: str) -> dict[bytes, float]:
    arrivals: dict[bytes, float] = {}
    endpoint = partial(_Endpoint, arrivals, alive=name == "live")
    server = await asyncio.get_running_loop().create_server(endpoint, "127.0.0.1", 0)
    run.cleanup.callback(server.close)
    # By name, since the server was started without the allowed network and would refuse the address.
    body = {"url": f"http://localhost:{server.sockets[0].getsockname()[1]}/"}
    await service.client.json(service.admin_request("PUT", f"/v1/tenants/shop/subscriptions/{name}", body))
    return arrivals


async def tillwatch(run: Run, *, beside_dead: bool = False) -> Figures:
    service = await Tillwatch.start(run, worker=False)
    tenant = await service.add_tenant("shop", await Stub.start(run, 1))
    unanswered = await _subscribe(run, service, "dead") if beside_dead else {}
    arrivals = await _subscribe(run, service, "live")
    await tenant.register(range(run.size))
    async with run.timed("notifications"):
        service.start_worker()
        await run.until("every notification", lambda: run.scalar(_CAUGHT_UP))
        ended = time.monotonic()
    await run.expect_count(run.size, "SELECT count(*) FROM deliveries WHERE state = 'delivered'")
    if len(arrivals) != run.size or (beside_dead and not unanswered):
        raise BenchmarkError(f"{len(arrivals)} of {run.size} came, and the dead subscriber got {len(unanswered)}.")
    return {RATE: run.size / (ended - min(arrivals.values()))}


BENCHMARK = Benchmark(
    summary="Notifications a second from one worker to one subscriber, alone and beside one that never answers.",
    size=20_000,
    subjects={"tillwatch": tillwatch, "tillwatch-dead-subscriber": partial(tillwatch, beside_dead=True)},
    targets=[
        Target(measure=RATE, at_least=1000),
        Target(measure=RATE, subject="tillwatch-dead-subscriber", at_least=1000),
        Target(measure=RATE, subject="tillwatch-dead-subscriber", versus="tillwatch", at_least=0.9),
    ],
)
