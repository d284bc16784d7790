"""The queue of owed gateway reads: claiming it within each account's budget, under a lease."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from ledger.intents import Intent
from ledger.snapshots import Claim, Snapshot
from store.database import JsonStatement, Statement

# Priorities: someone waits or money is to move; a webhook came; a poll or an import.
URGENT, PROMPT, BACKGROUND = 0, 1, 2


class Owed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    tenant_id: str
    account_id: str
    subject: str
    priority: int
    due_at: datetime
    tries: int = 0
    event_id: str | None = None
    claim: Claim | None = None
    made_at: int | None = None
    fault: str | None = None


class Cause(Struct, frozen=True, array_like=True):
    """One row of the queue, as claimed."""

    priority: int
    tries: int
    event_id: str | None
    claim: Claim | None
    made_at: int | None
    fault: str | None


class Leased(Struct, frozen=True, array_like=True):
    """A subject that this worker alone may read, with all the rows that the one read answers."""

    tenant_id: str
    account_id: str
    subject: str
    lease: int
    began: datetime
    causes: list[Cause]
    known: Snapshot | None
    has_order: bool
    has_refund_intents: bool
    charge: Intent | None  # When the subject is a charge's tag.


class Allowance(Struct):
    tenant_id: str
    account_id: str
    tokens: int
    rate: float
    failures: int


class Candidate(Struct, frozen=True, array_like=True):
    subject: str
    priority: int
    made_at: int | None


class Candidates(Struct):
    tenant_id: str
    account_id: str
    due: list[Candidate]


class Due(Struct):
    tenant_id: str
    account_id: str
    seconds: float


# Later than any intent can be scheduled for.
SET_ASIDE_AFTER = "now() + interval '1000 years'"
SET_ASIDE, NOT_SET_ASIDE = f"due_at > {SET_ASIDE_AFTER}", f"due_at <= {SET_ASIDE_AFTER}"


def of_events(due: str = "true", budget: str = "true") -> str:
    """The rows that a tenant's events wait for, found without a walk through its polls."""
    rows = f"""
        SELECT * FROM reads WHERE (tenant_id, account_id) = (b.tenant_id, b.account_id) AND event_id IS NOT NULL
        AND {due}"""
    return f"""
        budgets AS b, LATERAL (
            {rows} AND priority = {PROMPT} AND seq > 0 UNION ALL {rows} AND priority = {BACKGROUND} OFFSET 0) AS r
        WHERE b.tenant_id = :tenant AND {budget}"""


_ACCOUNTS = """
    json_to_recordset(CAST(:accounts AS json))
    AS a(tenant_id text COLLATE "C", account_id text COLLATE "C", room int)"""

_LIVE_LEASE = """
    SELECT FROM reads WHERE (tenant_id, subject, account_id) = (r.tenant_id, r.subject, r.account_id)
    AND lease IS NOT NULL AND due_at > now() OFFSET 0"""

# An account that is failing gets one request at a time, as a probe. A lease that a crash forgets is only claimed
# again, so this transaction need not wait for the disk.
lock_budgets = Statement(
    f"""
    SELECT b.*, set_config('synchronous_commit', 'off', true) FROM {_ACCOUNTS}, LATERAL (
        SELECT tenant_id, account_id, failures, rate,
               CAST(least(floor(tokens_now(b)), CASE WHEN failures > 0 THEN 1 END) AS int) AS tokens
        FROM budgets AS b
        WHERE (tenant_id, account_id) = (a.tenant_id, a.account_id) AND blocked_until <= now() AND tokens_now(b) >= 1
        FOR NO KEY UPDATE SKIP LOCKED) AS b""",
    Allowance,
)

# A statement of its own after `lock_budgets`, so that it sees every lease taken before that lock.
candidates = Statement(
    f"""
    SELECT a.tenant_id, a.account_id, (
        SELECT coalesce(json_agg(json_build_array(subject, level, made_at)), '[]') FROM (
            SELECT r.*, level FROM generate_series({URGENT}, {BACKGROUND}) AS level, LATERAL (
                SELECT subject, made_at FROM reads AS r
                WHERE (tenant_id, account_id, priority) = (a.tenant_id, a.account_id, level)
                  AND due_at <= now() AND seq > 0 AND NOT EXISTS ({_LIVE_LEASE})
                ORDER BY due_at LIMIT a.room) AS r
            LIMIT a.room) AS due
    ) AS due FROM {_ACCOUNTS}""",
    Candidates,
)

