"""GPRegressor beside pyoperon and gplearn, each given the time that it took. Run it on one core."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gplearn.genetic import SymbolicRegressor
from pyoperon.sklearn import SymbolicRegressor as Operon
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

import permprune
from benchmarks.corpus import notation_for
from benchmarks.fresh import LAWS, NOISE
from benchmarks.laws import LEAST_R2, SPARE_NODES, columns_in, law_models, sample_law
from benchmarks.printing import print_header, print_row
from benchmarks.real_tables import RealTable, from_sklearn, from_weka
from permprune_core.trees.arrays import Floats
from permprune_jobs import GPRegressor

FIRST_SEED = 500  # the defaults were chosen on other rows
_OPERON_SET = "add,sub,mul,div,square,sqrt,exp,log,sin,cos,constant,variable"
_GPLEARN_SET = "add sub mul div sqrt log sin cos".split()

Formula = tuple[Callable[[Floats], Floats], int]  # its predictions and its nodes


def fitted_operon(X: Floats, y: Floats, seconds: float, seed: int) -> Any:
    """Fits pyoperon for that time, rounded to whole seconds."""
    limits = {"max_time": round(seconds), "generations": 10**6, "max_evaluations": 10**9}
    return Operon(
        _OPERON_SET, optimizer_iterations=3, n_threads=1, random_state=seed, **limits
    ).fit(X, y)


def fitted_gplearn(X: Floats, y: Floats, seconds: float, seed: int) -> Any:
    """Fits gplearn a generation at a time, until the time is up."""
    model = SymbolicRegressor(
        function_set=_GPLEARN_SET, generations=1, warm_start=True, random_state=seed
    )
    end = time.perf_counter() + seconds
    while model.fit(X, y) and time.perf_counter() < end:
        model.generations += 1
    return model


def _suggested(result: Any) -> Formula:
    point = result.front[result.suggested]

    def predict(X: Floats) -> Floats:
        [own] = permprune.evaluate(point.outputs["json"], X, dialect="json", predictions=True)
        return np.array(own.predictions, dtype=np.float64)

    return predict, point.nodes


def _on_a_law(law: str, seed: int) -> list[float]:
    """Returns whether each method found the law, and then our seconds."""
    sample = sample_law(law, columns_in(law), seed, NOISE)
    training, validation = (
        (part.X, np.asarray(part.y)) for part in (sample.training, sample.validation)
    )
    X, y = (np.concatenate(pair) for pair in zip(training, validation, strict=True))
    start = time.perf_counter()
    ours = GPRegressor(random_state=seed).fit(X, y)
    seconds = time.perf_counter() - start
    operon = fitted_operon(*training, seconds, seed)
    options: dict[str, Any] = {"training": training, "outputs": ["json"], "return_report": True}
    formulas = [
        (ours.predict, ours.result_.nodes_after or 0),
        _suggested(permprune.refine_model(operon, *validation, **options)[1]),
    ]
    most, beyond = (
        len(notation_for("infix", sample.training).read(law)) + SPARE_NODES,
        sample.beyond,
    )
    found = [
        nodes <= most and _score(predict, beyond.X, beyond.y) > LEAST_R2
        for predict, nodes in formulas
    ]
    return [*found, seconds]


def _score(predict: Callable[[Floats], Floats], X: Floats, y: Any) -> float:
    predictions = predict(X)
    return float(r2_score(y, predictions)) if np.isfinite(predictions).all() else -np.inf


def _on_a_table(table: RealTable) -> list[str]:
    """Returns each method's mean R² and nodes over five folds."""
    folds = []
    for fitted, held in KFold(5, shuffle=True, random_state=FIRST_SEED).split(table.X):
        X, y, start = table.X[fitted], table.y[fitted], time.perf_counter()
        ours = GPRegressor().fit(X, y)
        seconds = time.perf_counter() - start
        operon, gplearn = fitted_operon(X, y, seconds, 0), fitted_gplearn(X, y, seconds, 0)
        formulas = [
            (ours.predict, ours.result_.nodes_after or 0),
            (operon.predict, operon.model_.Length),
            (gplearn.predict, gplearn._program.length_),
            (LinearRegression().fit(X, y).predict, 4 * X.shape[1] + 1),
        ]
        folds.append(
            [(_score(own, table.X[held], table.y[held]), nodes) for own, nodes in formulas]
        )
    return [f"{score:.3f}, {nodes:.0f}" for score, nodes in np.mean(folds, axis=0)]


def report() -> None:
    warnings.simplefilter("ignore")
    print_header("Laws found", "`formula_`", "pyoperon, then `refine_model`", "Our seconds")
    corpus = list(dict.fromkeys(model.law for model in law_models("operon")))
    for title, laws in (("Fresh", list(LAWS.values())), ("The corpus's", corpus)):
        runs = [_on_a_law(law, FIRST_SEED + at) for at, law in enumerate(laws)]
        ours, theirs, seconds = np.mean(runs, axis=0)
        print_row(title, f"{ours:.0%}", f"{theirs:.0%}", f"{seconds:.1f}")
    print_header("Data", "`GPRegressor`", "pyoperon", "gplearn", "A straight line")
    for table in (
        from_sklearn("diabetes"),
        from_weka("cpu"),
        from_weka("glass", "glass's refractive index", 0),
        from_weka("diabetes", "Pima's body mass", 5),
    ):
        print_row(table.name, *_on_a_table(table))
