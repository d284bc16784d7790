"""Every acknowledged webhook is stored once, in its own tenant, and has been worked off."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from chaos.checker.history import Finding, History


def check(history: History) -> Iterator[Finding]:
    yield from _with_ids(history)
    yield from _without_ids(history)
    for event in history.records["event"]:
        if event["outcome"] not in ("applied", "unmatched", "ignored"):
            unknowable = (event["tenant"], event["payment"]) in history.beyond_recovery
            excuse = "webhook_beyond_recovery" if unknowable else None
            yield Finding("event_stuck", event["tenant"], f"{event['id']} is {event['outcome']}", excuse)
    for each in history.records["trespass"]:
        if each["status"] < 400:
            yield Finding("tenant_crossed", each["tenant"], f"another tenant took {each['what']}")


def _with_ids(history: History) -> Iterator[Finding]:
    stored = Counter((each["tenant"], each["id"]) for each in history.records["event"])
    webhooks = [each for each in history.records["webhook"] if each["id"]]
    stored_at = {(each["tenant"], each["id"]): each["received_at"] for each in history.records["event"]}
    for each in (each for each in webhooks if each["acknowledged"]):
        if (received := stored_at.get((each["tenant"], each["id"]))) is None:
            yield Finding("event_lost", each["tenant"], f"{each['id']} was acknowledged and is not stored")
        elif datetime.fromisoformat(received).timestamp() > each["time"]:  # A resync would else hide the loss.
            yield Finding("event_lost", each["tenant"], f"{each['id']} was acknowledged before it was stored")
    made = {(each["tenant"], each["id"]) for each in webhooks}
    tenants = {tenant for tenant, _ in made}
    for (tenant, event), times in stored.items():
        if times > 1:
            yield Finding("event_repeated", tenant, f"{event} is stored {times} times")
        if tenant in tenants and (tenant, event) not in made:
            yield Finding("tenant_crossed", tenant, f"{event} is stored, and is not its gateway's")


def _without_ids(history: History) -> Iterator[Finding]:
    """Where a gateway gives no id, each delivery is an event of its own."""
    stored = Counter(each["tenant"] for each in history.records["event"])
    acknowledged: Counter[str] = Counter()
    for each in history.records["webhook"]:
        if not each["id"]:
            acknowledged[each["tenant"]] += each["acknowledged"]
    for tenant, missing in (acknowledged - stored).items():
        yield Finding("event_lost", tenant, f"{missing} acknowledged deliveries are not stored")
