"""Secrets are planted, and sent down good and failing paths. None may come out anywhere."""

import base64
import contextlib
import json
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import requests
from redis import Redis

from gateways.registry import GATEWAYS
from tests.console.client import Console
from tests.feed.subscriber import Subscriber
from tests.support.service import Service
from tests.support.shop import Api, Shop, order_path
from tests.support.waiting import until
from tillwatch.dev.binaries import find_postgres
from tillwatch.dev.redis import PrivateRedis

PUBLIC_CREDENTIALS = {"merchant_account", "terminal_number", "prefix", "account_id", "merchant_id", "stripe_account"}
ECHO = "You sent"


def marker():
    return f"marker{secrets.token_hex(12)}"


def spellings(secret):
    """As text, in a URL, in a bytea column, and in Base64 at each alignment."""
    raw = secret if isinstance(secret, bytes) else secret.encode()
    shifted = (base64.b64encode(b"\0" * shift + raw).decode()[4:-4] for shift in range(3))
    return {raw.hex(), *shifted, *(() if isinstance(secret, bytes) else (secret, quote(secret, safe="")))}


class Watch:
    """What was planted, by what it is, and all that came out, by where."""

    def __init__(self):
        self.planted, self.answers, self.outputs = {}, [], {}

    def plant(self, what, secret=None):
        secret = secret or marker()
        self.planted[secret] = what
        return secret

    def refused(self, response):
        assert 400 <= response.status_code < 500, (response.request.method, response.url, response.text)
        self.answers.append(f"{response.headers} {response.text}")

    def found_in(self, text):
        return {what for secret, what in self.planted.items() if any(each in text for each in spellings(secret))}


def make_echo(watch, merchant):
    """Its errors quote whatever a gateway knows: the request's credentials, and the webhook's secret and URL."""
    plain = merchant.error

    def error(status, _message, **details):
        headers = {name.lower(): value for name, value in merchant.requests[-1].headers.items()}
        sent = headers.get("authorization", "").rpartition(" ")[2]
        if sent:
            watch.plant(f"{merchant.gateway} authorization", sent)
        known = (sent, merchant.api_key, *merchant.webhook_secrets, merchant.webhook_url.rpartition("/main")[2])
        return plain(status, f"{ECHO} {' '.join(known)}", **details)

    merchant.error = error


def open_shop(watch, service, sandbox, name):
    merchant = sandbox.merchant(name.partition("-")[0])
    if name == "mollie-classic":
        merchant.webhooks = "classic"
    shop = Shop(service, merchant)
    for field in merchant.credentials().keys() - PUBLIC_CREDENTIALS:
        watch.plant(f"{name} {field}", merchant.credentials()[field])
    for secret in merchant.account().get("webhook_secrets", ()):
        watch.plant(f"{name} webhook secret", secret)
    if token := merchant.webhook_url.rpartition("/main")[2][1:]:
        watch.plant(f"{name} URL token", token)
    make_echo(watch, merchant)
    return shop


def take_a_payment(watch, shop):
    """Its events carry a marker, and its first read fails. Each is also posted with a wrong signature or token."""
    merchant, order = shop.gateway, shop.register()
    merchant.faults.answer("read", 500)
    merchant.pay(1000, reference=order)
    for event in merchant.events:
        event.payload.get("item", event.payload)["customer_note"] = watch.plant("event body")
        headers, body = merchant.request_for(event, secrets=[watch.plant("wrong secret", secrets.token_hex(32))])
        url = merchant.webhook_url + ("" if merchant.webhook_url.endswith("/main") else "x")
        watch.refused(requests.post(url, body, headers=headers))
        watch.refused(requests.get(merchant.webhook_url))
    assert set(merchant.deliver_new()) == {200}
    shop.until_order(order, status="paid")
    return order


def fail_money_calls(shop, order):
    for status in (400, 422, 500, 401):
        key = f"refund-{status}"
        shop.gateway.faults.answer("refund", status)
        sent_by = "application" if GATEWAYS[shop.gateway.gateway].spec.abilities["refund"].why_unsafe else "tillwatch"
        assert shop.ask(order, key, "refund", amount=10, max_attempts=1, sent_by=sent_by).ok
        if sent_by == "tillwatch":
            until(lambda key=key: any(each["finished_at"] for each in shop.intent(order, key)["attempts"]))
    charge = GATEWAYS[shop.gateway.gateway].spec.abilities.get("charge")
    if charge and not charge.why_unsafe:
        assert shop.ask(shop.register(), "charge", "charge", method=shop.gateway.saved_method()).ok


