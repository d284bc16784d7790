"""The delivery log: one row for each change that a subscription has tried to post."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from typing_extensions import TypedDict

from store.changes import ChangeRow
from store.database import Statement
from store.listings import Count
from store.writing import upsert

DeliveryState = Literal["pending", "delivered", "failed"]


class DeliveryAttempt(TypedDict):
    at: datetime
    status: int | None
    error: str | None


class DeliveryRow(Struct, kw_only=True):
    tenant_id: str
    subscription_id: int
    seq: int
    state: DeliveryState
    tries: int
    attempts: list[DeliveryAttempt]
    due_at: datetime | None
    updated_at: datetime


class Logged(ChangeRow):
    delivery_state: DeliveryState
    tries: int
    attempts: list[DeliveryAttempt]
    due_at: datetime | None


_OURS = "(tenant_id, subscription_id) = (:tenant, :subscription)"


def _with_changes(deliveries: str, order: str) -> Statement[Logged]:
    return Statement(
        f"""
        SELECT a.*, d.state AS delivery_state, d.tries, d.attempts, d.due_at
        FROM ({deliveries} ORDER BY {order} LIMIT :limit) AS d,
        LATERAL (SELECT * FROM audit WHERE (tenant_id, seq) = (d.tenant_id, d.seq) OFFSET 0) AS a ORDER BY d.{order}""",
        Logged,
    )


_LISTED = f"SELECT * FROM deliveries WHERE {_OURS} AND (CAST(:state AS text) IS NULL OR state = :state)"
newest = _with_changes(f"{_LISTED} AND seq < :before", "seq DESC")
undelivered = _with_changes(
    f"SELECT * FROM deliveries WHERE {_OURS} AND state = :state AND state <> 'delivered' AND seq < :before", "seq DESC"
)
of_order = _with_changes(
    f"""
    SELECT d.* FROM (SELECT seq AS wanted FROM audit WHERE (tenant_id, order_id) = (:tenant, :order) OFFSET 0) AS a,
    LATERAL ({_LISTED} AND seq = wanted OFFSET 0) AS d WHERE seq < :before""",
    "seq DESC",
)
due = _with_changes(f"SELECT * FROM deliveries WHERE {_OURS} AND due_at <= now()", "due_at")

save = Statement(
    upsert("deliveries", DeliveryRow.__struct_fields__, ("tenant_id", "subscription_id", "seq"), "deliveries"), object
)


def _requeue(condition: str) -> Statement[Count]:
    return Statement(
        f"""
        WITH queued AS (
            UPDATE deliveries SET state = 'pending', tries = 0, due_at = now(), updated_at = now()
            WHERE {_OURS} AND {condition} RETURNING 1)
        SELECT count(*) FROM queued""",
        Count,
    )


requeue_one = _requeue("seq = :seq")
requeue_undelivered = _requeue("state <> 'delivered'")
count_undelivered = Statement(f"SELECT count(*) FROM deliveries WHERE {_OURS} AND state <> 'delivered'", Count)

# What a subscription still owes is kept, however old.
trim = Statement(
    """
    WITH gone AS (
        DELETE FROM deliveries WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM deliveries AS d WHERE updated_at < now() - CAST(:age AS interval) AND (
                state <> 'pending'
                OR NOT EXISTS (SELECT FROM subscriptions WHERE (tenant_id, id) = (d.tenant_id, d.subscription_id)))
            ORDER BY updated_at LIMIT :limit FOR UPDATE SKIP LOCKED))
        RETURNING 1)
    SELECT count(*) FROM gone""",
    Count,
)
