"""What /metrics reports."""

import logging

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

log = logging.getLogger("permprune")
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800)


def configure() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"permprune_{name}", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str) -> Histogram:
            return Histogram(f"permprune_{name}", meaning, registry=registry, buckets=_SECONDS)

        self.requests = counter("requests", "Requests answered.", "route", "status")
        self.restarts = counter("worker_restarts", "Workers that stopped unasked.")
        self.queue_depth = Gauge(
            "permprune_queue_depth", "Requests waiting or computing.", registry=registry
        )
        self._trees = counter("trees", "Trees pruned or evaluated.")
        self._tests = counter("tests", "Permutation tests run.")
        self._waiting = seconds("waiting_seconds", "Time in the worker without a turn.")
        self._computing = seconds("computing_seconds", "Time on the back end.")

    def record(self, usage: dict[str, float]) -> None:
        self._trees.inc(usage.get("trees", 0))
        self._tests.inc(usage.get("tests", 0))
        self._waiting.observe(usage["waiting"])
        self._computing.observe(usage["computing"])
