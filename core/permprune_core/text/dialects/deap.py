"""DEAP's `str(individual)`.

DEAP defines no operators. These are the names of its examples, and those of Python's `operator`
and `math` that need no protection. A `div`, `log` or `sqrt` is always the user's own.
"""

import re

from permprune_core.text.builder import Symbol
from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.calls import CallNotation

_NUMPY_SCALAR = r"np\.(?:float|u?int)(?:8|16|32|64)\(([^(),]*)\)|np\.(True|False)_"
_numpy_scalar = re.compile(_NUMPY_SCALAR)
_VECTORISED = ("add", "sub", "mul", "neg", "sin", "cos")


class _Notation(CallNotation):
    TOKEN = r"np\.\w{1,8}\([^(),]*\)|" + CallNotation.TOKEN
    UNUSUAL = r"np\."

    def resolve_leaf(self, text: str) -> Symbol:
        # DEAP prints NumPy's scalars in a form that it cannot load, so the wrapper is dropped.
        if scalar := _numpy_scalar.fullmatch(text):
            text = (scalar[1] or scalar[2] or "").strip()
        return super().resolve_leaf(text)


DIALECT = Dialect(
    "deap",
    _Notation,
    functions={
        **{name: name for name in _VECTORISED},
        **{f"v{name}": name for name in _VECTORISED},
        **{name: name for name in ("abs", "tan", "tanh", "atan", "exp", "if_then_else")},
        **{name: name for name in ("lt", "le", "gt", "ge", "eq", "ne", "xor")},
        "and_": "and",
        "or_": "or",
        "not_": "not",
        "max": "max_first",
        "min": "min_first",
        "protectedDiv": "protected_div",
    },
    reserved=("div", "log", "sqrt"),
    position_prefixes=("ARG", "IN"),
    terminals={"True": True, "False": False},
    truth_values=("False", "True"),
    variadic=False,
)
