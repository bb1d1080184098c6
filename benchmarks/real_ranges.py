"""How often a table alone gives the law, with real constants and inputs over decades.

Each problem is a line of JSON with a `name`, the `law`, its `columns` and their `ranges`. A range
is the least and the greatest magnitude, a spacing and a sign. The `noise` may be `even`.
"""

import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import permprune
from benchmarks.corpus import notation_for, read_lines
from benchmarks.host_share import watch_kernels
from benchmarks.laws import predictions
from benchmarks.printing import print_header, print_row
from benchmarks.public_laws import Law
from permprune_core.fitting.descent import problem_of
from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch
from permprune_cpu.formulas import node_values

NOISE, OFF, _TEST_ROWS = 0.01, 0.1, 500
SHIFT = 1e6 * np.sqrt(1.1)  # in ranges; no round number, which an origin could hit by luck
_SIGNS = {"+": [1], "-": [-1], "both": [1, -1]}


def _column(rng: np.random.Generator, rows: int, limits: list[Any]) -> Floats:
    low, high, spacing, sign = limits
    if spacing == "log":
        sizes = np.exp(rng.uniform(np.log(low), np.log(high), rows))
    else:
        sizes = rng.uniform(low, high, rows)
    return np.asarray(
        (sizes.round() if spacing == "integer" else sizes) * rng.choice(_SIGNS[sign], rows)
    )


def law_of(line: dict[str, Any], rows: int, seed: int = 0) -> Law:
    """Draws the rows, but none whose target a float32 could not hold."""
    rng, names = (
        np.random.default_rng(zlib.crc32(line["name"].encode()) + seed),
        tuple(line["columns"]),
    )
    X = np.column_stack([_column(rng, 50 * (rows + _TEST_ROWS), each) for each in line["ranges"]])
    y = predictions("infix", line["law"], Table(X, names=names))
    clean = Table(X, y, names=names).select((np.abs(y) > 1e-38) & (np.abs(y) < 1e38))
    seen, test = clean.take(np.arange(rows)), clean.take(rows + np.arange(_TEST_ROWS))

    def scales(table: Table) -> Floats | float:
        y = np.asarray(table.y)
        return float(y.std()) if line.get("noise") == "even" else np.abs(y)

    seen = Table(
        seen.X, np.asarray(seen.y) + NOISE * scales(seen) * rng.normal(size=rows), names=names
    )
    given = line["name"], line["law"], None
    return Law(*given, seen, seen, test, NOISE**2, scales(test), (OFF, 1e-6))


def moved(law: Law, shift: float = 0, factor: float = 1, target_factor: float = 1) -> Law:
    """Returns the law with its first input shifted by so many ranges, and then scaled."""
    name, offset = (law.test.names or "")[0], float(shift * np.ptp(law.test.X[:, 0]))

    def rows(table: Table) -> Table:
        X = np.column_stack([(table.X[:, 0] + offset) * factor, table.X[:, 1:]])
        return replace(table, X=X, y=np.asarray(table.y) * target_factor)

    formula = (
        re.sub(rf"\b{name}\b", f"({name} - {offset!r})", law.formula) if shift else law.formula
    )
    formula = re.sub(rf"\b{name}\b", f"({name} / {factor!r})", formula) if factor != 1 else formula
    formula = f"{target_factor!r} * ({formula})" if target_factor != 1 else formula
    seen, scales = rows(law.training), law.scales * target_factor
    return replace(
        law, formula=formula, training=seen, validation=seen, test=rows(law.test), scales=scales
    )


def has_no_natural_zero(law: Law) -> bool:
    """Returns whether the law's constants can make up for a shift of its first input."""
    problem = problem_of(Batch.pack([notation_for("infix", law.test).read(law.formula).nodes]))
    X, start = law.test.X, problem.constants(len(problem.free))[0]
    step = 1e-6 * np.ptp(X[:, 0]) * np.eye(1, X.shape[1])

    def slope(rows: Floats, constants: Floats) -> Floats:
        ends = [problem.holding((start + sign * constants)[None]) for sign in (1, -1)]
        return np.subtract(
            node_values((X + rows).T, ends[0])[-1], node_values((X - rows).T, ends[1])[-1]
        )

    by_shift = slope(step, 0 * start) / law.scales
    by_constants = np.array([slope(0 * step, each) for each in 1e-6 * np.diag(start)]) / law.scales
    left = by_shift - np.linalg.lstsq(by_constants.T, by_shift)[0] @ by_constants
    return bool(np.linalg.norm(left) < 1e-5 * np.linalg.norm(by_shift))


def trial(law: Law, **options: Any) -> list[float]:
    """Returns whether the result is the law and whether it is off, and two times."""
    rows, refine = law.training, permprune.refine
    with watch_kernels() as usage:
        [result] = refine(None, rows.X, rows.y, columns=rows.names, backend="cpu", **options)
    formula = str(result.tree)
    return [law.is_found_in(formula), law.error(formula) > OFF, usage.seconds, usage.kernel_seconds]


def laws_in(path: Path, seed: int = 0) -> list[Law]:
    """Returns the laws of `srsd.jsonl` with 1,000 rows, and any others with 60 for each input."""
    return [
        law_of(line, 1000 if path.stem == "srsd" else 60 * len(line["columns"]), seed)
        for line in read_lines(path)
    ]


def _row(title: str, laws: list[Law], **options: Any) -> None:
    found, off, seconds, in_kernels = np.mean([trial(law, **options) for law in laws], axis=0)
    shares = (f"{round(each * len(laws))} of {len(laws)}" for each in (found, off))
    print_row(title, *shares, f"{seconds:.1f}", f"{in_kernels / seconds:.0%}")


def report(folder: Path) -> None:
    print_header("Laws", "The law", "Off by over 10%", "Seconds", "In the kernels")
    _row("SRSD", laws_in(folder / "srsd.jsonl"))
    _row("Textbook", textbook := laws_in(folder / "textbook.jsonl"))
    _row("Without the known laws", textbook, known_laws=False)
    _row("Shifted", [moved(law, SHIFT) for law in filter(has_no_natural_zero, textbook)])
    for factor in (1e-9, 1e9):
        _row(f"An input times {factor:g}", [moved(law, factor=factor) for law in textbook])
        _row(f"The target times {factor:g}", [moved(law, target_factor=factor) for law in textbook])
