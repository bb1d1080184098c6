"""Merges constants, collects like terms and cancels, by reading a formula as a sum of terms.

No rule here has to be trusted: whatever it gives is evaluated and compared afterwards.
"""

import math
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, is_from_an_origin
from permprune_core.algebra.vocabulary import ROLES, UnwritableError, Vocabulary
from permprune_core.algebra.writing import (
    ONE,
    Atom,
    Monomial,
    Sum,
    SumWriter,
    added,
    constant,
    raised,
    scaled,
    times,
    value_of,
)
from permprune_core.trees.operators import CONSTANT, OWN, TABLE, VARIABLE
from permprune_core.trees.tree import NUMBER

_MOST_EXPANDED_TERMS = 64
_HIGHEST_POWER = 12
_POWERS = {"square": 2, "cube": 3, "inv": -1, "sqrt": 0.5}
_EVEN = {"cos", "cosh", "abs"}
_ODD = {"sin", "tan", "sinh", "tanh", "asin", "atan", "asinh", "atanh", "cbrt", "erf", "sign"}
_POSITIVE = {"exp", "cosh", "sigmoid"}
_INVERSES = {("log", "exp"), ("exp", "log")}


class Simplifier:
    """Simplifies formulas. It remembers every subtree, so those that differ little are cheap.

    Given the columns that are `positive`, it is bold: it takes those to stay so, and reads
    protected operators as plain ones.
    """

    def __init__(
        self, vocabulary: Vocabulary, positive: Collection[int] | None, expands: bool = False
    ) -> None:
        self.writer, self._vocabulary, self._expands = SumWriter(vocabulary), vocabulary, expands
        self._is_bold = positive is not None
        self._sums: dict[bytes, Sum] = {}
        self._smallest: dict[bytes, Expression] = {}
        for variable in vocabulary.variables:  # first, so that they lead in every product
            self.writer.number_of(Atom(variable, variable.head.column in (positive or ())))

    def simplified(self, expression: Expression) -> Expression:
        """Returns an equal expression, and never a larger one."""
        self.terms_of(expression)
        return self._smallest_form(expression)

    def terms_of(self, expression: Expression) -> Sum:
        sums, pending = self._sums, [expression]
        while pending:
            top = pending.pop()
            if top.code in sums:
                continue
            if unread := [each for each in top.operands if each.code not in sums]:
                pending += (top, *unread)
            else:
                sums[top.code] = self._read(top)
        return sums[expression.code]

    def _smallest_form(self, expression: Expression) -> Expression:
        """Simplifies an expression whose terms are known."""
        if not expression.operands:
            return expression
        if expression.code not in self._smallest:
            best = expression
            with suppress(UnwritableError):
                written = self.writer.written(self._sums[expression.code])
                best = written if written.size <= expression.size else best
            self._smallest[expression.code] = best
        return self._smallest[expression.code]

    def _read(self, node: Expression) -> Sum:
        head = node.head
        if head.op == CONSTANT and head.type == NUMBER and math.isfinite(head.value):
            return constant(head.value)
        if head.op in (CONSTANT, VARIABLE) or is_from_an_origin(node):
            return self._atom(Atom(node))
        kinds = [head.type, *[each.head.type for each in node.operands]]
        if head.op != OWN and not any(kinds):
            with suppress(UnwritableError, ArithmeticError):
                terms = self._rewritten(node, [self._sums[each.code] for each in node.operands])
                if terms is not None and all(map(math.isfinite, terms.values())):
                    return terms
        whole = Expression(head, *map(self._smallest_form, node.operands))
        return self._atom(Atom(whole, ROLES[head.op] in _POSITIVE))

    def _rewritten(self, node: Expression, operands: list[Sum]) -> Sum | None:
        """Returns the node's terms, or None if no rule applies."""
        name = ROLES[node.head.op] if self._is_bold else TABLE[node.head.op].name
        first, last = operands[0], operands[-1]
        if name in ("add", "sub"):
            return added(first, last, 1 if name == "add" else -1)
        if name == "mul":
            return self._multiplied(first, last)
        if name == "neg":
            return scaled(first, -1)
        values = list(map(value_of, operands))
        if None not in values:
            return constant(_computed(node.head, values))
        if ROLES[node.head.op] in ("div", "aq") and values[1] is not None:
            offset = _computed(node.head, [0.0, values[1]])  # the fallback, if it gives that
            return added(constant(offset), first, _computed(node.head, [1.0, values[1]]) - offset)
        if name == "div":
            return self._multiplied(first, self._raised(last, -1))
        if name == "aq":
            divisor = self._up_to_sign(node.operands[1])[0]
            return self._multiplied(first, self._atom(Atom(divisor, True, is_quotient=True)))
        if power := _POWERS.get(name, values[-1] if name == "pow" else None):
            return self._power(first, power)
        return self._function(name, node) if len(operands) == 1 else None

    def _atom(self, atom: Atom) -> Sum:
        return {((self.writer.number_of(atom), 1),): 1.0}

    def _multiplied(self, first: Sum, second: Sum) -> Sum:
        if (value := value_of(first)) is not None:
            return scaled(second, value)
        if (value := value_of(second)) is not None:
            return scaled(first, value)
        if self._expands and 1 < len(first) * len(second) <= _MOST_EXPANDED_TERMS:
            total: Sum = {}
            for monomial, coefficient in first.items():
                products = {times(monomial, other): own for other, own in second.items()}
                total = added(total, products, coefficient)
            return total
        (left, a), (right, b) = self.writer.as_one_term(first), self.writer.as_one_term(second)
        return self._lone_term(self._with_one_exponential(times(left, right)), a * b)

    def _lone_term(self, monomial: Monomial, coefficient: float) -> Sum:
        """Makes a sum of one term, and opens brackets that nothing multiplies any more."""
        is_alone = len(monomial) == 1 and monomial[0][1] == 1
        if is_alone and (inner := self.writer.atoms[monomial[0][0]].terms):
            return scaled(inner, coefficient)
        return {monomial: coefficient} if coefficient else {}

    def _with_one_exponential(self, monomial: Monomial) -> Monomial:
        if "exp" not in self._vocabulary.operators:
            return monomial
        atoms, total = self.writer.atoms, constant(0)
        others = tuple(factor for factor in monomial if atoms[factor[0]].exponent is None)
        if len(others) > len(monomial) - 2:
            return monomial
        for atom, power in monomial:
            total = added(total, atoms[atom].exponent or {}, power)
        return times(others, self._exponential(total))

    def _exponential(self, exponent: Sum) -> Monomial:
        if not exponent:
            return ONE
        whole = self._vocabulary.call("exp", self.writer.written(exponent))
        return ((self.writer.number_of(Atom(whole, True, exponent=exponent)), 1),)

    def _raised(self, terms: Sum, power: float) -> Sum:
        monomial, coefficient = self.writer.as_one_term(terms)
        return self._lone_term(raised(monomial, power), coefficient**power)

    def _power(self, terms: Sum, power: float) -> Sum | None:
        if abs(power) > _HIGHEST_POWER or 2 * power % 1:
            return None
        if power == 2 and self._expands:
            return self._multiplied(terms, terms)
        if power % 1 == 0:
            return self._raised(terms, power)
        monomial, coefficient = self.writer.as_one_term(terms)
        is_plain = all(exponent % 1 == 0 for _, exponent in monomial)
        if len(terms) == 1 and coefficient > 0 and is_plain and self.writer.is_positive(monomial):
            return self._raised(terms, power)
        return None

    def _function(self, name: str, node: Expression) -> Sum | None:
        [operand] = node.operands
        terms = self._sums[operand.code]
        if self._is_bold and (name, ROLES[operand.head.op]) in _INVERSES:
            return self._sums[operand.operands[0].code]
        if name == "exp":
            varying = {monomial: own for monomial, own in terms.items() if monomial}
            factor = math.exp(terms.get(ONE, 0.0))
            return self._lone_term(self._exponential(varying), factor) or None
        if name == "abs" and len(terms) == 1:
            [(monomial, coefficient)] = terms.items()
            if self.writer.is_positive(monomial):
                return {monomial: abs(coefficient)}
        if name in _EVEN or name in _ODD:
            argument, sign = self._up_to_sign(operand)
            whole = self._atom(Atom(Expression(node.head, argument), name in _POSITIVE))
            return scaled(whole, sign if name in _ODD else 1)
        return None

    def _up_to_sign(self, operand: Expression) -> tuple[Expression, int]:
        """Returns the smaller of it and its opposite, and -1 if that is the opposite."""
        own, terms = self._smallest_form(operand), self._sums[operand.code]
        if terms[max(terms)] < 0:
            opposite = self.writer.written(scaled(terms, -1))
            if opposite.size <= own.size:
                return opposite, -1
        return own, 1


@np.errstate(all="ignore")
def _computed(head: Head, operands: list[float | None]) -> float:
    operator, values = TABLE[head.op], np.array(operands, dtype=np.float64)
    assert operator.numpy is not None
    if operator.protection and operator.is_guarded(values[-1], head.threshold):
        return head.value
    return float(operator.numpy(*values)) if len(values) == operator.arity else math.nan
