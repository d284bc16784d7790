"""The audit trail replays to each order's state, and both feeds gave every version of it, once and in order."""

from collections.abc import Iterator

from chaos.checker.history import AMOUNTS, Case, Finding, History, Record

_STATE = ("status", "amount", "currency", "attention", *AMOUNTS)
_PLATFORM = "platform"
_ALWAYS_A_CHANGE = ("pause", "cancel")


def check(history: History) -> Iterator[Finding]:
    for case in history.cases:
        if order := case.order:
            yield from _audit(case, order)
            for feed in (case.tenant, _PLATFORM):
                yield from _feed(case, order, feed)
        elif case.records["change"]:
            yield case.finding("feed_differs", "a feed showed it, and it does not exist")
        for feed in {each["feed"] for each in case.records["change"]} - {case.tenant, _PLATFORM}:
            yield case.finding("tenant_crossed", f"it was in the feed of {feed}")


def _audit(case: Case, order: Record) -> Iterator[Finding]:
    rows = case.records["audit"]
    if not _counts_up_to([row["version"] for row in rows], order["version"]):
        yield case.finding("audit_gap", f"versions {[row['version'] for row in rows]} of {order['version']}")
        return
    replayed, shown = _replay(rows[: order["version"]]), _state_of(order)
    shown["intents"] = {each["key"]: each["state"] for each in order["intents"]}
    shown["attempts"] = {
        (intent["key"], each["number"]): each["outcome"] for intent in order["intents"] for each in intent["attempts"]
    }
    for name in shown:
        if replayed[name] != shown[name]:
            yield case.finding("audit_differs", f"{name} replays to {replayed[name]}, and is {shown[name]}")
    reasons = {row["reason"] for row in rows}
    for each in case.records["steered"]:
        if each["status"] == 200 and each["action"] in _ALWAYS_A_CHANGE and each["reason"] not in reasons:
            yield case.finding("audit_gap", f"no row for the operator's {each['reason']}")


def _replay(rows: list[Record]) -> Record:
    state: Record = {"intents": {}, "attempts": {}}
    for row in rows:
        state |= row["state"]
        if key := row["intent"]:
            detail = row["detail"]
            state["intents"][key] = detail["state"]
            if "attempt" in detail:
                state["attempts"][key, detail["attempt"]] = detail["outcome"]
    return state


def _feed(case: Case, order: Record, feed: str) -> Iterator[Finding]:
    changes = [each for each in case.records["change"] if each["feed"] == feed]
    versions = [each["version"] for each in changes]
    if not _counts_up_to(versions, order["version"]):
        yield case.finding("feed_gap", f"the feed of {feed} gave versions {versions} of {order['version']}")
        return
    for change, row in zip(changes, case.records["audit"], strict=False):
        if change["version"] == row["version"] and _state_of(change) != _state_of(row["state"]):
            yield case.finding("feed_differs", f"version {row['version']} in the feed of {feed} is not the trail's")


def _counts_up_to(versions: list[int], last: int) -> bool:
    """It may go further: it was read after the order."""
    return len(versions) >= last and versions == list(range(1, len(versions) + 1))


def _state_of(record: Record) -> Record:
    return {name: record[name] for name in _STATE}
