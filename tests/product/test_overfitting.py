"""Formulas that a search fits well to the rows, and that fail on new ones."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import permprune


def held_out_ratio(tree, validation, holdout, **options):
    [result] = permprune.refine(tree, *validation, holdout=holdout, **options)
    return (result.holdout.loss_after or np.inf) / result.holdout.loss_before


def test_a_classifier_is_not_swapped_for_one_that_separates_its_rows_by_chance():
    X, y = load_breast_cancer(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    _, X, _, y = train_test_split(X, y, train_size=0.5, random_state=218)
    X, X_new, y, y_new = train_test_split(X, y, train_size=142, random_state=218)
    tree = (
        "add(sub(add(sub(sub(sub(sub(sub(sub(sub(X9, X7), X23), add(X12, X29)), X23), X23), X27), "
        "X23), sub(X9, X7)), X23), sub(X19, add(X6, sub(X9, X7))))"
    )
    assert held_out_ratio(tree, (X, y), (X_new, y_new), dialect="gplearn", loss="log") < 1.1


def test_a_long_formula_that_runs_away_beside_the_rows_is_not_chosen():
    rng = np.random.default_rng(114)
    _, X, X_new = (rng.uniform(0.05, 6.05, (rows, 2)) for rows in (100, 100, 1000))
    noise = rng.normal(0, 0.075, 200)[100:]

    def vladislavleva(u, v):
        return ((u - 3) ** 4 + (v - 3) ** 3 - (v - 3)) / ((v - 2) ** 4 + 10)

    tree = (
        "-0.02261 + 1.0045 * ((2.519 * X2 + 13.168 * X1) * (-0.004345 * X2) + 0.16124 * X2 - "
        "(-0.3378 * X1 + ((-0.07035 * X2 - 0.0712 * X1) * (9.0134 * X1 + 0.9708 * X2) + "
        "7.3306 * X1) * (0.011148 * X1) + 0.56616)) * (9.0139 * X1 - 8.3526 * X2 - 6.7078)"
    )
    rows, new = (X, vladislavleva(*X.T) + noise), (X_new, vladislavleva(*X_new.T))
    assert held_out_ratio(tree, rows, new, dialect="operon") < 1.1


def test_a_formula_keeps_its_value_at_a_zero_that_the_rows_come_close_to():
    def rows(x):
        return x[:, None], np.exp(-12 / x) / x**5 * 13_000

    training, validation = np.random.default_rng(0).uniform(0.2, 10, (2, 30))
    tree = "0.15 * x0^3 * exp(-0.5 * x0) + 0.01 * sin(x0) * cos(2 * x0)"
    [result] = permprune.refine(tree, *rows(validation), training=rows(training), dialect="infix")
    assert np.isfinite(result.predict([[0.0]])).all() and result.loss_after < result.loss_before


def test_the_flank_of_a_pole_beside_the_rows_does_not_hold_the_law_back():
    folder = Path(__file__).parents[2] / "examples/coulomb"
    tables = (pd.read_csv(folder / f"{name}.csv") for name in ("validation", "training"))
    rows, training = ((table.iloc[:, :-1], table.iloc[:, -1]) for table in tables)
    trees = (folder / "operon.txt").read_text().splitlines()
    for result in permprune.refine(trees, *rows, training=training, dialect="operon"):
        assert result.tree == "((8.99 * q1) * q2) / (r ^ 2)"
