"""A demo tenant: its application, which uses only the public API, and its merchant at the sandbox."""

import itertools
import json
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any

from sandbox import Merchant
from sandbox.payments import Outcome
from tillwatch.dev.errors import DevError
from tillwatch.dev.process import wait_until

_PATIENCE_SECONDS = 60


class Api:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # The admin token must not go to a proxy that the environment names.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, method: str, path: str, body: object = None, *, tolerate: int | None = None) -> Any:
        """The answer's JSON, or None for the tolerated status."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self._url + path, data, self._headers, method=method)
        try:
            with self._opener.open(request, timeout=_PATIENCE_SECONDS) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            with error:
                if error.code == tolerate:
                    return None
                raise DevError(f"the demo's {method} {path} was answered {error.code}: {error.read()!r}") from None


class Shop:
    def __init__(self, api: Api, tenant: str, name: str, currency: str, gateway: Merchant) -> None:
        self.id, self.name, self.currency, self.gateway = tenant, name, currency, gateway
        self.path = f"/v1/tenants/{tenant}"
        self._api = api
        self._numbers = itertools.count(1001 + len(gateway.ledger.payments))

    def open(self) -> None:
        self._api.call("POST", "/v1/tenants", {"id": self.id, "name": self.name}, tolerate=409)
        self.connect(self.gateway.gateway, self.gateway)

    def connect(self, account: str, gateway: Merchant) -> None:
        gateway.webhook_url = self.call("PUT", f"/accounts/{account}", gateway.account())["webhook_url"]

    def call(self, method: str, path: str, body: object = None, *, tolerate: int | None = None) -> Any:
        return self._api.call(method, self.path + path, body, tolerate=tolerate)

    def items(self, path: str) -> list[Any]:
        return list(self.call("GET", path)["items"])

    def register(self, amount: int, currency: str | None = None) -> str:
        names = (f"order-{number}" for number in self._numbers)
        order = next(name for name in names if not self.call("GET", f"/orders/{name}", tolerate=404))
        self.call("PUT", f"/orders/{order}", {"amount": amount, "currency": currency or self.currency})
        return order

    def checkout(self, amount: int, outcome: Outcome = "captured", currency: str | None = None) -> tuple[str, str]:
        """A new order and its payment, of which no webhook has told yet."""
        order = self.register(amount, currency)
        return order, self.gateway.pay(amount, currency or self.currency, reference=order, outcome=outcome)

    def sale(self, amount: int, outcome: Outcome = "captured", currency: str | None = None) -> tuple[str, str]:
        order, payment = self.checkout(amount, outcome, currency)
        self.hear(order, status="paid" if outcome == "captured" else outcome)
        return order, payment

    def hear(self, order: str, **fields: object) -> Any:
        """Delivers the webhooks that are owed, and waits for their effect."""
        self.gateway.deliver_new()
        return self.until(f"/orders/{order}", **fields)

    def ask(self, order: str, kind: str, **request: object) -> str:
        """The path of a new intent."""
        path = f"/orders/{order}/intents/{kind}"
        self.call("PUT", path, {"kind": kind, **request})
        return path

    def until(self, path: str, **fields: object) -> Any:
        return self.watch(path, lambda seen: all(seen[name] == value for name, value in fields.items()))

    def watch(self, path: str, condition: Callable[[Any], object]) -> Any:
        seen = None

        def holds() -> bool:
            nonlocal seen
            seen = self.call("GET", path)
            return bool(condition(seen))

        if not wait_until(holds, _PATIENCE_SECONDS):
            raise DevError(f"the demo waited in vain on {self.path}{path}, which shows {seen}")
        return seen
