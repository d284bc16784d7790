"""PayPal's Orders v2 and Payments v2. A payment is a PayPal order."""

import base64
import time
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateways import paypal_orders as orders
from gateways.charge_search import ChargeSearch, TagPage
from gateways.common import Expiring, answer_by_status, body_or_none, first_tag, json_wire, without_authorization
from gateways.contract import Ask, Client, EventPage, Fault, Field, Link, Shape, Spec, decode
from ledger.abilities import Ability
from ledger.errors import Unavailable
from ledger.intents import Answer, Intent, Wire
from ledger.snapshots import Alias, Movement, Snapshot
from runtime.http import Line, NoAnswer, NotSent, Reply
from verify import paypal as scheme
from verify.events import Delivery, Event, dig, gateway_id, json_or_none

_ORIGINS = {
    "live": ("https://api-m.paypal.com", "https://api.paypal.com"),
    "test": ("https://api-m.sandbox.paypal.com", "https://api.sandbox.paypal.com"),
}
_TAG_IS_TAKEN = "DUPLICATE_INVOICE_ID"
_TEXT_LENGTH_MAX = 127
_DISPUTE_PAGES_MAX = 100
_CHARGE_PAGES_MAX = 20
_CERTIFICATE_SECONDS = 3600
_NEW_CERTIFICATES_A_MINUTE = 10
_TOO_YOUNG_FOR_DISPUTES = timedelta(minutes=10)

_KEYED = Ability(key_length=38, lookup="lagging", key_retention=timedelta(days=45), replays=True)

# Every account of a mode is signed for with the same certificate.
_signers: Expiring[scheme.Signer] = Expiring()


class _Token(Struct):
    access_token: str
    expires_in: int


class _Page(Struct):
    events: list[msgspec.Raw] = []
    items: list[orders.Dispute] = []
    links: list[dict[str, Any]] = []

    @property
    def next_query(self) -> str | None:
        """Only the query: the link's host never gets our token."""
        following = next((str(link.get("href")) for link in self.links if link.get("rel") == "next"), "")
        return (urlsplit(following).query or None) if self.events or self.items else None


class _Issue(Struct):
    issue: str | None = None
    description: str | None = None


class _Outcome(Struct):
    id: str | None = None
    name: str | None = None
    details: list[_Issue] = []


