"""PayPal's RSA signature, and the ids in its events. Only a CRC-32 protects the body, so it is only a hint."""

import base64
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from msgspec import Struct

from ledger.snapshots import Claim
from verify.events import Delivery, Event, NotAuthentic, dig, gateway_id, json_or_none, signature_header, unreadable

_CERTIFICATE_URL = re.compile(r"(.+)/v1/notifications/certs/[A-Za-z0-9][A-Za-z0-9_-]{0,199}")
_SIGNERS = ("messageverificationcerts.paypal.com", "messageverificationcerts.sandbox.paypal.com")

# The events that we act on, with what each says has happened.
_SHOWS: dict[str, Any] = {
    "CHECKOUT.ORDER.APPROVED": None,
    "CHECKOUT.ORDER.COMPLETED": None,
    "PAYMENT.AUTHORIZATION.CREATED": "authorized",
    "PAYMENT.AUTHORIZATION.VOIDED": "voided",
    "PAYMENT.CAPTURE.COMPLETED": "captured",
    "PAYMENT.CAPTURE.PENDING": None,
    "PAYMENT.CAPTURE.DENIED": "captured",  # The claim is met by a capture that has ended either way.
    "PAYMENT.CAPTURE.DECLINED": "captured",
    "PAYMENT.CAPTURE.REFUNDED": "refund_ended",
    "PAYMENT.CAPTURE.REVERSED": None,
    "PAYMENT.REFUND.PENDING": "refund",
    "PAYMENT.REFUND.FAILED": "refund_failed",
    "CUSTOMER.DISPUTE.CREATED": "dispute",
    "CUSTOMER.DISPUTE.UPDATED": "dispute",
    "CUSTOMER.DISPUTE.RESOLVED": "dispute_ended",
}
EVENT_TYPES = tuple(_SHOWS)


class Signer(Struct, frozen=True):
    key: rsa.RSAPublicKey
    valid_from: float
    valid_until: float


def certificate_url(delivery: Delivery, origins: Sequence[str]) -> str:
    """The sender chooses this URL, so nothing but PayPal's own folder of certificates passes."""
    url = signature_header(delivery, "PayPal-Cert-Url")
    match = _CERTIFICATE_URL.fullmatch(url)
    if not match or match[1] not in origins:
        raise NotAuthentic("certificate_url_refused", "PayPal-Cert-Url is not PayPal's own for this account's mode.")
    return url


def load_signer(pem: bytes) -> Signer:
    """Raises ValueError if it is no certificate. It is trusted for having come from PayPal's host over TLS."""
    certificate = x509.load_pem_x509_certificate(pem)
    names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    key = certificate.public_key()
    if not (any(name.value in _SIGNERS for name in names) and isinstance(key, rsa.RSAPublicKey)):
        raise NotAuthentic("certificate_refused", "The certificate is not the one that PayPal signs webhooks with.")
    return Signer(key, certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp())


def signature(delivery: Delivery) -> bytes:
    offered = signature_header(delivery, "PayPal-Transmission-Sig")
    if delivery.headers.get("paypal-auth-algo") != "SHA256withRSA":
        raise NotAuthentic("signature_malformed", "PayPal-Auth-Algo is not SHA256withRSA.")
    try:
        return base64.b64decode(offered, validate=True)
    except ValueError:
        raise NotAuthentic("signature_malformed", "PayPal-Transmission-Sig is not Base64.") from None


def verify(delivery: Delivery, offered: bytes, signer: Signer, webhook_ids: Sequence[str]) -> list[Event]:
    if not signer.valid_from <= delivery.now <= signer.valid_until:
        raise NotAuthentic("certificate_refused", "The certificate has expired, or is not valid yet.")
    sent = [signature_header(delivery, f"PayPal-Transmission-{name}") for name in ("Id", "Time")]
    checksum = str(zlib.crc32(delivery.body))
    for webhook_id in filter(None, webhook_ids):
        signed = "|".join((*sent, webhook_id, checksum)).encode(errors="replace")
        with suppress(InvalidSignature):
            signer.key.verify(offered, signed, padding.PKCS1v15(), SHA256())
            return [parse(delivery.body)]
    raise NotAuthentic("signature_mismatch", "The signature matches no active webhook id of this account.")


def parse(body: bytes) -> Event:
    document = json_or_none(body)
    event_id, name = gateway_id(dig(document, "id")), gateway_id(dig(document, "event_type"))
    if not (event_id and name):
        return unreadable(body)
    event = Event(id=event_id, type=name)
    if name in _SHOWS:
        resource = document.get("resource")
        event.subject = _subject(name, resource)
        shows = _SHOWS[name]
        if shows == "authorized" and dig(resource, "status") in ("PENDING", "DENIED"):
            shows = None
        if shows and event.subject:
            event.claim = Claim(shows, gateway_id(dig(resource, "dispute_id") or dig(resource, "id")))
    return event


def _subject(name: str, resource: Any) -> str | None:
    """PayPal's ids do not tell their kind, so any but an order's is written as `kind:id`."""
    own_id = gateway_id(dig(resource, "id"))
    if name.startswith("CHECKOUT."):
        return own_id
    if name.startswith("CUSTOMER."):
        disputed = _rows(resource, "disputed_transactions")
        return _named("capture", dig(disputed[0], "seller_transaction_id")) if disputed else None
    if order := order_of(resource):
        return order
    if name.startswith("PAYMENT.AUTHORIZATION."):
        return _named("authorization", own_id)
    if ".REFUND" in name or name.endswith(".REVERSED"):
        return _named("capture", parent(resource, "captures")) or _named("refund", own_id)
    return _named("capture", own_id)


def order_of(resource: Any) -> str | None:
    return gateway_id(dig(resource, "supplementary_data", "related_ids", "order_id")) or parent(resource, "orders")


def parent(resource: Any, collection: str) -> str | None:
    """The id in a resource's `up` link. The link itself is never fetched."""
    for link in _rows(resource, "links"):
        folder, _, name = str(dig(link, "href")).rpartition("/")
        if dig(link, "rel") == "up" and folder.endswith(f"/{collection}"):
            return gateway_id(name)
    return None


def _named(kind: str, value: object) -> str | None:
    return gateway_id(f"{kind}:{value}") if gateway_id(value) else None


def _rows(resource: Any, name: str) -> list[Any]:
    rows = dig(resource, name)
    return rows if isinstance(rows, list) else []
