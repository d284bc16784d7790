"""For load balancers and Prometheus."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from operations import monitoring
from store import directory
from tillwatch.api.common import json, who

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


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Every server's and worker's figures, in Prometheus's format. Needs the admin token or a platform key."""
    return Response(await monitoring.scrape(*who(request)), media_type="text/plain; version=0.0.4")
