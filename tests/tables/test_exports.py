"""Loggers' and historians' layouts, on made-up readings."""

import io

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from tests.seeds import seeds

TIMES = pd.date_range("2021-03-09 22:00", periods=60, freq="2h")
FLOW = np.arange(60) * 1.25 + 0.5
HEAT = np.arange(60) % 7 - 2.5


def lines(pattern, end="\n"):
    return "".join(
        pattern.format(t=t, a=a, b=b) + end for t, a, b in zip(TIMES, FLOW, HEAT, strict=True)
    )


EXPORTS = {
    "a logger line, units and aggregations": (
        '"TOA5","mast","CR1000"\n"stamp","flow","heat"\n"TS","m3/h","degC"\n"","Avg","Smp"\n'
        + lines('"{t}",{a},{b}')
    ).encode("utf-8-sig"),
    "groups above the names, cp1252, bare CR": (
        ",Site,Site\r,Meter,Probe\rstamp,flow,heat\r,m³/h,°C\r"
        + lines("{t:%m/%d/%y %H:%M},{a},{b}", "\r")
    ).encode("cp1252"),
    "spaces, with date and time apart": "stamp clock flow heat\n"
    + lines("{t:%d/%m/%Y %H:%M} {a} {b}"),
    "aligned columns": "  stamp   flow  heat\n" + lines(" {t:%Y-%m-%dT%H:%M} {a:8} {b:6} "),
    "tabs, decimal commas and a trailing tab": "stamp\tflow\theat\n"
    + lines("{t:%d@%m@%Y %H:%M}\t{a}\t{b}\t").replace(".", ",").replace("@", "."),
    "UTF-16, with statistics above the header": (
        "sep=,\r\nSONDE\r\n\r\nCREATED:,3/20/2021\r\n,MEAN:,1.5,2.5\r\n,SERIAL:,19M1,19M2\r\n"
        "stamp,Time (HH:mm:ss),flow,heat\r\n" + lines("{t:%m/%d/%Y,%H:%M:%S},{a},{b}", "\r\n")
    ).encode("utf-16"),
    "dotted times and stray separators": "stamp;clock;flow;heat;;,,\n"
    + lines("{t:%d/%m/%Y;%H.%M.%S};{a};{b};;,")
    + ";;;;;,,\n" * 20,
    "short years, day first": "stamp\tflow\theat\n" + lines("{t:%d-%m-%y %H:%M}\t{a}\t{b}"),
    "month names and a 12-hour clock": "stamp;flow;heat\n"
    + lines("{t:%d-%b-%Y %I:%M:%S %p};{a};{b}"),
    "newest first": "stamp,flow,heat\n" + "".join(lines("{t},{a},{b}").splitlines(True)[::-1]),
    "two files end to end": "stamp,flow,heat\n,l/s,K\n"
    + lines("{t},{a},{b}").replace("2021-03-12 00", "\ufeffstamp,flow,heat\n,l/s,K\n2021-03-12 00"),
    "daily subtotals": "stamp,flow,heat\n"
    + lines("{t},{a},{b}").replace("2021-03-12 00", "Total,5,5\n2021-03-12 00"),
}


@pytest.mark.parametrize("layout", EXPORTS)
def test_an_export_reads_as_it_is(read, layout):
    table = read(EXPORTS[layout])
    assert table.stamp.tolist() == TIMES.tolist()
    assert table.flow.tolist() == FLOW.tolist()
    assert table.heat.tolist() == HEAT.tolist()


@pytest.mark.parametrize(
    "footer",
    [
        f",{FLOW.sum()},{HEAT.sum()}\n",
        f",{FLOW.sum()},\n,{FLOW.mean()},{HEAT.mean():.2f}\n",
        "Total,1,2\nAverage,3,4\n",
        "\nMin,1,2\nMax,1,2\nMean,3,4\n\n",
    ],
)
@pytest.mark.parametrize("first", ["{t}", "unit A"])
def test_totals_are_left_out(read, footer, first):
    table = read("tag,flow,heat\n" + lines(first + ",{a},{b}") + footer)
    assert table.flow.tolist() == FLOW.tolist()
    assert "holds totals" in table.attrs["notes"][0]


