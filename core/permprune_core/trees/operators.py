"""The one table of operators. The dialects, `/info`, NumPy and the kernels all take it from here.

Names are permanent, because `json` trees store them. Codes are positions in the table. Some old
pickles hold them, so a new row goes last.
A row reads: name, arity, meaning, NumPy, C, partial derivatives, definition.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from permprune_core.trees.arrays import Floats
from permprune_core.trees.times import UNITS

PARAMETERS = tuple("abcdefgh")  # the table's operators take four at most


@dataclass(frozen=True)
class Protection:
    """The result is `fallback` where the last operand's magnitude is at most `threshold`."""

    threshold: float
    fallback: float


@dataclass(frozen=True)
class Operator:
    """Every expression calls the operands `a`, `b`, `c` and `d`."""

    name: str
    arity: int
    meaning: str
    numpy: Callable[..., Any] | None = None
    # For the kernels. `choose` is `?:` that evaluates both sides, so that calls can be vectorised.
    c: str = ""
    partials: str = ""  # the derivative by each operand, in dialect infix, parted by ";"
    definition: str = ""  # by simpler operators, in dialect infix, if SymPy lacks this one
    affine_in: str = ""  # the operands that it only scales and shifts
    variadic: bool = False  # folds further operands in from the left
    boolean: bool = False  # gives true or false
    logical: bool = False  # reads its operands as true or false
    # The default, which a node may override. `numpy` and `c` leave the guard to their caller.
    protection: Protection | None = None
    guards_nan: bool = False  # whether NaN gets the fallback too
    python: str = ""  # the source of `numpy`, only where that is not made of NumPy's own functions

    def is_guarded(self, operand: Any, threshold: Any) -> Any:
        return ~(abs(operand) > threshold) if self.guards_nan else abs(operand) <= threshold

    def guarded_in_c(self, expression: str, fallback: str) -> str:
        if not self.protection:
            return expression
        magnitude = f"fabs({PARAMETERS[self.arity - 1]})"
        if self.guards_nan:
            return f"choose({magnitude} > threshold, {expression}, {fallback})"
        return f"choose({magnitude} <= threshold, {fallback}, {expression})"

    def takes(self, operands: int) -> bool:
        if self.name == "piecewise" and operands % 2:
            return False
        return operands == self.arity or (self.variadic and operands > self.arity)


@dataclass(frozen=True)
class Meaning:
    """What a name in a tree's text computes."""

    operator: Operator
    protection: Protection | None = None


def _gamma(a: float) -> float:
    try:
        return math.gamma(a) if math.isfinite(a) else math.nan
    except (ValueError, OverflowError):
        return math.nan


# The same in one expression. It overflows from 171.6244 up, and within 5.6e-309 of zero.
_GAMMA_SOURCE = (
    "np.vectorize(math.gamma, otypes=[float])(np.where("
    "(a < 171.6243769563027) & (abs(a) > 5.562684646268003e-309) & ((a > 0) | (a != np.floor(a))), "
    "a, np.nan))"
)


def _piecewise(*operands: Floats) -> Floats:
    return np.select([condition != 0 for condition in operands[1::2]], operands[::2], np.nan)


def _as_in_c(name: str, derivative: str, definition: str = "") -> Operator:
    row = partial(Operator, name, 1, f"{name}(a), as in C", c=f"{name}(a)", partials=derivative)
    if hasattr(np, name):
        return row(getattr(np, name), definition=definition)
    # NumPy lacks erf and erfc, and the engine does not depend on SciPy.
    function = np.vectorize(getattr(math, name), otypes=[float])
    return row(function, python=f"np.vectorize(math.{name}, otypes=[float])(a)")


def _offset_log(name: str, plain: str, slope: str) -> Operator:
    """Makes a log of PySR's first releases, which add 1e-8 in float32, lost from 0.25 up."""
    operand = "abs(a) + 1e-8 * (abs(a) < 0.25)"
    return Operator(
        name,
        1,
        f"{plain}({operand})",
        lambda a: getattr(np, plain)(np.abs(a) + np.where(np.abs(a) < 0.25, 1e-8, 0.0)),
        f"{plain}(fabs(a) + choose(fabs(a) < 0.25, 1e-8, 0.0))",
        f"sign(a) / ({operand}){slope}",
        f"log(Piecewise((abs(a) + 1e-8, abs(a) < 0.25), (abs(a), True))){slope}",
    )


