"""Adyen's Checkout API. It has no status call, so a payment is the fold of its verified notifications."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urljoin

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateways.common import answer_by_status, body_or_none, first_tag, json_wire, post_json
from gateways.contract import Ask, Client, Fault, Field, Link, Spec, decode
from ledger import money
from ledger.abilities import Ability
from ledger.intents import Answer, Intent, Wire
from ledger.names import usable_reference
from ledger.snapshots import Movement, MovementState, PaymentStatus, Snapshot, total
from runtime.http import Line, Reply
from verify import adyen as scheme
from verify.adyen import DISPUTE_STAGES, Item
from verify.events import Delivery, Event, gateway_id

_DECIMALS = {"CLP": 2, "CVE": 0, "IDR": 0, "ISK": 2}  # Where Adyen differs from ISO 4217.
_REFERENCE_LENGTH_MAX = 80
_RELEASES = ("CANCELLATION", "TECHNICAL_CANCEL", "EXPIRE")
_KEY_IN_USE = "704"

_KEYED = Ability(
    key_length=64,
    lookup="none",
    key_retention=timedelta(days=7),
    replays=True,
    late_outcomes="webhook",
    note="Nothing can be looked up: a lost answer is recovered by its webhook, or by replaying the key.",
)


class _Baseline(Struct):
    """An imported payment, as it stood before its notifications came to us."""

    currency: str
    amount: int
    held: int = 0
    captured: int = 0
    refunded: int = 0
    at: datetime | None = None


class _Outcome(Struct, rename="camel"):
    psp_reference: str | None = None
    result_code: str | None = None
    refusal_reason: str | None = None
    error_code: str | None = None
    message: str | None = None


class Adyen(Client):
    spec = Spec(
        name="adyen",
        title="Adyen",
        credentials=(Field("api_key"), Field("merchant_account"), Field("live_prefix", required=False)),
        options=(
            Field("capture_mode", choices=("automatic", "manual")),
            Field("partial_captures", required=False, choices=("single", "multiple")),
        ),
        method=(
            Field("shopper_reference"),
            Field("stored_payment_method_id"),
            Field("processing_model", required=False, choices=("UnscheduledCardOnFile", "Subscription")),
        ),
        abilities={"capture": _KEYED, "refund": _KEYED, "void": replace(_KEYED, tagged=False), "charge": _KEYED},
        event_types=scheme.EVENT_TYPES,
        requests_per_second=10,
        acknowledgement=b"[accepted]",
        readable=False,
    )

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self._merchant = link.credentials["merchant_account"]
        if not gateway_id(self._merchant) or ":" in self._merchant:
            raise ValueError("credentials.merchant_account: must be the account's code, such as AcmeECOM")
        base = "https://checkout-test.adyen.com"
        if link.mode == "live":
            prefix = link.credentials.get("live_prefix", "")
            # It becomes part of the host that is sent the API key.
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]*", prefix):
                raise ValueError("credentials.live_prefix: required when live, and only letters, digits and hyphens")
            base = f"https://{prefix}-checkout-live.adyenpayments.com/checkout"
        self._base = (link.base_url or base) + "/v72/"
        self._headers = {"X-API-Key": link.credentials["api_key"]}

    @property
    def identity(self) -> str:
        return f"{self.link.mode}:{self._merchant}"

    def check_secret(self, secret: str) -> None:
        if not scheme.is_key(secret):
            raise ValueError("must be the webhook's HMAC key, which is hexadecimal")

    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        return scheme.verify(delivery, secrets, self._merchant, self.link.mode)

    async def check(self, line: Line) -> None:
        decode(await self._post(line, Wire("paymentMethods", "{}"), self._headers), dict[str, Any])

    async def read(self, line: Line, ask: Ask) -> Snapshot:
        try:
            fold = _Fold(ask.subject, ask.facts)
        except ValueError as error:
            raise Fault("unreadable", f"a notification cannot be counted: {error}") from None
        return fold.snapshot(
            automatic=self.link.options["capture_mode"] == "automatic",
            multiple=self.link.options.get("partial_captures") == "multiple",
        )

    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        if intent.kind == "void":
            return json_wire(f"payments/{intent.payment_id}/cancels", {"reference": intent.tag})
        value = money.rescale(intent.amount, money.decimals(intent.currency), _decimals(intent.currency))
        amount = {"value": value, "currency": intent.currency}
        if intent.kind != "charge":
            path = f"payments/{intent.payment_id}/{intent.kind}s"
            return json_wire(path, {"amount": amount, "reference": intent.tag})
        method = intent.method or {}
        # An automatic capture sends no notification, so the one text that is signed must say which kind this is.
        marked = f"{intent.tag}-{'sale' if intent.final else 'hold'}"
        whole = f"{marked}-{reference}"
        fits = len(whole) <= _REFERENCE_LENGTH_MAX and whole.isascii()
        charge = {
            "amount": amount,
            "reference": whole if fits else marked,
            "returnUrl": urljoin(self.link.webhook_url, "/"),  # Required, though no shopper is there to return.
            "shopperReference": method["shopper_reference"],
            "paymentMethod": {"type": "scheme", "storedPaymentMethodId": method["stored_payment_method_id"]},
            "shopperInteraction": "ContAuth",
            "recurringProcessingModel": method.get("processing_model", "UnscheduledCardOnFile"),
        }
        timing = {"captureDelayHours": 0} if intent.final else {"additionalData": {"manualCapture": "true"}}
        return json_wire("payments", {**charge, **timing})

    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        return _answer(await self._post(line, wire, self._headers | {"Idempotency-Key": intent.idempotency_key}))

    async def _post(self, line: Line, wire: Wire, headers: dict[str, str]) -> Reply:
        document = {"merchantAccount": self._merchant, **msgspec.json.decode(wire.body)}
        return await post_json(line, self._base, headers, json_wire(wire.path, document))


def _decimals(currency: str) -> int:
    return _DECIMALS.get(currency, money.decimals(currency))


def _answer(reply: Reply) -> Answer:
    body = body_or_none(reply, _Outcome) or _Outcome()
    made = gateway_id(body.psp_reference)
    if reply.status == 200 and body.result_code in ("Refused", "Error", "Cancelled"):
        return Answer("declined", body.result_code.lower(), body.refusal_reason, made)
    if reply.status in (200, 201) and made:
        return Answer("accepted", gateway_id=made)
    if body.error_code == _KEY_IN_USE:
        return Answer("unknown", body.error_code, body.message)
    if reply.status in (400, 422) and body.error_code:
        passing = reply.headers.get("transient-error") == "true"
        return Answer("busy" if passing else "declined", body.error_code, body.message)
    return answer_by_status(reply.status)


def _in_iso_units(item: Item) -> Item:
    return replace(item, amount=money.rescale(item.amount, _decimals(item.currency), money.decimals(item.currency)))


def _time(item: Item | None) -> datetime | None:
    return datetime.fromtimestamp(item.at, UTC) if item and item.at else None


def _split_reference(text: str | None) -> tuple[str | None, str | None, str | None]:
    """A payment's merchantReference as the charge's tag, "sale" or "hold", and the order's reference."""
    head, _, rest = (text or "").partition("-")
    if not first_tag(head):
        return None, None, text
    kind, _, reference = rest.partition("-")
    return (head, kind, usable_reference(reference)) if kind in ("sale", "hold") else (head, None, None)


