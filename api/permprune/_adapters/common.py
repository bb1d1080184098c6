"""What the adapters share: the call's rows and options, and running the engine."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np

from permprune._answers import answer_prune, answered
from permprune._arguments import PruneOptions, as_array, prune_request
from permprune._backends import BackendName, choose_backend
from permprune._errors import BackendError, ModelError, RequestError
from permprune._requests import PruneRequest
from permprune._results import PruneResult
from permprune_core.tree import ABSENT, BOOLEAN, prefix_order

OWN = "own"  # as a value of `operators`: call the model's own function


def is_instance(model: object, qualified_name: str) -> bool:
    """If the class's module was never imported, the model cannot be one."""
    module, _, name = qualified_name.rpartition(".")
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


@dataclass(frozen=True)
class Call:
    X: Any
    y: Any
    options: Mapping[str, Any]
    backend: BackendName
    pset: Any

    def mapped(self, on_X: Callable[[Any], Any], on_y: Callable[[Any], Any]) -> "Call":
        """With the validation and the holdout rows both converted."""
        options = dict(self.options)
        if isinstance(holdout := options.get("holdout"), tuple | list) and len(holdout) > 1:
            options["holdout"] = (on_X(holdout[0]), on_y(holdout[1]), *holdout[2:])
        return replace(self, X=on_X(self.X), y=on_y(self.y), options=options)

    def through(self, steps: Sequence[Any]) -> "Call":
        """As a pipeline's last step sees the rows. Samplers act only while fitting."""
        call = self
        for step in steps:
            if step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
                call = call.mapped(step.transform, lambda y: y)
        return call

    def by_position(self, width: int, fitted_names: Sequence[str] | None) -> "Call":
        """Frames as plain arrays, once their columns are known to be in the model's order."""

        def checked(X: Any) -> Any:
            names = _frame_names(X)
            if fitted_names is not None and names is not None and names != list(fitted_names):
                raise RequestError(
                    f"X: the model takes the columns {list(fitted_names)}, not {names}"
                )
            array = as_array(X)
            if getattr(array, "ndim", 0) == 2 and array.shape[1] != width:
                raise RequestError(f"X: the model takes {width} columns, not {array.shape[1]}")
            return array

        names = _frame_names(self.X) or (None if fitted_names is None else list(fitted_names))
        call = self.mapped(checked, lambda y: y)
        return replace(call, options={"columns": names, **call.options})

    def uses_own(self, name: str) -> bool:
        return (self.options.get("operators") or {}).get(name) == OWN

    def request(self, dialect: str, width: int, **defaults: Any) -> PruneRequest:
        """Checked, and still without its trees."""
        options = defaults | {
            key: value for key, value in self.options.items() if value is not None
        }
        if operators := options.get("operators"):
            options["operators"] = {name: rule for name, rule in operators.items() if rule != OWN}
        request = prune_request([], self.X, self.y, dialect, cast(PruneOptions, options))
        if request.data.X.shape[1] != width:
            raise RequestError(f"X: the model takes {width} columns, not {request.data.X.shape[1]}")
        return request

    def run(self, request: PruneRequest) -> list[PruneResult]:
        name = self.backend
        if request.scope.own_functions:
            if name == "cuda":
                raise BackendError(
                    "The model has functions of its own, which only the CPU can call."
                )
            name = "numpy"
        results = answered(answer_prune, choose_backend(name, request).backend, request).results
        for result in results:
            if result.error:
                raise ModelError(result.error.message)
        return results


def _frame_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def surviving(
    results: Sequence[PruneResult],
    programs: Sequence[Sequence[Any]],
    constant: Callable[[Any, float], Any],
) -> list[list[Any]]:
    """A library's own prefix-order nodes after the edits. `constant` replaces a node by a value."""
    pruning = results[0]._origin.pruning
    assert pruning is not None
    [(group, batch)] = pruning.groups
    prefix = batch.nodes.take(prefix_order(batch.nodes))
    own = [node for number in group.numbers for node in programs[number]]
    places = group.batch.offsets[batch.tree] + prefix["origin"]
    nodes = [own[place] for place in places.tolist()]
    new = np.flatnonzero(prefix["label"] == ABSENT)
    for at, (kind, value) in zip(
        new.tolist(), prefix[["type", "value"]][new].tolist(), strict=True
    ):
        nodes[at] = constant(nodes[at], bool(value) if kind == BOOLEAN else value)
    return [nodes[first:stop] for first, stop in pairwise(batch.offsets.tolist())]
