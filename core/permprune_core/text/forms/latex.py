"""A formula for LaTeX's math mode, with amsmath. Operators that are not standard are defined."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import reduce

from permprune_core.text.dialect import Scope
from permprune_core.text.forms.latex_parts import Binding, Factor, Part
from permprune_core.text.forms.latex_symbols import as_fraction, decimal, symbol, text
from permprune_core.text.forms.pieces import Pieces, joined
from permprune_core.text.forms.terms import Term, body_of, terms
from permprune_core.trees.fractions import Fraction
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from permprune_core.trees.tree import Tree

PLAIN_NOTE = r"\qquad " + text(
    "(protected operators are shown plainly, as no guard fires on the data)"
)

_ARITHMETIC = {
    "add": Part.plus,
    "sub": lambda a, b: a.plus(b.negated()),
    "mul": Part.times,
    "div": lambda a, b: a.times(b.inverted()),
}
_BETWEEN = {
    **{"lt": "<", "gt": ">", "eq": "=", "le": r"\le", "ge": r"\ge", "ne": r"\ne"},
    **{"and": r"\land", "or": r"\lor", "xor": r"\oplus"},
}
_AROUND = {
    "abs": (r"\left|", r"\right|"),
    "sqrt": (r"\sqrt{", "}"),
    "cbrt": (r"\sqrt[3]{", "}"),
    "floor": (r"\left\lfloor ", r"\right\rfloor "),
    "ceil": (r"\left\lceil ", r"\right\rceil "),
}
_FUNCTIONS = {
    **{op: f"\\{op}" for op in "exp sin cos tan sinh cosh tanh max min".split()},
    **{f"a{op}": f"\\arc{op}" for op in ("sin", "cos", "tan")},
    **{"log": r"\ln", "log2": r"\log_{2}", "log10": r"\log_{10}", "gamma": r"\Gamma"},
    **{"max_first": r"\max", "min_first": r"\min", "not": r"\lnot"},
}
_TRUE = text("true")


def _single(pieces: Pieces, binding: Binding = Binding.ATOM) -> Part:
    return Part((Factor(pieces, binding),))


def _number(value: float) -> Part:
    if fraction := as_fraction(abs(value)):
        return replace(_fraction(fraction), is_negative=value < 0)
    digits, is_product = decimal(abs(value))
    factor = Factor(digits, Binding.PRODUCT if is_product else Binding.ATOM, is_number=True)
    return Part((factor,), (), value < 0)


def _fraction(fraction: Fraction) -> Part:
    _, numerator, denominator, power = fraction
    pi = Factor(r"\pi", power=math.ceil(abs(power)))
    above = (Factor(str(numerator), is_number=True), *[pi] * (power > 0))
    below = (*[Factor(str(denominator), is_number=True)] * (denominator > 1), *[pi] * (power < 0))
    if abs(power) != 0.5:
        return Part(above, below)
    if numerator == 1 and power < 0:
        return _single([r"\sqrt{", Part(below).at_least(), "}"]).inverted()
    return _single([r"\sqrt{", Part(above, below).at_least(), "}"])


def _leaf(term: Term) -> Part:
    if term.op == "variable":
        name = symbol(term.name)
        return Part((Factor(name, is_text=name.startswith(r"\text")),))
    return _single(text(str(bool(term.value)).lower())) if term.boolean else _number(term.value)


def _cases(operands: list[Part]) -> Part:
    lines: list[Pieces] = []
    for value, condition in zip(operands[::2], operands[1::2], strict=True):
        holds = condition.at_least()
        when = text("otherwise") if holds == _TRUE else [text("if "), holds]
        lines += ([value.at_least(), " & ", when], r" \\ ")
    return _single([r"\begin{cases}", lines[:-1], r"\end{cases}"], Binding.COMPARISON)


class _Writer:
    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._identities: dict[Hashable, int] = {}
        self.definitions: list[Pieces] = []

    def write(
        self, postfix: Iterable[Term], bound: dict[str, tuple[Part, int]] | None = None
    ) -> Part:
        stack: list[tuple[Part, int]] = []
        for term in postfix:
            if bound and term.op == "variable":
                stack.append(bound[term.name])
                continue
            operands = stack[len(stack) - term.arity :]
            part = self._apply(term, operands) if term.arity else _leaf(term)
            key = (term, *[identity for _, identity in operands])
            identity = self._identities.setdefault(key, len(self._identities))
            if len(part.above) == 1 and not part.below and part.above[0].identity < 0:
                part = replace(part, above=(replace(part.above[0], identity=identity),))
            stack[len(stack) - term.arity :] = [(part, identity)]
        return stack[0][0]

    def _apply(self, term: Term, known: list[tuple[Part, int]]) -> Part:
        op, operands = term.op, [part for part, _ in known]
        first, last = operands[0], operands[-1]
        if op in _ARITHMETIC:
            return reduce(_ARITHMETIC[op], operands)
        if op == "neg":
            return first.negated()
        if op in _BETWEEN:
            own = Binding.LOGIC if FUNCTIONS[op].logical else Binding.COMPARISON
            return _single(
                [first.at_least(own + 1), f" {_BETWEEN[op]} ", last.at_least(own + 1)], own
            )
        if op in _AROUND:
            return _single([_AROUND[op][0], first.at_least(), _AROUND[op][1]])
        if op == "pow":
            pieces = [first.at_least(Binding.ATOM), "^{", last.at_least(), "}"]
            return Part(
                (
                    replace(
                        first.whole(),
                        pieces=pieces,
                        binding=Binding.POWER,
                        identity=-1,
                        leads_with_minus=False,
                    ),
                )
            )
        if op == "expm1":  # its definition is for computing, and no reader would know it
            return self._apply(term._replace(op="exp"), known).plus(_number(-1.0))
        if op == "piecewise":
            return _cases(operands)
        if op == "if_then_else":
            return _cases([operands[1], first, last, _single(_TRUE)])
        name = _FUNCTIONS.get(op) or text(term.name if op == "own" else op)
        if term.defined_by:
            name = self._define(term, body_of(term))
        elif op != "own" and FUNCTIONS[op].definition and op not in _FUNCTIONS:
            body = body_of(term)
            if all(each.op != "piecewise" for each in body):
                return self.write(body, dict(zip(PARAMETERS, known, strict=False)))
            name = self._define(term, body)
        arguments = [first.at_least(), *([", ", each.at_least()] for each in operands[1:])]
        return _single([name, r"\left(", arguments, r"\right)"], Binding.POWER)

    def _define(self, term: Term, body: tuple[Term, ...]) -> str:
        key = (term.op, term.defined_by or term.protection)
        if key not in self._names:
            plain = term.op.split("_")[-1] if term.op.endswith(("div", "inv", "log")) else term.op
            starred = plain != term.op
            name = text(term.name if term.defined_by else plain) + (
                f"_{{{len(self._names) + 1}}}" if starred else ""
            )
            self._names[key] = name
            parameters = ", ".join(PARAMETERS[: term.arity])
            self.definitions.append([f"{name}({parameters}) = ", self.write(body).at_least()])
        return self._names[key]


def to_latex(tree: Tree, scope: Scope, is_logit: bool = False) -> str:
    writer = _Writer()
    pieces: list[Pieces] = [writer.write(terms(tree, scope)).at_least()]
    if is_logit:
        pieces = [r"\sigma\left(", pieces, r"\right)"]
        writer.definitions.insert(0, r"\sigma(z) = \frac{1}{1 + e^{-z}}")
    for number, line in enumerate(writer.definitions):
        pieces += (r",\quad " + ("" if number else text("where ")), line)
    return joined(pieces)
