"""What happens to a whole tenant under load: rotations, pauses, outages of its gateway, and a neighbour's curiosity."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace

from chaos.nemesis import Action, lane
from chaos.run import Run
from chaos.shop import Shop

_TAKES_EFFECT_SECONDS = 2


def lanes(run: Run, shops: list[Shop]) -> list[Coroutine[None, None, None]]:
    dice = run.dice("operators")

    def at_some_shop(*deeds: Callable[[Shop], Awaitable[None]]) -> list[Action]:
        def action(deed: Callable[[Shop], Awaitable[None]]) -> Action:
            return lambda: deed(dice.choice(shops))

        return [action(deed) for deed in deeds]

    return [
        lane(run, "rotations", 3, at_some_shop(_rotate_webhook_secret, _rotate_gateway_key, _rotate_api_key)),
        lane(run, "stops", 4, at_some_shop(_pause_everything, _take_gateway_down)),
        lane(run, "trespasses", 1, [lambda: _read_as_another(*dice.sample(shops, 2))]),
    ]


async def _rotate_webhook_secret(shop: Shop) -> None:
    merchant = shop.merchant
    if old := merchant.account().get("webhook_secrets"):
        new = merchant.new_id("webhook_secret")
        await shop.save_account(webhook_secrets=[*old, new])
        await asyncio.sleep(_TAKES_EFFECT_SECONDS)
        merchant.webhook_secrets = [new]
        await shop.save_account()
        shop.run.fired("webhook_secret_rotated", tenant=shop.id)


async def _rotate_gateway_key(shop: Shop) -> None:
    """The old key stops working before Tillwatch has the new one."""
    shop.merchant.rotate_key()
    await shop.save_account()
    shop.run.fired("gateway_key_rotated", tenant=shop.id)


async def _rotate_api_key(shop: Shop) -> None:
    old = shop.key_id
    await shop.take_new_key()
    await shop.admin.call("DELETE", f"/keys/{old}")
    shop.run.fired("api_key_rotated", tenant=shop.id)


async def _pause_everything(shop: Shop) -> None:
    await shop.api.ok("POST", "/intents/pause", {"reason": "a drill"})
    await asyncio.sleep(1.5)
    await shop.api.ok("POST", "/intents/resume", {"reason": "the drill is over"})


async def _take_gateway_down(shop: Shop) -> None:
    shop.weather.down_until = time.monotonic() + 2


async def _read_as_another(shop: Shop, other: Shop) -> None:
    for path in ("/orders/order-1", "/changes"):
        reply = await replace(shop.api, prefix=other.api.prefix).call("GET", path)
        shop.run.record("trespass", tenant=shop.id, what=f"GET {other.api.prefix}{path}", status=reply.status)
