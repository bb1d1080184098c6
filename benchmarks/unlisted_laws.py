"""Laws that are not among the known ones and that nothing was tuned on, beside pyoperon.

The forms are standard in their fields. The constants and ranges were chosen to be typical.
"""

import warnings

import numpy as np

from benchmarks.classic_laws import in_infix
from benchmarks.gp_tables import fitted_operon
from benchmarks.printing import print_header, print_row
from benchmarks.real_ranges import OFF, law_of, trial

# The law, its noise, and for each input the least value, the greatest and the spacing.
PROBLEMS = {
    "Debye-Hueckel": ("-0.509 * sqrt(x) / (1 + 1.3 * sqrt(x))", "even", (0.001, 0.5, "log")),
    "Davies": ("-0.5 * (sqrt(x) / (1 + sqrt(x)) - 0.3 * x)", "even", (0.002, 0.8, "log")),
    "Carreau": ("42 * (1 + (2.3 * x)^2)^(-0.31)", "relative", (0.01, 500, "log")),
    "Butler-Volmer": ("0.02 * (exp(14 * x) - exp(-24 * x))", "even", (-0.15, 0.25, "uniform")),
    "Shockley": ("3e-9 * (exp(x / 0.048) - 1)", "relative", (0.01, 0.6, "uniform")),
    "Richardson": ("6e5 * x^2 * exp(-52000 / x)", "relative", (1500, 2800, "uniform")),
    "Mott hopping": ("0.4 * exp(-(2.1e5 / x)^0.25)", "relative", (10, 300, "log")),
    "Paschen": ("365 * x / (log(15 * x) - 1.53)", "relative", (0.5, 100, "log")),
    "Langevin": ("6 * (1 / tanh(0.8 * x) - 1.25 / x)", "even", (0.2, 15, "uniform")),
    "Worm-like chain": ("0.02 / (1 - x / 16)^2 + 0.005 * x", "relative", (1, 14.5, "uniform")),
    "Mooney-Rivlin": ("(0.6 + 0.4 / x) * (x - 1 / x^2)", "even", (0.5, 4, "uniform")),
    "Ramberg-Osgood": ("x / 70000 + 0.002 * (x / 280)^11", "relative", (20, 360, "uniform")),
    "Resonance": ("900 / sqrt((x^2 - 144)^2 + 5.3 * x^2)", "even", (2, 25, "uniform")),
    "Debye loss": ("31 * x / (1 + (x / 3.3)^2)", "relative", (0.03, 300, "log")),
    "Fano": ("(x - 11.2)^2 / ((x - 12)^2 + 0.16)", "even", (9, 15, "uniform")),
    "Critical damping": ("(2 + 7 * x) * exp(-1.6 * x)", "even", (0, 5, "uniform")),
    "Falling with drag": ("54 * x - 297 * (1 - exp(-x / 5.5))", "even", (0, 14, "uniform")),
    "Two tides": ("1.3 * sin(0.506 * x) + 0.5 * sin(0.262 * x + 1)", "even", (0, 96, "uniform")),
    "Briere": ("8e-5 * x * (x - 9) * sqrt(36 - x)", "even", (10, 35.5, "uniform")),
    "Makeham": ("0.0008 + 3e-5 * exp(0.095 * x)", "relative", (15, 95, "uniform")),
    "Hassell": ("6 * x / (1 + 0.01 * x)^2.4", "even", (2, 600, "uniform")),
    "Greenberg": ("27 * x * log(150 / x)", "even", (5, 145, "uniform")),
    "Schechter": ("0.02 * x^(-1.25) * exp(-x / 14)", "relative", (0.1, 60, "log")),
    "Navarro-Frenk-White": ("400 / (x * (1 + x / 20)^2)", "relative", (0.5, 300, "log")),
    "van der Waals": (
        "0.0831 * z / (x - 0.043) - 3.64 / x^2",
        "relative",
        (0.15, 3, "log"),
        (310, 450, "uniform"),
    ),
    "Ergun": ("1900 * x / z^2 + 33 * x^2 / z", "relative", (0.5, 200, "log"), (1, 8, "uniform")),
    "Langmuir-Hinshelwood": (
        "5 * x * z / (1 + 0.8 * x + 2 * z)^2",
        "relative",
        (0.1, 8, "log"),
        (0.1, 8, "log"),
    ),
    "Nernst": ("0.34 + 4.3e-5 * z * log(x)", "even", (1e-5, 1, "log"), (275, 360, "uniform")),
    "Hertz-Knudsen": (
        "4.4 * (x - 23) / sqrt(z)",
        "even",
        (30, 300, "uniform"),
        (280, 900, "uniform"),
    ),
    "Plume": (
        "80 * exp(-x^2 / (0.9 * z)) / sqrt(z)",
        "even",
        (-5, 5, "uniform"),
        (1, 10, "uniform"),
    ),
}


def _figures(name: str, seed: int) -> list[float]:
    """Returns for each method whether it found the law and whether it is off, and our seconds."""
    formula, noise, *ranges = PROBLEMS[name]
    line = {"name": name, "law": formula, "noise": noise, "columns": ["x", "z"][: len(ranges)]}
    law = law_of(line | {"ranges": [[*each, "+"] for each in ranges]}, 60 * len(ranges))
    is_found, is_off, seconds, _ = trial(law)
    rows = law.training
    theirs = in_infix(fitted_operon(rows.X, np.asarray(rows.y), max(seconds, 1), seed), law)
    return [is_found, is_off, law.is_found_in(theirs), law.error(theirs) > OFF, seconds]


def report() -> None:
    warnings.simplefilter("ignore")
    titles = [f"{who}: {what}" for who in ("`refine`", "pyoperon") for what in ("the law", "off")]
    print_header("Laws", *titles, "Seconds")
    runs = np.array([_figures(name, seed) for seed, name in enumerate(PROBLEMS)])
    print_row(len(runs), *runs[:, :-1].sum(axis=0).astype(int), f"{runs[:, -1].mean():.1f}")
