"""Pages of orders, intents and audit rows, and tenant-wide holds."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from store.database import Statement
from store.reads import URGENT


class OrderPlace(Struct):
    id: str
    created_at: datetime


class IntentPlace(Struct):
    order_id: str
    key: str
    tag: str
    created_at: datetime


class AuditEntry(Struct):
    seq: int
    at: datetime
    actor: str
    action: str
    reason: str | None
    order_id: str | None
    version: int | None
    intent_key: str | None
    state: dict[str, Any] | None
    detail: dict[str, Any]


def _newest_first(table: str, columns: str, tie: str, condition: str, grouped_by: str | None = None) -> str:
    """With `grouped_by`, merges the newest rows of each wanted value, so one index serves filtered and whole lists."""
    order = f"ORDER BY created_at DESC, {tie} DESC LIMIT :limit"
    rows = (
        f"SELECT {columns} FROM {table} WHERE tenant_id = :tenant AND (created_at, {tie}) < (:at, :tie) AND {condition}"
    )
    if grouped_by is None:
        return f"{rows} {order}"
    return f"""
        SELECT r.* FROM json_array_elements_text(CAST(:among AS json)) AS wanted,
        LATERAL ({rows} AND {grouped_by} = wanted AND {grouped_by} <> '' {order}) AS r {order}"""


def _among(column: str) -> str:
    return f"{column} = ANY (ARRAY(SELECT json_array_elements_text(CAST(:among AS json))))"


orders = Statement(_newest_first("orders", "id, created_at", "id", "true", "status"), OrderPlace)
orders_for_attention = Statement(
    _newest_first("orders", "id, created_at", "id", f"attention <> '{{}}' AND {_among('status')}"), OrderPlace
)
order_by_reference = Statement(
    _newest_first(
        "orders", "id, created_at", "id", f"reference = :reference AND reference <> '' AND {_among('status')}"
    ),
    OrderPlace,
)

_INTENT = "order_id, key, tag, created_at"
_OF_KIND = "(CAST(:kind AS text) IS NULL OR kind = :kind) AND (CAST(:account AS text) IS NULL OR account_id = :account)"
intents = Statement(_newest_first("intents", _INTENT, "tag", _OF_KIND, "state"), IntentPlace)
# Most intents have succeeded, so among those a rare kind or account is found by an index of its own.
_OF_ONE_KIND = f"account_id = a.id AND kind = wanted AND number >= 0 AND {_among('concat(state)')}"
intents_of_kind = Statement(
    f"""
    SELECT r.* FROM accounts AS a, json_array_elements_text(CAST(:kinds AS json)) AS wanted,
    LATERAL ({_newest_first("intents", _INTENT, "tag", _OF_ONE_KIND)}) AS r
    WHERE a.tenant_id = :tenant AND (CAST(:account AS text) IS NULL OR a.id = :account)
    ORDER BY created_at DESC, tag DESC LIMIT :limit""",
    IntentPlace,
)
intents_for_review = Statement(
    _newest_first("intents", _INTENT, "tag", f"needs_review AND {_OF_KIND} AND {_among('state')}"), IntentPlace
)

audit = Statement(
    "SELECT * FROM audit WHERE tenant_id = :tenant AND seq > :after ORDER BY seq LIMIT :limit", AuditEntry
)
audit_of_order = Statement(
    """
    SELECT * FROM audit WHERE (tenant_id, order_id) = (:tenant, :order) AND seq > :after
    ORDER BY order_id, seq LIMIT :limit""",
    AuditEntry,
)


class Count(Struct):
    count: int


_UNSETTLED = f"""
    intents WHERE tenant_id = :tenant AND state IN ('scheduled', 'sending', 'pending') AND state <> '' AND {_OF_KIND}"""
count_unsettled = Statement(f"SELECT count(*) FROM {_UNSETTLED}", Count)

add_hold = Statement(
    """
    INSERT INTO holds VALUES (:tenant, coalesce(:kind, ''), coalesce(:account, ''), :reason, statement_timestamp())
    ON CONFLICT (tenant_id, kind, account_id)
    DO UPDATE SET reason = excluded.reason, created_at = excluded.created_at""",
    object,
)
drop_holds = Statement(f"DELETE FROM holds WHERE tenant_id = :tenant AND {_OF_KIND} RETURNING 1 AS count", Count)


class HoldRow(Struct):
    kind: str
    account_id: str
    reason: str
    created_at: datetime


holds = Statement("SELECT * FROM holds WHERE tenant_id = :tenant ORDER BY created_at", HoldRow)


class Woken(Struct):
    account_id: str


# A held intent has no row in the queue, which is why any number of them cost nothing.
requeue = Statement(
    f"""
    WITH owed AS (
        INSERT INTO reads (tenant_id, account_id, subject, priority, due_at)
        SELECT tenant_id, account_id, coalesce(payment_id, tag), {URGENT}, greatest(due_at, now())
        FROM {_UNSETTLED} AND NOT paused RETURNING account_id)
    SELECT DISTINCT account_id FROM owed""",
    Woken,
)
