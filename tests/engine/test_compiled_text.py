"""The compiled reader and printer give what Python's give, or leave a text to them."""

import random

import numpy as np
import pytest

from benchmarks.corpus import library_models, notation_for, rockett_models
from permprune_core.text.compiled import Grammar
from permprune_native import native_backend
from tests.engine.calls import table
from tests.engine.emulator.build import host_libraries
from tests.engine.test_formats import CASES, SEEDS, mutated

PIECES = [
    *"x z θ x0 X1 x₀ pi E 2 1. .5 1e3 1e 1.5f0 1d1 1/2 1e999 1e-999 5e-324 inf nan 0x1 1_0".split(),
    *"( ( ) ) , + - - * / ^ ** < <= == != = & | ~ sin( add( Max( log( neg( sin add and".split(),
    *["(+ ", "(sin ", "(- ", " ", " ", "\n", "\xa0", "\x1c", "\0", "\ud800", "²", "٣", "np.e("],
]


@pytest.fixture(scope="module")
def compiled():
    return native_backend(folder=host_libraries()).text


def outcomes(dialect, texts, rows, compiled):
    notation = notation_for(dialect, rows)
    forest = notation.read_all(texts, compiled)
    fields = [name for name in forest.formulas.nodes.dtype.names if name != "label"]
    written = notation.write_all(forest.formulas, forest.formulas.ids, compiled)
    found = {number: error.message for number, error in forest.errors.items()}
    for (number, tree), text in zip(forest.trees(), written, strict=True):
        nodes = repr(tree.nodes[fields].tolist())
        found[number] = (nodes, tree.spellings(), list(forest.notices.get(number, ())), text)
    return [found[number] for number in range(len(texts))]


def assert_alike(dialect, texts, rows, compiled):
    theirs = outcomes(dialect, texts, rows, None)
    for text, ours, expected in zip(
        texts, outcomes(dialect, texts, rows, compiled), theirs, strict=True
    ):
        assert ours == expected, text
    return theirs


@pytest.mark.parametrize("system", ["gplearn", "deap", "operon", "rockett"])
def test_compiled_code_reads_the_corpus_as_python_does(compiled, system):
    models = rockett_models() if system == "rockett" else library_models(system)
    for model in models[::3]:
        assert_alike(model.dialect, [model.tree], model.validation, compiled)
    grammar = notation_for(models[0].dialect, models[0].validation).GRAMMAR
    assert np.mean(compiled.scan([model.tree for model in models], grammar).lengths > 0) > 0.8


def test_compiled_code_reads_the_cases_as_python_does(compiled):
    for case in (case for case in CASES if isinstance(case["tree"], str)):
        rows = table(**dict(zip(case["columns"], np.zeros((99, 1)), strict=False)))
        assert_alike(case["dialect"], [case["tree"]], rows, compiled)


@pytest.mark.parametrize("dialect", ["gplearn", "deap", "operon", "pysr", "lisp", "infix"])
@pytest.mark.parametrize("names", [("x", "z", "θ"), ("z", "X0", "x", "2", "x + z", "sin")])
def test_compiled_code_reads_any_jumble_as_python_does(compiled, dialect, names):
    rng = random.Random(0)
    texts = ["".join(rng.choices(PIECES, k=rng.randint(1, 7))) for _ in range(6000)]
    texts += [mutated(rng, SEEDS[dialect][0]) for _ in range(1000)]
    texts += ["-2^x", "- 2^x", "- 2", "x^-2^x", "-2**-x", "1 < x & z < 2", "x - -2", "(-x)", "-.5"]
    found = assert_alike(dialect, texts, table(**{name: [0] for name in names}), compiled)
    assert sum(not isinstance(each, str) for each in found) > 150  # not all are errors


def test_the_compiled_reader_gives_each_number_pythons_value(compiled):
    rng = np.random.default_rng(0)
    texts = list(map(repr, (rng.normal(size=500) * 10.0 ** rng.integers(-320, 308, 500)).tolist()))
    texts += "5. .5 -.5e1 007 1E+3 -0.0 1e400 1e-400 4.9e-324 1e99999999999999999999 0e999".split()
    texts += ["0." + "0" * 400 + "1e401", "9007199254740993", "2.4703282292062328e-324"]
    assert compiled.scan(texts, Grammar.INFIX).lengths.all()  # none is left to Python's parser
    nodes = notation_for("operon", table(x=[0])).read_all(texts, compiled).formulas.nodes
    assert list(map(repr, nodes["value"].tolist())) == [repr(float(each)) for each in texts]
