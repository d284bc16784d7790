"""A tenant as its application sees it, with its merchant at the sandbox."""

import itertools
import secrets
from urllib.parse import quote

import requests

from tests.support.waiting import until


class Api:
    """`api.get(path)` and its like give the response; `api.ok("GET", path)` gives the JSON of a 2xx."""

    def __init__(self, base, token):
        self.base = base
        self.token = token
        self._session = requests.Session()
        self._session.trust_env = False

    def request(self, method, path, body=None, **params):
        headers = {"Authorization": f"Bearer {self.token}", "Connection": "close"}
        return self._session.request(method, self.base + path, json=body, params=params, headers=headers, timeout=70)

    def ok(self, method, path, body=None, **params):
        response = self.request(method, path, body, **params)
        assert response.ok, f"{response.status_code} {response.text}"
        return response.json() if response.content else None

    def get(self, path, **params):
        return self.request("GET", path, **params)

    def put(self, path, body=None, **params):
        return self.request("PUT", path, body, **params)

    def post(self, path, body=None, **params):
        return self.request("POST", path, body, **params)

    def items(self, path, **params):
        page = self.ok("GET", path, **params)
        rest = self.items(path, **params | {"cursor": page["next_cursor"]}) if page["next_cursor"] else []
        return page["items"] + rest


def order_path(order, key=None):
    return f"/orders/{quote(order, safe='')}" + (f"/intents/{quote(key, safe='')}" if key else "")


def refusal(response):
    return response.status_code, response.json().get("code")


class Shop(Api):
    """Paths are below the tenant's. Its account is named "main", and its calls carry the admin token."""

    def __init__(self, service, merchant, **account):
        self.id = f"shop-{secrets.token_hex(4)}"
        super().__init__(f"{service.url}/v1/tenants/{self.id}", service.admin_token)
        self.service = service
        self.gateway = merchant
        self._numbers = itertools.count(1)
        Api(service.url, self.token).ok("POST", "/v1/tenants", {"id": self.id, "name": self.id})
        self.configure(**{"requests_per_second": 1000} | account)

    def configure(self, **account):
        saved = self.ok("PUT", "/accounts/main", self.gateway.account() | account)
        self.gateway.webhook_url = saved["webhook_url"]
        return saved

    def with_key(self, role):
        return Api(self.base, self.ok("POST", "/keys", {"name": role, "role": role})["key"])

    def register(self, amount=1000, currency="USD", order=None, **terms):
        order = order or f"order-{next(self._numbers)}"
        self.ok("PUT", order_path(order), {"amount": amount, "currency": currency, **terms})
        return order

    def paid_order(self, amount=1000, currency="USD", outcome="captured", **payment):
        """An order and its payment, which Tillwatch has heard of and read."""
        order = self.register(amount, currency)
        payment_id = self.gateway.pay(amount, currency, reference=order, outcome=outcome, **payment)
        self.gateway.deliver_new()
        self.until_order(order, status={"captured": "paid", "failed": "open"}.get(outcome, outcome))
        self.until_applied()
        return order, payment_id

    def order(self, order):
        return self.ok("GET", order_path(order))

    def intent(self, order, key):
        return self.ok("GET", order_path(order, key))

    def ask(self, order, key, kind, wait=0, **request):
        return self.put(order_path(order, key), {"kind": kind, **request}, wait=wait)

    def steer(self, order, key, action, **body):
        return self.post(f"{order_path(order, key)}/{action}", {"reason": "a test", **body})

    def until_order(self, order, **fields):
        return _until_shows(lambda: self.order(order), fields)

    def until_intent(self, order, key, **fields):
        return _until_shows(lambda: self.intent(order, key), fields)

    def until_applied(self):
        until(lambda: not self.items("/events", outcome="waiting"))


def _until_shows(fetch, fields):
    seen = {}

    def shows():
        seen.update(fetch())
        return all(seen[name] == value for name, value in fields.items())

    try:
        until(shows)
    except AssertionError:
        raise AssertionError(f"never showed {fields}: {seen}") from None
    return seen
