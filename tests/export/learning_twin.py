"""The learner of a default stream's graph, row by row in NumPy, behind the stream's own gates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST
from emlr_kit.core.quality import checks
from emlr_kit.core.signs import obey_by_covariance
from emlr_kit.stream import gates
from emlr_kit.stream.frozen import equations_of, unit_variance_of

RATES = np.array([0, 0.1, 0.3, 1] * 2)
FILTER = 4  # the first of the rivals that use the Kalman filter


class Answer(NamedTuple):
    row: np.ndarray
    leaf: int
    prediction: float
    rivals: np.ndarray
    reaches: np.ndarray  # below and above, for a sound row
    doubted: bool
    dead: bool


class Twin:
    def __init__(self, online, coverage=0.9):
        self.model = model = online.snapshot().model_
        state = online.learning_state()
        self.gates, self.nil = state.gates, state.standstill.nil
        self.signs = state.forecaster.learner.signs
        size = len(model.spread) + 1
        slow = state.forecaster.learner.slow[:, :, :size]
        self.exported = equations_of(model)
        self.solutions = slow[:, 0].copy()
        self.equations = (self.exported if self.signs else self.solutions).copy()
        self.covariances = slow[:, 1:] + 3 * np.diag([1, *0.1 * unit_variance_of(model)])
        self.biases, self.regrets, self.weights = np.zeros(8), np.zeros(8), np.eye(8)[0]
        self.coverage, self.error_ratio, self.widths = coverage, 1.0, np.ones(2)
        self.label_age, self.label_gap = 0, 1
        self.zeros = self.stop_rows = 0
        self.check_memory = state.memory[len(state.memory) - model.checks.memory_size :]
        self.doubted_rows, self.lasting_rows, self.spare_bias = 0, state.doubts.lasting_rows, 0.0
        self.least_variance = state.doubts.least_variance

    def replay(self, X, y, delay=1):
        """As `OnlineEMLR.replay`, but it returns each row's `Answer`."""
        rows = self.model.columns.encode(X, memory=self.model.term_memory.copy())
        y = self.model.target_codes.as_missing(np.array(y, dtype=float))
        columns = self.model.columns
        as_read = replace(columns, gauges=()).encode(X)[:, : len(columns.inputs)]
        dead = ((as_read == 0) & np.isnan(rows[:, : len(columns.inputs)])).any(axis=1)
        times = columns.seconds(X) if columns.uses_time else None
        answers = []
        for at, leaf in enumerate(self.model.route(rows).tolist()):
            row = rows[at, : len(self.model.spread)].copy()
            doubted = self._check(row, np.nan if times is None else times[at]) or dead[at]
            answers.append(self.predict(row, leaf, doubted and self.gates.robust, dead[at]))
            if (due := len(answers) - delay) >= 0 and abs(y[due]) <= LARGEST:
                self.learn(answers[due], y[due])
        return answers

    def predict(self, row, leaf, doubted, dead):
        labelled = 1 / max(self.label_age + 1, self.label_gap)
        fresh = (self.error_ratio * self.widths) ** 2
        scale = np.sqrt(labelled * fresh + (1 - labelled) * np.maximum(fresh, 1))
        self.doubted_rows += 1 if doubted else -4
        self.doubted_rows = np.clip(self.doubted_rows, 0, self.lasting_rows + 600)
        doubted = doubted and self.doubted_rows <= self.lasting_rows
        self.label_age += 1
        self.stop_rows += 1
        _, rivals, _, prediction = self._forecast(row, leaf, self.model.guarded)
        prediction = np.clip(prediction + doubted * self.spare_bias, *self.gates.bounds)
        lasts = self.zeros >= 2 and self.stop_rows <= self.stop_until
        point = self._point(row, dead)
        if lasts and ((point - self.stop_centre) ** 2).sum() <= 9 * self.stop_scatter:
            prediction = np.clip(self.stop_reading, *self.gates.bounds)
        return Answer(
            row,
            leaf,
            prediction,
            rivals,
            scale * self.model.reaches(self.coverage)[leaf],
            doubted,
            dead,
        )

    def learn(self, made, y):
        row, leaf, own = made.row, made.leaf, self.gates.scalars[0]
        at_rest = gates.is_at_rest(self.gates, row, y)
        at_rest |= made.dead and abs(y) <= self.gates.resting_label
        is_skipped = made.doubted and not at_rest
        self.spare_bias *= is_skipped
        before = [part.copy() for part in self.gates[:6]]
        inputs = gates.admit_inputs(self.gates, self.model.in_equations * 1.0, row, leaf, y)
        admitted = [part.copy() for part in self.gates[:8]]
        held = (
            self.model.guarded or self.gates.robust or (abs(row[np.isfinite(row)]) > LARGEST).any()
        )
        terms, rivals, free, prediction = self._forecast(row, leaf, held)
        residual = min(abs(y - free), abs(y - prediction))
        surprising = residual >= 10 * max(own["residual"], self.gates.leaf_residuals[leaf])
        if self.gates.robust and (at_rest or abs(y) <= self.nil) and (self.zeros or surprising):
            for part, saved in zip(self.gates, before, strict=False):  # a stop widens no limits
                part[...] = saved
            gates.check_bounds(self.gates, y)
            self._note_zero(self._point(row, made.dead), y)
            return
        usual, is_sound = own["residual"], y != own["last_label"] and inputs == gates.IN_RANGE
        if inputs == gates.WILD_INPUT:
            return
        if (
            gates.admit_label(self.gates, leaf, y, prediction, residual, at_rest)[0]
            != gates.BELIEVED
        ):
            return
        if is_skipped:  # the gates keep only what they made of its inputs, and of a far label
            last_far_label = own["last_far_label"]
            for part, saved in zip(self.gates, admitted, strict=False):
                part[...] = saved
            own["last_far_label"] = last_far_label
            self.spare_bias += (y - prediction - self.spare_bias) / 2
            return
        self.zeros = 0
        self.regrets = self.regrets * 31 / 32 + abs(y - made.rivals) / usual / 4
        self.weights = np.exp(self.regrets.min() - self.regrets)
        self.weights /= self.weights.sum()
        self.biases += RATES * (y - rivals)
        noise = max(abs(y - rivals[FILTER]) / usual, 1) if self.gates.robust else 1
        self._filter(leaf, terms, y, noise if is_sound else np.inf)
        self._score(leaf, y - made.prediction)

    def _check(self, row, time):
        rules = self.model.checks
        if not len(rules.habits):
            return False
        frozen, variance, _ = checks.follow(rules, self.check_memory, row, time)
        distance = checks.combine(rules, row, checks.room_for_scores(rules))[0]
        return frozen or variance > self.least_variance or distance > rules.limit

    def _forecast(self, row, leaf, held):
        model = self.model
        x = np.clip(row, *self.gates.input_limits) if held else row
        offsets = np.where(np.isfinite(x), x - model.centre[leaf], 0)
        terms = np.append(1, offsets * model.in_equations)
        rivals = (
            np.repeat([self.exported[leaf] @ terms, self.equations[leaf] @ terms], 4) + self.biases
        )
        free = guarded = self.weights @ rivals
        if model.guarded:
            guarded = np.clip(free, *gates.opened_limits(self.gates)[:, leaf])
        return terms, rivals, free, np.clip(guarded, *self.gates.bounds)

    def _filter(self, leaf, terms, y, noise):
        covariance, solution = self.covariances[leaf], self.solutions[leaf]
        gain = covariance @ terms / (terms @ covariance @ terms + noise)
        solution += gain * (y - solution @ terms)
        covariance -= np.outer(gain, covariance @ terms)
        spread = np.where(
            self.model.in_equations & (self.gates.spread > 0), self.gates.spread, np.inf
        )
        covariance += (3 * np.diag([1, *0.1 / spread**2]) - covariance) / 128
        self.equations[leaf] = solution
        if self.signs:
            obey_by_covariance(self.signs.packed, covariance, self.equations[leaf], self.signs.work)

    def _score(self, leaf, error):
        reaches = self.model.reaches(self.coverage)[leaf] * self.error_ratio * self.widths
        missed = np.array([-error, error]) > reaches
        self.widths = np.clip(
            self.widths * (1 + 0.05 * (missed - (1 - self.coverage) / 2)), 0.01, 100
        )
        seen = min(abs(error) / self.model.noise[leaf], 8 * self.error_ratio)
        least = self.gates.least_error / self.model.noise.mean()
        self.error_ratio = max(0.98 * self.error_ratio + 0.02 * seen, least)
        self.label_gap, self.label_age = self.label_age or self.label_gap, 0

    def _note_zero(self, point, y):
        if self.zeros:
            apart = ((point - self.stop_centre) ** 2).sum()
            self.stop_scatter += (apart - self.stop_scatter) / min(self.zeros, 20)
            self.stop_centre += (point - self.stop_centre) / min(self.zeros + 1, 20)
        else:
            self.stop_rows, self.stop_centre, self.stop_scatter = 0, point, 0.0
        self.zeros += 1
        self.stop_reading, self.stop_until = y, self.stop_rows + 2 * max(self.stop_rows, 1)

    def _point(self, row, dead):
        model, row = self.model, row.copy()
        gauges = np.flatnonzero(dead * model.columns.packed_gauges["floor"])
        row[gauges] = np.nan_to_num(row[gauges])
        mean = np.average(model.centre, axis=0, weights=model.n_rows)
        scores = (row - mean) / np.where(model.spread > 0, model.spread, 1)
        compared = [
            j for j, name in enumerate(model.columns.inputs) if name not in model.columns.continuous
        ]
        return np.nan_to_num(scores.clip(-1e6, 1e6))[compared]
