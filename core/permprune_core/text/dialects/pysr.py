"""Equations of PySR and SymbolicRegression.jl, from a file or from the console."""

import math
import re
from dataclasses import replace

from permprune_core.text.builder import Symbol
from permprune_core.text.compiled import Grammar
from permprune_core.text.dialect import Dialect
from permprune_core.text.dialects.algebra import ARITHMETIC, COMPARISONS, BracketedNotation

_JULIA_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEf][-+]?[0-9]+)?"
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_PLAIN = (
    "neg inv abs square cube sqrt cbrt exp sin cos tan asin acos atan sinh cosh tanh asinh acosh "
    "atanh atanh_clip erf erfc gamma sign floor ceil round mod max min relu cond muladd clamp "
    "sub div sqrt_abs log_abs log2_abs log10_abs log1p_abs pow_abs"
).split()
_SAFE = ("log", "log2", "log10", "log1p", "pow")


class _Notation(BracketedNotation):
    NUMBER = re.compile(_JULIA_NUMBER)
    TOKEN = f"{_JULIA_NUMBER}|{BracketedNotation.TOKEN}"
    GRAMMAR = Grammar.ALGEBRA_WITH_SIGNED_BASES

    def is_signed_number(self, tokens: list[str], at: int) -> bool:
        """Negative constants are printed without brackets, so `-2^x` has the base -2."""
        return bool(self.NUMBER.fullmatch(tokens[at + 1]))

    def value_of(self, number: str) -> float:
        return float(number.replace("f", "e"))

    def resolve_leaf(self, text: str) -> Symbol:
        if text in self.scope.columns:
            return self.scope.terminal(text)
        return replace(self.scope.terminal(text.translate(_SUBSCRIPTS)), label=text)


DIALECT = Dialect(
    "pysr",
    _Notation,
    functions={
        **ARITHMETIC,
        **COMPARISONS,
        **{name: name for name in _PLAIN},
        **{f"safe_{name}": name for name in ("sqrt", "asin", "acos", "acosh", "atanh")},
        **{f"{prefix}{name}": f"safe_{name}" for name in _SAFE for prefix in ("", "safe_")},
        **{"^": "safe_pow", "**": "safe_pow", "plus": "add", "mult": "mul", "fma": "muladd"},
        "sqrtm": "sqrt_abs",
        **{"greater": "gt", "less": "lt", "greater_equal": "ge", "less_equal": "le"},
        **{"logical_and": "both_positive", "logical_or": "either_positive"},
    },
    first_position_varies=True,
    position_prefixes=("x",),
    arithmetic=("+", "-", "*", "/"),
    terminals={"Inf": math.inf, "Inf32": math.inf, "NaN": math.nan, "NaN32": math.nan},
    tolerance=1e-2,  # it computes in float32 by default
)
