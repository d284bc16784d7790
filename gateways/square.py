"""Square's Payments, Refunds and Disputes APIs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateways import common
from gateways.charge_search import ChargeSearch, TagPage
from gateways.contract import Ask, Client, EventPage, Fault, Field, Link, Shape, Spec, decode
from ledger.abilities import Ability
from ledger.intents import Answer, Intent, Outcome, Wire
from ledger.names import usable_reference
from ledger.snapshots import Alias, Movement, MovementState, PaymentStatus, Snapshot
from runtime.http import Line, Reply
from verify import square as scheme
from verify.events import Delivery, Event, gateway_id

API_VERSION = "2026-11-18"

_HOSTS = {"live": "https://connect.squareup.com", "test": "https://connect.squareupsandbox.com"}
_STATUSES: dict[str, PaymentStatus] = {
    "PENDING": "processing",
    "APPROVED": "authorized",
    "COMPLETED": "captured",
    "CANCELED": "voided",
    "FAILED": "failed",
}
# A state that is in neither table counts as still running.
_REFUND_STATES: dict[str, MovementState] = {"COMPLETED": "succeeded", "REJECTED": "failed", "FAILED": "failed"}
_DISPUTE_STATES: dict[str, MovementState] = {
    "INQUIRY_EVIDENCE_REQUIRED": "inquiry",
    "INQUIRY_PROCESSING": "inquiry",
    "INQUIRY_CLOSED": "won",
    "WON": "won",
    "LOST": "lost",
    "ACCEPTED": "lost",
}
_REFUSING_CATEGORIES = ("INVALID_REQUEST_ERROR", "PAYMENT_METHOD_ERROR", "REFUND_ERROR")
# A clash on the key means that some call has used it, so that is no proof that nothing moved.
_NOT_FINAL: dict[str, Outcome] = {
    "IDEMPOTENCY_KEY_REUSED": "unknown",
    "TEMPORARY_ERROR": "unknown",
    "REFUND_ALREADY_PENDING": "busy",
}
_REFERENCE_MAX = 40
# Payments can be listed only by time and amount, before every send. A webhook finds a charge beyond these bounds.
_CHARGE_LOOKBACK = timedelta(days=7)
_CHARGE_PAGES_MAX = 5

_KEYED = Ability(
    key_length=45,
    lookup="lagging",
    replays=True,
    refuses_changes=True,
    note="Square does not say how long it keeps keys, so a lost call that no read finds goes to review.",
)
_UNKEYED = Ability(key_length=None, lookup="current", tagged=False, note="Settled by the payment's status.")


class _Money(Struct, frozen=True):
    amount: int = 0
    currency: str = ""


class _Timeline(Struct):
    captured_at: datetime | None = None


class _Card(Struct):
    card_payment_timeline: _Timeline | None = None


class _Payment(Struct):
    id: str
    status: str
    amount_money: _Money
    tip_money: _Money | None = None
    approved_money: _Money | None = None
    refund_ids: list[str] | None = None
    reference_id: str | None = None
    note: str | None = None
    card_details: _Card | None = None
    created_at: datetime | None = None


class _Listed(Struct):
    """Only what a search needs, so that another payment's oddity cannot stop it."""

    id: str
    status: str | None = None
    note: str | None = None


class _Refund(Struct):
    id: str
    amount_money: _Money
    status: str | None = None
    payment_id: str | None = None
    reason: str | None = None
    created_at: datetime | None = None


class _Dispute(Struct):
    amount_money: _Money
    disputed_payment: dict[str, object]
    state: str | None = None
    created_at: datetime | None = None


class _Document(Struct):
    """Square wraps each answer's object under its own name."""

    payment: _Payment | None = None
    refund: _Refund | None = None
    dispute: _Dispute | None = None
    payments: list[_Listed] = []
    events: list[msgspec.Raw] = []
    cursor: str | None = None


class _Error(Struct):
    category: str
    code: str
    detail: str | None = None


class _Identified(Struct):
    id: str | None = None


