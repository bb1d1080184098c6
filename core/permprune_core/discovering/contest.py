"""Fits formulas to one table under one noise, scores them, and varies the best."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from permprune_core.algebra.expressions import Expression, batch_of, expression_of, nodes_of
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import ROLES, Vocabulary
from permprune_core.discovering.lines import least_squares_lines, straight_lines
from permprune_core.discovering.turns import turns_of
from permprune_core.discovering.variations import Partitions, by_category, fixed, freed
from permprune_core.fitting.descent import problem_of
from permprune_core.fitting.fit import fits_of
from permprune_core.fitting.goals import goal_without_a_tree
from permprune_core.fitting.noise import Noise
from permprune_core.laws.matching import law_of
from permprune_core.refining.context import Context
from permprune_core.refining.guard import rounding_gaps
from permprune_core.refining.options import POINTS_AT_THE_END
from permprune_core.refining.poles import free_of_poles
from permprune_core.searching.products import call
from permprune_core.searching.score import Scorer, are_simple, costs, is_straight, named_cost
from permprune_core.searching.tuning import MOST_VARIABLES
from permprune_core.trees.arrays import Bools, Floats, Records
from permprune_core.trees.losses import LOSSES
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch, are_constants, columns_read

STEPS, GAIN = 40, 1e-8
_SAME_LOSS = 1e-6  # as a share
_ROUNDS, _PARENTS, _FIRST_PARENTS = 6, 3, 12  # of the variations by category
# In nodes: what a curve costs beyond its own, and how much of that a known law is spared at least.
_SEARCH_COST, _LAW_FAVOUR = 1, 0.5
_MOST_LAWS, _LAW_IN_REACH = 5, 6  # the second is in nodes
_CLOSE_SCORE, _MOST_CLOSE, _MOST_LARGER = 2, 5, 4  # the first is in nodes


@dataclass(frozen=True)
class Columns:
    """What a formula may read, and the operators that it may use."""

    inputs: list[int]
    partitions: Partitions
    vocabulary: Vocabulary
    like: Batch  # has the labels of the categories

    def batch_of(self, trees: Sequence[Expression]) -> Batch:
        return batch_of(trees, [0] * len(trees), self.like)


@dataclass(eq=False)
class Entry:
    """A formula whose constants have been fitted."""

    nodes: Records
    outputs: Floats
    fitted: int  # constants
    cost: float
    law: str | None  # its name, if it is a known one
    least_loss: float  # that the fit reached, which tells one curve from another
    loss: float = np.inf  # as the score takes it
    misfit: float = np.inf
    score: float = np.inf

    @cached_property
    def tree(self) -> Expression:
        return expression_of(self.nodes)

    def is_the_curve_of(self, other: "Entry") -> bool:
        return abs(self.least_loss - other.least_loss) <= _SAME_LOSS * self.least_loss


def are_held(batch: Batch) -> Bools:
    """Returns whether each node is a constant that belongs to its formula's form."""
    return are_simple(batch) | (are_constants(batch.nodes) & (batch.nodes["value"] == 0))