def test_rows_that_only_resemble_totals_stay(read):
    assert len(read("meter,y\n" + "Total,3\nBoiler,1\n" * 20 + "Total,4\n")) == 41
    assert len(read("x,y\n" + "".join(f"{2**i},{i}\n" for i in [0, *range(20)]))) == 21
    assert len(read("x,y\n" + "0,5\n" * 30)) == 30


@seeds(3)
@pytest.mark.parametrize("keywords", [{}, {"ignore": ["brand"]}, {"categories": ["brand"]}])
@pytest.mark.parametrize("n_rows", [5, 54, 200])
def test_a_brand_named_total_is_a_category(read, seed, keywords, n_rows):
    rng = np.random.default_rng(seed)
    brands = rng.permutation(["Q8", "B7"] * 300 + ["Total"] * n_rows)
    table = pd.DataFrame({"brand": brands, "litres": rng.gamma(2, 20, len(brands)).round(1)})
    for saved in table, table.sort_values("brand"):
        assert read(saved.to_csv(index=False), **keywords).litres.tolist() == saved.litres.tolist()


@pytest.mark.parametrize("units", [["Unit 1", "Unit 2", "Unit 3"], ["Boiler", "Kiln", "Mill"]])
def test_subtotals_among_categories_are_left_out(read, units):
    text = "unit,flow\n"
    for unit, flows in zip(units, np.split(FLOW, 3), strict=True):
        text += "".join(f"{unit},{flow}\n" for flow in flows)
        text += f"Total,{flows.sum():.1f}\nAverage,{flows.mean()}\n"
    assert read(text + f"Grand total,{FLOW.sum()}\n").flow.tolist() == FLOW.tolist()


@pytest.mark.parametrize("saved_as", ["csv", "small blocks", "xlsx"])
@pytest.mark.parametrize("later", ["stamp,heat,flow", "heat,flow,stamp", "Stamp,Heat,Flow"])
def test_joined_logs_are_read_by_name(read, monkeypatch, saved_as, later):
    log = pd.DataFrame({"stamp": TIMES, "flow": FLOW, "heat": HEAT})
    middle = log[20:40][later.lower().split(",")]
    rows = [list(log), *log[:20].values, later.split(","), *middle.values]
    joined = pd.DataFrame([*rows, list(log), *log[40:].values])
    if saved_as == "small blocks":
        monkeypatch.setattr("emlr_kit.tables.sources.BLOCK_BYTES", 100)
        monkeypatch.setattr("emlr_kit.tables.layout.HEAD_ROWS", 5)
    save = joined.to_excel if saved_as == "xlsx" else joined.to_csv
    save(file := io.BytesIO(), header=False, index=False)
    table = read(file.getvalue())
    assert table.to_dict("list") == log.to_dict("list")
    said = ["Line 22 is another header, and the rows below it are read by its names."]
    assert table.attrs["notes"] == said


def test_a_later_header_may_have_other_columns(read):
    table = read("a,b,c\n1,2,3\n4,5,6\nb,a,d\n8,7,9\n")
    np.testing.assert_array_equal(table, [[1, 2, 3], [4, 5, 6], [7, 8, np.nan]])
    assert table.attrs["notes"][0].endswith(
        "on: c. Left out, since the first header lacks them: d."
    )


def test_categories_that_are_named_like_columns_are_no_header(read):
    assert read("A,B,y\nA,B,1\nB,A,NA\nB,A,3\nB,B,\n").A.tolist() == list("ABBB")


def test_a_workbooks_errors_are_counted_and_its_durations_read(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["running", "flow", "grade"])
        sheet.write_column(1, 0, np.arange(60) / 24, book.add_format({"num_format": "[h]:mm:ss"}))
        sheet.write_column(1, 1, FLOW)
        sheet.write_column(1, 2, ["A", "B"] * 30)
        for row in 5, 6, 7, 61, 62:  # the last two are filled down past the data
            sheet.write_formula(row, 1, "=1/0", None, "#DIV/0!")
            sheet.write_formula(row, 2, "=Z0", None, "#REF!")
    table = read(file.getvalue())
    assert table.running.tolist() == pd.to_timedelta(range(60), unit="h").tolist()
    assert table.flow.dropna().tolist() == np.delete(FLOW, [4, 5, 6]).tolist()
    assert list(table.grade.cat.categories) == ["A", "B"]
    assert table.attrs["notes"] == ["'#DIV/0!' among numbers counts as missing: 3 cells in flow."]


