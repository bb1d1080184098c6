"""Shows an evolved formula in the terminal, beside the simplest rivals."""

import numpy as np

from permprune_cli import display
from permprune_cli.fronts import lead_with_the_suggestion, show_constants, show_suggestion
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
    """Without test rows, the one table both trained and judged."""
    held, is_refined = result.holdout, isinstance(result, GPResult)
    if isinstance(result, GPResult):
        lead_with_the_suggestion(result)
    on_test = held.loss_before if held else None
    before = (result.original, result.nodes_before, result.loss_before, on_test)
    after = (result.tree, result.nodes_after, result.loss_after, result.test_loss)
    for title, (formula, nodes, *losses) in (
        ("Evolved", before),
        ("Refined" if is_refined else "Pruned", after),
    ):
        places = "{} on validation rows, {} on test rows" if held else "{} on the rows"
        errors = f"{result._loss_name.capitalize()} {places.format(*map(display.rounded, losses))}"
        display.show(f"{title}: {nodes} nodes. {errors}.\n{formula}\n")
    if isinstance(result, GPResult):
        show_constants(result)
    if result.chi_squared is not None:
        display.show(display.chi_squared(result))
    if isinstance(result, GPResult):
        show_suggestion(result)


def scores(result: JobResult) -> str:
    if not result.holdout:
        return "No row was unseen: with so few, they all went into the formula."
    losses = {"This formula": result.test_loss}
    losses |= {title: result.baselines[name] for name, title in RIVALS.items()}
    lines = (f"  {title:17}{result._score(loss)}" for title, loss in losses.items())
    return "\n".join(["On the test rows:", *lines])
