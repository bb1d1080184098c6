"""Traces each input of a Pipeline's last step back to the user's own columns and units."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from permprune_core.text.dialect import Unit

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def is_instance(model: object, qualified_name: str) -> bool:
    """Tests for another library's class, which cannot have instances unless it is imported."""
    module, _, name = qualified_name.rpartition(".")
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


@dataclass(frozen=True)
class Input:
    name: str
    unit: Unit | None  # None once the values are no longer a scaled column of the user's
    place: int | None = None  # of that column


def is_passed_over(step: Any) -> bool:
    """Returns whether a step does nothing to new rows. A sampler acts only while fitting."""
    return step in (None, "passthrough") or hasattr(step, "fit_resample")


def trace_inputs(steps: Sequence[Any], given: list[str], defaults: list[str]) -> list[Input]:
    """Returns the inputs after the steps, which were `given` columns of these names."""
    inputs = [Input(name, Unit(), at) for at, name in enumerate(given)]
    traced = _after_each(steps, inputs) if inputs else None
    if traced is None or len(traced) != len(defaults):  # a step does not say what it gives
        traced = [
            Input(name, None) for name in (given if len(given) == len(defaults) else defaults)
        ]
    uses: Counter[str] = Counter()
    for at, each in enumerate(traced):
        name = each.name if each.unit else f"transformed_{each.name}"
        uses[name] += 1
        traced[at] = replace(each, name=name if uses[name] == 1 else f"{name}_{uses[name]}")
    return traced


def _after_each(steps: Sequence[Any], inputs: list[Input]) -> list[Input] | None:
    for step in steps:
        if (after := _after(step, inputs)) is None:
            return None
        inputs = after
    return inputs


def _after(step: Any, inputs: list[Input]) -> list[Input] | None:
    if is_passed_over(step):
        return inputs
    if is_instance(step, "sklearn.pipeline.Pipeline"):
        return _after_each([inner for _, inner in step.steps], inputs)
    if is_instance(step, "sklearn.compose.ColumnTransformer"):
        return _after_parts(step, inputs)
    if is_instance(step, "sklearn.preprocessing.FunctionTransformer") and step.func is None:
        return inputs
    if is_instance(step, "sklearn.feature_selection.SelectorMixin"):
        return [inputs[at] for at in step.get_support(indices=True)]
    is_scaler = any(is_instance(step, f"sklearn.preprocessing.{name}") for name in _SCALERS)
    if is_scaler and not getattr(step, "clip", False):
        return _scaled(step, inputs)
    names = _names_out(step, inputs)
    is_imputer = is_instance(step, "sklearn.impute._base._BaseImputer")  # it keeps what is there
    kept = {each.name: each for each in inputs if is_imputer}
    return None if names is None else [kept.get(name, Input(name, None)) for name in names]


def _after_parts(step: Any, inputs: list[Input]) -> list[Input] | None:
    found: list[Input] = []
    for name, part, _ in step.transformers_:
        own = [inputs[at] for at in step._transformer_to_input_indices[name]]
        if own and part != "drop":
            if (after := _after(part, own)) is None:
                return None
            weight = (step.transformer_weights or {}).get(name, 1)
            found += after if weight == 1 else [replace(each, unit=None) for each in after]
    return found


def _scaled(scaler: Any, inputs: list[Input]) -> list[Input]:
    # A wide step keeps the difference exact beside a large offset.
    step = 2.0**100
    offsets, far = np.asarray(scaler.inverse_transform(np.outer([0, step], np.ones(len(inputs)))))
    own = map(Unit, ((far - offsets) / step).tolist(), offsets.tolist())
    return [
        replace(each, unit=each.unit and each.unit.after(unit))
        for each, unit in zip(inputs, own, strict=True)
    ]


def _names_out(step: Any, inputs: list[Input]) -> list[str] | None:
    names = [each.name for each in inputs]
    if not hasattr(step, "get_feature_names_out"):
        return None
    # A step that was fitted on a frame insists on the names that it saw.
    seen = list(getattr(step, "feature_names_in_", names))
    renamed = dict(zip(seen, names, strict=False))
    return [renamed.get(name, str(name)) for name in step.get_feature_names_out(seen)]
