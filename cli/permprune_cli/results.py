"""Shows each command's results in the terminal."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from permprune import FitResult, FrontPoint, HoldoutResult, Parameter, PruneResult, RefineResult
from permprune_cli.display import out, plain, show
from permprune_core.refining.options import ROWS_TO_FIT_AND_TEST
from permprune_core.text.abridging import abridged, written_alike
from permprune_core.trees.labels import as_classes, canonical, in_order, plain_label
from permprune_jobs import GPDTResult, GPResult, JobResult
from permprune_jobs._results import RIVALS

_LONGEST_TREE = 240
_WIDEST_MATRIX, _MOST_RIVALS = 12, 6
_CLOSE_SCORE = 15  # beyond that, a formula that is not ruled out only has spare terms
_ROLES = {
    "input": "Inputs",
    "time": "Times",
    "category": "Categories",
    "label": "Labels, which no formula reads",
    "unused": "Unused",
}
_OBSTACLES = {
    "guard": "it strays from the submitted tree on made-up rows between or beside the real ones.",
    "training": "the training rows show it to be past the margin.",
    "validation": "the validation rows show it to be past the margin.",
    "scaling": "it is past the margin once it and the submitted tree are scaled.",
}
_WHY_NO_ERROR = {
    "at_bound": "at its bound",
    "undetermined": "not determined",
    "too_few_rows": "too few rows for an error",
}


def _rounded(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4g}"


def _loss_change(result: PruneResult | RefineResult | HoldoutResult) -> str:
    return f"{_rounded(result.loss_before)} -> {_rounded(result.loss_after)}"


def _holdout_p(held: HoldoutResult) -> str:
    return "n/a" if held.repeated_rows else f"{held.p:.2g}"  # rows that chose it cannot test it


def _tree_text(formula: FrontPoint | RefineResult) -> str:
    return formula.tree if isinstance(formula.tree, str) else json.dumps(formula.tree)


def _shortened(text: str) -> Text:
    return plain(abridged(text, _LONGEST_TREE, "..."))


def _with_its_name(point: FrontPoint) -> Text:
    return _shortened(_tree_text(point)) + plain(f"  ({point.law})" if point.law else "")


def _new_table(figures: Iterable[str], last: str, is_tight: bool = False) -> Table:
    """Makes a table with columns of figures, and a last one for long text."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=is_tight)
    for title in figures:
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column(last, overflow="fold")
    return table


def _show_scaling(result: PruneResult | RefineResult, title: str = "") -> None:
    if scaling := result.scaling:
        line = f"an offset of {scaling.offset:.6g} and a factor {scaling.factor:.6g}"
        show(f"{title}Its loss is with {line}.")


def _show_chi_squared(result: PruneResult | RefineResult, title: str = "") -> None:
    if result.chi_squared is not None:
        total, degrees = _rounded(result.chi_squared), result.degrees_of_freedom
        show(f"{title}Chi-squared is {total} on {degrees:,} degrees of freedom.")


def _show_forms(result: PruneResult | RefineResult | FitResult, title: str) -> None:
    """Shows each of a result's `outputs` that is text, after a title with a gap for its form."""
    for form, text in (result.outputs or {}).items():
        if isinstance(text, str):
            show(title.format(form) + text)


def show_pruned(results: list[PruneResult], is_one_table: bool) -> None:
    holdout_titles = ["Holdout loss", "p"] if any(result.holdout for result in results) else []
    table = _new_table(["#", "Nodes", "Loss", *holdout_titles], "Pruned tree")
    for number, result in enumerate(results, 1):
        cells, tree = [""] * (2 + len(holdout_titles)), plain("failed", "red")
        if not result.error:
            cells[:2] = f"{result.nodes_before} -> {result.nodes_after}", _loss_change(result)
            text = result.tree if isinstance(result.tree, str) else f"{len(result.edits)} edits"
            tree = _shortened(text)
        if result.holdout:
            cells[2:] = _loss_change(result.holdout), _holdout_p(result.holdout)
        table.add_row(str(number), *cells, tree)
    out.print(table)
    for number, result in enumerate(results, 1):
        _show_scaling(result, f"Tree {number}: ")
        _show_chi_squared(result, f"Tree {number}: ")
        _show_forms(result, f"Tree {number} as {{}}:\n")
    if before := sum(result.nodes_before or 0 for result in results):
        after = sum(result.nodes_after or 0 for result in results)
        show(f"{before} nodes pruned to {after}, a cut of {1 - after / before:.0%}.")
    if is_one_table:
        show("No row was unseen: the models were trained on them all.")


