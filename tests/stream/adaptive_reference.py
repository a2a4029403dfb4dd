"""The default learner and its intervals in slow NumPy. docs/method.md explains them.

It shares no code or constant with the kernels, and predicts from explicit equations where they add
up forecasts.
"""

from collections import defaultdict

import numpy as np

from emlr_kit.core.intervals import COVERAGES


class Mean:
    """A running mean of errors."""

    def __init__(self, noise):
        self.value = noise
        self.least = noise / 1000

    def follow(self, error, rate, most=8):
        self.value += rate * (min(error, most * self.value) - self.value)
        self.value = max(self.value, self.least)
        return self.value


class Kalman:
    def __init__(self, coefficients, prior, extra=0):
        self.coefficients = coefficients.copy()
        self.covariance = prior + extra
        self.prior = prior


def learn_together(parts, error, noise):
    """Update filters whose predictions add up. Each part is (filter, inputs, share forgotten)."""
    variance = noise + sum(x @ each.covariance @ x for each, x, _ in parts)
    for each, x, forgotten in parts:
        gain = each.covariance @ x
        each.coefficients += gain * error / variance
        learned = each.covariance - np.outer(gain, gain) / variance
        each.covariance = (1 - forgotten) * learned + forgotten * each.prior


class Hedge:
    def __init__(self, priors):
        self.priors = np.array(priors)
        self.weights = np.eye(len(priors))[0]
        self.regrets = np.zeros(len(priors))

    def update(self, forecasts, y, usual, trust, horizon, pace):
        share = trust * min(pace.gap / max(horizon, pace.delay), 1 / 8)
        errors = np.abs(y - forecasts)
        self.regrets *= 1 - share / 5
        self.regrets += share * 2 * np.minimum((errors - min(errors)) / usual, 8)
        self.regrets = np.minimum(self.regrets - self.regrets.min(), 50)
        weights = self.priors * np.exp(-self.regrets)
        weights[0] *= max(pace.gap / 25, (pace.delay / 500) ** 2, 1)
        weights[3:] *= 1 - pace.bias
        self.weights = weights / weights.sum()


class Season:
    def __init__(self):
        self.labels, self.residuals, self.raw_residuals, self.changes = {}, {}, {}, {}
        self.correlations = np.zeros(384)
        self.period = 0

    def inputs(self, newest, row):
        if not newest < row <= newest + self.period:
            return 0.0, 0.0
        then, before = (self.labels.get(each - self.period, np.nan) for each in (row, newest))
        return np.nan_to_num(then - before), self.residuals.get(row - self.period, 0.0)

    def update(self, newest, row, y, residual, delay):
        change = residual - self.raw_residuals.get(row - 1, residual)
        self.raw_residuals[row] = residual
        for profile, value in ((self.labels, y), (self.residuals, residual)):
            profile[row] = 0.3 * value + 0.7 * profile.get(row - self.period, value)
        self.changes[row] = np.sign(change) * np.sqrt(abs(change))
        if change:
            earlier = np.array([self.changes.get(row - lag, 0.0) for lag in range(384)])
            self.correlations += 2.5e-4 * (self.changes[row] * earlier - self.correlations)
        if row // 64 > newest // 64:
            allowed = self.correlations * (np.arange(384) >= max(6, round(delay)))
            self.period = allowed.argmax() if allowed.max() > 0 else 0


