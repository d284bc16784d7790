"""One platform's endpoint and key, shared by tenants."""

import json
import secrets

import pytest

from tests.support.shop import Api, Shop, refusal
from tests.support.waiting import until


class Platform(Api):
    def __init__(self, service, merchant):
        self.id = f"market-{secrets.token_hex(4)}"
        super().__init__(f"{service.url}/v1/platforms/{self.id}", service.admin_token)
        self.service, self.gateway = service, merchant
        merchant.webhook_url = self.save()["webhook_url"]

    def save(self, **changes):
        return self.ok("PUT", "", self.gateway.account() | changes)

    def shop(self):
        merchant = self.gateway.connect()
        return Shop(self.service, merchant, **self.link(merchant))

    def link(self, merchant):
        named = {"credentials": {"stripe_account": merchant.account_id}, "webhook_secrets": []}
        return {"gateway": "stripe", "mode": "test", "platform": self.id, **named}


@pytest.fixture
def platform(service, sandbox):
    return Platform(service, sandbox.merchant("stripe"))


@pytest.mark.parametrize("thin", [False, True])
def test_an_event_reaches_only_the_tenant_of_its_signed_account(platform, thin):
    ours, theirs = platform.shop(), platform.shop()
    for shop in (ours, theirs):
        shop.register(1000, order="100")
    ours.gateway.pay(1000, reference="100")

    for _ in range(2):
        assert ours.gateway.deliver(ours.gateway.events[-1], platform.gateway.webhook_url, thin=thin) == 200

    ours.until_order("100", status="paid")
    assert (len(ours.items("/events")), theirs.items("/events"), theirs.order("100")["status"]) == (1, [], "open")
    account = ours.ok("GET", "/accounts/main")
    assert (account["platform"], account["health"]["status"]) == (platform.id, "ok")


def test_every_call_names_the_connected_account(platform):
    shop = platform.shop()
    order, _ = shop.paid_order(1000)

    assert shop.ask(order, "refund", "refund", amount=400, wait=30).json()["state"] == "succeeded"

    assert (shop.gateway.moved("refund"), platform.gateway.requests) == ([400], [])
    assert {each.headers["Stripe-Account"] for each in shop.gateway.requests} == {shop.gateway.account_id}


def test_an_account_that_nobody_was_linked_to_is_acknowledged_and_touches_nobody(platform, shop, service):
    stranger = platform.gateway.connect()
    shop.configure(credentials={"api_key": shop.gateway.api_key, "stripe_account": stranger.account_id})

    for merchant in (stranger, platform.gateway):
        merchant.pay(1000)
        assert merchant.deliver(merchant.events[-1]) == 200
        assert service.sql("SELECT id FROM events WHERE id = %s", merchant.events[-1].id) == []


def test_a_forgery_and_an_unknown_platform_are_refused(platform):
    shop = platform.shop()
    shop.gateway.pay(1000)
    event, url = shop.gateway.events[-1], platform.gateway.webhook_url

    assert shop.gateway.deliver(event, secrets=["whsec_other"]) == 400
    assert "No signature matches" in platform.ok("GET", "")["rejection"]
    assert [shop.gateway.deliver(event, url + tail) for tail in ("x", "/x", "%00")] == [404] * 3
    platform.save(webhook_secrets=[])
    until(lambda: shop.gateway.deliver(event, secrets=["whsec_other"]) == 503)
    assert shop.items("/events") == []


def test_an_ordinary_endpoint_ignores_another_accounts_events(shop):
    order, connected = shop.register(1000), shop.gateway.connect()
    connected.pay(1000, reference=order)

    assert connected.deliver(connected.events[-1]) == 200

    assert [each["outcome"] for each in shop.items("/events")] == ["ignored"]
    assert (shop.order(order)["status"], shop.gateway.requests) == ("open", [])


def test_a_tenant_cannot_turn_the_platforms_key_on_another_account(platform):
    shop, victim = platform.shop(), platform.gateway.connect()
    admin, kept = shop.with_key("admin"), {"gateway": "stripe", "mode": "test"}
    attempts = {
        "other": platform.link(victim),
        "main": kept | {"credentials": {"stripe_account": victim.account_id}},
    }

    for name, body in (*attempts.items(), ("main", kept | {"platform": None}), ("main", kept | {"base_url": None})):
        assert refusal(admin.put(f"/accounts/{name}", body)) == (403, "forbidden")

    saved = admin.put("/accounts/main", kept | {"requests_per_second": 5})
    assert (saved.json()["platform"], platform.gateway.api_key in saved.text) == (platform.id, False)
    as_tenant = Api(platform.base, admin.token)
    assert [as_tenant.get("").status_code, as_tenant.put("", kept).status_code] == [403, 403]


