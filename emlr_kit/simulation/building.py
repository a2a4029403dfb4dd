"""An office, its electricity meter and the nearest weather station."""

import numpy as np
import pandas as pd

from emlr_kit.simulation.plant import Plant, as_csv
from emlr_kit.simulation.signals import Signals


def office_building(seed: int = 0) -> Plant:
    """Two years of an English office, 2024 and 2025, with a retrofit on 1 March 2025.

    The office heats below 14 °C and cools above 19 °C, and it closes at weekends and on public
    holidays. The retrofit lowers the load of its lighting and heating. For three weeks of October
    2025 its ventilation is left running at night, which undoes much of the saving.

    `meter.csv` has the meter's running total at each hour, with some days lost. `weather.csv` is in
    UTC, and its thermometer fails twice. `truth` has each hour's `kwh`, and the `saving` against
    the same hour without the retrofit and the ventilation's fault.
    """
    times = pd.date_range("2024-01-01", "2025-12-31 23:00", freq="h", tz="Europe/London")
    make = Signals(times.rename("time"), seed)
    temperature = make.outdoor_temperature()
    # A reading closes the hour before it, so the office is open from 07:00 to 19:00.
    is_open = make.working_day() & make.hour.between(8, 19)
    people = is_open * (22 + 18 * make.peak(13, 3)) * (1 + make.wander(0.06, "24h"))
    lighting = 6 + 24 * is_open
    heating = (1.2 + 2.3 * is_open) * (14 - temperature).clip(0)
    cooling = (0.8 + 4.2 * is_open) * (temperature - 19).clip(0)
    before = 32 + people + lighting + heating + cooling + make.wander(1.2, "72h") + make.noise(2)

    saving = make.during("2025-03-01", "2026-01-01") * (0.5 * lighting + 0.15 * heating)
    saving -= 12 * (make.during("2025-10-06", "2025-10-27") & ~is_open)
    truth = pd.DataFrame({"temp_c": temperature, "kwh": before - saving, "saving": saving})

    meter = pd.DataFrame(
        {
            "Time": times.strftime("%d/%m/%Y %H:%M"),
            "kwh": (1_482_300 + truth.kwh.cumsum()).round(1),
        }
    )
    lost = make.during("2024-05-14", "2024-05-18") | make.during("2025-07-08", "2025-07-10")
    failed = make.during("2024-09-03", "2024-09-05") | make.during("2025-04-22", "2025-04-23")
    weather = pd.DataFrame(
        {
            "time_utc": times.tz_convert("UTC").strftime("%Y-%m-%dT%H:%MZ"),
            "temp_c": (temperature + make.noise(0.3)).round(1).mask(failed, -9999),
            "wind_m_s": np.abs(4 + make.wander(2, "12h")).round(1),
            "pressure_hpa": (1013 + make.wander(9, "72h")).round(),
        }
    )
    return Plant({"meter.csv": as_csv(meter[~lost]), "weather.csv": as_csv(weather)}, truth)
