"""What becomes of test payments when a tenant gains its first live account."""

from tests.support.shop import order_path


def go_live(shop):
    live = shop.gateway.account() | {"mode": "live", "credentials": {"api_key": "sk_live_" + shop.id}}
    shop.ok("PUT", "/accounts/live", live)


def read_again(shop, order):
    return shop.ok("POST", f"{order_path(order)}/sync", wait=30)


def test_an_order_paid_in_test_mode_stays_paid_and_can_be_refunded(shop):
    order, payment = shop.paid_order()
    version = shop.order(order)["version"]
    go_live(shop)

    after = read_again(shop, order)
    assert (after["status"], after["attention"], after["version"]) == ("paid", [], version)

    shop.gateway.refund(payment, 1000)
    assert [read_again(shop, order)["status"] for _ in range(2)] == ["refunded"] * 2


def test_a_new_test_payment_adds_nothing_to_an_order_that_an_old_one_paid(shop):
    order, _ = shop.paid_order()
    go_live(shop)

    shop.gateway.pay(1000, reference=order)
    shop.gateway.deliver_new()

    shop.until_order(order, attention=["mode_mismatch"])
    assert read_again(shop, order)["captured"] == 1000


def test_a_test_payment_read_before_its_order_existed_does_not_pay_it_afterwards(shop):
    shop.gateway.pay(1000, reference="later")
    shop.gateway.deliver_new()
    shop.until_applied()
    go_live(shop)

    shop.register(order="later")

    after = read_again(shop, "later")
    assert (after["status"], after["attention"]) == ("open", ["mode_mismatch"])
