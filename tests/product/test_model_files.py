"""Files of models as tools print them."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from gplearn.genetic import SymbolicTransformer
from sklearn.tree import DecisionTreeClassifier, export_graphviz, export_text

from permprune_files.models import read_models
from permprune_files.sources import FileError, Source, unpacked

X = np.random.default_rng(0).uniform(1, 2, (50, 3))
TREE = DecisionTreeClassifier().fit(X, X[:, 0] > 1.5)
TABLE = pd.DataFrame({"r2": [0.5, 0.7], "Formula": ["max(u, v)", "u*v + 1"]})
ECJ = "Generation: 0\nBest Individual:\nEvaluated: true\nFitness: Standardized=4.1 Hits=0\n"
RULE = "\u2500" * 60
CONSOLE = f"""[ Info: Started!
Complexity  Loss       Score      Equation
1           9.000e+00  0.000e+00  y = 3.0
Progress: 1 / 4 total iterations (25.000%)
{RULE}
Complexity  Loss       Score      Equation
1           4.000e+00  0.000e+00  2.5
5           1.000e-01  -1.844e+00  y = (u * 1.2...
                                      5) - v
{RULE}
Press 'q' and then <enter> to stop execution early.
"""


def trees_in(content, dialect):
    source = Source("m", content.encode() if isinstance(content, str) else content)
    return read_models(unpacked(source), dialect, None).trees


@pytest.mark.parametrize(
    ("dialect", "content", "expected"),
    [
        (
            "lisp",
            f"{ECJ}Tree 0:\n u\n\n{ECJ}Tree 0:\n (+ (* u\n     v) u)\nSize: 5",
            ["u", "(+ (* u v) u)"],
        ),
        ("deap", "mul(\n\tadd(u, 2),\n\tsub(v, u)\n)\nu\n", ["mul( add(u, 2), sub(v, u) )", "u"]),
        ("deap", "mul(u,\nsub(v, u)", ["mul(u, sub(v, u)"]),
        ("deap", "mul(u, v\nsub(v, u)", ["mul(u, v", "sub(v, u)"]),
        ("infix", "u +\nv\nu\n  - 2 * v\n+ 3\n-u", ["u + v", "u - 2 * v + 3", "-u"]),
        ("infix", "(u\n- v) * 2\r\n  u\r\n", ["(u - v) * 2", "u"]),
        ("infix", "['u + v', 'max(u, v)']", ["u + v", "max(u, v)"]),
        ("pysr", CONSOLE, ["2.5", "y = (u * 1.25) - v"]),
        (
            "pysr",
            "Complexity  Loss       Equation\n1           4.000e+00  1.000e+00 * u",
            ["1.000e+00 * u"],
        ),
        ("infix", '{"algorithm": "a", "symbolic_model": "u*v + 1"}', ["u*v + 1"]),
        *(
            ("infix", content, list(TABLE["Formula"]))
            for content in (
                TABLE.to_csv(),
                "Results\n" + TABLE.to_csv(sep=";", decimal=","),
                TABLE[["Formula"]].to_csv(index=False),
                TABLE.to_json(),
                TABLE.to_json(orient="records", lines=True),
                gzip.compress(TABLE.to_json(orient="records", indent=1).encode()),
            )
        ),
    ],
    ids=lambda value: "",
)
def test_forms(dialect, content, expected):
    assert trees_in(content, dialect) == expected


def test_a_transformers_printed_list():
    options = {"population_size": 60, "generations": 2, "hall_of_fame": 9, "n_components": 4}
    model = SymbolicTransformer(**options, random_state=0).fit(X, X[:, 0] * X[:, 1])
    assert trees_in(str(model), "gplearn") == list(map(str, model))


@pytest.mark.parametrize(
    ("dialect", "content", "mention"),
    [
        ("pysr", 'Complexity,Loss,Equation\n4,0.2,"f = #1 * 2.0; g = cos(#1)"', "template"),
        ("pysr", CONSOLE.replace("2.5", "\u256d f = #1\n    \u2570 g = 2"), "template"),
        ("sklearn", export_text(TREE), "printed decision trees"),
        ("infix", export_graphviz(TREE), "printed decision trees"),
        ("json", "u <= 1: lo (4.0)\nu > 1: hi (5.0/1.0)\n", "printed decision trees"),
        ("sklearn", pickle.dumps(TREE), "prune_model"),
    ],
    ids=lambda value: "",
)
def test_what_is_not_read_gets_one_message(dialect, content, mention):
    with pytest.raises(FileError, match=mention):
        trees_in(content, dialect)
