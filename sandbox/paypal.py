"""PayPal's API and webhooks. A payment is a PayPal order."""

import base64
import json
import threading
import uuid
import zlib
from collections.abc import Callable, Hashable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from urllib.parse import urlencode

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from sandbox.books import Change
from sandbox.merchant import Merchant
from sandbox.payments import Entry, Outcome, Payment, Refusal
from sandbox.paypal_objects import WHOLE_UNITS_ONLY, View, event_type, kind_of, time_text
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, answer, from_decimal, random_text, route

_ID_LETTERS = "0123456789ABCDEFGHJKLMNPRSTUVWXY"
_PREFIXES = {"dispute": "PP-D-", "event": "WH-", "token": "A21AA", "api_key": "E"}
_CERTIFICATES = "/v1/notifications/certs/"
_MAKING_KEY = threading.Lock()
_ERROR_NAMES = {
    400: "INVALID_REQUEST",
    401: "AUTHENTICATION_FAILURE",
    403: "NOT_AUTHORIZED",
    404: "RESOURCE_NOT_FOUND",
    409: "RESOURCE_CONFLICT",
    422: "UNPROCESSABLE_ENTITY",
    429: "RATE_LIMIT_REACHED",
    503: "SERVICE_UNAVAILABLE",
}
_ISSUES = {
    ("capture", "too_much"): "MAX_CAPTURE_AMOUNT_EXCEEDED",
    ("capture", "captured"): "AUTHORIZATION_ALREADY_CAPTURED",
    ("capture", "voided"): "AUTHORIZATION_VOIDED",
    ("refund", "too_much"): "REFUND_AMOUNT_EXCEEDED",
    ("refund", "already_refunded"): "CAPTURE_FULLY_REFUNDED",
    ("refund", "declined"): "REFUND_NOT_ALLOWED",
    ("void", "captured"): "PREVIOUSLY_CAPTURED",
    ("void", "voided"): "PREVIOUSLY_VOIDED",
}


def signing_key() -> rsa.RSAPrivateKey:
    with _MAKING_KEY:  # Two threads that came first together would each get a key of their own.
        return _only_key()


@cache
def _only_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def certificate(subject: str = "messageverificationcerts.sandbox.paypal.com") -> bytes:
    name, now = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, subject)]), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        name, name, signing_key().public_key(), 1, now - timedelta(days=30), now + timedelta(days=365)
    )
    return builder.sign(signing_key(), SHA256()).public_bytes(Encoding.PEM)


