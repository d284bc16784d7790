"""Counts by the minute, folded from new events and audit rows so that neither table needs an index on time."""

from datetime import datetime

from msgspec import Struct

from store.database import Statement

_SLOTS = 1500
_ROWS_OF_ONE_MAX, _ROWS_MAX = 50_000, 100_000
_LAG_SAMPLES = 100  # For each tenant and turn. Each costs a lookup of its event.
_COUNTS = ("events", "ignored", "succeeded", "retried", "failed", "lags", "lag_seconds")


class Turn(Struct):
    due_at: datetime


class Bucket(Struct):
    start: datetime
    events: int
    ignored: int
    succeeded: int
    retried: int
    failed: int
    lag_seconds: float | None


# The row stays locked until the commit, so one worker folds at a time.
take_turn = Statement(
    """
    UPDATE activity_turn SET due_at = now() + :gap
    WHERE only_row = (SELECT only_row FROM activity_turn WHERE due_at <= now() FOR UPDATE SKIP LOCKED)
    RETURNING due_at""",
    Turn,
)


def _fold(fresh: str, **counts: str) -> Statement[object]:
    """Adds up the rows of `fresh`, which have a tenant_id, account_id, seq and at, and moves the cursors past them."""
    added = ", ".join(
        f"{name} = excluded.{name} + CASE WHEN old.minute = excluded.minute THEN old.{name} ELSE 0 END"
        for name in _COUNTS
    )
    return Statement(
        f"""
        WITH fresh AS MATERIALIZED ({fresh} LIMIT {_ROWS_MAX}), moved AS (
            INSERT INTO activity_cursors SELECT tenant_id, account_id, max(seq) FROM fresh GROUP BY 1, 2
            ON CONFLICT (tenant_id, account_id) DO UPDATE SET seq = excluded.seq)
        INSERT INTO activity AS old (tenant_id, slot, minute, {", ".join(_COUNTS)})
        SELECT coalesce(tenant_id, ''), CAST(date_part('epoch', minute) / 60 AS bigint) % {_SLOTS}, minute,
               {", ".join(counts.get(name, "0") for name in _COUNTS)}
        FROM (SELECT *, date_bin('1 minute', at, '2000-01-01') AS minute FROM fresh) AS dated
        WHERE at BETWEEN (SELECT now() - interval '1 day') AND (SELECT clock_timestamp())
        GROUP BY minute, ROLLUP (tenant_id)
        ON CONFLICT (tenant_id, slot) DO UPDATE SET minute = excluded.minute, {added}""",
        object,
    )


def _cursor(tenant: str, account: str) -> str:
    return f"coalesce((SELECT seq FROM activity_cursors WHERE (tenant_id, account_id) = ({tenant}, {account})), 0)"


# Events do not commit in the order of seq, so the fold stops at the first that may still have a neighbour in flight.
fold_events = _fold(
    f"""
    SELECT e.* FROM accounts AS a, LATERAL (
        SELECT tenant_id, account_id, seq, received_at AS at, ignored IS NOT NULL AS unused,
               bool_and(received_at < (SELECT now() - interval '2 seconds'))
                   OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) AS quiet
        FROM events WHERE (tenant_id, account_id) = (a.tenant_id, a.id) AND seq > 0
            AND seq > {_cursor("a.tenant_id", "a.id")}
        ORDER BY seq LIMIT {_ROWS_OF_ONE_MAX}
    ) AS e WHERE e.quiet""",
    events="count(*) FILTER (WHERE NOT unused)",
    ignored="count(*) FILTER (WHERE unused)",
)
fold_audit = _fold(
    f"""
    SELECT t.id AS tenant_id, '' AS account_id, a.seq, a.at, a.action,
           CASE WHEN a.action = 'payment.synced' AND random() * a.synced < {_LAG_SAMPLES} THEN (
               SELECT greatest(date_part('epoch', a.at - e.received_at), 0) FROM audit AS whole, LATERAL (
                   SELECT received_at FROM events WHERE (tenant_id, account_id, id)
                       = (t.id, whole.detail ->> 'account', whole.detail -> 'events' ->> 0) OFFSET 0) AS e
               WHERE (whole.tenant_id, whole.seq) = (t.id, a.seq)
           ) END AS lag
    FROM tenants AS t, LATERAL (
        SELECT *, count(*) FILTER (WHERE action = 'payment.synced') OVER () AS synced FROM (
            SELECT seq, at, action FROM audit WHERE tenant_id = t.id AND seq > {_cursor("t.id", "''")}
            ORDER BY seq LIMIT {_ROWS_OF_ONE_MAX}) AS next
    ) AS a""",
    succeeded="count(*) FILTER (WHERE action = 'intent.succeeded')",
    retried="count(*) FILTER (WHERE action IN ('attempt.busy', 'attempt.unavailable', 'attempt.unknown'))",
    failed="count(*) FILTER (WHERE action = 'intent.failed')",
    lags="count(lag)",
    lag_seconds="coalesce(sum(lag), 0)",
)

series = Statement(
    f"""
    SELECT start, {", ".join(f"CAST(coalesce(sum({name}), 0) AS bigint) AS {name}" for name in _COUNTS[:5])},
           sum(lag_seconds) / nullif(sum(lags), 0) AS lag_seconds
    FROM date_bin(CAST(:step AS interval), now(), '2000-01-01') AS latest, LATERAL (
        SELECT date_bin(:step, minute, '2000-01-01') AS start, {", ".join(_COUNTS)} FROM activity
        WHERE tenant_id = :tenant AND minute >= latest - CAST(:span AS interval) + :step
        UNION ALL SELECT generate_series(latest - :span + :step, latest, :step), {", ".join("0" for _ in _COUNTS)}
    ) AS minutes GROUP BY start ORDER BY start""",
    Bucket,
)
