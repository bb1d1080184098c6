"""The one table of losses. The kernels' code, the flags and the report all take it from here.

In every expression, `a` is a model's output and `b` the target.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from permprune_core.trees.arrays import Bools, Floats

Loss = Literal["squared", "absolute", "log", "zero-one", "relative", "poisson"]
Metric = Literal[Loss, "mismatch", "log-of-share", "given"]  # the last three are the engine's own
Link = Literal["linear", "root", "log", "logit"]

SPREAD_TOLERANCE = 1e-9  # two outputs are identical within this share of the outputs' spread
_LEAST_SHARE = 2.0**-52  # keeps the log loss of a pure leaf finite, as scikit-learn does
_NO_COUNT = 1e6  # in a fit, the loss of expecting none is steep but finite, so that it can recover
_EXACT = 1e-13  # of the targets' size; an error below that is rounding


@dataclass(frozen=True)
class Working:
    """How a loss is lowered by weighted least squares, in NumPy and as C statements.

    Both give the `root` of the loss, the working `residual`, and the `scale` of the derivatives.
    `least` bounds the weights: it is the least absolute error, or the least variance of a class.
    """

    numpy: Callable[[Floats, Floats, Floats], tuple[Floats, Floats, Floats | float]]
    c: str


@dataclass(frozen=True)
class LossFunction:
    """One row of the table."""

    title: str
    meaning: str  # for a reader of the report
    numpy: Callable[[Floats, Floats], Floats]
    c: str
    best_constant: Callable[[Floats, Floats], Any]  # its mean loss, given the targets and weights
    link: Link = "linear"  # the scale on which errors are alike
    power: int = 0  # of the error, if the loss is such a power
    working: Working | None = None
    fitted_by: Metric | None = None  # the loss whose working values stand in, if it has none
    # Twice the negative log-likelihood of a row, from the mean loss and any known variance.
    deviance: Callable[[float, float | None], float] | None = None
    is_counted: bool = False  # if so, the noise is known, and a weight counts trials or exposure
    bad_targets: Callable[[Floats], Bools] | None = None
    target_rule: str = ""  # what the targets must be
    own_tolerance: float = 0.0  # if set, an identical output moves by at most this share of itself

    def on_link(self, values: Floats) -> Floats:
        """Returns outputs or targets on the scale on which their errors are taken."""
        if self.link == "root":
            return 2 * np.sign(values) * np.sqrt(np.abs(values))
        return np.log(np.abs(values)) if self.link == "log" else values

    def error_unit(self, y: Floats) -> Floats | float:
        """Returns the change in each target that is an error of 1 on that scale."""
        if self.link == "root":  # an empty bin is about as sure as the least count
            return np.sqrt(np.fmax(y, y[y > 0].min(initial=1)))
        return np.abs(y) if self.link == "log" else 1.0

    def errors(self, outputs: Floats, y: Floats) -> Floats:
        """Returns the signed errors. A logit's is that of its probability."""
        if self.link == "log":
            return np.log(outputs / y)
        return (
            sigmoid(outputs) - y
            if self.link == "logit"
            else self.on_link(outputs) - self.on_link(y)
        )

    def shifted(self, outputs: Floats, shifts: Floats) -> Floats:
        """Returns the outputs after they have moved so far on the scale of the errors."""
        if self.link == "root":  # by a factor, so that a count stays above 0
            return outputs * np.exp(np.nan_to_num(shifts / np.sqrt(np.abs(outputs)), posinf=0))
        return outputs * np.exp(shifts) if self.link == "log" else outputs + shifts


def sigmoid(a: Floats) -> Floats:
    return 1.0 / (1.0 + np.exp(-a))


def _softplus(a: Floats) -> Floats:
    return np.maximum(a, 0.0) + np.log1p(np.exp(-np.abs(a)))


def _log_ratio(a: Floats, b: Floats) -> Floats:
    """Returns log(a / b), which is infinite if their signs differ."""
    return np.where(a == b, 0.0, np.log(np.maximum(a / b, 0.0)))


def _x_log_x(x: Floats) -> Floats:
    return x * np.log(np.where(x > 0, x, 1.0))


def _binomial_loss(a: Floats, b: Floats) -> Floats:
    """Returns the log loss of logit `a`, less the least that the proportion `b` allows."""
    wrongness, minority = np.where(b > 0.5, -a, a), np.where(b > 0.5, 1.0 - b, b)
    if not minority.any():
        return _softplus(wrongness)
    least = minority * wrongness - _x_log_x(minority) - _x_log_x(1.0 - minority)
    return np.maximum(_softplus(wrongness) - np.where(minority > 0, least, 0.0), 0.0)


