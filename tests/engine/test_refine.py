import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import guarantees
from benchmarks.corpus import CORPUS, notation_for, read_lines, rockett_models
from benchmarks.laws import law_models, sample_law
from benchmarks.refine import outcome
from permprune_core.algebra.vocabulary import Vocabulary, without_double_signs
from permprune_core.refining.poles import RangeCheck, points_within
from permprune_core.trees.table import Table
from permprune_core.trees.tree import Batch, Tree
from permprune_native import native_backend
from tests.engine.calls import NUMPY, evaluate, predict, refine, table
from tests.engine.emulator.build import host_libraries

COULOMB = (
    "0.03842319171273877 - -2.287647247314*v/(1.21062541008*w)/1.081926941872"
    "*(6.340950965881*u/(1.233734965324*w))"
)


@pytest.fixture(scope="module")
def native():
    return native_backend(folder=host_libraries())


def rows_of(truth, noise=0.0, count=100, seed=0, low=1):
    rng = np.random.default_rng(seed)
    rows = table(**dict(zip("uvw", rng.uniform(low, 5, (3, count)), strict=True)))
    return replace(rows, y=predict(NUMPY, truth, rows) + rng.normal(0, noise, count))


def values(result):
    return sorted(each["value"] for each in result["constants"])


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("tree", "truth", "nodes", "constants"),
    [
        ("(u * 4.0) * 0.3", "1.2 * u", 3, [1.2]),
        ("u + u + u", "3 * u", 3, [3]),
        ("u * 2.4", "u * 2.5", 3, [2.5]),
        ("u * 2.99996 + v * 0.250003", "3 * u + v / 4", 7, [0.25, 3]),
        ("3.1415 * u^1.999", "pi * u^2", 5, [2, np.pi]),
    ],
)
@pytest.mark.skip_stand_in
@pytest.mark.slow_on_numpy
def test_constants_are_merged_refitted_and_rounded(backend, tree, truth, nodes, constants, noise):
    [result] = refine(backend, [tree], rows_of(truth, noise))
    assert (result["status"], result["nodes_after"], values(result)) == (
        "refined",
        nodes,
        constants,
    )


@pytest.mark.slow
@pytest.mark.skip_stand_in
def test_coulombs_law_in_any_units(backend):
    training, rows = (rows_of("8.99 * u * v / w^2", 0.05, 200, seed) for seed in (1, 2))
    [result] = refine(backend, [COULOMB], rows, training=training)
    assert result["tree"] == "8.99 * u * v / w^2"
    in_si = [replace(each, X=each.X * 1e-9, y=each.y * 1e12) for each in (rows, training)]
    [scaled] = refine(backend, [f"1e12 * ({COULOMB})"], in_si[0], training=in_si[1])
    assert scaled["tree"] == "8990000000000 * u * v / w^2"


@pytest.mark.slow
def test_a_column_without_effect_goes_and_the_others_are_ranked(backend):
    rows = rows_of("4 * u + v", 0.1)
    [result] = refine(backend, ["4 * u + v * (0.9 + 0.03 * w)"], rows)
    u, v, w = result["variables"]
    ends = (rows.X[:, 2].min(), rows.X[:, 2].max())
    assert (
        w == {"name": "w", "kept": False, "importance": 0, "range": ends}
        and u["kept"]
        and v["kept"]
    )
    # Shuffling adds twice the term's variance to the squared error.
    expected = [2 * 16 * rows.X[:, 0].var(), 2 * rows.X[:, 1].var()]
    assert [u["importance"], v["importance"]] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("loss", ["squared", "absolute", "log", "zero-one"])
@pytest.mark.slow_on_numpy
def test_every_loss_with_weights(backend, loss):
    rows = rows_of("3 * u - 3 * v", 0.7, 300)
    weight = np.resize([1.0, 2.0, 0.0], 300)
    y = np.where(weight, rows.y, -rows.y)  # the rows without weight would mislead
    rows = replace(rows, y=y if loss in ("squared", "absolute") else (y > 0) * 1.0, weight=weight)
    [result] = refine(backend, ["2 * u - 1.5 * v * (1 + 0.1 * w) + 0.1"], rows, loss=loss)
    assert [each["kept"] for each in result["variables"]] == [True, True, False]
    assert result["nodes_after"] <= 7 and result["loss_after"] < result["loss_before"]
    [scored] = evaluate(NUMPY, [result["tree"]], rows, loss=loss)
    assert result["loss_after"] == pytest.approx(scored["loss"])


