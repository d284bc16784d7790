"""What one process holds, and hands to every operation."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network

from arq import ArqRedis

from ledger.timing import Timing
from operations.journal import Journal
from operations.viewing import Viewer
from runtime.http import Sessions
from store.database import Database
from tenants.access import Caller, Role
from tenants.directory import Directory
from tenants.sealing import Sealer


@dataclass(frozen=True, slots=True)
class Context:
    database: Database
    redis: ArqRedis
    sessions: Sessions
    sealer: Sealer
    timing: Timing
    directory: Directory
    journal: Journal
    viewer: Viewer
    notify_allowed_networks: tuple[IPv4Network | IPv6Network, ...]

    async def admit(self, caller: Caller, role: Role, tenant_id: str) -> None:
        """Every operation on a tenant begins here."""
        caller.require(role, tenant_id)
        if caller.tenant_id is None:
            await self.directory.require_tenant(tenant_id)
