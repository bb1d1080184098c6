"""The figures that stand beside a verdict: a model's scores, and where it was checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from permprune._lineage import Account, Lineage, TableScores
from permprune._report.numbers import plain_number, short_constant
from permprune_core.text.forms.code.interface import columns_read
from permprune_core.trees.tree import Tree


@dataclass(frozen=True)
class Evidence:
    loss_name: str
    # For each table: its name, and the loss and the measure of the submitted model and of this one.
    rows: list[tuple[str, list[tuple[str, str]]]]
    notes: list[str]


def evidence_of(
    tree: Tree,
    place: int,
    scores: Sequence[TableScores],
    lineage: Lineage,
    account: Account,
    loss_name: str,
) -> Evidence:
    """`place` is the tree's among the scores."""
    rows = [
        (
            f"{table.rows:,} {account.name_of(table.name)} rows",
            [(plain_number(table.losses[at]), _measured(table, at)) for at in (0, place)],
        )
        for table in scores
    ]
    return Evidence(loss_name, rows, [*account.notes, *_ranges(tree, lineage)])


def _measured(table: TableScores, place: int) -> str:
    value = table.measured[place]
    if value is None:
        return f"no {table.measure}"
    if "accuracy" in table.measure:
        return f"{table.measure} {value:.1%}"
    return f"{table.measure} {value:.4f}" if value > -100 else f"{table.measure} {value:.3g}"


def _ranges(tree: Tree, lineage: Lineage) -> list[str]:
    scope, parts = lineage.scope, []
    for column in sorted(columns_read(tree, scope)) if lineage.is_formula else ():
        if column in lineage.ranges:
            low, high = _told_apart(*scope.unit(column).of_range(lineage.ranges[column]))
            parts.append(f"{scope.shown_name(column)} from {low} to {high}")
    return [f"It was checked only for {'; '.join(parts)}."] if parts else []


def _told_apart(low: float, high: float) -> tuple[str, str]:
    """Short, unless the range is narrow beside its values."""
    if low == high or high - low > 0.05 * max(abs(low), abs(high)):
        return short_constant(low), short_constant(high)
    return f"{low:.15g}", f"{high:.15g}"
