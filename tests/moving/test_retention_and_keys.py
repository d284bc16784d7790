import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor

import psycopg

from store.sealed import COLUMNS
from tests.support.shop import Api, Shop
from tests.support.waiting import until


def add_events(shop, name, days, count=1, facts=None):
    shop.service.sql(
        """
        INSERT INTO events (tenant_id, account_id, id, type, subject, facts, received_at, sealed_body)
        SELECT %s, 'main', %s || n, %s, %s, %s::json, now() - %s * interval '1 day', 'body'
        FROM generate_series(1, %s) AS n""",
        *(shop.id, name, name, name, facts, days, count),
    )


def retain(shop):
    """Makes the hourly pass due, waits for it, and gives each type's number of events and of bodies."""
    shop.service.sql("UPDATE retention SET due_at = now(), finished_at = NULL WHERE tenant_id = %s", shop.id)
    until(lambda: shop.service.sql("SELECT FROM retention WHERE tenant_id = %s AND finished_at IS NOT NULL", shop.id))
    rows = shop.service.sql(
        "SELECT type, count(*) AS events, count(sealed_body) AS bodies FROM events WHERE tenant_id = %s GROUP BY 1",
        shop.id,
    )
    return {row["type"]: (row["events"], row["bodies"]) for row in rows}


def test_two_workers_erase_old_bodies_and_fences_but_keep_facts_and_what_is_owed(new_service, sandbox):
    service = new_service()
    service.serve(), service.work(), service.work()
    shop = Shop(service, sandbox.merchant("stripe"))
    add_events(shop, "owed", 100)
    add_events(shop, "facts", 100, 600, facts="{}")
    add_events(shop, "expired", 91, 1200)
    add_events(shop, "fence", 89, 700)
    add_events(shop, "young", 29, 3)
    service.sql(
        """INSERT INTO reads (tenant_id, account_id, subject, priority, due_at, event_id)
        VALUES (%s, 'main', 'owed', 1, '9000-01-01', 'owed1')""",
        shop.id,
    )
    order = shop.register()
    audit = shop.items("/audit")

    assert retain(shop) == {"owed": (1, 0), "facts": (600, 0), "fence": (700, 0), "young": (3, 3)}

    service.sql("DELETE FROM reads")
    service.sql("UPDATE events SET received_at = received_at - interval '2 days'")
    assert retain(shop) == {"facts": (600, 0), "young": (3, 0)}
    assert (shop.order(order)["status"], shop.items("/audit")) == ("open", audit)
    assert "Traceback" not in service.logs()


def test_a_body_that_is_rewritten_during_its_batch_is_still_erased(shop):
    add_events(shop, "old", 31, 3)
    waiting = "SELECT FROM pg_stat_activity WHERE %s = ANY (pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as pool, psycopg.connect(shop.service.database_url) as rotation:
        rotation.execute("UPDATE events SET sealed_body = 'resealed' WHERE (tenant_id, id) = (%s, 'old2')", [shop.id])
        left = pool.submit(retain, shop)
        until(lambda: shop.service.sql(waiting, rotation.info.backend_pid))
    assert left.result() == {"old": (3, 0)}


def test_every_sealed_column_is_resealed(service):
    found = service.sql("SELECT table_name, column_name FROM information_schema.columns WHERE column_name ~ '^sealed'")
    # A console notice is shown once, seconds after it is written.
    lasting = {tuple(row.values()) for row in found} - {("console_submissions", "sealed_notice")}
    assert lasting == {(each.table, each.column) for each in COLUMNS}


def test_a_long_table_is_counted_and_resealed_to_its_last_row(new_service, sandbox):
    service = new_service()
    service.serve()
    shop, new = Shop(service, sandbox.merchant("stripe")), base64.b64encode(os.urandom(32)).decode()
    shop.gateway.pay(1000)
    shop.gateway.deliver(shop.gateway.events[-1])
    # Bodies lie at the start and the end, with more than a whole stretch of erased ones between.
    service.sql("""
        INSERT INTO events (tenant_id, account_id, id, type, sealed_body)
        SELECT tenant_id, account_id, 'evt_' || n, type, CASE WHEN n NOT BETWEEN 10250 AND 21749 THEN sealed_body END
        FROM events, generate_series(10000, 21999) AS n""")

    done = service.cli("master-key", "reseal", "--json", MASTER_KEYS=f"{new},{service.settings['MASTER_KEYS']}")

    report = json.loads(done.stdout)
    assert (done.returncode, report["resealed"]) == (0, 502)
    assert [each["values"] for each in report["keys"]] == [{"accounts": 1, "events": 501}, {}]


def test_the_master_key_is_rotated_while_payments_flow_and_the_old_one_can_go(new_service, sandbox):
    service = new_service(NOTIFY_ALLOWED_NETWORKS="127.0.0.1/32")
    old, new = service.settings["MASTER_KEYS"], base64.b64encode(os.urandom(32)).decode()
    running = [service.serve(MASTER_KEYS=f"{old},{new}"), service.work(MASTER_KEYS=f"{old},{new}")]
    shop, idle = Shop(service, sandbox.merchant("stripe")), Shop(service, sandbox.merchant("stripe"))
    idle.ok("PUT", "/subscriptions/app", {"url": f"{service.url}/healthz"})
    platform = {
        name: sandbox.merchant("stripe").account()[name] for name in ("gateway", "mode", "credentials", "base_url")
    }
    Api(service.url, service.admin_token).ok("PUT", "/v1/platforms/connect", platform)
    order, payment = shop.paid_order()

    def master_key(command, keys):
        done = service.cli("master-key", command, "--json", MASTER_KEYS=keys)
        return done.returncode, json.loads(done.stdout)

    code, lost = master_key("reseal", new)
    assert (code, lost["resealed"], lost["keys"][1]["standing"]) == (1, 0, "missing")
    assert set(lost["keys"][1]["values"]) == {each.table for each in COLUMNS}

    with ThreadPoolExecutor(1) as pool:
        resealing = pool.submit(master_key, "reseal", f"{new},{old}")
        while not resealing.done():
            shop.paid_order()
    assert resealing.result()[1]["resealed"] >= lost["unopened"]

    # The running processes still seal with the old key, and status must not call that done.
    shop.paid_order()
    assert master_key("status", f"{new},{old}")[0] == 1
    for process in running:
        process.crash()
    assert master_key("reseal", f"{new},{old}")[0] == 0

    service.serve(MASTER_KEYS=new), service.work(MASTER_KEYS=new)
    shop.ask(order, "rma-1", "refund", amount=100)
    shop.until_intent(order, "rma-1", state="succeeded")
    assert shop.gateway.moved("refund", payment) == [100]
    event = shop.items("/events", order=order)[-1]["id"]
    assert shop.ok("GET", f"/accounts/main/events/{event}/body")["id"] == event
