"""Labels that are rare, and that come with nothing but their sample's time."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import OnlineEMLR
from tests.seeds import seeds
from tests.stream.plants import dated, running

SHIFT = 480  # minutes


def by_the_minute(n, seed):
    X, y = running(n, seed)
    return X.assign(time=pd.date_range("2024-03-01", periods=n, freq="min")), y


@seeds(2)
@pytest.mark.parametrize("first", [0, 300])
def test_the_usual_gap_between_labels_is_no_outage(running_model, seed, first):
    X, y = by_the_minute(12 * SHIFT, seed)
    online = OnlineEMLR(dated(running_model, 60))
    results = y.where(y.index % SHIFT == first)
    for end in range(SHIFT // 2, len(X) + 1, SHIFT // 2):
        online.replay(X[end - SHIFT // 2 : end], results[end - SHIFT // 2 : end])
        health = online.health()
        assert not health.labels_overdue
        assert "none in the last" not in str(health)
        assert health.verdict == ("steady" if health.rows_seen >= 5 else "too few labels")
    online.replay(X.assign(time=X.time + pd.Timedelta("4D")), y * np.nan)
    assert online.health().labels_overdue
    assert str(online.health()).startswith("Too few labels to tell: none in the last")


@pytest.mark.parametrize("key", [None, "time"])
@pytest.mark.parametrize("call", ["learn_one", "learn_many", "learn_late"])
def test_a_sample_time_finds_the_nearest_row(running_model, key, call):
    X, y = by_the_minute(60, 0)
    exact, near = (OnlineEMLR(dated(running_model, 60), key=key) for _ in range(2))
    for online in exact, near:
        online.replay(X, y * np.nan)
    rows = [7, 20, 59]
    exact.learn_many(X.loc[rows], y[rows] + 1)
    samples = pd.DataFrame({"time": X.time[rows] + pd.to_timedelta([17, -29, 50], "s")})
    if call == "learn_one":
        for sample, label in zip(samples.to_dict("records"), y[rows] + 1, strict=True):
            near.learn_one(sample, label)
    else:
        getattr(near, call)(samples, y[rows] + 1)
    assert near.health().unplaced_labels == 0
    assert near.what_if(X).tolist() == exact.what_if(X).tolist()


def test_learn_late_takes_only_what_is_awaited(running_model):
    X, y = by_the_minute(200, 0)
    online = OnlineEMLR(dated(running_model, 60))
    online.replay(X[:150], y[:150].where(y.index[:150] % 2 == 0), delay=20)
    online = online.clone(include_attributes=True)  # which forgets the rows that had labels
    samples = X[["time"]] + pd.Timedelta("17s")
    assert not online.learn_late(samples[:150:2], y[:150:2]).any()
    assert np.flatnonzero(online.learn_late(X, y)).tolist() == list(range(1, 150, 2))
    online.learn_waiting()
    assert not online.learn_late(X, y).any()
    assert online.health().rows_seen == 150
    with pytest.raises(ValueError, match="by a key or by their time"):
        OnlineEMLR(running_model).learn_late(X, y)
