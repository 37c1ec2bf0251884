"""A table as people save it reads as the clean one does, or says why it cannot."""

import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from bayestwin.tables import dates, reading, rows
from bayestwin.tables.reading import Dialect

CLEAN = np.array([[1.5, 1200.25], [2.0, -3.5], [4.0, 7.0]])
NAMES = ["x", "y"]


@pytest.fixture
def read(tmp_path):
    def columns(text, wanted=NAMES, **dialect):
        path = tmp_path / "table.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        sheet = reading.load(path, wanted, Dialect(**dialect))
        return reading.take(sheet, wanted, [True, False], Dialect(**dialect))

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
    "many comments": "# a remark\n" * 400 + "x,y\n1.5,1200.25\n2,-3.5\n4,7\n",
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
        ("# of cases,y\n1.5,1200.25\n2,-3.5\n4,7", ["# of cases", "y"]),
        ("x,# of cases\n1.5,1200.25\n2,-3.5\n4,7", ["x", "# of cases"]),
        ('"x" "y"\n"1" 1.5 1200.25\n"2" 2 -3.5\n"3" 4 7', NAMES),
    ):
        np.testing.assert_array_equal(read(text, wanted).numbers, CLEAN)


def test_early_rows_are_not_lost_to_a_row_of_words_or_a_hash(read):
    found = read("who,x,y\na,1.5,1200.25\nb,NA,NA\n#3,9,9\nd,2,-3.5\ne,4,7\n# end\n", [2, 3])
    np.testing.assert_array_equal(found.numbers, CLEAN)
    assert (found.dropped, found.commented) == (1, 1)
    with pytest.raises(ValueError, match=r"Row 3 .*'none taken'.*correct or delete that row"):
        read("who,x,y\na,1,2\nb,none taken,lost\nc,2,3\n", [2, 3])


def test_a_given_decimal_mark_binds_text_and_leaves_numbers_alone(read):
    with pytest.raises(ValueError, match="Row 3 of column 'y' has '3,75'"):
        read('x,y\n1,"1,234"\n2,"3,75"\n', decimal=".")
    sheet = reading.load(pd.DataFrame({"y": [1.125, "2,5", 3]}), ["y"], Dialect())
    found = reading.take(sheet, ["y"], [False], Dialect(decimal=","))
    assert list(found.values[0]) == [1.125, 2.5, 3]


def test_a_workbook_with_a_title_and_dates(tmp_path):
    frame = pd.DataFrame({"Day": pd.date_range("2020-01-30", periods=3), "y": CLEAN[:, 1]})
    with pd.ExcelWriter(tmp_path / "table.xlsx") as writer:
        frame.to_excel(writer, index=False, startrow=2)
        writer.sheets["Sheet1"]["A1"] = "Sales"
    for wanted in (["day", "y"], [1, 2]):
        found = reading.take(
            reading.load(tmp_path / "table.xlsx", wanted, Dialect()),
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
        ("3/1/2020 12:00 AM", "3/14/2020 12:00 AM", {}),
        ("2020-03-01 12:00:00am", "2020-03-14 12:00:00am", {}),
        ("20200301", "20200314", {}),
        ("2020-03-01T01:00:00+01:00", "2020-03-14T00:00:00Z", {}),
        ("061 of 2020", "074 of 2020", {"date_format": "%j of %Y"}),
    ],
)
def test_dates(read, first, second, options):
    found = read(f"x,y\n{first},1\n{second},2\n", **options)
    assert list(found.values[0]) == [pd.Timestamp("2020-03-01"), pd.Timestamp("2020-03-14")]
    assert np.ptp(found.numbers[:, 0]) == pytest.approx(13 / 365.2425)


