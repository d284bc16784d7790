"""Finding an intent in what the gateway shows. Evidence overrides every verdict, however late it comes."""

from datetime import timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ledger.abilities import Ability
from ledger.intents import Intent
from ledger.orders import Dossier
from ledger.snapshots import Movement, Snapshot, total

_CLOCK_SKEW_MAX = timedelta(minutes=5)


class Sighting(Struct, frozen=True):
    state: Literal["pending", "succeeded", "failed", "conflict"]
    gateway_id: str | None = None
    reversed: bool = False


def settle(intent: Intent, dossier: Dossier, ability: Ability) -> Intent:
    if intent.state == "shadowed":
        return intent
    sighting = _find(intent, dossier, ability)
    if sighting is None:
        return intent
    if sighting.state == "conflict":
        if not intent.unsettled:
            return intent
        why = f"{sighting.gateway_id} carries this intent's tag, with another amount or currency."
        return replace(intent, needs_review=True, code="tag_conflict", detail=why)
    if intent.seen and intent.state == sighting.state:
        return intent
    code: str | None = None
    detail: str | None = None
    if sighting.state == "failed":
        declined = next((each for each in reversed(intent.attempts) if each.outcome == "declined"), None)
        code, detail = (declined.code, declined.detail) if declined else ("failed_at_gateway", None)
        if sighting.reversed:
            code, detail = "reversed", "The gateway undid it after reporting success."
    return replace(
        intent,
        state=sighting.state,
        seen=True,
        gateway_id=sighting.gateway_id,
        payment_id=sighting.gateway_id if intent.kind == "charge" else intent.payment_id,
        needs_review=False,
        paused=False,
        forced_at=None,
        code=code,
        detail=detail,
    )


def _find(intent: Intent, dossier: Dossier, ability: Ability) -> Sighting | None:
    if intent.kind == "charge":
        return _find_charge(intent, dossier)
    payment = dossier.payment_of(intent)
    if payment is None or payment.snapshot is None:
        return None
    if intent.kind == "void":
        return None if _has_likelier_twin(intent, dossier) else _find_void(intent, payment.snapshot)
    movements = movements_like(intent, payment.snapshot)
    hits = [each for each in movements if each.tag == intent.tag or each.id == intent.gateway_id]
    if not hits and _only_the_amount_can_tell(intent, ability) and not _has_likelier_twin(intent, dossier):
        hits = [each for each in lookalikes(intent, dossier) if not _came_before(each, intent, payment.snapshot)]
    if not hits:
        return None
    hit = min(hits, key=lambda each: ("succeeded", "pending", "failed").index(each.state))
    if hit.amount != intent.amount or payment.snapshot.currency != intent.currency:
        return Sighting("conflict", hit.id)
    assert hit.state in ("pending", "succeeded", "failed")
    return Sighting(hit.state, hit.id, hit.reversed)


def _only_the_amount_can_tell(intent: Intent, ability: Ability) -> bool:
    if intent.gateway_id:
        return False
    if intent.acknowledged or intent.state == "succeeded":
        return True
    # A refund of the same amount may be someone else's, so ours is left to the replay that will name it.
    left_to_a_replay = intent.kind == "refund" and intent.sent_by == "tillwatch" and ability.lookup == "none"
    return intent.may_have_moved and not ability.tagged and not left_to_a_replay


def _has_likelier_twin(intent: Intent, dossier: Dossier) -> bool:
    """With no tag to go by, a call that was given up must not take the credit for the one that replaced it."""
    return any(
        _likelihood(other) > _likelihood(intent)
        for other in dossier.intents.values()
        if (other.kind, other.account_id, other.subject) == (intent.kind, intent.account_id, intent.subject)
        and other.may_have_moved
        and (intent.kind == "void" or (other.amount == intent.amount and other.gateway_id is None))
    )


def _likelihood(intent: Intent) -> tuple[bool, bool, bool]:
    given_up = intent.state in ("failed", "canceled")
    return not given_up, intent.acknowledged or intent.state == "succeeded", intent.sent_by == "tillwatch"


def _came_before(movement: Movement, intent: Intent, snapshot: Snapshot) -> bool:
    if intent.kind == "capture":
        up_to_it = snapshot.captures[: snapshot.captures.index(movement) + 1]
        return movement.state == "succeeded" and total(up_to_it, "succeeded") <= intent.captured_before
    # The application may have made its call before it told us.
    ours = intent.sent_by == "tillwatch"
    return ours and movement.at is not None and movement.at < intent.created_at - _CLOCK_SKEW_MAX


def movements_like(intent: Intent, snapshot: Snapshot) -> tuple[Movement, ...]:
    return {"capture": snapshot.captures, "refund": snapshot.refunds}.get(intent.kind, ())


def lookalikes(intent: Intent, dossier: Dossier) -> list[Movement]:
    """Untagged movements of this intent's kind and amount that no intent accounts for."""
    payment = dossier.payment_of(intent)
    if payment is None or payment.snapshot is None:
        return []
    taken = {other.gateway_id for other in dossier.intents.values()}
    return [
        each
        for each in movements_like(intent, payment.snapshot)
        if each.amount == intent.amount and each.state != "failed" and each.tag is None and each.id not in taken
    ]


def _find_void(intent: Intent, snapshot: Snapshot) -> Sighting | None:
    # A hold lapses by itself, which says nothing about a void that was given up unsent.
    if not (intent.unsettled or intent.may_have_moved):
        return None
    return Sighting("succeeded") if was_released(intent, snapshot) else None


def was_released(void: Intent, snapshot: Snapshot) -> bool:
    """The hold is gone, and not because more was captured."""
    gone = snapshot.held == 0 and snapshot.status in ("voided", "captured")
    return gone and total(snapshot.captures, "succeeded", "pending") <= void.captured_before


def _find_charge(intent: Intent, dossier: Dossier) -> Sighting | None:
    sightings = [
        _charge_sighting(intent, payment.id, payment.snapshot)
        for payment in dossier.payments.values()
        if payment.snapshot
        and payment.account_id == intent.account_id
        and (payment.snapshot.tag == intent.tag or payment.id == intent.gateway_id)
    ]
    ranks = ("succeeded", "pending", "conflict", "failed")
    return min(sightings, key=lambda each: ranks.index(each.state), default=None)


def _charge_sighting(intent: Intent, payment_id: str, snapshot: Snapshot) -> Sighting:
    if (snapshot.amount, snapshot.currency) != (intent.amount, intent.currency):
        return Sighting("conflict", payment_id)
    if snapshot.captured or (not intent.final and snapshot.status == "authorized"):
        return Sighting("succeeded", payment_id)
    # A hold that was asked for and made stays a success, whatever is done with it afterwards.
    if not intent.final and intent.seen and intent.state == "succeeded":
        return Sighting("succeeded", payment_id)
    if snapshot.status in ("failed", "voided"):
        return Sighting("failed", payment_id, any(each.reversed for each in snapshot.captures))
    return Sighting("pending", payment_id)