def show_refined(results: list[RefineResult], is_one_table: bool) -> None:
    for number, result in enumerate(results, 1):
        if result.error:
            out.print(plain(f"Tree {number} failed.\n", "red"))
            continue
        nodes = f"{result.nodes_before} -> {result.nodes_after} nodes"
        out.print(plain(f"Tree {number}: {nodes}, loss {_loss_change(result)}", "bold"))
        _show_leading_suggestion(result)
        _show_front(result)
        show(f"Chosen: {_tree_text(result)}")
        _show_scaling(result)
        _show_constants(result)
        _show_chi_squared(result)
        _show_trailing_suggestion(result)
        _show_variables(result)
        if held := result.holdout:
            show(f"Holdout loss: {_loss_change(held)}, p = {_holdout_p(held)}")
        _show_forms(result, "As {}: ")
        if is_one_table:
            show("No row was unseen, so each was scored as if it had been left out of the fit.")
        out.print()


def show_discovered(result: RefineResult) -> None:
    """Shows the answer for a table alone, and the other formulas that its rows allow."""
    for role, title in _ROLES.items():
        if names := [name for name, own in (result.roles or {}).items() if own == role]:
            show(f"{title}: {abridged(', '.join(names), _LONGEST_TREE, '...')}")
    out.print(plain(f"\nChosen: {_tree_text(result)}", "bold"))
    _show_constants(result)
    show(
        f"Loss: {_rounded(result.loss_after)} on these rows, and about "
        f"{_rounded(result.expected_loss)} on new ones. A straight line has "
        f"{_rounded(result.loss_before)} on these."
    )
    if held := result.holdout:
        show(
            f"Holdout loss: {_rounded(held.loss_after)}. The line has {_rounded(held.loss_before)}."
        )
    if result.noise:
        show(str(result.noise))
    _show_chi_squared(result)
    _show_variables(result)
    _show_forms(result, "As {}: ")
    _show_rivals(result)


def _show_rivals(result: RefineResult) -> None:
    best = result.front[result.suggested or 0].score or 0
    rivals = [each for each in result.front if not each.ruled_out and each.tree != result.tree]
    rivals.sort(key=lambda each: each.score or 0)
    close = [each for each in rivals if (each.score or 0) <= best + _CLOSE_SCORE][:_MOST_RIVALS]
    best_of_each_law = {each.law: each for each in reversed(rivals) if each.law != result.law}
    rivals = [e for e in rivals if e in close or (e.law and e is best_of_each_law.get(e.law))]
    if not rivals:
        show("No other formula that was found comes close to its score.")
        return
    show("\nThe rows cannot rule out these. A lower score is better.")
    table = _new_table(["Score", "Nodes", "Loss"], "Formula")
    for each in rivals:
        figures = f"{(each.score or 0) - best:+.1f}", str(each.nodes), _rounded(each.loss)
        table.add_row(*figures, _with_its_name(each))
    out.print(table)


def _show_front(result: RefineResult) -> None:
    table = _new_table(["", "Nodes", "Loss", "q", "Accepted"], "Formula")
    for index, point in enumerate(result.front):
        roles = {"chosen": point.tree == result.tree, "suggested": index == result.suggested}
        marks = "\n".join(role for role, applies in roles.items() if applies)
        refusal = f"no: {point.stopped_by}" if point.stopped_by else "no"
        figures = str(point.nodes), _rounded(point.loss), f"{point.q:.2g}"
        verdict, formula = "yes" if point.accepted else refusal, _with_its_name(point)
        table.add_row(marks, *figures, verdict, formula, style="bold" if marks else "")
    out.print(table)
    for obstacle in dict.fromkeys(point.stopped_by for point in result.front):
        if obstacle in _OBSTACLES:
            show(f"{obstacle}: {_OBSTACLES[obstacle]}")


