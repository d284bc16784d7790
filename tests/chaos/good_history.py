"""The smallest history that keeps every rule: at each gateway, one order that was paid and partly refunded."""

from chaos.checker.liveliness import FAULTS, GATEWAYS

SENT_AT = 1_000_000_000
_OPEN = {"status": "open", "amount": 1000, "currency": "USD", "attention": [], "authorized": 0, "captured": 0}
_OPEN |= {"refunded": 0, "refund_pending": 0, "disputed": 0, "charged_back": 0}
_PAID = _OPEN | {"status": "paid", "captured": 1000}
_REFUNDED = _PAID | {"status": "partially_refunded", "refunded": 300}
_VERSIONS = [
    (_OPEN, {}),
    (_PAID, {}),
    (_PAID | {"refund_pending": 300}, {"state": "scheduled"}),
    (_REFUNDED, {"state": "succeeded", "attempt": 1, "outcome": "accepted"}),
]


def good_history():
    records = [
        {"record": "plan", "lease_seconds": 4},
        *({"record": "fault", "fault": each, "tenant": "", "order": ""} for each in FAULTS),
    ]
    for gateway in GATEWAYS:
        records += [{"record": kind, "tenant": f"{gateway}-0", **fields} for kind, fields in _of_tenant(gateway)]
    return [
        *records,
        {"record": "calm", "time": 100},
        {"record": "rest", "time": 110},
        {"record": "end", "tracebacks": 0},
    ]


def _of_tenant(gateway):
    payment, event, order = f"{gateway}-payment", f"{gateway}-event", {"order": "order-1"}
    yield "tenant", {"gateway": gateway}
    yield "trespass", {"what": "a webhook", "status": 400}
    yield "registered", order | {"amount": 1000, "currency": "USD"}
    yield "webhook", {"id": None if gateway == "cardcom" else event, "payment": payment, "acknowledged": 1, "time": 50}
    yield "event", {"id": event, "payment": payment, "outcome": "applied", "received_at": "1970-01-01T00:00:49Z"}
    request = {"key": "refund", "kind": "refund", "amount": 300, "code": None}
    yield "asked", order | request | {"sent_by": "tillwatch", "outcome": "accepted"}
    yield "steered", order | {"action": "pause", "status": 409, "reason": "too late"}
    for version, (state, detail) in enumerate(_VERSIONS, 1):
        head = order | {"version": version}
        yield "audit", head | {"state": state, "detail": detail, "intent": "refund" if detail else None, "reason": None}
        for feed in (f"{gateway}-0", "platform"):
            yield "change", head | state | {"feed": feed, "intent": {"key": "refund", **detail} if detail else None}
    attempt = {"number": 1, "outcome": "accepted", "started_at": "2001-09-09T01:46:40Z"}
    intent = request | {"state": "succeeded", "needs_review": False, "attempts": [attempt]}
    yield "order", _REFUNDED | {"id": "order-1", "version": 4, "payments": [{"id": payment}], "intents": [intent]}
    entries = [
        {"id": kind, "kind": kind, "amount": amount, "by": by, "state": "succeeded", "created": SENT_AT}
        for kind, amount, by in (("charge", 1000, "customer"), ("refund", 300, "api"))
    ]
    yield (
        "payment",
        order | {"id": payment, "totals": {"held": 0, "captured": 1000, "refunded": 300}, "entries": entries},
    )
