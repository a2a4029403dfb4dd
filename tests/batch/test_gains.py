"""Gains, their intervals, and what-ifs, on plants whose truth is known."""

from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from benchmarks.gains import PLANTS, coverage
from emlr_kit import EMLRRegressor, OnlineEMLR, load
from emlr_kit.batch import distributed
from emlr_kit.batch.appraisal.jackknife import BLOCKS, jackknife
from tests.plants import lagged, lagging, messy, regimes, wandering
from tests.seeds import seeds

SAMPLES = Path(__file__).parents[1] / "core" / "samples"


def gains_of(model, coverage=0.9):
    """The first leaf's."""
    return model.gains(coverage).query("leaf == 0").set_index("input")


@pytest.fixture(scope="module")
def lagged_model():
    return EMLRRegressor(lags="auto").fit(*lagging())


@seeds(1)
@pytest.mark.parametrize(
    ("plant", "runs"),
    [
        ("independent errors", 30),
        ("twelve rows", 30),
        ("correlated errors", 30),
        ("collinear inputs", 30),
        ("three leaves", 12),
        ("lags, rare labels", 30),
    ],
)
def test_intervals_hold_most_true_gains_and_are_not_needlessly_wide(plant, runs, seed):
    # Each plant gives about 90 intervals, so a share has a standard deviation of 0.03 to 0.04.
    found = coverage(PLANTS[plant], range(seed * runs, (seed + 1) * runs))
    assert all(share >= 0.76 for name, share in found.items() if "held" in name)
    assert found["width"] < 2.2
    assert found["bounded"] > 0.95


