"""Checkout.com's API and webhooks."""

from dataclasses import replace
from typing import Any

from sandbox.books import Change
from sandbox.card_gateway import CardMerchant, hex_signed, iso_time, present
from sandbox.payments import Entry, Kind, Payment, Refusal
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, answer, random_text, route

_ALPHABET = "abcdefghijklmnopqrstuvwxyz234567"
_ID_SHAPES = {
    "account": ("cli_", 26),
    "api_key": ("sk_sbox_", 27),
    "payment": ("pay_", 26),
    "dispute": ("dsp_", 22),
    "event": ("evt_", 26),
    "customer": ("cus_", 26),
    "method": ("src_", 26),
    "webhook_secret": ("", 36),
}
_THREE_DECIMALS = ("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND")
_ACTION_TYPES = {"charge": "Authorization", "capture": "Capture", "refund": "Refund", "void": "Void"}
_DISPUTE_STATUSES = {"pending": "evidence_required", "succeeded": "lost", "failed": "won"}
_EVENTS = {
    "charge": {"pending": "pending", "succeeded": "approved", "failed": "declined"},
    "capture": {"pending": "capture_pending", "succeeded": "captured", "failed": "capture_declined"},
    "refund": {"pending": "refund_pending", "succeeded": "refunded", "failed": "refund_declined"},
    "void": {"succeeded": "voided", "failed": "void_declined"},
}


