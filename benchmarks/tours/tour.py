"""What the tours share."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from string import Template

from benchmarks.harness.product import Tillwatch
from benchmarks.harness.run import BenchmarkError, Run
from benchmarks.harness.stub import Stub
from sandbox import Sandbox


@dataclass
class Tour:
    run: Run
    service: Tillwatch
    stub: Stub
    sandbox: Sandbox
    names: dict[str, str]  # What each $name in a step stands for. $new differs on each round.
    _times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def filled(self, step: str) -> str:
        return Template(step).substitute(self.names)

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._times[step].append((time.perf_counter() - began) * 1000)

    def take_medians(self) -> dict[str, float]:
        medians = {step: statistics.median(times) for step, times in self._times.items()}
        self._times.clear()
        return medians


def require_none_missed(missed: Iterable[str]) -> None:
    if names := sorted(missed):
        raise BenchmarkError(f"The tour leaves out: {', '.join(names)}")
