"""The default learner and its intervals, held to their slow reference and to their purpose."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from emlr_kit import EMLRRegressor, OnlineEMLR
from emlr_kit.stream.learners import adaptive
from emlr_kit.stream.learners.contract import Context, Label
from tests.plants import regimes
from tests.seeds import seeds
from tests.stream.adaptive_reference import Reference
from tests.stream.plants import unchecked


def wander(n, correlation, seed):
    """A disturbance with a standard deviation of one."""
    shocks = np.random.default_rng(seed + 100).normal(size=n)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)


def errors_of(online, X, y, delay=1, every=1):
    """Absolute errors, and whether intervals missed below and above."""
    answers = online.replay(X, y.where(np.arange(len(y)) % every == 0), delay=delay)
    y = y.to_numpy()
    return np.abs(answers.prediction - y), y < answers.lower, y > answers.upper


def hourly(X, start="2024-01-01"):
    return X.assign(time=pd.date_range(start, periods=len(X), freq="h"))


def missed(bounds, y):
    return np.mean((y < bounds[:, 0]) | (y > bounds[:, 1]))


@pytest.mark.parametrize(
    ("n", "delay", "every", "robust"),
    [(4000, 1, 1, True), (1700, 9, 1, False), (1700, 5, 11, True), (2000, 600, 1, True)],
)
def test_the_kernels_follow_the_reference(n, delay, every, robust):
    """With a cycle, a shift, weights, a stuck logger, and labels out of order, paused or unfair."""
    X, y = regimes(600)
    model = EMLRRegressor(guard=False, target_bounds=None, calendar=None).fit(hourly(X), y)
    model = unchecked(model)
    X, y = regimes(n, seed=1)
    rng, leaves = np.random.default_rng(0), model.apply(X)
    y += np.resize(rng.normal(size=30), len(y)) + wander(len(y), 0.9, 0)
    y[n - 400 :] += 8 + 8 * X.air[n - 400 :]
    X[300:340], leaves[300:340] = X.iloc[300].to_numpy(), leaves[300]
    y[300:340] = y[300] + rng.normal(size=40)
    weights, order = rng.uniform(0.5, 2, len(y)), np.arange(len(y))
    order[[550, 552]] = order[[552, 550]] if delay > 2 else order[[550, 552]]

    online, reference = OnlineEMLR(model, robust=robust, key="row"), Reference(model.model_, robust)
    rows, values = X.assign(row=X.index).to_dict("records"), X.to_numpy()
    passed_by = (leaves == 0) & (X.index > 1000) & (X.index < 1250)
    ours, theirs, repeats, last = [], [], 0, None
    for now, row in enumerate(rows):
        due = order[now - delay]
        if now >= delay and due % every == 0 and not 700 <= due < 900 and not passed_by[due]:
            repeats, last = repeats + 1 if (values[due] == last).all() else 0, values[due]
            online.learn_one(rows[due], y[due], weights[due])
            reference.learn(due, now, leaves[due], last, y[due], weights[due], repeats * robust)
        interval = online.predict_one(row, with_interval=True)
        ours.append((online.predict_one(row), interval.lower, interval.upper))
        theirs.append(reference.predict(now, leaves[now], values[now]))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)

    for long_term, staleness in ((True, 1), (False, reference.staleness(len(y)))):
        snapshot, each = online.snapshot(long_term).model_, range(model.n_leaves_)
        equations = [reference.equation(leaf, len(y), staleness) for leaf in each]
        reaches = [
            reference.intervals.reaches(leaf, staleness, reference.pace.bias) for leaf in each
        ]
        np.testing.assert_allclose(np.c_[snapshot.level, snapshot.slopes], equations, atol=1e-5)
        factor = 1 if long_term else reference.horizons.factor(len(y) - reference.pace.newest)
        np.testing.assert_allclose(snapshot.reaches(0.9), factor * np.array(reaches), atol=1e-5)


def test_the_gates_verdicts_reach_the_filters(regime_model):
    model, at_centre = regime_model.model_, np.eye(4)[0]

    def shares_followed(in_range, step):
        """Of one label that is 1,000 too high, by the slow filter and the fast one."""
        learner = adaptive.start(model, robust=True)
        before, after = np.zeros((2, adaptive.record_size(learner)))
        y = adaptive.forecast(learner, at_centre, 0, 0, 0.0, before) + 1000
        label = Label(y, 1.0, 0, 0, 1, True, in_range, 0, step, -np.inf, np.inf)
        context = Context(1.0, 1.0, 0.0, 1.0, 1.0, False)
        adaptive.update(learner, at_centre, model.spread.copy(), label, context, before, before)
        adaptive.forecast(learner, at_centre, 0, 1, 0.0, after)
        return (after - before)[[adaptive.SLOW, adaptive.FAST]] / 1000

    assert shares_followed(in_range=True, step=0.0).max() < 0.5
    assert shares_followed(in_range=True, step=1000.0)[1] > 0.95
    assert (shares_followed(in_range=False, step=0.0) > 0).tolist() == [False, True]


def test_before_any_label_it_is_the_batch_model(regime_model):
    X, online = regimes(50, seed=1)[0], OnlineEMLR(regime_model)
    np.testing.assert_allclose(online.predict_many(X), regime_model.predict(X))
    np.testing.assert_allclose(
        online.snapshot().predict_interval(X, 0.5), regime_model.predict_interval(X, 0.5)
    )


@seeds(3)
@pytest.mark.parametrize(("delay", "every"), [(1, 1), (24, 1), (24, 24), (1, 200), (500, 1)])
def test_learning_is_never_clearly_worse_than_staying_frozen(regime_model, seed, delay, every):
    X, y = regimes(8000, seed)
    for disturbed in (y, y + wander(len(y), 0.9, seed)):
        frozen = (disturbed - regime_model.predict(X)).abs().mean()
        errors, _, _ = errors_of(OnlineEMLR(regime_model), X, disturbed, delay, every)
        assert errors.mean() < (1.06 if every > 100 else 1.05) * frozen


@seeds(3)
@pytest.mark.parametrize("correlation", [0.98, 0.9995])
def test_labels_ten_thousand_rows_late_are_no_worse_than_none(regime_model, seed, correlation):
    X, steady = regimes(40_000, seed)
    misses = []
    for run in range(4):  # the slower disturbance has only some ten independent values in each
        y = steady + 2 * wander(len(X), correlation, 4 * seed + run)
        errors, below, above = errors_of(OnlineEMLR(regime_model), X, y, delay=10_000)
        assert errors.mean() < 1.02 * (y - regime_model.predict(X)).abs().mean()
        misses.append((below | above)[20_000:].mean())
    assert np.mean(misses) < 0.3  # the batch model's miss 70%


def test_very_late_labels_still_teach_a_lasting_change(regime_model):
    X, y = regimes(30_000, seed=1)
    errors, _, _ = errors_of(OnlineEMLR(regime_model), X, y + 5, delay=3_000)
    assert errors[-5_000:].mean() < 0.5


@seeds(3)
@pytest.mark.parametrize("delay", [1, 24])
def test_when_labels_stop_it_eases_back_and_widens(regime_model, seed, delay):
    X, steady = regimes(8000, seed, noise=0.1)
    y = steady + 2 * wander(len(X), 0.98, seed)
    y[5990:6000] += 4  # the last labels happen to be high
    online = OnlineEMLR(regime_model)
    online.replay(X[:6000], y[:6000], delay=delay)
    snapshot, X = online.snapshot(), X[6000:]
    answers = online.replay(X, y[6000:] * np.nan, delay=delay)

    # One future has too few independent values to show what a forecast is worth, so take many.
    futures = [steady[6000:] + 2 * wander(2000, 0.98, 1000 + each) for each in range(30)]
    y = np.array(futures)
    frozen = np.abs(regime_model.predict(X) - y).mean()
    assert np.abs(answers.prediction - y).mean() < 1.1 * frozen
    assert np.abs(snapshot.predict(X) - y).mean() < 1.1 * frozen
    assert missed(np.c_[answers.lower, answers.upper], y) < 0.2
    assert missed(snapshot.predict_interval(X), y) < 0.2
    np.testing.assert_allclose(
        answers.prediction[-100:], online.snapshot().predict(X[-100:]), atol=0.01
    )
    if delay == 1:
        widths = answers.upper - answers.lower
        assert widths[0] < 0.5 * widths[-100:].mean()


@seeds(3)
def test_a_label_ages_by_the_clock_while_no_rows_come(seed):
    """The log keeps to one shift a day, and the disturbance moves on in between."""
    X, y = regimes(24 * 400, seed, noise=0.05)
    X = hourly(X)
    y += 2 * lfilter([0.2], [1, -0.8], wander(len(y), 0.8, seed))
    logged = X.time.dt.hour < 12
    X, y = X[logged].reset_index(drop=True), y[logged].reset_index(drop=True)
    model = EMLRRegressor(calendar=None, max_leaf_nodes=3).fit(X[:1200], y[:1200])
    errors, below, above = errors_of(OnlineEMLR(model), X[1200:], y[1200:])
    first = (X.time[1200:].dt.hour == 0).to_numpy()
    frozen = np.abs(model.predict(X[1200:]) - y[1200:])
    assert errors[first].mean() < 1.1 * frozen[first].mean()
    assert (below | above)[first].mean() < 0.16


@seeds(3)
def test_a_smooth_plant_left_alone_gets_the_snapshots_intervals_and_no_wider(seed):
    X, y = regimes(9000, seed, noise=0.001)
    y += lfilter([0.02], [1, -0.98], 3 * wander(len(y), 0.99, seed))
    online = OnlineEMLR(EMLRRegressor().fit(X[:3000], y[:3000]))
    online.replay(X[3000:8000], y[3000:8000])
    widths = np.diff(online.snapshot().predict_interval(X[8000:])).ravel()
    answers = online.replay(X[8000:], y[8000:] * np.nan)
    assert ((answers.upper - answers.lower) / widths).max() < 1.01


@seeds(3)
def test_fixed_forgetting_widens_too_when_labels_stop(regime_model, seed):
    X, y = regimes(8000, seed, noise=0.1)
    y += 2 * wander(len(y), 0.998, seed)
    online = OnlineEMLR(regime_model, forgetting=0.9)
    reaches = []
    for rows in np.split(X.index, 8):  # the lasting set draws on few copies at any one moment
        online.learn_many(X.loc[rows], y[rows])
        reaches.append([online.snapshot(flag).model_.reaches(0.9).mean() for flag in (False, True)])
    fresh, lasting = np.mean(reaches[3:], axis=0)
    assert lasting > 1.5 * fresh


@seeds(3)
@pytest.mark.parametrize(("before", "step"), [(0, 3), (10_000, 3), (10_320, 3), (10_000, 30)])
def test_a_change_that_lasts_reaches_the_lasting_equations(regime_model, seed, before, step):
    online = OnlineEMLR(regime_model)
    online.learn_many(*regimes(before, seed + 10))
    X, y = regimes(400, seed)
    online.learn_many(X, y + step * (1 + X.air))
    X, y = regimes(1000, seed + 20, noise=0)
    assert np.abs(online.snapshot().predict(X) - y - step * (1 + X.air)).mean() < 0.7


@seeds(3)
def test_a_cycle_that_the_inputs_do_not_show_is_found(regime_model, seed):
    X, y = regimes(6000, seed, noise=0.1)
    y += np.resize(2 * wander(96, 0.5, seed), len(y))
    errors, _, _ = errors_of(OnlineEMLR(regime_model), X, y, delay=12)
    assert errors[2000:].mean() < 0.25 * (y - regime_model.predict(X)).abs().mean()


@seeds(3)
def test_a_new_weekly_pattern_is_learned_beside_a_daily_one(seed):
    X, y = regimes(1000, seed, noise=0.1)
    model = EMLRRegressor(calendar=None).fit(hourly(X, "2023-01-01"), y)
    X, y = regimes(168 * 30, seed + 10, noise=0.1)
    weekend = np.arange(len(y)) // 24 % 7 >= 5
    y += np.resize(2 * wander(24, 0.5, seed), len(y)) + 3 * weekend
    errors, _, _ = errors_of(OnlineEMLR(model), hourly(X), y, delay=20)
    assert errors[168 * 15 :].mean() < 0.3  # undated, it is over 0.5


@seeds(3)
def test_skewed_noise_is_missed_equally_on_each_side(regime_model, seed):
    X, y = regimes(8000, seed, noise=0)
    y += np.random.default_rng(seed + 100).exponential(size=len(y))
    _, below, above = errors_of(OnlineEMLR(regime_model), X, y)
    assert 0.04 < below[2000:].mean() < 0.06
    assert 0.04 < above[2000:].mean() < 0.06


@seeds(2)
@pytest.mark.parametrize("forgetting", ["auto", 0.8])
@pytest.mark.parametrize("issued", [12, 0])
def test_a_day_ahead_interval_holds_at_each_distance(seed, issued, forgetting):
    """Each day's 24 hours are forecast together, `issued` hours before the day begins."""
    X, y = regimes(24 * 600, seed, noise=0.05)
    y += 3 * lfilter([0.03], [1, -0.97], wander(len(y), 0.97, seed))
    X["row"] = X.index
    model = EMLRRegressor(max_leaf_nodes=3).fit(*regimes(1000, seed + 10, noise=0.05))
    online, learned, misses = OnlineEMLR(model, forgetting, key="row"), 0, []
    rows, labels = X.to_dict("records"), y.tolist()
    for now, row in enumerate(rows):
        while learned < now // 24 * 24 - issued:
            online.learn_one(rows[learned], labels[learned])
            learned += 1
        misses.append(labels[now] not in online.predict_one(row, with_interval=True))
    by_distance = np.reshape(misses[2400:], (-1, 6, 4)).mean(axis=(0, 2))
    assert by_distance.min() > 0.06
    assert by_distance.max() < 0.14


