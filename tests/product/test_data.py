"""A request's rows and the core's table stand for each other."""

from dataclasses import fields

import numpy as np
import pytest

import permprune
from permprune._data import BY_ROW, Data

GIVEN = {
    "columns": ["number", "word", "code"],
    "X": [[1.5, "red", "007"], [None, None, "1.10"], ["inf", 3, 4]],
    "groups": ["monday", "monday ", 2],
}


def contents(table):
    return {each.name: repr(getattr(table, each.name)) for each in fields(table)}


@pytest.mark.parametrize("y", [None, [1, 2, 3], ["a", "b", 1], ["01", "02", "01"]])
@pytest.mark.parametrize("vector", [name for name in BY_ROW if name != "groups"])
def test_a_table_loses_nothing_on_its_way_through_a_request(y, vector):
    table = Data(**GIVEN, y=y, **{vector: [1, 2, 4]}).table()
    sent = Data.model_validate(table).model_dump_json()
    assert contents(Data.model_validate_json(sent).table()) == contents(table)


def test_a_table_may_stand_for_any_rows_of_a_call():
    x = np.linspace(1, 2, 30)
    rows = {"X": x[:, None], "y": x**2 + np.resize([0.1, -0.1], 30), "sigma": x / 10}
    table = Data(**rows, columns=["t"]).table()
    as_arrays = permprune.fit("a * t^2", **rows, columns=["t"], holdout=rows, training=rows)
    assert permprune.fit("a * t^2", table, None, holdout=table, training=table) == as_arrays
    assert as_arrays[0].chi_squared
