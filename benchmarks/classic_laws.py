"""The Nguyen, Keijzer and Livermore problems, beside pyoperon and gplearn with the same time.

The formulas and ranges are those that the Deep Symbolic Optimization project lists. Left out are
repeats, those that the corpus has (Nguyen 5 and 7, Keijzer 4 and 11), and those with a pole in
their range (Keijzer 5, Livermore 11 and 12), which noise in proportion to the targets would drown.
"""

import warnings
from typing import Any

import numpy as np

import permprune
from benchmarks.gp_tables import fitted_gplearn, fitted_operon
from benchmarks.printing import print_header, print_row
from benchmarks.public_laws import Law, refined


def _powers_up_to(highest: int) -> str:
    return " + ".join(f"x^{power}" for power in range(highest, 1, -1)) + " + x"


# Each law, and the range of all its variables.
PROBLEMS = {
    "Nguyen": {
        **{number: (_powers_up_to(number + 2), -1, 1) for number in (1, 2, 3, 4)},
        6: ("sin(x) + sin(x + x^2)", -1, 1),
        8: ("sqrt(x)", 0, 4),
        9: ("sin(x) + sin(z^2)", 0, 1),
        10: ("2 * sin(x) * cos(z)", 0, 1),
        11: ("x^z", 0, 1),
        12: ("x^4 - x^3 + z^2 / 2 - z", 0, 1),
    },
    "Keijzer": {
        **{number: ("0.3 * x * sin(2 * pi * x)", -number, number) for number in (1, 2, 3)},
        6: ("x * (x + 1) / 2", 1, 50),
        7: ("log(x)", 1, 100),
        8: ("sqrt(x)", 0, 100),
        9: ("log(x + sqrt(x^2 + 1))", 0, 100),
        12: ("x^4 - x^3 + z^2 / 2 - z", -3, 3),
        13: ("6 * sin(x) * cos(z)", -3, 3),
        14: ("8 / (2 + x^2 + z^2)", -3, 3),
        15: ("x^3 / 5 + z^3 / 2 - z - x", -3, 3),
    },
    "Livermore": {
        1: ("1 / 3 + x + sin(x^2)", -10, 10),
        2: ("sin(x^2) * cos(x) - 2", -1, 1),
        3: ("sin(x^3) * cos(x^2) - 1", -1, 1),
        4: ("log(x + 1) + log(x^2 + 1) + log(x)", 0, 2),
        5: ("x^4 - x^3 + z^2 - z", 0, 1),
        6: ("4 * x^4 + 3 * x^3 + 2 * x^2 + x", -1, 1),
        7: ("(exp(x) - exp(-x)) / 2", -1, 1),
        8: ("(exp(x) + exp(-x)) / 2", -1, 1),
        9: (_powers_up_to(9), -1, 1),
        10: ("6 * sin(x) * cos(z)", 0, 1),
        13: ("x^(1 / 3)", 0, 4),
        14: ("x^3 + x^2 + x + sin(x) + sin(z^2)", -1, 1),
        15: ("x^(1 / 5)", 0, 4),
        16: ("x^(2 / 3)", 0, 4),
        17: ("4 * sin(x) * cos(z)", 0, 1),
        18: ("sin(x^2) * cos(x) - 5", -1, 1),
        19: ("x^5 + x^4 + x^2 + x", -1, 1),
        20: ("exp(-x^2)", -1, 1),
        21: (_powers_up_to(8), -1, 1),
        22: ("exp(-0.5 * x^2)", -1, 1),
    },
}
NOISE = 0.01


def _law(name: str, formula: str, low: float, high: float) -> Law:
    columns = ["x", "z"] if "z" in formula else ["x"]
    line = {"name": name, "law": formula, "columns": columns}
    return Law.of(line | {"ranges": [(low, high)] * len(columns)}, NOISE)


def in_infix(model: Any, law: Law) -> str:
    """Returns a rival's formula, after those edits that change no output."""
    rows = law.training
    options: dict[str, Any] = {"rule": "identical", "outputs": ["infix"], "columns": rows.names}
    _, result = permprune.prune_model(model, rows.X, rows.y, return_report=True, **options)
    return str(result.outputs["infix"])


def _figures(law: Law, seed: int) -> list[float]:
    """Returns whether each method found the law, and our seconds. The rivals get all the rows."""
    ours, tables = refined(law, from_operon=False), (law.training, law.validation)
    X, y = np.vstack([each.X for each in tables]), np.hstack([np.asarray(t.y) for t in tables])
    rivals = [fit(X, y, max(ours.seconds, 1), seed) for fit in (fitted_operon, fitted_gplearn)]
    formulas = [ours.chosen, *(in_infix(model, law) for model in rivals)]
    return [*map(law.is_found_in, formulas), ours.seconds]


def report() -> None:
    warnings.simplefilter("ignore")
    print_header("Problems", "`refine`", "pyoperon", "gplearn", "Seconds")
    for family, problems in PROBLEMS.items():
        laws = [_law(f"{family}-{number}", *problem) for number, problem in problems.items()]
        runs = np.array([_figures(law, seed) for seed, law in enumerate(laws)])
        counts = runs[:, :-1].sum(axis=0).astype(int)
        print_row(f"{len(laws)} of {family}'s", *counts, f"{runs[:, -1].mean():.1f}")
