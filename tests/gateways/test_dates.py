"""A capture that is read late still belongs to the day on which it was made."""

from datetime import UTC, datetime, timedelta

import pytest

from gateways.registry import GATEWAYS
from tests.gateways.support import Rig


@pytest.mark.parametrize("name", [name for name, client in GATEWAYS.items() if client.spec.readable])
def test_a_payment_first_read_weeks_later_is_dated_when_it_was_paid(stub, name):
    merchant, age = stub.merchant(name), timedelta(days=40)
    merchant.move_clock(-age.total_seconds())
    pid = merchant.pay(1000)
    merchant.move_clock(age.total_seconds())

    [capture] = Rig(GATEWAYS[name], merchant).read(pid).captures

    assert abs(capture.at - (datetime.now(UTC) - age)) < timedelta(hours=1)


@pytest.mark.parametrize("name", ["stripe", "razorpay"])
def test_the_capture_of_a_known_hold_is_not_dated_by_the_hold(stub, name):
    rig = Rig(GATEWAYS[name], stub.merchant(name))
    pid = rig.merchant.pay(1000, outcome="authorized")
    known = rig.read(pid)
    rig.merchant.capture(pid)

    assert [each.at for each in rig.read(pid, known=known).captures] == [None]
