from dataclasses import asdict
from functools import reduce

import numpy as np
import pytest

from permprune_core.trees.options import Options
from tests.engine.calls import prune
from tests.engine.naive import NaivePruner, edited
from tests.engine.random_trees import noisy_rows, random_tree

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

OPTIONS = st.builds(
    Options,
    rule=st.sampled_from(["noninferior", "noninferior", "identical", "rockett"]),
    loss=st.sampled_from(["squared", "absolute"]),
    margin=st.sampled_from([0.05, 0.3]),
    alpha=st.sampled_from([0.05, 0.2]),
    permutations=st.just(999),
    seed=st.sampled_from([0, 2**64 - 1]),
    correction=st.sampled_from(["bh", "by"]),
    explain=st.booleans(),
)


@pytest.mark.skip_stand_in
@hypothesis.settings(max_examples=120, derandomize=True, deadline=None, database=None)
@hypothesis.given(seed=st.integers(0, 2**32), rows=st.sampled_from([12, 20, 70]), options=OPTIONS)
def test_engine_makes_the_naive_pruners_edits(backend, seed, rows, options):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng)
    data = noisy_rows(rng, tree, rows)
    with np.errstate(all="ignore"):
        expected = NaivePruner(tree, data, options).edits()

    [result] = prune(backend, [str(tree)], data, **asdict(options))

    made = [{key: edit[key] for key in edit if key != "evidence"} for edit in result["edits"]]
    assert made == [edit | {"q": edit["q"] and pytest.approx(edit["q"])} for edit in expected]
    replayed = reduce(edited, result["edits"], tree)
    assert str(replayed) == result["tree"]
    assert len(replayed) == result["nodes_after"] == len(tree) - sum(e["removed"] for e in made)
