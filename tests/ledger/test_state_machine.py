"""Random histories of one order, judged by the model gateway's books."""

import os
import sys
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from ledger import guards, sending, steering
from ledger.errors import Conflict
from ledger.intents import Hold, is_paused
from ledger.timing import Timing
from tests.ledger.builders import BLIND, CURRENT, DAY, HOUR, LAGGING, MINUTE, SECOND, TIMING, ask
from tests.ledger.model_gateway import ModelGateway
from tests.ledger.model_service import FATES, ModelService

ORDER_AMOUNT = 300
ATTEMPTS = 6
READS_PER_INTENT_MAX = 200
picks = st.integers(0, 5)
amounts = st.sampled_from([30, 60, 100, None])
fates = st.sampled_from(FATES)
lags = st.sampled_from([0, 0, 1, 3])
spans = st.sampled_from([DAY + HOUR, DAY - 10 * SECOND, 6 * SECOND, MINUTE, HOUR, 4 * DAY])


def newest(items, pick):
    return items[-1 - pick % len(items)] if items else None


class OrderHistory(RuleBasedStateMachine):
    """The order starts with one payment captured, one held, and a third of its amount still to charge."""

    abilities = (CURRENT, LAGGING, BLIND)
    service = None

    @initialize(pick=picks)
    def open_the_order(self, pick):
        self.gateway = ModelGateway(newest(self.abilities, pick))
        self.service = ModelService(self.gateway, ORDER_AMOUNT)
        for payment_id in ("paid", "held"):
            self.gateway.authorize(payment_id, 100)
            self.gateway.publish(payment_id)
        self.gateway.cards["paid"].held = 0
        self.gateway.book("capture", "paid", 100)
        for payment_id in self.gateway.cards:
            self.service.read(payment_id)

    def accept(self, kind, amount, fate, max_attempts=ATTEMPTS, **more):
        service = self.service
        with suppress(Conflict):
            more |= {"ability": service.ability, "now": service.now, "max_attempts": max_attempts}
            intent = ask(service.dossier, kind, amount, **more)
            service.store(intent)
            if fate:
                service.read(intent.subject, fate)

    @rule(amount=amounts, fate=fates | st.none(), pick=picks, attempts=st.sampled_from([ATTEMPTS, 1]))
    def refund(self, amount, fate, pick, attempts):
        payment_id = newest([*self.gateway.cards, "paid", "paid"], pick)
        self.accept("refund", amount, fate, payment=payment_id, max_attempts=attempts)

    @rule(amount=amounts, fate=fates | st.none(), kind=st.sampled_from(["part", "capture", "void"]))
    def capture_or_void(self, amount, fate, kind):
        if kind == "void":
            self.accept("void", None, fate, payment="held")
        else:
            self.accept("capture", amount, fate, payment="held", final=kind == "capture")

    @rule(amount=amounts, fate=fates | st.none())
    def charge(self, amount, fate):
        self.accept("charge", amount, fate)

    @rule(fates=st.lists(fates, min_size=1, max_size=4), behind=lags)
    def work(self, fates, behind):
        for fate in fates:
            if self.service.due:
                self.service.read_next_due(fate, behind)
                self.books_are_right()

    @rule(span=spans, fate=fates, behind=lags)
    def jump_the_clock(self, span, fate, behind):
        self.service.wait(span)
        for subject, due in list(self.service.due.items()):
            if due <= self.service.now:
                self.service.read(subject, fate, behind)

    @rule(pick=picks, fate=fates, behind=lags, land=st.booleans())
    def deliver_a_webhook(self, pick, fate, behind, land):
        self.service.read(newest(list(self.gateway.cards), pick), fate, behind)
        if land and self.service.on_the_way:
            self.service.land(self.service.on_the_way[0])

    @rule(pick=picks, change=st.sampled_from(["dashboard refund", "succeeded", "failed"]))
    def change_at_the_gateway(self, pick, change):
        gateway = self.gateway
        if change == "dashboard refund":
            if gateway.refundable("paid") >= 30:
                gateway.book("refund", "paid", 30)
            return
        # Even a refund that has succeeded can still bounce.
        undoable = [each for each in gateway.books if (each.kind, each.state) == ("refund", "succeeded")]
        if entry := newest(undoable + [each for each in gateway.books if each.state == "pending"], pick):
            gateway.finish(entry, change)

    @rule(pick=picks, action=st.sampled_from(["cancel", "force", "pause", "resume", "resolve", "hold"]), fate=fates)
    def operate(self, pick, action, fate):
        service = self.service
        if action == "hold":
            self.set_holds(() if service.holds else (Hold(kind="", account_id="", created_at=service.now),))
        elif intent := newest([each for each in service.intents if each.unsettled], pick):
            with suppress(Conflict):
                steered = self.resolved(intent) if action == "resolve" else steering.steer(intent, action, service.now)
                service.store(steered)
                service.read(steered.subject, fate)

    def resolved(self, intent):
        """The operator tells the truth, from the gateway's dashboard."""
        made = self.gateway.made_by(intent)
        if self.is_on_the_way(intent) or any(each.state != "succeeded" for each in made):
            return intent
        gateway_id = made and {"charge": made[0].payment_id, "refund": made[0].id}.get(intent.kind)
        verdict = "succeeded" if made else "failed"
        return steering.resolve(intent, self.service.dossier, verdict, gateway_id or None, self.service.now)

    def set_holds(self, holds):
        self.service.holds = holds
        for intent in self.service.intents:
            self.service.schedule(intent.subject)

    def is_on_the_way(self, intent):
        return any(each.key == intent.key for each in self.service.on_the_way)

    def owed(self):
        return [
            each
            for each in self.service.intents
            if each.unsettled and not each.needs_review and not is_paused(each, self.service.holds)
        ]

    @invariant()
    def books_are_right(self):
        gateway = self.gateway
        for intent in self.service.intents:
            made = gateway.made_by(intent)
            assert len(made) <= 1, "moved twice"
            if intent.state in ("failed", "canceled"):
                may_yet_move = self.is_on_the_way(intent) and not made
                assert not may_yet_move and all(each.state == "failed" for each in made), "called failed"
            if intent.state == "succeeded":
                assert made and made[0].state != "pending", "called succeeded"
        assert all(gateway.refundable(each) >= 0 for each in gateway.cards), "took or gave too much"
        taken = sum(card.held + gateway.total("capture", each) for each, card in gateway.cards.items())
        assert taken <= ORDER_AMOUNT, "took or gave too much"

    @invariant()
    def nothing_is_forgotten(self):
        for intent in self.owed():
            assert sending.next_look(intent, self.service.holds, self.service.now, TIMING), "forgotten"
            assert intent.subject in self.service.due, "forgotten"

    def teardown(self):
        """Once the faults stop, every intent is settled or shown to a person, within a bounded number of reads."""
        if self.service is None or sys.exception():
            return
        self.set_holds(())
        for intent in self.service.intents:
            if intent.paused:
                self.service.store(steering.steer(intent, "resume", self.service.now))
        for _ in range(1 + READS_PER_INTENT_MAX * len(self.service.intents)):
            for entry in self.gateway.books:
                if entry.state == "pending":
                    self.gateway.finish(entry, "succeeded")
            if all(self.waits_for_a_person(each) for each in self.owed()):
                return
            self.service.read_next_due()
            self.books_are_right()
            self.nothing_is_forgotten()
        raise AssertionError(f"spins: {self.owed()}")

    def waits_for_a_person(self, intent):
        earlier = self.service.intents[: intent.number - 1]
        return intent.kind == "capture" and any(each.kind == "capture" and each.needs_review for each in earlier)


