"""Who is calling, and what their role allows."""

import hashlib
import secrets
from typing import Literal, get_args

from msgspec import Struct

from ledger.errors import Forbidden, NotFound
from ledger.names import is_slug

Role = Literal["read", "app", "operator", "admin", "owner"]  # Each includes those before it. The admin token is owner.
_RANKS = {role: rank for rank, role in enumerate(get_args(Role))}
PLATFORM_PREFIX = "twp_"


class Caller(Struct, frozen=True):
    actor: str  # As the audit trail names it.
    role: Role
    tenant_id: str | None  # None: every tenant.

    def has(self, role: Role) -> bool:
        return _RANKS[self.role] >= _RANKS[role]

    def require(self, role: Role, tenant_id: str | None) -> None:
        """`tenant_id` is None for what concerns all tenants. Another tenant looks like one that does not exist."""
        if tenant_id is not None and (self.tenant_id not in (None, tenant_id) or not is_slug(tenant_id)):
            raise no_such_tenant()
        if not self.has(role) or (tenant_id is None and self.tenant_id is not None):
            key = f"a {'key' if tenant_id else 'platform key'} with the role {role}"
            raise Forbidden("forbidden", f"This needs {'the admin token' if role == 'owner' else key}.")


OWNER = Caller("admin-token", "owner", None)


def no_such_tenant() -> NotFound:
    return NotFound("tenant_not_found", "There is no such tenant.")


def new_key(tenant_id: str) -> str:
    """A key names its tenant, so it is looked up within that tenant like everything else."""
    return f"twk_{tenant_id}.{secrets.token_urlsafe(32)}"


def new_platform_key() -> str:
    return PLATFORM_PREFIX + secrets.token_urlsafe(32)


def tenant_of_key(key: str) -> str | None:
    tenant_id = key.removeprefix("twk_").partition(".")[0]
    return tenant_id if key.startswith("twk_") and is_slug(tenant_id) else None


def digest(key: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()
