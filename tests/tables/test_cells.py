"""What a column's cells are taken to mean."""

import re

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from emlr_kit.core.kinds import judge
from emlr_kit.core.tables import Table
from tests.seeds import seeds


def column(cells, name="x", delimiter=","):
    return f"{name}{delimiter}y\n" + "".join(
        f"{c}{delimiter}{i % 7}\n" for i, c in enumerate(cells)
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["01", "1", "001"],
        ["10-1-2", "10-1-3", "11-2-1"],
        ["1:10", "1:20", "1:50"],
        ["1", "2", "3", "N", "R"],
        ["Good", "Bad"],
        ["9007199254740993", "9007199254740992"],
    ],
)
def test_codes_are_categories_and_stay_apart(read, levels):
    table = read(column(levels * 20))
    assert table.x.dtype == "category"
    assert table.x.tolist() == levels * 20


def test_set_points_among_status_words_are_numbers(read):
    table = read(column(["10", "20", "30", "40", "50"] * 8 + ["Bad"] * 55 + ["I/O Timeout"] * 5))
    assert (table.x.sum(), table.x.isna().sum()) == (1200, 60)
    assert table.attrs["notes"] == [
        "'Bad' among numbers counts as missing: 55 cells in x.",
        "'I/O Timeout' among numbers counts as missing: 5 cells in x.",
    ]


@pytest.mark.parametrize("word", ["Kalibrierung", "#DIV/0!", "-1.#IND", "-nan", "NAN", "---"])
def test_a_word_among_numbers_is_missing(read, word):
    assert read(column([*np.arange(30) / 4, word])).x.isna().tolist() == [False] * 30 + [True]


@pytest.mark.parametrize("cell", ["12 kg", "<0.1", "about 3", "(4.5)", "5+"])
def test_a_quantity_among_numbers_gets_a_message(read, cell):
    with pytest.raises(ValueError, match=r"Line 32, column 'x': .* is not a number"):
        read(column([*np.arange(30) / 4, cell]))
    assert np.isnan(read(column([*np.arange(30) / 4, cell]), na_values=cell).x[30])


def test_a_slip_is_mended_but_a_symbol_is_not(read):
    table = read(column(["gas"] * 50 + ["Co"] * 50 + ["mPa"] * 50 + ["GAS.", "CO", "MPa"]))
    assert table.x.tolist()[-3:] == ["gas", "CO", "MPa"]


def test_named_categories_are_taken_as_they_are(read):
    cells = ["Co", "gas"] * 50 + ["CO", "GAS.", "NA", "1", "1.0"]
    assert read(column(cells), categories=["x"]).x.tolist() == cells


def test_a_point_that_may_separate_thousands(read):
    text = column([998, 870, "1.774", 655] * 8, delimiter="\t")
    with pytest.raises(ValueError, match=r"Line 4, column 'x': '1.774' could be 1.774 or 1774"):
        read(text)
    assert [read(text, decimal=mark).x[2] for mark in ".,"] == [1.774, 1774]
    assert read(text + "0.5\t1\n").x[2] == 1.774


def readings(seed):
    rng = np.random.default_rng(seed)
    values = {
        "co": rng.gamma(2, 1, 300),
        "nox": rng.gamma(2, 130, 300),
        "mbar": rng.normal(1000, 4, 300),
    }
    return pd.DataFrame(values).round({"co": 1, "nox": 0, "mbar": 0})


@seeds(4)
@pytest.mark.parametrize("code", [-200, -9999, -999.9, 9999, 32767, 3.4e38])
def test_a_fault_code_is_recognised(read, seed, code):
    clean = readings(seed)
    clean.iloc[40:70, :2] = np.nan
    table = read(clean.fillna(code).to_csv(index=False))
    assert table.equals(clean)
    assert table.attrs["na_values"] == {"co": [code], "nox": [code]}
    assert "60 cells in co, nox" in table.attrs["notes"][0]
    assert table.attrs["notes"][0].endswith("name its column with numbers=.")
    assert read(clean.fillna(code).to_csv(index=False), numbers=["co"]).co[40] == code


