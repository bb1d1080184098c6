"""Reads files of models, in the forms in which tools print them and people save them."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import accumulate
from pathlib import PurePath
from typing import Any

from permprune import FitResult, PruneResult, RefineResult
from permprune_core.text.dialects import OBJECT_DIALECTS
from permprune_files.delimited import split_rows
from permprune_files.numbers import is_number
from permprune_files.sources import FileError, Source
from permprune_files.spreadsheets import cells_as_lines, is_for_a_spreadsheet, table_text

_FIELDS = ("tree", "symbolic_model", "equation", "formula", "expression")
_HEADER = re.compile(rf'(?i)(?:^|([,;|\t]))\s*"?(?:{"|".join(_FIELDS)})"?\s*(?:([,;|\t])|$)')
_LINES_BEFORE_A_HEADER = 5
_LAYOUT = "# Columns of the file that this was made from: "
MODEL_FORMATS = (
    "Send the models as text. For a pickled model, load it and call permprune.prune_model."
)
_JSON_STRINGS = re.compile(r'(?:"(?:[^"\\]|\\.)*+"\s*)++')
_TEMPLATE = re.compile(r"#\d")
_DECISION_TREE = re.compile(
    r"^\|---|^digraph "  # scikit-learn
    r"|^\|   \S|: \S+ \([\d.]+(/[\d.]+)?\)\s*$"  # Weka
    r"|^node\), split"  # rpart
    r"|^if .+ \(or unknown\):",  # our own rules
    re.MULTILINE,
)
_ECJ_TREE = re.compile(r"Tree \d+:")
_PYSR_HEADER = re.compile(r"Complexity\s+Loss\s+(Score\s+)?Equation")
_PYSR_FIGURE = r"(?:[-+]?[\d.]+e[-+]\d+|-?Inf|NaN)\s+"
_OPEN_END = re.compile(r"[-+*/^(\\]$")
_OPERATION = re.compile(r"[+*^(]| [-/] ")  # a date or a label may hold - and /
_GOES_ON = re.compile(r"[*/^),]|\+ ")
_QUOTED_NAME = re.compile(r"(?<![\w)'\\])'(?:[^'\\]|\\.)*+'")


@dataclass(frozen=True)
class ColumnLayout:
    """Where a formula's variables and target were, in a file that did not name its columns."""

    columns: int
    features: list[str]
    target: str

    def as_comment(self) -> str:
        return f"{_LAYOUT}{json.dumps(asdict(self))}\n"


@dataclass(frozen=True)
class ModelFile:
    trees: list[Any]
    is_hall_of_fame: bool = False
    layout: ColumnLayout | None = None


def read_models(source: Source, dialect: str, encoding: str | None) -> ModelFile:
    name, text = source.name, source.text(encoding, MODEL_FORMATS)
    if is_for_a_spreadsheet(PurePath(name.removesuffix(".gz").removesuffix(".zip"))):
        text = cells_as_lines(text)
    if _DECISION_TREE.search(text):
        raise FileError(
            f"{name}: printed decision trees are not read, as they round their cuts and lack the "
            "inner nodes' values. Send the arrays of a scikit-learn `tree_` as JSON with dialect "
            "sklearn, or a tree in dialect json. For a fitted model, call permprune.prune_model."
        )
    models = _parse_models(name, text, dialect)
    if not models.trees:
        raise FileError(f"{name} holds no models.")
    if dialect == "pysr" and any(
        _TEMPLATE.search(_with_names_masked(str(t))) for t in models.trees
    ):
        raise FileError(
            f"{name}: template expressions, whose parts read #1 and #2, are not read. Send each "
            "whole formula, with its parts put into the template and its variables named."
        )
    return models


def _parse_models(name: str, text: str, dialect: str) -> ModelFile:
    lines = [line.rstrip() for line in io.StringIO(text, newline=None)]
    written = [line for line in lines if line and not line.lstrip().startswith("#")]
    whole = "\n".join(written).strip()
    if dialect in OBJECT_DIALECTS or re.match(r'\{|\[\s*["{\]]', whole):
        return ModelFile(list(_from_json(name, whole if dialect not in OBJECT_DIALECTS else text)))
    if trees := _from_ecj(written):
        return ModelFile(trees)
    if trees := _from_pysr_console(written):
        return ModelFile(trees, is_hall_of_fame=True)
    for at, line in enumerate(written[:_LINES_BEFORE_A_HEADER]):
        if (header := _HEADER.search(line)) and "(" not in line and (header[1] or header[2]):
            rows = text[text.index(line) :]
            is_pysrs = dialect == "pysr" and "complexity" in line.lower()
            return ModelFile(_from_table(name, rows, header[1] or header[2]), is_pysrs)
        if header and not at and "(" not in line:
            return ModelFile([line.strip().strip('"') for line in written[1:]])
    if trees := _from_a_column(written):
        return ModelFile(trees)
    if _JSON_STRINGS.fullmatch(whole):
        return ModelFile(list(_from_json(name, whole)))
    if whole.startswith("[") and whole.endswith("]"):
        return ModelFile(_from_printed_list(whole))
    return ModelFile(_joined_lines(written, dialect == "lisp"), layout=_layout_in(lines))


def _layout_in(lines: list[str]) -> ColumnLayout | None:
    for line in lines:
        with suppress(ValueError, TypeError, KeyError):
            if line.startswith(_LAYOUT):
                own = json.loads(line.removeprefix(_LAYOUT))
                features = list(map(str, own["features"]))
                return ColumnLayout(int(own["columns"]), features, str(own["target"]))
    return None


def _field_among(names: Sequence[str]) -> int | None:
    lowered = [str(name).lower() for name in names]
    return next((lowered.index(field) for field in _FIELDS if field in lowered), None)


