"""A shop whose time passes when the test says so. Its service waits a minute for anything, so load changes nothing."""

from contextlib import contextmanager

import psycopg
import requests
from psycopg.types.json import Json

from tests.support.shop import Shop
from tests.support.waiting import until

MINUTE, HOUR, DAY = 60, 3600, 86_400
SLOW = {"LEASE_SECONDS": 60, "GATEWAY_TIMEOUT_SECONDS": 40, "RETRY_BASE_SECONDS": 60}
KINDS = ("capture", "refund", "void", "charge")

_TIMES = {
    "intents": ("due_at", "not_before", "forced_at", "retry_until", "created_at", "updated_at"),
    "attempts": ("started_at", "lease_until", "finished_at"),
    "payments": ("changed_at", "checked_at"),
    "reads": ("due_at",),
    "budgets": ("blocked_until",),
    "holds": ("created_at",),
}
_BACKED_UP = ("orders", "payments", "intents", "attempts", "reads", "audit")
# A webhook's read is due a moment after it, so that is waited for too.
_BUSY = """
    SELECT subject FROM reads JOIN budgets USING (tenant_id, account_id)
    WHERE tenant_id = %s AND (lease IS NOT NULL OR greatest(due_at, blocked_until) <= now() + interval '1 s')
    UNION ALL SELECT intent_key FROM attempts WHERE tenant_id = %s AND outcome = 'sending'"""


def outcomes(intent):
    return [each["outcome"] for each in intent["attempts"]]


def standing(intent):
    return intent["state"], intent["needs_review"], intent["code"]


class LabShop(Shop):
    def ready_for(self, kind):
        """A new order of 1000, and a request of this kind that fits it. A refund leaves room for a second one."""
        if kind == "charge":
            return self.register(), {"kind": kind, "method": self.gateway.saved_method()}
        order, _ = self.paid_order(outcome="captured" if kind == "refund" else "authorized")
        return order, {"kind": kind} | ({"amount": 400} if kind == "refund" else {})

    def begin(self, kind, **more):
        """A new order, with an intent whose key is its kind."""
        order, request = self.ready_for(kind)
        response = self.ask(order, kind, **request | more)
        assert response.status_code == 201, response.text
        return order

    def in_doubt(self, kind, *, acted, **more):
        """An order whose intent has made one attempt and heard nothing."""
        (self.gateway.faults.lose_answer if acted else self.gateway.faults.drop_request)(kind)
        order = self.begin(kind, **more)
        self.rest()
        return order

    def refused_once(self, kind, **more):
        """An order whose intent has met a 429 and waits for its second attempt."""
        self.gateway.faults.answer(kind, 429)
        order = self.begin(kind, **more)
        self.rest()
        until(lambda: self.service.sql("SELECT 1 FROM budgets WHERE tenant_id = %s AND failures > 0", self.id))
        with self._locked() as connection:
            connection.execute("UPDATE budgets SET blocked_until = now() WHERE tenant_id = %s", [self.id])
        return order

    def at_rest(self, order, key):
        self.rest()
        return self.intent(order, key)

    def payment(self, order):
        [payment] = self.order(order)["payments"]
        return payment["id"]

    def arrive_late(self, kind):
        """The first request, which the network dropped, reaches the gateway after all."""
        first = self.gateway.calls(kind)[0]
        requests.post(self.gateway.base_url + first.path, first.body, headers=first.headers).raise_for_status()

    def trail(self, order):
        return [each for each in self.items("/audit", order=order) if each["intent"]]

    def actions(self, order):
        return [each["action"] for each in self.trail(order)]

    def rest(self):
        """Waits until nothing is due or under way, so that what was not sent by then will not be."""
        with psycopg.connect(self.service.database_url, autocommit=True) as connection:
            until(lambda: not connection.execute(_BUSY, [self.id, self.id]).fetchall())

    def age(self, seconds, tables=_TIMES):
        with self._locked() as connection:
            for table in tables:
                changes = ", ".join(f"{name} = {name} - interval '{seconds} s'" for name in _TIMES[table])
                connection.execute(f"UPDATE {table} SET {changes} WHERE tenant_id = %s", [self.id])

    def pass_time(self, *spans):
        for seconds in spans:
            self.rest()
            self.age(seconds)
        self.rest()

    def backup(self):
        self.rest()
        query = "SELECT coalesce(json_agg(t), '[]') AS rows FROM {} AS t WHERE tenant_id = %s"
        return {table: self.service.sql(query.format(table), self.id)[0]["rows"] for table in _BACKED_UP}

    def restore(self, backup):
        self.rest()
        with self._locked() as connection:
            connection.execute("SET LOCAL session_replication_role = replica")  # As pg_restore, with triggers off.
            for table, rows in backup.items():
                connection.execute(f"DELETE FROM {table} WHERE tenant_id = %s", [self.id])
                saved = f"SELECT * FROM json_populate_recordset(NULL::{table}, %s)"
                connection.execute(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE {saved}", [Json(rows)])

    @contextmanager
    def _locked(self):
        with psycopg.connect(self.service.database_url) as connection:
            connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [self.id])
            connection.execute("SELECT FROM budgets WHERE tenant_id = %s FOR NO KEY UPDATE", [self.id])
            yield connection
