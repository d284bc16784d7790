"""The feeds, and the keys that span tenants."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psycopg
import pytest

from operations.changes import start_new_epoch
from store.database import Database
from tenants.access import OWNER
from tests.support.shop import Api, refusal
from tests.support.waiting import until
from tillwatch.dev.binaries import find_postgres
from tillwatch.dev.postgres import PrivatePostgres


def follow(api, cursor=None, limit=100):
    items = []
    while True:
        page = api.ok("GET", "/changes", cursor=cursor, limit=limit)
        items, cursor = items + page["items"], page["next_cursor"]
        assert cursor
        if not page["items"]:
            return items, cursor


def now(api):
    return api.ok("GET", "/changes", cursor="now")["next_cursor"]


def versions(items):
    return [(each["order"], each["version"]) for each in items]


def test_the_feed_gives_each_version_once_and_resumes(shop, new_shop):
    nothing, start = follow(shop)
    new_shop().register(order="theirs")
    order, _ = shop.paid_order(1000)
    items, cursor = follow(shop.with_key("read"), start, limit=1)

    assert nothing == []
    assert [(each["order"], each["version"], each["status"]) for each in items] == [
        (order, 1, "open"),
        (order, 2, "paid"),
    ]

    shop.ask(order, "refund:1", "refund", amount=400, wait=20)
    later, _ = follow(shop, cursor)

    assert [each["version"] for each in later] == list(range(3, shop.order(order)["version"] + 1))
    settled = [each for each in later if each["intent"] and each["intent"]["state"] == "succeeded"]
    assert (settled[0]["intent"]["key"], settled[0]["refunded"]) == ("refund:1", 400)


@pytest.mark.parametrize("feed", ["shop", "root"])
def test_a_waiting_request_is_answered_by_the_next_change(request, shop, feed):
    api = request.getfixturevalue(feed)
    shop.register()
    quiet = api.ok("GET", "/changes", cursor="now", wait=0.2)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(api.ok, "GET", "/changes", cursor=quiet["next_cursor"], wait=60)
        with pytest.raises(TimeoutError):
            waiting.result(0.4)
        order = shop.register()

        assert quiet["items"] == []
        assert versions(waiting.result(30)["items"]) == [(order, 1)]


def test_a_change_that_commits_after_a_later_one_is_not_skipped(pair, root, shop, new_shop):
    other, slow = new_shop(), shop.register(order="slow")
    cursor = now(root)
    with psycopg.connect(pair.database_url) as uncommitted:
        uncommitted.execute("SELECT lock_tenants(%s)", [[shop.id]])
        uncommitted.execute(
            """INSERT INTO audit (tenant_id, at, actor, action, order_id, version, state, detail)
            SELECT tenant_id, now(), actor, action, order_id, 2, state, detail FROM audit
            WHERE (tenant_id, order_id) = (%s, %s)""",
            [shop.id, slow],
        )
        other.register(order="quick")
        first, cursor = follow(root, cursor)

    assert versions(first) == [("quick", 1)]
    assert versions(follow(root, cursor)[0]) == [("slow", 2)]


def test_readers_on_two_servers_see_one_order_of_concurrent_changes(pair, root, new_shop):
    shops, start = [new_shop() for _ in range(3)], now(root)

    def write(shop, server):
        api = Api(f"{server.url}/v1/tenants/{shop.id}", shop.token)
        for amount in range(15):
            api.ok("PUT", "/orders/busy", {"amount": server.pid * 100 + amount, "currency": "USD"})

    def read(server):
        items, cursor = [], start
        while len(items) < 90:
            page = Api(server.url, root.token).ok("GET", "/v1/changes", cursor=cursor, limit=7, wait=30)
            assert page["items"]
            items, cursor = items + page["items"], page["next_cursor"]
        return items

    with ThreadPoolExecutor(8) as threads:
        readers = threads.map(read, pair.servers)
        for writer in [threads.submit(write, shop, server) for shop in shops for server in pair.servers]:
            writer.result()
        one, two = readers

    assert one == two
    for shop in shops:
        assert [each["version"] for each in one if each["tenant"] == shop.id] == list(range(1, 31))


def test_a_new_epoch_refuses_old_cursors_and_keeps_the_history(pair, root, shop):
    order = shop.register()
    [before], cursor = follow(shop)
    old = {shop: cursor, root: now(root)}

    async def restore_step():
        database = Database(pair.database_url)
        await start_new_epoch(SimpleNamespace(database=database), OWNER)
        await database.engine.dispose()

    asyncio.run(restore_step())

    for api, cursor in old.items():
        assert refusal(api.get("/changes", cursor=cursor)) == (410, "cursor_expired")
        [after] = [each for each in follow(api, limit=1000)[0] if each["tenant"] == shop.id]
        assert (after["order"], after["id"]) == (order, before["id"])
        assert after["epoch"] != before["epoch"]


def test_a_cursor_is_refused_when_the_database_was_set_back_without_the_restore_step(pair, root, shop):
    shop.register(order="kept")
    kept = now(shop)
    [backup] = pair.sql("SELECT max(seq) AS seq FROM audit WHERE tenant_id = %s", shop.id)
    now(root)
    shop.register(order="lost")
    ahead = {shop: now(shop), root: now(root)}
    pair.sql(f"""
        SET session_replication_role = replica;
        DELETE FROM audit WHERE tenant_id = '{shop.id}' AND seq > {backup["seq"]};
        DELETE FROM feed_spans WHERE tenant_id = '{shop.id}' AND last_seq > {backup["seq"]};
        SELECT setval('audit_seq_seq', (SELECT max(seq) FROM audit)),
               setval('feed_spans_position_seq', (SELECT max(position) FROM feed_spans))""")
    shop.register(order="takes the lost number")
    now(root)

    for api, cursor in ahead.items():
        assert refusal(api.get("/changes", cursor=cursor)) == (410, "cursor_expired")
    assert versions(follow(shop, kept)[0]) == [("takes the lost number", 1)]


def test_cursors_survive_a_move_to_another_cluster(pair, root, shop, new_service, tmp_path):
    shop.register(order="read")
    cursors = {f"/v1/tenants/{shop.id}": now(shop), "/v1": now(root)}
    shop.register(order="unread")
    programs, dump = find_postgres(), tmp_path / "dump"
    subprocess.run([programs / "pg_dump", "-Fc", "-f", dump, pair.database_url], check=True)
    with PrivatePostgres(tmp_path / "postgres") as cluster:
        keys = {name: pair.settings[name] for name in ("MASTER_KEYS", "ADMIN_TOKEN")}
        moved = new_service(cluster.url, **keys)
        subprocess.run([programs / "pg_restore", "--clean", "--if-exists", "-d", moved.database_url, dump], check=True)
        moved.serve()
        Api(moved.url, root.token).ok("PUT", f"/v1/tenants/{shop.id}/orders/new", {"amount": 5, "currency": "USD"})

        for path, cursor in cursors.items():
            assert versions(follow(Api(moved.url + path, root.token), cursor)[0]) == [("unread", 1), ("new", 1)]


def test_a_cursor_of_another_feed_is_refused(root, shop, new_shop):
    shop.register()

    assert refusal(new_shop().get("/changes", cursor=now(shop))) == (410, "cursor_expired")
    for api, cursor in ((root, now(shop)), (shop, now(root)), (shop, "é!")):
        assert refusal(api.get("/changes", cursor=cursor)) == (422, "invalid_cursor")


def test_a_platform_key_has_its_role_in_every_tenant_until_it_is_revoked(pair, root, shop):
    made = root.ok("POST", "/keys", {"name": "billing", "role": "app"})
    key = Api(pair.servers[1].url + "/v1", made["key"])

    key.ok("PUT", f"/tenants/{shop.id}/orders/1", {"amount": 5, "currency": "USD"})
    assert key.get("/changes").ok
    assert shop.items("/audit", order="1")[0]["actor"] == f"platform-key:{made['id']} (billing)"
    assert refusal(key.get(f"/tenants/{shop.id}/keys")) == (403, "forbidden")
    assert refusal(key.get("/tenants/nobody/changes")) == (404, "tenant_not_found")
    assert made["id"] in root.get("/keys").text
    assert made["key"] not in root.get("/keys").text + str(pair.sql("SELECT * FROM platform_keys"))

    root.ok("DELETE", f"/keys/{made['id']}")

    until(lambda: key.get("/changes").status_code == 401)
    assert refusal(root.request("DELETE", f"/keys/{made['id']}")) == (404, "key_not_found")


def test_no_key_reaches_beyond_its_scope(root, shop):
    platform = Api(root.base, root.ok("POST", "/keys", {"name": "ops", "role": "admin"})["key"])
    tenant = Api(root.base, shop.with_key("admin").token)

    answers = [
        platform.post("/keys", {"name": "more", "role": "read"}),
        platform.get("/keys"),
        platform.post("/tenants", {"id": "new"}),
        platform.put(f"/tenants/{shop.id}/accounts/main", shop.gateway.account() | {"base_url": shop.service.url}),
        tenant.get("/changes"),
        tenant.get("/attention"),
    ]

    assert [each.status_code for each in answers] == [403] * 6


def test_attention_lists_flagged_orders_of_all_tenants(root, new_shop):
    shops = [new_shop(), new_shop()]
    for shop in shops:
        shop.paid_order()
        shop.gateway.pay(999, reference=shop.register(1000, order="short"))
        shop.gateway.deliver_new()
        shop.until_order("short", attention=["amount_mismatch"])
    ids = sorted(shop.id for shop in shops)

    flagged = [each for each in root.items("/attention", limit=1) if each["tenant"] in ids]

    assert [(each["tenant"], each["id"]) for each in flagged] == [(each, "short") for each in ids]


def test_the_command_line_makes_a_platform_key_and_reads_the_feed(pair, root, shop):
    order = shop.register()

    made = json.loads(pair.cli("platform-keys", "create", "--name", "ops", "--role", "read", "--json").stdout)

    assert Api(root.base, made["key"]).get("/attention").ok
    assert made["id"] in pair.cli("platform-keys", "list").stdout
    assert pair.cli("platform-keys", "revoke", made["id"]).returncode == 0
    assert made["id"] not in root.get("/keys").text
    assert order in pair.cli("changes", "--tenant", shop.id).stdout
