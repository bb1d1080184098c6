"""The ten test functions of Rockett (2018)."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from permprune import RequestError
from permprune_core.trees.arrays import Floats
from permprune_jobs._inputs import Pair

FunctionName = Literal[
    "cubic", "quartic", "quintic", "sextic", "french", "uy5", "uy6", "uy7", "uy8", "salustowicz"
]
TRAINING_ROWS, VALIDATION_ROWS, TEST_ROWS = 20, 20, 1000


def _powers_up_to(degree: int) -> Callable[[Floats], Floats]:
    return lambda x: np.asarray(np.polyval([1.0] * degree + [0.0], x), dtype=np.float64)


def _french_curve(x: Floats) -> Floats:
    return 4.26 * np.polyval([3, -4, 1, 0], np.exp(-x))


def _salustowicz(x: Floats) -> Floats:
    sin, cos = np.sin(x), np.cos(x)
    return x**3 * np.exp(-x) * cos * sin * (sin * sin * cos - 1)


FUNCTIONS: dict[FunctionName, tuple[Callable[[Floats], Floats], tuple[float, float]]] = {
    "cubic": (_powers_up_to(3), (-1, 1)),
    "quartic": (_powers_up_to(4), (-1, 1)),
    "quintic": (_powers_up_to(5), (-1, 1)),
    "sextic": (_powers_up_to(6), (-1, 1)),
    "french": (_french_curve, (0, 3.25)),
    "uy5": (lambda x: np.sin(x * x) * np.cos(x) + 1, (-1, 1)),
    "uy6": (lambda x: np.sin(x) + np.sin(x + x * x), (-1, 1)),
    "uy7": (lambda x: np.log1p(x) + np.log1p(x * x), (0, 2)),
    "uy8": (np.sqrt, (0, 4)),
    "salustowicz": (_salustowicz, (0, 10)),
}


def sample_function(
    name: FunctionName, seed: int = 0, training_rows: int = TRAINING_ROWS
) -> tuple[Pair, Pair, Pair]:
    """Returns training, validation and test rows, drawn uniformly from a function's domain."""
    if name not in FUNCTIONS:
        raise RequestError(f"function: expected one of {', '.join(FUNCTIONS)}")
    function, domain = FUNCTIONS[name]
    rng = np.random.default_rng(seed)
    counts = (TEST_ROWS, VALIDATION_ROWS, training_rows)
    inputs = (rng.uniform(*domain, (count, 1)) for count in counts)
    test, validation, training = ((X, function(X[:, 0])) for X in inputs)
    return training, validation, test
