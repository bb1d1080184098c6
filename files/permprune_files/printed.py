"""Finds the formulas in what tools print: logs, tables, lists and trees over several lines."""

import csv
import re
from itertools import accumulate

from permprune_files.numbers import is_number

_ECJ_TREE = re.compile(r"Tree \d+:")
_PYSR_HEADER = re.compile(r"Complexity\s+Loss\s+(Score\s+)?Equation")
_PYSR_FIGURE = r"(?:[-+]?[\d.]+e[-+]\d+|-?Inf|NaN)\s+"
_OPEN_END = re.compile(r"[-+*/^(\\]$")
_OPERATION = re.compile(r"[+*^(]| [-/] ")  # a date or a label may hold - and /
_GOES_ON = re.compile(r"[*/^),]|\+ ")
_QUOTED_NAME = re.compile(r"(?<![\w)'\\])'(?:[^'\\]|\\.)*+'")


def with_names_masked(line: str) -> str:
    """Blanks out each column's name in quotes, whose commas and brackets mean nothing."""
    return _QUOTED_NAME.sub(lambda name: "_" * len(name[0]), line)


def from_ecj(lines: list[str]) -> list[str]:
    """Each tree follows a line such as `Tree 0:`. None, if this is no statistics file."""
    trees = []
    for at in (at for at, line in enumerate(lines) if _ECJ_TREE.fullmatch(line.strip())):
        own: list[str] = []
        depth = 0
        for line in (lines[later] for later in range(at + 1, len(lines))):
            if line.strip().endswith(":") or (own and depth <= 0):
                break
            own.append(line.strip())
            depth += _opened(line)
        trees.append(" ".join(own))
    return trees


def from_pysr_console(lines: list[str]) -> list[str]:
    """Those of the last table, as a log repeats it. A line that ends in `...` goes on below."""
    headers = [at for at, line in enumerate(lines) if _PYSR_HEADER.fullmatch(line.strip())]
    if not headers:
        return []
    figures = 2 if "Score" in lines[headers[-1]] else 1
    row, trees = re.compile(rf"\d+\s+(?:{_PYSR_FIGURE}){{{figures}}}(.+)"), []
    for line in map(str.strip, lines[headers[-1] + 1 :]):
        if match := row.fullmatch(line):
            trees.append(match[1])
        elif trees and trees[-1].endswith("..."):
            trees[-1] = trees[-1].removesuffix("...") + line
        elif trees:
            break
    return trees


def from_printed_list(text: str) -> list[str]:
    """As gplearn's SymbolicTransformer prints its programs."""
    trees, start, depth = [], 1, 0
    for mark in re.finditer(r"[(),]|\]\Z", text):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if mark[0] == "]" or (mark[0] == "," and depth <= 0):
            trees.append(" ".join(text[start : mark.start()].split()).strip("'"))
            start, depth = mark.end(), 0
    return list(filter(None, trees))


def joined_lines(lines: list[str], is_lisp: bool) -> list[str]:
    """One tree to a line, but for those that wrap. A broken one does not take the next with it."""
    if is_lisp:
        lines = list(filter(None, map(_without_lisp_comment, lines)))
    depths = [0, *accumulate(map(_opened, lines))]
    least_later = list(accumulate(reversed(depths), min))[::-1]
    trees: list[list[str]] = []
    first = 0
    for at, line in enumerate(lines):
        is_open = depths[at] > depths[first]
        if is_lisp or not trees:
            goes_on = is_open
        else:
            closes_later = is_open and least_later[at] <= depths[first]
            goes_on = closes_later or _continues(line, lines[at - 1], lines[first], is_open)
        if not goes_on:
            trees.append([])
            first = at
        trees[-1].append(line.strip().removesuffix("\\"))
    return [" ".join(parts).removesuffix(",") for parts in trees]


def _without_lisp_comment(line: str) -> str:
    return line[: len(with_names_masked(line).partition(";")[0])].rstrip()


def _continues(line: str, before: str, first: str, is_open: bool) -> bool:
    """By the look of it. `first` begins the tree, which may have a bracket open."""
    if _OPEN_END.search(before) or _GOES_ON.match(line.lstrip()) or (is_open and before[-1] == ","):
        return True
    return _indent(line) > _indent(first) and (is_open or line.lstrip().startswith("- "))


def _opened(line: str) -> int:
    masked = with_names_masked(line)
    return masked.count("(") - masked.count(")")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def from_a_column(lines: list[str]) -> list[str]:
    """Of a table that names no column for them, if just one holds formulas."""
    for delimiter in "\t;,":
        if not all(delimiter in with_names_masked(line) for line in lines):
            continue
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2 or len(rows) < len(lines):
            continue
        if any(_opened(cell) for row in rows for cell in row) or _has_decimal_commas(lines):
            continue
        columns = list(zip(*rows, strict=True))
        holding = [own for own in columns if any(map(_is_a_formula, own))]
        others = [own for own in columns if own not in holding]
        if len(holding) == 1 and all(cell.strip() for own in others for cell in own):
            has_header = any(not is_number(own[0]) and is_number(own[-1]) for own in others)
            return [cell.strip() for cell in holding[0][has_header:]]
    return []


def _is_a_formula(cell: str) -> bool:
    return bool(_OPERATION.search(cell)) and not is_number(cell.strip())


def _has_decimal_commas(lines: list[str]) -> bool:
    """`1,5*u` is no row of a table."""
    text = "\n".join(lines)
    return "," in text and not re.search(r"[\t;]|\d\.\d|\D,|,\D", text)
