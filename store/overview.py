"""What needs a person, in one tenant or in each. Every count stops at a cap, so a flood costs little."""

from datetime import datetime

from msgspec import Struct

from ledger.abilities import Kind
from store.books import UNMATCHED
from store.database import Statement
from store.reads import NOT_SET_ASIDE, SET_ASIDE, of_events

COUNT_MAX = 1000

_TENANTS = "t.id BETWEEN :first AND :last"
_REVIEW = "intents AS i WHERE tenant_id = t.id AND needs_review"
_RETRYING = """
    intents AS i WHERE tenant_id = t.id AND state IN ('scheduled', 'sending', 'pending') AND state <> ''
    AND NOT needs_review AND (paused OR updated_at > created_at AND (
        SELECT outcome FROM attempts WHERE (tenant_id, order_id, intent_key) = (i.tenant_id, i.order_id, i.key)
        AND outcome <> 'sending' ORDER BY number DESC LIMIT 1) IN ('busy', 'unavailable', 'unknown'))"""


def _count(rows: str) -> str:
    return f"(SELECT count(*) FROM (SELECT FROM {rows} LIMIT {COUNT_MAX}) AS capped)"


class Trouble(Struct):
    tenant: str
    name: str
    review: int
    retrying: int  # Or paused one by one.
    flagged: int
    pauses: int


trouble = Statement(
    f"""
    SELECT * FROM (
        SELECT t.id AS tenant, t.name, {_count(_REVIEW)} AS review, {_count(_RETRYING)} AS retrying,
               {_count("orders WHERE tenant_id = t.id AND attention <> '{}'")} AS flagged,
               {_count("holds WHERE tenant_id = t.id")} AS pauses
        FROM tenants AS t WHERE {_TENANTS} OFFSET 0
    ) AS counted WHERE review + retrying + flagged + pauses > 0
    ORDER BY review DESC, retrying DESC, flagged DESC, tenant""",
    Trouble,
)


class Stuck(Struct):
    tenant: str
    order: str
    key: str
    kind: Kind
    amount: int
    currency: str
    needs_review: bool
    paused: bool
    detail: str | None
    created_at: datetime
    attempts: int
    last_outcome: str | None
    last_code: str | None


stuck = Statement(
    f"""
    SELECT s.tenant_id AS tenant, order_id AS "order", key, kind, amount, currency, needs_review, paused, detail,
           created_at, coalesce(last.number, 0) AS attempts, last.outcome AS last_outcome, last.code AS last_code
    FROM (
        SELECT i.* FROM json_array_elements_text(CAST(:tenants AS json)) AS t(id), LATERAL (
            (SELECT * FROM {_REVIEW} ORDER BY created_at LIMIT :limit)
            UNION ALL (SELECT * FROM {_RETRYING} LIMIT :limit)
        ) AS i ORDER BY needs_review DESC, created_at LIMIT :limit
    ) AS s LEFT JOIN LATERAL (
        SELECT number, outcome, code FROM attempts
        WHERE (tenant_id, order_id, intent_key) = (s.tenant_id, s.order_id, s.key) ORDER BY number DESC LIMIT 1
    ) AS last ON true ORDER BY needs_review DESC, created_at""",
    Stuck,
)


class AccountPlace(Struct):
    tenant_id: str
    account_id: str


# Only these can be failing. `operations.health` gives the verdict.
suspect_accounts = Statement(
    """
    SELECT tenant_id, account_id FROM budgets WHERE tenant_id > '' AND failures > 0
    UNION SELECT tenant_id, account_id FROM rejections AS r
    WHERE tenant_id > '' AND code <> 'no_secret' AND last_at > greatest(now() - interval '7 days', (
        SELECT received_at FROM events WHERE (tenant_id, account_id) = (r.tenant_id, r.account_id) AND seq > 0
        AND NOT listed ORDER BY seq DESC LIMIT 1))
    ORDER BY 1, 2""",
    AccountPlace,
)


class Backlog(Struct):
    waiting: int
    set_aside: int
    unmatched: int


backlog = Statement(
    f"""
    SELECT {_count(of_events(NOT_SET_ASIDE))} AS waiting, {_count(of_events(SET_ASIDE))} AS set_aside,
           {_count(f"payments WHERE tenant_id = :tenant AND {UNMATCHED} AND snapshot IS NOT NULL")} AS unmatched""",
    Backlog,
)
