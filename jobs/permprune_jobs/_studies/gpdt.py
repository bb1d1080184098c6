"""`permprune study gpdt`: GPDT beside C4.5 and CART, and its fitness curves."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.tree import DecisionTreeClassifier

from permprune_jobs._gpdt.fitness import STUDIED_FITNESSES
from permprune_jobs._gpdt.job import run_gpdt
from permprune_jobs._gpdt.settings import GPDTSettings
from permprune_jobs._inputs import Pair, Service
from permprune_jobs._studies.runner import Run, Runner, StudyError, seed_of
from permprune_jobs._studies.writing import (
    grouped,
    markdown_table,
    panels,
    summary_of,
    write_summary,
)

C45, CART = "C4.5", "CART"
PAPER_XS = (0.5, 0.8, 1, 1.2, 1.5, 2, 2.5, 2.95, 3, 3.5)
CURVE_RUNS = 10
_LONG_SEARCH = {"data_weight": 3, "population": 500, "evaluations": 100_000, "patience": 0}
METHODS: dict[str, dict[str, Any]] = {
    "defaults": {},
    **{f"paper, {name}": {"preset": "paper", "fitness": name} for name in STUDIED_FITNESSES},
    "long leafwise": {"fitness": "leafwise", **_LONG_SEARCH},
}


def study(
    runner: Runner, data_sets: Sequence[str], splits: int, evaluations: int | None, seed: int
) -> Path:
    peers, notes = [CART, C45], []
    if reason := why_no_c45():
        peers, notes = [CART], [f"{C45} was skipped: {reason}.\n"]
        runner.say(notes[0].strip())
    trials = {
        f"{data}/{method}/{x}/{split}": partial(_trial, data, method, x, split, evaluations, seed)
        for split, data in product(range(splits), data_sets)
        for method, x in _methods_for(data, split, peers)
    }
    runs = runner.run({"study": "gpdt", "seed": seed, "evaluations": evaluations}, trials)
    for (data,), own in grouped((run for run in runs if run["x"]), "data").items():
        _curves(runner.folder / f"fitness-{data}.png", own)
    opening = (
        "# GPDT beside C4.5 and CART\n\nAccuracy is the mean on test rows, with its 95% bootstrap "
        "interval over the splits. Nodes are the median. Differences are paired by split.\n"
    )
    return write_summary(runner.folder, [opening, *notes, *_tables(runs)])


def _tables(runs: list[Run]) -> Iterator[str]:
    header = ["Method", "Splits", "Accuracy", "Nodes", "Accuracy unpruned", "Nodes unpruned"]
    header += [f"Points over {peer}" for peer in (C45, CART)]
    for (data,), own in grouped((run for run in runs if not run["x"]), "data").items():
        methods = grouped(own, "method")
        peers = [methods.get((peer,), []) for peer in (C45, CART)]
        rows = (
            [name, len(each), *_scores(each), *_scores(each, "_before")]
            + [_lead(each, peer) for peer in peers]
            for (name,), each in methods.items()
        )
        yield markdown_table(data, header, rows)


def _scores(runs: list[Run], suffix: str = "") -> list[str]:
    if f"nodes{suffix}" not in runs[0]:
        return ["", ""]
    nodes = np.median([run[f"nodes{suffix}"] for run in runs])
    return [summary_of([run[f"accuracy{suffix}"] for run in runs], ".1%"), f"{nodes:g}"]


def _lead(runs: list[Run], peer: list[Run]) -> str:
    theirs = {run["split"]: run["accuracy"] for run in peer}
    leads = [100 * (r["accuracy"] - theirs[r["split"]]) for r in runs if r["split"] in theirs]
    return "" if runs is peer else summary_of(leads, "+.1f")


def _curves(path: Path, runs: list[Run]) -> None:
    from matplotlib import colormaps

    methods = grouped(runs, "method")
    with panels(path, 2 * len(methods), len(methods), "Evaluations", "Bits, mean of runs") as every:
        for column, ((method,), own) in enumerate(methods.items()):
            by_x = grouped(own, "x")
            for row, name in enumerate(("best", "population mean")):
                axes = every[row * len(methods) + column]
                axes.set_title(f"{method}: {name}")
                for shade, ((x,), each) in enumerate(by_x.items()):
                    steps = np.mean([run["history"] for run in each], axis=0)
                    colour = colormaps["viridis"](shade / len(by_x))
                    axes.plot(steps[:, 0], steps[:, 1 + row], color=colour, label=f"x = {x}")
        every[0].legend(fontsize="x-small", ncols=2)


def split_of(data: str, seed: int) -> tuple[Pair, Pair]:
    """Returns two thirds to train on, and the rest. The multiplexer's columns are shuffled."""
    rng = np.random.default_rng(seed)
    if data == "multiplexer":
        bits = rng.integers(0, 2, (1100, 11))
        y = bits[np.arange(len(bits)), 3 + 4 * bits[:, 0] + 2 * bits[:, 1] + bits[:, 2]]
        X, training = bits[:, rng.permutation(11)], 100
    else:
        X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
        order, training = rng.permutation(len(y)), 2 * len(y) // 3
        X, y = X[order], y[order]
    return (X[:training], y[:training]), (X[training:], y[training:])


