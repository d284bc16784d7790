"""Intents, and what operators do to them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from ledger.abilities import Kind
from ledger.intents import State
from ledger.steering import Action
from operations import intents, steering
from operations.inputs import Explained, NewIntent, Resolution, Selection, Slug
from operations.paging import LIMIT_DEFAULT, Page
from operations.views import IntentView
from tillwatch.api.common import TENANT, Limit, NameInPath, Wait, also, created_or_same, json, who

router = APIRouter(prefix=TENANT, tags=["intents"])
_INTENT = "/orders/{order}/intents/{key}"


@router.put(_INTENT, response_model=IntentView, responses=also(201, IntentView))
async def accept_intent(
    request: Request, tenant: str, order: NameInPath, key: NameInPath, intent: NewIntent, wait: Wait = 0
) -> Response:
    """201 if it is new, 200 if the key already names this request, 409 if it is refused."""
    return created_or_same(await intents.accept(*who(request), tenant, order, key, intent, wait))


@router.get(_INTENT, response_model=IntentView)
async def get_intent(request: Request, tenant: str, order: NameInPath, key: NameInPath, wait: Wait = 0) -> Response:
    """With `wait`, answers once the intent is settled or needs review."""
    return json(await intents.get(*who(request), tenant, order, key, wait))


@router.post(_INTENT + "/resolve", response_model=IntentView)
async def resolve_intent(
    request: Request, tenant: str, order: NameInPath, key: NameInPath, body: Resolution
) -> Response:
    """Records a person's verdict. The gateway's evidence still overrides it."""
    return json(await steering.resolve(*who(request), tenant, order, key, body))


@router.post(_INTENT + "/{action}", response_model=IntentView)
async def steer_intent(
    request: Request, tenant: str, order: NameInPath, key: NameInPath, action: Action, body: Explained
) -> Response:
    return json(await steering.steer(*who(request), tenant, order, key, action, body.reason))


@router.get("/intents", response_model=Page[IntentView])
async def list_intents(
    request: Request,
    tenant: str,
    state: Annotated[list[State] | None, Query()] = None,
    kind: Kind | None = None,
    account: Slug | None = None,
    needs_review: bool = False,
    limit: Limit = LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Response:
    """Newest first."""
    page = await intents.page(
        *who(request),
        tenant,
        states=state or (),
        kind=kind,
        account=account,
        needs_review=needs_review,
        limit=limit,
        cursor=cursor,
    )
    return json(page)


@router.post("/intents/{action}", response_model=steering.Steered)
async def steer_tenant(request: Request, tenant: str, action: Action, selection: Selection) -> Response:
    """A pause also holds intents that are accepted later. A cancel needs `kind`."""
    return json(await steering.steer_tenant(*who(request), tenant, action, selection))


@router.get("/pauses", response_model=Page[steering.HoldView])
async def list_pauses(request: Request, tenant: str) -> Response:
    return json({"items": await steering.pauses(*who(request), tenant), "next_cursor": None})


@router.get("/shadow", response_model=Page[intents.ShadowLine])
async def shadow_report(
    request: Request, tenant: str, differences: bool = False, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None
) -> Response:
    """What we would have done with each shadowed intent, beside what the gateway shows."""
    return json(
        await intents.shadow_report(*who(request), tenant, differences_only=differences, limit=limit, cursor=cursor)
    )