class Intervals:
    def __init__(self, model, coverage, noise):
        widths = [np.interp(coverage, COVERAGES, side) for side in model.error_quantiles]
        self.fresh_widths, self.lasting_widths = np.array(widths), np.array(widths)
        self.fresh, self.lasting, self.lately = Mean(noise), Mean(noise), Mean(noise)
        self.relative = model.noise / noise
        self.allowed = (1 - coverage) / 2
        self.batch = model.noise

    def reaches(self, leaf, staleness, bias):
        usual = np.sqrt((1 - staleness) * self.fresh.value**2 + staleness * self.lasting.value**2)
        relative = max(self.relative[leaf], bias * self.batch[leaf] / max(usual, self.fresh.value))
        fresh = self.fresh_widths * self.fresh.value * relative
        lasting = self.lasting_widths * self.lasting.value * relative
        return np.maximum(np.sqrt((1 - staleness) * fresh**2 + staleness * lasting**2), fresh)

    def score(self, leaf, error, reaches, share, bias):
        missed = [-error, error] > reaches
        self.fresh_widths *= 1 + 0.05 * share * (1 - bias) * (missed - self.allowed)
        relative, usual = self.relative[leaf], self.fresh.value
        self.fresh.follow(abs(error) / relative, 0.02 * share)
        self.relative[leaf] += 0.005 * share * (min(abs(error) / usual, 8 * relative) - relative)

    def score_copy(self, leaf, error, pace):
        share = min(pace.gap / max(25, pace.delay / 50), 1)
        error /= self.relative[leaf]
        missed = [-error, error] > self.lasting_widths * self.lasting.value
        self.lasting_widths *= 1 + 0.05 * share * (missed - self.allowed)
        self.lasting.follow(abs(error), 0.02 * share)
        self.lately.follow(abs(error), 0.02)


class Horizons:
    def __init__(self):
        self.bands, self.errors, self.weights = np.zeros((3, 0))

    def band(self, horizon):
        return min(np.floor(8 * np.log2(max(horizon, 1))), 95)

    def factor(self, horizon):
        if not len(self.errors):
            return 1.0
        weights = self.weights * (self.bands == self.band(horizon))
        relative = self.errors / np.average(self.errors, weights=self.weights)
        return (weights @ relative + 5) / (weights.sum() + 5)

    def score(self, horizon, error):
        self.bands = np.append(self.bands, self.band(horizon))
        self.errors = np.append(self.errors, min(error, 2))
        self.weights = np.append(self.weights, 1)
        self.weights /= 2 if self.weights.sum() >= 2000 else 1


class Pace:
    def __init__(self, middle):
        self.middle = middle
        self.labels = 0
        self.newest = -1
        self.gap = self.delay = 1.0
        self.unlabelled = defaultdict(float)
        self.unsampled = 0.0

    def places(self, leaf, value):
        return leaf, "above" if value > self.middle else "below"

    def count(self, leaf, row, prediction):
        if self.labels and row - self.newest <= 2 * (self.gap + self.delay):
            places = self.places(leaf, prediction)
            for place in places:
                self.unlabelled[place] += 1
            unsampled = max(map(self.unlabelled.get, places)) > 6 * self.gap + 2 * self.delay
            self.unsampled += 0.002 * (unsampled - self.unsampled)

    @property
    def bias(self):
        return min(self.unsampled / 0.05, 1)

    def staleness(self, row, ratio):
        usual = max(self.gap, self.delay)
        overdue = max(row - self.newest - usual, 0) / (usual * max(ratio, 1))
        overdue += max(self.delay / 500 - 1, 0)
        return overdue**2 / (1 + overdue**2) if self.labels else 1.0

    def note(self, leaf, row, clock, y, changed):
        """Returns whether the copy is to be renewed."""

        def follow(usual, value, count):
            new = usual + max(0.05, 1 / count) * (min(value, 4 * usual) - usual)
            return max(value if count == 1 else new, 1)

        self.labels += 1
        self.unlabelled |= dict.fromkeys(self.places(leaf, y), 0)
        self.delay = follow(self.delay, clock - row, self.labels)
        if self.labels > 1:
            self.gap = follow(self.gap, max(row - self.newest, 0), self.labels - 1)
        self.newest = max(self.newest, row)
        self.copied = self.newest if self.labels == 1 else self.copied
        self.changed = self.newest if self.labels == 1 or changed else self.changed
        due = self.newest - self.copied >= max(min(self.copied - self.changed, 500), 25, self.delay)
        self.copied = self.newest if due else self.copied
        return due


