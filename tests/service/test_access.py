"""Keys, roles, secrets and an account's health."""

import time

import pytest
import requests

from tests.support.shop import Api, refusal
from tests.support.waiting import until

ROLES = ["read", "app", "operator", "admin"]


def health(shop, status):
    return until(lambda: (seen := shop.ok("GET", "/accounts/main")["health"])["status"] == status and seen)


def new_event(shop):
    shop.gateway.pay(1000)
    return shop.gateway.events[-1]


@pytest.mark.parametrize("role", ROLES)
def test_each_role_includes_only_those_before_it(shop, role):
    order, _ = shop.paid_order()
    calls = [
        ("read", "GET", f"/orders/{order}", None),
        ("read", "POST", "/orders/lookup", {"ids": [order]}),
        *(("read", "GET", path, None) for path in ("", "/orders", "/events", "/audit", "/accounts", "/accounts/main")),
        ("app", "PUT", "/orders/new", {"amount": 1, "currency": "USD"}),
        ("app", "PUT", "/orders", {"orders": []}),
        ("app", "POST", f"/orders/{order}/sync", None),
        ("app", "POST", f"/orders/{order}/payments", {"account": "main", "id": shop.gateway.pay(1000)}),
        ("app", "POST", f"/orders/{order}/cancel", None),
        ("operator", "POST", f"/orders/{order}/dismiss", {"flag": "paid_after_cancel", "reason": "seen"}),
        ("operator", "GET", f"/accounts/main/events/{shop.gateway.events[0].id}/body", None),
        ("admin", "PUT", "/accounts/main", {"gateway": "stripe", "mode": "test"}),
        ("admin", "GET", "/keys", None),
        ("admin", "POST", "/keys", {"name": "more", "role": "admin"}),
        ("admin", "DELETE", f"/keys/{shop.ok('POST', '/keys', {'name': 'spare', 'role': 'read'})['id']}", None),
    ]
    caller = shop.with_key(role)

    for needed, method, path, body in calls:
        response = caller.request(method, path, body)
        if ROLES.index(role) >= ROLES.index(needed):
            assert response.ok, (path, response.text)
        else:
            assert refusal(response) == (403, "forbidden"), path
            assert needed in response.json()["detail"]


def test_only_the_admin_token_makes_tenants_or_aims_an_account(shop, service):
    admin = shop.with_key("admin")
    at_root = Api(service.url, admin.token)

    assert refusal(at_root.post("/v1/tenants", {"id": "mine"})) == (403, "forbidden")
    assert refusal(at_root.get("/v1/tenants")) == (403, "forbidden")
    assert refusal(admin.put("/accounts/main", shop.gateway.account() | {"base_url": service.url})) == (
        403,
        "forbidden",
    )
    assert refusal(admin.post("/keys", {"name": "up", "role": "owner"})) == (422, "invalid_request")
    assert refusal(Api(service.url, shop.token).post("/v1/tenants", {"id": shop.id})) == (409, "tenant_exists")


def test_secrets_and_bodies_are_sealed_and_never_returned_or_logged(shop, service):
    shop.paid_order()
    key = shop.with_key("read").token
    secrets = [shop.gateway.api_key, *shop.gateway.webhook_secrets, key, service.admin_token, 'amount_capturable":']

    answers = [shop.get(path).text for path in ("/accounts", "/accounts/main", "/keys", "/audit", "/events")]
    for wrong in ({"mode": "neither"}, {"credentials": {"secret": shop.gateway.api_key}}, {"gateway": "none"}):
        answers.append(shop.put("/accounts/main", shop.gateway.account() | wrong).text)
    stored = [
        row["text"]
        for table in ("accounts", "api_keys", "events", "audit")
        for row in service.sql(f"SELECT t::text AS text FROM {table} AS t WHERE tenant_id = %s", shop.id)
    ]

    everything = "".join([*answers, *stored, service.logs()])
    assert [each for each in secrets if each in everything or each.encode().hex() in everything] == []


def test_sealed_secrets_do_not_open_under_another_tenant(shop, new_shop, service):
    other = new_shop()
    service.sql(
        "UPDATE accounts SET sealed_secrets = (SELECT sealed_secrets FROM accounts WHERE tenant_id = %s)"
        " WHERE tenant_id = %s",
        *(shop.id, other.id),
    )

    until(lambda: other.get("/accounts/main").status_code == 503)

    assert shop.gateway.deliver(new_event(shop), url=other.gateway.webhook_url) == 503
    assert other.items("/events") == []


def test_either_active_secret_is_accepted_in_either_order(shop):
    shop.configure(webhook_secrets=["whsec_old", "whsec_new"])
    signings = [["whsec_old"], ["whsec_new"], ["whsec_other", "whsec_new"], ["whsec_old", "whsec_other"]]

    assert [shop.gateway.deliver(new_event(shop), secrets=each) for each in signings] == [200] * 4

    shop.configure(webhook_secrets=["whsec_new"])
    assert [shop.gateway.deliver(new_event(shop), secrets=each) for each in signings] == [400, 200, 200, 400]


def test_secrets_that_are_left_out_are_kept(shop):
    saved = shop.ok("PUT", "/accounts/main", {"gateway": "stripe", "mode": "test", "requests_per_second": 500})

    assert saved["webhook_secret_count"] == 1
    shop.paid_order()


def test_refused_deliveries_store_nothing_and_show_in_the_health(shop, new_shop):
    assert "No event has come yet" in health(shop, "waiting")["summary"]
    event, url = new_event(shop), shop.gateway.webhook_url
    headers, body = shop.gateway.request_for(event)

    assert refusal(requests.post(url, body + b" ", headers=headers)) == (400, "signature_mismatch")
    assert shop.gateway.deliver(event, secrets=new_shop().gateway.webhook_secrets) == 400
    assert "was the secret changed?" in health(shop, "failing")["summary"]
    assert refusal(requests.post(url, body)) == (400, "signature_missing")
    assert shop.gateway.deliver(event, timestamp=time.time() - 301) == 400

    expected = {"signature_mismatch": 2, "signature_missing": 1, "signature_expired": 1}
    until(lambda: {each["code"]: each["count"] for each in health(shop, "failing")["rejections"]} == expected)
    assert shop.items("/events") == []
    assert shop.gateway.deliver(event) == 200
    assert health(shop, "ok")["last_event_at"] == shop.items("/events")[0]["received_at"]


def test_an_account_with_no_secret_yet_asks_for_the_delivery_again(shop):
    shop.configure(webhook_secrets=[])
    event = new_event(shop)

    assert shop.gateway.deliver(event) == 503
    assert "No webhook secret" in health(shop, "waiting")["summary"]

    shop.configure()
    assert shop.gateway.deliver(event) == 200


def test_refused_credentials_show_in_the_health_and_work_resumes_with_new_ones(shop):
    order = shop.register()
    shop.gateway.pay(1000, reference=order)
    shop.gateway.rotate_key()

    shop.gateway.deliver_new()
    failing = health(shop, "failing")
    assert (failing["gateway_error"]["code"], failing["gateway_error"]["ongoing"]) == ("credentials", True)
    assert shop.order(order)["status"] == "open"

    shop.configure()
    shop.until_order(order, status="paid")
    assert health(shop, "ok")["gateway_error"]["ongoing"] is False
