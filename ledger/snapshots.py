"""What a gateway shows of one payment, and how a new read joins what was known."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

Mode = Literal["test", "live"]
PaymentStatus = Literal["open", "processing", "authorized", "captured", "voided", "failed", "unknown"]
# The first three are for captures and refunds, the rest for disputes.
MovementState = Literal["pending", "succeeded", "failed", "inquiry", "open", "won", "lost"]


class Movement(Struct, frozen=True, omit_defaults=True):
    """One capture, refund or dispute."""

    id: str
    amount: int
    state: MovementState
    tag: str | None = None
    at: datetime | None = None
    reversed: bool = False  # It failed after the gateway had called it a success.


def total(movements: Iterable[Movement], *states: MovementState) -> int:
    amount = 0
    for movement in movements:
        if movement.state in states:
            amount += movement.amount
    return amount


class Snapshot(Struct, frozen=True, omit_defaults=True):
    status: PaymentStatus
    gateway_status: str
    amount: int
    currency: str
    held: int = 0  # Authorized, and not yet captured or released.
    captures: tuple[Movement, ...] = ()
    refunds: tuple[Movement, ...] = ()
    disputes: tuple[Movement, ...] = ()
    mode: Mode | None = None
    reference: str | None = None
    tag: str | None = None  # Of the charge that made this payment.
    session_id: str | None = None
    multi_capture: bool = False
    created_at: datetime | None = None
    handles: dict[str, str] | None = None  # Further ids that the gateway's own calls need.

    @property
    def captured(self) -> int:
        return total(self.captures, "succeeded")

    @property
    def refundable(self) -> int:
        gone = total(self.refunds, "succeeded", "pending") + total(self.disputes, "open", "lost")
        return max(0, self.captured - gone)

    @property
    def in_motion(self) -> bool:
        """The gateway has begun something that it will finish by itself."""
        movements = self.captures + self.refunds + self.disputes
        return self.status == "processing" or any(each.state in ("pending", "open") for each in movements)

    @property
    def holds_money(self) -> bool:
        return self.held > 0 or self.refundable > 0 or self.in_motion


class Alias(Struct, frozen=True):
    """The read of something that only leads to a payment: a checkout session, a refund, a charge's tag."""

    payment_id: str | None
    reference: str | None = None
    final: bool = True  # False while it may still come to have a payment.


class Claim(Struct, frozen=True, omit_defaults=True):
    """What an event says has happened. It never changes a payment; it only tells that a read is behind."""

    shows: Literal[
        "authorized",
        "captured",
        "voided",
        "ended",
        "refund",
        "refund_failed",
        "refund_ended",
        "dispute",
        "dispute_ended",
    ]
    id: str | None = None  # Of the capture, refund or dispute.
    amount: int = 0  # The total captured or refunded so far.

    def is_met_by(self, snapshot: Snapshot) -> bool:
        match self.shows:
            case "authorized":
                return snapshot.status in ("authorized", "captured", "voided")
            case "voided":
                return snapshot.held == 0 and snapshot.status in ("captured", "voided")
            case "ended":
                return snapshot.status != "processing"
            case "captured":
                return self._among(snapshot.captures, "succeeded", "failed")
            case "refund":
                return self._among(snapshot.refunds, "pending", "succeeded", "failed")
            case "refund_ended":
                return self._among(snapshot.refunds, "succeeded", "failed")
            case "refund_failed":
                return self._among(snapshot.refunds, "failed")
            case "dispute":
                return self._among(snapshot.disputes, "inquiry", "open", "won", "lost")
            case "dispute_ended":
                return self._among(snapshot.disputes, "won", "lost")

    def _among(self, movements: tuple[Movement, ...], *states: MovementState) -> bool:
        named = any(each.state in states and self.id in (None, each.id) for each in movements)
        return named and total(movements, *states) >= self.amount


# What a movement's state never goes back to. A won dispute may be reopened, and a lost one won on appeal.
_EARLIER: dict[MovementState, tuple[MovementState, ...]] = {
    "succeeded": ("pending",),
    "failed": ("pending", "succeeded"),
    "open": ("inquiry",),
    "won": ("inquiry",),
    "lost": ("inquiry", "open"),
}


def merge(known: Snapshot | None, read: Snapshot) -> tuple[Snapshot, bool]:
    """Join a read to what was known, so that only an explicit failure lowers an amount. Also: did the read lag?"""
    if known is None or known == read:
        return read, False
    captures = _merge_movements(known.captures, read.captures)
    went_back = _went_back(known, read, captures)
    merged = replace(
        known if went_back else read,
        captures=captures,
        refunds=_merge_movements(known.refunds, read.refunds),
        disputes=_merge_movements(known.disputes, read.disputes),
        reference=read.reference or known.reference,
        tag=read.tag or known.tag,
        session_id=read.session_id or known.session_id,
    )
    return merged, went_back or _is_behind(known.refunds, read.refunds) or _is_behind(known.disputes, read.disputes)


def _went_back(known: Snapshot, read: Snapshot, captures: tuple[Movement, ...]) -> bool:
    if read.status == "unknown":
        return False
    if _is_behind(known.captures, read.captures):
        return True
    if total(captures, "failed") > total(known.captures, "failed"):
        return False
    match known.status:
        case "authorized":
            return read.status == "open" or (read.status == "processing" and not read.captures)
        case "captured" if not total(captures, "succeeded", "pending"):
            return False
        case "captured" | "voided":
            return read.status not in ("captured", "voided")
        case _:
            return False


def _is_behind(known: tuple[Movement, ...], read: tuple[Movement, ...]) -> bool:
    """A gateway may stop listing what has failed, but nothing else."""
    states = {each.id: each.state for each in read}
    return any(
        states[old.id] in _EARLIER.get(old.state, ()) if old.id in states else old.state != "failed" for old in known
    )


def _merge_movements(known: tuple[Movement, ...], read: tuple[Movement, ...]) -> tuple[Movement, ...]:
    merged = {each.id: each for each in known}
    for new in read:
        old = merged.get(new.id)
        if old is None:
            merged[new.id] = new
        elif new.state not in _EARLIER.get(old.state, ()):
            undone = old.reversed or new.reversed or (old.state, new.state) == ("succeeded", "failed")
            merged[new.id] = replace(new, tag=old.tag or new.tag, at=old.at or new.at, reversed=undone)
    return tuple(merged.values())
