"""What a benchmark module declares."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.harness.run import Run

Figures = dict[str, float]
"""One run's results, by the name of the measure, which includes its unit."""

Subject = Callable[[Run], Awaitable[Figures]]


@dataclass(frozen=True)
class BestOf:
    """A subject under several settings, by label. A trial of each picks the one whose first figure is highest."""

    settings: Mapping[str, Subject]


@dataclass(frozen=True, kw_only=True)
class Target:
    """A bound on a subject's median, or on its ratio to the median of `versus`. With no bound it is only shown."""

    measure: str
    subject: str = "tillwatch"
    versus: str | None = None
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    summary: str
    size: int
    subjects: Mapping[str, Subject | BestOf]
    targets: Sequence[Target]
