"""Tenants, API keys and gateway accounts."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from ledger.snapshots import Mode
from store.database import Statement
from store.writing import upsert

KeyRole = Literal["read", "app", "operator", "admin"]
Standing = Literal["open", "closing", "closed"]


class Installation(Struct):
    id: str
    directory_version: int


class TenantRow(Struct):
    id: str
    name: str
    created_at: datetime
    state: Standing
    closed_at: datetime | None
    erased_at: datetime | None


class KeyRow(Struct):
    tenant_id: str
    id: str
    name: str
    role: KeyRole
    digest: str
    created_at: datetime


class AccountRow(Struct, frozen=True, kw_only=True):
    tenant_id: str
    id: str
    gateway: str
    mode: Mode
    sealed_secrets: str
    identity: str
    base_url: str | None
    requests_per_second: float
    reference_key: str
    reference_prefix: str
    shadow: bool
    options: dict[str, str]
    created_at: datetime


class Rejection(Struct):
    code: str
    detail: str
    count: int
    first_at: datetime
    last_at: datetime


class HealthRow(Struct):
    account_id: str
    last_event_at: datetime | None
    rejections: list[Rejection]
    failures: int
    fault: str | None
    fault_detail: str | None
    fault_since: datetime | None
    fault_at: datetime | None
    blocked_until: datetime


installation = Statement("SELECT id, directory_version FROM installation", Installation)

add_tenant = Statement(
    "INSERT INTO tenants (id, name) VALUES (:id, :name) ON CONFLICT DO NOTHING RETURNING *", TenantRow
)
tenant = Statement("SELECT * FROM tenants WHERE id = :tenant", TenantRow)
tenants = Statement("SELECT * FROM tenants WHERE id > :after ORDER BY id LIMIT :limit", TenantRow)

add_key = Statement(
    "INSERT INTO api_keys (tenant_id, id, name, role, digest) VALUES (:tenant, :id, :name, :role, :digest) RETURNING *",
    KeyRow,
)
revoke_key = Statement(
    "UPDATE api_keys SET revoked_at = now() WHERE (tenant_id, id) = (:tenant, :id) AND revoked_at IS NULL RETURNING *",
    KeyRow,
)
keys = Statement(
    "SELECT * FROM api_keys WHERE tenant_id = :tenant AND id > :after AND revoked_at IS NULL ORDER BY id LIMIT :limit",
    KeyRow,
)
keys_by_digest = Statement(
    """
    SELECT k.* FROM json_array_elements(CAST(:wanted AS json)) AS w
    JOIN api_keys AS k ON (k.tenant_id, k.digest) = (w ->> 0, w ->> 1) WHERE k.revoked_at IS NULL""",
    KeyRow,
)

# A closed tenant's accounts keep their rows, which intents refer to, but have no secrets and are found by nothing.
_IN_USE = "sealed_secrets <> ''"
accounts = Statement(
    f"SELECT * FROM accounts WHERE tenant_id = :tenant AND id > :after AND {_IN_USE} ORDER BY id LIMIT :limit",
    AccountRow,
)
accounts_by_key = Statement(
    f"""
    SELECT a.* FROM json_array_elements(CAST(:wanted AS json)) AS w
    JOIN accounts AS a ON (a.tenant_id, a.id) = (w ->> 0, w ->> 1) WHERE {_IN_USE}""",
    AccountRow,
)
lock_identity = Statement("SELECT pg_advisory_xact_lock(2, hashtext(:identity))", object)
accounts_by_identity = Statement(f"SELECT * FROM accounts WHERE identity = :identity AND {_IN_USE}", AccountRow)

# Saving an account ends its backoff: the change may be the cure.
save_account = Statement(
    f"""
    WITH saved AS ({upsert("accounts", AccountRow.__struct_fields__, ("tenant_id", "id"), "accounts")} RETURNING *)
    INSERT INTO budgets (tenant_id, account_id, rate, tokens)
    SELECT tenant_id, id, requests_per_second, requests_per_second FROM saved
    ON CONFLICT (tenant_id, account_id) DO UPDATE SET rate = excluded.rate, failures = 0, blocked_until = now()""",
    object,
)

health = Statement(
    """
    SELECT b.*, (
        SELECT received_at FROM events WHERE (tenant_id, account_id) = (b.tenant_id, b.account_id) AND seq > 0
          AND NOT listed ORDER BY seq DESC LIMIT 1
    ) AS last_event_at, (
        SELECT coalesce(json_agg(r ORDER BY last_at DESC), '[]') FROM rejections AS r
        WHERE (tenant_id, account_id) = (b.tenant_id, b.account_id) AND last_at > now() - interval '7 days'
    ) AS rejections
    FROM budgets AS b WHERE tenant_id = :tenant""",
    HealthRow,
)

# After a quiet day, a rejection starts a new run.
count_rejections = Statement(
    """
    INSERT INTO rejections AS old
    SELECT r ->> 0, r ->> 1, r ->> 2, r ->> 3, CAST(r ->> 4 AS bigint), now(), now()
    FROM json_array_elements(CAST(:rejections AS json)) AS r ORDER BY 1, 2, 3
    ON CONFLICT (tenant_id, account_id, code) DO UPDATE SET detail = excluded.detail, last_at = now(),
        count = excluded.count + CASE WHEN old.last_at > now() - interval '1 day' THEN old.count ELSE 0 END,
        first_at = CASE WHEN old.last_at > now() - interval '1 day' THEN old.first_at ELSE now() END""",
    object,
)
