"""What callers send, and the limits on it."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StringConstraints,
    ValidationError,
    model_validator,
)

from ledger import money, names
from ledger.abilities import Kind
from ledger.accepting import ATTEMPTS_DEFAULT
from ledger.errors import Invalid
from ledger.intents import SentBy
from ledger.snapshots import Mode
from ledger.steering import Verdict
from store.directory import KeyRole

BULK_MAX = 1000


def _prose(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("must not be blank, or hold a NUL")
    return text.strip()


def _secret(text: str) -> str:
    # A pasted secret often brings a line end with it, and no gateway's secret begins or ends with a space.
    text = text.strip()
    if not (text and text.isprintable()):
        raise ValueError("must not be blank, or hold an invisible character")
    return text


def web_address(text: str) -> str:
    parts = urlsplit(text)
    plain = text.isascii() and text.isprintable() and " " not in text and "@" not in parts.netloc
    if not plain or parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("must be an http or https URL with no user, query or fragment")
    _ = parts.port  # Raises for a port that is no number.
    return text.rstrip("/")


def _not_a_card(text: str) -> str:
    digits = text.replace(" ", "").replace("-", "")
    if digits.isascii() and digits.isdigit() and 13 <= len(digits) <= 19:
        doubled = (sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
        if sum(doubled) % 10 == 0:
            raise ValueError("looks like a card number; send the gateway's token for the card")
    return text


def _near(moment: datetime) -> datetime:
    if not 2000 <= moment.year <= 2200:
        raise ValueError("must lie between the years 2000 and 2200")
    return moment.astimezone(UTC)


Name = Annotated[str, AfterValidator(names.checked_name), Field(examples=["INV/2027/7"])]
Slug = Annotated[str, StringConstraints(pattern=names.SLUG_PATTERN)]
GatewayId = Annotated[str, StringConstraints(pattern=names.GATEWAY_ID_PATTERN)]
Amount = Annotated[int, Field(strict=True, gt=0, le=money.AMOUNT_MAX, description="In ISO 4217 minor units.")]
Currency = Annotated[str, AfterValidator(money.currency_code), Field(examples=["USD"])]
Label = Annotated[str, StringConstraints(max_length=200), AfterValidator(_prose)]
Reason = Annotated[str, StringConstraints(max_length=1000), AfterValidator(_prose)]
Secret = Annotated[str, StringConstraints(max_length=4096), AfterValidator(_secret)]
Token = Annotated[str, AfterValidator(names.checked_name), AfterValidator(_not_a_card)]
Moment = Annotated[AwareDatetime, AfterValidator(_near)]


class Input(BaseModel):
    # A misspelt "amount" that was ignored would refund everything.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class NewTenant(Input):
    id: Slug
    name: Label | None = None


class NewKey(Input):
    name: Label
    role: KeyRole


class AccountSettings(Input):
    """A field that is left out keeps its value. Further fields are the gateway's own options."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Label]

    gateway: Slug
    mode: Mode
    credentials: dict[Slug, Secret] | None = None
    webhook_secrets: Annotated[list[Secret], Field(max_length=10)] | None = None
    base_url: Annotated[str, StringConstraints(max_length=500), AfterValidator(web_address)] | None = None
    requests_per_second: Annotated[float, Field(strict=True, ge=1, le=1_000_000)] | None = None
    reference_key: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_. -]{1,40}$")] | None = None
    reference_prefix: Literal[""] | Name | None = None
    shadow: StrictBool | None = None
    platform: Slug | None = None


class Attachment(Input):
    account: Slug
    id: GatewayId
    amount: Amount | None = None


class OrderTerms(Input):
    amount: Amount
    currency: Currency
    reference: Name | None = None
    mode: Mode | None = None
    payments: Annotated[tuple[Attachment, ...], Field(max_length=100)] = ()


class NewOrder(OrderTerms):
    id: Name


class NewOrders(Input):
    orders: Annotated[list[Any], Field(max_length=BULK_MAX, description="Each is an order's terms, with its `id`.")]


class Lookup(Input):
    ids: Annotated[list[Name], Field(max_length=BULK_MAX)]


class Explained(Input):
    reason: Reason


class MaybeExplained(Input):
    reason: Reason | None = None


class Dismissal(Explained):
    flag: Slug


class Resolution(Explained):
    outcome: Verdict
    gateway_id: GatewayId | None = None


class Selection(Explained):
    kind: Kind | None = None
    account: Slug | None = None


class NewIntent(Input):
    kind: Kind
    account: Slug | None = None
    payment: GatewayId | None = None
    amount: Amount | None = None
    currency: Currency | None = None
    final: StrictBool = Field(True, description="A capture releases the rest of the hold. A charge captures at once.")
    method: Annotated[dict[Slug, Token], Field(max_length=20)] | None = Field(None, description="A charge's token.")
    sent_by: SentBy = "tillwatch"
    not_before: Moment | None = None
    retry_until: Moment | None = None
    max_attempts: Annotated[int, Field(strict=True, ge=1, le=100)] = ATTEMPTS_DEFAULT

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        misplaced = {
            "payment": self.payment and self.kind == "charge",
            "method": self.method and self.kind != "charge",
            "amount": self.amount and self.kind == "void",
            "final": not self.final and self.kind in ("refund", "void"),
        }
        for name in filter(misplaced.get, misplaced):
            raise ValueError(f"a {self.kind} takes no {name}")
        return self


Shape = TypeVar("Shape", bound=BaseModel)


def parse(shape: type[Shape], given: object) -> Shape:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        raise invalid(error.errors()) from None


def invalid(errors: Iterable[Mapping[str, Any]]) -> Invalid:
    """Names each field and its fault, and never quotes a value, which may be a secret."""
    faults = []
    for error in islice(errors, 10):
        place = ".".join(ascii(str(part)[:60])[1:-1] for part in error["loc"])
        fault = error["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {fault}" if place else fault)
    return Invalid("invalid_request", "; ".join(faults))
