"""A cumulative meter that is read less often than the other tags of its file."""

import numpy as np
import pandas as pd
import pytest

from emlr_kit import read_table


@pytest.mark.parametrize("every", [1, 2, 3])
def test_a_slow_meter_shows_no_false_zeros_between_its_readings(every, tmp_path):
    times = pd.date_range("2024-01-01", periods=120, freq="5min")
    feed = pd.DataFrame({"Tagname": "feed", "Time": times, "Value": np.arange(120) % 7})
    meter = feed.assign(Tagname="kwh", Value=4.0 * np.arange(120))[::every]
    pd.concat([feed, meter]).to_csv(tmp_path / "export.csv", index=False)
    use = read_table(tmp_path / "export.csv", tags="Tagname", cumulative=["kwh"]).kwh
    assert use.dropna().tolist() == [4.0 * every] * (len(meter) - 1)
