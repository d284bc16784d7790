"""A payment and its entries. Its state and totals are derived from the entries, so they cannot disagree."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["charge", "capture", "refund", "void", "dispute"]
State = Literal["pending", "succeeded", "failed"]
Actor = Literal["api", "dashboard", "customer", "gateway"]
Outcome = Literal["captured", "authorized", "processing", "failed", "open"]
Reason = Literal["declined", "wrong_state", "bad_amount", "too_much", "already_refunded", "single_capture"]


class Refusal(ValueError):
    """The books do not allow this, and nothing was changed."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Caller:
    by: Actor
    key: str | None = None
    declined: bool = False


DASHBOARD = Caller("dashboard")
CUSTOMER = Caller("customer")
GATEWAY = Caller("gateway")


@dataclass(slots=True)
class Entry:
    """One movement. A dispute is pending while open, succeeded when it takes the money, and failed when won."""

    kind: Kind
    payment: str
    id: str
    amount: int
    currency: str
    state: State
    by: Actor
    key: str | None
    created: float = 0
    tags: dict[str, str] = field(default_factory=dict)
    # A final charge takes the money at once; a final capture releases the rest of the hold.
    final: bool = True


@dataclass(frozen=True, slots=True)
class Totals:
    held: int
    captured: int
    refunded: int
    refund_pending: int
    disputed: int
    charged_back: int

    @property
    def refundable(self) -> int:
        return max(0, self.captured - self.refunded - self.refund_pending - self.charged_back)


@dataclass(frozen=True, slots=True)
class SavedMethod:
    customer: str
    id: str
    declines: bool
    slow: bool

    def outcome(self, *, capture: bool) -> Outcome:
        if self.declines:
            return "failed"
        if self.slow:
            return "processing"
        return "captured" if capture else "authorized"


@dataclass(slots=True)
class Payment:
    id: str
    amount: int
    currency: str
    created: float
    reference: str | None = None
    reference_key: str = "order_id"
    multicapture: bool = False
    live: bool = False
    manual_capture: bool = False
    method: SavedMethod | None = None
    # What the API call that created the payment was tagged with.
    tags: dict[str, str] = field(default_factory=dict)
    raw_status: str | None = None
    entries: list[Entry] = field(default_factory=list)

    def of(self, kind: Kind, *states: State) -> list[Entry]:
        """The entries of one kind, oldest first; in any state unless some are named."""
        return [entry for entry in self.entries if entry.kind == kind and (not states or entry.state in states)]

    def total(self, kind: Kind, *states: State) -> int:
        return sum(entry.amount for entry in self.of(kind, *states))

    @property
    def charge(self) -> Entry | None:
        """The latest attempt to pay."""
        attempts = self.of("charge")
        return attempts[-1] if attempts else None

    @property
    def held(self) -> int:
        charge = self.charge
        if charge is None or charge.state != "succeeded" or charge.final or self.of("void", "succeeded"):
            return 0
        captures = self.of("capture", "pending", "succeeded")
        if any(capture.final for capture in captures):
            return 0
        return self.amount - sum(capture.amount for capture in captures)

    @property
    def captured(self) -> int:
        at_once = sum(charge.amount for charge in self.of("charge", "succeeded") if charge.final)
        return at_once + self.total("capture", "succeeded")

    @property
    def totals(self) -> Totals:
        return Totals(
            held=self.held,
            captured=self.captured,
            refunded=self.total("refund", "succeeded"),
            refund_pending=self.total("refund", "pending"),
            disputed=self.total("dispute", "pending"),
            charged_back=self.total("dispute", "succeeded"),
        )

    @property
    def state(self) -> Outcome | Literal["voided"]:
        if self.held:
            return "authorized"
        if self.of("charge", "pending") or self.of("capture", "pending"):
            return "processing"
        if self.captured:
            return "captured"
        if self.of("void", "succeeded"):
            return "voided"
        return "failed" if self.charge else "open"
