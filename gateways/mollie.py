"""Mollie's Payments API, version 2."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qs, urlencode, urlsplit

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from gateways.common import (
    DecimalText,
    answer_by_status,
    body_or_none,
    decimal_text,
    first_tag,
    json_wire,
    minor_units,
    post_json,
)
from gateways.contract import Ask, Client, Fault, Field, Link, Shape, Spec, decode
from ledger.abilities import Ability
from ledger.intents import Answer, Intent, Wire
from ledger.names import usable_reference
from ledger.snapshots import Alias, Mode, Movement, MovementState, PaymentStatus, Snapshot, total
from runtime.http import Line, Reply
from verify import mollie as scheme
from verify.events import Delivery, Event, dig, gateway_id

_STATUSES: dict[str, PaymentStatus] = {
    "open": "open",
    "pending": "processing",
    "authorized": "authorized",
    "paid": "captured",
    "canceled": "voided",
    "expired": "failed",
    "failed": "failed",
}
# Of captures and refunds. Any other counts as still running, so it frees no money and settles nothing.
_STATES: dict[str, MovementState] = {
    "succeeded": "succeeded",
    "refunded": "succeeded",
    "failed": "failed",
    "canceled": "failed",
}
_CAPTURED_IN_PARTS = ("klarna", "billie")
_EMBEDDED_MAX = 50  # A list's default page. An embedded list this long may have been cut short.
_PAGES_MAX = 100
_REFERENCE_BYTES_MAX = 700  # All of the metadata must fit in about 1 kB.
_CHARGE_LOOKBACK = timedelta(days=90)  # Reaches a charge that a restored database has forgotten.

_KEYED = Ability(key_length=36, lookup="lagging", key_retention=timedelta(hours=1), replays=True, refuses_changes=True)

_Time = Annotated[datetime, Meta(tz=True)]
Row = TypeVar("Row")


class _Money(Struct):
    currency: str
    value: DecimalText


class _Part(Struct, rename="camel"):
    """A capture, refund or chargeback."""

    id: str
    amount: _Money | None = None
    status: str = ""
    metadata: Any = None
    created_at: _Time | None = None
    reversed_at: _Time | None = None


class _Payment(Struct, rename="camel"):
    id: str
    status: str
    amount: _Money
    mode: Mode | None = None
    method: str | None = None
    metadata: Any = None
    capture_mode: str | None = None
    created_at: _Time | None = None
    authorized_at: _Time | None = None
    paid_at: _Time | None = None
    amount_captured: _Money | None = None
    amount_refunded: _Money | None = None
    amount_charged_back: _Money | None = None
    parts: dict[str, list[_Part] | None] | None = field(default=None, name="_embedded")

    def count(self, money: _Money | None) -> int:
        return minor_units(money.value, money.currency, self.amount.currency) if money else 0


class _Listed(Struct, rename="camel"):
    """Only what a search needs, so that another payment's oddity cannot stop it."""

    id: str
    metadata: Any = None
    created_at: _Time | None = None


class _Page(Struct, Generic[Row]):
    rows: dict[str, list[Row]] = field(default_factory=dict, name="_embedded")
    links: Any = field(default=None, name="_links")


class _Outcome(Struct):
    id: str | None = None
    title: str | None = None
    detail: str | None = None


