"""Closing a tenant: what stands in the way, and what is taken from it."""

from msgspec import Struct

from store.changes import changes_after
from store.database import Statement
from store.directory import TenantRow
from store.reads import NOT_SET_ASIDE, SET_ASIDE, of_events


class Unsettled(Struct):
    order: str
    key: str
    kind: str
    state: str
    paused: bool
    needs_review: bool


class Outstanding(Struct):
    intents: int = 0
    first_intents: tuple[Unsettled, ...] = ()
    events: int = 0
    stuck_events: int = 0
    notifications: int = 0
    stuck_notifications: int = 0
    orders_in_motion: int = 0


COUNTED_MAX = 10_000


def _count(rows: str) -> str:
    return f"(SELECT count(*) FROM (SELECT FROM {rows} LIMIT {COUNTED_MAX}) AS counted)"


_UNSETTLED = "intents WHERE tenant_id = :tenant AND state <> '' AND state IN ('scheduled', 'sending', 'pending')"
_WAITING = of_events(NOT_SET_ASIDE, "b.failures = 0")
_UNREADABLE = f"""(
    SELECT FROM {of_events(SET_ASIDE, "b.failures = 0")} UNION ALL SELECT FROM {of_events(budget="b.failures > 0")}
) AS unreadable"""


def _untold(*, owed: bool) -> str:
    """A subscriber that is failing is not waited for: it may be gone for good."""
    healthy = f"(s.failures = 0) = {owed}"
    return f"""subscriptions AS s, LATERAL (
        SELECT {changes_after("s.tenant_id", "s.after_seq")} AND {healthy}
        UNION ALL SELECT FROM deliveries WHERE (tenant_id, subscription_id) = (s.tenant_id, s.id)
            AND state <> 'delivered' AND (state = 'pending' AND s.failures = 0) = {owed} OFFSET 0) AS a
        WHERE s.tenant_id = :tenant"""


_IN_MOTION = """orders WHERE tenant_id = :tenant AND status <> ''
    AND status IN ('processing', 'authorized', 'disputed')"""

outstanding = Statement(
    f"""
    SELECT {_count(_UNSETTLED)} AS intents, (
        SELECT coalesce(json_agg(i), '[]')
        FROM (SELECT order_id AS "order", key, kind, state, paused, needs_review FROM {_UNSETTLED} LIMIT 20) AS i
    ) AS first_intents, {_count(_WAITING)} AS events, {_count(_UNREADABLE)} AS stuck_events,
    {_count(_untold(owed=True))} AS notifications, {_count(_untold(owed=False))} AS stuck_notifications,
    {_count(_IN_MOTION)} AS orders_in_motion""",
    Outstanding,
)

set_state = Statement("UPDATE tenants SET state = :state WHERE id = :tenant", object)
leaving = Statement("SELECT * FROM tenants WHERE state <> 'open' AND erased_at IS NULL ORDER BY id", TenantRow)

# With no budget, no worker claims the account's reads. Bodies go after a pause, in which every server drops the
# account from its cache and so stores no more of them.
close = Statement(
    """
    WITH secrets AS (UPDATE accounts SET sealed_secrets = '' WHERE tenant_id = :tenant),
    subscriptions AS (DELETE FROM subscriptions WHERE tenant_id = :tenant),
    catch_ups AS (DELETE FROM catch_ups WHERE tenant_id = :tenant),
    budgets AS (DELETE FROM budgets WHERE tenant_id = :tenant),
    bodies AS (
        UPDATE retention SET due_at = statement_timestamp() + interval '2 seconds', finished_at = NULL
        WHERE tenant_id = :tenant)
    UPDATE tenants SET state = 'closed', closed_at = statement_timestamp() WHERE id = :tenant""",
    object,
)

mark_erased = Statement(
    """
    UPDATE tenants SET erased_at = statement_timestamp()
    WHERE id = :tenant AND state = 'closed' AND erased_at IS NULL
      AND NOT EXISTS (SELECT FROM retention WHERE tenant_id = :tenant AND finished_at IS NULL)
    RETURNING *""",
    TenantRow,
)
