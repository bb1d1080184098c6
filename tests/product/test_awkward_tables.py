"""A table alone, on the kinds of real table that once led its score astray."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app


def answer(X, y):
    return permprune.refine(None, X, y)[0]


def test_labels_may_mix_numbers_with_words_but_a_quantity_may_not(tmp_path):
    distance = np.random.default_rng(0).uniform(1, 9, 12)
    station = [*map(str, range(101, 111)), "c168", "c203"]
    X = pd.DataFrame({"station": station, "distance": distance})
    result = answer(X, 3 / distance)
    assert result.roles["station"] == "label" and result.tree == "3 / distance"
    for name, is_read in (("station", True), ("depth", False)):
        path = tmp_path / f"{name}.csv"
        X.assign(y=3 / distance).rename(columns={"station": name}).to_csv(path, index=False)
        run = CliRunner().invoke(app, ["refine", "--data", str(path)])
        assert ("3 / distance" if is_read else "'c168' is not a number") in run.output