class Reference:
    """For a dated model with no guard, and rows whose inputs all vary and are all present."""

    def __init__(self, model, robust=True, coverage=0.9):
        self.model = model
        self.robust = robust
        self.made = {}
        self.batch = np.column_stack([model.level, model.slopes])
        share = model.n_rows / model.n_rows.sum()
        self.noise = noise = share @ model.noise
        # [1, x - the centre of all the data] = lifts[leaf] @ [1, x - the leaf's centre]
        self.lifts = np.tile(np.eye(self.batch.shape[1]), (model.n_leaves, 1, 1))
        self.lifts[:, 1:, 0] = model.centre - share @ model.centre

        precisions = model.information.transpose(0, 2, 1) @ model.information
        ridged = np.linalg.inv(precisions + np.diag([1, *model.spread**2]))
        first = (ridged @ precisions @ np.insert(model.slopes, 0, 0, axis=1)[:, :, None])[:, :, 0]
        first[:, 0] += model.level
        prior = np.diag([1, *0.1 / model.spread**2])
        leaves = list(zip(first, 50 * ridged, strict=True))
        self.slow = [Kalman(equation, prior, extra) for equation, extra in leaves]
        self.fast = [Kalman(equation, 3 * prior, extra) for equation, extra in leaves]
        self.common = Kalman(np.zeros(len(prior)), prior)
        self.slow_error, self.fast_error, self.arx_error = Mean(noise), Mean(noise), Mean(noise)
        self.copies = [self._rivals(leaf) for leaf in range(model.n_leaves)]

        inputs = 8 + len(model.spread)
        self.arx = Kalman(np.zeros(inputs), 0.1 * np.eye(inputs))
        self.leaf_arx = [Kalman(np.zeros(5), 0.01 * np.eye(5)) for _ in leaves]
        self.arx_updates = 0
        self.season = Season()
        self.week = defaultdict(float)
        self.week_rows = round(7 * 86400 / model.columns.clock.step)
        self.label = self.residual = self.change = self.earlier_change = 0.0
        self.x = None

        self.next_row = Hedge([0.4, 0.4, 0.4, 1])
        self.lasting = Hedge([1, 1, 0.2])
        self.pace = Pace(np.average(model.level, weights=model.n_rows))
        self.horizons = Horizons()
        self.intervals = Intervals(model, coverage, noise)

    def _rivals(self, leaf):
        """The batch, slow and fast equations, shape (3, p)."""
        fast = self.fast[leaf].coefficients + self.common.coefficients @ self.lifts[leaf]
        return np.array([self.batch[leaf], self.slow[leaf].coefficients, fast])

    def _arx_inputs(self, leaf, row):
        """Each input, as an equation in the leaf."""
        _, slow, fast = self._rivals(leaf)
        one, moves = np.eye(len(slow))[0], np.eye(len(slow))[1:]
        if self.x is None:
            return np.vstack([fast - slow, np.zeros((7 + len(moves), len(one)))])
        moves[:, 0] = self.model.centre[leaf] - self.x
        moves *= (self.noise / self.model.spread)[:, None]
        seasonal = *self.season.inputs(self.pace.newest, row), self.week[row % self.week_rows]
        constants = np.outer([self.residual, self.change, self.earlier_change, *seasonal], one)
        return np.vstack([fast - slow, self.label * one - slow, constants, moves])

    def _correction(self, leaf, inputs):
        return self.arx.coefficients @ inputs + self.leaf_arx[leaf].coefficients @ inputs[:5]

    def _all_rivals(self, leaf, row):
        rivals = self._rivals(leaf)
        return np.vstack([rivals, rivals[1] + self._correction(leaf, self._arx_inputs(leaf, row))])

    def staleness(self, row):
        return self.pace.staleness(row, self.intervals.lasting.value / self.intervals.fresh.value)

    def equation(self, leaf, row, staleness):
        rivals = self._all_rivals(leaf, row)
        next_row, lasting = self.next_row.weights @ rivals, self.lasting.weights @ rivals[:3]
        return (1 - staleness) * next_row + staleness * lasting

    def predict(self, row, leaf, x):
        """The prediction and its interval."""
        u = np.append(1, x - self.model.centre[leaf])
        staleness = self.staleness(row)
        prediction = self.equation(leaf, row, staleness) @ u
        horizon = row - self.pace.newest
        reaches = self.intervals.reaches(leaf, staleness, self.pace.bias)
        width = reaches.sum()
        reaches *= self.horizons.factor(horizon)
        rivals, inputs = self._all_rivals(leaf, row) @ u, self._arx_inputs(leaf, row) @ u
        self.made[row] = prediction, reaches, 1 - staleness, rivals, inputs, horizon, width
        self.pace.count(leaf, row, prediction)
        return prediction, prediction - reaches[0], prediction + reaches[1]

    def learn(self, row, clock, leaf, x, y, weight=1.0, repeats=0):
        prediction, reaches, freshness, rivals, inputs, horizon, width = self.made.pop(row)
        if freshness:
            self.horizons.score(horizon, abs(y - prediction) / width)
        u = np.append(1, x - self.model.centre[leaf])
        intervals, pace = self.intervals, self.pace
        newest = pace.newest
        share = freshness * min(5 * pace.gap / pace.delay, 1)
        intervals.score(leaf, y - prediction, reaches, share, pace.bias)
        renew = pace.note(leaf, row, clock, y, intervals.lately.value > 3 * intervals.lasting.value)
        moving = repeats <= 20

        trust = min(weight, 1)
        self.next_row.update(rivals, y, self.arx_error.value, trust * freshness, 1, pace)
        if not moving and self.lasting.regrets[2] < 6:
            self.lasting.regrets[2] = min(self.lasting.regrets[2] + 1, 6)
        old = self.copies[leaf] @ u
        by_copy = self.lasting.weights @ old
        self.lasting.update(old, y, intervals.lasting.value, trust * moving, 500, pace)
        if moving:
            intervals.score_copy(leaf, y - by_copy, pace)
        if moving and freshness:
            self._learn_arx(leaf, inputs, y - rivals[1], weight * freshness)

        _, slow_error, fast_error = y - self._rivals(leaf) @ u
        slow, fast, common = pace.gap / (pace.gap + np.array([50_000, 300, 50]))
        if moving:
            noise = self._huber(self.slow_error, slow_error) / weight
            learn_together([(self.slow[leaf], u, slow)], slow_error, noise)
        parts = (self.fast[leaf], u, fast), (self.common, self.lifts[leaf] @ u, common)
        learn_together(parts, fast_error, self._huber(self.fast_error, fast_error) / weight)
        if renew:
            self.copies = [self._rivals(each) for each in range(self.model.n_leaves)]
        if row > newest:
            self.earlier_change = self.change
            self.change = 0.0 if self.x is None else y - self.label
            self.label, self.residual, self.x = y, fast_error, x
            self.season.update(newest, row, y, slow_error, pace.delay)
            self.week[row % self.week_rows] += 0.3 * (slow_error - self.week[row % self.week_rows])

    def _huber(self, mean, error):
        usual = mean.follow(abs(error), 0.005, most=np.inf)
        return max(abs(error) / usual, 1) if self.robust else 1

    def _learn_arx(self, leaf, inputs, slow_error, weight):
        error = slow_error - self._correction(leaf, inputs)
        self.arx_updates += 1
        usual = self.arx_error.follow(abs(error), max(0.005, 1 / (self.arx_updates + 1)))
        noise = usual * (max(abs(error), usual / 2) if self.robust else usual) / weight
        parts = (self.arx, inputs, 1e-5), (self.leaf_arx[leaf], inputs[:5], 1e-5)
        learn_together(parts, error, noise)
