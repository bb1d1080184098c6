"""A module that needs only NumPy. Users' text appears in it only as escaped string literals."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from permprune_core.text.dialect import Scope
from permprune_core.text.forms.program import (
    Branching,
    Input,
    Interface,
    Language,
    Statements,
    Value,
)
from permprune_core.trees.labels import Label, by_value, canonical
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS
from permprune_core.trees.tree import Tree

_UFUNC_SIGNS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "bitwise_and": "&"},
    **{"bitwise_or": "|", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!="},
}
_PREDICT = '''\
@np.errstate(all="ignore")
def predict(X):
    """For each row of X, gives {result}.

    X has the COLUMNS in order, or is a data frame that has them by name.
    """
    names = [str(name).strip() for name in getattr(X, "columns", ())]
    X = np.asarray(X{as_objects})
    if {enough}(name in names for name in COLUMNS):
        for name in USED:
            if name not in names:
                raise ValueError(f"X lacks the column {{name!r}}")
        X = X[:, [names.index(name) if name in names else 0 for name in COLUMNS]]
    if X.ndim != 2 or X.shape[1] != len(COLUMNS):
        raise ValueError(f"X needs rows of {{len(COLUMNS)}} columns, but has the shape {{X.shape}}")
'''
_ROUTING = """\
leaves = np.zeros(len(X), dtype=int)
pending = [(0, np.arange(len(X)))]
while pending:
    node, rows = pending.pop()
    leaves[rows] = node
    if node in SPLITS and len(rows):
        column, test, conditions, children, missing = SPLITS[node]
        x = columns[column][rows]
        if test == "float32 <=":
            x = x.astype(np.float32).astype(float)
        matches = [x == each if test == "==" else x <= each for each in conditions]
        reached = np.select(matches, children, missing)
        pending += [(child, rows[reached == child]) for child in children]"""
_CATEGORY_CODE = '''\
def category_code(cell, by_spelling, by_value):
    """A cell that is no category as it is spelt matches the one with its value, if any."""
    text = str(cell).strip()
    if isinstance(cell, str) and text in by_spelling:
        return by_spelling[text]
    try:
        value = float({"false": 0, "true": 1}.get(text.lower(), text))
    except ValueError:
        return np.nan
    is_usual = text.lower() in ("true", "false", repr(value), f"{value:.0f}")
    if (is_usual or not isinstance(cell, str)) and value in by_spelling:
        return by_spelling[value]
    return np.nan if "_" in text else by_value.get(value, np.nan)'''


@dataclass(frozen=True, eq=False)
class Traced(NDArrayOperatorsMixin):
    """Stands in for an array. Whatever NumPy is asked to do with it is written down."""

    text: str
    is_atom: bool = True

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> "Traced":
        if sign := _UFUNC_SIGNS.get(ufunc.__name__):
            return Traced(f" {sign} ".join(_text(each, True) for each in operands), False)
        return self.__array_function__(ufunc, (), operands, {})

    def __array_function__(self, function: Any, types: Any, operands: Any, _: Any) -> "Traced":
        return Traced(f"np.{function.__name__}({', '.join(map(_text, operands))})")


def _text(operand: Traced | float, as_atom: bool = False) -> str:
    if not isinstance(operand, Traced):
        return python_number(operand)
    return f"({operand.text})" if as_atom and not operand.is_atom else operand.text


def python_number(value: float) -> str:
    return (
        repr(float(value))
        if math.isfinite(value)
        else repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    )


@cache
def numpy_source(name: str) -> str:
    """Its result as floats, from `a`, `b` and so on, and any `threshold` and `fallback`."""
    operator = FUNCTIONS[name]
    if operator.python:
        return operator.python
    assert operator.numpy is not None
    operands = list(map(Traced, PARAMETERS[: operator.arity]))
    result = operator.numpy(*operands)
    if operator.protection:
        is_guarded = operator.is_guarded(operands[-1], Traced("threshold"))
        result = Traced(f"np.where({is_guarded.text}, fallback, {result.text})")
    with np.errstate(all="ignore"):
        gives_truth = operator.numpy(*np.ones((operator.arity, 1))).dtype == np.bool_
    return f"np.where({result.text}, 1.0, 0.0)" if gives_truth else result.text


class _Python(Language):
    def number(self, value: float) -> str:
        return python_number(value)

    def as_array(self, literal: Value) -> Value:
        """Python's own floats would raise an error on a division by zero."""
        return Value(f"np.float64({literal.text})")

    def operator(self, name: str) -> str:
        operator, source = FUNCTIONS[name], numpy_source(name)
        parameters = PARAMETERS[: operator.arity]
        if plain := re.fullmatch(rf"(np\.\w+)\({', '.join(parameters)}\)", source):
            return plain[1]
        parameters += ("threshold", "fallback") if operator.protection else ()
        self.functions[f"op_{name}"] = self.function(f"op_{name}", parameters, [], source)
        return f"op_{name}"

    def assignment(self, name: str, text: str, is_first: bool) -> str:
        return f"{name} = {text}"

    def function(self, name: str, parameters: Sequence[str], lines: list[str], result: str) -> str:
        return f"def {name}({', '.join(parameters)}):\n" + _indented([*lines, f"return {result}"])


