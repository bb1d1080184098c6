"""Interval arithmetic, to tell formulas that may have a pole or a hole between the rows."""

import math
from collections.abc import Callable, Sequence

from permprune_core.text.dialects.packed_codes import NEXT_CONSTANT
from permprune_jobs._gp.trees import Alphabet, Expression

Interval = tuple[float, float]


def _product(a: Interval, b: Interval) -> Interval:
    corners = a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]
    return min(corners), max(corners)


def _reciprocal(a: Interval) -> Interval:
    if a[0] <= 0 <= a[1]:
        raise ZeroDivisionError
    return 1 / a[1], 1 / a[0]


def _magnitude(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _rising(function: Callable[[float], float]) -> Callable[[Interval], Interval]:
    return lambda a: (function(a[0]), function(a[1]))


def _sine(a: Interval) -> Interval:
    def reaches(angle: float) -> bool:
        return math.ceil((a[0] - angle) / math.tau) <= (a[1] - angle) / math.tau

    ends = math.sin(a[0]), math.sin(a[1])
    return -1 if reaches(-math.pi / 2) else min(ends), 1 if reaches(math.pi / 2) else max(ends)


_exp, _log, _hypotenuse = _rising(math.exp), _rising(math.log), _rising(lambda x: math.hypot(1, x))

# Each raises an error where its operator is not defined on the whole of its operands.
_RULES: dict[str, Callable[..., Interval]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": _product,
    "div": lambda a, b: _product(a, _reciprocal(b)),
    "aq": lambda a, b: _product(a, _reciprocal(_hypotenuse(_magnitude(b)))),
    "pow": lambda a, b: _exp(_product(_log(a), b)),
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "neg": lambda a: (-a[1], -a[0]),
    "inv": _reciprocal,
    "abs": _magnitude,
    "square": lambda a: _product(_magnitude(a), _magnitude(a)),
    "cube": _rising(lambda x: x**3),
    "sqrt": _rising(math.sqrt),
    "exp": _exp,
    "log": _log,
    "sin": _sine,
    "cos": lambda a: _sine((a[0] + math.pi / 2, a[1] + math.pi / 2)),
    "tanh": _rising(math.tanh),
}


def output_range(
    tree: Expression, alphabet: Alphabet, columns: Sequence[Interval]
) -> Interval | None:
    """Bounds on the output while each column stays in its interval. None if it may be undefined."""
    stack: list[Interval] = []
    constants = reversed(tree.constants)
    try:
        for code in reversed(tree.codes):
            if code == NEXT_CONSTANT:
                value = next(constants)
                stack.append((value, value))
            elif code >= alphabet.first_column:
                stack.append(columns[code - alphabet.first_column])
            elif alphabet.arity[code] == 1:
                stack.append(_RULES[alphabet.names[code]](stack.pop()))
            else:
                stack.append(_RULES[alphabet.names[code]](stack.pop(), stack.pop()))
    except (ArithmeticError, ValueError):
        return None
    return stack[0]
