"""A simulated plant, for the demo and the examples."""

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