class Contest:
    """The formulas that have been tried on the context's rows, from the best score down."""

    def __init__(self, context: Context, columns: Columns, noise: Noise | None) -> None:
        self.context, self.columns, self.noise = context, columns, noise
        self.rows = noise.applied_to(context.validation) if noise else context.validation
        backend, options = context.backend, context.options
        self.goal = goal_without_a_tree(backend, self.rows, options.loss)
        self.scorer = Scorer(self.rows, options.loss, noise=noise)
        categories = {column for own in columns.partitions for column in own}
        self._check = free_of_poles(backend, self.rows, POINTS_AT_THE_END, options.seed, categories)
        self.entries: list[Entry] = []
        lines = self._fitted(straight_lines(self.rows, columns.inputs, options.loss), False)
        self.line = lines[-1]
        self._admit(lines)

    @property
    def best(self) -> Entry:
        return self.entries[0]

    def run(self, formulas: Sequence[Expression], varies: bool) -> None:
        """Enters the formulas, and if asked their variations. Then it allows for any series."""
        self.enter(formulas)
        context, columns = self.context, self.columns
        if varies and len(columns.inputs) > MOST_VARIABLES:
            self.enter(self._with_further_terms())
        if varies and columns.partitions:
            self._vary_by_category()
        self.enter(tree for each in self.entries[:_PARENTS] for tree in fixed(each.tree))
        self.enter(freed(self.best.tree, columns.vocabulary, context.positive_columns))
        batch = columns.batch_of([self.best.tree])
        problem = problem_of(batch, are_held(batch), batch.longest)
        [fit] = fits_of(context.backend, self.rows, context.options.loss, problem)
        if fit.series:
            self.scorer, entries, self.entries = (
                replace(self.scorer, series=fit.series),
                self.entries,
                [],
            )
            self._admit([*entries, self.line])

    def enter(self, formulas: Iterable[Expression]) -> None:
        """Fits and scores the formulas, but for constants. The best of those is among the lines."""
        varying = (each for each in formulas if columns_read(nodes_of(each)))
        if distinct := list({each.code: each for each in varying}.values()):
            self._admit(self._fitted(distinct))

    def front(self) -> list[Entry]:
        """Returns the best of each size, the best one's close rivals, some laws and the line."""
        kept, least = list[Entry](), np.inf
        for each in sorted(self.entries, key=lambda each: (len(each.nodes), each.score)):
            if each.loss < least and not (kept and len(kept[-1].nodes) == len(each.nodes)):
                kept, least = [*kept, each], each.loss
        larger = [each for each in self.entries if each in kept and each.cost > self.best.cost]
        kept = [each for each in kept if each not in larger[_MOST_LARGER:]]
        most = self.best.score + _CLOSE_SCORE * self.scorer.price
        close = [each for each in self.entries[: 1 + _MOST_CLOSE] if each.score <= most]
        most = self.best.score + _LAW_IN_REACH * self.scorer.price
        laws = [each for each in self._best_of_each_law() if each.score <= most][:_MOST_LAWS]
        return sorted(dict.fromkeys([*close, *kept, *laws, self.line]), key=lambda each: each.score)

    def _best_of_each_law(self) -> list[Entry]:
        best = {each.law: each for each in reversed(self.entries) if each.law}
        return sorted(best.values(), key=lambda each: each.score)

    def _fitted(self, formulas: Sequence[Expression], is_checked: bool = True) -> list[Entry]:
        """Fits the formulas, and drops any that has a pole or that the user's tool cannot hold."""
        batch = self.columns.batch_of(formulas)
        is_held = are_held(batch) & is_checked
        found = self.goal.fit(problem_of(batch, is_held, batch.longest), STEPS, GAIN)
        batch, losses = found.batch, found.loss.tolist()
        outputs, (cost, fitted) = self.context.outputs(batch, self.rows.X), costs(batch, is_held)
        is_kept = self._are_sound(batch, outputs) if is_checked else np.ones(len(batch), np.bool_)
        turns, entries = turns_of(self.context.backend, batch, self.rows.X), []
        for at in np.flatnonzero(is_kept & ~turns.are_too_fast).tolist():
            nodes, count = batch.tree_at(at).nodes, int(fitted[at])
            match = None if turns.are_too_few[at] else law_of(nodes, self.context.options.laws)
            if self._is_a_line(nodes):
                own = min(cost[at], named_cost(nodes, count))
            else:
                own = cost[at] + _SEARCH_COST
                own = min(own - _LAW_FAVOUR, match.cost(count)) if match else own
            law = match.law.name if match else None
            entries.append(Entry(nodes, outputs[at].copy(), count, float(own), law, losses[at]))
        checkpoint()
        return entries

    def _are_sound(self, batch: Batch, outputs: Floats) -> Bools:
        is_sound = self._check.passes(batch, closely=True)
        if in_float32 := self.context.options.in_float32:
            gaps, limits = rounding_gaps(
                outputs, in_float32(batch, self.rows.X), np.asarray(self.rows.y)
            )
            is_sound &= gaps <= limits
        return is_sound

    def _is_a_line(self, nodes: Records) -> bool:
        is_of_logs = LOSSES[self.context.options.loss].link in ("log", "root")
        return is_straight(nodes[:-1] if is_of_logs and ROLES[nodes["op"][-1]] == "exp" else nodes)

    def _admit(self, new: Iterable[Entry]) -> None:
        """Scores the entries. Of those that are one curve written in two ways, one stays."""
        entries, scorer = self.entries, self.scorer
        for each in new:
            each.loss = scorer.mean_loss(each.outputs)
            each.misfit = float(scorer.misfits(each.loss, each.fitted))
            each.score = each.misfit + scorer.price * each.cost
            entries = [*entries, each] if each.score < np.inf else entries
        self.entries = []
        for each in sorted(entries, key=lambda each: (round(each.score, 3), len(each.nodes))):
            if not (first := next(filter(each.is_the_curve_of, self.entries), None)):
                self.entries.append(each)
            elif each.law and not first.law and each.fitted == first.fitted > 2:
                each.cost, each.score = first.cost, first.score
                self.entries[self.entries.index(first)] = each
        self.entries = self.entries or [self.line]

    def _with_further_terms(self) -> list[Expression]:
        """Returns the best curve plus lines in the other columns, which the search did not see."""
        curve = next((each for each in self.entries if not self._is_a_line(each.nodes)), None)
        if not curve or LOSSES[self.context.options.loss].link != "linear":
            return []
        others = sorted(set(self.columns.inputs) - set(columns_read(curve.nodes)))
        left, weights = np.asarray(self.rows.y) - curve.outputs, self.rows.unit_weights()
        lines = least_squares_lines(self.rows.X, others, left, weights)
        return [self._simplified(call("add", curve.tree, line)) for line in lines[1:]]

    def _vary_by_category(self) -> None:
        """Tries categories on many forms, as their effect may hide the best, and then on a few."""
        laws, used = self._best_of_each_law(), set[Entry]()
        parents = list(dict.fromkeys([*self.front()[:_FIRST_PARENTS], *laws[:_FIRST_PARENTS]]))
        for _ in range(_ROUNDS):
            used.update(parents)
            varied = (by_category(each.tree, self.columns.partitions) for each in parents)
            self.enter(tree for own in varied for tree in own)
            if not (parents := [each for each in self.entries[:_PARENTS] if each not in used]):
                break
        self.enter([self._simplified(self.best.tree)])

    def _simplified(self, tree: Expression) -> Expression:
        return Simplifier(self.columns.vocabulary, self.context.positive_columns).simplified(tree)
