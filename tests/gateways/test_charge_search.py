"""The search for a charge in a list of the whole account, when the list is long and the charges are many."""

import asyncio
from datetime import timedelta

import pytest
from msgspec.structs import replace

from gateways import charge_search
from gateways.contract import Fault
from gateways.paypal import PayPal
from gateways.square import Square
from tests.gateways.support import Rig

PAGES = 4


@pytest.fixture(params=[(PayPal, "events"), (Square, "list")], ids=["paypal", "square"])
def rig(request, sandbox):
    client, listing = request.param
    rig = Rig(client, sandbox.merchant(client.spec.name))
    rig.listing = listing
    return rig


def charge(rig, key, amount=500):
    return rig.intent("charge", None, amount, key=key, method=rig.merchant.saved_method())


def add_rows(rig, count, amount=500):
    rows = rig.merchant.events if rig.listing == "events" else rig.merchant.ledger.payments
    wanted = len(rows) + count
    while len(rows) < wanted:
        rig.merchant.pay(amount)


def buried_charge(rig):
    intent = charge(rig, "old")
    payment = rig.send(intent).gateway_id
    add_rows(rig, PAGES * 100 - 50)
    return intent, payment


def test_the_charges_of_a_billing_run_share_all_pages_but_the_first(rig):
    old, payment = buried_charge(rig)
    intents = [old, *(charge(rig, f"new-{number}") for number in range(19))]

    async def search(line):
        first = await rig.client.find_charge(line, intents[0])
        return [first, *await asyncio.gather(*(rig.client.find_charge(line, each) for each in intents))]

    assert rig.run(search) == [payment, payment] + [None] * 19
    assert len(rig.merchant.calls(rig.listing)) == PAGES + len(intents)


def test_searches_that_begin_together_share_their_pages_too(rig):
    old, payment = buried_charge(rig)

    found = rig.run(lambda line: asyncio.gather(*(rig.client.find_charge(line, old) for _ in range(20))))

    assert found == [payment] * 20
    assert len(rig.merchant.calls(rig.listing)) == 20 + PAGES - 1


@pytest.mark.parametrize("rows_after", [0, 250])
def test_a_charge_made_since_the_shared_pages_were_read_is_found(rig, rows_after):
    buried_charge(rig)
    earlier, intent = charge(rig, "earlier"), charge(rig, "new")
    assert rig.find_charge(earlier) is None

    payment = rig.send(intent).gateway_id
    add_rows(rig, rows_after)

    assert rig.find_charge(intent) == payment


def test_a_search_that_reaches_further_back_does_not_stop_at_the_shared_pages(rig):
    rig.merchant.move_clock(-8 * 86400)
    old = charge(rig, "old")
    payment = rig.send(old).gateway_id
    rig.merchant.move_clock(8 * 86400)
    add_rows(rig, 250)
    assert rig.find_charge(old) is None

    long_ago = old.created_at - timedelta(days=8)
    assert rig.find_charge(replace(old, not_before=long_ago, created_at=long_ago)) == payment


def test_a_shared_page_that_fails_is_read_again_and_not_taken_for_the_end(rig):
    old, payment = buried_charge(rig)

    async def search(line):
        gate = rig.merchant.faults.hold(rig.listing)
        failing = asyncio.create_task(rig.client.find_charge(line, old))
        await asyncio.to_thread(gate.wait)
        rig.merchant.faults.answer(rig.listing, 500)
        gate.release()
        with pytest.raises(Fault, match="500"):
            await failing
        return await rig.client.find_charge(line, old)

    assert rig.run(search) == payment


def test_the_pages_of_one_amount_do_not_stand_for_another(rig):
    other = charge(rig, "other", amount=700)
    payment = rig.send(other).gateway_id
    add_rows(rig, 150, amount=700)
    add_rows(rig, 150)
    assert rig.find_charge(charge(rig, "new")) is None

    assert rig.find_charge(other) == payment


def test_a_row_that_is_listed_late_is_found_once_the_sharing_ends(rig, monkeypatch):
    monkeypatch.setattr(charge_search, "_SHARED_SECONDS", 1)
    old, payment = buried_charge(rig)
    m = rig.merchant
    events, payments = m.events, m.ledger.payments

    async def search(line):
        m.events = [event for event in events if event.payment != payment]
        m.ledger.payments = {name: each for name, each in payments.items() if name != payment}
        before = await rig.client.find_charge(line, old)
        m.events, m.ledger.payments = events, payments
        async with asyncio.timeout(20):
            while not (after := await rig.client.find_charge(line, old)):
                continue
        return before, after

    assert rig.run(search) == (None, payment)


def test_searches_that_wait_for_shared_pages_keep_their_leases(new_shop):
    shop = new_shop("paypal")
    gateway = shop.gateway
    while len(gateway.events) < 1900:
        gateway.pay(100)
    gateway.faults.delay("events", 0.3)  # The whole list takes two leases.
    orders = [shop.register() for _ in range(15)]

    for order in orders:
        shop.ask(order, "charge", "charge", account="main", amount=1000, method=gateway.saved_method())

    for order in orders:
        shop.until_intent(order, "charge", state="succeeded")
    # A search that had run out of time would begin again, with a first page of its own.
    assert sum("next_page_token" not in call.query for call in gateway.calls("events")) < len(orders) * 1.5
