"""A tree's nodes under our own operator names, and operators defined by simpler ones."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from permprune_core.operators import CONSTANT, OWN, TABLE, VARIABLE, Protection
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.tree import BOOLEAN, Tree

PARAMETERS = ("a", "b", "c", "d")

# In the infix dialect. A test holds each to the back end's own result.
DEFINITIONS = {
    "inv": "1 / a",
    "square": "a^2",
    "cube": "a^3",
    "aq": "a / sqrt(1 + b^2)",
    "log2": "log(a) / log(2)",
    "log10": "log(a) / log(10)",
    "log1p": "log(1 + a)",
    "log_base": "log(a) / log(b)",
    "sigmoid": "1 / (1 + exp(-a))",
    "sqrt_abs": "sqrt(abs(a))",
    "log_abs": "log(abs(a))",
    "log2_abs": "log(abs(a)) / log(2)",
    "log10_abs": "log(abs(a)) / log(10)",
    "log1p_abs": "log(1 + abs(a))",
    "pow_abs": "abs(a)^b",
    "cbrt": "sign(a) * abs(a)^(1 / 3)",
    "safe_log": "Piecewise((log(a), a > 0), (nan, True))",
    "safe_log2": "Piecewise((log(a) / log(2), a > 0), (nan, True))",
    "safe_log10": "Piecewise((log(a) / log(10), a > 0), (nan, True))",
    "safe_log1p": "Piecewise((log(1 + a), a > -1), (nan, True))",
    "safe_pow": "Piecewise((nan, (a == 0) & (b < 0) | (a < 0) & (b != floor(b))), (a^b, True))",
    "atanh_clip": "atanh(mod(a + 1, 2) - 1)",
    "round": "Piecewise((a - 0.5, mod(a, 2) == 0.5), (floor(a + 0.5), True))",
    "muladd": "a * b + c",
    "clamp": "Piecewise((c, a > c), (b, a < b), (a, True))",
    "relu": "Piecewise((a, a > 0), (0, True))",
    "cond": "Piecewise((b, a > 0), (0, True))",
    "if_le": "Piecewise((c, a <= b), (d, True))",
    "both_positive": "Piecewise((1, (a > 0) & (b > 0)), (0, True))",
    "either_positive": "Piecewise((1, (a > 0) | (b > 0)), (0, True))",
    "gplearn_div": "Piecewise((a / b, abs(b) > 0.001), (1, True))",
    "gplearn_inv": "Piecewise((1 / a, abs(a) > 0.001), (0, True))",
    "gplearn_log": "Piecewise((log(abs(a)), abs(a) > 0.001), (0, True))",
    "finite_div": "Piecewise((a / b, b != 0), (1, True))",
    "protected_div": "Piecewise(({fallback}, abs(b) <= {threshold}), (a / b, True))",
    "protected_inv": "Piecewise(({fallback}, abs(a) <= {threshold}), (1 / a, True))",
    "protected_log": "Piecewise(({fallback}, abs(a) <= {threshold}), (log(abs(a)), True))",
}


class Term(NamedTuple):
    op: str
    arity: int
    name: str  # of a variable, or of an operator as its owner spelt it
    value: float
    boolean: bool
    protection: Protection | None


def terms(tree: Tree, scope: Scope) -> Iterator[Term]:
    """In postfix order."""
    for op, arity, _, origin, column, kind, value, threshold in tree.nodes.tolist():
        name = "" if op == CONSTANT else str(tree.labels[origin])
        if op == VARIABLE:
            label = scope.column_label(column)
            name = label if isinstance(label, str) else f"x{label}"
        protection = Protection(threshold, value) if op != OWN and TABLE[op].protection else None
        yield Term(TABLE[op].name, arity, name, value, kind == BOOLEAN, protection)


@cache
def definition(op: str, protection: Protection | None) -> tuple[Term, ...]:
    rule = {} if protection is None else {k: number_text(v) for k, v in vars(protection).items()}
    scope = Scope(DIALECTS["infix"], len(PARAMETERS), PARAMETERS)
    return tuple(terms(scope.notation().read(DEFINITIONS[op].format(**rule)).tree, scope))


def number_text(value: float) -> str:
    """At full precision, without a needless `.0`."""
    return repr(value).removesuffix(".0")