def test_the_front_and_the_ways_to_choose_from_it(native):
    model = law_models("operon")[4]
    arguments = (native, [model.tree], model.validation, "operon", model.sample.training)
    [result] = refine(*arguments)
    front, sizes = result["front"], [point["nodes"] for point in result["front"]]
    assert sizes == sorted(set(sizes)) and sizes[0] == 1 and len(sizes) > 3
    assert result["tree"] in [point["tree"] for point in front if point["accepted"]]
    scored = evaluate(NUMPY, [point["tree"] for point in front], model.validation, "operon")
    for point, own in zip(front, scored, strict=True):
        assert (point["nodes"], point["loss"]) == (own["nodes"], pytest.approx(own["loss"]))
        assert point["q"] >= point["p"] and point["accepted"] == (point["q"] <= 0.05)

    [suggested], [small] = (refine(*arguments, choose=way) for way in ("suggested", 4))
    assert suggested["tree"] == front[result["suggested"]]["tree"]
    assert small["nodes_after"] == max(size for size in sizes if size <= 4)
    assert [each["code"] for each in small["warnings"]] == ["not_accepted"]


def test_the_kernels_give_numpys_very_results(kernels):
    model = rockett_models()[3]
    arguments = ([model.tree], model.validation)
    assert refine(kernels, *arguments) == refine(NUMPY, *arguments)


@pytest.mark.slow
def test_a_result_depends_on_neither_its_batch_nor_the_tiles(native):
    models = rockett_models(60)[:30:5]
    trees, rows = [model.tree for model in models], models[0].validation
    alone = [refine(native, [tree], rows)[0] for tree in trees]
    assert refine(replace(native, tile_bytes=2**17), trees, rows) == alone
    assert refine(native, trees[::-1], rows) == alone[::-1]


def test_a_strict_front_owes_nothing_to_the_validation_targets(native, monkeypatch):
    from permprune_core.refining import steps

    seen, original = [], steps.front_of

    def watched(task, entries, *others):
        seen.append([(entry.nodes.tobytes(), entry.training_loss) for entry in entries])
        return original(task, entries, *others)

    monkeypatch.setattr(steps, "front_of", watched)
    training, rows = (rows_of("8.99 * u * v / w^2", 0.5, 100, seed) for seed in (1, 2))
    for y in (rows.y, rows.X[:, 0]):
        tree = "u * v + 3 * sin(w) + 0.001 * v"
        refine(native, [tree], replace(rows, y=y), training=training, strict=True)
    assert seen[0] == seen[1] and len(seen[0]) > 3


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        ("1 / (u * u + 1)", "2 / (u * u + 0.5)", True),
        ("1 / (u * u + 1)", "0.001 / (u - 0.3)", False),
        ("1 / (u * u + 1)", "1e-9 / ((u - 0.3) * (u - 0.3))", False),
        ("1 / (u * u + 1)", "1e-9 * (u - 0.3)^-2", False),
        ("sin(u)", "1e-9 * tan(u)", False),
        ("sqrt(u + 3)", "sqrt(u + 1.9)", False),
        ("1 / (u - 0.3)", "0.9 / (u - 0.3)", True),
        ("sin(u - 0.3) / (u - 0.3)", "(sin(u - 0.3) + 0.0001) / (u - 0.3)", False),
    ],
)
def test_new_poles_and_nans_are_found(backend, before, after, passes):
    read = notation_for("infix", table(u=[0])).read
    old, new = (Batch.pack([read(text).nodes]) for text in (before, after))
    points = points_within(table(u=[-2, 5]), 2048, 0)
    check = RangeCheck(backend, points, old, old, np.array([-1.0, 1.0]))
    assert check.passes(new, closely=True).tolist() == [passes]


def test_a_pole_between_the_rows_is_not_fitted_even_if_it_is_the_truth(native):
    u = np.append(np.linspace(-2, -0.5, 50), np.linspace(0.5, 2, 50))
    [result] = refine(native, ["u / (u * u + 0.1)"], table(u=u, y=1 / u), choose="suggested")
    for point in result["front"]:
        assert np.abs(predict(NUMPY, point["tree"], table(u=np.linspace(-2, 2, 4001)))).max() < 20


@pytest.mark.parametrize("count", [1, 12])
def test_on_few_rows_only_the_same_output_is_accepted(native, count):
    [result] = refine(native, ["2 * u * 1.2 + 0.001"], rows_of("2.5 * u", count=count))
    assert result["tree"] == "2.4 * u + 0.001"
    assert "few_rows" in [each["code"] for each in result["warnings"]]


