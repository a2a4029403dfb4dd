"""A continuous column beside the same reading in other units."""

import numpy as np
import pandas as pd

from emlr_kit import EMLRRegressor
from tests.seeds import seeds


@seeds(10)
def test_a_twin_that_is_dropped_leaves_the_curve_its_slope(seed):
    rng = np.random.default_rng(seed)
    temp = 15 + 8 * rng.normal(size=500)
    X = pd.DataFrame({"celsius": temp, "fahrenheit": 1.8 * temp + 32}).round(1)
    model = EMLRRegressor(continuous=["celsius"]).fit(X, -3 * temp + rng.normal(size=500))
    assert np.std(model.predict(X) + 3 * temp) < 0.5
