"""Stacked bar charts as geometry, for a template to draw in a box 100 units high."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from operations.activity import Bucket

_HEIGHT = 100


@dataclass(frozen=True, slots=True)
class Bar:
    tip: str
    parts: list[tuple[str, float, float]]  # Each a tone, a top and a height.


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    headline: str
    legend: dict[str, str]
    ceiling: str
    bars: list[Bar]
    ticks: list[datetime]
    empty: bool


def of_activity(buckets: Sequence[Bucket]) -> list[Chart]:
    events = {
        ("Used", "accent"): [each.events for each in buckets],
        ("Ignored", "plain"): [each.ignored for each in buckets],
    }
    calls = {
        ("Succeeded", "good"): [each.succeeded for each in buckets],
        ("Busy or unclear", "warn"): [each.retried for each in buckets],
        ("Failed", "bad"): [each.failed for each in buckets],
    }
    lags = [each.lag_seconds or 0.0 for each in buckets]
    starts = [each.start for each in buckets]
    received = sum(each.events + each.ignored for each in buckets)
    peak = f"{_duration(max(lags))} at its peak" if any(lags) else "None"
    return [
        _chart("Events", f"{received:,} received", starts, events, _number),
        _chart("Mean lag from event to order", peak, starts, {("Lag", "busy"): lags}, _duration),
        _chart("Outcomes of intents", f"{sum(each.succeeded for each in buckets):,} succeeded", starts, calls, _number),
    ]


def _chart(
    title: str,
    headline: str,
    starts: list[datetime],
    series: Mapping[tuple[str, str], Sequence[float]],
    show: Callable[[float], str],
) -> Chart:
    columns = list(zip(*series.values(), strict=True))
    highest = max(map(sum, columns))
    ceiling = _round_up(highest or 1)
    bars = []
    for start, column in zip(starts, columns, strict=True):
        top, parts = float(_HEIGHT), []
        for (_, tone), value in zip(series, column, strict=True):
            if value:
                # One failure among a million successes must still show.
                height = max(value / ceiling * _HEIGHT, 1.5)
                top -= height
                parts.append((tone, round(top, 1), round(height, 1)))
        values = ", ".join(f"{name.lower()} {show(value)}" for (name, _), value in zip(series, column, strict=True))
        bars.append(Bar(f"{start:%H:%M} UTC: {values}", parts))
    legend = dict(series.keys())
    return Chart(title, headline, legend, show(ceiling), bars, [starts[0], starts[len(starts) // 2]], not highest)


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 5, 6, 8, 10) if step * power >= value)


def _number(value: float) -> str:
    return f"{value:,.0f}"


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