lease = JsonStatement(
    """
    WITH leased AS (
        UPDATE reads SET lease = :lease, due_at = now() + :length WHERE ctid = ANY (ARRAY(
            SELECT r.ctid
            FROM jsonb_to_recordset(CAST(:plans AS jsonb)) AS p(tenant_id text, account_id text, subjects text[]),
            unnest(p.subjects) AS wanted, LATERAL (
                SELECT ctid FROM reads
                WHERE (tenant_id, subject, account_id) = (p.tenant_id, wanted, p.account_id) OFFSET 0) AS r))
        RETURNING tenant_id, account_id, subject,
                  json_build_array(priority, tries, event_id, claim, made_at, fault) AS cause
    ), charged AS (
        UPDATE budgets AS b SET tokens = tokens_now(b) - p.cost, refilled_at = greatest(refilled_at, now())
        FROM jsonb_to_recordset(CAST(:plans AS jsonb)) AS p(tenant_id text, account_id text, cost int)
        WHERE (b.tenant_id, b.account_id) = (p.tenant_id, p.account_id)
    )
    SELECT CAST(json_agg(json_build_array(
           s.tenant_id, s.account_id, s.subject, CAST(:lease AS bigint), (SELECT to_json(clock_timestamp())), s.causes,
           p.snapshot, p.order_id IS NOT NULL,
           p.order_id IS NOT NULL AND EXISTS (
               SELECT FROM intents WHERE (tenant_id, order_id) = (p.tenant_id, p.order_id) AND kind = 'refund'
               OFFSET 0),
           CASE WHEN starts_with(s.subject, 'tw_') THEN (
               SELECT to_json(i) FROM intents_with_attempts AS i
               WHERE (tenant_id, tag) = (s.tenant_id, s.subject) AND kind = 'charge') END)) AS text)
    FROM (SELECT tenant_id, account_id, subject, json_agg(cause) AS causes FROM leased GROUP BY 1, 2, 3) AS s
    LEFT JOIN LATERAL (
        SELECT tenant_id, order_id, snapshot FROM payments
        WHERE (tenant_id, id, account_id) = (s.tenant_id, s.subject, s.account_id) OFFSET 0) AS p ON true""",
    Leased,
)

# Under the lock that a claim takes, so that no claim finds a lease run out which is then renewed after all.
renew = Statement(
    """
    WITH locked AS MATERIALIZED (
        SELECT FROM budgets WHERE (tenant_id, account_id) = (:tenant, :account) FOR NO KEY UPDATE
    ), moment AS MATERIALIZED (SELECT clock_timestamp() AS at FROM locked)
    UPDATE reads SET due_at = (SELECT at FROM moment) + :length
    WHERE (tenant_id, subject, account_id) = (:tenant, :subject, :account) AND lease = :lease
      AND due_at > (SELECT at FROM moment)
    RETURNING lease""",
    object,
)

_NEXT_DUE = f"""
    SELECT b.tenant_id, b.account_id, greatest(
        date_part('epoch', greatest(first.due_at, b.blocked_until) - now()), (1 - tokens_now(b)) / b.rate, 0) AS seconds
    FROM {{budgets}}, LATERAL (
        SELECT min(r.due_at) AS due_at FROM generate_series({URGENT}, {BACKGROUND}) AS level, LATERAL (
            SELECT due_at FROM reads
            WHERE (tenant_id, account_id, priority) = (b.tenant_id, b.account_id, level) AND seq > 0
              AND due_at <= now() + :horizon
            ORDER BY due_at LIMIT 1) AS r) AS first
    WHERE first.due_at IS NOT NULL"""

next_due = Statement(
    _NEXT_DUE.format(
        budgets=f"{_ACCOUNTS} JOIN budgets AS b ON (b.tenant_id, b.account_id) = (a.tenant_id, a.account_id)"
    ),
    Due,
)
sweep = Statement(_NEXT_DUE.format(budgets="budgets AS b"), Due)

# Spends tokens that may not be there yet; the caller waits until they would be.
borrow = Statement(
    f"""
    WITH locked AS MATERIALIZED (
        SELECT a.* FROM {_ACCOUNTS} JOIN budgets AS b ON (b.tenant_id, b.account_id) = (a.tenant_id, a.account_id)
        ORDER BY 1, 2 FOR NO KEY UPDATE OF b)
    UPDATE budgets AS b SET tokens = tokens_now(b) - locked.room, refilled_at = greatest(refilled_at, now())
    FROM locked WHERE (b.tenant_id, b.account_id) = (locked.tenant_id, locked.account_id)
    RETURNING b.tenant_id, b.account_id, -b.tokens / b.rate AS seconds,
              set_config('synchronous_commit', 'off', true)""",
    Due,
)

# The many reads that fail together count as one failure.
back_off = Statement(
    """
    UPDATE budgets SET failures = failures + 1, fault = :fault, fault_detail = :detail, fault_at = now(),
        fault_since = CASE WHEN failures > 0 THEN fault_since ELSE now() END,
        blocked_until = now() + least(CAST(:first AS interval) * 2 ^ least(failures, 20), :ceiling)
    WHERE (tenant_id, account_id) = (:tenant, :account) AND blocked_until <= now()""",
    object,
)
recover = Statement("UPDATE budgets SET failures = 0 WHERE (tenant_id, account_id) = (:tenant, :account)", object)


class Facts(Struct):
    facts: dict[str, Any]


facts_of = Statement(
    """
    SELECT facts FROM events
    WHERE (tenant_id, subject) = (:tenant, :subject) AND account_id || '' = :account AND facts IS NOT NULL
      AND ignored IS NULL""",
    Facts,
)
