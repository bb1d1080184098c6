"""Finds the formula of a Python function, by calling it on stand-ins that note what is done."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from permprune_core.text.definitions import read_definitions
from permprune_core.trees.definition import Definition
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS

_LONGEST = 4000  # characters; a value that is used twice doubles the text
_FORMULAS: dict[Any, str] = {
    **{
        operator.numpy: f"{name}({', '.join(['{}'] * operator.arity)})"
        for name, operator in reversed(FUNCTIONS.items())
        if isinstance(operator.numpy, np.ufunc) and not operator.protection
    },
    np.positive: "{}",
    np.fabs: "abs({})",
    np.sign: "sign({})",
    np.exp2: "pow(2, {})",
    np.maximum: "max({}, {})",
    np.minimum: "min({}, {})",
    np.hypot: "sqrt(add(square({}), square({})))",
    np.bitwise_and: "and({}, {})",
    np.bitwise_or: "or({}, {})",
    np.invert: "not({})",
    np.isfinite: "lt(abs({}), 1e999)",
    np.isnan: "ne({0}, {0})",
    np.where: "if_then_else({}, {}, {})",
    np.clip: "min(max({}, {}), {})",
}


class _StandIn(NDArrayOperatorsMixin):
    def __init__(self, formula: str) -> None:
        self.formula = formula

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        [target] = options.pop("out", [None])
        if method != "__call__" or options or not isinstance(target, _StandIn | None):
            return NotImplemented
        result = _applied(ufunc, operands)
        if target is not None:  # as in `a += 1`
            target.formula = result.formula
        return result if target is None else target

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return NotImplemented if options else _applied(function, operands)

    def __bool__(self) -> bool:
        raise TypeError("a branch cannot be traced")


def _applied(function: Any, operands: tuple[Any, ...]) -> _StandIn:
    if len(formula := _FORMULAS[function].format(*map(_text_of, operands))) > _LONGEST:
        raise ValueError("the formula is too long")
    return _StandIn(formula)


def _text_of(value: Any) -> str:
    if isinstance(value, _StandIn):
        return value.formula
    if not isinstance(value, Real):
        raise TypeError("it is no number")
    return repr(float(value)).replace("inf", "1e999")


def traced(function: Callable[..., Any], arity: int) -> Definition | None:
    """Returns what the function seems to compute, if it is made of NumPy's arithmetic."""
    names = PARAMETERS[:arity]
    try:
        formula = _text_of(function(*map(_StandIn, names)))
        return read_definitions({f"traced({', '.join(names)})": formula}, {}, {})["traced"]
    except Exception:  # whatever the user's code makes of a stand-in
        return None
