"""Square's API and webhooks."""

import base64
import hmac
import uuid
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from sandbox.books import Change
from sandbox.card_gateway import CardMerchant, iso_time, json_body, present
from sandbox.payments import Entry, Outcome, Payment, Refusal
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, answer, random_text, route

_ID_SHAPES = {"account": ("ML", 11), "api_key": ("EAAA", 60), "method": ("ccof:", 20), "webhook_secret": ("", 22)}
_STATUSES = {
    "processing": "PENDING",
    "authorized": "APPROVED",
    "captured": "COMPLETED",
    "voided": "CANCELED",
    "failed": "FAILED",
}
_REFUND_STATUSES = {"pending": "PENDING", "succeeded": "COMPLETED", "failed": "FAILED"}
_DISPUTE_STATES = {"pending": "EVIDENCE_REQUIRED", "succeeded": "LOST", "failed": "WON"}
_ERRORS = {
    400: ("INVALID_REQUEST_ERROR", "BAD_REQUEST"),
    401: ("AUTHENTICATION_ERROR", "UNAUTHORIZED"),
    402: ("PAYMENT_METHOD_ERROR", "GENERIC_DECLINE"),
    403: ("AUTHENTICATION_ERROR", "FORBIDDEN"),
    404: ("INVALID_REQUEST_ERROR", "NOT_FOUND"),
    409: ("INVALID_REQUEST_ERROR", "CONFLICT"),
    429: ("RATE_LIMIT_ERROR", "RATE_LIMITED"),
}
_REFUND_REFUSALS = {"declined": "REFUND_DECLINED", "wrong_state": "PAYMENT_NOT_REFUNDABLE"}
_LOCATION = "LSANDBOX00001"
_REFERENCE_MAX = 40
_EVENT_SECONDS = 28 * 24 * 3600


