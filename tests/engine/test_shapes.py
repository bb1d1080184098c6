"""Screening shapes, and writing formulas as a scientist would."""

import numpy as np
import pytest

from permprune_core.algebra.expressions import expression_of, nodes_of
from permprune_core.algebra.phrasing import phrased
from permprune_core.algebra.vocabulary import Vocabulary, without_double_signs
from permprune_core.fitting.waves import most_cycles_resolved
from permprune_core.laws.catalogue import SEARCHED_OPERATORS
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.trees.tree import Batch
from permprune_cpu.formulas import node_values
from tests.engine.calls import NUMPY, predict, regressed, table

NOTATION = Scope(DIALECTS["infix"], 2, ("x", "z")).notation()
VOCABULARY = Vocabulary.plain([*SEARCHED_OPERATORS, "neg"], 2)


@pytest.mark.parametrize("count", [37, 1100])
def test_screening_gives_what_least_squares_would(backend, count):
    x, z, y = np.random.default_rng(0).uniform(1, 3, (3, count))
    rows, others = table(x=x, z=z, y=y), np.array([np.ones(count), x * z])
    formulas = ["exp(-x)", "1 / (x + 0.2)", "sin(9 * x)"]

    def squares(*columns):
        return np.linalg.lstsq(np.transpose(columns), y)[1][0]

    falls = [squares(*others) - squares(*others, z * predict(NUMPY, f, rows)) for f in formulas]
    # One is among the others already, and one has no value on some rows.
    found = regressed(backend, [*formulas, "3 * x", "log(x - 2)"], rows, z, others)
    assert found == pytest.approx([*falls, 0, 0], rel=1e-7)


def written(text):
    tree = phrased(expression_of(NOTATION.read(text).nodes), VOCABULARY, positive=[0])
    nodes = without_double_signs(nodes_of(tree), VOCABULARY).copy()
    nodes["value"] = [float(f"{value:.3g}") for value in nodes["value"]]
    return (
        NOTATION.write_all(Batch.pack([nodes]), [""], None)[0]
        .replace(".0 ", " ")
        .replace(".0)", ")")
        .removesuffix(".0")
    )


@pytest.mark.parametrize(
    ("given", "usual"),
    [
        ("4.5 / exp(0.3 * x)", "4.5 * exp(-0.3 * x)"),
        ("0.0427 / (1 / x^2 + 0.00237)", "18 * x^2 / (422 + x^2)"),
        ("900 * z / (exp(0.5 * x) + 300)", "3 * z / (1 + exp(0.5 * (x - 11.4)))"),
        ("-3 * sin(1 - 7 * x)", "3 * sin(7 * x - 1)"),
        ("-3 * sin(7 * x + 20)", "3 * sin(7 * x - 1.99)"),
        ("-5 * (exp(-0.2 * x) - 1)", "5 * (1 - exp(-0.2 * x))"),
        ("0.5 * x * (x^2 + 14)", "0.5 * x^3 + 7 * x"),
        ("x / (1 - z / x)", "x / (1 - z / x)"),
        ("x * sqrt(z^2 / x^2 + 1)", "sqrt(z^2 + x^2)"),
        ("z * sqrt(x^2 / z^2 + 1)", "z * sqrt(x^2 / z^2 + 1)"),  # it has the sign of z
        ("sqrt(2.2 * z / x + 1) * sqrt(x)", "sqrt(2.2 * z + x)"),
        ("(z * sin(x) - 3 / z) / z", "sin(x) - 3 / z^2"),
        ("4 / (z * (x^2 / z + 3))", "4 / (x^2 + 3 * z)"),
        ("(x / z + 1) / (3 * x / z + 2)", "(x + z) / (3 * x + 2 * z)"),
    ],
)
def test_formulas_are_written_in_their_usual_form(given, usual):
    assert written(given) == usual


def random_formula(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(["x", "z", "1", f"({rng.normal(0, 2):.2f})"])
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} / ({} + 0.7)", "exp({})", "sin({})"]
    forms += ["cos({} - 9)", "{}^2", "{}^-1", "sqrt({})", "-{}", "{} / (1.5 / x + 2.5)"]
    forms += ["x * sqrt({} / x^2 + 1)", "z * sqrt({} / z^2 + 1)", "z * ({} / z + {} / sqrt(x))"]
    return f"({rng.choice(forms).format(*(random_formula(rng, depth - 1) for _ in range(2)))})"


@pytest.mark.parametrize("positive", [[], [0]])
def test_the_usual_form_is_the_same_curve(positive):
    rng = np.random.default_rng(0)
    X, changed = rng.uniform([[0 if positive else -2], [-2]], 2, (2, 40)), 0
    for _ in range(600):
        text = random_formula(rng, 3)
        tree = expression_of(NOTATION.read(text).nodes)
        usual = phrased(tree, VOCABULARY, positive)
        before, after = (node_values(X, Batch.pack([nodes_of(e)]))[-1] for e in (tree, usual))
        is_tame = np.abs(before) < 1e3
        assert after[is_tame] == pytest.approx(before[is_tame], rel=1e-6, abs=1e-6), text
        changed += usual.size != tree.size
    assert changed > 200


def test_rows_on_a_lattice_resolve_only_half_as_many_cycles_as_it_has_steps():
    rng = np.random.default_rng(0)
    with_gaps = np.union1d([0, 120], rng.choice(120, 90)) / 120
    assert most_cycles_resolved(with_gaps) == pytest.approx(60, abs=1)
    assert most_cycles_resolved(np.append([0, 1], rng.random(78))) == 80
