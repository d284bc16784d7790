"""Each stated limit, on a server whose memory and CPU time are capped."""

import contextlib
import json
import re
import resource
import selectors
import socket

import psutil
import pytest
import requests

from tests.service.routes import routes_of
from tests.support.shop import Api, order_path, refusal

MIB = 1 << 20
TERMS = {"amount": 1, "currency": "USD"}
CPU_SECONDS_MAX = 0.5  # CPU time, unlike the clock, does not grow with the machine's load.


@contextlib.contextmanager
def cheaply(service, seconds=CPU_SECONDS_MAX):
    server = psutil.Process(service.server.pid)
    before = sum(server.cpu_times()[:2])
    yield
    assert sum(server.cpu_times()[:2]) - before < seconds


def send(shop, method, path, body):
    headers = {"Authorization": f"Bearer {shop.token}"}
    return requests.request(method, shop.base + path, data=body, headers=headers, timeout=60)


def filled(start, part, end):
    """As large as a body may be."""
    return start + part * ((4 * MIB - len(start + end)) // len(part)) + end


def attachments(count, order=0):
    return [{"account": "main", "id": f"pi_{order}_{number}"} for number in range(count)]


def nested(levels):
    return {"orders": json.loads("[" * (levels - 1) + "]" * (levels - 1))}


def orders(count, payments=0):
    return {"orders": [TERMS | {"id": f"n{n}", "payments": attachments(payments, n)} for n in range(count)]}


def secrets(shop, count):
    return shop.put(
        "/accounts/main", shop.gateway.account() | {"webhook_secrets": [f"whsec_{n}" for n in range(count)]}
    )


LIMITS = {
    "body bytes": (4 * MIB, "4 MiB", lambda shop, n: send(shop, "PUT", "/orders/A", json.dumps(TERMS).ljust(n))),
    "nesting": (32, "32 levels", lambda shop, n: shop.put("/orders", nested(n))),
    "values": (50_000, "50,000 values", lambda shop, n: shop.put("/orders", {"orders": [[0] * (n - 3)]})),
    "bulk": (1000, "1000", lambda shop, n: shop.put("/orders", orders(n))),
    "lookup": (1000, "1000", lambda shop, n: shop.post("/orders/lookup", {"ids": [str(each) for each in range(n)]})),
    "payments": (100, "100", lambda shop, n: shop.put("/orders/A", TERMS | {"payments": attachments(n)})),
    "order id": (255, "255", lambda shop, n: shop.put(order_path("🧾" * n), TERMS)),
    "reference": (255, "255", lambda shop, n: shop.put("/orders/A", TERMS | {"reference": "🧾" * n})),
    "payment id": (
        255,
        "payments.0.id",
        lambda shop, n: shop.put("/orders/A", TERMS | {"payments": [{"account": "main", "id": "p" * n}]}),
    ),
    "subscription name": (
        63,
        "name",
        lambda shop, n: shop.put(f"/subscriptions/{'a' * n}", {"url": "https://a.invalid"}),
    ),
    "reason": (1000, "1000", lambda shop, n: shop.post("/intents/pause", {"reason": "r" * n})),
    "webhook secrets": (10, "10", secrets),
    "page": (1000, "1000", lambda shop, n: shop.get("/orders", limit=n)),
    "wait": (60, "60", lambda shop, n: shop.get(order_path(shop.register()), after_version=0, wait=n)),
}


@pytest.mark.parametrize(("limit", "named", "ask"), LIMITS.values(), ids=LIMITS)
def test_a_limit_can_be_reached_and_one_more_is_refused_by_name(shop, limit, named, ask):
    assert (reached := ask(shop, limit)).ok, reached.text
    with cheaply(shop.service):
        refused = ask(shop, limit + 1)
    assert refused.status_code in (400, 413, 422)
    assert named in refused.json()["detail"]


COSTLY_BODIES = {
    "lists": lambda: filled(b'{"orders": [', b"[],", b"0]}"),
    "objects": lambda: filled(b'{"orders": [', b"{},", b"0]}"),
    "texts": lambda: filled(b'{"ids": [', b'"",', b"0]}"),
    "keys": lambda: b"{%b}" % b",".join(b'"%x":0' % number for number in range(400_000)),
    "unknown fields": lambda: b"{%b}" % b",".join(b'"%x":0' % number for number in range(49_000)),
    "openings": lambda: filled(b"", b"[", b""),
    "escapes": lambda: filled(b'"', b'\\"', b""),
    "digits": lambda: filled(b'{"amount": ', b"9", b"}"),
    "accents": lambda: filled(b'{"reference": "a', "\u0315\u0300".encode(), b'"}'),
    "attachments": lambda: json.dumps(orders(1000, 90)).encode(),
}


@pytest.mark.parametrize("body", COSTLY_BODIES.values(), ids=COSTLY_BODIES)
def test_a_body_that_would_be_costly_to_parse_is_refused_cheaply(shop, body):
    content = body()
    for method, path in (("PUT", "/orders"), ("PUT", "/orders/A"), ("POST", "/orders/lookup")):
        with cheaply(shop.service):
            refused = send(shop, method, path, content)
        assert refused.status_code in (400, 413, 422)
        assert len(refused.content) < 2000


def test_a_full_bulk_request_has_room_for_ten_payments_an_order(shop):
    bulk = orders(1000, payments=10)
    for order in bulk["orders"]:
        order |= {"reference": f"R{order['id']}", "mode": "test"}
        order["payments"] = [each | {"amount": 1} for each in order["payments"]]

    assert {each["result"] for each in shop.ok("PUT", "/orders", bulk)["items"]} == {"created"}


def test_brackets_and_commas_in_text_count_toward_no_limit(shop):
    ids = [f'{number}\\"' + "[{," * 80 + "\\" for number in range(1000)]

    assert shop.ok("POST", "/orders/lookup", {"ids": ids})["missing"] == ids


@pytest.mark.parametrize("gateway", ["stripe", "adyen", "cardcom"])
def test_a_webhook_of_any_shape_is_answered_cheaply(new_shop, gateway):
    shop = new_shop(gateway)
    for body in (b"[" * MIB, b"[" + b"[]," * (MIB // 3 - 1) + b"0]", b"9" * MIB):
        with cheaply(shop.service):
            answer = requests.post(shop.gateway.webhook_url, body)
        assert answer.status_code == (200 if gateway == "cardcom" else 400)
    assert refusal(requests.post(shop.gateway.webhook_url, b" " * (MIB + 1))) == (413, "body_too_large")


def test_a_full_batch_of_adyen_items_is_stored_once_and_not_once_for_each_item(new_shop):
    shop = new_shop("adyen")
    for _ in range(2000):
        shop.gateway.pay(1000, outcome="authorized")
    items = [json.loads(shop.gateway.request_for(each)[1])["notificationItems"][0] for each in shop.gateway.events]

    with cheaply(shop.service, 2):
        answer = requests.post(shop.gateway.webhook_url, json={"live": "false", "notificationItems": items})

    assert answer.status_code == 200
    events = shop.items("/events", limit=1000)
    assert len(events) == len(items)
    [kept] = shop.ok("GET", f"/accounts/main/events/{events[0]['id']}/body")["notificationItems"]
    assert kept in items


@pytest.fixture
def many_sockets():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))


def last_words(connection):
    with contextlib.suppress(ConnectionResetError):  # A server that closes with bytes unread resets the connection.
        return re.search(rb'"code":"(\w+)"', connection.recv(4096))[1].decode()


# Held whole, the bodies would pass the cap on memory.
@pytest.mark.parametrize(
    ("count", "start", "too_slow"),
    [
        (400, b"Content-Length: %d\r\n\r\n" % MIB + b" " * (MIB - 1), "body_too_slow"),
        (3000, b"X-Slow: " + b"a" * 64_000, "headers_too_slow"),
    ],
    ids=["bodies", "headers"],
)
def test_a_crowd_of_slow_senders_is_cut_off_and_a_prompt_one_is_served(shop, many_sockets, count, start, too_slow):
    with contextlib.ExitStack() as stack:
        crowd = []
        for _ in range(count):
            crowd.append(stack.enter_context(socket.create_connection(("127.0.0.1", shop.service.port), 60)))
            with contextlib.suppress(ConnectionError):
                crowd[-1].sendall(b"POST /webhooks/%b/main HTTP/1.1\r\nHost: x\r\n%b" % (shop.id.encode(), start))

        shop.gateway.pay(1000)
        assert set(shop.gateway.deliver_new()) == {200}
        assert send(shop, "PUT", "/orders/A", json.dumps(TERMS).ljust(4 * MIB)).status_code == 201

        assert set(map(last_words, crowd)) - {None} == {"too_many_unfinished", too_slow}


def flood(shop, start, piece):
    """The server's first answer. It must then hang up, before more has come than its memory holds."""
    with socket.create_connection(("127.0.0.1", shop.service.port), 60) as connection:
        connection.sendall(start)
        first = connection.recv(4096)
        with pytest.raises(ConnectionError):
            for _ in range(500 * MIB // len(piece)):
                connection.sendall(piece)
    return first


@pytest.mark.parametrize("piece", [b"a:\r\n" * 4096, b"a" * 65536], ids=["many", "endless"])
def test_trailers_after_a_refusal_are_cut_off(shop, piece):
    start = b"POST /webhooks/nobody/main HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: "

    with cheaply(shop.service):
        assert flood(shop, start, piece).startswith(b"HTTP/1.1 404")


@pytest.mark.parametrize(("count", "status"), [(200, b"200"), (201, b"431")])
def test_the_number_of_headers_is_limited(shop, count, status):
    with socket.create_connection(("127.0.0.1", shop.service.port), 60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\n%b\r\n" % (b"a: b\r\n" * count))

        assert connection.recv(12)[-3:] == status


@pytest.mark.parametrize("rest", ["GET /healthz HTTP/1.1\r\n\r\n" * 17, "GET /healthz HTTP/1.1\r\n" + "a: b\r\n" * 300])
def test_a_refusal_of_pipelined_requests_is_not_taken_for_an_earlier_answer(shop, rest):
    line = f"GET /v1/tenants/{shop.id}/orders/{shop.register()}?wait=0.5 HTTP/1.1"
    with socket.create_connection(("127.0.0.1", shop.service.port), 30) as connection:
        connection.sendall(f"{line}\r\nHost: x\r\nAuthorization: Bearer {shop.token}\r\n\r\n{rest}".encode())

        assert connection.recv(4096) == b""


def test_one_waiting_request_too_many_is_refused_and_the_rest_are_answered(shop, new_shop, many_sockets):
    order, other = shop.register(), new_shop()
    line = f"GET /v1/tenants/{shop.id}/orders/{order}?after_version=1&wait=60 HTTP/1.1"
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as waiting:
        for _ in range(2001):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", shop.service.port), 60))
            connection.sendall(f"{line}\r\nHost: x\r\nAuthorization: Bearer {shop.token}\r\n\r\n".encode())
            waiting.register(connection, selectors.EVENT_READ)
        assert len(waiting.select(50)) == 1
        assert refusal(shop.get(order_path(order), wait=1)) == (503, "too_many_waiting")
        assert other.get(order_path(other.register()), wait=0.01).ok

        shop.ok("POST", f"{order_path(order)}/cancel")

        statuses = [each.fileobj.recv(12)[-3:] for each in waiting.get_map().values()]
    assert sorted(statuses) == [b"200"] * 2000 + [b"503"]


def test_every_route_refuses_an_unknown_or_repeated_query_parameter_by_name(shop):
    routes = routes_of(Api(shop.service.url, "").ok("GET", "/openapi.json"), {"tenant": shop.id})
    for route in (each for each in routes if not each.public):
        for query in ({"statsu": "paid"}, *({name: ["1", "2"]} for name in route.query)):
            refused = route.send(shop.service.url, shop.token, query)
            [name] = query
            assert refusal(refused) == (422, "invalid_request"), route
            assert refused.json()["detail"].startswith(f"{name}: {'not a' if name == 'statsu' else 'given more'}")
