"""Finding an id in one tenant or in all: a few index lookups for each."""

from typing import Literal

from msgspec import Struct

from store.database import Statement

# Every tenant's id sorts between these, so one statement and one plan serve a tenant and all tenants alike.
_FIRST, _LAST = "", "~"


def among(tenant_id: str | None) -> dict[str, str]:
    return {"first": tenant_id or _FIRST, "last": tenant_id or _LAST}


class Hit(Struct):
    tenant: str
    kind: Literal["tenant", "order", "reference", "payment", "event"]
    id: str
    account: str | None
    order: str | None


exact = Statement(
    """
    SELECT t.id AS tenant, hit.* FROM tenants AS t, LATERAL (
        SELECT 'order' AS kind, id, NULL AS account, id AS "order" FROM orders WHERE (tenant_id, id) = (t.id, :text)
        UNION ALL SELECT 'reference', reference, NULL, id FROM orders
            WHERE (tenant_id, reference) = (t.id, :text) AND reference <> '' AND id <> reference
        UNION ALL SELECT 'payment', id, account_id, order_id FROM payments WHERE (tenant_id, id) = (t.id, :text)
        UNION ALL SELECT 'event', e.id, a.id, (
                SELECT order_id FROM payments WHERE (tenant_id, id, account_id) = (t.id, e.subject, a.id))
            FROM accounts AS a, LATERAL (
                SELECT id, subject FROM events WHERE (tenant_id, account_id, id) = (t.id, a.id, :text) OFFSET 0) AS e
            WHERE a.tenant_id = t.id
    ) AS hit WHERE t.id BETWEEN :first AND :last ORDER BY t.id LIMIT :limit""",
    Hit,
)
orders_beginning = Statement(
    """
    SELECT tenant_id AS tenant, 'order' AS kind, id, NULL AS account, id AS "order" FROM orders
    WHERE tenant_id = :tenant AND id > :text AND id < :text || chr(1114111) ORDER BY id LIMIT :limit""",
    Hit,
)
tenants_named = Statement(
    """
    SELECT id AS tenant, 'tenant' AS kind, name AS id, NULL AS account, NULL AS "order" FROM tenants
    WHERE id > '' AND strpos(lower(concat(id COLLATE "default", ' ', name)), lower(:text)) > 0
    ORDER BY 1 LIMIT :limit""",
    Hit,
)
