"""Builds SymPy expressions by calling its classes. `sympify` would run `eval` on users' names."""

import math
import operator
from functools import reduce
from typing import Any

from permprune._errors import PermpruneError
from permprune_core.decisions.model import DecisionTree
from permprune_core.operators import PARAMETERS
from permprune_core.text.dialect import Scope
from permprune_core.text.forms.sympy import Translator
from permprune_core.text.forms.terms import Term, terms
from permprune_core.tree import Tree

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
        return sympy.Float(value, precision=64)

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

    def defined(self, body: tuple[Term, ...], operands: list[Any]) -> Any:
        return Translator(self).translate(body, dict(zip(PARAMETERS, operands, strict=False)))


def expression_of(tree: Tree, scope: Scope) -> Any:
    if isinstance(tree, DecisionTree):
        raise PermpruneError('A decision tree has no formula. Ask for outputs=["rules"].')
    return Translator(_Objects()).translate(terms(tree, scope))
