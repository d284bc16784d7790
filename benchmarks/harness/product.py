"""Starts Tillwatch by its own commands, and sets it up through its API."""

import base64
import json
import secrets
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from benchmarks.harness.load import Client, request
from benchmarks.harness.run import Run, free_port
from benchmarks.harness.stripe_objects import AMOUNT, order_id
from benchmarks.harness.stub import Stub

_COMMAND = [sys.executable, "-m", "tillwatch"]
_BULK_ORDERS = 1000


def _api_request(token: str, method: str, path: str, body: object = None) -> bytes:
    content = b"" if body is None else json.dumps(body).encode()
    return request(method, path, {"Authorization": f"Bearer {token}"}, content)


@dataclass(frozen=True)
class Tenant:
    """A tenant with one Stripe account, in which payment N pays order N."""

    id: str
    key: str
    stub: Stub
    run: Run
    client: Client

    def request(self, method: str, path: str, body: object = None) -> bytes:
        return _api_request(self.key, method, f"/v1/tenants/{self.id}{path}", body)

    def webhooks(self, numbers: Iterable[int], kind: str = "processing", status: str = "processing") -> list[bytes]:
        return self.stub.webhooks(f"/webhooks/{self.id}/stripe", numbers, kind, status)

    async def register(self, numbers: range) -> None:
        for start in range(0, len(numbers), _BULK_ORDERS):
            batch = numbers[start : start + _BULK_ORDERS]
            orders = [{"id": order_id(number), "amount": AMOUNT, "currency": "USD"} for number in batch]
            await self.client.json(self.request("PUT", "/orders", {"orders": orders}))

    async def pay(self, numbers: range) -> None:
        """Register these orders and bring them to `paid`. A worker must be running."""
        await self.register(numbers)
        await self.client.send_all(self.webhooks(numbers))
        await self.until_idle()

    async def apply_rate(self, phase: str, numbers: range) -> float:
        """Payments a second, from the first webhook until every order is paid."""
        await self.register(numbers)
        webhooks = self.webhooks(numbers)
        await self.stub.reset()
        async with self.run.timed(phase) as clock:
            await self.client.send_all(webhooks)
            await self.until_idle()
        return len(numbers) / clock.seconds

    async def until_applied(self) -> None:
        # One probe of an index, which stops at the first row: counting would take CPU from the run.
        query = "SELECT NOT EXISTS (SELECT FROM orders WHERE tenant_id = %s AND status IN ('open', 'processing'))"
        await self.run.until("every order to show its payment", lambda: self.run.scalar(query, self.id))

    async def until_idle(self) -> None:
        await self.until_applied()
        await self.run.until("the owed reads", lambda: self.run.scalar("SELECT NOT EXISTS (SELECT FROM reads)"))

    async def expect_orders(self, count: int, status: str) -> None:
        query = "SELECT count(*) FROM orders WHERE tenant_id = %s AND status = %s"
        await self.run.expect_count(count, query, self.id, status)


class Tillwatch:
    def __init__(self, run: Run, port: int) -> None:
        self._run = run
        self._admin_token = secrets.token_urlsafe(32)
        self.port = port
        self.client = Client(run, port)
        self.environment = {
            "TILLWATCH_DATABASE_URL": run.database_url,
            "TILLWATCH_REDIS_URL": run.redis_url,
            "TILLWATCH_MASTER_KEYS": base64.b64encode(secrets.token_bytes(32)).decode(),
            "TILLWATCH_ADMIN_TOKEN": self._admin_token,
            "TILLWATCH_PUBLIC_URL": f"http://127.0.0.1:{port}",
            "TILLWATCH_NOTIFY_ALLOWED_NETWORKS": "127.0.0.1/32",
        }

    @classmethod
    async def start(cls, run: Run, *, worker: bool = True) -> Self:
        """Migrate, then start one server process and, unless told not to, one worker."""
        port = free_port()
        service = cls(run, port)
        run.complete("migrate", [*_COMMAND, "migrate"], service.environment)
        if worker:
            service.start_worker()
        await run.serve("serve", [*_COMMAND, "serve", "--port", port], port, service.environment)
        await service.client.send(request("GET", "/readyz"))
        return service

    def start_worker(self) -> None:
        self._run.start("worker", [*_COMMAND, "worker"], self.environment)

    def stop_worker(self) -> None:
        self._run.stop("worker")

    def admin_request(self, method: str, path: str, body: object = None) -> bytes:
        return _api_request(self._admin_token, method, path, body)

    async def add_tenant(self, name: str, stub: Stub, *, requests_per_second: int = 1_000_000) -> Tenant:
        account = stub.account(name) | {"requests_per_second": requests_per_second}
        await self.client.json(self.admin_request("POST", "/v1/tenants", {"id": name, "name": name}))
        await self.client.json(self.admin_request("PUT", f"/v1/tenants/{name}/accounts/stripe", account))
        key = {"name": "benchmark", "role": "app"}
        issued = await self.client.json(self.admin_request("POST", f"/v1/tenants/{name}/keys", key))
        return Tenant(name, issued["key"], stub, self._run, self.client)
