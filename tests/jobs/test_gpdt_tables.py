"""GPDT on tables as users have them: from Python, as a classifier, and as commands."""

import json
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import permprune
from permprune_jobs import GPDTClassifier, run_gpdt
from permprune_jobs._gpdt.attributes import cuts_for
from permprune_jobs._gpdt.fitness import bits_saved

QUICK = {"evaluations": 600}
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "colour": rng.choice(["red", "grün", "blue"], 300, p=[0.5, 0.3, 0.2]),
        "size (cm)": rng.uniform(0, 10, 300).round(1),
        "noise": rng.normal(size=300).round(2),
    }
)
LABELS = np.select([TABLE.colour == "grün", TABLE["size (cm)"] > 5], ["=1+1", "[b]big"], "small")
TABLE.loc[np.flatnonzero(LABELS == "[b]big")[:15], "size (cm)"] = np.nan
NEW = pd.DataFrame(
    {"size (cm)": [1, 9, np.nan, 1, 9], "colour": ["grün", "teal", "red", None, "blue"]}
)
NEW_LABELS = ["=1+1", "[b]big", "[b]big", "small", "[b]big"]


def columns_used(result):
    return {node["split"] for node in result.original["nodes"] if "split" in node}


def test_cuts_fall_between_the_classes_and_read_well():
    X, y = load_iris(return_X_y=True)
    assert [cuts_for(X[:, at], y) for at in (2, 3)] == [[2.5, 4.75], [0.8, 1.75]]
    assert cuts_for(np.arange(10.0), np.arange(10) % 2) == [4.5]
    assert cuts_for(np.array([1, np.nextafter(1, 2)]), np.arange(2)) == [1]
    assert cuts_for(np.array([-1e308, 1e308]), np.arange(2)) == [0]


def test_text_missing_cells_and_unseen_categories():
    result = run_gpdt((TABLE, LABELS), **QUICK)
    assert result.loss_after == 0 and columns_used(result) == {"colour", "size (cm)"}
    saved = json.loads(json.dumps(result.tree))
    [scored] = permprune.evaluate(saved, NEW, dialect="json", predictions=True)
    assert scored.predictions == NEW_LABELS


def test_test_rows_change_nothing_and_may_order_their_columns_differently():
    alone = run_gpdt((TABLE, LABELS), **QUICK)
    tested = run_gpdt((TABLE, LABELS), (NEW.assign(noise=1e9), ["new", *NEW_LABELS[1:]]), **QUICK)
    assert tested.tree == alone.tree and (alone.test_loss, tested.test_loss) == (None, 0.2)


def test_a_flag_whose_other_value_is_an_empty_cell():
    frame = pd.DataFrame({"member": ["yes", None] * 20, "zip": [10, 10, 20, 30, 30] * 8})
    assert run_gpdt((frame, [1, 0] * 20), **QUICK).loss_after == 0
    result = run_gpdt((frame, frame.zip == 20), categorical=["zip"], **QUICK)
    assert result.tree["nodes"][0]["categories"] == [10, 20, 30]


SORTED = np.repeat([0, 1, 2], 40)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row", np.arange(120)),
        ("row", np.arange(120)[::-1]),
        ("account", np.arange(120) * 9973),
        ("customerId", np.arange(120)[::-1] * 9973),
        ("name", [f"p{n}" for n in range(120)]),
        ("name", [f"p{min(n, 110)}" for n in range(120)]),
    ],
)
def test_identifiers_do_not_become_splits_even_in_a_sorted_table(name, values):
    frame = pd.DataFrame({name: values, "x": SORTED + np.resize([0.1, 1.2, 0.3], 120)})
    result = run_gpdt((frame, SORTED), **QUICK)
    assert result.left_out == {name: "identifiers"} and columns_used(result) == {"x"}


def test_measurements_that_never_repeat_are_not_identifiers():
    order = np.random.default_rng(0).permutation(120)
    frame = pd.DataFrame({"income": order * 997, "day": np.arange(120)})
    assert columns_used(run_gpdt((frame, order > 50), **QUICK)) == {"income"}
    assert columns_used(run_gpdt((frame, SORTED), keep=["day"], **QUICK)) == {"day"}


def test_many_classes_and_rows_to_spare():
    X, y = load_digits(return_X_y=True)
    result = run_gpdt((X[:1400], y[:1400]), (X[1400:], y[1400:]), evaluations=1500)
    assert result.test_loss < 0.4
    assert result.original["nodes"][0]["count"] == pytest.approx(1120, abs=10)  # rounded per class


def test_check_estimator():
    outcomes = check_estimator(GPDTClassifier(evaluations=100), on_skip=None)
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 40


def test_the_classifier_on_a_frame(url):
    model = pickle.loads(pickle.dumps(GPDTClassifier(**QUICK).fit(TABLE, LABELS)))
    assert model.predict(NEW.assign(noise=0)[TABLE.columns]).tolist() == NEW_LABELS
    assert model.rules_ == GPDTClassifier(url=url, **QUICK).fit(TABLE, LABELS).rules_
    with pytest.raises(ValueError, match="not_there"):
        GPDTClassifier(keep=["not_there"]).fit(TABLE, LABELS)


@pytest.mark.parametrize("labels", [["10", "9"], ["1", "01"], [True, False], ["b ", "a"]])
def test_the_classifier_gives_back_the_labels_that_it_got(labels):
    X, y = [[0.5], [1.5]] * 20, labels * 20
    assert GPDTClassifier(**QUICK).fit(X, y).predict(X).tolist() == y


