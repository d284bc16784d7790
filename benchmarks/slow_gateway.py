"""The workload of `events`, with a gateway that is as far away as a real one."""

from functools import partial

from benchmarks.events import RATE, best_sync_engine, tillwatch
from benchmarks.harness.spec import Benchmark, Target

_LATENCY_SECONDS = 0.1

BENCHMARK = Benchmark(
    summary="Events applied a second, from 64 connections, with a gateway that answers in 100 ms.",
    size=10_000,
    subjects={
        "tillwatch": partial(tillwatch, latency_seconds=_LATENCY_SECONDS),
        "tillwatch-no-list": partial(tillwatch, latency_seconds=_LATENCY_SECONDS, lists=False),
        "sync-engine": best_sync_engine([(1, 10), (2, 10)], _LATENCY_SECONDS),
    },
    targets=[
        Target(measure=RATE, versus="sync-engine", at_least=5),
        Target(measure=RATE, subject="tillwatch-no-list", versus="sync-engine"),
    ],
)
