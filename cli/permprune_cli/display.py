"""What the terminal shows. Users' text is never read as markup or as control codes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from permprune import FitResult, HoldoutResult, PruneResult, RefineResult, Scaling
from permprune_core.text.abridging import abridged
from permprune_core.trees.progress import at_checkpoints

_HARMLESS = "\n\xa0\u202f\u3000\u200c\u200d"  # spaces and joiners that labels may hold
_LONGEST_TREE = 240
_TREES_NAMED = 10

out, err = Console(highlight=False), Console(stderr=True, highlight=False)


def plain(text: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c in _HARMLESS else " " for c in text), style)


def say(text: str, style: str = "") -> None:
    err.print(plain(text, style), soft_wrap=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to be told how much is done, and the total."""
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def showing_progress(title: str, trees: int) -> Iterator[None]:
    """Draws a bar of the trees that the engine finishes within the block."""
    done = 0

    def advance(finished: int) -> None:
        nonlocal done
        progress(done := done + finished, trees)

    with progress_bar(title) as progress, at_checkpoints(advance):
        yield


def show(text: str) -> None:
    out.print(plain(text), soft_wrap=True)


def rounded(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4g}"


def holdout_p(held: HoldoutResult) -> str:
    """Rows that also chose the model cannot test it."""
    return "n/a" if held.repeated_rows else f"{held.p:.2g}"


def chi_squared(result: PruneResult | RefineResult) -> str:
    total, degrees = rounded(result.chi_squared), result.degrees_of_freedom
    return f"Chi-squared is {total} on {degrees:,} degrees of freedom."


def as_scaled(scaling: Scaling) -> str:
    return f"Its loss is with an offset of {scaling.offset:.6g} and a factor {scaling.factor:.6g}."


def _tree_cell(result: PruneResult) -> Text:
    if result.error:
        return Text("failed", "red")
    text = result.tree if isinstance(result.tree, str) else f"{len(result.edits)} edits"
    return shortened(text)


def shortened(text: str) -> Text:
    return plain(abridged(text, _LONGEST_TREE, "..."))


def show_results(results: list[PruneResult]) -> None:
    held_out = any(result.holdout for result in results)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in ("#", "Nodes", "Loss", *(["Holdout loss", "p"] if held_out else [])):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("Pruned tree", overflow="fold")
    for number, result in enumerate(results, 1):
        cells = [""] * (4 if held_out else 2)
        if not result.error:
            cells[0] = f"{result.nodes_before} -> {result.nodes_after}"
            cells[1] = f"{rounded(result.loss_before)} -> {rounded(result.loss_after)}"
        if held := result.holdout:
            cells[2:] = (
                f"{rounded(held.loss_before)} -> {rounded(held.loss_after)}",
                holdout_p(held),
            )
        table.add_row(str(number), *cells, _tree_cell(result))
    out.print(table)
    for number, result in enumerate(results, 1):
        if result.scaling:
            show(f"Tree {number}: {as_scaled(result.scaling)}")
        if result.chi_squared is not None:
            show(f"Tree {number}: {chi_squared(result)}")
        for form, text in (result.outputs or {}).items():
            if isinstance(text, str):
                out.print(plain(f"Tree {number} as {form}:\n{text}"), soft_wrap=True)
    before = sum(result.nodes_before or 0 for result in results)
    after = sum(result.nodes_after or 0 for result in results)
    if before:
        out.print(f"{before} nodes pruned to {after}, a cut of {1 - after / before:.0%}.")


def show_notices(results: Sequence[PruneResult | RefineResult | FitResult]) -> None:
    """Each kind of warning once, with the trees that it concerns, and then every error."""
    warned: dict[str, tuple[str, list[str]]] = {}
    for number, result in enumerate(results, 1):
        for warning in result.warnings:
            warned.setdefault(warning.code, (warning.message, []))[1].append(str(number))
    for code, (message, (first, *others)) in warned.items():
        more = f" and {len(others) - _TREES_NAMED} more" if len(others) > _TREES_NAMED else ""
        likewise = f" Likewise {', '.join(others[:_TREES_NAMED])}{more}." if others else ""
        say(f"Warning ({code}), tree {first}: {message}{likewise}", "yellow")
    for number, result in enumerate(results, 1):
        if result.error:
            say(f"Error ({result.error.code}), tree {number}: {result.error.message}", "red")
