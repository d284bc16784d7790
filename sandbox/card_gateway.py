"""What the stubs of JSON gateways with one payment object per attempt have in common."""

import hmac
import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, ClassVar, NoReturn, TypeVar

from sandbox.merchant import Merchant
from sandbox.payments import Entry, Kind, Outcome, Payment, Refusal
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Call, Json, Rejected

_Row = TypeVar("_Row")


class CardMerchant(Merchant):
    invalid_status: ClassVar[int] = 400
    multicapture: ClassVar[bool] = False
    # The changes that `advance` can make, beyond ending a payment that is processing.
    late_changes: ClassVar[tuple[str, ...]] = ()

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
        if outcome == "open":
            self.cannot("show a payment that nobody has tried to pay")
        if live:
            self.cannot("mark a payment as live")
        if multicapture and not self.multicapture:
            self.cannot("capture a payment in parts")
        return super().pay(amount, currency, reference, outcome, self.multicapture, reference_key)

    def advance(self, pid: str, outcome: Outcome) -> None:
        with self.lock:
            state = self.ledger.payments[pid].state
            if state != "processing" and state not in self.late_changes:
                self.cannot(f"change a payment that is {state}")
            super().advance(pid, outcome)

    def cannot(self, what: str) -> NoReturn:
        raise Refusal("wrong_state", f"The gateway {self.gateway} cannot {what}.")

    def invalid(self, name: str) -> Rejected:
        return Rejected(self.invalid_status, f"The field {name} is missing or not valid.", field=name)

    def field(self, document: Json, name: str, kind: type, *, required: bool = False, longest: int = 500) -> Any:
        value = document.get(name)
        if (required or value is not None) and (type(value) is not kind or (kind is str and len(str(value)) > longest)):
            raise self.invalid(name)
        return value

    def page(self, call: Call, rows: Iterable[_Row], size_name: str, start_name: str) -> list[_Row]:
        size, start = call.params.get(size_name, "10"), call.params.get(start_name, "0")
        if not (size.isdecimal() and start.isdecimal() and 0 < int(size) <= 100):
            raise self.invalid(size_name)
        return list(rows)[int(start) : int(start) + int(size)]

    def entry(self, call: Call, kind: Kind) -> tuple[Payment, Entry]:
        """The refund or dispute that the call names, as this call is to see it."""
        payment = self.find(call)
        for entry in payment.of(kind):
            if entry.id == call.ids["id"]:
                return payment, entry
        raise Rejected(404, f"No such {kind}: {call.ids['id']!r}")


def json_body(event: Event) -> bytes:
    return json.dumps(event.payload, separators=(",", ":")).encode()


def hex_signed(event: Event, header: str, secrets: list[str]) -> WebhookRequest:
    """A delivery has room for one signature, which is the last secret's."""
    body, headers = json_body(event), {"Content-Type": "application/json"}
    if secrets:
        headers[header] = hmac.digest(secrets[-1].encode(), body, "sha256").hex()
    return headers, body


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def present(document: Json) -> Json:
    return {name: value for name, value in document.items() if value is not None}
