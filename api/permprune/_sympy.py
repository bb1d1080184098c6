"""Builds SymPy expressions by calling its classes. `sympify` would run `eval` on users' names."""

import math
import operator
import re
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any, ClassVar

import numpy as np

from permprune._errors import PermpruneError
from permprune._requests import JudgedRequest
from permprune_core.decisions.model import DecisionTree
from permprune_core.operators import FUNCTIONS, PARAMETERS, Protection
from permprune_core.options import CLASS_LOSSES
from permprune_core.text.forms import Printing
from permprune_core.text.forms.sympy import Translator
from permprune_core.text.forms.terms import Term, definition, terms
from permprune_core.tree import Tree
from permprune_cpu.operators import apply

try:
    import sympy
except ImportError as error:
    raise PermpruneError("This needs SymPy. Run: pip install sympy") from error

_ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul", "pow")}
_ARITHMETIC["div"] = operator.truediv
_LARGEST_EXACT = 1000  # SymPy would try to work out a power of larger integers in full


class _Objects:
    def number(self, value: float | bool) -> Any:
        if isinstance(value, bool):
            return sympy.true if value else sympy.false
        if math.isfinite(value) and value == round(value) and abs(value) <= _LARGEST_EXACT:
            return sympy.Integer(int(value))
        return sympy.Float(repr(value) if math.isfinite(value) else value)

    def symbol(self, name: str) -> Any:
        return sympy.Symbol(name)

    def call(self, name: str, operands: list[Any]) -> Any:
        if name == "pow" and all(each.is_Number for each in operands):
            operands = [each.evalf(19) for each in operands]
        if name in _ARITHMETIC:
            return reduce(_ARITHMETIC[name], operands)
        return -operands[0] if name == "neg" else getattr(sympy, name)(*operands)

    def undefined(self, name: str, operands: list[Any]) -> Any:
        return sympy.Function(name)(*operands)

    def defined(self, term: Term, operands: list[Any]) -> Any:
        """SymPy unfolds a Piecewise within a condition into every case, doubling each level."""
        has_cases = "Piecewise" in FUNCTIONS[term.op].definition
        if has_cases and any(operand.has(sympy.Piecewise, _Named) for operand in operands):
            return _named(term.op, term.protection)(*operands)
        return self.spelt_out(term.op, term.protection, operands)

    def spelt_out(self, op: str, protection: Protection | None, operands: Sequence[Any]) -> Any:
        bound = dict(zip(PARAMETERS, operands, strict=False))
        return Translator(self).translate(definition(op, protection), bound)


class _Named(sympy.Function):  # type: ignore[misc]
    """One of our operators under its own name. It works in `subs`, `diff` and `lambdify`."""

    meaning: ClassVar[tuple[str, Protection | None]]

    @classmethod
    def eval(cls, *operands: Any) -> Any:
        are_numbers = all(operand.is_number for operand in operands)
        return _Objects().spelt_out(*cls.meaning, operands) if are_numbers else None

    def _eval_rewrite_as_Piecewise(self, *operands: Any, **_: Any) -> Any:
        return _Objects().spelt_out(*self.meaning, operands)

    def fdiff(self, argindex: int = 1) -> Any:
        names = [sympy.Dummy(real=True) for _ in self.args]
        derivative = _Objects().spelt_out(*self.meaning, names).diff(names[argindex - 1])
        return sympy.Subs(derivative, names, self.args)


@cache
def _named(op: str, protection: Protection | None) -> Any:
    known = FUNCTIONS[op]

    def on_numbers(*operands: Any) -> Any:
        arrays = [np.asarray(operand, dtype=np.float64) for operand in operands]
        values = apply(known, arrays)
        if protection is None:
            return values
        return np.where(
            known.is_guarded(arrays[-1], protection.threshold), protection.fallback, values
        )

    # lambdify tells functions apart by their names.
    rule = (
        "" if protection == known.protection else re.sub(r"\W+", "_", repr(protection)).rstrip("_")
    )
    return type(
        op + rule, (_Named,), {"meaning": (op, protection), "_imp_": staticmethod(on_numbers)}
    )


def expression_of(tree: Tree, request: JudgedRequest) -> Any:
    if isinstance(tree, DecisionTree):
        raise PermpruneError('A decision tree has no formula. Ask for outputs=["rules"].')
    shown = Printing(request.digits, request.loss in CLASS_LOSSES).shown(tree)
    return Translator(_Objects()).translate(terms(shown, request.scope))
