"""What /metrics says, and that the alert rules and the manual speak of the same metrics."""

import re

import requests

from tests.deploy.scraping import families, metric
from tests.support.service import ROOT
from tests.support.shop import Api, Shop
from tests.support.waiting import until


def test_metrics_are_for_a_platform_key_and_not_a_tenants(service, shop):
    platform_key = Api(service.url, service.admin_token).ok("POST", "/v1/keys", {"name": "scraper", "role": "read"})

    assert Api(service.url, platform_key["key"]).get("/metrics").status_code == 200
    assert requests.get(f"{service.url}/metrics").status_code == 401
    assert Api(service.url, shop.with_key("admin").token).get("/metrics").status_code == 403


def test_one_scrape_covers_every_server_process_and_worker(new_service, sandbox):
    service = new_service()
    server = service.spawn("serve", "--port", str(service.port), "--workers", "2")
    try:
        server.until(lambda: server.log.read_text().count("server started") == 2)
        shop = Shop(service, sandbox.merchant("stripe"))
        order = shop.register()
        shop.gateway.pay(1000, reference=order)
        for _ in range(30):
            assert shop.gateway.deliver(shop.gateway.events[-1]) == 200
        assert shop.gateway.deliver(shop.gateway.events[-1], secrets=["whsec_wrong"]) == 400

        until(lambda: metric(service, "webhook_acknowledgement_seconds_count") == 30)
        until(lambda: metric(service, "webhook_rejections_total", code="signature_mismatch") == 1)
        assert {metric(service, "webhook_acknowledgement_seconds_bucket", le="+Inf") for _ in range(8)} == {30}
        assert [metric(service, "processes", role=role) for role in ("server", "worker")] == [2, 0]
        assert metric(service, "reads_due") == 1
        service.sql("UPDATE events SET received_at = now() - interval '1 hour'")
        assert metric(service, "oldest_waiting_event_seconds") >= 3600

        shop.gateway.faults.answer("read", 429)
        service.work()
        shop.until_order(order, status="paid")
        until(lambda: metric(service, "gateway_requests_total", gateway="stripe", result="ok") == 1)
        assert metric(service, "gateway_requests_total", result="rate_limited") == 1
        assert (metric(service, "oldest_waiting_event_seconds"), metric(service, "processes", role="worker")) == (0, 1)

        shop.ok("POST", "/intents/pause", {"reason": "a test"})
        shop.ask(order, "refund:1", "refund", amount=100)
        assert (metric(service, "intents", state="scheduled"), metric(service, "tenants_paused")) == (1, 1)

        shop.ok("POST", "/intents/resume", {"reason": "a test"})
        assert shop.ask(order, "refund:2", "refund", amount=100, not_before="2150-01-01T00:00:00Z").status_code == 201
        shop.until_intent(order, "refund:1", state="succeeded")
        assert metric(service, "reads_set_aside") == 0
    finally:
        server.terminate()
    assert server.wait(60) == 0
    assert [row["role"] for row in service.sql("SELECT role FROM processes")] == ["worker"]


def test_an_outage_of_the_database_is_reported_and_what_it_refused_is_counted(new_service, spare_postgres):
    service = new_service(spare_postgres.url)
    service.serve()
    spare_postgres.stop()
    try:
        assert requests.post(f"{service.url}/webhooks/a/b").status_code == 503
        up = {family.name: family.samples[0].value for family in families(service)}
    finally:
        spare_postgres.start()

    assert up == {"tillwatch_database_up": 0, "tillwatch_redis_up": 1}
    until(lambda: metric(service, "webhook_rejections_total", code="database_unavailable") == 1)


def test_nothing_that_a_caller_sends_becomes_a_label(service, shop):
    requests.post(f"{service.url}/webhooks/made-up/made-up", data=b"{}")
    requests.get(f"{service.url}/made-up")
    shop.get("/orders/made-up")

    labels = {value for family in families(service) for sample in family.samples for value in sample.labels.values()}

    assert "account_not_found" in labels
    assert not [each for each in labels if "made-up" in each or shop.id in each]


def test_the_alert_rules_name_real_metrics_and_the_manual_lists_them_all(service):
    real = {family.name + ("_total" if family.type == "counter" else "") for family in families(service)}

    def named_in(path):
        return {name.removesuffix("_bucket") for name in re.findall(r"\btillwatch_\w+", (ROOT / path).read_text())}

    assert len(named_in("deploy/alerts.yaml")) > 10
    assert named_in("deploy/alerts.yaml") <= real
    assert named_in("docs/monitoring.md") == real
