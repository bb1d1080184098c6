"""What constants are fitted to: labelled rows, or a model's own outputs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from permprune_core.backend.steps import Backend, Descents, Problem, SolverOptions, Starts, Targets
from permprune_core.fitting import descent as fitting
from permprune_core.trees.arrays import Floats, Ints
from permprune_core.trees.losses import (
    CLASS_LOSSES,
    LOSSES,
    Metric,
    fitting_loss,
    least_loss,
    sigmoid,
)
from permprune_core.trees.splitmix import Stream, random_words, stream_key
from permprune_core.trees.table import Table, best_constant_loss

_KINK = 0.02  # of the submitted tree's absolute loss: smaller errors are weighted alike
_USUAL_ERROR = 0.1  # of a constant's; it stands in for a submitted tree's
_LEAST_CLASS_VARIANCE = 0.01
_MODEL_NODE_PRICE, _MODEL_DIGIT_PRICE = 0.01, 0.0004
_MOST_DIGIT_PRICE, _LEAST_NODE_PRICE = 0.003, 5.0
_FAR = 3.0  # a probe counts less once the model is this many ranges of its rows away


@dataclass(frozen=True)
class Goal:
    """The arrays go by a tree's id. Losses are compared by their ratio, once `slack` is added."""

    backend: Backend
    is_data: bool
    X: Floats
    values: Floats
    weights: Floats
    floors: Floats
    loss: Metric
    slack: Floats
    node_price: float  # the rise in the log of the loss that saving one node is worth
    digit_price: float  # the share of the loss that is lost in the noise

    @cached_property
    def targets(self) -> Targets:
        return load_targets(self.backend, self.X, self.loss, self.values, self.weights, self.floors)

    def fit(self, problem: Problem, steps: int, gain: float) -> fitting.Fitted:
        return fitting.fit(
            self.backend, self.targets, problem, self.slack, SolverOptions(steps, gain)
        )

    def descend(
        self, problem: Problem, starts: Starts, solver: SolverOptions, with_grams: bool = False
    ) -> Descents:
        backend, slack = self.backend, self.slack
        return fitting.descend(backend, self.targets, problem, starts, slack, solver, with_grams)

    @property
    def rows(self) -> float:
        """Returns the number of rows, which is infinite for a model's noiseless outputs."""
        return len(self.X) if self.is_data else math.inf

    @cached_property
    @np.errstate(all="ignore")
    def constant_losses(self) -> Floats:
        """Returns about the loss of the best constant, for each id."""
        loss = LOSSES[self.loss]
        values = loss.on_link(self.values)
        means = (values * self.weights).sum(axis=1) / self.weights.sum(axis=1)
        if loss.link == "logit":
            return np.nan_to_num(-means * np.log(means) - (1 - means) * np.log(1 - means))
        gaps = np.abs(values - means[:, None]) ** loss.power
        return np.asarray((gaps * self.weights).sum(axis=1))

    def as_least_squares(self) -> "Goal":
        """Returns a goal of the squared loss that is about the same, near a good fit."""
        loss = LOSSES[self.loss]
        if loss.link == "logit":  # near 0, a probability rises a quarter as fast as its logit
            return replace(self, loss="squared", values=4 * self.values - 2)
        if self.loss == "squared":
            return self
        units = loss.error_unit(self.values[0])
        return replace(self, loss="squared", weights=self.weights * (np.min(units) / units) ** 2)

    def sample(self, most: int, seed: int) -> "Goal":
        if len(self.X) <= most:
            return self
        rows = np.sort(shuffled(len(self.X), seed)[:most])
        X, values, weights = self.X[rows], self.values[:, rows], self.weights[:, rows]
        return replace(self, X=X, values=values, weights=weights * len(self.X) / most)


def shuffled(count: int, seed: int, number: int = 0) -> Ints:
    words = random_words(stream_key(seed, Stream.SHUFFLES), np.array([number]), count)
    return words[0].argsort()


