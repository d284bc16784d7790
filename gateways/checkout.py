"""Checkout.com's Payments API, on its current platform."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateways import common
from gateways.contract import Ask, Client, Fault, Field, Link, Shape, Spec, decode
from ledger import money
from ledger.abilities import Ability
from ledger.intents import Answer, Intent, Wire, is_tag
from ledger.names import usable_reference
from ledger.snapshots import Alias, Movement, MovementState, PaymentStatus, Snapshot, total
from runtime.http import Line, Reply
from verify import checkout as scheme
from verify.events import Delivery, Event, gateway_id

_STATUSES: dict[str, PaymentStatus] = {
    "Pending": "processing",
    "Requested": "processing",
    "Active": "processing",
    "Retry Scheduled": "processing",
    "Authentication Requested": "processing",
    "Authorized": "authorized",
    "Partially Captured": "captured",
    "Captured": "captured",
    "Partially Refunded": "captured",
    "Refunded": "captured",
    "Card Verified": "voided",
    "Voided": "voided",
    "Canceled": "voided",
    "Expired": "voided",
    "Declined": "failed",
    "Returned": "failed",
}
# A dispute in any other state counts as open. A resolved one was settled by a refund, which is counted as that.
_DISPUTE_STATES: dict[str, MovementState] = {
    **dict.fromkeys(("won", "arbitration_won", "canceled", "resolved"), "won"),
    **dict.fromkeys(("lost", "arbitration_lost", "accepted", "expired"), "lost"),
}
_DECIMALS = {"CLP": 2}  # Where Checkout.com differs from ISO 4217.
_AMOUNT_MAX = 999_999_999
_REFERENCE_MAX = 50
_PAGES_MAX = 20

# The longest key is not published. A UUID is recommended.
_KEYED = Ability(
    key_length=36,
    lookup="lagging",
    key_retention=timedelta(hours=24),
    replays=True,
    note="Only a 2xx answer is replayed, so a 5xx that no read explains goes to review.",
)


class _Balances(Struct):
    total_captured: int = 0
    total_refunded: int = 0
    available_to_capture: int | None = None


class _Payment(Struct):
    id: str
    status: str
    amount: int
    currency: str
    requested_on: datetime | None = None
    reference: str | None = None
    metadata: dict[str, Any] | None = None
    balances: _Balances | None = None


class _Action(Struct):
    id: str
    type: str
    amount: int = 0
    approved: bool | None = None
    response_code: str | None = None
    processed_on: datetime | None = None
    reference: str | None = None
    metadata: dict[str, Any] | None = None

    @property
    def state(self) -> MovementState:
        if self.approved:
            return "succeeded"
        # Codes from 20000 up are refusals. Anything less clear may yet move the money.
        return "failed" if self.approved is False and (self.response_code or "") >= "2" else "pending"


class _Dispute(Struct):
    id: str
    status: str
    amount: float
    currency: str
    payment_id: str
    received_on: datetime | None = None


Row = TypeVar("Row")


class _Page(Struct, Generic[Row]):
    total_count: int = 0
    data: list[Row] | None = None


class _Outcome(Struct):
    id: str | None = None
    action_id: str | None = None
    status: str | None = None
    response_code: str | None = None
    response_summary: str | None = None
    error_type: str | None = None
    error_codes: list[str] | None = None


class Checkout(Client):
    spec = Spec(
        name="checkout",
        title="Checkout.com",
        credentials=(Field("api_key"), Field("prefix")),
        options=(Field("processing_channel_id", required=False),),
        method=(
            Field("source"),
            Field("previous_payment_id", required=False),
            Field("payment_type", required=False, choices=("Unscheduled", "Recurring")),
        ),
        abilities={"capture": _KEYED, "refund": _KEYED, "void": replace(_KEYED, tagged=False), "charge": _KEYED},
        event_types=scheme.EVENT_TYPES,
        requests_per_second=20,  # Checkout.com allows 100 for the whole account.
    )

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        api_key, prefix = link.credentials["api_key"], link.credentials["prefix"]
        if not re.fullmatch(r"sk_[!-~]+", api_key):
            raise ValueError("credentials.api_key: must be a secret key (sk_)")
        if api_key.startswith("sk_sbox_") != (link.mode == "test"):
            raise ValueError(f"credentials.api_key: is not a key for the account's mode, which is {link.mode}")
        # The prefix becomes part of the host that the key is sent to.
        if not re.fullmatch(r"(pl-)?[a-z0-9]{1,60}", prefix):
            raise ValueError("credentials.prefix: must be the first label of your API host, such as vkuhvk4v")
        host = "api.sandbox.checkout.com" if link.mode == "test" else "api.checkout.com"
        self._base = (link.base_url or f"https://{prefix}.{host}") + "/"
        self._headers = {"Authorization": f"Bearer {api_key}"}

    @property
    def identity(self) -> str:
        return f"{self.link.mode}:{self.link.credentials['prefix'].removeprefix('pl-')}"

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        return scheme.verify(delivery, secrets)

    async def check(self, line: Line) -> None:
        await self._payments_with(line, "tillwatch-check")

    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        payment = await self._get(line, f"payments/{ask.subject}", _Payment)
        if payment.id != ask.subject:
            if ask.subject.startswith("sid_"):  # The session id that a 3-D Secure return page is given.
                return Alias(gateway_id(payment.id))
            raise Fault("unreadable", "the gateway answered with another payment")
        snapshot = _snapshot(payment, self.link.reference_key)
        if _is_plainly_paid(payment, ask):
            snapshot = replace(
                snapshot, captures=(Movement(payment.id, snapshot.amount, "succeeded", at=payment.requested_on),)
            )
        elif snapshot.status != "unknown":
            actions = await self._get(line, f"payments/{payment.id}/actions", list[_Action])
            snapshot = _with_actions(snapshot, payment, actions[::-1], ask.known)
        return replace(snapshot, disputes=await self._disputes(line, ask, snapshot))

    async def _disputes(self, line: Line, ask: Ask, snapshot: Snapshot) -> tuple[Movement, ...]:
        """A payment shows no sign of its disputes, so a re-read that no event asked for looks for them too."""
        expected = any("dispute" in claim.shows for claim in ask.claims) or (ask.known and ask.known.disputes)
        if not (expected or (ask.known and ask.known.captured and not ask.claims)):
            return ()
        try:
            rows = await self._all(line, f"disputes?payment_id={ask.subject}", _Dispute)
        except Fault as fault:
            if expected or fault.kind not in ("credentials", "not_found"):
                raise common.scope_fault(fault, "disputes") from None
            return ()
        return tuple(_dispute(row, snapshot) for row in rows if row.payment_id == ask.subject)

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        # Payments can be listed only by reference. An application may have used the order's id there, or the tag.
        sent = [msgspec.json.decode(intent.wire.body)["reference"]] if intent.wire else [intent.order_id]
        for reference in dict.fromkeys(sent + [intent.tag] * (intent.sent_by == "application")):
            hits = [each for each in await self._payments_with(line, reference) if _tag(each) == intent.tag]
            if hits:
                return min(hits, key=lambda each: each.status == "Declined").id
        return None

    async def _payments_with(self, line: Line, reference: str) -> list[_Payment]:
        return await self._all(line, "payments?" + urlencode({"reference": reference}), _Payment)

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        fields: dict[str, object] = {"reference": intent.tag, "metadata": {"tillwatch": intent.tag}}
        if intent.kind != "void":
            fields["amount"] = _to_checkout(intent.amount, intent.currency)
        if intent.kind == "capture":
            fields["capture_type"] = "Final" if intent.final else "NonFinal"
        if intent.kind != "charge":
            return common.json_wire(f"payments/{intent.payment_id}/{intent.kind}s", fields)
        method = intent.method or {}
        fields |= {
            "source": {"type": "id", "id": method["source"]},
            "currency": intent.currency,
            "capture": intent.final,
            "merchant_initiated": True,
            "payment_type": method.get("payment_type", "Unscheduled"),
            "previous_payment_id": method.get("previous_payment_id"),
            "processing_channel_id": self.link.options.get("processing_channel_id"),
            "reference": reference if len(reference) <= _REFERENCE_MAX else intent.tag,
            "metadata": {self.link.reference_key: reference, "tillwatch": intent.tag},
        }
        return common.json_wire("payments", fields)

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        # A server error is not stored under the key, so a repeat would act again, and the lists may still lag.
        if any((each.code or "").startswith("http_5") for each in intent.attempts):
            return Answer("declined", "not_resent", "After a server error, the key no longer stops a second movement.")
        headers = self._headers | {"Cko-Idempotency-Key": intent.idempotency_key}
        return _answer(intent, await common.post_json(line, self._base, headers, wire))

    async def _get(self, line: Line, path: str, shape: type[Shape]) -> Shape:
        return decode(await line.request("GET", self._base + path, self._headers), shape)

    async def _all(self, line: Line, path: str, row: type[Row]) -> list[Row]:
        rows: list[Row] = []
        for _ in range(_PAGES_MAX):
            page = await self._get(line, f"{path}&limit=100&skip={len(rows)}", _Page[row])  # type: ignore[valid-type]
            rows += page.data or []
            if not page.data or len(rows) >= page.total_count:
                return rows
        raise Fault("unreadable", f"the gateway's list has more than {_PAGES_MAX} pages")


def _from_checkout(amount: int, currency: str) -> int:
    try:
        return money.rescale(amount, _DECIMALS[currency], money.decimals(currency)) if currency in _DECIMALS else amount
    except ValueError as error:
        raise Fault("unreadable", f"an amount in {currency} cannot be counted: {error}") from None


def _to_checkout(amount: int, currency: str) -> int:
    common.require_round_thousandths("Checkout.com", amount, currency)
    scaled = money.rescale(amount, money.decimals(currency), _DECIMALS.get(currency, money.decimals(currency)))
    if scaled > _AMOUNT_MAX:
        raise ValueError("Checkout.com takes amounts of at most 9 digits")
    return scaled


def _tag(tagged: _Payment | _Action) -> str | None:
    return common.first_tag(tagged.reference, *(tagged.metadata or {}).values())


def _snapshot(payment: _Payment, reference_key: str) -> Snapshot:
    reference = usable_reference((payment.metadata or {}).get(reference_key)) or usable_reference(payment.reference)
    return Snapshot(
        status=_STATUSES.get(payment.status, "unknown"),
        gateway_status=payment.status,
        amount=_from_checkout(payment.amount, payment.currency),
        currency=payment.currency,
        reference=None if is_tag(reference or "") else reference,
        tag=_tag(payment),
        created_at=payment.requested_on,
    )


def _is_plainly_paid(payment: _Payment, ask: Ask) -> bool:
    """Then its one capture goes under the payment's own id, and the list of actions is not needed."""
    balances, known = payment.balances, ask.known
    whole = balances is not None and (balances.total_captured, balances.total_refunded) == (payment.amount, 0)
    named = ask.has_refund_intents or any(claim.id for claim in ask.claims)
    unchanged = known is None or bool(ask.claims and not known.refunds and _whole_capture(payment, known))
    return payment.status == "Captured" and whole and unchanged and not named


