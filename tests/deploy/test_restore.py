"""The procedure of docs/backup.md, with pg_dump and pg_restore, into another cluster."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.service import Service
from tests.support.shop import Shop, refusal
from tillwatch.dev.binaries import find_postgres


def run(program, *arguments):
    subprocess.run([find_postgres() / program, *arguments], check=True)


@pytest.fixture
def replacement(spare_postgres, redis, tmp_path):
    service = Service(spare_postgres.url, redis.url, tmp_path)
    yield service
    service.close()


def test_a_restored_database_catches_up_and_repeats_no_refund(new_service, replacement, sandbox, tmp_path):
    lost = new_service()
    lost.serve()
    lost.work()
    shop, cautious = Shop(lost, sandbox.merchant("stripe")), Shop(lost, sandbox.merchant("stripe"))
    forgotten, in_doubt, untouched = (shop.paid_order()[0] for _ in range(3))
    paid_later = shop.register()
    cautious.ok("POST", "/intents/pause", {"reason": "an audit", "kind": "capture"})
    # The backup catches one refund accepted and not yet sent, and knows nothing of the other.
    shop.ok("POST", "/intents/pause", {"reason": "to catch it in the backup"})
    shop.ask(in_doubt, "refund:1", "refund", amount=200)
    shop.until_applied()
    lost.sql("DELETE FROM holds WHERE tenant_id = %s", shop.id)
    taken_at = datetime.now(UTC).isoformat()
    run("pg_dump", "--format=custom", "--file", tmp_path / "backup", lost.database_url)

    shop.steer(in_doubt, "refund:1", "force")
    shop.until_intent(in_doubt, "refund:1", state="succeeded")
    assert shop.ask(forgotten, "refund:1", "refund", amount=300, wait=20).json()["state"] == "succeeded"
    shop.gateway.pay(1000, reference=paid_later)
    shop.gateway.deliver_new()
    cursor = shop.ok("GET", "/changes")["next_cursor"]
    lost.close()
    shop.gateway.forget_keys()

    restore = ["--single-transaction", "--no-owner", "--no-privileges", "--dbname", replacement.database_url]
    run("pg_restore", *restore, tmp_path / "backup")
    replacement.settings = lost.settings | {"DATABASE_URL": replacement.database_url}
    replacement.migrate()
    begun = replacement.cli("restore", "begin", "--taken-at", taken_at, "--json")
    assert json.loads(begun.stdout) == {"tenants": 2, "accounts": 2, "unsettled_intents": 1, "limits": []}
    # With the time of its making, a payment can be read again from the gateway's list.
    assert replacement.sql("SELECT count(made_at) FROM reads WHERE priority = 2") == [{"count": 3}]
    too_soon = replacement.cli("restore", "resume", "--wait", 0)
    assert (too_soon.returncode, shop.id in too_soon.stdout) == (75, True)
    replacement.serve(lost.port)
    replacement.work()

    assert refusal(shop.get("/changes", cursor=cursor)) == (410, "cursor_expired")
    shop.until_order(paid_later, status="paid")
    shop.until_order(forgotten, refunded=300)
    shop.until_intent(in_doubt, "refund:1", state="succeeded")
    assert shop.ask(forgotten, "refund:1", "refund", amount=300).status_code == 201
    assert shop.ask(untouched, "refund:1", "refund", amount=400, wait=1).json()["paused"]
    assert sorted(shop.gateway.moved("refund")) == [200, 300]

    resumed = replacement.cli("restore", "resume", "--wait", 60)
    assert resumed.returncode == 0, resumed.stdout + resumed.stderr
    for order in (forgotten, untouched):
        shop.until_intent(order, "refund:1", state="succeeded")
    assert sorted(shop.gateway.moved("refund")) == [200, 300, 400]
    assert len(shop.gateway.calls("refund")) == 3
    assert replacement.sql("SELECT tenant_id, kind FROM holds") == [{"tenant_id": cautious.id, "kind": "capture"}]
    by_command = [each["action"] for each in shop.items("/audit") if each["actor"].startswith("cli:")]
    assert by_command == ["database.restored", "intents.paused", "account.resync", "intents.resumed"]


@pytest.mark.parametrize(
    "taken_at, cause",
    [("2020-01-31 02:00", "timezone"), ((datetime.now(UTC) + timedelta(days=1)).isoformat(), "future")],
    ids=["no zone", "ahead"],
)
def test_a_doubtful_backup_time_is_refused_and_pauses_nobody(service, shop, taken_at, cause):
    done = service.cli("restore", "begin", "--taken-at", taken_at)

    assert done.returncode != 0 and cause in done.stderr and "Traceback" not in done.stderr
    assert service.sql("SELECT reason FROM holds WHERE tenant_id = %s", shop.id) == []
