"""SymPy's `simplify` on a sample of the same trees, with a time limit for each."""

import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import sympy

import permprune
from benchmarks import quality
from benchmarks.corpus import Model
from permprune_core.trees.options import Options
from permprune_cpu import numpy_backend

TIME_LIMIT = 5  # seconds
SAMPLE = 10
_Model = TypeVar("_Model", bound=Model)


class _OutOfTime(BaseException):
    """Not an Exception, which SymPy would catch in places."""


def _expire(*_: Any) -> None:
    raise _OutOfTime


@dataclass(frozen=True)
class Simplified:
    seconds: float  # the limit, if it ran out of time
    nodes_before: int
    nodes_after: int  # as before, if it failed
    failed: bool
    changed: bool
    tree: str  # in dialect infix; the submitted one, if it failed


def sample_of(models: Sequence[_Model]) -> list[_Model]:
    return [models[at] for at in np.linspace(0, len(models) - 1, SAMPLE).round().astype(int)]


def in_infix(model: Model) -> str:
    options: dict[str, Any] = {"dialect": model.dialect, "columns": model.test.names}
    [result] = permprune.evaluate(model.tree, model.test.X[:1], outputs=["infix"], **options)
    return str((result.outputs or {})["infix"])


def simplified(model: Model) -> Simplified:
    """A result that dialect infix cannot read, such as a complex number, counts as a failure."""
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
        return Simplified(elapsed, before.nodes, before.nodes, True, False, in_infix(model))
    ours, theirs = (np.array(each.predictions, dtype=np.float64) for each in (before, after))
    same = np.allclose(theirs, ours, rtol=1e-6, atol=1e-9, equal_nan=True)
    return Simplified(elapsed, before.nodes, after.nodes, False, not same, text)


def report() -> None:
    print("| Models | `simplify`: cut | Failed | Changed predictions | permprune: cut |")
    print("|---" * 5 + "|")
    backend = numpy_backend()
    for name, models, _ in quality.groups(backend):
        if name.endswith(("useful", " 20 rows")):
            results = [simplified(model) for model in sample_of(models)]
            cut = 1 - sum(r.nodes_after for r in results) / sum(r.nodes_before for r in results)
            failed, changed = sum(r.failed for r in results), sum(r.changed for r in results)
            ours = quality.score(backend, sample_of(models), Options()).cut
            print(
                f"| {name} | {cut:.0%} | {failed} of {SAMPLE} | {changed} | {ours:.0%} |",
                flush=True,
            )
