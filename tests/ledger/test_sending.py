import pytest
from msgspec.structs import replace

from ledger import sending, steering
from ledger.errors import Conflict
from ledger.intents import Answer, Hold
from tests.ledger.builders import (
    BLIND,
    CURRENT,
    DAY,
    HOUR,
    LAGGING,
    MINUTE,
    SECOND,
    START,
    TIMING,
    UNTAGGED,
    advance,
    ask,
    dossier_of,
    held,
    move,
    paid,
    put,
    show,
    shown,
)

LATER = START + MINUTE


def answered(dossier, intent, outcome, now=START, ability=CURRENT):
    sent = advance(dossier, intent, now, ability)
    assert sent.state == "sending"
    return put(dossier, sending.record(sent, len(sent.attempts), Answer(outcome), now, TIMING))


def in_doubt(kind="refund", amount=40, **more):
    dossier = dossier_of(*{"refund": [paid()], "charge": []}.get(kind, [held()]))
    return dossier, answered(dossier, ask(dossier, kind, amount, **more), "unknown")


def standing(intent):
    return intent.code if intent.needs_review else intent.state


@pytest.mark.parametrize(
    ("ability", "after", "look", "result"),
    [
        (CURRENT, 29 * SECOND, {}, "pending"),
        (CURRENT, MINUTE, {"began": START + 29 * SECOND}, "pending"),
        (CURRENT, MINUTE, {"conclusive": False}, "pending"),
        (CURRENT, MINUTE, {}, "sending"),
        (CURRENT, 2 * DAY, {}, "sending"),
        (CURRENT, 4 * DAY, {}, "out_of_time"),
        (CURRENT, MINUTE, {"identity": "them", "conclusive": False}, "account_changed"),
        (BLIND, MINUTE, {"identity": "them"}, "account_changed"),
        (BLIND, HOUR, {}, "sending"),
        (BLIND, DAY - 10 * SECOND, {}, "key_expired"),
        (LAGGING, 2 * DAY, {}, "key_expired"),
    ],
)
def test_an_unknown_call_is_sent_again_only_when_that_is_safe(ability, after, look, result):
    assert standing(advance(*in_doubt(), START + after, ability, **look)) == result


@pytest.mark.parametrize(("ability", "result"), [(CURRENT, "failed"), (LAGGING, "outcome_unknown")])
def test_a_refusal_clears_only_its_own_attempt(ability, result):
    dossier, intent = in_doubt()
    intent = answered(dossier, intent, "declined", LATER, ability)
    assert intent.state == "pending"
    intent = advance(dossier, intent, LATER, ability)
    assert standing(intent) == result
    show(dossier, paid(refunds=(move("re", 40, tag=intent.tag),)))
    assert standing(advance(dossier, intent, LATER + 90 * DAY, ability)) == "succeeded"


def test_an_answer_after_the_lease_changes_nothing():
    dossier = dossier_of(paid())
    sent = advance(dossier, ask(dossier, "refund"))
    assert sending.record(sent, 1, Answer("declined"), LATER, TIMING) == sent


@pytest.mark.parametrize(("outcome", "result"), [("busy", "failed"), ("unavailable", "sending")])
def test_an_outage_spends_no_attempts(outcome, result):
    dossier = dossier_of(paid())
    intent = answered(dossier, ask(dossier, "refund", max_attempts=1), outcome)
    assert advance(dossier, intent, LATER).state == result


@pytest.mark.parametrize(
    ("ability", "made_at", "result"),
    [(CURRENT, START, "sending"), (BLIND, START, "sending"), (UNTAGGED, START - HOUR, "possible_duplicate")],
)
def test_a_dashboard_refund_of_the_same_amount_is_not_ours(ability, made_at, result):
    dossier, intent = in_doubt()
    show(dossier, paid(refunds=(move("re", 40, at=made_at),)))
    assert standing(advance(dossier, intent, LATER, ability)) == result


def test_an_earlier_capture_of_the_same_amount_is_not_ours():
    dossier = dossier_of(held(70, captures=(move("theirs", 30),)))
    intent = answered(dossier, ask(dossier, "capture", 30), "accepted")
    assert advance(dossier, intent).state == "pending"
    show(dossier, shown("captured", captures=(move("theirs", 30), move("ours", 30))))
    assert advance(dossier, intent).gateway_id == "ours"


def test_a_call_found_with_another_amount_is_not_called_canceled():
    dossier, intent = in_doubt()
    show(dossier, paid(refunds=(move("re", 39, tag=intent.tag),)))
    assert standing(advance(dossier, steering.steer(intent, "cancel", START), LATER)) == "tag_conflict"


