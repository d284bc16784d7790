"""What every signature scheme takes and gives."""

import hashlib
import hmac
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from ledger.names import is_gateway_id
from ledger.snapshots import Claim, Mode


class Delivery(Struct):
    body: bytes
    headers: Mapping[str, str]  # Names in lower case; a repeated header's values joined by commas.
    url: str  # As configured, not as a proxy passed it on.
    now: float


class Event(Struct, kw_only=True):
    id: str | None  # None where the gateway gives nothing to fence by, so that each delivery asks for a read.
    type: str
    subject: str | None = None  # The payment to read, or something that leads to it.
    claim: Claim | None = None
    mode: Mode | None = None
    merchant: str | None = None  # The gateway's own name for the account, where the event carries it.
    ignored: str | None = None  # Why it is kept without being acted on.
    facts: dict[str, Any] | None = None  # Signed fields to keep for good, where the gateway cannot be read.
    body: bytes | None = None  # To keep in place of the delivery's, when that holds what we must not.
    made_at: int | None = None  # When the payment was created, in Unix seconds: a hint for finding it in a list.


class NotAuthentic(Exception):
    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


def require_match(expected: Iterable[str], offered: Iterable[str]) -> None:
    """Any offered signature under any active secret will do, which is what lets a secret be rotated."""
    candidates = [each.encode() for each in offered]
    for good in expected:
        for each in candidates:
            if hmac.compare_digest(good.encode(), each):
                return
    raise NotAuthentic("signature_mismatch", "No signature matches an active webhook secret of this account.")


def unreadable(body: bytes) -> Event:
    """An authentic body that we cannot parse is still kept, fenced by its digest."""
    return Event(id=body_id(body), type="unreadable", ignored="unreadable")


def body_id(body: bytes) -> str:
    return "sha256:" + hashlib.sha256(body).hexdigest()


def gateway_id(value: object) -> str | None:
    """An id from a payload, if it is one. Ids go into URLs and keys."""
    return value if isinstance(value, str) and is_gateway_id(value) else None


def signature_header(delivery: Delivery, name: str) -> str:
    if header := delivery.headers.get(name.lower()):
        return header
    raise NotAuthentic("signature_missing", f"There is no {name} header.")


def require_hex_hmac(delivery: Delivery, header: str, secrets: Iterable[str]) -> None:
    """The commonest scheme: HMAC-SHA256 of the body alone, in hex."""
    require_match(hex_hmacs(secrets, delivery.body), [signature_header(delivery, header)])


def hex_hmacs(secrets: Iterable[str], message: bytes) -> Iterator[str]:
    for secret in filter(None, secrets):
        yield hmac.digest(secret.encode(), message, "sha256").hex()


def json_or_none(body: bytes | msgspec.Raw, shape: Any = Any) -> Any:
    try:
        return msgspec.json.decode(body, type=shape)
    except (ValueError, RecursionError):
        return None


def dig(document: Any, *names: str) -> Any:
    """A nested field, or None where the payload has another shape."""
    for name in names:
        document = document.get(name) if isinstance(document, dict) else None
    return document
