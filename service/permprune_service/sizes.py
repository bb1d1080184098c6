"""Holds a request to the limits from its bare JSON, before any array or tree is built.

A field that is not valid counts as empty, or as its default. Validation names it afterwards.
"""

from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from permprune._data import BY_ROW
from permprune._requests import CompareRequest, EvaluateRequest, FitRequest, RefineRequest
from permprune_service.refusals import check_limit
from permprune_service.settings import Limits

WORK_PER_SECOND = 2e11  # roughly, on two cores

_PROBE_ROWS = 256
_LEAST_PERMUTATIONS = 1000  # with fewer, evaluating the proposals is the cost
_WORK_PER_EVALUATION, _WORK_PER_FIT_STEP = 100, 500
_SCALING_STEPS = 3
_WORK_PER_PATH_STEP = 200
_WORK_PER_SEARCH, _WORK_PER_FITTED_ROW, _FITTED_ROWS = 4 * 10**8, 10**5, 2**15
_WORK_PER_RACED_ROW, _RACED_ROWS, _WORK_PER_POLISHED_ROW = 10**7, 512, 10**5
_FLIPS_PER_RIVAL = 80
_LEAST_SEARCHED, _MOST_SEARCHED = 20, 1000  # nodes
_LINE_NODES = 41  # of the straight line that a table alone is given
_LONGEST_NODE = 100  # characters; a longer name counts as several nodes
_ALGEBRAIC_DIALECTS = ("infix", "excel", "operon", "pysr", None)


def check_sizes(model: type[BaseModel], fields: dict[str, Any], limits: Limits) -> int:
    """Refuses a request for the first limit that it passes, and otherwise returns its work."""
    work = _estimate_work(model, fields, limits)
    check_limit(limits, "work", work)
    return work


def path_work(steps: int, rows: int) -> int:
    """Returns the work of walking from each node to its root. The engine counts the steps."""
    return steps * (rows + _PROBE_ROWS) * _WORK_PER_PATH_STEP


def _estimate_work(model: type[BaseModel], fields: dict[str, Any], limits: Limits) -> int:
    """Follows the table in docs/service.md, and checks each count on the way."""

    def option(name: str) -> Any:
        try:
            return _validator(model, name).validate_python(fields[name])
        except (KeyError, ValidationError):
            return model.model_fields[name].default

    if model is EvaluateRequest:
        rows = _count_rows(fields, "data", limits)
        steps = option("fit_steps") + _SCALING_STEPS * option("linear_scaling")
        work_per_cell: int = _WORK_PER_EVALUATION + _WORK_PER_FIT_STEP * steps
        work_per_cell += _WORK_PER_FIT_STEP * option("remove_dead_code")  # it costs about as much
        return sum(count_nodes(fields, rows, limits)) * rows * work_per_cell

    asked = fields.get("permutations")
    flips: int = asked if isinstance(asked, int) else option("permutations")
    check_limit(limits, "permutations", flips, "permutations")
    if model is CompareRequest:
        rows, candidates = _shape(fields.get("reference"))[0], _shape(fields.get("candidates"))[0]
        check_limit(limits, "rows", rows, "reference")
        check_limit(limits, "rows", _shape(fields.get("groups"))[0], "groups")
        check_limit(limits, "trees", candidates, "candidates")
        return candidates * rows * flips

    flips = max(flips, _LEAST_PERMUTATIONS)
    rows = sum(_count_rows(fields, name, limits) for name in ("data", "holdout", "training"))
    rows += _PROBE_ROWS
    sizes = count_nodes(fields, rows, limits)
    if model is FitRequest:
        # The starts race on some of the rows, the best are polished on all, and each gets a test.
        racing = max(1, option("effort")) * min(rows, _RACED_ROWS) * _WORK_PER_RACED_ROW
        testing = len(sizes) * rows * max(flips, _FLIPS_PER_RIVAL * len(sizes))
        return int(sum(sizes) * (racing + rows * _WORK_PER_POLISHED_ROW)) + testing
    if model is RefineRequest and fields.get("trees") is None:
        sizes = [_LINE_NODES]
    pruning = sum(sizes) * rows * flips
    if model is not RefineRequest or option("fit") == "none":
        return pruning
    searched = sum(min(max(nodes, _LEAST_SEARCHED), _MOST_SEARCHED) for nodes in sizes)
    fitting = min(rows, _FITTED_ROWS) * _WORK_PER_FITTED_ROW
    return pruning + searched * int(max(1, option("effort")) * _WORK_PER_SEARCH + fitting)


