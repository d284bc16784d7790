"""Webhooks and reads, the same at every gateway."""

import requests

from tests.conformance.cases import EACH_ENDPOINT, EACH_GATEWAY, KEY, across
from tests.support.shop import refusal

AMOUNTS = {"JPY": 9899, "KWD": 1500, "ISK": 500, "CLP": 990}


def post(till, headers, body, url=None):
    return requests.post(url or till.gateway.webhook_url, body, headers=headers, timeout=30)


def is_signed(till):
    return bool(till.gateway.account().get("webhook_secrets"))


@across(EACH_ENDPOINT)
def test_a_payment_pays_its_order_once_however_often_it_is_announced(till):
    order, payment = till.paid_order(1999)
    before, events = till.order(order), len(till.items("/events"))

    answers = [post(till, *till.gateway.request_for(event)) for event in till.gateway.events * 2]
    till.until_applied()

    assert {(each.status_code, each.content) for each in answers} == {(200, till.case.spec.acknowledgement)}
    after = till.order(order)
    assert (after["version"], after["captured"], after["attention"]) == (before["version"], 1999, [])
    assert [each["id"] for each in after["payments"]] == [payment]
    assert len(till.items("/events")) == events + (0 if is_signed(till) else len(answers))


@across(EACH_ENDPOINT)
def test_a_forged_delivery_is_refused_and_leaves_nothing(till):
    till.gateway.pay(1000, reference=till.register())
    event = till.gateway.events[-1]

    if is_signed(till):
        headers, body = till.gateway.request_for(event)
        assert till.gateway.deliver(event, secrets=[till.gateway.new_id("webhook_secret")]) == 400
        assert post(till, headers, body.replace(event.payment.encode(), b"other")).status_code == 400
    else:
        bare = till.gateway.webhook_url.rpartition("/")[0]
        assert [till.gateway.deliver(event, url) for url in (bare, f"{bare}/guess")] == [404, 404]

    assert till.items("/events") == []


@across(EACH_ENDPOINT)
def test_events_in_reverse_and_before_the_order_give_the_gateways_state(till):
    payment = till.gateway.pay(1000, reference="late", outcome="authorized")
    till.gateway.capture(payment)
    till.gateway.refund(payment, 300)
    for event in reversed(till.gateway.events):
        assert till.gateway.deliver(event) == 200
        if till.case.spec.readable:  # Otherwise an event rightly waits for the one that opens its payment.
            till.until_applied()
    assert till.items("/orders") == []

    till.register(1000, order="late")

    till.until_order("late", status="partially_refunded", captured=1000, refunded=300, authorized=0, attention=[])


@across(EACH_ENDPOINT)
def test_refunds_in_the_dashboard_add_up(till):
    order, payment = till.paid_order(1000)
    for amount, refunded, status in ((300, 300, "partially_refunded"), (700, 1000, "refunded")):
        till.gateway.refund(payment, amount)
        till.hear(order)
        till.until_order(order, status=status, refunded=refunded, attention=[])


@across(EACH_ENDPOINT, lambda case: case.stub.disputes, values=("won", "lost"))
def test_a_dispute_is_followed_to_its_end(till):
    order, payment = till.paid_order(1000)
    dispute = till.gateway.dispute(payment)
    till.hear(order)
    till.until_order(order, status=till.case.stub.disputes)

    till.gateway.close_dispute(dispute, won=till.case.value == "won")
    till.hear(order)

    status, charged_back = ("paid", 0) if till.case.value == "won" else ("charged_back", 1000)
    till.until_order(order, status=status, charged_back=charged_back, disputed=0)


@across(EACH_GATEWAY, values=AMOUNTS)
def test_a_refund_is_the_same_amount_at_the_gateway_and_on_the_order(till):
    currency, amount = till.case.value, AMOUNTS[till.case.value]
    order, payment = till.paid_order(amount * 2, currency)
    till.gateway.auto_deliver = True

    if till.case.spec.abilities["refund"].why_unsafe:
        till.gateway.refund(payment, amount)
        till.hear(order)
    else:
        assert till.ask(order, KEY, "refund", amount=amount).status_code == 201

    till.until_order(order, captured=amount * 2, refunded=amount, currency=currency, attention=[])
    assert till.gateway.totals(payment).refunded == amount


@across(EACH_GATEWAY, lambda case: case.spec.readable)
def test_an_unknown_status_is_flagged_and_is_neither_paid_nor_failed(till):
    order = till.register(1000)
    payment = till.gateway.pay(1000, reference=order)
    till.gateway.show_status(payment, "Frozen")
    till.gateway.deliver_new()

    shown = till.until_order(order, attention=["unknown_status"])

    assert (shown["status"], shown["captured"], shown["payments"][0]["status"]) == ("open", 0, "unknown")
    assert refusal(till.ask(order, KEY, "refund", amount=1, sent_by="application")) == (409, "unknown_status")


@across(EACH_GATEWAY)
def test_wrong_credential_fields_are_refused_by_name(till):
    account = till.gateway.account()
    good = account["credentials"]
    wrong = {"colour": good | {"colour": "red"}}
    for field in till.case.spec.credentials:
        if field.required:
            wrong[field.name] = {name: value for name, value in good.items() if name != field.name}

    for name, credentials in wrong.items():
        response = till.put("/accounts/main", account | {"credentials": credentials})
        assert refusal(response) == (422, "invalid_request")
        assert response.json()["detail"].startswith(f"credentials.{name}: ")
        assert not any(value in response.text for value in good.values())


@across(EACH_GATEWAY, lambda case: case.gateway == "square")
def test_a_signed_url_is_checked_as_configured_and_not_as_a_proxy_passes_it_on(till):
    order = till.register(1000)
    till.gateway.pay(1000, reference=order)
    event, public = till.gateway.events[-1], till.gateway.webhook_url
    proxied = {"Host": "inner.example", "X-Forwarded-Proto": "https"}
    headers, body = till.gateway.request_for(event)
    till.gateway.webhook_url = public.replace(till.service.url, "https://inner.example")
    signed_for_inner, _ = till.gateway.request_for(event)

    assert post(till, signed_for_inner | proxied, body, public).status_code == 400
    assert post(till, headers | proxied, body, public).status_code == 200
    till.until_order(order, status="paid")
