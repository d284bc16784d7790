"""After the faults: making up for dropped webhooks, waiting for rest, and writing down both sides' final word."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from chaos.shop import ACCOUNT, Shop


async def make_up_for_dropped_webhooks(shop: Shop) -> None:
    """Only what was dropped is asked for again. Reading everything afresh would hide work that Tillwatch had lost."""
    if shop.traits.recovery == "list":
        since = datetime.now(UTC) - timedelta(days=1)
        await shop.admin.ok("POST", f"/accounts/{ACCOUNT}/resync", {"since": since.isoformat()})
    elif shop.traits.recovery == "read":
        for payment in shop.payments():
            if payment.id in shop.unannounced:
                path = f"/orders/{shop.order_of(payment)}"
                if payment.method is None:
                    await shop.api.call("POST", f"{path}/payments", {"account": ACCOUNT, "id": payment.id})
                await shop.api.call("POST", f"{path}/sync")


def looks_at_rest(shop: Shop) -> bool:
    """By the feed. It only tells when to stop waiting: the verdict is the checker's."""
    books: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    beyond_recovery = set()
    for payment in shop.payments():
        totals = asdict(payment.totals)
        books[shop.order_of(payment)].update({"authorized": totals.pop("held"), **totals})
        if shop.traits.recovery == "none" and payment.id in shop.unannounced:
            beyond_recovery.add(shop.order_of(payment))
    return all(
        all(map(seen.is_resting, seen.intents))
        and all(seen.order[name] == amount for name, amount in books[order].items() if name != "refund_pending")
        for order, seen in shop.seen.items()
        if seen.order and order not in beyond_recovery
    )


async def has_work_left(shop: Shop) -> bool:
    if shop.traits.recovery == "list":
        progress = await shop.admin.ok("GET", f"/accounts/{ACCOUNT}/resync")
        if progress["resync"]["state"] != "done":
            return True
    waiting = [event async for event in shop.api.items("/events", outcome="waiting")]
    return any(shop.traits.recovery != "none" or event["payment"] not in shop.unannounced for event in waiting)


async def write_down(shop: Shop, turn: asyncio.Semaphore) -> None:
    """Orders come first, so the audit trail and the feeds, which are read later, reach at least their versions."""
    run = shop.run
    async with turn:
        for record, path in (("order", "/orders"), ("event", "/events"), ("audit", "/audit")):
            async for item in shop.api.items(path):
                run.record(record, tenant=shop.id, **item)
    for payment in shop.payments():
        about = {"tenant": shop.id, "order": shop.order_of(payment), "id": payment.id}
        run.record("payment", **about, totals=payment.totals, entries=payment.entries)
