"""Which of a tree's candidates `refine` chooses and suggests. The candidates are made up."""

import math

import numpy as np
import pytest

from benchmarks.corpus import notation_for
from permprune_core.refining.context import Context
from permprune_core.refining.front import Candidate, front_of
from permprune_core.refining.options import RefineOptions
from permprune_core.refining.poles import Pole
from permprune_core.stats.choice import choose
from tests.engine.calls import NUMPY, table

SURE = 1e-4
NOTATION = notation_for("infix", table(u=[0]))


def candidate(size, loss, p=SURE, fit="data", **fields):
    nodes = NOTATION.read("sin(" * (size - 1) + "u" + ")" * (size - 1)).nodes
    return Candidate(nodes, fit, loss, loss, loss, p, size, 0, 1.0, **fields)


def base(size=41, loss=1.0, p=0.0, **fields):
    return candidate(size, loss, p, "none", **fields)


def front(*candidates, rows=100, trained=False, **options):
    """The submitted tree is as good as the first candidate."""
    validation = table(np.linspace(0, 100, rows), u=np.arange(rows))
    training, is_repeated = validation if trained else None, np.zeros(rows, dtype=bool)
    context = Context(NUMPY, validation, training, RefineOptions(**options), [], is_repeated)
    return front_of(context, list(candidates), candidates[0].loss, math.inf, None)


def sizes(*candidates, **options):
    found = front(*candidates, **options)
    return found.chosen.size, found.suggested.size


def test_the_first_allowed_candidate_with_the_least_key_wins():
    assert choose(["a", "bb", "cc", "ddd"], lambda word: word != "a", len) == "bb"
    assert choose(["a"], str.isdigit, len) is None


@pytest.mark.parametrize(
    ("p", "trained", "expected"),
    [
        (SURE, False, (5, 5)),
        (0.08, False, (41, 5)),
        (0.3, False, (41, 41)),
        (0.3, True, (41, 5)),
        (0.7, True, (41, 41)),
    ],
)
def test_a_choice_needs_proof_and_a_suggestion_only_no_evidence_against_it(p, trained, expected):
    assert sizes(base(), candidate(5, 1.0, p), trained=trained) == expected


@pytest.mark.parametrize("obstacle", ["guard", "training", "validation", "scaling"])
def test_what_is_stopped_is_only_given_when_its_size_is_asked_for(obstacle):
    assert sizes(base(), candidate(5, 0.9, stopped_by=obstacle)) == (41, 41)
    assert sizes(base(), candidate(5, 0.9, stopped_by=obstacle), choose=9) == (5, 41)


def test_a_pruned_tree_is_chosen_although_the_front_does_not_prove_it_again():
    assert sizes(base(p=0.4), candidate(5, 2.0, 0.9)) == (41, 41)


def test_a_model_is_not_swapped_for_a_much_larger_one_that_merely_fits_better():
    assert sizes(base(), candidate(5, 0.2), candidate(25, 0.05)) == (5, 25)


def test_a_poor_model_is_swapped_for_the_law_and_not_for_a_rough_likeness_of_it():
    assert sizes(base(), candidate(5, 0.1), candidate(15, 1e-4)) == (15, 15)


def test_on_many_rows_a_small_gain_does_not_buy_many_nodes():
    assert sizes(base(), candidate(5, 1.0), candidate(25, 0.95), rows=100_000) == (5, 25)


@pytest.mark.parametrize(("loss", "expected"), [(1.3, 9), (2.0, 7)])
def test_a_pole_stays_only_if_it_pays(loss, expected):
    pole = Pole(NOTATION.read("u").nodes, np.zeros(1))
    found = sizes(base(pole=pole), candidate(7, 1.0, pole=pole), candidate(9, loss))
    assert found == (expected, expected)


@pytest.mark.parametrize(("loss", "expected"), [(1.0, "data"), (0.0, "none")])
def test_rounded_constants_replace_those_of_a_tree_that_is_not_exact(loss, expected):
    found = front(base(5, loss), candidate(5, 1.01 * loss))
    assert [each.fit for each in found.candidates] == [expected]


def test_without_a_test_the_tree_stays_and_the_best_fit_of_its_size_is_suggested():
    found = front(base(5), candidate(5, 0.01, p=1.0), rows=10)
    assert [each.fit for each in found.candidates] == ["none", "data"]
    assert [found.chosen, found.suggested] == found.candidates


def test_strict_testing_stops_at_its_first_failure():
    def candidates():
        return base(), candidate(9, 0.5, 0.2), candidate(5, 1.0)

    assert sizes(*candidates(), trained=True) == (5, 9)
    assert sizes(*candidates(), trained=True, strict=True) == (41, 9)


def test_the_front_has_the_best_of_each_size_that_beats_all_smaller_ones():
    others = [(1, 9.0), (3, 4.0), (3, 3.0), (4, 3.5), (7, 2.0)]
    found = front(base(), *(candidate(size, loss, 0.9) for size, loss in others))
    assert [(each.size, each.loss) for each in found.candidates] == [
        (1, 9),
        (3, 3),
        (7, 2),
        (41, 1),
    ]


def test_a_formula_is_not_charged_twice_for_its_fit_to_the_training_rows():
    close = candidate(9, 0.5)
    close.left_out_loss = 0.9
    assert sizes(base(), candidate(1, 1.0), close, trained=True) == (9, 9)
    assert sizes(base(), candidate(1, 1.0), close) == (1, 1)
