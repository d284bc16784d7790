"""What several gateways' clients do alike."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Generic, Literal, TypeVar

import msgspec

from gateways.contract import Ask, Fault, Shape
from ledger import money
from ledger.intents import Answer, Wire, is_tag
from ledger.snapshots import Snapshot
from runtime.http import Line, Reply
from verify.events import Event, gateway_id

DecimalText = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,15}(\.[0-9]{1,9})?$")]  # An amount in major units.

Value = TypeVar("Value")
Fetch = Callable[[], Awaitable[tuple[Value, float]]]  # Gives the value, and the seconds for which it is good.
_KEPT_MAX = 64
SECRET_LENGTH_MIN = 8  # Hiding a shorter text would spoil ordinary words.


def json_wire(path: str, document: Mapping[str, object]) -> Wire:
    """A field that is None is left out."""
    return Wire(path, msgspec.json.encode({name: each for name, each in document.items() if each is not None}).decode())


async def post_json(line: Line, base: str, headers: Mapping[str, str], wire: Wire) -> Reply:
    headers = {**headers, "Content-Type": "application/json"}
    return without_authorization(await line.request("POST", base + wire.path, headers, wire.body.encode()), headers)


def without_authorization(reply: Reply, headers: Mapping[str, str]) -> Reply:
    """A refusal's words are stored, and may quote an access token or Base64 that only this request knows."""
    if reply.status >= 400 and (sent := headers.get("Authorization", "").partition(" ")[2]):
        quoted = b"|".join(re.escape(each.encode()) for each in (sent, sent.replace("/", r"\/")))
        reply.body = re.sub(quoted, b"[hidden]", reply.body) if len(sent) >= SECRET_LENGTH_MIN else reply.body
    return reply


def body_or_none(reply: Reply, shape: type[Shape]) -> Shape | None:
    """For an answer that may come from a proxy, and not from the gateway."""
    try:
        return msgspec.json.decode(reply.body, type=shape)
    except ValueError:
        return None


def answer_by_status(status: int, credentials: tuple[int, ...] = (401, 403)) -> Answer:
    """What a money call's answer means when its body settles nothing."""
    detail = f"the gateway answered {status}"
    if status in credentials:
        return Answer("unavailable", "credentials", detail)
    return Answer("busy" if status == 429 else "unknown", f"http_{status}", detail)


def first_tag(*values: object) -> str | None:
    return next((value for value in values if isinstance(value, str) and is_tag(value)), None)


def require_round_thousandths(gateway: str, amount: int, currency: str) -> None:
    """The card networks carry only two of a currency's three decimals."""
    if money.decimals(currency) == 3 and amount % 10:
        raise ValueError(f"{gateway} takes {currency} only in amounts that end in 0")


def only_for(merchant: str | None, events: list[Event]) -> list[Event]:
    """Marks the events that name another merchant, for where one signing key covers several."""
    for event in events:
        if merchant and event.merchant not in (None, merchant):
            event.ignored = "other_merchant"
    return events


def movement_ids(ask: Ask, kind: Literal["refund", "dispute"], *listed: str) -> list[str]:
    """Every refund or dispute that we have heard of, for a gateway that cannot list a payment's."""
    known = (ask.known.refunds if kind == "refund" else ask.known.disputes) if ask.known else ()
    claimed = (claim.id for claim in ask.claims if claim.shows.startswith(kind))
    return list(dict.fromkeys(filter(None, map(gateway_id, (*(each.id for each in known), *listed, *claimed)))))


async def unless_missing(read: Awaitable[Shape]) -> Shape | None:
    """For a part of a payment that may not be readable yet. Its event's unmet claim causes another read."""
    try:
        return await read
    except Fault as fault:
        if fault.kind != "not_found":
            raise
        return None


def scope_fault(fault: Fault, what: str) -> Fault:
    """Credentials that have just read the payment lack only a scope, which must not halt the whole account."""
    return Fault("unreadable", f"the credentials may not read {what}") if fault.kind == "credentials" else fault


def capture_time(known: Snapshot | None, paid_at: datetime | None) -> datetime | None:
    """For a capture with no time of its own. One that we were waiting for is better dated by when it is first seen."""
    return None if known and known.status in ("authorized", "processing") else paid_at


def decimal_text(amount: int, currency: str) -> str:
    return f"{money.to_major(amount, currency):f}"


def minor_units(value: DecimalText, given_in: str, currency: str) -> int:
    """A decimal amount from a read of a payment in `currency`."""
    if given_in != currency:
        raise Fault("unreadable", "the gateway's answer mixes currencies in one payment")
    try:
        return money.to_minor(Decimal(value), currency)
    except ValueError:
        raise Fault("unreadable", "an amount has more decimals than its currency") from None


class Expiring(Generic[Value]):
    """Keeps what is fetched, such as a token. Callers that come during a fetch share it; a failure is not kept."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Value, float]] = {}
        self._fetching: dict[str, asyncio.Task[Value]] = {}

    def __contains__(self, key: str) -> bool:
        """Whether a fetch has given it, even if that has expired since."""
        return key in self._kept

    async def get(self, key: str, fetch: Fetch[Value]) -> Value:
        kept = self._kept.get(key)
        if kept and time.monotonic() < kept[1]:
            return kept[0]
        if key not in self._fetching:
            self._fetching[key] = asyncio.create_task(self._fill(key, fetch))
            self._fetching[key].add_done_callback(partial(self._fetched, key))
        return await asyncio.shield(self._fetching[key])

    def discard(self, key: str, value: Value) -> None:
        """Unless another caller has replaced it already."""
        if key in self._kept and self._kept[key][0] == value:
            del self._kept[key]

    def _fetched(self, key: str, task: asyncio.Task[Value]) -> None:
        del self._fetching[key]
        if not task.cancelled():
            task.exception()  # Its callers may all have given up, and asyncio would log a failure that none saw.

    async def _fill(self, key: str, fetch: Fetch[Value]) -> Value:
        value, seconds = await fetch()
        if key not in self._kept and len(self._kept) >= _KEPT_MAX:
            del self._kept[next(iter(self._kept))]
        self._kept[key] = value, time.monotonic() + seconds
        return value
