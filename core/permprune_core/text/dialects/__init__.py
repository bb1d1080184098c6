"""The table of dialects: each one's notation, and what its names compute."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from permprune_core.text.dialect import Dialect, Scope
from permprune_core.text.dialects import excel, infix, json, prefix, sklearn, typed
from permprune_core.text.dialects.infix import ARITHMETIC, COMPARISONS
from permprune_core.trees.errors import TreeError
from permprune_core.trees.operators import FUNCTIONS
from permprune_core.trees.progress import checkpoint

DialectName = Literal[
    "gplearn", "deap", "operon", "pysr", "lisp", "infix", "excel", "sklearn", "json"
]
# Their trees are objects, and may be decision trees, whose classes and categories may be text.
OBJECT_DIALECTS: tuple[DialectName, ...] = ("sklearn", "json")
_LONGEST_RETRIED = 20_000  # characters; each other dialect costs another reading
_TRIGONOMETRY = "sin cos tan asin acos atan sinh cosh tanh"


def _ours(names: str, spelling: str = "{}") -> dict[str, str]:
    """Maps each of these operators to itself, by our name for it or by a pattern of that."""
    return {spelling.format(name): name for name in names.split()}


_EXCEL = {
    **ARITHMETIC,
    **COMPARISONS,
    **_ours(f"abs exp sqrt {_TRIGONOMETRY} sech asinh acosh atanh sign mod log10 gamma erf erfc"),
    **_ours("max min and or xor not"),
    **{"ln": "log", "log": "log10", "power": "pow", "sum": "add", "product": "mul"},
    **{"int": "floor", "if": "if_then_else"},
}

DIALECTS: dict[DialectName, Dialect] = {
    "gplearn": Dialect(
        "gplearn",
        prefix.GplearnNotation,
        functions={
            **_ours("add sub mul neg abs sin cos tan max min"),
            **{"div": "gplearn_div", "inv": "gplearn_inv", "log": "gplearn_log"},
            **{"sqrt": "sqrt_abs", "sig": "sigmoid"},
        },
        position_prefixes=("X",),
        arithmetic=("add", "sub", "mul", "div"),
        variadic=False,
    ),
    # DEAP defines no operators. These are the names of its examples, and those of Python's
    # `operator` and `math` that need no protection.
    "deap": Dialect(
        "deap",
        prefix.DeapNotation,
        functions={
            **_ours("add sub mul neg sin cos"),
            **_ours("add sub mul neg sin cos", "v{}"),
            **_ours("abs tan tanh atan exp if_then_else lt le gt ge eq ne xor"),
            **_ours("and or not", "{}_"),
            **{"max": "max_first", "min": "min_first", "protectedDiv": "protected_div"},
        },
        reserved=("div", "log", "sqrt"),
        position_prefixes=("ARG", "IN"),
        terminals={"True": True, "False": False},
        truth_values=("False", "True"),
        variadic=False,
    ),
    "operon": Dialect(
        "operon",
        infix.BracketedNotation,
        functions={
            **_ours(f"abs exp log sqrt cbrt {_TRIGONOMETRY} ceil floor log1p square aq pow"),
            **ARITHMETIC,
            **{"max": "max_first", "min": "min_first", "fmax": "max_first", "fmin": "min_first"},
            **{"logabs": "log_abs", "sqrtabs": "sqrt_abs", "powabs": "pow_abs"},
        },
        position_prefixes=("X",),
        first_position=1,
        arithmetic=(*ARITHMETIC, "sqrt", "exp", "log", "sin", "cos", "tanh"),
        bare_whole_numbers=True,
        tolerance=1e-2,  # it computes in float32
    ),
    "pysr": Dialect(
        "pysr",
        infix.PysrNotation,
        functions={
            **(ARITHMETIC | {"^": "safe_pow", "**": "safe_pow"} | COMPARISONS),
            **_ours(f"neg inv abs square cube sqrt cbrt exp {_TRIGONOMETRY} asinh acosh atanh"),
            **_ours("atanh_clip erf erfc gamma sign floor ceil round mod max min relu cond muladd"),
            **_ours("clamp sub div sqrt_abs log_abs log2_abs log10_abs log1p_abs pow_abs"),
            **_ours("sqrt asin acos acosh atanh", "safe_{}"),
            **{name: f"safe_{name}" for name in ("log", "log2", "log10", "log1p", "pow")},
            **_ours("safe_log safe_log2 safe_log10 safe_log1p safe_pow"),
            **{"plus": "add", "mult": "mul", "fma": "muladd", "sqrtm": "sqrt_abs"},
            **{"greater": "gt", "less": "lt", "greater_equal": "ge", "less_equal": "le"},
            **{"logical_and": "both_positive", "logical_or": "either_positive"},
        },
        first_position_varies=True,
        position_prefixes=("x",),
        arithmetic=("+", "-", "*", "/"),
        terminals={"Inf": math.inf, "Inf32": math.inf, "NaN": math.nan, "NaN32": math.nan},
        tolerance=1e-2,  # it computes in float32 by default
    ),
    "lisp": Dialect(
        "lisp",
        prefix.LispNotation,
        functions={
            **{"+": "add", "-": "sub", "*": "mul", "/": "div", "expt": "pow", "pow": "pow"},
            **{"%": "protected_div", "rlog": "protected_log", "srt": "sqrt_abs", "iflte": "if_le"},
            **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "=": "eq", "/=": "ne"},
            "if": "if_then_else",
            **_ours("neg abs exp log sqrt sin cos tan tanh atan max min and or not"),
        },
        overloads={"-": {1: "neg"}, "/": {1: "inv"}, "log": {2: "log_base"}},
        first_position_varies=True,
        position_prefixes=("x", "X"),
        arithmetic=("+", "-", "*", "/"),
        signs_are_binary=False,
        terminals={"pi": math.pi},
    ),
    "infix": Dialect(
        "infix",
        typed.TypedNotation,
        functions={
            **{name: name for name in FUNCTIONS},
            **(ARITHMETIC | {"**": "pow"} | COMPARISONS),
            **{name.capitalize(): name for name in ("abs", "max", "min", "eq", "ne", "piecewise")},
            **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
            **{"&": "and", "|": "or", "ln": "log", "ceiling": "ceil"},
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
        overloads={"log": {2: "log_base"}},
        first_position_varies=True,
        position_prefixes=("x", "X"),
        arithmetic=(*ARITHMETIC, "sqrt", "exp", "log", "sin", "cos", "tanh"),
        bare_whole_numbers=True,
        terminals={
            **{"pi": math.pi, "E": math.e, "True": True, "False": False},
            **{"oo": math.inf, "inf": math.inf, "nan": math.nan, "zoo": math.nan},
        },
        truth_values=("False", "True"),
    ),
    "excel": Dialect(
        "excel",
        excel.ExcelNotation,
        functions={name.upper(): operator for name, operator in _EXCEL.items()} | _EXCEL,
        reserved=tuple(FUNCTIONS),  # its ROUND and FLOOR are not ours, and it lacks the rest
        overloads={"LOG": {2: "log_base"}, "log": {2: "log_base"}},
        position_prefixes=("x", "X"),
        arithmetic=(*ARITHMETIC, "SQRT", "EXP", "LN", "SIN", "COS", "TANH"),
        bare_whole_numbers=True,
        terminals={"PI()": math.pi, "NA()": math.nan, "TRUE()": True, "FALSE()": False},
        truth_values=("FALSE()", "TRUE()"),
    ),
    "sklearn": Dialect("sklearn", sklearn.SklearnNotation, functions={}),
    "json": Dialect(
        "json",
        json.JsonNotation,
        functions={name: name for name in FUNCTIONS},
        arithmetic=("add", "sub", "mul", "div"),
    ),
}


def suggest_other_dialects(
    errors: Mapping[int, TreeError], sources: Sequence[object], scope: Scope
) -> dict[int, TreeError]:
    """Returns the errors of the texts that read in other dialects, with those dialects' names."""
    readers = {
        name: Scope(dialect, scope.width, scope.names, scope.operators, scope.constants).notation()
        for name, dialect in DIALECTS.items()
        if errors and name not in (scope.dialect.name, *OBJECT_DIALECTS)
    }
    found = {}
    for number, error in errors.items():
        if not isinstance(text := sources[number], str) or len(text) > _LONGEST_RETRIED:
            continue
        able = []
        for name, reader in readers.items():
            with suppress(TreeError):
                reader.read(text)
                able.append(f"`{name}`")
            checkpoint()
        if able and not any(name in error.message for name in able):
            listed = " or ".join(filter(None, [", ".join(able[:-1]), able[-1]]))
            found[number] = TreeError(error.code, f"{error.message} It reads in dialect {listed}.")
    return found