@pytest.mark.parametrize(
    "tree",
    [
        "u",
        "0",
        "nan",
        "u < v",
        "sqrt(-u)",
        "1 / (u - u)",
        "1e308 * u * 1e308",
        "1e-308 * u / 1e308 / (1e-300 * v)^3",
        "exp(exp(exp(u)))",
        "u^1e300 + 2^u + (-2)^v",
        "Piecewise((2 * u, u < 3), (v * 1.5, True)) + Max(u, v, 2.2)",
        "gamma(u) + mod(v, 0.7) + floor(3.3 * w)",
    ],
)
@pytest.mark.parametrize("truth", ["2 * u", "0 * u", "1e200 * u"])
def test_odd_trees_and_targets_come_back_no_larger(native, tree, truth):
    rows = rows_of(truth)
    [result] = refine(native, [tree], rows, training=rows_of(truth, seed=1))
    [scored] = evaluate(NUMPY, [result["tree"]], rows)
    assert scored["nodes"] == result["nodes_after"] <= result["nodes_before"]


def test_deep_and_explosive_trees_are_bounded(native):
    rows = rows_of("u", count=30)
    product = " * ".join(f"(u + v + {k}.5)" for k in range(150))
    nested = "sin(" * 3000 + "u" + " + v)" * 3000
    rows = replace(rows, y=predict(NUMPY, nested, rows))
    explosive, deep = refine(
        native, [f"log({product})", nested], rows, permutations=200, fit="data"
    )
    assert explosive["nodes_after"] < 900 and deep["nodes_after"] <= deep["nodes_before"]


def test_the_corpus_laws_are_rebuilt_by_their_recipe():
    for line in read_lines(CORPUS / "laws.jsonl")[::7]:
        sample = sample_law(line["law"], line["columns"], line["seed"], line["noise"])
        assert sample.validation.y[0] == pytest.approx(line["first_validation_y"])


@pytest.mark.slow
def test_most_corpus_laws_are_recovered(native):
    found = outcome(native, law_models("operon"), "squared")
    assert found.chosen.cut > 0.58 and found.chosen.harm < 0.03 and found.digits <= 3
    assert found.chosen.laws >= 0.57 and found.suggested.laws >= 0.7


@pytest.mark.slow
def test_standard_errors_cover_the_truth(native):
    share, count = guarantees.coverage(native, "squared", 40)
    assert count > 60 and share > 0.88


def test_constants_that_are_far_off_do_not_cost_the_form(native):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (600, 2))
    y = 9.5 * X[:, 0] - 3.5 * np.exp(2.4 * X[:, 1]) + rng.normal(0, 0.05, 600)
    rows = [Table(X[part], y[part], names=("u", "v")) for part in np.split(np.arange(600), 2)]
    result = guarantees.refined(native, "11.4 * u - 4.2 * exp(2.9 * v)", rows, "squared")
    assert values(result) == pytest.approx([2.4, 3.5, 9.5], rel=0.01)


def test_a_constant_that_changes_sign_leaves_no_double_sign(native):
    rows, tree = (
        rows_of("3 * u - 2 * sin(v) / w + 0.5", 0.01, 200),
        "3 * u + -2 * sin(v) / w - -0.5",
    )
    notation = notation_for("infix", rows)
    nodes = notation.read(tree).nodes
    tidy = without_double_signs(nodes, Vocabulary.for_tree(nodes, []))
    assert notation.write(Tree(tidy)) == "3.0 * u - 2.0 * sin(v) / w + 0.5"
    [result] = refine(native, [tree.replace("-2", "2")], rows, training=rows)
    assert not any(signs in point["tree"] for point in result["front"] for signs in ("+ -", "- -"))


def test_columns_that_no_tree_reads_cost_little_memory_and_change_nothing(native):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 5, (100, 10_000))
    rows = Table(X, 2 * X[:, 7] / (X[:, 40] - 3.01) + rng.normal(0, 0.1, 100))
    tree = "2.1 * x7 / (x40 - 3.01) + 0.01 * sin(x9)"
    tracemalloc.start()
    [wide] = refine(native, [tree], rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * X.nbytes and "x40 = 3.01" in wide["warnings"][-1]["message"]
    assert refine(native, [tree, "x8 + x3"], replace(rows, X=X[:, :41]))[0] == wide
