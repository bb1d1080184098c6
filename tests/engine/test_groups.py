"""Groups, error bars and the relative loss on every back end, against SciPy and plain refits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, signal, stats

from permprune_core import calls
from permprune_core.fitting.refit import refit
from permprune_core.trees.options import Options
from permprune_core.trees.splitting import set_aside
from tests.engine.calls import NUMPY, evaluate, fit_of, predict, prune, table
from tests.engine.test_fitting import batch_of

rng = np.random.default_rng(0)
GROUPS = rng.integers(40, size=1100) * 1.0
U, V = rng.uniform(1, 3, (2, 1100))
Y = 2 * U + 0.1 * V + rng.normal(0, 0.2, 40)[GROUPS.astype(int)] + rng.normal(0, 0.2, 1100)
ROWS = replace(table(u=U, v=V, y=Y, weight=rng.uniform(0.5, 2, 1100)), groups=GROUPS)
TREES = ["2 * u + 0.1 * v + 0.01 * u * v", "u + u + 0.2 + 0.02 * (v - u) / (v + 1)"]


def codes(result):
    return [each["code"] for each in result["warnings"]]


def test_whole_groups_flip_as_scipy_flips_their_sums(backend):
    groups = np.resize(np.arange(9.0), 70)
    reference = np.random.default_rng(1).uniform(1, 2, 70)
    candidate = reference + np.random.default_rng(2).normal(0, 0.2, 70)
    work = calls.compare(backend, reference, candidate[None], Options(), groups)
    sums = np.bincount(groups.astype(int), candidate - 1.05 * reference)
    expected = stats.permutation_test(
        [sums], np.sum, permutation_type="samples", alternative="less"
    )
    assert work[0]["p"] == expected.pvalue


@pytest.mark.parametrize("rule", ["noninferior", "rockett", "rockett-literal"])
@pytest.mark.parametrize("explain", [False, True])
def test_the_kernels_prune_grouped_rows_as_numpy_does(kernels, rule, explain):
    options = {"rule": rule, "explain": explain, "permutations": 500}
    found = prune(kernels, TREES, ROWS, **options)
    assert found == prune(NUMPY, TREES, ROWS, **options)
    assert not explain or found != prune(kernels, TREES, replace(ROWS, groups=None), **options)


def test_a_group_for_each_row_changes_nothing(backend):
    rows = ROWS.take(np.arange(29))
    labelled = replace(rows, groups=np.arange(29.0)[::-1])
    assert prune(backend, TREES, labelled) == prune(backend, TREES, replace(rows, groups=None))


def test_the_limits_on_few_rows_count_groups(backend):
    [result] = prune(backend, [TREES[0] + " + (v - v)"], replace(ROWS, groups=GROUPS % 15))
    assert {edit["evidence"] for edit in result["edits"]} == {"identical"}
    assert "groups give little evidence: with 15" in result["warnings"][0]["message"]


def line_without(group):
    kept = group != GROUPS
    return np.polyfit(U[kept], Y[kept], 1, w=ROWS.weight[kept] ** 0.5)


def test_a_group_is_left_out_together(backend):
    line = line_without(None)
    batch = batch_of("{} * u + {}".format(*line), ROWS)
    shifts = fit_of(backend, ROWS, "squared", batch).left_out_shifts()
    moved = np.polyval(line_without(7) - line, U[GROUPS == 7])
    assert shifts[GROUPS == 7] == pytest.approx(moved, rel=0.01, abs=1e-5)

    errors = fit_of(backend, ROWS, "squared", batch).constant_errors()
    steps = np.array([line_without(group) - line for group in range(40)])
    assert errors[1] == pytest.approx(np.sqrt(39 / 40 * np.square(steps).sum(axis=0))[1], rel=0.01)


def test_a_split_keeps_groups_together_and_every_class():
    groups, classes = GROUPS.astype(int), (GROUPS == 3) * (U > 2)
    for seed in range(20):
        kept, spared = set_aside(1100, 0.25, seed, classes.astype(int), groups)
        assert set(groups[kept]).isdisjoint(groups[spared]) and classes[kept].any()
        assert len(set(groups[spared])) in (9, 10) and len(kept) + len(spared) == 1100


def test_a_series_is_tested_in_blocks_whatever_the_other_trees(backend):
    rows = replace(ROWS.take(GROUPS.argsort(kind="stable")), groups=None, weight=None)
    series, white = "2 * u + 0.1 * v + 0.003 * u * v", "2 * u + 0.003 * v + sin(99 * u)"
    alone = {
        (tree, size): prune(
            backend, [tree], replace(rows, groups=np.arange(1100) // size * 1.0), explain=True
        )[0]
        for tree in (series, white)
        for size in (1, 8)
    }
    assert alone[series, 1] != alone[series, 8]  # r is about 0.5
    expected = [alone[series, 8], alone[white, 1], alone[series, 8]]
    assert prune(backend, [series, white, series], rows, explain=True) == expected


def test_losses_that_are_a_series_are_compared_in_blocks(backend):
    source = np.random.default_rng(3)
    waves = signal.lfilter([1], [1, -0.8], source.normal(0, 0.05, (400, 500)))
    results = calls.compare(backend, np.ones(500), 1.05 + waves, Options(permutations=200))
    assert 0.02 < np.mean([each["p"] <= 0.05 for each in results]) < 0.08


@pytest.mark.parametrize("sign", [1, -1])
def test_a_relative_fit_is_scipys_fit_of_the_logarithm(backend, sign):
    u = np.linspace(0, 20, 80)
    y = (500 * np.exp(-2 * u) + 0.3 * np.exp(-0.2 * u)) * np.random.default_rng(0).normal(
        1, 0.02, 80
    )
    rows, start = table(u=u, y=sign * y), [400, -1.9, 0.4, -0.25]
    expected, covariance = optimize.curve_fit(
        lambda u, a, b, c, d: np.log(a * np.exp(b * u) + c * np.exp(d * u)), u, np.log(y), start
    )
    form = "-" * (sign < 0) + "({} * exp({} * u) + {} * exp({} * u))"
    fitted = refit(backend, rows, "relative", batch_of(form.format(*start), rows), 50)
    assert fitted.nodes["value"][fitted.nodes["op"] == 0] == pytest.approx(expected, rel=1e-5)
    errors = fit_of(backend, rows, "relative", fitted).constant_errors()
    assert errors == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)

    right, wrong = evaluate(backend, [form.format(*start), "u - 3.3"], rows, loss="relative")
    ratios = predict(NUMPY, form.format(*start), rows) / rows.y
    assert right["loss"] == pytest.approx(np.square(np.log(ratios)).mean())
    assert wrong["loss"] is None


def test_under_the_relative_loss_a_term_that_rules_the_tail_is_kept(backend):
    rows = table(u=np.linspace(0, 3, 60))
    tree = "1 / (1 + exp(20 * (u - 2)))"
    rows = replace(rows, y=predict(NUMPY, f"{tree} + 1e-12", rows))
    rows = replace(rows, X=np.append(rows.X, [[4]], axis=0), y=np.append(rows.y, 1e-12))
    [result] = prune(backend, [f"{tree} + 1e-12"], rows, loss="relative")
    assert result["status"] == "unchanged"
