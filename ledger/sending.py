"""When an intent may be sent, and what an answer means."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from ledger import evidence, guards
from ledger.abilities import Ability
from ledger.intents import Answer, Attempt, Hold, Intent, State, is_paused
from ledger.orders import Dossier
from ledger.timing import Timing

# The reviews that warn of harm, and yet give way to a person who knows better.
OVERRULED_BY_FORCE = ("account_changed", "possible_duplicate")

_WATCH_HORIZON = timedelta(days=120)
_ACCEPTED_UNSEEN_MAX = timedelta(hours=24)
_MAY_BE_ITS_OWN_DOING = ("exceeds_refundable", "exceeds_authorized", "already_captured", "already_voided")


class Look(Struct, frozen=True, kw_only=True):
    """One read of an intent's subject, and the circumstances in which it ended."""

    began: datetime
    now: datetime
    conclusive: bool  # False for a 404 or a read that lagged, which prove nothing.
    identity: str  # Of the gateway account that was read.
    ability: Ability
    holds: tuple[Hold, ...]
    timing: Timing


def advance(intent: Intent, dossier: Dossier, look: Look) -> Intent:
    """The intent after a read. If it comes back with a new attempt, the caller commits that and then sends."""
    intent = evidence.settle(_expire_lease(intent, look.now), dossier, look.ability)
    if intent.state not in ("scheduled", "pending"):
        return intent
    if intent.seen:
        return _flag_if_stalled(intent, dossier, look)
    # Something was done in this intent's name, so it is neither sent again nor said to have moved nothing.
    if intent.code == "tag_conflict":
        return replace(intent, forced_at=None)
    if intent.identity != look.identity and _identity_matters(intent, look):
        return _review(intent, "account_changed", "The account's credentials may now be another merchant's.")
    if intent.acknowledged or intent.sent_by == "application":
        return _watch(intent, look)
    if intent.cancel_requested:
        return _end_once_cleared(intent, look, "canceled", intent.code, intent.detail)
    last = intent.attempts[-1] if intent.attempts else None
    if last and last.outcome == "declined":
        return _end_once_cleared(intent, look, "failed", last.code, last.detail)
    return _send_if_safe(intent, dossier, look) if _is_ready(intent, dossier, look) else intent


def _expire_lease(intent: Intent, now: datetime) -> Intent:
    if not intent.attempts or intent.attempts[-1].outcome != "sending" or now < intent.attempts[-1].lease_until:
        return intent
    lapsed = replace(intent.attempts[-1], outcome="unknown", code="lease_expired", finished_at=now)
    state = "pending" if intent.state == "sending" else intent.state
    return replace(intent, state=state, attempts=(*intent.attempts[:-1], lapsed))


def _flag_if_stalled(intent: Intent, dossier: Dossier, look: Look) -> Intent:
    """A charge can be left waiting for a customer who is not there, which the gateway will never finish."""
    payment = dossier.payment_of(intent)
    if payment and payment.snapshot and not payment.snapshot.in_motion and look.now >= _watch_deadline(intent):
        return _review(intent, "stalled", f"{payment.id} is {payment.snapshot.gateway_status}. Finish or cancel it.")
    return intent


def _identity_matters(intent: Intent, look: Look) -> bool:
    # Credentials that can read the payment are the same merchant's. A charge has no such proof.
    if intent.payment_id:
        return not look.conclusive
    return intent.may_have_moved or not _overruled(intent, *OVERRULED_BY_FORCE)


def _overruled(intent: Intent, *codes: str) -> bool:
    """A force answers only a warning that was there for its operator to see."""
    return intent.forced_at is not None and intent.code in codes


def _watch(intent: Intent, look: Look) -> Intent:
    if intent.cancel_requested and not intent.acknowledged and nothing_moved(intent, look):
        return end(intent, "canceled", None, None)
    if look.now < _watch_deadline(intent):
        return intent
    return _review(intent, "not_seen", "The gateway still shows no trace of this call.")


def _watch_deadline(intent: Intent) -> datetime:
    if intent.sent_by == "application" or not intent.attempts:
        return intent.retry_until
    return intent.attempts[-1].started_at + _ACCEPTED_UNSEEN_MAX


def nothing_moved(intent: Intent, look: Look) -> bool:
    """Every attempt was refused, or is absent from a current lookup begun after it could no longer arrive."""
    doubt = intent.in_doubt_until
    if doubt is None:
        return True
    same_merchant = intent.payment_id is not None or intent.identity == look.identity
    return look.conclusive and same_merchant and look.ability.lookup == "current" and look.began >= doubt


def _end_once_cleared(intent: Intent, look: Look, state: State, code: str | None, detail: str | None) -> Intent:
    if nothing_moved(intent, look):
        return end(intent, state, code, detail)
    if look.ability.lookup == "current" and look.now < intent.retry_until:
        return intent
    return _review(intent, "outcome_unknown", "An earlier attempt may have moved the money, and no read can tell.")


def _is_ready(intent: Intent, dossier: Dossier, look: Look) -> bool:
    if is_paused(intent, look.holds) or (intent.needs_review and intent.forced_at is None):
        return False
    return look.began >= _ready_at(intent) and not _waits_its_turn(intent, dossier, look.now)


def _ready_at(intent: Intent) -> datetime:
    return max(intent.due_at, intent.in_doubt_until or intent.due_at)


def _waits_its_turn(intent: Intent, dossier: Dossier, now: datetime) -> bool:
    """A gateway takes one call at a time on a payment, and a final capture must not overtake an earlier one."""
    return any(
        (other.state == "sending" and now < other.attempts[-1].lease_until)
        or (other.kind == intent.kind == "capture" and other.number < intent.number)
        for other in dossier.intents.values()
        if other.unsettled and other.key != intent.key and other.subject == intent.subject
    )


