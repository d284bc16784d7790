"""CardCom's API 11. It shows single transactions, so a payment is one of them with the others that refer to it."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

import msgspec
from iso4217 import Currency
from msgspec import Struct, field
from msgspec.structs import replace

from gateways.common import answer_by_status, body_or_none, first_tag, minor_units, post_json
from gateways.contract import Ask, Client, Fault, Field, Link, Shape, Spec, decode, decode_json
from ledger import money
from ledger.abilities import Ability
from ledger.intents import Answer, Intent, Wire
from ledger.names import usable_reference
from ledger.snapshots import Alias, Movement, Snapshot
from runtime.http import Line, NoAnswer, NotSent, Reply
from verify import cardcom as scheme
from verify.events import Delivery, Event

_CHARGED, _HELD, _REPEATED, _BAD_CREDENTIALS = 0, 701, 608, 603
_DEBITS = ("Debit", "ForcedCharge", "Recurring")
_CHARGING = ("ChargeOnly", "ChargeAndCreateToken", "Do3DSAndSubmit")
_NOT_CHARGING = ("CreateTokenOnly", "SuspendedDeal")
_COINS = {each.code: each.number for each in Currency if each.number} | {"ILS": 1, "USD": 2}
_CURRENCIES = {each.number: each.code for each in Currency if each.number} | {1: "ILS", 2: "USD"}
_ISRAEL = timezone(timedelta(hours=2))  # Its times name no zone. Lists take a day more at each end.
_TEST_TERMINAL = 1000
_REFERENCE_FIELD, _TAG_FIELD, _FIELD_LENGTH_MAX = 24, 25, 50
_PAGE_SIZE, _PAGES_MAX = 2000, 25

_is_number = re.compile(r"[1-9][0-9]{0,17}").fullmatch
# Amounts are JSON numbers, and must never pass through a float.
_encode = msgspec.json.Encoder(decimal_format="number").encode
_decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode

_KEYED = Ability(
    key_length=25,
    lookup="lagging",
    replays=True,
    late_outcomes="status",
    note="A lost answer is looked up; if nothing is found a person decides, as no key lifetime is published.",
)
_UNKEYED = Ability(key_length=None, lookup="lagging", late_outcomes="status")


class _Coded(Struct, rename="pascal"):
    response_code: int | None = None
    description: str | None = None
    tranzaction_id: int | None = None


class _Custom(Struct, rename="pascal"):
    id: int = 0
    value: str | None = None


class _Row(_Coded, rename="pascal"):
    amount: Decimal | None = None
    coin_id: int | None = None
    create_date: datetime | None = None
    deal_type: str | None = None
    is_refund: bool | None = None
    uid: str | None = None
    approval_number: str | None = None
    last_digits: int | None = field(default=None, name="Last4CardDigits")
    custom_fields: list[_Custom] | None = None

    @property
    def gives_back(self) -> bool:
        return bool(self.is_refund) or self.deal_type in ("Refund", "Cancel")

    @property
    def is_debit(self) -> bool:
        return self.response_code == _CHARGED and self.deal_type in _DEBITS and not self.is_refund

    @property
    def tag(self) -> str | None:
        return first_tag(*(each.value for each in self.custom_fields or ()))


class _Ties(Struct, rename="pascal"):
    """What can tie a transaction to another."""

    tranzaction_id: int | None = None
    uid: str | None = None
    approval_number: str | None = None


class _Rows(_Coded, rename="pascal"):
    tranzactions: list[msgspec.Raw] | None = None


class _Page(_Coded, rename="pascal"):
    operation: str | None = None
    return_value: str | None = None
    tranzaction_info: _Coded | None = None


class _Deal(Struct, rename="pascal"):
    """A transaction under its older field names."""

    internal_deal_number: int
    deal_date: datetime
    card_token: str | None = None
    expiry: str | None = field(default=None, name="Tokef30")
    approval_number: str | None = field(default=None, name="ApprovalNumber71")


class CardCom(Client):
    spec = Spec(
        name="cardcom",
        title="CardCom",
        credentials=(Field("terminal_number"), Field("api_name"), Field("api_password")),
        method=(Field("token"), Field("expiry")),
        abilities={
            "charge": _KEYED,
            "capture": _KEYED,
            "refund": replace(_UNKEYED, note="The refund call takes no key."),
            "void": replace(_UNKEYED, tagged=False, note="A release is not known to honour the key."),
        },
        event_types=(scheme.EVENT_TYPE,),
        requests_per_second=5,
    )

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        if not _is_number(link.credentials["terminal_number"]):
            raise ValueError("credentials.terminal_number: must be a number")
        self._terminal = int(link.credentials["terminal_number"])
        if self._terminal == _TEST_TERMINAL and link.mode == "live":
            raise ValueError("credentials.terminal_number: is the shared test terminal, and the account's mode is live")
        self._base = (link.base_url or "https://secure.cardcom.solutions") + "/api/v11/"
        self._name, self._password = link.credentials["api_name"], link.credentials["api_password"]
        self._login = {"TerminalNumber": self._terminal, "ApiName": self._name}

    @property
    def identity(self) -> str:
        return str(self._terminal)

    @property
    def signs_webhooks(self) -> bool:
        return False

    @property
    def is_surely_test(self) -> bool:
        # One host serves both modes, and only the shared test terminal is known by its number.
        return super().is_surely_test and (self._terminal == _TEST_TERMINAL or self.link.base_url is not None)

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        return [scheme.parse(delivery.body, self._terminal)]

    async def check(self, line: Line) -> None:
        await self._list(line, datetime.now(_ISRAEL), page=1, size=10)

    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        if scheme.is_page_id(ask.subject):
            return await self._read_page(line, ask.subject)
        deal = await self._deal(line, ask.subject)
        rows = _tied_to(deal.internal_deal_number, await self._rows_since(line, deal.deal_date))
        own = rows.get(deal.internal_deal_number)
        if own is None:
            raise Fault("not_found", "the gateway does not list this transaction yet")
        if own.gives_back:
            raise Fault("unreadable", "this transaction is a refund or a cancellation, and not a payment")
        if hold := next((row for row in rows.values() if _is_capture_of(row, own)), None):
            return Alias(str(hold.tranzaction_id))
        return _snapshot(own, list(rows.values()))

    async def _read_page(self, line: Line, page_id: str) -> Alias:
        page = await self._ask(line, "LowProfile/GetLpResult", {**self._login, "LowProfileId": page_id}, _Page)
        # The page's own code is 0 even when it has only made a token.
        made, never_charges = _made(page.tranzaction_info), page.operation in _NOT_CHARGING
        if (
            page.tranzaction_info
            and page.tranzaction_info.response_code == _CHARGED
            and page.operation not in _CHARGING
        ):
            if not never_charges:
                raise Fault("unreadable", "the page has an operation that we do not know")
            made = None
        # A page that charges and shows no transaction yet is read again.
        final = bool(made) or (never_charges and page.response_code == 0)
        return Alias(made, usable_reference(page.return_value), final=final)

    async def _deal(self, line: Line, transaction_id: str) -> _Deal:
        if _is_number(transaction_id):
            request = {"TerminalNumber": self._terminal, "UserName": self._name, "UserPassword": self._password}
            request["InternalDealNumber"] = int(transaction_id)
            for deal in await self._ask(line, "Transactions/GetTransactionInfoById", request, list[_Deal]):
                if deal.internal_deal_number == int(transaction_id):
                    return deal
        raise Fault("not_found", "the terminal has no such transaction")

    async def _rows_since(self, line: Line, since: datetime) -> list[msgspec.Raw]:
        rows: list[msgspec.Raw] = []
        for page in range(1, _PAGES_MAX + 1):
            listed = await self._list(line, since, page, _PAGE_SIZE)
            rows += listed
            if len(listed) < _PAGE_SIZE:
                return rows
        raise Fault("unreadable", f"the terminal has over {_PAGES_MAX * _PAGE_SIZE} transactions since this one")

    async def _list(self, line: Line, since: datetime, page: int, size: int) -> list[msgspec.Raw]:
        request = {
            "ApiName": self._name,
            "ApiPassword": self._password,
            "LimitForTerminal": self._terminal,
            "FromDate": f"{since - timedelta(days=1):%d%m%Y}",
            "ToDate": f"{datetime.now(_ISRAEL) + timedelta(days=1):%d%m%Y}",
            "TranStatus": "All",
            "Page": page,
            "Page_size": size,
        }
        listed = await self._ask(line, "Transactions/ListTransactions", request, _Rows)
        if listed.response_code:
            raise Fault("unreadable", f"the gateway refused to list transactions, with code {listed.response_code}")
        return listed.tranzactions or []

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        request = {**self._login, "ExternalUniqTranId": intent.idempotency_key}
        reply = await self._post(line, "Transactions/GetTransactionByExternalUniqTran", request)
        # How it says "none" is not published, so either way of refusing stands for that.
        return None if reply.status == 400 else _made(decode(reply, _Coded))

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        if intent.kind not in ("charge", "capture"):
            raise ValueError(f"CardCom's {intent.kind} takes no idempotency key, so only the application may send it")
        fields = [{"Id": _TAG_FIELD, "Value": intent.tag}]
        if intent.kind == "charge" and len(reference) <= _FIELD_LENGTH_MAX:
            fields.append({"Id": _REFERENCE_FIELD, "Value": reference})
        request: dict[str, Any] = {
            "Amount": money.to_major(intent.amount, intent.currency),
            "ISOCoinId": _COINS[intent.currency],
            "ExternalUniqTranId": intent.idempotency_key,
            "ExternalUniqUniqTranIdResponse": True,
            "CustomFields": fields,
        }
        if intent.kind == "charge":
            method = intent.method or {}
            if not re.fullmatch(r"(0[1-9]|1[0-2])[0-9]{2}", method["expiry"]):
                raise ValueError("method.expiry: must be the card's month and year, as MMYY")
            request |= {"Token": method["token"], "CardExpirationMMYY": method["expiry"]}
            request |= {} if intent.final else {"Advanced": {"JValidateType": 5}}
        return Wire("Transactions/Transaction", _encode(request).decode())

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        request = {**self._login, **_decode_exactly(wire.body)}
        if intent.kind == "capture":
            # The card's token is fetched for each call, so that we never keep it.
            try:
                hold = await self._deal(line, intent.subject)
            except (Fault, NoAnswer) as error:
                raise NotSent(f"the hold could not be read: {error}") from None
            # Without the approval number this same call would be a new charge, beside the hold.
            if not (hold.card_token and hold.expiry and _approval(hold.approval_number)):
                return Answer("declined", "not_capturable", "CardCom shows no card token or approval for this hold.")
            request |= {"Token": hold.card_token, "CardExpirationMMYY": hold.expiry}
            request["Advanced"] = {"ApprovalNumber": hold.approval_number}
        return _answer(await self._post(line, wire.path, request))

    async def _ask(self, line: Line, path: str, request: dict[str, Any], shape: type[Shape]) -> Shape:
        return decode(await self._post(line, path, request), shape)

    async def _post(self, line: Line, path: str, request: dict[str, Any]) -> Reply:
        reply = await post_json(line, self._base, {}, Wire(path, _encode(request).decode()))
        if reply.status < 500 and (body_or_none(reply, _Coded) or _Coded()).response_code == _BAD_CREDENTIALS:
            reply.status = 401
        return reply


def _made(result: _Coded | None) -> str | None:
    """The id of a transaction that took or held money."""
    if result and result.tranzaction_id and result.response_code in (_CHARGED, _HELD):
        return str(result.tranzaction_id)
    return None


def _answer(reply: Reply) -> Answer:
    body = body_or_none(reply, _Coded) or _Coded()
    code = body.response_code
    if reply.status == 200 and (made := _made(body)):
        return Answer("accepted", gateway_id=made)
    if reply.status not in (200, 400) or code is None:
        return answer_by_status(reply.status)
    # CardCom does not say which codes under a 200 are final, so not even a card's refusal is taken for one.
    refused = reply.status == 400 and code not in (_CHARGED, _HELD, _REPEATED)
    # CardCom's description is left out: nothing says that it cannot quote the request, which holds the credentials.
    return Answer("declined" if refused else "unknown", f"cardcom_{code}", f"CardCom answered with code {code}.")


def _approval(number: str | None) -> str:
    return (number or "").strip().lstrip("0")


def _tied_to(transaction_id: int, listed: list[msgspec.Raw]) -> dict[int | None, _Row]:
    """Only these rows are read in full, so that an odd one stops no other payment.

    By id, because a new transaction can push a row onto the next page as well.
    """
    rows = {(ties := decode_json(raw, _Ties)).tranzaction_id: (ties, raw) for raw in listed}
    if transaction_id not in rows:
        return {}
    approval = _approval(rows[transaction_id][0].approval_number)
    near = {name for name, (ties, _) in rows.items() if approval and _approval(ties.approval_number) == approval}
    near.add(transaction_id)
    uids = {rows[name][0].uid for name in near} - {None, ""}
    return {name: decode_json(raw, _Row) for name, (ties, raw) in rows.items() if name in near or ties.uid in uids}


def _is_capture_of(hold: _Row, row: _Row) -> bool:
    """A capture need not share its hold's Uid, but it spends the hold's approval on the same card."""
    if hold.response_code != _HELD or hold.gives_back or not row.is_debit:
        return False
    approval = _approval(hold.approval_number)
    # Issuers number their approvals apart, so the number alone can be another customer's.
    same_card = hold.last_digits is not None and hold.last_digits == row.last_digits
    same_approval = same_card and bool(approval) and approval == _approval(row.approval_number)
    return same_approval or (bool(hold.uid) and row.uid == hold.uid)


def _time(row: _Row) -> datetime | None:
    return row.create_date and row.create_date.replace(tzinfo=row.create_date.tzinfo or _ISRAEL)


def _currency(row: _Row) -> str:
    if row.coin_id is None or row.coin_id not in _CURRENCIES:
        raise Fault("unreadable", f"transaction {row.tranzaction_id} is in a currency that we do not know")
    return _CURRENCIES[row.coin_id]


def _amount(row: _Row, currency: str) -> int:
    if row.amount is None or not row.amount.is_finite() or row.amount.copy_abs() > money.AMOUNT_MAX:
        raise Fault("unreadable", f"transaction {row.tranzaction_id} has no amount that we can count")
    return minor_units(str(abs(row.amount)), _currency(row), currency)


def _movements(rows: list[_Row], currency: str) -> tuple[Movement, ...]:
    ordered = sorted(rows, key=lambda row: row.tranzaction_id or 0)
    return tuple(Movement(str(r.tranzaction_id), _amount(r, currency), "succeeded", r.tag, _time(r)) for r in ordered)


def _snapshot(own: _Row, rows: list[_Row]) -> Snapshot:
    currency = _currency(own)
    references = (each.value for each in own.custom_fields or () if own.tag and each.id == _REFERENCE_FIELD)
    bare = Snapshot(
        status="unknown",
        gateway_status=f"{own.deal_type} {own.response_code}",
        amount=_amount(own, currency),
        currency=currency,
        reference=usable_reference(next(references, None)),
        tag=own.tag,
        created_at=_time(own),
    )
    debits = [own] if own.is_debit else [row for row in rows if _is_capture_of(own, row)]
    uids = {row.uid for row in debits or [own] if row.uid}
    returned = [row for row in rows if row.gives_back and row.response_code == _CHARGED and row.uid in uids]
    if debits:
        captures = _movements(debits, currency)
        return replace(bare, status="captured", captures=captures, refunds=_movements(returned, currency))
    if own.response_code != _HELD:
        return bare
    return replace(bare, status="voided") if returned else replace(bare, status="authorized", held=bare.amount)
