"""The default learner and its intervals in slow NumPy, written from docs/method.md, "On a stream".

It shares no code or constant with the kernels, and predicts from explicit equations where they add
up forecasts.
"""

from collections import defaultdict

import numpy as np

from emlr_kit.core.intervals import COVERAGES


def diagonal(unit, level, slope, *loading):
    return np.diag([level, *slope * unit, *loading])


class Mean:
    """A running mean of errors."""

    def __init__(self, noise):
        self.value, self.least = noise, noise / 1000

    def follow(self, error, rate, most=8):
        self.value += rate * (min(error, most * self.value) - self.value)
        self.value = max(self.value, self.least)
        return self.value


class Filter:
    def __init__(self, leaves, covariances, shared_prior, leaf_prior, fades, huber, noise):
        self.leaves, self.covariances = leaves.copy(), covariances
        self.shared, self.covariance = np.zeros(len(shared_prior)), shared_prior.copy()
        self.priors, self.fades, self.huber = (shared_prior, leaf_prior), fades, huber
        self.size = Mean(noise)

    def learn(self, leaf, u, z, y, weight, gap, k, robust):
        error = y - self.leaves[leaf] @ u - self.shared @ z
        own, shared = self.covariances[leaf] @ u, self.covariance @ z
        v = own @ u + shared @ z
        size = abs(error) / np.sqrt(1 + v)
        usual = self.size.follow(size, 0.02, most=np.inf)
        r = (max(1, size / (self.huber * usual)) if robust else 1) / weight
        self.leaves[leaf] += own * error / (v + r)
        self.shared += shared * error / (v + r)
        fade = min(k * gap * self.fades[1], 0.9)
        learned = self.covariances[leaf] - np.outer(own, own) / (v + r)
        self.covariances[leaf] = (1 - fade) * learned + fade * self.priors[1]
        fade = min(k * gap * self.fades[0], 0.9)
        learned = self.covariance - np.outer(shared, shared) / (v + r)
        self.covariance = (1 - fade) * learned + fade * self.priors[0]
        return error * r / (v + r)


class Mixture:
    def __init__(self, priors, sharpness, discount, overlap, line_regret, noise):
        self.priors, self.rule = np.array(priors), (sharpness, discount, overlap)
        self.weights, self.regrets = np.eye(len(priors))[0], np.eye(len(priors))[3] * line_regret
        self.error = Mean(noise)

    def judge(self, forecasts, y, trust, pace):
        sharpness, discount, overlap = self.rule
        n, gap, delay = pace.labels, pace.gap, pace.delay
        usual = self.error.follow(
            abs(y - self.weights @ forecasts), trust * max(0.005, 1 / (n + 1))
        )
        errors, independent = np.abs(y - forecasts), min(gap / max(overlap, delay), 1 / 3)
        self.regrets *= 1 - trust * min(discount, independent / 4)
        self.regrets += (
            trust * independent * sharpness * np.minimum((errors - min(errors)) / usual, 8)
        )
        self.regrets = np.minimum(self.regrets - self.regrets.min(), 50)
        weights = self.priors * np.exp(-self.regrets)
        weights[0] *= max(delay / 250, 1) ** 2 * max(gap / 20, 1)
        weights[3:] *= pace.fairness
        self.weights = weights / weights.sum()


class Season:
    def __init__(self):
        self.labels, self.residuals, self.raw_residuals, self.changes = {}, {}, {}, {}
        self.correlations, self.length = np.zeros(384), 0

    def inputs(self, newest, row):
        if not newest < row <= newest + self.length:
            return 0.0, 0.0
        then, before = (self.labels.get(each - self.length, np.nan) for each in (row, newest))
        return np.nan_to_num(then - before), self.residuals.get(row - self.length, 0.0)

    def note(self, newest, row, y, residual, delay, k):
        change = residual - self.raw_residuals.get(row - 1, residual)
        self.raw_residuals[row] = residual
        for profile, value in ((self.labels, y), (self.residuals, residual)):
            profile[row] = 0.3 * value + 0.7 * profile.get(row - self.length, value)
        self.changes[row] = np.sign(change) * np.sqrt(abs(change))
        if change and k:
            earlier = np.array([self.changes.get(row - lag, 0.0) for lag in range(384)])
            self.correlations += 2.5e-4 * k * (self.changes[row] * earlier - self.correlations)
        if row // 64 > newest // 64:
            allowed = self.correlations * (np.arange(384) >= max(6, round(delay)))
            self.length = allowed.argmax() if allowed.max() > 0 else 0


