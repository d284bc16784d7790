"""The orders are those that were registered, and each ends equal to its gateway."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from chaos.checker.history import AMOUNTS, UNSETTLED, Case, Finding, History, Record


def check(history: History) -> Iterator[Finding]:
    for case in history.cases:
        order, registered = case.order, case.records["registered"]
        if order and registered:
            yield from _own_payments(case, order)
            yield from _equal_to_gateway(case, order, registered[0])
            yield from _never_back(case)
        elif order:
            yield case.finding("order_unasked", "it exists, and was never registered")
        elif registered:
            yield case.finding("order_lost", "it was registered, and does not exist")


def _own_payments(case: Case, order: Record) -> Iterator[Finding]:
    own = {each["id"] for each in case.records["payment"]}
    for payment in order["payments"]:
        if payment["id"] not in own:
            yield case.finding("tenant_crossed", f"it shows {payment['id']}, which is not its payment")


def _equal_to_gateway(case: Case, order: Record, terms: Record) -> Iterator[Finding]:
    books: Counter[str] = Counter()
    for payment in case.records["payment"]:
        books.update(payment["totals"])
    books["authorized"] = books["held"]
    # A refund that is left to a person keeps its amount reserved.
    reserved = (each for each in order["intents"] if each["kind"] == "refund" and each["state"] in UNSETTLED)
    books["refund_pending"] += sum(each["amount"] for each in reserved)
    expected: Record = {name: books[name] for name in AMOUNTS}
    expected |= {"amount": terms["amount"], "currency": terms["currency"], "status": _status(books, terms["amount"])}
    if wrong := [f"{name} is {order[name]}, not {value}" for name, value in expected.items() if order[name] != value]:
        yield case.finding("order_differs", "; ".join(wrong), case.excuse_for_not_knowing)
    # A webhook that never came can hide a movement, but cannot make one up.
    for name, kinds in (("captured", ("charge", "capture")), ("refunded", ("refund",))):
        if order[name] > sum(each["amount"] for each in case.entries if each["kind"] in kinds):
            yield case.finding("order_differs", f"{name} is {order[name]}, more than the gateway ever had")


def _status(books: Counter[str], amount: int) -> str:
    kept = books["captured"] - books["refunded"] - books["charged_back"]
    conditions = {
        "disputed": books["disputed"],
        "paid": kept >= amount,
        "charged_back": books["charged_back"],
        "partially_refunded": kept > 0 and books["refunded"],
        "partially_paid": kept > 0,
        "authorized": books["authorized"],
        "refunded": books["refunded"],
    }
    return next((status for status, holds in conditions.items() if holds), "open")


def _never_back(case: Case) -> Iterator[Finding]:
    """An amount falls only when a movement has failed. Otherwise an older read has overwritten a newer one."""
    failed = {each["kind"] for each in case.entries if each["state"] == "failed"}
    for name, kind in (("captured", "capture"), ("refunded", "refund")):
        amounts = [row["state"][name] for row in case.records["audit"]]
        if kind not in failed and any(later < earlier for earlier, later in pairwise(amounts)):
            yield case.finding("went_back", f"{name} went {amounts}")