def _time_since(name: str) -> Operator:
    seconds = UNITS[name]
    return Operator(
        name,
        2,
        f"the {name.removesuffix('_since')} from b to a, which are dates, clock times or seconds",
        lambda a, b: (a - b) / float(seconds),
        f"(a - b) / {seconds}.0",
        f"1 / {seconds}; -1 / {seconds}",
        f"(a - b) / {seconds}",
    )


_comparison = partial(Operator, arity=2, partials="0; 0", boolean=True)
_connective = partial(_comparison, logical=True)

# fmt: off
TABLE: tuple[Operator, ...] = (
    Operator("constant", 0, "a number"),
    Operator("variable", 0, "a column"),
    Operator("own", 0, "the user's: defined by a formula, or a Python function for NumPy"),
    Operator("split", 0, "a decision: the first branch whose cut the column does not exceed"),
    Operator("split_float32", 0, "the same, on the column rounded to float32"),
    Operator("split_category", 0, "a decision: the branch whose category the column equals"),

    Operator("add", 2, "a + b", np.add, "a + b", "1; 1", affine_in="ab", variadic=True),
    Operator("sub", 2, "a - b", np.subtract, "a - b", "1; -1", affine_in="ab", variadic=True),
    Operator("mul", 2, "a * b", np.multiply, "a * b", "b; a", affine_in="ab", variadic=True),
    Operator("div", 2, "a / b, unprotected", np.divide, "a / b", "1 / b; -a / b / b",
             affine_in="a", variadic=True),
    Operator("neg", 1, "-a", np.negative, "-a", "-1", affine_in="a"),
    Operator("inv", 1, "1 / a, unprotected", np.reciprocal, "1.0 / a", "-1 / a / a", "1 / a"),
    Operator("abs", 1, "the magnitude of a", np.abs, "fabs(a)", "sign(a)"),
    Operator("square", 1, "a * a", np.square, "a * a", "2 * a", "a^2"),
    Operator("cube", 1, "a * a * a", lambda a: a * a * a, "a * a * a", "3 * a * a", "a^3"),
    Operator("aq", 2, "a / sqrt(1 + b * b), the analytic quotient",
             lambda a, b: a / np.sqrt(1.0 + b * b), "a / sqrt(1.0 + b * b)",
             "aq(1, b); -aq(a, b) * b / (1 + b * b)", "a / sqrt(1 + b^2)", affine_in="a"),
    Operator("pow", 2, "a to the power b, as in C", np.power, "power(a, b)",
             "b * a^(b - 1); a^b * log(a)"),

    _as_in_c("sqrt", "0.5 / sqrt(a)"),
    _as_in_c("cbrt", "1 / (3 * square(cbrt(a)))", "sign(a) * abs(a)^(1 / 3)"),
    _as_in_c("exp", "exp(a)"),
    _as_in_c("log", "1 / a"),
    _as_in_c("log2", "1 / (a * log(2))", "log(a) / log(2)"),
    _as_in_c("log10", "1 / (a * log(10))", "log(a) / log(10)"),
    _as_in_c("log1p", "1 / (1 + a)", "log(1 + a)"),
    _as_in_c("floor", "0"),
    _as_in_c("ceil", "0"),
    _as_in_c("sin", "cos(a)"),
    _as_in_c("cos", "-sin(a)"),
    _as_in_c("tan", "1 + square(tan(a))"),
    _as_in_c("asin", "1 / sqrt(1 - a * a)"),
    _as_in_c("acos", "-1 / sqrt(1 - a * a)"),
    _as_in_c("atan", "1 / (1 + a * a)"),
    _as_in_c("sinh", "cosh(a)"),
    _as_in_c("cosh", "sinh(a)"),
    _as_in_c("tanh", "1 - square(tanh(a))"),
    Operator("sech", 1, "1 / cosh(a)", lambda a: 1.0 / np.cosh(a), "1.0 / cosh(a)",
             "-sech(a) * tanh(a)", "1 / cosh(a)"),
    _as_in_c("asinh", "1 / sqrt(a * a + 1)"),
    _as_in_c("acosh", "1 / sqrt(a * a - 1)"),
    _as_in_c("atanh", "1 / (1 - a * a)"),

    Operator("log_base", 2, "log(a) / log(b)", lambda a, b: np.log(a) / np.log(b),
             "log(a) / log(b)", "1 / (a * log(b)); -log(a) / (b * square(log(b)))",
             "log(a) / log(b)"),
    Operator("sign", 1, "-1, 0 or 1", np.sign, "a > 0 ? 1.0 : a < 0 ? -1.0 : a == 0 ? 0.0 : a",
             "0"),
    Operator("sigmoid", 1, "1 / (1 + exp(-a))", lambda a: 1.0 / (1.0 + np.exp(-a)),
             "1.0 / (1.0 + exp(-a))", "sigmoid(a) * sigmoid(-a)", "1 / (1 + exp(-a))"),
    Operator("sqrt_abs", 1, "sqrt(abs(a))", lambda a: np.sqrt(np.abs(a)), "sqrt(fabs(a))",
             "0.5 * sign(a) / sqrt_abs(a)", "sqrt(abs(a))"),
    Operator("log_abs", 1, "log(abs(a))", lambda a: np.log(np.abs(a)), "log(fabs(a))",
             "1 / a", "log(abs(a))"),
    Operator("log2_abs", 1, "log2(abs(a))", lambda a: np.log2(np.abs(a)), "log2(fabs(a))",
             "1 / (a * log(2))", "log(abs(a)) / log(2)"),
    Operator("log10_abs", 1, "log10(abs(a))", lambda a: np.log10(np.abs(a)), "log10(fabs(a))",
             "1 / (a * log(10))", "log(abs(a)) / log(10)"),
    Operator("log1p_abs", 1, "log1p(abs(a))", lambda a: np.log1p(np.abs(a)), "log1p(fabs(a))",
             "sign(a) / (1 + abs(a))", "log(1 + abs(a))"),
    _offset_log("logm", "log", ""),
    _offset_log("logm2", "log2", " / log(2)"),
    _offset_log("logm10", "log10", " / log(10)"),
    Operator("pow_abs", 2, "abs(a) to the power b", lambda a, b: np.power(np.abs(a), b),
             "power(fabs(a), b)", "b * sign(a) * pow_abs(a, b - 1); pow_abs(a, b) * log_abs(a)",
             "abs(a)^b"),
    Operator("safe_log", 1, "log(a) if a > 0, else NaN",
             lambda a: np.where(a > 0, np.log(a), np.nan), "choose(a > 0, log(a), NOT_A_NUMBER)",
             "1 / a", "Piecewise((log(a), a > 0), (nan, True))"),
    Operator("safe_log2", 1, "log2(a) if a > 0, else NaN",
             lambda a: np.where(a > 0, np.log2(a), np.nan), "choose(a > 0, log2(a), NOT_A_NUMBER)",
             "1 / (a * log(2))", "Piecewise((log(a) / log(2), a > 0), (nan, True))"),
    Operator("safe_log10", 1, "log10(a) if a > 0, else NaN",
             lambda a: np.where(a > 0, np.log10(a), np.nan),
             "choose(a > 0, log10(a), NOT_A_NUMBER)",
             "1 / (a * log(10))", "Piecewise((log(a) / log(10), a > 0), (nan, True))"),
    Operator("safe_log1p", 1, "log1p(a) if a > -1, else NaN",
             lambda a: np.where(a > -1, np.log1p(a), np.nan),
             "choose(a > -1, log1p(a), NOT_A_NUMBER)",
             "1 / (1 + a)", "Piecewise((log(1 + a), a > -1), (nan, True))"),
    Operator("safe_pow", 2, "a to the power b, but NaN for 0 to a negative power",
             lambda a, b: np.where((a == 0) & (b < 0), np.nan, np.power(a, b)),
             "choose((a == 0) & (b < 0), NOT_A_NUMBER, power(a, b))",
             "b * a^(b - 1); a^b * log(a)",
             "Piecewise((nan, (a == 0) & (b < 0) | (a < 0) & (b != floor(b))), (a^b, True))"),
    # The table has no digamma function, so this derivative is a central difference.
    Operator("gamma", 1, "the gamma function, but NaN where that is infinite",
             np.vectorize(_gamma, otypes=[float]), "finite_or(tgamma(a), NOT_A_NUMBER)",
             "(gamma(a + 1e-6) - gamma(a - 1e-6)) / 2e-6", python=_GAMMA_SOURCE),
    _as_in_c("erf", "2 / sqrt(pi) * exp(-a * a)"),
    _as_in_c("erfc", "-2 / sqrt(pi) * exp(-a * a)"),
    Operator("atanh_clip", 1, "atanh(mod(a + 1, 2) - 1)",
             lambda a: np.arctanh(np.mod(a + 1.0, 2.0) - 1.0),
             "atanh(floored_mod(a + 1.0, 2.0) - 1.0)",
             "1 / (1 - square(mod(a + 1, 2) - 1))", "atanh(mod(a + 1, 2) - 1)"),
    Operator("round", 1, "the nearest whole number, the even one at a tie", np.rint, "rint(a)",
             "0", "Piecewise((a - 0.5, mod(a, 2) == 0.5), (floor(a + 0.5), True))"),
    Operator("mod", 2, "the remainder of a / b, with the sign of b", np.mod, "floored_mod(a, b)",
             "1; -floor(a / b)"),
    Operator("muladd", 3, "a * b + c", lambda a, b, c: a * b + c, "a * b + c", "b; a; 1",
             "a * b + c"),

    Operator("clamp", 3, "c if a > c, else b if a < b, else a",
             lambda a, b, c: np.where(a > c, c, np.where(a < b, b, a)), "a > c ? c : a < b ? b : a",
             "(a <= c) & (a >= b); (a <= c) & (a < b); a > c",
             "Piecewise((c, a > c), (b, a < b), (a, True))"),
    Operator("relu", 1, "a if a > 0, else 0", lambda a: np.where(a > 0, a, 0.0), "a > 0 ? a : 0.0",
             "a > 0", "Piecewise((a, a > 0), (0, True))"),
    Operator("cond", 2, "b if a > 0, else 0", lambda a, b: np.where(a > 0, b, 0.0),
             "a > 0 ? b : 0.0", "0; a > 0", "Piecewise((b, a > 0), (0, True))"),
    Operator("if_le", 4, "c if a <= b, else d", lambda a, b, c, d: np.where(a <= b, c, d),
             "a <= b ? c : d", "0; 0; a <= b; a > b", "Piecewise((c, a <= b), (d, True))"),
    Operator("both_positive", 2, "1 if a > 0 and b > 0, else 0", lambda a, b: (a > 0) & (b > 0),
             "(a > 0) & (b > 0) ? 1.0 : 0.0", "0; 0",
             "Piecewise((1, (a > 0) & (b > 0)), (0, True))"),
    Operator("either_positive", 2, "1 if a > 0 or b > 0, else 0", lambda a, b: (a > 0) | (b > 0),
             "(a > 0) | (b > 0) ? 1.0 : 0.0", "0; 0",
             "Piecewise((1, (a > 0) | (b > 0)), (0, True))"),
    # np.maximum leaves the choice between 0.0 and -0.0 to the processor.
    Operator("max", 2, "the larger; NaN if either is",
             lambda a, b: np.where((a > b) | np.isnan(a), a, b), "(a > b) | (a != a) ? a : b",
             "a > b; a <= b", variadic=True),
    Operator("min", 2, "the smaller; NaN if either is",
             lambda a, b: np.where((a < b) | np.isnan(a), a, b), "(a < b) | (a != a) ? a : b",
             "a < b; a >= b", variadic=True),
    Operator("max_first", 2, "b if b > a, else a, as Python's max",
             lambda a, b: np.where(b > a, b, a), "b > a ? b : a", "b <= a; b > a", variadic=True),
    Operator("min_first", 2, "b if b < a, else a, as Python's min",
             lambda a, b: np.where(b < a, b, a), "b < a ? b : a", "b >= a; b < a", variadic=True),

    Operator("gplearn_div", 2, "a / b if abs(b) > 0.001, else 1",
             lambda a, b: np.where(np.abs(b) > 0.001, a / b, 1.0),
             "choose(fabs(b) > 0.001, a / b, 1.0)",
             "gplearn_inv(b); -a * square(gplearn_inv(b))",
             "Piecewise((a / b, abs(b) > 0.001), (1, True))", affine_in="a"),
    Operator("gplearn_inv", 1, "1 / a if abs(a) > 0.001, else 0",
             lambda a: np.where(np.abs(a) > 0.001, 1.0 / a, 0.0),
             "choose(fabs(a) > 0.001, 1.0 / a, 0.0)", "-square(gplearn_inv(a))",
             "Piecewise((1 / a, abs(a) > 0.001), (0, True))"),
    Operator("gplearn_log", 1, "log(abs(a)) if abs(a) > 0.001, else 0",
             lambda a: np.where(np.abs(a) > 0.001, np.log(np.abs(a)), 0.0),
             "log(choose(fabs(a) > 0.001, fabs(a), 1.0))", "gplearn_inv(a)",
             "Piecewise((log(abs(a)), abs(a) > 0.001), (0, True))"),
    Operator("finite_div", 2, "a / b if that is finite, else 1",
             lambda a, b: np.where(np.isfinite(a / b), a / b, 1.0), "finite_or(a / b, 1.0)",
             "protected_inv(b); -a * square(protected_inv(b))",
             "Piecewise((a / b, b != 0), (1, True))"),
    Operator("protected_div", 2, "fallback (1) if abs(b) <= threshold (0), else a / b",
             np.divide, "a / b", "1 / b; -a / b / b",
             "Piecewise(({fallback}, abs(b) <= {threshold}), (a / b, True))",
             affine_in="a", protection=Protection(0.0, 1.0)),
    Operator("protected_inv", 1, "fallback (0) if abs(a) <= threshold (0), else 1 / a",
             np.reciprocal, "1.0 / a", "-1 / a / a",
             "Piecewise(({fallback}, abs(a) <= {threshold}), (1 / a, True))",
             protection=Protection(0.0, 0.0)),
    Operator("protected_log", 1, "fallback (0) if abs(a) <= threshold (0), else log(abs(a))",
             lambda a: np.log(np.abs(a)), "log(fabs(a))", "1 / a",
             "Piecewise(({fallback}, abs(a) <= {threshold}), (log(abs(a)), True))",
             protection=Protection(0.0, 0.0)),
    Operator("guarded_div", 2, "a / b if abs(b) > threshold (0), else fallback (1)",
             np.divide, "a / b", "1 / b; -a / b / b",
             "Piecewise((a / b, abs(b) > {threshold}), ({fallback}, True))",
             affine_in="a", protection=Protection(0.0, 1.0), guards_nan=True),
    Operator("guarded_inv", 1, "1 / a if abs(a) > threshold (0), else fallback (0)",
             np.reciprocal, "1.0 / a", "-1 / a / a",
             "Piecewise((1 / a, abs(a) > {threshold}), ({fallback}, True))",
             protection=Protection(0.0, 0.0), guards_nan=True),
    Operator("guarded_log", 1, "log(abs(a)) if abs(a) > threshold (0), else fallback (0)",
             lambda a: np.log(np.abs(a)), "log(fabs(a))", "1 / a",
             "Piecewise((log(abs(a)), abs(a) > {threshold}), ({fallback}, True))",
             protection=Protection(0.0, 0.0), guards_nan=True),

    _comparison("lt", meaning="a < b", numpy=np.less, c="a < b ? 1.0 : 0.0"),
    _comparison("le", meaning="a <= b", numpy=np.less_equal, c="a <= b ? 1.0 : 0.0"),
    _comparison("gt", meaning="a > b", numpy=np.greater, c="a > b ? 1.0 : 0.0"),
    _comparison("ge", meaning="a >= b", numpy=np.greater_equal, c="a >= b ? 1.0 : 0.0"),
    _comparison("eq", meaning="a == b, exactly", numpy=np.equal, c="a == b ? 1.0 : 0.0"),
    _comparison("ne", meaning="a != b, exactly", numpy=np.not_equal, c="a != b ? 1.0 : 0.0"),
    _connective("and", meaning="neither a nor b is 0", numpy=np.logical_and,
                c="(a != 0) & (b != 0) ? 1.0 : 0.0"),
    _connective("or", meaning="a or b is not 0", numpy=np.logical_or,
                c="(a != 0) | (b != 0) ? 1.0 : 0.0"),
    _connective("xor", meaning="exactly one of a and b is 0", numpy=np.logical_xor,
                c="(a != 0) != (b != 0) ? 1.0 : 0.0"),
    Operator("not", 1, "a is 0", np.logical_not, "a == 0 ? 1.0 : 0.0", "0",
             boolean=True, logical=True),
    Operator("if_then_else", 3, "b if a is not 0, else c", lambda a, b, c: np.where(a != 0, b, c),
             "a != 0 ? b : c", "0; a != 0; a == 0"),
    # Further pairs stand in for the NaN: the kernels read them as nested `if_then_else`.
    Operator("piecewise", 2,
             "pairs of value and condition: the first value whose condition is not 0, else NaN",
             _piecewise, "b != 0 ? a : NOT_A_NUMBER", "b != 0; 0", variadic=True),

    # Only the search makes these, and only fits evaluate them. A product's operands are its powers.
    Operator("product", 0, "a number times real powers of columns"),
    Operator("power", 0, "a column and its exponent in a product"),

    # This definition keeps its digits near 0, where exp(a) - 1 loses them.
    _as_in_c("expm1", "exp(a)", "tanh(a / 2) * (exp(a) + 1)"),

    *map(_time_since, UNITS),
)
# fmt: on


