"""Shows an evolved formula in the terminal, beside the simplest rivals."""

import numpy as np

from permprune_cli import display
from permprune_cli.fronts import show_suggestion
from permprune_core.arrays import Floats
from permprune_jobs import GPResult, JobResult
from permprune_jobs._rows import Pair

_MOST_CLASSES, _ROWS_PER_CLASS = 10, 5


def warn_of_classes(y: Floats) -> None:
    values = np.unique(y)
    are_few = 2 <= len(values) <= min(_MOST_CLASSES, len(y) / _ROWS_PER_CLASS)
    if are_few and (len(values) == 2 or not (values % 1).any()):
        listed = ", ".join(f"{value:g}" for value in values)
        display.say(
            f"Warning: the target holds only the values {listed}, and looks like class labels. "
            "A formula treats them as quantities. For classes, use `permprune gpdt`.",
            "yellow",
        )


@np.errstate(all="ignore")
def rival_losses(training: Pair, test: Pair) -> dict[str, float]:
    """The test errors of the training rows' mean, and of their least-squares line."""
    (X, y), (test_X, test_y) = (
        (np.asarray(X, float), np.asarray(y, float)) for X, y in (training, test)
    )
    centre, spread = X.mean(axis=0), X.std(axis=0)
    scale = np.where((spread > 0) & np.isfinite(spread), spread, np.inf)
    slopes = np.linalg.lstsq(np.nan_to_num((X - centre) / scale), np.nan_to_num(y - y.mean()))[0]
    rivals = {"constant": y.mean(), "line": y.mean() + (test_X - centre) / scale @ slopes}
    return {name: float(np.square(own - test_y).mean()) for name, own in rivals.items()}


def show_formulas(result: JobResult) -> None:
    assert result.holdout
    last = "Refined" if isinstance(result, GPResult) else "Pruned"
    for title, formula, nodes, *losses in (
        (
            "Evolved",
            result.original,
            result.nodes_before,
            result.loss_before,
            result.holdout.loss_before,
        ),
        (last, result.tree, result.nodes_after, result.loss_after, result.test_loss),
    ):
        errors = "{} on validation rows, {} on test rows".format(*map(display.rounded, losses))
        display.show(f"{title}: {nodes} nodes. Mean squared error {errors}.\n{formula}\n")
    if isinstance(result, GPResult):
        show_suggestion(result.front[result.suggested], result.tree)


def scores(result: JobResult, training: Pair, test: Pair) -> str:
    variance, rivals = float(np.var(test[1])), rival_losses(training, test)

    def score(loss: float | None) -> str:
        explained = "n/a" if loss is None or not variance else f"{1 - loss / variance:.4f}"
        return f"R² {explained}, mean squared error {display.rounded(loss)}"

    return (
        "On the test rows:\n"
        f"  This formula     {score(result.test_loss)}\n"
        f"  A straight line  {score(rivals['line'])}\n"
        f"  A constant       {score(rivals['constant'])}"
    )
