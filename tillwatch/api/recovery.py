"""Resyncs and replays."""

from fastapi import APIRouter, Request, Response

from operations import recovery
from operations.inputs import MaybeExplained
from tillwatch.api.common import TENANT, NameInPath, SlugInPath, json, who

router = APIRouter(prefix=TENANT, tags=["recovery"])


@router.post("/accounts/{account}/resync", response_model=recovery.RecoveryView, status_code=202)
async def resync_account(request: Request, tenant: str, account: SlugInPath, asked: recovery.Resync) -> Response:
    """Has a worker look for what happened at the gateway since that time."""
    return json(await recovery.resync(*who(request), tenant, account, asked), 202)


@router.get("/accounts/{account}/resync", response_model=recovery.RecoveryView)
async def get_resync(request: Request, tenant: str, account: SlugInPath) -> Response:
    """How the last resync and the periodic catch-up stand."""
    return json(await recovery.progress(*who(request), tenant, account))


@router.post("/accounts/{account}/events/{event}/replay", response_model=recovery.Replayed, status_code=202)
async def replay_event(
    request: Request, tenant: str, account: SlugInPath, event: NameInPath, why: MaybeExplained | None = None
) -> Response:
    """Reads the event's payment again."""
    return json(await recovery.replay_event(*who(request), tenant, account, event, why.reason if why else None), 202)


@router.post("/events/replay", response_model=recovery.Replayed, status_code=202)
async def replay_events(request: Request, tenant: str, wanted: recovery.EventFilter) -> Response:
    """Up to 1,000 events. While `next_cursor` is set, send the same filter again with it as `cursor`."""
    return json(await recovery.replay_events(*who(request), tenant, wanted), 202)
