"""An account's health, with the likely cause in words."""

from datetime import datetime
from typing import Literal

from typing_extensions import TypedDict

from store.directory import HealthRow
from tenants.accounts import Account

_ADVICE = {
    "credentials": "The gateway has refused the credentials since {since}: was the key changed or revoked?",
    "rate_limited": "The gateway has been limiting requests since {since}: lower requests_per_second.",
    "unreachable": "The gateway has been unreachable since {since}. Work waits, and resumes by itself.",
    "server_error": "The gateway has been failing since {since}. Work waits, and resumes by itself.",
    "signature_mismatch": "Signatures have failed since {since}: was the secret changed?",
    "signature_expired": "Signatures have been too old since {since}: is this server's clock right?",
}


class RejectionView(TypedDict):
    code: str
    detail: str
    count: int
    first_at: datetime
    last_at: datetime


class GatewayError(TypedDict):
    code: str
    detail: str | None
    since: datetime | None
    last_at: datetime | None
    ongoing: bool


class Health(TypedDict):
    status: Literal["ok", "waiting", "failing"]
    summary: str
    last_event_at: datetime | None
    rejections: list[RejectionView]
    gateway_error: GatewayError | None


def assess(account: Account, row: HealthRow) -> Health:
    status, summary = _verdict(account, row)
    error: GatewayError | None = None
    if row.fault:
        error = {
            "code": row.fault,
            "detail": row.fault_detail,
            "since": row.fault_since,
            "last_at": row.fault_at,
            "ongoing": row.failures > 0,
        }
    return {
        "status": status,
        "summary": summary,
        "last_event_at": row.last_event_at,
        "rejections": [
            {
                "code": each.code,
                "detail": each.detail,
                "count": each.count,
                "first_at": each.first_at,
                "last_at": each.last_at,
            }
            for each in row.rejections
        ],
        "gateway_error": error,
    }


def _verdict(account: Account, row: HealthRow) -> tuple[Literal["ok", "waiting", "failing"], str]:
    if row.failures and row.fault in _ADVICE and row.fault_since:
        return "failing", _ADVICE[row.fault].format(since=_minute(row.fault_since))
    if account.awaits_secret:
        return "waiting", "No webhook secret is set yet, so deliveries are asked to try again."
    # Anyone can post a forgery, so rejections matter only while nothing has been verified since.
    for rejection in row.rejections:
        if rejection.code != "no_secret" and (row.last_event_at is None or rejection.last_at > row.last_event_at):
            advice = _ADVICE.get(rejection.code, "Deliveries have been refused since {since}. {detail}")
            since = max(rejection.first_at, row.last_event_at or rejection.first_at)
            return "failing", advice.format(since=_minute(since), detail=rejection.detail)
    if row.last_event_at is None:
        return "waiting", "No event has come yet: is the webhook URL set at the gateway?"
    return "ok", f"The last event was verified at {_minute(row.last_event_at)}."


def _minute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