class _Outcome(Struct):
    payment: _Identified | None = None
    refund: _Identified | None = None
    errors: list[_Error] | None = None


class Square(Client):
    spec = Spec(
        name="square",
        title="Square",
        credentials=(Field("access_token"), Field("merchant_id")),
        options=(Field("location_id", required=False), Field("event_search", required=False, choices=("on", "off"))),
        method=(Field("customer"), Field("card")),
        abilities={"capture": _UNKEYED, "refund": _KEYED, "void": _UNKEYED, "charge": _KEYED},
        event_types=scheme.EVENT_TYPES,
        requests_per_second=5,  # Square publishes no limit.
    )

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        token = link.credentials["access_token"]
        if token.startswith(("sq0id", "sandbox-sq0id", "sq0cs", "sandbox-sq0cs")):
            raise ValueError("credentials.access_token: must be an access token, not the application's id or secret")
        self._charges = ChargeSearch(_CHARGE_PAGES_MAX)
        self._merchant = link.credentials["merchant_id"]
        self._base = (link.base_url or _HOSTS[link.mode]) + "/v2/"
        self._headers = {"Authorization": f"Bearer {token}", "Square-Version": API_VERSION}

    @property
    def identity(self) -> str:
        return self._merchant

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        # One subscription, and so one key, covers every seller who has authorized the application.
        return common.only_for(self._merchant, scheme.verify(delivery, secrets))

    async def check(self, line: Line) -> None:
        await self._list_payments(line, limit=1)

    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        payment = (await self._get(line, f"payments/{ask.subject}", _Document)).payment
        if payment is None or payment.id != ask.subject:
            raise Fault("unreadable", "the gateway answered with another payment")
        refund_ids = common.movement_ids(ask, "refund", *(payment.refund_ids or ()))
        refunds = [await self._refund(line, ask, each) for each in refund_ids]
        disputes = [await self._dispute(line, ask, each) for each in common.movement_ids(ask, "dispute")]
        return replace(
            _snapshot(payment, ask.known), refunds=tuple(filter(None, refunds)), disputes=tuple(filter(None, disputes))
        )

    async def _refund(self, line: Line, ask: Ask, refund_id: str) -> Movement | None:
        found = await common.unless_missing(self._get(line, f"refunds/{refund_id}", _Document))
        refund = found.refund if found else None
        if refund is None or refund.payment_id != ask.subject:
            return None
        state = _REFUND_STATES.get(refund.status or "", "pending")
        return Movement(refund.id, refund.amount_money.amount, state, _tag(refund.reason), refund.created_at)

    async def _dispute(self, line: Line, ask: Ask, dispute_id: str) -> Movement | None:
        try:
            found = await common.unless_missing(self._get(line, f"disputes/{dispute_id}", _Document))
        except Fault as fault:
            raise common.scope_fault(fault, "disputes") from None
        dispute = found.dispute if found else None
        if dispute is None or dispute.disputed_payment.get("payment_id") != ask.subject:
            return None
        state = _DISPUTE_STATES.get(dispute.state or "", "open")
        return Movement(dispute_id, dispute.amount_money.amount, state, at=dispute.created_at)

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        since, read_page = intent.created_at - _CHARGE_LOOKBACK, partial(self._tags_in_payments, intent.amount)
        return await self._charges.subject_of(line, intent.tag, since, read_page, which_list=intent.amount)

    async def _tags_in_payments(self, amount: int, line: Line, since: datetime, cursor: str | None) -> TagPage:
        begin = since.isoformat(timespec="seconds")
        page = await self._list_payments(line, begin_time=begin, total=amount, limit=100, cursor=cursor)
        subjects: dict[str, str] = {}
        for payment in sorted(page.payments, key=lambda each: each.status == "FAILED"):
            if tag := _tag(payment.note):
                subjects.setdefault(tag, payment.id)
        return TagPage({payment.id for payment in page.payments}, subjects, page.cursor)

    async def _list_payments(self, line: Line, **query: object) -> _Document:
        query["location_id"] = self.link.options.get("location_id")
        given = {name: value for name, value in query.items() if value}
        return await self._get(line, "payments?" + urlencode(given), _Document)

    @property
    def lists_events(self) -> bool:
        # A seller's OAuth token may not search, and its refusal would look like broken credentials.
        return self.link.options.get("event_search") == "on"

    async def list_events(self, line: Line, since: datetime, cursor: str | None) -> EventPage:
        wanted = {
            "event_types": scheme.EVENT_TYPES,
            "merchant_ids": [self._merchant],
            "created_at": {"start_at": since},
        }
        wire = common.json_wire("events", {"query": {"filter": wanted}, "limit": 100, "cursor": cursor})
        page = decode(await common.post_json(line, self._base, self._headers, wire), _Document)
        events = [replace(scheme.parse(bytes(raw)), body=bytes(raw)) for raw in page.events]
        named = [event for event in common.only_for(self._merchant, events) if event.subject]
        return EventPage(named, page.cursor or None)

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        fields: dict[str, object] = {
            "idempotency_key": intent.idempotency_key,
            "amount_money": {"amount": intent.amount, "currency": intent.currency},
        }
        if intent.kind == "refund":
            return common.json_wire("refunds", fields | {"payment_id": intent.payment_id, "reason": intent.tag})
        if intent.kind != "charge":
            raise ValueError(f"Square's {intent.kind} takes no idempotency key, so only the application can send it")
        method = intent.method or {}
        fields |= {
            "source_id": method["card"],
            "customer_id": method["customer"],
            "customer_details": {"customer_initiated": False},
            "autocomplete": intent.final,
            "location_id": self.link.options.get("location_id"),
            "reference_id": reference if len(reference.encode()) <= _REFERENCE_MAX else None,
            "note": intent.tag,
        }
        return common.json_wire("payments", fields)

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        return _answer(await common.post_json(line, self._base, self._headers, wire))

    async def _get(self, line: Line, path: str, shape: type[Shape]) -> Shape:
        return decode(await line.request("GET", self._base + path, self._headers), shape)


