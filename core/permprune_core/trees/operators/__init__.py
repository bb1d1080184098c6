"""The one operator table, and looking operators up in it."""

from permprune_core.trees.operators.operator import PARAMETERS, Meaning, Operator, Protection
from permprune_core.trees.operators.table import TABLE

__all__ = ["PARAMETERS", "TABLE", "Meaning", "Operator", "Protection"]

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
