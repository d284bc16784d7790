"""Many due payments of one account are read by the gateway's list, under the same rules as single reads."""

import pytest

from handlers.planning import plan
from store.reads import PROMPT, URGENT, Candidate
from tests.support.waiting import until


def backlog(shop, count, others_between=0):
    """Orders whose events pile up while the gateway refuses us, as in an outage."""
    shop.ok("PUT", "/orders", {"orders": [{"id": f"o{n}", "amount": 100 + n, "currency": "USD"} for n in range(count)]})
    shop.gateway.faults.answer("*", 429, times=None)
    payments, events = [], []
    for n in range(count):
        payments.append(shop.gateway.pay(100 + n, reference=f"o{n}"))
        events.append(shop.gateway.events[-1])
        for _ in range(others_between):
            shop.gateway.pay(1)
    assert {shop.gateway.deliver(event) for event in events} == {200}
    return payments


def recover(shop):
    shop.gateway.faults.clear()
    shop.until_applied()
    return [request.operation for request in shop.gateway.requests if request.status == 200]


def test_a_backlog_takes_a_few_pages_instead_of_a_read_each(shop):
    backlog(shop, 150)

    answered = recover(shop)

    assert len(answered) < 30
    assert {each["id"]: each["captured"] for each in shop.items("/orders")} == {f"o{n}": 100 + n for n in range(150)}


def test_a_listed_payment_with_a_refund_or_a_dispute_is_read_whole(shop):
    payments = backlog(shop, 40)
    shop.gateway.refund(payments[20], 30, pending=True)
    shop.gateway.dispute(payments[21])

    assert "list" in recover(shop)

    assert shop.order("o20")["refund_pending"] == 30
    assert shop.order("o21")["status"] == "disputed"


def test_a_sparse_window_falls_back_to_single_reads(shop):
    backlog(shop, 25, others_between=120)

    answered = recover(shop)

    assert answered.count("list") <= 4
    assert len(shop.items("/orders", status="paid")) == 25


@pytest.mark.parametrize("status", [403, 500])
def test_a_list_that_fails_loses_nothing(shop, status):
    backlog(shop, 30)
    shop.gateway.faults.clear()
    shop.gateway.faults.answer("list", status, times=None)

    until(lambda: len(shop.items("/orders", status="paid")) == 30)

    assert shop.ok("GET", "/accounts/main")["health"]["status"] == "ok"


def due(count, per_second, priority=PROMPT):
    return [Candidate(f"pi_{priority}_{n}", priority, 1_000 + n // per_second) for n in range(count)]


def unlistable(count):
    return [Candidate(f"ch_{n}", PROMPT, None) for n in range(count)]


def test_a_read_that_someone_waits_for_goes_first_and_alone():
    chosen = plan(due(2, 50, URGENT) + due(200, 50), tokens=3, room=500, may_list=True)

    assert chosen.singles == ["pi_0_0", "pi_0_1"]
    assert [len(window) for window in chosen.windows] == [100]


def test_a_few_payments_share_a_list_only_when_the_budget_is_short():
    assert plan(due(5, 1), tokens=5, room=500, may_list=True).windows == []
    assert plan(due(10, 10) + unlistable(990), tokens=800, room=1000, may_list=True).windows == []
    assert plan(due(5, 1), tokens=2, room=500, may_list=True).windows == [[f"pi_1_{n}" for n in range(5)]]
    assert plan(due(5, 1), tokens=2, room=500, may_list=False).singles == ["pi_1_0", "pi_1_1"]
