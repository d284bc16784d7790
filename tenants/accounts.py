"""A gateway account, opened for use."""

import base64
import hashlib
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from gateways.contract import Client, Link
from gateways.registry import GATEWAYS
from ledger.abilities import Ability, Kind
from ledger.errors import Conflict
from store.directory import AccountRow
from tenants.sealing import Sealer

PLATFORM_PLACE = "_platform"  # Stands where a tenant's id does in a webhook URL. No tenant can have this id.


class Secrets(Struct, frozen=True):
    credentials: dict[str, str]
    webhook_secrets: list[str]
    url_token: str  # Ends the webhook URL where the gateway does not sign.

    def __repr__(self) -> str:
        return "Secrets(...)"


@dataclass(frozen=True, slots=True)
class Account:
    row: AccountRow
    secrets: Secrets
    client: Client

    @property
    def key(self) -> tuple[str, str]:
        return self.row.tenant_id, self.row.id

    @property
    def platform(self) -> str | None:
        """The platform whose key it calls with, and whose endpoint takes its events."""
        return self.row.options.get("platform")

    @property
    def awaits_secret(self) -> bool:
        return self.client.signs_webhooks and not self.secrets.webhook_secrets and not self.platform

    def ability(self, kind: Kind) -> Ability:
        spec = self.client.spec
        if kind not in spec.abilities:
            raise Conflict("operation_not_supported", f"{spec.title} has no {kind}.")
        return spec.abilities[kind]

    def own_references(self, reference: str | None) -> tuple[str | None, str | None]:
        """A reference that the gateway carries, whole and without the prefix. Another shop's gives neither."""
        prefix = self.row.reference_prefix
        if reference is None or not reference.startswith(prefix):
            return None, None
        return reference, reference.removeprefix(prefix) or None if prefix else None

    def outward_reference(self, reference: str) -> str:
        return self.row.reference_prefix + reference.removeprefix(self.row.reference_prefix)


def identity_digest(gateway: str, mode: str, identity: str) -> str:
    return hashlib.sha256("\0".join((gateway, mode, identity)).encode()).hexdigest()


def seal_secrets(sealer: Sealer, secrets: Secrets, tenant_id: str, account_id: str) -> str:
    return base64.b64encode(sealer.seal(msgspec.json.encode(secrets), "account", tenant_id, account_id)).decode()


def open_secrets(sealer: Sealer, row: AccountRow) -> Secrets:
    plain = sealer.open(base64.b64decode(row.sealed_secrets), "account", row.tenant_id, row.id)
    return msgspec.json.decode(plain, type=Secrets)


def open_account(row: AccountRow, secrets: Secrets, public_url: str) -> Account:
    place = f"{PLATFORM_PLACE}/{row.options['platform']}" if "platform" in row.options else f"{row.tenant_id}/{row.id}"
    link = Link(
        mode=row.mode,
        credentials=secrets.credentials,
        options=row.options,
        base_url=row.base_url,
        reference_key=row.reference_key,
        webhook_url=f"{public_url}/webhooks/{place}",
    )
    client = GATEWAYS[row.gateway](link)
    if not client.signs_webhooks:
        client = GATEWAYS[row.gateway](
            msgspec.structs.replace(link, webhook_url=f"{link.webhook_url}/{secrets.url_token}")
        )
    return Account(row, secrets, client)
