"""Finding what no webhook brought."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.shop import refusal
from tests.support.waiting import until

RESYNC = "/accounts/main/resync"
LISTING = [("stripe", {}), ("paypal", {}), ("square", {"event_search": "on"})]


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def start_catch_up(shop):
    shop.service.sql("UPDATE catch_ups SET due_at = now() WHERE tenant_id = %s AND kind = 'periodic'", shop.id)


def catch_up(shop):
    before = shop.ok("GET", RESYNC)["catch_up"]["finished_at"]
    start_catch_up(shop)
    until(lambda: shop.ok("GET", RESYNC)["catch_up"]["finished_at"] != before)


def until_resync(shop, state="done"):
    return until(lambda: (resync := shop.ok("GET", RESYNC)["resync"])["state"] == state and resync)


def pay_unheard(shop):
    order = shop.register()
    shop.gateway.pay(1000, reference=order)
    return order


def set_aside(shop):
    """Its tries are used up from the start, in place of two minutes of them."""
    shop.gateway.faults.answer("read", 400, times=None)
    order = pay_unheard(shop)
    shop.gateway.deliver(shop.gateway.events[-1])

    def is_set_aside():
        shop.service.sql("UPDATE reads SET tries = 99 WHERE tenant_id = %s AND lease IS NULL", shop.id)
        return shop.items("/events", outcome="set_aside")

    [event] = until(is_set_aside)
    shop.gateway.faults.clear()
    return order, event


@pytest.mark.parametrize(("gateway", "options"), LISTING)
def test_the_catch_up_finds_a_payment_whose_webhook_never_came(new_shop, gateway, options):
    shop = new_shop(gateway, **options)
    order = pay_unheard(shop)

    catch_up(shop)

    shop.until_order(order, status="paid")
    assert len(shop.gateway.calls("events")) == 1


def fail_third_page(shop, status):
    """Returns the order whose events are the last of four pages or more."""
    oldest = pay_unheard(shop)
    while len(shop.gateway.events) <= 320:
        shop.gateway.pay(1000)
    gates = [shop.gateway.faults.hold("events") for _ in range(2)]
    start_catch_up(shop)
    gates[0].wait()
    gates[0].release()
    gates[1].wait()
    shop.gateway.faults.answer("events", status)
    gates[1].release()
    return oldest


def pages_asked_for(shop):
    """Numbered by their first appearance."""
    asked = [(call.query, call.body) for call in shop.gateway.calls("events")]
    return [list(dict.fromkeys(asked)).index(each) + 1 for each in asked]


@pytest.mark.parametrize(("gateway", "options"), LISTING)
def test_a_listing_goes_on_from_the_page_that_failed(new_shop, gateway, options):
    shop = new_shop(gateway, **options)

    order = fail_third_page(shop, 500)
    failed_at = datetime.now(UTC)

    shop.until_order(order, status="paid")
    assert pages_asked_for(shop) == [1, 2, 3, 3, 4]
    # What happened after the first page is in none of them, so the next listing must reach back to it.
    done = until(lambda: (job := shop.ok("GET", RESYNC)["catch_up"])["finished_at"] and job)
    assert datetime.fromisoformat(done["since"]) < failed_at


def test_a_listing_whose_cursor_is_refused_starts_over(shop):
    order = fail_third_page(shop, 400)

    shop.until_order(order, status="paid")
    assert pages_asked_for(shop) == [1, 2, 3, 1, 2, 3, 4]


def test_a_page_that_keeps_failing_does_not_hold_up_newer_events_for_ever(shop):
    order = pay_unheard(shop)
    shop.gateway.faults.answer("events", 500)
    shop.service.sql(
        "UPDATE catch_ups SET next_page = %s, began_at = now(), failures = 7, due_at = now() WHERE tenant_id = %s",
        shop.gateway.events[0].id,
        shop.id,
    )
    until(lambda: shop.ok("GET", RESYNC)["catch_up"]["error"])

    start_catch_up(shop)

    shop.until_order(order, status="paid")


def test_a_list_whose_cursor_repeats_is_given_up_with_its_cause(new_shop):
    shop = new_shop("paypal")
    shop.gateway.pay(1000)
    shop.gateway.events += shop.gateway.events[-1:] * 150  # The stub's cursor is an event's id.

    shop.ok("POST", RESYNC, {"since": ago(hours=1)})

    assert until_resync(shop, "retrying")["error"] == "the gateway's list does not move on"
    shop.gateway.events.clear()
    until_resync(shop)


def test_a_resync_lists_more_than_a_hundred_pages(new_shop):
    shop = new_shop("paypal")
    order = pay_unheard(shop)
    shop.gateway.pay(1000)
    # The same event, so that only the list is long.
    repeated = shop.gateway.events[-1]
    shop.gateway.events += [replace(repeated, id=f"WH-{number}") for number in range(10_100)]

    shop.ok("POST", RESYNC, {"since": ago(hours=1)})

    shop.until_order(order, status="paid")
    assert len(shop.gateway.calls("events")) == 102


def test_a_new_account_is_left_alone_for_its_first_quarter_hour(pair, shop):
    [job] = pair.sql("SELECT due_at - since AS wait FROM catch_ups WHERE tenant_id = %s", shop.id)

    assert timedelta(minutes=15) <= job["wait"] <= timedelta(minutes=30)
    assert shop.gateway.requests == []


def test_the_catch_up_overlaps_its_last_run_and_reads_nothing_twice(shop):
    shop.paid_order()
    reads = len(shop.gateway.requests)
    catch_up(shop)
    shop.until_applied()
    assert len(shop.gateway.requests) == reads + 1

    shop.gateway.move_clock(-3600)
    long_ago = pay_unheard(shop)
    shop.gateway.move_clock(3300)
    listed_late = pay_unheard(shop)
    catch_up(shop)

    shop.until_order(listed_late, status="paid")
    shop.until_applied()
    assert shop.order(long_ago)["status"] == "open"


def test_a_list_that_fails_keeps_its_position_and_stops_no_read(shop):
    since = shop.ok("GET", RESYNC)["catch_up"]["since"]
    shop.gateway.faults.answer("events", 403, times=None)
    start_catch_up(shop)
    failing = until(lambda: (job := shop.ok("GET", RESYNC)["catch_up"])["error"] and job)
    shop.paid_order()

    assert (failing["since"], failing["error"]) == (since, "the gateway answered 403")
    assert shop.ok("GET", "/accounts/main")["health"]["gateway_error"] is None

    order = pay_unheard(shop)
    shop.gateway.faults.clear()
    shop.until_order(order, status="paid")


def test_what_the_catch_up_finds_is_read_after_live_work(new_shop):
    shop = new_shop(requests_per_second=2)
    missed = [pay_unheard(shop) for _ in range(30)]
    catch_up(shop)
    [queue] = shop.service.sql("SELECT min(priority) AS first FROM reads WHERE tenant_id = %s", shop.id)
    live = pay_unheard(shop)
    shop.gateway.deliver(shop.gateway.events[-1])

    shop.until_order(live, status="paid")
    assert queue["first"] == 2
    assert len(shop.items("/orders", status="paid")) <= len(missed)


def test_a_resync_recovers_the_day_on_which_the_secret_was_wrong(shop):
    shop.configure(webhook_secrets=["whsec_wrong"])
    shop.gateway.move_clock(-20 * 3600)
    order = pay_unheard(shop)
    until(lambda: set(shop.gateway.deliver_new()) == {400})
    until(lambda: shop.ok("GET", "/accounts/main")["health"]["status"] == "failing")

    assert shop.with_key("operator").post(RESYNC, {"since": ago(days=1), "reason": "wrong secret"}).status_code == 202

    shop.until_order(order, status="paid")
    assert until_resync(shop)["finished_at"]
    assert "was the secret changed?" in shop.ok("GET", "/accounts/main")["health"]["summary"]
    assert [each["reason"] for each in shop.items("/audit") if each["action"] == "account.resync"] == ["wrong secret"]


@pytest.mark.parametrize("gateway", ["mollie", "square"])
def test_without_a_list_a_resync_reads_known_payments_again(new_shop, gateway):
    shop = new_shop(gateway)
    order, payment = shop.paid_order()
    shop.service.sql("UPDATE payments SET changed_at = now() - interval '60 days' WHERE tenant_id = %s", shop.id)
    shop.gateway.refund(payment, 300)

    shop.ok("POST", RESYNC, {"since": ago(hours=1)})

    shop.until_order(order, refunded=300)
    until_resync(shop)


def test_a_second_resync_does_not_narrow_one_that_is_unfinished(shop):
    shop.gateway.move_clock(-20 * 3600)
    order = pay_unheard(shop)
    shop.gateway.faults.answer("events", 500, times=None)
    shop.ok("POST", RESYNC, {"since": ago(days=1)})
    until_resync(shop, "retrying")

    shop.ok("POST", RESYNC, {"since": ago(minutes=1)})
    shop.gateway.faults.clear()

    shop.until_order(order, status="paid")


def test_another_worker_finishes_the_resync_of_one_that_froze(pair, shop):
    order, gate = pay_unheard(shop), shop.gateway.faults.hold("events")
    first, second = pair.workers
    try:
        second.freeze()
        shop.ok("POST", RESYNC, {"since": ago(hours=1)})
        gate.wait()
        first.freeze()
        second.thaw()
        shop.until_order(order, status="paid")
        until_resync(shop)
    finally:
        first.thaw()
        second.thaw()
        gate.release()


def test_a_replay_goes_on_past_a_thousand_events(pair, shop):
    pair.sql(
        """INSERT INTO events (tenant_id, account_id, id, type, subject, ignored)
        SELECT %s, 'main', 'evt_' || n, 'old', 'pi_old', CASE WHEN n %% 500 <> 1 THEN 'unused' END
        FROM generate_series(1, 1200) AS n""",
        shop.id,
    )

    first = shop.ok("POST", "/events/replay", {"type": "old"})
    rest = shop.ok("POST", "/events/replay", {"type": "old", "cursor": first["next_cursor"]})

    assert (first["replayed"], rest) == (2, {"replayed": 1, "next_cursor": None})
    assert refusal(shop.post("/accounts/main/events/evt_2/replay")) == (409, "event_ignored")


def test_bad_requests_are_refused(shop):
    for body in ({}, {"since": "yesterday"}, {"since": "2026-01-01T00:00:00"}, {"since": ago(days=-1)}):
        assert refusal(shop.post(RESYNC, body)) == (422, "invalid_request")
    assert refusal(shop.post("/accounts/other/resync", {"since": ago(days=1)})) == (404, "account_not_found")
    assert refusal(shop.with_key("app").post(RESYNC, {"since": ago(days=1)})) == (403, "forbidden")
    assert refusal(shop.post("/events/replay", {})) == (422, "invalid_request")
    assert refusal(shop.post("/accounts/main/events/evt_0/replay")) == (404, "event_not_found")
    assert shop.ok("GET", RESYNC)["resync"] is None


def test_a_replay_frees_an_event_that_was_set_aside(shop):
    order, event = set_aside(shop)

    assert shop.ok("POST", f"/accounts/main/events/{event['id']}/replay")["replayed"] == 1

    shop.until_order(order, status="paid", version=2)
    assert [each["outcome"] for each in shop.items("/events")] == ["applied"]


def test_a_replay_of_all_that_is_set_aside_frees_reads_with_no_event_too(pair, shop):
    order, _ = set_aside(shop)
    pair.sql("UPDATE reads SET event_id = NULL WHERE tenant_id = %s", shop.id)

    assert shop.ok("POST", "/events/replay", {"outcome": "set_aside"})["replayed"] == 1

    shop.until_order(order, status="paid")


def test_a_replay_by_filter_reads_only_the_chosen_payments(shop):
    (early, early_payment), between, (late, late_payment) = shop.paid_order(), ago(seconds=0), shop.paid_order()
    for payment in (early_payment, late_payment):
        shop.gateway.refund(payment, 300)

    assert shop.ok("POST", "/events/replay", {"since": between})["replayed"]
    shop.until_order(late, refunded=300)
    shop.until_applied()
    assert shop.order(early)["refunded"] == 0

    version = shop.order(late)["version"]
    shop.ok("POST", "/events/replay", {"account": "main"})
    shop.until_order(early, refunded=300)
    shop.until_applied()
    assert shop.order(late)["version"] == version


def test_the_command_line_resyncs_and_replays(pair, shop):
    order = pay_unheard(shop)

    done = pair.cli("accounts", "resync", "main", "--tenant", shop.id, "--since", ago(hours=1), "--wait", "--json")
    assert json.loads(done.stdout)["resync"]["state"] == "done"
    shop.until_order(order, status="paid")
    shop.until_applied()

    done = pair.cli("events", "replay", "--tenant", shop.id, "--order", order, "--json")
    assert json.loads(done.stdout) == {"replayed": len(shop.items("/events", order=order))}
