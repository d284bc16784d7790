"""What may be asked of an order's money. Checked when an intent is accepted, and again before each send."""

from ledger.abilities import Ability, Kind
from ledger.errors import Conflict
from ledger.intents import Intent
from ledger.money import display
from ledger.orders import Dossier
from ledger.payments import Payment
from ledger.snapshots import Snapshot, total


class TooEarly(Conflict):
    """A later read may lift this objection, so an intent that was already accepted waits and does not fail."""


def objection(dossier: Dossier, intent: Intent, ability: Ability) -> Conflict | None:
    if dossier.order.status == "canceled" and intent.kind in ("capture", "charge"):
        return Conflict("order_canceled", f"The order is canceled, so it takes no {intent.kind}.")
    rivals = rivals_of(dossier, intent)
    if intent.kind == "charge":
        return _against_charge(dossier, intent, rivals)
    payment = dossier.payment_of(intent)
    if payment is None or payment.snapshot is None:
        return TooEarly("payment_not_read", f"Payment {intent.subject} has not been read yet. Sync the order first.")
    if payment.snapshot.status == "unknown":
        return TooEarly("unknown_status", f"The gateway shows a status that we do not know for {payment.id}.")
    match intent.kind:
        case "refund":
            return _against_refund(payment.snapshot, intent, rivals, ability)
        case "capture":
            return _against_capture(payment, payment.snapshot, intent, rivals, ability)
        case "void":
            return _against_release(payment.snapshot, rivals)


def rivals_of(dossier: Dossier, intent: Intent) -> list[Intent]:
    """The intents with an earlier right to the same money."""
    return [
        other
        for other in dossier.intents.values()
        if other.key != intent.key
        and (other.reserves or other.unsettled)
        and (other.number < intent.number or other.may_have_moved or other.state == "succeeded")
        and (intent.kind == "charge" or (other.account_id, other.subject) == (intent.account_id, intent.subject))
    ]


def _reserved(intents: list[Intent], kind: Kind) -> int:
    return sum(each.amount for each in intents if each.kind == kind and each.reserves)


def available(dossier: Dossier, kind: Kind, payment: Payment | None) -> int:
    """All that a new intent of this kind could move."""
    intents = list(dossier.intents.values())
    if kind == "charge":
        return max(0, dossier.order.amount - _covered(dossier, intents))
    if payment is None or payment.snapshot is None:
        return 0
    own = [each for each in intents if (each.account_id, each.subject) == payment.key]
    if kind == "refund":
        return max(0, payment.snapshot.refundable - _reserved(own, "refund"))
    return max(0, payment.snapshot.held - _reserved(own, "capture"))


def _covered(dossier: Dossier, intents: list[Intent]) -> int:
    charging = {each.subject: each for each in intents if each.kind == "charge" and each.unsettled and each.seen}
    charged = {each.subject for each in dossier.intents.values() if each.kind == "charge" and each.seen}
    covered = _reserved(intents, "charge")
    for payment in dossier.payments.values():
        # What we charged has left the customer's account, even if it does not count toward the order.
        snapshot = payment.snapshot if payment.id in charged else payment.counted
        if snapshot is None:
            continue
        shown = snapshot.held + total(snapshot.captures, "succeeded", "pending")
        undecided = snapshot.status in ("processing", "unknown") or payment.id in charging
        covered += max(shown, snapshot.amount) if undecided else shown
    return covered


def _against_charge(dossier: Dossier, intent: Intent, rivals: list[Intent]) -> Conflict | None:
    order = dossier.order
    if intent.currency != order.currency:
        return Conflict("currency_mismatch", f"The order is now in {order.currency}.")
    if intent.amount > order.amount:
        return Conflict("exceeds_order_amount", f"The order is for {display(order.amount, order.currency)}.")
    for payment in dossier.payments.values():
        # Until it is read, an attached payment may already have paid for everything.
        if payment.checked_at is None and all(each.subject != payment.id for each in dossier.intents.values()):
            return TooEarly("payment_in_progress", f"Payment {payment.id} is attached and has not been read yet.")
    covered = _covered(dossier, rivals)
    if not intent.amount or covered + intent.amount > order.amount:
        return Conflict(
            "payment_in_progress",
            f"{display(covered, order.currency)} of the order's {display(order.amount, order.currency)} "
            "is already captured, held or being charged.",
        )
    return None


def _against_refund(snapshot: Snapshot, intent: Intent, rivals: list[Intent], ability: Ability) -> Conflict | None:
    left = max(0, snapshot.refundable - _reserved(rivals, "refund"))
    if not intent.amount or intent.amount > left:
        return Conflict(
            "exceeds_refundable",
            f"{display(left, snapshot.currency)} of the {display(snapshot.captured, snapshot.currency)} captured is "
            "left to refund, counting disputes and refunds that are under way.",
        )
    if not ability.partial and intent.amount != snapshot.captured:
        return Conflict("partial_not_supported", "This gateway refunds only the whole amount.")
    return None


def _against_capture(
    payment: Payment, snapshot: Snapshot, intent: Intent, rivals: list[Intent], ability: Ability
) -> Conflict | None:
    if payment.problem:
        return Conflict(payment.problem, f"Payment {payment.id} does not agree with the order. It can only be undone.")
    closing = [each for each in rivals if each.kind == "void" or each.final]
    if refusal := _against_release(snapshot, closing):
        return refusal
    left = snapshot.held - _reserved(rivals, "capture")
    if not intent.amount or intent.amount > left:
        return Conflict("exceeds_authorized", f"{display(max(left, 0), snapshot.currency)} is left to capture.")
    if not ability.partial and intent.amount != snapshot.held:
        return Conflict("partial_not_supported", "This gateway captures only the whole amount.")
    if not intent.final and not snapshot.multi_capture:
        return Conflict("single_capture_only", "The gateway allows this payment one capture, so it must be final.")
    return None


def _against_release(snapshot: Snapshot, rivals: list[Intent]) -> Conflict | None:
    """Both a capture and a void need a hold that nothing else is about to end."""
    for rival in rivals:
        if rival.kind in ("capture", "void"):
            return Conflict(f"{rival.kind}_in_progress", f"The {rival.kind} {rival.key!r} came first.")
    if snapshot.held:
        return None
    if total(snapshot.captures, "succeeded", "pending"):
        return Conflict("already_captured", "The payment was captured, and nothing more is held.")
    if snapshot.status == "voided":
        return Conflict("already_voided", "The payment was voided, or its hold lapsed.")
    return Conflict("not_authorized", f"The payment is {snapshot.status}, and nothing is held.")
