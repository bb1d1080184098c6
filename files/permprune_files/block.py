"""Finds the block of data among a file's rows.

The rule: the table is the longest run of rows with figures in the same columns, and its header.
A row in or next to it that could be data stays, so that a typo is reported and not dropped.
"""

import bisect
import itertools
import math
import re
from collections import Counter

from permprune_core.trees.errors import quoted
from permprune_files import numbers
from permprune_files.headers import GapTest, HeaderFinder, counts_columns, is_header
from permprune_files.pattern import (
    COMMENT_SIGNS,
    Pattern,
    Row,
    column_of,
    filled,
    filled_width,
    is_comment,
    lines_between,
    pattern_of,
    without_comments,
)
from permprune_files.sheet import Column, Sheet, delimiter_advice
from permprune_files.sources import FileError

_REMARKS = re.compile(r"(?i)(comment|remark|note|event)s?")
_ROWS_THAT_SHOW_ORDER = 5
_RIVAL_SHARE, _FEWEST_RIVAL_ROWS = 1 / 3, 3
_WAY_OUT = "Keep the one to read or, if they are one table, delete the"
_ROWS_BESIDE = 50
_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?(total[es]?|sum|summe|somme|gesamt\w*)\W*")
_MEAN = re.compile(r"(?i)(mean|average|avg|mittelwert|moyenne)\W*")
_STATISTIC = re.compile(
    r"(?i)(min|max)(imum)?|median|s\.?d|st(an)?d(ard)?\W*(dev|err)?\w*|sem?|variance|%? ?(cv|rsd)"
    r"|count|n|range|highest|lowest|peak|slope|intercept|r\^?[2²]|area|rms|result|end|eof"
)
_MOST_AT_THE_FOOT = 8
_ROWS_TO_TELL, _MOST_ROWS_ADDED = 5, 20_000
_PARTS_NAMED = 8


def tabulate(name: str, rows: list[Row], header: bool | None, delimiter: str = "") -> Sheet:
    """Makes a sheet of the table among a file's rows, with notes on what is left out."""
    if not rows:
        raise FileError(f"{name} is empty.")
    block, notes = _table_in(name, rows, header)
    (line, first), *body = block
    names = _without_comment_sign(first, body)
    names = ["", *names] if _has_row_names(names, body, delimiter) else names
    if is_header(name, (line, names), body) if header is None else header:
        names, body = _with_remarks(names[: filled_width(names)], body)
    else:
        body = block
        width = min(len(first), max(filled_width(cells) for _, cells in body))
        names = [str(at + 1) for at in range(width)]
    if not body:
        raise FileError(f"{name} has a header but no rows.")
    has_names = names != ["1"] and not counts_columns(names)
    if not has_names:
        notes.append(f"{name} does not name its columns, so they are known by position.")

    _check_widths(name, (line, names), has_names, body)
    columns: list[Column] = [[cells[at] for _, cells in body] for at in range(len(names))]
    lines = [own for own, _ in body]
    return Sheet(name, names, has_names, lines, columns, notes=notes).without_unnamed_columns()


def _table_in(name: str, rows: list[Row], header: bool | None) -> tuple[list[Row], list[str]]:
    """Returns the table's rows, and a note on all that lies around them."""
    block, beside = _find_block(name, rows, header is not False), ""
    columns = _own_columns(rows, block)
    if columns is not None:
        # A comment would lose its sign with the columns on the left.
        uncut = without_comments(rows) if columns.start else rows
        cut = ((line, cells[columns.start : columns.stop]) for line, cells in uncut)
        block = _find_block(name, [row for row in cut if any(row[1])], header is not False)
        beside = f"the cells beside columns {columns.start + 1} to {columns.stop}"
    block = block[: len(block) - _summary_rows(block[1:])]
    return block, _omission_notes(name, rows, block, beside)


def _without_comment_sign(names: list[str], body: list[Row]) -> list[str]:
    """Removes the `#` that NumPy puts before its header."""
    if names[0] in COMMENT_SIGNS and body and len(names) == len(body[0][1]) + 1:
        return names[1:]
    return [names[0].removeprefix("# "), *names[1:]] if names[0][2:].isidentifier() else names


def _with_remarks(names: list[str], body: list[Row]) -> tuple[list[str], list[Row]]:
    """Fills a last column of remarks, for which LabVIEW writes a cell only if there is one."""
    if not _REMARKS.fullmatch(names[-1]):
        return names, body
    return names, [(line, [*own, ""] if len(own) == len(names) - 1 else own) for line, own in body]


