"""Mollie's API, and both of its webhook systems."""

import hmac
import json
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Literal

from sandbox.account import Host, Level
from sandbox.books import Change
from sandbox.merchant import Merchant
from sandbox.payments import Entry, Kind, Outcome, Payment, Refusal, SavedMethod
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, answer, from_decimal, random_text, route, to_decimal

_PREFIXES = {
    "account": "pfl",
    "payment": "tr",
    "capture": "cpt",
    "refund": "re",
    "dispute": "chb",
    "customer": "cst",
    "method": "mdt",
    "api_key": "test",
}
_STATUSES = {"processing": "pending", "captured": "paid", "voided": "canceled"}
_REFUND_STATUSES = {"pending": "processing", "succeeded": "refunded", "failed": "failed"}
_KINDS: dict[str, Kind] = {"captures": "capture", "refunds": "refund", "chargebacks": "dispute"}
_NOT_CLASSIC = ("payment.pending", "capture.succeeded", "capture.failed")
_DOCUMENTATION = {"href": "https://docs.mollie.com/", "type": "text/html"}
_HAL = {"Content-Type": "application/hal+json"}
_EMBEDDED_MAX = 50


class MollieMerchant(Merchant):
    gateway = "mollie"

    def __init__(self, host: Host, level: Level) -> None:
        self.access_token = self.new_id("access")
        super().__init__(host, level)
        self.webhooks: Literal["classic", "signed"] = "signed"  # Set it before calling `account`.
        self.refuses_twin_refunds = False  # As Mollie does with two of one amount within an hour.
        self._announced: dict[str, str] = {}

    def account(self) -> Json:
        account = super().account() | {"webhooks": self.webhooks}
        if self.webhooks == "classic":
            del account["webhook_secrets"]
        return account

    def advance(self, pid: str, outcome: Outcome) -> None:
        with self.lock:
            if self.ledger.payments[pid].state in ("failed", "captured"):
                raise Refusal("wrong_state", "At Mollie a failed or paid payment stays so.")
            super().advance(pid, outcome)

    def capture(
        self, pid: str, amount: int | None = None, final: bool = True, tag: str | None = None, pending: bool = False
    ) -> str:
        """The payment method decides whether the rest stays held, so a `final` capture may leave some."""
        with self.lock:
            return super().capture(pid, amount, final and not self.ledger.payments[pid].multicapture, tag, pending)

    def dispute(self, pid: str, amount: int | None = None) -> str:
        """A chargeback is never open: it takes the money at once, and may be reversed."""
        with self.lock:
            chargeback = super().dispute(pid, amount)
            self.settle(chargeback)
            return chargeback

    def close_dispute(self, did: str, won: bool = True) -> None:
        if won:
            super().close_dispute(did)

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        method = super().saved_method(declines, slow)
        return {"customer": method["customer"], "mandate": method["payment_method"]}

    # Identity, errors and keys.

    def credentials(self) -> Json:
        return super().credentials() | ({"access_token": self.access_token} if self.webhooks == "signed" else {})

    def new_key(self) -> str:
        self.accept(self.access_token)  # It outlives a change of API key.
        return super().new_key()

    def new_id(self, kind: str) -> str:
        return f"{_PREFIXES.get(kind, kind)}_{random_text(30 if kind == 'api_key' else 21)}"

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        error = {"status": status, "title": HTTPStatus(status).phrase, "detail": message, **details}
        return answer(error | {"_links": {"documentation": _DOCUMENTATION}}, status, _HAL)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        return self.error(422, str(refusal))

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        repeat = super().repeated(call, first)
        if repeat and repeat is first.answer:
            return replace(repeat, headers={**repeat.headers, "Idempotent-Replayed": "true"})
        return repeat

    # Webhooks.

    def announce(self, change: Change) -> None:
        payment, entry = change.payment, change.entry
        if entry and (name := _entry_event(entry, change)):
            self._emit(name, payment, self._entry(payment, entry))
        status = _status(payment)
        if status != self._announced.get(payment.id, "open"):
            self._announced[payment.id] = status
            self._emit(f"payment.{status}", payment, self._payment(payment))

    def _emit(self, name: str, payment: Payment, entity: Json) -> None:
        if self.webhooks == "classic" and name in _NOT_CLASSIC:
            return
        event_id = self.new_id("event")
        payload = {
            "resource": "event",
            "id": event_id,
            "type": name,
            "entityId": entity["id"],
            "createdAt": _time(self.ledger.now()),
            "_embedded": {"entity": entity},
            "_links": self._links(f"events/{event_id}"),
        }
        self.emit(Event(event_id, name, payment.id, payload))

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        if self.webhooks == "classic":
            return {"Content-Type": "application/x-www-form-urlencoded"}, f"id={event.payment}".encode()
        body = json.dumps({k: v for k, v in event.payload.items() if not (thin and k == "_embedded")}).encode()
        signatures = ", ".join(f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}" for secret in secrets)
        return {"Content-Type": "application/json", "X-Mollie-Signature": signatures}, body

    # Reads and lists.

    @route("GET", "/v2/payments/{id}", "read")
    def _read_payment(self, call: Call) -> Answer:
        payment, wanted = self._named(call), call.params.get("embed", "").split(",")
        parts = {name: self._entries(payment, name)[:_EMBEDDED_MAX] for name in _KINDS if name in wanted}
        parts = {name: rows for name, rows in parts.items() if rows}
        return answer(self._payment(payment) | ({"_embedded": parts} if parts else {}), headers=_HAL)

    @route("GET", "/v2/payments/{id}/{name:captures|refunds|chargebacks}", "read", part=True)
    def _list_entries(self, call: Call) -> Answer:
        return self._page(call, self._entries(self._named(call), call.ids["name"]))

    @route("GET", "/v2/payments", "list")
    @route("GET", "/v2/customers/{customer}/payments", "list")
    def _list_payments(self, call: Call) -> Answer:
        customer = call.ids.get("customer")
        if customer and all(method.customer != customer for method in self.methods.values()):
            raise Rejected(404, "No such customer.")
        rows = [
            each for each in self.ledger.payments.values() if customer in (None, each.method and each.method.customer)
        ]
        return self._page(call, [self._payment(each) for each in reversed(rows)])

    @route("GET", "/v2/events/{event}", "read", part=True)
    def _read_event(self, call: Call) -> Answer:
        if self.credential(call) != self.access_token:
            raise Rejected(403, "Events cannot be read with an API key.")
        for event in self.events:
            if event.id == call.ids["event"]:
                return answer(event.payload, headers=_HAL)
        raise Rejected(404, "No such event.")

    def _page(self, call: Call, rows: list[Json]) -> Answer:
        ids, limit, cursor = [row["id"] for row in rows], int(call.params.get("limit", 50)), call.params.get("from")
        if not 0 < limit <= 250 or cursor not in (None, *ids):
            raise Rejected(400, "The limit or the cursor is not valid.")
        start, path = ids.index(cursor) if cursor else 0, call.path.removeprefix("/v2/")
        following = {"next": f"{path}?from={ids[start + limit]}&limit={limit}"} if ids[start + limit :] else {}
        page = rows[start : start + limit]
        links = {"previous": None, "next": None} | self._links(path, **following)
        return answer({"count": len(page), "_embedded": {path.rpartition("/")[2]: page}, "_links": links}, headers=_HAL)

    def _named(self, call: Call) -> Payment:
        if call.ids["id"] not in self.ledger.payments:
            raise Rejected(404, "No such payment.")
        return self.find(call)

    # Money calls.

    @route("POST", "/v2/payments/{id}/captures", "capture")
    def _capture(self, call: Call) -> Answer:
        payment = self._named(call)
        amount = _amount(call, payment.currency) if "amount" in call.json else None
        final, pending = not payment.multicapture, self.pending_captures
        entry = self.ledger.capture(payment, amount, call.caller, final=final, pending=pending, tags=_metadata(call))
        return answer(self._entry(payment, entry), 201, _HAL)

    @route("POST", "/v2/payments/{id}/refunds", "refund")
    def _refund(self, call: Call) -> Answer:
        payment = self._named(call)
        amount, an_hour_ago = _amount(call, payment.currency), self.ledger.now() - 3600
        twins = [each for each in payment.of("refund") if each.amount == amount and each.created > an_hour_ago]
        if twins and self.refuses_twin_refunds:
            raise Rejected(409, "A duplicate refund has been detected.")
        entry = self.ledger.refund(payment, amount, call.caller, pending=self.pending_refunds, tags=_metadata(call))
        return answer(self._entry(payment, entry), 201, _HAL)

    @route("POST", "/v2/payments/{id}/release-authorization", "void")
    def _release(self, call: Call) -> Answer:
        payment = self._named(call)
        if call.declined or not payment.held:
            raise Refusal("wrong_state", "The payment has no authorization that can be released.")
        self.ledger.void(payment, call.caller)
        return Answer(202, b"", _HAL)

    @route("POST", "/v2/payments", "charge")
    def _charge(self, call: Call) -> Answer:
        if not 0 < len(call.json.get("description", "")) <= 255:
            raise Rejected(422, "The description is required, and takes 255 characters.", field="description")
        method, manual = self._mandate(call), call.json.get("captureMode") == "manual"
        currency = call.json.get("amount", {}).get("currency")
        amount, tags = _amount(call, currency), _metadata(call)
        payment = self.ledger.open(amount, currency, method=method, tags=tags, manual_capture=manual)
        self.ledger.attempt(payment, method.outcome(capture=not manual), call.caller)
        return answer(self._payment(payment), 201, _HAL)

    def _mandate(self, call: Call) -> SavedMethod:
        for method in self.methods.values():
            named = method.customer == call.json.get("customerId") and call.json.get("mandateId") in (None, method.id)
            if named and call.json.get("sequenceType") == "recurring":
                return method
        raise Rejected(422, "The customer has no suitable mandate.", field="customerId")

    # The books, as Mollie shows them.

    def _payment(self, payment: Payment) -> Json:
        totals, status = payment.totals, _status(payment)
        refunded = totals.refunded + totals.refund_pending
        amounts = {"amount": payment.amount}
        amounts |= {"amountRefunded": refunded, "amountRemaining": totals.refundable} if totals.captured else {}
        amounts |= {"amountCaptured": totals.captured} if payment.manual_capture else {}
        amounts |= {"amountChargedBack": totals.charged_back} if totals.charged_back else {}
        reference = {payment.reference_key: payment.reference} if payment.reference else {}
        was_held = payment.manual_capture and payment.of("charge", "succeeded")
        return {
            "resource": "payment",
            "id": payment.id,
            "mode": "live" if payment.live else "test",
            "status": payment.raw_status or status,
            "description": payment.reference or payment.id,
            "method": "klarna" if payment.multicapture else "creditcard",
            "metadata": reference | self._shown(payment.tags) or None,
            "profileId": self.account_id,
            "sequenceType": "recurring" if payment.method else "oneoff",
            "captureMode": "manual" if payment.manual_capture else "automatic",
            "createdAt": _time(payment.created),
            **({"paidAt": _time(payment.created)} if payment.captured and not was_held else {}),
            **({"authorizedAt": _time(payment.created)} if was_held else {}),
            **{name: _money(amount, payment.currency) for name, amount in amounts.items()},
            "_links": self._links(f"payments/{payment.id}", dashboard=f"dashboard/{payment.id}"),
        }

    def _entries(self, payment: Payment, name: str) -> list[Json]:
        return [self._entry(payment, entry) for entry in reversed(payment.of(_KINDS[name]))]

    def _entry(self, payment: Payment, entry: Entry) -> Json:
        resource = "chargeback" if entry.kind == "dispute" else entry.kind
        document = {
            "resource": resource,
            "id": entry.id,
            "amount": _money(entry.amount, entry.currency),
            "paymentId": payment.id,
            "createdAt": _time(entry.created),
            "_links": self._links(f"payments/{payment.id}/{resource}s/{entry.id}", payment=f"payments/{payment.id}"),
        }
        if entry.kind == "dispute":
            return document | {"reversedAt": _time(entry.created) if entry.state == "failed" else None}
        return document | {
            "mode": "live" if payment.live else "test",
            "description": "",
            "status": _REFUND_STATUSES[entry.state] if entry.kind == "refund" else entry.state,
            "metadata": self._shown(entry.tags) or None,
        }

    def _shown(self, tags: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in tags.items() if self.has_lookup or name != "tillwatch"}

    def _links(self, own: str, **others: str) -> Json:
        paths = {"self": own, **others}
        links = {
            name: {"href": f"{self.base_url}/v2/{path}", "type": _HAL["Content-Type"]} for name, path in paths.items()
        }
        return links | {"documentation": _DOCUMENTATION}


