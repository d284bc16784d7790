"""Two servers and two workers, and the loss of any part."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.service import Service, free_port
from tests.support.shop import Api, Shop, refusal
from tests.support.waiting import until
from tillwatch.dev.postgres import PrivatePostgres
from tillwatch.dev.redis import PrivateRedis

PROMISED_SECONDS = 2  # For a changed secret or a revoked key to reach every process.


class Cluster(Service):
    def __init__(self, postgres, redis, directory):
        super().__init__(postgres.url, redis.url, directory, RETRY_BASE_SECONDS=0.02)
        self.postgres, self.redis = postgres, redis

    def start(self):
        self.migrate()
        self.serve()
        self.second = self.serve(free_port())
        self.workers = [self.work(), self.work()]

    def at_second(self, url):
        return url.replace(self.url, self.second.url)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with PrivatePostgres(directory / "postgres") as postgres, PrivateRedis(directory / "redis") as redis:
        cluster = Cluster(postgres, redis, directory)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.close()


@pytest.fixture
def shop(cluster, sandbox):
    return Shop(cluster, sandbox.merchant("stripe"))


def paying(shop, count):
    """That many orders, each paid at the gateway, with its one event still to be delivered."""
    events = []
    for _ in range(count):
        shop.gateway.pay(1000, reference=shop.register())
        events.append(shop.gateway.events[-1])
    return events


def until_each_paid_once(shop, count):
    until(lambda: len(shop.items("/orders", status="paid")) == count)
    assert {(each["version"], each["captured"]) for each in shop.items("/orders")} == {(2, 1000)}


def test_an_event_that_reaches_two_servers_at_once_makes_one_change(cluster, shop):
    urls = [shop.gateway.webhook_url, cluster.at_second(shop.gateway.webhook_url)]
    deliveries = [(event, url) for event in paying(shop, 20) for url in urls]

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda each: shop.gateway.deliver(*each), deliveries)) == {200}

    until_each_paid_once(shop, 20)
    assert len(shop.items("/events")) == len(shop.gateway.requests) == 20
    assert [each["action"] for each in shop.items("/audit")].count("payment.synced") == 20


def test_a_changed_secret_and_a_revoked_key_reach_the_other_server(cluster, shop):
    [event], url = paying(shop, 1), cluster.at_second(shop.gateway.webhook_url)
    key = shop.ok("POST", "/keys", {"name": "leaked", "role": "read"})
    reader = Api(cluster.at_second(shop.base), key["key"])
    assert (shop.gateway.deliver(event, url), reader.get("/orders").status_code) == (200, 200)

    shop.configure(webhook_secrets=["whsec_new"])
    shop.ok("DELETE", f"/keys/{key['id']}")
    time.sleep(PROMISED_SECONDS)

    assert (shop.gateway.deliver(event, url), reader.get("/orders").status_code) == (400, 401)
    assert shop.gateway.deliver(event, url, secrets=["whsec_new"]) == 200


def test_two_workers_keep_within_one_request_budget(shop):
    rate = 20
    shop.configure(requests_per_second=rate)
    events = paying(shop, 30)
    for event in events:
        shop.gateway.refund(event.payment, 1)  # Makes each read take a second request.
    began = time.monotonic()

    for event in events:
        shop.gateway.deliver(event)

    until(lambda: len(shop.items("/orders", status="partially_refunded")) == 30)
    assert len(shop.gateway.requests) >= 60
    for count, request in enumerate(shop.gateway.requests, 1):
        assert count <= rate / 2 + rate * (request.at - began) + 1


def test_a_read_whose_lease_ran_out_is_thrown_away(cluster, shop):
    order = shop.register()
    payment = shop.gateway.pay(1000, reference=order, outcome="processing")
    gate = shop.gateway.faults.hold("read", when="after")
    shop.gateway.deliver(shop.gateway.events[-1])
    gate.wait()
    # A failed payment can be tried again, so nothing but the lease tells that "processing" is the older read.
    shop.gateway.advance(payment, "failed")

    cluster.sql("UPDATE reads SET due_at = now() WHERE tenant_id = %s", shop.id)
    until(lambda: [each["status"] for each in shop.order(order)["payments"]] == ["failed"])
    gate.release()

    until(lambda: payment in cluster.logs())
    assert [each["state"]["status"] for each in shop.items("/audit", order=order)] == ["open", "open"]


def test_a_row_that_breaks_its_batch_is_set_aside_and_the_rest_go_on(cluster, shop):
    events = paying(shop, 10)
    cluster.sql(f"ALTER TABLE payments ADD CONSTRAINT broken CHECK (id <> '{events[4].payment}')")
    gate = shop.gateway.faults.hold("read", times=10)
    for event in events:
        shop.gateway.deliver(event)
    gate.release()

    [aside] = until(lambda: shop.items("/events", outcome="set_aside"))

    assert aside["id"] == events[4].id
    assert "could not be applied" in aside["detail"]
    until(lambda: len(shop.items("/orders", status="paid")) == 9)
    cluster.sql("ALTER TABLE payments DROP CONSTRAINT broken")
    shop.ok("POST", "/orders/order-5/payments", {"account": "main", "id": events[4].payment})
    until(lambda: {each["outcome"] for each in shop.items("/events")} == {"applied"})
    assert shop.order("order-5")["status"] == "paid"


def test_without_redis_events_are_taken_and_the_sweep_applies_them(cluster, shop):
    cluster.redis.kill()
    try:
        assert set(map(shop.gateway.deliver, paying(shop, 5))) == {200}
        until_each_paid_once(shop, 5)
    finally:
        cluster.redis.start()

    shop.paid_order()


def test_without_postgresql_the_answer_is_503_and_nothing_acknowledged_is_lost(cluster, shop):
    events = paying(shop, 60)
    with ThreadPoolExecutor(4) as pool:
        deliveries = [pool.submit(shop.gateway.deliver, event) for event in events[:-1]]
        deliveries[10].result()
        cluster.postgres.kill()
    try:
        assert {each.result() for each in deliveries} <= {200, 503}
        assert shop.gateway.deliver(events[-1]) == 503
        assert refusal(shop.get("/orders/order-1")) == (503, "database_unavailable")
        assert [Api(cluster.url, "").get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]
    finally:
        cluster.postgres.start()

    until(lambda: shop.get("/events").ok)
    assert {each.id for each in events if each.delivered} <= {each["id"] for each in shop.items("/events")}
    until(lambda: all(each.delivered or shop.gateway.deliver(each) == 200 for each in events))
    until_each_paid_once(shop, 60)


def test_a_read_that_dies_with_its_worker_is_taken_over(cluster, shop):
    [event] = paying(shop, 1)
    gate = shop.gateway.faults.hold("read")
    shop.gateway.deliver(event)
    gate.wait()

    for worker in cluster.workers:
        worker.crash()
    gate.release()
    cluster.workers = [cluster.work(), cluster.work()]

    until_each_paid_once(shop, 1)
