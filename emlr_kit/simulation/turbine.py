"""A gas turbine and its logger, for `emlr demo`."""

import numpy as np
import pandas as pd

from emlr_kit.simulation.plant import Plant
from emlr_kit.simulation.signals import Signals


def gas_turbine(seed: int = 0) -> Plant:
    """Hourly readings of a gas turbine and its NOx emissions, from January to August 2024.

    The turbine follows the working week, and has three firing modes, by load. It starts to foul in
    May, so that emissions creep up, and its steam nozzle clogs in July.

    `logger.csv` has dates, units, semicolons, decimal commas, a fault code and a status word.

    >>> list(gas_turbine().truth)
    ['load_mw', 'ambient_c', 'humidity_pct', 'steam_kg_s', 'nox_mg_m3']
    """
    make = Signals(pd.date_range("2024-01-01", "2024-08-31 23:00", freq="h", name="time"), seed)
    demand = 22 * make.peak(9, 3) + 30 * make.peak(18, 3) + 16 * make.working_day()
    load = (54 + demand + make.wander(11, "12h")).clip(25, 130).round(1)
    ambient = make.outdoor_temperature().round(1)
    humidity = (82 - ambient + make.wander(9, "18h")).clip(10, 100).round()
    steam = (3 + make.set_points(0.7, "12h") + make.noise(0.03)).clip(1, 5).round(2)

    cooling = steam * (1 - 0.4 * make.during("2024-07-01", "2024-09-01"))
    nox = np.select(
        [load <= 60, load <= 95, True],
        [
            95 - 0.55 * load + 0.2 * ambient - 1.5 * cooling,
            52 + 0.15 * load + 0.6 * ambient - 0.12 * humidity - 3 * cooling,
            -12 + 0.9 * load + 0.9 * ambient - 0.25 * humidity - 5 * cooling,
        ],
    )
    nox = (nox + 1.5 * make.ramp("2024-05-01", "720h") + make.noise(0.9)).round(2)
    truth = pd.DataFrame(
        {
            "load_mw": load,
            "ambient_c": ambient,
            "humidity_pct": humidity,
            "steam_kg_s": steam,
            "nox_mg_m3": nox,
        }
    )
    return Plant({"logger.csv": _as_a_logger_saves(truth)}, truth)


def _as_a_logger_saves(truth: pd.DataFrame) -> bytes:
    table, row = truth.copy(), np.arange(len(truth))
    table.loc[row % 1500 > 1495, ["ambient_c", "humidity_pct"]] = -200  # the weather mast drops out
    table.loc[row % 168 == 100, "nox_mg_m3"] = np.nan  # the analyser's weekly calibration
    table = table.set_axis([truth.index.strftime("%d/%m/%Y"), truth.index.strftime("%H:%M")])
    rows = table.to_csv(sep=";", decimal=",", na_rep="Calib", header=False, lineterminator="\r\n")
    return f"Date;Time;{';'.join(table)}\r\n;;MW;°C;%;kg/s;mg/m³\r\n{rows}".encode("cp1252")
