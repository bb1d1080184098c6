"""`evaluate` and the fitting of constants beside pyoperon, which computes in float32."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyoperon

import permprune
from benchmarks.printing import print_header, print_row
from benchmarks.timing import seconds
from permprune_core.trees.arrays import Floats

TREES, NODES, STEPS = 1000, 40, 5
ARITHMETIC = ("({} + {})", "({} - {})", "({} * {})", "({} / {})")
FUNCTIONS = (*ARITHMETIC, "sin({})", "cos({})", "exp({})", "tanh({})")
_NAMES = [f"X{number}" for number in range(1, 6)]


def _tree(rng: np.random.Generator, nodes: int, forms: tuple[str, ...]) -> str:
    """Returns a tree as Operon has them, in which each variable has a weight."""
    if nodes <= 2:
        return f"({rng.uniform(0.2, 1):.4f} * {rng.choice(_NAMES)})"
    form, left = str(rng.choice(forms)), int(rng.integers(1, nodes - 1))
    sizes = [nodes - 1] if form.count("{}") == 1 else [left, nodes - 1 - left]
    return form.format(*(_tree(rng, size, forms) for size in sizes))


def _times(texts: list[str], X: Floats, y: Floats) -> Iterator[tuple[str, float, float]]:
    """Yields our seconds and pyoperon's. Ours include reading the text, and theirs do not."""
    cells = np.asfortranarray(np.column_stack([X, y]), np.float32)  # pyoperon keeps no copy
    data = pyoperon.Dataset(cells)
    *inputs, target = sorted(data.Variables, key=lambda each: each.Index)
    hashes = {name: each.Hash for name, each in zip(_NAMES, inputs, strict=True)}
    rows, problem = pyoperon.Range(0, len(y)), pyoperon.Problem(data)
    problem.TrainingRange, problem.Target, problem.InputHashes = rows, target, [*hashes.values()]
    trees = [_with_weights(pyoperon.InfixParser.Parse(text, hashes)) for text in texts]
    outputs = np.empty(len(trees) * len(y), np.float32)

    def ours(**options: Any) -> list[permprune.EvaluateResult]:
        return permprune.evaluate(texts, X, y, dialect="operon", backend="cpu", **options)

    pyoperon.EvaluateTrees(trees, data, rows, outputs)
    with np.errstate(all="ignore"):
        theirs = np.square(outputs.reshape(len(trees), -1) - y).mean(axis=1)
    losses = np.array([each.loss for each in ours()], float)
    assert np.isclose(losses, theirs, rtol=0.01).mean() > 0.7, "the two must compute the same"
    yield (
        "Evaluating",
        seconds(ours),
        seconds(lambda: pyoperon.EvaluateTrees(trees, data, rows, outputs)),
    )

    table, random = pyoperon.DispatchTable(), pyoperon.RandomGenerator(np.uint64(0))
    solver = pyoperon.LMOptimizer(table, problem, STEPS, len(y))
    fit = pyoperon.CoefficientOptimizer(solver)
    fitting = lambda: ours(fit_steps=STEPS), lambda: [fit(random, tree) for tree in trees]
    yield f"Fitting, {STEPS} steps", seconds(fitting[0]), seconds(fitting[1])


def _with_weights(tree: Any) -> Any:
    """Returns a parsed tree with each `c * X` as one node, as Operon's own search makes them."""
    nodes: list[Any] = []
    for node in tree.Nodes:
        if node.Type.name == "Mul" and {(e.IsConstant, e.IsVariable) for e in nodes[-2:]} == {
            (True, False),
            (False, True),
        }:
            weight, node = sorted((nodes.pop(), nodes.pop()), key=lambda each: each.IsVariable)
            node.Value = weight.Value
        nodes.append(node)
    return pyoperon.Tree(nodes).UpdateNodes()


def report() -> None:
    print_header("Work", "Operators", "Rows", "permprune", "pyoperon", "Ratio")
    for name, forms in (("Arithmetic", ARITHMETIC), ("With functions", FUNCTIONS)):
        for count in (200, 5000):
            rng = np.random.default_rng(0)
            X, texts = (
                rng.uniform(1, 2, (count, len(_NAMES))),
                [_tree(rng, NODES, forms) for _ in range(TREES)],
            )
            for work, ours, theirs in _times(texts, X, X[:, 0] * np.sin(X[:, 1])):
                times = (f"{1000 * each:.0f} ms" for each in (ours, theirs))
                print_row(work, name, f"{count:,}", *times, f"{ours / theirs:.2f}")