def _trial(
    data: str,
    method: str,
    x: float | None,
    split: int,
    most_evaluations: int | None,
    study_seed: int,
    service: Service,
) -> Run:
    """Tries one method on a split that all the methods share. `x` is given for a fitness curve."""
    seed = seed_of(study_seed, f"{data}/{split}")
    training, test = split_of(data, seed)
    run: Run = {"data": data, "method": method, "split": split, "x": x}
    if method == C45:
        return run | dict(zip(("nodes", "accuracy"), j48(training, test), strict=True))
    if method == CART:
        cart = DecisionTreeClassifier(random_state=seed).fit(*training)
        return run | {"nodes": cart.tree_.node_count, "accuracy": cart.score(*test)}
    # The paper counts a node for every interval, so none are merged.
    settings = {"preset": "default", **METHODS[method], "seed": seed, "x": x, "merge": False}
    if most_evaluations:
        usual = GPDTSettings.from_preset(**settings).evaluations
        settings["evaluations"] = min(usual, most_evaluations)
    result = run_gpdt(training, test, service=service, **settings)
    assert result.holdout and result.holdout.loss_before is not None
    return run | {
        "nodes_before": result.nodes_before,
        "accuracy_before": 1 - result.holdout.loss_before,
        "nodes": result.nodes_after,
        "accuracy": result.accuracy,
        "evaluations": result.evaluations,
        "history": result.history if x else None,
    }


def _methods_for(data: str, split: int, peers: list[str]) -> Iterator[tuple[str, float | None]]:
    """Yields each method to try on a split, with its `x` if it is for a fitness curve."""
    for method in (*METHODS, *peers):
        if method != "long leafwise" or data == "multiplexer":
            yield method, None
    if split < CURVE_RUNS and data in ("iris", "multiplexer"):
        yield from product((f"paper, {name}" for name in STUDIED_FITNESSES), PAPER_XS)


def _jar() -> str:
    return os.environ.get("PERMPRUNE_WEKA_JAR", "/usr/share/java/weka.jar")


def why_no_c45() -> str | None:
    if not Path(_jar()).is_file():
        return f"there is no {_jar()}. Install Debian's weka, or set PERMPRUNE_WEKA_JAR"
    return None if shutil.which("java") else "there is no java"


def _arff(rows: Pair, classes: list[int], binary: bool) -> str:
    X, y = rows
    kind, labels = "{0,1}" if binary else "numeric", ",".join(map(str, classes))
    lines = ["@relation rows", *(f"@attribute a{at} {kind}" for at in range(X.shape[1]))]
    lines += [f"@attribute class {{{labels}}}", "@data"]
    lines += [",".join(f"{cell:.17g}" for cell in row) for row in np.column_stack([X, y])]
    return "\n".join(lines)


def j48(training: Pair, test: Pair) -> tuple[int, float]:
    """Runs C4.5, as Weka's J48, and returns its pruned tree's nodes and test accuracy."""
    classes = np.union1d(training[1], test[1]).tolist()
    binary = all(np.isin(X, (0, 1)).all() for X, _ in (training, test))
    command = ["java", "-cp", _jar(), "weka.classifiers.trees.J48", "-C", "0.25", "-v"]
    with tempfile.TemporaryDirectory() as folder:
        for flag, name, rows in (("-t", "training.arff", training), ("-T", "test.arff", test)):
            (path := Path(folder, name)).write_text(_arff(rows, classes, binary))
            command += [flag, str(path)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    size = re.search(r"Size of the tree\s*:\s*(\d+)", done.stdout)
    correct = re.search(r"Correctly Classified Instances\s+(\d+)", done.stdout)
    if not size or not correct:
        raise StudyError(f"J48 failed: {done.stderr[-500:]}")
    return int(size[1]), int(correct[1]) / len(test[1])
