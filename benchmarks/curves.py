"""python -m benchmarks.curves [RUNS] [PLANT ...]: how often the 90% bands hold the true curves.

Each plant's target is a curve in the input a, plus a line in b, plus noise. The band of a is judged
at ten values, from its 5th percentile to its 95th. "width" is the bands' half-width, over that
which would have held 90% of the true values.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.gains import inputs, wandering
from emlr_kit import EMLRRegressor
from emlr_kit.widgets.effects import find_effects
from emlr_kit.widgets.scene import Scene

CURVES = {
    "line": lambda a: 3 * a,
    "bend": lambda a: 4 * np.maximum(a - 0.4, 0),
    "step": lambda a: a + 3 * (a > 0.4),
    "smooth": lambda a: 3 * np.tanh(1.5 * a),
}


def plant(rng, curve, rows=2_000, memory=0.0, error_memory=0.0, regimes=False, **settings):
    """With `regimes`, the slope of a is one more where c is high, and one less where it is low."""
    X = inputs(rng, rows, memory)
    side = np.sign(X.c) * regimes
    y = CURVES[curve](X.a) + side * X.a - 2 * X.b + wandering(rng, rows, error_memory)
    model = EMLRRegressor(**settings).fit(X, y)
    return model, X, y, lambda a: CURVES[curve](a) + side.mean() * a


SLOW = {"memory": 0.95, "error_memory": 0.9}
PLANTS = {
    "line": partial(plant, curve="line"),
    "line, slow errors": partial(plant, curve="line", **SLOW),
    "line in two regimes": partial(plant, curve="line", regimes=True),
    "bend": partial(plant, curve="bend"),
    "bend, slow errors": partial(plant, curve="bend", **SLOW),
    "bend, continuous": partial(plant, curve="bend", continuous=["a"]),
    "step": partial(plant, curve="step"),
    "smooth": partial(plant, curve="smooth"),
    "smooth, 300 rows": partial(plant, curve="smooth", rows=300),
    "smooth, 20,000 rows": partial(plant, curve="smooth", rows=20_000),
    "smooth, slow errors": partial(plant, curve="smooth", **SLOW),
    "smooth, continuous": partial(plant, curve="smooth", continuous=["a"]),
}


def misses(model, X, y, truth):
    """How far the truth lies from the drawn curve at each value, in units of the band's reach."""
    effect = next(e for e in find_effects(Scene(model.model_, X, y)) if e["name"] == "a")
    at = np.quantile(X.a, np.linspace(0.05, 0.95, 10))
    drawn, upper = (np.interp(at, effect["x"], each) for each in (effect["y"], effect["band"][1]))
    true = truth(at) - truth(effect["x"][effect["y"].index(0)])
    return np.abs(true - drawn) / (upper - drawn)


def main(runs, names):
    table = {}
    for name in names or PLANTS:
        found = np.array([misses(*PLANTS[name](np.random.default_rng(k))) for k in range(runs)])
        table[name] = {"held": np.mean(found <= 1), "width": 1 / np.quantile(found, 0.9)}
    print(pd.DataFrame(table).T.round(2).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100, sys.argv[2:])
