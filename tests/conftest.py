import os
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from emlr_kit import EMLRRegressor
from tests import plants

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# So that commands and notebooks run the same copy of the package, and compile nothing again.
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
if threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every runtime, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def regime_model():
    return EMLRRegressor().fit(*plants.regimes())


@pytest.fixture(scope="session")
def messy_model():
    return EMLRRegressor().fit(*plants.messy())


@pytest.fixture(params=list(plants.odd_tables()))
def odd_table(request):
    return plants.odd_tables()[request.param]
