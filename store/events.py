"""Verified events: the fence, and what became of each."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from ledger.snapshots import Claim
from store.books import UNMATCHED
from store.database import Statement
from store.reads import BACKGROUND, PROMPT, SET_ASIDE_AFTER, of_events

Outcome = Literal["waiting", "applied", "unmatched", "ignored", "not_found", "set_aside"]


class NewEvent(Struct, kw_only=True, omit_defaults=True):
    tenant_id: str
    account_id: str
    id: str
    type: str
    subject: str | None = None
    ignored: str | None = None
    facts: dict[str, Any] | None = None
    claim: Claim | None = None
    made_at: int | None = None
    listed: bool = False  # Found in the gateway's list, not delivered, so it queues behind live work.
    # Where its sealed body lies in the batch's one binary parameter, which spares encoding each.
    start: int = 0
    size: int = 0


class Recorded(Struct):
    tenant_id: str
    account_id: str
    count: int


# Rows go in key order, so two servers with the same events cannot deadlock. The read is due a moment
# later, because a payment's events come in bursts and one read can answer them all.
record = Statement(
    f"""
    WITH given AS MATERIALIZED (
        SELECT DISTINCT ON (tenant_id, account_id, id) * FROM json_to_recordset(CAST(:events AS json)) AS e(
            tenant_id text COLLATE "C", account_id text COLLATE "C", id text COLLATE "C", type text, subject text,
            ignored text, facts json, claim json, made_at bigint, listed boolean, start int, size int)
        ORDER BY tenant_id, account_id, id
    ), fresh AS (
        INSERT INTO events (tenant_id, account_id, id, type, subject, ignored, facts, listed, sealed_body)
        SELECT tenant_id, account_id, id, type, subject, ignored, facts, coalesce(listed, false),
               substring(CAST(:bodies AS bytea) FROM coalesce(start, 0) + 1 FOR size)
        FROM given ON CONFLICT DO NOTHING RETURNING tenant_id, account_id, id
    ), owed AS (
        INSERT INTO reads (tenant_id, account_id, subject, priority, due_at, event_id, claim, made_at)
        SELECT tenant_id, account_id, subject, CASE WHEN listed THEN {BACKGROUND} ELSE {PROMPT} END,
               now() + interval '25 milliseconds', id, claim, made_at
        FROM given WHERE ignored IS NULL
          AND concat_ws('/', tenant_id, account_id, id) = ANY (
              SELECT concat_ws('/', tenant_id, account_id, id) FROM fresh) IS TRUE
        RETURNING tenant_id, account_id
    )
    SELECT tenant_id, account_id, count(*) FROM owed GROUP BY 1, 2""",
    Recorded,
)


class EventRow(Struct):
    seq: int
    id: str
    account: str
    type: str
    received_at: datetime
    payment: str | None
    order: str | None
    outcome: Outcome
    detail: str | None


# An event is applied once the read that it asked for, and any read that this led to, has been written to an order.
_WITH_OUTCOMES = f"""
    SELECT e.seq, e.id, e.account_id AS account, e.type, e.received_at,
           coalesce(p.alias_of, e.subject) AS payment, coalesce(target.order_id, p.order_id) AS "order",
           CASE WHEN e.ignored IS NOT NULL THEN 'ignored'
                WHEN owed.due_at > {SET_ASIDE_AFTER} THEN 'set_aside'
                WHEN owed.due_at IS NOT NULL THEN 'waiting'
                WHEN coalesce(target.problem, p.problem) = 'payment_not_found' THEN 'not_found'
                WHEN coalesce(target.order_id, p.order_id) IS NOT NULL THEN 'applied'
                WHEN p.closed THEN 'ignored'
                ELSE 'unmatched' END AS outcome,
           coalesce(e.ignored, owed.fault, CASE WHEN p.closed THEN 'no_payment' END) AS detail
    FROM ({{events}}) AS e
    LEFT JOIN LATERAL (
        SELECT * FROM payments WHERE (tenant_id, id, account_id) = (e.tenant_id, e.subject, e.account_id) OFFSET 0
    ) AS p ON true
    LEFT JOIN LATERAL (
        SELECT * FROM payments WHERE (tenant_id, id, account_id) = (e.tenant_id, p.alias_of, e.account_id) OFFSET 0
    ) AS target ON true
    LEFT JOIN LATERAL (
        SELECT due_at, fault FROM unnest(ARRAY[e.subject, p.alias_of]) AS either, LATERAL (
            SELECT * FROM reads
            WHERE (tenant_id, subject, account_id) = (e.tenant_id, either, e.account_id) AND event_id = e.id OFFSET 0
        ) AS r LIMIT 1
    ) AS owed ON true"""
_COLUMNS = "tenant_id, account_id, id, seq, type, subject, ignored, received_at"
_FILTERED = """
    SELECT * FROM ({rows}) AS listed
    WHERE (CAST(:outcome AS text) IS NULL OR outcome = :outcome) AND (CAST(:type AS text) IS NULL OR type = :type)
      AND (CAST(:order AS text) IS NULL OR "order" = :order)
      AND (CAST(:payment AS text) IS NULL OR payment = :payment)
    ORDER BY seq DESC LIMIT :limit"""
_ACCOUNTS = "SELECT id FROM accounts WHERE tenant_id = :tenant AND (CAST(:account AS text) IS NULL OR id = :account)"


def _listing(events: str) -> str:
    return _FILTERED.format(rows=_WITH_OUTCOMES.format(events=events))


def _of_subjects(subjects: str) -> Statement[EventRow]:
    return Statement(
        _listing(f"""
            SELECT e.* FROM ({subjects}) AS s, LATERAL (
                SELECT {_COLUMNS} FROM events WHERE (tenant_id, subject) = (:tenant, s.subject) OFFSET 0) AS e
            WHERE e.account_id = s.account_id AND e.seq < :before AND e.account_id IN ({_ACCOUNTS})
            ORDER BY e.seq DESC OFFSET 0"""),
        EventRow,
    )


newest = Statement(
    f"""
    SELECT e.* FROM ({_ACCOUNTS}) AS a, LATERAL ({
        _listing(f'''
            SELECT {_COLUMNS} FROM events
            WHERE (tenant_id, account_id) = (:tenant, a.id) AND seq > 0 AND seq < :before AND seq >= :floor
            ORDER BY seq DESC OFFSET 0''')
    }) AS e ORDER BY seq DESC LIMIT :limit""",
    EventRow,
)
by_id = Statement(
    _listing(f"""
        SELECT e.* FROM ({_ACCOUNTS}) AS a, LATERAL (
            SELECT {_COLUMNS} FROM events WHERE (tenant_id, account_id, id) = (:tenant, a.id, :id) OFFSET 0) AS e
        WHERE e.seq < :before"""),
    EventRow,
)
_AND_LOOSE_ALIASES = """
    SELECT p.account_id, subject FROM ({payments}) AS p, unnest(p.id || ARRAY(
        SELECT id FROM payments
        WHERE (tenant_id, alias_of) = (:tenant, p.id) AND order_id IS NULL AND account_id = p.account_id)) AS subject"""
_PAYMENTS_OF = "SELECT account_id, id FROM payments WHERE (tenant_id, order_id) = (:tenant, {order})"
of_order = _of_subjects(_AND_LOOSE_ALIASES.format(payments=_PAYMENTS_OF.format(order=":order")))
# It may have no row yet, or share an order with the session that led to it.
of_payment = _of_subjects(
    _AND_LOOSE_ALIASES.format(
        payments=f"""
        SELECT id AS account_id, CAST(:payment AS text) COLLATE "C" AS id FROM accounts WHERE tenant_id = :tenant
        UNION SELECT o.* FROM payments AS own, LATERAL ({_PAYMENTS_OF.format(order="own.order_id")} OFFSET 0) AS o
        WHERE (own.tenant_id, own.id) = (:tenant, :payment)"""
    )
)
# The rare outcomes are reached from the small sets that hold them, not by walking every event.
of_unmatched = _of_subjects(f"SELECT account_id, id AS subject FROM payments WHERE tenant_id = :tenant AND {UNMATCHED}")
# So the few that are set aside are found beside any number that wait.
_QUEUED = of_events(f"due_at > CASE :outcome WHEN 'set_aside' THEN {SET_ASIDE_AFTER} ELSE '-infinity' END")
of_queued = _of_subjects(f"""
    SELECT r.account_id, coalesce(e.subject, r.subject) AS subject FROM (SELECT r.* FROM {_QUEUED}) AS r, LATERAL (
        SELECT subject FROM events WHERE (tenant_id, account_id, id) = (r.tenant_id, r.account_id, r.event_id) OFFSET 0
    ) AS e GROUP BY 1, 2""")


class Reach(Struct):
    floor: int  # How far back `steps` events of the busiest account go, or 0 if they reach the first.
    few: bool  # The set that holds this outcome has under `steps` rows.


reach = Statement(
    f"""
    SELECT coalesce(max(e.seq), 0) AS floor, CASE
        WHEN :outcome = 'unmatched' THEN NOT EXISTS (
            SELECT FROM payments WHERE tenant_id = :tenant AND {UNMATCHED} OFFSET :steps)
        WHEN :outcome IN ('waiting', 'set_aside') THEN NOT EXISTS (SELECT FROM {_QUEUED} OFFSET :steps)
        ELSE false END AS few
    FROM ({_ACCOUNTS}) AS a, LATERAL (
        SELECT seq FROM events WHERE (tenant_id, account_id) = (:tenant, a.id) AND seq > 0 AND seq < :before
        ORDER BY seq DESC OFFSET :steps LIMIT 1) AS e""",
    Reach,
)


class Body(Struct):
    sealed_body: bytes | None


body = Statement("SELECT sealed_body FROM events WHERE (tenant_id, account_id, id) = (:tenant, :account, :id)", Body)
