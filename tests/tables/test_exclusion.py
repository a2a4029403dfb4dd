import numpy as np
import pandas as pd
import pytest

from emlr_kit.tables.assembly.exclusion import Exclusion

TABLE = pd.DataFrame(
    {
        "feed": [10, 50, 90, np.nan],
        "order rate": [20.0, 20, 95, 1],
        "CO(GT)": [-1.0, 0, 1, 2],
        "A.B/c-1": [1.0, 0, 1, 0],
        "mode": pd.Categorical(["run", "wash and dry", None, "3"]),
        "time": pd.date_range("2024-01-01", periods=4, tz="Europe/Berlin"),
    }
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("feed < 50", [0]),
        ("feed<=5e1", [0, 1]),
        ("feed != 50", [0, 2]),
        ("not feed < 50", [1, 2]),
        ("20 < feed <= 90", [1, 2]),
        ("feed < order rate", [0, 2]),
        ("feed > 60 or order rate < 5", [2, 3]),
        ("feed < 20 OR feed > 40 AND order rate > 50", [0, 2]),
        ("(feed < 20 | feed > 40) & order rate > 50", [2]),
        ("`CO(GT)` < -.5", [0]),
        ("A.B/c-1 == true", [0, 2]),
        ("mode == 'wash and dry'", [1]),
        ('mode != "run"', [1, 3]),
        ("mode = 3", [3]),
        ("'2024-01-02' <= time < '2024-01-03 00:01'", [1, 2]),
    ],
)
def test_conditions(condition, rows):
    assert np.flatnonzero(Exclusion([condition]).rows(TABLE.get)).tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("feed", "'feed' is compared with nothing"),
        ("feed <", "missing before its end"),
        ("1 < 2", "is a column"),
        ("(feed < 1", "not closed"),
        ("feed < 1)", "out of place"),
        ("mode == 'run", "out of place"),
        ("abs(feed) < 1", "compared with nothing"),
        ("open('made', 'w') == 1", "compared with nothing"),
        ("(" * 500 + "feed < 1" + ")" * 500, "nested too deeply"),
        ("feed == 'low'", "one is a number, and the other is text"),
        ("mode < 'run'", "text has no order"),
        ("time < 2024", "date in quotes"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_but_a_comparison_is_refused(condition, message):
    with pytest.raises(ValueError, match=message):
        Exclusion([condition]).rows(TABLE.get)
