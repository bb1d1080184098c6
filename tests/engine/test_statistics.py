"""The test and its corrections, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from permprune_core.backend.flips import Convention, plan_for
from permprune_core.backend.steps import Outputs
from permprune_core.stats.permutation import p_values, q_values
from permprune_core.trees.options import Options
from permprune_core.trees.splitmix import draw
from permprune_core.trees.table import Table
from permprune_cpu.counting import are_out_of_reach
from tests.engine.calls import compare


def scipy_test(d, resamples):
    return stats.permutation_test(
        (d,),
        np.sum,
        permutation_type="samples",
        alternative="less",
        n_resamples=resamples,
        vectorized=True,
        axis=-1,
        rng=1,
    )


def our_p(backend, d, **options):
    return compare(backend, np.zeros(np.shape(d)[1]), d, **options)[0]


def p_in_form(backend, before, after, convention):
    rows, options = backend.tests.load(Table(before.T)), Options(loss="given", margin=0)
    each = np.arange(len(before))
    before, after = (
        Outputs(backend.tests.load_outputs(rows, m), each, each) for m in (before, after)
    )
    baseline = backend.tests.baseline(rows, before, options)
    return p_values(backend, baseline, after, plan_for(rows.table, options, convention)).p


def test_splitmix_gives_its_published_first_words():
    words = draw(np.array([1234567], dtype=np.uint64), np.arange(3))
    assert words.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize("rows", [2, 5, 8, 13])
def test_enumerated_p_values_equal_scipys_with_ties(backend, rows, once):
    d = np.random.default_rng(rows).integers(-3, 3, (40, rows)).astype(float)
    d[0], d[1] = 0, -1
    np.testing.assert_array_equal(our_p(backend, d), once(scipy_test, d, np.inf).pvalue)


def test_flips_are_enumerated_exactly_when_they_fit(backend):
    d = -np.ones((1, 10))
    assert our_p(backend, d, permutations=1024) == 1 / 1024
    assert our_p(backend, d, permutations=1023) * 1024 % 1 == 0
    assert our_p(backend, -np.ones((1, 1))) == 0.5


def test_sums_that_tie_in_decimal_still_tie(backend):
    whole = np.random.default_rng(0).integers(-4, 4, (40, 10)).astype(float)
    np.testing.assert_array_equal(our_p(backend, whole / 10), our_p(backend, whole))


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**1020])
def test_p_values_survive_the_ends_of_the_float_range(backend, scale):
    d = np.random.default_rng(0).integers(-7, 7, (10, 30)).astype(float)
    np.testing.assert_array_equal(our_p(backend, d * scale), our_p(backend, d))


@pytest.mark.parametrize("rows", [20, 64, 65, 200])
def test_sampled_p_values_agree_with_scipys(backend, rows, once):
    d = np.random.default_rng(rows).normal(-0.5 / rows**0.5, 1, (12, rows))
    ours, theirs = our_p(backend, d), once(scipy_test, d, 10_000).pvalue
    error = np.sqrt(2 * theirs * (1 - theirs) / 10_000)
    assert (np.abs(ours - theirs) <= 4 * error + 2e-4).all()


def test_overwhelming_evidence_gets_the_extreme_p_values(backend):
    d = np.random.default_rng(0).normal([[-3], [3]], 1, (2, 500))
    np.testing.assert_array_equal(our_p(backend, d, permutations=999), scipy_test(d, 999).pvalue)


def test_a_test_that_is_settled_without_flips_has_a_negligible_exact_p_value():
    rng, settled = np.random.default_rng(0), []
    for _ in range(80):
        rows = int(2 ** rng.uniform(5, 9.5))
        d = np.rint(5 * rng.standard_t(rng.choice([2, 30]), rows) + rng.uniform(20, 80) / rows**0.5)
        chances = np.ones(1)  # of each sum of the magnitudes that a flip makes negative
        for size in np.abs(d).astype(int):
            chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
        exact = chances[: int(-d[d < 0].sum()) + 1].sum()
        settled.append((are_out_of_reach(2.0**20 * d[None])[0], -np.log(exact)))
    is_settled, exponents = np.array(settled).T
    assert 24 < exponents[is_settled == 1].min() < 34
    assert exponents[is_settled == 0].max() < 45


def test_one_huge_difference_does_not_keep_a_clear_test_from_being_settled(kernels, monkeypatch):
    device, d = kernels.formulas.device, np.random.default_rng(0).uniform(0, 2, 100)
    run, d[50] = device.run, 1000
    monkeypatch.setattr(device, "run", lambda name, *rest: name == "count" or run(name, *rest))
    assert our_p(kernels, [d, -d]).tolist() == [1, 1 / 10_001]


def test_a_line_that_is_not_finite_gets_p_1(backend):
    d = -np.ones((4, 30))
    d[1:, 7] = np.nan, np.inf, -np.inf
    assert our_p(backend, d).tolist() == [1 / 10_001, 1, 1, 1]


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.2])
def test_rejection_rate_under_a_true_null_is_alpha(backend, alpha):
    rng = np.random.default_rng(7)
    p = np.concatenate(
        [our_p(backend, rng.standard_t(3, (200, 30)), permutations=999, seed=s) for s in range(50)]
    )
    assert abs(np.mean(p <= alpha) - alpha) < 3 * np.sqrt(alpha * (1 - alpha) / len(p))


def test_the_margin_is_a_share_of_the_reference(backend):
    reference = np.linspace(1, 2, 12)
    p, _ = compare(backend, reference, [1.04 * reference, 1.06 * reference])
    assert p.tolist() == [1 / 2**12, 1]


def test_rocketts_p_value_leaves_out_ties(backend):
    d = np.random.default_rng(3).integers(-3, 3, (20, 9)).astype(float)
    d[0] = 0
    scipy = scipy_test(d, np.inf)
    expected = (scipy.null_distribution < scipy.statistic).mean(axis=0)
    ours = p_in_form(backend, 0 * d, d, Convention.STRICT)
    np.testing.assert_array_equal(ours, expected)


def test_relabelling_agrees_with_scipys_two_sample_test(backend):
    rng = np.random.default_rng(4)
    before, after = rng.exponential(1, (10, 7)), rng.exponential(1.6, (10, 7))
    exact = stats.permutation_test(
        (after, before),
        lambda a, b, axis: a.sum(axis) - b.sum(axis),
        alternative="greater",
        n_resamples=np.inf,
        axis=1,
    ).pvalue
    ours = p_in_form(backend, before, after, Convention.POOLED)
    assert (np.abs(ours - exact) <= 4 * np.sqrt(exact * (1 - exact) / 10_000) + 2e-4).all()


@pytest.mark.parametrize("method", ["bh", "by"])
def test_q_values_equal_scipys_in_every_family(method):
    rng = np.random.default_rng(5)
    families = [np.round(rng.random(size) ** 3, 3) for size in (1, 2, 57, 1, 400, 9)]
    sizes = np.array(list(map(len, families)))
    family = np.repeat(np.arange(len(sizes)), sizes)
    ours = q_values(np.concatenate(families), family, sizes, Options(correction=method))
    theirs = np.concatenate([stats.false_discovery_control(p, method=method) for p in families])
    # SciPy adds Benjamini-Yekutieli's harmonic number in another order.
    np.testing.assert_allclose(ours, theirs, rtol=0 if method == "bh" else 1e-14, atol=0)


def test_without_correction_q_is_p(backend):
    d = np.random.default_rng(6).normal(size=(9, 25))
    p, q = compare(backend, np.zeros(25), d, correction="none")
    np.testing.assert_array_equal(p, q)