def _tag(text: str | None) -> str | None:
    """Square has no metadata, so the tag may share a field with the application's own words."""
    return common.first_tag(*(text or "").split())


def _timeline(payment: _Payment) -> _Timeline:
    return (payment.card_details or _Card()).card_payment_timeline or _Timeline()


def _snapshot(payment: _Payment, known: Snapshot | None) -> Snapshot:
    status = _STATUSES.get(payment.status, "unknown")
    tip = (payment.tip_money or _Money()).amount
    due = payment.amount_money.amount + tip
    approved = (payment.approved_money or _Money()).amount or due
    captured_at = _timeline(payment).captured_at or common.capture_time(known, payment.created_at)
    return Snapshot(
        status=status,
        gateway_status=payment.status,
        # A partial capture lowers `amount_money`. The payment is still the one that was made for the whole order.
        amount=max(due, approved) - tip,
        currency=payment.amount_money.currency,
        held=min(due, approved) if status == "authorized" else 0,
        captures=(Movement(payment.id, due, "succeeded", at=captured_at),) if status == "captured" else (),
        reference=usable_reference(payment.reference_id),
        tag=_tag(payment.note),
        created_at=payment.created_at,
    )


def _answer(reply: Reply) -> Answer:
    body = common.body_or_none(reply, _Outcome) or _Outcome()
    made = gateway_id((body.refund or body.payment or _Identified()).id)
    if reply.status == 200 and made:
        return Answer("accepted", gateway_id=made)
    if reply.status in (400, 402, 404, 422) and body.errors:
        error = next((each for each in body.errors if each.code in _NOT_FINAL), body.errors[0])
        outcome = _NOT_FINAL.get(error.code, "declined" if error.category in _REFUSING_CATEGORIES else "unknown")
        return Answer(outcome, error.code, error.detail, made)
    return common.answer_by_status(reply.status)
