"""A stub Stripe account as a benchmark sees it: start it, sign its webhooks, and ask what it was sent."""

import hmac
import json
import sys
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self

from benchmarks.harness import stripe_objects
from benchmarks.harness.load import Client, request
from benchmarks.harness.run import Run, free_port
from benchmarks.harness.stub_server import StubSettings

WEBHOOK_SECRET = "whsec_onlyForTheBenchmarkStubGateway00"


@dataclass(frozen=True)
class StubStats:
    """Since the last reset. Times are `time.monotonic()`, which all processes share."""

    requests: Counter[str]
    first_request_at: float
    last_capture_at: float


class Stub:
    def __init__(self, run: Run, settings: StubSettings) -> None:
        self._settings = settings
        self._client = Client(run, settings.port)
        self.port = settings.port
        self.url = f"http://127.0.0.1:{settings.port}"
        self.api_key = f"sk_test_{settings.port:024d}"

    @classmethod
    async def start(
        cls, run: Run, payments: int, *, status: str = "succeeded", latency_seconds: float = 0, lists: bool = True
    ) -> Self:
        """An account whose payments, numbered from 0, all show `status` until they are captured."""
        settings = StubSettings(
            port=free_port(),
            payments=payments,
            first_created=int(time.time()) - payments // stripe_objects.PAYMENTS_PER_SECOND - 1,
            status=status,
            latency_seconds=latency_seconds,
            lists=lists,
        )
        command = [sys.executable, "-m", "benchmarks.harness.stub_server", json.dumps(asdict(settings))]
        await run.serve(f"stub {settings.port}", command, settings.port)
        return cls(run, settings)

    def account(self, owner: object) -> dict[str, object]:
        """The body of Tillwatch's PUT account. Each owner gets a Stripe account of its own."""
        secrets = {"credentials": {"api_key": f"{self.api_key}{owner}"}, "webhook_secrets": [WEBHOOK_SECRET]}
        return {"gateway": "stripe", "mode": "test", "base_url": self.url, **secrets}

    def webhooks(
        self, path: str, numbers: Iterable[int], kind: str = "processing", status: str = "processing"
    ) -> list[bytes]:
        """Whole signed requests: one `payment_intent.<kind>` event, of about 2 kB, for each payment."""
        now = int(time.time())

        def signed(number: int) -> bytes:
            body = stripe_objects.event(number, self._settings.first_created, kind, status, now)
            signature = hmac.digest(WEBHOOK_SECRET.encode(), b"%d.%b" % (now, body), "sha256").hex()
            return request("POST", path, {"Stripe-Signature": f"t={now},v1={signature}"}, body)

        return [signed(number) for number in numbers]

    async def reset(self) -> None:
        await self._client.json(request("POST", "/_reset"))

    async def stats(self) -> StubStats:
        stats = await self._client.json(request("GET", "/_stats"))
        return StubStats(Counter(stats["requests"]), stats["first_request_at"], stats["last_capture_at"])
