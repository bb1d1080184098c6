"""Builds formulas up from the rows, once for all the trees with the same columns and operators."""

from dataclasses import replace

import numpy as np

from permprune_core.algebra.expressions import (
    Expression,
    Head,
    batch_of,
    expression_of,
    number,
    rebuilt,
)
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.fitting.goals import goal_without_a_tree, sample_of
from permprune_core.refining.poles import RangeCheck, points_within
from permprune_core.refining.settings import POINTS_IN_A_SEARCH, search_rows
from permprune_core.refining.task import Task
from permprune_core.searching import starts
from permprune_core.searching.growths import Growths
from permprune_core.searching.loop import Loop
from permprune_core.searching.products import Products, centred_logs
from permprune_core.searching.screening import screened
from permprune_core.searching.search import Search
from permprune_core.searching.trims import Trims
from permprune_core.searching.tuning import (
    GROWING,
    GROWING_POLYNOMIALS,
    MOST_VARIABLES,
    SHORT_LAW_COST,
    TRIMMING,
)
from permprune_core.trees.operators import CODES, VARIABLE
from permprune_core.trees.tree import Batch, with_columns

_OPERATORS = ("add", "sub", "mul", "div", "pow", "sqrt", "exp", "log", "sin", "cos", "tanh")


def built_up(task: Task, vocabulary: Vocabulary) -> list[Expression]:
    """In that vocabulary, whose protected operators stand for the plain ones."""
    variables = {each.head.column: each for each in vocabulary.variables}
    operators = tuple(name for name in _OPERATORS if name in vocabulary.operators)
    if not variables or not {"add", "mul"} <= set(operators):
        return []
    narrow = task.narrowed(np.array(list(variables)))
    if (key := (narrow.validation.column_numbers.tobytes(), operators)) not in task.built:
        task.built[key] = _searched(narrow, operators)

    def translated(head: Head, *operands: Expression) -> Expression:
        if head.op == VARIABLE:
            return vocabulary.variables[head.column]
        return vocabulary.call(ROLES[head.op], *operands) if operands else Expression(head)

    return [rebuilt(tree, translated) for tree in task.built[key]]


def _searched(task: Task, operators: tuple[str, ...]) -> list[Expression]:
    seed, effort = task.options.seed, task.settings.effort
    table = sample_of(task.labelled, 2 * search_rows(effort), seed)[0]
    if not len(columns := screened(table, MOST_VARIABLES)):
        return []
    task, table = task.narrowed(columns), table.narrowed(columns)
    logs, centres = centred_logs(table.X)
    wide = replace(table, X=np.hstack([table.X, logs]), numbers=None)
    goal = goal_without_a_tree(task.backend, wide, task.options.loss)

    variables = [Expression(Head(VARIABLE, column=at)) for at in range(len(columns))]
    vocabulary = Vocabulary({name: Head(CODES[name]) for name in operators}, [], variables)
    products = Products(centres, vocabulary, frozenset(task.positive_columns))
    size = float(np.sqrt((np.square(goal.values) * goal.weights).sum()))
    flat = batch_of([number(0.0)], [0], Batch.pack([]))
    points = points_within(task.pooled, POINTS_IN_A_SEARCH, seed)
    check = RangeCheck.of(task.backend, points, flat, flat, None)

    with np.errstate(all="ignore"):
        from_products, from_polynomials = (
            Search(0, vocabulary, products.positive, list(first(goal, products)))
            for first in (starts.power_products, starts.polynomials)
        )
    # Together, the polynomials would take the turns of shorter laws.
    for search, tuning in ((from_products, GROWING), (from_polynomials, GROWING_POLYNOMIALS)):
        tuning = tuning.at(effort, len(table))
        growths = Growths(products, flat, size, tuning, np.random.default_rng(seed))
        loop = Loop(goal, growths, tuning, check.passes, flat, seed)
        is_settled = from_products.best_cost(goal.node_price) <= SHORT_LAW_COST
        loop.archive([search]) if is_settled else loop.run([search])

    from_products.archive |= from_polynomials.archive
    trimmed = Search(0, vocabulary, products.positive, [*map(expression_of, from_products.front())])
    trimming = TRIMMING.at(effort, len(table))
    Loop(goal, Trims(flat, goal.node_price), trimming, check.passes, flat, seed).run([trimmed])
    trimmed.archive |= from_products.archive
    return [expression_of(with_columns(nodes, columns)) for nodes in trimmed.front()]