def _whole_capture(payment: _Payment, known: Snapshot | None) -> Movement | None:
    return next((each for each in known.captures if each.id == payment.id), None) if known else None


def _with_actions(snapshot: Snapshot, payment: _Payment, actions: list[_Action], known: Snapshot | None) -> Snapshot:
    def movements(kind: str) -> tuple[Movement, ...]:
        return tuple(
            Movement(each.id, _from_checkout(each.amount, payment.currency), each.state, _tag(each), each.processed_on)
            for each in actions
            if each.type == kind
        )

    captures, status, held = movements("Capture"), snapshot.status, 0
    if whole := _whole_capture(payment, known):
        captures = _as_one(whole, captures)
    if payment.status == "Returned":
        captures = tuple(replace(each, state="failed", reversed=True) for each in captures)
    taken = total(captures, "succeeded", "pending")
    balances = payment.balances or _Balances()
    if status in ("authorized", "captured"):
        # The two answers are not of one moment, so the lower figure for the hold is the safe one.
        held = max(0, snapshot.amount - taken - total(movements("Void"), "succeeded"))
        if balances.available_to_capture is not None:
            held = min(held, _from_checkout(balances.available_to_capture, payment.currency))
        elif status == "captured" and payment.status != "Partially Captured":
            held = 0
    if status in ("authorized", "captured", "voided"):
        listed = total(captures, "succeeded")
        behind = listed < _from_checkout(balances.total_captured, payment.currency)
        if held:
            status = "authorized"
        elif behind or taken > listed or (status != "voided" and not listed):
            status = "processing"
        elif listed:
            status = "captured"
    refunds = movements("Refund")
    return replace(snapshot, status=status, held=held, captures=captures, refunds=refunds, multi_capture=held > 0)


