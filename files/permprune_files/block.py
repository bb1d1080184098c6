"""Finds the block of data among a file's rows.

The rule: the table is the longest run of rows with figures in the same columns, and its header.
A row in or next to it that could be data stays, so that a typo is reported and not dropped.
"""

import bisect
import itertools

from permprune_files import numbers
from permprune_files.comments import without_comments
from permprune_files.heading import Heading
from permprune_files.pattern import Pattern, pattern_of
from permprune_files.rivals import refuse_repeated_header, refuse_rivals
from permprune_files.rows import Row, filled, lines_between
from permprune_files.totals import names_a_result

_ROWS_THAT_SHOW_ORDER = 5


def find_block(name: str, rows: list[Row], may_have_header: bool) -> list[Row]:
    """Returns the rows of the table, of which the first may be its header."""
    live = without_comments(rows)
    pattern = pattern_of(live)
    odd = [at for at, (_, cells) in enumerate(live) if not pattern.is_usual(cells)]
    if len(odd) == len(live):
        return live
    runs = _runs(live, odd, pattern)
    run = max(reversed(runs), key=len)
    is_apart = _Spacing(live[run.start : run.stop])
    start = run.start - _reach(live[run.start :: -1], pattern, is_apart)
    stop = run.stop + _reach(live[run.stop - 1 :], pattern, is_apart, is_foot=True)

    remarks = {at for at in odd if at in run and not pattern.may_be_data(live[at][1])}
    # Among named rows, a header such as `id, 450, 550` passes for the first, over its units.
    remarks |= {at for at in run[1:2] if _are_only_units(live[at][1], pattern)}
    block = [row for at, row in enumerate(live[start:stop], start) if at not in remarks]
    if may_have_header or not pattern.starts_with_figure:
        above = rows[: bisect.bisect_left(rows, block[0])]
        block = Heading(pattern, is_apart).rows_from(above, block[0]) + block
    refuse_repeated_header(name, live, block[0], pattern)
    refuse_rivals(name, live, block, [live[own.start : own.stop] for own in runs if own != run])
    return block


def _are_only_units(cells: list[str], pattern: Pattern) -> bool:
    return len(pattern.figures) > 1 and pattern.has_units(cells) and not pattern.has_data(cells)


class _Spacing:
    """Tells whether two rows are further apart than the rows of data, which may be spaced too."""

    def __init__(self, run: list[Row]) -> None:
        pairs = itertools.pairwise(run[:_ROWS_THAT_SHOW_ORDER])
        self._usual = min(itertools.starmap(lines_between, pairs), default=0)

    def __call__(self, one: Row, other: Row) -> bool:
        return lines_between(one, other) > self._usual


def _runs(rows: list[Row], odd: list[int], pattern: Pattern) -> list[range]:
    """Returns the places of the usual rows, joined across whatever starts no new table."""
    bounds = itertools.pairwise([-1, *odd, len(rows)])
    first, *pieces = (range(after + 1, stop) for after, stop in bounds if stop > after + 1)
    runs = [first]
    for piece in pieces:
        last = runs[-1]
        before = rows[max(last.start, last.stop - _ROWS_THAT_SHOW_ORDER) : last.stop]
        if _starts_anew(before, rows[last.stop : piece.start], rows[piece.start], pattern):
            runs.append(piece)
        else:
            runs[-1] = range(last.start, piece.stop)
    return runs


def _starts_anew(before: list[Row], between: list[Row], after: Row, pattern: Pattern) -> bool:
    """A new table has a header of its own, or a title after which the rows do not go on."""
    if all(pattern.has_data(cells) for _, cells in between):
        return False
    has_gap = lines_between(before[-1], between[0]) > 0
    # In a workbook, a title is as wide as a named row that lacks its figures.
    top = between[0][1]
    is_lone_word = bool(pattern.figures) and len(filled(top)) == 1 and not pattern.has_data(top)
    has_title = (has_gap and is_lone_word) or not all(
        pattern.may_be_data(cells) for _, cells in between
    )
    typo_explains_words = len(pattern.figures) < 2 or not pattern.starts_with_figure
    if (has_gap or has_title or not typo_explains_words) and any(
        pattern.is_full(cells) and not pattern.has_data(cells) and len({*filled(cells)}) > 1
        for _, cells in between
    ):
        return True
    if not has_title:
        return False
    goes_on = _keeps_order(before, after, pattern)
    return has_gap if goes_on is None else not goes_on


def _keeps_order(before: list[Row], after: Row, pattern: Pattern) -> bool | None:
    """Tells whether the first figure goes on rising or falling, or None if it did neither."""
    if not pattern.starts_with_figure or pattern.figures[0] not in pattern.numeric:
        return None
    at = pattern.figures[0]
    values = [numbers.roughly(own[at]) for _, own in (*before, after) if pattern.is_usual(own)]
    *steps, last = (later - earlier for earlier, later in itertools.pairwise(values))
    is_ordered = len(steps) == _ROWS_THAT_SHOW_ORDER - 1 and min(steps) * max(steps) > 0
    return last * steps[0] >= 0 if is_ordered else None


def _reach(outwards: list[Row], pattern: Pattern, is_apart: _Spacing, is_foot: bool = False) -> int:
    """Counts the odd rows that belong to a run, going outwards from the run's own outer row."""
    for count, (inner, row) in enumerate(itertools.pairwise(outwards)):
        cells = row[1]
        if pattern.label(cells):
            beyond = [own for own in outwards[count + 2 : count + 3] if not is_apart(row, own)]
            belongs = not is_apart(inner, row) and _is_typo(cells, beyond, pattern, is_foot)
        elif is_foot and not (pattern.figures and is_apart(inner, row)):
            belongs = pattern.may_be_data(cells)
        else:
            # Where rows start with a name, only its width tells a setting from them.
            is_setting = not pattern.starts_with_figure and len(cells) != pattern.width
            belongs = pattern.has_data(cells) and not (is_setting and is_apart(inner, row))
        if not belongs or (not is_foot and pattern.has_units(cells)):
            return count
    return len(outwards) - 1


def _is_typo(cells: list[str], beyond: list[Row], pattern: Pattern, is_foot: bool) -> bool:
    """A word in place of the first figure is a slip, unless it names a setting or a result."""
    label = pattern.label(cells)
    if label.endswith((":", "=")) or (is_foot and names_a_result(label)):
        return False
    if not pattern.has_data(cells):
        is_one_fault = len(pattern.figures) == 1 or len({*filled(cells)}) == 1  # as in `ERR, ERR`
        return is_foot and is_one_fault and pattern.is_full(cells)
    is_listed = any(
        pattern.label(own) not in ("", label)
        and pattern.has_data(own)
        and not pattern.has_units(own)
        for _, own in beyond
    )
    return pattern.is_one_slip_away(cells) and not is_listed
