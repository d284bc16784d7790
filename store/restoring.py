"""The pause that follows a restore, and the reads that it waits for."""

from msgspec import Struct

from store.database import Statement
from store.listings import Count
from store.reads import NOT_SET_ASIDE, URGENT

# The reason tells this pause from an operator's own, which must outlast it.
HOLD_REASON = "The database was restored from a backup."
_RESTORE_HOLD = f"(kind, account_id, reason) = ('', '', '{HOLD_REASON}')"

# The new time makes even an older pause hold the intents that were forced past it.
hold = Statement(
    f"""
    INSERT INTO holds VALUES (:tenant, '', '', '{HOLD_REASON}', statement_timestamp())
    ON CONFLICT (tenant_id, kind, account_id) DO UPDATE SET created_at = excluded.created_at""",
    object,
)
release = Statement(f"DELETE FROM holds WHERE tenant_id = :tenant AND {_RESTORE_HOLD} RETURNING 1 AS count", Count)


class Named(Struct):
    id: str


open_tenants = Statement("SELECT id FROM tenants WHERE state <> 'closed' ORDER BY id", Named)
held_tenants = Statement(f"SELECT tenant_id AS id FROM holds WHERE {_RESTORE_HOLD} ORDER BY 1", Named)

queue_unsettled = Statement(
    f"""
    WITH owed AS (
        INSERT INTO reads (tenant_id, account_id, subject, priority, due_at)
        SELECT tenant_id, account_id, coalesce(payment_id, tag), {URGENT}, now() FROM intents
        WHERE tenant_id = :tenant AND state IN ('scheduled', 'sending', 'pending') AND state <> '' RETURNING 1)
    SELECT count(*) FROM owed""",
    Count,
)


class Unfinished(Struct):
    resyncs: int
    reads: int


# A read that has failed and will be tried again counts; one that is set aside would count for ever.
unfinished = Statement(
    f"""
    SELECT (SELECT count(*) FROM catch_ups WHERE tenant_id = :tenant AND kind = 'resync' AND due_at IS NOT NULL
           ) AS resyncs,
           (SELECT count(*) FROM reads WHERE tenant_id = :tenant AND (
               due_at <= now() OR lease IS NOT NULL OR (fault IS NOT NULL AND {NOT_SET_ASIDE}))
           ) AS reads""",
    Unfinished,
)
