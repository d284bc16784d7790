"""One order, and the steps that its application, its customer and an operator can take. Each step is recorded."""

import asyncio
import random
from contextlib import suppress

from chaos.client import Reply
from chaos.run import Json
from chaos.shop import ACCOUNT, Shop
from sandbox import Refusal
from sandbox.payments import Outcome

_CURRENCIES = ("USD", "EUR", "JPY")
_ATTEMPTS = 4  # With an error stored under its key, an intent uses them all, a lease apart.


class Sale:
    def __init__(self, shop: Shop, dice: random.Random) -> None:
        shop.orders_made += 1
        self.shop = shop
        self.dice = dice
        self.id = f"order-{shop.orders_made}"  # Every tenant uses the same ids.
        self.path = f"/orders/{self.id}"
        self.amount = dice.randrange(1000, 100_000)
        self.currency = dice.choice(_CURRENCIES)
        self.payment: str | None = None
        self.seen = shop.seen[self.id]
        # No two refunds of an order are alike, so the checker can tell them apart with no help from Tillwatch.
        self._parts = dice.sample(range(1, self.amount // 8), 6)

    def part(self) -> int:
        return self._parts.pop()

    def record(self, record: str, **fields: object) -> None:
        self.shop.run.record(record, tenant=self.shop.id, order=self.id, **fields)

    async def register(self) -> None:
        terms = {"amount": self.amount, "currency": self.currency}
        await self.shop.api.ok("PUT", self.path, terms)
        self.record("registered", **terms)

    def pay(self, outcome: Outcome) -> str:
        self.payment = self.shop.merchant.pay(self.amount, self.currency, self.id, outcome)
        return self.payment

    async def checkout(self, outcome: Outcome) -> str:
        """The customer pays, before, during or after the order's registration. Waits for the feed to show it."""
        registering = asyncio.create_task(self.register())
        if self.dice.random() < 0.7:
            await registering
        payment = self.pay(outcome)
        await registering
        await self.seen.until(lambda: self.seen.order.get("captured") or self.seen.order.get("authorized"))
        return payment

    async def ask(self, key: str, kind: str, amount: int | None, **more: object) -> bool:
        """Asks for an intent, at times twice at once. True if it was accepted."""
        by_application = kind in self.shop.traits.by_application
        request: Json = {"kind": kind, "amount": amount, "account": ACCOUNT, "max_attempts": _ATTEMPTS, **more}
        request["sent_by"] = "application" if by_application else "tillwatch"
        puts = [self._put(key, request) for _ in range(2 if self.dice.random() < 0.1 else 1)]
        replies = await asyncio.gather(*puts)
        accepted = next((each.body for each in replies if each.status < 300), None)
        self.record(
            "asked",
            key=key,
            kind=kind,
            amount=amount,
            sent_by=request["sent_by"],
            outcome="accepted" if accepted else "unknown" if any(each.unsure for each in replies) else "refused",
            code=None if accepted else replies[0].body["code"],
        )
        if by_application and (accepted := accepted or await self._stored_after_all(key)):
            self._call_gateway(kind, amount, accepted["tag"])
        return accepted is not None

    async def steer(self, key: str, action: str, **more: object) -> Reply:
        reason = f"{action} {self.id} {key}"
        reply = await self.shop.api.call("POST", f"{self.path}/intents/{key}/{action}", {"reason": reason, **more})
        self.record("steered", key=key, action=action, reason=reason, status=reply.status)
        return reply

    async def sync(self) -> None:
        await self.shop.api.ok("POST", f"{self.path}/sync")

    async def _put(self, key: str, request: Json) -> Reply:
        return await self.shop.api.call("PUT", f"{self.path}/intents/{key}", request)

    async def _stored_after_all(self, key: str) -> Json | None:
        reply = await self.shop.api.call("GET", f"{self.path}/intents/{key}")
        return reply.body if reply.status == 200 else None

    def _call_gateway(self, kind: str, amount: int | None, tag: str) -> None:
        merchant = self.shop.merchant
        assert self.payment
        with suppress(Refusal):
            if kind == "refund":
                merchant.refund(self.payment, amount, tag=tag)
            elif kind == "capture":
                merchant.capture(self.payment, amount)
            else:
                merchant.void(self.payment)
