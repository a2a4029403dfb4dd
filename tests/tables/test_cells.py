"""What a column's cells are taken to mean."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor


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


@pytest.mark.parametrize("cell", ["12 kg", "<0.1", "about 3", "(4.5)", "5-"])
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


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("code", [-200, -9999, -999.9, 9999, 32767, 3.4e38])
def test_a_fault_code_is_recognised(read, seed, code):
    clean = readings(seed)
    clean.iloc[40:70, :2] = np.nan
    table = read(clean.fillna(code).to_csv(index=False))
    assert table.equals(clean)
    assert table.attrs["na_values"] == [code]
    assert "60 cells in co, nox" in table.attrs["notes"][0]
    assert read(clean.fillna(code).to_csv(index=False), numbers=["co"]).co[40] == code


@pytest.mark.parametrize("seed", range(4))
def test_real_values_are_no_codes(read, seed):
    table = readings(seed).assign(
        stopped=lambda t: t.mbar.where(t.index > 50, 0),
        charging=lambda t: t.nox.where(t.index > 50, -200),
        saturated=lambda t: t.nox.clip(upper=999),
        set_point=[-300, 0, 300] * 100,
    )
    table.loc[:9, "co"] = 999  # a code there, but a reading in mbar
    assert read(table.to_csv(index=False)).equals(table.astype(float))


def test_the_estimator_takes_the_table(read):
    frame = readings(0).assign(
        time=pd.date_range("2024", periods=300, freq="h"), line=["01", "1"] * 150
    )
    table = read(frame.to_csv(index=False))
    columns = EMLRRegressor().fit(table.drop(columns="co"), table.co).model_.columns
    assert (columns.inputs, columns.categories) == (("nox", "mbar"), {"line": ("01", "1")})
