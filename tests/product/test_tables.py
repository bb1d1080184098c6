"""Every command that reads a table, on the forms in which people save one."""

import gzip
import io
import json
import os
import re
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from permprune_cli.main import app
from permprune_files.formats import read_sheet
from permprune_files.sheet import Conventions
from permprune_files.sources import FileError, Source, unpacked
from permprune_files.spreadsheets import inert
from tests.jobs.conftest import command  # noqa: F401

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(1, 9, (60, 2)), columns=["a", "b"]).round(2)
FRAME["y"] = (3 * FRAME["b"] + RNG.normal(0, 0.1, 60)).round(2)
CLEAN, BARE = FRAME.to_csv(index=False), FRAME.to_csv(index=False, header=False)
DAYS = pd.date_range("2024-01-01", periods=60, freq="7D")
QUICK = ("--evaluations", 300, "--backend", "cpu")


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO()) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=1)
    return content.getvalue()


def by_numpy(**options):
    np.savetxt(text := io.StringIO(), FRAME, **options)
    return text.getvalue()


def dated(spelling, first=True):
    frame = FRAME.assign(day=DAYS.strftime(spelling))
    return (frame[["day", *FRAME]] if first else frame).to_csv(index=False)


ARFF = "% Made up\n@RELATION r\n@attribute 'a' real\n@attribute b\tinteger\n@attribute y numeric\n"
TOTAL = ",".join(f"{total:.2f}" for total in FRAME.sum())
FORMS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "zip from a Mac": zipped(**{"d/t.csv": CLEAN, "__MACOSX/d/._t.csv": "x"}),
    "workbook": workbook(Empty=pd.DataFrame(), Rows=FRAME.assign(day=DAYS), More=FRAME[:5]),
    "zipped workbook": zipped(**{"t.xlsx": workbook(Rows=FRAME)}),
    "Parquet": FRAME.assign(day=DAYS).to_parquet(),
    "ARFF": f"{ARFF}@attribute d date 'yyyy-MM'\n@data\n" + BARE.replace("\n", ",2024-01\n"),
    "aligned by spaces": FRAME.to_string(index=False),
    "aligned, with row names": FRAME.to_string(),
    "spaces and tabs": BARE.replace(",", "   ", 60).replace(",", " \t"),
    "spaces and decimal commas": FRAME.to_csv(index=False, sep=" ", decimal=","),
    "NumPy": by_numpy(),
    "NumPy's header": by_numpy(header="a b y"),
    "NumPy's header, with commas": by_numpy(header="Made today\na,b,y", delimiter=","),
    "R's write.table": FRAME.rename(index=str).to_csv(sep=" ", index_label=False, quoting=2),
    "R's named rows": FRAME.rename(index="car {}".format).to_csv(index_label=False),
    "pandas' numbers": FRAME.set_axis(range(3), axis=1).to_csv(index=False),
    "pandas' numbers and index": FRAME.set_axis(range(3), axis=1).to_csv(),
    "identifiers, no header": FRAME.rename(index="p{}".format).to_csv(header=False),
    "a total": FRAME.rename(index="p{}".format).to_csv(index_label="id") + f"Total,{TOTAL}\n",
    "a total without a label": f"{CLEAN}\n{TOTAL}\n",
    "a total in a column of numbers": f"{CLEAN}TOTAL:,,{FRAME['y'].sum()}\n",
    **{f"dates as {s}": dated(s) for s in ("%d.%m.%Y", "%d.%m.%y", "%d-%b", "%d %B", "%m/%d/%Y")},
    "dates last, as numbers": dated("%Y%m%d", first=False),
    "in a Markdown fence": f"```csv\n{CLEAN}```\n",
    "dates last": dated("%d.%m.%Y", first=False),
}


