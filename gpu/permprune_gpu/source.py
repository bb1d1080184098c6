"""The kernels' source, under a header generated from the core so that no number is kept twice."""

from importlib.resources import files
from typing import Any, get_args

import numpy as np

from permprune_core import backend
from permprune_core.operators import FUNCTIONS, PARAMETERS, TABLE, Operator
from permprune_core.options import Metric
from permprune_core.pruning.edits import NO_SOURCE
from permprune_core.tree import DECISION_NODE, NODE

# A fused multiply-add rounds once where NumPy rounds twice, which could flip a tie.
COMPILER_OPTIONS = ("--std=c++17", "--fmad=false")

LOSS_CODES: dict[Metric, int] = {name: code for code, name in enumerate(get_args(Metric))}

_FILES = (
    "common operators forward reductions suggest vary losses decisions likeness flips counting"
).split()
_C_TYPES = {"float64": "double", "int32": "int", "int16": "short"}


def _struct(name: str, record: np.dtype[Any]) -> str:
    fields = " ".join(f"{_C_TYPES[record[field].name]} {field};" for field in record.names or ())
    check = f'static_assert(sizeof({name}) == {record.itemsize}, "{name} must not be padded");'
    return f"struct {name} {{ {fields} }}; {check}"


def _case(operator: Operator) -> str:
    guard = f"fabs({PARAMETERS[operator.arity - 1]}) <= node.threshold ? node.value : "
    return (
        f"case OP_{operator.name.upper()}: return {guard * bool(operator.protection)}{operator.c};"
    )


def _header() -> str:
    integers = {
        **{f"OP_{operator.name}": code for code, operator in enumerate(TABLE)},
        **{f"LOSS_{name.replace('-', '_')}": code for name, code in LOSS_CODES.items()},
        **{f"SCHEME_{scheme.name}": scheme.value for scheme in backend.Scheme},
        "NO_SOURCE": NO_SOURCE,
        "EXACT_BITS": backend.EXACT_BITS,
    }
    reals = {
        "SPREAD_TOLERANCE": backend.SPREAD_TOLERANCE,
        "RELATIVE_TOLERANCE": backend.RELATIVE_TOLERANCE,
        "LEAST_SHARE": backend.LEAST_SHARE,
        "ALLOWANCE_CAP": backend.ALLOWANCE_CAP,
    }
    return "\n".join(
        [
            *(f"enum {{ {name.upper()} = {value} }};" for name, value in integers.items()),
            *(f"constexpr double {name} = {value!r};" for name, value in reals.items()),
            "#define OPERATOR_CASES " + " ".join(map(_case, FUNCTIONS.values())),
            _struct("Node", NODE),
            _struct("Decision", DECISION_NODE),
        ]
    )


def kernel_source() -> str:
    folder = files("permprune_gpu") / "kernels"
    parts = [
        f'#line 1 "{name}.cu"\n' + (folder / f"{name}.cu").read_text(encoding="utf-8")
        for name in _FILES
    ]
    return "\n".join([_header(), *parts])