def _send_if_safe(intent: Intent, dossier: Dossier, look: Look) -> Intent:
    forced = intent.forced_at is not None
    in_doubt = intent.in_doubt_until is not None
    if not forced and (intent.attempts_spent >= intent.max_attempts or look.now > intent.retry_until):
        code = "out_of_attempts" if intent.attempts_spent >= intent.max_attempts else "out_of_time"
        if in_doubt:
            return _review(intent, code, "No more attempts are allowed, and the outcome of one is unknown.")
        return end(intent, "failed", code, "No more attempts are allowed. None moved money.")
    if not look.conclusive:
        return intent
    cleared = nothing_moved(intent, look)
    if refusal := guards.objection(dossier, intent, look.ability):
        if isinstance(refusal, guards.TooEarly):
            return intent
        if cleared:
            return end(intent, "failed", refusal.code, refusal.detail)
        # A replay may be refused by the guards for the very money that it moved, and only the replay can tell.
        if intent.kind == "charge" or refusal.code not in _MAY_BE_ITS_OWN_DOING:
            return _review(intent, refusal.code, refusal.detail)
    if not cleared and intent.identity != look.identity:
        return _review(intent, "account_changed", "The key may mean nothing under the account's new credentials.")
    if not cleared and not key_is_kept(intent.attempts[0].started_at, look):
        return _review(intent, "key_expired", "The gateway may have forgotten the key, and no read can tell.")
    if cleared and not _overruled(intent, "possible_duplicate") and _may_predate_a_restore(intent, dossier, look):
        return _review(intent, "possible_duplicate", "This call may have been made before, and no read can tell.")
    return _begin_attempt(intent, look)


def _begin_attempt(intent: Intent, look: Look) -> Intent:
    attempt = Attempt(
        number=len(intent.attempts) + 1,
        started_at=look.now,
        lease_until=look.now + look.timing.lease,
        outcome="sending",
    )
    return replace(
        intent,
        state="sending",
        identity=look.identity,
        attempts=(*intent.attempts, attempt),
        needs_review=False,
        forced_at=None,
        code=None,
        detail=None,
    )


def key_is_kept(first_use: datetime, look: Look) -> bool:
    return look.now + max(look.timing.lease, look.timing.call_timeout) < first_use + look.ability.replay_window


def _may_predate_a_restore(intent: Intent, dossier: Dossier, look: Look) -> bool:
    """A restored database has forgotten some attempts. With no lookup, only the key stands against a repeat."""
    blind = look.ability.lookup == "none"
    if blind and not key_is_kept(intent.not_before, look):
        return True
    return (blind or not look.ability.tagged) and bool(evidence.lookalikes(intent, dossier))


def record(intent: Intent, number: int, answer: Answer, now: datetime, timing: Timing) -> Intent:
    """The intent after an answer. Success is left to a read, which brings the payment's amounts with it."""
    attempt = intent.attempts[-1]
    if attempt.number != number or attempt.outcome != "sending" or now >= attempt.lease_until:
        return intent
    attempt = replace(attempt, outcome=answer.outcome, code=answer.code, detail=answer.detail, finished_at=now)
    intent = replace(intent, attempts=(*intent.attempts[:-1], attempt))
    if intent.state != "sending":
        return intent
    # A declined charge leaves a payment too, but that one is no proof about an earlier attempt.
    if answer.outcome == "accepted":
        gateway_id = answer.gateway_id or intent.gateway_id
        payment_id = gateway_id if intent.kind == "charge" else intent.payment_id
        return replace(intent, state="pending", gateway_id=gateway_id, payment_id=payment_id)
    intent = replace(intent, due_at=now + timing.backoff(len(intent.attempts)))
    if intent.may_have_moved:
        return replace(intent, state="pending")
    if answer.outcome == "declined":
        return end(intent, "failed", answer.code, answer.detail)
    return end(intent, "canceled", None, None) if intent.cancel_requested else replace(intent, state="scheduled")


def next_look(intent: Intent, holds: tuple[Hold, ...], now: datetime, timing: Timing) -> datetime | None:
    """When the intent's subject must next be read for its sake."""
    if intent.attempts and intent.attempts[-1].outcome == "sending":
        return intent.attempts[-1].lease_until
    if intent.seen and intent.state != "pending":
        return None
    times: list[datetime | None] = []
    if intent.may_have_moved:
        since = intent.attempts[-1].started_at if intent.attempts else intent.updated_at
        times.append(timing.poll_at(since, now, timedelta.max if intent.unsettled else _WATCH_HORIZON))
    if intent.unsettled and not intent.acknowledged and (intent.forced_at or not intent.needs_review):
        if intent.cancel_requested or (intent.attempts and intent.attempts[-1].outcome == "declined"):
            times.append(_or_polling(intent.in_doubt_until or now, now, timing))
        elif not is_paused(intent, holds):
            times.append(_or_polling(_ready_at(intent), now, timing))
    return min((each for each in times if each), default=None)


def _or_polling(at: datetime, now: datetime, timing: Timing) -> datetime | None:
    """An intent that was due at this read and is still here waits on something, so it must not spin."""
    return at if at >= now else timing.poll_at(at, now, timedelta.max, pace=0.01)


def _review(intent: Intent, code: str, detail: str) -> Intent:
    return replace(intent, needs_review=True, forced_at=None, code=code, detail=detail)


def end(intent: Intent, state: State, code: str | None, detail: str | None) -> Intent:
    return replace(intent, state=state, needs_review=False, paused=False, forced_at=None, code=code, detail=detail)
