"""A tenant: its application's client, its merchant at the sandbox, and what the feed has told it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from chaos.client import Client
from chaos.run import Json, Run
from chaos.traits import TRAITS
from chaos.weather import Weather
from sandbox import Merchant
from sandbox.payments import Payment

ACCOUNT = "main"
UNSETTLED = ("scheduled", "sending", "pending")
_PATIENCE_SECONDS = 15


@dataclass(slots=True)
class Seen:
    """An order, as the feed last showed it."""

    order: Json = field(default_factory=dict)
    intents: dict[str, Json] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def update(self, change: Json) -> None:
        self.order = change
        if change["intent"]:
            self.intents[change["intent"]["key"]] = change["intent"]
        self.changed.set()

    def is_resting(self, key: str) -> bool:
        intent = self.intents.get(key)
        return intent is not None and (intent["state"] not in UNSETTLED or intent["needs_review"])

    async def until(self, condition: Callable[[], object]) -> bool:
        """A caller's patience is short. What it then does may be refused, and that is part of the load."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while not condition():
                    self.changed.clear()
                    await self.changed.wait()
        return bool(condition())


class Shop:
    def __init__(self, run: Run, admin: Client, tenant: str, merchant: Merchant) -> None:
        self.run = run
        self.id = tenant
        self.merchant = merchant
        self.traits = TRAITS[merchant.gateway]
        self.weather = merchant.faults = Weather(run, tenant, merchant)
        self.admin = replace(admin, prefix=f"/v1/tenants/{tenant}")
        self.api = replace(self.admin, token="")
        self.key_id = ""
        self.orders_made = 0
        self.seen: defaultdict[str, Seen] = defaultdict(Seen)
        self.order_of_method: dict[str, str] = {}
        self.unannounced: set[str] = set()  # The payments of which a webhook was dropped for good.
        self.webhook_delay = 0.0

    async def open(self) -> None:
        await replace(self.admin, prefix="").ok("POST", "/v1/tenants", {"id": self.id})
        await self.save_account()
        await self.take_new_key()
        self.run.record("tenant", tenant=self.id, gateway=self.merchant.gateway)

    async def save_account(self, **settings: object) -> None:
        account = self.merchant.account() | {"requests_per_second": 200} | settings
        self.merchant.webhook_url = (await self.admin.ok("PUT", f"/accounts/{ACCOUNT}", account))["webhook_url"]

    async def take_new_key(self) -> None:
        key = await self.admin.ok("POST", "/keys", {"name": "application", "role": "operator"})
        self.key_id, self.api.token = key["id"], key["key"]

    @property
    def webhook_path(self) -> str:
        return urlsplit(self.merchant.webhook_url or "").path

    def order_of(self, payment: Payment) -> str | None:
        return self.order_of_method[payment.method.id] if payment.method else payment.reference

    def payments(self) -> list[Payment]:
        with self.merchant.lock:
            return list(self.merchant.ledger.payments.values())
