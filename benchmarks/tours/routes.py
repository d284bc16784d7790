"""Every route of the OpenAPI document."""

import json

from starlette.routing import compile_path

from benchmarks.harness.load import request
from benchmarks.tours.tour import Tour, require_none_missed

_WHY = {"reason": "timing"}
_TERMS = {"amount": 1000, "currency": "USD"}
_REFUND = {"kind": "refund", "amount": 1}
_KEY = {"name": "timing", "role": "read"}
_STRIPE = {"gateway": "stripe", "mode": "test", "credentials": {"api_key": "sk_test_$new"}, "base_url": "$stub"}
_EVENT = "T/accounts/stripe/events/$fresh_event"

_LISTS = {
    "T/orders": ("limit=1000", "cursor=$deep_order", "status=disputed", "attention=true", "reference=ref-$order"),
    "T/intents": ("limit=1000", "state=pending", "needs_review=true", "kind=void", "account=other"),
    "T/events": (
        *("limit=1000", "cursor=$deep_event", "order=$order", "payment=$payment", "id=$event", "type=rare"),
        *(f"outcome={each}" for each in ("waiting", "applied", "unmatched", "ignored", "not_found", "set_aside")),
    ),
    "T/audit": ("limit=1000", "cursor=$deep_audit", "order=$order"),
    "T/subscriptions/shop/deliveries": ("state=failed", "state=pending", "state=delivered", "order=$order"),
    "T/shadow": ("differences=true",),
    **dict.fromkeys(("T/changes", "/v1/changes", "/v1/attention", "/v1/tenants"), ("limit=1000",)),
}
_READS = (
    *("T", "T/keys", "T/accounts", "T/accounts/stripe", "T/accounts/stripe/resync", "T/pauses", "T/closing"),
    *("T/orders/$order", "T/orders/$refunded", "T/orders/$order/intents/capture", f"{_EVENT}/body"),
    *("T/movements?from=$from&to=$lately", "T/movements.csv?from=$from&to=$to"),
    *("T/subscriptions", "T/subscriptions/shop", "/v1/keys", "/v1/platforms"),
    *("/healthz", "/readyz", "/metrics", "/openapi.json"),
    *(each for path, queries in _LISTS.items() for each in (path, *(f"{path}?{query}" for query in queries))),
)
# $made is the id in the last answer that had one.
_STEPS: tuple[tuple[str, object], ...] = (
    *((f"GET {path}", None) for path in _READS),
    ("PUT T/orders/$new", _TERMS),
    ("POST T/orders/$new/payments", {"account": "stripe", "id": "pi_$new"}),
    ("POST T/orders/$new/sync", None),
    ("PUT T/orders/$new/baseline", _WHY | {"account": "adyen", "id": "$new", "captured": 1000}),
    ("POST T/orders/$new/cancel", _WHY),
    ("PUT T/orders", {"orders": [_TERMS | {"id": f"$new-{n}"} for n in range(1000)]}),
    ("POST T/orders/lookup", {"ids": [f"order-{n * 2:08}" for n in range(1000)]}),
    ("PUT T/orders/$refunded/intents/$new", _REFUND | {"sent_by": "application"}),
    ("POST T/orders/$refunded/intents/$new/resolve", _WHY | {"outcome": "failed"}),
    ("POST T/orders/$refunded/dismiss", _WHY | {"flag": "intent_failed"}),
    *((f"POST T/orders/$order/intents/capture/{action}", _WHY) for action in ("pause", "resume", "force")),
    *((f"POST T/intents/{action}", _WHY) for action in ("pause", "resume", "force")),
    ("POST T/intents/cancel", _WHY | {"kind": "void"}),
    ("POST T/accounts/stripe/resync", {"since": "$lately"}),
    (f"POST {_EVENT}/replay", {}),
    ("POST T/events/replay", {"type": "payment_intent.succeeded"}),
    ("POST T/subscriptions/shop/deliveries/$delivery/redeliver", None),
    ("POST T/subscriptions/shop/redeliver", None),
    ("PUT T/subscriptions/$new", {"url": "$stub"}),
    ("DELETE T/subscriptions/$new", None),
    ("POST T/keys", _KEY),
    ("DELETE T/keys/$made", None),
    ("POST /v1/keys", _KEY),
    ("DELETE /v1/keys/$made", None),
    ("PUT /v1/platforms/$new", _STRIPE),
    ("GET /v1/platforms/$new", None),
    ("POST T/close", _WHY),
    ("POST T/reopen", _WHY),
    ("POST /v1/tenants", {"id": "$new"}),
    ("PUT /v1/tenants/$new/accounts/main", _STRIPE),
)


def _line(tour: Tour, step: str) -> tuple[str, str]:
    method, path = tour.filled(step).split()
    return method, "/v1/tenants/t0" + path[1:] if path.startswith("T") else path


async def visit(tour: Tour) -> None:
    client = tour.service.client
    for step, body in _STEPS:
        message = tour.service.admin_request(*_line(tour, step), json.loads(tour.filled(json.dumps(body))))
        with tour.timing(step):
            answer = await client.send(message)
        if answer.startswith(b'{"id":'):
            tour.names["made"] = json.loads(answer)["id"]
    lines = [_line(tour, step.partition("?")[0]) for step, _ in _STEPS]
    require_none_missed(
        f"{wanted} {template}"
        for template, methods in (await client.json(request("GET", "/openapi.json")))["paths"].items()
        for wanted in map(str.upper, methods)
        if not any(method == wanted and compile_path(template)[0].match(path) for method, path in lines)
    )
