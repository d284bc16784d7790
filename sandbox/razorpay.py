"""Razorpay's API and webhooks."""

import base64
from typing import Any

from sandbox.account import Host, Level
from sandbox.books import Change
from sandbox.card_gateway import CardMerchant, hex_signed
from sandbox.payments import Entry, Payment, Refusal
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, answer, random_text, route

_PREFIXES = {"account": "acc", "payment": "pay", "refund": "rfnd", "dispute": "disp", "customer": "cust"}
_THREE_DECIMALS = ("BHD", "IQD", "JOD", "KWD", "OMR", "TND")
_STATUSES = {"processing": "created", "voided": "refunded"}
_REFUND_STATUSES = {"pending": "pending", "succeeded": "processed", "failed": "failed"}
_DISPUTE_STATUSES = {"pending": "open", "succeeded": "lost", "failed": "won"}
_REFUSALS = {
    "too_much": "The refund amount provided is greater than amount captured.",
    "already_refunded": "The payment has been fully refunded already.",
}


class RazorpayMerchant(CardMerchant):
    gateway = "razorpay"
    key_header = "X-Refund-Idempotency"
    late_changes = ("failed",)

    def __init__(self, host: Host, level: Level) -> None:
        super().__init__(host, level)
        self._orders: dict[str, Json] = {}
        self._order_of: dict[str, str] = {}

    def capture(
        self, pid: str, amount: int | None = None, final: bool = True, tag: str | None = None, pending: bool = False
    ) -> str:
        if pending or amount not in (None, self.ledger.payments[pid].amount):
            self.cannot("capture a part of a payment, or leave a capture pending")
        return super().capture(pid, amount, final)

    def void(self, pid: str) -> str:
        self.cannot("void a payment")

    def settle(self, movement_id: str, succeeded: bool = True) -> None:
        if self.ledger.entries[movement_id].kind in ("capture", "void"):
            self.cannot("undo a capture or a lapse")
        super().settle(movement_id, succeeded)

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        method = super().saved_method(declines, slow)
        return {"customer": method["customer"], "token": method["payment_method"]}

    # Identity, errors and keys.

    @classmethod
    def credential(cls, call: Call) -> str:
        try:
            return base64.b64decode(call.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        except ValueError:
            raise Rejected(401, "Authentication failed") from None

    def credentials(self) -> Json:
        key_id, _, key_secret = self.api_key.partition(":")
        return {"key_id": key_id, "key_secret": key_secret, "account_id": self.account_id}

    def new_id(self, kind: str) -> str:
        if kind == "api_key":
            return f"rzp_test_{random_text(14)}:{random_text(24)}"
        return f"{_PREFIXES.get(kind, 'token' if kind == 'method' else kind)}_{random_text(14)}"

    def amount_step(self, currency: str) -> int:
        return 10 if currency in _THREE_DECIMALS else 1

    def tags_for(self, tag: str, kind: str, amount: int, currency: str) -> dict[str, str]:
        return {"receipt": tag}

    def idempotency_key(self, call: Call) -> str | None:
        return super().idempotency_key(call) if call.route.operation == "refund" else None

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        if status == 404:
            status, message = 400, "The id provided does not exist"
        code = "SERVER_ERROR" if status >= 500 else "BAD_REQUEST_ERROR"
        error = {"code": code, "description": message, "source": "NA", "step": "NA", "reason": "NA", "metadata": {}}
        return answer({"error": error | details}, status)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        return self.error(400, _REFUSALS.get(refusal.reason, str(refusal)))

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        if first.answer is None:
            return self.error(409, "Another request with the same idempotency key is still in progress.")
        if (call.path, call.body) != (first.call.path, first.call.body):
            return self.error(409, "Different request with the same idempotency key has already been processed.")
        return first.answer

    # Webhooks.

    def announce(self, change: Change) -> None:
        payment, entry = change.payment, change.entry
        if entry is None:
            return
        if entry.kind == "dispute":
            status = "created" if change.was is None else _DISPUTE_STATUSES[entry.state]
            self._emit(f"payment.dispute.{status}", payment, dispute=_dispute(entry))
        elif entry.kind in ("refund", "void"):
            if change.was is None:
                self._emit("refund.created", payment, refund=self._refund_object(entry))
            if entry.state != "pending":
                self._emit(f"refund.{_REFUND_STATUSES[entry.state]}", payment, refund=self._refund_object(entry))
        elif entry.state == "failed":
            self._emit("payment.failed", payment)
        elif entry.state == "succeeded":
            if entry.kind == "charge":
                self._emit("payment.authorized", payment)
            if entry.final:
                self._emit("payment.captured", payment)

    def _emit(self, name: str, payment: Payment, **entities: Json) -> None:
        entities["payment"] = self._shown(payment)
        payload = {
            "entity": "event",
            "account_id": self.account_id,
            "event": name,
            "contains": list(entities),
            "payload": {kind: {"entity": entity} for kind, entity in entities.items()},
            "created_at": int(self.ledger.now()),
        }
        self.emit(Event(random_text(14), name, payment.id, payload))

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        headers, body = hex_signed(event, "X-Razorpay-Signature", secrets)
        return headers | {"X-Razorpay-Event-Id": event.id}, body

    # Objects.

    def _shown(self, payment: Payment) -> Json:
        refunded = payment.total("refund", "succeeded", "pending") + payment.total("void", "succeeded")
        status = "refunded" if refunded == payment.amount else _STATUSES.get(payment.state, payment.state)
        notes = {payment.reference_key: payment.reference} if payment.reference else {}
        return {
            "id": payment.id,
            "entity": "payment",
            "amount": payment.amount,
            "currency": payment.currency,
            "status": payment.raw_status or status,
            "order_id": self._order_of.get(payment.id),
            "method": "card",
            "captured": payment.captured > 0,
            "amount_refunded": refunded,
            "refund_status": ("full" if refunded == payment.amount else "partial") if refunded else None,
            "notes": notes | (payment.tags if self.has_lookup else {}) or [],
            "created_at": int(payment.created),
        }

    def _refund_object(self, entry: Entry) -> Json:
        """A lapsed authorization shows as a refund too."""
        notes = dict(entry.tags) if self.has_lookup else {}
        fields = {"status": _REFUND_STATUSES[entry.state], "receipt": notes.pop("receipt", None)}
        return {**_entry_object(entry, "refund"), **fields, "notes": notes or []}

    def _collection(self, call: Call, rows: list[Json]) -> Answer:
        items = self.page(call, reversed(rows), "count", "skip")
        return answer({"entity": "collection", "count": len(items), "items": items})

    def _order(self, order_id: str) -> Json:
        if order_id not in self._orders:
            raise Rejected(404, "No such order.")
        return self._orders[order_id]

    # Reads and lists.

    @route("GET", "/v1/payments/{id}", "read")
    def _read_payment(self, call: Call) -> Answer:
        return answer(self._shown(self.find(call)))

    @route("GET", "/v1/payments/{id}/refunds", "read", part=True)
    def _list_refunds(self, call: Call) -> Answer:
        payment = self.find(call)
        return self._collection(call, [self._refund_object(each) for each in payment.of("refund") + payment.of("void")])

    @route("GET", "/v1/disputes/{id}", "read", part=True)
    def _read_dispute(self, call: Call) -> Answer:
        return answer(_dispute(self.entry(call, "dispute")[1]))

    @route("GET", "/v1/orders/{order}", "read", part=True)
    def _read_order(self, call: Call) -> Answer:
        return answer(self._order(call.ids["order"]))

    @route("GET", "/v1/orders/{order}/payments", "read", part=True)
    def _list_order_payments(self, call: Call) -> Answer:
        order = self._order(call.ids["order"])
        mine = [pid for pid, order_id in self._order_of.items() if order_id == order["id"]]
        return self._collection(call, [self._shown(self.ledger.payments[pid]) for pid in mine])

    @route("GET", "/v1/orders", "list")
    def _list_orders(self, call: Call) -> Answer:
        orders, receipt = self._orders.values() if self.has_lookup else (), call.params.get("receipt", "")
        return self._collection(call, [order for order in orders if receipt in (order["receipt"] or "")])

    @route("GET", "/v1/payments", "list")
    def _list_payments(self, call: Call) -> Answer:
        return self._collection(call, [self._shown(each) for each in self.ledger.payments.values() if self.has_lookup])

    # Money calls.

    @route("POST", "/v1/payments/{id}/capture", "capture")
    def _capture(self, call: Call) -> Answer:
        payment = self.find(call)
        if (call.json.get("amount"), call.json.get("currency")) != (payment.amount, payment.currency):
            raise Rejected(400, "Capture amount must be equal to the amount authorized.")
        self.ledger.capture(payment, None, call.caller)
        return answer(self._shown(payment))

    @route("POST", "/v1/payments/{id}/refund", "refund")
    def _refund(self, call: Call) -> Answer:
        payment, amount = self.find(call), self.field(call.json, "amount", int)
        if extra := set(call.json) - {"amount", "speed", "notes", "receipt"}:
            raise Rejected(400, f"{', '.join(sorted(extra))} is/are not required and should not be sent.")
        tags = dict(self.field(call.json, "notes", dict) or {})
        if receipt := self.field(call.json, "receipt", str, longest=40):
            tags["receipt"] = receipt
            if self.level != "no_keys" and any(each.tags.get("receipt") == receipt for each in payment.of("refund")):
                raise Rejected(400, "Duplicate receipt found for this refund request.")
        if payment.currency == "INR" and amount is not None and amount < 100:
            raise Rejected(400, "The amount must be at least INR 1.00.")
        if payment.of("dispute", "pending"):
            raise Rejected(400, "The payment is under dispute, and cannot be refunded.")
        refund = self.ledger.refund(payment, amount, call.caller, pending=self.pending_refunds, tags=tags)
        return answer(self._refund_object(refund))

    @route("POST", "/v1/orders", "other")
    def _create_order(self, call: Call) -> Answer:
        order = {
            "id": self.new_id("order"),
            "entity": "order",
            "amount": self.field(call.json, "amount", int, required=True),
            "currency": self.field(call.json, "currency", str, required=True),
            "receipt": self.field(call.json, "receipt", str, longest=40),
            "payment_capture": call.json.get("payment_capture", True),
            "status": "created",
            "notes": self.field(call.json, "notes", dict) or [],
            "created_at": int(self.ledger.now()),
        }
        self._orders[order["id"]] = order
        return answer(order)

    @route("POST", "/v1/payments/create/recurring", "charge")
    def _charge(self, call: Call) -> Answer:
        order = self._order(self.field(call.json, "order_id", str, required=True))
        method = self.methods.get(self.field(call.json, "token", str, required=True))
        if method is None or method.customer != call.json.get("customer_id"):
            raise self.invalid("token")
        if (call.json.get("amount"), call.json.get("currency")) != (order["amount"], order["currency"]):
            raise self.invalid("amount")
        if any(self.ledger.payments[pid].captured for pid, each in self._order_of.items() if each == order["id"]):
            raise Rejected(400, "This order has already been paid.")
        notes = self.field(call.json, "notes", dict) or {}
        payment = self.ledger.open(order["amount"], order["currency"], method=method, tags=notes)
        self._order_of[payment.id] = order["id"]
        self.ledger.attempt(payment, method.outcome(capture=bool(order["payment_capture"])), call.caller)
        return answer({"razorpay_payment_id": payment.id, "razorpay_order_id": order["id"]})


def _entry_object(entry: Entry, entity: str) -> Json:
    return {
        "id": entry.id,
        "entity": entity,
        "payment_id": entry.payment,
        "amount": entry.amount,
        "currency": entry.currency,
        "created_at": int(entry.created),
    }


def _dispute(entry: Entry) -> Json:
    deducted = entry.amount if entry.state == "succeeded" else 0
    fields = {"status": _DISPUTE_STATUSES[entry.state], "phase": "chargeback", "amount_deducted": deducted}
    return _entry_object(entry, "dispute") | fields


MERCHANT = RazorpayMerchant
