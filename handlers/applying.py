"""Writing one read into the books. Every payment changes by this path, whoever asked for the read."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from gateways.contract import Fault
from ledger import evidence, sending, shadow, snapshots
from ledger.intents import Intent
from ledger.orders import Dossier
from ledger.payments import Payment, next_poll
from ledger.snapshots import Alias, Snapshot
from operations import matching
from operations.books import Books
from operations.journal import Change
from store.reads import BACKGROUND, PROMPT, URGENT, Cause, Leased
from tenants.accounts import Account

ACTOR = "worker"
REREADS_MAX = 7
REREAD_PACE = 0.2  # With the default base of five seconds: 1 s, 2 s, 4 s and on, about two minutes in all.
_FAULT_GAP_MAX, _FAULT_GAP_BASES = timedelta(minutes=5), 60  # The same, with the default base.
_SET_ASIDE = datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(slots=True)
class Reading:
    leased: Leased
    account: Account
    result: Snapshot | Alias | None  # None: the gateway does not know it.

    def change(self) -> Change[list[Intent]]:
        """The change gives the intents that it has leased for sending."""
        leased, result = self.leased, self.result
        others: list[str | None] = []
        references: tuple[str | None, ...] = ()
        tag = leased.charge.tag if leased.charge else None
        if result is not None:
            references = self.account.own_references(result.reference)
            others = [result.payment_id if isinstance(result, Alias) else result.session_id]
            tag = result.tag if isinstance(result, Snapshot) else tag
        return Change(
            tenant_id=leased.tenant_id,
            apply=self._apply,
            payments=[(leased.account_id, each) for each in (leased.subject, *others) if each],
            references=[each for each in references if each],
            tags=[tag] if tag else (),
            lease=(leased.account_id, leased.subject, leased.lease),
        )

    def _apply(self, books: Books) -> list[Intent]:
        leased = self.leased
        poll_at = made_at = None
        if leased.charge:
            dossier, conclusive = books.dossiers.get(leased.charge.order_id), self._apply_lookup(books, leased.charge)
        else:
            payment, conclusive = self._apply_to_payment(books)
            dossier, poll_at = books.dossiers.get(payment.order_id or ""), next_poll(payment, books.now, books.timing)
            if payment.snapshot and payment.snapshot.created_at:
                made_at = int(payment.snapshot.created_at.timestamp())
        sends: list[Intent] = []
        look_at = None
        if dossier and dossier.intents:
            sends, look_at = self._advance_intents(books, dossier, conclusive)
            subject = (leased.account_id, leased.subject)
            shadow_at = shadow.next_look(dossier.intents.values(), subject, books.now, books.timing)
            poll_at = min(filter(None, (poll_at, shadow_at)), default=None)
        books.post(ACTOR)
        if look_at and (poll_at is None or look_at <= poll_at):
            books.owe(leased.account_id, leased.subject, URGENT, look_at)
        elif poll_at:
            books.owe(leased.account_id, leased.subject, BACKGROUND, poll_at, made_at=made_at)
        return sends

    def _apply_to_payment(self, books: Books) -> tuple[Payment, bool]:
        before = matching.known_or_new(books, (self.leased.account_id, self.leased.subject))
        payment = replace(before, checked_at=self.leased.began, mode=self.account.row.mode)
        conclusive = False
        match self.result:
            case Snapshot() as read:
                payment, conclusive = self._with_snapshot(books, payment, read)
            case Alias() as alias:
                payment = self._with_alias(books, payment, alias)
            case None:
                if not self._reread(books, self.leased.causes, keep_waiting=True) and payment.snapshot is None:
                    payment = replace(payment, problem="payment_not_found")
        return _put(books, before, payment, self.leased.causes), conclusive

    def _with_snapshot(self, books: Books, payment: Payment, read: Snapshot) -> tuple[Payment, bool]:
        snapshot, lagged = snapshots.merge(payment.snapshot if self.account.client.spec.readable else None, read)
        snapshot = _dated(snapshot, payment.snapshot, books.now)
        unmet = [each for each in self.leased.causes if each.claim and not each.claim.is_met_by(snapshot)]
        if unmet or lagged:
            most_pressing = min(self.leased.causes, key=lambda each: each.priority)
            self._reread(books, unmet or [most_pressing], keep_waiting=False)
        payment = replace(payment, snapshot=snapshot, problem=None)
        if snapshot.reference:
            reference, short_reference = self.account.own_references(snapshot.reference)
            payment = replace(payment, reference=reference, short_reference=short_reference)
        return matching.with_order(books, payment), not (lagged or unmet)

    def _with_alias(self, books: Books, payment: Payment, alias: Alias) -> Payment:
        closed = alias.final and alias.payment_id is None
        payment = replace(payment, alias_of=alias.payment_id, closed=closed, problem=None)
        reference, short_reference = self.account.own_references(alias.reference)
        if alias.payment_id is None:
            return payment
        before = matching.known_or_new(books, (payment.account_id, alias.payment_id))
        target = before if before.reference else replace(before, reference=reference, short_reference=short_reference)
        if payment.order_id and target.order_id in (None, payment.order_id):
            target = replace(target, order_id=payment.order_id, part=payment.part or target.part)
        target = _put(books, before, matching.with_order(books, target), ())
        for cause in self.leased.causes:
            books.owe(*target.key, min(cause.priority, PROMPT), event_id=cause.event_id, claim=cause.claim)
        if payment.order_id in (None, target.order_id):
            return replace(payment, order_id=target.order_id)
        return replace(payment, problem="payment_conflict")

    def _apply_lookup(self, books: Books, asked: Intent) -> bool:
        charge = books.dossier(asked.order_id).intents[asked.key]
        if isinstance(self.result, Alias) and self.result.payment_id and charge.payment_id is None:
            found = replace(charge, payment_id=self.result.payment_id, gateway_id=self.result.payment_id)
            state = "pending" if charge.state == "scheduled" else charge.state
            attach_charge(books, books.put_intent(replace(found, state=state), "intent.found"), self.result.payment_id)
        return self.result is not None

    def _reread(self, books: Books, causes: list[Cause], *, keep_waiting: bool) -> bool:
        """A read can lag behind its event. False once the bounded schedule has run out."""
        # Tries that the gateway failed showed us nothing, so they do not use the schedule up.
        causes = [replace(each, tries=0) if each.fault else each for each in causes]
        again = [each for each in causes if each.tries < REREADS_MAX and (each.priority != BACKGROUND or each.claim)]
        for cause in again:
            due_at = books.now + books.timing.backoff(cause.tries + 1, pace=REREAD_PACE)
            event_id = cause.event_id if keep_waiting else None
            books.owe(
                self.leased.account_id,
                self.leased.subject,
                PROMPT,
                due_at,
                tries=cause.tries + 1,
                event_id=event_id,
                claim=cause.claim,
            )
        return bool(again)

    def _advance_intents(
        self, books: Books, dossier: Dossier, conclusive: bool
    ) -> tuple[list[Intent], datetime | None]:
        subject = (self.leased.account_id, self.leased.subject)
        # All evidence first: one intent's guard must see what has become of the others.
        for intent in list(dossier.intents.values()):
            if intent.account_id == subject[0] and intent.state != "shadowed":
                books.put_intent(evidence.settle(intent, dossier, self.account.ability(intent.kind)))
        keys = [
            each.key
            for each in dossier.intents.values()
            if (each.account_id, each.subject) == subject and each.state != "shadowed"
        ]
        sends = []
        for key in keys:
            before = dossier.intents[key]
            look = sending.Look(
                began=self.leased.began,
                now=books.now,
                conclusive=conclusive,
                identity=self.account.row.identity,
                ability=self.account.ability(before.kind),
                holds=books.tenant.holds,
                timing=books.timing,
            )
            intent = books.put_intent(sending.advance(before, dossier, look))
            if len(intent.attempts) > len(before.attempts):
                sends.append(intent)
        return sends, books.next_look(dossier.intents[key] for key in keys)


def attach_charge(books: Books, charge: Intent, payment_id: str) -> None:
    key = (charge.account_id, payment_id)
    if matching.known_or_new(books, key).order_id in (None, charge.order_id):
        matching.attach(books, charge.order_id, key, charge.amount, URGENT)
    books.owe(*key, URGENT)


def _put(books: Books, before: Payment, payment: Payment, causes: list[Cause] | tuple[()]) -> Payment:
    """A read that shows nothing new leaves no audit row and no new version."""
    if payment.snapshot == before.snapshot:
        payment = books.put_payment(payment)
        if replace(payment, checked_at=before.checked_at, mode=before.mode) == before:
            return payment
    payment = books.put_payment(replace(payment, changed_at=books.now))
    # A charge or session that only led us to the payment is not shown on the order, so it does not change it.
    only_led_here = payment.alias_of and before.order_id is None
    if payment.order_id is not None and not only_led_here:
        detail = matching.describe(payment)
        detail["events"] = [each.event_id for each in causes[:50] if each.event_id]
        books.note(payment.order_id, "payment.synced", detail)
    return payment


def _dated(snapshot: Snapshot, known: Snapshot | None, now: datetime) -> Snapshot:
    """Where the gateway gives a movement no time, it gets the time at which it was first seen."""
    for name in ("captures", "refunds", "disputes"):
        movements = getattr(snapshot, name)
        if movements and any(each.at is None for each in movements):
            seen = {each.id: each.at for each in getattr(known, name, ())}
            dated = tuple(each if each.at else replace(each, at=seen.get(each.id) or now) for each in movements)
            snapshot = replace(snapshot, **{name: dated})
    return snapshot


def put_back(leased: Leased, fault: Fault | None = None, *, listable: bool = True) -> Change[None]:
    """Returns a read to the queue. One that keeps failing by its own fault is set aside, where operators see it."""
    kind = fault.kind if fault else None
    own_fault = kind in ("server_error", "unreadable")

    def apply(books: Books) -> None:
        for cause in leased.causes:
            tries, due_at = cause.tries + own_fault, books.now
            if own_fault:
                ceiling = min(_FAULT_GAP_MAX, books.timing.retry_base * _FAULT_GAP_BASES)
                due_at += books.timing.backoff(tries, ceiling, pace=REREAD_PACE)
            if kind == "unreadable" and tries > REREADS_MAX:
                due_at = _SET_ASIDE
            books.owe(
                leased.account_id,
                leased.subject,
                cause.priority,
                due_at,
                tries=tries,
                event_id=cause.event_id,
                claim=cause.claim,
                made_at=cause.made_at if listable else None,
                fault=fault.detail[:300] if fault else None,
            )

    return Change(tenant_id=leased.tenant_id, apply=apply, lease=(leased.account_id, leased.subject, leased.lease))
