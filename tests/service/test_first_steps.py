"""The main path, from a new tenant to a refunded order."""

from tests.support.shop import Api


def test_a_plain_paid_payment_costs_one_gateway_request(shop):
    order = shop.register(1999, order="INV/2027/7")
    payment = shop.gateway.pay(1999, reference=order)

    assert shop.gateway.deliver(shop.gateway.events[-1]) == 200

    paid = shop.until_order(order, status="paid", captured=1999, version=2)
    assert [each["id"] for each in paid["payments"]] == [payment]
    assert len(shop.gateway.requests) == 1
    assert [(each["outcome"], each["order"]) for each in shop.items("/events")] == [("applied", order)]
    assert [each["action"] for each in shop.items("/audit", order=order)] == ["order.registered", "payment.synced"]
    assert [each["id"] for each in shop.items("/orders", status="paid")] == [order]
    assert shop.ok("GET", "/accounts/main")["health"]["status"] == "ok"


def test_a_hold_is_captured_and_partly_refunded(shop):
    order, _ = shop.paid_order(1000, outcome="authorized")

    assert shop.ask(order, "capture", "capture", wait=20).json()["state"] == "succeeded"
    assert shop.ask(order, "refund:1", "refund", amount=400, wait=20).json()["state"] == "succeeded"

    assert (shop.gateway.moved("capture"), shop.gateway.moved("refund")) == ([1000], [400])
    assert shop.order(order)["status"] == "partially_refunded"
    assert [each["key"] for each in shop.items("/intents", limit=1)] == ["refund:1", "capture"]


def test_a_saved_method_is_charged(shop):
    order = shop.register(1000)

    charge = shop.ask(order, "charge:1", "charge", method=shop.gateway.saved_method(), wait=20).json()

    assert charge["state"] == "succeeded"
    assert shop.gateway.moved("charge") == [1000]
    assert shop.order(order)["status"] == "paid"


def test_the_openapi_document_describes_an_order(service):
    document = Api(service.url, "").ok("GET", "/openapi.json")

    assert "refund_pending" in document["components"]["schemas"]["OrderView"]["required"]
