"""Loading and saving whole orders, for many tenants in one statement."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from ledger.intents import Attempt, Hold, Intent
from ledger.orders import Order
from ledger.payments import Payment
from store.database import JsonStatement, Statement
from store.reads import Owed
from store.writing import insert, update, upsert

UNMATCHED = "order_id IS NULL AND id <> ''"  # Spelled as its index is.


class AuditRow(Struct, kw_only=True, omit_defaults=True):
    tenant_id: str
    actor: str
    action: str
    detail: dict[str, Any]
    at: datetime | None = None
    reason: str | None = None
    order_id: str | None = None
    version: int | None = None
    intent_key: str | None = None
    state: dict[str, Any] | None = None


class TenantState(Struct):
    id: str
    state: Literal["open", "closing", "closed"]
    live: bool  # It has a live account.
    holds: tuple[Hold, ...]


class Loaded(Struct, array_like=True):
    now: datetime
    tenants: list[TenantState]
    orders: list[Order]
    payments: list[Payment]
    intents: list[Intent]
    released: list[tuple[str, str, str, int]]


class Locked(Struct):
    tenants: list[str]


lock_tenants = Statement(
    """
    SELECT lock_tenants(ARRAY(SELECT json_array_elements_text(CAST(:tenants AS json)))) AS tenants,
           set_config('idle_in_transaction_session_timeout', '5s', true)""",
    Locked,
)


def _keys(parameter: str, *columns: str) -> str:
    """Rows from a JSON array of arrays."""
    fields = ", ".join(f'(k ->> {place}) COLLATE "C" AS {name}' for place, name in enumerate(columns))
    return f"(SELECT {fields} FROM jsonb_array_elements(CAST(:{parameter} AS jsonb)) AS k)"


def _each(keys: str, table: str, condition: str) -> str:
    """One index lookup for each key. OFFSET 0 keeps the planner from turning that into anything else."""
    return f"""
        SELECT r.* FROM {keys} AS k,
        LATERAL (SELECT * FROM {table} WHERE tenant_id = k.tenant_id AND {condition} OFFSET 0) AS r"""


def _all(rows: str) -> str:
    return f"(SELECT coalesce(json_agg(r), '[]') FROM ({rows}) AS r)"


_TENANTS = _all("""
    SELECT t.id, t.state, EXISTS (SELECT FROM accounts WHERE tenant_id = t.id AND mode = 'live' OFFSET 0) AS live,
           (SELECT coalesce(json_agg(h), '[]') FROM holds AS h WHERE tenant_id = t.id) AS holds
    FROM json_array_elements_text(CAST(:tenants AS json)) AS wanted JOIN tenants AS t ON t.id = wanted""")
_ORDER_IDS = _keys("orders", "tenant_id", "id")
_PAYMENTS_OF_ORDERS = _each("found", "payments", "order_id = k.id")
_INTENTS_OF_ORDERS = _each("found", "intents_with_attempts", "order_id = k.id")
_PAYMENT_KEYS = _keys("payments", "tenant_id", "account_id", "id")
_VACANT = _keys("vacant", "tenant_id", "reference")
_RELEASED = "(SELECT coalesce(json_agg(json_build_array(tenant_id, account_id, subject, lease)), '[]') FROM released)"


def _loaded(payments: str, released: str = "json_build_array()") -> str:
    return f"""
        SELECT CAST(json_build_array(json_build_array(
            statement_timestamp(), {_TENANTS}, {_all("SELECT * FROM found")}, {_all(payments)},
            {_all(_INTENTS_OF_ORDERS)}, {released})) AS text)"""


load = JsonStatement(
    f"""
    WITH released AS (
        DELETE FROM reads WHERE ctid = ANY (ARRAY(
            SELECT r.ctid FROM {_keys("leases", "tenant_id", "account_id", "subject", "lease")} AS k, LATERAL (
                SELECT ctid FROM reads
                WHERE (tenant_id, subject, account_id) = (k.tenant_id, k.subject, k.account_id)
                  AND lease = CAST(k.lease AS bigint) AND due_at > statement_timestamp() OFFSET 0) AS r))
        RETURNING tenant_id, account_id, subject, lease
    ), named AS MATERIALIZED (
        {_each(_PAYMENT_KEYS, "payments", "id = k.id AND account_id = k.account_id")}
        UNION ALL {_each(_VACANT, "payments", f"{UNMATCHED} AND reference = k.reference")}
        UNION ALL {_each(_VACANT, "payments", "order_id IS NULL AND short_reference = k.reference")}
    ), ids AS (
        SELECT * FROM {_ORDER_IDS} AS k
        UNION SELECT tenant_id, order_id FROM named WHERE order_id IS NOT NULL
        UNION SELECT tenant_id, order_id
        FROM ({_each(_keys("tags", "tenant_id", "tag"), "intents", "tag = k.tag AND kind = 'charge'")}) AS tagged
    ), refs AS (
        SELECT * FROM {_keys("references", "tenant_id", "reference")} AS k
        UNION SELECT tenant_id, unnest(ARRAY[reference, short_reference]) FROM named WHERE order_id IS NULL
    ), found AS MATERIALIZED (
        SELECT DISTINCT ON (tenant_id, id) * FROM (
            {_each("ids", "orders", "id = k.id")}
            UNION ALL {_each("refs", "orders", "reference = k.reference AND reference <> ''")}) AS either
    )
    {_loaded(f"SELECT * FROM named WHERE order_id IS NULL UNION ALL {_PAYMENTS_OF_ORDERS}", _RELEASED)}""",
    Loaded,
)

# One statement, so an order and its payments are seen as of one moment with no lock.
view = JsonStatement(
    f"""
    WITH found AS MATERIALIZED ({_each(_ORDER_IDS, "orders", "id = k.id")})
    {_loaded(_PAYMENTS_OF_ORDERS)}""",
    Loaded,
)


class Progress(Struct):
    tenant_id: str
    id: str
    version: int
    checks: list[datetime | None]


progress = Statement(
    f"""
    SELECT tenant_id, id, version, ARRAY(
        SELECT checked_at FROM payments WHERE (tenant_id, order_id) = (o.tenant_id, o.id) ORDER BY id) AS checks
    FROM ({_each(_ORDER_IDS, "orders", "id = k.id")}) AS o""",
    Progress,
)

_INTENT_COLUMNS = [name for name in Intent.__struct_fields__ if name != "attempts"]
_ATTEMPT_KEY = ("tenant_id", "order_id", "intent_key", "number")
_ATTEMPT_COLUMNS = (*_ATTEMPT_KEY[:3], *Attempt.__struct_fields__)
_PAYMENT_KEY = ("tenant_id", "id", "account_id")
_AUDIT_COLUMNS = ", ".join(AuditRow.__struct_fields__)

# Under the tenant's lock it is known which orders and payments are new, and that spares them an upsert's extra work.
# New orders wait for the count of changed ones, since one may take a reference that another has just given up.
save = Statement(
    f"""
    WITH orders_changed AS ({update("orders", Order, ("tenant_id", "id"), "orders")} RETURNING 1),
    orders_made AS ({insert("orders", Order, "new_orders")} WHERE (SELECT count(*) FROM orders_changed) >= 0),
    payments_made AS ({insert("payments", Payment, "new_payments")}),
    payments_changed AS ({update("payments", Payment, _PAYMENT_KEY, "payments")}),
    intents_written AS ({upsert("intents", _INTENT_COLUMNS, ("tenant_id", "order_id", "key"), "intents")}),
    attempts_written AS ({upsert("attempts", _ATTEMPT_COLUMNS, _ATTEMPT_KEY, "attempts")}),
    owed AS ({insert("reads", Owed, "owed")})
    INSERT INTO audit ({_AUDIT_COLUMNS})
    SELECT {_AUDIT_COLUMNS.replace(" at,", " coalesce(at, statement_timestamp()),")}
    FROM json_populate_recordset(CAST(NULL AS audit), CAST(:audit AS json))""",
    object,
)
