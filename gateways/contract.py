"""The one contract that every gateway's client keeps."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec import Struct

from ledger.abilities import Ability, Kind
from ledger.intents import Answer, Intent, Wire
from ledger.snapshots import Alias, Claim, Mode, Snapshot
from runtime.http import Line, Reply
from verify.events import Delivery, Event

Shape = TypeVar("Shape")

FaultKind = Literal[
    "credentials",
    "rate_limited",
    "unreachable",  # These three concern the whole account.
    "server_error",  # This one may concern the account, or one payment.
    "not_found",
    "unreadable",
]


class Fault(Exception):
    """A read that gave no result. The detail is shown to people, so it never quotes the gateway's answer."""

    def __init__(self, kind: FaultKind, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail


class Field(Struct, frozen=True):
    """One credential, account option, or part of a saved payment method."""

    name: str
    required: bool = True
    choices: tuple[str, ...] = ()


class Spec(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    credentials: tuple[Field, ...]
    options: tuple[Field, ...] = ()  # Settings of the account that are no secret.
    method: tuple[Field, ...] = ()  # What a charge needs to name a saved payment method.
    abilities: Mapping[Kind, Ability]  # A kind that is missing does not exist at this gateway.
    event_types: tuple[str, ...]
    requests_per_second: int
    acknowledgement: bytes = b""
    readable: bool = True  # If not, a "read" folds the facts kept from the payment's events, and replaces the last.
    lists_payments: bool = False
    connected_account: str | None = None  # The credential by which a platform's key acts for one of its merchants.


class Link(Struct, frozen=True, kw_only=True):
    """One account at a gateway."""

    mode: Mode
    credentials: Mapping[str, str]
    options: Mapping[str, str]
    base_url: str | None
    reference_key: str
    webhook_url: str


class Ask(Struct, kw_only=True):
    """What to read."""

    subject: str
    known: Snapshot | None = None  # The last read. Reads of a payment never overlap, so it is current.
    claims: Sequence[Claim] = ()
    has_order: bool = False
    has_refund_intents: bool = False  # If so, the read serves as their lookup and must list the refunds.
    facts: Sequence[dict[str, Any]] = ()


class EventPage(Struct):
    events: list[Event]  # Those that name a payment, each with its body.
    cursor: str | None  # Of the next page, if there is one.


class Client(ABC):
    spec: ClassVar[Spec]

    def __init__(self, link: Link) -> None:
        """Makes no call. Raises ValueError, naming the field, for settings that cannot work."""
        self.link = link

    @property
    @abstractmethod
    def identity(self) -> str:
        """Names the merchant's account at the gateway. It may be a secret: only a digest of it is kept."""

    @property
    def signs_webhooks(self) -> bool:
        """If not, the account gets an unguessable webhook URL."""
        return True

    @property
    def is_surely_test(self) -> bool:
        """Whether no real money can move. Most gateways have a host, or a kind of key, for each mode."""
        return self.link.mode == "test"

    def check_secret(self, secret: str) -> None:  # noqa: B027
        """Raises ValueError for a webhook secret that could never verify anything."""

    @abstractmethod
    async def receive(self, delivery: Delivery, secrets: Sequence[str], line: Line) -> list[Event]:
        """Raises NotAuthentic or, when it cannot tell just now, Unavailable."""

    def receive_for_platform(self, delivery: Delivery, secrets: Sequence[str]) -> list[Event]:
        """Events whose signed `merchant` is a connected account's `identity`. Only where `spec.connected_account`."""
        raise TypeError(f"{self.spec.title} has no platforms")

    @abstractmethod
    async def read(self, line: Line, ask: Ask) -> Snapshot | Alias:
        """Raises Fault."""

    @abstractmethod
    def prepare(self, intent: Intent, snapshot: Snapshot | None, reference: str) -> Wire:
        """The request for an intent. Raises ValueError if the gateway could not take it."""

    @abstractmethod
    async def send(self, line: Line, intent: Intent, wire: Wire) -> Answer:
        """One attempt. NotSent means that the call never left; any other exception leaves the outcome unknown."""

    @abstractmethod
    async def check(self, line: Line) -> None:
        """Raises Fault unless the gateway takes the credentials. Moves no money."""

    async def find_charge(self, line: Line, intent: Intent) -> str | None:
        """The payment that carries the intent's tag. What None proves is the ability's `lookup`."""
        return None

    def list_payments(
        self, line: Line, asks: Mapping[str, Ask], first: int, last: int
    ) -> AsyncIterator[dict[str, Snapshot]]:
        """For each page of the payments created in these Unix seconds, those asked for that the page shows whole.

        Only where `spec.lists_payments`, which needs a list that is as current as a read.
        """
        raise TypeError(f"{self.spec.title} has no current list of payments")

    @property
    def lists_events(self) -> bool:
        return False

    async def list_events(self, line: Line, since: datetime, cursor: str | None) -> EventPage:
        """One page of the account's events. Only where it `lists_events`."""
        raise TypeError(f"{self.spec.title} does not list its events")


def decode(reply: Reply, shape: type[Shape]) -> Shape:
    """The body of a read's answer, or the Fault that its status stands for."""
    if not 200 <= reply.status < 300:
        kinds: dict[int, FaultKind] = {401: "credentials", 403: "credentials", 404: "not_found", 429: "rate_limited"}
        otherwise: FaultKind = "unreadable" if 400 <= reply.status < 500 and reply.status != 408 else "server_error"
        raise Fault(kinds.get(reply.status, otherwise), f"the gateway answered {reply.status}")
    return decode_json(reply.body, shape)


def decode_json(document: bytes | msgspec.Raw, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(document, type=shape)
    except msgspec.ValidationError as error:
        raise Fault("unreadable", f"the gateway's answer has an unexpected shape: {error}") from None
    except msgspec.DecodeError:
        raise Fault("server_error", "the gateway's answer is not JSON") from None


def check_fields(what: str, given: Mapping[str, str], fields: Sequence[Field]) -> None:
    names = [field.name for field in fields]
    for name in given:
        if name not in names:
            raise ValueError(f"{what}.{name[:60]}: not known here, which takes {', '.join(names) or 'none'}")
    for field in fields:
        if field.name not in given:
            if field.required:
                raise ValueError(f"{what}.{field.name}: required")
        elif field.choices and given[field.name] not in field.choices:
            raise ValueError(f"{what}.{field.name}: must be one of {', '.join(field.choices)}")
