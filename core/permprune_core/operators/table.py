"""The operator table. It feeds the dialects, `/info`, and the codes in both back ends.

Names are permanent, because `json` trees store them. Codes are positions in the table and are
never stored.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Protection:
    """The result is `fallback` where the guarded operand's magnitude is at most `threshold`."""

    threshold: float
    fallback: float


@dataclass(frozen=True)
class Operator:
    name: str
    arity: int
    meaning: str
    variadic: bool = False  # takes more operands than `arity`
    boolean: bool = False  # gives true or false
    logical: bool = False  # reads its operands as true or false
    protection: Protection | None = None  # the default, which a node may override

    def takes(self, operands: int) -> bool:
        if self.name == "piecewise" and operands % 2:
            return False
        return operands == self.arity or (self.variadic and operands > self.arity)


def _plain_functions(names: str) -> list[Operator]:
    return [Operator(name, 1, f"{name}(a), as in C") for name in names.split()]


TABLE: tuple[Operator, ...] = (
    Operator("constant", 0, "a number"),
    Operator("variable", 0, "a column"),
    Operator("own", 0, "a model's own Python function, which only the CPU can call"),
    Operator("split", 0, "a decision: the first branch whose cut the column does not exceed"),
    Operator("split_float32", 0, "the same, on the column rounded to float32"),
    Operator("split_category", 0, "a decision: the branch whose category the column equals"),
    Operator("add", 2, "a + b", variadic=True),
    Operator("sub", 2, "a - b", variadic=True),
    Operator("mul", 2, "a * b", variadic=True),
    Operator("div", 2, "a / b, unprotected", variadic=True),
    Operator("neg", 1, "-a"),
    Operator("inv", 1, "1 / a, unprotected"),
    Operator("abs", 1, "the magnitude of a"),
    Operator("square", 1, "a * a"),
    Operator("cube", 1, "a * a * a"),
    Operator("aq", 2, "a / sqrt(1 + b * b), the analytic quotient"),
    Operator("pow", 2, "a to the power b, as in C"),
    *_plain_functions("sqrt cbrt exp log log2 log10 log1p floor ceil"),
    *_plain_functions("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    Operator("log_base", 2, "log(a) / log(b)"),
    Operator("sign", 1, "-1, 0 or 1"),
    Operator("sigmoid", 1, "1 / (1 + exp(-a))"),
    Operator("sqrt_abs", 1, "sqrt(abs(a))"),
    Operator("log_abs", 1, "log(abs(a))"),
    *(Operator(f"{f}_abs", 1, f"{f}(abs(a))") for f in ("log2", "log10", "log1p")),
    Operator("pow_abs", 2, "abs(a) to the power b"),
    *(Operator(f"safe_{f}", 1, f"{f}(a) if a > 0, else NaN") for f in ("log", "log2", "log10")),
    Operator("safe_log1p", 1, "log1p(a) if a > -1, else NaN"),
    Operator("safe_pow", 2, "a to the power b, but NaN for 0 to a negative power"),
    Operator("gamma", 1, "the gamma function, but NaN where that is infinite"),
    *_plain_functions("erf erfc"),
    Operator("atanh_clip", 1, "atanh(mod(a + 1, 2) - 1)"),
    Operator("round", 1, "the nearest whole number, the even one at a tie"),
    Operator("mod", 2, "the remainder of a / b, with the sign of b"),
    Operator("muladd", 3, "a * b + c"),
    Operator("clamp", 3, "c if a > c, else b if a < b, else a"),
    Operator("relu", 1, "a if a > 0, else 0"),
    Operator("cond", 2, "b if a > 0, else 0"),
    Operator("if_le", 4, "c if a <= b, else d"),
    Operator("both_positive", 2, "1 if a > 0 and b > 0, else 0"),
    Operator("either_positive", 2, "1 if a > 0 or b > 0, else 0"),
    Operator("max", 2, "the larger; NaN if either is", variadic=True),
    Operator("min", 2, "the smaller; NaN if either is", variadic=True),
    Operator("max_first", 2, "b if b > a, else a, as Python's max", variadic=True),
    Operator("min_first", 2, "b if b < a, else a, as Python's min", variadic=True),
    Operator("gplearn_div", 2, "a / b if abs(b) > 0.001, else 1"),
    Operator("gplearn_inv", 1, "1 / a if abs(a) > 0.001, else 0"),
    Operator("gplearn_log", 1, "log(abs(a)) if abs(a) > 0.001, else 0"),
    Operator("finite_div", 2, "a / b if that is finite, else 1"),
    Operator(
        "protected_div",
        2,
        "fallback (1) if abs(b) <= threshold (0), else a / b",
        protection=Protection(0.0, 1.0),
    ),
    Operator(
        "protected_inv",
        1,
        "fallback (0) if abs(a) <= threshold (0), else 1 / a",
        protection=Protection(0.0, 0.0),
    ),
    Operator(
        "protected_log",
        1,
        "fallback (0) if abs(a) <= threshold (0), else log(abs(a))",
        protection=Protection(0.0, 0.0),
    ),
    Operator("lt", 2, "a < b", boolean=True),
    Operator("le", 2, "a <= b", boolean=True),
    Operator("gt", 2, "a > b", boolean=True),
    Operator("ge", 2, "a >= b", boolean=True),
    Operator("eq", 2, "a == b, exactly", boolean=True),
    Operator("ne", 2, "a != b, exactly", boolean=True),
    Operator("and", 2, "neither a nor b is 0", boolean=True, logical=True),
    Operator("or", 2, "a or b is not 0", boolean=True, logical=True),
    Operator("xor", 2, "exactly one of a and b is 0", boolean=True, logical=True),
    Operator("not", 1, "a is 0", boolean=True, logical=True),
    Operator("if_then_else", 3, "b if a is not 0, else c"),
    Operator(
        "piecewise",
        2,
        "pairs of value and condition: the first value whose condition is not 0, else NaN",
        variadic=True,
    ),
)

CODES: dict[str, int] = {operator.name: code for code, operator in enumerate(TABLE)}
CONSTANT = CODES["constant"]
VARIABLE = CODES["variable"]
OWN = CODES["own"]

# The operators that a tree can call by name: those with an arity of their own.
FUNCTIONS: dict[str, Operator] = {op.name: op for op in TABLE if op.arity}


@dataclass(frozen=True)
class Meaning:
    """What a name in a tree's text computes."""

    operator: Operator
    protection: Protection | None = None


def meaning_of(name: str, threshold: float | None = None, fallback: float | None = None) -> Meaning:
    """Look an operator up. Given a threshold or a fallback, `div` stands for `protected_div`."""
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