class PayPalMerchant(Merchant):
    gateway = "paypal"
    key_header = "PayPal-Request-Id"

    def advance(self, pid: str, outcome: Outcome) -> None:
        with self.lock:
            payment = self.ledger.payments[pid]
            if payment.of("charge", "pending") and outcome == ("captured" if payment.manual_capture else "authorized"):
                raise Refusal("wrong_state", "A pending capture cannot become an authorization, nor the reverse.")
            super().advance(pid, outcome)

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        return {"vault_id": super().saved_method(declines, slow)["payment_method"], "source": "card"}

    def revoke_tokens(self) -> None:
        with self.lock:
            self.valid_credentials -= {each for each in self.valid_credentials if each.startswith(_PREFIXES["token"])}

    # Identity, errors and keys.

    def credentials(self) -> Json:
        return {"client_id": f"A{self.account_id}", "client_secret": self.api_key}

    def new_key(self) -> str:
        # A certificate needs no credentials. Its name stands in for them, so its fetches meet this account's faults.
        self.accept(f"CERT-{self.account_id}")
        return super().new_key()

    @classmethod
    def credential(cls, call: Call) -> str:
        if call.path.startswith(_CERTIFICATES):
            return call.path.removeprefix(_CERTIFICATES)
        scheme, _, value = call.headers.get("Authorization", "").partition(" ")
        if call.path == "/v1/oauth2/token":
            return base64.b64decode(value).decode().partition(":")[2] if scheme == "Basic" else ""
        return value if value.startswith(_PREFIXES["token"]) else ""

    def new_id(self, kind: str) -> str:
        return _PREFIXES.get(kind, "") + random_text(13 if kind == "account" else 17, _ID_LETTERS)

    def amount_step(self, currency: str) -> int:
        return 100 if currency in WHOLE_UNITS_ONLY else 1

    def tags_for(self, tag: str, kind: str, amount: int, currency: str) -> dict[str, str]:
        return {"invoice_id" if kind == "capture" else "custom_id": tag}

    def subject(self, call: Call) -> str | None:
        return call.ids.get("id") or (call.params.get("disputed_transaction_id") if call.method == "GET" else None)

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        issues = [{"issue": details["issue"], "description": message}] if details else []
        name = _ERROR_NAMES.get(status, "INTERNAL_SERVER_ERROR")
        return answer({"name": name, "message": message, "debug_id": random_text(13), "details": issues}, status)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        cause: str = refusal.reason
        if cause == "wrong_state":
            cause = "voided" if self.find(call).of("void") else self.find(call).state
        usual = "CANNOT_BE_ZERO_OR_NEGATIVE" if cause == "bad_amount" else "TRANSACTION_REFUSED"
        return self.error(422, str(refusal), issue=_ISSUES.get((call.route.operation, cause), usual))

    def key_slot(self, call: Call) -> Hashable:
        return call.route.operation, call.key

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        """A repeat gets the latest state of what the first call made, whatever its parameters."""
        if first.answer is None:
            return self.error(409, "A previous request is in progress.", issue="PREVIOUS_REQUEST_IN_PROGRESS")
        if first.answer.status != 201:
            return first.answer
        made = json.loads(first.answer.body)["id"]
        entry = self.ledger.entries.get(made)
        view = View(self.ledger.payments[entry.payment if entry else made], self.base_url, tags=True)
        return _made(call, view.entry(entry) if entry else view.order(), 200)

    # Webhooks.

    def announce(self, change: Change) -> None:
        payment, entry = change.payment, change.entry
        payment.multicapture = True  # As every PayPal authorization is.
        if entry and entry.kind == "refund" and "capture" not in entry.tags:
            # The dashboard draws on the capture that has the most left.
            view = self._view(payment)
            entry.tags["capture"] = max(view.of("capture"), key=view.left_to_refund).id
        if name := event_type(change):
            view = self._view(payment)
            about = payment.charge if entry and entry.kind == "void" else entry
            payload: Json = {
                "id": self.new_id("event"),
                "event_version": "1.0",
                "create_time": time_text(self.ledger.now()),
                "resource_type": kind_of(about) if about else "checkout-order",
                "event_type": name,
                "resource": view.entry(about) if about else view.order(),
            }
            self.emit(Event(payload["id"], name, payment.id, payload))

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        """There is one signature, for the first webhook id. A thin event does not name its order."""
        resource = {k: v for k, v in event.payload["resource"].items() if not (thin and k == "supplementary_data")}
        body = json.dumps(event.payload | {"resource": resource}).encode()
        transmission, sent_at = str(uuid.uuid4()), time_text(timestamp)
        signed = f"{transmission}|{sent_at}|{secrets[0] if secrets else ''}|{zlib.crc32(body)}".encode()
        return {
            "Content-Type": "application/json",
            "PAYPAL-TRANSMISSION-ID": transmission,
            "PAYPAL-TRANSMISSION-TIME": sent_at,
            "PAYPAL-TRANSMISSION-SIG": base64.b64encode(
                signing_key().sign(signed, padding.PKCS1v15(), SHA256())
            ).decode(),
            "PAYPAL-CERT-URL": f"{self.base_url}{_CERTIFICATES}CERT-{self.account_id}",
            "PAYPAL-AUTH-ALGO": "SHA256withRSA",
        }, body

    @route("GET", _CERTIFICATES + "{name}", "other")
    def _certificate(self, call: Call) -> Answer:
        return Answer(200, certificate(), {"Content-Type": "application/x-pem-file"})

    @route("POST", "/v1/oauth2/token", "other")
    def _token(self, call: Call) -> Answer:
        if call.params.get("grant_type") != "client_credentials":
            raise Rejected(400, "The grant type is not supported.")
        return answer({"access_token": self.accept(self.new_id("token")), "token_type": "Bearer", "expires_in": 32400})

    # Reads and lists.

    @route("GET", "/v2/checkout/orders/{id}", "read")
    def _read_order(self, call: Call) -> Answer:
        if call.ids["id"] not in self.ledger.payments:
            raise Rejected(404, "No such order.", issue="INVALID_RESOURCE_ID")
        return answer(self._view(self.find(call)).order())

    @route("GET", "/v2/payments/{kind:authorization|capture|refund}s/{id}", "read", part=True)
    @route("GET", "/v1/customer/{kind:dispute}s/{id}", "read", part=True)
    def _read_entry(self, call: Call) -> Answer:
        entry = self._entry(call, call.ids["kind"])
        return answer(self._view(self.ledger.payments[entry.payment]).entry(entry))

    @route("GET", "/v1/customer/disputes", "read", part=True)
    def _list_disputes(self, call: Call) -> Answer:
        view = self._view(self.find(call))
        rows = view.of("dispute") if call.params["disputed_transaction_id"] == view.disputed_capture else []
        return self._page(call, "items", rows, view.dispute_summary)

    @route("GET", "/v1/notifications/webhooks-events", "events")
    def _list_events(self, call: Call) -> Answer:
        since, name = call.params.get("start_time", ""), call.params.get("event_type")
        rows = [each for each in self.events if each.payload["create_time"] >= since and name in (None, each.type)]
        return self._page(call, "events", rows[::-1], lambda event: event.payload)

    def _page(self, call: Call, name: str, rows: list[Any], render: Callable[[Any], Json]) -> Answer:
        ids, token = [row.id for row in rows], call.params.get("next_page_token")
        start = ids.index(token) if token in ids else 0
        end = start + int(call.params.get("page_size", 10))
        queries = {"self": call.params} | ({"next": call.params | {"next_page_token": ids[end]}} if ids[end:] else {})
        links = [
            {"rel": rel, "href": f"{self.base_url}{call.path}?{urlencode(query)}"} for rel, query in queries.items()
        ]
        return answer({name: [render(row) for row in rows[start:end]], "links": links})

    def _view(self, payment: Payment) -> View:
        return View(payment, self.base_url, tags=self.has_lookup)

    def _entry(self, call: Call, kind: str) -> Entry:
        entry = self.ledger.entries.get(call.ids["id"])
        if entry is None or kind_of(entry) != kind:
            raise Rejected(404, f"No such {kind}.", issue="INVALID_RESOURCE_ID")
        return entry

    # Money calls.

    @route("POST", "/v2/payments/authorizations/{id}/capture", "capture")
    def _capture(self, call: Call) -> Answer:
        self._entry(call, "authorization")
        payment, final = self.find(call), call.json.get("final_capture", False)
        amount, tags = _amount(call.json, payment.currency), self._tags(call.json, "invoice_id")
        entry = self.ledger.capture(payment, amount, call.caller, final=final, pending=self.pending_captures, tags=tags)
        return _made(call, View(payment, self.base_url, tags=True).entry(entry))

    @route("POST", "/v2/payments/authorizations/{id}/void", "void")
    def _void(self, call: Call) -> Answer:
        authorization, payment = self._entry(call, "authorization"), self.find(call)
        if call.declined or not payment.held:
            raise Refusal("declined" if call.declined else "wrong_state", "The authorization cannot be voided.")
        self.ledger.void(payment, call.caller)
        return answer(self._view(payment).entry(authorization)) if _wants_all(call) else Answer(204, b"", {})

    @route("POST", "/v2/payments/captures/{id}/refund", "refund")
    def _refund(self, call: Call) -> Answer:
        capture, payment = self._entry(call, "capture"), self.find(call)
        view = View(payment, self.base_url, tags=True)
        left, amount = view.left_to_refund(capture), _amount(call.json, payment.currency)
        if left <= 0 or (amount or 0) > left:
            raise Refusal("too_much" if left > 0 else "already_refunded", "The capture has too little left to refund.")
        tags = self._tags(call.json, "custom_id", "invoice_id") | {"capture": capture.id}
        amount = left if amount is None else amount
        entry = self.ledger.refund(payment, amount, call.caller, pending=self.pending_refunds, tags=tags)
        return _made(call, view.entry(entry))

    @route("POST", "/v2/checkout/orders", "charge")
    def _charge(self, call: Call) -> Answer:
        try:
            (unit,), (source,) = call.json["purchase_units"], call.json["payment_source"].values()
            currency, at_once = (
                unit["amount"]["currency_code"],
                {"CAPTURE": True, "AUTHORIZE": False}[call.json["intent"]],
            )
        except (KeyError, ValueError):
            raise Rejected(400, "Give an intent, one purchase unit and one source.", issue="INVALID_SYNTAX") from None
        if not call.key:
            raise Rejected(400, "A PayPal-Request-Id is required.", issue="PAYPAL_REQUEST_ID_REQUIRED")
        method = self.methods.get(source.get("vault_id"))
        if method is None:
            raise Rejected(422, "No such saved payment method.", issue="INVALID_VAULT_ID")
        amount, tags = _amount(unit, currency) or 0, self._tags(unit, "custom_id", "invoice_id")
        payment = self.ledger.open(amount, currency, method=method, tags=tags, manual_capture=not at_once)
        self.ledger.attempt(payment, method.outcome(capture=at_once), call.caller)
        # A decline has two forms: an injected one is refused, and a declining method's comes inside a 201.
        if call.declined:
            return self.error(422, "The instrument was declined.", issue="INSTRUMENT_DECLINED")
        return _made(call, View(payment, self.base_url, tags=True).order())

    def _tags(self, document: Json, *names: str) -> dict[str, str]:
        tags = {name: document[name] for name in names if name in document}
        if any(len(value) > 127 for value in tags.values()):
            raise Rejected(400, "A text is longer than 127 characters.", issue="INVALID_STRING_MAX_LENGTH")
        if "invoice_id" in tags and self.level == "full":
            for entry in self.ledger.entries.values():
                used = self.ledger.payments[entry.payment].tags if entry.kind == "charge" else entry.tags
                if entry.state != "failed" and used.get("invoice_id") == tags["invoice_id"]:
                    raise Rejected(422, "The invoice id has been used before.", issue="DUPLICATE_INVOICE_ID")
        return tags


def _amount(document: Json, currency: str) -> int | None:
    if "amount" not in document:
        return None
    value = document["amount"].get("value")
    if document["amount"].get("currency_code") != currency:
        raise Rejected(422, "The currency is not the payment's.", issue="CURRENCY_MISMATCH")
    amount = from_decimal(value, currency)
    if amount is None or (currency in WHOLE_UNITS_ONLY and "." in value):
        raise Rejected(422, f"{value!r} is no amount in {currency}.", issue="DECIMAL_PRECISION")
    return amount


def _wants_all(call: Call) -> bool:
    return call.headers.get("Prefer") == "return=representation"


def _made(call: Call, document: Json, status: int = 201) -> Answer:
    return answer(
        document if _wants_all(call) else {name: document[name] for name in ("id", "status", "links")}, status
    )


MERCHANT = PayPalMerchant