@seeds(2)
def test_the_jackknife_equals_refitting_without_each_block(seed):
    rng, counts = np.random.default_rng(seed), np.array([43, 6, 0, 3])
    table, contrasts = (
        rng.normal(size=(counts.sum(), 4)) * [1, 1e6, 1e-3, 5],
        rng.normal(size=(2, 3)),
    )
    found = jackknife(table, counts, contrasts)

    def solve(rows):
        return contrasts @ np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=0)[0]

    for group, rows in enumerate(np.split(table, np.cumsum(counts))[:2]):
        edges = np.unique(len(rows) * np.arange(BLOCKS + 1) // BLOCKS)
        blocks = np.split(np.arange(len(rows)), edges[1:-1])
        changes = np.array([solve(np.delete(rows, block, 0)) - solve(rows) for block in blocks])
        np.testing.assert_allclose(found.estimates[group], solve(rows), rtol=1e-5)
        variances = (1 - 1 / len(blocks)) * (changes**2).sum(axis=0)
        np.testing.assert_allclose((found.deviations[group] ** 2).sum(axis=0), variances, rtol=1e-4)
    assert found.is_determined.all(axis=1).tolist() == [True, True, False, False]


@seeds(2)
def test_the_gain_that_is_shown_is_the_total_of_terms_that_cancel(seed):
    X, _ = lagging(seed=seed)
    noise = np.random.default_rng(seed).normal(0, 0.05, len(X))
    y = (1.41 * lagged(X.flow, 3, 6) - 1.4 * X.flow + X.temp + noise).rename("y")
    model = EMLRRegressor(lags={"flow": (3, 6)}).fit(X, y)
    flow = gains_of(model, 0.999).loc["flow"]
    assert flow.gain == pytest.approx(0.01, abs=0.01)
    assert flow.lower < 0.01 < flow.upper
    assert (flow.delay, flow.time_constant) == (3, 6)
    assert flow.peak == pytest.approx(-1.4, abs=0.02)
    head = model.summary().split("Leaf 0")[0]
    shown = next(line.split()[1] for line in head.splitlines() if line.startswith("  flow "))
    assert float(shown) == pytest.approx(flow.gain, abs=1e-3)
    assert "A step in flow first moves y by -1.4" in head


@seeds(2)
def test_steady_state_gives_the_true_curve_where_predict_cannot(seed):
    X, y = lagging(seed=seed)
    model = EMLRRegressor(lags="auto").fit(X, y)
    cases = pd.DataFrame({"flow": [48.0, 49, 50, 51, 52], "temp": 20.0, "idle": 0.0})
    np.testing.assert_allclose(model.steady_state(cases), 3 * cases.flow + 20, atol=0.2)
    assert np.ptp(model.predict(cases)) < 0.5


def test_steady_state_is_where_predict_ends_up_whatever_the_order_of_rows():
    X, y = lagging()
    X.index = y.index = pd.date_range("2024-01-01", periods=len(X), freq="min")
    X["mode"] = np.where(X.idle > 0, "a", "b")
    model = EMLRRegressor(lags={"flow": ("7min", "12min")}).fit(X, y + 5 * (X.idle > 0))
    cases = X.sample(6, random_state=0)
    cases.iloc[0, 0] = np.nan
    held = [X.iloc[:500].assign(**row) for row in cases.to_dict("records")]
    expected = [model.predict(rows)[-1] for rows in held]
    np.testing.assert_allclose(model.steady_state(cases), expected)
    np.testing.assert_allclose(model.steady_state(cases.reset_index(drop=True)), expected)
    lazy = model.steady_state(dd.from_pandas(cases, npartitions=2, sort=False))
    np.testing.assert_allclose(lazy.compute(scheduler="sync"), expected)


def test_without_lags_steady_state_is_predict(messy_model):
    X, _ = messy()
    assert messy_model.steady_state(X).tolist() == messy_model.predict(X).tolist()


def test_a_dated_model_gives_its_lags_as_durations(lagged_model):
    X, y = lagging()
    X.index = y.index = pd.date_range("2024-01-01", periods=len(X), freq="5min")
    gains, in_rows = gains_of(EMLRRegressor(lags="auto").fit(X, y)), gains_of(lagged_model)
    for name in ("delay", "time_constant", "delay_lower", "time_constant_upper"):
        rows = gains[name]["flow"] / pd.Timedelta("5min")
        assert rows == pytest.approx(in_rows[name]["flow"], abs=0.2)
    assert gains.delay["temp"] == pd.Timedelta(0)
    assert gains.delay_lower["temp"] is pd.NaT


def test_two_lags_in_series_are_given_as_the_one_that_is_most_like_them():
    X, _ = lagging()
    y = 3 * lagged(lagged(X.flow, 5, 20), 0, 10)
    flow = gains_of(EMLRRegressor(lags={"flow": [(5, 20), (5, 10)]}).fit(X[["flow"]], y)).loc[
        "flow"
    ]
    step = lagged(lagged(pd.Series(np.arange(300.0) > 0, dtype=float), 5, 20), 0, 10)
    alike = -np.expm1(-np.maximum(np.arange(300) - flow.delay, 0) / flow.time_constant)
    assert flow.gain == pytest.approx(3, abs=0.01)
    assert np.abs(alike - step).max() < 0.09


@seeds(2)
def test_a_pure_delay_beside_a_lag_does_not_make_its_time_constant_certain(seed):
    X, _ = lagging(seed=seed)
    slow_noise = wandering(np.random.default_rng(seed), len(X), 0.95)
    y = lagged(X.flow, 7, 12) + 2 * lagged(X.flow, 8, 12) + slow_noise / 2

    def width(lags):
        flow = gains_of(EMLRRegressor(lags={"flow": lags}).fit(X[["flow"]], y)).loc["flow"]
        return flow.time_constant_upper - flow.time_constant_lower

    # Both pairs of terms can give the same equation.
    assert width([(7, 0), (7, 12)]) == pytest.approx(width([(7, 12), (8, 12)]), rel=0.3)


@seeds(2)
def test_a_wrong_lag_or_sign_shows_in_the_interval(seed):
    X, y = lagging(seed=seed)
    late = gains_of(EMLRRegressor(lags={"flow": (9, 12)}).fit(X, y), 0.99).loc["flow"]
    assert late.delay_lower < 8 < late.delay == late.delay_upper
    signed = EMLRRegressor(lags={"flow": (7, 12)}, slope_signs={"temp": -1}, split_features=[])
    temp = gains_of(signed.fit(X, y)).loc["temp"]
    assert temp.gain == temp.lower == 0
    assert temp.upper == pytest.approx(1, abs=0.05)


@seeds(2)
def test_a_neighbour_that_was_left_out_widens_the_interval_but_a_copy_does_not(seed):
    rng = np.random.default_rng(seed)
    a, other, noise = rng.normal(size=(3, 500))
    X = pd.DataFrame({"a": a, "neighbour": a + 0.1 * other, "copy": (1.8 * a + 32).round(2)})
    y = a + X.neighbour + noise
    (beside,) = EMLRRegressor(max_inputs=1).fit(X[["a", "neighbour"]], y).gains(0.999).itertuples()
    assert beside.lower < 1 < 1.8 < beside.gain
    (copied,) = EMLRRegressor(max_inputs=1).fit(X[["a", "copy"]], y).gains().itertuples()
    assert copied.upper - copied.lower < 0.2 * copied.gain


def test_a_gain_that_the_rows_cannot_show_has_no_bounds():
    X, y = regimes()
    X["valve"] = np.where(X.load > 0.35, X.air**2, 0.0)
    model = EMLRRegressor(linear_features=["air", "feed", "valve"]).fit(X, y + 9 * X.valve)
    leaf = model.apply(pd.DataFrame([[0.1, 0.5, 0.5, 0.0]], columns=X.columns))[0]
    gains = model.gains().set_index(["leaf", "input"])
    assert gains.loc[(leaf, "valve"), ["lower", "upper"]].tolist() == [-np.inf, np.inf]
    assert np.isfinite(gains.upper[leaf, "air"])
    assert gains.gain[leaf, "load"] == 0
    assert np.isnan(gains.upper[leaf, "load"])


def test_coverage_is_checked_and_widens_the_intervals(lagged_model):
    narrow, wide = (gains_of(lagged_model, each).loc["flow"] for each in (0.9, 0.999))
    for name in ("", "delay_", "time_constant_"):
        assert wide[f"{name}lower"] < narrow[f"{name}lower"] < narrow[f"{name}upper"]
        assert narrow[f"{name}upper"] < wide[f"{name}upper"]
    with pytest.raises(ValueError, match="coverage must be between 0 and 1"):
        lagged_model.gains(90)


def test_a_file_keeps_the_gains(lagged_model, tmp_path):
    lagged_model.save(tmp_path / "model.emlr")
    pd.testing.assert_frame_equal(load(tmp_path / "model.emlr").gains(), lagged_model.gains())


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("version_[12]/*.emlr")), ids=lambda p: p.stem)
def test_files_of_earlier_versions_give_what_they_can(path):
    loaded = load(path)
    estimator = loaded.snapshot() if isinstance(loaded, OnlineEMLR) else loaded
    batch = (loaded.batch if isinstance(loaded, OnlineEMLR) else loaded).model_
    gains = estimator.gains()
    at_rest = estimator.model_.slopes.sum(axis=1)
    np.testing.assert_allclose(gains.groupby("leaf").gain.sum(), at_rest)
    if batch.validation == "shuffled":
        assert gains.gain.between(gains.lower, gains.upper).all()
    else:
        assert gains.lower.isna().all()
        assert "fit it again" in estimator.summary()


