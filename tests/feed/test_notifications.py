"""Notifications, from two workers to a real endpoint."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from store import deliveries
from store.database import Database
from tests.support.shop import refusal
from tests.support.waiting import until

APP = "/subscriptions/app"


@pytest.fixture
def shop(shop):
    yield shop
    for each in shop.items("/subscriptions"):
        shop.ok("DELETE", f"/subscriptions/{each['name']}")


def subscribe(shop, subscriber, path=APP, **settings):
    return shop.ok("PUT", path, {"url": subscriber.url, **settings})["secret"]


def register_many(shop, count):
    shop.ok("PUT", "/orders", {"orders": [{"id": f"n{n}", "amount": 5, "currency": "USD"} for n in range(count)]})


def until_logged(shop, count, state="delivered", path=APP):
    return until(lambda: len(found := shop.items(f"{path}/deliveries", state=state, limit=500)) == count and found)


def test_each_later_change_is_posted_signed_with_its_version(shop, subscriber):
    shop.register(order="before")
    secret = subscribe(shop, subscriber, url=subscriber.url + "?token=a%2Fb")
    order, _ = shop.paid_order(1000)
    shop.ask(order, "refund:1", "refund", wait=20)
    changes = shop.ok("GET", "/changes")["items"][1:]
    until_logged(shop, len(changes))

    bodies = [Webhook(secret).verify(each.body, each.headers) for each in subscriber.posts]
    assert sorted((each["data"] for each in bodies), key=lambda each: each["version"]) == changes
    assert {each["type"] for each in bodies} == {"order.changed", "intent.changed"}
    assert {each.headers["webhook-id"] for each in subscriber.posts} == {each["id"] for each in changes}
    assert subscriber.posts[0].path == "/hook?token=a%2Fb"


def test_a_token_in_the_url_is_not_stored_in_clear(pair, shop, subscriber):
    url = subscriber.url + "?token=sesame"
    subscribe(shop, subscriber, url=url)

    assert shop.ok("GET", APP)["url"] == url
    assert "sesame" not in f"{pair.sql('SELECT * FROM subscriptions')}{shop.items('/audit')}"


def test_one_webhook_at_two_servers_makes_one_notification(pair, shop, subscriber):
    order = shop.register()
    subscribe(shop, subscriber)
    shop.gateway.pay(1000, reference=order)
    urls = [shop.gateway.webhook_url.replace(pair.url, server.url) for server in pair.servers]
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(lambda url: shop.gateway.deliver(shop.gateway.events[-1], url), urls)) == [200, 200]
    shop.until_applied()
    shop.register(order="marker")
    until(lambda: shop.items(f"{APP}/deliveries", order="marker"))

    assert [each.change["status"] for each in subscriber.posts if each.change["order"] == order] == ["paid"]


def test_two_workers_post_a_backlog_once(shop, subscriber):
    subscribe(shop, subscriber)
    register_many(shop, 450)
    until_logged(shop, 450)

    assert sorted(each.change["order"] for each in subscriber.posts) == sorted(f"n{n}" for n in range(450))


def test_retries_are_bounded_logged_and_can_be_started_again(shop, subscriber):
    subscriber.answer = lambda post: 500 if post.change["order"] == "poison" else 200
    subscribe(shop, subscriber, max_attempts=3)
    shop.register(order="poison")
    shop.register(order="fine")
    [failed], [delivered] = until_logged(shop, 1, "failed"), until_logged(shop, 1)

    assert (failed["order"], delivered["order"]) == ("poison", "fine")
    assert [(each["status"], each["error"]) for each in failed["attempts"]] == [(500, "rejected")] * 3
    assert shop.ok("GET", APP)["has_failed_deliveries"]

    subscriber.answer = lambda post: 204
    assert shop.ok("POST", f"{APP}/redeliver") == {"queued": 1}
    assert shop.ok("POST", f"{APP}/deliveries/{delivered['id']}/redeliver") == {"queued": 1}
    until_logged(shop, 2)

    ids = [each.headers["webhook-id"] for each in subscriber.posts]
    assert (ids.count(failed["id"]), ids.count(delivered["id"])) == (4, 2)
    for unknown in ("chg_1_0", failed["id"] + "0", "other"):
        assert refusal(shop.post(f"{APP}/deliveries/{unknown}/redeliver")) == (404, "delivery_not_found")


def test_a_subscriber_that_is_down_is_only_probed_and_then_gets_everything(shop, subscriber):
    subscriber.answer = lambda post: 503
    subscribe(shop, subscriber)
    shop.register()
    until(lambda: shop.ok("GET", APP)["status"] == "failing")
    register_many(shop, 100)
    subscriber.until_posts(4)

    assert len(subscriber.posts) < 50
    assert shop.ok("GET", APP)["behind_since"]

    subscriber.answer = lambda post: 200
    until_logged(shop, 101)
    assert shop.ok("GET", APP)["status"] == "ok"


def test_a_hanging_subscriber_holds_up_no_other(shop, subscriber, new_subscriber):
    dead = new_subscriber()
    dead.awake.clear()
    subscribe(shop, dead, "/subscriptions/a-dead-one")
    subscribe(shop, subscriber)
    register_many(shop, 300)

    until_logged(shop, 300)
    assert len(dead.posts) < 100
    until(lambda: shop.ok("GET", "/subscriptions/a-dead-one")["last_error"] == "timeout")


def test_a_worker_that_freezes_mid_post_is_taken_over_and_then_writes_nothing(pair, shop, subscriber):
    subscriber.awake.clear()
    subscribe(shop, subscriber)
    first, second = pair.workers
    try:
        second.freeze()
        shop.register()
        subscriber.until_posts(1)
        first.freeze()
        second.thaw()
        subscriber.awake.set()
        [delivered] = until_logged(shop, 1)
        first.thaw()
        second.freeze()
        shop.register(order="marker")
        log = until_logged(shop, 2)
    finally:
        first.thaw()
        second.thaw()

    assert log[1] == delivered
    assert [each.headers["webhook-id"] for each in subscriber.posts[:2]] == [delivered["id"]] * 2


def test_the_old_secret_signs_for_a_day_after_a_rotation(pair, shop, subscriber):
    old = subscribe(shop, subscriber)
    assert subscribe(shop, subscriber) == old
    new = subscribe(shop, subscriber, rotate_secret=True)
    shop.register()
    until_logged(shop, 1)
    pair.sql("UPDATE subscriptions SET rotated_at = rotated_at - interval '25 hours' WHERE tenant_id = %s", shop.id)
    shop.register()
    during, after = subscriber.until_posts(2)

    for secret, post in ((old, during), (new, during), (new, after)):
        Webhook(secret).verify(post.body, post.headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(old).verify(after.body, after.headers)
    stored = pair.sql("SELECT * FROM subscriptions")
    assert "whsec_" not in f"{stored}{shop.items('/subscriptions')}{shop.items('/audit')}{pair.logs()}"


def test_a_name_that_is_used_again_starts_afresh(shop, subscriber):
    old = subscribe(shop, subscriber)
    shop.register()
    until_logged(shop, 1)
    shop.ok("DELETE", APP)
    shop.register(order="unheard")

    assert refusal(shop.get(APP)) == (404, "subscription_not_found")
    assert subscribe(shop, subscriber) != old
    shop.register(order="heard")
    until(lambda: [each["order"] for each in shop.items(f"{APP}/deliveries")] == ["heard"])


def test_trimming_keeps_what_is_still_owed(pair, shop, subscriber):
    subscriber.answer = lambda post: 500 if post.change["order"] == "n0" else 200
    subscribe(shop, subscriber)
    register_many(shop, 3)
    until_logged(shop, 2)

    async def trim():
        database = Database(pair.database_url)
        await database.run(deliveries.trim, age=timedelta(days=1), limit=10_000)
        kept = len(shop.items(f"{APP}/deliveries"))
        await database.run(deliveries.trim, age=timedelta(0), limit=10_000)
        await database.engine.dispose()
        return kept

    assert asyncio.run(trim()) == 3
    assert [each["order"] for each in shop.items(f"{APP}/deliveries")] == ["n0"]


def test_bad_subscriptions_are_refused(shop, subscriber):
    base = subscriber.url
    for url in ("", "ftp://localhost/", base + "#x", base + "\r\nX: y", base.replace("//", "//me:pw@"), "http://[/"):
        assert refusal(shop.put(APP, {"url": url})) == (422, "invalid_request"), url
    assert refusal(shop.with_key("operator").put(APP, {"url": base})) == (403, "forbidden")
    for number in range(10):
        subscribe(shop, subscriber, f"/subscriptions/s{number}")
    assert refusal(shop.put(APP, {"url": base})) == (409, "too_many_subscriptions")


def test_the_command_line_subscribes_and_redelivers(pair, shop, subscriber):
    def run(*arguments):
        done = pair.cli("subscriptions", *arguments, "--tenant", shop.id)
        assert done.returncode == 0, done.stderr
        return done.stdout

    secret = json.loads(run("set", "app", subscriber.url, "--json"))["secret"]
    shop.register()
    [delivery] = until_logged(shop, 1)

    assert delivery["id"] in run("deliveries", "app")
    run("redeliver", "app", delivery["id"])
    again = subscriber.until_posts(2)[1]
    Webhook(secret).verify(again.body, again.headers)
