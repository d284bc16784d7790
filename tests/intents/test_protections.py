"""Each history runs twice: as the product is, and with one protection taken away by the tests' launcher."""

import os

import pytest

from tests.intents.lab import DAY, HOUR
from tests.support.waiting import until

ONCE, TWICE = [400], [400, 400]


def refunds_after_a_lost_answer(shop, *, later):
    shop.in_doubt("refund", acted=True)
    if later >= DAY:
        shop.gateway.forget_keys()
    shop.pass_time(later)
    return shop.gateway.moved("refund")


@pytest.mark.parametrize(("gateway", "moved"), [("no_lookup", ONCE), ("without_the_key", TWICE)])
def test_the_key_keeps_a_replay_from_refunding_twice(new_shop, gateway, moved):
    assert refunds_after_a_lost_answer(new_shop(gateway), later=HOUR) == moved


@pytest.mark.parametrize(("gateway", "moved"), [("stripe", ONCE), ("without_the_read", TWICE)])
def test_the_read_before_a_send_keeps_a_late_retry_from_refunding_twice(new_shop, gateway, moved):
    assert refunds_after_a_lost_answer(new_shop(gateway), later=2 * DAY) == moved


@pytest.mark.parametrize(("gateway", "moved"), [("no_lookup", ONCE), ("without_the_retention_check", TWICE)])
def test_the_retention_check_keeps_a_forgotten_key_from_refunding_twice(new_shop, gateway, moved):
    assert refunds_after_a_lost_answer(new_shop(gateway), later=2 * DAY) == moved


@pytest.mark.parametrize(("sabotage", "moved"), [("freeze", ONCE), ("freeze and skip the lease check", TWICE)])
def test_the_lease_check_keeps_a_thawed_worker_from_refunding_twice(new_shop, unmanned, sabotage, moved):
    # The sender's own view of its lease must really run out, so this one is short.
    frozen = unmanned.work(SABOTAGE=sabotage, LEASE_SECONDS=3, RETRY_BASE_SECONDS=0.2)
    shop = new_shop(on=unmanned)
    order = shop.begin("refund")
    until(lambda: os.waitid(os.P_PID, frozen.pid, os.WSTOPPED | os.WNOHANG))
    unmanned.work()
    shop.until_intent(order, "refund", state="succeeded")
    shop.gateway.forget_keys()

    frozen.thaw()
    frozen.terminate()

    assert frozen.wait(60) == 0
    until(lambda: len(shop.gateway.moved("refund")) >= len(moved))
    assert (shop.gateway.moved("refund"), len(shop.gateway.calls("refund"))) == (moved, len(moved))
