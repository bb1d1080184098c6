"""The log and the metrics. They hold request ids and counts, and nothing that a user sent."""

import logging

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

log = logging.getLogger("permprune")

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"permprune_{name}", meaning, labels, registry=REGISTRY)


def _histogram(name: str, meaning: str) -> Histogram:
    return Histogram(f"permprune_{name}", meaning, registry=REGISTRY, buckets=_SECONDS)


REQUESTS = _counter("requests", "Requests answered.", "route", "status")
RESTARTS = _counter("worker_restarts", "Workers that stopped unasked.")
QUEUE_DEPTH = Gauge("permprune_queue_depth", "Requests waiting or computing.", registry=REGISTRY)
TREES = _counter("trees", "Trees pruned or evaluated.")
TESTS = _counter("tests", "Permutation tests run.")
WAITING = _histogram("waiting_seconds", "Time in the worker without a turn.")
COMPUTING = _histogram("computing_seconds", "Time on the back end.")


def log_to_standard_error() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
