"""For load balancers."""

from fastapi import APIRouter, Request, Response

from store import directory
from tillwatch.api.common import json

router = APIRouter(tags=["probes"])
_OPEN = {"security": list[object]()}


@router.get("/healthz", response_model=dict[str, str], openapi_extra=_OPEN)
async def alive() -> Response:
    """The process is running."""
    return json({"status": "ok"})


@router.get("/readyz", response_model=dict[str, str], openapi_extra=_OPEN)
async def ready(request: Request) -> Response:
    """PostgreSQL answers. Redis is not asked: without it, work only starts a second later."""
    await request.scope["context"].database.run(directory.installation)
    return json({"status": "ok"})
