"""Two servers and two workers behind PgBouncer in transaction mode."""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from tests.support.service import Service, free_port
from tests.support.shop import Api, Shop, order_path
from tests.support.waiting import until

PGBOUNCER = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
pytestmark = pytest.mark.skipif(PGBOUNCER is None, reason="PgBouncer is not installed")

# Notes the settings in force whenever an event is stored.
WITNESS = """
    CREATE TABLE witnessed (durability text, idle_limit text);
    CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO witnessed
        SELECT current_setting('synchronous_commit'), current_setting('idle_in_transaction_session_timeout');
        RETURN NULL;
    END $$;
    CREATE TRIGGER witness AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION witness()"""


def connects(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture(scope="module")
def pooled(postgres, redis, tmp_path_factory):
    service = Service(
        postgres.url, f"{redis.url}?db=14", tmp_path_factory.mktemp("pooled"), PREPARED_STATEMENTS="false"
    )
    direct, port = psycopg.conninfo.conninfo_to_dict(service.database_url), free_port()
    service.sql(f"ALTER DATABASE {direct['dbname']} SET synchronous_commit = off")
    service.settings["DATABASE_URL"] = f"postgresql://{direct['user']}@127.0.0.1:{port}/pooled"
    with tempfile.TemporaryDirectory() as directory, (service.directory / "pgbouncer.log").open("w") as log:
        config = Path(directory, "pgbouncer.ini")
        config.write_text(
            f"[databases]\npooled = {' '.join(f'{name}={value}' for name, value in direct.items())}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
            # Wipes the session after every transaction, so that nothing works by the luck of getting the same one.
            "server_reset_query_always = 1\n"
        )
        # PgBouncer refuses root, and must be whoever may reach PostgreSQL's socket.
        owner = Path(direct["host"]).stat().st_uid
        os.chown(directory, owner, -1)
        with subprocess.Popen([PGBOUNCER, config], stderr=log, user=owner) as pooler:
            try:
                until(lambda: connects(service.settings["DATABASE_URL"]))
                service.migrate()
                yield service
            finally:
                service.close()
                pooler.kill()


def test_each_event_and_refund_takes_effect_once_and_is_flushed_to_disk(pooled, sandbox):
    pooled.sql(WITNESS)
    servers = [pooled.serve(), pooled.serve(free_port())]
    pooled.work()
    pooled.work()
    shop = Shop(pooled, sandbox.merchant("stripe"))
    doors = [Api(f"{server.url}/v1/tenants/{shop.id}", shop.token) for server in servers]
    orders = [shop.register() for _ in range(20)]
    for order in orders:
        shop.gateway.pay(1000, reference=order)

    def deliver(event, server):
        return shop.gateway.deliver(event, url=f"{server.url}/webhooks/{shop.id}/main")

    def refund(order, door):
        return door.put(order_path(order, "refund:1"), {"kind": "refund", "amount": 300}).status_code

    with ThreadPoolExecutor(8) as pool:
        events = list(shop.gateway.events)
        delivered = [pool.submit(deliver, event, server) for event in events for server in servers]
        assert {each.result() for each in delivered} == {200}
        until(lambda: len(shop.items("/orders", status="paid")) == 20)
        asked = [pool.submit(refund, order, door) for order in orders for door in doors]
        assert sorted(each.result() for each in asked) == [200] * 20 + [201] * 20
    until(lambda: len(shop.items("/intents", state="succeeded")) == 20)

    assert shop.gateway.moved("refund") == [300] * 20
    assert pooled.sql("SELECT * FROM witnessed") == [{"durability": "on", "idle_limit": "5s"}] * len(events)
    assert "Traceback" not in pooled.logs()


def test_doctor_notices_a_pooler_that_the_settings_do_not_allow_for(pooled):
    done = pooled.cli("doctor", "--json", "--offline", PREPARED_STATEMENTS="true")

    [finding] = [each for each in json.loads(done.stdout)["findings"] if each["check"] == "pooler"]
    assert "TILLWATCH_PREPARED_STATEMENTS=false" in finding["advice"]
