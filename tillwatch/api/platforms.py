"""Platforms, whose one webhook endpoint serves many tenants."""

from fastapi import APIRouter, Request, Response

from operations import platforms
from operations.paging import LIMIT_DEFAULT, Page
from operations.platforms import PlatformSettings, PlatformView
from tillwatch.api.common import Limit, SlugInPath, also, created_or_same, json, who

router = APIRouter(tags=["administration"])


@router.put("/v1/platforms/{platform}", response_model=PlatformView, responses=also(201, PlatformView))
async def save_platform(request: Request, platform: SlugInPath, settings: PlatformSettings) -> Response:
    return created_or_same(await platforms.save(*who(request), platform, settings))


@router.get("/v1/platforms/{platform}", response_model=PlatformView)
async def get_platform(request: Request, platform: SlugInPath) -> Response:
    return json(await platforms.get(*who(request), platform))


@router.get("/v1/platforms", response_model=Page[PlatformView])
async def list_platforms(request: Request, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None) -> Response:
    return json(await platforms.page(*who(request), limit, cursor))
