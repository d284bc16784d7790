"""The run proved something: it had work and faults of every kind, came to rest in time, and met no crash."""

from collections import Counter
from collections.abc import Iterator

from chaos.checker.history import Finding, History

REST_SECONDS_MAX = 90
GATEWAYS = ("stripe", "checkout", "square", "razorpay", "paypal", "mollie", "adyen", "cardcom")
PROCESS_FAULTS = (
    *(f"{role}_{how}" for role in ("server", "worker") for how in ("sigkill", "sigterm", "sigstop")),
    *("postgres_crash", "cut_before_commit", "cut_after_commit", "cut_after_storing_events"),
    *("redis_crash", "redis_flush"),
)
FAULTS = (
    *PROCESS_FAULTS,
    *(f"webhook_{how}" for how in ("dropped", "repeated", "reordered", "late")),
    *(f"gateway_{how}" for how in ("answer_lost", "request_lost", "slow", "stale", "429", "500")),
    *("keys_expired", "webhook_secret_rotated", "gateway_key_rotated", "api_key_rotated"),
)


def check(history: History) -> Iterator[Finding]:
    for each in history.records["error"]:
        yield Finding("crashed", "the run", each["what"])
    seconds = seconds_to_rest(history)
    if seconds is None or seconds > REST_SECONDS_MAX:
        yield Finding("no_rest", "the run", f"it was not at rest {REST_SECONDS_MAX} s after the faults stopped")
    for lack in _lacks(history):
        yield Finding("idle", "the run", lack)


def seconds_to_rest(history: History) -> float | None:
    calm, rest = history.records["calm"], history.records["rest"]
    return rest[0]["time"] - calm[0]["time"] if calm and rest else None


def faults_fired(history: History) -> Counter[str]:
    return Counter(each["fault"] for each in history.records["fault"])


def _lacks(history: History) -> Iterator[str]:
    records, fired = history.records, faults_fired(history)
    yield from (f"the fault {fault} never fired" for fault in FAULTS if not fired[fault])
    yield from (f"it has no record of the kind {kind}" for kind in ("steered", "trespass", "end") if not records[kind])
    heard = {history.gateways[each["tenant"]] for each in records["webhook"] if each["acknowledged"]}
    asked = {history.gateways[each["tenant"]] for each in records["asked"] if each["outcome"] == "accepted"}
    yield from (f"{gateway} had no webhook or no intent" for gateway in GATEWAYS if gateway not in heard & asked)
    # Refusing or failing everything would keep every other rule.
    succeeded = sum(each["state"] == "succeeded" for order in records["order"] for each in order["intents"])
    if succeeded * 2 <= len(records["asked"]):
        yield f"only {succeeded} of {len(records['asked'])} intents succeeded"
