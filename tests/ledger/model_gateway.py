"""A gateway with its own books, which share no rule with the ledger."""

from dataclasses import dataclass, field

from ledger.intents import Answer
from tests.ledger.builders import move, shown

DECLINED = Answer("declined", "refused")
SERVER_ERROR = Answer("unknown", "http_500")


@dataclass
class Entry:
    id: str
    kind: str
    payment_id: str
    amount: int
    owner: str | None  # The tag of the call that made it. None: someone at the dashboard.
    state: str = "succeeded"


@dataclass
class Card:
    amount: int
    held: int
    owner: str | None = None
    versions: list = field(default_factory=list)


class ModelGateway:
    def __init__(self, ability):
        self.ability = ability
        self.cards = {}
        self.books = []
        self.keys = {}

    def authorize(self, payment_id, amount, owner=None):
        self.cards[payment_id] = Card(amount, amount, owner)

    def total(self, kind, payment_id, states=("succeeded", "pending")):
        return sum(each.amount for each in self.entries(kind, payment_id) if each.state in states)

    def entries(self, kind, payment_id):
        return [each for each in self.books if (each.kind, each.payment_id) == (kind, payment_id)]

    def made_by(self, intent):
        return [each for each in self.books if each.owner == intent.tag]

    def call(self, intent, now, behaviour):
        first_use, answer = self.keys.get(intent.idempotency_key, (None, None))
        if answer and now < first_use + self.ability.key_retention:
            return answer
        if behaviour == "decline":
            answer = DECLINED
        elif behaviour == "500 before":
            answer = SERVER_ERROR
        else:
            answer = self._act(intent, "pending" if behaviour == "accept as pending" else "succeeded")
            answer = SERVER_ERROR if behaviour == "500 after" else answer
        self.keys[intent.idempotency_key] = now, answer
        return answer

    def _act(self, intent, state):
        if intent.kind == "charge":
            payment_id = f"charged{len(self.cards)}"
            self.authorize(payment_id, intent.amount, intent.tag)
            self.cards[payment_id].held = 0
            self.book("capture", payment_id, intent.amount, intent.tag, state)
            return Answer("accepted", gateway_id=payment_id)
        card = self.cards[intent.payment_id]
        if intent.kind == "refund":
            # It leaves our own refunds unchecked, so that only the ledger keeps them within the capture.
            shared = any(each.owner is None for each in self.entries("refund", intent.payment_id))
            if shared and intent.amount > self.refundable(intent.payment_id):
                return DECLINED
            made = self.book("refund", intent.payment_id, intent.amount, intent.tag, state)
            return Answer("accepted", gateway_id=made.id)
        if not card.held or (intent.kind == "capture" and intent.amount > card.held):
            return DECLINED
        card.held = 0 if intent.final else card.held - intent.amount
        self.book(intent.kind, intent.payment_id, intent.amount, intent.tag)
        return Answer("accepted")

    def refundable(self, payment_id):
        return self.total("capture", payment_id, ("succeeded",)) - self.total("refund", payment_id)

    def book(self, kind, payment_id, amount, owner=None, state="succeeded"):
        self.books.append(Entry(f"{kind}{len(self.books)}", kind, payment_id, amount, owner, state))
        self.publish(payment_id)
        return self.books[-1]

    def finish(self, entry, state):
        entry.state = state
        self.publish(entry.payment_id)

    def publish(self, payment_id):
        card = self.cards[payment_id]
        captures, refunds = (
            tuple(
                move(each.id, each.amount, each.state, tag=self._tag(each.owner))
                for each in self.entries(kind, payment_id)
            )
            for kind in ("capture", "refund")
        )
        ending = {"succeeded": "captured", "pending": "processing", "failed": "failed"}
        status = "authorized" if card.held else ending[captures[-1].state] if captures else "voided"
        more = {"captures": captures, "refunds": refunds, "tag": self._tag(card.owner), "multi_capture": True}
        card.versions.append(shown(status, card.amount, held=card.held, **more))

    def _tag(self, owner):
        return owner if self.ability.tagged else None

    def read(self, payment_id, behind):
        versions = self.cards[payment_id].versions
        return versions[max(0, len(versions) - 1 - behind)]

    def find_charge(self, tag, behind):
        if behind or self.ability.lookup == "none":
            return None
        return next((payment_id for payment_id, card in self.cards.items() if card.owner == tag), None)
