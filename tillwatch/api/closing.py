"""Closing a tenant."""

from fastapi import APIRouter, Request, Response

from operations import closing
from operations.closing import ClosingView
from operations.inputs import Explained
from tillwatch.api.common import TENANT, also, json, who

router = APIRouter(prefix=TENANT, tags=["administration"])


@router.get("/closing", response_model=ClosingView)
async def get_closing(request: Request, tenant: str) -> Response:
    """What blocks the closing or, for an open tenant, what would."""
    return json(await closing.status(*who(request), tenant))


@router.post("/close", response_model=ClosingView, responses=also(202, ClosingView))
async def close_tenant(request: Request, tenant: str, body: Explained) -> Response:
    """200: closed for good, and its secrets are erased. 202: it takes no new intents, and closes when unblocked."""
    view = await closing.close(*who(request), tenant, body.reason)
    return json(view, 200 if view["state"] == "closed" else 202)


@router.post("/reopen", response_model=ClosingView)
async def reopen_tenant(request: Request, tenant: str, body: Explained) -> Response:
    """Calls off a closing that is still blocked."""
    return json(await closing.reopen(*who(request), tenant, body.reason))
