"""Saves what a user may store, into a folder named for the release that is installed.

python tests/stored/make.py tests/stored/COMMIT
"""

import json
import math
import pickle
import sys
from pathlib import Path

import numpy as np

import permprune
from permprune_jobs import GPDTClassifier, run_gp, run_gpdt, sample_function

X = np.column_stack([np.linspace(-1, 1, 40), np.arange(40) % 7])
Y = X[:, 0] ** 2 + np.resize([0.1, -0.1, 0.05], 40)
LABELS = np.where(X[:, 0] > 0.3, "high", "low")
TREE = "add(mul(X0, X0), add(mul(0.0001, X1), div(sub(X1, X1), 2.0)))"


def results():
    options = {"dialect": "gplearn", "outputs": ["infix", "json"]}
    pruned, failed = permprune.prune([TREE, "add("], X, Y, holdout=(X, Y), explain=True, **options)
    later = {}
    if hasattr(permprune, "refine"):
        rows = {"training": (X[::2], Y[::2]), "holdout": (-X, Y)}
        [later["refined"]] = permprune.refine(TREE, X[1::2], Y[1::2], **rows, **options)
        later["gp_table"] = run_gp(*sample_function("cubic", 0), preset="table", evaluations=500)
    if hasattr(permprune, "fit"):
        [later["fitted"]] = permprune.fit("a * x0^2 + b", X, Y, outputs=["infix"])
    return {
        **later,
        "pruned": pruned,
        "failed": failed,
        "evaluated": permprune.evaluate(TREE, X, Y, predictions=True, **options)[0],
        "compared": permprune.compare(Y**2, [Y**2 / 2])[0],
        "gp": run_gp(*sample_function("cubic", 0), evaluations=500, node_limit=20),
        "gpdt": run_gpdt((X, LABELS), evaluations=500),
    }


def with_an_adf():
    """Its ADF calls a Python function, so the pickle holds some of the core's own classes."""
    from deap import gp

    main, adf = gp.PrimitiveSet("main", 2), gp.PrimitiveSet("ADF0", 2)
    adf.addPrimitive(math.hypot, 2)
    main.addADF(adf)
    texts = {main: "ADF0(ARG0, ARG1)", adf: "hypot(ARG0, ARG1)"}
    trees = [gp.PrimitiveTree.from_string(text, pset) for pset, text in texts.items()]
    options = {"pset": [main, adf], "rule": "identical", "return_report": True}
    return permprune.prune_model(trees, X, Y, **options)[1]


def models():
    """What can predict after pickling, which the first release's results cannot."""
    from permprune_jobs import GPRegressor

    bloated = "0.9 * square(x0) + 0.01 + 0.0001 * x1"
    options = {"dialect": "infix", "operators": {"square(a)": "a * a"}}
    classifier = permprune.PrunedClassifier().fit(X, LABELS)
    later = {"fitted": permprune.fit("a * x0^2 + b", X, Y)[0]} if hasattr(permprune, "fit") else {}
    return {
        **later,
        "pruned": permprune.prune(TREE, X, Y, dialect="gplearn")[0],
        "refined": permprune.refine(bloated, X, Y, **options)[0],
        "adf": with_an_adf(),
        "decisions": classifier.result_,
        "gp_regressor": GPRegressor(evaluations=500, random_state=0).fit(X, Y),
        "pruned_classifier": classifier,
        "pruned_regressor": permprune.PrunedRegressor().fit(X, Y),
    }


def save_models(folder):
    made = models()
    predictions = {name: model.predict(X).tolist() for name, model in made.items()}
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")
    if "fitted" in made:
        bands = {
            name: np.array(made[name].predict(X, 0.9)).tolist() for name in ("fitted", "refined")
        }
        (folder / "bands.json").write_text(json.dumps(bands) + "\n")
    (folder / "models.pickle").write_bytes(pickle.dumps(made))


def main(folder):
    made = results()
    dumps = {name: result.model_dump(mode="json") for name, result in made.items()}
    (folder / "results.json").write_text(json.dumps(dumps) + "\n")
    (folder / "results.pickle").write_bytes(pickle.dumps(made))
    classifier = GPDTClassifier(evaluations=500).fit(X, LABELS)
    (folder / "classifier.pickle").write_bytes(pickle.dumps(classifier))
    if hasattr(permprune, "PrunedRegressor"):
        save_models(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
