"""A decision tree as indented rules."""

import math
import sys
from itertools import pairwise

from permprune_core.text.dialect import Scope
from permprune_core.text.dialects.decision_trees import kept_splits
from permprune_core.trees.decision_tree import DecisionTree, Split

INDENT = "    "
_FLOAT32_DIGITS = 7  # scikit-learn's cuts lie between float32 values
_DEEPEST_INDENT = 40  # or a deep tree's text would grow with the square of its depth


def to_rules(tree: DecisionTree, scope: Scope, is_exact: bool = True) -> str:
    """Writes the rules. Unless `is_exact`, the leaves' values are shortened for reading."""
    model, lines, heads = tree.model, [], {0: (-1, "always")}  # each node's depth and condition
    digits = _leaf_digits(model.values[tree.nodes["origin"]].tolist())
    for node, split in kept_splits(tree).items():
        depth, condition = heads.pop(node)
        head = f"{INDENT * min(depth, _DEEPEST_INDENT)}{condition}:"
        if not split:
            value = model.prediction(node)
            text = value if model.classes or is_exact else _shortened(float(value), digits)
            lines.append(f"{head} {text}")
            continue
        if node:
            lines.append(head)
        conditions = branch_conditions(split, split_name(split, scope))
        conditions[split.missing] += "" if _asks_if_known(split) else " (or unknown)"
        for child, condition in zip(split.children, conditions, strict=True):
            heads[child] = depth + 1, f"if {condition}"
    return "\n".join(lines)


def split_name(split: Split, scope: Scope) -> str:
    return scope.shown_name(split.variable) if isinstance(split.variable, int) else split.variable


def branch_conditions(split: Split, name: str) -> list[str]:
    if split.categories:
        conditions = [f"{name} is {category}" for category in split.categories]
    elif _asks_if_known(split):
        conditions = [f"{name} is known", f"{name} is unknown"]
    else:
        cuts = [_shortened(at, _FLOAT32_DIGITS) if split.float32 else repr(at) for at in split.cuts]
        middles = [f"{low} < {name} <= {high}" for low, high in pairwise(cuts)]
        conditions = [f"{name} <= {cuts[0]}", *middles, f"{name} > {cuts[-1]}"]
    return [condition.strip() for condition in conditions]


def _asks_if_known(split: Split) -> bool:
    """Says whether it parts missing values from all others, as scikit-learn does at infinity."""
    return len(split.cuts) == split.missing == 1 and split.cuts[0] >= sys.float_info.max


def _shortened(value: float, digits: int) -> str:
    """Rounds a value, but keeps every digit before the point, and one after it."""
    whole = len(f"{abs(value):.0f}")
    return f"{value:.{max(digits, whole + 1) if whole < 16 else digits}g}"


def _leaf_digits(values: list[float]) -> int:
    """Returns how many digits it takes to show six in which the values differ."""
    spread, size = max(values) - min(values), max(map(abs, values))
    shared = math.log10(size / spread) if 0 < spread < math.inf else 0
    return min(6 + max(int(shared), 0), 17)
