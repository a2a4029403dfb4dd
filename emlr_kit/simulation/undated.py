"""Two small plants without dates, for the reference manual. Their numbers never change."""

from typing import Any

import numpy as np
import pandas as pd


def drifting_plant(
    history: int = 3_000, stream: int = 3_000, seed: int = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Hourly readings of a made-up gas turbine, and its NOx emissions.

    The turbine has three firing modes, by load. After `history` rows it starts to foul, so that
    emissions creep up, and half-way through the `stream` rows its steam nozzle starts to clog.

    >>> X, y = drifting_plant()
    >>> list(X.columns), y.name, len(y)
    (['load_mw', 'ambient_c', 'humidity_pct', 'steam_kg_s'], 'nox_mg_m3', 6000)
    """
    rng = np.random.default_rng(seed)
    hour = np.arange(history + stream)
    day = np.sin(2 * np.pi * hour / 24)
    load = np.clip(78 + 22 * day + rng.normal(0, 14, len(hour)), 25, 130).round(1)
    ambient = (15 + 5 * day + rng.normal(0, 5, len(hour))).round(1)
    humidity = np.clip(rng.normal(80 - ambient, 11), 10, 100).round()
    steam = rng.uniform(1, 5, len(hour)).round(2)

    age = np.maximum(hour - history, 0) / max(stream, 1)
    cooling = np.where(age > 0.5, 0.6, 1.0) * steam
    nox = np.select(
        [load <= 60, load <= 95, True],
        [
            95 - 0.55 * load + 0.2 * ambient - 1.5 * cooling,
            52 + 0.15 * load + 0.6 * ambient - 0.12 * humidity - 3 * cooling,
            -12 + 0.9 * load + 0.9 * ambient - 0.25 * humidity - 5 * cooling,
        ],
    )
    nox += 6 * age + rng.normal(0, np.where(load <= 60, 1.5, 0.8))
    readings = {
        "load_mw": load,
        "ambient_c": ambient,
        "humidity_pct": humidity,
        "steam_kg_s": steam,
    }
    return pd.DataFrame(readings), pd.Series(nox.round(2), name="nox_mg_m3")


def lagging_column(rows: int = 12_000, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Readings of a made-up distillation column, one a minute, and its product's impurity.

    Impurity rises by 0.4 for each t/h of feed, after 12 minutes and through a lag of 20. It falls
    by 0.9 for each t/h of reflux, after 3 minutes and through a lag of 8. It follows pressure at
    once, owes nothing to the weather, and wanders a little with what is not measured.

    >>> X, y = lagging_column()
    >>> list(X.columns), y.name
    (['feed_t_h', 'reflux_t_h', 'pressure_bar', 'ambient_c'], 'impurity_pct')
    """
    rng = np.random.default_rng(seed)

    def follow(values: Any, time_constant: float, delay: int = 0) -> pd.Series:
        late = pd.Series(values).shift(delay).bfill()
        return late.ewm(alpha=-np.expm1(-1 / time_constant), adjust=False).mean()

    def wandering(time_constant: float) -> pd.Series:
        pushes = rng.normal(0, np.sqrt(2 * time_constant), rows)
        return follow(np.append(0, pushes[1:]), time_constant)

    def set_points(rows_between: float) -> Any:
        return rng.normal(size=rows + 1)[np.cumsum(rng.random(rows) < 1 / rows_between)]

    feed = (40 + 2 * set_points(50) + 0.3 * wandering(5)).round(2)
    reflux = (18 + 0.8 * set_points(30) + 0.1 * wandering(5)).round(2)
    pressure = (5 + 0.1 * wandering(30)).round(3)
    ambient = (15 + 4 * np.sin(2 * np.pi * np.arange(rows) / 1440) + wandering(200)).round(1)
    impurity = 6 + 0.4 * (follow(feed, 20, 12) - 40) - 0.9 * (follow(reflux, 8, 3) - 18)
    impurity += 2 * (pressure - 5) + 0.2 * wandering(3_000) + rng.normal(0, 0.04, rows)
    readings = {
        "feed_t_h": feed,
        "reflux_t_h": reflux,
        "pressure_bar": pressure,
        "ambient_c": ambient,
    }
    return pd.DataFrame(readings), impurity.round(3).rename("impurity_pct")