def put(content, name="t"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_prune_and_predict_bind_the_same_cells(command, content):  # noqa: F811
    files = (put("mul(3, X1)", "m"), put(content), "--dialect", "gplearn", "--json")
    [pruned], [predicted] = (command(name, *files)["results"] for name in ("prune", "predict"))
    assert pruned["loss_before"] == pytest.approx(np.mean((3 * FRAME["b"] - FRAME["y"]) ** 2))
    assert predicted["predictions"] == pytest.approx(3 * FRAME["b"])


def test_standard_input():
    models = Path(__file__).parents[2] / "examples/deap.txt"
    arguments = [sys.executable, "-m", "permprune_cli", "predict", models, "-"]
    run = subprocess.run(
        [*arguments, "--dialect=deap"], input=gzip.compress(b"x\n1\n2\n"), capture_output=True
    )
    assert len(run.stdout.splitlines()) == 3 and b"2 rows from standard input" in run.stderr


def with_quotes(*rows):
    lines = FRAME.assign(note="ok").to_csv(index=False).splitlines()
    return "\n".join(
        line.replace("ok", '"ok') if at in rows else line for at, line in enumerate(lines, 1)
    )


@pytest.mark.parametrize(
    ("content", "mention", "advice"),
    [
        (with_quotes(21), "row 21: a quotation mark", None),
        (with_quotes(21, 40), "row 21: a quotation mark", None),
        (with_quotes(61), "row 61: a quotation mark", None),
        ("0,1,2\n" + "3,1,2\n0,0,1\n" * 9, "--header or --no-header", None),
        ("red,kind,size\n" + "red,x,big\n" * 9, "--header or --no-header", None),
        (CLEAN.replace(",", ":"), "needs a feature", "--delimiter ':'"),
        (FRAME[["y"]].to_csv(index=False), "needs a feature", None),
        (dated("%Y%m%d"), "'day' seems to hold dates", "--ignore"),
        ("id,y\n" + "".join(f"{at},2,5\n" for at in range(9)), "row 2, column 3", None),
        (CLEAN + "1,2\n", "row 62", None),
        (CLEAN.encode("utf-16-le"), "UTF-16", "--encoding"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "not read. Send CSV", None),
        (FRAME.to_json(), "looks like JSON", None),
        (zipped(**{"a.csv": CLEAN, "b.csv": CLEAN}), "holds 2 files: a.csv, b.csv", None),
        (gzip.compress(CLEAN.encode())[:-40], "cannot be unpacked", None),
        (
            workbook(
                Rows=FRAME.assign(b=FRAME["b"].astype(object).mask(FRAME.index == 3, "#DIV/0!"))
            ),
            "row 6, column 'b'",
            None,
        ),
        (f"{ARFF}@data\n1,2\n", "line 7", None),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_message_names_the_cause_and_only_a_flag_that_helps(command, content, mention, advice):  # noqa: F811
    said = command("prune", put("x0 + x1", "m"), put(content), "--dialect=infix", status=2).stderr
    assert mention in said
    assert advice in said if advice else "--delimiter" not in said and "--encoding" not in said


def sheet_of(content, **conventions):
    source = Source("t", content.encode() if isinstance(content, str) else content)
    return read_sheet(unpacked(source), Conventions(**conventions))


def test_flags_and_plain_cases_of_the_header():
    counted = "0,1,2\n" + "3,1,2\n" * 4
    assert [len(sheet_of(counted, header=each).lines) for each in (True, False)] == [4, 5]
    assert len(sheet_of("red,big,go\nblue,small,stay\n" * 12).lines) == 24
    assert sheet_of("colour,size\n" + "red,big\n" * 9).names == ["colour", "size"]
    assert sheet_of("id,2019,2020\np,1.5,2\nq,3,4\n").names == ["id", "2019", "2020"]
    assert len(sheet_of("kind,y\ntotal,1\npart,2\ntotal,3\n").lines) == 3
    assert len(sheet_of(FORMS["workbook"], sheet="More").lines) == 5


def test_parquets_numbers_stay_numbers():
    values = np.array([0.1, 1.234, np.nan, 1e-320])
    [column] = sheet_of(pd.DataFrame({"v": values}).to_parquet()).columns
    assert isinstance(column, np.ndarray) and column.tobytes() == values.tobytes()


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped(t=content)])
def test_an_archive_may_not_unpack_past_the_limit(pack):
    with pytest.raises(FileError, match="more than 1,000,000 bytes"):
        unpacked(Source("t", pack(bytes(10**7))), 10**6)


@pytest.mark.parametrize(
    "labels",
    [
        ("≥65", "<65"),
        ("€", "Δ", "\u2212"),
        ("1.1", "1.10", "007"),
        ("True", "False"),
        ("-1 to 5", "+3", "1.0"),
        ("1,5", "2"),
    ],
)
def test_categories_and_classes_come_back_as_typed(command, labels):  # noqa: F811
    frame = pd.DataFrame({"group": labels * 20, "class": labels[::-1] * 20})
    frame.to_csv("made.csv", index=False, encoding="utf-8-sig")
    frame.to_csv("new.csv", index=False)
    shown = command("gpdt", "made.csv", "--categorical=group", "--out=m.json", *QUICK).stdout
    assert "100.0%" in shown and all(f"is {label}" in shown for label in labels)
    printed = io.StringIO(command("predict", "m.json", "new.csv").stdout)
    assert list(pd.read_csv(printed, dtype=str)["prediction"]) == list(frame["class"])
    assert (
        command("prune", "m.json", "new.csv", "--dialect=json", "--json")["results"][0][
            "loss_before"
        ]
        == 0
    )


def test_only_what_a_spreadsheet_would_run_is_guarded():
    for label in (
        "=A1",
        "=1+1",
        "@SUM(A1)",
        "+SUM(A1)",
        "-A1",
        "-2+3",
        "-1E+5*A1",
        "-a%",
        "-1 to|' /C'!A0",
    ):
        assert inert(label) == f"'{label}"
    for label in ("-1 to 5", "-1", "+3.5", "-", "-5°C", "a=b", "- none -"):
        assert inert(label) == label


@pytest.mark.parametrize("job", [("gp", "--data"), ("gpdt",)])
def test_a_saved_model_is_right_on_the_file_that_it_was_made_from(command, job):  # noqa: F811
    frame = FRAME.assign(y=FRAME["y"] if job[0] == "gp" else 1 * (FRAME["b"] > 5))
    put(frame[["y", "a", "b"]].to_csv(index=False, header=False))
    made = command(*job, "t", "--target=1", "--out=m", "--json", *QUICK, "--evaluations=2000")
    reading = ("--dialect", "infix" if job[0] == "gp" else "json", "--json")
    for flags in ((), ("--target=1",)):
        [result] = command("predict", "m", "t", *reading, *flags)["results"]
        assert np.corrcoef(result["predictions"], frame["y"])[0, 1] > 0.98
    [again] = command("prune", "m", "t", "--target=1", *reading)["results"]
    assert again["nodes_before"] == made["nodes_after"] and again["loss_before"] < 1


def test_a_link_to_an_input_is_not_overwritten(command):  # noqa: F811
    os.link(put(CLEAN), "link")
    said = command("prune", put("b", "m"), "t", "--dialect=infix", "--out=link", status=2).stderr
    assert "also an input" in said and Path("t").read_text() == CLEAN


def test_a_failed_write_leaves_the_old_file(command):  # noqa: F811
    put(json.dumps([f"b * 3 + {k}" for k in range(900)]), "m")
    flags = [
        "prune",
        "m",
        put(CLEAN),
        "--dialect=infix",
        "--rule=identical",
        "--out",
        put("old", "out"),
    ]
    run = subprocess.run(
        [sys.executable, "-B", "-m", "permprune_cli", *flags],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert run.returncode == 2 and "out could not be written" in run.stderr
    assert Path("out").read_text() == "old" and {path.name for path in Path().iterdir()} == {
        "m",
        "t",
        "out",
    }


def test_a_saved_file_has_the_usual_mode_or_keeps_its_own(command):  # noqa: F811
    Path(put("old", "kept")).chmod(0o640)
    for name in ("new", "kept"):
        command("prune", put("b", "m"), put(CLEAN), "--dialect=infix", "--out", name)
    assert Path("new").stat().st_mode == Path("t").stat().st_mode
    assert Path("kept").stat().st_mode & 0o777 == 0o640


def test_all_the_bad_cells_are_named_at_once_from_the_top(tmp_path):
    rows = [[str(n), str(n % 7), str(3 * n), "0.1"] for n in range(60)]
    rows[1][2], rows[4][1], rows[4][3], rows[6][0], rows[8][3] = "oops", "#N/A!", "0", "1..2", "?"
    rows[9][2:] = "", ""  # a row without its target needs no error bar

    def fault():
        path = tmp_path / "t.csv"
        path.write_text("\n".join(["a,b,y,y_err", *map(",".join, rows)]))
        return CliRunner().invoke(app, ["refine", "--data", str(path)]).stderr

    places = re.findall(r"row (\d+), column '(\w+)'", fault())
    assert places == [("3", "y"), ("6", "b"), ("6", "y_err"), ("8", "a"), ("10", "y_err")]
    for row in rows[35:]:
        row[0] = "lost"
    assert fault().count(", column") == 20 and "at fault: 10." in fault()
