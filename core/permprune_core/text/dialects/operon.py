"""Operon's `get_model_string`. Nothing is protected, and the first column is X1."""

from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.algebra import BracketedNotation

_PLAIN = "abs exp log sqrt cbrt sin cos tan asin acos atan sinh cosh tanh ceil floor".split()

DIALECT = Dialect(
    "operon",
    BracketedNotation,
    functions={
        **{name: name for name in (*_PLAIN, "log1p", "square", "aq", "pow")},
        **{"+": "add", "-": "sub", "*": "mul", "/": "div", "^": "pow"},
        **{"max": "max_first", "min": "min_first", "fmax": "max_first", "fmin": "min_first"},
        **{"logabs": "log_abs", "sqrtabs": "sqrt_abs", "powabs": "pow_abs"},
    },
    position_prefixes=("X",),
    first_position=1,
    arithmetic=("+", "-", "*", "/", "^", "sqrt", "exp", "log", "sin", "cos", "tanh"),
    bare_whole_numbers=True,
    tolerance=1e-2,  # it computes in float32
)
