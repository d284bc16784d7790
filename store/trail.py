"""The audit trail, newest first."""

from store.database import Statement
from store.listings import AuditEntry

of_tenant = Statement(
    "SELECT * FROM audit WHERE tenant_id = :tenant AND seq < :before ORDER BY seq DESC LIMIT :limit", AuditEntry
)
of_order = Statement(
    """
    SELECT * FROM audit WHERE (tenant_id, order_id) = (:tenant, :order) AND seq < :before
    ORDER BY order_id DESC, seq DESC LIMIT :limit""",
    AuditEntry,
)
# An intent's attempts come with the intent, so only what else happened to it is wanted here.
of_intents = Statement(
    """
    SELECT a.* FROM json_array_elements(CAST(:intents AS json)) AS i, LATERAL (
        SELECT * FROM audit WHERE (tenant_id, order_id) = (:tenant, i ->> 0) AND intent_key = i ->> 1
            AND NOT starts_with(action, 'attempt.')
        ORDER BY order_id DESC, seq DESC LIMIT :limit) AS a ORDER BY a.seq""",
    AuditEntry,
)
