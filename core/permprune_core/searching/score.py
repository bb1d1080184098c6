"""The one score: how long a description of the rows a formula gives."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from permprune_core.algebra.vocabulary import ROLES
from permprune_core.fitting.descent import exponents
from permprune_core.fitting.goals import price_of_a_node
from permprune_core.fitting.noise import Noise
from permprune_core.searching import tuning
from permprune_core.stats.residuals import design_effects
from permprune_core.stats.series import Series
from permprune_core.trees.arrays import Bools, Floats, Ints, Records
from permprune_core.trees.losses import LOSSES, Metric, fitting_loss, loss_between
from permprune_core.trees.operators import CODES, POWER, VARIABLE
from permprune_core.trees.table import Table, best_constant_loss
from permprune_core.trees.tree import LABEL, Batch, are_constants, are_pinned

_COSTS = np.array([1 + tuning.SURCHARGES.get(role, 0) for role in ROLES])
_COSTS[POWER] = tuning.FREE_POWER_COST
_LEAST_WITHIN = 1e-20
IS_PERIODIC = np.isin(ROLES, ("sin", "cos"))


def are_simple(batch: Batch) -> Bools:
    """Returns whether each node is a constant such as the 1 in `1 - x`, a part of the form."""
    is_simple = (batch.nodes["value"][:, None] == tuning.SIMPLE_CONSTANTS).any(axis=1)
    return np.asarray(is_simple & are_constants(batch.nodes))


def are_typed(batch: Batch, submitted: Batch) -> Bools:
    """Returns whether each node is a whole number of the user's, as in `1 - exp(-k * t)`.

    A number that has become more frequent than it was typed may be a rounded one, and is not.
    """
    (nodes, keys), typed = _whole_numbers(batch), Counter(_whole_numbers(submitted)[1])
    pairs = list(zip(batch.tree[nodes].tolist(), keys, strict=True))
    found, is_typed = Counter(pairs), np.zeros(len(batch.nodes), dtype=np.bool_)
    is_typed[nodes] = [found[tree, key] <= typed[key] for tree, key in pairs]
    return is_typed


def _whole_numbers(batch: Batch) -> tuple[Ints, list[tuple[int, float]]]:
    """Returns their nodes, and for each its tree's id and its magnitude."""
    values = np.abs(batch.nodes["value"])
    is_whole = are_constants(batch.nodes) & (values == np.rint(values)) & (values > 0)
    nodes = np.flatnonzero(is_whole & ~exponents(batch))
    return nodes, list(zip(batch.ids_of(nodes).tolist(), values[nodes].tolist(), strict=True))


def costs(batch: Batch, is_held: Bools | bool = False) -> tuple[Floats, Ints]:
    """Returns each tree's cost in nodes, and the number of its fitted constants."""
    nodes, is_simple, is_exponent = batch.nodes, are_simple(batch) | is_held, exponents(batch)
    is_fitted = are_constants(nodes) & ~is_simple & ~are_pinned(nodes)
    is_plain = np.abs(nodes["value"]) < tuning.LARGEST_PLAIN_EXPONENT
    is_fitted &= ~(is_exponent & is_plain & (np.modf(nodes["value"])[0] * 2 % 1 == 0))
    own = _COSTS[nodes["op"]] - is_simple
    own += tuning.REAL_EXPONENT_SURCHARGE * (is_fitted & is_exponent)
    own += _steepness_costs(np.where(is_exponent, nodes["value"], 0))
    own += tuning.ANGLE_SURCHARGE * is_fitted * (1 + is_exponent) * _angles_around(batch)
    own[_name_a_category(nodes) | (nodes["type"] == LABEL)] = 0
    own[are_pinned(nodes)] = tuning.ORIGIN_COST - 1  # the 1 is its operator's
    firsts = batch.offsets[:-1]
    return np.add.reduceat(own, firsts), np.add.reduceat(is_fitted, firsts, dtype=np.int64)


def _steepness_costs(exponents: Floats) -> Floats:
    """Returns a surcharge for each doubling of a large exponent, which mimics an exponential."""
    steepness = np.fmax(np.abs(np.nan_to_num(exponents)) / tuning.LARGEST_PLAIN_EXPONENT, 1)
    return np.asarray(tuning.DOUBLING_COST * np.ceil(np.log2(steepness)))


def named_cost(nodes: Records, fitted: int) -> float:
    """Returns the cost of a form that was named in advance, which is its constants and columns."""
    return fitted + len(np.unique(nodes["column"][nodes["op"] == VARIABLE]))