class Intervals:
    def __init__(self, model, coverage, noise):
        widths = [np.interp(coverage, COVERAGES, side) for side in model.error_quantiles]
        self.fresh_widths, self.lasting_widths = np.array(widths), np.array(widths)
        self.fresh, self.lasting, self.lately = Mean(noise), Mean(noise), Mean(noise)
        self.relative, self.allowed = model.noise / noise, (1 - coverage) / 2
        self.batch = model.noise

    def reaches(self, leaf, staleness, fairness):
        usual = np.sqrt((1 - staleness) * self.fresh.value**2 + staleness * self.lasting.value**2)
        least = (1 - fairness) * self.batch[leaf] / max(usual, self.fresh.value)
        fresh = self.fresh_widths * self.fresh.value * max(self.relative[leaf], least)
        lasting = self.lasting_widths * self.lasting.value * max(self.relative[leaf], least)
        return np.maximum(np.sqrt((1 - staleness) * fresh**2 + staleness * lasting**2), fresh)

    def score(self, leaf, error, reaches, share, fairness):
        self.fresh_widths *= 1 + 0.05 * share * fairness * (
            ([-error, error] > reaches) - self.allowed
        )
        relative, usual = self.relative[leaf], self.fresh.value
        self.fresh.follow(abs(error) / relative, 0.02 * share)
        self.relative[leaf] += 0.005 * share * (min(abs(error) / usual, 8 * relative) - relative)

    def score_copy(self, leaf, error, gap, delay, k):
        share, error = min(k * gap / max(25, delay / 50), 1), error / self.relative[leaf]
        missed = [-error, error] > self.lasting_widths * self.lasting.value
        self.lasting_widths *= 1 + 0.05 * share * (missed - self.allowed)
        self.lasting.follow(abs(error), 0.02 * share)
        self.lately.follow(abs(error), 0.02 * k)


class Pace:
    def __init__(self):
        self.labels, self.newest, self.gap, self.delay = 0, -1, 1.0, 1.0
        self.unlabelled, self.unsampled = defaultdict(float), 0.0

    def count(self, leaf, row):
        if self.labels and row - self.newest <= 2 * (self.gap + self.delay):
            self.unlabelled[leaf] += 1
            unsampled = self.unlabelled[leaf] > 6 * self.gap + 2 * self.delay
            self.unsampled += 0.002 * (unsampled - self.unsampled)

    @property
    def fairness(self):
        return np.interp(self.unsampled, [0.02, 0.1], [1, 0])

    def staleness(self, row, ratio):
        usual = max(self.gap, self.delay)
        overdue = max(row - self.newest - usual, 0) / (usual * max(ratio, 1))
        overdue += max(self.delay / 500 - 1, 0)
        return overdue**2 / (1 + overdue**2) if self.labels else 1.0

    def note(self, row, clock, changed):
        """Returns whether the copy is to be renewed."""

        def follow(usual, value, count):
            new = usual + max(0.05, 1 / count) * (min(value, 4 * usual) - usual)
            return max(value if count == 1 else new, 1)

        self.labels += 1
        self.delay = follow(self.delay, clock - row, self.labels)
        if self.labels > 1:
            self.gap = follow(self.gap, max(row - self.newest, 0), self.labels - 1)
        self.newest = max(self.newest, row)
        self.copied = self.newest if self.labels == 1 else self.copied
        self.changed = self.newest if self.labels == 1 or changed else self.changed
        due = self.newest - self.copied >= max(
            min(self.copied - self.changed, 500), 16, 2 * self.delay
        )
        self.copied = self.newest if due else self.copied
        return due

    def turn(self):
        share = min(self.gap * max(2000 / max(self.newest - self.changed, 1), 0.125), 1)
        return 1 / share if self.labels * (5**0.5 - 1) / 2 % 1 < share else 0


