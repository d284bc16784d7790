"""A tenant with something on every page, and markup wherever outside text can go."""

from tests.support.shop import Shop
from tests.support.waiting import until

MARKUP = """<script>alert(1)</script>"'><img src=x onerror=alert(2)>"""


def stuck_capture(shop, amount=4200):
    """The gateway turns this capture away until its faults are cleared."""
    order, payment = shop.paid_order(amount, outcome="authorized")
    shop.gateway.faults.answer("capture", 429, times=None, payment=payment)
    assert shop.ask(order, "capture", "capture", max_attempts=100).ok
    until(lambda: any(each["outcome"] == "busy" for each in shop.intent(order, "capture")["attempts"]))
    return order


def doubtful_capture(shop, amount=1500, order=None, key="capture"):
    """The application said that it would make this call, and the gateway shows no trace of it."""
    order = shop.register(amount, "EUR", order)
    shop.gateway.pay(amount, "EUR", reference=order, outcome="authorized")
    shop.gateway.deliver_new()
    shop.until_order(order, status="authorized")
    assert shop.ask(order, key, "capture", sent_by="application").ok
    return order


def failing_subscription(shop, name="shop"):
    """Tillwatch's own server, which refuses a request with no key, stands in for a broken application."""
    settings = {"url": f"{shop.service.url}/v1/no-such-application", "max_attempts": 1}
    return shop.ok("PUT", f"/subscriptions/{name}", settings)["secret"]


class Scene:
    def __init__(self, service, sandbox, text=MARKUP):
        self.shop = shop = Shop(service, sandbox.merchant("stripe"))
        self.home = f"/console/t/{shop.id}"
        self.keys = {role: shop.with_key(role).token for role in ("read", "app", "operator", "admin")}
        shop.ok("POST", "/keys", {"name": text, "role": "read"})
        account = shop.gateway.account()
        self.secrets = [*account["credentials"].values(), *account["webhook_secrets"], *self.keys.values()]
        self.secrets += [service.admin_token, failing_subscription(shop)]
        shop.configure(webhook_secrets=[*account["webhook_secrets"], "whsec_next"])

        self.paid, self.payment = shop.paid_order(5000, "JPY")
        assert shop.ask(self.paid, "refund:1", "refund", amount=1200, wait=20).json()["state"] == "succeeded"
        self.overpaid, _ = shop.paid_order(1999)
        shop.gateway.pay(1999, reference=self.overpaid)
        self.unmatched = shop.gateway.pay(700, reference=f"{text} unknown")
        self.odd = doubtful_capture(shop, order=f"INV/2027/7?#{text}", key=text)
        shop.until_order(self.overpaid, attention=["overpaid"])
        self.stuck = stuck_capture(shop)
        assert shop.steer(self.stuck, "capture", "pause", reason=text).ok
        shop.ok("POST", "/intents/pause", {"reason": text, "kind": "void"})
        until(lambda: shop.items("/subscriptions/shop/deliveries", state="failed"))
        shop.gateway.deliver(shop.gateway.events[0], secrets=["whsec_changed"])
        until(lambda: shop.ok("GET", "/accounts/main")["health"]["status"] == "failing")
