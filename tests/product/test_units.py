"""A model behind a Pipeline's scaler is shown in its user's units, or says that it is not."""

import numpy as np
import pandas as pd
import pytest
import sympy
from gplearn.genetic import SymbolicRegressor
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import permprune

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"dose": RNG.uniform(1, 9, 200), "age": RNG.choice(np.arange(21, 90, 2), 200)})
OLD = FRAME["age"] > 60


def result_of(*steps, X=FRAME, **options):
    model = make_pipeline(*steps, DecisionTreeClassifier(random_state=0)).fit(X, OLD)
    options |= {"return_report": True, "outputs": ["rules", "json"]}
    return permprune.prune_model(model, X, OLD, **options)[1]


@pytest.mark.parametrize(
    "steps",
    [
        [pre.StandardScaler()],
        [pre.StandardScaler().set_output(transform="pandas")],
        [pre.MinMaxScaler((-3, 7)), "passthrough", pre.RobustScaler()],
        [SimpleImputer(), make_pipeline(pre.MaxAbsScaler(), SelectKBest(k=1))],
        [make_column_transformer((pre.StandardScaler(), ["age"]), remainder="passthrough")],
        [make_column_transformer((pre.StandardScaler(), ["dose"]), remainder="passthrough")],
    ],
)
def test_a_cut_is_in_the_users_units(steps):
    result = result_of(*steps)
    assert "if age <= 60" in result.outputs["rules"] and not result.warnings
    page = permprune.html_report(result)
    assert page.count("age &lt;= 60") >= 3
    [again] = permprune.evaluate(result.outputs["json"], FRAME, OLD, dialect="json")
    assert again.loss == 0


def test_columns_names_the_pipelines_own():
    steps, X = (pre.StandardScaler(), SelectKBest(k=1)), FRAME.to_numpy()
    assert "if x1 <= 60" in result_of(*steps, X=X).outputs["rules"]
    assert "if b <= 60" in result_of(*steps, X=X, columns=["a", "b"]).outputs["rules"]


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (pre.PowerTransformer(), "transformed_age"),
        (pre.FunctionTransformer(np.log), "transformed_age"),
        (PCA(1), "transformed_pca0"),
    ],
)
def test_any_other_step_is_owned_up_to(step, name):
    result = result_of(step, pre.StandardScaler())
    assert f"if {name} <= " in result.outputs["rules"]
    assert [warning.code for warning in result.warnings] == ["transformed_columns"]


@pytest.mark.parametrize("call", [permprune.prune_model, permprune.refine_model])
def test_a_formula_takes_the_users_values(call):
    y = FRAME["dose"] * FRAME["age"] / 100
    search = SymbolicRegressor(population_size=100, generations=3, random_state=0)
    model = make_pipeline(pre.StandardScaler(), search).fit(FRAME, y)
    new, result = call(model, FRAME, y, return_report=True, outputs=["infix", "latex"])
    [again] = permprune.evaluate(result.outputs["infix"], FRAME, dialect="infix", predictions=True)
    assert again.predictions == pytest.approx(new.predict(FRAME)) and np.ptp(again.predictions)
    function = sympy.lambdify(list(FRAME), result.to_sympy())
    assert function(*FRAME.to_numpy().T) == pytest.approx(new.predict(FRAME))
    assert repr(float(FRAME["age"].mean()))[:5] in result.outputs["latex"]