class Mollie(Client):
    spec = Spec(
        name="mollie",
        title="Mollie",
        credentials=(Field("api_key"), Field("access_token", required=False)),
        options=(Field("webhooks", choices=("classic", "signed")),),
        method=(Field("customer"), Field("mandate", required=False)),
        abilities={
            "capture": replace(_KEYED, note="The payment method decides whether a partial capture releases the rest."),
            "refund": replace(_KEYED, note="A second refund of the same amount can be held off for an hour."),
            "void": replace(_KEYED, tagged=False),
            "charge": _KEYED,
        },
        event_types=scheme.EVENT_TYPES,
        requests_per_second=5,  # Mollie publishes no limit.
    )

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        if not link.credentials["api_key"].startswith(f"{link.mode}_"):
            raise ValueError(f"credentials.api_key: must be an API key that starts with {link.mode}_, like the mode")
        self._base = (link.base_url or "https://api.mollie.com") + "/v2/"
        self._headers = {"Authorization": f"Bearer {link.credentials['api_key']}"}

    @property
    def identity(self) -> str:
        return self.link.credentials["api_key"]

    @property
    def signs_webhooks(self) -> bool:
        # The account decides, never the delivery: a missing signature must not pass for the classic kind.
        return self.link.options.get("webhooks") != "classic"

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        if not self.signs_webhooks:
            return scheme.parse_classic(delivery.body)
        events = scheme.verify(delivery, secrets)
        for event in events:
            if (event.subject or "").startswith("event:") and "access_token" not in self.link.credentials:
                event.subject, event.claim, event.ignored = None, None, "needs_access_token"
        return events

    async def check(self, line: Line) -> None:
        await self._get(line, "payments?limit=1", _Page[Any])

    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        if ask.subject.startswith("event:"):
            return await self._follow_event(line, ask.subject.removeprefix("event:"))
        payment = await self._get(line, f"payments/{ask.subject}?embed=captures,refunds,chargebacks", _Payment)
        if payment.id != ask.subject:
            raise Fault("unreadable", "the gateway answered with another payment")
        captures, refunds, disputes = (
            (ask.known.captures, ask.known.refunds, ask.known.disputes) if ask.known else [()] * 3
        )
        if any(each.id == payment.id for each in captures):
            captures = (_whole_capture(payment),) if payment.status == "paid" else ()
        else:
            captured = payment.amount_captured if payment.capture_mode == "manual" else None
            captures = await self._movements(line, payment, "captures", captured, captures)
        return replace(
            _snapshot(payment, captures, ask.known, self.link.reference_key),
            refunds=await self._movements(line, payment, "refunds", payment.amount_refunded, refunds),
            disputes=await self._movements(line, payment, "chargebacks", payment.amount_charged_back, disputes),
        )

    async def _movements(
        self, line: Line, payment: _Payment, name: str, in_all: _Money | None, known: Sequence[Movement]
    ) -> tuple[Movement, ...]:
        """The embedded rows will do, unless something shows that they are not all."""
        rows = (payment.parts or {}).get(name) or []
        is_short = sum(payment.count(row.amount) for row in rows) < payment.count(in_all)
        if is_short or len(rows) >= _EMBEDDED_MAX or {each.id for each in known} - {row.id for row in rows}:
            rows = [row async for row in self._rows(line, f"payments/{payment.id}/{name}", _Part)]
        movements = (_movement(payment, name, row) for row in reversed(rows))
        return tuple(sorted(movements, key=lambda each: each.at.timestamp() if each.at else 0))

    async def _follow_event(self, line: Line, event_id: str) -> Alias:
        headers = {"Authorization": f"Bearer {self.link.credentials.get('access_token', '')}"}
        query = "?testmode=true" if self.link.mode == "test" else ""
        reply = await line.request("GET", f"{self._base}events/{event_id}{query}", headers)
        if reply.status in (401, 403):  # Not a fault of the account, whose other calls use the API key.
            raise Fault("unreadable", "the gateway refuses credentials.access_token, which reading an event needs")
        return Alias(scheme.payment_of(decode(reply, dict[str, Any])))

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        if not gateway_id((intent.method or {}).get("customer")):  # An application's charge need not name one.
            return None
        try:
            async for payment in self._rows(line, f"customers/{_customer(intent)}/payments", _Listed):
                if _tag(payment.metadata) == intent.tag:
                    return payment.id
                if payment.created_at and payment.created_at < intent.created_at - _CHARGE_LOOKBACK:
                    break
        except Fault as fault:
            if fault.kind != "not_found":  # With no such customer, it is the charge that should be refused.
                raise
        return None

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        if intent.kind == "void":
            return json_wire(f"payments/{intent.payment_id}/release-authorization", {})
        amount = {"currency": intent.currency, "value": decimal_text(intent.amount, intent.currency)}
        tagged = {"tillwatch": intent.tag}
        if intent.kind != "charge":
            return json_wire(f"payments/{intent.payment_id}/{intent.kind}s", {"amount": amount, "metadata": tagged})
        fits = len(reference.encode()) <= _REFERENCE_BYTES_MAX
        charge = {
            "amount": amount,
            "description": reference,
            "sequenceType": "recurring",
            "customerId": _customer(intent),
            "mandateId": (intent.method or {}).get("mandate"),
            "captureMode": None if intent.final else "manual",
            # The request is stored in clear, so the URL's token is added only on sending.
            "webhookUrl": None if self.signs_webhooks else self.link.webhook_url.rpartition("/")[0],
            "metadata": ({self.link.reference_key: reference} if fits else {}) | tagged,
        }
        return json_wire("payments", charge)

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        headers = self._headers | {"Idempotency-Key": intent.idempotency_key}
        if "webhookUrl" in (sent := msgspec.json.decode(wire.body)):
            token = self.link.webhook_url.rpartition("/")[2]
            wire = json_wire(wire.path, sent | {"webhookUrl": f"{sent['webhookUrl']}/{token}"})
        return _answer(intent, await post_json(line, self._base, headers, wire))

    async def _get(self, line: Line, path: str, shape: type[Shape]) -> Shape:
        reply = await line.request("GET", self._base + path, self._headers)
        if reply.status == 410:  # Deleted.
            reply.status = 404
        return decode(reply, shape)

    async def _rows(self, line: Line, path: str, row: type[Row]) -> AsyncIterator[Row]:
        query = {"limit": "250"}
        for _ in range(_PAGES_MAX):
            page = await self._get(line, f"{path}?{urlencode(query)}", _Page[row])  # type: ignore[valid-type]
            for each in page.rows.get(path.rpartition("/")[2], []):
                yield each
            # Only the cursor is taken from the link, whose host never gets our key.
            cursor = parse_qs(urlsplit(str(dig(page.links, "next", "href"))).query).get("from")
            if not cursor:
                return
            query["from"] = cursor[0]
        raise Fault("unreadable", f"the gateway's list has more than {_PAGES_MAX} pages")