def _suggestion_leads(result: RefineResult | GPResult) -> bool:
    """Says whether the rows are too few for the test, so that users want the suggestion most."""
    suggested, setup = result.front[result.suggested or 0], result._model.setup
    rows = (setup.groups or setup.rows) + setup.tested_training_rows
    return rows < ROWS_TO_FIT_AND_TEST and not suggested.accepted and suggested.tree != result.tree


def _show_leading_suggestion(result: RefineResult | GPResult) -> None:
    if _suggestion_leads(result):
        suggested = result.front[result.suggested or 0]
        doubt = "unproven: the test cannot show it on so few rows"
        show(f"Suggested ({doubt}): {_tree_text(suggested)}")
        _show_constants(suggested, "Its constants")


def _show_trailing_suggestion(result: RefineResult | GPResult) -> None:
    suggested = result.front[result.suggested or 0]
    if suggested.tree != result.tree and not _suggestion_leads(result):
        doubt = "" if suggested.accepted else " (unproven: the test did not accept it)"
        show(f"Suggested{doubt}: {_tree_text(suggested)}")


def _show_constants(
    formula: FrontPoint | RefineResult | GPResult, title: str = "Constants"
) -> None:
    if law := getattr(formula, "law", None):
        show(f"{law}: {', '.join(map(_parameter_text, getattr(formula, 'parameters', ())))}")
        return
    texts = [
        _with_error(each.value, each.standard_error)
        + (f" ({each.category})" if each.category else "")
        for each in formula.constants
    ]
    if texts:
        show(f"{title}: {', '.join(texts)}")


def _show_variables(result: RefineResult) -> None:
    if kept := [each for each in result.variables if each.kept]:
        rises = (f"{each.name} {_rounded(each.importance)}" for each in kept)
        show(f"Rise in loss when shuffled: {', '.join(rises)}")
    times = result._model.time_ranges(result._model.trees.after)
    ends = {v.name: [f"{end:.6g}" for end in v.range] for v in kept if v.range} | times
    if ranges := [f"{name} from {low} to {high}" for name, (low, high) in ends.items()]:
        show(f"Checked only for: {', '.join(ranges)}")
    if dropped := [each.name for each in result.variables if not each.kept]:
        show(f"Dropped: {', '.join(dropped)}")


def show_fitted(results: list[FitResult], sources: Sequence[Any]) -> None:
    """Shows one table of the formulas as they were typed, by rank."""
    for number, result in enumerate(results, 1):
        _show_forms(result, f"Formula {number} as {{}}:\n")
    figures = {"Left-out\nloss": "left_out_loss", "BIC": "bic"}
    for title, name in (("Chi-sq.", "chi_squared"), ("Holdout\nloss", "holdout_loss")):
        if any(getattr(result, name) is not None for result in results):
            figures[title] = name
    table = _new_table(["#", "Rank", *figures], "Formula", is_tight=True)
    for at, result in sorted(enumerate(results), key=lambda pair: pair[1].rank or math.inf):
        if result.error:
            table.add_row(str(at + 1), *[""] * (1 + len(figures)), plain("failed", "red"))
            continue
        rank = f"{result.rank}\nruled out" if result.ruled_out else str(result.rank)
        cells = [_fit_figure(result, name) for name in figures.values()]
        formula = _shortened(sources[at] if isinstance(sources[at], str) else "")
        formula.stylize("bold" if result.recommended else "")
        details = plain("".join(f"\n  {line}" for line in _fit_details(result)))
        table.add_row(str(at + 1), rank, *cells, formula + details)
    out.print(table)
    if noise := next((result.noise for result in results if result.noise), None):
        show(str(noise))


def _fit_figure(result: FitResult, name: str) -> str:
    value = getattr(result, name)
    if name == "chi_squared":
        return f"{_rounded(value)}\n{result.degrees_of_freedom:,} dof"
    return f"{value:.1f}" if name == "bic" and value is not None else _rounded(value)