def _poisson_deviance(a: Floats, b: Floats) -> Floats:
    """Returns it without cancelling where `a` is near `b`. It is infinite if their signs differ."""
    excess = (a - b) / b
    gap = np.where(excess > -0.5, np.log1p(np.maximum(excess, -0.5)), _log_ratio(a, b))
    return 2.0 * np.where(b == 0, np.abs(a), np.abs(b) * (excess - gap))


def _variance(y: Floats, weights: Floats) -> Any:
    return np.average(np.square(y - np.average(y, weights=weights)), weights=weights)


def _deviation_from_median(y: Floats, weights: Floats) -> Any:
    median = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    return np.average(np.abs(y - median), weights=weights)


def _class_shares(y: Floats, weights: Floats) -> Floats:
    return np.bincount(y.astype(np.int64), weights) / len(y)


def _minority_share(y: Floats, weights: Floats) -> Any:
    return 1 - _class_shares(y, weights).max()


def _entropy(y: Floats, weights: Floats) -> Any:
    return -sum(share * np.log(share) for share in _class_shares(y, weights) if share > 0)


def _binomial_loss_of_mean(y: Floats, weights: Floats) -> Any:
    if np.isin(y, (0, 1)).all():
        return _entropy(y, weights)
    mean = np.average(y, weights=weights)
    return np.average(_binomial_loss(np.log(mean / (1 - mean)), y), weights=weights)


def _poisson_deviance_of_mean(y: Floats, weights: Floats) -> Any:
    return np.average(
        _poisson_deviance(np.array(np.average(y, weights=weights)), y), weights=weights
    )


def _normal_deviance(mean: float, variance: float | None) -> float:
    return np.log(mean) if variance is None else mean / variance


def _laplace_deviance(mean: float, variance: float | None) -> float:
    return 2 * (np.log(mean) if variance is None else mean / np.sqrt(variance / 2))


def _absolute_working(a: Floats, b: Floats, least: Floats) -> tuple[Floats, Floats, Floats]:
    scale = 1.0 / np.sqrt(np.fmax(np.abs(b - a), least))
    return np.sqrt(np.abs(b - a)), (b - a) * scale, scale


def _relative_working(a: Floats, b: Floats, least: Floats) -> tuple[Floats, Floats, Floats]:
    residual = -_log_ratio(a, b)
    return residual, residual, 1.0 / a


def _log_working(a: Floats, b: Floats, least: Floats) -> tuple[Floats, Floats, Floats]:
    p = sigmoid(a)
    scale = np.sqrt(np.fmax(p * (1.0 - p), least))
    return np.sqrt(b * _softplus(-a) + (1.0 - b) * _softplus(a)), (b - p) / scale, scale


def _poisson_working(a: Floats, b: Floats, least: Floats) -> tuple[Floats, Floats, Floats]:
    loss = np.where((a > 0) | (b == 0), _poisson_deviance(a, b), _NO_COUNT * (b - a))
    scale = 1.0 / np.sqrt(np.fmax(np.abs(a), least))
    return np.sqrt(loss), (b - a) * scale, scale


