"""One gateway account's books, and the rules by which its payments move. The caller holds the account's lock."""

import time
from dataclasses import dataclass
from typing import Any, Protocol, get_args

from sandbox.payments import CUSTOMER, Caller, Entry, Kind, Outcome, Payment, Refusal, State

_CHARGE_STATES: dict[Outcome, State] = {
    "captured": "succeeded",
    "authorized": "succeeded",
    "processing": "pending",
    "failed": "failed",
}


@dataclass(frozen=True, slots=True)
class Change:
    payment: Payment
    entry: Entry | None  # None when a payment is opened and nobody has tried to pay it.
    was: State | None  # None when the entry is new.
    caller: Caller


class Keeper(Protocol):
    def new_id(self, kind: str) -> str: ...
    def amount_step(self, currency: str) -> int: ...
    def announce(self, change: Change) -> None: ...


class Books:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self.payments: dict[str, Payment] = {}
        self.entries: dict[str, Entry] = {}
        self.clock_offset = 0.0

    def now(self) -> float:
        return time.time() + self.clock_offset

    def owner(self, object_id: str) -> Payment | None:
        """The payment that has this id, or has an entry with it."""
        entry = self.entries.get(object_id)
        return self.payments.get(entry.payment if entry else object_id)

    def open(self, amount: int, currency: str, **details: Any) -> Payment:
        """Add a payment, silently: `attempt` announces it. `details` are fields of `Payment`."""
        self.check_amount(amount, currency)
        payment = Payment(self._keeper.new_id("payment"), amount, currency, self.now(), **details)
        self.payments[payment.id] = payment
        return payment

    def attempt(self, payment: Payment, outcome: Outcome, caller: Caller = CUSTOMER) -> None:
        """Try to pay, for the first time or after a failure."""
        _require(payment, "open", "failed")
        if outcome not in get_args(Outcome):
            raise ValueError(f"The outcome {outcome!r} is not one of {get_args(Outcome)}.")
        if outcome == "open":
            self._keeper.announce(Change(payment, None, None, caller))
            return
        state = "failed" if caller.declined else _CHARGE_STATES[outcome]
        _choose_capture_method(payment, outcome)
        self.record(payment, "charge", payment.amount, state, caller, final=not payment.manual_capture)

    def advance(self, payment: Payment, outcome: Outcome, caller: Caller) -> None:
        charge = payment.charge
        if charge is None or charge.state == "failed":
            self.attempt(payment, outcome)
        elif outcome == "failed":
            for capture in payment.of("capture"):
                capture.state = "failed"
            self.settle(charge, "failed", caller)
        elif charge.state == "pending" and outcome in ("captured", "authorized"):
            _choose_capture_method(payment, outcome)
            charge.final = not payment.manual_capture
            self.settle(charge, "succeeded", caller)
        else:
            raise Refusal("wrong_state", f"A payment that is {payment.state} cannot go on to {outcome}.")

    def capture(
        self,
        payment: Payment,
        amount: int | None,
        caller: Caller,
        *,
        final: bool = True,
        pending: bool = False,
        tags: dict[str, str] | None = None,
    ) -> Entry:
        _require(payment, "authorized")
        if not final and not payment.multicapture:
            raise Refusal("single_capture", "This payment can be captured only once.")
        amount = self._part_of(payment.held, amount, payment.currency)
        return self.record(payment, "capture", amount, _first_state(caller, pending), caller, final=final, tags=tags)

    def refund(
        self,
        payment: Payment,
        amount: int | None,
        caller: Caller,
        *,
        pending: bool = False,
        tags: dict[str, str] | None = None,
    ) -> Entry:
        totals = payment.totals
        if not totals.captured:
            raise Refusal("wrong_state", f"The payment is {payment.state}: it has no captured money to refund.")
        if not totals.refundable:
            raise Refusal("already_refunded", "The payment has already been refunded.")
        amount = self._part_of(totals.refundable, amount, payment.currency)
        return self.record(payment, "refund", amount, _first_state(caller, pending), caller, tags=tags)

    def void(
        self, payment: Payment, caller: Caller, *, pending: bool = False, tags: dict[str, str] | None = None
    ) -> Entry:
        _require(payment, "authorized", "open", "failed")
        return self.record(payment, "void", payment.held, _first_state(caller, pending), caller, tags=tags)

    def dispute(self, payment: Payment, amount: int | None) -> Entry:
        if not payment.captured:
            raise Refusal("wrong_state", f"The payment is {payment.state}: it has no captured money to dispute.")
        amount = payment.captured if amount is None else amount
        self.check_amount(amount, payment.currency)
        return self.record(payment, "dispute", amount, "pending", CUSTOMER)

    def record(
        self,
        payment: Payment,
        kind: Kind,
        amount: int,
        state: State,
        caller: Caller,
        *,
        final: bool = True,
        tags: dict[str, str] | None = None,
    ) -> Entry:
        """Write an entry with no checks. A gateway that refuses only after accepting a call writes a failed one."""
        entry_id = self._keeper.new_id(kind)
        entry = Entry(kind, payment.id, entry_id, amount, payment.currency, state, caller.by, caller.key)
        entry.created, entry.tags, entry.final = self.now(), tags or {}, final
        payment.entries.append(entry)
        self.entries[entry_id] = entry
        self._keeper.announce(Change(payment, entry, None, caller))
        return entry

    def settle(self, entry: Entry, state: State, caller: Caller) -> None:
        was = entry.state
        if was in (state, "failed"):
            raise Refusal("wrong_state", f"The {entry.kind} {entry.id} has already {was}.")
        entry.state = state
        self._keeper.announce(Change(self.payments[entry.payment], entry, was, caller))

    def check_amount(self, amount: int, currency: str) -> None:
        step = self._keeper.amount_step(currency)
        if amount <= 0 or amount % step:
            raise Refusal("bad_amount", f"An amount in {currency} must be a positive multiple of {step}, not {amount}.")

    def _part_of(self, available: int, amount: int | None, currency: str) -> int:
        if amount is None:
            return available
        self.check_amount(amount, currency)
        if amount > available:
            raise Refusal("too_much", f"The amount {amount} is more than the {available} that is left.")
        return amount


def _require(payment: Payment, *states: str) -> None:
    if payment.state not in states:
        raise Refusal("wrong_state", f"The payment is {payment.state}, and must be {' or '.join(states)}.")


def _choose_capture_method(payment: Payment, outcome: Outcome) -> None:
    if outcome in ("captured", "authorized"):
        payment.manual_capture = outcome == "authorized"


def _first_state(caller: Caller, pending: bool) -> State:
    if caller.declined:
        raise Refusal("declined", "The request was declined.")
    return "pending" if pending else "succeeded"
