"""Stripe's Payment Intents."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateways import common
from gateways.contract import Ask, Client, EventPage, Fault, Field, Link, Shape, Spec, decode, decode_json
from gateways.stripe_intents import (
    Charge,
    Child,
    Identified,
    PaymentIntent,
    disputes_of,
    is_release,
    possible_releases,
    refunds_of,
    snapshot_of,
    tag_in,
    to_stripe,
)
from ledger.abilities import Ability
from ledger.intents import Answer, Intent, Outcome, Wire
from ledger.names import usable_reference
from ledger.snapshots import Alias, Snapshot
from runtime.http import Line, Reply
from verify import stripe as scheme
from verify.events import Delivery, Event

API_VERSION = "2026-12-16.endive"

_PARENT_PATHS = {
    "ch": "charges",
    "py": "charges",
    "re": "refunds",
    "pyr": "refunds",
    "dp": "disputes",
    "du": "disputes",
}
_KEY = re.compile(r"[sr]k_(test|live)_(?:5(1[A-Za-z0-9]{15})[A-Za-z0-9]{60,}$)?")
_PAGES_MAX = 100
_CHARGE_LOOKBACK = timedelta(days=90)  # Reaches a charge that a restored database has forgotten.

_KEYED = Ability(
    key_length=255, lookup="current", key_retention=timedelta(hours=24), replays=True, refuses_changes=True
)


Row = TypeVar("Row")


class _Page(Struct, Generic[Row]):
    data: list[Row]
    has_more: bool = False


class _Tagged(Identified):
    metadata: dict[str, Any] | None = None


class _Error(Struct):
    type: str | None = None
    code: str | None = None
    decline_code: str | None = None
    message: str | None = None
    payment_intent: Identified | None = None


class _Outcome(Struct):
    id: str | None = None
    error: _Error | None = None


class Stripe(Client):
    spec = Spec(
        name="stripe",
        title="Stripe",
        credentials=(Field("api_key"), Field("stripe_account", required=False)),
        method=(Field("customer"), Field("payment_method")),
        abilities={"capture": _KEYED, "refund": _KEYED, "void": replace(_KEYED, tagged=False), "charge": _KEYED},
        event_types=scheme.EVENT_TYPES,
        requests_per_second=10,  # Stripe allows 25 on one endpoint, which the merchant's checkout shares.
        lists_payments=True,
        connected_account="stripe_account",
    )
    lists_events = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        api_key = link.credentials["api_key"]
        self._key = _KEY.match(api_key)
        if api_key.startswith(("pk_", "whsec_")):
            raise ValueError("credentials.api_key: must be a secret key (sk_) or a restricted key (rk_)")
        if self._key and self._key[1] != link.mode:
            raise ValueError(f"credentials.api_key: is a {self._key[1]} key, and the account's mode is {link.mode}")
        self._base = (link.base_url or "https://api.stripe.com") + "/v1/"
        self._headers = {"Authorization": f"Bearer {api_key}", "Stripe-Version": API_VERSION}
        if connected := link.credentials.get("stripe_account"):
            if not re.fullmatch(r"acct_[A-Za-z0-9]{1,250}", connected):
                raise ValueError("credentials.stripe_account: must be a connected account's id (acct_...)")
            self._headers["Stripe-Account"] = connected

    @property
    def identity(self) -> str:
        if connected := self.link.credentials.get("stripe_account"):
            return connected
        # Keys are seen to begin with the account's id, so a rolled key is still known as the same merchant's.
        return f"acct_{self._key[2]}" if self._key and self._key[2] else self.link.credentials["api_key"]

    @property
    def is_surely_test(self) -> bool:
        return super().is_surely_test and (self._key is not None or self.link.base_url is not None)

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        return common.only_for(self.identity, scheme.verify(delivery, secrets))

    def receive_for_platform(self, delivery: Delivery, secrets: Sequence[str]) -> list[Event]:
        return scheme.verify(delivery, secrets)

    async def check(self, line: Line) -> None:
        await self._get(line, "payment_intents?limit=1", _Page[Identified])

    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        prefix = ask.subject.partition("_")[0]
        if prefix == "cs":
            session = await self._get(line, f"checkout/sessions/{ask.subject}", Child)
            return Alias(session.payment_intent, self._session_reference(session), final=session.status != "open")
        if prefix in _PARENT_PATHS:
            return Alias((await self._get(line, f"{_PARENT_PATHS[prefix]}/{ask.subject}", Child)).payment_intent)
        path = f"payment_intents/{ask.subject}?expand%5B%5D=latest_charge"
        payment = await self._get(line, path, PaymentIntent)
        if payment.id != ask.subject:
            raise Fault("unreadable", "the gateway answered with another payment")
        return await self._complete(line, ask, payment)

    async def list_payments(
        self, line: Line, asks: Mapping[str, Ask], first: int, last: int
    ) -> AsyncIterator[dict[str, Snapshot]]:
        query = urlencode({"created[gte]": first, "created[lte]": last, "expand[]": "data.latest_charge"})
        async for page in self._pages(line, f"payment_intents?{query}", PaymentIntent):
            sights = {each.id: self._first_sight(asks[each.id], each) for each in page if each.id in asks}
            yield {subject: snapshot for subject, (snapshot, missing) in sights.items() if not missing}

    def _first_sight(self, ask: Ask, payment: PaymentIntent) -> tuple[Snapshot, list[str]]:
        """What the payment itself shows, and what there is a sign of that takes a request of its own."""
        charge = payment.latest_charge if isinstance(payment.latest_charge, Charge) else Charge(payment.id)
        snapshot, known = snapshot_of(payment, charge, ask.known, self.link.reference_key), ask.known
        claimed = "".join([claim.shows for claim in ask.claims])
        signs = {
            "refunds": charge.amount_refunded
            or ask.has_refund_intents
            or "refund" in claimed
            or (known and known.refunds),
            "disputes": charge.disputed or "dispute" in claimed or (known and known.disputes),
            "session": not (snapshot.reference or snapshot.tag or ask.has_order or known),
        }
        return snapshot, [name for name, sign in signs.items() if sign]

    async def _complete(self, line: Line, ask: Ask, payment: PaymentIntent) -> Snapshot:
        snapshot, missing = self._first_sight(ask, payment)
        if "refunds" in missing:
            refunds = await self._refunds(line, payment, ask.known)
            snapshot = replace(snapshot, refunds=refunds_of(refunds, snapshot.currency))
        if "disputes" in missing:
            disputes = await self._parts(line, "disputes", payment)
            snapshot = replace(snapshot, disputes=disputes_of(disputes, snapshot.currency))
        if "session" in missing:
            try:
                sessions = await self._all(line, f"checkout/sessions?payment_intent={payment.id}", Child)
            except Fault as fault:
                # A restricted key need not see Checkout, and it has just read the payment.
                if fault.kind not in ("credentials", "not_found"):
                    raise
                sessions = []
            for session in sessions:
                snapshot = replace(snapshot, session_id=session.id, reference=self._session_reference(session))
        return snapshot

    async def _parts(self, line: Line, name: str, payment: PaymentIntent) -> list[Child]:
        try:
            return await self._all(line, f"{name}?payment_intent={payment.id}", Child)
        except Fault as fault:
            raise common.scope_fault(fault, name) from None

    async def _refunds(self, line: Line, payment: PaymentIntent, known: Snapshot | None) -> list[Child]:
        refunds = await self._parts(line, "refunds", payment)
        for refund in possible_releases(payment, refunds, known):
            if not payment.amount_received or is_release(await self._with_balance_transaction(line, refund)):
                refunds.remove(refund)
        return refunds

    async def _with_balance_transaction(self, line: Line, refund: Child) -> Child:
        try:
            return await self._get(line, f"refunds/{refund.id}?expand%5B%5D=balance_transaction", Child)
        except Fault as fault:
            # A restricted key need not see the balance. Counting the refund can only lower what is refundable.
            if fault.kind != "credentials":
                raise
            return refund

    def _session_reference(self, session: Child) -> str | None:
        return usable_reference(session.client_reference_id or (session.metadata or {}).get(self.link.reference_key))

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        customer = (intent.method or {}).get("customer")
        if not customer:
            # An application's charge need not name one. With nowhere to look, absence must prove nothing.
            raise Fault("not_found", "the charge names no customer")
        since = int((intent.created_at - _CHARGE_LOOKBACK).timestamp())
        query = urlencode({"customer": customer, "created[gte]": since})
        payments = await self._all(line, f"payment_intents?{query}", _Tagged)
        return next((each.id for each in payments if tag_in(each.metadata) == intent.tag), None)

    async def list_events(self, line: Line, since: datetime, cursor: str | None) -> EventPage:
        # Stripe filters by at most 20 exact types, and we use more.
        query = {"created[gte]": int(since.timestamp()), "limit": 100} | ({"starting_after": cursor} if cursor else {})
        page = await self._get(line, f"events?{urlencode(query)}", _Page[msgspec.Raw])
        events = [replace(scheme.parse(bytes(raw)), body=bytes(raw)) for raw in page.data]
        following = decode_json(page.data[-1], Identified).id if page.has_more and events else None
        return EventPage([event for event in events if event.subject], following)

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        if intent.kind == "void":
            return Wire(f"payment_intents/{intent.payment_id}/cancel", "")
        amount = to_stripe(intent.amount, intent.currency)
        fields: dict[str, object]
        match intent.kind:
            case "capture":
                # A capture's metadata lands on the payment, so each needs a name of its own.
                path = f"payment_intents/{intent.payment_id}/capture"
                fields = {"amount_to_capture": amount, f"metadata[{intent.tag}]": amount}
                fields |= {} if intent.final else {"final_capture": "false"}
            case "refund":
                path = "refunds"
                fields = {"payment_intent": intent.payment_id, "amount": amount, "metadata[tillwatch]": intent.tag}
            case "charge":
                path = "payment_intents"
                fields = {"amount": amount, "currency": intent.currency.lower(), **(intent.method or {})}
                fields |= {"confirm": "true", "off_session": "true"}
                fields |= {f"metadata[{self.link.reference_key}]": reference, "metadata[tillwatch]": intent.tag}
                fields |= {} if intent.final else {"capture_method": "manual"}
        return Wire(path, urlencode(fields))

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        headers = self._headers | {
            "Content-Type": "application/x-www-form-urlencoded",
            "Idempotency-Key": intent.idempotency_key,
        }
        return _answer(intent, await line.request("POST", self._base + wire.path, headers, wire.body.encode()))

    async def _get(self, line: Line, path: str, shape: type[Shape]) -> Shape:
        reply = await line.request("GET", self._base + path, self._headers)
        if reply.status == 400 and b'"rate_limit"' in reply.body:
            reply.status = 429
        return decode(reply, shape)

    async def _all(self, line: Line, path: str, row: type[Row]) -> list[Row]:
        return [each async for page in self._pages(line, path, row) for each in page]

    async def _pages(self, line: Line, path: str, row: type[Row]) -> AsyncIterator[list[Row]]:
        after = ""
        for _ in range(_PAGES_MAX):
            page: _Page[Any] = await self._get(line, f"{path}&limit=100{after}", _Page[row])  # type: ignore[valid-type]
            yield page.data
            if not (page.has_more and page.data):
                return
            after = f"&starting_after={page.data[-1].id}"
        raise Fault("unreadable", f"the gateway's list has more than {_PAGES_MAX} pages")


def _answer(intent: Intent, reply: Reply) -> Answer:
    body = common.body_or_none(reply, _Outcome) or _Outcome()
    if reply.status == 200 and body.id:
        return Answer("accepted", gateway_id=body.id if intent.kind in ("refund", "charge") else None)
    error = body.error
    answer = common.answer_by_status(429 if error and error.code == "rate_limit" else reply.status)
    if error is None or answer.outcome == "unavailable":
        return answer
    # A clash on the key means that some call has used it, so that is no proof that nothing moved.
    clash = error.type == "idempotency_error" or error.code == "idempotency_key_in_use"
    refused = answer.outcome == "unknown" and reply.status in (400, 402, 404) and not clash
    refusal: Outcome = "busy" if reply.headers.get("Stripe-Should-Retry") == "true" else "declined"
    made = error.payment_intent.id if error.payment_intent and intent.kind == "charge" else None
    code = error.decline_code or error.code or error.type or answer.code
    return Answer(refusal if refused else answer.outcome, code, error.message, made)
