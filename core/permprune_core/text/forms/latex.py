"""A formula for LaTeX's math mode, with amsmath. Operators that are not standard are defined."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from permprune_core.text.dialect import Scope
from permprune_core.text.forms.named_nodes import NamedNode, body_of, fold, named_nodes, number_text
from permprune_core.text.printer import Pieces, Rank, flattened, separated
from permprune_core.trees.fractions import Fraction, fractions_near
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from permprune_core.trees.times import UNITS
from permprune_core.trees.tree import Tree

PLAIN_NOTE = r"\qquad \text{(protected operators are shown plainly, as no guard fires on the data)}"
_TRUE = r"\text{true}"
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
).split()
_LETTERS = {name: f"\\{name}" for name in (*_GREEK, "hbar", "ell", "varepsilon", "varphi")}
for _name in _GREEK:
    _case, _spelt = "CAPITAL" if _name[0].isupper() else "SMALL", _name.upper().replace("MB", "M")
    _LETTERS[unicodedata.lookup(f"GREEK {_case} LETTER {_spelt}")] = f"\\{_name}"
_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {"\n": " ", "\r": " "}
_ESCAPES |= {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
_SUBSCRIPTED = re.compile(r"([^\W\d_]+)(?:_([^\W_]+)|([0-9]+))?")
_BETWEEN = {"lt": "<", "gt": ">", "eq": "=", "le": r"\le", "ge": r"\ge", "ne": r"\ne"}
_BETWEEN |= {"and": r"\land", "or": r"\lor", "xor": r"\oplus"}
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
_PLAIN_EXPONENTS = range(-4, 5)
_MOST_SPECIAL = 6  # numerators and denominators of the fractions that are looked for
_MOST_FACTORS = 32  # a longer product is set as it stands, so that the time stays linear


def to_latex(
    tree: Tree, scope: Scope, is_logit: bool = False, names: Mapping[int, tuple[str, bool]] = {}
) -> str:
    """Sets a formula. `names` has by node a constant's name, and whether that is its opposite."""
    writer, nodes = _Writer(), list[NamedNode]()
    for at, node in enumerate(named_nodes(tree, scope)):
        name, is_opposite = names.get(at, ("", False))
        nodes.append(node._replace(op="parameter", name=name, value=0) if name else node)
        nodes += [node._replace(op="neg", arity=1)] if is_opposite else []
    formula = writer.write(nodes).at_least()
    if is_logit:
        formula = [r"\sigma\left(", formula, r"\right)"]
        writer.definitions.insert(0, r"\sigma(z) = \frac{1}{1 + e^{-z}}")
    where = r",\quad \text{where }" if writer.definitions else ""
    return "".join(flattened([formula, where, separated(r",\quad ", writer.definitions)]))


def latex_name(name: str) -> str:
    """Sets `omega_0`, `k_B` and `q1` as letters with subscripts, and any other name as text."""
    match = _SUBSCRIPTED.fullmatch(unicodedata.normalize("NFKC", name))
    if not match or not (letter := _letter(match[1])):
        return _text(name)
    if not (index := match[2] or match[3]):
        return letter
    return f"{letter}_{{{index if index.isdecimal() else _letter(index) or _text(index)}}}"


def _text(name: str) -> str:
    return rf"\text{{{name.translate(str.maketrans(_ESCAPES))}}}"


def _letter(name: str) -> str | None:
    return name if len(name) == 1 and name.isascii() else _LETTERS.get(name)


def as_fraction(value: float) -> Fraction | None:
    """Returns the simple fraction, perhaps of pi, that an endless decimal is."""
    if not 0.01 < value < 50 or len(repr(value)) < 15:
        return None
    if near := fractions_near(value, 1e-14):
        return near[0]
    for power, unit in enumerate((1.0, math.pi) if 0.1 < value < 20 else ()):
        for denominator in range(1, _MOST_SPECIAL + 1):
            numerator = round(value * denominator / unit)
            is_close = math.isclose(numerator * unit / denominator, value, rel_tol=1e-14)
            if is_close and numerator <= _MOST_SPECIAL:
                return Fraction(value, numerator, denominator, power)
    return None


class _Factor(NamedTuple):
    pieces: Pieces
    rank: Rank = Rank.ATOM
    identity: int = -1  # equal subtrees have the same
    is_number: bool = False
    is_text: bool = False
    leads_with_minus: bool = False  # of a sum, whose pieces leave that sign out
    power: int = 1

    def at_least(self, rank: int = 0) -> Pieces:
        """Sets it, in brackets if it binds less tightly than that."""
        pieces = ["-", self.pieces] if self.leads_with_minus else self.pieces
        return pieces if self.rank >= rank else [r"\left(", pieces, r"\right)"]


