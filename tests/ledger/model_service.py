"""Drives the ledger as the workers do, with no database and a clock that the test moves."""

from datetime import timedelta

from msgspec.structs import replace

from ledger import evidence, orders, payments, sending, snapshots
from ledger.intents import Answer
from tests.ledger.builders import START, TIMING, advance, dossier_of, payment, put

TICK = timedelta(milliseconds=1)
TIMEOUT = Answer("unknown", "timeout")
NEVER_ARRIVE = {"429": Answer("busy"), "down": Answer("unavailable"), "request lost": TIMEOUT}
ON_THE_WAY = ("slow", "lands after the timeout")
BEHAVIOURS = ("accept", "accept as pending", "decline", "500 before", "500 after")
FATES = ("answer lost", "worker killed", *BEHAVIOURS, *ON_THE_WAY, *NEVER_ARRIVE)


class ModelService:
    def __init__(self, gateway, amount):
        self.gateway = gateway
        self.ability = gateway.ability
        self.dossier = dossier_of(amount=amount)
        self.now = START
        self.holds = ()
        self.due = {}
        self.on_the_way = []

    @property
    def intents(self):
        return list(self.dossier.intents.values())

    def intents_of(self, subject):
        return [each for each in self.intents if each.subject == subject]

    def attach(self, payment_id):
        attached = payment(payment_id, None, part=self.gateway.cards[payment_id].amount)
        self.dossier.payments.setdefault(attached.key, attached)
        self.due[payment_id] = self.now

    def store(self, intent):
        put(self.dossier, intent)
        if intent.kind == "charge" and intent.payment_id:
            self.attach(intent.payment_id)
        self.schedule(intent.subject)

    def schedule(self, subject):
        times = [sending.next_look(each, self.holds, self.now, TIMING) for each in self.intents_of(subject)]
        if known := self.dossier.payments.get(("main", subject)):
            times.append(payments.next_poll(known, self.now, TIMING) if known.snapshot else self.now)
        self.due.pop(subject, None)
        if times := [each for each in times if each]:
            self.due[subject] = min(times)

    def read(self, subject, fate="accept", behind=0):
        began = self.now
        self.wait(TICK)
        lagged = self._read_payment(subject, behind) if subject in self.gateway.cards else self._find(subject, behind)
        # A current lookup is one whose stale answers are known to be stale.
        conclusive = not lagged and not (behind and self.ability.lookup == "current")
        for intent in self.intents_of(subject):
            put(self.dossier, evidence.settle(intent, self.dossier, self.ability))
        leaving = []
        for before in self.intents_of(subject):
            circumstances = {"began": began, "conclusive": conclusive, "holds": self.holds}
            after = advance(self.dossier, before, self.now, self.ability, **circumstances)
            if len(after.attempts) > len(before.attempts):
                leaving.append(after)
        self.dossier.order = orders.derive(self.dossier)
        self.schedule(subject)
        for intent in leaving:
            self._send(intent, fate)

    def _read_payment(self, payment_id, behind):
        self.attach(payment_id)
        known = self.dossier.payments["main", payment_id]
        snapshot, lagged = snapshots.merge(known.snapshot, self.gateway.read(payment_id, behind))
        changed_at = known.changed_at if snapshot == known.snapshot else self.now
        known = replace(known, snapshot=snapshot, checked_at=self.now, changed_at=changed_at)
        problem = orders.mismatch(self.dossier.order, known, tenant_is_live=False)
        self.dossier.payments[known.key] = replace(known, problem=problem)
        return lagged

    def _find(self, tag, behind):
        if found := self.gateway.find_charge(tag, behind):
            for intent in self.intents_of(tag):
                self.store(replace(intent, payment_id=found, gateway_id=found))
        return False

    def _send(self, intent, fate):
        if fate in NEVER_ARRIVE:
            self._record(intent, NEVER_ARRIVE[fate])
        elif fate in ON_THE_WAY:
            self.on_the_way.append(intent)
            if fate != "slow":
                self._record(intent, TIMEOUT)
        else:
            answer = self.gateway.call(intent, self.now, fate)
            if fate != "worker killed":
                self._record(intent, TIMEOUT if fate == "answer lost" else answer)

    def _record(self, sent, answer):
        intent = sending.record(self.dossier.intents[sent.key], len(sent.attempts), answer, self.now, TIMING)
        self.store(intent)
        if intent.may_have_moved:
            self.due[intent.subject] = self.now

    def land(self, sent):
        self.on_the_way.remove(sent)
        self._record(sent, self.gateway.call(sent, self.now, "accept"))

    def wait(self, span):
        """A request that is still on its way lands at the last moment of its lease."""
        until = self.now + span
        for sent in list(self.on_the_way):
            if sent.attempts[-1].lease_until <= until:
                self.now = max(self.now, sent.attempts[-1].lease_until - TICK)
                self.land(sent)
        self.now = until

    def read_next_due(self, fate="accept", behind=0):
        subject = min(self.due, key=self.due.get)
        self.wait(max(self.due[subject] - self.now, timedelta(0)))
        self.read(subject, fate, behind)