def _has_row_names(names: list[str], body: list[Row], delimiter: str) -> bool:
    """Tells whether the rows start with names, for which R writes no cell in the header."""
    if not body or any(len(cells) != len(names) + 1 for _, cells in body):
        return False
    if all(map(numbers.is_number, names)) or not any(cells[-1] for _, cells in body):
        return False
    if delimiter == "," and not any("." in cell for _, cells in body for cell in cells):
        return False  # a decimal comma may have split a cell in two
    keys = {cells[0] for _, cells in body}
    are_names = all(key.isdigit() or not numbers.is_number(key) for key in keys)
    return are_names and len(keys) == len(body)


def _check_widths(name: str, header: Row, has_names: bool, body: list[Row]) -> None:
    """Refuses a row that is longer or shorter than the rest, as its cells may have shifted."""
    (first_line, names), width = header, len(header[1])
    [(length, _)] = Counter(len(cells) for _, cells in body).most_common(1)
    for line, cells in body:
        count = len(cells)
        if count < width or any(cells[width:]) or (count != length and not cells[width - 1]):
            column = quoted(names[count]) if count < width and has_names else min(count, width) + 1
            raise FileError(
                f"{name}, row {line}, column {column}: the row has {count} cells, but row "
                f"{first_line} has {width}.{delimiter_advice(names, ''.join(cells))}"
            )


def _find_block(name: str, rows: list[Row], may_have_header: bool) -> list[Row]:
    """Returns the rows of the table, of which the first may be its header."""
    live = without_comments(rows)
    pattern = pattern_of(live)
    odd = [at for at, (_, cells) in enumerate(live) if not pattern.is_usual(cells)]
    if len(odd) == len(live):
        return live
    runs = _runs(live, odd, pattern)
    run = max(reversed(runs), key=len)
    is_apart = _gap_test(live[run.start : run.stop])
    start = run.start - _reach(live[run.start :: -1], pattern, is_apart)
    stop = run.stop + _reach(live[run.stop - 1 :], pattern, is_apart, is_foot=True)

    remarks = {at for at in odd if at in run and not pattern.may_be_data(live[at][1])}
    # Among named rows, a header such as `id, 450, 550` passes for the first, over its units.
    for at in run[1:2] if len(pattern.figures) > 1 else ():
        if pattern.has_units(live[at][1]) and not pattern.has_data(live[at][1]):
            remarks.add(at)
    block = [row for at, row in enumerate(live[start:stop], start) if at not in remarks]
    if may_have_header or not pattern.starts_with_figure:
        above = rows[: bisect.bisect_left(rows, block[0])]
        block = HeaderFinder(pattern, is_apart).rows_from(above, block[0]) + block
    _refuse_repeated_header(name, live, block[0], pattern)
    _refuse_rivals(name, live, block, [live[own.start : own.stop] for own in runs if own != run])
    return block


def _gap_test(run: list[Row]) -> GapTest:
    """Returns a test for rows that are further apart than the data's, which may be spaced too."""
    pairs = itertools.pairwise(run[:_ROWS_THAT_SHOW_ORDER])
    usual = min(itertools.starmap(lines_between, pairs), default=0)
    return lambda one, other: lines_between(one, other) > usual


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
    """Tells whether there is a new header, or a title after which the rows do not go on."""
    if all(pattern.has_data(cells) for _, cells in between):
        return False
    has_gap = lines_between(before[-1], between[0]) > 0
    # In a workbook, a title is as wide as a named row that lacks its figures.
    top = between[0][1]
    is_lone_word = bool(pattern.figures) and len(filled(top)) == 1 and not pattern.has_data(top)
    is_data = all(pattern.may_be_data(cells) for _, cells in between)
    has_title = (has_gap and is_lone_word) or not is_data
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
    values = [numbers.rough_value(own[at]) for _, own in (*before, after) if pattern.is_usual(own)]
    *steps, last = (later - earlier for earlier, later in itertools.pairwise(values))
    is_ordered = len(steps) == _ROWS_THAT_SHOW_ORDER - 1 and min(steps) * max(steps) > 0
    return last * steps[0] >= 0 if is_ordered else None


def _reach(outwards: list[Row], pattern: Pattern, is_apart: GapTest, is_foot: bool = False) -> int:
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
    """Tells whether a word in the first figure's place is a slip, and no setting or result."""
    label = pattern.label(cells)
    if label.endswith((":", "=")) or (is_foot and _names_a_result(label)):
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


def _refuse_repeated_header(name: str, rows: list[Row], first: Row, pattern: Pattern) -> None:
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


def _refuse_rivals(name: str, rows: list[Row], block: list[Row], runs: list[list[Row]]) -> None:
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
    """Tells whether a row starts with two figures, where a setting or a result has its name."""
    cells = filled(row[1])
    return len(cells) > 1 and all(map(numbers.is_figure, cells[:2]))


