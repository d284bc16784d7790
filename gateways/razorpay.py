"""Razorpay's Payments API."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gateways import common
from gateways.contract import Ask, Client, Fault, Field, Link, Shape, Spec, decode
from ledger.abilities import Ability
from ledger.intents import Answer, Intent, Outcome, Wire, is_tag
from ledger.names import usable_reference
from ledger.snapshots import Alias, Movement, MovementState, PaymentStatus, Snapshot
from runtime.http import Line, Reply
from verify import razorpay as scheme
from verify.events import Delivery, Event, gateway_id

_STATUSES: dict[str, PaymentStatus] = {
    "created": "processing",
    "authorized": "authorized",
    "captured": "captured",
    "refunded": "captured",
    "failed": "failed",
}
# A state that is in neither table counts as still running. A closed dispute was settled by a refund or an answer.
_REFUND_STATES: dict[str, MovementState] = {"processed": "succeeded", "failed": "failed"}
_DISPUTE_STATES: dict[str, MovementState] = {"won": "won", "closed": "won", "lost": "lost"}
# Razorpay answers 400 to nearly everything, and only the description tells the cases apart.
_MEANT_STATUSES = {
    "does not exist": 404,
    "not a valid id": 404,
    "authentication failed": 401,
    "api key": 401,
    "api secret": 401,
    "too many requests": 429,
}
_NOT_FINAL: dict[str, Outcome] = {"duplicate": "unknown", "idempotency": "unknown", "in progress": "busy"}
_INR_REFUND_MIN = 100
_PAGE_SIZE = 100
_PAGES_MAX = 20


class _Entity(Struct, kw_only=True):
    """An order, a refund or a dispute, and the part of a payment that is like them."""

    id: str
    amount: int
    status: str
    created_at: int | None = None
    payment_id: str | None = None
    receipt: str | None = None
    phase: str | None = None
    amount_deducted: int = 0
    notes: dict[str, Any] | list[Any] | None = None  # Empty notes come as a list.

    @property
    def named_notes(self) -> dict[str, Any]:
        return self.notes if isinstance(self.notes, dict) else {}

    @property
    def tag(self) -> str | None:
        return common.first_tag(self.receipt, *self.named_notes.values())

    @property
    def at(self) -> datetime | None:
        return datetime.fromtimestamp(self.created_at, UTC) if self.created_at else None


class _Payment(_Entity, kw_only=True):
    currency: str
    captured: bool
    amount_refunded: int = 0
    order_id: str | None = None


Row = TypeVar("Row")


class _Page(Struct, Generic[Row]):
    items: list[Row]


class _Error(Struct):
    code: str
    description: str | None = None
    reason: str | None = None


class _Outcome(Struct):
    id: str | None = None
    error: _Error | None = None


class Razorpay(Client):
    spec = Spec(
        name="razorpay",
        title="Razorpay",
        credentials=(Field("key_id"), Field("key_secret"), Field("account_id", required=False)),
        method=(Field("customer", required=False), Field("token", required=False)),
        abilities={
            "capture": Ability(
                key_length=None, lookup="current", tagged=False, partial=False, note="Settled by the payment's status."
            ),
            "refund": Ability(
                key_length=36,  # The longest key is not published. Razorpay's own example is a UUID.
                lookup="lagging",
                replays=True,
                refuses_changes=True,
                note="A lost answer is looked up; if nothing is found a person decides.",
            ),
            "charge": Ability(key_length=None, lookup="lagging", note="Found by the tag in its order's receipt."),
        },
        event_types=scheme.EVENT_TYPES,
        requests_per_second=5,  # Razorpay publishes no limit.
    )

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        key_id = link.credentials["key_id"]
        if not key_id.startswith(f"rzp_{link.mode}_"):
            raise ValueError(f"credentials.key_id: must begin with rzp_{link.mode}_, as the mode is {link.mode}")
        merchant = link.credentials.get("account_id")
        # The dashboard shows the id without the prefix that events carry.
        self._merchant = "acc_" + merchant.removeprefix("acc_") if merchant else None
        self._base = (link.base_url or "https://api.razorpay.com") + "/v1/"
        pair = base64.b64encode(f"{key_id}:{link.credentials['key_secret']}".encode()).decode()
        self._headers = {"Authorization": f"Basic {pair}"}

    @property
    def identity(self) -> str:
        return f"{self.link.mode}:{self._merchant or self.link.credentials['key_id']}"

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        return common.only_for(self._merchant, scheme.verify(delivery, secrets))

    async def check(self, line: Line) -> None:
        await self._get(line, "payments?count=1", _Page[object])

    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        if ask.subject.startswith("order_"):
            payment = await self._best_payment(line, ask.subject)
            # Until one has paid, the customer can try again under the same order.
            if payment is None or payment.status in ("created", "failed"):
                return Alias(None, final=False)
            return Alias(payment.id)
        payment = await self._get(line, f"payments/{ask.subject}", _Payment)
        if payment.id != ask.subject:
            raise Fault("unreadable", "the gateway answered with another payment")
        snapshot = await self._named(line, ask, payment, _snapshot(payment, ask.known))
        claimed = any("refund" in claim.shows for claim in ask.claims) or (ask.known and ask.known.refunds)
        # The refund that ends a lapsed authorization gives back nothing that was captured.
        if snapshot.captures and (payment.amount_refunded or ask.has_refund_intents or claimed):
            rows = await self._all(line, f"payments/{payment.id}/refunds?")
            snapshot = replace(snapshot, refunds=tuple(_refund(row) for row in reversed(rows)))
        rows_by_id = [
            await common.unless_missing(self._get(line, f"disputes/{each}", _Entity))
            for each in common.movement_ids(ask, "dispute")
        ]
        disputes = tuple(_dispute(row) for row in rows_by_id if row and row.payment_id == payment.id)
        return replace(snapshot, disputes=disputes)

    async def _named(self, line: Line, ask: Ask, payment: _Payment, snapshot: Snapshot) -> Snapshot:
        """Adds the reference and the tag, from Razorpay's order if the payment has neither."""
        reference, tag = self._reference(payment), payment.tag
        order_id = gateway_id(payment.order_id)
        if order_id and not (reference or tag or (ask.known and (ask.known.reference or ask.known.tag))):
            order = await self._get(line, f"orders/{order_id}", _Entity)
            reference, tag = self._reference(order), order.tag
        return replace(snapshot, reference=reference, tag=tag, session_id=order_id)

    def _reference(self, entity: _Entity) -> str | None:
        receipt = None if is_tag(entity.receipt or "") else entity.receipt
        return usable_reference(entity.named_notes.get(self.link.reference_key) or receipt)

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        for order in await self._all(line, f"orders?receipt={intent.tag}&"):
            if order.receipt == intent.tag and (payment := await self._best_payment(line, order.id)):
                return payment.id
        return None

    async def _best_payment(self, line: Line, order_id: str) -> _Payment | None:
        payments = (await self._get(line, f"orders/{order_id}/payments", _Page[_Payment])).items
        return min(payments, key=_how_far_from_paid, default=None)

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        if intent.kind != "refund":
            raise ValueError(f"Razorpay has no {intent.kind} that takes an idempotency key")
        common.require_round_thousandths("Razorpay", intent.amount, intent.currency)
        if intent.currency == "INR" and intent.amount < _INR_REFUND_MIN:
            raise ValueError("Razorpay refunds no less than INR 1.00")
        fields = {"amount": intent.amount, "receipt": intent.tag, "notes": {"tillwatch": intent.tag}}
        return common.json_wire(f"payments/{intent.payment_id}/refund", fields)

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        headers = self._headers | {"X-Refund-Idempotency": intent.idempotency_key}
        return _answer(await common.post_json(line, self._base, headers, wire))

    async def _get(self, line: Line, path: str, shape: type[Shape]) -> Shape:
        reply = await line.request("GET", self._base + path, self._headers)
        reply.status = _meant_status(reply)
        return decode(reply, shape)

    async def _all(self, line: Line, path: str) -> list[_Entity]:
        rows: dict[str, _Entity] = {}  # A new row shifts the pages, so one can come twice.
        for number in range(_PAGES_MAX):
            page = await self._get(line, f"{path}count={_PAGE_SIZE}&skip={number * _PAGE_SIZE}", _Page[_Entity])
            rows |= {row.id: row for row in page.items}
            if len(page.items) < _PAGE_SIZE:
                return list(rows.values())
        raise Fault("unreadable", f"the gateway's list has more than {_PAGES_MAX} pages")


