"""What an operator can do to one intent. Doing it twice before the next read sends nothing more."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from ledger import evidence
from ledger.errors import Conflict
from ledger.intents import Intent
from ledger.orders import Dossier
from ledger.sending import OVERRULED_BY_FORCE, end

Action = Literal["pause", "resume", "force", "cancel"]
Verdict = Literal["succeeded", "failed"]


def steer(intent: Intent, action: Action, now: datetime) -> Intent:
    if action == "cancel" and intent.state == "canceled":
        return intent
    _require_unsettled(intent)
    match action:
        case "pause":
            return replace(intent, paused=True, forced_at=None)
        case "resume":
            return replace(intent, paused=False, due_at=max(intent.due_at, now)) if intent.paused else intent
        case "force":
            if intent.cancel_requested:
                raise Conflict("intent_canceled", "The intent was canceled, and is never sent again.")
            if intent.state == "sending":
                return intent
            return replace(intent, paused=False, forced_at=now, due_at=now)
        case "cancel":
            if intent.acknowledged:
                raise Conflict("already_sent", "The gateway has accepted this call, so it cannot be called back.")
            if intent.may_have_moved:
                return replace(intent, cancel_requested=True, forced_at=None)
            return end(replace(intent, cancel_requested=True), "canceled", None, None)


def is_set_apart(intent: Intent, now: datetime) -> bool:
    """It is held back for a reason of its own, which a force of the whole tenant does not know."""
    return intent.paused or intent.not_before > now or intent.code in OVERRULED_BY_FORCE


def resolve(intent: Intent, dossier: Dossier, verdict: Verdict, gateway_id: str | None, now: datetime) -> Intent:
    """Record a person's verdict. Naming the gateway's own record keeps its amount from being counted twice."""
    if intent.state == verdict:
        return intent
    _require_unsettled(intent)
    if intent.seen:
        raise Conflict("in_progress_at_gateway", "The gateway shows this call in progress, and will say how it ends.")
    if intent.state == "sending" and now < intent.attempts[-1].lease_until:
        raise Conflict("attempt_in_flight", "An attempt is on its way to the gateway. Wait for it to end.")
    if verdict == "succeeded" and intent.kind in ("capture", "refund"):
        alike = [each.id for each in evidence.lookalikes(intent, dossier)]
        if gateway_id and gateway_id not in alike:
            raise Conflict(
                "no_such_movement", f"The payment has no unclaimed {intent.kind} {gateway_id} of this amount."
            )
        gateway_id = gateway_id or intent.gateway_id or (alike[0] if len(alike) == 1 else None)
    if verdict == "succeeded" and gateway_id:
        if any(other.gateway_id == gateway_id and other.key != intent.key for other in dossier.intents.values()):
            raise Conflict("no_such_movement", f"{gateway_id} is the outcome of another intent.")
        intent = replace(intent, gateway_id=gateway_id, payment_id=intent.payment_id or gateway_id)
    return end(intent, verdict, "resolved", None)


def _require_unsettled(intent: Intent) -> None:
    if not intent.unsettled:
        raise Conflict("intent_settled", f"The intent is already {intent.state}.")
