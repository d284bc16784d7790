"""Captures, refunds and disputes by period."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse

from operations import movements
from operations.paging import LIMIT_DEFAULT, Page
from store.movements import MovementView
from tillwatch.api.common import TENANT, Limit, json, who

router = APIRouter(prefix=f"{TENANT}/movements", tags=["movements"])


async def _period(
    start: Annotated[str | None, Query(alias="from", description="An ISO 8601 date or time, included.")] = None,
    end: Annotated[str | None, Query(alias="to", description="An ISO 8601 date or time, not included.")] = None,
    timezone: Annotated[str, Query(max_length=64, description="For dates, and times with no offset.")] = "UTC",
) -> movements.Period:
    return movements.period(start, end, timezone)


Within = Annotated[movements.Period, Depends(_period)]


@router.get("", response_model=Page[MovementView])
async def list_movements(
    request: Request, tenant: str, within: Within, limit: Limit = LIMIT_DEFAULT, cursor: str | None = None
) -> Response:
    """Oldest first. `match` marks money that counts toward no order."""
    return json(await movements.page(*who(request), tenant, within, limit, cursor))


@router.get(".csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
async def export_movements(request: Request, tenant: str, within: Within, verbatim: bool = False) -> Response:
    """The whole period. Text that a spreadsheet would run or rewrite gets an apostrophe, unless `verbatim`."""
    chunks = await movements.export(*who(request), tenant, within, "verbatim" if verbatim else "spreadsheet")
    headers = {"Content-Disposition": f'attachment; filename="{tenant}-movements.csv"'}
    return StreamingResponse(chunks, media_type="text/csv", headers=headers)
