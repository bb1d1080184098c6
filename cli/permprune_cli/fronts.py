"""Shows refined formulas in the terminal: each one's front, constants and variables."""

import json

from rich import box
from rich.table import Table

from permprune import FittedConstant, FrontPoint, RefineResult
from permprune_cli.display import (
    as_scaled,
    chi_squared,
    holdout_p,
    out,
    plain,
    rounded,
    shortened,
    show,
)
from permprune_core.refining.settings import ROWS_TO_FIT_AND_TEST
from permprune_jobs import GPResult

NOTHING_UNSEEN = "No row was unseen, so each was scored as if it had been left out of the fit."
_OBSTACLES = {
    "guard": "it strays from the submitted tree on made-up rows between or beside the real ones.",
    "training": "the training rows show it to be past the margin.",
    "validation": "the validation rows show it to be past the margin.",
    "scaling": "it is past the margin once it and the submitted tree are scaled.",
}


def show_fronts(results: list[RefineResult], is_from_table: bool, is_one_table: bool) -> None:
    for number, result in enumerate(results, 1):
        if result.error:
            out.print(plain(f"Tree {number} failed.\n", "red"))
            continue
        nodes = f"{result.nodes_before} -> {result.nodes_after} nodes"
        losses = f"loss {rounded(result.loss_before)} -> {rounded(result.loss_after)}"
        title = "From a straight line" if is_from_table else f"Tree {number}"
        out.print(plain(f"{title}: {nodes}, {losses}", "bold"))
        lead_with_the_suggestion(result)
        out.print(_table(result))
        for obstacle in dict.fromkeys(point.stopped_by for point in result.front):
            if obstacle in _OBSTACLES:
                show(f"{obstacle}: {_OBSTACLES[obstacle]}")
        _show_choice(result)
        if is_one_table:
            show(NOTHING_UNSEEN)
        out.print()


def _text(point: FrontPoint | RefineResult) -> str:
    return point.tree if isinstance(point.tree, str) else json.dumps(point.tree)


def _table(result: RefineResult) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("", "Nodes", "Loss", "q", "Accepted"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("Formula", overflow="fold")
    for index, point in enumerate(result.front):
        marks = ["chosen"] * (point.tree == result.tree) + ["suggested"] * (
            index == result.suggested
        )
        figures = (
            str(point.nodes),
            rounded(point.loss),
            f"{point.q:.2g}",
            "yes" if point.accepted else f"no: {point.stopped_by}" if point.stopped_by else "no",
        )
        table.add_row(
            "\n".join(marks), *figures, shortened(_text(point)), style="bold" * bool(marks)
        )
    return table


def _with_error(constant: FittedConstant) -> str:
    value = "n/a" if constant.value is None else f"{constant.value:.6g}"
    return (
        value if constant.standard_error is None else f"{value} +/- {constant.standard_error:.2g}"
    )


def _leads(result: RefineResult | GPResult) -> bool:
    """On few rows the test has little power, so the suggestion is what users came for."""
    suggested, setup = result.front[result.suggested or 0], result._lineage().setup
    rows = (setup.groups or setup.rows) + setup.tested_training_rows
    return rows < ROWS_TO_FIT_AND_TEST and not suggested.accepted and suggested.tree != result.tree


def lead_with_the_suggestion(result: RefineResult | GPResult) -> None:
    if _leads(result):
        suggested = result.front[result.suggested or 0]
        show(f"Suggested (unproven: the test cannot show it on so few rows): {_text(suggested)}")
        show_constants(suggested, "Its constants")


def show_suggestion(result: RefineResult | GPResult) -> None:
    suggested = result.front[result.suggested or 0]
    if suggested.tree != result.tree and not _leads(result):
        proof = "" if suggested.accepted else " (unproven: the test did not accept it)"
        show(f"Suggested{proof}: {_text(suggested)}")


def show_constants(formula: FrontPoint | RefineResult | GPResult, title: str = "Constants") -> None:
    if formula.constants:
        show(f"{title}: {', '.join(map(_with_error, formula.constants))}")


def _show_choice(result: RefineResult) -> None:
    show(f"Chosen: {_text(result)}")
    if result.scaling:
        show(as_scaled(result.scaling))
    show_constants(result)
    if result.chi_squared is not None:
        show(chi_squared(result))
    show_suggestion(result)
    if kept := [each for each in result.variables if each.kept]:
        rises = (f"{each.name} {rounded(each.importance)}" for each in kept)
        show(f"Rise in loss when shuffled: {', '.join(rises)}")
    if ranges := [f"{v.name} from {v.range[0]:.6g} to {v.range[1]:.6g}" for v in kept if v.range]:
        show(f"Checked only for: {', '.join(ranges)}")
    if dropped := [each.name for each in result.variables if not each.kept]:
        show(f"Dropped: {', '.join(dropped)}")
    if held := result.holdout:
        losses = f"{rounded(held.loss_before)} -> {rounded(held.loss_after)}"
        show(f"Holdout loss: {losses}, p = {holdout_p(held)}")
    for form, text in (result.outputs or {}).items():
        if isinstance(text, str):
            show(f"As {form}: {text}")
