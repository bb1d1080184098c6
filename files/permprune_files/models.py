"""Files of models: one per line, JSON, JSON Lines, or PySR's hall of fame."""

import csv
import io
import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from permprune import PruneResult, RefineResult
from permprune_core.text.dialects import OBJECT_DIALECTS
from permprune_files.sheet import split_rows
from permprune_files.sources import FileError, read_text


@dataclass(frozen=True)
class Models:
    trees: list[Any]
    is_hall_of_fame: bool = False


def read_models(path: Path, dialect: str, encoding: str | None) -> Models:
    text = unicodedata.normalize("NFC", read_text(path, encoding))
    lines = [line.strip() for line in io.StringIO(text, newline=None)]
    written = [line for line in lines if line and not line.startswith("#")]
    first = written[0].lower() if written else ""
    if dialect == "pysr" and "equation" in first and "complexity" in first:
        models = Models(_equations(path, text, first), is_hall_of_fame=True)
    elif dialect in OBJECT_DIALECTS or first.startswith(("[", "{", '"')):
        models = Models(_from_json(path, text))
    else:
        models = Models(_joined_expressions(written) if dialect == "lisp" else written)
    if not models.trees:
        raise FileError(f"{path} holds no models.")
    return models


def _equations(path: Path, text: str, header: str) -> list[str]:
    _, rows = split_rows(path, text, next((mark for mark in "|;\t" if mark in header), ","))
    names = [name.lower() for name in rows[0][1]]
    if "equation" not in names:
        raise FileError(f"{path} has no column 'Equation'.")
    column = names.index("equation")
    for line, cells in rows[1:]:
        if len(cells) <= column or any(cells[len(names) :]):
            problem = f"the row has {len(cells)} cells, but the header has {len(names)}"
            raise FileError(f"{path}, row {line}: {problem}.")
    return [cells[column] for _, cells in rows[1:]]


def _from_json(path: Path, text: str) -> list[Any]:
    """One document or many. A record may hold its tree under `tree`, or a list under `trees`."""
    decoder, trees, at = json.JSONDecoder(), [], 0
    end = len(text.rstrip())
    while at < end:
        if text[at].isspace():
            at += 1
            continue
        try:
            document, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise FileError(f"{path} is not valid JSON: {error}.") from None
        if isinstance(document, dict):
            document = document.get("trees", document.get("results", document))
        for record in document if isinstance(document, list) else [document]:
            trees.append(record.get("tree", record) if isinstance(record, dict) else record)
    return trees


def _joined_expressions(lines: list[str]) -> list[str]:
    """Lisp printers wrap a long tree over several lines."""
    trees: list[list[str]] = []
    depth = 0
    for line in filter(None, (line.partition(";")[0].strip() for line in lines)):
        if depth <= 0:
            trees.append([])
            depth = 0
        trees[-1].append(line)
        depth += line.count("(") - line.count(")")
    return [" ".join(parts) for parts in trees]


def models_text(path: Path, models: Models, results: Sequence[PruneResult | RefineResult]) -> str:
    """In the form that the name asks for. A tree that failed is written as it came."""
    trees = [old if r.error else r.tree for old, r in zip(models.trees, results, strict=True)]
    suffix = path.suffix.lower()
    if suffix == ".json":
        return json.dumps(trees) + "\n"
    if suffix == ".jsonl" or not all(isinstance(tree, str) for tree in trees):
        return "".join(json.dumps(tree) + "\n" for tree in trees)
    if suffix == ".csv" and models.is_hall_of_fame:
        out = io.StringIO()
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["Complexity", "Loss", "Equation"])
        for text, result in zip(map(str, trees), results, strict=True):
            # Brackets keep a spreadsheet from running the cell, and PySR reads it the same.
            equation = f"({text})" if text.startswith(("=", "+", "-", "@")) else text
            writer.writerow([result.nodes_after, result.loss_after, equation])
        return out.getvalue()
    return "".join(" ".join(str(tree).splitlines()) + "\n" for tree in trees)
