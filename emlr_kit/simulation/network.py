"""A town's electricity network, and the weather forecasts that its operator buys."""

import pandas as pd

from emlr_kit.simulation.plant import Plant, as_csv
from emlr_kit.simulation.signals import Signals


def power_network(seed: int = 0) -> Plant:
    """The hourly load of an English town's network, from January 2024 to 3 December 2025.

    The load follows the working week, the cold and, through rooftop panels, the sun. From 2025 the
    town adds heat pumps and panels, and in June a factory starts a night shift.

    The files are as they stand at noon on 2 December 2025. `load.csv` ends there, and its meter
    was out for two days in April. `forecasts.csv` goes on to the end of the next day. It has the
    weather that was forecast for each hour on the morning before, and not the weather that came.
    `truth` has the weather that came, and the load to the end of the next day.
    """
    times = pd.date_range("2024-01-01", "2025-12-03 23:00", freq="h", tz="Europe/London")
    make = Signals(times.rename("time"), seed)
    temperature = make.outdoor_temperature()
    clear_sky = (550 + 350 * make.summer()) * (make.peak(12.5, 3) - 0.1).clip(0)
    clearness = 0.6 + make.wander(0.25, "18h")
    sun = clear_sky * clearness.clip(0.1, 1)

    working = 11 * make.peak(8, 1.5) + 14 * make.peak(13, 3.5) + 17 * make.peak(18.5, 2.2)
    resting = 11 * make.peak(11.5, 3) + 15 * make.peak(18.5, 2.5)
    years = make.ramp("2025-01-01", "8760h")
    night_shift = make.during("2025-06-02", "2026-01-01") & ~make.hour.between(6, 21)
    load = (
        38
        + working.where(make.working_day(), resting)
        + (1.1 + 0.4 * years) * (15 - make.lag(temperature, "3h")).clip(0)
        + 0.7 * (temperature - 21).clip(0)
        - (0.008 + 0.004 * years) * sun
        + 3 * night_shift
        + make.wander(0.8, "120h")
        + make.wander(0.6, "2h")
    )

    stamps = times.strftime("%Y-%m-%d %H:%M%z")
    forecast_clearness = (clearness + make.wander(0.1, "12h")).clip(0.1, 1)
    forecasts = pd.DataFrame(
        {
            "time": stamps,
            "temp_c": (temperature + make.wander(0.9, "12h")).round(1),
            "sun_w_m2": (clear_sky * forecast_clearness).round(),
        }
    )
    readings = load.round(2).astype(object).mask(make.during("2025-04-08", "2025-04-10"), "No Data")
    metered = pd.DataFrame({"time": stamps, "load_mw": readings})[times <= "2025-12-02 12:00"]
    truth = pd.DataFrame({"temp_c": temperature, "sun_w_m2": sun, "load_mw": load})
    return Plant({"load.csv": as_csv(metered), "forecasts.csv": as_csv(forecasts)}, truth)