def _from_table(name: str, text: str, delimiter: str) -> list[str]:
    (_, names), *rows = split_rows(name, text, delimiter)
    if (column := _field_among(names)) is None:
        raise FileError(f"{name} has no column called {' or '.join(_FIELDS)}.")
    for line, cells in rows:
        if len(cells) <= column or any(cells[len(names) :]):
            problem = f"the row has {len(cells)} cells, but the header has {len(names)}"
            raise FileError(f"{name}, row {line}: {problem}.")
    return [cells[column] for _, cells in rows]


def _from_json(name: str, text: str) -> Iterator[Any]:
    """Yields the trees of one document or many. Each is a tree, a record, or a list of either."""
    decoder, at, end = json.JSONDecoder(), 0, len(text.rstrip())
    while at < end:
        if text[at].isspace():
            at += 1
            continue
        try:
            document, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise FileError(f"{name} is not valid JSON: {error}.") from None
        if isinstance(document, dict):
            document = document.get("trees", document.get("results", document))
        for record in document if isinstance(document, list) else [document]:
            yield from _trees_in(record)


def _trees_in(record: Any) -> list[Any]:
    field = _field_among(list(record)) if isinstance(record, dict) else None
    value = record if field is None else list(record.values())[field]
    if field is not None and isinstance(value, dict) and all(map(str.isdigit, value)):
        return list(value.values())  # a column, as pandas saves it
    return value if field is not None and isinstance(value, list) else [value]


def models_text(
    path: PurePath, models: ModelFile, results: Sequence[PruneResult | RefineResult | FitResult]
) -> str:
    """Writes the results in the form that the name asks for, and a failed tree as it came."""
    trees = [old if r.error else r.tree for old, r in zip(models.trees, results, strict=True)]
    suffix = path.suffix.lower()
    if suffix == ".json":
        return json.dumps(trees) + "\n"
    if suffix == ".jsonl" or not all(isinstance(tree, str) for tree in trees):
        return "".join(json.dumps(tree) + "\n" for tree in trees)
    if suffix == ".csv" and models.is_hall_of_fame:
        rows = map(_in_a_hall_of_fame, map(str, trees), results)
        return table_text([["Complexity", "Loss", "Equation"], *rows])
    text = "".join(" ".join(str(tree).splitlines()) + "\n" for tree in trees)
    return text + (models.layout.as_comment() if models.layout else "")


def _in_a_hall_of_fame(text: str, result: PruneResult | RefineResult | FitResult) -> list[object]:
    # Brackets keep a spreadsheet from running the cell, and PySR reads it the same.
    equation = f"({text})" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    if isinstance(result, FitResult):
        return [result.nodes, result.loss, equation]
    return [result.nodes_after, result.loss_after, equation]


def _with_names_masked(line: str) -> str:
    """Blanks out each column's name in quotes, whose commas and brackets mean nothing."""
    return _QUOTED_NAME.sub(lambda name: "_" * len(name[0]), line)


def _from_ecj(lines: list[str]) -> list[str]:
    """Returns the trees of an ECJ statistics file, each of which follows a line like `Tree 0:`."""
    trees = []
    for at in (at for at, line in enumerate(lines) if _ECJ_TREE.fullmatch(line.strip())):
        own: list[str] = []
        depth = 0
        for line in (lines[later] for later in range(at + 1, len(lines))):
            if line.strip().endswith(":") or (own and depth <= 0):
                break
            own.append(line.strip())
            depth += _brackets_opened(line)
        trees.append(" ".join(own))
    return trees


def _from_pysr_console(lines: list[str]) -> list[str]:
    """Returns the trees of a log's last table. A line that ends in `...` goes on below."""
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


def _from_printed_list(text: str) -> list[str]:
    """Splits a list of trees, as gplearn's SymbolicTransformer prints its programs."""
    trees, start, depth = [], 1, 0
    for mark in re.finditer(r"[(),]|\]\Z", text):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if mark[0] == "]" or (mark[0] == "," and depth <= 0):
            trees.append(" ".join(text[start : mark.start()].split()).strip("'"))
            start, depth = mark.end(), 0
    return list(filter(None, trees))


def _joined_lines(lines: list[str], is_lisp: bool) -> list[str]:
    """Returns a tree for each line, but joins those that wrap. A broken one swallows no other."""
    if is_lisp:
        lines = list(filter(None, map(_without_lisp_comment, lines)))
    depths = [0, *accumulate(map(_brackets_opened, lines))]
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
    return line[: len(_with_names_masked(line).partition(";")[0])].rstrip()


def _continues(line: str, before: str, first: str, is_open: bool) -> bool:
    """Tells whether a line seems to go on with the tree that the line `first` begins."""
    if _OPEN_END.search(before) or _GOES_ON.match(line.lstrip()) or (is_open and before[-1] == ","):
        return True
    return _indent(line) > _indent(first) and (is_open or line.lstrip().startswith("- "))


def _brackets_opened(line: str) -> int:
    masked = _with_names_masked(line)
    return masked.count("(") - masked.count(")")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _from_a_column(lines: list[str]) -> list[str]:
    """Returns the one column that holds formulas, if the lines are a table and just one does."""
    for delimiter in "\t;,":
        if not all(delimiter in _with_names_masked(line) for line in lines):
            continue
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            continue
        if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2 or len(rows) < len(lines):
            continue
        if any(_brackets_opened(cell) for row in rows for cell in row) or _has_decimal_commas(
            lines
        ):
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
    """Tells whether every comma lies between digits, as in `1,5*u`, which is no row of a table."""
    text = "\n".join(lines)
    return "," in text and not re.search(r"[\t;]|\d\.\d|\D,|,\D", text)
