"""Accounts and API keys, cached in each process."""

import hmac
import time

from ledger.errors import NotFound, Unauthenticated, Unavailable
from ledger.names import is_slug
from runtime.batching import Batcher
from store import directory as store
from store import platform_keys
from store.database import Database
from tenants import access
from tenants.access import Caller
from tenants.accounts import Account, open_account, open_secrets
from tenants.sealing import Sealer

_TRUST_SECONDS = 0.5

Pair = tuple[str, str]
KeyName = tuple[str | None, str]  # The tenant, which a platform key lacks, and the digest.


class Directory:
    """The cache is trusted for half a second after each look at the directory's version. A miss is never cached."""

    def __init__(self, database: Database, sealer: Sealer, admin_token: str, public_url: str) -> None:
        self.public_url = public_url
        self._database = database
        self._sealer = sealer
        self._admin_digest = access.digest(admin_token)
        self._accounts: dict[Pair, Account] = {}
        self._account_ids: dict[str, list[str]] = {}
        self._callers: dict[KeyName, Caller] = {}
        self._tenants: set[str] = set()
        self._installation = store.Installation("", -1)
        self._trusted_until = 0.0
        self._checks = Batcher(self._check_version, limit=100_000)
        self._account_loads = Batcher(self._load_accounts, limit=1000)
        self._caller_loads = Batcher(self._load_callers, limit=1000)

    def distrust(self) -> None:
        """Makes a change take effect at once in the process that made it."""
        self._trusted_until = 0.0

    async def installation_id(self) -> str:
        if not self._installation.id:
            await self._checks.submit(None)
        return self._installation.id

    async def account(self, tenant_id: str, account_id: str) -> Account:
        if time.monotonic() > self._trusted_until:
            await self._checks.submit(None)
        account = self._accounts.get((tenant_id, account_id))
        if account is None and is_slug(tenant_id) and is_slug(account_id):
            account = await self._account_loads.submit((tenant_id, account_id))
        if account is None:
            raise NotFound("account_not_found", "There is no such account.")
        return account

    async def accounts_of(self, tenant_id: str) -> dict[str, Account]:
        if time.monotonic() > self._trusted_until:
            await self._checks.submit(None)
        cache = self._account_ids
        if tenant_id not in cache:
            rows = await self._database.run(store.accounts, tenant=tenant_id, after="", limit=None)
            cache[tenant_id] = [row.id for row in rows]
        return {account_id: await self.account(tenant_id, account_id) for account_id in cache[tenant_id]}

    async def require_tenant(self, tenant_id: str) -> None:
        if tenant_id not in self._tenants:
            if not await self._database.run(store.tenant, tenant=tenant_id):
                raise access.no_such_tenant()
            self._tenants.add(tenant_id)

    async def authenticate(self, token: str) -> Caller:
        tenant_id, digest = access.tenant_of_key(token), access.digest(token)
        if hmac.compare_digest(digest, self._admin_digest):
            return access.OWNER
        if tenant_id is None and not token.startswith(access.PLATFORM_PREFIX):
            raise _unknown_key()
        return await self.recheck(tenant_id, digest)

    async def recheck(self, tenant_id: str | None, digest: str) -> Caller:
        """Who holds a key that was shown earlier. The digest must come from our own store, never from a caller."""
        if hmac.compare_digest(digest, self._admin_digest):
            return access.OWNER
        if time.monotonic() > self._trusted_until:
            await self._checks.submit(None)
        caller = self._callers.get((tenant_id, digest)) or await self._caller_loads.submit((tenant_id, digest))
        if caller is None:
            raise _unknown_key()
        return caller

    async def _check_version(self, waiting: list[None]) -> list[None]:
        began = time.monotonic()
        if began > self._trusted_until:
            [installation] = await self._database.run(store.installation)
            if installation != self._installation:
                # New dicts, so that a load begun before the change fills only the old ones.
                self._installation, self._accounts, self._account_ids, self._callers = installation, {}, {}, {}
            self._trusted_until = began + _TRUST_SECONDS
        return waiting

    async def _load_accounts(self, wanted: list[Pair]) -> list[Account | Exception | None]:
        cache = self._accounts
        failed: dict[Pair, Exception] = {}
        for row in await self._database.run(store.accounts_by_key, wanted=set(wanted)):
            try:
                cache[row.tenant_id, row.id] = open_account(row, open_secrets(self._sealer, row), self.public_url)
            except Unavailable as error:
                failed[row.tenant_id, row.id] = error
        return [failed.get(key) or cache.get(key) for key in wanted]

    async def _load_callers(self, wanted: list[KeyName]) -> list[Caller | None]:
        cache = self._callers
        if of_tenants := {key for key in wanted if key[0]}:
            for row in await self._database.run(store.keys_by_digest, wanted=of_tenants):
                cache[row.tenant_id, row.digest] = Caller(f"key:{row.id} ({row.name})", row.role, row.tenant_id)
        if digests := {digest for tenant_id, digest in wanted if tenant_id is None}:
            for key in await self._database.run(platform_keys.by_digest, wanted=digests):
                cache[None, key.digest] = Caller(f"platform-key:{key.id} ({key.name})", key.role, None)
        return [cache.get(key) for key in wanted]


def _unknown_key() -> Unauthenticated:
    return Unauthenticated("unauthenticated", "The key is not known, or was revoked.")
