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
from benchmarks.laws import LEAST_R2, SPARE_NODES, law_models, sample_law
from benchmarks.real_tables import RealTable, from_sklearn, from_weka
from permprune_core.trees.arrays import Floats
from permprune_jobs import GPRegressor

FIRST_SEED = 500  # the defaults were chosen on other rows
_OPERON_SET = "add,sub,mul,div,square,sqrt,exp,log,sin,cos,constant,variable"
_GPLEARN_SET = "add sub mul div sqrt log sin cos".split()

Formula = tuple[Callable[[Floats], Floats], int]  # its predictions and its nodes


def fitted_operon(X: Floats, y: Floats, seconds: float, seed: int) -> Any:
    """Its limit is in whole seconds."""
    limits = {"max_time": round(seconds), "generations": 10**6, "max_evaluations": 10**9}
    return Operon(
        _OPERON_SET, optimizer_iterations=3, n_threads=1, random_state=seed, **limits
    ).fit(X, y)


def fitted_gplearn(X: Floats, y: Floats, seconds: float, seed: int) -> Any:
    """A generation at a time, until the time is up."""
    model = SymbolicRegressor(
        function_set=_GPLEARN_SET, generations=1, warm_start=True, random_state=seed
    )
    end = time.perf_counter() + seconds
    while model.fit(X, y) and time.perf_counter() < end:
        model.generations += 1
    return model


def _as_it_is(model: Any, X: Floats, y: Floats) -> Formula:
    _, result = permprune.prune_model(model, X, y, rule="identical", return_report=True)
    return model.predict, result.nodes_before


def _suggested(result: Any) -> Formula:
    point = result.front[result.suggested]

    def predict(X: Floats) -> Floats:
        [own] = permprune.evaluate(point.outputs["json"], X, dialect="json", predictions=True)
        return np.array(own.predictions, dtype=np.float64)

    return predict, point.nodes


def _on_a_law(law: str, seed: int) -> list[float]:
    """Whether each method found it, and then our seconds."""
    columns = [name for name in "abcd" if name in law.replace("(", " ").replace(")", " ").split()]
    sample = sample_law(law, columns, seed, NOISE)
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
        _suggested(ours.result_),
        (ours.predict, ours.result_.nodes_after or 0),
        _as_it_is(fitted_operon(X, y, seconds, seed), X, y),
        _suggested(permprune.refine_model(operon, *validation, **options)[1]),
        _as_it_is(fitted_gplearn(X, y, seconds, seed), X, y),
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


def _on_a_table(table: RealTable) -> str:
    folds = []
    for fitted, held in KFold(5, shuffle=True, random_state=FIRST_SEED).split(table.X):
        X, y, start = table.X[fitted], table.y[fitted], time.perf_counter()
        ours = GPRegressor().fit(X, y)
        seconds = time.perf_counter() - start
        formulas = [
            (ours.predict, ours.result_.nodes_after or 0),
            *(
                _as_it_is(rival(X, y, seconds, 0), X, y)
                for rival in (fitted_operon, fitted_gplearn)
            ),
            (LinearRegression().fit(X, y).predict, 4 * X.shape[1] + 1),
        ]
        folds.append(
            [(_score(own, table.X[held], table.y[held]), nodes) for own, nodes in formulas]
        )
    cells = (f"{score:.3f}, {nodes:.0f}" for score, nodes in np.mean(folds, axis=0))
    return f"| {table.name} | {' | '.join(cells)} |"


def report() -> None:
    warnings.simplefilter("ignore")
    methods = "Suggested | `formula_` | pyoperon | pyoperon, refined | gplearn"
    print(f"| Laws found | {methods} | Our seconds: mean, most |\n" + "|---" * 7 + "|")
    corpus = list(dict.fromkeys(model.law for model in law_models("operon")))
    for title, laws in (("Not tuned on", list(LAWS.values())), ("The corpus's", corpus)):
        runs = np.array([_on_a_law(law, FIRST_SEED + at) for at, law in enumerate(laws)])
        shares = " | ".join(f"{share:.0%}" for share in runs[:, :-1].mean(axis=0))
        print(
            f"| {title} | {shares} | {runs[:, -1].mean():.1f}, {runs[:, -1].max():.1f} |",
            flush=True,
        )
    print(
        "\n| R², nodes | GPRegressor | pyoperon | gplearn | A straight line |\n" + "|---" * 5 + "|"
    )
    others = (
        from_weka("cpu"),
        from_weka("glass", "glass's refractive index", 0),
        from_weka("diabetes", "Pima's body mass", 5),
    )
    for table in (from_sklearn("diabetes"), *others):
        print(_on_a_table(table), flush=True)
