import pytest

from ledger.snapshots import Claim, merge
from tests.ledger.builders import held, move, paid, shown

CAPTURING = shown("processing", captures=(move("cap", 100, "pending"),))
UNDONE = (move("cap", 100, "failed", reversed=True),)


def refund(state, **more):
    return paid(refunds=(move("re", 40, state, **more),))


def dispute(state):
    return paid(disputes=(move("dp", 100, state),))


STEPS = [
    (shown("open"), held()),
    (shown("processing"), held()),
    (held(), paid()),
    (held(), shown("voided")),
    (held(), CAPTURING),
    (held(), held(70, captures=(move("cap", 30),))),
    (CAPTURING, paid()),
    (paid(), refund("pending")),
    (refund("pending"), refund("succeeded")),
    (refund("pending"), refund("failed")),
    (paid(), dispute("inquiry")),
    (dispute("inquiry"), dispute("open")),
    (dispute("open"), dispute("lost")),
]


@pytest.mark.parametrize(("older", "newer"), STEPS)
def test_a_newer_read_is_taken_and_an_older_one_is_known_to_lag(older, newer):
    assert merge(older, newer) == (newer, False)
    assert merge(newer, older) == (newer, True)


@pytest.mark.parametrize(
    ("known", "read", "merged"),
    [
        (refund("succeeded"), refund("failed"), refund("failed", reversed=True)),
        (paid(), shown("failed", captures=(move("cap", 100, "failed"),)), shown("failed", captures=UNDONE)),
        (paid(), held(captures=(move("cap", 100, "failed"),)), held(captures=UNDONE)),
    ],
)
def test_a_late_failure_lowers_the_amount_for_good(known, read, merged):
    assert merge(known, read) == (merged, False)
    assert merge(merged, read) == (merged, False)
    assert merge(merged, known) == (merged, True)


@pytest.mark.parametrize(
    ("known", "read"),
    [
        (dispute("lost"), dispute("won")),
        (dispute("won"), dispute("open")),
        (shown("failed"), paid()),
        (shown("captured", captures=UNDONE), held(captures=UNDONE)),
    ],
)
def test_an_ending_that_can_be_overturned_is(known, read):
    assert merge(known, read) == (read, False)


def test_a_failed_refund_that_is_no_longer_listed_is_kept_and_is_no_lag():
    assert merge(refund("failed"), paid()) == (refund("failed"), False)


def test_an_unknown_status_loses_no_money():
    merged, lagged = merge(paid(), shown("unknown"))
    assert (merged.status, merged.captured, lagged) == ("unknown", 100, False)


@pytest.mark.parametrize(
    ("claim", "behind", "caught_up"),
    [
        (Claim("authorized"), shown("open"), paid()),
        (Claim("captured"), held(), paid()),
        (Claim("captured", amount=100), paid(60), paid()),
        (Claim("voided"), held(), shown("voided")),
        (Claim("ended"), shown("processing"), shown("failed")),
        (Claim("refund", "re"), paid(refunds=(move("other", 40),)), refund("pending")),
        (Claim("refund_ended", "re"), refund("pending"), refund("succeeded")),
        (Claim("refund_failed", "re"), refund("succeeded"), refund("failed")),
        (Claim("dispute"), paid(), dispute("inquiry")),
        (Claim("dispute_ended", "dp"), dispute("open"), dispute("won")),
    ],
)
def test_an_events_claim_tells_when_a_read_is_behind(claim, behind, caught_up):
    assert (claim.is_met_by(behind), claim.is_met_by(caught_up)) == (False, True)
