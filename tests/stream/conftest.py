import os

import pytest

from emlr_kit import EMLRRegressor
from tests.stream.plants import running, slow_plant


@pytest.fixture(params=range(1, 1 + int(os.environ.get("EMLR_SEEDS", "2"))))
def seed(request):
    """Set EMLR_SEEDS=10 to try a new bound on more of them."""
    return request.param


@pytest.fixture(scope="session")
def running_model():
    return EMLRRegressor().fit(*running(3000, seed=0))


@pytest.fixture(scope="session")
def slow_model():
    return EMLRRegressor(max_leaf_nodes=1).fit(*slow_plant(3000, seed=0))