def test_the_commands_train_save_and_predict(command, url):
    TABLE.assign(kind=LABELS).to_csv("a.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    NEW.assign(noise=0, kind=["small", *NEW_LABELS[1:]]).to_csv("b.csv", index=False)
    flags = ("gpdt", "a.csv", "--test", "b.csv", "--evaluations", 600)
    shown = command(*flags, "--out", "tree.json", "--report", "r.html").stdout
    assert "if colour is grün: =1+1" in shown and "size (cm) <= 5.05" in shown
    assert "Accuracy: 80.0% on 5 test rows" in shown
    assert ["small", "1", "0", "1"] in [line.split() for line in shown.splitlines()]
    assert "[b]big" in Path("r.html").read_text(encoding="utf-8")
    here = command(*flags, "--json")
    assert command(*flags, "--json", "--url", url) == here
    assert here["tree"] == json.loads(Path("tree.json").read_text()) and here["test_loss"] == 0.2

    NEW.assign(remark="#DIV/0!").to_csv("c.csv", index=False)
    lines = command("predict", "tree.json", "c.csv").stdout.splitlines()
    assert lines == ["prediction", "'=1+1", *NEW_LABELS[1:]]
    assert (
        command("predict", "tree.json", "c.csv", "--json")["results"][0]["predictions"]
        == NEW_LABELS
    )
    NEW[["colour"]].to_csv("d.csv", index=False)
    assert "size (cm)" in command("predict", "tree.json", "d.csv", status=2).stderr


def test_a_table_without_a_header(command):
    Path("a.csv").write_text("0.5,7,a\n1.5,7,b\n" * 20)
    Path("b.csv").write_text("1.4,7\n0.1,7\n")
    command("gpdt", "a.csv", "--preset", "paper", "--evaluations", 100, "--out", "tree.json")
    assert command("predict", "tree.json", "b.csv").stdout.split() == ["prediction", "b", "a"]


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", (), "is empty"),
        ("a,y\n", (), "no rows"),
        ("a,y\n1,u\n2,u\n", (), "only one class, 'u'"),
        ("a,y\n1,u\n2,v\n", ("--target", "z"), "no column 'z'"),
        ("a,y\n1,u\n2,\n3,v\n", (), "row 3, column 'y'"),
        ("y\nu\nv\n", (), "needs a feature and a target"),
        ("a,y\n2,u\n4,v\n5more,v\n", (), "--categorical"),
        ("a,y\n" + "".join(f"1,{n}.5\n" for n in range(50)), (), "use the gp job"),
        ("a,y\n1,u\n2,v\n", ("--population", 1), "population"),
    ],
)
def test_bad_input_gets_its_cause(command, text, flags, message):
    Path("a.csv").write_text(text)
    assert message in command("gpdt", "a.csv", *flags, status=2).stderr


def neighbours_of_one_class(tree):
    nodes, found = tree["nodes"], 0
    below = []  # each finished subtree's class, or None for a split
    for node in reversed(nodes):
        branches = (
            len(node.get("categories") or [0, *node.get("cuts", ())]) if "split" in node else 0
        )
        own = [below.pop() for _ in range(branches)]
        found += "cuts" in node and sum(a is not None and a == b for a, b in pairwise(own))
        below.append(None if branches else node["value"])
    return found


def test_neighbouring_intervals_of_one_class_are_merged():
    x = np.linspace(0, 4, 800)
    y = np.random.default_rng(0).random(800) < np.array([0, 0.3, 0.7, 1, 1])[x.astype(int)]
    rows = np.column_stack([x]), y
    apart, merged = (run_gpdt(rows, merge=merge, **QUICK) for merge in (False, True))
    assert neighbours_of_one_class(apart.tree) > 0 == neighbours_of_one_class(merged.tree)
    assert merged.nodes_after == len(merged.tree["nodes"]) == 3
    assert len(merged.outputs["rules"].splitlines()) == 2
    np.testing.assert_array_equal(merged.predict(rows[0]), apart.predict(rows[0]))
    root, low, _ = merged.tree["nodes"]
    assert low["count"] == (x <= root["cuts"][0]).sum()
    assert low["shares"][1] == pytest.approx(y[x <= root["cuts"][0]].mean())
    assert "<svg" in pickle.loads(pickle.dumps(merged))._repr_html_()


@pytest.mark.parametrize("scale", [1, 0.001, 1.5])
def test_weights_decide_between_two_stories(scale):
    X = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    is_first = np.arange(300) < 150
    y = np.where(is_first, X[:, 0], X[:, 2]) > 0
    for column, weight in ((0, np.where(is_first, 9, 0.5)), (2, np.where(is_first, 0, 1))):
        model = GPDTClassifier(**QUICK).fit(X, y, sample_weight=scale * weight)
        assert model.feature_importances_[column] > 0.8
        assert model.feature_importances_.sum() == pytest.approx(1)


def test_importances_are_scikit_learns_for_the_same_tree():
    X, y = load_iris(return_X_y=True)
    cart = DecisionTreeClassifier(criterion="entropy", random_state=0).fit(X, y)
    _, result = permprune.prune_model(
        cart, X, y, rule="identical", outputs=["json"], return_report=True
    )
    saved = bits_saved(result.outputs["json"])
    ours = np.array([saved[column] for column in range(4)])
    assert ours / ours.sum() == pytest.approx(cart.feature_importances_)