class SquareMerchant(CardMerchant):
    gateway = "square"

    def account(self) -> Json:
        return super().account() | {"event_search": "on"}

    def capture(
        self, pid: str, amount: int | None = None, final: bool = True, tag: str | None = None, pending: bool = False
    ) -> str:
        if pending:
            self.cannot("leave a capture pending")
        return super().capture(pid, amount, final)

    def settle(self, movement_id: str, succeeded: bool = True) -> None:
        entry = self.ledger.entries[movement_id]
        if entry.kind not in ("refund", "dispute") and entry.state != "pending":
            self.cannot(f"undo a {entry.kind}")
        super().settle(movement_id, succeeded)

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        method = super().saved_method(declines, slow)
        return {"customer": method["customer"], "card": method["payment_method"]}

    # Identity, errors and keys.

    def credentials(self) -> Json:
        return {"access_token": self.api_key, "merchant_id": self.account_id}

    def new_id(self, kind: str) -> str:
        prefix, length = _ID_SHAPES.get(kind, ("", 29))
        return prefix + random_text(length)

    def subject(self, call: Call) -> str | None:
        return call.ids.get("id") or self.field(call.json, "payment_id", str)

    def idempotency_key(self, call: Call) -> str | None:
        keyed = call.route.operation in ("refund", "charge")
        key: str | None = self.field(call.json, "idempotency_key", str, required=True, longest=45) if keyed else None
        return key

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        category, code = _ERRORS.get(status, ("API_ERROR", "INTERNAL_SERVER_ERROR"))
        extra = present({"payment": details.pop("payment", None)})
        return answer({"errors": [{"category": category, "code": code, "detail": message, **details}], **extra}, status)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        if call.route.operation != "refund":
            return self.error(400, str(refusal))
        code = _REFUND_REFUSALS.get(refusal.reason, "REFUND_AMOUNT_INVALID")
        return self.error(400, str(refusal), category="REFUND_ERROR", code=code)

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        if first.answer is None:
            return super().repeated(call, first)
        if (call.path, call.json) != (first.call.path, first.call.json):
            return self.error(400, "This key was first used with other parameters.", code="IDEMPOTENCY_KEY_REUSED")
        return first.answer

    # Webhooks.

    def announce(self, change: Change) -> None:
        payment, entry, new = change.payment, change.entry, change.was is None
        if entry is None:
            return
        if entry.kind == "dispute":
            self._emit("dispute.created" if new else "dispute.state.updated", payment, _dispute(entry))
            return
        if entry.kind == "refund":
            self._emit("refund.created" if new else "refund.updated", payment, self._refund_object(entry))
        self._emit(
            f"payment.{'created' if new and entry.kind == 'charge' else 'updated'}", payment, self._shown(payment)
        )

    def _emit(self, name: str, payment: Payment, document: Json) -> None:
        kind = name.partition(".")[0]
        payload: Json = {
            "merchant_id": self.account_id,
            "type": name,
            "event_id": str(uuid.uuid4()),
            "created_at": iso_time(self.ledger.now()),
            "data": {"type": kind, "id": document["id"], "object": {kind: document}},
        }
        self.emit(Event(payload["event_id"], name, payment.id, payload))

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        """Signs `webhook_url`, which is the registered URL, wherever the delivery is then sent."""
        body, headers = json_body(event), {"Content-Type": "application/json", "square-environment": "Sandbox"}
        if secrets:
            digest = hmac.digest(secrets[-1].encode(), (self.webhook_url or "").encode() + body, "sha256")
            headers["x-square-hmacsha256-signature"] = base64.b64encode(digest).decode()
        return headers, body

    # Objects.

    def _shown(self, payment: Payment) -> Json:
        totals, currency = payment.totals, payment.currency
        due, refunded = _money(_total(payment), currency), totals.refunded + totals.refund_pending
        fits = len(payment.reference or "") <= _REFERENCE_MAX
        return present(
            {
                "id": payment.id,
                "created_at": iso_time(payment.created),
                "amount_money": due,
                "total_money": due,
                "approved_money": _money(payment.amount if payment.of("charge", "succeeded") else 0, currency),
                "refunded_money": _money(refunded, currency) if refunded else None,
                "refund_ids": [refund.id for refund in payment.of("refund")] or None,
                "status": payment.raw_status or _STATUSES[payment.state],
                "source_type": "CARD",
                "location_id": _LOCATION,
                "customer_id": payment.method.customer if payment.method else None,
                "reference_id": payment.reference if fits else None,
                "note": payment.tags.get("tillwatch") if self.has_lookup else None,
            }
        )

    def _refund_object(self, entry: Entry) -> Json:
        reason = entry.tags.get("tillwatch") if self.has_lookup else None
        fields = {"status": _REFUND_STATUSES[entry.state], "payment_id": entry.payment, "reason": reason}
        return _entry_object(entry) | present(fields)

    # Reads and lists.

    @route("GET", "/v2/payments/{id}", "read")
    def _read_payment(self, call: Call) -> Answer:
        return answer({"payment": self._shown(self.find(call))})

    @route("GET", "/v2/refunds/{id}", "read", part=True)
    def _read_refund(self, call: Call) -> Answer:
        return answer({"refund": self._refund_object(self.entry(call, "refund")[1])})

    @route("GET", "/v2/disputes/{id}", "read", part=True)
    def _read_dispute(self, call: Call) -> Answer:
        return answer({"dispute": _dispute(self.entry(call, "dispute")[1])})

    @route("GET", "/v2/payments", "list")
    def _list_payments(self, call: Call) -> Answer:
        since, amount = self._seconds(call.params.get("begin_time")), call.params.get("total")
        here = self.has_lookup and call.params.get("location_id", _LOCATION) == _LOCATION
        recent = (each for each in reversed(self.ledger.payments.values()) if here and each.created >= since)
        rows = (self._shown(each) for each in recent if amount in (None, str(_total(each))))
        return self._cursor_page("payments", rows, call.params)

    @route("POST", "/v2/events", "events")
    def _search_events(self, call: Call) -> Answer:
        wanted = (self.field(call.json, "query", dict) or {}).get("filter", {})
        since = max(self._seconds(wanted.get("created_at", {}).get("start_at")), self.ledger.now() - _EVENT_SECONDS)
        rows = (
            event.payload
            for event in reversed(self.events)
            if event.type in wanted.get("event_types", [event.type])
            and self.account_id in wanted.get("merchant_ids", [self.account_id])
            and self._seconds(event.payload["created_at"]) >= since
        )
        return self._cursor_page("events", rows, call.json)

    def _seconds(self, text: str | None) -> float:
        try:
            return datetime.fromisoformat(text).timestamp() if text else 0
        except ValueError:
            raise self.invalid("time") from None

    def _cursor_page(self, name: str, rows: Iterator[Json], asked: Json) -> Answer:
        start = int(asked.get("cursor", 0))
        end = start + min(int(asked.get("limit", 100)), 100)
        page = list(islice(rows, start, end))
        return answer(present({name: page or None, "cursor": str(end) if next(rows, None) else None}))

    # Money calls.

    @route("POST", "/v2/payments/{id}/complete", "capture")
    def _complete(self, call: Call) -> Answer:
        self.ledger.capture(self.find(call), None, call.caller)
        return self._read_payment(call)

    @route("POST", "/v2/payments/{id}/cancel", "void")
    def _cancel(self, call: Call) -> Answer:
        if not self.find(call).held:
            raise Rejected(400, "Only an APPROVED payment can be canceled.")
        self.ledger.void(self.find(call), call.caller)
        return self._read_payment(call)

    @route("POST", "/v2/refunds", "refund")
    def _refund(self, call: Call) -> Answer:
        payment, (amount, currency) = self.find(call), self._amount(call)
        if currency != payment.currency:
            return self.error(400, "The currency is not the payment's.", code="CURRENCY_MISMATCH")
        if payment.of("dispute", "pending", "succeeded"):
            code = "PAYMENT_NOT_REFUNDABLE_DUE_TO_DISPUTE"
            return self.error(400, "The payment is disputed.", category="REFUND_ERROR", code=code)
        tags = present({"tillwatch": self.field(call.json, "reason", str, longest=192)})
        refund = self.ledger.refund(payment, amount, call.caller, pending=self.pending_refunds, tags=tags)
        return answer({"refund": self._refund_object(refund)})

    @route("POST", "/v2/payments", "charge")
    def _charge(self, call: Call) -> Answer:
        method = self.methods.get(self.field(call.json, "source_id", str, required=True))
        if method is None or method.customer != call.json.get("customer_id"):
            raise Rejected(404, "The customer has no such card.")
        payment = self.ledger.open(
            *self._amount(call),
            method=method,
            reference=self.field(call.json, "reference_id", str, longest=_REFERENCE_MAX),
            tags=present({"tillwatch": self.field(call.json, "note", str)}),
        )
        outcome: Outcome = method.outcome(capture=call.json.get("autocomplete", True))
        self.ledger.attempt(payment, outcome, call.caller)
        if payment.state == "failed":
            return self.error(402, "Authorization error: 'GENERIC_DECLINE'", payment=self._shown(payment))
        return answer({"payment": self._shown(payment)})

    def _amount(self, call: Call) -> tuple[int, str]:
        given = self.field(call.json, "amount_money", dict, required=True)
        return self.field(given, "amount", int, required=True), self.field(given, "currency", str, required=True)


def _money(amount: int, currency: str) -> Json:
    return {"amount": amount, "currency": currency}


def _total(payment: Payment) -> int:
    return payment.captured or payment.amount


def _entry_object(entry: Entry) -> Json:
    return {
        "id": entry.id,
        "amount_money": _money(entry.amount, entry.currency),
        "created_at": iso_time(entry.created),
        "location_id": _LOCATION,
    }


def _dispute(entry: Entry) -> Json:
    fields = {"state": _DISPUTE_STATES[entry.state], "disputed_payment": {"payment_id": entry.payment}}
    return _entry_object(entry) | fields


MERCHANT = SquareMerchant
