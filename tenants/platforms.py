"""A platform, opened for use, and the way from its events to tenants' accounts."""

import base64
from dataclasses import dataclass
from functools import partial

import msgspec

from gateways.common import Expiring
from gateways.contract import Client, Link
from gateways.registry import GATEWAYS
from ledger.errors import NotFound
from ledger.names import is_slug
from runtime.batching import Batcher
from store import platforms as store
from store.database import Database
from store.platforms import PlatformRow, Route
from tenants.accounts import PLATFORM_PLACE, Secrets, identity_digest
from tenants.sealing import Sealer

_TRUST_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Platform:
    row: PlatformRow
    secrets: Secrets
    client: Client


def no_such_platform() -> NotFound:
    return NotFound("platform_not_found", "There is no such platform.")


def seal(sealer: Sealer, secrets: Secrets, platform_id: str) -> str:
    return base64.b64encode(sealer.seal(msgspec.json.encode(secrets), "platform", platform_id)).decode()


def unseal(sealer: Sealer, row: PlatformRow) -> Secrets:
    return msgspec.json.decode(sealer.open(base64.b64decode(row.sealed_secrets), "platform", row.id), type=Secrets)


def open_platform(row: PlatformRow, secrets: Secrets, public_url: str) -> Platform:
    link = Link(
        mode=row.mode,
        credentials=secrets.credentials,
        options={},
        base_url=row.base_url,
        reference_key="",
        webhook_url=f"{public_url}/webhooks/{PLATFORM_PLACE}/{row.id}",
    )
    return Platform(row, secrets, GATEWAYS[row.gateway](link))


class Platforms:
    """Routes are not cached, so an account that has been unlinked gets no further event."""

    def __init__(self, database: Database, sealer: Sealer, public_url: str) -> None:
        self._database = database
        self._sealer = sealer
        self._public_url = public_url
        self._opened: Expiring[Platform] = Expiring()
        self._noted: Expiring[None] = Expiring()
        self._route_loads = Batcher(self._load_routes, limit=1000)

    async def get(self, platform_id: str) -> Platform:
        if not is_slug(platform_id):
            raise no_such_platform()
        return await self._opened.get(platform_id, partial(self._load, platform_id))

    async def route(self, platform: PlatformRow, merchant: str) -> Route | None:
        return await self._route_loads.submit((platform.id, identity_digest(platform.gateway, platform.mode, merchant)))

    async def note_rejection(self, platform_id: str, detail: str) -> None:
        """A flood of forgeries costs one write a moment."""

        async def write() -> tuple[None, float]:
            await self._database.run(store.note_rejection, id=platform_id, detail=detail)
            return None, _TRUST_SECONDS

        await self._noted.get(platform_id, write)

    async def _load(self, platform_id: str) -> tuple[Platform, float]:
        for row in await self._database.run(store.platform, id=platform_id):
            return open_platform(row, unseal(self._sealer, row), self._public_url), _TRUST_SECONDS
        raise no_such_platform()

    async def _load_routes(self, wanted: list[tuple[str, str]]) -> list[Route | None]:
        routes = await self._database.run(store.routes, wanted=set(wanted))
        found = {(route.platform, route.identity): route for route in routes}
        return [found.get(each) for each in wanted]
