"""Platforms, and the accounts that are linked to them."""

from datetime import datetime

from msgspec import Struct

from ledger.snapshots import Mode
from store.database import Statement
from store.writing import upsert


class PlatformRow(Struct, frozen=True, kw_only=True):
    id: str
    gateway: str
    mode: Mode
    sealed_secrets: str
    base_url: str | None
    created_at: datetime
    rejected_at: datetime | None = None  # Of the last delivery that was refused since the platform was saved.
    rejection: str | None = None


class Linked(Struct):
    tenant_id: str
    id: str


class Route(Linked):
    platform: str
    identity: str


# Saving a platform and linking to it take turns, so no account is left with a key that has been replaced.
lock = Statement("SELECT pg_advisory_xact_lock(2, hashtext('platform ' || :id))", object)
platform = Statement("SELECT * FROM platforms WHERE id = :id", PlatformRow)
platforms = Statement("SELECT * FROM platforms WHERE id > :after ORDER BY id LIMIT :limit", PlatformRow)
save = Statement(upsert("platforms", PlatformRow.__struct_fields__, ("id",), "platforms"), object)
note_rejection = Statement("UPDATE platforms SET rejected_at = now(), rejection = :detail WHERE id = :id", object)

_NOT_CLOSED = "(SELECT state FROM tenants WHERE id = a.tenant_id) <> 'closed'"
linked = Statement(
    f"SELECT tenant_id, id FROM accounts AS a WHERE options ->> 'platform' = :id AND {_NOT_CLOSED}", Linked
)
routes = Statement(
    f"""
    SELECT a.tenant_id, a.id, a.identity, w ->> 0 AS platform FROM json_array_elements(CAST(:wanted AS json)) AS w
    JOIN accounts AS a ON a.identity = w ->> 1 WHERE (a.options ->> 'platform') || '' = w ->> 0 AND {_NOT_CLOSED}""",
    Route,
)
