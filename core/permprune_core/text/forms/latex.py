"""A formula for LaTeX's math mode, with amsmath. Operators that are not standard are defined."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import reduce

from permprune_core.text.dialect import Scope
from permprune_core.text.forms.named_nodes import NamedNode, body_of, named_nodes
from permprune_core.text.printer import Pieces, joined
from permprune_core.trees.fractions import Fraction, fractions_near
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from permprune_core.trees.tree import Tree

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
).split()
_LETTERS = {name: f"\\{name}" for name in (*_GREEK, "hbar", "ell", "varepsilon", "varphi")}
for _name in _GREEK:
    _case, _spelt = "CAPITAL" if _name[0].isupper() else "SMALL", _name.upper().replace("MB", "M")
    _LETTERS[unicodedata.lookup(f"GREEK {_case} LETTER {_spelt}")] = f"\\{_name}"
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"\n": " ", "\r": " "},
}
_SUBSCRIPTED = re.compile(r"([^\W\d_]+)(?:_([^\W_]+)|([0-9]+))?")
_PLAIN_EXPONENTS = range(-4, 5)
_MOST_SPECIAL = 6  # numerators and denominators of the fractions that are looked for
_MOST_FACTORS = 32  # a longer product is set as it stands, so that the time stays linear


def text(name: str) -> str:
    return rf"\text{{{name.translate(str.maketrans(_ESCAPES))}}}"


def _letter(name: str) -> str | None:
    return name if len(name) == 1 and name.isascii() else _LETTERS.get(name)


def latex_name(name: str) -> str:
    """`omega_0`, `k_B` and `q1` become letters with subscripts. Any other name is set as text."""
    match = _SUBSCRIPTED.fullmatch(unicodedata.normalize("NFKC", name))
    if not match or not (letter := _letter(match[1])):
        return text(name)
    if not (index := match[2] or match[3]):
        return letter
    return f"{letter}_{{{index if index.isdecimal() else _letter(index) or text(index)}}}"


def decimal(value: float) -> tuple[str, bool]:
    """Of a number that is not negative, with whether it is set as a product."""
    if not math.isfinite(value):
        return r"\infty" if value > 0 else text("undefined"), False
    digits = repr(value).partition("e")[0].replace(".", "").strip("0")
    mantissa, _, exponent = f"{value:.{max(len(digits) - 1, 0)}e}".partition("e")
    if int(exponent) in _PLAIN_EXPONENTS:
        return repr(value).removesuffix(".0"), False
    power = f"10^{{{int(exponent)}}}"
    return power if mantissa == "1" else rf"{mantissa} \times {power}", True


def as_fraction(value: float) -> Fraction | None:
    """For an endless decimal."""
    if not 0.01 < value < 50 or len(repr(value)) < 15:
        return None
    for fraction in fractions_near(value, 1e-14):
        return fraction
    for power, unit in enumerate((1.0, math.pi) if 0.1 < value < 20 else ()):
        for denominator in range(1, _MOST_SPECIAL + 1):
            numerator = round(value * denominator / unit)
            if numerator <= _MOST_SPECIAL and math.isclose(
                numerator * unit / denominator, value, rel_tol=1e-14
            ):
                return Fraction(value, numerator, denominator, power)
    return None


class Binding(IntEnum):
    LOGIC = 0
    COMPARISON = 1
    SUM = 2
    PRODUCT = 3
    POWER = 4
    ATOM = 5


@dataclass(frozen=True)
class Factor:
    pieces: Pieces
    binding: Binding = Binding.ATOM
    identity: int = -1  # equal subtrees have the same
    is_number: bool = False
    is_text: bool = False
    leads_with_minus: bool = False  # of a sum, whose pieces leave that sign out
    power: int = 1

    def at_least(self, binding: int) -> Pieces:
        pieces = ["-", self.pieces] if self.leads_with_minus else self.pieces
        return pieces if self.binding >= binding else [r"\left(", pieces, r"\right)"]


@dataclass(frozen=True)
class Part:
    above: tuple[Factor, ...]
    below: tuple[Factor, ...] = ()
    is_negative: bool = False

    def negated(self) -> "Part":
        return replace(self, is_negative=not self.is_negative)

    def inverted(self) -> "Part":
        return Part(self.below, self.above, self.is_negative)

    def times(self, other: "Part") -> "Part":
        above, below = _gathered(self.above + other.above), _gathered(self.below + other.below)
        return Part(above, below, self.is_negative != other.is_negative)

    def plus(self, other: "Part") -> "Part":
        first, second = self.whole(), other.whole()
        # Only the sign before a sum needs brackets. A sum's own first sign takes the place of +.
        pieces = [
            replace(first, leads_with_minus=False).at_least(Binding.SUM),
            " - " if second.leads_with_minus else " + ",
            replace(second, leads_with_minus=False).at_least(Binding.SUM),
        ]
        return Part((Factor(pieces, Binding.SUM, leads_with_minus=first.leads_with_minus),))

    def whole(self) -> Factor:
        unsigned = _product_of(self.above)
        if self.below:
            numerator, denominator = unsigned.at_least(0), _product_of(self.below).at_least(0)
            unsigned = Factor([r"\frac{", numerator, "}{", denominator, "}"], Binding.POWER)
        if self.is_negative:
            return Factor(unsigned.at_least(Binding.PRODUCT), Binding.SUM, leads_with_minus=True)
        return unsigned

    def at_least(self, binding: int = 0) -> Pieces:
        return self.whole().at_least(binding)


def _gathered(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
    """Numbers come first, and equal factors become a power."""
    gathered: list[Factor] = []
    for factor in sorted(factors, key=lambda each: not each.is_number):
        identities = [each.identity for each in gathered]
        if factor.identity >= 0 and not factor.is_number and factor.identity in identities:
            at = identities.index(factor.identity)
            gathered[at] = replace(factor, power=factor.power + gathered[at].power)
        else:
            gathered.append(factor)
    return tuple(gathered) if len(gathered) <= _MOST_FACTORS else (_product_of(tuple(gathered)),)


def _product_of(factors: tuple[Factor, ...]) -> Factor:
    factors = tuple(each for each in factors if each.pieces != "1")
    if len(factors) <= 1 and all(each.power == 1 for each in factors):
        return factors[0] if factors else Factor("1", is_number=True)
    pieces: list[Pieces] = []
    for before, factor in zip((None, *factors), factors, strict=False):
        if before:
            is_unclear = factor.is_number or (before.is_text and factor.is_text)
            pieces.append(
                r" \cdot " if is_unclear else r" \, " if factor.is_text or before.is_text else " "
            )
        if factor.power == 1:
            pieces.append(factor.at_least(Binding.PRODUCT))
        else:
            pieces += (factor.at_least(Binding.ATOM), f"^{{{factor.power}}}")
    return Factor(
        pieces,
        Binding.PRODUCT if len(factors) > 1 else Binding.POWER,
        is_number=factors[0].is_number,
    )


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


def _leaf(term: NamedNode) -> Part:
    if term.op == "variable":
        name = latex_name(term.name)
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
        self, postfix: Iterable[NamedNode], bound: dict[str, tuple[Part, int]] | None = None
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

    def _apply(self, term: NamedNode, known: list[tuple[Part, int]]) -> Part:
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

    def _define(self, term: NamedNode, body: tuple[NamedNode, ...]) -> str:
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
    pieces: list[Pieces] = [writer.write(named_nodes(tree, scope)).at_least()]
    if is_logit:
        pieces = [r"\sigma\left(", pieces, r"\right)"]
        writer.definitions.insert(0, r"\sigma(z) = \frac{1}{1 + e^{-z}}")
    for number, line in enumerate(writer.definitions):
        pieces += (r",\quad " + ("" if number else text("where ")), line)
    return joined(pieces)
