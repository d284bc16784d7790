"""The server as a process: its port, its limits on headers, its log, and how it and the worker stop."""

import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg
import pytest
import requests
from redis import Redis

from runtime.wakeups import QUEUE
from tests.support.service import Service, answers
from tests.support.shop import Shop, order_path
from tests.support.waiting import until


@pytest.fixture(scope="module")
def watched(postgres, redis, tmp_path_factory):
    directory = tmp_path_factory.mktemp("watched")
    service = Service(postgres.url, f"{redis.url}?db=15", directory, "tests.deploy.impatient", LOG_LEVEL="debug")
    try:
        service.migrate()
        service.serve()
        yield service
    finally:
        service.close()


def connect(service):
    return socket.create_connection(("127.0.0.1", service.port), timeout=20)


def trickle(connection, piece):
    """What the server says first, if it does not wait for more than 200 pieces."""
    for _ in range(200):
        if select.select([connection], [], [], 0.1)[0]:
            return connection.recv(4096)
        connection.sendall(piece)
    raise AssertionError("the server is still waiting")


def test_a_busy_port_is_said_in_one_line(watched):
    done = watched.cli("serve", "--port", watched.port)

    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert f"127.0.0.1:{watched.port}: Address already in use" in line


@pytest.mark.parametrize("earlier_requests", [0, 1])
def test_trickled_headers_are_cut_off(watched, earlier_requests):
    with connect(watched) as connection:
        for _ in range(earlier_requests):
            connection.sendall(b"HEAD /healthz HTTP/1.1\r\nHost: x\r\n\r\n")
            connection.recv(4096)
        connection.sendall(b"POST /webhooks/a/b HTTP/1.1\r\nX-Slow: ")

        assert trickle(connection, b"a").startswith(b"HTTP/1.1 408")


def test_a_connection_that_says_nothing_is_closed(watched):
    with connect(watched) as connection:
        assert connection.recv(1) == b""


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="the kernel cannot time a reader out")
def test_a_caller_that_never_reads_its_answers_is_cut_off(watched):
    def is_held():
        held = psutil.Process(watched.processes[0].pid).net_connections()
        return connection.getsockname() in [each.raddr for each in held]

    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", watched.port))
        connection.sendall(b"GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n" * 10)
        assert connection.recv(12) == b"HTTP/1.1 200"

        until(lambda: not is_held(), 10)


def test_a_slow_answer_is_not_taken_for_slow_headers(watched, sandbox):
    shop = Shop(watched, sandbox.merchant("stripe"))

    assert shop.get(order_path(shop.register()), after_version=1, wait=1).status_code == 200


@pytest.mark.parametrize("ending", [b"", b"\r\n\r\n"])
def test_oversized_headers_are_refused(service, ending):
    with connect(service) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX-Big: " + b"a" * (64 << 10) + ending)

        assert connection.recv(4096).startswith(b"HTTP/1.1 431")
    assert requests.get(f"{service.url}/healthz", headers={"X-Big": "a" * 60_000}, data=b"b" * 100_000).ok


def test_the_log_is_json_with_request_ids_and_holds_no_secret(watched, sandbox):
    shop = Shop(watched, sandbox.merchant("cardcom"))
    hook = shop.gateway.webhook_url
    shop.register(order="for-jane-doe")
    shop.gateway.pay(1000, "ILS", reference="for-jane-doe")
    assert set(shop.gateway.deliver_new()) == {200}
    proxied = requests.post(hook, data="a body of Jane's", headers={"X-Request-Id": "from-the-proxy"})
    requests.get(hook)
    missing = shop.get("/orders/absent")

    request_id = missing.headers["X-Request-Id"]
    until(lambda: request_id in watched.logs())
    lines = {line.get("request_id"): line for line in map(json.loads, watched.logs().splitlines())}
    assert proxied.headers["X-Request-Id"] == "from-the-proxy"
    assert (lines["from-the-proxy"]["tenant"], lines["from-the-proxy"]["status"]) == (shop.id, 200)
    assert lines[request_id]["code"] == "order_not_found"
    assert lines[request_id]["route"].startswith("/v1/tenants/{tenant}/orders/")
    secrets = [hook.rpartition("/")[2], shop.gateway.api_key, watched.admin_token, watched.settings["MASTER_KEYS"]]
    assert not [each for each in [*secrets, "jane"] if each.lower() in watched.logs().lower()]


def test_stopping_finishes_what_is_under_way(new_service, sandbox):
    service = new_service(LEASE_SECONDS=30, GATEWAY_TIMEOUT_SECONDS=20)
    with Redis.from_url(service.settings["REDIS_URL"]) as queue:
        queue.zadd(QUEUE, {"expired-while-no-worker-ran": 1})
    server, worker = service.serve(), service.work()
    shop = Shop(service, sandbox.merchant("stripe"))
    order, _ = shop.paid_order()
    gate = shop.gateway.faults.hold("refund")
    shop.ask(order, "refund:1", "refund", amount=100)
    gate.wait()

    worker.terminate()
    worker.until(lambda: "worker stopping" in worker.log.read_text())
    gate.release()

    assert worker.wait(30) == 0
    assert service.sql("SELECT outcome FROM attempts") == [{"outcome": "accepted"}]
    assert shop.gateway.moved("refund") == [100]

    with ThreadPoolExecutor() as pool, psycopg.connect(service.database_url) as blocker:
        waiter = pool.submit(shop.get, order_path(order), after_version=1000, wait=60)
        blocker.execute("LOCK TABLE events IN SHARE MODE")
        delivery = pool.submit(shop.gateway.deliver, event := shop.gateway.events[-1])
        until(lambda: service.sql("SELECT pid FROM pg_locks WHERE relation = 'events'::regclass AND NOT granted"))
        server.terminate()
        until(lambda: not answers(f"{service.url}/healthz"))
        blocker.rollback()

        assert (delivery.result(), waiter.result().status_code, server.wait(30)) == (200, 200, 0)
    assert service.sql("SELECT id FROM events WHERE id = %s", event.id)
    assert service.sql("SELECT id FROM processes") == []
    assert "Traceback" not in service.logs()