def _how_far_from_paid(payment: _Payment) -> tuple[bool, ...]:
    return not payment.captured, payment.status != "authorized", payment.status == "failed"


def _snapshot(payment: _Payment, known: Snapshot | None) -> Snapshot:
    status = _STATUSES.get(payment.status, "unknown")
    if status == "captured" and not payment.captured:
        status = "voided" if payment.status == "refunded" else "unknown"
    capture = Movement(payment.id, payment.amount, "succeeded", at=common.capture_time(known, payment.at))
    return Snapshot(
        status=status,
        gateway_status=payment.status,
        amount=payment.amount,
        currency=payment.currency,
        held=payment.amount if status == "authorized" else 0,
        captures=(capture,) if status == "captured" else (),
        created_at=payment.at,
    )


def _refund(row: _Entity) -> Movement:
    return Movement(row.id, row.amount, _REFUND_STATES.get(row.status, "pending"), row.tag, row.at)


def _dispute(row: _Entity) -> Movement:
    state = _DISPUTE_STATES.get(row.status, "inquiry" if row.phase in ("fraud", "retrieval") else "open")
    return Movement(row.id, (state == "lost" and row.amount_deducted) or row.amount, state, at=row.at)


def _error(reply: Reply) -> _Error | None:
    return (common.body_or_none(reply, _Outcome) or _Outcome()).error


def _meant_status(reply: Reply) -> int:
    error = _error(reply) if reply.status == 400 else None
    # Any other code can carry the bank's words, whose "authentication failed" is not about our key.
    words = (error.description or "").lower() if error and error.code == "BAD_REQUEST_ERROR" else ""
    return next((status for phrase, status in _MEANT_STATUSES.items() if phrase in words), reply.status)


def _answer(reply: Reply) -> Answer:
    body, status = common.body_or_none(reply, _Outcome) or _Outcome(), _meant_status(reply)
    if status == 200 and gateway_id(body.id):
        return Answer("accepted", gateway_id=body.id)
    error = body.error
    # A GATEWAY_ERROR is the bank's, which may have acted.
    if status in (400, 404) and error and error.code == "BAD_REQUEST_ERROR":
        words = (error.description or "").lower()
        outcome: Outcome = next((meant for phrase, meant in _NOT_FINAL.items() if phrase in words), "declined")
        return Answer(outcome, error.reason if error.reason not in (None, "NA") else error.code, error.description)
    return common.answer_by_status(status)
