"""The gates and the fixed learner, against their rules written out slowly."""

import numpy as np
import pytest

from emlr_kit import EMLRRegressor, OnlineEMLR
from tests.seeds import seeds
from tests.stream.plants import running, unchecked


class Reference:
    """One leaf, whose weighted rows are all kept and solved afresh at each label."""

    def __init__(self, model, forgetting):
        self.forgetting, self.centre, self.spread = forgetting, model.centre[0], model.spread.copy()
        self.equation = np.append(model.level, model.slopes)
        self.rows = np.column_stack([model.information[0], model.information[0] @ self.equation])
        self.low, self.high = model.input_limits.copy()
        self.floor, self.ceiling = model.output_limits[:, 0]
        self.usual, self.least = model.noise[0], model.noise[0] / 1000
        self.allowance, self.below, self.above = model.target_spread / 10, 0.0, 0.0
        self.excursions, self.last_excursion = np.zeros((2, len(self.spread)))
        self.last_label = self.last_far = np.inf
        self.out_of_range = self.confirming = self.updates = 0
        self.batch, self.rest = self.equation.copy(), abs(model.level[0]) / 20
        sizes = zip(abs(self.centre), self.spread, strict=True)
        self.idle = [max(size - 2 * sd, 0) / 20 if size > 1.5 * sd else -1 for size, sd in sizes]

    def terms(self, x):
        return np.append(1, np.nan_to_num(np.clip(x, self.low, self.high) - self.centre))

    def predict(self, x):
        limits = self.floor - self.below, self.ceiling + self.above
        return np.clip(self.terms(x) @ self.equation, *limits)

    def learn(self, x, y):
        verdicts = {self.judge_input(j, value) for j, value in enumerate(x)} - {None}
        self.out_of_range = self.out_of_range + 1 if verdicts else 0
        unheld = np.append(1, np.nan_to_num(x - self.centre))
        confirms = abs(y - unheld @ self.batch) < abs(y - self.terms(x) @ self.batch)
        self.confirming = self.confirming + 1 if verdicts and confirms else 0
        verdicts = set() if self.out_of_range > 500 else verdicts
        if "wild" in verdicts:
            return "wild input"
        prediction = self.predict(x)
        residual = min(abs(y - prediction), abs(y - self.terms(x) @ self.equation))
        at_rest = y == 0 or (abs(y) <= self.rest and any(abs(x) <= self.idle))
        if not self.believe(y, prediction, residual, at_rest):
            return "wild label"
        if not verdicts:
            self.refit(self.terms(x), y)
        return "learned"

    def judge_input(self, j, value):
        width, beyond = self.high[j] - self.low[j], max(value - self.high[j], self.low[j] - value)
        if not beyond > 0:
            self.excursions[j] = max(self.excursions[j] - 0.25, 0)
            return None
        self.excursions[j] = min(self.excursions[j] + 1, 6)
        is_code = beyond > width / 2 and value == self.last_excursion[j] and self.confirming < 20
        self.last_excursion[j] = value
        if self.excursions[j] < 3:
            return "wild" if beyond > width / 2 else None
        if not is_code:
            reach = min(beyond + width / 4, width)
            self.low[j] -= reach * (value < self.low[j])
            self.high[j] += reach * (value > self.high[j])
            self.spread[j] = max(self.spread[j], (self.high[j] - self.low[j]) / 100)
        return None if self.low[j] <= value <= self.high[j] else "held"

    def believe(self, y, prediction, residual, at_rest):
        width, wild = self.ceiling - self.floor, 25 * self.usual
        other_size = residual > 2 * min(abs(y), abs(prediction)) and residual > min(width, wild)
        outside = not self.floor - self.below <= y <= self.ceiling + self.above
        if outside and not at_rest and (other_size or residual > 5 * width):
            change, self.last_far = abs(y - self.last_far), y
            if change == 0 or change > residual / 2:
                return False
        if residual > max(self.allowance, wild):
            self.allowance = 4 * max(self.allowance, wild)
            return False
        self.allowance = max(0.8 * self.allowance, 2 * residual)
        if y != self.last_label:
            self.usual = max(0.99 * self.usual + 0.01 * residual, self.least)
        self.last_label = y
        self.below = max(0.999 * self.below * (self.below > self.least), 1.25 * (self.floor - y))
        self.above = max(0.999 * self.above * (self.above > self.least), 1.25 * (y - self.ceiling))
        return True

    def refit(self, terms, y):
        self.updates += 1
        d = len(self.spread)
        j, reminder = self.updates % d, np.zeros(d + 2)
        reminder[[j + 1, -1]] = 1, self.equation[j + 1]
        reminder *= self.spread[j] * np.sqrt((1 - self.forgetting) * d / 1000)
        self.rows = np.vstack([np.sqrt(self.forgetting) * self.rows, reminder, [*terms, y]])[-1500:]
        self.equation = np.linalg.lstsq(self.rows[:, :-1], self.rows[:, -1])[0]


@seeds(2)
def test_every_rule(seed):
    X, y = running(2500, seed)
    X, y = X.assign(load=X.load / 3), 40 + 8 * X.air + y % 1
    model = unchecked(EMLRRegressor(max_leaf_nodes=1, prune=False).fit(X[:500], y[:500]))
    X.loc[520, "air"], X.loc[540:560, "feed"], X.loc[570:575, "air"] = 1e6, np.nan, -9999
    y[590], y[600:620], y[640], y[700:760], y[760:762] = 55, 9999, 0, 44, 52
    X.loc[780:799, "air"], y[780:800] = 0.0, -0.4  # a stop
    X.loc[820:879, "air"], y[820:880] = 5.0, 80 + y[820:880] % 1  # a new set-point
    y[900:] += 500
    X.loc[1100:1300, "air"] += np.linspace(0, 200, 201)
    y[1400:] -= 520
    X.loc[1600:2300, "feed"] = 9999
    online, reference, outcomes = OnlineEMLR(model, 0.95), Reference(model.model_, 0.95), set()
    for row, x, label in zip(X[500:].to_dict("records"), X[500:].to_numpy(), y[500:], strict=True):
        assert online.predict_one(row) == pytest.approx(reference.predict(x), abs=1e-4)
        online.learn_one(row, label)
        assert online.latest[1] == reference.learn(x, label)
        outcomes.add(online.latest[1])
    assert outcomes == {"learned", "wild input", "wild label"}
