"""What the demo shows on every run. A scene returns what it saw, and fails if the gateway's books say otherwise."""

from typing import Any

from ledger.money import display
from tillwatch.dev.demo.shop import Shop
from tillwatch.dev.errors import DevError


def order_paid(shop: Shop) -> str:
    order, payment = shop.sale(4999)
    seen = _agreed(shop, order, payment)
    return f"{order} is {seen['status']}: {display(seen['captured'], seen['currency'])}"


def duplicate_fenced(shop: Shop) -> str:
    order, payment = shop.sale(12900)
    event = shop.gateway.events[-1]
    before = _agreed(shop, order, payment)["version"]
    answers = {shop.gateway.deliver(event) for _ in range(3)}
    stored = sum(each["id"] == event.id for each in shop.items(f"/events?order={order}"))
    after = _agreed(shop, order, payment)["version"]
    _expect("answers, copies and version after a duplicate", (answers, stored, after), ({200}, 1, before))
    return f"{order}: an event sent 3 more times is stored once, and the order stays at version {after}"


def forgery_refused(shop: Shop) -> str:
    order, payment = shop.checkout(2500)
    answer = shop.gateway.deliver(shop.gateway.events[-1], secrets=[shop.gateway.new_id("webhook_secret")])
    status = shop.call("GET", f"/orders/{order}")["status"]
    _expect("answer and status after a forgery", (answer, status), (400, "open"))
    shop.hear(order, status="paid")
    _agreed(shop, order, payment)
    return f"{order}: a wrong signature gets {answer}, and the order stays {status} until the real event comes"


def events_out_of_order(shop: Shop) -> str:
    order, payment = shop.checkout(8450, "authorized")
    shop.gateway.capture(payment)
    shop.gateway.refund(payment, 1500)
    events = [each for each in shop.gateway.events if each.payment == payment]
    for event in reversed(events):
        shop.gateway.deliver(event)
        shop.watch("/events?outcome=waiting", lambda page: all(each["payment"] != payment for each in page["items"]))
    seen = _agreed(shop, order, payment)
    return f"{order}: {len(events)} events come newest first, and the order is rightly {seen['status']}"


def answer_lost(shop: Shop) -> str:
    order, payment = shop.sale(15600, "authorized")
    shop.gateway.faults.lose_answer("capture", payment=payment)
    intent = shop.ask(order, "capture")
    shop.watch(intent, lambda seen: seen["attempts"] and seen["attempts"][0]["finished_at"])
    shop.call("POST", f"/orders/{order}/sync")
    outcomes = [each["outcome"] for each in shop.until(intent, state="succeeded")["attempts"]]
    _expect("attempts and captures", (outcomes, shop.gateway.moved("capture", payment)), (["unknown"], [15600]))
    _agreed(shop, order, payment)
    return f"{order}: the capture's outcome is {outcomes[0]}, a read finds it, and the money moved once"


def refund_settles_late(shop: Shop) -> str:
    order, payment = shop.sale(6400)
    shop.gateway.pending_refunds = True
    intent = shop.ask(order, "refund")
    shop.watch(f"/orders/{order}", lambda seen: seen["payments"][0]["refunds"])
    shop.gateway.pending_refunds = False
    early = shop.call("GET", intent)["state"]
    shop.gateway.settle(shop.gateway.books(payment)[-1].id)
    shop.hear(order, status="refunded")
    late = shop.call("GET", intent)["state"]
    seen = (early, late, shop.gateway.moved("refund", payment))
    _expect("states and refunds", seen, ("pending", "succeeded", [6400]))
    _agreed(shop, order, payment)
    return f"{order}: the refund is {early} until the bank pays it, and then has {late}"


def _agreed(shop: Shop, order: str, payment: str) -> Any:
    seen, books = shop.call("GET", f"/orders/{order}"), shop.gateway.totals(payment)
    amounts = (seen["authorized"], seen["captured"], seen["refunded"])
    _expect(f"amounts of {order}", amounts, (books.held, books.captured, books.refunded))
    return seen


def _expect(what: str, seen: object, expected: object) -> None:
    if seen != expected:
        raise DevError(f"the demo expected the {what} to be {expected}, and saw {seen}")
