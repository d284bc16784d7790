"""Every route in the OpenAPI document, with the wrong key and with bad input."""

import contextlib
import json
import secrets
import socket
from http.client import HTTPResponse

import pytest
import requests

from operations.paging import cursor_of
from tests.service.routes import routes_of
from tests.support.service import Service
from tests.support.shop import Api, Shop, refusal

PRIVATE_REFERENCE = "private-reference"
BOOKKEEPING = {"counters", "processes", "feed_spans"}  # Metrics, heartbeats and an index of the audit trail.
NEVER_VALID = ["\0", "x" * 100_000, 10**30, -(10**30), 1e300, {"\0": ["\0"]}]
NOT_JSON = {
    b"{": "truncated",
    b"\xff\xfe{\0}\0": "not JSON in UTF-8",
    b'{"reason": "\xff"}': "not JSON in UTF-8",
    b'{"reason": "\\ud800 and more"}': "surrogate",
    b'{"amount": NaN}': "not JSON",
    b'{"amount": 1e999}': "out of range",
    b'{"amount": %b}' % (b"9" * 5000): "out of range",
    b'{"amount": 1, "\\u0061mount": 1000}': "'amount' more than once",
    b"[" * 50_000 + b"]" * 50_000: "nested too deeply",
}
BAD_SEGMENTS = ["%00", "%FF", "%ED%A0%80", "%20x", "x%E2%80%8B", "x%0A", "9" * 3000]
FORGED_PLACES = [2**63, -(2**70), "\0", ["2027-01-01T00:00:00+23:00", "x"], ["2027-01-01T00:00:00Z", "\0"], {}]
ODD_VALUES = ["", "-1", "nan", "9" * 400, "\ufffd", "'", "%", "a/..", "0001-01-01", "9999-12-31T23:59:59-23:59"]


@pytest.fixture(scope="module")
def shop(postgres, redis, sandbox, tmp_path_factory):
    """A tenant with some of everything, on a service whose worker has stopped: only a request can write."""
    service = Service(postgres.url, redis.url, tmp_path_factory.mktemp("routes"), NOTIFY_ALLOWED_NETWORKS="127.0.0.1")
    service.settings["REDIS_URL"] += "?db=15"
    with contextlib.closing(service):
        service.migrate()
        service.serve()
        worker = service.work()
        shop = Shop(service, sandbox.merchant("stripe"))
        shop.register(order="private-order", reference=PRIVATE_REFERENCE)
        shop.gateway.pay(1000, reference=PRIVATE_REFERENCE)
        shop.gateway.deliver_new()
        shop.until_order("private-order", status="paid")
        shop.key = shop.ok("POST", "/keys", {"name": "private", "role": "read"})["id"]
        assert shop.ask("private-order", shop.key, "refund", amount=1, wait=20).json()["state"] == "succeeded"
        worker.terminate()
        worker.wait()
        shop.ok("PUT", "/subscriptions/private", {"url": shop.gateway.base_url})
        yield shop
    assert "Traceback" not in service.logs(), service.logs()


@pytest.fixture(scope="module")
def routes(shop):
    event = shop.gateway.events[0]
    known = shop.gateway.account() | {
        "tenant": shop.id,
        "order": "private-order",
        "account": "main",
        "key": shop.key,
        "event": event.id,
        "id": event.payment,
        "ids": ["private-order"],
        "currency": "USD",
        "kind": "refund",
        "name": "private",
        "url": shop.gateway.base_url,
    }
    found = routes_of(Api(shop.service.url, "").ok("GET", "/openapi.json"), known)
    assert len(found) > 25
    return found


def contents(service, tenant=None):
    """A digest of every table, or of one tenant's rows in each."""
    tables = service.sql(
        "SELECT DISTINCT table_name FROM information_schema.columns WHERE table_schema = 'public'"
        + (" AND column_name = 'tenant_id'" if tenant else "")
    )
    rows = f"WHERE tenant_id = '{tenant}'" if tenant else ""
    digests = (
        f"(SELECT md5(string_agg(t::text, '' ORDER BY t::text)) FROM {name} AS t {rows}) AS {name}"
        for name in sorted({each["table_name"] for each in tables} - BOOKKEEPING)
    )
    return service.sql(f"SELECT {', '.join(digests)}")[0]


@contextlib.contextmanager
def nothing_written(service, tenant=None):
    before = contents(service, tenant)
    yield
    assert contents(service, tenant) == before


@pytest.fixture
def send(shop):
    """Sends with the admin token, which no role check stops. The test may write nothing."""
    with nothing_written(shop.service):
        yield lambda route, **changes: route.send(shop.service.url, shop.token, **changes)


def new_tenant(service):
    """Its id, and a key with every role."""
    tenant, owner = f"other-{secrets.token_hex(4)}", Api(service.url, service.admin_token)
    owner.ok("POST", "/v1/tenants", {"id": tenant})
    return tenant, owner.ok("POST", f"/v1/tenants/{tenant}/keys", {"name": "all", "role": "admin"})["key"]


def cause(response, route, statuses=(422,)):
    """The detail of a well-formed refusal."""
    assert response.status_code in statuses, f"{route}: {response.status_code} {response.text[:300]}"
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.json()["detail"]


def test_a_write_would_be_noticed(shop):
    for tenant in (None, shop.id):
        with pytest.raises(AssertionError), nothing_written(shop.service, tenant):
            shop.register()


