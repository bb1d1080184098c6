"""Refuses a file that holds a second table, which could as well be the one that is meant."""

import bisect
import itertools

from permprune_files import numbers
from permprune_files.pattern import Pattern
from permprune_files.rows import Row, filled
from permprune_files.sources import FileError

_RIVAL_SHARE, _FEWEST_RIVAL_ROWS = 1 / 3, 3
_WAY_OUT = "Keep the one to read or, if they are one table, delete the"


def refuse_repeated_header(name: str, rows: list[Row], first: Row, pattern: Pattern) -> None:
    """Raises an error if the block's `first` row is a header that also stands over other data."""
    if len(pattern.figures) < 2 or not all(map(numbers.is_word, filled(first[1]))):
        return
    for (line, cells), (_, below) in itertools.pairwise(rows):
        if cells == first[1] and line != first[0] and pattern.is_usual(below):
            upper, lower = sorted((first[0], line))
            raise FileError(
                f"{name} holds two blocks of data, as row {lower} repeats the header in row "
                f"{upper}. {_WAY_OUT} repeat."
            )


def refuse_rivals(name: str, rows: list[Row], block: list[Row], runs: list[list[Row]]) -> None:
    """Raises an error if a table of like size lies outside the block.

    `runs` are those of the block's own shape. One above a block with no header may be its start.
    """
    (first, head), (last, _) = block[0], block[-1]
    outside = rows[: bisect.bisect_left(rows, block[0])] + rows[bisect.bisect(rows, block[-1]) :]
    runs = [run for run in runs if not first <= run[0][0] <= last]
    of_any_shape = [list(run) for is_data, run in itertools.groupby(outside, _is_data) if is_data]
    enough = max(_FEWEST_RIVAL_ROWS, _RIVAL_SHARE * len(block))
    rivals = [run for run in (*runs, *of_any_shape) if len(run) >= enough]
    if not any(map(numbers.is_word, head)):
        rivals += [run for run in runs if run[0][0] < first]
    for rival in rivals[:1]:
        one, other = sorted([(first, last), (rival[0][0], rival[-1][0])])
        raise FileError(
            f"{name} holds two blocks of data, in rows {one[0]} to {one[1]} and {other[0]} to "
            f"{other[1]}. {_WAY_OUT} lines between them."
        )


def _is_data(row: Row) -> bool:
    """A setting or a result starts with its name instead."""
    cells = filled(row[1])
    return len(cells) > 1 and all(map(numbers.is_figure, cells[:2]))