def _fit_details(result: FitResult) -> list[str]:
    """Lists the parameters, their strongest correlation, and any failure to converge."""
    lines = list(map(_parameter_text, result.parameters))
    names = [parameter.name for parameter in result.parameters]
    correlations = [
        (abs(value), f"corr({names[other]}, {names[one]})", value)
        for one, row in enumerate(result.correlations)
        for other, value in enumerate(row[:one])
        if value is not None
    ]
    if correlations:
        strength, title, value = max(correlations)
        lines.append(f"{title} = {value:.{2 if strength < 0.99 else 4}f}")
    return lines if result.converged else [*lines, "not converged"]


def _parameter_text(parameter: Parameter) -> str:
    cause = _WHY_NO_ERROR.get(parameter.no_error_because or "")
    text = f"{parameter.name} = {_with_error(parameter.value, parameter.standard_error)}"
    return f"{text} ({cause})" if cause else text


def _with_error(value: float | None, error: float | None) -> str:
    return "n/a" if value is None else " +/- ".join(written_alike(value, error))


def show_evolved_formula(result: JobResult) -> None:
    """Shows the formula as it was evolved, and as it was made small."""
    held, refined = result.holdout, result if isinstance(result, GPResult) else None

    def show_formula(title: str, formula: Any, nodes: int | None, *losses: float | None) -> None:
        places = "{} on validation rows, {} on test rows" if held else "{} on the rows"
        errors = f"{result._loss_name.capitalize()} {places.format(*map(_rounded, losses))}"
        show(f"{title}: {nodes} nodes. {errors}.\n{formula}\n")

    if refined:
        _show_leading_suggestion(refined)
    on_test = held.loss_before if held else None
    show_formula("Evolved", result.original, result.nodes_before, result.loss_before, on_test)
    title = "Refined" if refined else "Pruned"
    show_formula(title, result.tree, result.nodes_after, result.loss_after, result.test_loss)
    if refined:
        _show_constants(refined)
    _show_chi_squared(result)
    if refined:
        _show_trailing_suggestion(refined)


def scores_text(result: JobResult) -> str:
    """Words an evolved formula's score on the test rows, beside those of the simplest rivals."""
    if not result.holdout:
        return "No row was unseen: with so few, they all went into the formula."
    losses = {"This formula": result.test_loss}
    losses |= {title: result.baselines[name] for name, title in RIVALS.items()}
    lines = (f"  {title:17}{result._score(loss)}" for title, loss in losses.items())
    return "\n".join(["On the test rows:", *lines])


def show_evolved_tree(result: GPDTResult, actual: Any, predicted: list[Any]) -> None:
    """Shows a decision tree's rules, its accuracy and its confusion matrix."""
    show(f"{(result.outputs or {})['rules']}\n")
    sizes = f"{result.nodes_before} nodes, pruned to {result.nodes_after}"
    show(f"{sizes}, after {result.evaluations:,} evaluations.")
    rows = "test rows" if result.holdout else "training rows. For an unbiased figure, give --test"
    show(f"Accuracy: {result.accuracy:.1%} on {len(actual)} {rows}.")

    assert isinstance(result.tree, dict)
    actual = as_classes(actual, result.tree["classes"])
    names = {canonical(label): str(plain_label(label)) for label in (*actual, *predicted)}
    pairs = Counter(zip(map(canonical, actual), map(canonical, predicted), strict=True))
    keys, matrix = sorted(names, key=in_order), Table(box=box.SIMPLE_HEAD)
    if len(keys) <= _WIDEST_MATRIX:
        header = ["Actual \\ predicted", *(names[key] for key in keys)]
        lines = [[names[row], *(pairs[row, column] for column in keys)] for row in keys]
    else:
        header = ["Actual", "Predicted", "Rows"]
        lines = [[names[row], names[column], n] for (row, column), n in pairs.most_common()]
    for title in header:
        matrix.add_column(plain(title), justify="right", overflow="fold")
    for line in lines:
        matrix.add_row(*(plain(str(cell)) for cell in line))
    out.print(matrix)