def test_each_quarter_starts_in_its_first_month(read):
    found = read("x,y\n2020Q1,1\n2020-Q2,2\n2020 q3,3\n2020Q4,4\n")
    assert list(found.values[0]) == list(pd.date_range("2020", periods=4, freq="QS"))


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
        ("who,z,x,y\na,1,2,3\nKorea, Rep.,2,3,4\nb,3,4,5\nc,4,5,6\n", "Row 3 has 5 fields"),
        ("x y\n1.5 2 3\n2.5 4 5\n3.5 4 5\n", "no header, so give a position from 1 to 3"),
        ("x z y\n1 2 3\n2 4\n3 4 5\n4 5 6\n", "Row 3 has 2 fields"),
        ('x,y\n1,"1,234"\n2,"2,345"\n', "Give --decimal"),
        ("x;y\n1;1.234\n2;2.345\n", "Give --decimal"),
        ("x,y\n01/02/2020,1\n03/02/2020,2\n", "two ways.*--date-format '%d/%m/%Y'"),
        ("x,y\n2020-01-01,1\n2020-02-30,2\n2020-03-01,3\n", "Row 3 of column 'x' has '2020-02-30'"),
        ("x,y\nJan-67,1\nFeb-67,2\n", "two-digit years"),
        ("site,x,y\na,1,2\nb,2,5\nAverage,1.5,3.5\n", "Row 4 looks like a total or an average"),
        ("x,y\n1,2\n2,5\n3,4\n4,4\n5,9\n15,24\n", "Row 7 looks like a total"),
        ("x,y\n1,\n,2\n", "No row has a value"),
        ("x,y\n1,2\n2,***\n", r"give --missing '\*\*\*'"),
        ("x,y\n2020-01-01,1\n2020-01-02,2\ntoday,3\n", "Row 4 of column 'x' has 'today'"),
        ("x,y\n1/13/2020,1\n1/14/2020,2\nnow,3\n", "Row 4 of column 'x' has 'now'"),
        ("x\ty\n1\t\t2\n2\t\t3\n", "Two tabs in a row"),
        ("x\t\ty\n1\t\t2\n2\t\t3\n100000000\t4\n", "Two tabs in a row"),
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


@pytest.mark.parametrize("title", ["", "Source,WDI\nLast updated,2024-05-01\n\n"])
@pytest.mark.parametrize("wanted", [["1960", "2016"], [1960, 2016], [3, 4]], ids=str)
def test_a_header_of_years(read, title, wanted):
    rows = "Aruba,ABW,1.5,1200.25\nChad,TCD,2,-3.5\nPeru,PER,4,7\n"
    found = read(f"{title}Country,Code,1960,2016\n{rows}", wanted)
    np.testing.assert_array_equal(found.numbers, CLEAN)
    assert [column.name for column in found.values] == ["1960", "2016"]


def test_a_first_row_of_years_is_data_over_years_and_in_doubt_over_counts(read):
    assert len(read("a,1960,2016\nb,1961,2010\nc,1970,2012\n", [2, 3]).numbers) == 3
    counts = "who,1960,2016\nb,950,3100\nc,2400,1200\n"
    assert len(read(counts, ["1960", "2016"]).numbers) == 2
    with pytest.raises(ValueError, match="Row 1 could be a header or data"):
        read(counts, [2, 3])
    with pytest.raises(ValueError, match="no column '7'"):
        read("1,2\n7,9\n3,4\n5,6\n", ["7", "9"])


def test_a_hash_inside_a_quoted_cell_starts_no_comment(read):
    found = read('x,y,n\n1,2,"a\n# b"\n2,3,c\n# "a remark\n3,4,"d"\n4,5,e')
    assert (list(found.values[0]), found.dropped, found.commented) == ([1, 2, 3, 4], 0, 1)


def test_two_tabs_make_an_empty_column(read):
    text = "x\t\ty\n1.5\t\t1200.25\n2\t\t-3.5\n4\t\t7\n"
    np.testing.assert_array_equal(read(text).numbers, CLEAN)
    with pytest.raises(ValueError, match=r"two tabs.*with values are 1, 3"):
        read(text, [1, 2])


def test_other_spellings_of_a_missing_value(read):
    found = read("x,y\n1.5,1200.25\n3,***\n2,-3.5\n5,-99.00\n4,7\n", missing=["***", "-99"])
    np.testing.assert_array_equal(found.numbers, CLEAN)
    sheet = reading.load(pd.DataFrame({"y": [1, -99, 3]}), ["y"], Dialect())
    assert reading.take(sheet, ["y"], [False], Dialect(missing=[-99])).dropped == 1


def test_afternoons_fiscal_quarters_and_a_format_that_does_not_fit(read):
    assert read("x,y\n1/13/2020 1:00 PM,1\n1/14/2020 9:30 AM,2\n").values[0].iloc[0].hour == 13
    quarters = pd.DataFrame({"x": pd.period_range("2020Q1", periods=3, freq="Q-MAR")})
    found = reading.take(reading.load(quarters, ["x"], Dialect()), ["x"], [True], Dialect())
    assert found.values[0].iloc[0] == pd.Timestamp("2019-04-01")
    with pytest.raises(ValueError, match="'1-01', which is not a date of the form %y-%m"):
        read("x,y\n1-01,2\n1-02,3\n1-03,5\n", date_format="%y-%m")


