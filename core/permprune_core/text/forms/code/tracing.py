"""Turns the operator table's NumPy functions into source text, by calling them on their names."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from permprune_core.trees.operators import FUNCTIONS, PARAMETERS

_SIGNS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "bitwise_and": "&"},
    **{"bitwise_or": "|", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!="},
}


@dataclass(frozen=True, eq=False)
class Traced(NDArrayOperatorsMixin):
    """Stands in for an array. Whatever NumPy is asked to do with it is written down."""

    text: str
    is_atom: bool = True

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> "Traced":
        if sign := _SIGNS.get(ufunc.__name__):
            return Traced(f" {sign} ".join(_text(each, True) for each in operands), False)
        return self.__array_function__(ufunc, (), operands, {})

    def __array_function__(self, function: Any, types: Any, operands: Any, _: Any) -> "Traced":
        return Traced(f"np.{function.__name__}({', '.join(map(_text, operands))})")


def _text(operand: Traced | float, as_atom: bool = False) -> str:
    if not isinstance(operand, Traced):
        return python_number(operand)
    return f"({operand.text})" if as_atom and not operand.is_atom else operand.text


def python_number(value: float) -> str:
    return (
        repr(float(value))
        if math.isfinite(value)
        else repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    )


@cache
def numpy_source(name: str) -> str:
    """Its result as floats, from `a`, `b` and so on, and any `threshold` and `fallback`."""
    operator = FUNCTIONS[name]
    if operator.python:
        return operator.python
    assert operator.numpy is not None
    operands = list(map(Traced, PARAMETERS[: operator.arity]))
    result = operator.numpy(*operands)
    if operator.protection:
        is_guarded = operator.is_guarded(operands[-1], Traced("threshold"))
        result = Traced(f"np.where({is_guarded.text}, fallback, {result.text})")
    with np.errstate(all="ignore"):
        gives_truth = operator.numpy(*np.ones((operator.arity, 1))).dtype == np.bool_
    return f"np.where({result.text}, 1.0, 0.0)" if gives_truth else result.text