@seeds(4)
def test_real_values_are_no_codes(read, seed):
    table = readings(seed).assign(
        stopped=lambda t: t.mbar.where(t.index > 50, 0),
        charging=lambda t: t.nox.where(t.index > 50, -200),
        saturated=lambda t: t.nox.clip(upper=999),
        set_point=[-300, 0, 300] * 100,
    )
    assert read(table.to_csv(index=False)).equals(table.astype(float))


@seeds(4)
@pytest.mark.parametrize(
    ("low", "high", "value"),
    [(30, 80, 99.9), (40, 50, 99.9), (12, 16, 9.99), (1200, 1600, 999), (940, 960, 999)],
    ids=["humidity", "steady humidity", "an offer", "a dear offer", "high pressure"],
)
def test_nines_that_could_be_readings_are_kept(read, seed, low, high, value):
    cells = np.random.default_rng(seed).uniform(low, high, 200).round(2)
    cells[::9] = value
    table = read(column(cells))
    assert table.x.tolist() == cells.tolist()
    assert table.attrs["na_values"] == []


@seeds(4)
@pytest.mark.parametrize(("high", "code"), [(25, 99.9), (360, 999), (6000, 9999), (5000, -99)])
def test_nines_beyond_any_reading_are_codes(read, seed, high, code):
    cells = np.random.default_rng(seed).uniform(0, high, 200).round(2)
    cells[::9] = code
    assert read(column(cells)).x.isna().tolist() == (cells == code).tolist()


@seeds(2)
def test_a_code_holds_only_for_the_columns_that_it_was_found_in(read, seed):
    frame = readings(seed).assign(y=lambda t: 2 * t.mbar)
    frame.loc[:9, "co"] = 999
    assert (frame.mbar == 999).any()
    table = read(frame.to_csv(index=False))
    assert table.attrs["na_values"] == {"co": [999]}
    assert (table.co.isna().sum(), table.mbar.isna().sum()) == (10, 0)

    model = EMLRRegressor(na_values=table.attrs["na_values"], max_inputs="all")
    model.fit(table.drop(columns="y"), table.y)
    later = pd.DataFrame({"co": [1, 999], "nox": 200, "mbar": 999})
    assert model.status(later).tolist() == ["ok", "missing input"]
    assert model.predict(later) == pytest.approx(1998, abs=0.5)
    # The codes may also be passed to a fit that uses only some of the columns.
    EMLRRegressor(na_values=table.attrs["na_values"]).fit(table[["mbar"]], table.y.to_numpy())


def test_codes_may_be_given_by_column_or_for_all(read):
    text = "a,b,c\n-1,-1,-1\n5,5,off\n6,6,on\n"
    table = read(text, na_values={"a": -1, "c": [-1, "off"]})
    assert table.isna().sum().to_dict() == {"a": 1, "b": 0, "c": 2}
    assert table.attrs["na_values"] == {"a": [-1], "c": [-1, "off"]}
    assert read(text, na_values=[-1]).attrs["na_values"] == [-1]

    frame = readings(0)
    frame.loc[:9, "co"] = -9999
    found = read(frame.to_csv(index=False), na_values=[-1]).attrs["na_values"]
    assert found == {"co": [-1, -9999], "nox": [-1], "mbar": [-1]}


def test_a_found_code_is_also_missing_among_words(read):
    frame = readings(0).assign(fuel=["gas", "oil", "9999"] * 100, item=["101", "A", "B"] * 100)
    frame.loc[:9, ["co", "item"]] = 9999, "9999"
    table = read(frame.to_csv(index=False))
    assert table.attrs["na_values"] == {"co": [9999], "fuel": [9999]}
    assert list(table.fuel.cat.categories) == ["gas", "oil"]


