"""The audit trail as a feed: of one tenant, and across all."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from store.database import Statement


class ChangeRow(Struct):
    tenant_id: str
    seq: int
    at: datetime
    action: str
    order_id: str
    version: int
    intent_key: str | None
    state: dict[str, Any]
    detail: dict[str, Any]


class SpannedRow(ChangeRow):
    position: int
    listed_at: datetime


class Mark(Struct):
    """What a cursor is checked against: the epoch, and the time on the row that the cursor names."""

    epoch: str
    at: datetime | None


class Head(Struct):
    tenant_id: str
    seq: int


class Span(Struct):
    position: int
    last_seq: int
    listed_at: datetime


class FlaggedOrder(Struct):
    tenant_id: str
    created_at: datetime
    id: str


def changes_after(tenant: str, seq: str) -> str:
    # Asking for a version, not an order id, keeps the planner on the primary key.
    return f"FROM audit WHERE tenant_id = {tenant} AND seq > {seq} AND version IS NOT NULL"


def last_change(tenant: str) -> str:
    return f"{changes_after(tenant, '0')} ORDER BY seq DESC LIMIT 1"


new_epoch = Statement("UPDATE feed SET epoch = DEFAULT RETURNING epoch, NULL AS at", Mark)

tenant_mark = Statement(
    "SELECT epoch, (SELECT at FROM audit WHERE (tenant_id, seq) = (:tenant, :seq)) AS at FROM feed", Mark
)
of_tenant = Statement(f"SELECT * {changes_after(':tenant', ':seq')} ORDER BY seq LIMIT :limit", ChangeRow)
last_of_tenant = Statement(f"SELECT * {last_change(':tenant')}", ChangeRow)
heads = Statement(
    f"""
    SELECT last.* FROM json_array_elements_text(CAST(:tenants AS json)) AS wanted,
    LATERAL (SELECT tenant_id, seq {last_change("wanted")}) AS last""",
    Head,
)

platform_mark = Statement(
    "SELECT epoch, (SELECT listed_at FROM feed_spans WHERE position = :position) AS at FROM feed", Mark
)
lock_spans = Statement(
    "SELECT pg_advisory_xact_lock(40, 0), set_config('idle_in_transaction_session_timeout', '5s', true)", object
)
# A statement of its own after `lock_spans`, so that it sees the last writer's spans. A tenant's rows commit in
# order, so nothing can still turn up below the newest one that is visible.
add_spans = Statement(
    f"""
    INSERT INTO feed_spans (tenant_id, after_seq, last_seq)
    SELECT t.id, listed.seq, last.seq FROM tenants AS t,
    LATERAL (SELECT coalesce(max(last_seq), 0) AS seq FROM feed_spans WHERE tenant_id = t.id) AS listed,
    LATERAL (SELECT seq {changes_after("t.id", "listed.seq")} ORDER BY seq DESC LIMIT 1) AS last
    ORDER BY last.seq""",
    object,
)
last_span = Statement("SELECT * FROM feed_spans ORDER BY position DESC LIMIT 1", Span)
# Every span holds a change, so one span more than the limit is enough.
of_platform = Statement(
    f"""
    SELECT a.*, s.position, s.listed_at
    FROM (SELECT * FROM feed_spans WHERE position >= :position ORDER BY position LIMIT :limit + 1) AS s, LATERAL (
        SELECT * {changes_after("s.tenant_id", "CASE WHEN s.position = :position THEN :seq ELSE s.after_seq END")}
        AND seq <= s.last_seq ORDER BY seq LIMIT :limit) AS a
    ORDER BY s.position, a.seq LIMIT :limit""",
    SpannedRow,
)

flagged = Statement(
    """
    SELECT tenant_id, created_at, id FROM orders
    WHERE attention <> '{}' AND (tenant_id, created_at, id) > (:tenant, :at, :id)
    ORDER BY tenant_id, created_at, id LIMIT :limit""",
    FlaggedOrder,
)
