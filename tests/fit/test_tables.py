"""A table as people save it reads as the clean one does, or says why it cannot."""

import numpy as np
import pandas as pd
import pytest

from bayestwin import tables
from bayestwin.tables import Dialect, dates

pytestmark = pytest.mark.once

CLEAN = np.array([[1.5, 1200.25], [2.0, -3.5], [4.0, 7.0]])
NAMES = ["x", "y"]


@pytest.fixture
def read(tmp_path):
    def columns(text, wanted=NAMES, **dialect):
        path = tmp_path / "table.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        sheet = tables.load(path, wanted, Dialect(**dialect))
        return tables.take(sheet, wanted, [True, False], Dialect(**dialect))

    return columns


FORMS = {
    "plain": "x,y\n1.5,1200.25\n2,-3.5\n4,7\n",
    "tabs and CRLF": "x\ty\r\n1.5\t1200.25\r\n2\t-3.5\r\n4\t7\r\n",
    "aligned": "   x        y\n 1.5  1200.25\n   2     -3.5\n   4        7",
    "decimal commas": "x;y\n1,5;1.200,25\n2;-3,5\n4;7\n",
    "decimal commas and spaces": "x y\n1,5 1200,25\n2,0 -3,5\n4,0 7,0\n",
    "byte-order mark": "\ufeff X , Y \n1.5, 1200.25\n2, -3.5\n4, 7\n",
    "quoted thousands": '"x","y"\n"1.5","$1,200.25"\n"2","−3.5"\n"4","7"\n',
    "titles": (
        'Results, final\nExported,2024-05-01\n\n# a "comment\nx,y\n1.5,1200.25\n,\n\n2,-3.5\n#'
        " more\n4,7\n"
    ),
    "a category called Total": "x,y,sex\n1.5,1200.25,Total\n2,-3.5,Total\n4,7,Total\n",
    "trailing separators": "x,y,\n1.5,1200.25,\n2,-3.5,\n4,7,\n",
}


@pytest.mark.parametrize("wanted", [NAMES, [1, "2"]], ids=["names", "positions"])
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms(read, form, wanted):
    found = read(FORMS[form], wanted)
    np.testing.assert_array_equal(found.numbers, CLEAN)
    assert found.dropped == 0


def test_no_header_a_commented_header_and_row_names(read):
    for text, wanted in (
        ("1.5,1200.25\n2,-3.5\n4,7", [1, 2]),
        ("A title\n1.5 1200.25\n2 -3.5\n4 7", [1, 2]),
        ("# x y\n1.5 1200.25\n2 -3.5\n4 7", NAMES),
        ('"x" "y"\n"1" 1.5 1200.25\n"2" 2 -3.5\n"3" 4 7', NAMES),
    ):
        np.testing.assert_array_equal(read(text, wanted).numbers, CLEAN)


def test_early_rows_are_not_lost_to_a_row_of_words_or_a_hash(read):
    found = read("who,x,y\na,1.5,1200.25\nb,NA,NA\n#3,9,9\nd,2,-3.5\ne,4,7\n# end\n", [2, 3])
    np.testing.assert_array_equal(found.numbers, CLEAN)
    assert (found.dropped, found.commented) == (1, 1)
    with pytest.raises(ValueError, match="Row 3 of column 'x' has 'none taken'"):
        read("who,x,y\na,1,2\nb,none taken,lost\nc,2,3\n", [2, 3])


def test_a_given_decimal_mark_binds_text_and_leaves_numbers_alone(read):
    with pytest.raises(ValueError, match="Row 3 of column 'y' has '3,75'"):
        read('x,y\n1,"1,234"\n2,"3,75"\n', decimal=".")
    sheet = tables.load(pd.DataFrame({"y": [1.125, "2,5", 3]}), ["y"], Dialect())
    found = tables.take(sheet, ["y"], [False], Dialect(decimal=","))
    assert list(found.values[0]) == [1.125, 2.5, 3]


def test_a_workbook_with_a_title_and_dates(tmp_path):
    frame = pd.DataFrame({"Day": pd.date_range("2020-01-30", periods=3), "y": CLEAN[:, 1]})
    with pd.ExcelWriter(tmp_path / "table.xlsx") as writer:
        frame.to_excel(writer, index=False, startrow=2)
        writer.sheets["Sheet1"]["A1"] = "Sales"
    for wanted in (["day", "y"], [1, 2]):
        found = tables.take(
            tables.load(tmp_path / "table.xlsx", wanted, Dialect()),
            wanted,
            [True, False],
            Dialect(),
        )
        assert [list(column) for column in found.values] == [list(frame.Day), list(frame.y)]


