"""Every gateway and operation in the registry, and the few ways in which their stubs differ."""

from dataclasses import dataclass, field, replace

import pytest

from gateways.registry import GATEWAYS
from tests.support.shop import Shop, order_path
from tests.support.waiting import until

AMOUNT = 1000
KEY = "call"


@dataclass(frozen=True)
class Stub:
    """What a gateway's spec does not say. One that is not in STUBS has the defaults."""

    setup: dict = field(default_factory=dict)
    announces_changes: bool = True  # If not, only attempts to pay cause a webhook.
    disputes: str | None = "disputed"  # The order's status once one is raised.
    pending: tuple = ("capture", "refund", "charge")  # The calls that can be accepted first, and end later.
    final_declines: bool = True
    fails_unseen: tuple = ()  # The calls whose late failure leaves no trace in a read.


STUBS = {
    "stripe": Stub(fails_unseen=("capture",)),
    "square": Stub(pending=("refund", "charge")),
    "razorpay": Stub(pending=("refund", "charge")),
    "mollie": Stub(disputes="charged_back"),
    "cardcom": Stub(announces_changes=False, disputes=None, pending=(), final_declines=False),
}


@dataclass(frozen=True)
class Case:
    gateway: str
    stub: Stub
    kind: str | None = None
    value: object = None

    def __str__(self):
        return "-".join(str(each) for each in (self.gateway, *self.stub.setup.values(), self.kind, self.value) if each)

    @property
    def spec(self):
        return GATEWAYS[self.gateway].spec

    @property
    def ability(self):
        return self.spec.abilities[self.kind]

    @property
    def can_resend(self):
        """After an attempt that left no trace."""
        return self.ability.lookup == "current" or bool(self.ability.replay_window)


EACH_GATEWAY = [Case(name, STUBS.get(name, Stub())) for name in GATEWAYS]
EACH_ENDPOINT = [*EACH_GATEWAY, Case("mollie", replace(STUBS["mollie"], setup={"webhooks": "classic"}))]
EACH_CALL = [replace(case, kind=kind) for case in EACH_GATEWAY for kind in case.spec.abilities]
SAFE_CALLS = [case for case in EACH_CALL if not case.ability.why_unsafe]


def across(cases, where=lambda _: True, values=(None,)):
    """Makes a test of each case from a scenario, which is given a `Till`."""
    chosen = [replace(case, value=value) for case in cases if where(case) for value in values]

    def decorate(scenario):
        @pytest.mark.parametrize("case", chosen, ids=str)
        def test(case, outcome_of, request):
            outcome_of(scenario, request.node)

        return test

    return decorate


class Till(Shop):
    """A shop at the case's gateway."""

    def __init__(self, service, sandbox, case):
        merchant = sandbox.merchant(case.gateway)
        vars(merchant).update(case.stub.setup)
        super().__init__(service, merchant)
        self.case = case

    def hear(self, order):
        """Lets Tillwatch learn of the latest changes in the way that it would."""
        assert set(self.gateway.deliver_new()) <= {200}
        if not self.case.stub.announces_changes:
            self.ok("POST", f"{order_path(order)}/sync")

    def watch(self, order, condition):
        """Long polls, since many cases wait at once."""
        seen = {"version": 0}

        def holds():
            seen.update(self.ok("GET", order_path(order), after_version=seen["version"], wait=1))
            return condition(seen)

        try:
            until(holds, 45)
        except AssertionError as error:
            raise AssertionError(f"{error}: {seen}") from None
        return seen

    def until_order(self, order, **fields):
        return self.watch(order, lambda seen: fields.items() <= seen.items())

    def until_call(self, order, **fields):
        return self.watch(order, lambda seen: fields.items() <= seen["intents"][0].items())["intents"][0]

    def ready_for_call(self):
        """An order that the case's call fits, its payment, and the request."""
        # Where there are reads they must be enough, so no webhook follows the call.
        self.gateway.auto_deliver = not self.case.spec.readable
        if self.case.kind == "charge":
            return self.register(AMOUNT), None, {"method": self.gateway.saved_method()}
        order, payment = self.paid_order(AMOUNT, outcome="captured" if self.case.kind == "refund" else "authorized")
        # A part, so that only the key stands in the way of a second refund.
        return order, payment, {"amount": self.amount} if self.case.kind == "refund" else {}

    def call(self, order, **request):
        return self.ok("PUT", order_path(order, KEY), {"kind": self.case.kind, **request})

    @property
    def amount(self):
        return 400 if self.case.kind == "refund" else AMOUNT

    @property
    def moved(self):
        return self.gateway.moved(self.case.kind)

    @property
    def sent(self):
        return self.gateway.calls(self.case.kind)
