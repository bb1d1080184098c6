"""Searches a table whose cells may be empty and whose rows may fall into categories."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression, Head
from permprune_core.algebra.labelled import Partition
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.discovering.contest import Columns, Contest
from permprune_core.discovering.roles import MOST_CATEGORIES, is_a_flag
from permprune_core.discovering.settling import settled
from permprune_core.discovering.variations import pooled
from permprune_core.fitting.goals import sample_of
from permprune_core.refining.candidates import built_up
from permprune_core.refining.context import Context
from permprune_core.trees.arrays import Bools
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.table import Table
from permprune_core.trees.tree import LABEL, Batch, columns_read

_CONTEST_ROWS = 2**13  # on a longer table, only the front goes on to all the rows
_FEWEST_ROWS = 8  # that can show a form of their own
_WORTH_A_SEARCH = 1.25  # times the rows that the last one had
_MOST_CATEGORICAL = 6  # columns


class Found(NamedTuple):
    contest: Contest
    columns: list[int]  # the rows are those that have a value in all of these


def find(context: Context, inputs: list[int], categories: list[int], like: Batch) -> Found:
    """Searches the rows that have no gap, and again without the gappy columns that go unread."""
    table, read = context.validation, [*inputs, *categories]
    gaps = np.isnan(table.X).sum(axis=0)
    waiting = sorted((column for column in read if gaps[column]), key=gaps.__getitem__)

    def complete() -> Bools:
        return table.are_complete(read)

    while waiting and complete().sum() < min(_FEWEST_ROWS, (len(table) + 1) // 2):
        read.remove(waiting.pop())
    formulas, searched = list[Expression](), 0
    while True:
        rows, kept = _on(context, table.select(complete())), read.copy()
        columns = _columns(
            rows, [c for c in inputs if c in read], [c for c in categories if c in read], like
        )
        if len(rows.validation) > _WORTH_A_SEARCH * searched:
            formulas, searched = [*_suggested(rows, columns), *formulas], len(rows.validation)
        contest = _contest(rows, columns, formulas)
        used = columns_read(contest.best.nodes)
        for column in [each for each in reversed(waiting) if each not in used]:
            if complete().sum() < 2 * len(rows.validation):
                read.remove(column)
                waiting.remove(column)
        if complete().sum() == len(rows.validation):
            return Found(contest, kept)
        formulas = [e.tree for e in contest.front() if {*read} >= {*columns_read(e.nodes)}]
        formulas = list(map(pooled, formulas))  # the further rows may have further categories


def _suggested(context: Context, columns: Columns) -> list[Expression]:
    """Returns the search's formulas and the known laws, with the best of both first."""
    formulas, laws, close = built_up(context, columns.vocabulary)
    lead = min(close, 1)
    return [*laws[:lead], *formulas, *laws[lead:]]


def _on(context: Context, table: Table) -> Context:
    return replace(context, validation=table, is_repeated=np.zeros(len(table), np.bool_), built={})


def _columns(context: Context, inputs: list[int], categories: list[int], like: Batch) -> Columns:
    table, labels = context.validation, like.labels
    assert labels is not None
    inputs = [column for column in inputs if not table.is_constant[column]]
    flags = [column for column in inputs if is_a_flag(table, column)]
    telling = sorted([*categories, *flags], key=lambda c: -_share_explained(table, c))
    partitions, singles = {}, sorted(telling[:_MOST_CATEGORICAL])
    for own in [*combinations(singles, 1), *combinations(singles, 2)]:
        if 1 < len(np.unique(table.X[:, own], axis=0)) <= min(MOST_CATEGORIES, len(table) - 1):
            partitions[frozenset(own)] = Partition.of(table, own, labels)
    operators = {ROLES[head.op]: head for head in reversed(context.offered)}
    operators = {name: Head(CODES[name]) for name in ("add", "sub", "mul", "neg")} | operators
    variables = [Expression(Head(VARIABLE, column=column)) for column in inputs]
    return Columns(inputs, partitions, Vocabulary(operators, [], variables), like)


@np.errstate(all="ignore")
def _share_explained(table: Table, column: int) -> float:
    """Returns how far the means of the categories differ, beyond what chance would give."""
    codes, y = np.unique(table.X[:, column], return_inverse=True)[1], np.asarray(table.y)
    between = np.sum(np.square(np.bincount(codes, y - y.mean())) / np.bincount(codes))
    return float(np.nan_to_num(between / y.var() - codes.max()))


def _contest(context: Context, columns: Columns, formulas: list[Expression]) -> Contest:
    table = context.validation
    sample = _on(context, sample_of(table, _CONTEST_ROWS, context.options.seed)[0])
    contest = settled(sample, columns, formulas)
    if more := _of_single_groups(contest):
        contest = settled(sample, columns, [*(each.tree for each in contest.front()), *more])
    if len(sample.validation) == len(table):
        return contest
    return settled(context, columns, [each.tree for each in contest.front()], varies=False)


def _of_single_groups(contest: Contest) -> list[Expression]:
    """Searches rows that no category disturbs: one group's, and all less the groups' effect."""
    context, columns, best = contest.context, contest.columns, contest.best
    if not columns.partitions:
        return []
    table, tables = context.validation, []
    is_read = (best.nodes["op"] == VARIABLE) & (best.nodes["type"] == LABEL)
    by = np.unique(best.nodes["column"][is_read]).tolist()
    likeliest = max(
        columns.partitions, key=lambda own: (len(own) == 1, _share_explained(table, min(own)))
    )
    cells = np.unique(table.X[:, by or list(likeliest)], axis=0, return_inverse=True)[1]
    if np.bincount(cells).max() >= _FEWEST_ROWS:
        tables.append(table.select(cells == np.bincount(cells).argmax()))
    if by and (link := LOSSES[context.options.loss].link) != "logit":
        own, shared = context.outputs(columns.batch_of([best.tree, pooled(best.tree)]), table.X)
        with np.errstate(all="ignore"):
            y = table.y + (shared - own) if link == "linear" else table.y * (shared / own)
        tables += [replace(table, y=y)] if np.isfinite(y).all() else []
    return [tree for rows in tables for tree in _suggested(_on(context, rows), columns)]