class _Quotient(NamedTuple):
    """A part of a formula, which keeps its sign and its factors apart until it is set."""

    above: list[_Factor]
    below: Sequence[_Factor] = ()
    is_negative: bool = False

    def negated(self) -> "_Quotient":
        return _Quotient(self.above, self.below, not self.is_negative)

    def inverted(self) -> "_Quotient":
        return _Quotient(list(self.below), self.above, self.is_negative)

    def times(self, other: "_Quotient") -> "_Quotient":
        above, below = _gathered(*self.above, *other.above), _gathered(*self.below, *other.below)
        return _Quotient(above, below, self.is_negative != other.is_negative)

    def plus(self, other: "_Quotient") -> "_Quotient":
        # Only the sign before a sum needs brackets. A sum's own first sign takes the place of +.
        first, second = self.whole(), other.whole()
        terms = (f._replace(leads_with_minus=False).at_least(Rank.SUM) for f in (first, second))
        pieces = separated(" - " if second.leads_with_minus else " + ", terms)
        return _Quotient([_Factor(pieces, Rank.SUM, leads_with_minus=first.leads_with_minus)])

    def whole(self) -> _Factor:
        unsigned = _product(self.above)
        if self.below:
            pieces = [r"\frac{", unsigned.at_least(), "}{", _product(self.below).at_least(), "}"]
            unsigned = _Factor(pieces, Rank.POWER)
        if self.is_negative:
            return _Factor(unsigned.at_least(Rank.PRODUCT), Rank.SUM, leads_with_minus=True)
        return unsigned

    def at_least(self, rank: int = 0) -> Pieces:
        return self.whole().at_least(rank)


def _gathered(*factors: _Factor) -> list[_Factor]:
    """Puts numbers first, and makes equal factors a power."""
    found: dict[int, _Factor] = {}
    for place, factor in enumerate(sorted(factors, key=lambda each: not each.is_number), 1):
        key = -place if factor.identity < 0 or factor.is_number else factor.identity
        if key in found:
            factor = factor._replace(power=factor.power + found[key].power)
        found[key] = factor
    return list(found.values()) if len(found) <= _MOST_FACTORS else [_product(found.values())]


def _product(all_factors: Iterable[_Factor]) -> _Factor:
    factors = [each for each in all_factors if each.pieces != "1"]
    if len(factors) <= 1 and all(each.power == 1 for each in factors):
        return factors[0] if factors else _Factor("1", is_number=True)
    pieces: list[Pieces] = []
    for before, factor in zip((None, *factors), factors, strict=False):
        if before:
            texts = before.is_text + factor.is_text
            is_unclear = factor.is_number or texts == 2
            pieces.append(r" \cdot " if is_unclear else r" \, " if texts else " ")
        if factor.power == 1:
            pieces.append(factor.at_least(Rank.PRODUCT))
        else:
            pieces += (factor.at_least(Rank.ATOM), f"^{{{factor.power}}}")
    rank = Rank.PRODUCT if len(factors) > 1 else Rank.POWER
    return _Factor(pieces, rank, is_number=factors[0].is_number)


def _single(pieces: Pieces, rank: Rank = Rank.ATOM) -> _Quotient:
    return _Quotient([_Factor(pieces, rank)])


def _number(value: float) -> _Quotient:
    if value < 0:
        return _number(-value).negated()
    if fraction := as_fraction(value):
        return _fraction(fraction)
    if not math.isfinite(value):
        return _Quotient([_Factor(r"\infty" if value > 0 else _text("undefined"), is_number=True)])
    digits = repr(abs(value)).partition("e")[0].replace(".", "").strip("0")
    mantissa, _, exponent = f"{value:.{max(len(digits) - 1, 0)}e}".partition("e")
    if int(exponent) in _PLAIN_EXPONENTS or 0 < int(exponent) < min(len(digits), 16):
        return _Quotient([_Factor(number_text(abs(value)), is_number=True)])
    times = "" if mantissa == "1" else rf"{mantissa} \times "
    return _Quotient([_Factor(f"{times}10^{{{int(exponent)}}}", Rank.PRODUCT, is_number=True)])


def _fraction(fraction: Fraction) -> _Quotient:
    _, numerator, denominator, power = fraction
    above = [_Factor(str(numerator), is_number=True)]
    below = [_Factor(str(denominator), is_number=True)] if denominator > 1 else []
    if power:
        (above if power > 0 else below).append(_Factor(r"\pi", power=math.ceil(abs(power))))
    if abs(power) != 0.5:
        return _Quotient(above, below)
    if numerator == 1 and power < 0:
        return _single([r"\sqrt{", _Quotient(below).at_least(), "}"]).inverted()
    return _single([r"\sqrt{", _Quotient(above, below).at_least(), "}"])


