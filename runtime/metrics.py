"""Counts that this process has made and not yet reported. Label values come from the code, never from a request."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

Labels = tuple[str, ...]
Count = tuple[str, Labels, float]

ALL: dict[str, "Counter"] = {}


class Counter:
    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        self.name, self.meaning, self.labels = f"tillwatch_{name}", meaning, labels
        self.unreported: defaultdict[Labels, float] = defaultdict(float)
        ALL[self.name] = self

    def add(self, *labels: str) -> None:
        self.unreported[labels] += 1

    def family(self, totals: Mapping[Labels, float]) -> Metric:
        family = CounterMetricFamily(self.name, self.meaning, labels=self.labels)
        for labels, value in totals.items():
            family.add_metric(labels, value)
        return family


class Histogram(Counter):
    """Kept as counts, with the bucket or "sum" as one more label."""

    _BOUNDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
    _BUCKETS = (*map(str, _BOUNDS), "+Inf")

    def observe(self, seconds: float, *labels: str) -> None:
        self.unreported[(*labels, self._BUCKETS[bisect_left(self._BOUNDS, seconds)])] += 1
        self.unreported[(*labels, "sum")] += seconds

    def family(self, totals: Mapping[Labels, float]) -> Metric:
        family = HistogramMetricFamily(self.name, self.meaning, labels=self.labels)
        for labels in sorted({key[:-1] for key in totals}):
            counts = accumulate(totals.get((*labels, bucket), 0) for bucket in self._BUCKETS)
            family.add_metric(labels, list(zip(self._BUCKETS, counts, strict=True)), totals.get((*labels, "sum"), 0))
        return family


def take() -> list[Count]:
    counts = [(name, labels, value) for name, each in ALL.items() for labels, value in each.unreported.items()]
    for each in ALL.values():
        each.unreported.clear()
    return counts


def put_back(counts: Iterable[Count]) -> None:
    for name, labels, value in counts:
        ALL[name].unreported[labels] += value


ACKNOWLEDGEMENTS = Histogram("webhook_acknowledgement_seconds", "From a delivery's headers to its 2xx.")
REJECTIONS = Counter("webhook_rejections_total", "Deliveries that got no 2xx.", "status", "code")
REQUESTS = Counter("http_requests_total", "Requests answered.", "area", "status")
CUT_OFF = Counter("http_connections_cut_total", "Connections closed for a slow or oversized request.", "code")
GATEWAY_REQUESTS = Counter("gateway_requests_total", "Requests that workers made to gateways.", "gateway", "result")
GATEWAY_SECONDS = Histogram("gateway_request_seconds", "Their time, with any wait for the budget.", "gateway")
LOGGED = Counter("log_lines_total", "Warnings and errors logged.", "level")
