"""Any header can be typed in a formula, and every formula that we write reads back."""

import csv
import random

import numpy as np
import pytest
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from permprune_cli.saving import save
from permprune_core.text.dialect import Scope
from permprune_core.text.dialects import DIALECTS
from permprune_core.text.forms.named_nodes import to_infix
from permprune_files.models import ModelFile, models_text, read_models
from permprune_files.sources import read_file

HEADERS = [
    *("450", "2019", "2", "2.0", "-2", "0.5", "1e3", "2d1", "10-20", "1st", "5%", ""),
    *("T", "P", "1/T", "log(P)", "T^2", "T * P", "T + P", "-T", "T, P", "T+", "(T", "P)", "sin(T)"),
    *("Mass\n(kg)", "#count", "# of cells", "Mass, kg", "a;b", "a\tb", "a|b", "n=1", "=A1", "@x"),
    *("it's", "'T'", '"T"', "`T`", "a\\b", "a\\nb", "\\", "x²", "µ (°C)", "a\u2028b", "[1]", "{a}"),
    *("pi", "E", "e", "sin", "x0", "X_1", "True", "np.pi", "if", "-", "*", "(", ")", ",", "?", "~"),
]
PIECES = [*"TPe2.-+*/^(),;|'\"#=~\\ \n", "log(", " * ", "x0"]
NUMBERS = [2.0, -2.0, 450.0, -450.0, 0.5, 1000.0, 2019.0, 1e-5]
FIELDS = ["op", "arity", "column", "value"]


def random_nodes(rng, width, depth=3):
    """Gives a tree in dialect json, of operators that every dialect has."""
    if not depth or rng.random() < 0.2:
        is_constant = rng.random() < 0.3
        return [
            {"constant": rng.choice(NUMBERS)} if is_constant else {"variable": rng.randrange(width)}
        ]
    op, arity = rng.choice([("add", 2), ("sub", 2), ("mul", 2), ("sin", 1), ("neg", 1)])
    return [{"op": op}, *(n for _ in range(arity) for n in random_nodes(rng, width, depth - 1))]


def through_a_file(text, dialect, path):
    result = permprune.PruneResult.model_construct(tree=text, error=None)
    save(path, models_text(path, ModelFile([text]), [result]))
    return read_models(read_file(path), dialect, None).trees


@pytest.mark.parametrize("dialect", ["infix", "operon", "pysr", "gplearn", "deap", "lisp"])
def test_what_is_written_reads_back_whatever_the_headers(tmp_path, dialect):
    rng = random.Random(0)
    for _ in range(300):
        made_up = "".join(rng.choices(PIECES, k=rng.randint(1, 4))).strip()
        names = list(dict.fromkeys(["T", "P", made_up, *rng.sample(HEADERS, 4)]))
        source, own, infix = (
            Scope(DIALECTS[d], len(names), names) for d in ("json", dialect, "infix")
        )
        tree = source.notation().read({"version": 1, "nodes": random_nodes(rng, len(names))})
        for scope, text in ((own, own.notation().write(tree)), (infix, to_infix(tree, own))):
            path = tmp_path / rng.choice(["m.txt", "m.csv", "m.json"])
            [saved] = through_a_file(text, scope.dialect.name, path)
            assert saved == text
            again = scope.notation().read(saved)
            assert again.nodes[FIELDS].tolist() == tree.nodes[FIELDS].tolist(), (names, text)
            assert (
                scope.notation().read(scope.notation().write(again)).nodes[FIELDS].tolist()
                == tree.nodes[FIELDS].tolist()
            )


def value_of(text, dialect="infix", **columns):
    [result] = permprune.evaluate(
        text, [[*columns.values()]], columns=[*columns], dialect=dialect, predictions=True
    )
    return result.error.message if result.error else result.predictions[0]


def test_a_column_is_typed_in_quotes_of_any_kind():
    columns = {"450": 2, "Mass\n(kg)": 3, "it's": 5, r"$\nu$": 7}
    assert value_of(r"""'450' * `Mass\n(kg)` * "it's" * '$\nu$' + 450.0""", **columns) == 660
    assert value_of("u' = 2'a=b'", **{"a=b": 3}) == 6
    assert value_of("=_450 * [@450] + 450", "excel", **columns) == 454


@pytest.mark.parametrize("dialect", ["infix", "operon", "pysr"])
@pytest.mark.parametrize("text", ["3 * 450", "3 * -450"])
def test_a_bare_number_that_names_a_column_is_in_doubt(text, dialect):
    assert "'450' in quotes for the column, or 450.0" in value_of(text, dialect, **{"450": 2})


def test_a_name_that_is_also_an_expression_is_the_column_unless_that_regroups_the_formula():
    columns = {"T": 2, "P": 1, "1/T": 10, "log(P)": 100, "T-P": 1000}
    assert value_of("3 * 1/T + log(P)^2 + T-P", **columns) == 11030
    assert value_of("1 / T + log('P') + 2 * 'T-P'", **columns) == 2000.5
    for text in ("2 * T-P", "T-P / 2", "5 - T-P", "3 / 1/T", "1/T^2"):
        assert "both a column and an expression" in value_of(text, **columns)


@pytest.mark.parametrize(
    "header",
    [("450", "2019"), ("T", "1/T"), ("P", "log(P)"), ("Mass\n(kg)", "#count"), ("T, K", "a;b")],
)
def test_a_formula_from_a_table_alone_predicts_once_it_is_saved(tmp_path, header):
    X = np.random.default_rng(0).uniform(1, 3, (60, 2))
    y, data, saved = 3 * X.prod(axis=1), tmp_path / "d.csv", tmp_path / "law.txt"
    with data.open("w", newline="") as file:
        csv.writer(file).writerows([[*header, "y"], *np.column_stack([X, y])])
    found = CliRunner().invoke(app, ["refine", f"--data={data}", f"--out={saved}", "--effort=0.3"])
    assert found.exit_code == 0, found.output
    run = CliRunner().invoke(app, ["predict", str(saved), str(data), "--dialect", "infix"])
    assert run.exit_code == 0, run.output
    assert list(map(float, run.stdout.split()[1:])) == pytest.approx(y)
