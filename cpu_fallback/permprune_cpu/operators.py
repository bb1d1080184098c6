"""What each operator of the table computes. `kernels/operators.cu` is its twin."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from permprune_core.arrays import Floats, Ints
from permprune_core.operators import CODES, OWN, TABLE, Operator
from permprune_core.tree import Batch

_GPLEARN_THRESHOLD = 0.001


def _finite_div(a: Floats, b: Floats) -> Floats:
    quotient = a / b
    return np.where(np.isfinite(quotient), quotient, 1.0)


def _gamma(a: float) -> float:
    try:
        return math.gamma(a) if math.isfinite(a) else math.nan
    except (ValueError, OverflowError):
        return math.nan


def _piecewise(*operands: Floats) -> Floats:
    return np.select([condition != 0 for condition in operands[1::2]], operands[::2], np.nan)


def _analytic_quotient(a: Floats, b: Floats, out: Floats) -> None:
    np.square(b, out=out)
    out += 1.0
    np.divide(a, np.sqrt(out, out=out), out=out)


def _gplearn_div(a: Floats, b: Floats, out: Floats) -> None:
    usable = np.abs(b, out=out) > _GPLEARN_THRESHOLD
    np.divide(a, b, out=out)
    if not usable.all():
        out[~usable] = 1.0


# Common enough to be worth writing without temporaries. `out` is never one of the operands.
_IN_PLACE: dict[str, Callable[..., None]] = {"aq": _analytic_quotient, "gplearn_div": _gplearn_div}

_PLAIN: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "inv": lambda a: 1.0 / a,
    "abs": np.abs,
    "square": np.square,
    "cube": lambda a: a * a * a,
    "pow": np.power,
    "sqrt": np.sqrt,
    "cbrt": np.cbrt,
    "exp": np.exp,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "floor": np.floor,
    "ceil": np.ceil,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "log_base": lambda a, b: np.log(a) / np.log(b),
    "sign": np.sign,
    "sigmoid": lambda a: 1.0 / (1.0 + np.exp(-a)),
    "sqrt_abs": lambda a: np.sqrt(np.abs(a)),
    "log_abs": lambda a: np.log(np.abs(a)),
    # np.maximum leaves the choice between 0.0 and -0.0 to the processor.
    "max": lambda a, b: np.where((a > b) | np.isnan(a), a, b),
    "min": lambda a, b: np.where((a < b) | np.isnan(a), a, b),
    "log2_abs": lambda a: np.log2(np.abs(a)),
    "log10_abs": lambda a: np.log10(np.abs(a)),
    "log1p_abs": lambda a: np.log1p(np.abs(a)),
    "pow_abs": lambda a, b: np.power(np.abs(a), b),
    "safe_log": lambda a: np.where(a > 0, np.log(a), np.nan),
    "safe_log2": lambda a: np.where(a > 0, np.log2(a), np.nan),
    "safe_log10": lambda a: np.where(a > 0, np.log10(a), np.nan),
    "safe_log1p": lambda a: np.where(a > -1, np.log1p(a), np.nan),
    "safe_pow": lambda a, b: np.where((a == 0) & (b < 0), np.nan, np.power(a, b)),
    # NumPy lacks these three, and the engine does not depend on SciPy.
    "gamma": np.vectorize(_gamma, otypes=[float]),
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "atanh_clip": lambda a: np.arctanh(np.mod(a + 1.0, 2.0) - 1.0),
    "round": np.rint,
    "mod": np.mod,
    "muladd": lambda a, b, c: a * b + c,
    "clamp": lambda a, b, c: np.where(a > c, c, np.where(a < b, b, a)),
    "relu": lambda a: np.where(a > 0, a, 0.0),
    "cond": lambda a, b: np.where(a > 0, b, 0.0),
    "if_le": lambda a, b, c, d: np.where(a <= b, c, d),
    "both_positive": lambda a, b: (a > 0) & (b > 0),
    "either_positive": lambda a, b: (a > 0) | (b > 0),
    "max_first": lambda a, b: np.where(b > a, b, a),
    "min_first": lambda a, b: np.where(b < a, b, a),
    "gplearn_inv": lambda a: np.where(np.abs(a) > _GPLEARN_THRESHOLD, 1.0 / a, 0.0),
    "gplearn_log": lambda a: np.where(np.abs(a) > _GPLEARN_THRESHOLD, np.log(np.abs(a)), 0.0),
    "finite_div": _finite_div,
    "protected_div": np.divide,
    "protected_inv": lambda a: 1.0 / a,
    "protected_log": lambda a: np.log(np.abs(a)),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "not": np.logical_not,
    "if_then_else": lambda a, b, c: np.where(a != 0, b, c),
    "piecewise": _piecewise,
}

# Correctly rounded, so an operand may be a plain number. NumPy's `power` then takes other paths.
EXACT_PAIRS: dict[int, Callable[..., Any]] = {
    CODES[name]: _IN_PLACE.get(name) or _PLAIN[name]
    for name in ("add", "sub", "mul", "div", *_IN_PLACE)
}


def compute(batch: Batch, which: Ints, operands: list[Floats], out: Floats) -> None:
    """Apply the one operator that the nodes numbered `which` share, a line for each node."""
    nodes = batch.nodes
    operator = TABLE[nodes["op"][which[0]]]
    if operator.name == "own":
        # A line at a time: the function may treat its argument as a whole column.
        for node, line, *arguments in zip(nodes[which].tolist(), out, *operands, strict=True):
            compute_line(batch, node, arguments, line)
        return
    _apply(operator, operands, out)
    if operator.protection:
        _protect(operands[-1], nodes["threshold"][which, None], nodes["value"][which, None], out)


def compute_line(batch: Batch, node: tuple[Any, ...], operands: list[Floats], out: Floats) -> None:
    op, _, _, _, column, _, fallback, threshold = node
    if op == OWN:
        out[:] = batch.own_functions[column](*operands)
        return
    _apply(TABLE[op], operands, out)
    if TABLE[op].protection:
        _protect(operands[-1], threshold, fallback, out)


def _apply(operator: Operator, operands: list[Floats], out: Floats) -> None:
    if in_place := _IN_PLACE.get(operator.name):
        in_place(*operands, out)
        return
    function = _PLAIN[operator.name]
    if len(operands) > operator.arity and function is not _piecewise:
        out[:] = reduce(function, operands)
    elif isinstance(function, np.ufunc):
        function(*operands, out=out)
    else:
        out[:] = function(*operands)


def _protect(
    guarded: Floats, threshold: Floats | float, fallback: Floats | float, out: Floats
) -> None:
    np.copyto(out, fallback, where=np.abs(guarded) <= threshold)
