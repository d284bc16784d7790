"""What operators do to intents, and what the audit trail keeps of it."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.intents.lab import DAY, HOUR, MINUTE, outcomes, standing
from tests.support.shop import Api, order_path, refusal

WHY = {"reason": "ticket 7"}


def operator(shop):
    return Api(shop.base, shop.ok("POST", "/keys", {"name": "night shift", "role": "operator"})["key"])


def by_people(rows):
    """What an `operator` did, for the reason in WHY."""
    return [each["action"] for each in rows if "night shift" in each["actor"] and each["reason"] == WHY["reason"]]


def test_one_intent_is_paused_resumed_and_forced_with_every_step_on_record(shop):
    person, order = operator(shop), shop.refused_once("capture")
    path = order_path(order, "capture")

    assert person.ok("POST", f"{path}/pause", WHY)["paused"]
    assert not person.ok("POST", f"{path}/resume", WHY)["paused"]
    assert outcomes(shop.at_rest(order, "capture")) == ["busy"]
    person.ok("POST", f"{path}/force", WHY)

    assert (shop.at_rest(order, "capture")["state"], shop.gateway.moved("capture")) == ("succeeded", [1000])
    assert by_people(shop.trail(order)) == ["intent.paused", "intent.resumed", "intent.forced"]
    assert [(each["action"], each["detail"]["state"]) for each in shop.trail(order)] == [
        ("intent.accepted", "scheduled"),
        ("attempt.sending", "sending"),
        ("attempt.busy", "scheduled"),
        ("intent.paused", "scheduled"),
        ("intent.resumed", "scheduled"),
        ("intent.forced", "scheduled"),
        ("attempt.sending", "sending"),
        ("attempt.accepted", "pending"),
        ("intent.succeeded", "succeeded"),
    ]


@pytest.mark.parametrize(
    ("action", "expected", "moved"),
    [("resume", ("failed", False, "out_of_time"), []), ("force", ("succeeded", False, None), [1000])],
)
def test_an_intent_paused_past_its_deadline_is_sent_only_by_force(shop, action, expected, moved):
    order = shop.refused_once("capture")
    shop.steer(order, "capture", "pause")
    shop.pass_time(HOUR, 4 * DAY)
    assert len(shop.gateway.calls("capture")) == 1

    shop.steer(order, "capture", action)

    assert (standing(shop.at_rest(order, "capture")), shop.gateway.moved("capture")) == (expected, moved)


@pytest.mark.parametrize(("arrived", "attempts"), [(False, ["unknown", "accepted"]), (True, ["unknown"])])
def test_force_goes_past_the_bounds_and_still_reads_first(shop, arrived, attempts):
    order = shop.in_doubt("refund", acted=False, max_attempts=1)
    shop.pass_time(HOUR)
    assert [each["key"] for each in shop.items("/intents", needs_review="true")] == ["refund"]
    if arrived:
        shop.arrive_late("refund")
    shop.gateway.forget_keys()

    shop.steer(order, "refund", "force")

    intent = shop.at_rest(order, "refund")
    assert (intent["state"], outcomes(intent), shop.gateway.moved("refund")) == ("succeeded", attempts, [400])


def test_force_overrules_only_a_warning_that_its_operator_has_seen(new_shop):
    shop = new_shop("no_lookup")
    shop.ok("POST", "/intents/pause", WHY)
    order = shop.begin("refund")
    shop.gateway.refund(shop.payment(order), 400)

    for count in (1, 0):
        assert shop.ok("POST", "/intents/force", WHY)["count"] == count
        assert standing(shop.at_rest(order, "refund")) == ("scheduled", True, "possible_duplicate")
    shop.steer(order, "refund", "force")

    assert (shop.at_rest(order, "refund")["state"], shop.gateway.moved("refund")) == ("succeeded", [400])


def test_canceling_a_paused_intent_looks_it_up_at_once(shop):
    order = shop.in_doubt("refund", acted=False)
    shop.steer(order, "refund", "pause")
    shop.pass_time(HOUR)

    shop.steer(order, "refund", "cancel")

    assert shop.at_rest(order, "refund")["state"] == "canceled"


def test_a_charge_is_not_resolved_with_another_intents_payment(shop):
    order = shop.begin("charge", amount=500)
    first = shop.at_rest(order, "charge")
    shop.ask(order, "charge:2", "charge", amount=500, sent_by="application")

    response = shop.steer(order, "charge:2", "resolve", outcome="succeeded", gateway_id=first["payment"])

    assert refusal(response) == (409, "no_such_movement")


def test_cancel_stops_an_unsent_intent_and_frees_its_amount(shop):
    order = shop.refused_once("refund")

    assert operator(shop).ok("POST", order_path(order, "refund") + "/cancel", WHY)["state"] == "canceled"
    shop.pass_time(DAY)

    assert (shop.order(order)["refund_pending"], len(shop.gateway.calls("refund"))) == (0, 1)
    assert by_people(shop.trail(order)) == ["intent.canceled"]


@pytest.mark.parametrize(
    ("gateway", "expected"),
    [("stripe", ("canceled", False, None)), ("no_lookup", ("pending", True, "outcome_unknown"))],
)
def test_a_canceled_unknown_attempt_stays_pending_until_a_lookup_clears_it(new_shop, gateway, expected):
    shop = new_shop(gateway)
    order = shop.in_doubt("refund", acted=False)

    assert shop.steer(order, "refund", "cancel").json()["cancel_requested"]
    assert (shop.at_rest(order, "refund")["state"], shop.order(order)["refund_pending"]) == ("pending", 400)
    assert refusal(shop.steer(order, "refund", "force")) == (409, "intent_canceled")
    shop.pass_time(2 * MINUTE)

    assert (standing(shop.intent(order, "refund")), len(shop.gateway.calls("refund"))) == (expected, 1)


@pytest.mark.parametrize(("kind", "field", "amount"), [("refund", "refunded", 400), ("charge", "captured", 1000)])
def test_a_person_resolves_what_no_read_can_and_the_money_counts_once(new_shop, kind, field, amount):
    shop = new_shop("no_lookup")
    order = shop.in_doubt(kind, acted=True)
    shop.pass_time(2 * DAY)
    [made] = [each.payment if kind == "charge" else each.id for each in shop.gateway.books() if each.by == "api"]

    verdict = WHY | {"outcome": "succeeded", "gateway_id": made}
    assert operator(shop).ok("POST", order_path(order, kind) + "/resolve", verdict)["state"] == "succeeded"
    shop.rest()

    shown = shop.order(order)
    assert (shown[field], shown["refund_pending"], shown["attention"]) == (amount, 0, [])
    assert by_people(shop.trail(order)) == ["intent.resolved"]


def resolve_at_once(shop, order, verdicts, meanwhile=lambda: None):
    path, people = order_path(order, "refund") + "/resolve", [operator(shop) for _ in verdicts]
    with ThreadPoolExecutor() as pool:
        asked = [pool.submit(api.post, path, WHY | {"outcome": v}) for api, v in zip(people, verdicts, strict=True)]
        meanwhile()
    shop.rest()
    return sorted(each.result().status_code for each in asked)


def settlements(shop, order):
    ended = ("succeeded", "failed")
    return [row for row in shop.trail(order) if row["detail"]["state"] in ended and row["detail"]["from"] not in ended]


def test_two_operators_who_disagree_settle_an_intent_once(shop):
    order = shop.in_doubt("refund", acted=False)

    assert resolve_at_once(shop, order, ["succeeded", "failed"]) == [200, 409]
    assert len(settlements(shop, order)) == 1


def test_an_operator_and_a_webhook_settle_an_intent_once(shop):
    order = shop.in_doubt("refund", acted=False)
    shop.arrive_late("refund")

    assert resolve_at_once(shop, order, ["succeeded"], shop.gateway.deliver_new) == [200]
    assert len(settlements(shop, order)) == 1
    assert (shop.order(order)["refunded"], shop.order(order)["refund_pending"]) == (400, 0)


def test_pausing_a_tenant_holds_its_retries_and_later_intents_and_no_others(shop, new_shop):
    person, neighbour = operator(shop), new_shop()
    retrying, theirs = shop.refused_once("capture"), neighbour.refused_once("capture")

    assert person.ok("POST", "/intents/pause", WHY)["count"] == 1
    later = shop.begin("refund")
    shop.pass_time(HOUR)
    neighbour.pass_time(HOUR)

    assert (neighbour.order(theirs)["status"], neighbour.gateway.moved("capture")) == ("paid", [1000])
    assert [(each["state"], each["paused"]) for each in shop.items("/intents")] == [("scheduled", True)] * 2
    assert (len(shop.gateway.calls("capture")), shop.gateway.calls("refund")) == (1, [])
    assert [each["reason"] for each in shop.items("/pauses")] == [WHY["reason"]]
    assert refusal(shop.steer(later, "refund", "resume")) == (409, "tenant_paused")

    person.ok("POST", "/intents/resume", WHY)
    shop.rest()

    assert (shop.order(retrying)["status"], shop.gateway.moved("refund")) == ("paid", [400])
    assert by_people(shop.items("/audit")) == ["intents.paused", "intents.resumed"]


def test_a_pause_of_one_kind_lets_other_kinds_and_a_forced_intent_through(shop):
    shop.ok("POST", "/intents/pause", WHY | {"kind": "refund"})
    held, forced, _ = shop.begin("refund"), shop.begin("refund", amount=300), shop.begin("capture")

    shop.steer(forced, "refund", "force")

    assert shop.at_rest(held, "refund")["paused"]
    assert (shop.gateway.moved("refund"), shop.gateway.moved("capture")) == ([300], [1000])


def test_a_tenants_intents_are_canceled_and_forced_by_kind(shop, new_shop):
    person, neighbour = operator(shop), new_shop()
    theirs = neighbour.refused_once("refund")
    shop.ok("POST", "/intents/pause", WHY)
    refund, capture, set_apart = shop.begin("refund"), shop.begin("capture"), shop.begin("void")
    shop.steer(set_apart, "void", "pause")

    assert refusal(person.post("/intents/cancel", WHY)) == (422, "invalid_request")
    assert person.ok("POST", "/intents/cancel", WHY | {"kind": "refund"})["count"] == 1
    assert person.ok("POST", "/intents/force", WHY)["count"] == 1
    shop.rest()

    assert [each.kind for each in shop.gateway.books() if each.by == "api"] == ["capture"]
    assert (by_people(shop.trail(refund)), by_people(shop.trail(capture))) == (["intent.canceled"], ["intent.forced"])
    assert neighbour.actions(theirs)[-1] == "attempt.busy"


def test_an_action_that_is_not_allowed_is_refused_and_leaves_no_trace(shop):
    done, unknown = shop.begin("capture"), shop.in_doubt("refund", acted=False)
    shop.gateway.pending_refunds = True
    at_gateway, app = shop.begin("refund"), shop.with_key("app")
    shop.rest()
    gate = shop.gateway.faults.hold("void")
    in_flight = shop.begin("void")
    gate.wait()
    trail = shop.items("/audit")

    for response, expected in [
        (shop.steer(done, "capture", "pause"), (409, "intent_settled")),
        (shop.steer(done, "capture", "resolve", outcome="failed"), (409, "intent_settled")),
        (shop.steer(done, "other", "pause"), (404, "intent_not_found")),
        (shop.steer(at_gateway, "refund", "cancel"), (409, "already_sent")),
        (shop.steer(at_gateway, "refund", "resolve", outcome="failed"), (409, "in_progress_at_gateway")),
        (shop.steer(in_flight, "void", "resolve", outcome="failed"), (409, "attempt_in_flight")),
        (shop.steer(unknown, "refund", "resolve", outcome="succeeded", gateway_id="re_1"), (409, "no_such_movement")),
        (shop.steer(unknown, "refund", "pause", reason=" "), (422, "invalid_request")),
        (app.post(order_path(unknown, "refund") + "/force", WHY), (403, "forbidden")),
        (app.post("/intents/pause", WHY), (403, "forbidden")),
    ]:
        assert refusal(response) == expected
    assert shop.items("/audit") == trail
    gate.release()


@pytest.mark.parametrize("change", ["UPDATE audit SET reason = 'another'", "DELETE FROM audit", "TRUNCATE audit"])
def test_the_database_refuses_to_change_the_audit_trail(shop, change):
    shop.register()
    trail = shop.items("/audit")

    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="append-only"):
        shop.service.sql(change)

    assert shop.items("/audit") == trail != []
