"""What all parts of one run share: its plan, its phase, and the history that it writes."""

import asyncio
import random
import threading
import time
import traceback
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec

Json = dict[str, Any]

LEASE_SECONDS = 4
GATEWAY_TIMEOUT_SECONDS = 3
RETRY_BASE_SECONDS = 0.2
_ENDING_SECONDS = 100  # What a long run needs to come to rest, and to be read back and judged.


@dataclass(frozen=True, slots=True)
class Plan:
    seed: int
    minutes: float
    orders_per_second: float
    tenants_per_gateway: int

    @property
    def storm_seconds(self) -> float:
        return max(self.minutes * 30, self.minutes * 60 - _ENDING_SECONDS)


class Run:
    def __init__(self, plan: Plan, history: BinaryIO) -> None:
        self.plan = plan
        self.calm = asyncio.Event()  # Once it is set, no new fault or order begins.
        self.counts: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self._history = history
        self._lock = threading.Lock()  # The gateways record their faults from the sandbox's thread.

    def dice(self, *purpose: object) -> random.Random:
        """A generator for each purpose, so that one part's timing does not change another's choices."""
        return random.Random(repr((self.plan.seed, *purpose)))

    def record(self, record: str, /, **fields: object) -> None:
        line = msgspec.json.encode({"record": record, "time": time.time(), **fields})
        with self._lock:
            self.counts[record] += 1
            self._history.write(line + b"\n")

    def fired(self, fault: str, **detail: object) -> None:
        """For a fault that has taken effect, not one that is only armed."""
        with self._lock:
            self.faults[fault] += 1
        self.record("fault", fault=fault, **detail)

    async def attempt(self, work: Awaitable[None]) -> None:
        """An answer that its caller did not expect fails the run, but does not end it: the rest is still judged."""
        try:
            await work
        except Exception as error:
            self.record("error", what=repr(error), trace=traceback.format_exc())

    async def storm_lasts(self, seconds: float) -> bool:
        """Sleeps that long, unless the faults stop first."""
        if seconds > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.calm.wait(), seconds)
        return not self.calm.is_set()
