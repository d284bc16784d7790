"""Each request at a usual size and at ten times that, on a fresh server, so that memory is the request's own."""

import asyncio
import json
import statistics
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from benchmarks.harness.load import request, signed_webhooks
from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import BenchmarkError, Run
from benchmarks.harness.spec import Benchmark, Figures, Target
from gateways.registry import GATEWAYS
from sandbox import Sandbox

_TIME, _MEMORY = "ms, median", "MB that a process grew"
_MEMORY_FLOOR = 1.0  # Less than this is the allocator's noise.
_TERMS = {"amount": 100_000, "currency": "USD"}
_BULK = 1000
_ADYEN_ITEMS = 200
_SQUARE_REFUNDS_MAX = 20


class _Shop:
    def __init__(self, run: Run, service: Tillwatch, sandbox: Sandbox) -> None:
        self.run, self.service, self._sandbox = run, service, sandbox

    def request(self, method: str, path: str, body: object = None) -> bytes:
        return self.service.admin_request(method, f"/v1/tenants/shop{path}", body)

    async def call(self, method: str, path: str, body: object = None) -> dict:
        return await self.service.client.json(self.request(method, path, body))

    async def connect(self, gateway: str) -> None:
        self.merchant = self._sandbox.merchant(gateway)
        saved = await self.call("PUT", "/accounts/main", self.merchant.account() | {"requests_per_second": 10_000})
        self.merchant.webhook_url = saved["webhook_url"]

    async def paid_order(self, gateway: str = "stripe", refunds: int = 0) -> None:
        self.service.start_worker()
        await self.connect(gateway)
        payment = self.merchant.pay(_TERMS["amount"])
        for _ in range(refunds):
            self.merchant.refund(payment, 1)
        if not GATEWAYS[gateway].spec.readable:
            await self.service.client.send_all(signed_webhooks(self.merchant, self.merchant.events))
        await self.call("PUT", "/orders/A", _TERMS | {"payments": [{"account": "main", "id": payment}]})
        if (order := await self.call("POST", "/orders/A/sync?wait=60"))["refunded"] != refunds:
            raise BenchmarkError(f"The order does not show its {refunds} refunds: {order}")

    def bulk(self, first: int, count: int) -> bytes:
        return self.request("PUT", "/orders", {"orders": [_TERMS | {"id": f"#{first + n}"} for n in range(count)]})


_Case = Callable[[_Shop, int], Awaitable[list[bytes]]]
"""Sets the scene for a size, and gives the requests to time."""


async def _webhook(gateway: str, shop: _Shop, size: int) -> list[bytes]:
    """`size` is in bytes, made up of an invoice's lines."""
    await shop.connect(gateway)
    for _ in range(shop.run.size):
        shop.merchant.pay(1000)
    events = shop.merchant.events[: shop.run.size]

    def with_lines(count: int) -> list[bytes]:
        for event in events:
            event.payload.get("item", event.payload)["lines"] = [
                {"id": f"il_{n:024}", "amount": 1} for n in range(count)
            ]
        return signed_webhooks(shop.merchant, events)

    line_bytes = (len(with_lines(101)[0]) - len(with_lines(1)[0])) / 100
    return with_lines(int(size / line_bytes))


async def _adyen_batch(shop: _Shop, size: int) -> list[bytes]:
    """Both sizes store as many items in all, so that neither has the shallower indexes."""
    await shop.connect("adyen")
    for _ in range(_ADYEN_ITEMS * 10 * shop.run.size):
        shop.merchant.pay(1000, outcome="authorized")
    items = [json.loads(shop.merchant.request_for(each)[1])["notificationItems"][0] for each in shop.merchant.events]
    batches = ({"live": "false", "notificationItems": items[n : n + size]} for n in range(0, len(items), size))
    return [request("POST", "/webhooks/shop/main", {}, json.dumps(batch).encode()) for batch in batches]


