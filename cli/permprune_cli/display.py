"""Writes to the terminal. Users' text is never read as markup or as control codes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from permprune import FitResult, PruneResult, RefineResult

_HARMLESS = "\n\xa0\u202f\u3000\u200c\u200d"  # spaces and joiners that labels may hold
_TREES_NAMED = 10

out, err = Console(highlight=False), Console(stderr=True, highlight=False)


def plain(text: str, style: str = "") -> Text:
    """Returns text in which a space stands for each control code."""
    return Text("".join(c if c.isprintable() or c in _HARMLESS else " " for c in text), style)


def show(text: str) -> None:
    """Prints a result on standard output."""
    out.print(plain(text), soft_wrap=True)


def say(text: str, style: str = "") -> None:
    """Prints a remark on standard error."""
    err.print(plain(text, style), soft_wrap=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Draws a bar, and yields a function that is told how much is done, and the total."""
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_notices(results: Sequence[PruneResult | RefineResult | FitResult]) -> None:
    """Prints each kind of warning once, with the trees that it concerns, and then every error."""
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
