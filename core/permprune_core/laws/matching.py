"""Recognises a formula as a known law, by its form and the values of its constants."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    expression_of,
    is_a_free_number,
    is_from_an_origin,
    number,
)
from permprune_core.algebra.phrasing import phrased, with_plain_places
from permprune_core.algebra.vocabulary import ROLES, UnwritableError, Vocabulary
from permprune_core.laws.catalogue import INPUTS, Law, functions_of, instance, is_a_parameter
from permprune_core.trees.arrays import Records
from permprune_core.trees.operators import CONSTANT, VARIABLE

_COMMON_COST, _SPECIAL_COST, _PARAMETER_COST, _HELD_COST = 1.5, 3.5, 1.5, 0.75  # in nodes
_LARGEST = 2000  # nodes, with a value for each category
_FROM_ANY_ORIGIN = INPUTS.index("t")


class Place(NamedTuple):
    """A part of a formula, and the position of its last node in the whole."""

    part: Expression
    node: int

    def operands(self) -> list["Place"]:
        found, end = [], self.node - self.part.size
        for operand in self.part.operands:
            end += operand.size
            found.append(Place(operand, end))
        return found


class Value(NamedTuple):
    """What stands for a parameter: one number, or one for each category."""

    whole: Expression
    numbers: list[Place]
    sign: int  # the parameter is the number times this

    def signed(self) -> Expression:
        def own(part: Expression) -> Expression:
            return number(self.sign * part.head.value) if is_a_free_number(part) else part

        return own(Expression(self.whole.head, *map(own, self.whole.operands)))


class Match(NamedTuple):
    law: Law
    values: list[Value]  # by parameter
    inputs: dict[int, Expression]

    def cost(self, fitted: int) -> float:
        """Returns the formula's cost in nodes, if so many of its constants are not round ones."""
        further = sum(len(each.numbers) - 1 for each in self.values)
        held = max(len(self.values) + further - fitted, 0)
        by_category = sum(len(each.numbers) > 1 for each in self.values)
        return law_cost(self.law) + further + by_category - (_PARAMETER_COST - _HELD_COST) * held


_Bindings = dict[int, Value | Expression]  # by parameter, and from -1 down by input


def law_cost(law: Law) -> float:
    name = _SPECIAL_COST if law.is_special else _COMMON_COST
    return name + _PARAMETER_COST * len(law.parameters) + len(law.inputs)


def law_of(nodes: Records, laws: Sequence[Law]) -> Match | None:
    """Returns what `recognised` does, if its positions will hold for these nodes."""
    is_plain = len(nodes) <= _LARGEST and np.isfinite(nodes["value"]).all()
    if is_plain and (tree := expression_of(nodes)).size == len(nodes):
        return recognised(tree, laws)
    return None


def recognised(tree: Expression, laws: Sequence[Law]) -> Match | None:
    """Returns the first law that the formula is, up to the order of operands and their signs."""
    functions = functions_of(tree)
    for law in (each for each in laws if each.functions == functions):
        for found in _bindings(law.tree, Place(tree, tree.size - 1), 1, {}):
            values = [each for _, each in sorted(found.items()) if isinstance(each, Value)]
            if all(map(_is_within, values, law.bounds)):
                inputs = {-1 - at: own for at, own in found.items() if isinstance(own, Expression)}
                return Match(law, values, inputs)
    return None


def usual_form(
    tree: Expression, vocabulary: Vocabulary, positive: Collection[int], laws: Sequence[Law]
) -> Expression:
    """Writes a known law as it is known, and any other formula as a scientist would."""
    own = phrased(tree, vocabulary, positive)
    if match := recognised(tree, laws) or recognised(own, laws):
        values = [each.signed() for each in match.values]
        with suppress(UnwritableError):
            return with_plain_places(
                vocabulary.translated(instance(match.law, match.inputs, values))
            )
    return own


def _is_within(value: Value, bounds: tuple[float, float]) -> bool:
    return all(bounds[0] < value.sign * each.part.head.value < bounds[1] for each in value.numbers)


def _bindings(form: Expression, place: Place, sign: int, known: _Bindings) -> Iterator[_Bindings]:
    """Yields each way in which the form equals that part times `sign`."""
    part, own, theirs = place.part, ROLES[form.head.op], ROLES[place.part.head.op]
    if not form.operands:
        yield from _bindings_of_a_leaf(form, place, sign, known)
        return
    if own == "neg":
        yield from _bindings(form.operands[0], place, -sign, known)
        return
    operands, sums = place.operands(), {own, theirs} <= {"add", "sub"}
    if theirs == "neg" or (theirs == "mul" and _is_the_number(part.operands[0], -1)):
        yield from _bindings(form, operands[-1], -sign, known)
    if not (sums or (own == theirs and len(operands) == len(form.operands))):
        return
    ways = [(operands, [1] * len(operands))] if sign == 1 else []
    if sums:
        ours, second = (1 if each == "add" else -1 for each in (own, theirs))
        ways = [
            (operands, [sign, sign * second * ours]),
            (operands[::-1], [sign * second, sign * ours]),
        ]
    elif own in ("mul", "div"):
        orders = [operands, operands[::-1]] if own == "mul" else [operands]
        ways = [(order, signs) for order in orders for signs in ([sign, 1], [-sign, -1])]
    for order, signs in ways:
        yield from _bindings_of_all(form.operands, order, signs, known)


def _bindings_of_all(
    forms: Sequence[Expression], places: Sequence[Place], signs: Sequence[int], known: _Bindings
) -> Iterator[_Bindings]:
    if not forms:
        yield known
        return
    for found in _bindings(forms[0], places[0], signs[0], known):
        yield from _bindings_of_all(forms[1:], places[1:], signs[1:], found)


def _bindings_of_a_leaf(
    form: Expression, place: Place, sign: int, known: _Bindings
) -> Iterator[_Bindings]:
    part, at = place.part, form.head.column
    if is_a_parameter(form):
        is_a_lookup = ROLES[part.head.op] == "piecewise"
        numbers = place.operands()[::2] if is_a_lookup else [place]
        if all(is_a_free_number(each.part) for each in numbers):
            yield known | {at: Value(part, numbers, sign)}
    elif form.head.op == CONSTANT:
        if _is_the_number(part, sign * form.head.value):
            yield known
    elif part.head.op == VARIABLE or (at == _FROM_ANY_ORIGIN and is_from_an_origin(part)):
        inputs = {key: own.code for key, own in known.items() if isinstance(own, Expression)}
        if sign == 1 and all(
            (key == -1 - at) == (code == part.code) for key, code in inputs.items()
        ):
            yield known | {-1 - at: part}


def _is_the_number(part: Expression, value: float) -> bool:
    return part.head.op == CONSTANT and part.head.value == value
