"""Formulas as people type them, and as spreadsheets hold them."""

import csv
import subprocess

import numpy as np
import openpyxl
import pytest
from openpyxl.workbook.defined_name import DefinedName
from typer.testing import CliRunner

import permprune
from permprune_cli.main import app
from permprune_core.trees.operators import FUNCTIONS
from tests.product.browsing import needs

X = np.array([[0.7, 2.5], [1.9, 0.3], [0.2, 1.4]])
u, w = X.T


def evaluated(text, dialect="infix", columns=("u", "w"), **options):
    """The compiled reader and the plain one must agree."""
    options |= {"dialect": dialect, "columns": columns, "predictions": True}
    [ours], [plain] = (permprune.evaluate(text, X, backend=b, **options) for b in ("cpu", "numpy"))
    assert (ours.error, ours.warnings) == (plain.error, plain.warnings)
    return ours


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = u + w", u + w),
        (
            "(u)' = -1.5 1 + -2 u + 0.5 u^2 w + 3 sin(1 w)",
            -1.5 - 2 * u + u * u * w / 2 + 3 * np.sin(w),
        ),
        ("du/dt = 2u", 2 * u),
        ("f(u, w) := u w", u * w),
        ("u[k+1] = 3.6 u[k] + -3.6 u[k]^2", 3.6 * u * (1 - u)),
        ("(2.5)(X_0) + (X_1)/(X_0) - ((|X_0 - (1.0)|)^(2.0))", 2.5 * u + w / u - (u - 1) ** 2),
        ("u(1 - u) + 2(w + 1)", u * (1 - u) + 2 * (w + 1)),
        ("2 pi u", 2 * np.pi * u),
        ("2.*u.^2 + w./4 - u.*w;", 2 * u * u + w / 4 - u * w),
        ("w.^u.^2 - 2.^u", w ** (2 * u) - 2**u),
        (
            "np.exp(-u) * math.sqrt(w) + numpy.pi * np.power(u, math.e)",
            np.exp(-u) * w**0.5 + np.pi * u**np.e,
        ),
        ("X[:, 0] / x[1]", u / w),
        (
            "1.5*^-1 Sin[Pi u] + Sqrt[ArcTan[w]] E^-u",
            0.15 * np.sin(np.pi * u) + np.arctan(w) ** 0.5 / np.exp(u),
        ),
        ("-1.5d0*u + 2D-1", 0.2 - 1.5 * u),
        ("e^(-u) \N{MULTIPLICATION SIGN} w² \N{MINUS SIGN} 1", np.exp(-u) * w * w - 1),
        ("SQR('u') + sech(w) + logabs(-u)", u * u + 1 / np.cosh(w) + np.log(u)),
        ("Logistic(Sum(u, w, 1)) - logreg(u)", 1 / (1 + np.exp(-u - w - 1)) - 1 / (1 + np.exp(-u))),
        ("(u > 1) | (w > 2)", 1.0 * ((u > 1) | (w > 2))),
        ("ifelse(u < 1, pmax(u, 0.5), w)", [0.7, 0.3, 0.5]),
        ("ifelse(u > 0.5 & (w > 1), 1, 2) + ifelse(u > 1 | w > 2, 10, 20)", [11, 12, 22]),
        ("(u < 0.5 ? 1 : u < 1 ? 2 + w : 3 w)", [4.5, 0.9, 1]),
        ("max(u < 1 ? w > 2 ? 5 : 6 : 7, 0)", [5, 7, 6]),
        ("u > 1 || u < 1 && w > 2 ? 1 : 0", [1, 1, 0]),
        ("If[!(u \N{GREATER-THAN OR EQUAL TO} 0.7) || w ~= w, 1, 2]", [2, 2, 1]),
        ("||u - 1| - |w||", abs(abs(u - 1) - w)),
        ("Log[2, u] + Log[1 + Log[10, 100], Max[u, w]]", np.log2(u) + np.log(X.max(1)) / np.log(3)),
    ],
)
def test_infix_reads_what_people_type(text, expected):
    result = evaluated(text, outputs=["infix"])
    assert result.predictions == pytest.approx(expected) and not result.warnings
    assert evaluated(result.outputs["infix"]).predictions == result.predictions
    [pruned] = permprune.prune(
        f"{text.rstrip(';')} + 0 * u" if "|" not in text else text,
        X,
        u,
        dialect="infix",
        columns=["u", "w"],
        rule="identical",
    )
    assert evaluated(pruned.tree).predictions == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("2 sinn(u)", "no operator 'sinn'"),
        ("np.sinn (u)", "no operator 'sinn'"),
        ("Sinn[u]", "no operator 'Sinn'"),
        ("u(w)", "no operator 'u'"),
        ("sin u", "needs brackets"),
        ("1 000 * u", "character 3"),
        ("u 2", "expected an operator"),
        ("log(y) = u", "left side"),
        ("y + 1 = u", "left side"),
        ("=2*u", "`excel`"),
        ("(- u w)", "`lisp`"),
        ("(+ (sin u) w)", "`lisp`"),
        ("(- (sin u) (+ u w))", "`lisp`"),
        ("(+ u (* w 2))", "`lisp`"),
        ("u > 1 ? w", "no ':'"),
        ("(u > 1 ? w) : u", "no ':'"),
        ("u : w", "expected an operator"),
        ("!u > 1", "brackets"),
        ("u > 1 & w > 1", "brackets of its own"),
        ("Sin[u)", "expected ']'"),
        ("protectedDiv(u, w)", "`deap`"),
    ],
)
def test_a_slip_is_an_error_and_never_a_product(text, mention):
    assert mention in evaluated(text).error.message


