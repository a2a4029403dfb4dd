"""A cumulative meter whose readings do not keep step with the rows."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import read_table
from tests.seeds import seeds

ROWS = pd.date_range("2024-01-01", periods=400, freq="5min")


@pytest.mark.parametrize("every", [1, 2, 3])
def test_a_slow_meter_shows_no_false_zeros_between_its_readings(every, tmp_path):
    times = pd.date_range("2024-01-01", periods=120, freq="5min")
    feed = pd.DataFrame({"Tagname": "feed", "Time": times, "Value": np.arange(120) % 7})
    meter = feed.assign(Tagname="kwh", Value=4.0 * np.arange(120))[::every]
    pd.concat([feed, meter]).to_csv(tmp_path / "export.csv", index=False)
    use = read_table(tmp_path / "export.csv", tags="Tagname", cumulative=["kwh"]).kwh
    assert use.dropna().tolist() == [4.0 * every] * (len(meter) - 1)


def use_of(times, readings, folder):
    feed = pd.DataFrame({"Tagname": "feed", "Time": ROWS, "Value": 1.5})
    meter = pd.DataFrame({"Tagname": "kwh", "Time": times, "Value": readings})
    pd.concat([feed, meter]).to_csv(folder / "export.csv", index=False)
    return read_table(folder / "export.csv", tags="Tagname", every="5min", cumulative="kwh").kwh


@seeds(2)
@pytest.mark.parametrize(("lost", "jitter"), [(0.05, 0), (0, 3)])
def test_lost_or_unpunctual_readings_give_no_false_use(seed, lost, jitter, tmp_path):
    random = np.random.default_rng(seed)
    times = ROWS + pd.to_timedelta(random.integers(-jitter, jitter + 1, len(ROWS)), "s")
    kept = random.random(len(ROWS)) >= lost
    use = use_of(times[kept], 4.0 * np.flatnonzero(kept), tmp_path)
    assert set(use.dropna()) == {4}
    assert use.count() > (0.1 if jitter else 0.7) * len(ROWS)


def test_a_meter_that_is_logged_on_change_shows_no_use_while_it_rests(tmp_path):
    use = np.where(np.arange(len(ROWS)) % 20 < 12, 4.0, 0.0)
    assert use_of(ROWS[use > 0], use.cumsum()[use > 0], tmp_path)[1:].tolist() == list(use[1:])
