"""Registering, waiting, paging and filtering."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.shop import order_path, refusal

TERMS = {"amount": 1000, "currency": "USD"}


def ids(items):
    return [each["id"] for each in items]


def test_registering_again_changes_nothing(shop):
    first, again = shop.put("/orders/A", TERMS), shop.put("/orders/A", TERMS | {"currency": "usd"})

    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json() == again.json()


def test_of_many_registering_one_order_at_once_one_creates_it(shop):
    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: shop.put("/orders/A", TERMS).status_code, range(8)))

    assert statuses == [200] * 7 + [201]
    assert len(shop.items("/audit", order="A")) == 1


@pytest.mark.parametrize(
    "name", ["#1001", "INV/2027/7", "50% off?", "a+b c", "%2F", "הזמנה-7", "lookup", "'; --", "𝄞" * 255]
)
def test_an_order_id_is_the_merchants_own_text(shop, name):
    shop.register(order=name)
    shop.gateway.pay(1000, reference=name)

    shop.gateway.deliver_new()

    assert shop.until_order(name, status="paid")["id"] == name
    assert ids(shop.items("/orders", reference=name)) == [name]
    assert {each["order"] for each in shop.items("/audit", order=name)} == {name}


def test_an_accent_typed_either_way_names_one_order(shop):
    shop.register(order="caf\u00e9")

    assert shop.put(order_path("cafe\u0301"), TERMS).status_code == 200


def test_an_encoded_slash_is_part_of_the_id_and_cancels_nothing(shop):
    shop.register(order="A")

    assert shop.post("/orders/A%2Fcancel").status_code == 405
    assert shop.put("/orders/A%2Fcancel", TERMS).json()["id"] == "A/cancel"
    assert shop.order("A")["status"] == "open"


def test_each_order_of_a_bulk_request_stands_or_falls_alone(shop):
    for order in ("same", "changed"):
        shop.register(order=order)
    orders = [
        {"id": "new", **TERMS},
        {"id": "same", **TERMS},
        {"id": "changed", **TERMS, "amount": 5},
        {"id": "taken", **TERMS, "reference": "new"},
        {"id": "fraction", **TERMS, "amount": 9.99},
        {"id": "nul\0", **TERMS},
        {"id": "lost", **TERMS, "payments": [{"account": "nowhere", "id": "pi_1"}]},
        7,
    ]

    results = shop.ok("PUT", "/orders", {"orders": orders})["items"]

    assert [each.get("code", each["result"]) for each in results] == [
        *("created", "unchanged", "updated", "reference_taken"),
        *("invalid_request", "invalid_request", "account_not_found", "invalid_request"),
    ]
    assert sorted(ids(shop.items("/orders"))) == ["changed", "new", "same"]


def test_a_thousand_orders_go_in_one_request_and_page_out_once_each(shop):
    names = [f"{number:04}" for number in range(1001)]
    orders = [{"id": name, **TERMS} for name in names]

    assert refusal(shop.put("/orders", {"orders": orders})) == (422, "invalid_request")
    shop.ok("PUT", "/orders", {"orders": orders[:1000]})
    first = shop.ok("GET", "/orders")
    shop.register(order=names[1000])
    rest = shop.items("/orders", cursor=first["next_cursor"], limit=300)

    assert len(first["items"]) == 100
    assert ids(first["items"] + rest) == names[999::-1]
    assert [each["order"] for each in shop.items("/audit", limit=400) if each["order"]] == names


def test_a_lookup_keeps_the_order_asked_and_names_what_is_missing(shop):
    for order in "AB":
        shop.register(order=order)

    found = shop.ok("POST", "/orders/lookup", {"ids": ["B", "X", "A", "B"]})

    assert (ids(found["items"]), found["missing"]) == (["B", "A"], ["X"])


def test_a_wait_ends_with_the_change(shop):
    order = shop.register()
    shop.gateway.pay(1000, reference=order)

    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(shop.ok, "GET", order_path(order), after_version=1, wait=30) for _ in range(3)]
        assert shop.ok("GET", order_path(order), after_version=1, wait=0.2)["version"] == 1
        assert not any(each.done() for each in waiting)
        shop.gateway.deliver_new()

    assert [each.result()["status"] for each in waiting] == ["paid"] * 3
    assert shop.ok("GET", order_path(order), after_version=1, wait=60)["version"] == 2
    assert refusal(shop.get("/orders/nothing", wait=60)) == (404, "order_not_found")


def test_order_filters_combine(shop):
    paid, _ = shop.paid_order()
    plain, flagged = shop.register(), shop.register()
    shop.gateway.pay(1, reference=flagged)
    shop.gateway.deliver_new()
    shop.until_applied()

    assert ids(shop.items("/orders", limit=1)) == [flagged, plain, paid]
    assert ids(shop.items("/orders", status="open")) == [flagged, plain]
    assert ids(shop.items("/orders", status="open", attention=True)) == [flagged]
    assert shop.items("/orders", status="paid", attention=True) == []
    assert shop.items("/orders", reference=plain, attention=True) == []
    assert shop.items("/orders", reference=plain, status="paid") == []


def test_event_filters_combine(shop):
    order, _ = shop.paid_order()
    shop.gateway.pay(5, reference="unknown")
    shop.gateway.deliver_new()
    shop.until_applied()
    ours, stray = (each.id for each in shop.gateway.events if each.type == "payment_intent.succeeded")

    assert ids(shop.items("/events", limit=1)) == [each.id for each in reversed(shop.gateway.events)]
    assert ids(shop.items("/events", type="payment_intent.succeeded", account="main")) == [stray, ours]
    assert ids(shop.items("/events", type="payment_intent.succeeded", outcome="unmatched")) == [stray]
    assert ids(shop.items("/events", id=ours, order=order)) == [ours]
    assert shop.items("/events", id=stray, order=order) == []
    assert shop.items("/events", account="other") == []
    assert ids(shop.items("/events", payment=shop.gateway.events[-1].payment))[0] == stray
    assert shop.items("/events", payment=shop.gateway.events[-1].payment, order=order) == []


def test_a_rare_event_far_back_is_reached_by_following_short_pages(shop):
    shop.paid_order()
    applied = shop.items("/events", outcome="applied")
    shop.service.sql(
        """INSERT INTO events (tenant_id, account_id, id, type, ignored)
           SELECT %s, 'main', 'evt_' || n, 'customer.created', 'unused' FROM generate_series(1, 6001) AS n""",
        shop.id,
    )

    first = shop.ok("GET", "/events", outcome="applied")

    assert first["items"] == []
    assert shop.items("/events", outcome="applied", cursor=first["next_cursor"]) == applied != []
    assert len(set(ids(shop.items("/events", outcome="ignored", type="customer.created", limit=1000)))) == 6001


def test_the_audit_trail_names_who_did_it_and_cannot_be_changed(shop):
    application = shop.with_key("app")
    application.ok("PUT", "/orders/A", TERMS)
    shop.gateway.pay(1000, reference="A")
    shop.gateway.deliver(shop.gateway.events[-1])
    shop.until_order("A", status="paid")

    registered, synced = shop.items("/audit", order="A")

    assert registered["actor"] == f"key:{shop.items('/keys')[0]['id']} (app)"
    assert (synced["actor"], synced["version"]) == ("worker", 2)
    assert synced["detail"]["events"] == [shop.gateway.events[-1].id]
    with pytest.raises(Exception, match="append-only"):
        shop.service.sql("UPDATE audit SET actor = 'nobody' WHERE tenant_id = %s", shop.id)


def test_intents_are_listed_by_kind_and_account_newest_first_across_pages(shop, sandbox):
    shop.ok("PUT", "/accounts/other", sandbox.merchant("stripe").account())
    paid, held = shop.paid_order()[0], shop.paid_order(outcome="authorized")[0]
    for order, key, kind in ((paid, "a", "refund"), (held, "b", "capture"), (paid, "c", "refund")):
        assert shop.ask(order, key, kind, amount=100, wait=20).json()["state"] == "succeeded"
    shop.ok("POST", "/intents/pause", {"reason": "to keep one scheduled"})
    shop.ask(paid, "d", "refund", amount=100)

    def keys(**filters):
        return "".join(each["key"] for each in shop.items("/intents", limit=1, **filters))

    assert (keys(account="main"), keys(account="other")) == ("dcba", "")
    assert (keys(kind="refund"), keys(kind="capture", account="main"), keys(kind="void")) == ("dca", "b", "")
    assert (keys(kind="refund", state="succeeded"), keys(kind="refund", state="scheduled")) == ("ca", "d")