def _customer(intent: Intent) -> str:
    if customer := gateway_id((intent.method or {}).get("customer")):
        return customer
    raise ValueError("method.customer: must be the id of a Mollie customer (cst_...)")


def _tag(metadata: Any) -> str | None:
    return first_tag(dig(metadata, "tillwatch"))


def _movement(payment: _Payment, name: str, row: _Part) -> Movement:
    state = _STATES.get(row.status, "pending")
    if name == "chargebacks":  # Mollie tells of a dispute only once it has taken the money.
        state = "won" if row.reversed_at else "lost"
    return Movement(row.id, payment.count(row.amount or payment.amount), state, _tag(row.metadata), row.created_at)


def _whole_capture(payment: _Payment) -> Movement:
    """Most methods are paid with no capture of their own. Once this stands for it, a later row would count twice."""
    amount = payment.count(payment.amount_captured) or payment.count(payment.amount)
    return Movement(payment.id, amount, "succeeded", at=payment.paid_at)


def _snapshot(payment: _Payment, captures: tuple[Movement, ...], known: Snapshot | None, key: str) -> Snapshot:
    status = _STATUSES.get(payment.status, "unknown")
    amount, pending = payment.count(payment.amount), total(captures, "pending")
    in_parts = (payment.method or "").startswith(_CAPTURED_IN_PARTS)
    held = 0
    if status == "authorized" and (in_parts or not pending):
        held = max(0, amount - total(captures, "succeeded", "pending"))
    has_rows = (payment.capture_mode == "manual" and payment.amount_captured) or (known and known.captures)
    if status == "captured" and not captures and not has_rows:
        captures = (_whole_capture(payment),)
    if payment.status == "expired" and payment.authorized_at:
        status = "voided"
    if status in ("authorized", "captured", "voided") and not held:
        ended: PaymentStatus = "voided" if status == "voided" else "processing"
        status = "processing" if pending else "captured" if total(captures, "succeeded") else ended
    reference = dig(payment.metadata, key)
    return Snapshot(
        status=status,
        gateway_status=payment.status,
        amount=amount,
        currency=payment.amount.currency,
        held=held,
        captures=() if status == "unknown" else captures,
        mode=payment.mode,
        reference=usable_reference(str(reference) if type(reference) is int else reference),
        tag=_tag(payment.metadata),
        multi_capture=held > 0 and in_parts,
        created_at=payment.created_at,
    )


def _answer(intent: Intent, reply: Reply) -> Answer:
    body = body_or_none(reply, _Outcome) or _Outcome()
    if intent.kind == "void" and reply.status == 202:
        return Answer("accepted")
    if intent.kind != "void" and reply.status in (200, 201) and gateway_id(body.id):
        return Answer("accepted", gateway_id=body.id)
    if reply.status in (404, 410, 422) and body.title:
        return Answer("declined", "unprocessable" if reply.status == 422 else "not_found", body.detail)
    if reply.status == 409 and intent.kind == "refund" and "duplicate refund" in (body.detail or "").lower():
        return Answer("busy", "duplicate_refund", body.detail)
    # A 400 or another 409 can be a clash on the key, which means that some call has used it.
    return answer_by_status(reply.status)
