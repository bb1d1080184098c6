import random

import numpy as np
import pytest

from benchmarks.corpus import library_models, notation_for
from permprune_core.algebra.expressions import expression_of, nodes_of
from permprune_core.algebra.simplifying import Simplifier
from permprune_core.algebra.vocabulary import Vocabulary, built_in_arithmetic
from permprune_core.trees.tree import Tree
from tests.engine.calls import NUMPY, predict, prune, refine, table

rng = np.random.default_rng(0)
ROWS = table(**dict(zip("uvw", rng.uniform(2, 3, (3, 30)), strict=True)), y=rng.normal(size=30))


def simplified(text, dialect="infix", expands=False):
    notation = notation_for(dialect, ROWS)
    nodes = notation.read(text).nodes
    vocabulary = Vocabulary.for_tree(nodes, built_in_arithmetic(notation.scope))
    form = Simplifier(vocabulary, {0, 1, 2}, expands).simplified(expression_of(nodes))
    return notation.write(Tree(nodes_of(form), notation.scope.labels))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(u * 4.0) * 0.3", "1.2 * u"),
        ("u + u + u", "3.0 * u"),
        ("u * v / (2 * u) + 1 - 1", "0.5 * v"),
        ("u * v + u * w", "u * (v + w)"),
        ("2.5 * u + 2.5 * v", "2.5 * (u + v)"),
        ("(2 * u + 4) / (u + 2)", "2.0"),
        ("u * u * u * u", "u^4.0"),
        ("-(u - v) * w", "w * (v - u)"),
        ("3 * exp(u + 0) * exp(v) / exp(u)", "3.0 * exp(v)"),
        ("sqrt(4 * u) * sqrt(u * v)", "2.0 * u * sqrt(v)"),
        ("cos(-u) + sin(-v) + log(exp(w))", "w - sin(v) + cos(u)"),
        ("aq(u, w) + aq(v, -w)", "aq(u + v, w)"),
        ("2 * (u < v + 0 * w)", "2.0 * (u < v)"),
    ],
)
def test_rules(text, expected):
    assert simplified(text) == expected


def test_expanding_cancels_what_brackets_hide():
    assert simplified("(u + v) * (u - v) + v * v", expands=True) == "u^2.0"


def test_deap_gets_no_operator_that_its_tree_lacks():
    assert simplified("vadd(u, vadd(u, u))", "deap") == "vadd(u, vadd(u, u))"
    assert simplified("vadd(u, vmul(vmul(u, -2), 2))", "deap") == "vmul(-3.0, u)"


def random_formula(draw, depth):
    if not depth or draw.random() < 0.1:
        return draw.choice(["u", "v", "w", "u", "1", "2", "(-1)", "0.5", "0"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (u + abs({})))", "(-{})"]
    forms += [
        "aq({}, {})",
        "({})^2",
        "cos({})",
        "tanh({})",
        "exp(sin({}))",
        "sqrt(u * exp(cos({})))",
    ]
    form = draw.choice(forms)
    return form.format(*(random_formula(draw, depth - 1) for _ in range(form.count("{}"))))


@pytest.mark.parametrize("expands", [False, True])
def test_random_formulas_keep_their_values(expands):
    draw = random.Random(0)
    for text in (random_formula(draw, 4) for _ in range(200)):
        after, before = (predict(NUMPY, t, ROWS) for t in (simplified(text, expands=expands), text))
        np.testing.assert_allclose(after, before, rtol=1e-7, atol=1e-7, err_msg=text)


def test_a_guard_that_fires_is_not_cancelled(backend):
    rows = table(u=np.resize([0, 1, 2], 30), v=ROWS.X[:, 1], y=ROWS.y)
    tree = "mul(mul(div(mul(u, v), u), 2), 3)"
    [result] = refine(
        backend,
        [tree],
        table(**{"u": rows.X[:, 0], "v": rows.X[:, 1]}, y=predict(NUMPY, tree, rows, "gplearn")),
        "gplearn",
        fit="none",
    )
    assert result["nodes_after"] == 7 and result["loss_after"] < 1e-25


def test_corpus_models_keep_their_pruned_loss():
    for model in library_models("operon")[::5]:
        arguments = (NUMPY, [model.tree], model.validation, "operon")
        [pruned], [rewritten] = prune(*arguments), refine(*arguments, fit="none")
        assert rewritten["nodes_after"] <= pruned["nodes_after"]
        assert rewritten["loss_after"] == pytest.approx(pruned["loss_after"], rel=1e-6)
