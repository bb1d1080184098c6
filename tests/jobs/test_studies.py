"""Small studies from end to end, on real Dask clusters."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from random import Random

import distributed
import numpy as np
import psutil
import pytest
from scipy import stats

from benchmarks.servers import wait_until
from permprune_jobs._inputs import Address
from permprune_jobs._studies import fdc, gpdt, rockett
from permprune_jobs._studies.gpdt import split_of
from permprune_jobs._studies.runner import Runner, open_store, saved_runs

SMALL = ["study", "rockett", "--function=uy8", "--node-limit=32", "--evaluations=300"]
STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def scheduler():
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp", "processes": False}
    listening = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(1, 2, scheduler_kwargs=listening, **local) as cluster:
        yield f"--scheduler={cluster.scheduler_address}"


def saved(folder):
    with closing(sqlite3.connect(Path(folder, "runs.sqlite"))) as database:
        return dict(database.execute("SELECT key, run FROM runs"))


def without_times(folder):
    with open_store(Path(folder), {"study": "rockett", "seed": 0, "evaluations": 300}) as store:
        runs = saved_runs(store)
    for timed in (part for run in runs for part in (run, *run["rules"].values())):
        del timed["seconds"]
    return runs


def some_are_saved():
    with suppress(sqlite3.Error):
        return Path("a/runs.sqlite").exists() and len(saved("a")) >= 2


@pytest.mark.slow
def test_a_killed_study_resumes_and_matches_one_on_another_cluster(command, scheduler, url):
    long = [sys.executable, "-m", "permprune_cli", *SMALL, "--out=a", "--repetitions=10000"]
    with subprocess.Popen([*long, "--workers=2"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(some_are_saved, 120)
        finally:
            parent = psutil.Process(process.pid)
            for each in (parent, *parent.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
    before = saved("a")
    count = max(int(key.rpartition("/")[2]) for key in before) + 3
    said = command(*SMALL, "--out=a", "--repetitions", count, scheduler).stderr
    assert f"{len(before)} of {2 * count} runs are already saved" in said
    assert before.items() <= saved("a").items() and len(saved("a")) == 2 * count

    written = command(*SMALL, "--out=b", "--repetitions", count, scheduler, "--url", url, "--json")
    assert without_times("a") == without_times("b")
    assert len(written["plots"]) == 5 and "Table 13" in Path(written["summary"]).read_text()
    assert "seed 0, not 1" in command(*SMALL, "--out=a", "--seed=1", status=2).stderr


def run_of(nodes, pruned, loss, *accepted):
    outcome = {"nodes": pruned, "test_loss": loss, "seconds": 1}
    events = [{"size": size, "form": form, "p": p} for size, form, p in accepted]
    cell = {"function": "cubic", "node_limit": 16, "training_rows": 20, "repetition": 0}
    return cell | {
        "nodes": nodes,
        "test_loss": 1.0,
        "seconds": 4,
        "rules": dict.fromkeys(rockett.RULES, outcome),
        "accepted": events,
        "retained": [1, 4, 12],
    }


def test_the_tables_on_runs_that_can_be_counted_by_eye():
    runs = [
        run_of(10, 10, 1.0, (1, None, 0.01)),
        run_of(10, 8, 1.0, (3, "constants", 0.0)),
        run_of(20, 12, None, (3, "x - x", 0.0), (7, None, 0.001)),
    ]
    text = "\n".join(rockett.tables(runs))
    assert "| Trees | 2 | 3 |" in text and "| Median cut | 30.0% (" in text
    assert "| Zero p-values | 66.7% (" in text and "| `rockett` | 25.0% (" in text
    assert "| cubic | 16 | 3 | 66.7% | 50.0% | 50.0% | 0.0% | 0.0% |" in text
    assert "| cubic | 15 to 10 (10 to 10) |" in text and "| cubic | 0/2/1, p 1 |" in text
    assert "| cubic | 100.0%, 0.0% |" in text and "| cubic | 6, 50.0% |" in text


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("rockett", [*SMALL[2:], "--repetitions=1"]),
        ("fdc", ["--trials=1", "--steps=100"]),
        ("gpdt", ["--splits=1", "--data=wine", "--evaluations=100"]),
    ],
)
def test_a_folder_of_format_1_opens_whole_and_a_later_one_is_refused(command, name, flags):
    with closing(sqlite3.connect("runs.sqlite", isolation_level=None)) as database:
        database.executescript((STORED / f"{name}-1.sql").read_text())
        before = saved(".")
        said = command("study", name, *flags, "--out=.").stderr
        assert saved(".") == before and " runs are already saved" in said
        assert Path("summary.md").read_text().count("|") > 50
        database.execute("PRAGMA user_version = 2")
    assert "has format 2" in command("study", name, *flags, "--out=.", status=2).stderr


def test_the_gpdt_study_says_why_c45_is_missing(command, scheduler, monkeypatch):
    monkeypatch.setenv("PERMPRUNE_WEKA_JAR", "absent.jar")
    flags = ("--splits=1", "--data=iris", "--evaluations=100", "--out=.", scheduler, "--json")
    assert command("study", "gpdt", *flags)["plots"] == ["fitness-iris.png"]
    summary = Path("summary.md").read_text()
    assert "C4.5 was skipped: there is no absent.jar" in summary and "| CART | 1 | " in summary


@pytest.mark.skipif(bool(gpdt.why_no_c45()) and not os.environ.get("CI"), reason="needs weka")
def test_real_j48_is_scored_on_the_test_rows():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    assert gpdt.j48((X, y), (X, np.where(X[:, 0] < 10, 1, y))) == (3, 0.75)


def test_the_multiplexer_gives_the_addressed_bit():
    (X, _), (test_X, test_y) = split_of("multiplexer", 0)
    agreement = np.sort((test_X == test_y[:, None]).mean(axis=0))
    assert (len(X), len(test_X)) == (100, 1000)
    np.testing.assert_allclose(agreement, [0.5] * 3 + [9 / 16] * 8, atol=0.05)


def test_the_fdc_study(command, scheduler):
    written = command("study", "fdc", "--trials=1", "--steps=200", "--out=.", scheduler, "--json")
    assert len(written["plots"]) == 2
    with open_store(Path(), {"study": "fdc", "seed": 0, "steps": 200}) as store:
        walks = [run for run in saved_runs(store) if run["start"] == "the target"]
    assert all(sum(run["stays"]) == 201 and run["distance"][0] == 0 for run in walks)
    run = max(walks, key=lambda run: len(run["stays"]))
    pair = (np.repeat(run[name], run["stays"]) for name in ("product", "distance"))
    assert fdc.correlation(run, "product") == pytest.approx(stats.pearsonr(*pair).statistic)


@pytest.mark.parametrize("number", range(5))
def test_a_symmetric_target_reads_the_same_from_the_other_side(number):
    tree, classes = fdc.target_of("symmetric", number, Random(number))
    X = np.random.default_rng(0).integers(0, fdc.BRANCHES, (200, 6))
    sides = [fdc._labels(tree, classes, rows) for rows in (X, fdc.BRANCHES - X - 1)]
    assert np.array_equal(*sides) and set(sides[0]) == {0, 1}


@pytest.mark.parametrize(
    ("asked", "scheduler", "used"),
    [("auto", None, "cpu"), ("cuda", None, "cuda"), ("auto", "tcp://elsewhere", "auto")],
)
def test_local_workers_stay_off_the_gpu_unless_asked(tmp_path, asked, scheduler, used):
    assert Runner(tmp_path, Address(backend=asked), scheduler)._workers_address().backend == used


@pytest.mark.slow
def test_ctrl_c_ends_a_study_with_a_line_that_says_how_to_go_on(command):
    long = [sys.executable, "-m", "permprune_cli", *SMALL, "--out=a", "--repetitions=10000"]
    # A job in the background, as the tests may be, is told to ignore the signal.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"stderr": subprocess.PIPE, "start_new_session": True, "preexec_fn": as_in_a_terminal}
    with subprocess.Popen([*long, "--workers=1"], text=True, **options) as process:
        try:
            wait_until(some_are_saved, 120)
            os.killpg(process.pid, signal.SIGINT)  # a terminal signals the workers too
            _, said = process.communicate(timeout=60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130 and "Traceback" not in said
    assert said.endswith("Run the same command to go on.\n") and len(saved("a")) >= 2
