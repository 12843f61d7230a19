"""A Prometheus histogram that takes whole arrays: the client's own costs a call for each value."""

from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client import CollectorRegistry
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString


class ArrayHistogram:
    """Written by one thread, scraped by any."""

    def __init__(self, name: str, meaning: str, edges: Sequence[float], registry: CollectorRegistry) -> None:
        self._name, self._meaning = name, meaning
        self._edges = np.array([*edges, np.inf])
        # Replaced as a pair, so that a scrape sees counts and a sum that belong together.
        self._totals = (np.zeros(len(self._edges), np.int64), 0.0)
        registry.register(self)

    def observe(self, values: np.ndarray) -> None:
        counts, total = self._totals
        added = np.bincount(self._edges.searchsorted(values), minlength=len(counts))
        self._totals = (counts + added, total + float(values.sum()))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._totals
        buckets = list(zip(map(floatToGoString, self._edges), counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._meaning, buckets, total)

    describe = collect
