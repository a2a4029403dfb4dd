"""A target that is the small difference of two inputs which move together."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import EMLRRegressor
from tests.seeds import seeds


@pytest.mark.parametrize("rows", [100, 1000])
@seeds(2)
def test_a_heat_duty_has_the_true_gains_in_both_temperatures(seed, rows):
    weather, rise, noise = np.random.default_rng(seed).normal(size=(3, rows))
    X = pd.DataFrame({"inlet": 50 + 10 * weather, "outlet": 55 + 10 * weather + 0.3 * rise})
    model = EMLRRegressor().fit(X, 20 * (X.outlet - X.inlet) + noise)
    for leaf in model.leaves():
        assert leaf.coefficients == pytest.approx({"inlet": -20, "outlet": 20}, abs=1.5)
