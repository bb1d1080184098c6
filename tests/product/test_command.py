"""`permprune prune`, and the files that users really have."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import permprune
from conftest import why_no_gpu
from permprune_cli.main import app
from tests.engine.test_formats import STUMP

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"débit (m³)": rng.uniform(1, 3, 30), "z": rng.uniform(-1, 1, 30)}).round(4)
FRAME["y"] = (2 * FRAME.iloc[:, 0] + rng.normal(0, 0.2, 30)).round(3)
TREES = ["add(mul(2.000, débit (m³)), mul(z, 0.001))", "add(add(X0, X0), sub(X1, X1))"]
LINES = "\n".join(TREES)
CLEAN = FRAME.to_csv(index=False)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")
EXPECTED = permprune.prune(TREES, FRAME.iloc[:, :2], FRAME["y"], dialect="gplearn", backend="cpu")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, data=CLEAN, models=LINES, dialect="gplearn", name="data.csv"):
        for path, content in ((name, data), ("models.txt", models)):
            (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = ["prune", "models.txt", name, "--dialect", dialect, "--backend", "cpu", *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return run


def results_of(outcome):
    assert outcome.exit_code in (0, 1), outcome.stderr
    return [permprune.PruneResult(**result) for result in json.loads(outcome.stdout)["results"]]


SAME_ROWS = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": EUROPEAN.encode("utf-16"),
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n", 5),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": "Flow tests, 2024\n\n" + CLEAN,
    "padded title": "Flow tests;;\n;;\n" + EUROPEAN,
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", ", "),
    "saved index": FRAME.to_csv(),
    "text first": FRAME.assign(id="#run a")[["id", *FRAME]].to_csv(index=False),
    "text last": FRAME.assign(note=["ok, fine", "", "two\nlines"] * 10).to_csv(index=False),
    "dates": FRAME.assign(day="2024-01-02")[["day", *FRAME]].to_csv(index=False),
    "Unicode minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("data", SAME_ROWS.values(), ids=SAME_ROWS)
def test_a_file_as_users_save_it_gives_the_clean_result(run, data):
    outcome = run("--json", data=data)
    assert results_of(outcome) == EXPECTED
    assert "Target: 'y'" in outcome.stderr and "Read 30 rows" in outcome.stderr


def test_parquet_and_a_file_without_a_header(run):
    assert (
        results_of(run("--json", data=FRAME.to_parquet(index=True), name="d.parquet")) == EXPECTED
    )
    assert results_of(run("--json", data=CLEAN.split("\n", 1)[1]))[1] == EXPECTED[1]


def with_cell(text, row, column, cell, delimiter=","):
    lines = [line.split(delimiter) for line in text.splitlines()]
    lines[row - 1][column : column + 1] = cell
    return "\n".join(map(delimiter.join, lines))


@pytest.mark.parametrize(
    ("data", "mention"),
    [
        (with_cell(CLEAN, 5, 1, []), "data.csv, row 5, column 'y': the row has 2 cells"),
        (with_cell(CLEAN, 5, 1, ["1", "2"]), "data.csv, row 5, column 4: the row has 4 cells"),
        (
            with_cell(CLEAN, 7, 1, ["#DIV/0!"]),
            "data.csv, row 7, column 'z': '#DIV/0!' is not a number",
        ),
        (with_cell(CLEAN, 8, 1, ["3 kg"]), "row 8, column 'z': '3 kg' is not a number"),
        (FRAME.assign(z="3 kg").to_csv(index=False), "row 2, column 'z': '3 kg' is not a number"),
        (FRAME.assign(y="5%").to_csv(index=False), "row 2, column 'y': '5%' is not a number"),
        (with_cell(CLEAN, 9, 2, ["inf"]), "row 9, column 'y': 'inf' is missing or not finite"),
        (with_cell(EUROPEAN, 4, 1, ["1.500"], ";"), "row 4, column 'z': '1.500' is ambiguous"),
        (
            with_cell(EUROPEAN, 4, 1, ["1.5"], ";"),
            "row 4, column 'z': '1.5' does not have the decimal",
        ),
        (CLEAN.replace("z", "y", 1), "2 columns called 'y'"),
        ("", "data.csv is empty"),
        (CLEAN.replace("\n", "\n\0", 1), "row 2: a NUL character"),
        ("a,b\n", "no rows"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_doubtful_file_gets_a_message_with_the_place(run, data, mention):
    outcome = run(data=data)
    assert outcome.exit_code == 2 and mention in outcome.stderr


def test_flags_settle_doubts(run):
    data = "x;y\n1.500;2,5\n".encode("cp850")
    flags = ("--json", "--decimal", ",", "--delimiter", ";", "--encoding", "cp850")
    assert results_of(run(*flags, data=data, models="x"))[0].loss_before == 1497.5**2


def test_target_weight_holdout_and_options(run, tmp_path):
    frame = FRAME.assign(w=np.arange(30))[["y", "w", *FRAME.columns[:2]]]
    frame[frame.columns[::-1]].to_csv(tmp_path / "holdout.csv", index=False)
    flags = "--json --target y --weight w --holdout holdout.csv --loss absolute --seed 3 --explain"
    rows = (FRAME.iloc[:, :2], FRAME["y"])
    options = {"loss": "absolute", "seed": 3, "explain": True, "holdout": (*rows, frame["w"])}
    expected = permprune.prune(TREES, *rows, dialect="gplearn", sample_weight=frame["w"], **options)
    assert results_of(run(*flags.split(), data=frame.to_csv(index=False))) == expected
    assert "no column 'yy'" in run("--target", "yy").stderr


def test_a_running_service_gives_the_same_answer(run, url):
    assert results_of(run("--json", "--url", url)) == EXPECTED


@pytest.mark.parametrize(
    "models",
    [
        json.dumps(TREES, indent=1),
        json.dumps({"trees": TREES}),
        "\n".join(json.dumps({"id": 1, "tree": tree}) for tree in TREES),
        ("# best of run\r\n\r\n" + "\r\n".join(TREES)).encode("utf-16"),
    ],
    ids=["list", "request", "JSON Lines", "lines"],
)
def test_forms_of_the_models_file(run, models):
    assert results_of(run("--json", models=models)) == EXPECTED


@pytest.mark.parametrize("row", ['{},{},"{}"', "{}|{}|{}"])
def test_every_row_of_a_hall_of_fame_is_pruned_and_scored(run, tmp_path, row):
    lines = [row.replace('"', "").format("Complexity", "Loss", "Equation")]
    lines += [row.format(1, 0.5, "-4.0"), row.format(7, 0.1, "-2.0 * (max(x0, -9.0) * -1.0)")]
    results = results_of(run("--json", "--out", "new.csv", models="\n".join(lines), dialect="pysr"))
    assert [(r.nodes_before, r.nodes_after) for r in results] == [(1, 1), (7, 5)]
    saved = list(csv.DictReader(io.StringIO((tmp_path / "new.csv").read_text())))
    assert [(int(r["Complexity"]), float(r["Loss"])) for r in saved] == [
        (r.nodes_after, r.loss_after) for r in results
    ]
    assert saved[1]["Equation"] == "(-2.0) * (x0 * (-1.0))"
    assert saved[0]["Equation"] == "(-4.0)"


def test_lisp_trees_may_wrap_and_use_the_users_own_names(run):
    models = "(pd (* g\n  x0) ; wrapped\n 1)\nz"
    flags = ("--json", "--operators", 'pd={"op": "div", "threshold": 0.1}', "--constants", "g=2")
    assert [r.tree for r in results_of(run(*flags, models=models, dialect="lisp"))] == [
        "(* g x0)",
        "z",
    ]


def test_decision_trees_with_text_labels_and_categories(run, tmp_path):
    data = "size,colour,kind,note\n0,red,cat,a\n1,blue,dog,b\n1,3,dog,c\n"
    stump = STUMP | {"value": [[[1, 1]], [[1, 0]], [[0, 1]]], "classes": ["cat", "dog"]}
    nodes = [{"split": "colour", "categories": ["red", "blue", 3], "value": "dog"}]
    nodes += [{"value": label} for label in ("cat", "dog", "dog")]
    for dialect, tree in (
        ("sklearn", stump),
        ("json", {"version": 1, "classes": ["cat", "dog"], "nodes": nodes}),
    ):
        outcome = run(
            "--json", "--out", "new.json", data=data, models=json.dumps(tree), dialect=dialect
        )
        [result] = results_of(outcome)
        assert result.loss_before == 0 and "Target: 'kind'" in outcome.stderr
        assert json.loads((tmp_path / "new.json").read_text()) == [result.tree]


def test_expected_predictions_from_a_file(run, tmp_path):
    pd.DataFrame({"first": 2 * FRAME.iloc[:, 0], "second": 2 * FRAME.iloc[:, 0]}).to_csv(
        tmp_path / "own.csv"
    )
    wrong, right = results_of(run("--json", "--expected", "own.csv"))
    assert wrong.error.code == "prediction_mismatch" and right == EXPECTED[1]


def test_a_failed_tree_sets_the_exit_status_and_loses_nothing(run, tmp_path):
    broken = "add(X0, [bold]x\x1b[2J)"
    outcome = run("--out", "new.txt", "--report", "report.html", models=f"{broken}\n{TREES[1]}")
    assert outcome.exit_code == 1
    assert (
        "7 -> 3" in outcome.stdout and "[bold]x" in outcome.stderr and "\x1b" not in outcome.output
    )
    assert (tmp_path / "new.txt").read_text() == f"{broken}\nadd(X0, X0)\n"
    assert "<svg" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("path", ["data.csv", "missing/new.txt", "."])
def test_a_bad_destination_is_refused_before_any_work(run, tmp_path, path):
    outcome = run("--out", path)
    assert outcome.exit_code == 2 and outcome.stdout == ""
    assert (tmp_path / "data.csv").read_text() == CLEAN


@pytest.mark.skipif(not why_no_gpu(), reason="there is a GPU")
@pytest.mark.slow
def test_without_a_device_cuda_stops_and_auto_says_why(run):
    command = [sys.executable, "-m", "permprune_cli", "serve", "--backend", "cuda"]
    stopped = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert stopped.returncode == 2 and why_no_gpu() in stopped.stderr
    assert 'pip install ".[cuda]"' in stopped.stderr
    assert "because the job has too little work" in run("--backend", "auto").stderr
    large = "\n".join(["add(X0, X1)"] * 10_000)
    assert f"because {why_no_gpu()}" in run("--backend", "auto", "--json", models=large).stderr


def test_an_empty_column_keeps_its_position(run):
    data = FRAME.assign(first=np.nan)[["first", *FRAME]].to_csv(index=False)
    [result] = results_of(run("--json", data=data, models="add(X1, X1)"))
    assert result.loss_before == EXPECTED[1].loss_after
