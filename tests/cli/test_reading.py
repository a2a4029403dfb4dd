"""Files as people save them give the clean file's model, or a message that names the cause."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emlr_kit import load


def edited(change, **options):
    return lambda table, path: Path(path).write_bytes(
        change(table.to_csv(index=False, **options)).encode()
    )


def saved(**options):
    return lambda table, path: table.to_csv(path, **{"index": False} | options)


def workbook(table, path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Plant log"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)


FORMS = {
    "tabs": (saved(sep="\t"), []),
    "semicolons and decimal commas": (saved(sep=";", decimal=","), []),
    "quoted decimal commas": (saved(decimal=","), []),
    "all quoted": (saved(quoting=csv.QUOTE_ALL), []),
    "byte-order mark and CRLF": (saved(encoding="utf-8-sig", lineterminator="\r\n"), []),
    "NA": (saved(na_rep="NA"), []),
    "a code": (saved(na_rep="-200,0", sep=";", decimal=","), ["--na", "-200"]),
    "cp1252": (saved(encoding="cp1252"), []),
    "another encoding": (saved(encoding="cp850"), ["--encoding", "cp850"]),
    "status words": (
        lambda t, p: t.astype({"temp": object}).fillna({"temp": "Bad"}).to_csv(p, index=False),
        [],
    ),
    "a row of units": (edited(lambda text: text.replace("\n", "\n,°C,,Pa,,m3/h\n", 1)), []),
    "utf-16": (saved(encoding="utf-16", sep="\t"), []),
    "an unnamed index": (saved(index=True), []),
    "a row number": (saved(index=True, index_label="No"), []),
    "a title": (edited(lambda text: "Plant log, unit 2\npower\n\n" + text), []),
    "empty rows and columns": (edited(lambda text: "," + text.replace("\n", ",,\n,,\n\n,")), []),
    "spaces": (edited(lambda text: text.replace(",", " , ")), []),
    "thousands": (
        lambda t, p: t.assign(pressure=t.pressure.map("{:,.0f}".format)).to_csv(p, index=False),
        [],
    ),
    "a row of totals": (edited(lambda text: text + "Total,8000,,4e7,120,900\n"), []),
    "a stray spelling": (edited(lambda text: text.replace("gas", "GAS.", 1)), []),
    "decomposed accents": (edited(lambda text: text.replace("ö", "o\u0308")), []),
    "serial dates": (
        lambda t, p: (
            t.assign(time=45_000 + t.index / 24)
            .rename(columns={"time": "Date"})
            .to_csv(p, index=False)
        ),
        [],
    ),
    "two logs with other orders of columns": (
        lambda t, p: Path(p).write_text(
            t[:150].to_csv(index=False) + t.iloc[150:, ::-1].to_csv(index=False), "utf-8"
        ),
        [],
    ),
    "gzip": (saved(compression="gzip"), []),
    "parquet": (lambda table, path: table.to_parquet(path), []),
    "json lines": (lambda t, p: t.to_json(p, orient="records", lines=True, date_format="iso"), []),
    "workbook": (workbook, []),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_model_and_predictions(emlr, plant, form):
    write, options = FORMS[form]
    write(plant, "other.xlsx" if form == "workbook" else "other")
    (data,) = Path().glob("other*")
    emlr("fit", data, "--target", "power", "-o", "again.emlr", *options)
    assert load("again.emlr").leaves() == load("model.emlr").leaves()
    for command in ("predict", "stream"):
        expected = emlr(command, "model.emlr", "clean.csv").stdout
        assert emlr(command, "model.emlr", data, *options).stdout == expected
        assert len(expected.splitlines()) == 401


@pytest.mark.parametrize("options", [["--na", "-200"], []])
def test_codes_for_missing_values_stay_with_the_model(emlr, plant, options):
    plant.to_csv("coded.csv", index=False, na_rep="-200")
    said = emlr("fit", "coded.csv", "--target", "power", *options, "-o", "coded.emlr").stderr
    assert options or "-200 is taken for a code that means missing" in said
    columns = load("coded.emlr").model_.columns
    gappy = {name: (-200,) for name in plant if plant[name].hasnans}
    expected = ((-200,), {}) if options else ((), gappy)
    assert (columns.na_values, columns.na_values_by_column) == expected
    for command in ("predict", "stream"):
        assert (
            emlr(command, "coded.emlr", "coded.csv").stdout
            == emlr(command, "model.emlr", "clean.csv").stdout
        )


def test_a_found_code_does_not_reach_other_columns(emlr, csv_of):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"temp": rng.uniform(5, 30, 200), "mbar": rng.uniform(980, 1020, 200)})
    log["y"] = log.temp + log.mbar
    log.loc[:9, "temp"] = 999
    log.to_csv("log.csv", index=False)
    assert "with --number" in emlr("fit", "log.csv", "--target", "y", "-o", "m").stderr
    Path("later.csv").write_text("temp,mbar\n20,999\n999,1000\n")
    found = csv_of("predict", "m", "later.csv", "--status")
    assert found.status.tolist() == ["ok", "missing input"]


def test_a_brand_named_total_is_predicted(emlr, csv_of):
    brands = pd.DataFrame({"brand": ["Q8", "B7", "Total"] * 30, "x": range(90)})
    brands.assign(y=brands.x * 2).to_csv("a.csv", index=False)
    for options in [], ["--ignore", "brand"]:
        emlr("fit", "a.csv", "--target", "y", *options, "-o", "m")
        assert len(csv_of("predict", "m", "a.csv")) == 90


def test_fit_says_what_it_used(emlr, plant):
    plant.loc[:6, "power"] = np.nan
    plant.assign(tag=[f"lot-{i}" for i in range(400)], spare=np.nan, line=[1, 2] * 200).to_csv(
        "a.csv", index=False
    )
    said = emlr(
        "fit", "a.csv", "--target", "power", "--category", "line", "--ignore", "bypass", "-o", "a"
    ).stderr
    for line in [
        "Read 400 rows; 7 had no target",
        "Numbers: temp, pressure\n",
        "Categories: fuel, line\n",
        "Time: time\n",
        "Left out (an identifier): tag\n",
        "Left out (empty): spare\n",
        "linear regression  RMSE",
    ]:
        assert line in said
    assert "Left out: tag" in emlr("show", "a").stdout


ROWS = "".join(f"{i}.5,{2 * i}\n" for i in range(30))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,Y\n1,2\n", "the nearest name is 'Y'"),
        ("x:y\n1:2\n", "--delimiter"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        (
            f"x,y\n{ROWS}<0.1,1\n",
            "Line 32, column 'x': '<0.1' is not a number. If it means missing, add --na",
        ),
        ("x,y\n" + ROWS.replace(",", " kg,"), "'0.5 kg' is not a number"),
        (f'x,y\n{ROWS}"2,5",1\n', "Line 32, column 'x': '2,5' does not have the decimal mark"),
        ("x;y\n1,234;1\n2,500;2\n", "could be 1234 or 1.234. Add --decimal"),
        ("x;y\n1.234;1\n2.500;2\n", "Add --decimal"),
        (f"x,y\n{ROWS}1,5,2\n", "Line 32: it has 3 cells"),
        (f"x,y\n{ROWS}1\n", "Line 32: it has 1 cells"),
        (f'x,y\n"1,2\n{ROWS}', "Line 2: its quotes"),
        ("x,y\n" + "1" * 1_000_001, "Line 2: it is longer than the limit"),
        ("x,y\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("x °C,y\n1,2\n".encode() + b"\xff,3\n", "Line 3: it has bytes that are not text"),
        ('{"x": 1, "y": 2}\n[3]\n', "Line 2: it is not one JSON object"),
        (gzip.compress(f"x,y\n{ROWS}".encode())[:-20], "cannot be read"),
        (b"PK\x03\x04 broken", "workbook"),
        ('[{"x": 1, "y": 2}]', "JSON array"),
        (f"x,y\n{ROWS}inf,1\n", "Line 32, column 'x' is infinite"),
        (b"PAR1 broken", "Parquet"),
    ],
    ids=lambda value: ascii(value[-25:]),
)
def test_a_doubtful_file_is_refused_with_the_cause(emlr, content, message):
    Path("data").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert message in emlr("fit", "data", "--target", "y", "-o", "model", code=1).stderr
    assert [path.name for path in Path().iterdir()] == ["data"]


@pytest.mark.parametrize(("mark", "slope"), [(",", 1), (".", 0.001)])
def test_the_decimal_option_settles_it(emlr, mark, slope):
    Path("data").write_text("x;y\n" + "".join(f"{i},000;{i}\n" for i in range(1, 30)))
    emlr("fit", "data", "--target", "y", "--decimal", mark, "-o", "model")
    assert load("model").leaves()[0].coefficients["x"] == pytest.approx(slope)


def test_a_named_category_keeps_its_spelling_in_later_files(emlr, csv_of):
    rows = [("Lead", 1)] * 60 + [("Zinc", 5)] * 60 + [("LEAD", 9)] * 5
    pd.DataFrame(rows, columns=["x", "y"]).sample(frac=1, random_state=0).to_csv(
        "a.csv", index=False
    )
    emlr("fit", "a.csv", "--target", "y", "--category", "x", "-o", "a")
    assert load("a").model_.columns.categories == {"x": ("LEAD", "Lead", "Zinc")}
    Path("b.csv").write_text("x\nZinc\nZINC\n")
    assert csv_of("predict", "a", "b.csv", "--status").status.tolist() == ["ok", "unseen category"]


def test_predict_and_stream_read_odd_numbers_alike(emlr, csv_of, plant):
    cells = ["-nan", "Infinity", "-INF", "Bad", "1e1", "+5"]
    plant[:6].assign(temp=cells).drop(columns="power").to_csv("odd.csv", index=False)
    numbers = [np.nan, np.inf, -np.inf, np.nan, 10, 5]
    expected = load("model.emlr").predict(plant[:6].assign(temp=numbers))
    for command in ("predict", "stream"):
        assert csv_of(command, "model.emlr", "odd.csv").prediction.tolist() == pytest.approx(
            expected
        )


def test_small_blocks_give_the_same_output(emlr, plant, monkeypatch):
    log = pd.concat([plant] * 3)
    Path("a.csv").write_text(
        log.to_csv(index=False) + f",{log.temp.sum()},,{log.pressure.sum()},,\n"
    )
    expected = [emlr(command, "model.emlr", "a.csv").stdout for command in ("predict", "stream")]
    assert expected[0].count("\n") == 1201
    monkeypatch.setattr(
        "emlr_kit.tables.sources.BLOCK_BYTES", Path("a.csv").stat().st_size // 5 - 1
    )
    assert [
        emlr(command, "model.emlr", "a.csv").stdout for command in ("predict", "stream")
    ] == expected


def test_sheets(emlr, plant):
    workbook(plant, "book.xlsx")
    assert "'Data', of 2" in emlr("predict", "model.emlr", "book.xlsx").stderr
    emlr("predict", "model.emlr", "book.xlsx", "--sheet", "2")
    assert (
        "Notes, Data" in emlr("predict", "model.emlr", "book.xlsx", "--sheet", "Dta", code=1).stderr
    )