LOSSES: dict[Metric, LossFunction] = {
    "squared": LossFunction(
        "mean squared error",
        "The average of the squared differences between the predictions and the targets.",
        lambda a, b: np.square(a - b),
        "(a - b) * (a - b)",
        _variance,
        power=2,
        working=Working(lambda a, b, least: (b - a, b - a, 1.0), "root = residual = b - a;"),
        deviance=_normal_deviance,
    ),
    "absolute": LossFunction(
        "mean absolute error",
        "The average distance between the predictions and the targets.",
        lambda a, b: np.abs(a - b),
        "fabs(a - b)",
        _deviation_from_median,
        power=1,
        working=Working(
            _absolute_working,
            "root = sqrt(fabs(b - a));"
            "scale = 1.0 / sqrt(choose(fabs(b - a) > least, fabs(b - a), least));"
            "residual = (b - a) * scale;",
        ),
        deviance=_laplace_deviance,
    ),
    "log": LossFunction(
        "log loss",
        "The average of minus the logarithm of the probability that was given to the true class.",
        _binomial_loss,
        "binomial_loss(a, b)",
        _binomial_loss_of_mean,
        link="logit",
        working=Working(
            _log_working,
            "const double p = 1.0 / (1.0 + exp(-a));"
            "root = sqrt(b * softplus(-a) + (1.0 - b) * softplus(a));"
            "scale = sqrt(choose(p * (1.0 - p) > least, p * (1.0 - p), least));"
            "residual = (b - p) / scale;",
        ),
        deviance=lambda mean, variance: 2 * mean / (variance or 1),
        is_counted=True,
        bad_targets=lambda y: (y < 0) | (y > 1),
        target_rule="0 or 1, or a proportion",
    ),
    "zero-one": LossFunction(
        "error rate",
        "The share of the rows that get the wrong class.",
        lambda a, b: np.where(np.isnan(a), np.nan, (a > 0) != (b > 0)),
        "choose(a != a, a, (a > 0) != (b > 0) ? 1.0 : 0.0)",
        _minority_share,
        link="logit",
        fitted_by="log",
        bad_targets=lambda y: (y != 0) & (y != 1),
        target_rule="0 or 1",
        own_tolerance=0.5,  # so that it stays on its side of 0
    ),
    "relative": LossFunction(
        "mean squared log ratio",
        "The average of the squared logarithm of prediction over target. 0.0004 is an error of "
        "about 2%, whatever the size of the target.",
        lambda a, b: np.square(_log_ratio(a, b)),
        "squared(log_ratio(a, b))",
        lambda y, weights: _variance(np.log(np.abs(y)), weights),
        link="log",
        power=2,
        working=Working(_relative_working, "root = residual = -log_ratio(a, b); scale = 1.0 / a;"),
        deviance=_normal_deviance,
        bad_targets=lambda y: y * np.sign(np.nansum(np.sign(y)) or 1) <= 0,
        target_rule="all positive or all negative",
        own_tolerance=SPREAD_TOLERANCE,  # a small output counts as much as a large one
    ),
    "poisson": LossFunction(
        "mean Poisson deviance",
        "The average misfit of expected counts. It is about 1 if only chance parts them from the "
        "counts.",
        _poisson_deviance,
        "poisson_deviance(a, b)",
        _poisson_deviance_of_mean,
        link="root",
        power=2,
        working=Working(
            _poisson_working,
            f"root = sqrt((a > 0) | (b == 0) ? poisson_deviance(a, b) : {_NO_COUNT} * (b - a));"
            "scale = 1.0 / sqrt(choose(fabs(a) > least, fabs(a), least));"
            "residual = (b - a) * scale;",
        ),
        deviance=_normal_deviance,
        is_counted=True,
        bad_targets=lambda y: y < 0,
        target_rule="0 or more",
        own_tolerance=SPREAD_TOLERANCE,
    ),
    "mismatch": LossFunction(
        "mismatch",
        "The error rate of a decision tree, whose output is a class.",
        lambda a, b: np.not_equal(a, b).astype(np.float64),
        "a != b ? 1.0 : 0.0",
        _minority_share,
    ),
    "log-of-share": LossFunction(
        "log of the share",
        "The log loss of a decision tree, whose output is the share of the true class.",
        lambda a, b: -np.log(np.maximum(a, _LEAST_SHARE)),
        f"-log(choose(a < {_LEAST_SHARE}, {_LEAST_SHARE}, a))",
        _entropy,
    ),
    "given": LossFunction(
        "loss", "The output is the loss.", lambda a, b: a, "a", lambda y, weights: np.nan
    ),
}

CLASS_LOSSES = tuple(name for name, row in LOSSES.items() if row.link == "logit")
NUMERIC_LOSSES = tuple(name for name, row in LOSSES.items() if row.power)
SQUARED_LOSSES = tuple(name for name, row in LOSSES.items() if row.power == 2)


def fitting_loss(loss: Metric) -> Metric:
    """Returns the loss that is lowered when constants are fitted for this one."""
    return LOSSES[loss].fitted_by or loss


def drift_loss(loss: Metric) -> Metric:
    """Returns the loss by which one model's outputs are held against another's."""
    return "zero-one" if loss in CLASS_LOSSES else loss


@np.errstate(all="ignore")
def loss_between(outputs: Floats, target: Floats, loss: Metric) -> Floats:
    """Returns each row's loss."""
    return LOSSES[loss].numpy(outputs, target)


@np.errstate(all="ignore")
def least_loss(y: Floats, loss: Metric, weights: Floats | float = 1.0) -> float:
    """Returns the loss below which losses differ only by rounding. Weights have a mean of 1."""
    size = float((np.abs(y) * weights ** (1 / (LOSSES[loss].power or 1))).mean())
    error = _EXACT * {"log": 1, "root": size**0.5}.get(LOSSES[loss].link, size)
    return max(error * error if loss in SQUARED_LOSSES else error, 1e-300)
