"""What is written must be the tree that was tested."""

import numpy as np
import pytest

from benchmarks.corpus import notation_for
from permprune_core.trees.tree import Tree
from tests.engine.calls import NUMPY, evaluate, prune, refine, table

U = np.linspace(1, 5, 200)
Y = 2 * U + 1 + np.random.default_rng(0).normal(0, 0.1, 200)


@pytest.mark.parametrize(
    ("dialect", "text", "changed"),
    [
        ("infix", "2.50 * u + pi", "2.50 * u + 7.0"),
        ("infix", "1e0 * u + 0", "1e0 * u + 7.0"),
        ("gplearn", "add(mul(2.500, u), 0.100)", "add(mul(2.500, u), 7.0)"),
        ("lisp", "(+ (* 5/2 u) 1d0)", "(+ (* 5/2 u) 7.0)"),
        ("pysr", "(2.5f0 * u) + 1f0", "(2.5f0 * u) + 7.0"),
    ],
)
def test_a_spelling_holds_only_for_the_value_that_it_spells(dialect, text, changed):
    notation = notation_for(dialect, table(u=U))
    tree = notation.read(text)
    nodes = tree.nodes.copy()
    nodes["value"][-2] = 7
    assert (notation.write(tree), notation.write(Tree(nodes, tree.labels))) == (text, changed)


def test_refitted_constants_are_written_with_their_new_values(backend):
    rows, training = table(Y[::2], u=U[::2]), table(Y[1::2], u=U[1::2])
    [result] = refine(backend, ["2.0137*u + 0.9871"], rows, training=training, fit="model")
    values = [each["value"] for each in result["constants"]]
    assert values != [2.0137, 0.9871] and result["tree"] == "{:g} * u + {:g}".format(*values)
    for point in result["front"]:
        assert evaluate(NUMPY, [point["tree"]], rows)[0]["loss"] == point["loss"]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("u^(u^2)", "u^(u^2)"),
        ("u**u**2", "u**(u**2)"),
        ("(u^u)^2", "(u^u)^2"),
        ("exp(-u^2)", "exp(-(u^2))"),
        ("1 - u^2", "1 - u^2"),
    ],
)
def test_powers_are_written_so_that_excel_and_matlab_group_them_alike(backend, text, written):
    [result] = prune(backend, [f"{text} + 0"], table(Y, u=U), rule="identical")
    [shown] = evaluate(backend, [text], table(u=U), outputs=["infix"])
    assert (result["tree"], shown["outputs"]["infix"]) == (written, written.replace("**", "^"))