def explore(examples, *abilities, phases=(Phase.generate, Phase.shrink)):
    machine = type("OrderHistory", (OrderHistory,), {"abilities": abilities})
    options = settings(
        max_examples=examples,
        stateful_step_count=25,
        phases=phases,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(2027)(machine), settings=options)


@pytest.mark.parametrize("ability", [CURRENT, LAGGING, BLIND], ids=lambda each: each.lookup)
def test_no_history_moves_money_twice_or_misreports_it_or_gets_stuck(ability):
    explore(int(os.environ.get("LEDGER_HISTORIES", "400")), ability)


@pytest.mark.parametrize(
    ("module", "protection", "without_it", "ability", "harm"),
    [
        (sending, "key_is_kept", lambda *_: True, BLIND, "moved twice"),
        (sending, "nothing_moved", lambda *_: True, LAGGING, "called failed|moved twice"),
        (guards, "rivals_of", lambda *_: [], CURRENT, "took or gave too much"),
        (sending, "_or_polling", lambda *_: None, CURRENT, "forgotten"),
        (Timing, "poll_at", lambda _, since, now, *rest, **more: now, CURRENT, "spins"),
    ],
    ids=["retention", "doubt", "reservations", "next look", "backoff"],
)
def test_the_search_sees_the_harm_when_a_protection_is_gone(monkeypatch, module, protection, without_it, ability, harm):
    monkeypatch.setattr(module, protection, without_it)
    with pytest.raises(AssertionError, match=harm):
        explore(1000, ability, phases=(Phase.generate,))
