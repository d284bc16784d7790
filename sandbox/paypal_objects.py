"""The books, as PayPal shows them."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sandbox.books import Change
from sandbox.payments import Entry, Payment
from sandbox.wire import Json, to_decimal

WHOLE_UNITS_ONLY = ("HUF", "TWD")

_EVENTS = {
    ("capture", "pending"): "PAYMENT.CAPTURE.PENDING",
    ("capture", "succeeded"): "PAYMENT.CAPTURE.COMPLETED",
    ("capture", "failed"): "PAYMENT.CAPTURE.DENIED",
    ("refund", "pending"): "PAYMENT.REFUND.PENDING",
    ("refund", "succeeded"): "PAYMENT.CAPTURE.REFUNDED",
    ("refund", "failed"): "PAYMENT.REFUND.FAILED",
    ("dispute", "pending"): "CUSTOMER.DISPUTE.CREATED",
    ("dispute", "succeeded"): "CUSTOMER.DISPUTE.RESOLVED",
    ("dispute", "failed"): "CUSTOMER.DISPUTE.RESOLVED",
}


def kind_of(entry: Entry) -> str:
    if entry.kind == "charge":
        return "capture" if entry.final else "authorization"
    return entry.kind


def event_type(change: Change) -> str | None:
    if change.entry is None:
        return "CHECKOUT.ORDER.APPROVED"
    if change.entry.kind == "void":
        return "PAYMENT.AUTHORIZATION.VOIDED" if change.entry.amount else None
    return _EVENTS.get((kind_of(change.entry), change.entry.state), "PAYMENT.AUTHORIZATION.CREATED")


def time_text(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass(frozen=True, slots=True)
class View:
    payment: Payment
    base_url: str
    tags: bool

    def of(self, kind: str) -> list[Entry]:
        return [entry for entry in self.payment.entries if kind_of(entry) == kind]

    @property
    def disputed_capture(self) -> str | None:
        return next((each.id for each in self.of("capture") if each.state == "succeeded"), None)

    def left_to_refund(self, capture: Entry) -> int:
        refunds = self.payment.of("refund", "pending", "succeeded")
        gone = sum(each.amount for each in refunds if each.tags.get("capture") == capture.id)
        return capture.amount - gone if capture.state == "succeeded" else 0

    def order(self) -> Json:
        payment = self.payment
        kinds = ("authorization", "capture", "refund")
        parts = {f"{kind}s": [self._part(each) for each in self.of(kind)] for kind in kinds if self.of(kind)}
        unit = {"reference_id": "default", "amount": self._money(payment.amount), **self._labels()}
        status = "VOIDED" if payment.state == "voided" else "COMPLETED" if payment.charge else "APPROVED"
        return {
            "id": payment.id,
            "intent": "AUTHORIZE" if payment.manual_capture else "CAPTURE",
            "status": payment.raw_status or status,
            "purchase_units": [unit | ({"payments": parts} if parts else {})],
            "create_time": time_text(payment.created),
            "links": [self._link("self", f"checkout/orders/{payment.id}")],
        }

    def entry(self, entry: Entry) -> Json:
        if entry.kind == "dispute":
            verdict = "RESOLVED_BUYER_FAVOUR" if entry.state == "succeeded" else "RESOLVED_SELLER_FAVOUR"
            outcome = {} if entry.state == "pending" else {"dispute_outcome": {"outcome_code": verdict}}
            disputed = [{"seller_transaction_id": self.disputed_capture}]
            return self.dispute_summary(entry) | outcome | {"disputed_transactions": disputed}
        related = {"supplementary_data": {"related_ids": {"order_id": self.payment.id}}}
        return self._part(entry) | ({} if entry.kind == "refund" else related)

    def dispute_summary(self, entry: Entry) -> Json:
        return {
            "dispute_id": entry.id,
            "create_time": time_text(entry.created),
            "reason": "UNAUTHORISED",
            "status": "WAITING_FOR_SELLER_RESPONSE" if entry.state == "pending" else "RESOLVED",
            "dispute_amount": self._money(entry.amount),
            "dispute_life_cycle_stage": "CHARGEBACK",
        }

    def _part(self, entry: Entry) -> Json:
        kind = kind_of(entry)
        above = f"checkout/orders/{self.payment.id}"
        if entry.kind == "refund":
            above = f"payments/captures/{entry.tags['capture']}"
        elif entry.kind == "capture":
            above = f"payments/authorizations/{self.of('authorization')[-1].id}"
        own = {name: value for name, value in entry.tags.items() if self.tags and name != "capture"}
        return {
            "id": entry.id,
            "status": self._status(entry),
            "amount": self._money(entry.amount),
            **(self._labels() | own),
            **({"final_capture": entry.final} if kind == "capture" else {}),
            "create_time": time_text(entry.created),
            "links": [self._link("self", f"payments/{kind}s/{entry.id}"), self._link("up", above)],
        }

    def _status(self, entry: Entry) -> str:
        kind, payment = kind_of(entry), self.payment
        if entry.state == "pending":
            return "PENDING"
        if entry.state == "failed":
            return {"authorization": "DENIED", "capture": "DECLINED", "refund": "FAILED"}[kind]
        if kind == "authorization":
            if payment.held:
                return "CREATED" if payment.held == payment.amount else "PARTIALLY_CAPTURED"
            return "VOIDED" if payment.of("void", "succeeded") else "CAPTURED"
        if kind == "capture" and (left := self.left_to_refund(entry)) < entry.amount:
            return "PARTIALLY_REFUNDED" if left > 0 else "REFUNDED"
        return "COMPLETED"

    def _labels(self) -> dict[str, str]:
        payment = self.payment
        field = "invoice_id" if payment.reference_key == "invoice_id" else "custom_id"
        given = {name: value for name, value in payment.tags.items() if self.tags or name != "invoice_id"}
        return ({field: payment.reference} if payment.reference else {}) | given

    def _money(self, amount: int) -> Json:
        currency = self.payment.currency
        value = str(amount // 100) if currency in WHOLE_UNITS_ONLY else to_decimal(amount, currency)
        return {"currency_code": currency, "value": value}

    def _link(self, relation: str, path: str) -> Json:
        return {"rel": relation, "href": f"{self.base_url}/v2/{path}", "method": "GET"}