def _leaf(node: NamedNode) -> _Quotient:
    if node.op in ("variable", "parameter"):
        name = latex_name(node.name)
        return _Quotient([_Factor(name, is_text=name.startswith(r"\text"))])
    if node.literal:
        return _single(_text(node.literal.text))
    return _single(_text(str(bool(node.value)).lower())) if node.boolean else _number(node.value)


def _cases(operands: list[_Quotient]) -> _Quotient:
    lines: list[Pieces] = []
    for value, condition in zip(operands[::2], operands[1::2], strict=True):
        holds = condition.at_least()
        when = _text("otherwise") if holds == _TRUE else [_text("if "), holds]
        lines.append([value.at_least(), " & ", when])
    return _single([r"\begin{cases}", separated(r" \\ ", lines), r"\end{cases}"], Rank.COMPARISON)


_Subtree = tuple[_Quotient, int]  # with its identity


class _Writer:
    """Sets one formula, and collects the definitions of the operators that need one."""

    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}
        self._identities: dict[Hashable, int] = {}
        self.definitions: list[Pieces] = []

    def write(self, postfix: Iterable[NamedNode], bound: Sequence[_Subtree] = ()) -> _Quotient:
        """Sets a formula. If `bound` is given, it has what stands for each variable."""

        def combine(node: NamedNode, operands: list[_Subtree]) -> _Subtree:
            if bound and node.op == "variable":
                return bound[node.column]
            part = self._apply(node, operands) if operands else _leaf(node)
            key = (node._replace(column=0, literal=None), *[identity for _, identity in operands])
            identity = self._identities.setdefault(key, len(self._identities))
            if len(part.above) == 1 and not part.below and part.above[0].identity < 0:
                part = part._replace(above=[part.above[0]._replace(identity=identity)])
            return part, identity

        return fold(postfix, combine)[0]

    def _apply(self, node: NamedNode, subtrees: list[_Subtree]) -> _Quotient:
        op, operands = node.op, [part for part, _ in subtrees]
        first, *rest = operands
        if op in ("add", "sub"):
            return reduce(lambda a, b: a.plus(b if op == "add" else b.negated()), operands)
        if op in ("mul", "div"):
            return reduce(lambda a, b: a.times(b if op == "mul" else b.inverted()), operands)
        if op == "neg":
            return first.negated()
        if op == "pow":
            pieces = [first.at_least(Rank.ATOM), "^{", rest[0].at_least(), "}"]
            base = first.whole()._replace(identity=-1, leads_with_minus=False)
            return _Quotient([base._replace(pieces=pieces, rank=Rank.POWER)])
        if op == "expm1":  # its definition is for computing, and no reader would know it
            return self._apply(node._replace(op="exp"), subtrees).plus(_number(-1.0))
        if op in UNITS and node.literal:
            unit = _single(_text(f"1 {op.removesuffix('s_since')}"))
            return first.plus(rest[0].negated()).times(unit.inverted())
        if op == "piecewise":
            return _cases(operands)
        if op == "if_then_else":
            return _cases([rest[0], first, rest[1], _single(_TRUE)])
        if op in _BETWEEN:
            rank = Rank.LOOSE_AND if FUNCTIONS[op].logical else Rank.COMPARISON
            sides = (each.at_least(rank + 1) for each in operands)
            return _single(separated(f" {_BETWEEN[op]} ", sides), rank)
        if op in _AROUND:
            return _single([_AROUND[op][0], first.at_least(), _AROUND[op][1]])
        name = _FUNCTIONS.get(op) or _text(node.name if op == "own" else op)
        if op != "own" and FUNCTIONS[op].definition and op not in _FUNCTIONS:
            if all(each.op != "piecewise" for each in body_of(node)):
                return self.write(body_of(node), subtrees)
            name = self._define(node)
        elif node.defined_by:
            name = self._define(node)
        arguments = separated(", ", (each.at_least() for each in operands))
        return _single([name, r"\left(", arguments, r"\right)"], Rank.POWER)

    def _define(self, node: NamedNode) -> str:
        """Returns the operator's name, and adds its definition the first time."""
        if (key := (node.op, node.defined_by or node.protection)) not in self._names:
            name = _text(node.name if node.defined_by else node.op)
            if node.op.endswith(("_div", "_inv", "_log")):  # a protected one, as div with a number
                name = f"{_text(node.op[-3:])}_{{{len(self._names) + 1}}}"
            self._names[key] = name
            head = f"{name}({', '.join(PARAMETERS[: node.arity])}) = "
            self.definitions.append([head, self.write(body_of(node)).at_least()])
        return self._names[key]
