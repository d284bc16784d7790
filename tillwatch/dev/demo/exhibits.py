"""What the demo leaves for an operator to find. Each is staged only if it is missing, so none piles up."""

from sandbox import Merchant
from tillwatch.dev.demo.shop import Shop

_ROLLED_ACCOUNT = "stripe-outlet"


def ordinary_trade(shop: Shop) -> None:
    if shop.items("/orders?status=canceled"):
        return
    for amount, currency in ((3250, "GBP"), (9800, "JPY"), (7420, "CHF")):
        shop.checkout(amount, currency=currency)
    shop.checkout(21000, "authorized")
    shop.checkout(4300, "processing")
    shop.checkout(1875, "failed")
    shop.gateway.deliver_new()
    shop.call("POST", f"/orders/{shop.register(5600)}/cancel", {"reason": "The customer changed their mind"})
    shop.call("POST", "/keys", {"name": "Storefront", "role": "app"})


def dispute(shop: Shop) -> str:
    if found := shop.items("/orders?status=disputed"):
        return str(found[0]["id"])
    order, payment = shop.sale(18900)
    shop.gateway.dispute(payment)
    shop.hear(order, status="disputed")
    return order


def amount_mismatch(shop: Shop) -> str:
    for each in shop.items("/orders?attention=true"):
        if "amount_mismatch" in each["attention"]:
            return str(each["id"])
    order = shop.register(9900)
    shop.gateway.pay(990, shop.currency, reference=order)
    shop.hear(order, attention=["amount_mismatch"])
    return order


def unmatched_event(shop: Shop) -> str:
    path = "/events?outcome=unmatched"
    if not shop.items(path):
        shop.gateway.pay(3100, shop.currency, reference=f"till-{len(shop.gateway.ledger.payments)}")
        shop.gateway.deliver_new()
    return str(shop.watch(path, lambda page: page["items"])["items"][0]["id"])


def declined_refund(shop: Shop) -> str:
    if found := shop.items("/intents?state=failed&kind=refund"):
        return str(found[0]["order"])
    order, payment = shop.sale(2750)
    shop.gateway.faults.decline("refund", payment=payment)
    shop.until(shop.ask(order, "refund"), state="failed")
    return order


def paused_refund(shop: Shop) -> str:
    for each in shop.items("/intents?state=scheduled&kind=refund"):
        if each["paused"]:
            return str(each["order"])
    order, _ = shop.sale(74900)
    # The wider pause holds the refund for the moment that it takes to pause it alone.
    scope = {"kind": "refund", "reason": "Checking a return"}
    shop.call("POST", "/intents/pause", scope)
    try:
        intent = shop.ask(order, "refund", amount=25000)
        shop.call("POST", f"{intent}/pause", {"reason": "Waiting for the parcel to come back"})
    finally:
        shop.call("POST", "/intents/resume", scope | {"reason": "Only one refund needs to wait"})
    return order


def stuck_capture(shop: Shop) -> str:
    """Its one allowed attempt never arrives, which Tillwatch cannot tell from a lost answer."""
    if found := shop.items("/intents?state=pending&kind=capture"):
        return str(found[0]["order"])
    order, payment = shop.sale(32000, "authorized")
    shop.gateway.faults.drop_request("capture", payment=payment)
    shop.until(shop.ask(order, "capture", max_attempts=1), state="pending")
    return order


def failing_signatures(shop: Shop, gateway: Merchant) -> str:
    """The secret was rolled at the gateway, and nobody told Tillwatch."""
    path = f"/accounts/{_ROLLED_ACCOUNT}"
    shop.connect(_ROLLED_ACCOUNT, gateway)
    if shop.call("GET", path)["health"]["status"] != "failing":
        gateway.webhook_secrets = [gateway.new_id("webhook_secret")]
        gateway.pay(1500, shop.currency)
        gateway.deliver_new()
        shop.watch(path, lambda account: account["health"]["status"] == "failing")
    return _ROLLED_ACCOUNT
