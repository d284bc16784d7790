"""Turning what an application asks for into an intent."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ledger import evidence, guards
from ledger.abilities import Ability, Kind
from ledger.errors import Conflict, Invalid
from ledger.intents import Attempt, Intent, SentBy, tag_and_key
from ledger.money import AMOUNT_MAX
from ledger.orders import Dossier
from ledger.payments import Payment

RETRY_SPAN = timedelta(days=3)
APPLICATION_DEADLINE = timedelta(hours=1)
ATTEMPTS_DEFAULT = 30
INTENTS_PER_ORDER_MAX = 2000


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: Kind
    account: str | None = None
    payment: str | None = None
    amount: int | None = None
    currency: str | None = None
    final: bool = True
    method: dict[str, str] | None = None
    sent_by: SentBy = "tillwatch"
    not_before: datetime | None = None
    retry_until: datetime | None = None
    max_attempts: int = ATTEMPTS_DEFAULT


class Destination(Struct, frozen=True, kw_only=True):
    """The account that an intent goes to."""

    installation: str
    account_id: str
    identity: str
    ability: Ability
    shadow: bool


def check_repeat(intent: Intent, request: Request) -> None:
    """The schedule is not compared: a caller that retries works out its deadlines afresh."""
    asked: dict[str, Any] = msgspec.to_builtins(request)
    filled_in = {
        "account": intent.account_id,
        "payment": intent.payment_id,
        "amount": intent.amount,
        "currency": intent.currency,
    }
    for name in ("kind", "account", "payment", "amount", "currency", "final", "method", "sent_by"):
        value = asked.get(name)
        if value != intent.request.get(name) and (value is None or value != filled_in.get(name)):
            raise Conflict("key_reused", f"The key {intent.key!r} already names a {intent.kind} with another {name}.")


def choose_payment(dossier: Dossier, request: Request) -> Payment:
    payments = [each for each in dossier.payments.values() if request.account in (None, each.account_id)]
    if request.payment:
        named = {each.alias_of or each.id for each in payments if each.id == request.payment}
        payments = [each for each in payments if each.id in named]
        if not payments:
            raise Conflict("payment_not_of_order", f"The order has no payment {request.payment}.")
    payments = [each for each in payments if not each.alias_of and not each.closed]
    if not payments:
        raise Conflict("no_payment", f"The order has no payment to {request.kind}.")
    fitting = [each for each in payments if guards.available(dossier, request.kind, each)]
    if len(fitting) > 1:
        names = ", ".join(sorted(each.id for each in fitting))
        raise Conflict("payment_ambiguous", f'Say which payment, with "payment": {names}.')
    # With none that fits, the likeliest one gives the most telling refusal.
    return (fitting or [each for each in payments if each.snapshot and each.snapshot.holds_money] or payments)[0]


def accept(
    dossier: Dossier, key: str, request: Request, payment: Payment | None, to: Destination, now: datetime
) -> Intent:
    if len(dossier.intents) >= INTENTS_PER_ORDER_MAX:
        raise Conflict("too_many_intents", f"An order takes at most {INTENTS_PER_ORDER_MAX} intents.")
    intent = _draft(dossier, key, request, payment, to, now)
    if not to.shadow and intent.kind != "void":
        found = _found_by_tag(intent, dossier, request, to.ability)
        if found.seen:
            return found
        if found.code == "tag_conflict":
            raise Conflict("key_reused", f"The gateway shows that the key {key!r} was used for another amount.")
    refusal = (
        _unsafe(intent, to.ability) or guards.objection(dossier, intent, to.ability) or _partial_void(intent, payment)
    )
    if to.shadow:
        code, detail = (refusal.code, refusal.detail) if refusal else (None, None)
        return replace(intent, state="shadowed", code=code, detail=detail)
    if refusal:
        raise refusal
    if intent.sent_by == "application":
        theirs = Attempt(
            number=1, started_at=now, lease_until=intent.retry_until, outcome="unknown", code="application"
        )
        return replace(intent, state="pending", attempts=(theirs,))
    return intent


def _found_by_tag(intent: Intent, dossier: Dossier, request: Request, ability: Ability) -> Intent:
    """The gateway may hold a call whose intent a restored database has lost."""
    payment = dossier.payment_of(intent)
    if request.amount is None and payment and payment.snapshot:
        for movement in evidence.movements_like(intent, payment.snapshot):
            if movement.tag == intent.tag:
                intent = replace(intent, amount=movement.amount)
    elif request.amount is None:
        for each in dossier.payments.values():
            if each.snapshot and each.snapshot.tag == intent.tag:
                intent = replace(intent, amount=each.snapshot.amount)
    return evidence.settle(intent, dossier, ability)


def _unsafe(intent: Intent, ability: Ability) -> Conflict | None:
    if intent.sent_by == "application" or ability.why_unsafe is None:
        return None
    return Conflict(
        "operation_not_safe",
        f"This gateway's {intent.kind} cannot be retried safely: {ability.why_unsafe}. "
        'Make the call yourself, and record it with "sent_by": "application".',
    )


def _partial_void(intent: Intent, payment: Payment | None) -> Conflict | None:
    if intent.kind == "void" and payment and payment.snapshot and intent.amount != payment.snapshot.held:
        return Conflict("partial_not_supported", "A void releases all that is held, so leave out the amount.")
    return None


def _draft(
    dossier: Dossier, key: str, request: Request, payment: Payment | None, to: Destination, now: datetime
) -> Intent:
    if request.amount is not None and not 0 < request.amount <= AMOUNT_MAX:
        raise Invalid("invalid_request", f"amount: must be from 1 to {AMOUNT_MAX}")
    order = dossier.order
    snapshot = payment.snapshot if payment else None
    currency = snapshot.currency if snapshot else order.currency
    if request.currency not in (None, currency):
        raise Conflict("currency_mismatch", f"The money is in {currency}, not {request.currency}.")
    start = max(now, request.not_before or now)
    retry_until = request.retry_until or start + (
        RETRY_SPAN if request.sent_by == "tillwatch" else APPLICATION_DEADLINE
    )
    if retry_until <= start:
        raise Invalid("invalid_request", "retry_until: must be in the future, and after not_before")
    tag, idempotency_key = tag_and_key(to.installation, order.tenant_id, order.id, key, to.ability)
    return Intent(
        tenant_id=order.tenant_id,
        order_id=order.id,
        key=key,
        number=len(dossier.intents) + 1,
        kind=request.kind,
        account_id=to.account_id,
        payment_id=payment.id if payment else None,
        amount=request.amount or guards.available(dossier, request.kind, payment),
        currency=currency,
        final=request.final,
        method=request.method,
        sent_by=request.sent_by,
        request=msgspec.to_builtins(request),
        tag=tag,
        idempotency_key=idempotency_key,
        identity=to.identity,
        captured_before=snapshot.captured if snapshot else 0,
        due_at=start,
        not_before=start,
        retry_until=retry_until,
        max_attempts=request.max_attempts,
        created_at=now,
        updated_at=now,
    )