def test_linking_does_not_adopt_a_merchant_that_the_tenant_named(platform, shop):
    victim, kept = platform.gateway.connect(), {"gateway": "stripe", "mode": "test"}
    planted = {"api_key": shop.gateway.api_key, "stripe_account": victim.account_id}
    shop.with_key("admin").ok("PUT", "/accounts/main", kept | {"credentials": planted})

    assert refusal(shop.put("/accounts/main", kept | {"platform": platform.id})) == (422, "invalid_request")
    assert shop.ok("GET", "/accounts/main")["platform"] is None


def test_a_platform_key_has_no_say_over_platforms_addresses_or_other_platform_keys(platform, service):
    shop, root = platform.shop(), Api(service.url, service.admin_token)
    key = Api(service.url, root.ok("POST", "/v1/keys", {"name": shop.id, "role": "admin"})["key"])
    kept, tenant = {"gateway": "stripe", "mode": "test"}, f"/v1/tenants/{shop.id}"

    for response in (
        key.put(f"{tenant}/accounts/other", platform.link(platform.gateway.connect())),
        key.put(f"{tenant}/accounts/main", kept | {"base_url": service.url}),
        key.put(f"/v1/platforms/{platform.id}", kept),
        key.get("/v1/platforms"),
        key.post("/v1/keys", {"name": "another", "role": "read"}),
        key.post(f"{tenant}/close", {"reason": "a test"}),
    ):
        assert refusal(response) == (403, "forbidden")
    assert key.put(f"{tenant}/accounts/main", kept | {"requests_per_second": 5}).status_code == 200


def test_a_connected_account_has_one_tenant_until_it_is_unlinked(platform, shop):
    first = platform.shop()
    first.configure(reference_prefix="A-", **platform.link(first.gateway))
    second = platform.link(first.gateway) | {"reference_prefix": "B-"}
    assert refusal(shop.put("/accounts/connect", second)) == (409, "merchant_already_linked")

    unlink = {"gateway": "stripe", "mode": "test", "platform": None}
    assert refusal(first.put("/accounts/main", unlink)) == (422, "invalid_request")
    first.ok("PUT", "/accounts/main", unlink | {"credentials": {"api_key": f"sk_test_{first.id}"}})
    shop.ok("PUT", "/accounts/connect", second)
    first.gateway.pay(1000)

    assert first.gateway.deliver(first.gateway.events[-1]) == 200
    assert (len(shop.items("/events")), first.items("/events")) == (1, [])


def test_a_new_platform_key_reaches_every_linked_account(platform):
    shops = [platform.shop(), platform.shop()]
    key = platform.gateway.rotate_key()

    assert key not in json.dumps(platform.save())

    for shop in shops:
        shop.paid_order()
        assert shop.gateway.requests[-1].credential == key


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"platform": "none-such"}, "platform"),
        ({"mode": "live"}, "platform"),
        ({"credentials": {}}, "credentials.stripe_account"),
        ({"credentials": {"stripe_account": "cus_1"}}, "credentials.stripe_account"),
        ({"credentials": {"stripe_account": "acct_1", "api_key": "sk_test_own"}}, "credentials.api_key"),
    ],
)
def test_a_link_that_cannot_work_is_refused_by_field(platform, shop, change, field):
    response = shop.put("/accounts/connect", platform.link(platform.gateway.connect()) | change)

    assert (response.status_code, response.json()["detail"].partition(":")[0]) == (422, field)


def test_a_closed_tenants_events_are_acknowledged_and_its_merchant_can_be_linked_again(platform, shop):
    gone = platform.shop()
    gone.ok("POST", "/close", {"reason": "a test"})
    until(lambda: gone.ok("GET", "")["state"] == "closed")
    gone.gateway.pay(1000)

    assert gone.gateway.deliver(gone.gateway.events[-1]) == 200
    platform.save()
    shop.ok("PUT", "/accounts/connect", platform.link(gone.gateway))

    assert gone.gateway.deliver(gone.gateway.events[-1]) == 200
    assert (len(shop.items("/events")), gone.items("/events")) == (1, [])


def test_the_command_line_sets_up_a_platform_and_links_an_account(service, sandbox, shop):
    owner = sandbox.merchant("stripe")
    merchant, kind = owner.connect(), ("--gateway", "stripe", "--mode", "test", "--json")
    given = json.dumps({name: owner.account()[name] for name in ("credentials", "webhook_secrets")})
    link = ("--platform", shop.id, "--credential", f"stripe_account={merchant.account_id}")

    saved = service.cli("platforms", "set", shop.id, *kind, "--base-url", owner.base_url, "--secrets", "-", stdin=given)
    linked = service.cli("accounts", "set", "connect", "--tenant", shop.id, *kind, *link)

    assert (saved.stderr, linked.stderr, owner.api_key in saved.stdout) == ("", "", False)
    owner.webhook_url = json.loads(saved.stdout)["webhook_url"]
    order = shop.register(1000)
    merchant.pay(1000, reference=order)
    merchant.deliver_new()
    shop.until_order(order, status="paid")
    assert owner.webhook_url in service.cli("platforms", "list", "--limit", 1000).stdout
