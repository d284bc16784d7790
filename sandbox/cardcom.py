"""CardCom's API 11. A payment's id is its TranzactionId; `page_of` gives the hosted page on which it was paid."""

import itertools
import json
import string
import uuid
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any, NoReturn

from iso4217 import Currency

from sandbox.account import Host, Level
from sandbox.books import Change
from sandbox.merchant import Merchant
from sandbox.payments import Entry, Outcome, Payment, Refusal
from sandbox.traffic import KeyUse
from sandbox.webhooks import Event, WebhookRequest
from sandbox.wire import Answer, Call, Json, Operation, Rejected, answer, random_text, route

_ISRAEL = timezone(timedelta(hours=2))
_COINS = {each.code: each.number for each in Currency if each.number} | {"ILS": 1, "USD": 2}
_DEAL_TYPES = {"charge": "Debit", "capture": "Debit", "refund": "Refund", "void": "Cancel"}
_DECLINED, _BAD_CREDENTIALS, _REPEATED, _HELD, _UNPAID, _OTHER = 4, 603, 608, 701, 5119, 9999
_RELEASE = 420
_EXPIRY = "1230"
_KEY_LENGTH_MAX = 25
_numbers = itertools.count(200_000_001)


class CardComMerchant(Merchant):
    gateway = "cardcom"

    def __init__(self, host: Host, level: Level) -> None:
        super().__init__(host, level)
        self.password = random_text(20)
        self._pages: dict[str, str] = {}
        # What the last read of a payment was shown, for the list that follows it.
        self._frozen: dict[str, Payment | None] = {}

    def page_of(self, pid: str) -> str:
        return _guid("page", pid)

    def pay(
        self,
        amount: int,
        currency: str = "USD",
        reference: str | None = None,
        outcome: Outcome = "captured",
        multicapture: bool = False,
        reference_key: str = "order_id",
        live: bool = False,
    ) -> str:
        if outcome == "processing" or multicapture or live:
            _cannot("slow payments, multiple captures or live flag")
        return super().pay(amount, currency, reference, outcome)

    def advance(self, pid: str, outcome: Outcome) -> None:
        if outcome == "processing" or self.ledger.payments[pid].state not in ("open", "failed"):
            _cannot("outcomes that come late")
        super().advance(pid, outcome)

    def capture(
        self, pid: str, amount: int | None = None, final: bool = True, tag: str | None = None, pending: bool = False
    ) -> str:
        return _cannot("pending captures") if pending else super().capture(pid, amount, final, tag)

    def refund(self, pid: str, amount: int | None = None, pending: bool = False, tag: str | None = None) -> str:
        return _cannot("pending refunds") if pending else super().refund(pid, amount, tag=tag)

    def settle(self, movement_id: str, succeeded: bool = True) -> None:
        _cannot("outcomes that come late")

    def expire(self, pid: str) -> str:
        _cannot("sign of a hold that has lapsed")

    def dispute(self, pid: str, amount: int | None = None) -> str:
        _cannot("disputes")

    def saved_method(self, declines: bool = False, slow: bool = False) -> dict[str, str]:
        if slow:
            _cannot("slow payments")
        return {"token": super().saved_method(declines)["payment_method"], "expiry": _EXPIRY}

    # Identity, errors and keys.

    @classmethod
    def credential(cls, call: Call) -> str:
        return str(call.json.get("ApiName") or call.json.get("UserName"))

    def credentials(self) -> Json:
        return {"terminal_number": self.account_id, "api_name": self.api_key, "api_password": self.password}

    def new_id(self, kind: str) -> str:
        if kind == "api_key":
            return random_text(20, string.ascii_letters)
        return str(uuid.uuid4()) if kind == "method" else str(next(_numbers))

    def tags_for(self, tag: str, kind: str, amount: int, currency: str) -> dict[str, str]:
        return {"25": tag}

    def idempotency_key(self, call: Call) -> str | None:
        return call.json.get("ExternalUniqTranId") if call.path.endswith("/Transaction") else None

    def subject(self, call: Call) -> str | None:
        advanced = call.json.get("Advanced") or {}
        if approval := advanced.get("ApprovalNumber"):
            # One path charges, captures and releases. Faults and the log must see which this is.
            operation: Operation = "void" if advanced.get("MTI") == _RELEASE else "capture"
            call.route = replace(call.route, operation=operation)
            return next((pid for pid in self.ledger.payments if _approval(pid) == approval), None)
        number = call.json.get("InternalDealNumber") or call.json.get("TransactionId")
        return str(number) if number else self._pages.get(str(call.json.get("LowProfileId")).lower())

    @classmethod
    def error(cls, status: int, message: str, **details: Any) -> Answer:
        code = details.get("code", _BAD_CREDENTIALS if status == 401 else _OTHER)
        return answer({"ResponseCode": code, "Description": message}, status)

    def refused(self, call: Call, refusal: Refusal) -> Answer:
        # Raised, so that it is not stored: a failed attempt does not use its key up.
        if refusal.reason == "declined":
            raise Rejected(200, str(refusal), code=_DECLINED)
        raise Rejected(400, str(refusal))

    def repeated(self, call: Call, first: KeyUse) -> Answer | None:
        # The key does not stop a call that comes while the first is running.
        if first.answer is None or call.json.get("ExternalUniqUniqTranIdResponse"):
            return first.answer
        return self.error(200, "This transaction has already been made.", code=_REPEATED)

    # Webhooks: only a hosted page sends one.

    def announce(self, change: Change) -> None:
        payment, entry = change.payment, change.entry
        if payment.method is None:
            self._pages[self.page_of(payment.id)] = payment.id
            if entry and entry.kind == "charge":
                self.emit(Event(entry.id, "LowProfile", payment.id, self._page(payment)))

    def webhook_target(self) -> tuple[str | None, list[str]]:
        return self.webhook_url, []

    def webhook_request(self, event: Event, secrets: list[str], timestamp: int, thin: bool) -> WebhookRequest:
        return {"Content-Type": "application/json"}, json.dumps(event.payload).encode()

    # Documents.

    def _row(self, payment: Payment, entry: Entry) -> Json:
        is_charge = entry.kind == "charge"
        code = _DECLINED if entry.state == "failed" else _HELD if is_charge and not entry.final else 0
        # A capture is a debit of its own, and what is given back shares the Uid of what it undoes.
        debit = next(iter(payment.of("capture")), None) if entry.kind in ("capture", "refund") else None
        tags = (payment.tags if is_charge else entry.tags) if self.has_lookup else {}
        return {
            "ResponseCode": code,
            "Description": "Refused" if code == _DECLINED else "Done",
            "TranzactionId": int(payment.id if is_charge else entry.id),
            "TerminalNumber": int(self.account_id),
            "Amount": entry.amount / _scale(entry.currency),
            "CoinId": _COINS[entry.currency],
            "CreateDate": datetime.fromtimestamp(entry.created, _ISRAEL).strftime("%Y-%m-%dT%H:%M:%S"),
            "Last4CardDigits": 4580,
            "ApprovalNumber": _approval(payment.id),
            "CardOwnerIdentityNumber": "040000002",
            "Token": _token(payment),
            "Uid": f"25{debit.id if debit else payment.id}",
            "DealType": (is_charge and payment.raw_status) or _DEAL_TYPES[entry.kind],
            "IsRefund": entry.kind == "refund",
            "CustomFields": [{"Id": int(name), "Value": value} for name, value in tags.items()],
        }

    def _rows(self, payment: Payment) -> list[Json]:
        entries = [entry for entry in payment.entries if entry.kind != "charge" or entry is payment.charge]
        return [self._row(payment, entry) for entry in entries]

    def _page(self, payment: Payment) -> Json:
        row = self._row(payment, payment.charge) if payment.charge else None
        return {
            "ResponseCode": _UNPAID if row is None else _DECLINED if row["ResponseCode"] == _DECLINED else 0,
            "Description": row["Description"] if row else "Not paid yet",
            "TerminalNumber": int(self.account_id),
            "LowProfileId": self.page_of(payment.id),
            "TranzactionId": row["TranzactionId"] if row else 0,
            "ReturnValue": payment.reference,
            "Operation": "CreateTokenOnly" if payment.manual_capture else "ChargeOnly",
            "TranzactionInfo": row,
        }

    # Reads and lists.

    @route("POST", "/api/v11/LowProfile/GetLpResult", "read", part=True)
    def _read_page(self, call: Call) -> Answer:
        self._require(call, TerminalNumber=int(self.account_id))
        if call.payment is None:
            return self.error(200, "The page is waiting, or does not exist.", code=5096)
        return answer(self._page(self.find(call)))

    @route("POST", "/api/v11/Transactions/GetTransactionInfoById", "read")
    def _read_deal(self, call: Call) -> Answer:
        self._require(call, TerminalNumber=int(self.account_id), UserPassword=self.password)
        if call.payment not in self.ledger.payments:
            return answer([])
        self._frozen[call.payment] = call.frozen
        rows = [row for row in self._rows(self.find(call)) if row["TranzactionId"] == call.json["InternalDealNumber"]]
        older_names = {
            "InternalDealNumber": "TranzactionId",
            "DealDate": "CreateDate",
            "CardToken": "Token",
            "ApprovalNumber71": "ApprovalNumber",
            "Uid": "Uid",
        }
        return answer([{"Tokef30": _EXPIRY, **{old: row[new] for old, new in older_names.items()}} for row in rows])

    @route("POST", "/api/v11/Transactions/ListTransactions", "list")
    def _list(self, call: Call) -> Answer:
        self._require(call, ApiPassword=self.password)
        body = call.json
        page, size = body.get("Page", 0), body.get("Page_size", 0)
        if page < 1 or not 10 <= size <= 2000:
            raise Rejected(400, "Page starts at 1, and Page_size is from 10 to 2000.")
        first, last = _day(body.get("FromDate")), _day(body.get("ToDate"))
        failed = {"Success": [False], "Failure": [True], "All": [False, True]}[body.get("TranStatus", "Success")]
        rows = [
            row
            for payment in self.ledger.payments.values()
            for row in self._rows(self._frozen.get(payment.id) or payment)
            if first <= row["CreateDate"][:10] <= last and (row["ResponseCode"] == _DECLINED) in failed
        ]
        return answer({"ResponseCode": 0, "Description": "", "Tranzactions": rows[(page - 1) * size : page * size]})

    @route("POST", "/api/v11/Transactions/GetTransactionByExternalUniqTran", "list")
    def _find_by_key(self, call: Call) -> Answer:
        self._require(call, TerminalNumber=int(self.account_id))
        key = call.json.get("ExternalUniqTranId") if self.has_lookup else None
        for entry in self.ledger.entries.values():
            if key and entry.key == key and entry.state == "succeeded":
                return answer(self._row(self.ledger.payments[entry.payment], entry))
        return self.error(200, "No transaction has succeeded under this key.")

    # Money calls.

    @route("POST", "/api/v11/Transactions/Transaction", "charge")
    def _transact(self, call: Call) -> Answer:
        self._require(call, TerminalNumber=int(self.account_id))
        if len(call.key or "") > _KEY_LENGTH_MAX or call.json.get("CardExpirationMMYY") != _EXPIRY:
            raise Rejected(400, "The key is too long, or the card's expiry is wrong.")
        currency = next((code for code, coin in _COINS.items() if coin == call.json.get("ISOCoinId", 1)), "")
        if not currency:
            raise Rejected(400, "There is no such currency.")
        amount = _minor(call.json.get("Amount"), currency)
        if call.route.operation == "charge":
            return self._charge(call, amount, currency)
        payment = self.ledger.payments.get(call.payment or "")
        if payment is None or (call.json.get("Token"), currency) != (_token(payment), payment.currency):
            raise Rejected(400, "This card has no such approval.")
        if call.route.operation == "void":
            return answer(self._row(payment, self.ledger.void(payment, call.caller)))
        return answer(self._row(payment, self.ledger.capture(payment, amount, call.caller, tags=_tags(call))))

    def _charge(self, call: Call, amount: int, currency: str) -> Answer:
        method = self.methods.get(call.json.get("Token", ""))
        if method is None:
            raise Rejected(400, "There is no such token.")
        holds = (call.json.get("Advanced") or {}).get("JValidateType") == 5
        payment = self.ledger.open(amount, currency, method=method, tags=_tags(call), manual_capture=holds)
        self.ledger.attempt(payment, method.outcome(capture=not holds), call.caller)
        if payment.state == "failed":
            raise Refusal("declined", "The card was refused.")
        return answer(self._row(payment, payment.entries[-1]))

    @route("POST", "/api/v11/Transactions/RefundByTransactionId", "refund")
    def _refund(self, call: Call) -> Answer:
        self._require(call, ApiPassword=self.password)
        payment, part = self.find(call), call.json.get("PartialSum")
        if payment.of("refund") and not call.json.get("AllowMultipleRefunds"):
            raise Refusal("already_refunded", "The transaction has been refunded before.")
        amount = None if part is None else _minor(part, payment.currency)
        refund = self.ledger.refund(payment, amount, call.caller, tags=_tags(call))
        return answer({"ResponseCode": 0, "Description": "Done", "NewTranzactionId": int(refund.id)})

    def _require(self, call: Call, **credentials: object) -> None:
        if any(call.json.get(name) != value for name, value in credentials.items()):
            raise Rejected(401, "The terminal or the password is wrong.")


