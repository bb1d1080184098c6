"""Counts and proportions, held to statsmodels' generalised linear models."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import laplace

import permprune

RNG = np.random.default_rng(0)
AGE, EXPOSURE = RNG.uniform(40, 80, 60), RNG.uniform(100, 5000, 60)
X, COLUMNS = np.column_stack([AGE, EXPOSURE]), ["age", "n"]
EXPECTED, DESIGN = EXPOSURE * np.exp(-12 + 0.1 * AGE), sm.add_constant(AGE)
COUNTS = RNG.poisson(EXPECTED)
TRIALS, CHANCES = RNG.integers(20, 150, 60), 1 / (1 + np.exp(6 - 0.1 * AGE))
SHARES = RNG.binomial(TRIALS, CHANCES) / TRIALS


def fit_counts(counts, **options):
    [result] = permprune.fit(
        "n * exp(a + b * age)", X, counts, columns=COLUMNS, loss="poisson", **options
    )
    return result


def fit_shares(shares, trials=TRIALS):
    return permprune.fit("a + b * x", AGE, shares, loss="log", sample_weight=trials)[0]


def codes(result):
    return [each.code for each in result.warnings]


def assert_matches(result, theirs):
    assert [p.value for p in result.parameters] == pytest.approx(theirs.params, rel=1e-6)
    assert [p.standard_error for p in result.parameters] == pytest.approx(theirs.bse, rel=1e-4)


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_counts_with_an_exposure_and_empty_bins_match_a_glm(backend):
    assert (COUNTS == 0).any()
    theirs = sm.GLM(COUNTS, DESIGN, sm.families.Poisson(), exposure=EXPOSURE).fit(tol=1e-12)
    result = fit_counts(COUNTS, backend=backend, effort=0.2)
    assert_matches(result, theirs)
    assert result.loss * 60 == pytest.approx(theirs.deviance) and not result.warnings
    assert result.bic == pytest.approx(theirs.deviance + 2 * np.log(60))


def test_rates_with_their_exposure_as_the_weight_give_the_same_fit():
    rates = COUNTS / EXPOSURE
    [result] = permprune.fit("exp(a + b * x)", AGE, rates, loss="poisson", sample_weight=EXPOSURE)
    assert_matches(result, sm.GLM(COUNTS, DESIGN, sm.families.Poisson(), exposure=EXPOSURE).fit())


def test_proportions_with_their_trials_match_a_glm():
    theirs = sm.GLM(SHARES, DESIGN, sm.families.Binomial(), var_weights=TRIALS).fit(tol=1e-12)
    result = fit_shares(SHARES)
    assert_matches(result, theirs)
    assert result.bic == pytest.approx(theirs.deviance + 2 * np.log(60)) and not result.warnings


def test_a_table_of_frequencies_gives_the_errors_of_its_proportions():
    hits = np.rint(SHARES * TRIALS)
    outcomes, weights = np.repeat([1, 0], 60), np.append(hits, TRIALS - hits)
    [long] = permprune.fit(
        "a + b * x", np.tile(AGE, 2), outcomes, loss="log", sample_weight=weights
    )
    for ours, theirs in zip(long.parameters, fit_shares(SHARES).parameters, strict=True):
        assert ours.standard_error == pytest.approx(theirs.standard_error, rel=1e-4)


def test_errors_grow_with_more_scatter_than_counting_allows():
    rng = np.random.default_rng(1)
    counts = rng.poisson(EXPECTED * rng.gamma(3, 1 / 3, 60))
    model = sm.GLM(counts, DESIGN, sm.families.Poisson(), exposure=EXPOSURE)
    theirs, result = model.fit(scale="X2", tol=1e-12), fit_counts(counts)
    assert_matches(result, theirs)
    assert codes(result) == ["excess_scatter"]
    assert f"scaled by {theirs.scale**0.5:.3g}" in result.warnings[0].message

    shares = rng.binomial(TRIALS, rng.beta(10 * CHANCES, 10 - 10 * CHANCES)) / TRIALS
    model = sm.GLM(shares, DESIGN, sm.families.Binomial(), var_weights=TRIALS)
    assert_matches(fit_shares(shares), model.fit(scale="X2", tol=1e-12))


def test_a_band_holds_small_counts_and_large_ones():
    copy = pickle.loads(pickle.dumps(fit_counts(COUNTS)))
    _, lower, upper = copy.predict(X, interval=0.95)
    new = np.random.default_rng(2).poisson(EXPECTED, (2000, 60))
    held = ((lower <= new) & (new <= upper)).mean(axis=0)[EXPECTED.argsort()]
    assert lower.min() == 0 and 0.92 < held[:15].mean() < 0.99 and 0.92 < held[-15:].mean() < 0.98


def test_a_line_that_would_go_below_zero_in_an_empty_bin_is_fitted():
    x, counts = np.arange(12.0), [0, 0, 0, 0, 1, 0, 3, 4, 9, 8, 15, 19]
    [result] = permprune.fit("a + b * x", x, counts, loss="poisson")
    assert result.status == "fitted" and result.predict(x)[4:].min() > 0


def test_prune_refine_and_a_table_alone_take_counts():
    bloated = "n * exp(-12 + 0.1 * age) * (1 + 0.0001 * sin(age))"
    options = {"columns": COLUMNS, "loss": "poisson"}
    [pruned] = permprune.prune(bloated, X, COUNTS, dialect="infix", **options)
    assert pruned.tree == "n * exp(-12 + 0.1 * age)"
    [refined] = permprune.refine(bloated, X, COUNTS, dialect="infix", training="same", **options)
    assert refined.nodes_after <= 8 and "mean Poisson deviance" in permprune.html_report(refined)

    t = np.linspace(0, 10, 200)[:, None]
    counts = np.random.default_rng(3).poisson(200 * np.exp(-0.7 * t[:, 0]))
    [found] = permprune.refine(None, t, counts, loss="poisson")
    assert found.predict(t) == pytest.approx(200 * np.exp(-0.7 * t[:, 0]), rel=0.3)


def test_prune_and_a_table_alone_take_proportions():
    options = {"columns": ["age"], "loss": "log", "sample_weight": TRIALS}
    trees = ["0.1 * age - 6 + 0.0001 * sin(age)", "0.1 * age - 6"]
    pruned = permprune.prune(trees, AGE[:, None], SHARES, dialect="infix", **options)
    assert [each.tree for each in pruned] == [trees[1]] * 2
    [found] = permprune.refine(None, AGE[:, None], SHARES, **options)
    assert found.predict(AGE[:, None]) == pytest.approx(CHANCES, abs=0.03)
    assert "R²" in permprune.html_report(found)


@pytest.mark.parametrize(
    ("loss", "y", "extra", "message"),
    [
        ("poisson", [1, -1, 2], {}, "position 1 holds -1.0, but the poisson loss needs"),
        ("poisson", [1, 1, 2], {"sigma": [1, 1, 1]}, "counts have no error bars"),
        ("log", [0, 1.5, 1], {}, "position 1 holds 1.5"),
        ("zero-one", [0, 0.5, 1], {}, "0 or 1"),
    ],
)
def test_targets_that_are_no_counts_are_refused(loss, y, extra, message):
    with pytest.raises(permprune.RequestError, match=message):
        permprune.fit("a * x", [1, 2, 3], y, loss=loss, **extra)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_error_bars_that_are_too_small_give_way_to_the_scatter(loss):
    y = 2 * AGE + np.random.default_rng(4).normal(0, 3, 60)
    [right], [small] = (
        permprune.fit("a * x + b", AGE, y, sigma=np.full(60, each), loss=loss) for each in (3, 1)
    )
    assert not right.warnings and "scaled by" in small.warnings[0].message
    errors = [[p.standard_error for p in each.parameters] for each in (right, small)]
    assert errors[1] == pytest.approx(errors[0], rel=0.15)
    assert np.ptp(small.predict([60], 0.95)) == pytest.approx(
        np.ptp(right.predict([60], 0.95)), 0.15
    )


def test_bic_under_the_absolute_loss_is_laplace_s_at_the_scale_of_the_error_bars():
    sigma = np.linspace(1, 4, 60)
    y = 2 * AGE + np.random.default_rng(5).laplace(0, sigma / 2**0.5)
    results = permprune.fit(["a * x", "a * x^2"], AGE, y, sigma=sigma, loss="absolute")
    misfits = [-2 * laplace.logpdf(y, each.predict(AGE), sigma / 2**0.5).sum() for each in results]
    assert results[1].bic - results[0].bic == pytest.approx(misfits[1] - misfits[0])