class PayPal(Client):
    spec = Spec(
        name="paypal",
        title="PayPal",
        credentials=(Field("client_id"), Field("client_secret")),
        options=(Field("reference_field", required=False, choices=("custom_id", "invoice_id")),),
        method=(Field("vault_id"), Field("source", choices=("paypal", "card"))),
        abilities={
            "capture": replace(_KEYED, note="The tag goes in invoice_id, which the payer sees."),
            "refund": replace(_KEYED, note="One refund draws on one capture."),
            "void": replace(_KEYED, tagged=False),
            "charge": replace(
                _KEYED, key_retention=timedelta(hours=6), note="A lost charge is looked for among the account's events."
            ),
        },
        event_types=scheme.EVENT_TYPES,
        requests_per_second=5,  # PayPal publishes no limit.
    )
    lists_events = True

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._origins = (link.base_url,) if link.base_url else _ORIGINS[link.mode]
        self._base = self._origins[0]
        self._reference_field = link.options.get("reference_field", "custom_id")
        self._tokens: Expiring[str] = Expiring()
        self._charges = ChargeSearch(_CHARGE_PAGES_MAX)
        self._tried_at: deque[float] = deque(maxlen=_NEW_CERTIFICATES_A_MINUTE)

    @property
    def identity(self) -> str:
        return self.link.credentials["client_id"]

    def check_secret(self, secret: str) -> None:
        if secret == "WEBHOOK_ID":
            raise ValueError("WEBHOOK_ID is the id of PayPal's simulator, which anyone can use; give the webhook's own")

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        offered, url = scheme.signature(delivery), scheme.certificate_url(delivery, self._origins)
        signer = await _signers.get(url, partial(self._fetch_signer_sparingly, line, url))
        return scheme.verify(delivery, offered, signer, secrets)

    async def _fetch_signer_sparingly(self, line: Line, url: str) -> tuple[scheme.Signer, float]:
        """Anyone can name a certificate. Made-up names use up one account's tries, and never stop a renewal."""
        if url not in _signers:
            if len(self._tried_at) == _NEW_CERTIFICATES_A_MINUTE and time.monotonic() - self._tried_at[0] < 60:
                raise Unavailable("certificate_unavailable", "Too many unknown certificates were named. Try again.")
            self._tried_at.append(time.monotonic())
        return await _fetch_signer(line, url)

    async def check(self, line: Line) -> None:
        await self._fetch_token(line)

    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        kind, _, name = ask.subject.partition(":")
        if kind in ("authorization", "capture", "refund") and gateway_id(name):
            return Alias(await self._order_of(line, kind, name))
        order = await self._get_one(line, f"/v2/checkout/orders/{ask.subject}", orders.Order)
        if order.id != ask.subject:
            raise Fault("unreadable", "the gateway answered with another payment")
        snapshot = replace(orders.snapshot(order, self._reference_field), mode=self.link.mode)
        snapshot = replace(snapshot, disputes=await self._disputes(line, ask, snapshot))
        return replace(snapshot, status="unknown", held=0) if orders.hides_a_refund(order, snapshot) else snapshot

    async def _order_of(self, line: Line, kind: str, name: str) -> str | None:
        resource = await self._get_one(line, f"/v2/payments/{kind}s/{name}", dict[str, Any])
        if order := scheme.order_of(resource):
            return order
        above = {"refund": "capture", "capture": "authorization"}.get(kind)
        parent = scheme.parent(resource, f"{above}s")
        return await self._order_of(line, above, parent) if above and parent else None

    async def _disputes(self, line: Line, ask: Ask, snapshot: Snapshot) -> tuple[Movement, ...]:
        """An order gives no sign of its disputes, so they are asked for on every read but a new payment's first."""
        expected = any("dispute" in claim.shows for claim in ask.claims) or bool(ask.known and ask.known.disputes)
        is_new = snapshot.created_at and datetime.now(UTC) - snapshot.created_at < _TOO_YOUNG_FOR_DISPUTES
        if is_new and not (expected or (ask.known and ask.known.captured)):
            return ()
        disputes: dict[str, Movement] = {}
        try:
            for capture in snapshot.captures:
                if capture.state == "succeeded":
                    for row in await self._disputes_of(line, capture.id):
                        disputes[row.dispute_id] = orders.dispute(row, capture, snapshot.currency)
        except Fault as fault:
            # Disputes are a permission of their own, and these credentials have just read the order.
            if fault.kind not in ("credentials", "not_found"):
                raise
            return ask.known.disputes if ask.known else ()
        return tuple(disputes.values())

    async def _disputes_of(self, line: Line, capture_id: str) -> list[orders.Dispute]:
        path, query = "/v1/customer/disputes", urlencode({"disputed_transaction_id": capture_id, "page_size": "50"})
        disputes = []
        for _ in range(_DISPUTE_PAGES_MAX):
            page = await self._get(line, f"{path}?{query}", _Page)
            # The list leaves out who won.
            disputes += [
                await self._get(line, f"{path}/{row.dispute_id}", orders.Dispute) if row.status == "RESOLVED" else row
                for row in page.items
            ]
            if page.next_query is None:
                return disputes
            query = page.next_query
        raise Fault("unreadable", f"the gateway's list has more than {_DISPUTE_PAGES_MAX} pages")

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        """No order can be found by its tag, but the event of its capture or authorization carries that."""
        made_before = any(attempt.code == _TAG_IS_TAKEN for attempt in intent.attempts)
        # PayPal refuses the tag of a charge that a restored database has forgotten, and that one may be old.
        since = min([intent.not_before, *(attempt.started_at for attempt in intent.attempts)])
        since -= timedelta(days=30) if made_before else timedelta(minutes=10)
        subject = await self._charges.subject_of(line, intent.tag, since, self._tags_in_events)
        kind, _, name = (subject or "").partition(":")
        return await self._order_of(line, kind, name) if name else subject

    async def _tags_in_events(self, line: Line, since: datetime, cursor: str | None) -> TagPage:
        page, subjects = await self.list_events(line, since, cursor), {}
        for event in reversed(page.events):
            if event.subject and (tag := first_tag(dig(json_or_none(event.body or b""), "resource", "invoice_id"))):
                subjects[tag] = event.subject
        return TagPage({event.id for event in page.events}, subjects, page.cursor)

    async def list_events(self, line: Line, since: datetime, cursor: str | None) -> EventPage:
        first = urlencode({"start_time": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}", "page_size": "100"})
        page = await self._get(line, f"/v1/notifications/webhooks-events?{cursor or first}", _Page)
        events = [replace(scheme.parse(bytes(raw)), body=bytes(raw)) for raw in page.events]
        return EventPage([event for event in events if event.subject], page.next_query)

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        if intent.kind == "void":
            return Wire(f"/v2/payments/authorizations/{orders.open_authorization(snapshot)}/void", "")
        amount = orders.to_paypal(intent.amount, intent.currency)
        match intent.kind:
            case "capture":
                path = f"/v2/payments/authorizations/{orders.open_authorization(snapshot)}/capture"
                return json_wire(path, {"amount": amount, "final_capture": intent.final, "invoice_id": intent.tag})
            case "refund":
                path = f"/v2/payments/captures/{orders.capture_to_refund(snapshot, intent.amount)}/refund"
                return json_wire(path, {"amount": amount, "custom_id": intent.tag})
            case "charge":
                fits = len(reference.encode()) <= _TEXT_LENGTH_MAX
                unit = {"amount": amount, "invoice_id": intent.tag} | ({"custom_id": reference} if fits else {})
                order = {"intent": "CAPTURE" if intent.final else "AUTHORIZE", "purchase_units": [unit]}
                return json_wire("/v2/checkout/orders", order | {"payment_source": _source(intent.method or {})})

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        headers = {
            "Content-Type": "application/json",
            "PayPal-Request-Id": intent.idempotency_key,
            "Prefer": "return=representation",
        }
        try:
            return _answer(intent, await self._request(line, "POST", wire.path, headers, wire.body.encode()))
        except Fault as fault:
            if fault.kind == "credentials":
                return Answer("unavailable", "credentials", fault.detail)
            raise NotSent(f"no access token: {fault.detail}") from None

    async def _get(self, line: Line, path: str, shape: type[Shape]) -> Shape:
        return decode(await self._request(line, "GET", path, {}), shape)

    async def _get_one(self, line: Line, path: str, shape: type[Shape]) -> Shape:
        reply = await self._request(line, "GET", path, {})
        # The token was taken, so this is about one resource, such as another app's, and must not halt the account.
        if reply.status == 403 and b'"PERMISSION_DENIED"' in reply.body:
            raise Fault("unreadable", "the credentials may not read this payment")
        return decode(reply, shape)

    async def _request(
        self, line: Line, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        """A Fault means that no token could be had. A token can be revoked early, so a 401 is tried once more."""
        for _ in range(2):
            token = await self._tokens.get("", partial(self._fetch_token, line))
            headers = {**headers, "Authorization": f"Bearer {token}"}
            reply = without_authorization(await line.request(method, self._base + path, headers, body), headers)
            if reply.status != 401:
                break
            self._tokens.discard("", token)
        return reply

    async def _fetch_token(self, line: Line) -> tuple[str, float]:
        basic = base64.b64encode("{client_id}:{client_secret}".format_map(self.link.credentials).encode()).decode()
        headers = {"Authorization": f"Basic {basic}", "Content-Type": "application/x-www-form-urlencoded"}
        try:
            reply = await line.request(
                "POST", self._base + "/v1/oauth2/token", headers, b"grant_type=client_credentials"
            )
        except NoAnswer as error:
            raise Fault("unreachable", str(error)) from None
        if reply.status == 404:  # It must not pass for a missing payment.
            raise Fault("unreachable", "the gateway's token endpoint answered 404")
        token = decode(reply, _Token)
        return token.access_token, token.expires_in * 0.9


async def _fetch_signer(line: Line, url: str) -> tuple[scheme.Signer, float]:
    try:
        reply = await line.request("GET", url, {})
        if reply.status != 200:
            raise NoAnswer(f"the gateway answered {reply.status}")
        signer = scheme.load_signer(reply.body)
    except (NotSent, NoAnswer, ValueError) as error:
        raise Unavailable("certificate_unavailable", f"PayPal's certificate could not be fetched: {error}") from None
    return signer, min(_CERTIFICATE_SECONDS, signer.valid_until - time.time())


def _source(method: Mapping[str, str]) -> dict[str, object]:
    kind = {"payment_type": "UNSCHEDULED"} if method["source"] == "card" else {"usage_pattern": "UNSCHEDULED_POSTPAID"}
    stored = {"payment_initiator": "MERCHANT", "usage": "SUBSEQUENT", **kind}
    return {method["source"]: {"vault_id": method["vault_id"], "stored_credential": stored}}


def _answer(intent: Intent, reply: Reply) -> Answer:
    body = body_or_none(reply, _Outcome) or _Outcome()
    if intent.kind == "void" and (reply.status == 204 or (reply.status == 200 and body.id)):
        return Answer("accepted")
    # Even where it holds a decline: the read that follows shows that, and clears any earlier attempt with it.
    if reply.status in (200, 201) and gateway_id(body.id):
        return Answer("accepted", gateway_id=body.id)
    if reply.status in (400, 404, 422) and body.name:
        if any(each.issue == _TAG_IS_TAKEN for each in body.details):
            return Answer("unknown", _TAG_IS_TAKEN, "PayPal already has a call with this intent's tag.")
        first = body.details[0] if body.details else _Issue()
        return Answer("declined", first.issue or body.name, first.description)
    return answer_by_status(reply.status)
