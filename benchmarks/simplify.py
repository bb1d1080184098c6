"""SymPy's `simplify` on a sample of the same trees, with a time limit for each."""

import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

import permprune
from benchmarks import quality
from benchmarks.corpus import Model
from benchmarks.printing import print_header, print_row
from permprune_cpu import numpy_backend

TIME_LIMIT = 5  # seconds
SAMPLE = 10


class _OutOfTime(BaseException):
    """Stops SymPy, which would catch an Exception in places."""


def _expire(*_: Any) -> None:
    raise _OutOfTime


@dataclass(frozen=True)
class Simplified:
    seconds: float  # the limit, if it ran out of time
    nodes_before: int
    nodes_after: int  # as before, if it failed
    failed: bool
    changed: bool


def sample_of(models: Sequence[Model]) -> list[Model]:
    return [models[at] for at in np.linspace(0, len(models) - 1, SAMPLE).round().astype(int)]


def simplified(model: Model) -> Simplified:
    """Runs `simplify`. A result that dialect infix cannot read, such as a complex one, fails."""
    X, names = model.test.X, model.test.names
    options: dict[str, Any] = {"columns": names, "predictions": True, "backend": "cpu"}
    [before] = permprune.evaluate(model.tree, X, dialect=model.dialect, **options)
    # On one row the default rule makes no edit, which leaves the tree to convert.
    [whole] = permprune.prune(model.tree, X[:1], [0], dialect=model.dialect, columns=names)
    assert before.nodes is not None

    signal.signal(signal.SIGALRM, _expire)
    signal.alarm(TIME_LIMIT)
    start, text = time.perf_counter(), ""
    try:
        real = {sympy.Symbol(name): sympy.Symbol(name, real=True) for name in names or ()}
        text = str(sympy.simplify(whole.to_sympy().xreplace(real)))
    except (_OutOfTime, Exception):
        pass
    finally:
        signal.alarm(0)
    elapsed = min(time.perf_counter() - start, TIME_LIMIT)

    [after] = permprune.evaluate(text, X, dialect="infix", **options)
    if after.nodes is None:
        return Simplified(elapsed, before.nodes, before.nodes, failed=True, changed=False)
    ours, theirs = (np.array(each.predictions, dtype=np.float64) for each in (before, after))
    same = np.allclose(theirs, ours, rtol=1e-6, atol=1e-9, equal_nan=True)
    return Simplified(elapsed, before.nodes, after.nodes, failed=False, changed=not same)


def report() -> None:
    print_header("Models", "Cut", "Failed", "Changed predictions")
    for name, models, _ in quality.groups(numpy_backend()):
        if name.endswith(("useful", " 20 rows")):
            results = [simplified(model) for model in sample_of(models)]
            cut = 1 - sum(r.nodes_after for r in results) / sum(r.nodes_before for r in results)
            failed, changed = sum(r.failed for r in results), sum(r.changed for r in results)
            print_row(name, f"{cut:.0%}", f"{failed} of {SAMPLE}", changed)