def test_without_a_valid_key_only_the_probes_answer(shop, routes):
    assert {each.template for each in routes if each.public} == {"/healthz", "/readyz"}
    with nothing_written(shop.service):
        for route in routes:
            for token in () if route.public else (None, f"twk_{shop.id}.wrong", "é"):
                assert refusal(route.send(shop.service.url, token)) == (401, "unauthenticated"), route


def test_another_tenants_key_finds_no_such_tenant(shop, routes):
    _, key = new_tenant(shop.service)
    with nothing_written(shop.service):
        for route in routes:
            expected = (404, "tenant_not_found") if "tenant" in route.places else (403, "forbidden")
            assert route.public or refusal(route.send(shop.service.url, key)) == expected, route


def test_another_tenants_ids_name_nothing_under_ones_own_path(shop, routes):
    with nothing_written(shop.service, shop.id):
        for route in (each for each in routes if "tenant" in each.places):
            tenant, key = new_tenant(shop.service)

            response = route.at(tenant=tenant).send(shop.service.url, key)

            assert response.status_code < 500, route
            for private in (shop.id, PRIVATE_REFERENCE, shop.gateway.events[0].payment):
                assert private not in response.text, route
            if route.method != "PUT" and route.places.keys() - {"tenant", "action"}:
                assert response.status_code in (404, 422), route


def test_a_tenant_that_does_not_exist_is_a_404_even_to_the_admin_token(routes, send):
    for route in (each for each in routes if "tenant" in each.places):
        assert refusal(send(route.at(tenant="nobody"))) == (404, "tenant_not_found"), route


def test_a_body_that_is_not_strict_json_is_refused(routes, send):
    for route in (each for each in routes if each.fields):
        for body, named in NOT_JSON.items():
            assert named in cause(send(route, body=body), route, [400])
        for body in (b"[]", b'"text"', b"[" * 900 + b"]" * 900):
            assert cause(send(route, body=body), route, [400, 422])


def test_a_bad_value_in_any_field_is_refused_by_name(routes, send):
    for route in routes:
        for field in route.fields and (*route.fields, "misspelt"):
            for value in NEVER_VALID:
                assert field in cause(send(route, body=route.body | {field: value}), f"{route} {field}")


@pytest.mark.parametrize("amount", [0, -1, 19.99, 20.0, "1999", True, 10**14 + 1])
def test_an_amount_is_a_positive_whole_number(routes, send, amount):
    for route in (each for each in routes if "amount" in each.fields):
        assert "amount" in cause(send(route, body=route.body | {"amount": amount}), route)


def test_a_bad_path_segment_is_refused(routes, send):
    for route in routes:
        for place in route.places:
            for segment in BAD_SEGMENTS:
                assert place in cause(send(route.at(**{place: segment})), f"{route} {place}", [404, 422])


def test_a_bad_query_parameter_is_refused_by_name_and_an_odd_one_breaks_nothing(routes, send):
    for route in routes:
        for name in route.query:
            assert name in cause(send(route, query={name: "\0"}), f"{route} {name}")
            for value in ODD_VALUES if route.method == "GET" else ():
                assert send(route, query={name: value}).status_code < 500, (str(route), name, value)


def test_a_cursor_that_no_list_gave_is_refused(routes, send):
    for route in (each for each in routes if "cursor" in each.query):
        for cursor in ("!", "é", "AAAA", *map(cursor_of, FORGED_PLACES)):
            assert refusal(send(route, query={"cursor": cursor})) == (422, "invalid_cursor"), (str(route), cursor)


def test_unknown_paths_and_methods_are_problem_documents(shop):
    assert refusal(shop.get("/orders/")) == refusal(shop.get("/nothing")) == (404, "not_found")
    assert refusal(shop.request("DELETE", "/orders/private-order")) == (405, "method_not_allowed")
    for place in (f"{shop.id}/nothing", "nobody/main", f"{shop.id}/%00", f"{shop.id}/main/extra"):
        assert refusal(requests.post(f"{shop.service.url}/webhooks/{place}")) == (404, "account_not_found")


def begin_request(shop, line, framing, start):
    connection = socket.create_connection(("127.0.0.1", shop.service.port), timeout=60)
    head = f"{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {shop.token}\r\n{framing}\r\n\r\n"
    connection.sendall(head.encode() + start)
    return connection


def answer_on(connection):
    with connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.load(response)["code"]


def test_a_body_that_is_too_large_too_slow_or_cut_off_is_refused(shop):
    limits = {f"PUT /v1/tenants/{shop.id}/orders/A": 4 << 20, f"POST /webhooks/{shop.id}/main": 1 << 20}
    whole = b'{"amount": 1, "currency": "USD"}'
    with nothing_written(shop.service):
        stalled = [begin_request(shop, line, "Content-Length: 100", whole) for line in limits]
        for line, limit in limits.items():
            begin_request(shop, line, "Content-Length: 100", whole).close()
            declared = begin_request(shop, line, f"Content-Length: {limit + 1}", b"")
            chunked = begin_request(shop, line, "Transfer-Encoding: chunked", b"%x\r\n" % 2**23 + b" " * (limit + 1))
            assert answer_on(declared) == answer_on(chunked) == (413, "body_too_large")
        assert [answer_on(each) for each in stalled] == [(408, "body_too_slow")] * 2
