"""Which order a payment belongs to, and whether it counts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.shop import Shop, order_path, refusal
from tests.support.waiting import until


def hear(shop):
    assert set(shop.gateway.deliver_new()) == {200}
    shop.until_applied()


def attach(shop, order, payment, **more):
    return shop.post(f"{order_path(order)}/payments", {"account": "main", "id": payment, **more})


def dismiss(shop, order, flag):
    return shop.post(f"{order_path(order)}/dismiss", {"flag": flag, "reason": "seen"})


def test_an_event_with_no_order_is_unmatched_and_makes_none(shop):
    payment = shop.gateway.pay(1000, reference="never")

    hear(shop)

    assert {(each["payment"], each["order"]) for each in shop.items("/events", outcome="unmatched")} == {
        (payment, None)
    }
    assert shop.items("/orders") == []
    assert refusal(shop.get("/orders/never")) == (404, "order_not_found")


@pytest.mark.parametrize("age", ["2 seconds", "2 days"])
def test_a_payment_heard_of_before_its_order_counts_as_the_order_is_registered(shop, age):
    shop.gateway.pay(1000, reference="late")
    hear(shop)
    shop.service.sql("UPDATE payments SET changed_at = changed_at - %s::interval WHERE tenant_id = %s", age, shop.id)

    registered = shop.put("/orders/late", {"amount": 1000, "currency": "USD"})

    assert (registered.status_code, registered.json()["status"]) == (201, "paid")
    assert shop.items("/events", outcome="unmatched") == []


def test_no_payment_is_lost_when_registrations_race_webhooks(shop):
    def steps(order):
        shop.gateway.pay(1000, reference=order)
        event = shop.gateway.events[-1]
        return lambda: shop.gateway.deliver(event), lambda: shop.register(order=order)

    orders = [f"race-{number}" for number in range(40)]
    deliveries, registrations = zip(*map(steps, orders), strict=True)

    with ThreadPoolExecutor(4) as gateway, ThreadPoolExecutor(2) as application:
        racing = [*map(gateway.submit, deliveries), *map(application.submit, registrations)]
    assert [each.result() for each in racing] == [200] * 40 + orders
    shop.until_applied()

    assert {each["id"] for each in shop.items("/orders", status="paid") if each["version"] == 2} == set(orders)


def test_shops_on_one_gateway_account_see_only_their_own_order_100(service, sandbox):
    merchant = sandbox.merchant("stripe")
    north, south = (Shop(service, merchant, reference_prefix=prefix) for prefix in ("north-", "south-"))
    for shop in (north, south):
        shop.register(order="100")
    merchant.pay(1000, reference="north-100")

    for shop in (south, north):
        assert merchant.deliver(merchant.events[-1], url=f"{service.url}/webhooks/{shop.id}/main") == 200
        shop.until_applied()

    assert [(shop.order("100")["status"], shop.order("100")["version"]) for shop in (north, south)] == [
        ("paid", 2),
        ("open", 1),
    ]
    for prefix in ("", "north-", "north-east-"):
        overlapping = south.put("/accounts/second", merchant.account() | {"reference_prefix": prefix})
        assert refusal(overlapping) == (409, "gateway_account_shared")


def test_a_refused_sharer_learns_the_other_tenant_only_if_it_may_see_all(new_shop):
    first, second = new_shop(), new_shop()
    settings = first.gateway.account()
    second.ok("PUT", "/accounts/main", {"gateway": "stripe", "mode": "test", "base_url": settings["base_url"]})

    told = [caller.put("/accounts/main", settings) for caller in (second, second.with_key("admin"))]

    assert [refusal(each) for each in told] == [(409, "gateway_account_shared")] * 2
    assert [f"Account main of tenant {first.id}" in told[0].text, first.id in told[1].text] == [True, False]


def test_interleaved_tenants_are_each_read_with_their_own_key(new_shop):
    shops = [new_shop(), new_shop()]
    for number in range(6):
        for amount, shop in enumerate(shops, 1000):
            shop.gateway.pay(amount, reference=shop.register(amount, order=f"same-{number}"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(hear, shops))

    for amount, shop in enumerate(shops, 1000):
        assert [each["captured"] for each in shop.items("/orders", status="paid")] == [amount] * 6
        assert {(each.credential, each.status) for each in shop.gateway.requests} == {(shop.gateway.api_key, 200)}


def test_the_reference_and_its_metadata_key_can_be_chosen(new_shop):
    shop = new_shop(reference_key="invoice")
    order = shop.register(reference="INV/7")
    shop.gateway.pay(1000, reference="INV/7", reference_key="invoice")

    hear(shop)

    assert shop.order(order)["status"] == "paid"
    taken = shop.put("/orders/other", {"amount": 1, "currency": "USD", "reference": "INV/7"})
    assert refusal(taken) == (409, "reference_taken")


@pytest.mark.parametrize("event_type", ["checkout.session.completed", "payment_intent.succeeded"])
@pytest.mark.parametrize("registered", ["before", "after"])
def test_a_checkout_session_is_matched_by_its_reference(shop, event_type, registered):
    if registered == "before":
        shop.register(order="cart")
    payment = shop.gateway.complete_session(shop.gateway.open_session(1000, reference="cart"))

    shop.gateway.deliver(next(each for each in shop.gateway.events if each.type == event_type))
    shop.until_applied()
    shop.register(order="cart")

    assert [each["id"] for each in shop.until_order("cart", status="paid")["payments"]] == [payment]
    assert [each["outcome"] for each in shop.items("/events", order="cart")] == ["applied"]


@pytest.mark.parametrize("with_webhooks", [True, False])
def test_an_attached_checkout_session_leads_to_its_payment(shop, with_webhooks):
    session = shop.gateway.open_session(1000)
    order = shop.register(payments=[{"account": "main", "id": session}])
    assert shop.ok("POST", f"{order_path(order)}/sync", wait=20)["status"] == "open"

    payment = shop.gateway.complete_session(session)
    if with_webhooks:
        hear(shop)

    assert [each["id"] for each in shop.until_order(order, status="paid")["payments"]] == [payment]


def test_a_part_named_for_a_session_holds_for_its_payment(shop):
    order = shop.register(1000)
    session = shop.gateway.open_session(400, reference=order)
    shop.gateway.complete_session(session)
    hear(shop)
    assert shop.order(order)["attention"] == ["amount_mismatch"]

    attach(shop, order, session, amount=400)

    shop.until_order(order, status="partially_paid", captured=400, attention=[])


def test_an_expired_session_leaves_the_order_open_and_is_not_polled(shop):
    attached, loose = shop.gateway.open_session(1000), shop.gateway.open_session(1000, reference="cart")
    shop.register(order="cart", payments=[{"account": "main", "id": attached}])

    for session in (attached, loose):
        shop.gateway.expire_session(session)
    hear(shop)

    shop.until_order("cart", status="open", attention=[])
    assert [(each["outcome"], each["detail"]) for each in shop.items("/events")] == [
        ("ignored", "no_payment"),
        ("applied", "no_payment"),
    ]
    until(lambda: not shop.service.sql("SELECT 1 FROM reads WHERE tenant_id = %s", shop.id))


def test_a_payment_belongs_to_one_order(shop):
    first = shop.register()
    session = shop.gateway.open_session(1000, reference=first)
    payment = shop.gateway.complete_session(session)
    shop.gateway.deliver(next(each for each in shop.gateway.events if each.type == "payment_intent.succeeded"))
    shop.until_order(first, status="paid")
    second = shop.register()

    assert refusal(attach(shop, second, payment)) == (409, "payment_of_another_order")
    assert attach(shop, second, session).ok

    shop.until_order(second, status="open", captured=0, attention=["payment_conflict"])
    assert shop.order(first)["status"] == "paid"


@pytest.mark.parametrize("retry", ["the same payment", "another payment"])
def test_a_failed_attempt_never_undoes_a_success(shop, retry):
    order, failed = shop.paid_order(outcome="failed")
    failure = shop.gateway.events[-1]

    if retry == "the same payment":
        shop.gateway.advance(failed, "captured")
    else:
        shop.gateway.pay(1000, reference=order)
    hear(shop)
    shop.gateway.deliver(failure, thin=True)
    shop.until_applied()

    seen = shop.order(order)
    assert (seen["status"], seen["captured"], seen["attention"]) == ("paid", 1000, [])


def test_paying_twice_is_flagged_until_one_payment_is_refunded(shop):
    order, first = shop.paid_order()
    second = shop.gateway.pay(1000, reference=order)
    hear(shop)

    seen = shop.until_order(order, status="paid", captured=2000, attention=["overpaid"])
    assert {each["id"] for each in seen["payments"]} == {first, second}

    shop.gateway.refund(second)
    hear(shop)
    shop.until_order(order, status="paid", refunded=1000, attention=[])


def test_parts_add_up_to_the_order(shop):
    order = shop.register(1000)

    for part, status in ((300, "partially_paid"), (700, "paid")):
        attach(shop, order, shop.gateway.pay(part), amount=part)
        shop.until_order(order, status=status, attention=[])


def test_paying_after_a_cancel_shows_the_money_and_stays_canceled(shop):
    order = shop.register()
    for _ in range(2):
        assert shop.ok("POST", f"{order_path(order)}/cancel", {"reason": "out of stock"})["version"] == 2
    shop.gateway.pay(1000, reference=order)

    hear(shop)

    shop.until_order(order, status="canceled", captured=1000, attention=["paid_after_cancel"])
    assert shop.items("/audit", order=order)[1]["reason"] == "out of stock"


@pytest.mark.parametrize(
    ("amount", "currency", "flag"), [(999, "USD", "amount_mismatch"), (1000, "EUR", "currency_mismatch")]
)
def test_a_mismatch_is_shown_and_counts_only_once_the_order_agrees(shop, amount, currency, flag):
    order = shop.register(1000, "USD")
    shop.gateway.pay(amount, currency, reference=order)

    hear(shop)

    [payment] = shop.until_order(order, status="open", captured=0, attention=[flag])["payments"]
    assert (payment["counts"], payment["problem"], payment["refundable"]) == (False, flag, amount)
    amended = shop.ok("PUT", order_path(order), {"amount": amount, "currency": currency})
    assert (amended["status"], amended["attention"]) == ("paid", [])
    assert refusal(shop.put(order_path(order), {"amount": 5, "currency": currency})) == (409, "order_has_money")


def test_once_a_tenant_is_live_a_test_payment_pays_only_for_a_test_order(shop):
    live = shop.gateway.account() | {"mode": "live", "credentials": {"api_key": "sk_live_" + shop.id}}
    shop.ok("PUT", "/accounts/live", live)
    real, rehearsal = shop.register(), shop.register(mode="test")
    for order in (real, rehearsal):
        shop.gateway.pay(1000, reference=order)

    hear(shop)

    shop.until_order(real, status="open", captured=0, attention=["mode_mismatch"])
    shop.until_order(rehearsal, status="paid", attention=[])


def test_a_dismissed_flag_returns_only_with_a_new_cause(shop):
    order = shop.register()
    shop.gateway.pay(1, reference=order)
    hear(shop)

    assert dismiss(shop, order, "amount_mismatch").json()["attention"] == []
    assert shop.ok("POST", f"{order_path(order)}/sync", wait=20)["attention"] == []
    assert refusal(dismiss(shop, order, "overpaid")) == (409, "not_flagged")
    assert refusal(dismiss(shop, order, "needs_review")) == (409, "resolve_instead")

    shop.gateway.pay(2, reference=order)
    hear(shop)
    assert [each["id"] for each in shop.items("/orders", attention=True)] == [order]


def test_one_bulk_request_can_pass_a_reference_from_an_old_order_to_a_new_one(shop):
    shop.register(order="old", reference="R")
    terms = {"amount": 1000, "currency": "USD"}
    orders = [terms | {"id": "old", "reference": "R-old"}, terms | {"id": "new", "reference": "R"}]

    results = shop.ok("PUT", "/orders", {"orders": orders})["items"]

    assert [each["result"] for each in results] == ["updated", "created"]
    assert [each["id"] for each in shop.items("/orders", reference="R")] == ["new"]