def test_a_capture_is_not_replayed_for_a_canceled_order():
    dossier, intent = in_doubt("capture")
    dossier.order = replace(dossier.order, status="canceled")
    assert standing(advance(dossier, intent, LATER, BLIND)) == "order_canceled"


def test_a_charge_is_not_sent_to_another_merchant_even_by_force():
    dossier, intent = in_doubt("charge")
    forced = steering.steer(intent, "force", LATER)
    assert standing(advance(dossier, forced, LATER, identity="them")) == "account_changed"


@pytest.mark.parametrize(("kind", "unclear"), [("capture", shown("unknown")), ("charge", None)])
def test_an_intent_waits_out_a_payment_that_cannot_be_judged_yet(kind, unclear):
    dossier = dossier_of(held(50))
    intent = ask(dossier, kind)
    show(dossier, unclear)
    assert advance(dossier, intent).state == "scheduled"
    show(dossier, held(50))
    assert advance(dossier, intent).state == "sending"


@pytest.mark.parametrize(("status", "result"), [("open", "stalled"), ("processing", "pending")])
def test_a_charge_that_the_gateway_will_never_finish_is_flagged(status, result):
    dossier, intent = in_doubt("charge", 100)
    show(dossier, shown(status, tag=intent.tag))
    assert standing(advance(dossier, intent, LATER)) == "pending"
    assert standing(advance(dossier, intent, START + 2 * DAY)) == result


@pytest.mark.parametrize("ability", [BLIND, UNTAGGED])
def test_an_untagged_refund_that_a_restore_may_have_hidden_waits_for_a_person(ability):
    dossier = dossier_of(paid())
    intent = ask(dossier, "refund", 40)
    show(dossier, paid(refunds=(move("re", 40),)))
    intent = advance(dossier, intent, LATER, ability)
    assert standing(intent) == "possible_duplicate"
    assert advance(dossier, steering.steer(intent, "force", LATER), LATER, ability).state == "sending"


def test_the_applications_own_call_is_watched_and_never_sent():
    dossier = dossier_of(paid())
    intent = ask(dossier, "refund", 40, sent_by="application")
    assert standing(advance(dossier, intent, LATER)) == "pending"
    flagged = advance(dossier, steering.steer(intent, "force", LATER), START + HOUR)
    assert (standing(flagged), len(flagged.attempts)) == ("not_seen", 1)


def test_a_dead_workers_attempt_does_not_hold_up_the_next_intent():
    dossier = dossier_of(paid())
    first, second = ask(dossier, "refund", 10), ask(dossier, "refund", 10)
    advance(dossier, second)
    assert [advance(dossier, first, now).state for now in (START, LATER)] == ["scheduled", "sending"]


def test_a_resumed_intent_is_due_at_once():
    paused = steering.steer(ask(dossier_of(paid()), "refund"), "pause", START)
    assert sending.next_look(paused, (), START, TIMING) is None
    now = START + DAY
    assert sending.next_look(steering.steer(paused, "resume", now), (), now, TIMING) == now


def test_forcing_overrides_only_the_holds_that_came_before():
    dossier = dossier_of(paid())
    forced = steering.steer(ask(dossier, "refund"), "force", START)
    holds = (Hold(kind="refund", account_id="", created_at=START + SECOND),)
    assert advance(dossier, forced, LATER, holds=holds).state == "scheduled"
    assert advance(dossier, steering.steer(forced, "force", LATER), LATER, holds=holds).state == "sending"


def test_a_refund_resolved_before_it_shows_is_counted_once():
    dossier, intent = in_doubt()
    intent = put(dossier, steering.resolve(intent, dossier, "succeeded", None, LATER))
    assert intent.reserves
    with pytest.raises(Conflict, match="already succeeded"):
        steering.resolve(intent, dossier, "failed", None, LATER)
    show(dossier, paid(refunds=(move("re", 40),)))
    assert not advance(dossier, intent, LATER).reserves


@pytest.mark.parametrize(("kind", "afterwards"), [("capture", paid()), ("void", shown("voided"))])
def test_a_call_that_was_given_up_takes_no_credit_for_the_next_try(kind, afterwards):
    dossier, first = in_doubt(kind, 100)
    first = put(dossier, steering.resolve(first, dossier, "failed", None, LATER))
    second = answered(dossier, ask(dossier, kind, now=LATER), "unknown", LATER)
    show(dossier, afterwards)
    assert [advance(dossier, each, LATER, BLIND).state for each in (first, second)] == ["failed", "succeeded"]