def _status(payment: Payment) -> str:
    if payment.state == "voided" and payment.of("void")[-1].by == "gateway":
        return "expired"
    if payment.of("capture", "pending"):
        return "authorized"
    return _STATUSES.get(payment.state, payment.state)


def _entry_event(entry: Entry, change: Change) -> str | None:
    if entry.kind == "refund":
        return f"refund.{_REFUND_STATUSES[entry.state]}"
    if entry.kind == "dispute" and change.was:
        return "chargeback.received" if entry.state == "succeeded" else "chargeback.reversed"
    return f"capture.{entry.state}" if entry.kind == "capture" and entry.state != "pending" else None


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _money(amount: int, currency: str) -> Json:
    return {"currency": currency, "value": to_decimal(amount, currency)}


def _amount(call: Call, currency: str) -> int:
    """Mollie wants exactly as many decimals as the currency has."""
    given = call.json.get("amount", {})
    amount = from_decimal(given.get("value"), currency)
    if amount is None or given != _money(amount, currency):
        raise Rejected(422, f"The amount is not a valid one in {currency}.", field="amount")
    return amount


def _metadata(call: Call) -> dict[str, str]:
    metadata = call.json.get("metadata") or {}
    if len(json.dumps(metadata, ensure_ascii=False).encode()) > 1024:
        raise Rejected(422, "The metadata takes 1 kB.", field="metadata")
    return metadata if isinstance(metadata, dict) else {}


MERCHANT = MollieMerchant
