"""A pickle goes where the data may not, so it holds no rows."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from gplearn.genetic import SymbolicRegressor
from sklearn.tree import DecisionTreeRegressor

import permprune
from permprune_jobs import GPRegressor
from tests.stored import make

rng = np.random.default_rng(0)
X = rng.uniform(1, 5, (120, 1))
Y, SIGMA = X[:, 0] ** 2 + rng.normal(0, 2, 120), rng.uniform(1.5, 2.5, 120)
TREE = "x0 * x0 + 0.001 * sin(x0)"


def count_in(stored, values):
    """Pickle writes a float with its high byte first, and an array holds it the other way round."""
    spellings = (np.asarray(values).astype(order) for order in (">f8", "<f8"))
    return sum(value.tobytes() in stored for own in spellings for value in own[:, None])


def pruned_tree():
    model = DecisionTreeRegressor().fit(X[::2], Y[::2])
    return permprune.prune_model(model, X[1::2], Y[1::2], return_report=True)


@pytest.mark.parametrize(
    "made",
    [
        lambda: permprune.prune(TREE, X, Y, dialect="infix", sigma=SIGMA),
        lambda: permprune.refine(TREE, X, Y, dialect="infix", effort=0.1),
        lambda: permprune.refine(None, X, Y, effort=0.1),
        lambda: permprune.fit("a * x^2", X, Y, sigma=SIGMA),
        lambda: permprune.PrunedRegressor().fit(X, Y),
        lambda: permprune.PrunedRegressor(SymbolicRegressor(population_size=50, generations=2)).fit(
            X, Y
        ),
        lambda: GPRegressor(evaluations=300).fit(X, Y),
        pruned_tree,
    ],
)
def test_no_target_input_or_error_bar_is_stored(made):
    stored, inner = pickle.dumps(made()), np.sort(X[:, 0])[5:-5]  # a range has the outermost
    # A pruned tree may keep a leaf of one row, which is then the model itself.
    assert count_in(stored, Y) <= 4 and not count_in(stored, [*inner, *SIGMA])


def test_nothing_in_a_pickle_grows_with_the_rows():
    few, many = (
        len(pickle.dumps(permprune.prune("x0 * x0", X[:rows], Y[:rows], dialect="infix")))
        for rows in (30, 120)
    )
    assert few == many


def test_a_report_says_what_a_pickle_lacks():
    report = permprune.html_report(pickle.loads(pickle.dumps(pruned_tree()[1])))
    assert "keeps no rows" in report and "does not keep the branches" in report


def test_an_old_pickle_loses_its_rows_when_it_is_saved_again():
    stored = (Path(make.__file__).parent / "a517900/models.pickle").read_bytes()
    old = pickle.loads(stored)["fitted"]
    assert count_in(stored, make.Y) and not count_in(pickle.dumps(old), make.Y)
    assert pickle.loads(pickle.dumps(old)).predict(make.X) == pytest.approx(old.predict(make.X))