def test_a_first_row_of_status_words_is_data(read):
    assert len(read("flow,heat\nBad,No Data\n" + lines("{a},{b}"))) == 61


def test_a_hidden_sheet_is_passed_over(read):
    with pd.ExcelWriter(file := io.BytesIO(), engine="openpyxl") as book:
        pd.DataFrame({"x": -FLOW, "y": HEAT}).to_excel(book, sheet_name="Old", index=False)
        pd.DataFrame({"About": ["Plant log"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame({"x": FLOW, "y": HEAT}).to_excel(book, sheet_name="New", index=False)
        book.sheets["Old"].sheet_state = "hidden"
        book.book.active = 2
    assert read(file.getvalue()).x.tolist() == FLOW.tolist()
    assert "Use sheet= for another" in read(file.getvalue()).attrs["notes"][0]
    assert read(file.getvalue(), sheet="Old").x.tolist() == (-FLOW).tolist()


def test_parquet_indexes_and_durations_are_no_inputs(read):
    frame = pd.DataFrame({"x": FLOW, "age": TIMES - TIMES[0], "on": HEAT > 0})
    table = read(
        frame.set_axis(pd.Index(np.arange(60) % 9, name="__null_dask_index__")).to_parquet()
    )
    assert table.attrs["kinds"] == {"x": "numbers", "age": "dates or times", "on": "numbers"}
    assert table.on.tolist() == (HEAT > 0).tolist()


def test_an_unnamed_time_index_gives_the_order(read):
    table = read(pd.DataFrame({"x": FLOW, "y": HEAT}, index=TIMES)[::-1].to_csv())
    assert table.x.tolist() == FLOW.tolist()


@pytest.mark.parametrize(
    "stamps",
    [
        (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1),
        TIMES.as_unit("s").asi8,
        TIMES.as_unit("ms").asi8,
    ],
)
def test_serial_dates(read, stamps):
    assert (
        read(pd.DataFrame({"Timestamp": stamps, "x": FLOW}).to_csv(index=False)).Timestamp.tolist()
        == TIMES.tolist()
    )


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("step", ["D", "MS"])
def test_the_run_of_dates_tells_day_from_month(read, form, step):
    dates = pd.date_range("2020-02-01", periods={"D": 9, "MS": 30}[step], freq=step)
    assert (
        read("date,x\n" + "".join(f"{day:{form}},1\n" for day in dates)).date.tolist()
        == dates.tolist()
    )


def test_a_date_that_nothing_settles_is_reported(read):
    assert "01/02/2020 is taken for 2020-02-01" in read("date,x\n01/02/2020,1\n").attrs["notes"][0]


def test_a_file_without_a_header_is_refused(read):
    with pytest.raises(ValueError, match="no header"):
        read(lines("{a},{b}"))


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_number_cell_keeps_its_value_beside_text_with_decimal_commas(read, decimal):
    cells = {"flow": [60.965, "Bad", 13.285], "heat": ["20,5", 31.125, "19,5"]}
    pd.DataFrame(cells).to_excel(book := io.BytesIO(), index=False)
    table = read(book.getvalue(), decimal=decimal)
    np.testing.assert_array_equal(table.T, [[60.965, np.nan, 13.285], [20.5, 31.125, 19.5]])


@pytest.mark.parametrize("form", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_times_that_are_only_digits(read, form):
    table = pd.DataFrame({"time": TIMES.strftime(form), "flow": FLOW})
    assert read(table.to_csv(index=False)).time.tolist() == TIMES.tolist()


def test_a_code_is_known_in_float32(read):
    flow = np.where(np.arange(60) % 10, FLOW, -999.9).astype(np.float32)
    assert read(pd.DataFrame({"flow": flow}).to_parquet()).attrs["na_values"] == {"flow": [-999.9]}


def test_the_unit_of_a_ratio_is_no_reading(read):
    assert read("speed,ratio\n1/min,1\n1,1\n1,Bad\n3,4\n").speed.tolist() == [1, 1, 3]
