"""How often a table alone gives the law, with real constants and inputs over decades.

Each problem is a line of JSON with a `name`, the `law`, its `columns` and their `ranges`. A range
is the least and the greatest magnitude, a spacing and a sign. The `noise` may be `even`.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

import permprune
from benchmarks.corpus import read_lines
from benchmarks.host_share import watch_kernels
from benchmarks.laws import predictions
from benchmarks.printing import print_header, print_row
from benchmarks.public_laws import Law
from permprune_core.trees.arrays import Floats
from permprune_core.trees.table import Table

NOISE, OFF, _TEST_ROWS = 0.01, 0.1, 500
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


def trial(law: Law) -> list[float]:
    """Returns whether the result is the law and whether it is off, and two times."""
    rows, refine = law.training, permprune.refine
    with watch_kernels() as usage:
        [result] = refine(None, rows.X, rows.y, columns=rows.names, backend="cpu")
    formula = str(result.tree)
    return [law.is_found_in(formula), law.error(formula) > OFF, usage.seconds, usage.kernel_seconds]


def laws_in(path: Path, seed: int = 0) -> list[Law]:
    """Returns the laws of `srsd.jsonl` with 1,000 rows, and any others with 60 for each input."""
    return [
        law_of(line, 1000 if path.stem == "srsd" else 60 * len(line["columns"]), seed)
        for line in read_lines(path)
    ]


def report(folder: Path) -> None:
    print_header("Laws", "The law", "Off by over 10%", "Seconds", "In the kernels")
    for name in ("srsd", "textbook"):
        trials = [trial(law) for law in laws_in(folder / f"{name}.jsonl")]
        found, off, seconds, in_kernels = np.mean(trials, axis=0)
        print_row(
            name, f"{found:.1%}", f"{off:.1%}", f"{seconds:.1f}", f"{in_kernels / seconds:.0%}"
        )
