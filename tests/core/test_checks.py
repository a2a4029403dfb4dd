"""The kernels that check inputs, against the manual's words."""

import numpy as np

from emlr_kit.core.quality.checks import STRIDES
from tests.export.dated import dated_model
from tests.export.models import with_checks
from tests.seeds import seeds


def slow_dead_zeros(gauges, readings):
    goes_on = {gauge.name: abs(readings[gauge.name]) >= gauge.floor for gauge in gauges}
    dead = set()
    for gauge in gauges:
        others = [other for other in gauges if other is not gauge]
        neighbours = [goes_on[other.name] for other in others if other.group == gauge.group]
        is_alone = all(goes_on[other.name] for other in others)
        if readings[gauge.name] == 0 and (gauge.drops_out or is_alone or any(neighbours)):
            dead.add(gauge.name)
    return dead


def slow_input(own, readings, steps):
    """For each row: whether one input is frozen, and the variance that it adds."""
    last, rest, gap, lag_error = np.nan, 0, 0, 0
    for reading, passed in zip(readings, steps, strict=True):
        is_good = own["good_low"] <= reading <= own["good_high"]
        gap = 0 if is_good else gap + passed
        if is_good:
            last, rest = reading, (rest + min(passed, 1)) * (reading == last)
        may_rest = reading in (0, 100, own["rest_low"], own["rest_high"])
        frozen = is_good and not may_rest and rest > own["longest_rest"]
        age = rest if frozen else gap * (gap > own["usual_gap"])
        rho = np.exp(-own["wander_rate"] * age)
        z = np.nan_to_num(
            (np.clip(last, own["low"], own["high"]) - own["mean"]) / own["spread"], nan=1
        )
        error = np.sqrt((1 - rho) ** 2 * z**2 + 1 - rho**2)
        lag_error += (1 - np.exp(-own["lag_rate"] * passed)) * (error - lag_error)
        lag_error *= age > 0 or lag_error > 0.01
        yield frozen, (frozen * own["effect"] * error + own["lagged_effect"] * lag_error) ** 2


def slow_coarse_variances(checks, steps):
    error = 0
    for passed in steps:
        error *= error > 0.01 * checks.coarse_errors[-1]
        nearest = np.abs(np.log(STRIDES / max(passed, 1))).argmin()
        faded = error * np.exp(-checks.habits["lag_rate"].min() * passed)
        error = max(faded, checks.coarse_errors[nearest])
        yield error**2


def faulty_rows(model, rng, n=400):
    rows = rng.normal(size=(n, len(model.columns.features))) * 2
    for values in rows.T:
        for start in rng.integers(n, size=25):
            values[start : start + rng.integers(9)] = rng.choice(
                [values[start], 0, np.nan, 1, -1.5]
            )
    return rows


@seeds(4)
def test_dead_zeros(seed):
    columns = with_checks(dated_model("both"), seed).columns
    rows = faulty_rows(dated_model("both"), np.random.default_rng(seed))
    for row, found in zip(rows, columns.without_dead_zeros(rows), strict=True):
        dead = slow_dead_zeros(columns.gauges, dict(zip(columns.inputs, row, strict=False)))
        expected = np.where([name in dead for name in columns.features], np.nan, row)
        np.testing.assert_array_equal(found, expected)


@seeds(4)
def test_doubts(seed):
    model, rng = with_checks(dated_model("both"), seed), np.random.default_rng(seed)
    checks, rows = model.checks, faulty_rows(model, rng)
    checks.habits["high"] = 0.9
    steps = np.append(1, rng.choice([0, 0.5, 1, 1, 1, 1, 1, 1, 3, 40], len(rows) - 1))
    found = model.doubts(rows, checks.step * np.cumsum(steps), checks.empty_memory())

    own = checks.habits
    by_input = np.array([list(slow_input(each, rows[:, each["position"]], steps)) for each in own])
    frozen = by_input[:, :, 0].any(axis=0)
    z = (np.clip(rows[:, own["position"]], own["low"], own["high"]) - own["mean"]) / own["spread"]
    unusual = ~frozen & (np.einsum("ni,ij,nj->n", z, checks.precision, z) > checks.limit)
    wrong_by = np.minimum(np.abs(z @ checks.precision) / np.diag(checks.precision), 4)
    odd = (((own["effect"] + own["lagged_effect"]) * wrong_by) ** 2).sum(axis=1)
    variance = by_input[:, :, 1].sum(axis=0) + np.where(unusual, odd, 0)
    assert frozen.any() and unusual.any()
    np.testing.assert_array_equal(found.frozen, frozen)
    np.testing.assert_array_equal(found.unusual, unusual)
    np.testing.assert_allclose(
        found.variance, variance + list(slow_coarse_variances(checks, steps))
    )
