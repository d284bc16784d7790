"""Idempotency keys that expire while a call's outcome is unknown.

No run lasts as long as a gateway keeps its keys. So a tenant does nothing but this, one order at a time: its intent is
paused, its attempts are dated back in the database, and its gateway forgets every key.
"""

import asyncio
import itertools
from datetime import timedelta

import psycopg

from chaos.client import back_off
from chaos.run import LEASE_SECONDS
from chaos.sale import Sale
from chaos.shop import Shop
from sandbox.wire import Operation

_AGE = timedelta(days=50)  # Beyond every gateway's retention.
_KEY = "expiring"
_HIDDEN_SECONDS = 3 * LEASE_SECONDS


async def expire_keys(shop: Shop, database_url: str) -> None:
    for number in itertools.count():
        await shop.run.attempt(_expire_one(Sale(shop, shop.run.dice("expiry", shop.id, number)), database_url))
        shop.weather.clear()
        shop.webhook_delay = 0
        if not await shop.run.storm_lasts(2):
            return


async def _expire_one(sale: Sale, database_url: str) -> None:
    shop, seen = sale.shop, sale.seen
    kind: Operation = "capture" if "refund" in shop.traits.by_application else "refund"
    payment = await sale.checkout("captured" if kind == "refund" else "authorized")
    if shop.run.calm.is_set():
        return
    _hide_next_call(sale, kind, payment)
    if not await sale.ask(_KEY, kind, sale.part() if kind == "refund" else sale.amount):
        return
    await seen.until(lambda: seen.intents.get(_KEY, {}).get("state") not in (None, "scheduled"))
    await sale.steer(_KEY, "pause")
    await asyncio.sleep(LEASE_SECONDS + 0.5)  # An attempt that began before the pause has run out by then.
    if not seen.is_resting(_KEY) and await _date_back(sale, database_url):
        shop.merchant.forget_keys()
        shop.run.fired("keys_expired", tenant=shop.id, order=sale.id)
    await sale.steer(_KEY, "resume")
    await seen.until(lambda: seen.is_resting(_KEY))
    # Polls of so old a call are hours apart, and the gateway's reads have only now caught up.
    shop.weather.clear()
    await sale.sync()


def _hide_next_call(sale: Sale, kind: Operation, payment: str) -> None:
    """Where the money moves, neither a read nor a webhook shows it at first, so a blind replay would move it again."""
    shop = sale.shop
    if shop.traits.lookup_is_current or sale.dice.random() < 0.3:
        shop.weather.drop_request(kind, payment=payment)
        return
    shop.weather.lose_answer(kind, payment=payment)
    shop.weather.stale(payment, times=None)
    shop.webhook_delay = _HIDDEN_SECONDS


async def _date_back(sale: Sale, database_url: str) -> bool:
    """False if no attempt was made."""
    tries = 0
    while True:
        try:
            async with await psycopg.AsyncConnection.connect(database_url) as connection:
                # Under the tenant's lock, or a worker that has loaded the attempts could write the old times back.
                await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [sale.shop.id])
                dated = await connection.execute(
                    "UPDATE attempts SET started_at = now() - %s WHERE tenant_id = %s AND order_id = %s",
                    [_AGE, sale.shop.id, sale.id],
                )
            return dated.rowcount > 0
        except psycopg.OperationalError:
            tries += 1
            await back_off(tries)
