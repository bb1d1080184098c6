"""A module that needs only NumPy. Users' text appears in it only as escaped string literals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from permprune_core.text.forms.program import Program
from permprune_core.text.literals import columns_looked_up
from permprune_core.trees.decision_tree import Split
from permprune_core.trees.labels import Key, by_value, canonical
from permprune_core.trees.operators import FUNCTIONS, PARAMETERS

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

_REFUSE_UNKNOWN = """\
def refuse_unknown(cells, name):
    for cell in cells:
        if str(cell).strip() not in ("", "None", "nan", "<NA>"):
            raise ValueError(f"The formula never saw the category {cell!r} of {name!r}")"""
_SECONDS = '''\
def seconds(cell):
    """Gives the seconds since midnight for a clock time, and since 1970 for an ISO date."""
    text = str(cell).strip()
    if text in ("", "None", "nan", "NaT", "<NA>"):
        return np.nan
    if "-" not in text and ":" in text:
        return sum(float(part) * unit for part, unit in zip(text.split(":"), (3600, 60, 1)))
    moment = datetime.datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp()'''


class PythonProgram(Program):
    NUMBER_TYPE = "np.float64"  # Python's own floats would raise an error on a division by zero

    def source(self) -> str:
        names = {column: self.names[place] for column, place in self.places.items()}
        constants = [f"COLUMNS = {self.names!a}\nUSED = {list(dict.fromkeys(names.values()))!a}"]
        if ranges := {names[column]: ends for column, ends in self.ranges.items()}:
            constants.append(f"# The formula was checked only within these.\nRANGES = {ranges!a}")
        if self.predictions:
            constants += self._tables()
        if lookups := [f"{at}: {_lookups(list(own))!a}," for at, own in self.categories.items()]:
            constants.append(f"CATEGORIES = {{\n{_indented(lookups)}\n}}")
        lines = self._routing() if self.predictions else self._formula()
        used = [
            m for m in ("datetime", "math") if any(f"{m}." in f for f in self.functions.values())
        ]
        imports = "".join(f"import {module}\n" for module in used) + "\nimport numpy as np"
        head = "\n\n".join(['"""A model from permprune."""', imports.lstrip(), *constants])
        numbered = [f"x{place + self.scope.first_position}" for place in range(len(self.names))]
        are_named = self.names != numbered if self.scope.given_names else self.scope.names
        predict = _PREDICT.format(
            result=self.result,
            as_objects=", dtype=object" if self.categories or self.origins else "",
            enough="any" if are_named else "all",  # a frame's own x1 need not be ours
        )
        return "\n\n\n".join([head, *self.functions.values(), predict + _indented(lines)]) + "\n"

    def number(self, value: float) -> str:
        return _text(value)

    def code(self, column: int, category: str) -> float:
        return list(self.categories[column]).index(canonical(category))

    def code_variable(self, column: int) -> str:
        return f"codes{column}"

    def operator_source(self, name: str) -> str:
        return FUNCTIONS[name].python or _traced_source(name)

    def function(self, name: str, parameters: Sequence[str], lines: list[str], result: str) -> str:
        return f"def {name}({', '.join(parameters)}):\n" + _indented([*lines, f"return {result}"])

    def _numbers(self, column: int) -> str:
        if column in self.origins:
            self.functions["seconds"] = _SECONDS
            return f"np.array([seconds(cell) for cell in X[:, {self.places[column]}]])"
        return self.scaled(column, f"X[:, {self.places[column]}].astype(float)")

    def _codes(self, column: int) -> str:
        self.functions["category_code"] = _CATEGORY_CODE
        code = f"category_code(cell, *CATEGORIES[{column}])"
        return f"np.array([{code} for cell in X[:, {self.places[column]}]])"

    def _formula(self) -> list[str]:
        assignments, result = self.statements()
        # A user's operator may ignore its operands, and so give one number for all the rows.
        if not self.places or any(name.startswith("own_") for name in self.functions):
            result = f"np.full(len(X), {result})"
        inputs = [
            f"x{at} = {self._numbers(at)}" for at in self.places if self.reads_as_a_number(at)
        ]
        inputs += [f"{self.code_variable(at)} = {self._codes(at)}" for at in self.categories]
        for at in sorted(columns_looked_up(self.tree)):
            self.functions["refuse_unknown"] = _REFUSE_UNKNOWN
            cells, name = f"X[:, {self.places[at]}]", f"COLUMNS[{self.places[at]}]"
            inputs.append(f"refuse_unknown({cells}[np.isnan({self.code_variable(at)})], {name})")
        return [*inputs, *assignments, f"return {result}"]

    def _routing(self) -> list[str]:
        by_cuts = {column for split, column, _ in self.splits.values() if split.cuts}
        columns = [f"    {column}: {self._numbers(column)}," for column in sorted(by_cuts)]
        columns += [f'    "codes of {at}": {self._codes(at)},' for at in self.categories]
        return ["columns = {", *columns, "}", *_ROUTING.splitlines(), "return PREDICTIONS[leaves]"]

    def _tables(self) -> list[str]:
        splits = _indented(f"{node}: {self._split(*each)}," for node, each in self.splits.items())
        predictions = _indented(f"{each!a}," for each in self.predictions)
        is_mixed = len({isinstance(each, str) for each in self.predictions}) > 1
        return [
            "# By node: its column, its test, each branch's condition and child, and the child for "
            "a\n# missing value. The first condition that holds decides.\n"
            f"SPLITS = {{\n{splits}\n}}",
            f"PREDICTIONS = np.array([\n{predictions}\n]{', dtype=object' if is_mixed else ''})",
        ]

    def _split(self, split: Split, column: int, children: list[int]) -> str:
        key, test = str(column), "float32 <=" if split.float32 else "<="
        conditions = list(map(self.number, [*split.cuts, np.inf]))
        if split.categories:
            key, test, known = f'"codes of {column}"', "==", list(self.categories[column])
            conditions = [str(known.index(canonical(category))) for category in split.categories]
        branches = f"[{', '.join(conditions)}], {children}, {children[split.missing]}"
        return f'({key}, "{test}", {branches})'


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _lookups(categories: list[Key]) -> tuple[dict[Key, int], dict[Key, int]]:
    """Returns each category's code by its spelling, and by its value if no other has that."""
    values = list(map(by_value, categories))
    return (
        {category: code for code, category in enumerate(categories)},
        {v: code for code, v in enumerate(values) if isinstance(v, float) and values.count(v) == 1},
    )