@cache
def _validator(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    field = model.model_fields[name]
    constrained: Any = Annotated[field.annotation, field]
    return TypeAdapter(constrained)


def _count_rows(fields: dict[str, Any], name: str, limits: Limits) -> int:
    """Checks one of a request's tables, and returns the number of its rows."""
    data: Any = fields.get(name)
    if not isinstance(data, dict):
        return len(getattr(data, "X", ()))  # a `Table` from the front page has been checked
    for part in ("X", "y", *BY_ROW):
        check_limit(limits, "rows", _shape(data.get(part))[0], name, part)
    rows, columns = _shape(data.get("X"))
    check_limit(limits, "columns", max(columns, _length(data.get("columns"))), name, "X")
    return rows


def count_nodes(fields: dict[str, Any], rows: int, limits: Limits) -> list[int]:
    """Checks a request's trees and the size of their answer, and returns the nodes of each."""
    for name in ("operators", "constants", "classes", "vocabulary", "parameters"):
        check_limit(limits, "columns", _length(fields.get(name)), name)
    check_limit(limits, "tree_nodes", _length(fields.get("symbols")), "symbols")
    trees = fields["trees"] if isinstance(fields.get("trees"), list) else []
    check_limit(limits, "trees", len(trees), "trees")
    classes = _length(fields.get("classes"))
    labels = len(trees) * classes
    check_limit(limits, "predictions", labels, "classes")
    sizes, total = [], 0
    for number, tree in enumerate(trees):
        sizes.append(nodes := _nodes(tree, fields.get("dialect")))
        check_limit(limits, "tree_nodes", nodes, "trees", number)
        if not _is_decision_tree(tree, fields.get("symbols")):  # whose nodes keep no values
            check_limit(limits, "tree_cells", nodes * rows, "trees", number)
        check_limit(limits, "nodes", total := total + nodes, "trees")
        if fields.get("leaf_counts") and isinstance(tree, dict):
            labels += nodes * max(classes, _length(tree.get("classes")))
            check_limit(limits, "predictions", labels, "leaf_counts")
    if fields.get("predictions"):
        check_limit(limits, "predictions", len(trees) * rows, "predictions")
    return sizes


@cache
def _byte_kinds(operators: bytes) -> bytes:
    """Maps each byte to a space if it parts words, `o` if it is an operator, and else `a`."""
    kinds = dict.fromkeys(operators, b"o") | dict.fromkeys(b"(), \t\r\n", b" ")
    return b"".join(kinds.get(byte, b"a") for byte in range(256))


def _nodes(tree: Any, dialect: Any) -> int:
    """Counts a tree's nodes without parsing it. In text, every name, number and sign counts."""
    if isinstance(tree, dict):
        return max(_length(tree.get(name)) for name in ("nodes", "codes", "children_left"))
    if not isinstance(tree, str):
        return 0
    if dialect in ("gplearn", "deap"):  # their names may hold spaces
        tokens = 1 + tree.count("(") + tree.count(",")
    else:
        operators = b"+-*/^<>&|~" if dialect in _ALGEBRAIC_DIALECTS else b""
        kinds = f" {tree}".encode().translate(_byte_kinds(operators))
        tokens = kinds.count(b" a") + kinds.count(b"o") + kinds.count(b"oa")
    return max(tokens, tree.count("("), len(tree) // _LONGEST_NODE)


def _is_decision_tree(tree: Any, symbols: Any) -> bool:
    match tree, symbols:
        case {"codes": _}, [{"value": _}, *_]:
            return True
        case {"codes": _}, _:
            return False
        case {"children_left": _} | {"nodes": [{"value": _}, *_]}, _:
            return True
    return False


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _shape(array: Any) -> tuple[int, int]:
    match array:
        case {"shape": [int(rows), int(columns)]} | {"shape": [int(rows) as columns]}:
            return min(max(rows, 0), 2**63), min(max(columns, 0), 2**63)
        case [first, *_]:
            return len(array), _length(first)
    return 0, 0
