import numpy as np

from emlr_kit import EMLRRegressor, write_export


def test_a_query_drops_an_infinite_segment_as_python_does(tmp_path):
    rng = np.random.default_rng(0)
    temp = rng.normal(15, 8, (300, 1))
    y = 10 + 5 * np.maximum(15 - temp[:, 0], 0) + rng.normal(size=300)
    model = EMLRRegressor(guard=False, continuous=[0]).fit(temp, y)
    assert "SQLite agrees with Python" in write_export(model, tmp_path / "m.sql", coverage=0.9)
