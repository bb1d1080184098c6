"""The time of a report on 60 models, beside what its plots would take with Matplotlib."""

import warnings
from functools import partial
from typing import Any

import permprune
from benchmarks.corpus import rockett_models
from benchmarks.printing import print_header, print_row
from benchmarks.timing import seconds
from permprune._figures import figure_file

MODELS, DRAWN = 60, 10


def report() -> None:
    warnings.simplefilter("ignore")
    models = rockett_models()[:MODELS]
    trees, rows = [each.tree for each in models], models[0].validation
    print_header("Call", "Formulas", "The report", "Their figures by Matplotlib")
    for call in (permprune.prune, permprune.refine):
        results: list[Any] = list(call(trees, rows.X, rows.y, dialect="infix", columns=["x"]))
        count = sum(len(getattr(each, "front", [each])) for each in results)
        figures = [seconds(partial(figure_file, each._model, "svg"), 2) for each in results[:DRAWN]]
        whole = seconds(partial(permprune.html_report, results), 2)
        print_row(call.__name__, count, f"{whole:.1f} s", f"{count * sum(figures) / DRAWN:.0f} s")
