"""The rules' behaviour on trees whose right answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import false_discovery_control

from benchmarks.corpus import library_models, notation_for
from permprune_core.backend.flips import Outcome, plan_for
from permprune_core.pruning.formulas.judge import FormulaJudge
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.stats.permutation import p_values
from permprune_core.trees.options import Options
from permprune_core.trees.tree import Batch
from tests.engine.calls import NUMPY, compare, predict, prune, table


def noisy_line(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(1, 3, (2, rows))
    return table(x=x, z=z, y=2 * x + rng.normal(0, 0.2, rows))


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("x * 1", "x"),
        ("(x + z) - z", "x"),
        ("-(-x) + (z - z)", "x"),
        ("x * (0.1 + 0.2)", "x * 0.30000000000000004"),
        ("z * 0 * -1", "0"),
        ("if_then_else(z > -50, x, z * z)", "x"),
        ("Piecewise((x, (z > 2) & (x < 50)), (z, True))", "Piecewise((x, z > 2), (z, True))"),
        ("Max(x, 0, -z) * z", "x * z"),
    ],
)
def test_identical_edits(backend, tree, expected):
    [result] = prune(backend, [tree], noisy_line(30), rule="identical")
    assert result["tree"] == expected
    assert {(e["evidence"], e["p"], e["q"]) for e in result["edits"]} == {("identical", None, None)}


def test_a_negligible_term_goes_by_test_and_a_real_one_stays(backend):
    dead, real = prune(backend, ["2 * x + 0.001 * z", "2 * x"], noisy_line(100))
    assert (dead["tree"], real["status"]) == ("2 * x", "unchanged")
    [edit] = dead["edits"]
    assert edit["evidence"] == "noninferior" and 0 < edit["p"] <= edit["q"] <= 0.05


def test_a_boolean_takes_its_majority_and_is_never_swapped_for_a_number(backend):
    rows = table(x=np.linspace(1, 2, 30), y=np.ones(30))
    [result] = prune(backend, ["not_(lt(add(x, x), 0.5))"], rows, "deap")
    assert result["tree"] == "True"
    [result] = prune(backend, ["if_then_else(lt(x, 9), 1.0, x)"], rows, "deap", explain=True)
    assert result["tree"] == "1.0"
    assert (0, 1) not in [(each["node"], each["source"]) for each in result["proposals"]]


@pytest.mark.parametrize(
    ("rows", "tree", "warned"),
    [
        (9, "2 * x * 1 + 1e-5 * z", True),
        (10, "2 * x + 1e-5 * z", True),
        (19, "2 * x + 1e-5 * z", True),
        (20, "2 * x", False),
    ],
)
def test_few_rows_limit_the_edits(backend, rows, tree, warned):
    [result] = prune(backend, ["2 * x * 1 + 1e-5 * z"], noisy_line(rows))
    assert (result["tree"], "few_rows" in codes(result)) == (tree, warned)


def test_below_ten_rows_the_warning_names_the_rule_that_will_edit(backend):
    [result] = prune(backend, ["2 * x * 1"], noisy_line(5))
    assert 'rule="identical"' in result["warnings"][0]["message"]
    assert prune(backend, ["2 * x * 1"], noisy_line(5), rule="identical")[0]["tree"] == "2 * x"


def test_outliers_buy_no_room_to_prune_real_structure(backend):
    rng = np.random.default_rng(1)
    x, z = rng.uniform(-1, 1, (2, 400))
    y = x + 0.5 * z + rng.normal(0, 0.05, 400)
    y[::20] += rng.choice([-60, 60], 20)
    [result] = prune(backend, ["x + 0.5 * z"], table(x=x, z=z, y=y))
    assert result["status"] == "unchanged"
    # The same edit passes when the allowance is not capped.
    assert compare(backend, (x + 0.5 * z - y) ** 2, [(x - y) ** 2])[0] < 0.01


@pytest.mark.parametrize("raised", [0, 1])
def test_a_term_on_a_rare_flag_is_kept(backend, raised):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, flag = rng.uniform(0, 1, 50), np.arange(50) < raised
        rows = table(x=x, flag=flag, y=x + 5 * flag + rng.normal(0, 0.1, 50))
        assert prune(backend, ["x + 5 * flag"], rows)[0]["status"] == "unchanged"


def test_missing_values_allow_identical_edits_only(backend):
    rows = noisy_line(100)
    rows.X[3, 1] = np.nan
    touched, untouched = prune(backend, ["2 * x * 1 + 1e-5 * z", "2 * x + 1e-5 * x"], rows)
    assert (touched["tree"], touched["loss_before"]) == ("2 * x + 1e-5 * z", None)
    assert codes(touched) == ["non_finite"]
    assert (untouched["tree"], codes(untouched)) == ("2 * x", [])


def test_an_identical_edit_keeps_nan_where_it_was(backend):
    rows = noisy_line(40)
    rows.X[3, 1] = np.nan
    [result] = prune(backend, ["x + (z - z)"], rows)
    np.testing.assert_array_equal(
        np.isnan(predict(NUMPY, result["tree"], rows)), np.isnan(rows.X[:, 1])
    )


def test_the_guard_keeps_a_term_that_matters_just_outside_the_rows(backend):
    rows = noisy_line(60)
    [result] = prune(backend, ["2 * x + Max(0, x - 3.01) * 100"], rows, explain=True)
    assert result["status"] == "unchanged"
    [dropping] = [each for each in result["proposals"] if (each["node"], each["source"]) == (0, 1)]
    assert (dropping["decision"], dropping["p"]) == ("guarded", 1)


def test_edits_that_are_harmless_alone_are_not_all_made(backend):
    rows = noisy_line(30)
    [result] = prune(backend, ["Max(x + 0 * z, x - 1 * z * 0)"], rows, rule="identical")
    assert result["tree"] == "x"
    # Either factor may become anything while the other is 0, but not both.
    [result] = prune(backend, ["(z * 0 + 0) * (x * 0 + 0) + x"], rows, rule="identical")
    assert result["tree"] == "x"
    rng = np.random.default_rng(2)
    x, z = rng.uniform(-1, 1, (2, 3000))
    term = "0.06 * z"
    rows = table(x=x, z=z, y=x + 0.12 * z + rng.normal(0, 0.25, 3000))
    [result] = prune(backend, [f"(x / 2 + {term}) + (x / 2 + {term})"], rows, explain=True)
    assert "deferred" in [each["decision"] for each in result["proposals"]]
    assert result["loss_before"] < result["loss_after"] < 1.05 * result["loss_before"]


@pytest.mark.slow
def test_a_tree_2000_levels_deep_takes_a_few_rounds(backend):
    tree = "add(mul(" * 1000 + "x" + ", 1), z)" * 1000
    rows = noisy_line(20)
    rows = table(x=rows.X[:, 0], z=rows.X[:, 1], y=predict(NUMPY, tree, rows, "deap"))
    [result] = prune(backend, [tree], rows, "deap", explain=True, permutations=200)
    assert result["tree"] == "add(" * 1000 + "x" + ", z)" * 1000
    assert max(each["round"] for each in result["proposals"]) == 2


def test_explained_q_values_are_scipys_for_each_round(backend):
    [result] = prune(
        backend, ["2 * x + 0.001 * sqrt(z * 1) - 0.002 * x * z"], noisy_line(80), explain=True
    )
    tested = [each for each in result["proposals"] if each["p"] is not None]
    assert len({each["round"] for each in tested}) > 1
    for number in {each["round"] for each in tested}:
        p, q = np.array([(each["p"], each["q"]) for each in tested if each["round"] == number]).T
        np.testing.assert_array_equal(q, false_discovery_control(p))
    applied = [each["node"] for each in result["proposals"] if each["decision"] == "applied"]
    assert sorted(applied) == sorted(edit["node"] for edit in result["edits"])


def test_holdout_is_one_test_and_plays_no_part_in_pruning(backend):
    tree, rows, holdout = "2 * x + 0.004 * z", noisy_line(100), noisy_line(60, seed=1)
    [plain] = prune(backend, [tree], rows, loss="absolute")
    [held] = prune(backend, [tree], rows, holdout=holdout, loss="absolute")
    assert held["edits"] == plain["edits"] != []
    before, after = (abs(predict(NUMPY, t, holdout) - holdout.y) for t in (tree, held["tree"]))
    p = compare(NUMPY, before, [after])[0, 0]
    expected = {"loss_before": before.mean(), "loss_after": after.mean(), "p": p}
    assert held["holdout"] == pytest.approx(expected)


def test_warnings(backend):
    rows = noisy_line(40)
    assert codes(prune(backend, ["z * z"], rows)[0]) == ["no_better_than_constant"]
    assert codes(prune(backend, ["2 * x"], rows, permutations=50)[0]) == ["low_power"]
    assert codes(prune(backend, ["2 * x"], rows, permutations=50, correction="none")[0]) == []
    assert codes(prune(backend, ["2 * x"], rows, permutations=70)[0]) == []
    assert codes(prune(backend, ["2 * x"], rows, permutations=70, correction="by")[0]) == [
        "low_power"
    ]


def test_rockett_gives_p_0_to_an_unchanged_output_and_only_makes_constants(backend):
    [result] = prune(backend, ["2 * x * 1 + (z - z) * z"], noisy_line(20), rule="rockett")
    assert result["tree"] == "2 * x * 1 + 0.0"
    assert [(e["kind"], e["p"], e["evidence"]) for e in result["edits"]] == [
        ("constant", 0, "rockett")
    ]


def test_rockett_literal_accepts_unproven_harm_but_never_a_broken_tree(backend):
    rows = noisy_line(20)
    [result] = prune(backend, ["2 * x + 0.1 * z - 0.2"], rows, rule="rockett-literal")
    assert "z" not in result["tree"] and "x" in result["tree"]
    x = np.tile([-1.0, 1.0], 10)
    [result] = prune(backend, ["5 / x"], table(x=x, y=5 * x), rule="rockett-literal", explain=True)
    assert result["status"] == "unchanged"
    assert (
        result["proposals"][0]["node"] == 2 and result["proposals"][0]["decision"] == "non_finite"
    )


def test_a_weight_counts_as_that_many_rows_in_a_mean(backend):
    rows = table(x=[1, 2, 4, 99], y=[3, 3, 3, 0], weight=[1, 1, 2, 0])
    [result] = prune(backend, ["x"], rows, rule="rockett-literal")
    assert float(result["tree"]) == pytest.approx(11 / 4)
    assert result["loss_before"] == pytest.approx((4 + 1 + 2) / 4)


def test_the_judge_takes_whole_trees_that_no_edit_could_make(backend):
    data, options = noisy_line(60), Options()
    read = notation_for("infix", data).read
    submitted = Batch.pack([read(text).nodes for text in ("z", "x + x + 0.001 * z")])
    texts = ["2 * x + z / 1000", "2 * x", "3 * x", "2 * x + Max(0, x - 3.01) * 100"]
    candidates = replace(Batch.pack([read(text).nodes for text in texts]), ids=np.ones(4, int))
    rows = backend.tests.load(data, make_probes(data, 0))
    judge = FormulaJudge.of(backend, rows, submitted, options)
    identical = judge.identical(candidates)
    outputs = backend.formulas.outputs(rows, candidates, probes=True)
    tested = p_values(
        backend, judge.baseline, outputs, plan_for(judge.baseline.rows.table, options)
    )
    assert identical.tolist() == [True, False, False, False]
    assert (tested.p <= 0.05).tolist() == [True, True, False, False]
    assert tested.outcome[3] == Outcome.GUARDED


@pytest.mark.parametrize("levels", [64, 65])
def test_the_closest_descendant_is_sought_64_levels_down(backend, levels):
    tree = "(" * levels + "x" + " + z)" * (levels - 1) + f" - {levels - 1} * z)"
    [result] = prune(backend, [tree], noisy_line(20), rule="identical", explain=True)
    assert ((0, levels) in [(p["node"], p["source"]) for p in result["proposals"]]) == (
        levels == 64
    )


def test_probe_columns():
    ramp = np.linspace(0.5, 4.5, 9)
    columns = {"real": ramp, "whole": np.arange(9), "flag": ramp > 4, "fixed": np.full(9, 3)}
    rows = table(**columns, holes=np.where(ramp > 1, ramp, np.nan))
    probes = make_probes(rows, 0).X
    observed, (real, whole, flag, fixed, holes) = probes[:128], probes[128:].T
    assert all(np.isin(observed[:, k], rows.X[:, k]).all() for k in range(4))
    assert -0.5 <= real.min() < 0 and 5 < real.max() <= 5.5
    assert set(whole) <= set(range(-2, 11)) and whole.min() < 0
    assert (flag.sum(), set(flag), set(fixed)) == (64, {0, 1}, {0, 3, 6})
    assert np.isnan(observed[:, 4]).any() and np.isfinite(holes).all()


def test_the_nodes_that_edits_removed_add_up_to_the_cut(backend):
    for model in library_models("gplearn")[:40:4]:
        [result] = prune(backend, [model.tree], model.validation, "gplearn", rule="identical")
        removed = sum(edit["removed"] for edit in result["edits"])
        assert removed == result["nodes_before"] - result["nodes_after"]
