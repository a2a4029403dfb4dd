import numpy as np
import pandas as pd
import pytest

from emlr_kit.batch.lags.history import History, Term, inertia_of
from emlr_kit.batch.lags.noise import Noise
from emlr_kit.batch.lags.screening import _scores
from emlr_kit.core.columns import Columns
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.terms.lags import Lag
from tests.plants import lagged

X = pd.Series(np.random.default_rng(0).normal(size=300))
AT = np.sort(np.random.default_rng(1).choice(300, 80, replace=False))
HISTORY = History(
    X.to_numpy()[None].copy(), np.zeros((1, 80), bool), 0, AT, np.zeros(80), np.ones(80)
)


@pytest.mark.parametrize("lag", [(0, 3.0), (5, 0.0), (7, 12.0)])
def test_a_term_is_the_last_good_value_delayed_and_smoothed(lag):
    x = X.copy()
    x[[0, 1, 50, 51, 120, 200]] = np.nan, 99, np.nan, np.nan, -99, np.inf
    lags, rows = [Lag("x", *lag, -9, 9)], np.column_stack([x, x])
    Columns(("x",), ("x",), {}, {}, True, terms=tuple(lags)).derive(rows)
    assert np.isnan(rows[:2, 1]).all()
    np.testing.assert_allclose(rows[2:, 1], lagged(x.where(x.abs() < 9).ffill()[2:], *lag))


@pytest.mark.parametrize("lag", [(0, 3.0), (5, 0.0), (7, 12.0)])
def test_the_search_sees_the_same_term(lag):
    term = Term(0, lag[0], inertia_of(lag[1]))
    assert term.time_constant == pytest.approx(lag[1])
    np.testing.assert_allclose(HISTORY.response(term)[0], lagged(X, *lag)[AT])


@pytest.mark.parametrize("term", [Term(0, 2.0, 0.0), Term(0, 3.4, 0.7), Term(0, 0.0, 20.0)])
def test_derivatives(term):
    value, *derivatives = HISTORY.response(term)
    for name, derivative in zip(["delay", "inertia"], derivatives, strict=True):
        nudged = HISTORY.response(term._replace(**{name: getattr(term, name) + 1e-6}))[0]
        np.testing.assert_allclose(derivative, (nudged - value) / 1e-6, atol=1e-4)


def test_whitening_and_its_transpose():
    scale = np.linspace(1, 2, 300)
    noise = Noise(0.8, 0.25, scale)
    before = pd.Series([0, *X]).ewm(alpha=0.25, adjust=False).mean()[:-1]
    np.testing.assert_allclose(noise.whiten(X.to_numpy()), scale * (X - 0.8 * before))
    np.testing.assert_allclose(noise.pull_back(X.to_numpy()), noise.whiten(np.eye(300)) @ X)


def test_scores_are_the_error_explained_beside_the_unlagged_column():
    x, residuals = X.ewm(alpha=0.3).mean().to_numpy(), np.random.default_rng(2).normal(size=300)
    pasts = np.array([np.roll(x, k) for k in range(200)])
    scores = _scores(pasts @ residuals, pasts @ x, np.array([0.0, 2.0]), 100)
    for delay in (0, 9):
        term = (2 / 3) ** np.arange(100) / 3 @ pasts[delay : delay + 100]
        new = term - x * (term @ x) / (x @ x)
        favour = 1 - 0.02 * np.log1p(delay)
        assert scores[1, delay] == pytest.approx(
            favour * (new @ residuals) ** 2 / (new @ new), 1e-3
        )


@pytest.mark.parametrize(
    ("real", "codes", "excursions"),
    [
        (20 + 5 * X, [-200, 9999], [-20, 100]),
        (1200 + 200 * X, [-200], [0, 4000]),
        (500 + X, [999, -1], [0, 510]),
        ([*(500 + X), 0, 0, 0], [], [250]),
        ([*(20 + X), 100, 100], [888.8], [200]),
        (np.exp(2 * X), [-9999], [3 * np.exp(2 * X).max()]),
        ([0, 1, 1, 0], [9999], [2]),
        ([50, 51, 100], [], [150]),
        ([7, 7, np.nan], [], [-1e6, 1e6]),
    ],
)
def test_the_good_range_has_room_for_excursions_but_not_for_codes(real, codes, excursions):
    low, high = good_range(np.array([*real, *codes], dtype=float))
    assert low <= np.nanmin([*real, *excursions]) and np.nanmax([*real, *excursions]) <= high
    assert not any(low <= code <= high for code in codes)
