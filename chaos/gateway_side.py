"""What a gateway does by itself: it ends what is pending, and delivers webhooks, badly, until they are acknowledged."""

import asyncio
import hashlib
import itertools

import aiohttp

from chaos.client import back_off
from chaos.shop import Shop
from sandbox import Entry, Event

_DROPPED, _LATE, _SHUFFLED, _REPEATED, _MISDIRECTED = 0.01, 0.02, 0.1, 0.05, 0.01
_TIMEOUT = aiohttp.ClientTimeout(3)
_FAILING_SHARE = 0.15


class GatewaySide:
    def __init__(self, shop: Shop, neighbour: Shop, tasks: asyncio.TaskGroup) -> None:
        self._shop = shop
        self._neighbour = neighbour
        self._tasks = tasks
        self._dice = shop.run.dice("gateway", shop.id)
        self._events_taken = self._entries_taken = 0
        self._newest_acknowledged: dict[str | None, int] = {}
        self._busy: set[asyncio.Task[None]] = set()

    def step(self) -> bool:
        """Takes up what is new in the books. False if nothing is under way."""
        merchant = self._shop.merchant
        with merchant.lock:
            events = list(enumerate(merchant.events[self._events_taken :], self._events_taken))
            entries = merchant.ledger.entries
            fresh = list(itertools.islice(reversed(entries.values()), len(entries) - self._entries_taken))
            self._events_taken, self._entries_taken = len(merchant.events), len(entries)
        work = [self._announce(number, event) for number, event in events]
        for each in work + [self._end(entry) for entry in fresh if entry.state == "pending"]:
            task = self._tasks.create_task(self._shop.run.attempt(each))
            self._busy.add(task)
            task.add_done_callback(self._busy.discard)
        return bool(self._busy)

    def stop(self) -> None:
        for task in self._busy:
            task.cancel()

    async def _end(self, entry: Entry) -> None:
        await asyncio.sleep(self._dice.uniform(0.2, 3))
        # Some gateways leave no trace of a capture that fails, and Tillwatch then waits a day before it says so.
        succeeds = entry.kind == "capture" or self._dice.random() > _FAILING_SHARE
        if entry.kind == "charge":
            self._shop.merchant.advance(entry.payment, "captured" if succeeds else "failed")
        else:
            self._shop.merchant.settle(entry.id, succeeds)

    async def _announce(self, number: int, event: Event) -> None:
        shop, run = self._shop, self._shop.run
        about = {"tenant": shop.id, "id": self._stored_id(event), "payment": event.payment, "type": event.type}
        if self._happens(_DROPPED):
            shop.unannounced.add(event.payment or "")
            run.fired("webhook_dropped", tenant=shop.id)
            run.record("webhook", **about, acknowledged=0)
            return
        if shop.webhook_delay or self._happens(_LATE):
            await run.storm_lasts(shop.webhook_delay or self._dice.uniform(2, 10))
            run.fired("webhook_late", tenant=shop.id)
        elif self._happens(_SHUFFLED):
            await asyncio.sleep(self._dice.uniform(0, 0.5))
        if self._happens(_MISDIRECTED):
            await self._misdirect(event)
        copies = 2 if self._happens(_REPEATED) else 1
        await asyncio.gather(*(self._deliver(event) for _ in range(copies)))
        run.record("webhook", **about, acknowledged=copies)
        if copies > 1:
            run.fired("webhook_repeated", tenant=shop.id)
        if number < self._newest_acknowledged.get(event.payment, 0):
            run.fired("webhook_reordered", tenant=shop.id)
        else:
            self._newest_acknowledged[event.payment] = number

    def _happens(self, share: float) -> bool:
        return not self._shop.run.calm.is_set() and self._dice.random() < share

    async def _deliver(self, event: Event) -> None:
        for tries in itertools.count(1):
            if await self._post(event, self._shop.webhook_path) < 300:
                return
            await back_off(tries)

    async def _misdirect(self, event: Event) -> None:
        """To another tenant of the same gateway, with this one's signature or URL token."""
        status = await self._post(event, self._shop.webhook_path.replace(self._shop.id, self._neighbour.id, 1))
        if status < 500:
            self._shop.run.record("trespass", tenant=self._shop.id, what="a webhook", status=status)

    async def _post(self, event: Event, path: str) -> int:
        headers, body = self._shop.merchant.request_for(event)
        status, _ = await self._shop.api.send("POST", path, headers=headers, data=body, timeout=_TIMEOUT)
        return status

    def _stored_id(self, event: Event) -> str | None:
        """The id that the gateway's page in the docs says the event is stored under."""
        match self._shop.merchant.gateway:
            case "cardcom":
                return None
            case "razorpay":
                return "sha256:" + hashlib.sha256(self._shop.merchant.request_for(event)[1]).hexdigest()
        return event.id
