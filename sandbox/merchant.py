"""What a test does to a gateway account, the same at every gateway. Each call is synchronous and thread-safe.

Amounts are ISO 4217 minor units. A move that the books do not allow raises `Refusal`.
"""

import time
from copy import copy

from sandbox.account import Account
from sandbox.payments import DASHBOARD, GATEWAY, Entry, Kind, Outcome, SavedMethod, Totals
from sandbox.traffic import Request
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Json, Operation


class Merchant(Account):
    def account(self) -> Json:
        """The body of Tillwatch's PUT account."""
        _, secrets = self.webhook_target()
        return {
            "gateway": self.gateway,
            "mode": "test",
            "credentials": self.credentials(),
            "webhook_secrets": list(secrets),
            "base_url": self.base_url,
        }

    @property
    def base_url(self) -> str:
        return self.host.base_url

    # What customers and the dashboard do.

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
        with self.lock:
            payment = self.ledger.open(
                amount, currency, reference=reference, reference_key=reference_key, multicapture=multicapture, live=live
            )
            self.ledger.attempt(payment, outcome)
            return payment.id

    def advance(self, pid: str, outcome: Outcome) -> None:
        """A processing payment ends, an open or failed one is tried, or the bank takes back one that was paid."""
        with self.lock:
            self.ledger.advance(self.ledger.payments[pid], outcome, GATEWAY)

    def capture(
        self, pid: str, amount: int | None = None, final: bool = True, tag: str | None = None, pending: bool = False
    ) -> str:
        with self.lock:
            payment = self.ledger.payments[pid]
            tags = self.tags_for(tag, "capture", amount or payment.held, payment.currency) if tag else None
            return self.ledger.capture(payment, amount, DASHBOARD, final=final, pending=pending, tags=tags).id

    def refund(self, pid: str, amount: int | None = None, pending: bool = False, tag: str | None = None) -> str:
        with self.lock:
            payment = self.ledger.payments[pid]
            tags = self.tags_for(tag, "refund", amount or payment.totals.refundable, payment.currency) if tag else None
            return self.ledger.refund(payment, amount, DASHBOARD, pending=pending, tags=tags).id

    def void(self, pid: str) -> str:
        with self.lock:
            return self.ledger.void(self.ledger.payments[pid], DASHBOARD).id

    def expire(self, pid: str) -> str:
        """The authorization lapses: a void by the gateway."""
        with self.lock:
            return self.ledger.void(self.ledger.payments[pid], GATEWAY).id

    def settle(self, movement_id: str, succeeded: bool = True) -> None:
        """End a pending movement, or fail one that had succeeded."""
        with self.lock:
            self.ledger.settle(self.ledger.entries[movement_id], "succeeded" if succeeded else "failed", GATEWAY)

    def dispute(self, pid: str, amount: int | None = None) -> str:
        with self.lock:
            return self.ledger.dispute(self.ledger.payments[pid], amount).id

    def close_dispute(self, did: str, won: bool = True) -> None:
        self.settle(did, succeeded=not won)

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        """The fields by which a charge names a new saved payment method."""
        method = SavedMethod(self.new_id("customer"), self.new_id("method"), declines, slow)
        with self.lock:
            self.methods[method.id] = method
        return {"customer": method.customer, "payment_method": method.id}

    def show_status(self, pid: str, status: str | None) -> None:
        """Make reads show this raw status; None brings back the true one."""
        with self.lock:
            self.ledger.payments[pid].raw_status = status

    def move_clock(self, seconds: float) -> None:
        """Shift the creation time of later payments, entries and events. Signatures keep the real time."""
        with self.lock:
            self.ledger.clock_offset += seconds

    def forget_keys(self) -> None:
        """The retention of the idempotency keys runs out."""
        with self.lock:
            self.keys.forget()

    # Webhooks.

    def emit(self, event: Event) -> None:
        self.events.append(event)
        if self.auto_deliver:
            self.host.courier.post_soon(event, lambda: (self.webhook_target()[0], self.request_for(event)))

    def request_for(
        self, event: Event, secrets: list[str] | None = None, timestamp: float | None = None, thin: bool = False
    ) -> WebhookRequest:
        with self.lock:
            secrets = self.webhook_target()[1] if secrets is None else secrets
            return self.webhook_request(event, secrets, int(time.time() if timestamp is None else timestamp), thin)

    def deliver(
        self,
        event: Event,
        url: str | None = None,
        secrets: list[str] | None = None,
        timestamp: float | None = None,
        thin: bool = False,
    ) -> int:
        """Post the event once and return the status. Raises `ConnectionError` when there is no answer."""
        url = url or self.webhook_target()[0]
        if url is None:
            raise ValueError("There is nowhere to deliver to: set webhook_url, or pass a url.")
        return self.host.courier.post(event, url, self.request_for(event, secrets, timestamp, thin))

    def deliver_new(self) -> list[int]:
        """Deliver, in order, each event that no endpoint has yet answered with a 2xx."""
        with self.lock:
            waiting = [event for event in self.events if not event.delivered]
        return [self.deliver(event) for event in waiting]

    # The books and the log.

    def books(self, pid: str | None = None) -> list[Entry]:
        """The entries as they are now, oldest first. A payment that is captured at once has a charge and no capture."""
        with self.lock:
            entries = self.ledger.entries.values() if pid is None else self.ledger.payments[pid].entries
            return [copy(entry) for entry in entries]

    def moved(self, kind: Kind, pid: str | None = None) -> list[int]:
        """The amounts of the entries that were made through the API and have not failed."""
        made = (entry for entry in self.books(pid) if entry.kind == kind and entry.by == "api")
        return [entry.amount for entry in made if entry.state != "failed"]

    def totals(self, pid: str) -> Totals:
        with self.lock:
            return self.ledger.payments[pid].totals

    @property
    def requests(self) -> list[Request]:
        return self.log.requests

    def calls(self, operation: Operation) -> list[Request]:
        return [request for request in self.requests if request.operation == operation]

    def most_at_once(self, pid: str) -> int:
        """The highest number of reads of this payment that were ever open together."""
        return self.log.most_reads[pid]
