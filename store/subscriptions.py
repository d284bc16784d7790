"""Subscriptions: each is a cursor on its tenant's feed, which one worker at a time holds under a lease."""

from datetime import datetime

from msgspec import Struct

from store.changes import changes_after, last_change
from store.database import Statement


class SubscriptionRow(Struct):
    tenant_id: str
    name: str
    id: int
    max_attempts: int
    sealed_secrets: bytes
    rotated_at: datetime
    created_at: datetime
    after_seq: int
    failures: int
    last_error: str | None


class Standing(SubscriptionRow):
    behind_since: datetime | None
    has_pending: bool
    has_failed: bool


class Leased(SubscriptionRow):
    lease: int
    now: datetime
    epoch: str


_ITS_DELIVERIES = "FROM deliveries WHERE (tenant_id, subscription_id) = (s.tenant_id, s.id)"
_UNTRIED = f"{changes_after('s.tenant_id', 's.after_seq')} ORDER BY seq LIMIT 1"
_STANDING = f"""
    SELECT s.*, (SELECT at {_UNTRIED}) AS behind_since,
           EXISTS (SELECT {_ITS_DELIVERIES} AND state = 'pending' OFFSET 0) AS has_pending,
           EXISTS (SELECT {_ITS_DELIVERIES} AND state = 'failed' OFFSET 0) AS has_failed
    FROM subscriptions AS s WHERE tenant_id = :tenant"""

named = Statement(f"{_STANDING} AND name = :name", Standing)
of_tenant = Statement(f"{_STANDING} AND name > :after ORDER BY name LIMIT :limit", Standing)

# Saving ends the pause: the change may be the cure.
save = Statement(
    f"""
    INSERT INTO subscriptions AS old (tenant_id, name, max_attempts, sealed_secrets, after_seq)
    VALUES (:tenant, :name, :max_attempts, :sealed, coalesce((SELECT seq {last_change(":tenant")}), 0))
    ON CONFLICT (tenant_id, name) DO UPDATE SET max_attempts = excluded.max_attempts,
        sealed_secrets = excluded.sealed_secrets, paused_until = now(),
        rotated_at = CASE WHEN :rotated THEN now() ELSE old.rotated_at END""",
    object,
)
delete = Statement("DELETE FROM subscriptions WHERE (tenant_id, name) = (:tenant, :name)", object)
unpause = Statement("UPDATE subscriptions SET paused_until = now() WHERE (tenant_id, name) = (:tenant, :name)", object)

# A lease that a crash forgets is only claimed again, so this need not wait for the disk.
claim = Statement(
    f"""
    WITH due AS MATERIALIZED (
        SELECT tenant_id, name FROM subscriptions AS s
        WHERE leased_until <= now() AND paused_until <= now() AND (
            (SELECT seq {_UNTRIED}) IS NOT NULL OR (SELECT min(due_at) {_ITS_DELIVERIES}) <= now())
        ORDER BY failures > 0, leased_until LIMIT :limit FOR NO KEY UPDATE SKIP LOCKED)
    UPDATE subscriptions AS s SET lease = :lease, leased_until = now() + :length
    FROM due WHERE (s.tenant_id, s.name) = (due.tenant_id, due.name)
    RETURNING s.*, now() AS now, (SELECT epoch FROM feed) AS epoch, set_config('synchronous_commit', 'off', true)""",
    Leased,
)
release = Statement(
    """
    UPDATE subscriptions SET lease = NULL, leased_until = now(), after_seq = :seq, failures = :failures,
        last_error = :error, paused_until = now() + :pause
    WHERE (tenant_id, name, lease) = (:tenant, :name, :lease) RETURNING *""",
    SubscriptionRow,
)
