"""Shows an evolved formula in the terminal, beside the simplest rivals."""

import numpy as np

from permprune_cli import display
from permprune_cli.fronts import show_suggestion
from permprune_core.trees.arrays import Floats
from permprune_jobs import GPResult, JobResult
from permprune_jobs._results import RIVALS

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


def scores(result: JobResult) -> str:
    losses = {"This formula": result.test_loss}
    losses |= {title: result.baselines[name] for name, title in RIVALS.items()}
    lines = (f"  {title:17}{result._score(loss)}" for title, loss in losses.items())
    return "\n".join(["On the test rows:", *lines])