def misplace_secrets(watch, shop):
    """A secret in the wrong field, of the wrong type, or in a body that is cut off."""
    account, secret = shop.gateway.account(), watch.plant("misplaced secret")
    for field in ("credentials", "webhook_secrets", "gateway_key", "mode", "requests_per_second", "base_url"):
        for value in (secret, {"unknown": secret}, [f"{secret}\0"], f"http://user:{secret}@127.0.0.1"):
            watch.refused(shop.put("/accounts/main", account | {field: value}))
    headers = {"Authorization": f"Bearer {shop.token}"}
    watch.refused(requests.put(f"{shop.base}/accounts/main", json.dumps(account)[:-1], headers=headers))
    watch.refused(shop.get("/orders", api_key=secret))
    watch.refused(shop.get("/orders", cursor=secret))
    watch.refused(Api(shop.base, f"twk_{shop.id}.{secret}").get("/orders"))


def use_keys(watch, shop):
    owner = Api(shop.service.url, shop.token)
    key = watch.plant("tenant key", shop.with_key("read").token)
    platform_key = watch.plant("platform key", owner.ok("POST", "/v1/keys", {"name": "all", "role": "read"})["key"])
    for token in (key, platform_key):
        assert Api(shop.base, token).get("/nothing").status_code == 404
        watch.refused(Api(shop.base, token).put("/accounts/main", shop.gateway.account()))
    console = Console(shop.service.url, key)
    for cookie in console.session.cookies:
        watch.plant("console cookie", cookie.value)
    watch.answers.append(Console(shop.service.url).submit("/sign-in", key=watch.plant("mistyped key")).html)


def subscribe(watch, shop, subscriber):
    url = f"{subscriber.url}?token={watch.plant('subscription URL token')}"
    for rotate in (False, True):
        saved = shop.ok("PUT", "/subscriptions/app", {"url": url, "rotate_secret": rotate})
        watch.plant("subscription secret", saved["secret"].removeprefix("whsec_"))


def trade(watch, shop):
    order = take_a_payment(watch, shop)
    fail_money_calls(shop, order)
    misplace_secrets(watch, shop)
    watch.answers += [shop.get(path).text for path in (order_path(order), "/intents", "/events", "/audit")]
    watch.answers.append(json.dumps(shop.ok("GET", "/accounts/main") | {"webhook_url": None}))


@pytest.fixture(scope="module")
def watch(postgres, sandbox, tmp_path_factory):
    watch, directory = Watch(), tmp_path_factory.mktemp("secrets")
    with contextlib.ExitStack() as stack:
        redis = Redis.from_url(url := stack.enter_context(PrivateRedis(tmp_path_factory.mktemp("redis"))).url)
        # Every command, since a job is gone from Redis a moment after it is written.
        commands = stack.enter_context(redis.monitor())
        service = Service(postgres.url, url, directory, LOG_LEVEL="debug", NOTIFY_ALLOWED_NETWORKS="127.0.0.1")
        stack.callback(service.close)
        subscriber = stack.enter_context(contextlib.closing(Subscriber()))
        subscriber.answer = lambda _: 500 if len(subscriber.posts) % 2 else 200
        watch.plant("admin token", service.admin_token)
        watch.plant("master key", base64.b64decode(service.settings["MASTER_KEYS"]))
        service.migrate()
        service.serve()
        service.work()

        shops = [open_shop(watch, service, sandbox, name) for name in ("mollie-classic", *GATEWAYS)]
        Api(service.url, service.admin_token).ok("PUT", "/v1/platforms/market", platform(watch, sandbox))
        subscribe(watch, shops[0], subscriber)
        with ThreadPoolExecutor(len(shops)) as pool:
            list(pool.map(lambda shop: trade(watch, shop), shops))
        use_keys(watch, shops[0])
        subscriber.until_posts(2)

        redis.echo("the end")
        dump = [find_postgres() / "pg_dump", service.database_url]
        watch.outputs = {
            "answers": "\n".join(watch.answers),
            "metrics": Api(service.url, service.admin_token).get("/metrics").text,
            "redis": "\n".join(iter(lambda: commands.next_command()["command"], "ECHO the end")),
            "dump": subprocess.run(dump, capture_output=True, text=True, check=True).stdout,
            "logs": service.logs(),
        }
    return watch


def platform(watch, sandbox):
    merchant = sandbox.merchant("stripe")
    watch.plant("platform's gateway key", merchant.api_key)
    watch.plant("platform's webhook secret", merchant.webhook_secrets[0])
    return merchant.account()


@pytest.mark.parametrize(
    ("place", "sign_of_life"),
    [("logs", "signature_mismatch"), ("answers", ECHO), ("metrics", "stripe"), ("redis", "shop-"), ("dump", ECHO)],
)
def test_no_planted_secret_comes_out(watch, place, sign_of_life):
    assert watch.found_in(watch.outputs[place]) == set()
    assert watch.outputs[place].count(sign_of_life)


def test_a_secret_would_be_found_however_it_was_encoded(watch):
    token = next(secret for secret, what in watch.planted.items() if what == "admin token").encode()
    for leak in (token, token.hex().encode(), *(base64.b64encode(b"-" * n + token + b"...") for n in range(3))):
        assert watch.found_in(leak.decode()) == {"admin token"}
