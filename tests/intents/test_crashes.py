"""Processes that are killed, frozen or replaced, clocks that are wrong, and a database that drops or forgets."""

import signal

import pytest

from tests.intents.lab import DAY, HOUR, MINUTE, LabShop, outcomes, standing
from tests.support.waiting import until
from tillwatch.dev.redis import PrivateRedis


def parked(shop, kind, when="after"):
    """An order whose call the gateway has received, and does not answer until the gate is released."""
    gate = shop.gateway.faults.hold(kind, when)
    order = shop.begin(kind)
    gate.wait()
    return order, gate


def test_a_failed_capture_is_retried_on_schedule_after_everything_is_killed(new_service, sandbox, tmp_path):
    with PrivateRedis(tmp_path) as redis:
        service = new_service(redis_url=redis.url, RETRY_BASE_SECONDS=6, LEASE_SECONDS=10, GATEWAY_TIMEOUT_SECONDS=8)
        server, worker = service.serve(), service.work()
        shop = LabShop(service, sandbox.merchant("stripe"))
        shop.gateway.faults.answer("capture", 429, times=None)
        order = shop.begin("capture")
        shop.rest()

        worker.crash()
        server.crash()
        redis.kill()
        [promised] = service.sql("SELECT due_at, (SELECT count(*) FROM attempts) AS attempts FROM intents")
        shop.gateway.faults.clear()
        redis.start()
        service.work()
        service.serve()

        intent = shop.until_intent(order, "capture", state="succeeded")
        assert outcomes(intent) == ["busy"] * promised["attempts"] + ["accepted"]
        assert service.sql("SELECT max(started_at) FROM attempts")[0]["max"] >= promised["due_at"]
        assert shop.gateway.moved("capture") == [1000]


def test_calls_whose_worker_is_killed_before_recording_them_are_recovered(new_shop, unmanned):
    worker = unmanned.work()
    cases = [(new_shop(on=unmanned), kind, 1) for kind in ("capture", "refund", "void", "charge")]
    cases += [(new_shop("no_lookup", on=unmanned), kind, 2) for kind in ("refund", "charge")]
    calls = [parked(shop, kind) for shop, kind, _ in cases]

    worker.crash()
    for (shop, kind, _), (order, gate) in zip(cases, calls, strict=True):
        gate.release()
        assert (shop.intent(order, kind)["state"], len(shop.gateway.moved(kind))) == ("sending", 1)
        shop.age(2 * MINUTE)
    unmanned.work()

    for (shop, kind, requests), (order, _) in zip(cases, calls, strict=True):
        intent = shop.at_rest(order, kind)
        assert (intent["state"], intent["attempts"][0]["code"]) == ("succeeded", "lease_expired")
        assert (len(shop.gateway.moved(kind)), len(shop.gateway.calls(kind))) == (1, requests)


def test_an_answer_recorded_after_its_lease_changes_no_row(new_shop, unmanned):
    worker = unmanned.work()
    shop = new_shop(on=unmanned)
    order, gate = parked(shop, "refund")
    before = shop.order(order)

    shop.age(2 * MINUTE, ["attempts"])  # The lease is over, and no other worker has come yet.
    gate.release()
    worker.terminate()

    assert worker.wait(60) == 0
    assert (shop.gateway.calls("refund")[0].status, shop.order(order)["intents"][0]["state"]) == (200, "sending")
    assert shop.order(order)["version"] == before["version"]
    shop.age(2 * MINUTE)
    unmanned.work()
    assert (shop.at_rest(order, "refund")["state"], shop.gateway.moved("refund")) == ("succeeded", [400])


def test_a_deploy_drains_the_call_in_flight_and_retries_others_unchanged(new_shop, unmanned):
    old = unmanned.work()
    shop = new_shop(on=unmanned)
    waiting = shop.in_doubt("refund", acted=False)
    in_flight, gate = parked(shop, "capture", "before")

    old.send_signal(signal.SIGTERM)
    unmanned.work(SABOTAGE="another version")
    assert old.poll() is None
    gate.release()
    assert old.wait(60) == 0
    shop.pass_time(2 * MINUTE)

    assert outcomes(shop.intent(in_flight, "capture")) == ["accepted"]
    first, second = shop.gateway.calls("refund")
    assert (first.key, first.path, first.body) == (second.key, second.path, second.body)
    assert [shop.order(each)["status"] for each in (in_flight, waiting)] == ["paid", "partially_refunded"]
    assert (shop.gateway.moved("capture"), shop.gateway.moved("refund")) == ([1000], [400])


@pytest.mark.parametrize("clock", ["clock ahead", "clock behind"])
def test_a_workers_clock_moves_neither_leases_nor_the_age_of_keys(new_shop, unmanned, clock):
    unmanned.work(SABOTAGE=clock)
    shop = new_shop("no_lookup", on=unmanned)
    young = shop.in_doubt("refund", acted=True)
    assert shop.steer(young, "refund", "force").ok
    assert outcomes(shop.at_rest(young, "refund")) == ["unknown"]

    shop.pass_time(HOUR)
    assert shop.intent(young, "refund")["state"] == "succeeded"

    old = shop.in_doubt("refund", acted=True)
    shop.gateway.forget_keys()
    shop.pass_time(25 * HOUR)
    assert standing(shop.intent(old, "refund")) == ("pending", True, "key_expired")
    assert shop.gateway.moved("refund") == [400, 400]


@pytest.mark.parametrize("commit", ["before", "after"])
@pytest.mark.parametrize("writing", ["sending", "accepted"])
def test_a_commit_whose_connection_drops_is_read_back(shop, writing, commit):
    order, request = shop.ready_for("refund")
    payment, key = shop.payment(order), f"drop:{writing}:{commit}"

    assert shop.ask(order, key, **request).status_code == 201
    noticed = "left to the next lease" if writing == "sending" else "answer not recorded yet"
    until(lambda: any(noticed in line and payment in line for line in shop.service.logs().split("\n")))
    if writing == "sending":
        shop.age(2 * MINUTE)

    settled = shop.at_rest(order, key)
    assert (settled["state"], settled["attempts"][-1]["outcome"]) == ("succeeded", "accepted")
    assert (shop.gateway.moved("refund"), len(shop.gateway.calls("refund"))) == ([400], 1)


@pytest.mark.parametrize("backup_has_the_intent", [True, False])
@pytest.mark.parametrize(
    ("gateway", "kind", "expected"),
    [
        ("stripe", "refund", ("succeeded", False, None)),
        ("stripe", "charge", ("succeeded", False, None)),
        ("no_lookup", "refund", ("scheduled", True, "possible_duplicate")),
    ],
)
def test_a_restored_backup_does_not_repeat_a_call(new_shop, gateway, kind, expected, backup_has_the_intent):
    shop = new_shop(gateway)
    order, request = shop.ready_for(kind)
    shop.ok("POST", "/intents/pause", {"reason": "a backup"})
    if backup_has_the_intent:
        shop.ask(order, kind, **request)
    backup = shop.backup()
    shop.ok("POST", "/intents/resume", {"reason": "a backup"})
    assert shop.ask(order, kind, **request, wait=30).json()["state"] == "succeeded"
    shop.gateway.forget_keys()

    shop.ok("POST", "/intents/pause", {"reason": "a restore"})
    shop.restore(backup)
    shop.age(2 * DAY)
    shop.ok("POST", "/intents/resume", {"reason": "a restore"})
    assert shop.ask(order, kind, **request).status_code == (200 if backup_has_the_intent else 201)

    assert standing(shop.at_rest(order, kind)) == expected
    assert len(shop.gateway.calls(kind)) == 1