async def _bulk(shop: _Shop, size: int) -> list[bytes]:
    return [shop.bulk(turn * size, size) for turn in range(shop.run.size)]


async def _lookup(shop: _Shop, size: int) -> list[bytes]:
    for first in range(0, size, 10):  # Small requests, which leave no freed memory for the timed ones to reuse.
        await shop.service.client.send(shop.bulk(first, 10))
    return [shop.request("POST", "/orders/lookup", {"ids": [f"#{n}" for n in range(size)]})] * shop.run.size


async def _refunds(gateway: str, shop: _Shop, size: int) -> list[bytes]:
    """A fresh read of a payment with this many refunds."""
    await shop.paid_order(gateway, size)
    return [shop.request("POST", "/orders/A/sync?wait=60")] * shop.run.size


async def _intents(shop: _Shop, size: int) -> list[bytes]:
    """One more intent on an order that has this many."""
    await shop.paid_order()
    refund = {"kind": "refund", "amount": 1, "not_before": (datetime.now(UTC) + timedelta(days=1)).isoformat()}
    asks = [shop.request("PUT", f"/orders/A/intents/{n}", refund) for n in range(size + shop.run.size)]
    await shop.service.client.send_all(asks[:size], connections=4)
    return asks[size:]


async def _deep_page(shop: _Shop, size: int) -> list[bytes]:
    """The page that follows this many orders."""
    await shop.service.client.send_all([shop.bulk(n, _BULK) for n in range(0, size + _BULK, _BULK)], connections=1)
    cursor = ""
    for _ in range(size // _BULK):
        cursor = (await shop.call("GET", f"/orders?limit={_BULK}&cursor={cursor}"))["next_cursor"]
    return [shop.request("GET", f"/orders?cursor={cursor}")] * shop.run.size


async def _measure(case: _Case, size: int, run: Run) -> Figures:
    service = await Tillwatch.start(run, worker=False)
    await service.client.json(service.admin_request("POST", "/v1/tenants", {"id": "shop"}))
    with Sandbox() as sandbox:
        messages, times = await case(_Shop(run, service, sandbox), size), []
        ours = [run.watched[name] for name in ("serve", "worker") if name in run.watched]
        before, growth = {each: each.memory_info().rss for each in ours}, 0
        async with run.timed("requests"):
            for message in messages:
                began, answer = time.perf_counter(), asyncio.create_task(service.client.send(message))
                while not answer.done():
                    await asyncio.wait([answer], timeout=0.002)
                    growth = max(growth, *(each.memory_info().rss - before[each] for each in ours))
                times.append(time.perf_counter() - began)
                answer.result()
    return {_TIME: statistics.median(times) * 1000, _MEMORY: max(growth / 1e6, _MEMORY_FLOOR)}


_USUAL: dict[str, tuple[_Case, int]] = {
    **{f"{name}-webhook-bytes": (partial(_webhook, name), 100_000) for name in GATEWAYS},
    "adyen-items": (_adyen_batch, _ADYEN_ITEMS),
    "bulk-orders": (_bulk, 100),
    "lookup-ids": (_lookup, 100),
    **{f"{name}-refunds": (partial(_refunds, name), 50) for name in GATEWAYS},
    "square-refunds": (partial(_refunds, "square"), _SQUARE_REFUNDS_MAX // 10),
    "intents": (_intents, 50),
    "page-after": (_deep_page, 5000),
}

BENCHMARK = Benchmark(
    summary=f"Time and memory of single requests, at two sizes. Growth under {_MEMORY_FLOOR:g} MB counts as that.",
    size=11,
    subjects={
        f"{name}-{size}": partial(_measure, case, size)
        for name, (case, usual) in _USUAL.items()
        for size in (usual, usual * 10)
    },
    targets=[
        Target(measure=measure, subject=f"{name}-{usual * 10}", versus=f"{name}-{usual}", at_most=10)
        for name, (_, usual) in _USUAL.items()
        for measure in (_TIME, _MEMORY)
    ],
)
