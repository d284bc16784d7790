"""What several gateways' clients do alike."""

from collections.abc import Awaitable, Mapping
from typing import Literal

import msgspec

from gateways.contract import Ask, Fault, Shape
from ledger import money
from ledger.intents import Answer, Wire, is_tag
from runtime.http import Line, Reply
from verify.events import Event, gateway_id


def json_wire(path: str, document: Mapping[str, object]) -> Wire:
    """A field that is None is left out."""
    return Wire(path, msgspec.json.encode({name: each for name, each in document.items() if each is not None}).decode())


async def post_json(line: Line, base: str, headers: Mapping[str, str], wire: Wire) -> Reply:
    headers = {**headers, "Content-Type": "application/json"}
    return await line.request("POST", base + wire.path, headers, wire.body.encode())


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
