"""Labels whose rows are long past, or whose readings are lost."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.seeds import seeds


@pytest.fixture(scope="module")
def plant():
    """An undated model, and 500 later rows with keys at another operating point."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flow": rng.normal(size=1000) + np.repeat([0, 1.5], 500)})
    y = 50 + 5 * X.flow + 0.5 * rng.normal(size=len(X))
    return EMLRRegressor().fit(X[:500], y[:500]), X.assign(sample=X.index)[500:], y[500:]


def test_a_keyed_row_still_waits_after_a_much_later_one_has_its_label(plant):
    model, X, y = plant
    online = OnlineEMLR(model, key="sample")
    online.replay(X, y.where(y.index == 999))
    assert online.learn_late(X[["sample"]][:1], y[:1]).all()


def test_a_label_with_no_row_and_no_readings_teaches_nothing(plant):
    model, X, y = plant
    online = OnlineEMLR(model, key="sample")
    online.replay(X, y)
    before = online.snapshot().predict(X), online.health().error_ratio
    for unknown, label in enumerate(y[:10]):
        online.learn_one({"sample": unknown}, label)
    np.testing.assert_array_equal(online.snapshot().predict(X), before[0])
    assert (online.health().error_ratio, online.health().unplaced_labels) == (before[1], 10)


def test_health_counts_the_rows_that_never_had_a_label(plant):
    _, X, y = plant
    online = OnlineEMLR(warm_up=50, key="sample")
    for at, row in X.iterrows():
        online.predict_one(row)
        if at % 5 == 0:
            online.learn_one(row, y[at])
    assert "The stream has seen 500 rows and 100 labels." in str(online.health())


@seeds(2)
def test_a_main_input_that_is_missing_for_a_while_leaves_no_bias_in_a_snapshot(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(2350, 2)), columns=["flow", "temp"])
    X.loc[2000:, "flow"] += 1.5
    y = 50 + 5 * X.flow + X.temp + 0.5 * rng.normal(size=len(X))
    online = OnlineEMLR(EMLRRegressor().fit(X[:2000], y[:2000]))
    online.replay(X.assign(flow=X.flow.mask(X.index >= 2100))[2000:], y[2000:])
    assert abs((online.snapshot().predict(X[2000:]) - y[2000:]).mean()) < 0.25
