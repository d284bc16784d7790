"""Forgetting old events, a batch of one account at a time."""

from msgspec import Struct

from store.database import Statement


class Turn(Struct):
    tenant_id: str
    account_id: str
    bodies_to: int
    fences_to: int
    closed: bool


class Count(Struct):
    count: int


class Step(Count):
    last: int | None
    first_owed: int | None = None
    missed: bool = False  # A body was resealed meanwhile, which moved its row.


# The row's lock is the claim, so no two workers walk one account, and a crash leaves nothing to expire.
claim = Statement(
    """
    SELECT r.*, (SELECT state = 'closed' FROM tenants WHERE id = r.tenant_id) AS closed
    FROM retention AS r WHERE due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED""",
    Turn,
)

# The next events, up to the first that is too young.
_OLD = """
    old AS MATERIALIZED (
        SELECT * FROM (
            SELECT *, bool_and(received_at < statement_timestamp() - CAST(:age AS interval)) OVER (ORDER BY seq) AS due
            FROM (
                SELECT ctid AS place, seq, id, subject, received_at, facts IS NOT NULL AS has_facts,
                       sealed_body IS NOT NULL AS has_body
                FROM events WHERE (tenant_id, account_id) = (:tenant, :account) AND seq > 0 AND seq > :after
                ORDER BY seq LIMIT :limit) AS next) AS judged
        WHERE due)"""

erase_bodies = Statement(
    f"""
    WITH {_OLD}, erased AS (
        UPDATE events SET sealed_body = NULL
        WHERE ctid = ANY (ARRAY(SELECT place FROM old WHERE has_body)) RETURNING 1)
    SELECT count(*), max(seq) AS last, count(*) FILTER (WHERE has_body) > (SELECT count(*) FROM erased) AS missed
    FROM old""",
    Step,
)

# The read may have moved on from the event's subject, such as a checkout session, to the payment that it led to.
drop_fences = Statement(
    f"""
    WITH {_OLD}, spent AS MATERIALIZED (
        SELECT place, seq, EXISTS (
            SELECT FROM unnest(ARRAY[old.subject, (
                SELECT alias_of FROM payments WHERE (tenant_id, id, account_id) = (:tenant, old.subject, :account))
            ]) AS either, LATERAL (
                SELECT FROM reads
                WHERE (tenant_id, subject, account_id) = (:tenant, either, :account) AND event_id = old.id OFFSET 0
            ) AS r) AS owed
        FROM old WHERE NOT has_facts
    ), dropped AS (DELETE FROM events WHERE ctid = ANY (ARRAY(SELECT place FROM spent WHERE NOT owed)))
    SELECT count(*), max(seq) AS last, (SELECT min(seq) FROM spent WHERE owed) AS first_owed FROM old""",
    Step,
)

drop_reads = Statement(
    """
    WITH dropped AS (
        DELETE FROM reads WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM reads WHERE (tenant_id, account_id) = (:tenant, :account) AND seq > 0 LIMIT :limit))
        RETURNING 1)
    SELECT count(*) FROM dropped""",
    Count,
)

# An account with more to do goes to the back of those that are due.
advance = Statement(
    """
    UPDATE retention SET bodies_to = :bodies_to, fences_to = :fences_to, due_at = now(),
        revisit = least(revisit, CAST(:first_owed AS bigint))
    WHERE (tenant_id, account_id) = (:tenant, :account)""",
    object,
)
finish = Statement(
    """
    UPDATE retention SET fences_to = least(fences_to, revisit - 1), revisit = NULL, finished_at = now(),
        due_at = now() + :rest
    WHERE (tenant_id, account_id) = (:tenant, :account)""",
    object,
)
