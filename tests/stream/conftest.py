import pytest

from emlr_kit import EMLRRegressor
from tests.stream.plants import running, slow_plant


@pytest.fixture(scope="session")
def running_model():
    return EMLRRegressor().fit(*running(3000, seed=0))


@pytest.fixture(scope="session")
def slow_model():
    return EMLRRegressor(max_leaf_nodes=1).fit(*slow_plant(3000, seed=0))