def _cannot(what: str) -> NoReturn:
    raise Refusal("wrong_state", f"CardCom's API has no {what}.")


def _guid(kind: str, pid: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, kind + pid))


def _token(payment: Payment) -> str:
    return payment.method.id if payment.method else _guid("token", payment.id)


def _approval(pid: str) -> str:
    return pid[-7:]


def _tags(call: Call) -> dict[str, str]:
    fields = call.json.get("CustomFields") or []
    if any(not 1 <= each["Id"] <= 25 or len(each["Value"]) > 50 for each in fields):
        raise Rejected(400, "A custom field has an id from 1 to 25, and at most 50 characters.")
    return {str(each["Id"]): each["Value"] for each in fields}


def _scale(currency: str) -> int:
    return int(10 ** (Currency(currency).exponent or 0))


def _minor(major: object, currency: str) -> int:
    amount = Decimal(str(major) if isinstance(major, int | float) else 0) * _scale(currency)
    if amount % 1:
        raise Refusal("bad_amount", f"{currency} cannot have the amount {major}.")
    return int(amount)


def _day(text: object) -> str:
    try:
        return date(int(str(text)[4:]), int(str(text)[2:4]), int(str(text)[:2])).isoformat()
    except ValueError as error:
        raise Rejected(400, "A date is DDMMYYYY.") from error


MERCHANT = CardComMerchant
