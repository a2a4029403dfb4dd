"""A model that follows the calendar, in every way that Python uses one."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from emlr_kit import EMLRRegressor, load
from emlr_kit.batch import distributed
from emlr_kit.storage.version_2_model import migrate_parameters

TIMES = pd.date_range("2023-09-01", periods=12_000, freq="30min", tz="Europe/Berlin")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"at": TIMES, "temp": RNG.normal(10, 5, len(TIMES))})
IS_OPEN = (TIMES.day_of_week < 5) & (TIMES.hour >= 7) & (TIMES.hour < 19)
# The slope changes too, which only a rule can follow.
TRUTH = 20 + IS_OPEN * (30 + 3 * X.temp)
Y = (TRUTH + RNG.normal(size=len(X))).rename("kw")


@pytest.fixture(scope="module")
def model():
    return EMLRRegressor(holidays=["2023-12-24", "2030-12-25"]).fit(X, Y)


def test_a_rule_is_in_words(model):
    noon = {"at": "2024-07-01T12:00", "temp": 10.0}
    explanation = model.explain(noon)
    assert model.leaves()[explanation.leaf].rule == "Monday to Friday, 07:00 to 19:00"
    assert ", ".join(sorted(explanation.path, reverse=True)) == "Monday to Friday, 07:00 to 19:00"
    assert "Left out" not in (summary := model.summary())
    assert "the clock of Europe/Berlin" in summary
    assert "cover 2023 to 2030" in summary
    assert model.feature_importances_[0] > 0.5
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_every_form_of_the_time_gives_the_same_answers(model):
    expected = model.predict(X)
    in_utc = X.assign(at=TIMES.tz_convert("UTC"))
    wall = X.assign(at=TIMES.tz_localize(None))
    for table in in_utc, wall, X.set_index("at"), pl.from_pandas(in_utc), X.astype({"at": str}):
        assert np.array_equal(model.predict(table), expected)
    for row in X.iloc[20], X[20:21], X.set_index("at").iloc[20], pl.from_pandas(X)[20]:
        assert model.explain(row).prediction == expected[20]
    assert model.score(wall, Y) > 0.99


def test_undated_rows_are_refused(model):
    undated = X[["temp"]]
    for call in model.predict, model.status, model.predict_interval, model.apply:
        for table in undated, dd.from_pandas(undated, 2):
            with pytest.raises(ValueError, match="Pass it under the name 'at'"):
                call(table)
    with pytest.raises(ValueError, match="Pass it under the name 'at'"):
        model.explain({"temp": 1.0})


def test_a_number_counts_seconds_unless_it_is_plainly_something_else(model):
    assert np.array_equal(model.predict(X.assign(at=TIMES.as_unit("s").asi8)), model.predict(X))
    with pytest.raises(ValueError, match="must be a date, but is the number 20240131"):
        model.predict(X.assign(at=20240131))
    with pytest.raises(ValueError, match="must be a date, but is the number 7"):
        model.explain({"at": 7, "temp": 1.0})


def test_a_missing_time_and_an_uncovered_year_are_flagged(model):
    times = pd.to_datetime(["2030-12-31 23:59", "2031-01-01 00:00", None])
    rows = pd.DataFrame({"at": times, "temp": 10.0})
    assert model.status(rows).tolist() == ["ok", "out of range", "missing input"]
    assert model.explain(rows.iloc[1]).out_of_range == ["outside_years(at)"]
    widths = np.diff(model.predict_interval(rows)).ravel()
    assert widths[2] > 5 * widths[0]


def test_columns_may_have_the_calendars_names():
    table = X.set_index("at").rename_axis(None).assign(hour=1.0, weekday="a", time=X.index % 3)
    fitted = EMLRRegressor().fit(table, Y.to_numpy())
    assert fitted.score(table, Y) > 0.99
    assert fitted.explain(table.iloc[20]).prediction == fitted.predict(table)[20]


def test_a_saved_model_needs_neither_tzdata_nor_holidays(tmp_path, monkeypatch):
    fitted = EMLRRegressor(timezone="Europe/Berlin", holidays="DE").fit(X, Y)
    fitted.save(tmp_path / "model")
    wall = X.assign(at=TIMES.tz_localize(None) + pd.Timedelta(days=3_000))
    expected = fitted.predict(wall)
    monkeypatch.delattr("holidays.country_holidays")
    monkeypatch.delattr("emlr_kit.core.dates.zones.Zone.of")
    loaded = load(tmp_path / "model")
    assert np.array_equal(loaded.predict(wall), expected)
    assert loaded.model_.fingerprint == fitted.model_.fingerprint
    assert loaded.summary(None) == fitted.summary(None)
    assert clone(loaded).get_params() == fitted.get_params()


def test_classic_ignores_dates():
    dated = EMLRRegressor.classic(2_000).fit(X, Y)
    undated = EMLRRegressor.classic(2_000).fit(X[["temp"]], Y)
    assert dated.model_.columns.clock is None
    assert dated.model_.fingerprint == undated.model_.fingerprint


def test_a_classic_model_from_an_older_file_still_ignores_dates():
    added = ("time", "timezone", "calendar", "holidays")
    for new in EMLRRegressor.classic(50), EMLRRegressor():
        old = {name: value for name, value in new.get_params().items() if name not in added}
        assert EMLRRegressor(**migrate_parameters(old)).get_params() == new.get_params()


def test_a_pipeline_passes_an_index_of_dates_on():
    pipeline = make_pipeline(StandardScaler(), EMLRRegressor()).set_output(transform="pandas")
    assert cross_val_score(pipeline, X.set_index("at"), Y, cv=TimeSeriesSplit(2)).min() > 0.99


@pytest.mark.parametrize("in_index", [False, True])
def test_dask_fits_a_sample_at_the_whole_tables_step(monkeypatch, in_index):
    monkeypatch.setattr(distributed, "SAMPLE_ROWS", 3_000)
    whole = X.join(Y).set_index("at") if in_index else X.join(Y)
    table = dd.from_pandas(whole, npartitions=5)
    fitted = EMLRRegressor().fit(table.drop(columns="kw"), table.kw)
    assert fitted.model_.columns.clock.step == 1_800
    assert np.abs(fitted.predict(whole) - TRUTH).mean() < 0.2
    assert np.array_equal(fitted.predict(table).compute(), fitted.predict(whole))
    assert (fitted.status(table).compute() == "ok").all()
