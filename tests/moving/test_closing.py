import json

import pytest

from tests.support.shop import Shop, order_path, refusal
from tests.support.waiting import until

WHY = {"reason": "the contract ended"}


def count(shop, rows):
    return shop.service.sql(f"SELECT count(*) FROM {rows} tenant_id = %s", shop.id)[0]["count"]


def with_paused_refund(shop):
    order, payment = shop.paid_order()
    shop.ok("POST", "/intents/pause", WHY)
    assert shop.ask(order, "rma-1", "refund", amount=300).status_code == 201
    return order, payment


def test_a_closing_tenant_settles_its_intents_then_loses_its_secrets_and_keeps_its_books(shop, new_shop):
    neighbour = new_shop()
    neighbour.paid_order()
    order, payment = with_paused_refund(shop)
    shop.paid_order(outcome="authorized")
    assert refusal(shop.with_key("admin").post("/close", WHY)) == (403, "forbidden")

    answer = shop.post("/close", WHY)

    view = answer.json()
    assert (answer.status_code, view["state"], shop.ok("GET", "")["state"]) == (202, "closing", "closing")
    assert [each["code"] for each in view["blockers"] + view["warnings"]] == ["unsettled_intents", "orders_in_motion"]
    assert [(each["order"], each["key"]) for each in view["unsettled_intents"]] == [(order, "rma-1")]
    assert refusal(shop.ask(order, "rma-2", "refund", amount=100)) == (409, "tenant_closed")

    shop.ok("POST", "/intents/resume", WHY)
    until(lambda: shop.ok("GET", "/closing")["erased_at"])

    assert shop.gateway.moved("refund", payment) == [300]
    assert (shop.order(order)["refunded"], len(shop.items("/movements"))) == (300, 2)
    for rows in (
        "accounts WHERE sealed_secrets <> '' AND",
        "events WHERE sealed_body IS NOT NULL AND",
        "budgets WHERE",
    ):
        assert (count(shop, rows), count(neighbour, rows) > 0) == (0, True)
    assert count(shop, "reads WHERE") == 0
    assert set(shop.gateway.deliver_new()) == {404}
    steps = [(each["action"], each["reason"]) for each in shop.items("/audit") if each["action"].startswith("tenant.")]
    assert steps[-3:] == [("tenant.closing", WHY["reason"]), ("tenant.closed", None), ("tenant.erased", None)]


def test_nothing_can_be_added_to_a_closed_tenant_and_its_gateway_account_is_free(shop, load):
    order, _ = shop.paid_order()
    assert shop.post("/close", WHY).status_code == shop.post("/close", WHY).status_code == 200

    for response in (
        shop.put("/accounts/main", shop.gateway.account()),
        shop.put(order_path("new"), {"amount": 1, "currency": "USD"}),
        shop.put("/subscriptions/app", {"url": shop.service.url.replace("127.0.0.1", "localhost")}),
        shop.post("/events/replay", {"order": order}),
        shop.post(f"{order_path(order)}/sync"),
        shop.post("/reopen", WHY),
    ):
        assert refusal(response) == (409, "tenant_closed")
    assert "tenant_closed" in load(shop, "id,currency,amount\na,USD,1")["stderr"]
    assert (shop.items("/accounts"), shop.order(order)["status"]) == ([], "paid")
    Shop(shop.service, shop.gateway).paid_order()


def test_an_acknowledged_event_is_applied_before_the_tenant_closes(shop):
    order = shop.register()
    gate = shop.gateway.faults.hold("read")
    shop.gateway.pay(1000, reference=order)
    shop.gateway.deliver_new()
    gate.wait()

    assert [each["code"] for each in shop.ok("POST", "/close", WHY)["blockers"]] == ["waiting_events"]

    gate.release()
    until(lambda: shop.ok("GET", "/closing")["state"] == "closed")
    assert shop.order(order)["status"] == "paid"


@pytest.mark.parametrize(
    ("priority", "event", "due", "failures", "expected"),
    [
        (1, "evt_live", "1 minute", 0, ["waiting_events"]),
        (2, "evt_listed", "1 minute", 0, ["waiting_events"]),
        (2, "evt_listed", "1 minute", 1, ["unreadable_events"]),
        (1, "evt_set_aside", "5000 years", 0, ["unreadable_events"]),
        (2, None, "1 minute", 0, []),
    ],
)
def test_only_the_reads_that_events_wait_for_are_counted(shop, priority, event, due, failures, expected):
    shop.service.sql("UPDATE budgets SET failures = %s WHERE tenant_id = %s", failures, shop.id)
    shop.service.sql(
        """INSERT INTO reads (tenant_id, account_id, subject, priority, due_at, event_id)
        VALUES (%s, 'main', 'pi_1', %s, now() + %s::interval, %s)""",
        *(shop.id, priority, due, event),
    )

    closing = shop.ok("GET", "/closing")

    found = [(each["code"], each["count"]) for each in closing["blockers"] + closing["warnings"]]
    assert found == [(code, 1) for code in expected]


def with_silent_subscription(shop):
    """Written by SQL, paused, so that nothing is ever posted to it."""
    shop.service.sql(
        """INSERT INTO subscriptions (tenant_id, name, max_attempts, sealed_secrets, after_seq, paused_until)
        VALUES (%s, 'app', 1, 'sealed', 0, now() + interval '1 day')""",
        shop.id,
    )
    shop.register()


def test_a_notification_that_is_owed_a_retry_blocks_closing(shop):
    with_silent_subscription(shop)
    shop.service.sql(
        """WITH tried AS (
            UPDATE subscriptions AS s SET after_seq = (SELECT max(seq) FROM audit WHERE tenant_id = s.tenant_id)
            WHERE tenant_id = %s RETURNING tenant_id, id, after_seq)
        INSERT INTO deliveries SELECT *, 'pending', 1, '[]', now(), now() FROM tried""",
        shop.id,
    )
    assert [each["code"] for each in shop.ok("POST", "/close", WHY)["blockers"]] == ["waiting_notifications"]

    shop.service.sql("UPDATE deliveries SET state = 'delivered', due_at = NULL WHERE tenant_id = %s", shop.id)

    until(lambda: shop.ok("GET", "/closing")["state"] == "closed")


def test_a_failing_subscriber_does_not_block_closing_and_loses_its_secret(shop):
    with_silent_subscription(shop)
    assert [each["code"] for each in shop.ok("POST", "/close", WHY)["blockers"]] == ["waiting_notifications"]

    shop.service.sql("UPDATE subscriptions SET failures = 1 WHERE tenant_id = %s", shop.id)

    until(lambda: shop.ok("GET", "/closing")["state"] == "closed")
    assert count(shop, "subscriptions WHERE") == count(shop, "catch_ups WHERE") == 0
    [closed] = [each for each in shop.items("/audit") if each["action"] == "tenant.closed"]
    assert closed["detail"]["undelivered_notifications"] == 1


def test_the_command_asks_first_says_what_blocks_and_can_call_it_off(shop):
    order, _ = with_paused_refund(shop)
    close = ("tenants", "close", shop.id, "--reason", "left")

    assert shop.service.cli(*close, stdin="n\n").returncode == 1
    assert shop.ok("GET", "")["state"] == "open"
    blocked = shop.service.cli(*close, "--yes")
    assert (blocked.returncode, "rma-1" in blocked.stdout) == (75, True)

    reopened = shop.service.cli("tenants", "reopen", shop.id, "--reason", "stayed", "--json")
    assert json.loads(reopened.stdout)["state"] == "open"
    assert shop.ask(order, "rma-2", "refund", amount=100).status_code == 201
