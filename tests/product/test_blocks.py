"""The block of rows is found in what instruments save, and no row of data is lost from it."""

import base64
import json
from collections import defaultdict

import numpy as np
import pytest

from permprune_files.sources import FileError
from permprune_service.page.submission import admit_form
from tests.jobs.conftest import command  # noqa: F401
from tests.product.exports import EXPORTS, ROWS, X, Y, as_workbook, lines
from tests.product.test_tables import put, sheet_of

IN_CELLS = {
    name: (x, y, text)
    for name, (x, y, text) in EXPORTS.items()
    if f"{X[-1]},{Y[-1]}" in text and not {*'"\x1a'} & {*text}
}


def assert_holds_the_curve(sheet, x, y):
    np.testing.assert_array_equal(sheet.numbers(sheet.find(x)), X)
    np.testing.assert_array_equal(sheet.numbers(sheet.find(y)), Y)
    last_of_numbers = max(at for at in range(len(sheet.names)) if not sheet.is_text(at))
    assert sheet.names[last_of_numbers] == y


@pytest.mark.parametrize(("x", "y", "text"), EXPORTS.values(), ids=EXPORTS)
def test_an_export_gives_its_rows_and_names(x, y, text):
    assert_holds_the_curve(sheet_of(text), x, y)


@pytest.mark.parametrize(("x", "y", "text"), IN_CELLS.values(), ids=IN_CELLS)
def test_so_does_the_same_layout_in_a_workbook(x, y, text):
    assert_holds_the_curve(sheet_of(as_workbook(text)), x, y)


# A word in the first cell, next to a list of names and values, is one more of them.
PART_OF_A_LIST = {
    ("settings and no header", 0, "1", "oops"),
    ("a result on the rows", 23, "t", "oops"),
    ("results on the rows", 23, "t", "oops"),
}


@pytest.mark.parametrize("title", EXPORTS)
def test_a_typo_in_any_row_is_an_error_with_its_place(title):
    x, y, text = EXPORTS[title]
    clean = sheet_of(text)
    for row in (0, 1, 11, 22, 23):
        for name in (x, y):
            for typo in ("1.O5", "oops", "#DIV/0!"):
                if (title, row, name, typo) in PART_OF_A_LIST:
                    continue
                line, cell = clean.lines[row], clean.columns[clean.find(name)][row]
                own = text.split("\n")
                parts = (str.partition if name == x else str.rpartition)(own[line - 1], cell)
                own[line - 1] = parts[0] + typo + parts[2]
                with pytest.raises(FileError, match=f"row {line}, column "):
                    sheet = sheet_of("\n".join(own))
                    sheet.numbers(sheet.find(name))


@pytest.mark.parametrize("row", ["7", "7,1,2", "7;1", "7 1", "7 s,1 V", "ERR,ERR", "m,0.5"])
@pytest.mark.parametrize("place", [0, 12, 24])
def test_a_broken_row_is_not_taken_for_a_remark(row, place):
    with pytest.raises(FileError, match=f"row {place + 2}, column "):
        sheet_of(f"t,U\n{lines(stop=place)}{row}\n{lines(start=place)}").numbers(0)


@pytest.mark.parametrize("first", ["Ann,low,high", "Ann,,", "Ann,NA,NA", "Ann,<LOD,<LOD"])
def test_a_named_row_without_numbers_stays(first):
    named = lines("p{n},{x},{y}")
    sheet = sheet_of(f"id,x,y\n{first}\n{named}{first}\n{named}{first}\n")
    assert sheet.names == ["id", "x", "y"] and len(sheet.lines) == 51 and not sheet.notes


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        (f"t,U\n{ROWS}\nt,I\n{ROWS}", "rows 28 to 51|27 to 51"),
        (f"t,U\n{ROWS}t,U\n{lines(stop=2)}", "row 26 repeats the header in row 1"),
        (f"t,U\nRun 1\n{ROWS}Run 2\n{ROWS}", "rows 1 to 26|3 to 26"),
        (f"t,U\n{lines(stop=6)}Run 2\n{ROWS}", "rows 2 to 7 and 9 to 32"),
        (f"t,U\n{ROWS}\nn,t,I\n{lines('{n},{x},{y}', stop=12)}", "rows 1 to 25 and 28 to 39"),
    ],
    ids=["two headers", "one header twice", "two runs", "a short run first", "two shapes"],
)
def test_two_blocks_of_data_are_refused(text, mention):
    with pytest.raises(FileError, match=f"two blocks of data.*({mention}).*Keep the one"):
        sheet_of(text)


def test_one_note_names_all_that_was_left_out(command):  # noqa: F811
    text = f"Gain,3\nRate,4\n\nt,U\ns,V\n{lines(stop=9)}#2.3,7\n{lines(start=9)}\nA,b\n1,2\n"
    assert sheet_of(text).notes == [
        "The table is in rows 4 to 30 of t. Left out: rows 1 to 2, from 'Gain 3' on; row 5, 's V'; "
        "row 15, '#2.3 7'; rows 32 to 33, from 'A b' on, 1 of them with several numbers."
    ]
    assert "Left out: rows 1 to 2" in command("fit", "a * exp(-t / tau)", put(text)).stderr


def test_the_front_page_reads_the_same_block():
    content = base64.b64encode(EXPORTS["Campbell TOA5"][2].encode()).decode()
    form = {"action": "columns", "data": {"name": "t.dat", "content": content}}
    reply = admit_form(json.dumps(form).encode(), defaultdict(lambda: 10**6))
    described = json.loads(reply.body)
    assert described["columns"] == ["TIMESTAMP", "RECORD", "Batt", "Temp"]
    assert described["rows"] == len(X)


def test_gaps_and_categories_among_numbers_are_data():
    rows = ["NA,m,p0", ",m,p1", "more,red,p2", "2,m,p3", "4,red,p4", "NA,blue,p5", "more,m,p6"]
    rows += ["2,red,p7", "4,m,p8", "2,m,p9", "\n,blue,p10"]
    sheet = sheet_of("\n".join(["doors,kind,id", *rows]))
    assert sheet.columns[2] == [f"p{n}" for n in range(11)] and not sheet.notes


def test_a_decimal_comma_does_not_win_a_tie_with_the_delimiter():
    sheet = sheet_of("id;V\na;\nb;NA\np6;0,33\np7;0,34\np8;0,10\np9;0,47\n")
    np.testing.assert_array_equal(sheet.numbers(1), [np.nan, np.nan, 0.33, 0.34, 0.1, 0.47])


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("t,n,id\nNA,0,p0\n,1,p1\n0.9,2,p2\n0.3,3,p3\n0.2,4,p4\n", ["t", "n", "id"], 5),
        ("a,b,1/T\nok,ok,3\nok,bad,4\n,,5\n", ["a", "b", "1/T"], 3),
        ("1/T,kind\n\nlow,red\n", ["1/T", "kind"], 1),
        ("note,id\n\n,a\nok,b\nbad,c\nok,d\n", ["note", "id"], 4),
    ],
)
def test_a_plain_table_that_is_short_or_sparse_loses_no_row(text, names, rows):
    sheet = sheet_of(text)
    assert (sheet.names, len(sheet.lines), sheet.notes) == (names, rows, [])


def test_comments_may_outnumber_the_rows():
    assert sheet_of("# a\n# b\nid;x\np;2.5\n").columns == [["p"], ["2.5"]]


def test_a_header_longer_than_every_row_is_still_an_error():
    with pytest.raises(FileError, match="row 2, column 'I': the row has 2 cells"):
        sheet_of(f"t,U,I\n{ROWS}")
