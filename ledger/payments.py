"""A payment as we hold it: the gateway's snapshot, and the order that it belongs to."""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from ledger.snapshots import Mode, Snapshot
from ledger.timing import Timing

PaymentKey = tuple[str, str]  # The account, and the gateway's id.
Problem = Literal["amount_mismatch", "currency_mismatch", "mode_mismatch", "payment_not_found", "payment_conflict"]

_UNPAID_HORIZON = timedelta(days=3)
_UNSETTLED_HORIZON = timedelta(days=120)  # A dispute can take three months.
_HOLD_PACE = 120  # A hold rarely changes by itself, and a busy shop has many.


class Payment(Struct, frozen=True, kw_only=True, omit_defaults=True):
    tenant_id: str
    account_id: str
    id: str
    changed_at: datetime
    order_id: str | None = None
    part: int | None = None  # The amount that it should have, when that is not the whole order's.
    mode: Mode | None = None
    # The reference that the gateway carries, with and without the account's prefix.
    reference: str | None = None
    short_reference: str | None = None
    snapshot: Snapshot | None = None
    alias_of: str | None = None  # Set when this id turned out to lead to another payment.
    closed: bool = False  # It leads to no payment and never will, like an expired checkout session.
    problem: Problem | None = None
    checked_at: datetime | None = None

    @property
    def key(self) -> PaymentKey:
        return self.account_id, self.id

    @property
    def counted(self) -> Snapshot | None:
        """Its snapshot, if it counts toward its order."""
        return None if self.problem else self.snapshot


def next_poll(payment: Payment, now: datetime, timing: Timing) -> datetime | None:
    """A webhook may never come, so an order's payment is read until it is at rest."""
    if payment.order_id is None or payment.alias_of or payment.closed:
        return None
    snapshot = payment.snapshot
    if snapshot is None or snapshot.status in ("open", "failed"):
        return timing.poll_at(payment.changed_at, now, _UNPAID_HORIZON)
    if snapshot.in_motion or snapshot.status == "unknown":
        return timing.poll_at(payment.changed_at, now, _UNSETTLED_HORIZON)
    if snapshot.held:
        return timing.poll_at(payment.changed_at, now, _UNSETTLED_HORIZON, pace=_HOLD_PACE)
    return None
