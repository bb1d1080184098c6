"""A tree in SymPy's terms: as text for `sympify`, or through any other way of applying them."""

import math
import re
from collections.abc import Iterable
from typing import Generic, Protocol, TypeVar

from permprune_core.text.dialect import Scope
from permprune_core.text.forms.named_nodes import NamedNode, body_of, named_nodes, number_text
from permprune_core.text.printer import Pieces, call_pieces, joined
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from permprune_core.trees.tree import Tree

T = TypeVar("T")

_NAMES = {
    **{"abs": "Abs", "ceil": "ceiling", "mod": "Mod", "piecewise": "Piecewise"},
    **{"max": "Max", "min": "Min", "max_first": "Max", "min_first": "Min"},
    **{op: op.capitalize() for op in "lt le gt ge eq ne and or xor not".split()},
}
_INFIX = {"add": " + ", "sub": " - ", "mul": "*", "div": "/", "pow": "**"}
_SAFE_NAME = re.compile(r"[a-z][0-9]*|[XY][0-9]+")  # SymPy reserves many others


class Algebra(Protocol[T]):
    """Makes SymPy's things. `call` gets SymPy's own names, but ours for arithmetic."""

    def number(self, value: float | bool) -> T: ...
    def symbol(self, name: str) -> T: ...
    def call(self, name: str, operands: list[T]) -> T: ...
    def undefined(self, name: str, operands: list[T]) -> T: ...
    def defined(self, term: NamedNode, operands: list[T]) -> T: ...


class Translator(Generic[T]):
    """SymPy keeps truth values and numbers apart, so each is converted where the other is due."""

    def __init__(self, algebra: Algebra[T]) -> None:
        self._algebra = algebra

    def translate(self, postfix: Iterable[NamedNode], bound: dict[str, T] | None = None) -> T:
        algebra = self._algebra
        stack: list[tuple[T, bool]] = []
        for term in postfix:
            if term.op == "constant":
                value = bool(term.value) if term.boolean else term.value
                stack.append((algebra.number(value), term.boolean))
            elif term.op == "variable":
                stack.append((bound[term.name] if bound else algebra.symbol(term.name), False))
            else:
                is_truth = term.op != "own" and FUNCTIONS[term.op].boolean
                stack[-term.arity :] = [(self._apply(term, stack[-term.arity :]), is_truth)]
        return self._number(stack[0])

    def _apply(self, term: NamedNode, operands: list[tuple[T, bool]]) -> T:
        algebra, op = self._algebra, term.op
        if op == "if_then_else":
            op, operands = "piecewise", [operands[1], operands[0], operands[2], self._true()]
        if op == "piecewise":
            pairs = zip(operands[::2], operands[1::2], strict=True)
            pieces = [algebra.call("Tuple", [self._number(a), self._truth(c)]) for a, c in pairs]
            return algebra.call("Piecewise", pieces)
        if op != "own" and FUNCTIONS[op].logical:
            return algebra.call(_NAMES[op], list(map(self._truth, operands)))
        numbers = list(map(self._number, operands))
        if op == "own" and not term.defined_by:
            return algebra.undefined(term.name, numbers)
        if op == "own" or FUNCTIONS[op].definition:
            return algebra.defined(term, numbers)
        return algebra.call(_NAMES.get(op, op), numbers)

    def _true(self) -> tuple[T, bool]:
        return self._algebra.number(True), True

    def _number(self, operand: tuple[T, bool]) -> T:
        algebra, (value, is_truth) = self._algebra, operand
        if not is_truth:
            return value
        pairs = ([algebra.number(1.0), value], [algebra.number(0.0), algebra.number(True)])
        return algebra.call("Piecewise", [algebra.call("Tuple", pair) for pair in pairs])

    def _truth(self, operand: tuple[T, bool]) -> T:
        value, is_truth = operand
        return value if is_truth else self._algebra.call("Ne", [value, self._algebra.number(0.0)])


class _Text:
    def number(self, value: float | bool) -> Pieces:
        text = str(value) if isinstance(value, bool) else number_text(value).replace("inf", "oo")
        return f"({text})" if math.copysign(1, value) < 0 else text

    def symbol(self, name: str) -> Pieces:
        return name if _SAFE_NAME.fullmatch(name) else f"Symbol({name!r})"

    def call(self, name: str, operands: list[Pieces]) -> Pieces:
        if name in _INFIX:
            return ["(", operands[0], *([_INFIX[name], each] for each in operands[1:]), ")"]
        if name == "neg":
            return ["(-", operands[0], ")"]
        return call_pieces("" if name == "Tuple" else name, operands)

    def undefined(self, name: str, operands: list[Pieces]) -> Pieces:
        return call_pieces(f"Function({name!r})", operands)

    def defined(self, term: NamedNode, operands: list[Pieces]) -> Pieces:
        body = body_of(term)
        uses = [each.name for each in body if each.op == "variable"]
        bound = dict(zip(PARAMETERS, operands, strict=False))
        if all(isinstance(bound[name], str) or uses.count(name) == 1 for name in uses):
            return Translator(self).translate(body, bound)
        # Spelling an operand out twice would double the text at every level.
        names: dict[str, Pieces] = {name: f"_{name}" for name in bound}
        parameters = f"Lambda(({', '.join(f'_{name}' for name in bound)},), "
        return [parameters, Translator(self).translate(body, names), ")", call_pieces("", operands)]


def to_sympy_text(tree: Tree, scope: Scope) -> str:
    return joined(Translator(_Text()).translate(named_nodes(tree, scope)))
