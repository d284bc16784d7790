"""What a gateway's module works with: routes, calls, answers and ids."""

import json
import random
import re
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, TypeVar
from urllib.parse import parse_qsl

from iso4217 import Currency

from sandbox.payments import Caller, Payment

Json = dict[str, Any]
Operation = Literal["read", "list", "events", "capture", "refund", "void", "charge", "other"]
MONEY_OPERATIONS: tuple[Operation, ...] = ("capture", "refund", "void", "charge")

_Handler = TypeVar("_Handler", bound=Callable[..., "Answer"])
# A generator of our own, so that a test which seeds `random` does not get the same ids twice.
_random = random.Random()


def random_text(length: int, alphabet: str = string.ascii_letters + string.digits) -> str:
    return "".join(_random.choices(alphabet, k=length))


def to_decimal(amount: int, currency: str) -> str:
    """Minor units as a decimal text in major units."""
    return f"{Decimal(amount).scaleb(-(Currency(currency).exponent or 0)):f}"


def from_decimal(text: object, currency: str) -> int | None:
    """None unless it is a decimal text that comes to whole minor units."""
    if not (isinstance(text, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", text)):
        return None
    amount = Decimal(text).scaleb(Currency(currency).exponent or 0)
    return None if amount % 1 else int(amount)


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    body: bytes
    headers: Mapping[str, str]


def answer(document: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Answer:
    return Answer(status, json.dumps(document).encode(), {"Content-Type": "application/json", **(headers or {})})


class Rejected(Exception):
    """A request turned away before it began: nothing is stored under its key. The arguments go to `Merchant.error`."""

    def __init__(self, status: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status = status
        self.details = details


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    operation: Operation
    part: bool = False


def route(method: str, path: str, operation: Operation, *, part: bool = False) -> Callable[[_Handler], _Handler]:
    """Serve a path with a method of a merchant, which is called with the `Call` while the account's lock is held.

    `{id}` in the path names a payment or one of its entries. `part` marks a read that only adds to a read of the
    payment itself, such as the list of its refunds: `stale`, `missing` and `most_at_once` do not count it.
    """

    def mark(handler: _Handler) -> _Handler:
        vars(handler).setdefault("routes", []).append(Route(method, path, operation, part))
        return handler

    return mark


@dataclass
class Call:
    route: Route
    method: str
    path: str
    ids: Mapping[str, str]
    query: str
    headers: Mapping[str, str]
    body: bytes
    # The rest is filled in on the way to the handler.
    key: str | None = None
    payment: str | None = None
    declined: bool = False
    frozen: Payment | None = field(default=None, repr=False)

    @property
    def reads_payment(self) -> bool:
        return self.route.operation == "read" and not self.route.part

    @property
    def caller(self) -> Caller:
        return Caller("api", self.key, self.declined)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The query's parameters, then those of a form body."""
        return parse_qsl(f"{self.query}&{self.body.decode(errors='replace')}", keep_blank_values=True)

    @cached_property
    def params(self) -> dict[str, str]:
        return dict(self.pairs)

    @cached_property
    def json(self) -> Json:
        try:
            document = json.loads(self.body or b"{}")
        except ValueError as error:
            raise Rejected(400, f"The body is not JSON: {error}") from error
        if not isinstance(document, dict):
            raise Rejected(400, "The body must be a JSON object.")
        return document