def _name_a_category(nodes: Records) -> Bools:
    """Returns whether each node only says which group a constant is for."""
    is_test = (nodes["op"] == CODES["eq"]) & np.roll(nodes["type"] == LABEL, 1)
    return np.asarray(is_test | ((nodes["op"] == CODES["and"]) & np.roll(is_test, 1)))


def _angles_around(batch: Batch) -> Ints:
    """Returns how many sines and cosines each node is inside."""
    ends, count = np.flatnonzero(IS_PERIODIC[batch.nodes["op"]]), len(batch.nodes)
    starts = ends + 1 - batch.nodes["size"][ends]
    return (np.bincount(starts, minlength=count) - np.bincount(ends, minlength=count)).cumsum()


def is_straight(nodes: Records) -> bool:
    """Returns whether a formula is a constant plus multiples of its variables, as it is written."""
    degrees: list[float] = []
    for op, kind, arity in nodes[["op", "type", "arity"]].tolist():
        operands = [degrees.pop() for _ in range(arity)]  # the last comes first
        if not any(operands):
            degrees.append(op == VARIABLE and kind != LABEL)
        elif ROLES[op] == "mul":
            degrees.append(sum(operands))
        elif ROLES[op] in ("add", "sub", "neg") or (ROLES[op] == "div" and not operands[0]):
            degrees.append(max(operands))
        else:
            return False
    return degrees[0] <= 1


@np.errstate(all="ignore")
def misfits(
    losses: Floats | float, constant_loss: Floats | float, fitted: Ints | int, rows: float
) -> Floats:
    """Returns the part of the score that the losses make. Each fitted constant uses up a row.

    They are rounded, so that back ends whose last bits differ rank formulas alike.
    """
    gains = np.log(np.divide(losses, constant_loss)).astype(np.float32).astype(np.float64)
    return np.where(gains < 0, gains * np.maximum(1 - fitted / rows, 0), gains)


@dataclass(frozen=True)
class Scorer:
    """Scores formulas by their outputs on one table, in twice the negative log-likelihood.

    Rows that depend on each other count for what each adds to the others.
    """

    table: Table
    loss: Metric
    series: Series | None = None
    noise: Noise | None = None  # if the table's weights were learnt

    def score(self, outputs: Floats, fitted: int, cost: float) -> float:
        return float(self.misfits(self.mean_loss(outputs), fitted) + self.price * cost)

    @property
    def price(self) -> float:
        return price_of_a_node(len(self.table))

    @np.errstate(all="ignore")
    def mean_loss(self, outputs: Floats) -> float:
        """Returns the loss that independent rows would need in order to be as likely as these."""
        table, loss, y = self.table, fitting_loss(self.loss), np.asarray(self.table.y)
        losses = loss_between(outputs, y, loss) * table.unit_weights()
        if self.noise and self.noise.growth:
            losses *= self.noise.reweighting(y, outputs)
        errors = np.sqrt(losses) * np.sign(LOSSES[loss].errors(outputs, y))
        if not np.isfinite(mean := float(losses.mean())):
            return np.inf
        if not LOSSES[loss].power:  # classes have no scale of noise to fit
            effect = design_effects(errors[None], table)[0] if table.is_grouped else 1
            return float(self._constant_loss + (mean - self._constant_loss) / effect)
        if table.is_grouped:
            return _loss_within_and_between(errors, table)
        if self.series:
            r = self.series.correlation
            new = np.square(errors[1:] - r * errors[:-1]).sum() / (1 - r * r)
            return float((errors[0] ** 2 + new) / len(table))
        return mean

    def misfits(self, losses: Floats | float, fitted: Ints | int) -> Floats:
        """Returns the part of each score that a `mean_loss` makes. It is about 0 for a constant."""
        table, loss, rows = self.table, fitting_loss(self.loss), len(self.table)
        if not (power := LOSSES[loss].power):
            return np.asarray(2 * table.trials * (losses - self._constant_loss))
        slack = table.least_loss(loss)
        return 2 * rows / power * misfits(losses + slack, self._constant_loss + slack, fitted, rows)

    @cached_property
    def _constant_loss(self) -> float:
        return best_constant_loss(self.table, fitting_loss(self.loss))


def _loss_within_and_between(errors: Floats, table: Table) -> float:
    """Returns the geometric mean of the variances, if each group has a random offset."""
    rows, groups, codes = len(table), table.group_count, table.group_codes
    means = (np.bincount(codes, errors) / np.bincount(codes))[codes]
    within, between = np.square(errors - means).sum() / (rows - groups), means @ means / groups
    if between <= within or within <= _LEAST_WITHIN * between:  # or the rows are only repeated
        return float(np.square(errors).mean())
    return float(within ** (1 - groups / rows) * between ** (groups / rows))
