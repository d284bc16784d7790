"""What must hold of each gateway's signature check and parser, whatever is posted.

An input is a delivery as text: header lines, a blank line, and the body.
"""

import base64
import hmac
from contextlib import suppress

import msgspec

from ledger.names import is_gateway_id
from verify import adyen, cardcom, checkout, mollie, paypal, razorpay, square, stripe
from verify.events import Delivery, NotAuthentic, dig, json_or_none

SCHEMES = {each.__name__.removeprefix("verify."): each for each in (checkout, mollie, paypal, razorpay, square, stripe)}
NAMES = sorted([*SCHEMES, "adyen", "cardcom", "mollie-classic"])
URL = "https://tillwatch.example/webhooks/shop/main"
SECRET = "5E" * 32


class Forged(AssertionError):
    pass


class Target:
    def __init__(self, sandbox, name):
        self.name, self.merchant = name, sandbox.merchant(name.partition("-")[0])
        self.merchant.webhook_url, self.merchant.webhook_secrets = URL, [SECRET]
        if name == "mollie-classic":
            self.merchant.webhooks = "classic"
        if name == "paypal":
            from sandbox.paypal import signing_key

            self.signer = paypal.Signer(signing_key().public_key(), 0, 2**40)
        self.seeds = self._genuine_inputs()
        self.is_signed = name not in ("cardcom", "mollie-classic")
        self._signed = {each for seed in self.seeds for each in self._signed_parts(_delivery(seed))}

    def _genuine_inputs(self):
        merchant = self.merchant
        payment = merchant.pay(1000, reference="order", outcome="authorized")
        merchant.capture(payment)
        merchant.refund(payment, 100)
        if self.name != "cardcom":
            merchant.dispute(payment, 100)
        requests = [merchant.request_for(event, thin=thin) for event in merchant.events for thin in (False, True)]
        return [
            "".join(f"{name.lower()}:{value}\n" for name, value in headers.items()).encode() + b"\n" + body
            for headers, body in requests
        ]

    def check(self, data):
        """Says whether the input was accepted as it is."""
        delivery = _delivery(data)
        with suppress(NotAuthentic):
            self._parse_as_if_signed(delivery.body)
        try:
            events = self._verify(delivery)
        except NotAuthentic:
            return False
        _require_storable(events, delivery.body)
        if self.is_signed and not self._signed_parts(delivery) <= self._signed:
            raise Forged(data)
        # Without a signature, a delivery may only ask for a read.
        if not self.is_signed and any(each.id or each.claim or each.facts for each in events):
            raise Forged(data)
        return True

    def _signed_parts(self, delivery):
        if self.name == "adyen":
            return {_adyen_signed(item) for item in _adyen_items(json_or_none(delivery.body))}
        return {delivery.body}

    def _verify(self, delivery):
        match self.name:
            case "adyen":
                return adyen.verify(delivery, [SECRET], self.merchant.account_id, "test")
            case "cardcom":
                return [cardcom.parse(delivery.body, int(self.merchant.account_id))]
            case "mollie-classic":
                return mollie.parse_classic(delivery.body)
            case "paypal":
                url = paypal.certificate_url(delivery, [self.merchant.base_url])
                assert url.startswith(f"{self.merchant.base_url}/") and ".." not in url, url
                return paypal.verify(delivery, paypal.signature(delivery), self.signer, [SECRET])
        return SCHEMES[self.name].verify(delivery, [SECRET])

    def _parse_as_if_signed(self, body):
        if self.name == "adyen":
            signed = _signed_for_adyen(json_or_none(body))
            _require_storable(self._verify(Delivery(signed, {}, URL, 0)), signed)
        elif self.is_signed:
            _require_storable([SCHEMES[self.name].parse(body)], body)


def _signed_for_adyen(document):
    for item in _adyen_items(document):
        signature = hmac.digest(bytes.fromhex(SECRET), ":".join(_adyen_signed(item)).encode(), "sha256")
        item["additionalData"] = {"hmacSignature": base64.b64encode(signature).decode()}
    return msgspec.json.encode(document)


def _delivery(data):
    head, _, body = data.partition(b"\n\n")
    return Delivery(body, dict(line.partition(":")[::2] for line in head.decode("latin-1").split("\n")), URL, 0)


def _adyen_items(document):
    wrappers = dig(document, "notificationItems")
    items = (dig(each, "NotificationRequestItem") for each in (wrappers if isinstance(wrappers, list) else ()))
    return [item for item in items if isinstance(item, dict)]


def _adyen_signed(item):
    paths = (
        "pspReference originalReference merchantAccountCode merchantReference amount.value amount.currency"
        " eventCode success"
    )
    values = (dig(item, *path.split(".")) for path in paths.split())
    return tuple("" if value is None else str(value) for value in values)


def _require_storable(events, body):
    """Ids go into keys and URLs, and the rest into columns that take no NUL."""
    for event in events:
        for name in (event.id, event.subject, event.merchant, event.claim and event.claim.id):
            assert name is None or is_gateway_id(name), event
        assert len(event.type) < 256, event
        assert "\0" not in "".join(map(str, (event.type, *(event.facts or {}).values()))), event
        msgspec.json.encode(event)
    kept = sum(len(body if event.body is None else event.body) for event in events)
    assert kept <= 2 * len(body) + 100, "What is stored must be in proportion to what was sent."