def sample_of(table: Table, most: int, seed: int) -> tuple[Table, Ints]:
    """Returns at most so many rows, and their numbers."""
    if len(table) <= most:
        return table, np.arange(len(table))
    rows = np.sort(shuffled(len(table), seed)[:most])
    return table.take(rows), rows


def price_of_a_node(rows: float) -> float:
    """Returns it in twice the log-likelihood. On few rows, `log(rows)` lets a search fit noise."""
    return max(math.log(rows), _LEAST_NODE_PRICE)


def data_goal(backend: Backend, table: Table, loss: Metric, losses: Floats) -> Goal:
    """Returns the goal of fitting the targets, on which the submitted trees have these losses."""
    assert table.y is not None
    loss, rows, trees = fitting_loss(loss), len(table), len(losses)
    values = np.broadcast_to(table.y, (trees, rows))
    weights = np.broadcast_to(table.unit_weights() / rows, (trees, rows))
    slack = np.full(trees, 1 / table.trials if loss in CLASS_LOSSES else table.least_loss(loss))
    floors = np.fmax(_KINK * losses, slack)
    if loss in CLASS_LOSSES:
        floors[:] = _LEAST_CLASS_VARIANCE
    outcomes = table.trials if loss in CLASS_LOSSES else rows
    node_price = price_of_a_node(rows) / outcomes / (2 if LOSSES[loss].power == 1 else 1)
    digit_price = min(1 / outcomes, _MOST_DIGIT_PRICE)
    return Goal(
        backend, True, table.X, values, weights, floors, loss, slack, node_price, digit_price
    )


def goal_without_a_tree(backend: Backend, table: Table, loss: Metric) -> Goal:
    usual = _USUAL_ERROR * best_constant_loss(table, loss)
    return data_goal(backend, table, loss, np.array([usual]))


@np.errstate(all="ignore")
def model_goal(
    backend: Backend, table: Table, probes: Floats, outputs: Floats, losses: Floats, loss: Metric
) -> Goal:
    """Returns the goal of matching `outputs` on the rows and the probes, which weigh alike.

    The trees' `losses` on the rows say only how closely they need to be matched.
    """
    rows, X = len(table), np.vstack([table.X, probes])
    shares = np.append(table.unit_weights() / rows, np.full(len(probes), 1 / len(probes))) / 2
    finite = np.isfinite(outputs)
    values = np.where(finite, outputs, 0.0)
    if loss in CLASS_LOSSES:
        loss, values, slack = (
            fitting_loss(loss),
            sigmoid(values),
            np.full(len(values), 1 / table.trials),
        )
        weights = np.where(finite, shares, 0.0)
    elif LOSSES[loss].link == "log":
        assert table.y is not None
        has_the_sign = values * np.sign(table.y[0]) > 0
        values, weights = np.where(has_the_sign, values, table.y[0]), has_the_sign * shares
        slack = np.fmax(losses, least_loss(table.y, loss))
    elif LOSSES[loss].link == "root":
        values, weights = np.fmax(values, 0), (values > 0) * shares
        slack = np.fmax(losses, least_loss(np.asarray(table.y), loss))
    else:
        low, high = values[:, :rows].min(axis=1)[:, None], values[:, :rows].max(axis=1)[:, None]
        beyond = np.maximum(np.maximum(low - values, values - high), 0) / (_FAR * (high - low))
        weights = np.where(finite, shares / (1 + np.square(np.fmax(beyond, 0))), 0.0)
        floors = np.array([least_loss(own[:rows], "squared") for own in values])
        slack = np.fmax(np.square(losses) if LOSSES[loss].power == 1 else losses, floors)
        loss = "squared"
    floors = np.full(len(values), _LEAST_CLASS_VARIANCE)
    prices = _MODEL_NODE_PRICE, _MODEL_DIGIT_PRICE
    return Goal(backend, False, X, values, weights, floors, loss, slack, *prices)


def load_targets(
    backend: Backend, X: Floats, loss: Metric, values: Floats, weights: Floats, floors: Floats
) -> Targets:
    rows = backend.load_points(X)
    return Targets(rows, loss, backend.fitting.load_targets(rows, values, weights, floors))
