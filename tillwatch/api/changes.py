"""The feeds of changes, and what else spans all tenants."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from operations import changes, oversight
from operations.inputs import NewKey
from operations.paging import LIMIT_DEFAULT, Page
from tillwatch.api.common import TENANT, Limit, SlugInPath, Wait, json, who

router = APIRouter(tags=["changes"])

FeedCursor = Annotated[str | None, Query(description="A `next_cursor`, or `now`. Without one, the feed's start.")]


@router.get(f"{TENANT}/changes", response_model=changes.Feed)
async def follow_changes(
    request: Request, tenant: str, cursor: FeedCursor = None, limit: Limit = LIMIT_DEFAULT, wait: Wait = 0
) -> Response:
    """Every version of every order, oldest first. `next_cursor` is always there to resume from."""
    return json(await changes.tenant_feed(*who(request), tenant, cursor=cursor, limit=limit, wait=wait))


@router.get("/v1/changes", response_model=changes.Feed)
async def follow_all_changes(
    request: Request, cursor: FeedCursor = None, limit: Limit = LIMIT_DEFAULT, wait: Wait = 0
) -> Response:
    """The same for all tenants. It needs a platform key or the admin token."""
    return json(await changes.platform_feed(*who(request), cursor=cursor, limit=limit, wait=wait))


@router.get("/v1/attention", response_model=Page[oversight.FlaggedView])
async def list_attention(request: Request, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None) -> Response:
    """The orders of all tenants that a person must see."""
    return json(await oversight.attention_page(*who(request), limit, cursor))


@router.post("/v1/keys", response_model=oversight.NewPlatformKeyView, status_code=201)
async def create_platform_key(request: Request, key: NewKey) -> Response:
    """A key with its role in every tenant. It is shown this once."""
    return json(await oversight.create_key(*who(request), key), 201)


@router.get("/v1/keys", response_model=Page[oversight.PlatformKeyView])
async def list_platform_keys(request: Request, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None) -> Response:
    return json(await oversight.key_page(*who(request), limit, cursor))


@router.delete("/v1/keys/{key}", status_code=204)
async def revoke_platform_key(request: Request, key: SlugInPath) -> Response:
    await oversight.revoke_key(*who(request), key)
    return Response(status_code=204)
