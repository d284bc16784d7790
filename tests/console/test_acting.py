"""Forms: what they do, that they do it once, and how they refuse."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateways.registry import GATEWAYS
from tests.console.client import Console
from tests.console.scene import MARKUP, doubtful_capture, failing_subscription, stuck_capture
from tests.support.shop import Api
from tests.support.waiting import until


def audited(shop, action):
    return [each["reason"] for each in shop.items("/audit") if each["action"] == action]


def test_a_form_sent_many_times_at_once_makes_one_key_and_shows_it_once(shop, owner):
    path = f"/t/{shop.id}/new-key"
    fields = owner.get(path).fields | {"name": "checkout", "role": "app"}

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: owner.post(path, fields, allow_redirects=False), range(6)))

    [location] = {each.response.headers["location"] for each in answers}
    [key] = re.findall(r"twk_[\w.-]+(?=<)", owner.get(location).html)
    assert Api(shop.base, key).get("/orders").ok
    assert key not in owner.get(location).html
    assert [each["name"] for each in shop.items("/keys")] == ["checkout"]


def test_a_force_sent_twice_forces_once_and_a_fresh_form_forces_again(shop, owner):
    path = f"/t/{shop.id}/queue/force"
    stuck_capture(shop)
    fields = owner.get(path).fields | {"reason": "first"}

    assert [owner.post(path, fields).status for _ in range(2)] == [200, 200]
    assert audited(shop, "intent.forced") == ["first"]

    until(lambda: owner.submit(path, reason="first") and len(audited(shop, "intent.forced")) == 2)


def test_a_bulk_action_shows_its_count_and_needs_a_reason(shop, owner):
    queue = f"/t/{shop.id}/queue"
    shop.ok("POST", "/intents/pause", {"reason": "a test"})
    for kind, outcome in [("capture", "authorized"), ("capture", "authorized"), ("refund", "captured")]:
        shop.ask(shop.paid_order(outcome=outcome)[0], kind, kind)
    assert "3 unsettled intents" in owner.get(f"{queue}/force").text
    assert "2 unsettled captures" in owner.get(f"{queue}/cancel?kind=capture").text

    assert owner.submit(f"{queue}/cancel", reason="no kind").status == 422
    assert owner.submit(f"{queue}/cancel?kind=capture", reason=" ").invalid == ["reason"]
    assert "Canceled 2 captures." in owner.submit(f"{queue}/cancel?kind=capture", reason="Out of stock").text
    assert "Resumed 1 intent." in owner.submit(f"{queue}/resume", reason="All clear").text

    until(lambda: shop.items("/intents", state="succeeded"))
    assert (shop.gateway.moved("capture"), shop.gateway.moved("refund")) == ([], [1000])
    assert audited(shop, "intent.canceled") == ["Out of stock"] * 2


def test_a_call_in_doubt_is_put_first_and_resolved(shop, owner):
    order = doubtful_capture(shop)
    shop.service.sql("UPDATE intents SET needs_review = true, code = 'not_seen' WHERE tenant_id = %s", shop.id)
    assert "Intents to review1" in owner.get(f"/t/{shop.id}").text
    [resolve] = [each for each in owner.get(f"/t/{shop.id}/queue", view="needs_review").links if "/resolve" in each]

    wrong = owner.submit(resolve, outcome="succeeded", gateway_id="ch_none", reason="Looked")
    assert (wrong.status, wrong.invalid, wrong.fields["reason"]) == (409, ["gateway_id"], "Looked")
    page = owner.post(resolve, wrong.fields | {"outcome": "failed", "gateway_id": ""})

    assert f"The capture of 15.00 EUR for {order} has failed." in page.text
    assert shop.intent(order, "capture")["state"] == "failed"
    assert "already failed" in owner.submit(resolve.replace("/resolve", "/pause"), reason="Late").text

    owner.submit(f"/t/{shop.id}/orders/{order}/dismiss/intent_failed", reason="Not shipping")
    assert shop.order(order)["attention"] == []


def test_a_force_that_overrules_a_warning_says_so(shop, owner):
    force = f"/t/{shop.id}/orders/{doubtful_capture(shop)}/intents/capture/force"
    assert "cannot move twice" in owner.get(force).text

    shop.service.sql(
        "UPDATE intents SET needs_review = true, code = 'possible_duplicate' WHERE tenant_id = %s", shop.id
    )

    assert "may move the money twice" in owner.get(force).text


@pytest.mark.parametrize("name", GATEWAYS)
def test_each_gateway_is_connected_by_its_form(service, sandbox, owner, name):
    gateway = sandbox.merchant(name)
    account = gateway.account()
    owner.submit("/new-tenant", id=f"at-{name}", name=name)

    page = owner.submit(f"/t/at-{name}/new-account?gateway={name}", **account, **account["credentials"])
    [gateway.webhook_url] = re.findall(r"<code>(http\S+)</code>", page.html)
    if add_secret := [each for each in page.links if each.endswith("/add-secret")]:
        owner.submit(add_secret[0], webhook_secrets=account["webhook_secrets"][0])

    gateway.pay(1000, reference="1001")
    assert set(gateway.deliver_new()) == {200}
    assert "The last event was verified" in owner.get(page.path).text


def test_reading_now_and_replaying_both_find_what_no_webhook_told(shop, owner):
    order, payment = shop.paid_order(1000)
    page = f"/t/{shop.id}/orders/{order}"

    shop.gateway.refund(payment, 100)
    owner.post(f"{page}/read", owner.get(page).fields)
    shop.until_order(order, refunded=100)

    shop.gateway.refund(payment, 200)
    owner.submit(f"/t/{shop.id}/event/replay?account=main&id={shop.items('/events')[0]['id']}", reason="Behind")
    shop.until_order(order, refunded=300)


@pytest.mark.parametrize(
    ("form", "typed", "wrong"),
    [
        ("/new-tenant", {"name": MARKUP, "id": "two words"}, "id"),
        ("/new-tenant", {"name": "x" * 300, "id": "fine"}, "name"),
        ("/t/{}/new-key", {"name": "mine", "role": "owner"}, "role"),
        ("/t/{}/new-account?gateway=stripe", {"id": "main", "mode": "test", "api_key": "sk_test_typed"}, "id"),
        ("/t/{}/new-account?gateway=stripe", {"id": "a/b", "mode": "test", "api_key": "sk_test_typed"}, "id"),
        ("/t/{}/new-account?gateway=stripe", {"id": "second", "mode": "live", "api_key": "sk_test_typed"}, "api_key"),
        ("/t/{}/accounts/main/edit", {"reference_prefix": "a-", "requests_per_second": "many"}, "requests_per_second"),
        ("/t/{}/accounts/main/edit", {"requests_per_second": "nan"}, "requests_per_second"),
        ("/t/{}/accounts/main/edit", {"base_url": "ftp://127.0.0.1"}, "base_url"),
        ("/t/{}/accounts/main/add-secret", {"webhook_secrets": "sk_test_typed\u200b"}, "webhook_secrets"),
        ("/t/{}/new-subscription", {"name": "second", "url": "not a url"}, "url"),
        ("/t/{}/subscriptions/shop/edit", {"max_attempts": "2.5"}, "max_attempts"),
        ("/t/{}/queue/pause", {"reason": "a\0b"}, "reason"),
    ],
)
def test_a_bad_form_names_the_field_and_keeps_all_but_secrets(scene, owner, form, typed, wrong):
    page = owner.submit(form.format(scene.shop.id), **typed)

    assert page.status in (409, 422)
    assert page.invalid == [wrong]
    assert "sk_test_typed" not in page.html
    for name in typed.keys() & page.fields.keys() - {"api_key", "webhook_secrets"}:
        assert page.fields[name] == typed[name]


def test_a_secret_is_rotated_with_no_delivery_refused(shop, owner):
    account = f"/t/{shop.id}/accounts/main"
    shop.paid_order()
    [old] = shop.gateway.account()["webhook_secrets"]

    def answers():
        return [shop.gateway.deliver(shop.gateway.events[0], secrets=[each]) for each in (old, "whsec_new")]

    owner.submit(f"{account}/add-secret", webhook_secrets="whsec_new")
    assert answers() == [200, 200]
    owner.submit(f"{account}/retire-secrets")
    assert answers() == [400, 200]


def test_an_admin_key_edits_an_account_but_not_its_address(service, shop):
    admin, edit = Console(service.url, shop.with_key("admin").token), f"/t/{shop.id}/accounts/main/edit"
    before = shop.ok("GET", "/accounts/main")

    admin.submit(edit, shadow="on", base_url=service.url)

    assert shop.ok("GET", "/accounts/main") == before | {"shadow": True}
    admin.post(edit, admin.get(edit).fields | {"shadow": None})
    assert shop.ok("GET", "/accounts/main") == before


def test_failed_notifications_are_counted_and_sent_again(shop, owner):
    failing_subscription(shop)
    shop.register()
    until(lambda: shop.items("/subscriptions/shop/deliveries", state="failed"))
    redeliver = f"/t/{shop.id}/subscriptions/shop/redeliver"
    assert "Redeliver 1 notification" in owner.get(redeliver).text

    assert "Queued 1 notification." in owner.submit(redeliver, reason="It is back").text

    until(lambda: len(shop.items("/subscriptions/shop/deliveries")[0]["attempts"]) == 2)
    assert audited(shop, "subscription.redelivered") == ["It is back"]


def test_a_subscriptions_secret_is_shown_only_when_it_is_new(service, shop, owner):
    tenant = f"/t/{shop.id}"

    made = owner.submit(f"{tenant}/new-subscription", name="erp", url=f"{service.url}/erp")
    saved = owner.submit(f"{tenant}/subscriptions/erp/edit", max_attempts="3")
    rotated = owner.submit(f"{tenant}/subscriptions/erp/edit", rotate_secret="on")

    assert ["whsec_" in page.text for page in (made, saved, rotated)] == [True, False, True]
    assert shop.ok("GET", "/subscriptions/erp")["max_attempts"] == 3
    owner.submit(f"{tenant}/subscriptions/erp/delete")
    assert shop.items("/subscriptions") == []


def test_a_platform_key_sees_every_tenant_in_its_role_until_revoked(service, scene, owner):
    settings = owner.submit("/new-key", name="support", role="read")
    support = Console(service.url, re.search(r"<code>(tw\S+)</code>", settings.html)[1])

    assert [support.get(path).status for path in ("/", "/tenants", scene.home)] == [200] * 3
    assert [support.get(path).status for path in ("/new-tenant", "/settings", f"{scene.home}/queue/pause")] == [403] * 3

    owner.submit(settings.links[-1])
    assert support.get("/").path == "/console/sign-in"
