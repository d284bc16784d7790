"""Subscriptions and their delivery logs."""

from fastapi import APIRouter, Request, Response

from operations import deliveries, subscriptions
from operations.inputs import Name
from operations.paging import LIMIT_DEFAULT, Page
from operations.subscriptions import SavedSubscription, SubscriptionSettings, SubscriptionView
from store.deliveries import DeliveryState
from tillwatch.api.common import TENANT, Limit, NameInPath, SlugInPath, also, created_or_same, json, who

router = APIRouter(prefix=f"{TENANT}/subscriptions", tags=["notifications"])


@router.put("/{name}", response_model=SavedSubscription, responses=also(201, SavedSubscription))
async def save_subscription(
    request: Request, tenant: str, name: SlugInPath, settings: SubscriptionSettings
) -> Response:
    """Each later change is posted to the URL at least once, signed with `secret` as Standard Webhooks."""
    return created_or_same(await subscriptions.save(*who(request), tenant, name, settings))


@router.get("", response_model=Page[SubscriptionView])
async def list_subscriptions(
    request: Request, tenant: str, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None
) -> Response:
    return json(await subscriptions.page(*who(request), tenant, limit, cursor))


@router.get("/{name}", response_model=SubscriptionView)
async def get_subscription(request: Request, tenant: str, name: SlugInPath) -> Response:
    return json(await subscriptions.get(*who(request), tenant, name))


@router.delete("/{name}", status_code=204)
async def delete_subscription(request: Request, tenant: str, name: SlugInPath) -> Response:
    await subscriptions.delete(*who(request), tenant, name)
    return Response(status_code=204)


@router.get("/{name}/deliveries", response_model=Page[deliveries.DeliveryView])
async def list_deliveries(
    request: Request,
    tenant: str,
    name: SlugInPath,
    state: DeliveryState | None = None,
    order: Name | None = None,
    limit: Limit = LIMIT_DEFAULT,
    cursor: str | None = None,
) -> Response:
    """Newest first."""
    return json(
        await deliveries.page(*who(request), tenant, name, state=state, order=order, limit=limit, cursor=cursor)
    )


@router.post("/{name}/deliveries/{delivery}/redeliver", response_model=deliveries.Requeued, status_code=202)
async def redeliver_one(request: Request, tenant: str, name: SlugInPath, delivery: NameInPath) -> Response:
    return json(await deliveries.redeliver(*who(request), tenant, name, delivery), 202)


@router.post("/{name}/redeliver", response_model=deliveries.Requeued, status_code=202)
async def redeliver_all(request: Request, tenant: str, name: SlugInPath) -> Response:
    """Every delivery that is failed or pending."""
    return json(await deliveries.redeliver(*who(request), tenant, name), 202)
