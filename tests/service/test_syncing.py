"""From a delivery to an order: the fence, the fresh read, and reads that go wrong."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.shop import order_path
from tests.support.waiting import until

AMOUNTS = ("captured", "refunded", "refund_pending", "disputed", "charged_back")


def actions(shop, order):
    return [each["action"] for each in shop.items("/audit", order=order)]


def outcomes(shop, **filters):
    return {each["outcome"] for each in shop.items("/events", **filters)}


def until_as_in_books(shop, order, payment, status):
    totals = shop.gateway.totals(payment)
    amounts = {name: getattr(totals, name) for name in AMOUNTS}
    return shop.until_order(order, status=status, authorized=totals.held, **amounts)


def test_an_event_delivered_many_times_takes_effect_once(shop):
    order = shop.register()
    shop.gateway.pay(1000, reference=order)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(shop.gateway.deliver, [shop.gateway.events[-1]] * 16)) == {200}
    shop.until_order(order, status="paid")
    assert shop.gateway.deliver(shop.gateway.events[-1]) == 200

    assert [each["outcome"] for each in shop.items("/events")] == ["applied"]
    assert len(shop.gateway.requests) == 1
    assert actions(shop, order) == ["order.registered", "payment.synced"]


def test_events_in_reverse_order_show_the_gateways_current_state(shop):
    order = shop.register()
    payment = shop.gateway.pay(1000, reference=order)
    shop.gateway.refund(payment, 300)

    for event in reversed(shop.gateway.events):
        shop.gateway.deliver(event)
        shop.until_applied()

    assert until_as_in_books(shop, order, payment, "partially_refunded")["version"] == 2


def test_a_sync_that_races_the_webhook_makes_one_change(shop):
    payment = shop.gateway.pay(1000, outcome="open")
    order = shop.register(payments=[{"account": "main", "id": payment}])
    before = shop.ok("POST", f"{order_path(order)}/sync", wait=20)
    shop.gateway.advance(payment, "captured")

    with ThreadPoolExecutor() as pool:
        deliveries = pool.submit(shop.gateway.deliver_new)
        synced = shop.post(f"{order_path(order)}/sync", wait=20)
    shop.until_applied()

    assert set(deliveries.result()) == {200}
    assert (synced.status_code, synced.json()["status"]) == (200, "paid")
    assert shop.order(order)["version"] == before["version"] + 1


def test_a_sync_says_when_its_read_is_still_owed(shop):
    order, _ = shop.paid_order()
    gate = shop.gateway.faults.hold("read")

    assert shop.post(f"{order_path(order)}/sync", wait=0.1).status_code == 202

    gate.release()
    assert shop.post(f"{order_path(order)}/sync", wait=20).status_code == 200


@pytest.mark.parametrize("learnt_by", ["webhook", "poll", "sync"])
def test_an_outcome_has_the_same_follow_up_however_it_is_learnt(shop, learnt_by):
    order, payment = shop.paid_order(outcome="processing")
    version = shop.order(order)["version"]

    shop.gateway.advance(payment, "captured")
    if learnt_by == "webhook":
        shop.gateway.deliver_new()
    elif learnt_by == "sync":
        shop.ok("POST", f"{order_path(order)}/sync")

    until_as_in_books(shop, order, payment, "paid")
    [row] = shop.items("/audit", order=order)[version:]
    assert (row["action"], row["state"]["status"], row["state"]["captured"]) == ("payment.synced", "paid", 1000)


@pytest.mark.parametrize("status", [500, 429, 401])
def test_an_event_whose_handling_fails_and_which_comes_again_is_applied_once(shop, status):
    order = shop.register()
    shop.gateway.pay(1000, reference=order)
    shop.gateway.faults.answer("read", status)

    shop.gateway.deliver(shop.gateway.events[-1])
    until(lambda: shop.gateway.requests)
    shop.gateway.deliver(shop.gateway.events[-1])

    shop.until_order(order, status="paid", version=2)
    assert [each.status for each in shop.gateway.requests] == [status, 200]


def test_only_ids_are_taken_from_an_event_and_the_read_pins_a_version(shop):
    order, decoy = shop.register(), shop.register(5)
    payment = shop.gateway.pay(1000, reference=order, outcome="authorized")
    event = shop.gateway.events[-1]
    event.payload |= {"api_version": "2011-01-01", "request": "req_1", "novelty": [1]}
    event.payload["data"]["object"] = {
        "id": payment,
        "status": "succeeded",
        "amount": {"value": "5"},
        "created": "yesterday",
        "metadata": {"order_id": decoy},
    }

    assert shop.gateway.deliver(event) == 200

    until_as_in_books(shop, order, payment, "authorized")
    assert shop.order(decoy)["version"] == 1
    assert shop.gateway.requests[0].headers["Stripe-Version"] > "2026"


@pytest.mark.parametrize("registered", ["before", "after"])
def test_thin_events_make_one_change_and_are_listed_under_their_order(shop, registered):
    if registered == "before":
        shop.register(order="A")
    payment = shop.gateway.pay(1000, reference="A")
    shop.gateway.refund(payment, 250)

    for event in shop.gateway.events:
        assert shop.gateway.deliver(event, thin=True) == 200
        shop.until_applied()
    shop.register(order="A")

    assert until_as_in_books(shop, "A", payment, "partially_refunded")["version"] == 2
    used = [each for each in shop.items("/events") if each["outcome"] != "ignored"]
    assert {"v1.charge.succeeded", "v1.refund.created"} <= {each["type"] for each in used}
    assert {(each["outcome"], each["payment"]) for each in used} == {("applied", payment)}
    assert shop.items("/events", order="A") == shop.items("/events", payment=payment) == used


def test_authentic_events_that_we_cannot_use_are_kept_and_acknowledged(shop):
    shop.gateway.pay(1000, reference=shop.register(), live=True)
    other_mode, unused = shop.gateway.events[-1], shop.gateway.events[0]
    unused.payload |= {"type": "customer.created", "livemode": False}

    assert [shop.gateway.deliver(other_mode), shop.gateway.deliver(unused)] == [200, 200]
    unused.payload = ["not", "an", "event"]
    assert shop.gateway.deliver(unused) == 200

    assert [each["detail"] for each in shop.items("/events", outcome="ignored")] == [
        "unreadable",
        "unused",
        "other_mode",
    ]
    assert json.loads(shop.get(f"/accounts/main/events/{other_mode.id}/body").content) == other_mode.payload
    assert shop.gateway.requests == []


def test_a_read_that_is_behind_its_event_is_repeated(shop):
    order, payment = shop.paid_order()
    shop.gateway.faults.stale(payment, times=2)
    shop.gateway.refund(payment)

    shop.gateway.deliver(shop.gateway.events[-1])

    until_as_in_books(shop, order, payment, "refunded")


def test_an_outage_does_not_use_up_the_repeats_of_a_read(shop):
    order = shop.register()
    payment = shop.gateway.pay(1000, reference=order)
    shop.gateway.faults.missing(payment)
    shop.service.sql(
        """INSERT INTO reads (tenant_id, account_id, subject, priority, due_at, tries, fault)
           VALUES (%s, 'main', %s, 1, now(), 30, 'the gateway answered 500')""",
        *(shop.id, payment),
    )

    shop.until_order(order, status="paid")


def test_a_stale_read_never_undoes_a_newer_one(shop):
    order, payment = shop.paid_order(outcome="authorized")
    earlier = shop.gateway.snapshot(payment)
    shop.gateway.capture(payment)
    shop.gateway.refund(payment, 100)
    shop.gateway.deliver_new()
    shop.until_applied()
    current = until_as_in_books(shop, order, payment, "partially_refunded")
    with shop.gateway.lock:
        shop.gateway.ledger.payments[payment] = earlier

    after = shop.ok("POST", f"{order_path(order)}/sync", wait=20)

    assert after["checked_at"] > current["checked_at"]
    assert (after["version"], after["captured"], after["refunded"]) == (current["version"], 1000, 100)


def test_a_payment_that_is_not_readable_yet_is_read_again(shop):
    order = shop.register()
    payment = shop.gateway.pay(1000, reference=order)
    shop.gateway.faults.missing(payment, times=2)

    shop.gateway.deliver(shop.gateway.events[-1])

    shop.until_order(order, status="paid", version=2, attention=[])
    assert [each.status for each in shop.gateway.requests] == [404, 404, 200]


def test_a_payment_that_never_appears_is_given_up_on_and_flags_its_order(shop):
    order = shop.register(payments=[{"account": "main", "id": "pi_mistyped"}])
    payment = shop.gateway.pay(1000)
    shop.gateway.faults.missing(payment, times=None)

    shop.gateway.deliver(shop.gateway.events[-1])

    shop.until_order(order, status="open", attention=["payment_not_found"])
    until(lambda: outcomes(shop) == {"not_found"})
    assert len([each for each in shop.gateway.requests if each.payment == payment]) == 8


def test_an_event_during_a_read_causes_another_read_after_it(shop):
    order = shop.register()
    payment = shop.gateway.pay(1000, reference=order)
    gate = shop.gateway.faults.hold("read", when="after")
    shop.gateway.deliver(shop.gateway.events[-1])
    gate.wait()

    shop.gateway.refund(payment, 400)
    shop.gateway.deliver_new()
    assert outcomes(shop, type="charge.refunded") == {"waiting"}
    gate.release()

    until_as_in_books(shop, order, payment, "partially_refunded")
    assert shop.gateway.most_at_once(payment) == 1


def test_many_events_under_a_rate_limit_share_reads_and_spare_other_tenants(shop, new_shop):
    order = shop.register()
    payment = shop.gateway.pay(1000, reference=order)
    for _ in range(10):
        shop.gateway.refund(payment, 10)
    shop.gateway.faults.answer("read", 429, times=None)

    assert len(shop.gateway.deliver_new()) >= 20
    until(lambda: len(shop.gateway.requests) >= 6)
    new_shop().paid_order()
    assert shop.ok("GET", "/accounts/main")["health"]["gateway_error"]["code"] == "rate_limited"
    refused = list(shop.gateway.requests)
    shop.gateway.faults.clear()

    until_as_in_books(shop, order, payment, "partially_refunded")
    shop.until_applied()
    assert refused[5].at - refused[4].at > 0.4  # The fifth backoff: 0.04 s doubled four times, less the jitter.
    assert len([each for each in shop.gateway.requests if each.status == 200]) == 2  # The payment, and its refunds.
    assert shop.gateway.most_at_once(payment) == 1


def test_a_partial_capture_in_the_dashboard_is_not_a_refund(shop):
    order, payment = shop.paid_order(100, outcome="authorized")

    shop.gateway.capture(payment, 60)
    shop.gateway.deliver_new()

    seen = until_as_in_books(shop, order, payment, "partially_paid")
    assert (seen["captured"], seen["refunded"], seen["payments"][0]["refundable"]) == (60, 0, 60)


def test_a_hold_that_lapses_reopens_the_order(shop):
    order, payment = shop.paid_order(outcome="authorized")

    shop.gateway.expire(payment)
    shop.gateway.deliver_new()

    assert until_as_in_books(shop, order, payment, "open")["payments"][0]["status"] == "voided"


@pytest.mark.parametrize(("won", "status"), [(True, "paid"), (False, "charged_back")])
def test_a_dispute_opens_and_ends(shop, won, status):
    order, payment = shop.paid_order()

    dispute = shop.gateway.dispute(payment)
    shop.gateway.deliver_new()
    assert until_as_in_books(shop, order, payment, "disputed")["payments"][0]["refundable"] == 0
    shop.gateway.close_dispute(dispute, won=won)
    shop.gateway.deliver_new()

    until_as_in_books(shop, order, payment, status)


def test_a_refund_that_fails_late_puts_the_order_back_and_flags_it(shop):
    order, payment = shop.paid_order()
    refund = shop.gateway.refund(payment)
    shop.gateway.deliver_new()
    until_as_in_books(shop, order, payment, "refunded")

    shop.gateway.settle(refund, succeeded=False)
    shop.gateway.deliver_new()

    assert until_as_in_books(shop, order, payment, "paid")["attention"] == ["reversed"]


def test_a_payment_that_the_bank_takes_back_reopens_the_order_and_flags_it(shop):
    order, payment = shop.paid_order()

    shop.gateway.advance(payment, "failed")
    shop.gateway.deliver_new()

    assert until_as_in_books(shop, order, payment, "open")["attention"] == ["reversed"]


def test_a_status_that_we_do_not_know_is_flagged_and_lowers_nothing(shop):
    order, payment = shop.paid_order()

    shop.gateway.show_status(payment, "frozen")
    seen = shop.ok("POST", f"{order_path(order)}/sync", wait=20)

    assert (seen["status"], seen["attention"]) == ("paid", ["unknown_status"])
    shop.gateway.show_status(payment, None)
    shop.until_order(order, status="paid", attention=[])


def slow_read_of_refunds(shop, count):
    """Square takes a request for each refund, and the lease here is three seconds."""
    order = shop.register()
    payment = shop.gateway.pay(1000, reference=order)
    for _ in range(count):
        shop.gateway.refund(payment, 1)
    shop.gateway.faults.delay("read", 0.5)
    shop.gateway.deliver(shop.gateway.events[-1])
    return order


def test_a_read_of_many_requests_may_take_longer_than_a_lease(new_shop):
    shop = new_shop("square")

    order = slow_read_of_refunds(shop, 8)

    shop.until_order(order, refunded=8)
    assert len(shop.gateway.requests) == 9


def test_a_lease_that_has_run_out_is_not_renewed(service, new_shop):
    shop = new_shop("square")
    gate = shop.gateway.faults.hold("read")
    order = slow_read_of_refunds(shop, 3)
    gate.wait()
    # With its budget blocked, no claim takes the read over.
    service.sql("UPDATE budgets SET blocked_until = now() + interval '1 hour' WHERE tenant_id = %s", shop.id)
    service.sql("UPDATE reads SET due_at = now() WHERE tenant_id = %s", shop.id)
    gate.release()

    until(lambda: any(shop.id in line and "LeaseLost" in line for line in service.logs().splitlines()))
    assert len(shop.gateway.requests) < 4
    assert shop.order(order)["status"] == "open"
