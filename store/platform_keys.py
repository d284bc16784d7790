"""Keys with a role across all tenants."""

from datetime import datetime

from msgspec import Struct

from store.database import Statement
from store.directory import KeyRole


class PlatformKeyRow(Struct):
    id: str
    name: str
    role: KeyRole
    digest: str
    created_at: datetime
    created_by: str


add = Statement(
    """
    INSERT INTO platform_keys (id, name, role, digest, created_by) VALUES (:id, :name, :role, :digest, :actor)
    RETURNING *""",
    PlatformKeyRow,
)
revoke = Statement(
    """
    UPDATE platform_keys SET revoked_at = now(), revoked_by = :actor WHERE id = :id AND revoked_at IS NULL
    RETURNING *""",
    PlatformKeyRow,
)
active = Statement(
    "SELECT * FROM platform_keys WHERE id > :after AND revoked_at IS NULL ORDER BY id LIMIT :limit", PlatformKeyRow
)
by_digest = Statement(
    """
    SELECT k.* FROM json_array_elements_text(CAST(:wanted AS json)) AS wanted
    JOIN platform_keys AS k ON k.digest = wanted WHERE k.revoked_at IS NULL""",
    PlatformKeyRow,
)