def to_python(tree: Tree, scope: Scope, interface: Interface) -> str:
    used = list(dict.fromkeys(interface.names[each.place] for each in interface.inputs.values()))
    language = _Python(scope.own_functions)
    constants = [f"COLUMNS = {interface.names!a}\nUSED = {used!a}"]
    inputs = interface.inputs.values()
    if ranges := {interface.names[each.place]: each.range for each in inputs if each.range}:
        constants.append(f"# The formula was checked only within these.\nRANGES = {ranges!a}")
    if interface.branchings:
        constants += _tables(interface)
        lines = _routing(interface)
        language.functions |= {"category_code": _CATEGORY_CODE} if interface.categories else {}
    else:
        variables = {column: f"x{column}" for column in interface.inputs}
        assignments, result = Statements(language).of(tree.nodes, variables)
        lines = [f"x{column} = {_numbers(each)}" for column, each in interface.inputs.items()]
        lines += [
            *assignments,
            f"return {result}" if lines else f"return np.full(len(X), {result})",
        ]
        if any(
            each.startswith("own_") for each in language.functions
        ):  # it may ignore its operands
            lines[-1] = f"return np.full(len(X), {result})"
    functions = list(language.functions.values())
    imports = "import math\n\n" * any("math." in each for each in functions) + "import numpy as np"
    head = "\n\n".join(['"""A model from permprune."""', imports, *constants])
    predict = _PREDICT.format(
        result=interface.result,
        as_objects=", dtype=object" * bool(interface.categories),
        enough="any" if interface.are_named else "all",  # a frame's own x1 need not be ours
    )
    return "\n\n\n".join([head, *functions, predict + _indented(lines)]) + "\n"


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _numbers(given: Input) -> str:
    text, unit = f"X[:, {given.place}].astype(float)", given.unit
    return (
        text
        if (unit.offset, unit.scale) == (0, 1)
        else f"({text} - {unit.offset!r}) / {unit.scale!r}"
    )


def _routing(interface: Interface) -> list[str]:
    by_cuts = {node.column for node in interface.branchings if node.split and node.split.cuts}
    columns = [f"{column}: {_numbers(interface.inputs[column])}," for column in sorted(by_cuts)]
    for column in interface.categories:
        cells = f"X[:, {interface.inputs[column].place}]"
        codes = f"[category_code(cell, *CATEGORIES[{column}]) for cell in {cells}]"
        columns.append(f'"codes of {column}": np.array({codes}),')
    listed = ["columns = {", *(f"    {line}" for line in columns), "}"]
    return [*listed, *_ROUTING.splitlines(), "return PREDICTIONS[leaves]"]


def _tables(interface: Interface) -> list[str]:
    nodes = interface.branchings
    splits = [f"{n}: {_split(node, interface)}," for n, node in enumerate(nodes) if node.split]
    predictions = [f"{node.prediction!a}," for node in nodes]
    is_mixed = len({isinstance(node.prediction, str) for node in nodes}) > 1
    tables = [
        "# By node: its column, its test, each branch's condition and child, and the child for a\n"
        "# missing value. The first condition that holds decides.\n"
        f"SPLITS = {{\n{_indented(splits)}\n}}",
        f"PREDICTIONS = np.array([\n{_indented(predictions)}\n]{', dtype=object' * is_mixed})",
    ]
    if categories := [f"{at}: {_lookups(own)!a}," for at, own in interface.categories.items()]:
        tables.append(f"CATEGORIES = {{\n{_indented(categories)}\n}}")
    return tables


def _split(node: Branching, interface: Interface) -> str:
    split = node.split
    assert split is not None
    column, test = str(node.column), "float32 <=" if split.float32 else "<="
    conditions = list(map(python_number, [*split.cuts, float("inf")]))
    if split.categories:
        known = list(map(canonical, interface.categories[node.column]))
        column, test = f'"codes of {node.column}"', "=="
        conditions = [str(known.index(canonical(category))) for category in split.categories]
    branches = f"[{', '.join(conditions)}], {list(node.children)}, {node.children[split.missing]}"
    return f'({column}, "{test}", {branches})'


def _lookups(categories: list[Label]) -> tuple[dict[Label, int], dict[Label, int]]:
    """Each one's code by its spelling, and by its value if no other has that."""
    values = list(map(by_value, categories))
    return (
        {canonical(category): code for code, category in enumerate(categories)},
        {v: code for code, v in enumerate(values) if isinstance(v, float) and values.count(v) == 1},
    )
