"""Comparing what we would have done with what the gateway shows that the old system did."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from ledger import evidence
from ledger.intents import Intent
from ledger.orders import Dossier
from ledger.timing import Timing

Finding = Literal["same", "missing", "other_amount", "repeated", "done_despite_refusal"]

_LOOKS = (12, 720)  # In retry bases, so by default after a minute and after an hour.


class Comparison(Struct, frozen=True):
    finding: Finding
    shown: tuple[int, ...]  # The amounts at the gateway that stand beside this intent.


def next_look(intents: Iterable[Intent], subject: tuple[str, str], now: datetime, timing: Timing) -> datetime | None:
    """When to read a payment for what the old system did, should no webhook come."""
    shadowed = [each for each in intents if each.state == "shadowed" and (each.account_id, each.payment_id) == subject]
    times = (each.created_at + timing.retry_base * bases for each in shadowed for bases in _LOOKS)
    return min((at for at in times if at > now), default=None)


def compare(intent: Intent, dossier: Dossier) -> Comparison:
    """The old system's calls carry no tag, so they are paired with shadowed intents by amount, oldest first."""
    left = _done_elsewhere(intent, dossier)
    peers = [
        each
        for each in dossier.intents.values()
        if each.state == "shadowed" and (each.kind, each.payment_id) == (intent.kind, intent.payment_id)
    ]
    paired = False
    for peer in sorted(peers, key=lambda each: (each.code is not None, each.number)):
        if peer.amount in left:
            left.remove(peer.amount)
            paired = paired or peer.key == intent.key
    if not paired:
        if intent.code:
            return Comparison("same", ())
        return Comparison("other_amount" if left else "missing", tuple(left))
    shown = (intent.amount,) * (1 + left.count(intent.amount))
    if intent.code:
        return Comparison("done_despite_refusal", shown)
    return Comparison("repeated" if len(shown) > 1 else "same", shown)


def _done_elsewhere(intent: Intent, dossier: Dossier) -> list[int]:
    ours = {each.gateway_id for each in dossier.intents.values()}
    if intent.kind == "charge":
        return [
            payment.snapshot.amount
            for payment in dossier.payments.values()
            if payment.snapshot
            and payment.id not in ours
            and (payment.snapshot.holds_money or payment.snapshot.captured)
        ]
    payment = dossier.payment_of(intent)
    if payment is None or payment.snapshot is None:
        return []
    snapshot = payment.snapshot
    if intent.kind == "void":
        # With no amount, nothing was held when it was asked for.
        return [intent.amount] if intent.amount and evidence.was_released(intent, snapshot) else []
    movements = evidence.movements_like(intent, snapshot)
    return [each.amount for each in movements if each.state != "failed" and each.id not in ours]
