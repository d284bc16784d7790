"""The overview, search, and an order's story."""

from tests.console.client import Console
from tests.support.shop import order_path
from tests.support.waiting import until


def test_the_overview_says_whose_money_is_stuck_and_why(scene, owner):
    for page in (owner.get(scene.home), owner.get("/")):
        assert "42.00 USD Gateway busy; no money moved" in page.text
        assert "was the secret changed?" in page.text
        assert f"{scene.home}/orders/{scene.stuck}" in page.links
    assert f"{scene.home}/orders/{scene.overpaid}" in owner.get("/flagged").links
    text = owner.get(scene.home).text
    assert all(each in text for each in ("Retrying or paused1", "Unmatched payments1", "Every void is paused"))


def test_the_charts_count_each_event_and_call_once(scene, owner):
    received = f"Events{len(scene.shop.items('/events'))} received"

    until(lambda: received in owner.get(scene.home).text)

    for text in (owner.get(scene.home).text, owner.get(scene.home, span="day").text):
        assert received in text
        assert "Outcomes of intents1 succeeded" in text
        assert "s at its peak" in text
    [row] = scene.shop.service.sql("SELECT sum(CASE tenant_id WHEN '' THEN -events ELSE events END) FROM activity")
    assert row["sum"] == 0


def test_a_minute_of_yesterday_gives_up_its_place_in_the_charts(service, shop, owner):
    service.sql(
        """INSERT INTO activity SELECT %s, (extract(epoch FROM m)::bigint / 60) %% 1500, m - interval '25 hours',
           900, 0, 0, 0, 0, 0, 0 FROM generate_series(0, 2) AS n,
           date_trunc('minute', now() + n * interval '1 minute') AS m""",
        shop.id,
    )
    assert "Events0 received" in owner.get(f"/t/{shop.id}", span="day").text

    shop.paid_order()

    until(lambda: f"Events{len(shop.items('/events'))} received" in owner.get(f"/t/{shop.id}", span="day").text)


def test_search_finds_an_order_by_any_of_its_ids(shop, owner):
    order = shop.register(order="Café/7", reference=f"ref-{shop.id}")
    payment = shop.gateway.pay(1000, reference=f"ref-{shop.id}")
    shop.gateway.deliver_new()
    shop.until_order(order, status="paid")
    wanted = f"/console/t/{shop.id}{order_path(order)}"

    for search in ("/search", f"/t/{shop.id}/search"):
        assert {owner.get(search, q=text).path for text in ("Cafe\u0301/7", f"ref-{shop.id}", f" {payment} ")} == {
            wanted
        }
        assert wanted in owner.get(search, q=shop.items("/events")[0]["id"]).links
    assert wanted in owner.get(f"/t/{shop.id}/search", q="Caf").links
    assert f"/console/t/{shop.id}" in owner.get("/search", q=shop.id[3:].upper()).links


def test_an_unmatched_payment_leads_to_its_events(scene, owner):
    [link] = [each for each in owner.get("/search", q=scene.unmatched).links if "payment=" in each]

    listed = [each for each in owner.get(link).links if "/event?" in each]

    assert len(listed) == len(scene.shop.items("/events", outcome="unmatched")) > 0


def test_an_order_shows_its_own_currency_and_one_timeline(scene, owner):
    summary, _, timeline = owner.get(f"{scene.home}/orders/{scene.paid}").text.partition("Timeline")

    assert "Captured5,000 JPY Refunded1,200 JPY" in summary
    story = [
        "Intent succeeded",
        "Attempt 1: Accepted",
        "Intent accepted",
        "→ Paid",
        "Event received",
        "Order registered",
    ]
    for newer in story:
        _, found, timeline = timeline.partition(newer)
        assert found, newer


def test_a_long_timeline_is_paged_without_loss(shop, owner):
    order, _ = shop.paid_order(outcome="authorized")
    shop.ask(order, "capture", "capture", sent_by="application")
    for action in ["pause", "resume"] * 51:
        assert shop.steer(order, "capture", action).ok

    first = owner.get(f"/t/{shop.id}/orders/{order}")
    second = owner.get(first.links[-1])

    assert (first.text + second.text).count("Intent paused") == 51
    assert "Event received" not in first.text
    assert second.text.count("Event received") == len(shop.items("/events"))


def test_only_an_operator_sees_an_events_body(service, scene):
    event = scene.shop.items("/events", order=scene.paid)[-1]

    def seen_by(role):
        return Console(service.url, scene.keys[role]).get(f"{scene.home}/event", account="main", id=event["id"]).text

    assert '"livemode": false' in seen_by("operator")
    assert "livemode" not in seen_by("app")