@pytest.mark.parametrize(("mark", "thousands"), [".,", ",."])
def test_a_minus_may_come_last(read, mark, thousands):
    values = np.arange(-40, 10) * 51.02
    cells = [f"{abs(each):_.2f}{'-' * int(each < 0)}" for each in values]
    cells = [cell.replace(".", mark).replace("_", thousands) for cell in cells]
    assert read(column(cells, delimiter=";")).x.tolist() == pytest.approx(values)


def test_whole_numbers_with_a_minus_last_are_read_unless_they_are_grades(read):
    assert read(column(["3-", "2-", "1-", "0", "1"] * 9)).x.tolist() == [-3, -2, -1, 0, 1] * 9
    assert read(column(["1+", "1", "1-", "2+", "2", "2-"] * 9)).x.dtype == "category"


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([1, 2, 3, "N", "R"] * 8, "categories"),
        ([f"{each:02}" for each in range(30)] * 2 + ["1"], "categories"),
        ([f"lot-{each}" for each in range(40)], "an identifier"),
        (list(pd.date_range("2024", periods=40, freq="h").astype(str)), "dates or times"),
    ],
)
def test_a_file_and_a_data_frame_are_judged_alike(read, cells, kind):
    assert read(column(cells)).attrs["kinds"]["x"] == kind
    assert judge(Table(pd.DataFrame({"x": cells})), 0) == kind


@pytest.mark.parametrize(
    ("text", "keywords", "message"),
    [
        ("x,y\n1,2\n", {"ignore": ["zz"]}, "no column 'zz' for ignore="),
        ("x,y\n1,2\n", {"categories": ["zz"]}, "no column 'zz' for categories="),
        ("x,y\n1,2\n", {"numbers": ["zz"]}, "no column 'zz' for numbers="),
        ("x,y\n1,2\n", {"na_values": {"zz": 1}}, "no column 'zz' for na_values="),
        ("x:y\n1:2\n", {"numbers": ["zz"]}, "set delimiter="),
        ("x,y\n1,2\n", {"delimiter": "ab"}, "delimiter='ab' is neither"),
        ("x,y\n1,2\n", {"encoding": "zz"}, "encoding= names no"),
        ("x,y\n1,2\n".encode("utf-16-le"), {}, "try encoding="),
        (b"x\x81,y\n1,2\n", {}, "try encoding="),
        ("x °C,y\n1,2\n".encode() + b"\xff,3\n", {}, "try encoding="),
        ('{"x °C": 1}\n'.encode() + b"\xff\n", {}, "try encoding="),
        ("x,y\n1.5,2\n2.5,2\n<1,3\n", {}, "add na_values='<1'"),
        ("x;y\n1,234;1\n2,500;2\n", {}, "Add decimal='.' or decimal=','"),
        ('x,y\n1.5,1\n2.5,1\n"2,5",1\n', {}, "or set decimal="),
        ("t,y\n2024-01-01,2\n", {"date_format": "%d.%m.%Y"}, "fit date_format='%d.%m.%Y'"),
        ("t,y\n2024-01-01,2\n", {"date_format": "%d %d"}, "date_format='%d %d' is no format"),
    ],
)
def test_errors_speak_of_keywords(read, text, keywords, message):
    with pytest.raises(ValueError, match=re.escape(message)) as error:
        read(text, **keywords)
    assert "--" not in str(error.value)


def test_the_estimator_takes_the_table(read):
    frame = readings(0).assign(
        time=pd.date_range("2024", periods=300, freq="h"), line=["01", "1"] * 150
    )
    table = read(frame.to_csv(index=False))
    columns = EMLRRegressor(max_inputs="all").fit(table.drop(columns="co"), table.co).model_.columns
    assert (columns.inputs, columns.categories) == (("nox", "mbar"), {"line": ("01", "1")})
