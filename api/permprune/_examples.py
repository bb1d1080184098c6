"""The example requests in the OpenAPI document."""

from typing import Any

PRUNE: dict[str, Any] = {
    "dialect": "gplearn",
    "trees": ["add(mul(X0, X0), sub(X1, X1))"],
    "data": {
        "columns": ["X0", "X1"],
        "X": [[1, 5], [2, 3], [3, 8], [4, 1], [5, 9], [6, 2], [7, 7], [8, 4], [9, 6], [10, 5]],
        "y": [1.1, 3.9, 9.1, 15.9, 25.1, 35.9, 49.1, 63.9, 81.1, 99.9],
    },
}
REFINE: dict[str, Any] = {
    "dialect": "infix",
    "trees": ["(x * 4.0) * 0.3 + x - 0.2 * x"],
    "data": {
        "columns": ["x"],
        "X": [[x] for x in range(1, 25)],
        "y": [2 * x + 0.1 * (-1) ** x for x in range(1, 25)],
    },
    "outputs": ["latex"],
}
FIT: dict[str, Any] = {
    "trees": ["A * exp(-t / tau)", "a + b * t"],
    "data": {
        "columns": ["t"],
        "X": [[t] for t in range(12)],
        "y": [9.9, 7.3, 5.1, 3.6, 2.7, 1.8, 1.4, 1.0, 0.6, 0.5, 0.4, 0.2],
    },
    "parameters": {"tau": {"min": 0}},
}
EVALUATE: dict[str, Any] = {
    "dialect": "infix",
    "trees": ["x^2 + 1", "aq(x, 2)"],
    "data": {"columns": ["x"], "X": [[1], [2], [3]], "y": [2, 5, 11]},
    "predictions": True,
}
COMPARE: dict[str, Any] = {
    "reference": [4, 2, 5, 3, 6, 2, 4, 5],
    "candidates": [[3, 1, 4, 3, 5, 1, 2, 4], [5, 2, 7, 3, 6, 4, 3, 6]],
}
