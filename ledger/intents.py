"""An intent is one money call, recorded before it is made."""

import base64
import hashlib
import re
import uuid
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from ledger.abilities import Ability, Kind

State = Literal["scheduled", "sending", "pending", "succeeded", "failed", "canceled", "shadowed"]
SentBy = Literal["tillwatch", "application"]
Outcome = Literal[
    "sending",
    "accepted",  # The gateway took the call. Only a read says how it ends.
    "declined",  # Definite and final.
    "busy",  # Definite and passing, like a 429.
    "unavailable",  # Definite, and no fault of this call: the gateway is down or refuses the credentials.
    "not_sent",  # The lease ran out before anything was written.
    "unknown",
]

is_tag = re.compile(r"tw_[a-z2-7]{22}").fullmatch
_UUID_LENGTH = 36


class Answer(Struct, frozen=True):
    outcome: Outcome
    code: str | None = None
    detail: str | None = None
    gateway_id: str | None = None  # Of the capture or refund or, for a charge, of the payment.


class Attempt(Struct, frozen=True, kw_only=True):
    number: int
    started_at: datetime
    lease_until: datetime
    outcome: Outcome
    code: str | None = None
    detail: str | None = None
    finished_at: datetime | None = None


class Wire(Struct, frozen=True):
    """The request as it goes out, less the credentials. Every attempt sends these same bytes."""

    path: str
    body: str


class Intent(Struct, frozen=True, kw_only=True):
    tenant_id: str
    order_id: str
    key: str
    number: int  # Its place among the order's intents.
    kind: Kind
    account_id: str
    payment_id: str | None
    amount: int
    currency: str
    final: bool = True  # A capture releases the rest of the hold; a charge captures at once.
    method: dict[str, str] | None = None
    sent_by: SentBy = "tillwatch"
    request: dict[str, Any]  # As it was asked, to tell a repeat from another request.
    tag: str
    idempotency_key: str
    identity: str  # Of the gateway account that it goes to.
    wire: Wire | None = None
    captured_before: int = 0  # Lets a void be told from a capture made elsewhere.
    state: State = "scheduled"
    paused: bool = False
    needs_review: bool = False
    cancel_requested: bool = False
    code: str | None = None  # Why it failed, needs review or, in shadow, would have been refused.
    detail: str | None = None
    gateway_id: str | None = None
    seen: bool = False  # The payment's snapshot shows it, so the snapshot's amounts include it.
    due_at: datetime
    not_before: datetime
    forced_at: datetime | None = None
    retry_until: datetime
    max_attempts: int
    created_at: datetime
    updated_at: datetime
    attempts: tuple[Attempt, ...] = ()

    @property
    def subject(self) -> str:
        """What must be read to learn of it. A charge has no payment until it is made."""
        return self.payment_id or self.tag

    @property
    def unsettled(self) -> bool:
        return self.state in ("scheduled", "sending", "pending")

    @property
    def reserves(self) -> bool:
        """Its amount is spoken for, though no snapshot shows it. That includes a success on a person's word."""
        return not self.seen and (self.unsettled or self.state == "succeeded")

    @property
    def in_doubt_until(self) -> datetime | None:
        """When the last attempt of unknown outcome lost the right to reach the gateway. None: there was none."""
        return max((each.lease_until for each in self.attempts if each.outcome in ("sending", "unknown")), default=None)

    @property
    def acknowledged(self) -> bool:
        """The gateway has this call, so it is never sent again."""
        return self.seen or self.gateway_id is not None or any(each.outcome == "accepted" for each in self.attempts)

    @property
    def may_have_moved(self) -> bool:
        return self.acknowledged or self.in_doubt_until is not None

    @property
    def attempts_spent(self) -> int:
        return sum(each.outcome not in ("unavailable", "not_sent") for each in self.attempts)


class Hold(Struct, frozen=True, kw_only=True):
    """A pause of a whole tenant, or of one kind of call or one account in it. Empty text stands for all."""

    kind: str
    account_id: str
    created_at: datetime


def is_paused(intent: Intent, holds: tuple[Hold, ...]) -> bool:
    """Forcing an intent overrides the holds that were there before, for one attempt."""
    return intent.paused or any(
        hold.kind in ("", intent.kind)
        and hold.account_id in ("", intent.account_id)
        and (intent.forced_at is None or intent.forced_at < hold.created_at)
        for hold in holds
    )


def _digest(installation: str, tenant_id: str, order_id: str, key: str) -> bytes:
    # None of the parts can hold a NUL, so no two of them can run together.
    return hashlib.sha256("\0".join((installation, tenant_id, order_id, key)).encode()).digest()


def tag_and_key(installation: str, tenant_id: str, order_id: str, key: str, ability: Ability) -> tuple[str, str]:
    """Derived, not random: an intent that a restored database has lost gets the same ones when asked for again."""
    digest = _digest(installation, tenant_id, order_id, key)
    tag = "tw_" + base64.b32encode(digest).decode().lower()[:22]
    if ability.key_length is not None and ability.key_length < _UUID_LENGTH:
        return tag, tag
    return tag, str(uuid.UUID(bytes=digest[16:], version=4))
