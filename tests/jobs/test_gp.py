"""The GP job, from Python and from the command line."""

from pathlib import Path
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import permprune
from benchmarks.corpus import FUNCTIONS
from permprune_core.trees.splitting import set_aside
from permprune_core.trees.table import Table
from permprune_jobs import run_gp, sample_function
from permprune_jobs._gp.settings import ROCKETT_OPERATORS, GPSettings
from permprune_jobs._gp.trees import Alphabet
from permprune_jobs._gp.units import Units

ROWS = sample_function("quartic")
DIABETES = load_diabetes(as_frame=True, scaled=False).frame


def recording(calls):
    def recorder(name):
        def call(sent, *arguments, **options):
            calls.append((name, sent, arguments))
            return getattr(permprune, name)(sent, *arguments, **options)

        return call

    return SimpleNamespace(evaluate=recorder("evaluate"), prune=recorder("prune"))


def outputs(expressions, X):
    reading = Alphabet(ROCKETT_OPERATORS, X.shape[1]).reading | {"predictions": True}
    results = permprune.evaluate([tree.packed() for tree in expressions], X, **reading)
    assert not any(result.error for result in results)
    return np.array([result.predictions for result in results])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_functions_are_those_of_the_corpus(name):
    function, low, high = FUNCTIONS[name]
    parts = sample_function(name, 3, 100)
    assert [len(y) for _, y in parts] == [100, 20, 1000]
    for X, y in parts:
        assert low <= X.min() and X.max() <= high
        np.testing.assert_allclose(y, function(X[:, 0]), atol=1e-12)


def test_variation_keeps_trees_whole():
    rng, trees = Random(0), Alphabet(ROCKETT_OPERATORS, 3)
    pool = [trees.random_of_size(size, rng) for size in range(1, 40)]
    assert [len(tree.codes) for tree in pool] == list(range(1, 40))
    for _ in range(500):
        pool.append(trees.mutated(trees.crossed(*rng.sample(pool, 2), 0.9, rng), 4, rng))
    assert len(outputs(pool, np.ones((1, 3)))) == len(pool)
    assert {c for tree in pool for c in tree.constants} == {n / 10 for n in range(1, 11)}
    points = [trees.crossover_point(pool[30], 0.9, rng) for _ in range(4000)]
    assert np.mean([trees.arity[pool[30].codes[at]] > 0 for at in points]) == pytest.approx(
        0.9, abs=0.02
    )


def test_a_generation_is_one_call_and_only_the_last_pruning_sees_the_validation_rows():
    calls = []
    result = run_gp(*ROWS, service=recording(calls), evaluations=1000, node_limit=20, prune_every=4)
    *during, _, (last, _, (table, _)) = calls
    assert [len(sent) for name, sent, _ in during if name == "evaluate"] == [100] + [90] * 10
    assert [at for at, (name, _, _) in enumerate(during) if name == "prune"] == [4, 9]
    assert all(len(tree["codes"]) <= 20 for _, sent, _ in during for tree in sent)
    assert all(np.array_equal(rows[0].X, ROWS[0][0]) for _, _, rows in during)
    assert last == "prune" and np.array_equal(table.X, ROWS[1][0]) and result.evaluations == 1000


def test_it_learns_and_its_formulas_give_the_stated_losses():
    result = run_gp(*ROWS, evaluations=4000, node_limit=40)
    before, after = permprune.evaluate([result.original, result.tree], *ROWS[2], dialect="infix")
    assert (before.loss, after.loss) == (result.holdout.loss_before, result.test_loss)
    assert (before.nodes, after.nodes) == (result.nodes_before, result.nodes_after)
    assert result.test_loss < 0.1 * ROWS[2][1].var()


def test_standard_units_are_written_back_exactly_and_counted():
    rng, rows = Random(0), Table(DIABETES.to_numpy()[:, :-1], DIABETES["target"].to_numpy())
    trees = Alphabet(ROCKETT_OPERATORS, 10)
    units = Units(rows, GPSettings(standardise=True))
    pool = [trees.random_of_size(n, rng) for n in range(1, 40)]
    standard, restored = units.applied(rows), list(map(units.restored, pool))
    assert standard.X.std(axis=0).min() >= 0.25 and standard.X.std(axis=0).max() <= 4
    expected = units.offset + units.spread * outputs(pool, standard.X)
    np.testing.assert_array_equal(outputs(restored, rows.X), expected)
    assert list(map(units.written_size, pool)) == [len(tree.codes) for tree in restored]


def test_rows_set_aside_take_the_same_share_of_each_class():
    classes = np.repeat([0, 1, 2], [80, 19, 1])
    kept, spared = set_aside(100, 0.2, 0, classes)
    assert sorted([*kept, *spared]) == list(range(100))
    assert np.bincount(classes[spared], minlength=3).tolist() == [16, 3, 0]


@pytest.mark.parametrize("extra", [(), ("--prune-every", 3)])
def test_a_real_server_gives_the_same_result(command, url, extra):
    flags = ("gp", "--function", "french", "--evaluations", 800, "--seed", 5, "--json", *extra)
    here = command(*flags)
    assert command(*flags, "--url", url) == here != command(*flags, "--seed", 6)
    assert {"original", "evaluations", "test_loss", "tree", "edits"} <= here.keys()


def test_a_users_table_in_its_own_units(command):
    table = DIABETES.rename(columns={"bmi": "body mass (kg/m²)"}).assign(note="seen")
    table.to_csv("data.csv", index=False, sep=";", decimal=",")
    flags = ("--evaluations", 800, "--node-limit", 60, "--out", "f.txt", "--report", "r.html")
    result = command("gp", "--data", "data.csv", *flags, "--json")
    assert result["nodes_before"] <= 60 and result["test_loss"] < 0.8 * table["target"].var()
    assert "<svg" in Path("r.html").read_text(encoding="utf-8")
    lines = command("predict", "f.txt", "data.csv", "--dialect", "infix").stdout.split()[1:]
    assert np.corrcoef(np.array(lines, dtype=float), table["target"])[0, 1] > 0.5
    shown = command("gp", "--data", "data.csv", *flags)
    assert result["original"] in shown.stdout and result["tree"] in shown.stdout
    assert "Left out, as text or empty: 'note'" in shown.stderr


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("a,y\n" + "1,2\n" * 20, ("--function", "uy5"), "either --function or --data"),
        ("a,y\n" + "1,2\n" * 20 + ",3\n", (), "row 22, column 'a'"),
        ("a,y\n1,2\n", (), "has 1 rows"),
        ("a,y\n" + "u,2\n" * 20, (), "no column of numbers"),
        ("a,y\n" + "1,2\n" * 20, ("--target", "z"), "no column 'z'"),
        ("a,y\n" + "1,2\n" * 20, ("--node-limit", 0), "node_limit"),
        ("a,y\n" + "1,2\n" * 20, ("--out", "data.csv"), "would be overwritten"),
    ],
)
def test_bad_input_gets_its_cause(command, text, flags, message):
    Path("data.csv").write_text(text)
    assert message in command("gp", "--data", "data.csv", *flags, status=2).stderr