def test_incomplete_rows_are_dropped_and_counted(read):
    found = read(
        "x,y,note\n1.5,1200.25,\n3,NA,a\n#N/A,1,b\n2,-3.5,\n9,,\n4,7,c\nSource: a survey\n"
    )
    np.testing.assert_array_equal(found.numbers, CLEAN)
    assert (found.dropped, list(found.values[0].index)) == (4, [2, 5, 7])
    assert read("1,\n1.5,1200.25\n2,-3.5\n4,7", [1, 2]).dropped == 1


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("2020-03-01", "2020-03-14", {}),
        ("01/03/2020", "14/03/2020", {}),
        ("3/1/20", "3/14/20", {}),
        ("01.03.2020", "14.03.2020", {}),
        ("1 Mar 2020", "14 Mar 2020", {}),
        ('"March 1, 2020"', '"March 14, 2020"', {}),
        ("20200301", "20200314", {}),
        ("2020-03-01T01:00:00+01:00", "2020-03-14T00:00:00Z", {}),
        ("061 of 2020", "074 of 2020", {"date_format": "%j of %Y"}),
    ],
)
def test_dates(read, first, second, options):
    found = read(f"x,y\n{first},1\n{second},2\n", **options)
    assert list(found.values[0]) == [pd.Timestamp("2020-03-01"), pd.Timestamp("2020-03-14")]
    assert np.ptp(found.numbers[:, 0]) == pytest.approx(13 / 365.2425)


def test_a_season_on_dates_is_a_word_a_count_of_steps_or_a_year():
    months = dates.as_number(pd.Series(pd.date_range("2000", periods=40, freq="MS")))
    for given in ("year", "yearly", "12 months", "4 quarters", "365.2425d", 12, 1):
        assert dates.duration("season", given, months) == pytest.approx(1)
    with pytest.raises(ValueError, match="a number in the units of x"):
        dates.duration("season", "year", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("# nothing\n\n", "is empty"),
        ("x,y\n", "a header but no rows"),
        ("a,b\n1,2\n", "no column 'x'. The columns are: 1 'a', 2 'b'"),
        ("1,2\n3,4\n", "no header, so give a position from 1 to 2"),
        ("x, Y,Y\n1,2,3\n", "Columns 2 and 3 are both called"),
        ("x,y\n1,2\n\n2,abc\n3,4", "Row 4 of column 'y' has 'abc'"),
        ("x,y\n1,2\n#DIV/0!,3\n3,4", "Row 3 of column 'x' has '#DIV/0!'"),
        ("x,y\n1,2\n2,inf\n", "Row 3 of column 'y' has 'inf'"),
        ("x,y\n1,2\n2,3\n3,4\n4,5,5\n", "Row 5 has 3 fields"),
        ("x z y\n1 2 3\n2 4\n3 4 5\n4 5 6\n", "Row 3 has 2 fields"),
        ('x,y\n1,"1,234"\n2,"2,345"\n', "Give --decimal"),
        ("x;y\n1;1.234\n2;2.345\n", "Give --decimal"),
        ("x,y\n01/02/2020,1\n03/02/2020,2\n", "two ways.*--date-format '%d/%m/%Y'"),
        ("x,y\n2020-01-01,1\n2020-02-30,2\n2020-03-01,3\n", "Row 3 of column 'x' has '2020-02-30'"),
        ("x,y\nJan-67,1\nFeb-67,2\n", "two-digit years"),
        ("site,x,y\na,1,2\nb,2,5\nAverage,1.5,3.5\n", "Row 4 looks like a total or an average"),
        ("x,y\n1,2\n2,5\n3,4\n4,4\n5,9\n15,24\n", "Row 7 looks like a total"),
        ("x,y\n1,\n,2\n", "No row has a value"),
        ("é,x,y\n1,2,3\n".encode("cp1252"), "--encoding cp1252"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert list(read("x;y\n1;1.234\n2;2.345\n", decimal=",").values[1]) == [1234, 2345]
    assert list(read("x;y\n1;1.234\n2;2.345\n", decimal=".").values[1]) == [1.234, 2.345]
    assert (
        read("x,y\n01/02/2020,1\n03/02/2020,2\n", date_format="%d/%m/%Y").values[0].iloc[1].day == 3
    )
    np.testing.assert_array_equal(
        read(FORMS["plain"].encode("utf-16"), encoding="utf-16").numbers, CLEAN
    )
