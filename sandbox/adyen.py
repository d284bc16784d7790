"""Adyen's Checkout API and standard webhook. Nothing can be read: all that is known comes as notifications."""

import base64
import hashlib
import hmac
import json
import string
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sandbox.account import Host, Level
from sandbox.books import Change
from sandbox.merchant import Merchant
from sandbox.payments import Entry, Kind, Outcome, Payment, Refusal
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, answer, random_text, route

# Adyen's units, and ISO 4217's, in one sum of money.
_SCALES = {"CLP": (100, 1), "ISK": (100, 1), "CVE": (1, 100), "IDR": (1, 100)}
_ERRORS = {401: ("000", "security"), 403: ("901", "security"), 409: ("704", "validation"), 422: ("702", "validation")}
_RESULT_CODES = {"captured": "Authorised", "authorized": "Authorised", "processing": "Received", "failed": "Refused"}
_DISPUTE_CODES = {"pending": "NOTIFICATION_OF_CHARGEBACK", "succeeded": "CHARGEBACK", "failed": "CHARGEBACK_REVERSED"}
_KEY_LENGTH_MAX = 64
_REFERENCE_LENGTH_MAX = 80


class AdyenMerchant(Merchant):
    """Set `capture_mode` and `multiple_captures` before calling `account()`."""

    gateway = "adyen"

    def __init__(self, host: Host, level: Level) -> None:
        super().__init__(host, level)
        self.capture_mode = "manual"
        self.multiple_captures = False

    def account(self) -> Json:
        several = {"partial_captures": "multiple"} if self.multiple_captures else {}
        return {**super().account(), "capture_mode": self.capture_mode, **several}

    def pay(
        self,
        amount: int,
        currency: str = "USD",
        reference: str | None = None,
        outcome: Outcome = "captured",
        multicapture: bool = False,
        reference_key: str = "order_id",
        live: bool = False,
    ) -> str:
        if outcome == "authorized" and self.capture_mode == "automatic":
            raise Refusal("wrong_state", "This account captures every payment automatically.")
        if multicapture and not self.multiple_captures:
            raise Refusal("single_capture", "Multiple captures are a setting of the account: set multiple_captures.")
        return super().pay(amount, currency, reference, outcome, self.multiple_captures, reference_key, live)

    def show_status(self, pid: str, status: str | None) -> None:
        raise Refusal("wrong_state", "Adyen has no call that shows a payment's status.")

    def recapture(self, capture_id: str) -> None:
        """Adyen's own retry of a failed capture. Its notification repeats every signed field of the first."""
        with self.lock:
            entry = self.ledger.entries[capture_id]
            entry.state = "succeeded"
            self._notify("CAPTURE", self.ledger.payments[entry.payment], entry, reason="Transaction Recaptured")

    # Identity, errors and keys.

    @classmethod
    def credential(cls, call: Call) -> str:
        return call.headers.get("X-API-Key", "")

    def credentials(self) -> Json:
        return {"api_key": self.api_key, "merchant_account": self.account_id}

    def new_id(self, kind: str) -> str:
        match kind:
            case "webhook_secret":
                return random_text(64, "0123456789ABCDEF")
            case "account":
                return f"Shop{random_text(10)}ECOM"
            case "api_key":
                return f"AQE{random_text(60)}"
        return random_text(16, string.ascii_uppercase + string.digits)

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        method = super().saved_method(declines, slow)
        return {"shopper_reference": method["customer"], "stored_payment_method_id": method["payment_method"]}

    def amount_step(self, currency: str) -> int:
        return _SCALES.get(currency, (1, 1))[1]

    def tags_for(self, tag: str, kind: str, amount: int, currency: str) -> dict[str, str]:
        return {"reference": tag}

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        code, kind = _ERRORS.get(status, ("905", "internal") if status >= 500 else ("702", "validation"))
        return answer({"status": status, "errorCode": code, "errorType": kind, "message": message, **details}, status)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        return self.error(422, str(refusal), errorCode="137" if refusal.reason == "bad_amount" else "167")

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        # Adyen does not say that it compares a repeat with the first request.
        return first.answer or self.error(409, "The request is already processed or in progress.")

    # Webhooks.

    def announce(self, change: Change) -> None:
        payment, entry = change.payment, change.entry
        if entry is None:
            return
        if entry.kind == "charge":
            self._announce_charge(payment, entry, taken_back=change.was == "succeeded")
        elif entry.kind == "dispute":
            self._notify(_DISPUTE_CODES[entry.state], payment, entry)
        elif entry.state != "pending":
            code = "CANCELLATION" if entry.kind == "void" else entry.kind.upper()
            if entry.by == "gateway":
                self._notify("EXPIRE", payment)
            elif change.was == "succeeded":
                self._notify(f"{code}_FAILED", payment, entry)
            else:
                self._notify(code, payment, entry, success=entry.state == "succeeded")
                if (
                    code == "CAPTURE"
                    and payment.multicapture
                    and not payment.held
                    and payment.captured < payment.amount
                ):
                    self._notify("EXPIRE", payment)

    def _announce_charge(self, payment: Payment, charge: Entry, *, taken_back: bool) -> None:
        if taken_back:
            for capture in [charge] if charge.final else payment.of("capture"):
                self._notify("CAPTURE_FAILED", payment, capture)
            if not charge.final:
                self._notify("EXPIRE", payment)
        elif charge.state == "pending":
            self._notify("PENDING", payment)
        else:
            self._notify("AUTHORISATION", payment, success=charge.state == "succeeded")
            # An automatic capture is silent. Where the account has none, the shop's checkout has captured at once.
            if payment.captured and self.capture_mode == "manual" and charge.by != "api":
                self._notify("CAPTURE", payment, charge)

    def _notify(
        self, code: str, payment: Payment, entry: Entry | None = None, *, success: bool = True, reason: str = ""
    ) -> None:
        own_reference = entry.tags.get("reference") if entry and self.has_lookup else None
        item: Json = {
            "amount": _amount(entry.amount if entry else payment.amount, payment.currency),
            "eventCode": code,
            "eventDate": datetime.fromtimestamp(self.ledger.now(), UTC).isoformat(timespec="seconds"),
            "merchantAccountCode": self.account_id,
            "merchantReference": own_reference or payment.reference or "",
            "paymentMethod": "visa",
            "pspReference": entry.id if entry else payment.id,
            "reason": reason if success else "Refused",
            "success": json.dumps(success),
            **({"originalReference": payment.id} if entry else {}),
        }
        event_id = "sha256:" + hashlib.sha256(_signed(item)).hexdigest()
        self.emit(Event(event_id, code, payment.id, {"live": json.dumps(payment.live), "item": item}))

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        item = dict(event.payload["item"])
        for secret in secrets[:1]:  # An item has room for one signature.
            signature = hmac.digest(bytes.fromhex(secret), _signed(item), "sha256")
            item["additionalData"] = {"hmacSignature": base64.b64encode(signature).decode()}
        body = {"live": event.payload["live"], "notificationItems": [{"NotificationRequestItem": item}]}
        return {"Content-Type": "application/json; charset=utf-8"}, json.dumps(body).encode()

    # Calls.

    @route("POST", "/v72/paymentMethods", "other")
    def _payment_methods(self, call: Call) -> Answer:
        self._validate(call)
        return answer({"paymentMethods": [{"name": "Cards", "type": "scheme"}]})

    @route("POST", "/v72/payments/{id}/captures", "capture")
    def _capture(self, call: Call) -> Answer:
        def act(payment: Payment, amount: int, tags: dict[str, str]) -> Entry:
            final = not payment.multicapture
            return self.ledger.capture(
                payment, amount, call.caller, final=final, pending=self.pending_captures, tags=tags
            )

        return self._modify(call, "capture", act)

    @route("POST", "/v72/payments/{id}/refunds", "refund")
    def _refund(self, call: Call) -> Answer:
        def act(payment: Payment, amount: int, tags: dict[str, str]) -> Entry:
            return self.ledger.refund(payment, amount, call.caller, pending=self.pending_refunds, tags=tags)

        return self._modify(call, "refund", act)

    @route("POST", "/v72/payments/{id}/cancels", "void")
    def _cancel(self, call: Call) -> Answer:
        return self._modify(call, "void", lambda payment, _, tags: self.ledger.void(payment, call.caller, tags=tags))

    def _modify(self, call: Call, kind: Kind, act: Callable[[Payment, int, dict[str, str]], Entry]) -> Answer:
        self._validate(call, *(() if kind == "void" else ("amount",)))
        payment = self.ledger.payments.get(call.ids["id"])
        if payment is None or call.declined:
            raise Refusal("wrong_state", "The original payment cannot be modified.")
        amount = payment.amount if kind == "void" else self._iso_amount(call, payment.currency)
        tags: dict[str, str] = {"reference": call.json["reference"]} if "reference" in call.json else {}
        try:
            entry = act(payment, amount, tags)
        except Refusal:
            # Adyen takes the request all the same, and rejects it by notification.
            entry = self.ledger.record(payment, kind, amount, "failed", call.caller, tags=tags)
        echoed: Json = {
            name: call.json[name] for name in ("merchantAccount", "amount", "reference") if name in call.json
        }
        return answer(
            {**echoed, "paymentPspReference": payment.id, "pspReference": entry.id, "status": "received"}, 201
        )

    @route("POST", "/v72/payments", "charge")
    def _charge(self, call: Call) -> Answer:
        self._validate(call, "amount", "reference", "returnUrl", "paymentMethod", "shopperReference")
        body, currency = call.json, call.json["amount"].get("currency", "")
        method = self.methods.get(body["paymentMethod"].get("storedPaymentMethodId"))
        if method is None or method.customer != body["shopperReference"]:
            raise Rejected(422, "The shopper has no such stored payment method.", errorCode="800")
        manual = self.capture_mode == "manual" and "captureDelayHours" not in body
        manual = manual or body.get("additionalData", {}).get("manualCapture") == "true"
        payment = self.ledger.open(
            self._iso_amount(call, currency),
            currency,
            reference=body["reference"],
            method=method,
            manual_capture=manual,
            multicapture=self.multiple_captures,
        )
        self.ledger.attempt(payment, method.outcome(capture=not manual), call.caller)
        result = {"pspReference": payment.id, "merchantReference": payment.reference}
        why = {"refusalReason": "Refused", "refusalReasonCode": "2"} if payment.state == "failed" else {}
        return answer({**result, "resultCode": _RESULT_CODES[payment.state], **why})

    def _validate(self, call: Call, *required: str) -> None:
        if call.json.get("merchantAccount") != self.account_id:
            raise Rejected(403, "The merchant account is not valid.")
        for name in required:
            if not call.json.get(name):
                raise Rejected(422, f"The field {name} is required.")
        if len(call.key or "") > _KEY_LENGTH_MAX or len(call.json.get("reference", "")) > _REFERENCE_LENGTH_MAX:
            raise Rejected(422, "The idempotency key or the reference is too long.")

    def _iso_amount(self, call: Call, currency: str) -> int:
        value = call.json["amount"].get("value")
        adyens, isos = _SCALES.get(currency, (1, 1))
        if type(value) is not int or value <= 0 or value % adyens or call.json["amount"].get("currency") != currency:
            raise Refusal("bad_amount", "The amount is not valid.")
        return value // adyens * isos


def _amount(amount: int, currency: str) -> Json:
    adyens, isos = _SCALES.get(currency, (1, 1))
    return {"currency": currency, "value": amount * adyens // isos}


def _signed(item: Json) -> bytes:
    fields = {**item, **item["amount"]}
    names = "pspReference originalReference merchantAccountCode merchantReference value currency eventCode success"
    return ":".join(str(fields.get(name, "")) for name in names.split()).encode()


MERCHANT = AdyenMerchant
