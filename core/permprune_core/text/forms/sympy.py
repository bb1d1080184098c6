"""A tree in SymPy's terms: as text for `sympify`, or through any other way of applying them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Generic, Protocol, TypeVar

from permprune_core.text.dialect import Scope
from permprune_core.text.forms.named_nodes import (
    NamedNode,
    body_of,
    fold,
    named_nodes,
    number_text,
    word_of,
)
from permprune_core.text.printer import Pieces, flattened, separated
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from permprune_core.trees.tree import Tree

T = TypeVar("T")

_NAMES = {"ceil": "ceiling", "max_first": "Max", "min_first": "Min"}
_NAMES |= {op: op.capitalize() for op in "abs mod max min lt le gt ge eq ne and or xor not".split()}
_INFIX = {"add": " + ", "sub": " - ", "mul": "*", "div": "/", "pow": "**"}
_OPENINGS = dict.fromkeys((*_INFIX, "Tuple"), "(") | {"neg": "(-"}
_SAFE_NAME = re.compile(r"[a-z][0-9]*|[XY][0-9]+")  # SymPy reserves many others


class PartMaker(Protocol[T]):
    """Makes the parts of a formula. `call` gets SymPy's own names, but ours for arithmetic."""

    def number(self, value: float | bool) -> T: ...
    def symbol(self, name: str) -> T: ...
    def literal(self, node: NamedNode, /) -> T: ...
    def call(self, name: str, operands: list[T]) -> T: ...
    def undefined(self, name: str, operands: list[T]) -> T: ...
    def defined(self, node: NamedNode, operands: list[T], /) -> T: ...


class Translator(Generic[T]):
    """Builds a formula from its parts, and converts between truth values and numbers where due."""

    def __init__(self, maker: PartMaker[T]) -> None:
        self._maker = maker

    def translate(self, postfix: Iterable[NamedNode], bound: dict[str, T] | None = None) -> T:
        """Builds the formula. If `bound` is given, it has what stands for each variable."""
        maker = self._maker

        def combine(node: NamedNode, operands: list[tuple[T, bool]]) -> tuple[T, bool]:
            if node.op == "constant" and node.literal:
                return maker.literal(node), False
            if node.op == "constant":
                return maker.number(bool(node.value) if node.boolean else node.value), node.boolean
            if node.op == "variable":
                return bound[node.name] if bound else maker.symbol(node.name), False
            return self._apply(node, operands), node.op != "own" and FUNCTIONS[node.op].boolean

        return self._number(fold(postfix, combine))

    def spell_out(self, node: NamedNode, operands: Sequence[T]) -> T:
        """Builds an operator's own formula, with these operands."""
        return self.translate(body_of(node), dict(zip(PARAMETERS, operands, strict=False)))

    def _apply(self, node: NamedNode, operands: list[tuple[T, bool]]) -> T:
        maker, op = self._maker, node.op
        if op == "if_then_else":
            operands = [operands[1], operands[0], operands[2], (maker.number(True), True)]
        if op in ("if_then_else", "piecewise"):
            pairs = zip(operands[::2], operands[1::2], strict=True)
            pieces = [maker.call("Tuple", [self._number(a), self._truth(c)]) for a, c in pairs]
            return maker.call("Piecewise", pieces)
        if op != "own" and FUNCTIONS[op].logical:
            return maker.call(_NAMES[op], list(map(self._truth, operands)))
        numbers = list(map(self._number, operands))
        if op == "own" and not node.defined_by:
            return maker.undefined(node.name, numbers)
        if op == "own" or FUNCTIONS[op].definition:
            return maker.defined(node, numbers)
        return maker.call(_NAMES.get(op, op), numbers)

    def _number(self, operand: tuple[T, bool]) -> T:
        maker, (value, is_truth) = self._maker, operand
        if not is_truth:
            return value
        pairs = ([maker.number(1.0), value], [maker.number(0.0), maker.number(True)])
        return maker.call("Piecewise", [maker.call("Tuple", pair) for pair in pairs])

    def _truth(self, operand: tuple[T, bool]) -> T:
        value, is_truth = operand
        return value if is_truth else self._maker.call("Ne", [value, self._maker.number(0.0)])


class _SympyText:
    def number(self, value: float | bool) -> Pieces:
        text = str(value) if isinstance(value, bool) else number_text(value).replace("inf", "oo")
        return f"({text})" if math.copysign(1, value) < 0 else text

    def symbol(self, name: str) -> Pieces:
        return name if _SAFE_NAME.fullmatch(name) else f"Symbol({name!r})"

    def literal(self, node: NamedNode) -> Pieces:
        return f"Symbol({word!r})" if (word := word_of(node)) else self.number(node.value)

    def call(self, name: str, operands: list[Pieces]) -> Pieces:
        opening = _OPENINGS.get(name) or f"{name}("
        return [opening, *separated(_INFIX.get(name, ", "), operands), ")"]

    def undefined(self, name: str, operands: list[Pieces]) -> Pieces:
        return self.call(f"Function({name!r})", operands)

    def defined(self, node: NamedNode, operands: list[Pieces]) -> Pieces:
        uses = [each.column for each in body_of(node) if each.op == "variable"]
        if all(isinstance(operands[at], str) or uses.count(at) == 1 for at in uses):
            return Translator(self).spell_out(node, operands)
        # Spelling an operand out twice would double the text at every level.
        names = [f"_{name}" for name in PARAMETERS[: node.arity]]
        body = Translator(self).spell_out(node, names)
        return [f"Lambda(({', '.join(names)},), ", body, ")", self.call("", operands)]


def to_sympy_text(tree: Tree, scope: Scope) -> str:
    return "".join(flattened(Translator(_SympyText()).translate(named_nodes(tree, scope))))
