"""What a command saves as CSV or TSV is text to a spreadsheet, and reads back as the same model."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from permprune_files.numbers import is_number
from tests.jobs.conftest import command  # noqa: F401
from tests.product.test_model_files import trees_in
from tests.product.test_tables import CLEAN, FRAME, QUICK, put

SUFFIXES = pytest.mark.parametrize("saved", ["out.csv", "out.TSV"])
AWKWARD_NAMES = ["=1+1", "-x", "a,=1+1", "a;@b", 'say "hi"', "Mass\n(kg)", "#1", "a (b", "it's"]


def assert_runs_nothing(path):
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(Path(path).read_text()), delimiter=delimiter)
        cells = [cell.strip() for row in rows for cell in row]
        assert not [c for c in cells if c.startswith(tuple("=+-@")) and not is_number(c)]


@SUFFIXES
@pytest.mark.parametrize(
    ("dialect", "trees"),
    [
        ("excel", ["=3*b", "=MAX(a,-b)", "b"]),
        ("infix", ["-a + b", "max(a, -b)", "-2.5", "b"]),
        ("gplearn", ["add(a, -0.5)", "b"]),
        ("lisp", ["(- a b)"]),
    ],
)
def test_saved_models_read_back(command, saved, dialect, trees):  # noqa: F811
    flags = (put(CLEAN), "--dialect", dialect, "--rule=identical", "--json")
    first = command("prune", put(json.dumps(trees), "m"), *flags, "--out", saved)["results"]
    assert_runs_nothing(saved)
    again = command("prune", saved, *flags)["results"]
    assert [r["tree"] for r in again] == [r["tree"] for r in first]


@pytest.mark.parametrize("saved", ["out.csv", "out.txt"])
@pytest.mark.parametrize("dialect", ["infix", "pysr", "gplearn", "lisp"])
@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_a_columns_name_survives_saving(command, saved, dialect, name):  # noqa: F811
    table = put(FRAME.rename(columns={"b": name}).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC))
    form = {"gplearn": "mul({}, 3)", "lisp": "(* {} 3)"}.get(dialect, "{} * 3")
    models = put(json.dumps([form.format(repr(name))] * 2), "m")
    command("prune", models, table, "--dialect", dialect, "--out", saved)
    if saved == "out.csv":
        assert_runs_nothing(saved)
    results = command("predict", saved, table, "--dialect", dialect, "--json")["results"]
    np.testing.assert_allclose([r["predictions"] for r in results], [3 * FRAME["b"]] * 2)


@SUFFIXES
@pytest.mark.parametrize("header", ["", "Complexity,Loss,Equation\n1,1,"])
def test_a_tree_that_failed_is_not_run_either(command, saved, header):  # noqa: F811
    models = put(f"{header}=HYPERLINK(A1)\n", "m")
    command("prune", models, put(CLEAN), "--dialect=pysr", "--out", saved, status=1)
    assert_runs_nothing(saved)


@SUFFIXES
def test_a_decision_tree_and_its_labels(command, saved):  # noqa: F811
    labels = np.where(FRAME["b"] > 5, "=1+1", "x;=2\t=3,=4")
    table = put(FRAME.assign(y=labels).to_csv(index=False))
    command("gpdt", table, "--out", saved, *QUICK)
    assert_runs_nothing(saved)
    command("predict", saved, table, "--out", f"new-{saved}")
    assert_runs_nothing(f"new-{saved}")
    assert set(pd.read_csv(f"new-{saved}")["prediction"]) == {"'=1+1", "x;=2\t=3,=4"}


def test_gps_note_on_the_columns_reads_back(command):  # noqa: F811
    table = put(FRAME[["y", "a", "b"]].to_csv(index=False, header=False))
    for saved in ("m.csv", "m.txt"):
        command("gp", "--data", table, "--target=1", "--out", saved, *QUICK)
    one, other = (command("predict", m, table, "--dialect=infix") for m in ("m.csv", "m.txt"))
    assert one.stdout == other.stdout and one.stderr == other.stderr


def test_predictions_in_a_tsv_file_have_tabs(command):  # noqa: F811
    command("predict", put("-a\n-b", "m"), put(CLEAN), "--dialect=infix", "--out=new.tsv")
    np.testing.assert_allclose(pd.read_csv("new.tsv", sep="\t"), -FRAME[["a", "b"]])


def test_a_model_may_start_with_a_name_in_double_quotes():
    assert trees_in('"Mass (kg)" * "2 h"\nu', "infix") == ['"Mass (kg)" * "2 h"', "u"]
