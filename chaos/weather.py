"""Faults of a gateway's API, drawn for each request."""

import time

from chaos.run import GATEWAY_TIMEOUT_SECONDS, Run
from sandbox import Merchant
from sandbox.faults import Faults, Mishap
from sandbox.payments import Payment
from sandbox.wire import MONEY_OPERATIONS, Call

_REFUSALS = [Mishap(acts=False, status=429), Mishap(acts=False, status=500)]
_LOST_ANSWERS = [Mishap(loss="reset"), Mishap(loss="502"), Mishap(loss="timeout")]
_OF_MONEY_CALLS = [
    Mishap(acts=False, loss="reset"),
    Mishap(declined=True),
    Mishap(stores_error=True),
    Mishap(acts=False, stores_error=True),
]
_MONEY_CALL_SHARE, _READ_SHARE, _SLOW_SHARE = 0.15, 0.02, 0.01


class Weather(Faults):
    """Faults that a story has set come first."""

    def __init__(self, run: Run, tenant: str, merchant: Merchant) -> None:
        super().__init__(merchant.snapshot)
        self.down_until = 0.0
        self._run = run
        self._tenant = tenant
        self._dice = run.dice("weather", tenant)

    def take_mishap(self, call: Call) -> Mishap:
        mishap = super().take_mishap(call)
        if mishap == Mishap() and not self._run.calm.is_set():
            mishap = self._draw(call)
        if mishap != Mishap():
            self._fired(_name(mishap), call)
        return mishap

    def take_delay(self, call: Call) -> float | None:
        if self._run.calm.is_set() or self._dice.random() > _SLOW_SHARE:
            return None
        self._fired("gateway_slow", call)
        return self._dice.uniform(0.2, GATEWAY_TIMEOUT_SECONDS + 0.5)

    def take_frozen(self, call: Call) -> Payment | None:
        frozen = super().take_frozen(call)
        if frozen and frozen != self._snapshot(frozen.id):
            self._fired("gateway_stale", call)
        return frozen

    def _draw(self, call: Call) -> Mishap:
        if time.monotonic() < self.down_until:
            return self._dice.choice(_REFUSALS)
        moves_money = call.route.operation in MONEY_OPERATIONS
        if self._dice.random() > (_MONEY_CALL_SHARE if moves_money else _READ_SHARE):
            return Mishap()
        return self._dice.choice(_REFUSALS + _LOST_ANSWERS + (_OF_MONEY_CALLS if moves_money else []))

    def _fired(self, fault: str, call: Call) -> None:
        self._run.fired(fault, tenant=self._tenant, operation=call.route.operation, payment=call.payment)


def _name(mishap: Mishap) -> str:
    if mishap.loss:
        return "gateway_answer_lost" if mishap.acts else "gateway_request_lost"
    return "gateway_declined" if mishap.declined else f"gateway_{mishap.status or 500}"
