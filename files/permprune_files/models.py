"""Files of models, in the forms in which tools print them and people save them."""

import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import PurePath
from typing import Any

from permprune import FitResult, PruneResult, RefineResult
from permprune_core.text.dialects import OBJECT_DIALECTS
from permprune_files.delimited import split_rows
from permprune_files.printed import (
    from_a_column,
    from_ecj,
    from_printed_list,
    from_pysr_console,
    joined_lines,
    with_names_masked,
)
from permprune_files.sources import FileError, Source, refuse_binary
from permprune_files.spreadsheets import cells_as_lines, is_for_a_spreadsheet, table_text

_FIELDS = ("tree", "symbolic_model", "equation", "formula", "expression")
_HEADER = re.compile(rf'(?i)(?:^|([,;|\t]))\s*"?(?:{"|".join(_FIELDS)})"?\s*(?:([,;|\t])|$)')
_LINES_BEFORE_A_HEADER = 5
_LAYOUT = "# Columns of the file that this was made from: "
_FORMATS = "Send the models as text. For a pickled model, load it and call permprune.prune_model."
_JSON_STRINGS = re.compile(r'(?:"(?:[^"\\]|\\.)*+"\s*)++')
_TEMPLATE = re.compile(r"#\d")
_DECISION_TREE = re.compile(
    r"^\|---|^digraph "  # scikit-learn
    r"|^\|   \S|: \S+ \([\d.]+(/[\d.]+)?\)\s*$"  # Weka
    r"|^node\), split"  # rpart
    r"|^if .+ \(or unknown\):",  # our own rules
    re.MULTILINE,
)


@dataclass(frozen=True)
class Layout:
    """Where a formula's variables and target were, in a file that did not name its columns."""

    columns: int
    features: list[str]
    target: str

    def as_comment(self) -> str:
        return f"{_LAYOUT}{json.dumps(asdict(self))}\n"


@dataclass(frozen=True)
class Models:
    trees: list[Any]
    is_hall_of_fame: bool = False
    layout: Layout | None = None


def read_models(source: Source, dialect: str, encoding: str | None) -> Models:
    name, text = source.name, unicodedata.normalize("NFC", source.text(encoding))
    refuse_binary(source, text, _FORMATS)
    if is_for_a_spreadsheet(PurePath(name.removesuffix(".gz").removesuffix(".zip"))):
        text = cells_as_lines(text)
    if _DECISION_TREE.search(text):
        raise FileError(
            f"{name}: printed decision trees are not read, as they round their cuts and lack the "
            "inner nodes' values. Send the arrays of a scikit-learn `tree_` as JSON with dialect "
            "sklearn, or a tree in dialect json. For a fitted model, call permprune.prune_model."
        )
    models = _models(name, text, dialect)
    if not models.trees:
        raise FileError(f"{name} holds no models.")
    if dialect == "pysr" and any(_TEMPLATE.search(with_names_masked(str(t))) for t in models.trees):
        raise FileError(
            f"{name}: template expressions, whose parts read #1 and #2, are not read. Send each "
            "whole formula, with its parts put into the template and its variables named."
        )
    return models


def _models(name: str, text: str, dialect: str) -> Models:
    lines = [line.rstrip() for line in io.StringIO(text, newline=None)]
    written = [line for line in lines if line and not line.lstrip().startswith("#")]
    whole = "\n".join(written).strip()
    if dialect in OBJECT_DIALECTS or re.match(r'\{|\[\s*["{\]]', whole):
        return Models(list(_from_json(name, whole if dialect not in OBJECT_DIALECTS else text)))
    if trees := from_ecj(written):
        return Models(trees)
    if trees := from_pysr_console(written):
        return Models(trees, is_hall_of_fame=True)
    for at, line in enumerate(written[:_LINES_BEFORE_A_HEADER]):
        if (header := _HEADER.search(line)) and "(" not in line and (header[1] or header[2]):
            rows = text[text.index(line) :]
            is_pysrs = dialect == "pysr" and "complexity" in line.lower()
            return Models(_from_table(name, rows, header[1] or header[2]), is_pysrs)
        if header and not at and "(" not in line:
            return Models([line.strip().strip('"') for line in written[1:]])
    if trees := from_a_column(written):
        return Models(trees)
    if _JSON_STRINGS.fullmatch(whole):
        return Models(list(_from_json(name, whole)))
    if whole.startswith("[") and whole.endswith("]"):
        return Models(from_printed_list(whole))
    return Models(joined_lines(written, dialect == "lisp"), layout=_layout(lines))


def _layout(lines: list[str]) -> Layout | None:
    for line in lines:
        with suppress(ValueError, TypeError, KeyError):
            if line.startswith(_LAYOUT):
                own = json.loads(line.removeprefix(_LAYOUT))
                return Layout(
                    int(own["columns"]), list(map(str, own["features"])), str(own["target"])
                )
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
    """One document or many. Each is a tree, a record, or a list of either."""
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
    path: PurePath, models: Models, results: Sequence[PruneResult | RefineResult | FitResult]
) -> str:
    """In the form that the name asks for. A tree that failed is written as it came."""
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
