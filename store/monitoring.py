"""Which processes are alive, what they have counted, and how much work waits."""

from msgspec import Struct

from store.database import Statement
from store.reads import BACKGROUND, SET_ASIDE, URGENT

COUNT_MAX = 100_000  # No count goes further, so that none grows dearer with the tables.
ALIVE_SECONDS = 20

# In key order, so that two processes cannot deadlock.
add_counts = Statement(
    """
    INSERT INTO counters SELECT c ->> 0, c ->> 1, CAST(c ->> 2 AS double precision)
    FROM json_array_elements(CAST(:counts AS json)) AS c ORDER BY 1, 2
    ON CONFLICT (name, labels) DO UPDATE SET value = counters.value + excluded.value""",
    object,
)


class Total(Struct):
    name: str
    labels: str
    value: float


totals = Statement("SELECT * FROM counters ORDER BY name, labels", Total)

beat = Statement(
    "INSERT INTO processes VALUES (:id, :role, :release, now()) ON CONFLICT (id) DO UPDATE SET seen_at = now()", object
)
leave = Statement("DELETE FROM processes WHERE id = :id OR seen_at < now() - interval '1 day'", object)
forget_processes = Statement("DELETE FROM processes", object)


class Process(Struct):
    id: str
    role: str
    release: str
    silent_seconds: float

    @property
    def alive(self) -> bool:
        return self.silent_seconds < ALIVE_SECONDS


processes = Statement(
    "SELECT *, date_part('epoch', now() - seen_at) AS silent_seconds FROM processes ORDER BY seen_at DESC", Process
)


class Backlog(Struct):
    reads_due: int
    reads_set_aside: int
    oldest_due_read_seconds: float
    oldest_waiting_event_seconds: float
    intents_scheduled: int
    intents_sending: int
    intents_pending: int
    intents_for_review: int
    oldest_pending_intent_seconds: float
    orders_for_attention: int
    tenants_paused: int
    subscriptions_failing: int


def _reads(condition: str, limit: int = COUNT_MAX, last_level: int = BACKGROUND) -> str:
    return f"""
        budgets AS b, generate_series({URGENT}, {last_level}) AS level, LATERAL (
            SELECT tenant_id, account_id, event_id, due_at FROM reads
            WHERE (tenant_id, account_id, priority) = (b.tenant_id, b.account_id, level) AND seq > 0 AND {condition}
            ORDER BY due_at LIMIT {limit}) AS r"""


def _of_tenants(table: str, condition: str, limit: int = COUNT_MAX) -> str:
    return f"""
        tenants AS t, LATERAL (
            SELECT created_at FROM {table} WHERE tenant_id = t.id AND {condition}
            ORDER BY created_at LIMIT {limit}) AS r"""


def _intents(state: str, limit: int = COUNT_MAX) -> str:
    return _of_tenants("intents", f"state = '{state}' AND state <> ''", limit)


def _count(rows: str) -> str:
    return f"(SELECT count(*) FROM (SELECT FROM {rows} LIMIT {COUNT_MAX}) AS counted)"


def _age(moment: str, rows: str) -> str:
    return f"(SELECT greatest(date_part('epoch', now() - min({moment})), 0) FROM {rows})"


# A retry moves a read's due time, so an event's age comes from the event. Only the head of each queue is looked at.
_QUEUE_HEADS = _reads("due_at < now() + interval '10 minutes'", 20)
_WAITING_EVENTS = f"""
    {_QUEUE_HEADS}, LATERAL (
        SELECT received_at FROM events
        WHERE (tenant_id, account_id, id) = (r.tenant_id, r.account_id, r.event_id) OFFSET 0) AS e"""

backlog = Statement(
    f"""
    SELECT {_count(_reads("due_at <= now()"))} AS reads_due,
           {_count(_reads(SET_ASIDE))} AS reads_set_aside,
           {_age("r.due_at", _reads("due_at <= now()", 1, BACKGROUND - 1))} AS oldest_due_read_seconds,
           {_age("e.received_at", _WAITING_EVENTS)} AS oldest_waiting_event_seconds,
           {_count(_intents("scheduled"))} AS intents_scheduled,
           {_count(_intents("sending"))} AS intents_sending,
           {_count(_intents("pending"))} AS intents_pending,
           {_count(_of_tenants("intents", "needs_review"))} AS intents_for_review,
           {_age("r.created_at", _intents("pending", 1))} AS oldest_pending_intent_seconds,
           {_count(_of_tenants("orders", "attention <> '{}'"))} AS orders_for_attention,
           (SELECT count(DISTINCT tenant_id) FROM holds) AS tenants_paused,
           (SELECT count(*) FROM subscriptions WHERE failures > 0) AS subscriptions_failing""",
    Backlog,
)


class Failing(Struct):
    gateway: str
    fault: str
    count: int


failing_accounts = Statement(
    """
    SELECT a.gateway, b.fault, count(*) FROM budgets AS b
    JOIN accounts AS a ON (a.tenant_id, a.id) = (b.tenant_id, b.account_id)
    WHERE b.failures > 0 AND b.fault IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2""",
    Failing,
)
