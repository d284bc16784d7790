"""The lives that an order can have."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress

from chaos.sale import Sale
from sandbox import Refusal

Story = Callable[[Sale], Coroutine[None, None, None]]
_MEDDLING_SHARE = 0.12


async def sold(sale: Sale) -> None:
    """Often at a second try, and often refunded."""
    if sale.dice.random() < 0.3:
        sale.pay("failed")
    slow = sale.shop.traits.announces_changes and sale.dice.random() < 0.2
    await sale.checkout("processing" if slow else "captured")
    await _refunds(sale)


async def captured_later(sale: Sale) -> None:
    await sale.checkout("authorized")
    partial = sale.shop.traits.partial_captures and sale.dice.random() < 0.3
    if await _intent(sale, "capture", "capture", sale.amount - (sale.part() if partial else 0)):
        await _refunds(sale)


async def voided(sale: Sale) -> None:
    await sale.checkout("authorized")
    if "void" not in sale.shop.traits.lacks:
        await _intent(sale, "void", "void", None)


async def charged(sale: Sale) -> None:
    shop = sale.shop
    if "charge" in shop.traits.lacks:
        await sold(sale)
        return
    await sale.register()
    slow = shop.traits.announces_changes and sale.dice.random() < 0.2
    with shop.merchant.lock:
        method = shop.merchant.saved_method(declines=sale.dice.random() < 0.1, slow=slow)
        shop.order_of_method[next(reversed(shop.merchant.methods))] = sale.id
    if await _intent(sale, "charge", "charge", sale.amount, method=method) and not shop.traits.by_application:
        await _refunds(sale)


async def changed_elsewhere(sale: Sale) -> None:
    """In the gateway's dashboard, or by the customer's bank."""
    merchant, dice = sale.shop.merchant, sale.dice
    payment = await sale.checkout("captured")
    if not sale.shop.traits.announces_changes:
        merchant.refund(payment, sale.part())
        await sale.sync()
        return
    for _ in range(dice.randint(1, 4)):
        if dice.random() < 0.3 and not sale.shop.run.calm.is_set():
            merchant.faults.stale(payment, dice.randint(1, 2))
        refund = merchant.refund(payment, sale.part())
        await asyncio.sleep(dice.choice((0, 0, 0.5)))
    if dice.random() < 0.2:
        with suppress(Refusal):
            merchant.settle(refund, succeeded=False)
    elif dice.random() < 0.3:
        merchant.dispute(payment, sale.part())


async def never_registered(sale: Sale) -> None:
    sale.pay("captured")


async def _refunds(sale: Sale) -> None:
    """They race each other, and at times one from the dashboard."""
    count = 0 if sale.shop.run.calm.is_set() else sale.dice.choice((0, 0, 1, 1, 2))
    if count and sale.payment and sale.shop.traits.announces_changes and sale.dice.random() < 0.2:
        with suppress(Refusal):
            sale.shop.merchant.refund(sale.payment, sale.part())
    await asyncio.gather(*(_intent(sale, f"refund:{number}", "refund", sale.part()) for number in range(count)))


async def _intent(sale: Sale, key: str, kind: str, amount: int | None, **more: object) -> bool:
    """True if it succeeded while its caller waited."""
    if not await sale.ask(key, kind, amount, **more):
        return False
    if kind not in sale.shop.traits.by_application and sale.dice.random() < _MEDDLING_SHARE:
        await _meddle(sale, key)
    await sale.seen.until(lambda: sale.seen.is_resting(key))
    intent = sale.seen.intents.get(key, {})
    if intent.get("needs_review") and sale.dice.random() < 0.5:
        await _review(sale, key, kind, amount)
    return intent.get("state") == "succeeded"


async def _meddle(sale: Sale, key: str) -> None:
    action = sale.dice.choice(("pause", "force", "cancel"))
    await sale.steer(key, action)
    if action == "pause":
        await asyncio.sleep(sale.dice.uniform(0, 2))
        await sale.steer(key, "resume")


async def _review(sale: Sale, key: str, kind: str, amount: int | None) -> None:
    """An operator tries again, or looks in the gateway's dashboard and reports what is there."""
    if sale.payment is None or sale.dice.random() < 0.5:
        await sale.steer(key, "force")
        return
    entries = sale.shop.merchant.books(sale.payment)
    states = {each.state for each in entries if each.kind == kind and amount in (None, each.amount)}
    if "pending" not in states:
        await sale.steer(key, "resolve", outcome="succeeded" if "succeeded" in states else "failed")


SHARES: dict[Story, int] = {
    sold: 22,
    captured_later: 26,
    voided: 5,
    charged: 10,
    changed_elsewhere: 35,
    never_registered: 2,
}
