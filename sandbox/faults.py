"""Faults that a test injects into one gateway account.

Delays and gates combine with any other fault. Of the others a request meets one: the oldest that matches.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar, get_args

from sandbox.payments import Payment
from sandbox.wire import MONEY_OPERATIONS, Call, Operation

Loss = Literal["reset", "timeout", "502"]
Moment = Literal["before", "after"]
_Effect = TypeVar("_Effect")


@dataclass(frozen=True, slots=True)
class Mishap:
    """What goes wrong with one request."""

    acts: bool = True
    status: int | None = None
    declined: bool = False
    stores_error: bool = False
    loss: Loss | None = None


class Gate:
    """Parks requests until it is released."""

    def __init__(self, when: Moment) -> None:
        self.when = when
        self._parked = threading.Event()
        self._released: Future[None] = Future()
        self._lock = threading.Lock()

    def wait(self, timeout: float = 30) -> None:
        """Block until a request is parked."""
        if not self._parked.wait(timeout):
            raise TimeoutError(f"No request reached the gate in {timeout} s.")

    def release(self) -> None:
        with self._lock:
            if not self._released.done():
                self._released.set_result(None)

    async def park(self) -> None:
        self._parked.set()
        await asyncio.shield(asyncio.wrap_future(self._released))


@dataclass(slots=True)
class _Rule(Generic[_Effect]):
    effect: _Effect
    operations: tuple[str, ...]
    times: int | None
    payment: str | None
    skips_parts: bool = False

    def matches(self, call: Call) -> bool:
        return (
            self.times != 0
            and call.route.operation in self.operations
            and self.payment in (None, call.payment)
            and not (self.skips_parts and call.route.part)
        )


class Faults:
    """A fault meets the next `times` requests (None: until cleared) of an operation or "*", or only a payment's."""

    def __init__(self, snapshot: Callable[[str], Payment]) -> None:
        self._snapshot = snapshot
        self._lock = threading.Lock()
        self._mishaps: list[_Rule[Mishap]] = []
        self._delays: list[_Rule[float]] = []
        self._gates: list[_Rule[Gate]] = []
        self._stale: dict[str | None, _Rule[Payment]] = {}

    def answer(self, operation: str, status: int, times: int | None = 1, payment: str | None = None) -> None:
        """Refuse with this status. Nothing is done, and nothing is stored under the key."""
        self._add(self._mishaps, _Rule(Mishap(acts=False, status=status), _named(operation), times, payment))

    def decline(self, operation: str, times: int | None = 1, payment: str | None = None) -> None:
        """Give the gateway's final refusal of a money call."""
        self._add(self._mishaps, _Rule(Mishap(declined=True), _named(operation, MONEY_OPERATIONS), times, payment))

    def lose_answer(
        self, operation: str, how: Loss = "reset", times: int | None = 1, payment: str | None = None
    ) -> None:
        """Act, then reset the connection, hang until the caller gives up, or answer as a broken proxy does."""
        _check_choice(how, get_args(Loss))
        self._add(self._mishaps, _Rule(Mishap(loss=how), _named(operation), times, payment))

    def drop_request(self, operation: str, times: int | None = 1, payment: str | None = None) -> None:
        """Reset the connection without acting."""
        self._add(self._mishaps, _Rule(Mishap(acts=False, loss="reset"), _named(operation), times, payment))

    def store_error(
        self, operation: str, acted: bool = False, times: int | None = 1, payment: str | None = None
    ) -> None:
        """Answer a money call with a 500 that is stored under its key."""
        mishap = Mishap(acts=acted, stores_error=True)
        self._add(self._mishaps, _Rule(mishap, _named(operation, MONEY_OPERATIONS), times, payment))

    def missing(self, pid: str, times: int | None = 1) -> None:
        self._add(self._mishaps, _Rule(Mishap(acts=False, status=404), ("read",), times, pid, skips_parts=True))

    def delay(self, operation: str, seconds: float, times: int | None = None, payment: str | None = None) -> None:
        self._add(self._delays, _Rule(seconds, _named(operation), times, payment))

    def hold(self, operation: str, when: Moment = "before", times: int | None = 1, payment: str | None = None) -> Gate:
        """Park a request before or after it acts. Its key is in use meanwhile, and it acts even if its caller goes."""
        _check_choice(when, get_args(Moment))
        gate = Gate(when)
        self._add(self._gates, _Rule(gate, _named(operation), times, payment))
        return gate

    def stale(self, pid: str, times: int | None = 1) -> None:
        """Show the payment as it is now to its next reads, and to the lists of its parts that go with them."""
        rule = _Rule(self._snapshot(pid), ("read",), times, pid, skips_parts=True)
        with self._lock:
            self._stale[pid] = rule

    def clear(self) -> None:
        """Remove every fault, and let parked requests go on."""
        with self._lock:
            for rule in self._gates:
                rule.effect.release()
            for rules in (self._mishaps, self._delays, self._gates, self._stale):
                rules.clear()

    def take_mishap(self, call: Call) -> Mishap:
        return self._take(self._mishaps, call) or Mishap()

    def take_delay(self, call: Call) -> float | None:
        return self._take(self._delays, call)

    def take_gate(self, call: Call) -> Gate | None:
        return self._take(self._gates, call)

    def take_frozen(self, call: Call) -> Payment | None:
        rule = self._stale.get(call.payment)
        if rule is None or call.route.operation != "read":
            return None
        if call.route.part or self._take([rule], call) is not None:
            return rule.effect
        self._stale.pop(call.payment, None)
        return None

    def _add(self, rules: list[_Rule[_Effect]], rule: _Rule[_Effect]) -> None:
        with self._lock:
            rules.append(rule)

    def _take(self, rules: list[_Rule[_Effect]], call: Call) -> _Effect | None:
        with self._lock:
            for rule in rules:
                if rule.matches(call):
                    if rule.times is not None:
                        rule.times -= 1
                    return rule.effect
        return None


def _named(operation: str, among: tuple[str, ...] = get_args(Operation)) -> tuple[str, ...]:
    _check_choice(operation, (*among, "*"))
    return among if operation == "*" else (operation,)


def _check_choice(value: str, choices: tuple[str, ...]) -> None:
    # A misspelt fault would never fire, and its test would pass for nothing.
    if value not in choices:
        raise ValueError(f"{value!r} is not one of {choices}.")
