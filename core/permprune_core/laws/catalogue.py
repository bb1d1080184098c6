"""Reads laws from their text, such as `A * exp(-k * t) [+ c]; k > 0`."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from itertools import product

from permprune_core.algebra.expressions import Expression, expression_of, nodes_of, pinned
from permprune_core.algebra.vocabulary import ROLES
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.parameters import parse_with_parameters
from permprune_core.trees.errors import TreeError, quoted
from permprune_core.trees.operators import CONSTANT, VARIABLE
from permprune_core.trees.tree import ABSENT

INPUTS = ("x", "t", "z")  # the zero of `t` is arbitrary
SEARCHED_OPERATORS = ("add", "sub", "mul", "div", "pow", "sqrt", "exp", "log", "sin", "cos", "tanh")
MOST_LAWS, _LONGEST, _MOST_OPTIONAL, _MOST_PARAMETERS = 50, 300, 3, 8
_OPTIONAL = re.compile(r"\[([^][]*)\]")
_CONDITION = re.compile(r"\s*(\w+)\s*([<>])=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
_ARITHMETIC = {"constant", "variable", "add", "sub", "mul", "div", "neg", "piecewise", "eq", "and"}
Bounds = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Law:
    """One form of a law. A parameter is a NaN, and an input's column is its place in `INPUTS`."""

    name: str
    text: str
    tree: Expression
    parameters: tuple[str, ...]  # a parameter's node has its place here as its column
    bounds: tuple[Bounds, ...]
    is_special: bool = False  # to one field

    @cached_property
    def inputs(self) -> list[int]:
        nodes = nodes_of(self.tree)
        return sorted(set(nodes["column"][nodes["op"] == VARIABLE].tolist()))

    @cached_property
    def operators(self) -> set[str]:
        nodes = nodes_of(self.tree)
        return {ROLES[op] for op in nodes["op"][nodes["arity"] > 0].tolist()}

    @cached_property
    def functions(self) -> tuple[str, ...]:
        return functions_of(self.tree)


def functions_of(tree: Expression) -> tuple[str, ...]:
    """Returns the operators that any spelling of the formula has."""
    roles = (ROLES[op] for op in nodes_of(tree)["op"].tolist())
    return tuple(sorted(role for role in roles if role not in _ARITHMETIC))


def is_a_parameter(part: Expression) -> bool:
    return part.head.op == CONSTANT and math.isnan(part.head.value)


@cache
def _sections() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("known.toml").read_text("utf-8"))


def standard_laws() -> dict[str, str]:
    """Returns the text of each law that comes with the package, by name."""
    return _sections()["common"] | _sections()["special"]


def catalogue(with_standard: bool = True, own: Mapping[str, str] | None = None) -> tuple[Law, ...]:
    """Returns every form of the user's laws, and then of the standard ones."""
    texts = dict(own or {})
    if with_standard:
        texts |= {name: text for name, text in standard_laws().items() if name not in texts}
    special = _sections()["special"].keys() - dict(own or {})
    return tuple(form for name in texts for form in forms_of(name, texts[name], name in special))


@lru_cache(maxsize=512)
def forms_of(name: str, text: str, is_special: bool = False) -> tuple[Law, ...]:
    """Returns the law with and without each optional part, the fullest first."""
    try:
        formula, *conditions = text[: _LONGEST + 1].split(";")
        pieces = _OPTIONAL.split(formula)
        if not name.strip() or len(name) > _LONGEST:
            raise TreeError("syntax", f"Its name must have 1 to {_LONGEST} characters.")
        if len(text) > _LONGEST or len(pieces) // 2 > _MOST_OPTIONAL:
            limits = f"{_LONGEST} characters and {_MOST_OPTIONAL} optional parts"
            raise TreeError("syntax", f"It may have {limits} at most.")
        choices = [(piece, "") if at % 2 else (piece,) for at, piece in enumerate(pieces)]
        bounds = _bounds(conditions)
        forms = tuple(_form(name, "".join(each).strip(), bounds) for each in product(*choices))
        if unknown := sorted(bounds.keys() - forms[0].parameters):
            raise TreeError("syntax", f"It has no parameter {quoted(unknown[0])}.")
    except TreeError as error:
        raise TreeError(
            error.code, f"The law {quoted(name)} cannot be used. {error.message}"
        ) from None
    return tuple(replace(each, is_special=is_special) for each in forms)


def _bounds(conditions: list[str]) -> dict[str, Bounds]:
    bounds: dict[str, Bounds] = {}
    for condition in filter(str.strip, conditions):
        if not (match := _CONDITION.fullmatch(condition)):
            raise TreeError("syntax", f"{quoted(condition.strip())} is no condition such as k > 0.")
        low, high = bounds.get(match[1], (-math.inf, math.inf))
        bounds[match[1]] = (float(match[3]), high) if match[2] == ">" else (low, float(match[3]))
    return bounds


def _form(name: str, text: str, bounds: Mapping[str, Bounds]) -> Law:
    declared = set(re.findall(r"[^\W\d]\w*", text)) - {*INPUTS, "pi"}
    notation = Scope(DIALECTS["infix"], len(INPUTS), INPUTS).notation()
    tree, typed = parse_with_parameters(notation, text, declared)
    nodes, parameters = tree.nodes.copy(), list[str]()
    for at, spelt in enumerate(tree.spellings()):
        if spelt in parameters:
            raise TreeError("syntax", f"Write it so that {quoted(str(spelt))} appears only once.")
        if spelt in typed:
            nodes["column"][at] = len(parameters)
            parameters.append(str(spelt))
    nodes["label"] = ABSENT
    if VARIABLE not in nodes["op"] or not 0 < len(parameters) <= _MOST_PARAMETERS:
        wanted = f"an input, which is x, t or z, and 1 to {_MOST_PARAMETERS} parameters"
        raise TreeError("syntax", f"It needs {wanted}.")
    own = tuple(bounds.get(each, (-math.inf, math.inf)) for each in parameters)
    law = Law(name, text, _with_numbers_pinned(expression_of(nodes)), tuple(parameters), own)
    if not law.operators <= {*SEARCHED_OPERATORS, "neg"}:
        raise TreeError("syntax", "It may use only arithmetic, sqrt, exp, log, sin, cos and tanh.")
    return law


def _with_numbers_pinned(tree: Expression) -> Expression:
    """Pins the law's own numbers. Those that no fit would move anyway stay plain."""
    head = tree.head
    if head.op == CONSTANT and not is_a_parameter(tree) and abs(head.value) not in (0.5, 1, 2):
        return pinned(head.value)
    return Expression(head, *map(_with_numbers_pinned, tree.operands))


def instance(
    law: Law, inputs: Mapping[int, Expression], values: Sequence[Expression]
) -> Expression:
    """Returns the law with these inputs and values. A minus before a number joins the number."""

    def built(part: Expression) -> Expression:
        head, operands = part.head, list(map(built, part.operands))
        if is_a_parameter(part):
            return values[head.column]
        if ROLES[head.op] == "neg" and (inner := operands[0].head).op == CONSTANT:
            return Expression(inner._replace(value=-inner.value))
        return inputs[head.column] if head.op == VARIABLE else Expression(head, *operands)

    return built(law.tree)
