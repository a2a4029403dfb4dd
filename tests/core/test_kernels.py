"""Each core kernel against a slow and obvious reference."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from emlr_kit.core import factors
from tests.random_models import probe_rows, random_model, slow_prediction

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from("CF"))
def test_routing_and_evaluation(seed, order):
    model = random_model(seed)
    rows = np.asarray(probe_rows(model, seed), order=order)
    leaves, predictions = zip(*(slow_prediction(model, row) for row in rows), strict=True)
    assert model.route(rows).tolist() == list(leaves)
    np.testing.assert_allclose(model.predict(rows), predictions, rtol=1e-9, atol=1e-9)


@given(seeds, st.integers(1, 12))
def test_factor_gives_the_least_norm_solution(seed, n):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, 4)) * [1, 10, 0.1, 1], rng.normal(size=n)
    X = np.column_stack([X[:, :2], X[:, 0] - X[:, 1], X[:, 2:]])
    factor, free, solution = np.zeros((6, 7)), np.zeros((6, 6)), np.empty(6)
    for row in np.column_stack([np.ones(n), X, y]):
        if factors.absorb(factor, row, np.zeros(5)):
            factors.find_free_directions(factor, free)
    factors.solve(factor, free, solution)
    slopes = np.linalg.lstsq(X - X.mean(0), y - y.mean(), rcond=1e-11)[0]
    np.testing.assert_allclose(solution, [y.mean() - X.mean(0) @ slopes, *slopes], atol=1e-8)
