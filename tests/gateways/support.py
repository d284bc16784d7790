"""Drives a gateway's client against its stub, with no database."""

import asyncio
import json
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import jsonschema
import pytest

from gateways.contract import Ask, Link
from ledger.intents import Intent, tag_and_key
from runtime.http import Line, Reply, open_sessions
from verify.events import Delivery

SHARED = Path(__file__).resolve().parents[3] / "shared" / "gateways"
WEBHOOK_URL = "https://tillwatch.example/webhooks/shop/main"


def shared_bytes(path):
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/gateways/{path} is absent")
    return (SHARED / path).read_bytes()


@cache
def shared_json(path):
    return json.loads(shared_bytes(path))


def assert_fits(document, spec_file, schema):
    """Checks against one of an OpenAPI file's named schemas."""
    components = shared_json(f"specs/{spec_file}")["components"]
    jsonschema.Draft4Validator({"$ref": f"#/components/schemas/{schema}", "components": components}).validate(document)


def delivery(body, headers, url=WEBHOOK_URL):
    return Delivery(body, {name.lower(): value for name, value in headers.items()}, url, time.time())


class CannedLine:
    """Gives these answers in turn: (status, document or bytes), and optionally headers."""

    def __init__(self, *answers):
        self.answers, self.urls = list(answers), []

    async def request(self, method, url, headers, body=None):
        self.urls.append(url)
        status, document, *extra = self.answers.pop(0)
        return Reply(status, dict(*extra), document if isinstance(document, bytes) else json.dumps(document).encode())


class Rig:
    """A client set up for a stub merchant. Keywords replace fields of its link."""

    def __init__(self, client_class, merchant, **changes):
        account = merchant.account()
        merchant.webhook_url = WEBHOOK_URL
        link = {
            "mode": "test",
            "credentials": account["credentials"],
            "options": {each.name: account[each.name] for each in client_class.spec.options if each.name in account},
            "base_url": account["base_url"],
            "reference_key": "order_id",
            "webhook_url": WEBHOOK_URL,
        }
        self.merchant, self.client = merchant, client_class(Link(**link | changes))

    def run(self, work, line=None):
        async def with_line():
            async with open_sessions() as sessions:
                return await work(line or Line(sessions, 5))

        return asyncio.run(with_line())

    def read(self, subject, line=None, **ask):
        return self.run(lambda line: self.client.read(line, Ask(subject=subject, **ask)), line)

    def receive(self, event, secrets=None):
        headers, body = self.merchant.request_for(event)
        secrets = self.merchant.webhook_secrets if secrets is None else secrets
        return self.run(lambda line: self.client.receive(delivery(body, headers), secrets, line))

    def claims(self):
        """What all of the merchant's events so far say has happened."""
        return [each.claim for event in self.merchant.events for each in self.receive(event) if each.claim]

    def intent(self, kind, payment_id, amount, currency="USD", key="key", **fields):
        tag, idempotency_key = tag_and_key("installation", "shop", "order", key, self.client.spec.abilities[kind])
        times = dict.fromkeys(("due_at", "not_before", "retry_until", "created_at", "updated_at"), datetime.now(UTC))
        fixed = {"tenant_id": "shop", "order_id": "order", "account_id": "main", "number": 1, "max_attempts": 3}
        return Intent(
            key=key,
            kind=kind,
            payment_id=payment_id,
            amount=amount,
            currency=currency,
            request={},
            tag=tag,
            idempotency_key=idempotency_key,
            identity=self.client.identity,
            **times | fixed | fields,
        )

    def send(self, intent, snapshot=None, reference="order", line=None):
        wire = self.client.prepare(intent, snapshot, reference)
        return self.run(lambda line: self.client.send(line, intent, wire), line)

    def event_pages(self, since):
        async def collect(line):
            pages = [await self.client.list_events(line, since, None)]
            while pages[-1].cursor:
                pages.append(await self.client.list_events(line, since, pages[-1].cursor))
            return [page.events for page in pages]

        return self.run(collect)

    def find_charge(self, intent):
        return self.run(lambda line: self.client.find_charge(line, intent))
