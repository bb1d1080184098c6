"""What a table alone gives on nine real tables, beside their textbook laws."""

from pathlib import Path

import numpy as np
import pandas as pd

import permprune
from benchmarks.printing import print_header, print_row

# By file: the target, its textbook law, and that law's loss.
MEASURED = {
    "puromycin": ("rate", "Vm[state] * conc / (K + conc)", "squared"),
    "orange": ("circumference", "Asym / (1 + exp((xmid - age) / scal))", "squared"),
    "theoph": (
        "conc",
        "Dose * ke * ka / (Cl * (ka - ke)) * (exp(-ke * Time) - exp(-ka * Time))",
        "squared",
    ),
    "pressure": ("pressure", "exp(A - B / (temperature + C))", "relative"),
    "cars": ("dist", "a * speed + b * speed^2", "squared"),
    "wtloss": ("Weight", "b0 + b1 * 2^(-Days / th)", "squared"),
    "trees": ("Volume", "k * Girth^2 * Height", "squared"),
    "breslow": ("y", "n * exp(a + b * age + c * smoke)", "poisson"),
    "maunaloa": (
        "co2",
        "a + b * (year - 1980) + c * (year - 1980)^2 + d * sin(2 * pi * year + f)",
        "squared",
    ),
}


def report(folder: Path) -> None:
    print_header("Table", "Loss over the textbook law's", "Answer", "Known laws beside it")
    for name, (target, law, loss) in MEASURED.items():
        X = pd.read_csv(folder / "measured" / f"{name}.csv")
        y = X.pop(target)
        [result] = permprune.refine(None, X, y, backend="cpu")
        [theirs] = permprune.fit(law, X, y, loss=loss)
        [ours] = permprune.evaluate(str(result.tree), X, y, dialect="infix", loss=loss)
        beside = {each.law for each in result.front if not each.ruled_out} - {None, result.law}
        ratio = (ours.loss or np.inf) / (theirs.loss or np.nan)
        print_row(
            name,
            f"{ratio:.2f}",
            result.law or f"`{result.tree}`",
            ", ".join(sorted(map(str, beside))),
        )
