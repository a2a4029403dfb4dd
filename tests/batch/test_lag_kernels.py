from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from emlr_kit.batch.lags.history import History, Term
from emlr_kit.batch.lags.noise import Noise
from emlr_kit.batch.lags.screening import _scores
from emlr_kit.batch.rows.inputs import read_training_set
from emlr_kit.core.columns import Columns
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.tables import Table
from emlr_kit.core.terms.lags import DatedLag, Lag
from tests.plants import lagged
from tests.seeds import seeds


@pytest.fixture
def X(seed):
    return pd.Series(np.random.default_rng(seed).normal(size=300))


@pytest.fixture
def history(X, seed):
    at = np.sort(np.random.default_rng(seed).choice(300, 80, replace=False))
    return History(
        X.to_numpy()[None].copy(), np.array([0]), at, at, np.zeros(80), np.ones(80), 90, 45, False
    )


@pytest.mark.parametrize("lag", [(0, 3.0), (5, 0.0), (7, 12.0)])
@seeds(1)
def test_a_term_is_the_last_good_value_delayed_and_smoothed(lag, X):
    x = X.copy()
    x[[0, 1, 50, 51, 120, 200]] = np.nan, 99, np.nan, np.nan, -99, np.inf
    lags, rows = [Lag("x", *lag, -9, 9)], np.column_stack([x, x])
    Columns(("x",), ("x",), {}, {}, True, terms=tuple(lags)).derive(rows)
    assert np.isnan(rows[:2, 1]).all()
    np.testing.assert_allclose(rows[2:, 1], lagged(x.where(x.abs() < 9).ffill()[2:], *lag))


@pytest.mark.parametrize("lag", [(0, 3.0), (5, 0.0), (7, 12.0)])
@seeds(1)
def test_the_search_sees_the_same_term(lag, X, history):
    term = Term(0, lag[0], 1 / np.expm1(1 / lag[1]) if lag[1] else 0.0)
    assert term.time_constant == pytest.approx(lag[1])
    np.testing.assert_allclose(history.response(term)[0], lagged(X, *lag)[history.at])


@seeds(2)
def test_the_search_sees_the_same_term_across_gaps_and_repeats(X, seed):
    steps = np.random.default_rng(seed).choice([1, 1, 1, 1, 1, 2, 7], 300)
    steps[[100, 200]] = 10**4, -(10**5)
    table = X.to_frame("x").set_index(pd.to_datetime(60 * steps.cumsum(), unit="s"))
    table = table.iloc[np.sort(np.r_[:300, 20:290:9])]
    data = read_training_set(Table(table), table.x, None, EMLRRegressor(lags="auto").get_params())
    history = History.of(data, 60.0)
    assert len(history.starts) == 3
    terms = (DatedLag("x", 4, 6.0, -9, 9, 60.0),)
    expected = replace(data.columns, terms=terms).encode(table)[history.rows, 1]
    found = history.response(Term(0, 4, 1 / np.expm1(1 / 6)))[0]
    np.testing.assert_allclose(X.mean() + X.std(ddof=0) * found, expected, atol=1e-12)


@pytest.mark.parametrize("term", [Term(0, 2.0, 0.0), Term(0, 3.4, 0.7), Term(0, 0.0, 20.0)])
@seeds(1)
def test_derivatives(term, history):
    value, *derivatives = history.response(term)
    for name, derivative in zip(["delay", "inertia"], derivatives, strict=True):
        nudged = history.response(term._replace(**{name: getattr(term, name) + 1e-6}))[0]
        np.testing.assert_allclose(derivative, (nudged - value) / 1e-6, atol=1e-4)


@seeds(1)
def test_whitening_and_its_transpose(X):
    scale = np.linspace(1, 2, 300)
    noise = Noise(0.8, 0.25, scale)
    before = pd.Series([0, *X]).ewm(alpha=0.25, adjust=False).mean()[:-1]
    np.testing.assert_allclose(noise.whiten(X.to_numpy()), scale * (X - 0.8 * before))
    np.testing.assert_allclose(noise.pull_back(X.to_numpy()), noise.whiten(np.eye(300)) @ X)


@seeds(1)
def test_scores_are_the_error_explained_beside_the_unlagged_column(X, seed):
    x, residuals = (
        X.ewm(alpha=0.3).mean().to_numpy(),
        np.random.default_rng(seed + 100).normal(size=300),
    )
    pasts = np.array([np.roll(x, k) for k in range(200)])
    scores = _scores(pasts @ residuals, pasts @ x, np.array([0.0, 2.0]), 100)
    for delay in (0, 9):
        term = (2 / 3) ** np.arange(100) / 3 @ pasts[delay : delay + 100]
        new = term - x * (term @ x) / (x @ x)
        assert scores[1, delay] == pytest.approx((new @ residuals) ** 2 / (new @ new), 1e-3)


NORMAL = pd.Series(np.random.default_rng(0).normal(size=300))


@pytest.mark.parametrize(
    ("real", "codes", "excursions"),
    [
        (20 + 5 * NORMAL, [-200, 9999], [-20, 100]),
        (1200 + 200 * NORMAL, [-200], [0, 4000]),
        (500 + NORMAL, [999, -1], [0, 510]),
        ([*(500 + NORMAL), 0, 0, 0], [], [250]),
        ([*(20 + NORMAL), 100, 100], [888.8], [200]),
        (np.exp(2 * NORMAL), [-9999], [3 * np.exp(2 * NORMAL).max()]),
        ([0, 1, 1, 0], [9999], [2]),
        ([50, 51, 100], [], [150]),
        ([7, 7, np.nan], [], [-1e6, 1e6]),
    ],
)
def test_the_good_range_has_room_for_excursions_but_not_for_codes(real, codes, excursions):
    low, high = good_range(np.array([*real, *codes], dtype=float))
    assert low <= np.nanmin([*real, *excursions]) and np.nanmax([*real, *excursions]) <= high
    assert not any(low <= code <= high for code in codes)
