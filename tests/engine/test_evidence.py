"""Every row that `refine` is given counts, and whatever stops or troubles a formula is said."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.corpus import rockett_models
from permprune_core.pruning.formulas.probes import make_probes
from permprune_core.trees.overlap import repeated_rows
from permprune_core.trees.table import Table
from permprune_native import native_backend
from tests.engine.calls import NUMPY, evaluate, predict, prune, refine, table
from tests.engine.emulator.build import host_libraries


@pytest.fixture(scope="module")
def native():
    return native_backend(folder=host_libraries())


def observed(truth, noise, seed=0, **columns):
    rows = table(**columns)
    errors = np.random.default_rng(seed).normal(0, noise, len(rows))
    return replace(rows, y=predict(NUMPY, truth, rows) + errors)


def part(rows, which):
    return replace(rows, X=rows.X[which], y=rows.y[which])


def loss_of(tree, rows):
    return evaluate(NUMPY, [tree], rows)[0]["loss"]


def message(result, code):
    return " ".join(each["message"] for each in result["warnings"] if each["code"] == code)


def uniform(low, high, count, seed=1):
    return np.random.default_rng(seed).uniform(low, high, count)


@pytest.mark.parametrize("decay", ["10*exp(-t)", "max(0, 5 - t)", "10*exp(-12*t)"])
@pytest.mark.parametrize(
    "settings", [{}, {"strict": True}, {"choose": "suggested"}, {"fit": "model"}, {"fit": "none"}]
)
def test_a_term_that_only_the_training_rows_show_is_kept(native, decay, settings):
    rows = observed(f"2*x0 + {decay}", 0.3, x0=uniform(0, 5, 300), t=np.linspace(0, 10, 300))
    training, tree = part(rows, slice(240)), f"2*x0 + {decay} + 0.2*sin(3*x0)"
    [result] = refine(native, [tree], part(rows, slice(240, None)), training=training, **settings)
    assert loss_of(result["tree"], training) < 1.05 * loss_of(tree, training)
    assert "sin" not in result["tree"] or settings.keys() & {"fit", "strict"}
    for point in result["front"]:
        if loss_of(point["tree"], training) > 2 * loss_of(tree, training):
            assert point["stopped_by"] == "training" and not point["accepted"]


def test_training_rows_make_up_for_few_validation_rows_except_under_strict(native):
    rows = observed("2.5 * u", 0.1, u=uniform(1, 5, 212))
    arguments = (native, ["2.4 * u + 0.1 * sin(u)"], part(rows, slice(12)))
    [pooled], [strict] = (
        refine(*arguments, training=part(rows, slice(12, None)), strict=way)
        for way in (False, True)
    )
    assert pooled["tree"] == "2.5 * u" and not pooled["warnings"]
    assert strict["status"] == "unchanged" and message(strict, "few_rows")


def test_a_training_row_with_a_missing_value_is_left_out_for_the_trees_that_read_it(native):
    rows = observed("2.5 * u", 0.1, u=uniform(1, 5, 200), v=uniform(1, 5, 200, 2))
    rows.X[150, 1] = np.nan
    trees = ["2.4 * u + 0.02 * v", "2.4 * u"]
    reads, other = refine(
        native, trees, part(rows, slice(100)), training=part(rows, slice(100, None))
    )
    assert reads["tree"] == other["tree"] == "2.5 * u" and not other["warnings"]
    assert "column 'v' in 1." in message(reads, "rows_left_out")


def test_a_missing_value_is_named_with_its_column_and_count(native):
    rows = observed("u + v", 0.1, u=uniform(1, 5, 200), v=uniform(1, 5, 200, 2))
    rows.X[[3, 7], 1] = np.nan
    whole, broken = part(rows, slice(100, None)), part(rows, slice(100))
    for call in (prune, refine):
        reads, other = call(native, ["u + v", "u + 3"], broken)
        assert "100 validation rows" in message(reads, "non_finite") and not other["warnings"]
        assert "column 'v' in 2." in message(reads, "non_finite")
    [held] = prune(native, ["u + v"], whole, holdout=broken)
    assert "100 holdout rows" in message(held, "non_finite")


AROUND = np.append(np.linspace(1, 2.4, 60), np.linspace(2.6, 5, 60))


@pytest.mark.parametrize(
    "term", ["0.004 / (u - 2.5)", "0.0003 / (u - 2.5)^2", "0.004 * tan(u - 0.9292037)"]
)
def test_a_pole_that_the_rows_do_not_need_is_reported_and_goes(native, term):
    rows = observed("2 * u", 0.1, u=AROUND[AROUND < 4])
    [result] = refine(native, [f"2 * u + {term}"], rows)
    assert result["tree"] == "2 * u"
    assert "at u = 2.5. None was found in this one" in message(result, "pole")


def test_a_pole_that_the_rows_need_stays_and_is_located(native):
    rows = observed("u + 1 / (u - 2.5)", 0.1, u=AROUND)
    [result] = refine(native, ["u + 1.02 / (u - 2.5)"], rows)
    assert result["loss_after"] < 0.015
    assert "this formula has a pole between the rows, at u = 2.5" in message(result, "pole")
    rows = observed("1 / (u - v)", 0.1, u=AROUND, v=2.5 + 0.01 * np.cos(np.arange(120)))
    [result] = refine(native, ["1 / (u - v)"], rows)
    assert "'u - v'" in message(result, "pole")


@pytest.mark.parametrize("tree", ["sin(u - 2.5) / (u - 2.5)", "1 / (u - 0.9)", "1 / (u - v)"])
def test_what_is_no_pole_between_the_rows_gives_no_warning(native, tree):
    rows = observed(tree, 0.01, u=AROUND, v=AROUND - uniform(0.5, 1, 120))
    assert not message(refine(native, [tree], rows)[0], "pole")


@pytest.mark.parametrize("most", [3, 6, 12, 400])
@pytest.mark.parametrize("trained", [False, True])
def test_a_formula_stays_finite_where_a_count_is_one_less_than_ever_seen(native, most, trained):
    rows = observed("8 / (n + 0.5)", 1.0, n=np.resize(np.arange(1, most + 1), 800))
    training = part(rows, slice(400, None)) if trained else None
    [result] = refine(native, ["8 / (n + 0.5)"], part(rows, slice(400)), training=training)
    for tree in (result["tree"], result["front"][result["suggested"]]["tree"]):
        assert np.isfinite(predict(NUMPY, tree, table(n=[0, most + 1]))).all()
    assert result["variables"][0]["range"] == (1, most)


def test_probes_go_one_step_past_whole_numbers_but_not_past_a_flag(native):
    rows = observed("8 / n", 1.0, n=np.resize([1, 2, 3], 90), flag=np.resize([0, 1], 90))
    n, flag = make_probes(rows, 0).X.T
    assert set(n) == {0, 1, 2, 3, 4} and set(flag) == {0, 1}
    assert "0.001" in prune(native, ["8 / (n + 0.001)"], rows)[0]["tree"]


def test_the_guard_does_not_hold_a_far_better_formula_to_a_poor_one(native):
    rows = observed("3 * sqrt(u)", 0.02, u=np.append(0.001, uniform(0, 5, 99)))
    [result] = refine(native, ["u + 1.5 + 0.01 * sqrt(u + 9)"], rows)
    assert result["tree"] in ("3 * sqrt(u)", "sqrt(u) * 3") and not result["warnings"]


def test_a_formula_that_the_guard_stops_says_so_and_keeps_its_p_value(native):
    rows = observed("8 / (n + 0.1)", 1.0, n=np.resize(np.arange(1, 9), 400))
    [result] = refine(native, ["8 / (n + 0.1)"], rows, choose=3)
    [point] = [each for each in result["front"] if each["tree"] == result["tree"]]
    assert (point["stopped_by"], point["accepted"]) == ("guard", False) and point["p"] < 0.05
    assert "The guard stopped" in message(result, "not_accepted")


def test_a_choice_that_is_larger_than_asked_says_so(native):
    rows = observed("u * v + sin(u)", 0.1, u=uniform(1, 5, 15), v=uniform(1, 5, 15, 2))
    [result] = refine(native, ["u * v + sin(u)"], rows, choose=5, fit="none")
    assert result["nodes_after"] == 6 and "5-node limit" in message(result, "larger_than_asked")


def test_what_pruning_passed_is_accepted_by_refine_too(native):
    for model in rockett_models()[::5]:
        [result] = refine(native, [model.tree], model.validation, effort=0.25)
        assert all(each["accepted"] for each in result["front"] if each["tree"] == result["tree"])


def test_rows_that_tables_share_are_counted(native):
    rows = observed("2 * u", 0.1, u=uniform(1, 5, 300))
    first, second, third = (part(rows, slice(at, at + 100)) for at in (0, 100, 200))
    [apart] = prune(native, ["2 * u"], first, holdout=third)
    assert not apart["warnings"] and "repeated_rows" not in apart["holdout"]
    [result] = prune(native, ["2 * u"], first, holdout=part(rows, slice(189, 89, -1)))
    assert "10 of the 100 holdout rows are also validation" in message(result, "shared_rows")
    assert result["holdout"]["repeated_rows"] == 10
    [result] = refine(native, ["2 * u"], second, training=rows)
    assert "100 of the 100 validation rows are also training" in message(result, "shared_rows")


def test_rows_that_repeat_by_chance_are_not_shared():
    rng = np.random.default_rng(0)
    for _ in range(300):
        values, width, sizes = rng.integers(2, 12), rng.integers(1, 7), rng.integers(20, 2000, 2)
        one, other = (
            Table(rng.integers(values, size=(n, width)) * 1.0, rng.integers(2, size=n) * 1.0)
            for n in sizes
        )
        assert not repeated_rows(one, other).any() and repeated_rows(one, one).all()


@pytest.mark.parametrize("seed", [6, 11])  # with which a probe falls where the term acts
def test_a_rare_term_on_a_training_row_does_not_loosen_the_guard(native, seed):
    tree, v = "5*u + 2 + 2.4*(v > 0.99)", np.r_[0.995, uniform(0, 0.99, 149, seed + 10)]
    rows = observed(tree, 1.0, seed, u=uniform(0, 1, 150), v=v)
    training, validation = part(rows, slice(100)), part(rows, slice(100, None))
    [result] = refine(native, [tree], validation, training=training, strict=True)
    assert "v > 0.99" in result["tree"]