def test_an_earlier_file_of_independent_rows_has_much_the_same_intervals(regime_model):
    earlier = regime_model.with_model(replace(regime_model.model_, gain_errors=None))
    then, now = (each.gains().eval("upper - lower") for each in (earlier, regime_model))
    assert (then / now).median() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("forgetting", ["auto", 0.998])
def test_a_snapshot_follows_a_gain_that_changes(forgetting, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(wandering(rng, (5_000, 2), 0.9), columns=["a", "b"])
    y = np.where(X.index < 1_000, 3, 4) * X.a - X.b + rng.normal(size=len(X))
    model = EMLRRegressor().fit(X[:1_000], y[:1_000])
    online = OnlineEMLR(model, forgetting=forgetting)
    pd.testing.assert_frame_equal(online.snapshot().gains(), model.gains(), rtol=0.01)
    online.replay(X[1_000:], y[1_000:])
    a = gains_of(online.snapshot(), 0.99).loc["a"]
    assert 3.3 < a.lower < 4 < a.upper < 4.7
    online.save(tmp_path / "stream.emlr")
    again = load(tmp_path / "stream.emlr").snapshot()
    pd.testing.assert_frame_equal(again.gains(), online.snapshot().gains())


def test_more_labels_narrow_the_intervals_of_a_stream_that_forgets_nothing():
    X, y = regimes(9_000)
    model = EMLRRegressor().fit(X[:1_000], y[:1_000])
    online = OnlineEMLR(model, forgetting=1.0)
    online.replay(X[1_000:], y[1_000:])
    before, after = (each.gains().eval("upper - lower") for each in (model, online.snapshot()))
    assert (after / before).median() == pytest.approx(1 / 3, abs=0.15)


@pytest.mark.parametrize("lags", [None, "auto"])
def test_dask_gives_intervals_from_its_sample(lags, monkeypatch):
    monkeypatch.setattr(distributed, "SAMPLE_ROWS", 1_500)
    X, y = lagging(6_000, delay=7 if lags else 0, time_constant=12 if lags else 0)
    table = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = EMLRRegressor(lags=lags).fit(table[list(X)], table.y)
    flow = gains_of(model, 0.99).loc["flow"]
    assert 2.9 < flow.lower < 3 < flow.upper < 3.1
    assert not lags or 6 < flow.delay_lower <= 7 <= flow.delay_upper < 8


@seeds(2)
def test_the_plain_line_is_scored_on_the_same_held_out_rows(seed):
    X, y = regimes(600, seed)
    splits = [(np.arange(400), np.arange(400, 500)), (np.arange(500), np.arange(500, 600))]
    scores = EMLRRegressor(cv=splits).fit(X, y).model_.held_out
    design = np.column_stack([np.ones(len(X)), X])
    errors = np.concatenate(
        [y[b] - design[b] @ np.linalg.lstsq(design[a], y[a])[0] for a, b in splits]
    )
    assert scores.n_rows == 200
    assert scores.line_mae == pytest.approx(np.abs(errors).mean())
    assert scores.line_rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores.mae < scores.rmse < scores.line_rmse / 2


def test_a_what_if_takes_a_zero_as_meant():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal([100, 80], [10, 5], (500, 2)), columns=["flow", "temp"])
    model = EMLRRegressor().fit(X, X.flow + 0.5 * X.temp + rng.normal(size=500))
    cases = pd.DataFrame({"flow": [0, 1e-9], "temp": 80.0})
    assert model.status(cases)[0] == "missing input"
    zero, nearly = model.steady_state(cases)
    assert zero == pytest.approx(nearly)
