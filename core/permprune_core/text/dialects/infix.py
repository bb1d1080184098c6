"""Ordinary mathematical notation, as Python and SymPy write it. Nothing is protected."""

import math

from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.algebra import ARITHMETIC, COMPARISONS
from permprune_core.text.dialects.typed import TypedNotation
from permprune_core.trees.operators import FUNCTIONS

DIALECT = Dialect(
    "infix",
    TypedNotation,
    functions={
        **{name: name for name in FUNCTIONS},
        **ARITHMETIC,
        **COMPARISONS,
        **{name.capitalize(): name for name in ("abs", "max", "min", "eq", "ne", "piecewise")},
        **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
        "&": "and",
        "|": "or",
        "ln": "log",
        "ceiling": "ceil",
        # HeuristicLab's, Eureqa's, Mathematica's and NumPy's names.
        **{"sqr": "square", "cuberoot": "cbrt", "logabs": "log_abs", "sqrtabs": "sqrt_abs"},
        **{"logistic": "sigmoid", "logreg": "sigmoid", "expit": "sigmoid", "sum": "add"},
        **{"plus": "add", "times": "mul", "power": "pow", "subtract": "sub", "divide": "div"},
        **{"multiply": "mul", "negative": "neg", "reciprocal": "inv", "where": "if_then_else"},
        **{"maximum": "max", "minimum": "min", "fabs": "abs", "absolute": "abs"},
        # R's and gnuplot's.
        **{"ifelse": "if_then_else", "if_else": "if_then_else"},
        **{"pmax": "max", "pmin": "min", "sgn": "sign"},
    },
    overloads={("log", 2): "log_base"},
    first_position_varies=True,
    position_prefixes=("x", "X"),
    arithmetic=("+", "-", "*", "/", "^", "sqrt", "exp", "log", "sin", "cos", "tanh"),
    bare_whole_numbers=True,
    terminals={
        "pi": math.pi,
        "E": math.e,
        "oo": math.inf,
        "inf": math.inf,
        "nan": math.nan,
        "zoo": math.nan,
        "True": True,
        "False": False,
    },
    truth_values=("False", "True"),
)
