"""Prometheus metrics, added up over a server's workers."""

import os
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily

from corate.service.state.overlay import View

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Telemetry:
    def __init__(self) -> None:
        self._own = CollectorRegistry()
        labels, own = ("method", "route", "status"), self._own
        self._requests = Counter("corate_requests", "Requests answered.", labels, registry=own)
        self._seconds = Histogram("corate_request_seconds", "Time to answer.", labels, buckets=_SECONDS, registry=own)
        self.stored = Counter("corate_ratings_stored", "Ratings acknowledged.", registry=own)
        self.events = Counter("corate_events_stored", "Events acknowledged.", registry=own)
        self._labelled: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}

    def record(self, method: str, route: str, status: int, seconds: float) -> None:
        key = (method, route, status)
        if key not in self._labelled:
            self._labelled[key] = self._requests.labels(*key), self._seconds.labels(*key)
        requests, times = self._labelled[key]
        requests.inc()
        times.observe(seconds)

    def report(self, view: View, refit: str | None) -> bytes:
        """`refit` is the state of the latest one, or None if the store cannot say."""
        ratings = view.recommender.ratings
        gauges = {
            "model_generation": ("The refit request that the model answers.", view.generation),
            "model_ratings": ("Ratings in the model.", len(ratings)),
            "model_users": ("Users in the model.", len(ratings.users)),
            "model_items": ("Items in the model.", len(ratings.items)),
            "store_up": ("Whether the store answers.", refit is not None),
            "refit_running": ("Whether a refit is under way.", refit == "running"),
            "refit_failed": ("Whether the latest refit failed.", refit == "failed"),
            "refit_held": ("Whether the latest refit was held back.", refit == "held"),
        }
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        counted: Any = multiprocess.MultiProcessCollector(None) if shared else self._own

        class Everything:
            def collect(self) -> Iterator[Any]:
                yield from counted.collect()
                yield from (GaugeMetricFamily(f"corate_{name}", *content) for name, content in gauges.items())

        return generate_latest(Everything())