@dataclass(frozen=True, eq=False)
class _Traced(NDArrayOperatorsMixin):
    """Stands in for an array. Whatever NumPy is asked to do with it is written down."""

    text: str
    is_atom: bool = True

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> "_Traced":
        if sign := _UFUNC_SIGNS.get(ufunc.__name__):
            return _Traced(f" {sign} ".join(_text(each, True) for each in operands), False)
        return self.__array_function__(ufunc, (), operands, {})

    def __array_function__(self, function: Any, types: Any, operands: Any, _: Any) -> "_Traced":
        return _Traced(f"np.{function.__name__}({', '.join(map(_text, operands))})")


def _text(operand: _Traced | float, as_atom: bool = False) -> str:
    if not isinstance(operand, _Traced):
        return repr(float(operand)).replace("inf", "np.inf").replace("nan", "np.nan")
    return f"({operand.text})" if as_atom and not operand.is_atom else operand.text


@cache
def _traced_source(name: str) -> str:
    """Writes an operator's NumPy function as text, by calling it on its parameters' names."""
    operator = FUNCTIONS[name]
    assert operator.numpy is not None
    operands = list(map(_Traced, PARAMETERS[: operator.arity]))
    text = operator.numpy(*operands).text
    if operator.protection:
        is_guarded = operator.is_guarded(operands[-1], _Traced("threshold"))
        text = f"np.where({is_guarded.text}, fallback, {text})"
    with np.errstate(all="ignore"):
        gives_truth = operator.numpy(*np.ones((operator.arity, 1))).dtype == np.bool_
    return f"np.where({text}, 1.0, 0.0)" if gives_truth else text