def _as_one(whole: Movement, captures: tuple[Movement, ...]) -> tuple[Movement, ...]:
    """Money already counted under the payment's id must not be counted again under its actions' ids."""
    standing = [each for each in captures if each.state != "failed"]
    undone = total(captures, "succeeded", "pending") < whole.amount <= sum(each.amount for each in captures)
    if undone or whole.state == "failed":
        return (replace(whole, state="failed"), *captures)
    return (replace(whole, tag=standing[0].tag) if len(standing) == 1 else whole,)


def _dispute(row: _Dispute, snapshot: Snapshot) -> Movement:
    # One raised in the cardholder's currency cannot be converted, so it is taken to be for everything.
    amount = _from_checkout(int(row.amount), row.currency) if row.currency == snapshot.currency else snapshot.captured
    return Movement(row.id, amount, _DISPUTE_STATES.get(row.status, "open"), at=row.received_on)


def _answer(intent: Intent, reply: Reply) -> Answer:
    body = common.body_or_none(reply, _Outcome) or _Outcome()
    made = gateway_id(body.id if intent.kind == "charge" else body.action_id)
    if reply.status in (200, 201, 202) and made:
        if body.status == "Declined":
            return Answer("declined", body.response_code or "declined", body.response_summary, made)
        return Answer("accepted", gateway_id=None if intent.kind == "void" else made)
    if reply.status == 422 and body.error_type:
        return Answer("declined", (body.error_codes or [body.error_type])[0], ", ".join(body.error_codes or ()) or None)
    # These two have no body. On an action, 403 says that the payment's state does not allow it.
    if reply.status in (403, 404) and intent.kind != "charge":
        code = f"{intent.kind}_not_allowed" if reply.status == 403 else "payment_not_found"
        return Answer("declined", code, f"the gateway answered {reply.status}")
    return common.answer_by_status(reply.status)