@pytest.fixture
def workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        for i, name in enumerate(["Old", "Data", "More"]):
            pd.DataFrame({"x": [i], "y": [1]}).to_excel(writer, sheet_name=name, index=False)
        writer.book.active = 1
        writer.sheets["Old"].sheet_state = "hidden"
    return tmp_path / "book.xlsx"


def test_the_first_visible_sheet_or_the_one_named(workbook):
    for sheet, x in ((None, 1), ("more", 2), ("3", 2), (1, 0)):
        assert reading.load(workbook, NAMES, Dialect(), sheet).column("x").iloc[0] == x
    with pytest.raises(ValueError, match=r"no column 'z'.*read was 'Data'; --sheet"):
        reading.load(workbook, NAMES, Dialect()).column("z")
    with pytest.raises(ValueError, match=r"no sheet 'New'.*1 'Old', 2 'Data', 3 'More'"):
        reading.load(workbook, NAMES, Dialect(), "New")
    with pytest.raises(ValueError, match="only an xlsx workbook has sheets"):
        reading.load("table.csv", NAMES, Dialect(), "Data")


@pytest.mark.parametrize("part", ["xl/workbook.xml", "xl/worksheets/sheet2.xml", "the archive"])
def test_a_damaged_workbook(workbook, part):
    damaged = workbook.with_name("damaged.xlsx")
    with ZipFile(workbook) as whole, ZipFile(damaged, "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: -150 if name == part else None])
    if part == "the archive":
        damaged.write_bytes(workbook.read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"is damaged.*save it again"):
        reading.load(damaged, NAMES, Dialect())


STATION = """Fairford
Location: 415800E 199000N, Lat 51.689 Lon -1.771, 82 metres amsl
Estimated data is marked with a * after the value.
Missing data (more than 2 days missing in month) is marked by  ---.
   yyyy  mm   tmax    tmin      af    rain     sun
              degC    degC    days      mm   hours
"""


@pytest.mark.parametrize("wanted", [["yyyy", "tmax"], [1, 3]], ids=["names", "positions"])
@pytest.mark.parametrize(("final", "provisional"), [(400, 3), (3, 3), (0, 3)])
def test_a_weather_station_with_units_estimates_and_remarks(read, wanted, final, provisional):
    rows = ["1990 1 13.1* 2.7 4 62.8 51.5#", "1990 2 --- 1.2 6 29.3 ---"] * (final > 0)
    rows += [f"{1991 + i // 12} 1 8.5 2.7 4 62.8 ---" for i in range(final)]
    rows += [
        f"{1991 + final // 12 + i} 1 9.5 2.7 4 62.8 70.1  Provisional" for i in range(provisional)
    ]
    found = read(STATION + "\n".join(rows), wanted)
    assert [column.name for column in found.values] == ["yyyy", "tmax"]
    assert list(found.values[1]) == [13.1] * (final > 0) + [8.5] * final + [9.5] * provisional
    assert found.dropped == found.marked == (final > 0)


def test_words_past_the_last_column_are_no_remark_if_they_may_have_been_pushed_there(read):
    with pytest.raises(ValueError, match="Row 4 has 4 fields"):
        read("x,y,site\n1,2,a\n2,3,b\n3,4,5,c\n4,5,d\n")
    assert list(read("x y site\n7 1 2 a\n9 2 3 a\n").values[1]) == [2, 3]


def test_a_measurement_is_never_offered_as_a_missing_value(read):
    for cell in ("13.1 e", "<0.5"):
        with pytest.raises(ValueError, match=r"Row 3 .* as a plain number\.$"):
            read(f"x,y\n1,2\n2,{cell}\n3,4\n")


@pytest.mark.parametrize("wanted", [["Date", "CO2"], [2, 3]], ids=["names", "positions"])
def test_a_header_of_three_rows_is_named_by_the_first(read, wanted):
    header = "Yr, Date, CO2, seasonally\n , , , adjusted\n , Excel, [ppm], [ppm]\n"
    found = read(header + "1,1.5,1200.25,1\n1,2,-3.5,1\n1,4,7,1\n", wanted)
    np.testing.assert_array_equal(found.numbers, CLEAN)
    assert ([column.name for column in found.values], found.dropped) == (["Date", "CO2"], 0)


def test_a_workbooks_errors_and_a_column_named_na_are_as_in_csv(tmp_path):
    def read_workbook(cell):
        frame = pd.DataFrame({"x": [1, 2, 3, 4], "NA": [5, cell, None, 6]})
        frame.to_excel(tmp_path / "table.xlsx", index=False, startrow=1, startcol=1)
        sheet = reading.load(tmp_path / "table.xlsx", ["x", "NA"], Dialect())
        return reading.take(sheet, ["x", "NA"], [True, False], Dialect())

    assert list(read_workbook("#N/A").values[1]) == [5, 6]
    with pytest.raises(ValueError, match="Row 4 of column 'NA' has '#DIV/0!'"):
        read_workbook("#DIV/0!")


def test_a_missing_code_is_matched_in_the_files_own_notation(read):
    found = read("x;y\n1,5;1200,25\n3;-99,99\n2;-3,5\n4;7\n", missing=[-99.99])
    np.testing.assert_array_equal(found.numbers, CLEAN)
    assert found.dropped == 1


def test_a_header_that_is_one_name_short_is_told_by_its_last_separator(read):
    rows = "1,20,5\n2,21,6\n3,22,7\n"
    assert list(read("x,y,\n" + rows).values[1]) == [20, 21, 22]
    assert list(read("x,y\n" + rows).values[1]) == [5, 6, 7], "R's row names"


def test_a_title_with_a_comma_is_not_the_header_of_a_column_named_like_a_unit(read):
    found = read("Rainfall, Oxford\nyear,rain\n1990,5\n1991,6\n1992,4\n", [1, 2])
    assert [column.name for column in found.values] == ["year", "rain"]


def test_integers_are_all_names_or_all_positions():
    sheet = reading.load(pd.DataFrame([[10, 11, 12]]), [], Dialect())
    assert [column.iloc[0] for column in sheet.columns([0, 2])] == [10, 12]
    assert [column.iloc[0] for column in sheet.columns([1, 2])] == [10, 11]


TWO_TABLES = "x,y\n1.5,1200.25\n2,-3.5\n4,7\n\n{}\n5,1\n6,2\n8,4\n"
DESCRIBED = """Dataset: Test.dat
Model:   2 Parameters (B0,B1)

   Parameter   Estimate   Standard Deviation
      B0       -0.2623       0.2328
      B1        1.0021       0.429E-03

Source      Degrees   Sums       Squares    F
Regression     1      4255954.1  4255954.1  5436385.5
Residual      34      26.6173    0.7828

Data: x          y
    1.5    1200.25
      2       -3.5
      4          7
"""


def rows_of(source, given, wanted=NAMES):
    sheet = reading.load(source, wanted, Dialect(), None, rows.chosen(given))
    return reading.take(sheet, wanted, [True, False], Dialect())


@pytest.mark.parametrize("second", ["x,y", "X,Y", "dose,yield", "x,1960", "x,z,y"])
def test_a_second_header_is_refused_with_the_rows_of_each_table(read, second):
    with pytest.raises(ValueError, match=r"Row 6 .* second header.*--rows 1-5 or --rows [67]-\."):
        read(TWO_TABLES.format(second))


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_rows_choose_one_table_and_keep_their_numbers(tmp_path, kind):
    path, text = tmp_path / f"two.{kind}", TWO_TABLES.format("x,y")
    path.write_text(text)
    if kind == "xlsx":
        cells = pd.DataFrame([(line or ",").split(",") for line in text.splitlines()])
        cells.to_excel(path, header=False, index=False)
    np.testing.assert_array_equal(rows_of(path, "1-5").numbers, CLEAN)
    for given in ("6-", "7-9", (7, None)):  # Without its header, the one above serves.
        assert rows_of(path, given).values[1].to_dict() == {7: 1, 8: 2, 9: 4}
    with pytest.raises(ValueError, match="ends at row 9"):
        rows_of(path, "10-")


def test_rows_pass_over_a_description_and_count_a_data_frames_own(tmp_path):
    (path := tmp_path / "described.dat").write_text(DESCRIBED)
    for given, wanted in (("13-15", [1, 2]), ("12-", NAMES), ("13-", NAMES)):
        np.testing.assert_array_equal(rows_of(path, given, wanted).numbers, CLEAN)
    path.write_text(DESCRIBED.replace("Data: x          y", "Data follow."))
    with pytest.raises(ValueError, match="--rows"):
        rows_of(path, None, [1, 2])
    frame = pd.DataFrame(CLEAN, columns=NAMES)
    np.testing.assert_array_equal(rows_of(frame, (2, 3)).numbers, CLEAN[1:])


@pytest.mark.parametrize("given", ["5", "0-3", "7-2", "a-b", (1, 2, 3), 4])
def test_rows_that_are_no_range(given):
    with pytest.raises(ValueError, match="give the first and the last"):
        rows.chosen(given)


@pytest.mark.parametrize(
    "form", ["%Y%m", "%Y_%m", "%YM%m", "%Y.%m", "%m_%Y", "%m.%Y", "%Y_%m_%d", "%Y%m%d%H"]
)
def test_months_that_look_like_numbers_are_dates(read, form):
    months = pd.date_range("2020", periods=18, freq="MS")
    text = "x,y\n" + "".join(f"{month:{form}},{i}\n" for i, month in enumerate(months))
    assert list(read(text).values[0]) == list(months)


@pytest.mark.parametrize("form", ["%Y%m", "%Y.%m", "%m.%Y", "%Y%m%d"])
def test_such_months_as_floats_with_a_gap(form):
    months = pd.date_range("2020", periods=18, freq="MS")
    frame = pd.DataFrame({"x": [*map(float, months.strftime(form)), np.nan], "y": range(19)})
    assert list(rows_of(frame, None).values[0]) == list(months)


@pytest.mark.parametrize("x", [[2001.04, 2002.04, 2003.04], [200001, 200050, 200113]])
def test_numbers_that_are_not_months(x):
    assert list(rows_of(pd.DataFrame({"x": x, "y": [1, 2, 4]}), None).values[0]) == x


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_a_code_in_single_precision(dtype):
    frame = pd.DataFrame({"x": range(5), "y": [1.1, -99.99, 2.2, -99.99, 3.3]}).astype(dtype)
    dialect = Dialect(missing=[-99.99])
    found = reading.take(reading.load(frame, NAMES, dialect), NAMES, [True, False], dialect)
    assert (list(found.values[1]), found.dropped) == ([1.1, 2.2, 3.3], 2)


def test_formulas_count_only_once_they_are_calculated(tmp_path):
    path = tmp_path / "formulas.xlsx"
    table = {"x": [1, 2, 3, 4], "y": [2, 4, "=A4*2", '=""'], "z": [5, 6, 7, 9]}
    pd.DataFrame(table).to_excel(path, index=False)
    with pytest.raises(ValueError, match="Row 4 of column 'y' has a formula that was never"):
        rows_of(path, None)
    assert rows_of(path, None, ["x", "z"]).dropped == 0

    with ZipFile(path) as book, ZipFile(saved := tmp_path / "saved.xlsx", "w") as copy:
        for name in book.namelist():
            text = book.read(name).decode().replace('r="B5"', 'r="B5" t="str"')
            copy.writestr(name, re.sub(r"(A4\*2</f>)<v.*?</c>", r"\1<v>6</v></c>", text))
    found = rows_of(saved, None)
    assert (list(found.values[1]), found.dropped) == ([2, 4, 6], 1)


def test_the_header_of_another_table_is_not_borrowed(tmp_path):
    (path := tmp_path / "two.csv").write_text(TWO_TABLES.format("dose,yield"))
    with pytest.raises(ValueError, match="There is no column 'x'"):
        rows_of(path, "7-")


def test_a_break_among_the_rows_is_mentioned(read):
    block = "".join(f"{i},{i * i}\n" for i in range(6))
    for between in ("\n", "Run B\n", "# Run B\n"):
        assert "break before row 9" in read(f"x,y\n{block}{between}{block}").remark
    assert read(f"x,y\n{block}7,\n,3\n{block}").remark == ""
    assert read("x,y\n" + block.replace("\n", "\n\n")).remark == ""


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([f"{y}0{q}" for y in (2019, 2020) for q in (1, 2, 3, 4)], "could be months or quarters"),
        (["2001_02", "2002_03", "2003_04"], "months or the years in which seasons end"),
        ([f"2020{month:02}" for month in range(1, 14)], "Row 13 .* not a date of the form %Y%m"),
    ],
)
def test_what_may_not_be_months_is_refused(x, message):
    with pytest.raises(ValueError, match=message):
        rows_of(pd.DataFrame({"x": x, "y": range(len(x))}), None)


def test_a_date_that_has_lost_a_zero():
    days, _ = dates.parse(pd.Series([1012020, 2012020, 20012020]), "%d%m%Y")
    assert list(days.dt.strftime("%d %b")) == ["01 Jan", "02 Jan", "20 Jan"]
    assert dates.parse(pd.Series([2021.10]), "%Y.%m")[0][0].month == 10
