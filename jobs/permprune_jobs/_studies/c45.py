"""C4.5, as Weka's J48, run as a program."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from permprune_jobs._rows import Pair
from permprune_jobs._studies.store import StudyError


def _jar() -> str:
    return os.environ.get("PERMPRUNE_WEKA_JAR", "/usr/share/java/weka.jar")


def why_absent() -> str | None:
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
    """The pruned tree's nodes and its test accuracy, at a confidence of 0.25."""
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
