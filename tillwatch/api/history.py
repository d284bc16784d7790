"""Events and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from operations import history
from operations.inputs import GatewayId, Name, Slug
from operations.paging import LIMIT_DEFAULT, Page
from store.events import Outcome
from tillwatch.api.common import TENANT, Limit, NameInPath, SlugInPath, json, who

router = APIRouter(prefix=TENANT, tags=["history"])


@router.get("/events", response_model=Page[history.EventView])
async def list_events(
    request: Request,
    tenant: str,
    outcome: Outcome | None = None,
    account: Slug | None = None,
    order: Name | None = None,
    payment: GatewayId | None = None,
    event_id: Annotated[Name | None, Query(alias="id")] = None,
    event_type: Annotated[Name | None, Query(alias="type")] = None,
    limit: Limit = LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Response:
    """Newest first. A page can be short or empty: the list ends when `next_cursor` is null."""
    page = await history.event_page(
        *who(request),
        tenant,
        outcome=outcome,
        account=account,
        order=order,
        payment=payment,
        event_id=event_id,
        event_type=event_type,
        limit=limit,
        cursor=cursor,
    )
    return json(page)


@router.get(
    "/accounts/{account}/events/{event}/body",
    response_class=Response,
    responses={
        200: {"content": {"text/plain": {}}},
        "default": {"description": "A refusal.", "content": {"application/problem+json": {}}},
    },
)
async def get_event_body(request: Request, tenant: str, account: SlugInPath, event: NameInPath) -> Response:
    """The bytes as they came."""
    body = await history.event_body(*who(request), tenant, account, event)
    return Response(body, headers={"X-Content-Type-Options": "nosniff"}, media_type="text/plain")


@router.get("/audit", response_model=Page[history.AuditView])
async def list_audit(
    request: Request, tenant: str, order: Name | None = None, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None
) -> Response:
    """Oldest first."""
    return json(await history.audit_page(*who(request), tenant, order=order, limit=limit, cursor=cursor))
