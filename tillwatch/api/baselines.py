"""The amounts of a payment whose gateway cannot be read."""

from fastapi import APIRouter, Request, Response

from operations import baselines
from operations.views import OrderView
from tillwatch.api.common import TENANT, NameInPath, json, who

router = APIRouter(tags=["orders"])


@router.put(TENANT + "/orders/{order}/baseline", response_model=OrderView)
async def set_baseline(request: Request, tenant: str, order: NameInPath, baseline: baselines.NewBaseline) -> Response:
    """Attaches the payment, and says how it stood before its notifications came here. The order follows shortly."""
    return json(await baselines.put(*who(request), tenant, order, baseline))