class CheckoutMerchant(CardMerchant):
    gateway = "checkout"
    key_header = "Cko-Idempotency-Key"
    invalid_status = 422
    multicapture = True
    late_changes = ("captured",)

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        return {"source": super().saved_method(declines, slow)["payment_method"]}

    # Identity, errors and keys.

    def credentials(self) -> Json:
        return {"api_key": self.api_key, "prefix": self.account_id.removeprefix("cli_")[:8]}

    def new_id(self, kind: str) -> str:
        prefix, length = _ID_SHAPES.get(kind, ("act_", 26))
        return prefix + random_text(length, _ALPHABET)

    def amount_step(self, currency: str) -> int:
        return 10 if currency in _THREE_DECIMALS else 1

    def tags_for(self, tag: str, kind: str, amount: int, currency: str) -> dict[str, str]:
        return {"reference": tag}

    def subject(self, call: Call) -> str | None:
        return call.ids.get("id") or call.params.get("payment_id")

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        if status != 422:
            return Answer(status, b"", {})
        codes = [details.get("code") or f"{details.get('field', 'request')}_invalid"]
        return answer({"request_id": random_text(20), "error_type": "request_invalid", "error_codes": codes}, 422)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        if refusal.reason == "too_much":
            return self.error(422, str(refusal), code=f"{call.route.operation}_amount_exceeds_balance")
        return self.error(422 if refusal.reason == "bad_amount" else 403, str(refusal), field="amount")

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        if first.answer is None:
            return super().repeated(call, first)
        if first.answer.status < 300:
            return first.answer
        # Only a success is kept. After anything else the key passes to the new call.
        first.call, first.answer = call, None
        return None

    # Webhooks.

    def announce(self, change: Change) -> None:
        payment, entry = change.payment, change.entry
        if entry is None:
            return
        if entry.kind == "dispute":
            self._emit(f"dispute_{_DISPUTE_STATUSES[entry.state]}", payment, _dispute(payment, entry))
            return
        name = _EVENTS[entry.kind][entry.state]
        if entry.kind == "void" and entry.by == "gateway":
            name = "expired"
        elif entry.kind == "charge" and change.was == "succeeded":
            name, payment.raw_status = "returned", "Returned"
        self._emit_action(name, payment, entry)
        if entry.kind == "charge" and entry.final and entry.state == "succeeded":
            self._emit_action("captured", payment, _automatic_capture(entry))

    def _emit_action(self, name: str, payment: Payment, entry: Entry) -> None:
        shown = self._payment(payment)
        data: Json = {
            key: shown[key] for key in ("id", "currency", "reference", "metadata", "balances") if key in shown
        }
        action = self._action(entry)
        data |= {key: action[key] for key in ("amount", "response_code", "processed_on", "reference") if key in action}
        self._emit(f"payment_{name}", payment, data | {"action_id": entry.id})

    def _emit(self, name: str, payment: Payment, data: Json) -> None:
        event_id, now = self.new_id("event"), iso_time(self.ledger.now())
        payload = {"id": event_id, "type": name, "version": "1.0.29", "created_on": now, "data": data}
        self.emit(Event(event_id, name, payment.id, payload))

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        return hex_signed(event, "Cko-Signature", secrets)

    # Objects.

    def _payment(self, payment: Payment) -> Json:
        totals, scale, url = payment.totals, _scale(payment.currency), f"{self.base_url}/payments/{payment.id}"
        approved = bool(payment.of("charge", "succeeded"))
        ended = approved and not totals.held and not payment.of("capture", "pending")
        balances = {
            "total_authorized": payment.amount if approved else 0,
            "total_voided": payment.amount - totals.captured if ended else 0,
            "available_to_void": totals.held,
            "total_captured": totals.captured,
            "available_to_capture": totals.held,
            "total_refunded": totals.refunded,
            "available_to_refund": totals.refundable,
        }
        return present(
            {
                "id": payment.id,
                "requested_on": iso_time(payment.created),
                "amount": payment.amount * scale,
                "currency": payment.currency,
                "reference": payment.reference,
                "approved": approved,
                "status": payment.raw_status or _status(payment),
                "balances": {name: amount * scale for name, amount in balances.items()},
                "metadata": payment.tags if self.has_lookup else {},
                "_links": {"self": {"href": url}, "actions": {"href": f"{url}/actions"}},
            }
        )

    def _action(self, entry: Entry) -> Json:
        tags = dict(entry.tags) if self.has_lookup else {}
        return present(
            {
                "id": entry.id,
                "type": _ACTION_TYPES[entry.kind],
                "processed_on": iso_time(entry.created),
                "amount": entry.amount * _scale(entry.currency),
                "approved": None if entry.state == "pending" else entry.state == "succeeded",
                "response_code": "20005" if entry.state == "failed" else "10000",
                "reference": tags.pop("reference", None),
                "metadata": tags,
            }
        )

    # Reads and lists.

    @route("GET", "/payments/{id}", "read")
    def _read_payment(self, call: Call) -> Answer:
        return answer(self._payment(self.find(call)))

    @route("GET", "/payments/{id}/actions", "read", part=True)
    def _list_actions(self, call: Call) -> Answer:
        payment = self.find(call)
        entries = [entry for entry in payment.entries if entry.kind != "dispute"]
        if payment.charge and payment.charge.final and payment.charge.state == "succeeded":
            entries.insert(1, _automatic_capture(payment.charge))
        return answer([self._action(entry) for entry in reversed(entries)])

    @route("GET", "/disputes", "read", part=True)
    def _list_disputes(self, call: Call) -> Answer:
        payments = [self.find(call)] if call.payment else self.ledger.payments.values()
        return self._list(call, [_dispute(payment, entry) for payment in payments for entry in payment.of("dispute")])

    @route("GET", "/payments", "list")
    def _list_payments(self, call: Call) -> Answer:
        reference = self.field(call.params, "reference", str, required=True)
        payments = self.ledger.payments.values() if self.has_lookup else ()
        return self._list(call, [self._payment(payment) for payment in payments if payment.reference == reference])

    def _list(self, call: Call, rows: list[Json]) -> Answer:
        return answer({"total_count": len(rows), "data": self.page(call, reversed(rows), "limit", "skip")})

    # Money calls.

    @route("POST", "/payments/{id}/captures", "capture")
    def _capture(self, call: Call) -> Answer:
        final = self.field(call.json, "capture_type", str) != "NonFinal"
        payment, pending, tags = self.find(call), self.pending_captures, self._tags(call)
        amount = self._amount(call, payment.currency)
        if call.declined and payment.held:
            return self._decline(call, "capture", amount or payment.held)
        return self._accepted(
            self.ledger.capture(payment, amount, call.caller, final=final, pending=pending, tags=tags)
        )

    @route("POST", "/payments/{id}/refunds", "refund")
    def _refund(self, call: Call) -> Answer:
        payment, tags = self.find(call), self._tags(call)
        amount = self._amount(call, payment.currency)
        if call.declined and payment.captured:
            return self._decline(call, "refund", amount or payment.captured)
        return self._accepted(self.ledger.refund(payment, amount, call.caller, pending=self.pending_refunds, tags=tags))

    @route("POST", "/payments/{id}/voids", "void")
    def _void(self, call: Call) -> Answer:
        payment = self.find(call)
        if not payment.held:
            raise Rejected(403, "Void not allowed.")
        return self._accepted(self.ledger.void(payment, call.caller, tags=self._tags(call)))

    @route("POST", "/payments", "charge")
    def _charge(self, call: Call) -> Answer:
        method = self.methods.get(self.field(self.field(call.json, "source", dict, required=True), "id", str))
        currency = self.field(call.json, "currency", str, required=True)
        if method is None:
            raise self.invalid("source_id")
        if call.json.get("merchant_initiated") and call.json.get("payment_type", "Regular") == "Regular":
            raise self.invalid("payment_type")
        payment = self.ledger.open(
            self._amount(call, currency) or 0,
            currency,
            reference=self.field(call.json, "reference", str, longest=80),
            tags=self.field(call.json, "metadata", dict) or {},
            method=method,
            multicapture=True,
        )
        self.ledger.attempt(payment, method.outcome(capture=call.json.get("capture", True)), call.caller)
        action = self._action(payment.entries[0])
        document = self._payment(payment) | {"action_id": action["id"], "response_code": action["response_code"]}
        return answer(document, 202 if payment.state == "processing" else 201)

    def _amount(self, call: Call, currency: str) -> int | None:
        amount: int | None = self.field(call.json, "amount", int)
        if amount is not None and (amount % _scale(currency) or amount >= 10**9):
            raise self.invalid("amount")
        return None if amount is None else amount // _scale(currency)

    def _tags(self, call: Call) -> dict[str, str]:
        reference = self.field(call.json, "reference", str, longest=50)
        return present({**(self.field(call.json, "metadata", dict) or {}), "reference": reference})

    def _decline(self, call: Call, kind: Kind, amount: int) -> Answer:
        """The issuer's refusal comes only after the call was accepted."""
        entry = self.ledger.record(self.find(call), kind, amount, "failed", call.caller, tags=self._tags(call))
        return self._accepted(entry)

    def _accepted(self, entry: Entry) -> Answer:
        links = {"payment": {"href": f"{self.base_url}/payments/{entry.payment}"}}
        return answer(present({"action_id": entry.id, "reference": entry.tags.get("reference"), "_links": links}), 202)


def _scale(currency: str) -> int:
    return 100 if currency == "CLP" else 1


def _automatic_capture(charge: Entry) -> Entry:
    """A payment that is captured at once still has an action for it."""
    return replace(charge, kind="capture", id="act_" + charge.id[:3:-1])


def _status(payment: Payment) -> str:
    totals = payment.totals
    if totals.refunded:
        return "Refunded" if totals.refunded >= totals.captured else "Partially Refunded"
    if totals.captured:
        return "Captured" if totals.captured == payment.amount else "Partially Captured"
    if voids := payment.of("void", "succeeded"):
        return "Expired" if voids[0].by == "gateway" else "Voided"
    if payment.of("charge", "succeeded"):
        return "Authorized"
    return "Pending" if payment.of("charge", "pending") else "Declined"


def _dispute(payment: Payment, entry: Entry) -> Json:
    return {
        "id": entry.id,
        "category": "fraudulent",
        "status": _DISPUTE_STATUSES[entry.state],
        "amount": entry.amount * _scale(entry.currency),
        "currency": entry.currency,
        "payment_id": payment.id,
        "received_on": iso_time(entry.created),
    }


MERCHANT = CheckoutMerchant
