"""Builds SymPy expressions by calling its classes. `sympify` would run `eval` on users' names."""

import math
import operator
import re
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any, ClassVar

import numpy as np

from permprune._errors import PermpruneError
from permprune_core.text.dialect import Scope
from permprune_core.text.forms import Printing, in_users_units
from permprune_core.text.forms.named_nodes import NamedNode, body_of, named_nodes, word_of
from permprune_core.text.forms.sympy import Translator
from permprune_core.trees.decision_tree import DecisionTree
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS, Protection
from permprune_core.trees.tree import Tree
from permprune_cpu.formulas import call, guarded

try:
    import sympy
except ImportError as error:
    raise PermpruneError("This needs SymPy. Run: pip install sympy") from error

_ARITHMETIC = {name: getattr(operator, name) for name in ("add", "sub", "mul", "pow")}
_ARITHMETIC["div"] = operator.truediv
_LARGEST_EXACT = 1000  # SymPy would try to work out a power of larger integers in full


class _Objects:
    """Makes the SymPy object for each part that the `Translator` meets."""

    def number(self, value: float | bool) -> Any:
        if isinstance(value, bool):
            return sympy.true if value else sympy.false
        if math.isfinite(value) and value == round(value) and abs(value) <= _LARGEST_EXACT:
            return sympy.Integer(int(value))
        return sympy.Float(repr(value) if math.isfinite(value) else value)

    def symbol(self, name: str) -> Any:
        return sympy.Symbol(name)

    def literal(self, term: NamedNode) -> Any:
        return self.symbol(word) if (word := word_of(term)) else self.number(term.value)

    def call(self, name: str, operands: list[Any]) -> Any:
        if name == "pow" and all(each.is_Number for each in operands):
            operands = [each.evalf(19) for each in operands]
        if name in _ARITHMETIC:
            return reduce(_ARITHMETIC[name], operands)
        return -operands[0] if name == "neg" else getattr(sympy, name)(*operands)

    def undefined(self, name: str, operands: list[Any]) -> Any:
        return sympy.Function(name)(*operands)

    def defined(self, term: NamedNode, operands: list[Any]) -> Any:
        # SymPy would unfold a Piecewise within a condition into every case, doubling each level.
        has_cases = any(each.op in ("piecewise", "if_then_else") for each in body_of(term))
        if has_cases and any(each.has(sympy.Piecewise, _Named) for each in operands):
            name = term.name if term.defined_by else term.op
            return _named(term._replace(name=name, value=0.0))(*operands)
        return self.spelt_out(term, operands)

    def spelt_out(self, term: NamedNode, operands: Sequence[Any]) -> Any:
        bound = dict(zip(PARAMETERS, operands, strict=False))
        return Translator(self).translate(body_of(term), bound)


class _Named(sympy.Function):  # type: ignore[misc]
    """One of our operators under its own name. It works in `subs`, `diff` and `lambdify`."""

    meaning: ClassVar[NamedNode]

    @classmethod
    def eval(cls, *operands: Any) -> Any:
        are_numbers = all(operand.is_number for operand in operands)
        return _Objects().spelt_out(cls.meaning, operands) if are_numbers else None

    def _eval_rewrite_as_Piecewise(self, *operands: Any, **_: Any) -> Any:
        return _Objects().spelt_out(self.meaning, operands)

    def fdiff(self, argindex: int = 1) -> Any:
        names = [sympy.Dummy(real=True) for _ in self.args]
        derivative = _Objects().spelt_out(self.meaning, names).diff(names[argindex - 1])
        return sympy.Subs(derivative, names, self.args)


@lru_cache(256)
def _named(term: NamedNode) -> Any:
    def on_numbers(*operands: Any) -> Any:
        arrays = list(
            np.broadcast_arrays(*(np.asarray(each, dtype=np.float64) for each in operands))
        )
        if term.defined_by:
            return call(term.defined_by, arrays)
        rule = term.protection or Protection(0.0, 0.0)
        return guarded(FUNCTIONS[term.op], arrays, rule.threshold, rule.fallback)

    # lambdify tells functions apart by their names.
    is_usual = term.defined_by or term.protection == FUNCTIONS[term.op].protection
    name = re.sub(r"\W+", "_", term.name + ("" if is_usual else repr(term.protection))).rstrip("_")
    return type(name or "own", (_Named,), {"meaning": term, "_imp_": staticmethod(on_numbers)})


def to_expression(tree: Tree, scope: Scope, printing: Printing) -> Any:
    if isinstance(tree, DecisionTree):
        raise PermpruneError('A decision tree has no formula. Ask for outputs=["rules"].')
    shown = printing.shown(in_users_units(tree, scope))
    return Translator(_Objects()).translate(named_nodes(shown, scope))
