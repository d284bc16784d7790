"""Stripe's own SDK checks the stub's events."""

import json

import pytest
import stripe


def verified(request, secret):
    headers, body = request
    return stripe.Webhook.construct_event(body, headers["Stripe-Signature"], secret)


def live_a_full_life(m):
    pid = m.pay(1000, outcome="authorized")
    m.capture(pid)
    m.settle(m.refund(pid, 100, pending=True), succeeded=False)
    m.close_dispute(m.dispute(pid))
    return pid


def test_each_change_causes_its_events(m):
    pid = live_a_full_life(m)
    events = [verified(m.request_for(event), m.webhook_secrets[0]) for event in m.events]
    assert [event.type for event in events] == [
        *("charge.succeeded", "payment_intent.amount_capturable_updated"),
        *("charge.captured", "payment_intent.succeeded"),
        *("refund.created", "charge.refunded", "charge.refund.updated", "refund.updated", "refund.failed"),
        *(f"charge.dispute.{name}" for name in ("funds_withdrawn", "created", "funds_reinstated", "closed")),
    ]
    assert {getattr(event.data.object, "payment_intent", event.data.object.id) for event in events} == {pid}
    assert {event.payment for event in m.events} == {pid}
    assert events[1].data.object.status == "requires_capture"


def test_every_secret_signs_and_forged_or_old_signatures_fail(m):
    m.pay(1000)
    m.webhook_secrets.append("whsec_second")
    event = m.events[-1]
    assert [verified(m.request_for(event), secret).id for secret in m.webhook_secrets] == [event.id] * 2
    for request in (m.request_for(event, secrets=["whsec_forged"]), m.request_for(event, timestamp=1)):
        with pytest.raises(stripe.SignatureVerificationError):
            verified(request, "whsec_second")


def test_thin_events_of_a_connected_account_lead_to_their_objects(m, sdk_for):
    connected, client = m.connect(), sdk_for(m)
    live_a_full_life(connected)
    connected.complete_session(connected.open_session(500))
    for event in connected.events:
        snapshot = verified(connected.request_for(event), m.webhook_secrets[0])
        headers, body = connected.request_for(event, thin=True)
        thin = client.parse_event_notification(body, headers["Stripe-Signature"], m.webhook_secrets[0])
        assert (snapshot.account, thin.type) == (connected.account_id, f"v1.{event.type}")
        assert thin.id != snapshot.id
        assert thin.fetch_related_object().id == snapshot.data.object.id


def test_deliver_new_sends_in_order_what_was_not_accepted(m, endpoint):
    m.webhook_url, endpoint.statuses = endpoint.url, [503]
    m.pay(1000)
    assert [m.deliver_new() for _ in range(3)] == [[503, 200], [200], []]
    received = [verified(endpoint.received.get_nowait(), m.webhook_secrets[0]).id for _ in range(3)]
    assert received == [m.events[n].id for n in (0, 1, 0)]


def test_auto_delivery_tries_again(m, endpoint):
    m.webhook_url, m.auto_deliver, endpoint.statuses = endpoint.url, True, [500]
    m.pay(1000, outcome="processing")
    assert [json.loads(endpoint.received.get(timeout=10)[1])["id"] for _ in range(2)] == [m.events[0].id] * 2