class _Fold:
    """One payment's facts. They are sorted first, so the order in which they came makes no difference."""

    def __init__(self, payment_id: str, facts: Sequence[dict[str, Any]]) -> None:
        items = (_in_iso_units(msgspec.convert(fact, Item)) for fact in facts if "baseline" not in fact)
        self._items = sorted(items, key=lambda item: (item.at, repr(item)))
        self._id = payment_id
        baselines = [msgspec.convert(fact["baseline"], _Baseline) for fact in facts if "baseline" in fact]
        self._baseline = max(baselines, key=lambda each: (each.refunded, each.captured, -each.held), default=None)
        openers = self._done("AUTHORISATION") or self._all("AUTHORISATION", "OFFER_CLOSED") or self._all("PENDING")
        self._opener = openers[0] if openers else None
        origin = self._baseline or self._opener
        if origin is None:
            raise Fault("not_found", "no AUTHORISATION notification has come for this payment")
        self._began = _time(self._opener) or (self._baseline.at if self._baseline else None)
        self._currency = origin.currency
        self._amount = [origin.amount, *(each.amount for each in self._done("AUTHORISATION_ADJUSTMENT"))][-1]
        self._tag, self._kind, self._reference = _split_reference(openers[0].reference if openers else None)

    def _all(self, *codes: str) -> list[Item]:
        return [item for item in self._items if item.code in codes]

    def _done(self, *codes: str) -> list[Item]:
        return [item for item in self._all(*codes) if item.success]

    def _retracted(self, code: str) -> list[Item]:
        """Successes whose newest version is a refusal. Dates are unsigned, so these are flagged and free nothing."""
        newest = {item.id: item for item in sorted(self._all(code), key=lambda item: (item.at, item.success))}
        return [item for item in self._done(code) if not newest[item.id].success]

    def snapshot(self, *, automatic: bool, multiple: bool) -> Snapshot:
        opener = self._opener
        bare = Snapshot(
            status="processing" if opener and opener.code == "PENDING" else "failed",
            gateway_status=self._items[-1].code if self._items else "imported",
            amount=self._amount,
            currency=self._currency,
            reference=self._reference,
            tag=self._tag,
            created_at=_time(opener),
        )
        if not (self._baseline or self._done("AUTHORISATION")):
            return bare
        if any(each.currency != self._currency for each in self._done("AUTHORISATION_ADJUSTMENT", "CAPTURE", "REFUND")):
            return replace(bare, status="unknown")
        if self._retracted("AUTHORISATION"):
            return replace(bare, status="unknown")
        automatic = self._kind == "sale" if self._kind else automatic
        captures = self._captures(automatic)
        held = self._held(automatic, multiple)
        return replace(
            bare,
            status=_status(held, captures),
            held=held,
            captures=captures,
            refunds=self._refunds(total(captures, "succeeded")),
            disputes=self._disputes(),
            multi_capture=multiple and held > 0,
        )

    def _held(self, automatic: bool, multiple: bool) -> int:
        # A capture that failed late gives no hold back: Adyen may retry it by itself, and ours would be a second.
        taken = sum({item.id: item.amount for item in self._done("CAPTURE", "CAPTURE_FAILED")}.values())
        if self._done(*_RELEASES, "CANCEL_OR_REFUND") or (taken and not multiple):
            return 0
        if self._baseline:
            return max(0, self._baseline.held + self._amount - self._baseline.amount - taken)
        return 0 if automatic else max(0, self._amount - taken)

    def _movement(self, item: Item, state: MovementState) -> Movement:
        # A modification may echo the payment's reference, and so the tag of the charge.
        tag = first_tag(item.reference) if item.reference != self._tag else None
        return Movement(item.id, item.amount, state, tag, _time(item))

    def _modifications(self, code: str) -> dict[str, Movement]:
        """A success outranks a rejection that has the same id."""
        items = self._all(code) + self._done(code)
        return {item.id: self._movement(item, "succeeded" if item.success else "failed") for item in items}

    def _captures(self, automatic: bool) -> tuple[Movement, ...]:
        captures = self._modifications("CAPTURE")
        failures = self._done("CAPTURE_FAILED") + self._retracted("CAPTURE")
        strays = [item for item in failures if item.id not in captures]
        announced = total(captures.values(), "succeeded")
        silent = 0
        if self._baseline:
            silent = min(self._baseline.captured, self._amount - announced)
        elif automatic and (strays or not (announced or self._done(*_RELEASES))):
            silent = self._amount
        if silent > 0:
            captures = {self._id: Movement(self._id, silent, "succeeded", at=self._began), **captures}
        retried = {item.id for item in self._done("CAPTURE") if item.recaptured}
        for item in failures:
            undone = captures.get(item.id) or _paid_alike(captures, item) or self._movement(item, "failed")
            # Only unsigned text tells this retry from a replay, so the flag stays for a person to see.
            state: MovementState = "succeeded" if item.id in retried else "failed"
            captures[undone.id] = replace(undone, state=state, reversed=True)
        return tuple(captures.values())

    def _refunds(self, captured: int) -> tuple[Movement, ...]:
        refunds = self._modifications("REFUND")
        earlier = min(self._baseline.refunded, captured - total(refunds.values(), "succeeded")) if self._baseline else 0
        if earlier > 0:
            refunds[f"{self._id}:imported"] = Movement(f"{self._id}:imported", earlier, "succeeded", at=self._began)
        rest = captured - total(refunds.values(), "succeeded")
        for item in self._done("CANCEL_OR_REFUND")[:1] if rest > 0 else ():
            refunds[item.id] = replace(self._movement(item, "succeeded"), amount=rest)
        for item in self._retracted("REFUND"):
            refunds[item.id] = replace(refunds[item.id], reversed=True)
        for item in self._done("REFUND_FAILED", "REFUNDED_REVERSED"):
            own = self._movement(item, "failed")
            # Never matched by amount: failing the wrong refund would invite a second one.
            tagged = (each for each in refunds.values() if own.tag and each.tag == own.tag)
            undone = refunds.get(item.id) or next(tagged, own)
            refunds[undone.id] = replace(undone, state="failed", reversed=True)
        return tuple(refunds.values())

    def _disputes(self) -> tuple[Movement, ...]:
        items = self._done(*DISPUTE_STAGES)
        first_id = next((item.id for item in items if item.id != self._id), self._id)
        disputes: dict[str, Movement] = {}
        for item in sorted(items, key=lambda item: list(DISPUTE_STAGES).index(item.code)):
            # Some stages carry the payment's id in place of the dispute's.
            name = first_id if item.id == self._id else item.id
            amount = item.amount if item.currency == self._currency else self._amount
            at = disputes[name].at if name in disputes else _time(item)
            disputes[name] = Movement(name, amount, DISPUTE_STAGES[item.code], at=at)
        return tuple(disputes.values())


def _paid_alike(captures: dict[str, Movement], failure: Item) -> Movement | None:
    """A failure that names no capture still takes one back, so that a lost payment never looks paid."""
    paid = [each for each in captures.values() if each.state == "succeeded"]
    return next((each for each in paid if each.amount == failure.amount), None)


def _status(held: int, captures: tuple[Movement, ...]) -> PaymentStatus:
    if held:
        return "authorized"
    if total(captures, "succeeded"):
        return "captured"
    return "failed" if any(each.reversed for each in captures) else "voided"
