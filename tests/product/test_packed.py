"""The packed form of dialect `json`."""

import random

import pytest

import permprune
from benchmarks.corpus import library_models, rockett_models
from tests.engine.test_formats import mutated

SYMBOLS = [{"op": "add"}, {"op": "mul"}, {"variable": 0}]
X, Y = [[n] for n in range(12)], list(range(12))


def packed(document, symbols):
    codes = []
    for node in document["nodes"]:
        if "constant" not in node and node not in symbols:
            symbols.append(node)
        codes.append(-1 if "constant" in node else symbols.index(node))
    return {
        "codes": codes,
        "constants": [n["constant"] for n in document["nodes"] if "constant" in n],
    }


@pytest.mark.parametrize("kind", ["rockett", "typed"])
def test_packed_trees_get_the_results_of_ordinary_ones(url, kind):
    typed = [model for model in library_models("deap") if model.name.endswith("typed")]
    models = rockett_models()[:30] if kind == "rockett" else typed[:5]
    rows, trees = models[0].validation, [model.tree for model in models]
    data, options = (rows.X, rows.y), {"columns": rows.names, "dialect": "json"}
    converted = permprune.evaluate(
        trees, *data, **options | {"dialect": models[0].dialect}, outputs=["json"]
    )
    documents, symbols = [result.outputs["json"] for result in converted], []
    small = [packed(document, symbols) for document in documents]

    expected = permprune.prune(documents, *data, **options)
    with permprune.Client(url) as client:
        *results, ordinary = client.prune([*small, documents[0]], *data, symbols=symbols, **options)
        scores = client.evaluate(small, *data, symbols=symbols, **options)
    assert ordinary == expected[0]
    assert results == [r.model_copy(update={"tree": packed(r.tree, symbols)}) for r in expected]
    assert [score.loss for score in scores] == [result.loss for result in converted]


@pytest.mark.parametrize(
    ("tree", "mention"),
    [
        ({"codes": [0, 2]}, "exactly one tree"),
        ({"codes": [2, 0, 2]}, "exactly one tree"),
        ({"codes": [3]}, "index of a symbol"),
        ({"codes": [-2]}, "index of a symbol"),
        ({"codes": [-1]}, "one number for each"),
        ({"codes": []}, "whole-number"),
        ({"codes": [2.5]}, "whole-number"),
        ({"codes": [-1], "constants": [None]}, "whole-number"),
    ],
)
def test_a_bad_packed_tree_fails_alone(tree, mention):
    good = {"codes": [1, 2, -1], "constants": [1]}
    first, bad, last = permprune.prune([good, tree, good], X, Y, dialect="json", symbols=SYMBOLS)
    assert first.tree == last.tree == {"codes": [2], "constants": []}
    assert mention in bad.error.message


def test_a_bad_symbol_fails_the_request():
    with pytest.raises(permprune.RequestError, match="symbols: At symbol 3"):
        permprune.prune([], X, Y, dialect="json", symbols=[*SYMBOLS, {"variable": "z"}])


def test_mutated_packed_trees_never_crash():
    rng, tree = random.Random(0), {"codes": [0, 1, 2, -1, 1, -1, 2], "constants": [1, 0]}
    trees = [mutated(rng, mutated(rng, tree)) for _ in range(2000)]
    results = permprune.prune(trees, X, Y, dialect="json", symbols=SYMBOLS)
    assert {"pruned", "error"} <= {result.status for result in results}


DECISIONS = [
    {"value": "no"},
    {"value": "yes"},
    {"split": 0, "cuts": [3, 8], "missing": 2, "value": "no"},
    {"split": 1, "categories": ["a", "b"], "value": "yes"},
]
MIXED_X, LABELS = [[n % 12 or None, "abc"[n % 3]] for n in range(60)], ["no", "yes"] * 30


def random_codes(rng, levels):
    code = rng.randrange(4 if levels else 2)
    return [code, *(c for _ in range([0, 0, 3, 2][code]) for c in random_codes(rng, levels - 1))]


def test_packed_decision_trees_get_the_results_of_ordinary_ones(url):
    rng, classes = random.Random(0), ["yes", "no"]
    codes = [random_codes(rng, 3) for _ in range(40)]
    plain = [
        {"version": 1, "classes": classes, "nodes": [DECISIONS[c] for c in cs]} for cs in codes
    ]
    small, reading = [{"codes": each} for each in codes], {"symbols": DECISIONS, "classes": classes}
    extras = {"evaluate": {"leaf_counts": True, "predictions": True}, "prune": {"explain": True}}
    with permprune.Client(url) as client:
        for name, extra in extras.items():
            options = {"dialect": "json", "outputs": ["rules"], **extra}
            results = getattr(client, name)(small, MIXED_X, LABELS, **options, **reading)
            assert results == getattr(permprune, name)(plain, MIXED_X, LABELS, **options)
    assert "<svg" in permprune.html_report(results)


def test_mutated_packed_decision_trees_never_crash():
    rng, outcomes = random.Random(0), set()
    fields = {
        "trees": [{"codes": [2, 0, 3, 1, 0, 1]}],
        "symbols": DECISIONS,
        "classes": ["no", "yes"],
    }
    for _ in range(1000):
        name = rng.choice(list(fields))
        changed = fields | {name: mutated(rng, fields[name])}
        try:
            results = permprune.evaluate(
                X=MIXED_X, y=LABELS, dialect="json", leaf_counts=True, **changed
            )
            outcomes |= {result.status for result in results}
        except permprune.RequestError:
            outcomes.add("refused")
    assert outcomes == {"ok", "error", "refused"}
