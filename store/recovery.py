"""Catch-ups, resyncs and replays: the ways to ask again for what no webhook brought."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from store.database import Statement
from store.listings import Count
from store.reads import BACKGROUND, PROMPT, SET_ASIDE, URGENT


class CatchUp(Struct):
    tenant_id: str
    account_id: str
    kind: Literal["periodic", "resync"]
    since: datetime
    next_page: str | None
    began_at: datetime | None
    after_payment: str | None
    due_at: datetime | None
    lease: int | None
    failures: int
    error: str | None
    finished_at: datetime | None
    now: datetime


class Step(Struct):
    last: str | None


_OF_ACCOUNT = "(tenant_id, account_id) = (:tenant, :account)"
_HELD = f"{_OF_ACCOUNT} AND kind = :kind AND lease = :lease"

of_account = Statement(f"SELECT *, now() AS now FROM catch_ups WHERE {_OF_ACCOUNT}", CatchUp)

# One that is under way starts again, from the earlier of the two times.
request_resync = Statement(
    """
    INSERT INTO catch_ups AS old (tenant_id, account_id, kind, since, due_at)
    SELECT :tenant, :account, 'resync', :since, now() WHERE :since <= now()
    ON CONFLICT (tenant_id, account_id, kind) DO UPDATE SET
        since = least(excluded.since, CASE WHEN old.due_at IS NOT NULL THEN old.since END), next_page = NULL,
        after_payment = NULL, due_at = now(), lease = NULL, failures = 0, error = NULL, finished_at = NULL
    RETURNING *, now() AS now""",
    CatchUp,
)

claim = Statement(
    """
    WITH due AS MATERIALIZED (
        SELECT tenant_id, account_id, kind FROM catch_ups AS c WHERE due_at <= now() AND (
            SELECT blocked_until FROM budgets WHERE (tenant_id, account_id) = (c.tenant_id, c.account_id)) <= now()
        ORDER BY due_at LIMIT :limit FOR NO KEY UPDATE SKIP LOCKED)
    UPDATE catch_ups AS c SET lease = :lease, due_at = now() + :length,
        began_at = CASE WHEN next_page IS NULL THEN now() ELSE began_at END
    FROM due WHERE (c.tenant_id, c.account_id, c.kind) = (due.tenant_id, due.account_id, due.kind)
    RETURNING c.*, now() AS now""",
    CatchUp,
)
renew = Statement(
    f"""
    UPDATE catch_ups SET due_at = now() + :length, next_page = :page, after_payment = :after WHERE {_HELD}
    RETURNING *, now() AS now""",
    CatchUp,
)
finish = Statement(
    f"""
    UPDATE catch_ups SET since = :since, due_at = now() + CAST(:again AS interval), finished_at = now(), lease = NULL,
        next_page = NULL, after_payment = NULL, failures = 0, error = NULL WHERE {_HELD}""",
    object,
)
postpone = Statement(
    f"""
    UPDATE catch_ups SET due_at = now() + :wait, lease = NULL, next_page = :page, failures = :failures, error = :error
    WHERE {_HELD}""",
    object,
)

live_work = Statement(
    f"""
    SELECT count(*) FROM generate_series({URGENT}, {PROMPT}) AS level, LATERAL (
        SELECT FROM reads WHERE {_OF_ACCOUNT} AND priority = level AND seq > 0 AND due_at <= now() LIMIT 1) AS r""",
    Count,
)

queue_known = Statement(
    f"""
    WITH walked AS MATERIALIZED (
        SELECT id FROM payments WHERE tenant_id = :tenant AND id > :after ORDER BY id LIMIT :limit
    ), owed AS (
        INSERT INTO reads (tenant_id, account_id, subject, priority, due_at, made_at)
        SELECT tenant_id, account_id, p.id, {BACKGROUND}, now(),
               floor(date_part('epoch', CAST(snapshot ->> 'created_at' AS timestamptz)))
        FROM (SELECT DISTINCT id FROM walked) AS w, LATERAL (
            SELECT * FROM payments WHERE (tenant_id, id, account_id) = (:tenant, w.id, :account) OFFSET 0) AS p
        WHERE alias_of IS NULL AND NOT closed AND changed_at >= :changed_since
    )
    SELECT max(id) AS last FROM walked""",
    Step,
)

# The queue's rows for an event's payment start afresh, whether they were set aside or only backing off.
replay = Statement(
    """
    WITH given AS MATERIALIZED (
        SELECT e.*, g ->> 2 AS payment FROM json_array_elements(CAST(:events AS json)) AS g, LATERAL (
            SELECT account_id, id, subject FROM events
            WHERE (tenant_id, account_id, id) = (:tenant, g ->> 0, g ->> 1) AND ignored IS NULL OFFSET 0) AS e
    ), freed AS (
        UPDATE reads SET due_at = now(), tries = 0, fault = NULL WHERE ctid = ANY (ARRAY(
            SELECT r.ctid FROM given AS g, unnest(ARRAY[g.subject, g.payment]) AS either, LATERAL (
                SELECT ctid FROM reads WHERE (tenant_id, subject, account_id) = (:tenant, either, g.account_id)
                AND lease IS NULL AND fault IS NOT NULL FOR UPDATE SKIP LOCKED) AS r))
    ), owed AS (
        INSERT INTO reads (tenant_id, account_id, subject, priority, due_at, event_id)
        SELECT :tenant, account_id, subject, :priority, now(), id FROM given
    )
    SELECT count(*) FROM given""",
    Count,
)
# Polls and intents' reads are set aside too, and no event leads to those.
free_set_aside = Statement(
    f"""
    WITH freed AS (
        UPDATE reads SET due_at = now(), tries = 0, fault = NULL WHERE ctid = ANY (ARRAY(
            SELECT r.ctid FROM budgets AS b, generate_series({URGENT}, {BACKGROUND}) AS level, LATERAL (
                SELECT ctid FROM reads WHERE (tenant_id, account_id, priority) = (b.tenant_id, b.account_id, level)
                AND seq > 0 AND {SET_ASIDE} AND fault IS NOT NULL FOR UPDATE SKIP LOCKED) AS r
            WHERE b.tenant_id = :tenant AND (CAST(:account AS text) IS NULL OR b.account_id = :account)))
        RETURNING 1)
    SELECT count(*) FROM freed""",
    Count,
)