def _own_columns(rows: list[Row], block: list[Row]) -> range | None:
    """Returns the columns of a block that has settings beside it, or None for any other.

    They are a list of names and values that ends before the rows do and that no header joins to
    them, or they are names in the header whose one value stands among the units.
    """
    width, last = max(len(cells) for _, cells in block[:_ROWS_BESIDE]), block[-1][1]
    start, stop = last.index(filled(last)[0]), filled_width(last)
    under_header = rows[bisect.bisect(rows, block[0]) : bisect.bisect_left(rows, block[:2][-1])]
    under_header = [row for row in under_header if not is_comment(row[1])]
    has_values = any(numbers.is_number(cell) for _, own in under_header for cell in own[stop:])
    if has_values and not any(any(cells[stop:]) for _, cells in block[1:]):
        return range(stop)
    left = next((at + 1 for at in reversed(range(start)) if _is_list(block, range(at + 1), at)), 0)
    right = next((at for at in range(stop, width) if _is_list(block, range(at, width), at)), width)
    return range(left, right) if right - left < width else None


def _is_list(block: list[Row], columns: range, nearest: int) -> bool:
    """Tells whether these columns list settings. `nearest` is the one next to the table."""
    head, top = block[0][1], block[:_ROWS_BESIDE]
    is_header = not any(map(numbers.is_number, head[columns.start : columns.stop]))
    if is_header and any(head[nearest : nearest + 1]):
        return False
    entries = list(filter(None, (filled(cells[columns.start : columns.stop]) for _, cells in top)))
    settings = [own for own in entries if len(own) > 1 and numbers.is_word(own[0])]
    return 2 * len(settings) > len(entries)


def _names_a_result(label: str) -> bool:
    """Tells whether a label has a word such as `Total`, `Max` or `Slope` in it."""
    words = [label, *re.findall(r"\w+", label)]
    return any(kind.fullmatch(word) for kind in (_TOTAL, _MEAN, _STATISTIC) for word in words)


def _summary_rows(body: list[Row]) -> int:
    """Counts the last rows that are totals or means, and other statistics that come with them."""
    for count in range(min(_MOST_AT_THE_FOOT, len(body) - 1), 0, -1):
        foot = [cells for _, cells in body[-count:]]
        sums = [cells for cells in foot if not _STATISTIC.fullmatch(cells[0].rstrip(".:"))]
        if sums and all(_sums_up(cells, body[:-count]) for cells in sums):
            return count
    return 0


def _sums_up(cells: list[str], above: list[Row]) -> bool:
    words = [(at, cell) for at, cell in enumerate(cells) if cell and not numbers.is_number(cell)]
    at, label = words[0] if words else (0, "")
    if label and any(own[at : at + 1] == [label] for _, own in above):
        return False  # it is a category
    if _TOTAL.fullmatch(label):
        return True
    figures = [at for at, cell in enumerate(cells) if numbers.is_number(cell)]
    is_mean = bool(_MEAN.fullmatch(label))
    if len(above) > _MOST_ROWS_ADDED or len(figures) < (1 if is_mean else 2):
        return False
    return all(_is_total_of(column_of(above, at), cells[at], is_mean) for at in figures)


def _is_total_of(column: list[str], cell: str, is_mean: bool) -> bool:
    values = [numbers.rough_value(each) for each in column if numbers.is_number(each)]
    if sum(map(bool, values)) < _ROWS_TO_TELL:
        return False
    total = sum(values) / (len(values) if is_mean else 1)
    slack = 0.05 * max(map(abs, values)) if is_mean else 0
    return math.isclose(numbers.rough_value(cell), total, rel_tol=1e-3, abs_tol=slack)


def _omission_notes(name: str, rows: list[Row], block: list[Row], beside: str) -> list[str]:
    """Returns a note on the rows that are not in the block and on the cells `beside` it, if any."""
    kept = {line for line, _ in block} if len(block) < len(rows) else None
    groups = itertools.groupby(rows, lambda row: row[0] in kept) if kept else ()
    parts = [_describe_rows(list(own)) for is_kept, own in groups if not is_kept]
    if len(parts) > _PARTS_NAMED:
        parts[_PARTS_NAMED - 1 : -1] = [f"rows in {len(parts) - _PARTS_NAMED:,} more places"]
    parts += filled([beside])
    table = f"The table is in rows {block[0][0]} to {block[-1][0]} of {name}."
    return [f"{table} Left out: {'; '.join(parts)}."] if parts else []


def _describe_rows(rows: list[Row]) -> str:
    (first, cells), (last, _) = rows[0], rows[-1]
    sample = quoted(" ".join(filled(cells)))
    if len(rows) == 1:
        return f"row {first}, {sample}"
    like_data = sum(sum(map(numbers.is_number, own)) > 1 for _, own in rows)
    warning = f", {like_data:,} of them with several numbers" if like_data else ""
    return f"rows {first} to {last}, from {sample} on{warning}"
