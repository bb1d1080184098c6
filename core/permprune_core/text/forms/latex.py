"""A formula for LaTeX's math mode, with amsmath. Operators that are not standard are defined."""

import math
import re
from collections.abc import Iterable

from permprune_core.operators import FUNCTIONS, PARAMETERS, Protection
from permprune_core.text.dialect import Scope
from permprune_core.text.forms.pieces import Pieces, joined
from permprune_core.text.forms.terms import (
    Term,
    definition,
    number_text,
    terms,
)
from permprune_core.tree import Tree

_LOGIC, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(6)
_BETWEEN = {
    **{"add": ("+", _SUM), "sub": ("-", _SUM), "mul": (r"\cdot", _PRODUCT)},
    **{"lt": ("<", _COMPARISON), "gt": (">", _COMPARISON), "eq": ("=", _COMPARISON)},
    **{op: (f"\\{op}", _COMPARISON) for op in ("le", "ge", "ne")},
    **{"and": (r"\land", _LOGIC), "or": (r"\lor", _LOGIC), "xor": (r"\oplus", _LOGIC)},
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
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"\n": " ", "\r": " "},
}
_INDEXED = re.compile(r"([A-Za-z])_?([0-9]*)")

_Part = tuple[Pieces, int]


def _text(name: str) -> str:
    return rf"\text{{{name.translate(str.maketrans(_ESCAPES))}}}"


def _leaf(term: Term) -> _Part:
    if term.op == "variable":
        if match := _INDEXED.fullmatch(term.name):
            return f"{match[1]}_{{{match[2]}}}" if match[2] else match[1], _ATOM
        return _text(term.name), _ATOM
    if term.boolean or math.isnan(term.value):
        return _text(str(bool(term.value)).lower() if term.boolean else "undefined"), _ATOM
    mantissa, _, exponent = number_text(term.value).replace("inf", r"\infty").partition("e")
    text = rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa
    return text, _SUM if text[0] == "-" else _PRODUCT if exponent else _ATOM


def _at_least(part: _Part, precedence: int) -> Pieces:
    return part[0] if part[1] >= precedence else [r"\left(", part[0], r"\right)"]


def _cases(operands: list[_Part]) -> _Part:
    lines: list[Pieces] = []
    for (value, _), (condition, _) in zip(operands[::2], operands[1::2], strict=True):
        when = _text("otherwise") if condition == _text("true") else [_text("if "), condition]
        lines += ([value, " & ", when], r" \\ ")
    return [r"\begin{cases}", lines[:-1], r"\end{cases}"], _SUM


class _Writer:
    def __init__(self) -> None:
        self._names: dict[tuple[str, Protection | None], str] = {}
        self.definitions: list[Pieces] = []

    def write(self, postfix: Iterable[Term], bound: dict[str, _Part] | None = None) -> _Part:
        stack: list[_Part] = []
        for term in postfix:
            if term.arity:
                stack[-term.arity :] = [self._apply(term, stack[-term.arity :])]
            else:
                stack.append(bound[term.name] if bound and term.name else _leaf(term))
        return stack[0]

    def _apply(self, term: Term, operands: list[_Part]) -> _Part:
        op, (first, *others) = term.op, operands
        if op in _BETWEEN:
            sign, own = _BETWEEN[op]
            rest = [[f" {sign} ", _at_least(each, own + 1)] for each in others]
            return [_at_least(first, own + (own <= _COMPARISON)), rest], own
        if op in _AROUND:
            return [_AROUND[op][0], first[0], _AROUND[op][1]], _ATOM
        if op == "div":
            pieces = first[0]
            for divisor, _ in others:
                pieces = [r"\frac{", pieces, "}{", divisor, "}"]
            return pieces, _POWER
        if op == "pow":
            return ["{", _at_least(first, _ATOM), "}^{", others[0][0], "}"], _POWER
        if op == "neg":
            return ["-", _at_least(first, _PRODUCT)], _SUM
        if op == "piecewise":
            return _cases(operands)
        if op == "if_then_else":
            return _cases([others[0], first, others[1], (_text("true"), _ATOM)])
        name = _FUNCTIONS.get(op) or _text(term.name if op == "own" else op)
        if op != "own" and FUNCTIONS[op].definition and op not in _FUNCTIONS:
            body = definition(op, term.protection)
            if all(each.op != "piecewise" for each in body):
                return self.write(body, dict(zip(PARAMETERS, operands, strict=False)))
            name = self._define(term, body)
        arguments = [first[0], *([", ", each] for each, _ in others)]
        return [name, r"\left(", arguments, r"\right)"], _POWER

    def _define(self, term: Term, body: tuple[Term, ...]) -> str:
        key = (term.op, term.protection)
        if key not in self._names:
            plain = term.op.split("_")[-1] if term.op.endswith(("div", "inv", "log")) else term.op
            starred = plain != term.op
            name = _text(plain) + (f"_{{{len(self._names) + 1}}}" if starred else "")
            self._names[key] = name
            parameters = ", ".join(PARAMETERS[: term.arity])
            self.definitions.append([f"{name}({parameters}) = ", self.write(body)[0]])
        return self._names[key]


def to_latex(tree: Tree, scope: Scope) -> str:
    writer = _Writer()
    pieces: list[Pieces] = [writer.write(terms(tree, scope))[0]]
    for number, line in enumerate(writer.definitions):
        pieces += (r",\quad " + ("" if number else _text("where ")), line)
    return joined(pieces)
