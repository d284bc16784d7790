import pytest
from msgspec.structs import replace

from ledger import orders
from ledger.payments import next_poll
from tests.ledger.builders import DAY, START, TIMING, ask, dossier_of, held, move, paid, payment, put, show, shown

BOUNCED = move("re", 40, "failed", reversed=True)


@pytest.mark.parametrize(
    ("snapshots", "status", "attention"),
    [
        ([], "open", ()),
        ([shown("failed")], "open", ()),
        ([shown("voided")], "open", ()),
        ([shown("processing")], "processing", ()),
        ([shown("captured", captures=(move("cap", 100, "pending"),))], "processing", ()),
        ([held()], "authorized", ()),
        ([paid(60)], "partially_paid", ()),
        ([paid(60), held(40)], "partially_paid", ()),
        ([paid(60), paid(40)], "paid", ()),
        ([paid(), shown("failed")], "paid", ()),
        ([paid(), paid()], "paid", ("overpaid",)),
        ([paid(), paid(refunds=(move("re", 100),))], "paid", ()),
        ([paid(refunds=(move("re", 100, "pending"),))], "paid", ()),
        ([paid(refunds=(move("re", 40),))], "partially_refunded", ()),
        ([paid(refunds=(move("re", 100),))], "refunded", ()),
        ([paid(refunds=(BOUNCED,))], "paid", ("reversed",)),
        ([shown("failed", captures=(move("cap", 100, "failed", reversed=True),))], "open", ("reversed",)),
        ([paid(disputes=(move("dp", 100, "inquiry"),))], "paid", ()),
        ([paid(disputes=(move("dp", 100, "open"),))], "disputed", ()),
        ([paid(disputes=(move("dp", 100, "won"),))], "paid", ()),
        ([paid(disputes=(move("dp", 100, "lost"),))], "charged_back", ()),
        ([paid(disputes=(move("dp", 100, "lost"),)), paid()], "paid", ()),
        ([shown("unknown")], "open", ("unknown_status",)),
    ],
)
def test_status_and_attention_follow_from_the_amounts(snapshots, status, attention):
    order = orders.derive(dossier_of(*snapshots))
    assert (order.status, order.attention) == (status, attention)


@pytest.mark.parametrize(
    ("snapshot", "captured", "attention"),
    [
        (shown("open"), 0, ()),
        (held(), 0, ("paid_after_cancel",)),
        (paid(), 100, ("paid_after_cancel",)),
        (paid(refunds=(move("re", 100),)), 100, ()),
    ],
)
def test_a_canceled_order_stays_so_and_shows_its_money(snapshot, captured, attention):
    order = orders.derive(dossier_of(snapshot, status="canceled"))
    assert (order.status, order.captured, order.attention) == ("canceled", captured, attention)


@pytest.mark.parametrize(
    ("snapshot", "more", "order_mode", "live", "problem"),
    [
        (paid(), {}, None, False, None),
        (paid(60), {}, None, False, "amount_mismatch"),
        (paid(60), {"part": 60}, None, False, None),
        (paid(currency="EUR"), {}, None, False, "currency_mismatch"),
        (paid(), {}, None, True, "mode_mismatch"),
        (paid(), {}, "test", True, None),
        (paid(mode="live"), {}, None, False, "mode_mismatch"),
    ],
)
def test_a_payment_must_agree_with_its_order(snapshot, more, order_mode, live, problem):
    order = dossier_of(mode=order_mode).order
    assert orders.mismatch(order, payment("pay", snapshot, **more), tenant_is_live=live) == problem


def test_a_mismatched_payment_counts_for_nothing_and_flags_the_order_until_refunded():
    dossier = dossier_of()
    show(dossier, paid(60), problem="amount_mismatch")
    order = orders.derive(dossier)
    assert (order.status, order.captured, order.attention) == ("open", 0, ("amount_mismatch",))
    show(dossier, paid(60, refunds=(move("re", 60),)), problem="amount_mismatch")
    assert orders.derive(dossier).attention == ()


def test_a_dismissed_flag_returns_for_a_new_cause():
    dossier = dossier_of(paid(refunds=(BOUNCED,)), dismissed=("reversed:re",))
    assert orders.derive(dossier).attention == ()
    show(dossier, paid(refunds=(BOUNCED, replace(BOUNCED, id="again"))))
    assert orders.derive(dossier).attention == ("reversed",)


def test_a_failed_refund_flags_the_order_until_it_is_tried_again():
    dossier = dossier_of(paid())
    put(dossier, replace(ask(dossier, "refund", 40), state="failed"))
    assert orders.derive(dossier).attention == ("intent_failed",)
    ask(dossier, "refund", 40)
    order = orders.derive(dossier)
    assert (order.attention, order.refund_pending) == ((), 40)


@pytest.mark.parametrize(
    ("kind", "afterwards", "flagged"),
    [
        ("capture", paid(), False),
        ("capture", shown("voided"), True),
        ("void", shown("voided"), False),
        ("void", paid(), True),
    ],
)
def test_a_failed_intent_stops_flagging_once_its_aim_is_reached_otherwise(kind, afterwards, flagged):
    dossier = dossier_of(held())
    put(dossier, replace(ask(dossier, kind), state="failed"))
    show(dossier, afterwards)
    assert ("intent_failed" in orders.derive(dossier).attention) == flagged


@pytest.mark.parametrize(
    ("snapshot", "order_id", "days", "polled"),
    [
        (shown("open"), "order", 1, True),
        (shown("open"), "order", 4, False),
        (shown("open"), None, 1, False),
        (held(), "order", 6, True),
        (paid(), "order", 0, False),
        (paid(refunds=(move("re", 1, "pending"),)), "order", 30, True),
        (paid(refunds=(move("re", 1, "pending"),)), "order", 121, False),
    ],
)
def test_an_orders_payment_is_polled_until_it_rests_or_passes_the_horizon(snapshot, order_id, days, polled):
    assert bool(next_poll(payment("pay", snapshot, order_id=order_id), START + days * DAY, TIMING)) == polled
