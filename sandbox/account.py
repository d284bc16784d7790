"""A gateway account as its API sees it: state, credentials, and the hooks that a gateway's module fills in."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from sandbox.books import Books, Change
from sandbox.faults import Faults
from sandbox.payments import Payment, Refusal, SavedMethod
from sandbox.traffic import KeyStore, KeyUse, RequestLog
from sandbox.webhooks import Courier, Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Rejected, random_text

Level = Literal["full", "no_lookup", "no_keys"]


@dataclass(frozen=True, slots=True)
class Host:
    """One gateway's address. Its accounts share it, and are told apart by their credentials."""

    base_url: str
    courier: Courier
    # Revoked credentials stay here, so that their requests show in their account's log.
    accounts: dict[str, "Account"] = field(default_factory=dict)


class Account(ABC):
    gateway: ClassVar[str]
    key_header: ClassVar[str] = "Idempotency-Key"

    def __init__(self, host: Host, level: Level) -> None:
        self.host = host
        self.level = level
        self.lock = threading.RLock()
        self.account_id = self.new_id("account")
        self.ledger = Books(self)
        self.keys = KeyStore()
        self.log = RequestLog()
        self.faults = Faults(self.snapshot)
        self.methods: dict[str, SavedMethod] = {}
        self.events: list[Event] = []
        self.webhook_url: str | None = None
        self.webhook_secrets = [self.new_id("webhook_secret")]
        self.auto_deliver = False
        self.pending_refunds = False
        self.pending_captures = False
        self.valid_credentials: set[str] = set()
        self.api_key = self.new_key()

    # A gateway's module supplies these, and marks its handlers with `wire.route`.

    @classmethod
    @abstractmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        """An error in the gateway's format."""

    @abstractmethod
    def refused(self, call: Call, refusal: Refusal) -> Answer:
        """The answer to a call that the books refused. It is stored under the call's key."""

    @abstractmethod
    def announce(self, change: Change) -> None:
        """Call `Merchant.emit` with each event that the change causes."""

    @abstractmethod
    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        """The signed headers and the body of a delivery."""

    # It overrides these where its gateway differs.

    @classmethod
    def credential(cls, call: Call) -> str:
        """What the call identifies itself with: a string that was passed to `accept`."""
        return call.headers.get("Authorization", "").removeprefix("Bearer ")

    def credentials(self) -> Json:
        """The `credentials` of Tillwatch's account."""
        return {"api_key": self.api_key}

    def acting_for(self, call: Call) -> Self:
        """The account that the call is about, where one account's key can act for another."""
        return self

    def new_id(self, kind: str) -> str:
        """`kind` is an entry's, or payment, account, api_key, webhook_secret, customer or method."""
        return f"{kind}_{random_text(24)}"

    def amount_step(self, currency: str) -> int:
        """Amounts in ISO 4217 minor units must be a multiple of this."""
        return 1

    def tags_for(self, tag: str, kind: str, amount: int, currency: str) -> dict[str, str]:
        """How a capture or refund made in the dashboard carries a tag."""
        return {"tillwatch": tag}

    def subject(self, call: Call) -> str | None:
        """The id of the payment that the call is about, or of one of its entries."""
        return call.ids.get("id")

    def idempotency_key(self, call: Call) -> str | None:
        return call.headers.get(self.key_header)

    def key_slot(self, call: Call) -> Hashable:
        """Calls with equal slots are repeats of each other."""
        return call.key

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        """The answer to a call whose key has been used. None lets it act again."""
        if first.answer is None:
            return self.error(409, "A request with this idempotency key is still running.")
        if (call.path, call.body) != (first.call.path, first.call.body):
            return self.error(400, "This idempotency key was used for another request.")
        return first.answer

    def webhook_target(self) -> tuple[str | None, list[str]]:
        """Where events go, and the secrets that sign them."""
        return self.webhook_url, self.webhook_secrets

    # Its handlers use these.

    @property
    def has_lookup(self) -> bool:
        """Whether reads, lists and events show the tags of money calls."""
        return self.level == "full"

    def find(self, call: Call) -> Payment:
        """The payment that the call is about, as this call is to see it."""
        payment = call.frozen or self.ledger.payments.get(call.payment or "")
        if payment is None:
            raise Rejected(404, f"No such payment: {call.payment!r}")
        return payment

    def snapshot(self, pid: str) -> Payment:
        with self.lock:
            return deepcopy(self.ledger.payments[pid])

    def accept(self, credential: str) -> str:
        """Let an API key or an access token in, until the key is rotated."""
        with self.lock:
            self.valid_credentials.add(credential)
            self.host.accounts[credential] = self
        return credential

    def new_key(self) -> str:
        """Add a valid API key. `api_key` and `account()` keep the first."""
        return self.accept(self.new_id("api_key"))

    def rotate_key(self) -> str:
        """Replace every API key with a new one."""
        with self.lock:
            self.valid_credentials.clear()
            self.api_key = self.new_key()
            return self.api_key