@pytest.mark.parametrize(
    ("text", "code", "expected"),
    [
        ("3 * LOG(w)", "ambiguous_notation", 3 * np.log(w)),
        ("w^u^2", "ambiguous_notation", w ** (u * u)),
        ("w^(u + 1)^2", "ambiguous_notation", w ** ((u + 1) ** 2)),
        ("w^-sin(abs(u))^2", "ambiguous_notation", w ** -(np.sin(u) ** 2)),
        ("1/2u", "ambiguous_notation", u / 2),
        ("U * w", "letter_case", u * w),
        (
            "w**u**2 + (w^u)^2 + w^2 * u^2 + 1/(2u)",
            None,
            w ** (u * u) + w ** (2 * u) + (w * u) ** 2 + 0.5 / u,
        ),
    ],
)
def test_what_could_be_meant_otherwise_gets_a_warning(text, code, expected):
    result = evaluated(text)
    assert result.predictions == pytest.approx(expected)
    assert [each.code for each in result.warnings] == [code] * bool(code)


def test_logic_is_written_so_that_r_and_numpy_group_it_alike():
    [result] = permprune.prune(
        "ifelse(eq(x0 & x1, 1), x0, x1)", X, u, dialect="infix", outputs=["infix"]
    )
    assert result.outputs["infix"] == "if_then_else((x0 & x1) == 1, x0, x1)"


def test_names_keep_their_meanings():
    assert evaluated("Ab", columns=["AB", "ab"]).error.code == "unknown_variable"
    assert evaluated("X_0", columns=["X_1", "X_2"]).error.code == "unknown_variable"
    assert evaluated("x0", columns=["X_1", "X_2"]).predictions == u.tolist()
    assert evaluated("2 u + 2 u", columns=["u", "2 u"]).predictions == (2 * w).tolist()
    assert evaluated("2d1", columns=["d1", "d2"]).error.code == "ambiguous_name"