CODES: dict[str, int] = {operator.name: code for code, operator in enumerate(TABLE)}
CONSTANT = CODES["constant"]
VARIABLE = CODES["variable"]
OWN = CODES["own"]
PRODUCT, POWER = CODES["product"], CODES["power"]

# The operators that a tree can call by name: those with an arity of their own.
FUNCTIONS: dict[str, Operator] = {op.name: op for op in TABLE if op.arity}

# Operators that equal a plain one wherever their protection does not come into play.
PLAIN_FORMS = {
    **dict.fromkeys(("gplearn_div", "protected_div", "guarded_div", "finite_div"), "div"),
    **dict.fromkeys(("gplearn_inv", "protected_inv", "guarded_inv"), "inv"),
    **dict.fromkeys(("gplearn_log", "protected_log", "guarded_log", "log_abs", "safe_log"), "log"),
    **{"sqrt_abs": "sqrt", "safe_pow": "pow", "safe_log2": "log2", "safe_log10": "log10"},
}


def meaning_of(name: str, threshold: float | None = None, fallback: float | None = None) -> Meaning:
    """Looks an operator up. Given a threshold or a fallback, `div` stands for `protected_div`."""
    if name not in FUNCTIONS:
        raise ValueError(f"{name[:60]!r} is not one of our operators: {', '.join(FUNCTIONS)}")
    if threshold is None and fallback is None:
        return Meaning(FUNCTIONS[name], FUNCTIONS[name].protection)
    operator = FUNCTIONS.get(f"protected_{name}", FUNCTIONS[name])
    if operator.protection is None:
        raise ValueError(f"{name!r} takes no threshold or fallback; div, inv and log do")
    protection = Protection(
        operator.protection.threshold if threshold is None else threshold,
        operator.protection.fallback if fallback is None else fallback,
    )
    return Meaning(operator, protection)