@seeds(3)
def test_labels_from_one_hour_of_the_day_do_no_harm_to_the_others(seed):
    def days(n, seed):
        rng, hour = np.random.default_rng(seed), np.arange(n) % 24
        X = pd.DataFrame({"hour": hour, "load": rng.random(n)})
        return X, np.array([0, 40, 20])[hour // 8] + 5 * X.load, rng.normal(size=n)

    X, clean, noise = days(2400, seed)
    online = OnlineEMLR(EMLRRegressor().fit(X, clean + noise))
    X, clean, noise = days(12_000, seed + 10)
    y = clean + np.where(X.hour < 8, 0.2, 1) * noise  # the nights have since become quieter
    errors, below, above = errors_of(online, X, y, every=24)
    assert errors.mean() < 1.1 * np.abs(online.batch.predict(X) - y).mean()
    assert (below | above)[X.hour >= 8].mean() < 0.15
    assert missed(online.snapshot().predict_interval(X), y) < 0.15


@seeds(3)
def test_labels_from_the_night_alone_do_not_spoil_one_equation_for_the_day(seed):
    rng, hour = np.random.default_rng(seed), np.arange(12_000) % 24
    sun = np.maximum(np.sin(np.pi * (hour - 6) / 12), 0) * rng.uniform(0.3, 1, 500).repeat(24)
    X, y = pd.DataFrame({"sun": sun}), pd.Series(100 * sun * rng.normal(1, 0.1, len(sun)))
    online = OnlineEMLR(EMLRRegressor(max_leaf_nodes=1).fit(X[:2400], y[:2400]))
    answers = online.replay(X, y.where(hour == 0), delay=12)
    assert (answers.prediction - y).abs().mean() < 1.3 * (online.batch.predict(X) - y).abs().mean()
    assert ((y < answers.lower) | (y > answers.upper)).mean() < 0.2


@seeds(3)
def test_the_filters_recover_from_a_huge_batch_slope(seed):
    """As if the feed had been constant, but for rounding, while the load was low."""
    X, y = regimes(3000, seed)
    model = EMLRRegressor(max_leaf_nodes=3).fit(X, y)
    low = model.apply(X.assign(load=0.1))[0]
    slopes, information = model.model_.slopes.copy(), model.model_.information.copy()
    slopes[low, 2] = 1e10
    information[low, :, 3] *= 1e-11
    spoilt = model.with_model(replace(model.model_, slopes=slopes, information=information))
    X, y = regimes(3000, seed + 10)
    errors, usual = (errors_of(OnlineEMLR(each), X, y)[0][500:].mean() for each in (spoilt, model))
    assert errors < 1.35 * usual  # the batch equations keep that slope, and a little weight


def twin_inputs(n, seed, gain):
    """Two inputs that move together, so that their slopes can trade."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": wander(n, 0.9, seed), "load": rng.random(n)})
    X["b"] = X.a + 0.1 * rng.normal(size=n)
    y = gain * X.a + 2 * X.b + 5 * (X.load > 0.5) + 0.5 * wander(n, 0.9, seed + 1)
    return X, y + 0.2 * rng.normal(size=n)


@seeds(3)
@pytest.mark.parametrize("gain", [0.05, -1.0])
def test_signs_hold_in_every_equation_and_a_true_one_costs_nothing(seed, gain):
    free = EMLRRegressor().fit(*twin_inputs(2000, 0, gain=0.5))
    signed = free.with_model(replace(free.model_, slope_signs=np.array([1, 0, 0])))
    X, y = twin_inputs(3000, seed, gain)
    online, errors = OnlineEMLR(signed), []
    for start in range(0, len(y), 100):
        rows = slice(start, start + 100)
        next_row = online.snapshot(long_term=False)
        assert next_row.model_.slopes[:, 0].min() >= 0
        assert online.snapshot().model_.slopes[:, 0].min() >= 0
        answers = online.replay(X[rows], y[rows])
        assert answers.prediction[0] == pytest.approx(next_row.predict(X[rows])[0])
        errors.append(np.abs(answers.prediction - y[rows]).mean())
    unsigned, _, _ = errors_of(OnlineEMLR(free), X, y)
    assert np.mean(errors) < (1.02 if gain > 0 else 1.15) * unsigned.mean()
