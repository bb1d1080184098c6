"""Fits the known laws to some columns, all at once and from guessed starts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress, permutations
from typing import NamedTuple

import numpy as np

from permprune_core.algebra.expressions import Expression, Head, batch_of, number, rebuilt
from permprune_core.algebra.vocabulary import ROLES
from permprune_core.backend.steps import Problem, SolverOptions, Starts
from permprune_core.fitting.form import Form, Guesser, Hint
from permprune_core.fitting.goals import Goal
from permprune_core.fitting.waves import most_cycles_resolved, waves_of
from permprune_core.laws.catalogue import INPUTS, Law, instance
from permprune_core.laws.matching import law_cost
from permprune_core.searching import tuning
from permprune_core.searching.loop import places_by_owner
from permprune_core.searching.products import call
from permprune_core.searching.score import misfits
from permprune_core.trees.arrays import Bools, Floats, Ints
from permprune_core.trees.operators import CONSTANT, VARIABLE
from permprune_core.trees.progress import checkpoint
from permprune_core.trees.tree import Batch, with_columns

_LINEAR_PARTS = SolverOptions(2, 1e-9, 1e-10)
_MORE_FOR_WAVES, _GUESSES_FOR_WAVES = 2, 4


class Input(NamedTuple):
    """The columns that hold one quantity. The two differ if it lies far from 0."""

    as_given: int | None
    from_nearby: int


class FittedLaw(NamedTuple):
    score: float  # in nodes
    tree: Expression


class _Trial(NamedTuple):
    law: Law
    columns: Mapping[int, int]  # by input
    form: Form


class KnownLaws:
    """Tries the laws on whichever inputs the search finds to matter, if those are few enough."""

    def __init__(
        self,
        laws: Sequence[Law],
        inputs: Sequence[Input],
        seed: int,
        are_safe: Callable[[Batch], Bools],
    ) -> None:
        self._are_safe = are_safe
        self._laws, self._inputs, self._seed = laws, inputs, seed
        self._most_inputs = max((len(law.inputs) for law in laws), default=0)
        self._tried: list[Input] = []
        self._goal: Goal | None = None
        self._found: list[FittedLaw] = []

    def new_starts(self, goal: Goal, columns: Iterable[int]) -> list[Expression]:
        """Returns the best few laws in these columns, unless they have been tried."""
        inputs = list(dict.fromkeys(self._inputs[column] for column in columns))
        if len(inputs) > self._most_inputs or set(inputs) <= set(self._tried):
            return []
        self._tried, self._goal = inputs, None
        return [rebuilt(each.tree, _as_a_start) for each in self.best(goal)[: tuning.LAWS_GROWN]]

    def best(self, goal: Goal) -> list[FittedLaw]:
        """Returns the best laws in the inputs that were tried last."""
        if goal is not self._goal:
            self._goal, found = goal, fitted_laws(goal, self._laws, self._tried, self._seed)
            batch = batch_of([each.tree for each in found], [0] * len(found), Batch.pack([]))
            self._found = list(compress(found, self._are_safe(batch))) if found else []
        return self._found


def _as_a_start(head: Head, *operands: Expression) -> Expression:
    """Makes a node without a pin or a minus sign, which the search does not know."""
    if ROLES[head.op] == "neg":
        return call("mul", number(-1.0), *operands)
    return number(head.value) if head.op == CONSTANT else Expression(head, *operands)


def fitted_laws(
    goal: Goal, laws: Sequence[Law], inputs: Sequence[Input], seed: int
) -> list[FittedLaw]:
    """Returns the laws that suit the rows best, from the best score down."""
    trials = sorted(_trials(laws, inputs), key=lambda each: each.form.linear)
    if not trials:
        return []
    places = np.concatenate([each.form.problem.places for each in trials])
    problem = Problem(
        Batch.joined([each.form.problem.batch for each in trials]), places >= 0, places
    )
    width, rng = int(problem.counts.max()), np.random.default_rng(seed)
    lows, highs = np.full((2, len(trials), width), [[[-np.inf]], [[np.inf]]])
    guesses, sample = [], goal.sample(tuning.LAW_STAGES[-1][0], seed)
    for at, (_, _, form) in enumerate(trials):
        lows[at, : len(form)], highs[at, : len(form)] = form.lows, form.highs
        guesses.append(np.pad(_guesses(form, sample, rng), ((0, 0), (0, width - len(form)))))
        checkpoint()
    starts = Starts(np.arange(len(trials)).repeat(list(map(len, guesses))), np.vstack(guesses))
    linear = np.array([each.form.linear for each in trials])[starts.trees]
    stages = [(goal.sample(rows, seed), solver) for rows, solver in tuning.LAW_STAGES]
    _solve_linear_parts(stages[0][0], problem, starts, linear)
    stages[0] = _on_a_log_scale(stages[0][0]), stages[0][1]
    for (own, solver), kept in zip(
        [*stages, (goal, tuning.LAST_FIT)], (tuning.LAW_STARTS_KEPT, 1, 1), strict=True
    ):
        values, losses, _ = own.descend(problem, starts, solver)
        is_valid = ((values > lows[starts.trees]) & (values < highs[starts.trees])).all(axis=1)
        figures = losses + goal.slack[0], goal.constant_losses[0] + goal.slack[0]
        misfit = np.where(
            is_valid, misfits(*figures, problem.counts[starts.trees], goal.rows), np.inf
        )
        is_kept = (places_by_owner(starts.trees, misfit) < kept) & np.isfinite(misfit)
        if not is_kept.any():
            return []
        starts, misfit = Starts(starts.trees[is_kept], values[is_kept]), misfit[is_kept]
    scores = misfit / goal.node_price + [law_cost(trials[at].law) for at in starts.trees]
    best = scores.argsort(kind="stable")[: tuning.LAWS_KEPT].tolist()
    return [
        FittedLaw(scores[at], _formula(trials[starts.trees[at]], starts.constants[at]))
        for at in best
    ]


def _trials(laws: Sequence[Law], inputs: Sequence[Input]) -> Iterator[_Trial]:
    """Yields each law on each choice of inputs that it can take."""
    for law in laws:
        for chosen in permutations(inputs, len(law.inputs)):
            pairs = zip(law.inputs, chosen, strict=True)
            found = {
                at: own.from_nearby if INPUTS[at] == "t" else own.as_given for at, own in pairs
            }
            columns = {at: column for at, column in found.items() if column is not None}
            if len(columns) == len(found):
                form, numbers = _form_of(law), [columns.get(at, 0) for at in range(len(INPUTS))]
                batch = form.problem.batch
                batch = batch.with_nodes(with_columns(batch.nodes, np.array(numbers)))
                yield _Trial(
                    law, columns, replace(form, problem=replace(form.problem, batch=batch))
                )


@lru_cache(maxsize=1024)
def _form_of(law: Law) -> Form:
    batch = batch_of([law.tree], [0], Batch.pack([]))
    places = np.where(np.isnan(batch.nodes["value"]), batch.nodes["column"], -1).astype(np.int64)
    hints = [Hint(low=low, high=high) for low, high in law.bounds]
    return Form.of(batch, places, law.parameters, hints, True)


def _guesses(form: Form, goal: Goal, rng: np.random.Generator) -> Floats:
    if len(form) == form.linear:
        return np.zeros((1, len(form)))
    guesser, count = Guesser.of(form, goal), tuning.LAW_STARTS * (len(form) - form.linear)
    starts = guesser.guesses(count * (_MORE_FOR_WAVES if guesser.phases else 1), rng)
    for wave in waves_of(form, goal, starts[:_GUESSES_FOR_WAVES]) if guesser.phases else ():
        # A wave that the rows cannot resolve would fit as an alias, or by chance.
        starts = wave.tuned(starts, goal.values[0], rng, len(goal.X))
        most = most_cycles_resolved(wave.clock)
        starts = starts[wave.cycles(starts) < min(most, len(goal.X) / 2)]
    return starts


def _solve_linear_parts(goal: Goal, problem: Problem, starts: Starts, linear: Ints) -> None:
    """Sets each start's first `linear` constants by least squares, in place."""
    goal = goal.as_least_squares()
    for count in np.unique(linear[linear > 0]).tolist():
        own = Starts(starts.trees[linear == count], starts.constants[linear == count])
        own.constants[:, :count] = 0
        found = goal.descend(problem, own, _LINEAR_PARTS._replace(moving=count))
        starts.constants[linear == count] = found.constants


def _on_a_log_scale(goal: Goal) -> Goal:
    """Returns the like goal of relative errors if the rows' weights differ, as starts need that."""
    y, weights = goal.values, goal.weights
    if goal.loss != "squared" or (y <= 0).any() or not np.ptp(weights[weights > 0]):
        return goal
    return replace(goal, loss="relative", weights=weights * np.square(y))


def _formula(trial: _Trial, values: Floats) -> Expression:
    by_name = dict(zip(trial.form.names, values.tolist(), strict=False))
    inputs = {at: Expression(Head(VARIABLE, column=column)) for at, column in trial.columns.items()}
    return instance(trial.law, inputs, [number(by_name[name]) for name in trial.law.parameters])
