"""Each movement was asked for and made once, and each intent says what the gateway's books say."""

from collections.abc import Iterator
from datetime import datetime
from math import inf

from chaos.checker.history import UNSETTLED, Case, Finding, History, Record

# The reasons for which an intent may be left to a person. All but a change of credentials need an attempt in doubt.
_NEEDS_NO_DOUBT = ("account_changed",)
_NEEDS_DOUBT = ("key_expired", "out_of_attempts", "outcome_unknown")


def check(history: History) -> Iterator[Finding]:
    lease = history.records["plan"][0]["lease_seconds"]
    rekeyed = {each["tenant"] for each in history.records["fault"] if each["fault"] == "gateway_key_rotated"}
    # Their attempts were dated back, so their times excuse nothing.
    aged = {(each["tenant"], each["order"]) for each in history.records["fault"] if each["fault"] == "keys_expired"}
    for case in history.cases:
        yield from _unasked(case)
        intents = case.intents
        for asked in case.records["asked"]:
            moved = case.movements(asked)
            if len(moved) > 1:
                yield case.finding("moved_twice", f"{asked['key']} made {[each['id'] for each in moved]}")
            if intent := intents.get(asked["key"]):
                yield from _verdicts(case, intent, moved, inf if (case.tenant, case.id) in aged else lease)
                yield from _rest(case, intent, moved, rekeyed=case.tenant in rekeyed)
            elif asked["outcome"] == "accepted" or moved:
                yield case.finding("intent_lost", f"{asked['key']} was {asked['outcome']}, and is not stored")


def _unasked(case: Case) -> Iterator[Finding]:
    standing = [each for each in case.records["asked"] if each["outcome"] != "refused"]
    wanted = {movement["id"] for asked in standing for movement in case.movements(asked)}
    for entry in case.entries:
        if entry["by"] == "api" and entry["state"] != "failed" and entry["id"] not in wanted:
            yield case.finding("moved_unasked", f"the {entry['kind']} {entry['id']} of {entry['amount']}")
    for key in case.intents.keys() - {each["key"] for each in standing}:
        yield case.finding("intent_unasked", f"{key} is stored, and was refused or never asked for")


def _verdicts(case: Case, intent: Record, moved: list[Record], lease: float) -> Iterator[Finding]:
    """A caller may act on any verdict that the feed has shown, so one that was later put right counts too."""
    key = intent["key"]
    told = {each["intent"]["state"] for each in case.records["change"] if (each["intent"] or {}).get("key") == key}
    if moved and (wrong := (told | {intent["state"]}) & {"failed", "canceled"}):
        starts = [datetime.fromisoformat(each["started_at"]).timestamp() for each in intent["attempts"]]
        late = starts and moved[0]["created"] > max(starts) + lease and intent["state"] == "succeeded"
        what = f"{key} was called {wrong.pop()}, and made {moved[0]['id']}"
        yield case.finding("false_failure", what, "call_outlived_its_lease" if late else None)
    if intent["state"] == "succeeded" and not moved:
        yield case.finding("false_success", f"{key} succeeded, and moved nothing", case.excuse_for_not_knowing)


def _rest(case: Case, intent: Record, moved: list[Record], *, rekeyed: bool) -> Iterator[Finding]:
    if intent["state"] not in UNSETTLED:
        return
    in_doubt = any(each["outcome"] == "unknown" for each in intent["attempts"])
    reasons = (_NEEDS_DOUBT if in_doubt else ()) + (_NEEDS_NO_DOUBT if rekeyed else ())
    what = f"{intent['key']} is {intent['state']} ({intent['code']})"
    if moved:
        yield case.finding("intent_unsettled", f"{what}, and made {moved[0]['id']}", case.excuse_for_not_knowing)
    elif not (intent["needs_review"] and intent["code"] in reasons):
        yield case.finding("intent_unsettled", f"{what}, for no stated reason", case.excuse_for_not_knowing)