class Reference:
    """For a model with no guard, and rows whose inputs all vary and are all present."""

    def __init__(self, model, robust=True, coverage=0.9):
        self.model, self.robust, self.made = model, robust, {}
        self.batch, (count, d) = np.column_stack([model.level, model.slopes]), model.slopes.shape
        share, unit = model.n_rows / model.n_rows.sum(), model.spread**-2.0
        noise, self.mean = share @ model.noise, share @ model.centre
        # z = lifts[leaf] @ u
        self.lifts = np.zeros((count, d + 2, d + 1))
        self.lifts[:, :-1] = np.eye(d + 1)
        self.lifts[:, 1:, 0] = np.column_stack([model.centre - self.mean, model.noise / noise])

        precisions = model.information.transpose(0, 2, 1) @ model.information
        squares = np.diag([1, *model.spread**2])
        batch = np.linalg.inv(precisions + 0.01 * squares)
        slow, fast = diagonal(unit, 1, 0.1), diagonal(unit, 3, 0.3)
        shared = diagonal(unit, 0.5, 0.1, 0.1)
        self.slow = Filter(self.batch, 200 * batch + slow, shared, slow, (2e-5, 2e-5), 1, noise)
        shared = diagonal(unit, 1, 0.025, 3)
        self.fast = Filter(
            self.batch, 15 * batch + 0.1 * fast, shared, fast, (0.02, 1e-3), 1.5, noise
        )
        shared = diagonal(unit, 0.1, 0.03, 0)
        self.line = Filter(0 * self.batch, 0 * batch, shared, 0, (2e-5, 0), 1, noise)
        distance = self._start_line(share, precisions, squares)
        self.copy = self._rivals()

        moves = noise**2 * np.append(0.025 * unit, np.diag(diagonal(unit, 0.01, 0.0025, 0.01)))
        self.prior = np.diag(
            [0.01, 0.03, 0.3, 0.1, 0.07, 0.03, 0.02, 0.1, 0.01, 0.03, 0.03, *moves]
        )
        self.weights, self.covariance = 0.25 * np.eye(len(self.prior))[1], self.prior
        self.error, self.season, self.leaf_labels = Mean(noise), Season(), model.level.copy()
        self.local_prior = 0.04 * self.prior * (np.arange(len(self.prior)) < 6)
        self.local = defaultdict(lambda: (0 * self.weights, self.local_prior))
        self.noise, self.usual_change = noise, Mean(noise)
        self.label = self.left = self.change = self.earlier_change = 0.0
        self.inputs = self.mean

        regret = min(3 * (np.hypot(1, distance / noise) - 1), 50)
        self.next_row = Mixture([0.3, 0.3, 0.3, 0.3, 1, 0.1], 1, 0.03, 1, regret, noise)
        self.lasting = Mixture([1, 1, 0.3, 0.75], 4, 0.003, 400, regret, noise)
        self.pace, self.intervals = Pace(), Intervals(model, coverage, noise)

    def _start_line(self, share, precisions, squares):
        moments, lifts = (
            precisions * (share / precisions[:, 0, 0])[:, None, None],
            self.lifts[:, :-1],
        )
        pooled, level = (lifts @ moments @ lifts.transpose(0, 2, 1)).sum(axis=0), self.batch[:, 0]
        products = np.einsum("lij,ljk,lk->i", lifts, moments, self.batch)
        products[0] += 0.001 * share @ level
        self.line.shared[:-1] = np.linalg.solve(pooled + 0.001 * squares, products)
        self.line.covariance[:-1, :-1] += 0.03 * np.linalg.inv(pooled + 0.03 * squares)
        differences = self.batch - self.line.shared @ self.lifts
        return np.sqrt(np.einsum("li,lij,lj", differences, moments, differences))

    def _rivals(self):
        """The batch, slow, fast and line equations, shape (4, L, p)."""
        learned = [f.leaves + f.shared @ self.lifts for f in (self.slow, self.fast, self.line)]
        return np.array([self.batch, *learned])

    def _blend_inputs(self, leaf, row):
        """Each of the blend's inputs, as an equation in the leaf's terms."""
        batch, slow, fast, line = self._rivals()[:, leaf]
        one, moves = np.eye(len(slow))[0], np.eye(len(slow))[1:]
        moves[:, 0] = self.model.centre[leaf] - self.inputs
        season = self.season.inputs(self.pace.newest, row)
        changes = np.outer([self.left, self.change, self.earlier_change], one)
        local = [self.noise * one, fast - slow, self.label * one - slow, *changes]
        others = np.array([batch, line, self.leaf_labels[leaf] * one]) - slow
        return np.vstack([local, others, np.outer(season, one), moves, self.lifts[leaf]])

    def _settings(self, leaf, change):
        size = abs(change) / self.usual_change.value
        return leaf, "still" if size < 0.05 else "jumping" if size > 2 else "moving"

    def _weights(self, leaf, change):
        return self.weights + sum(self.local[each][0] for each in self._settings(leaf, change))

    def staleness(self, row):
        return self.pace.staleness(row, self.intervals.lasting.value / self.intervals.fresh.value)

    def equation(self, leaf, row, staleness):
        rivals = self._rivals()[:, leaf]
        blend = rivals[1] + self._weights(leaf, self.change) @ self._blend_inputs(leaf, row)
        latest = self.label * np.eye(len(blend))[0]
        next_row = self.next_row.weights @ np.vstack([rivals, blend, latest])
        return (1 - staleness) * next_row + staleness * self.lasting.weights @ rivals

    def predict(self, row, leaf, x):
        """The prediction and its interval."""
        u, staleness = np.append(1, x - self.model.centre[leaf]), self.staleness(row)
        prediction = self.equation(leaf, row, staleness) @ u
        reaches, inputs = (
            self.intervals.reaches(leaf, staleness, self.pace.fairness),
            self._blend_inputs(leaf, row) @ u,
        )
        rivals = self._rivals()[:, leaf] @ u
        rivals = np.array(
            [*rivals, rivals[1] + self._weights(leaf, self.change) @ inputs, self.label]
        )
        self.pace.count(leaf, row)
        self.made[row] = prediction, reaches, staleness, rivals, inputs
        return prediction, prediction - reaches[0], prediction + reaches[1]

    def learn(self, row, clock, leaf, x, y, weight=1.0, repeats=0):
        prediction, reaches, staleness, rivals, inputs = self.made.pop(row)
        u, intervals, newest = (
            np.append(1, x - self.model.centre[leaf]),
            self.intervals,
            self.pace.newest,
        )
        share = (1 - staleness) * min(12 * self.pace.gap / self.pace.delay, 1)
        intervals.score(leaf, y - prediction, reaches, share, self.pace.fairness)
        self.pace.unlabelled[leaf] = 0
        renew = self.pace.note(row, clock, intervals.lately.value > 3 * intervals.lasting.value)
        n, gap, delay, moving = self.pace.labels, self.pace.gap, self.pace.delay, repeats <= 20
        k = self.pace.turn()

        if staleness < 1 and moving:
            self._learn_blend(leaf, inputs, y - rivals[1], weight * (1 - staleness), n, k)
        self.next_row.judge(rivals, y, min(weight, 1) * (1 - staleness), self.pace)
        if not moving and self.lasting.regrets[2] < 6:
            self.lasting.regrets[2] = min(self.lasting.regrets[2] + 1, 6)
        if k:
            old = self.copy[:, leaf] @ u
            if moving:
                intervals.score_copy(leaf, y - self.lasting.weights @ old, gap, delay, k)
            self.lasting.judge(old, y, k * min(weight, 1) * moving, self.pace)

        slow_error, lesson = (
            y - self._rivals()[1, leaf] @ u,
            (leaf, u, self.lifts[leaf] @ u, y, weight, gap),
        )
        left = self.fast.learn(*lesson, 1, self.robust)
        if moving and k:
            self.slow.learn(*lesson, k, self.robust)
            self.line.learn(*lesson, k, self.robust)
        self.copy = self._rivals() if renew else self.copy
        self.leaf_labels[leaf] += 0.05 * (y - self.leaf_labels[leaf])
        if row > newest:
            self.earlier_change, self.change = self.change, y - self.label if n > 1 else 0.0
            self.label, self.left, self.inputs = y, left, x
            self.usual_change.follow(abs(self.change), 0.01, most=np.inf)
            self.season.note(newest, row, y, slow_error, delay, k)

    def _learn_blend(self, leaf, inputs, slow_error, weight, n, k):
        error = slow_error - self._weights(leaf, inputs[4]) @ inputs
        usual = self.error.follow(abs(error), max(0.005, 1 / (n + 1)))
        r = usual * (max(abs(error), usual / 2) if self.robust else usual) / weight
        settings = self._settings(leaf, inputs[4])
        total = sum(self.local[each][1] for each in settings) + (self.covariance if k else 0)
        variance = inputs @ total @ inputs + r

        def learned(weights, covariance, prior, fade):
            gain = covariance @ inputs
            left = covariance - np.outer(gain, gain) / variance
            return weights + gain * error / variance, (1 - fade) * left + fade * prior

        for each in settings:
            self.local[each] = learned(*self.local[each], self.local_prior, 1e-4)
        if k:
            shared = self.weights, self.covariance, self.prior
            self.weights, self.covariance = learned(*shared, 7e-6 * k)