EXCEL = [
    ("=3*LOG(w) + ln(u) + LOG(w, 2)", 3 * np.log10(w) + np.log(u) + np.log2(w)),
    ("=EXP(-u^2/w) - w^2", np.exp(u * u / w) - w * w),
    ("=w^u^2 + 2^-u^2", w ** (2 * u) + 2 ** (-2 * u)),
    ("=IF(u>1, POWER(w, 2), PI()) + IF(u<>w, 1, 0)", np.where(u > 1, w * w, np.pi) + 1),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [*EXCEL, ("=1,5*[@u] + MAX([@[w]]; 0,5)", 1.5 * u + np.maximum(w, 0.5))],
)
def test_excel_has_its_own_rules(text, expected):
    assert evaluated(text, "excel").predictions == pytest.approx(expected)
    options = {"dialect": "excel", "columns": ["u", "w"], "rule": "identical"}
    [pruned] = permprune.prune(f"{text} + 0*u", X, u, **options)
    assert pruned.status == "pruned" and pruned.tree.startswith("=")
    assert evaluated(pruned.tree, "excel").predictions == pytest.approx(expected)


def calls_of_every_operator():
    operands = ["q1", "r", "q1 - 1", "-r"]
    calls = (f"{name}({', '.join(operands[: op.arity])})" for name, op in FUNCTIONS.items())
    options = {"dialect": "infix", "columns": ["q1", "r"], "outputs": ["excel"]}
    texts = [*calls, "-q1^2 + (-2)^3 - -r", "q1^(r^2) / (r / q1) * 1e-7"]
    return permprune.evaluate(texts, X, predictions=True, **options)


def test_the_excel_form_reads_back():
    for result in calls_of_every_operator():
        again = evaluated(result.outputs["excel"], "excel", ["q1", "r"])
        assert again.predictions == pytest.approx(result.predictions), result.outputs
    assert evaluated("T * t", columns=["T", "t"], outputs=["excel"]).outputs == {"excel": None}
    deep = "gplearn_log(" * 30 + "u" + ")" * 30
    assert evaluated(deep, outputs=["excel"]).outputs == {"excel": None}


@needs("ssconvert")
def test_a_spreadsheet_computes_the_same(tmp_path):
    # Unlike Excel, Gnumeric groups a chain of powers from the right.
    cases = [(text, expected[0]) for text, expected in EXCEL if "w^u^2" not in text]
    cases += [(each.outputs["excel"], each.predictions[0]) for each in calls_of_every_operator()]
    book = openpyxl.Workbook()
    book.active.append(X[0].tolist())
    for names, cell in ((("u", "q1_"), "$A$1"), (("w", "r_"), "$B$1")):
        for name in names:
            book.defined_names[name] = DefinedName(name, attr_text=f"Sheet!{cell}")
    for text, _ in cases:
        book.active.append([text])
    book.save(tmp_path / "in.xlsx")
    command = ["ssconvert", "--recalc", tmp_path / "in.xlsx", tmp_path / "out.csv"]
    subprocess.run(command, check=True, capture_output=True)
    _, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    for (text, expected), (cell, _) in zip(cases, rows, strict=True):
        assert (None if cell[0] == "#" else float(cell)) == pytest.approx(expected), text


def predicted(tmp_path, models, *flags):
    (tmp_path / "m.csv").write_text(models)
    (tmp_path / "d.csv").write_text("u,w,Y\n2,3,1\n")
    files = [str(tmp_path / name) for name in ("m.csv", "d.csv")]
    return CliRunner().invoke(app, ["predict", *files, "--dialect", "infix", *flags])


@pytest.mark.parametrize(
    "models",
    [
        "Id,Expression,Fitness\n7,1.5*u + w,0.25\n8,u,0.5\n",
        "7,1.5*u + w,0.25\n8,u,0.5\n",
        "run-a\t1e-3\tmax(u, 6)\nrun-b\t2e+1\tu\n",
        'id,model\n1,"max(u, 6)"\n2,u\n',
        "0,25;1.5*u + w\n0,5;u\n",
    ],
)
def test_a_table_of_models_needs_no_known_header(tmp_path, models):
    assert predicted(tmp_path, models).stdout.split()[-1] == "6.0,2.0"


def test_a_decimal_comma_makes_no_table(tmp_path):
    assert predicted(tmp_path, "1,5*u + w\n").exit_code == 2


def test_a_target_in_another_case_is_found_with_a_note(tmp_path):
    run = predicted(tmp_path, "u\n", "--target", "y")
    assert run.exit_code == 0 and "'y' was read as the column 'Y'" in run.stderr
